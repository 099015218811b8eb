"""A policy's layers and their weights, apart from what it was trained on."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from batchsim.engine.storage.observations import ObservationSpec
from batchsim.learn.nn import actions, dense, heads
from batchsim.learn.nn import inputs as input_layer
from batchsim.learn.nn.actor_critic import actor_layers
from batchsim.learn.nn.graph import Graph, Tensor
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.spaces import Spaces
from batchsim.learn.policy.actor import Actor
from batchsim.learn.policy.formats import finite_array
from batchsim.support import checks
from batchsim.support.actions import ActionForm, ActionPart
from batchsim.support.machine import check_memory

_MAX_LAYERS, _MAX_WIDTH = 8, 4096


def hidden_sizes(value: object) -> tuple[int, ...]:
    if not isinstance(value, tuple | list):
        raise TypeError(f"hidden must list each layer's width, such as (64, 64), not {value!r}")
    checks.integer("the number of hidden layers", len(value), 0, _MAX_LAYERS)
    return tuple(checks.integer("a width in hidden", width, 1, _MAX_WIDTH) for width in value)


@dataclass(frozen=True, eq=False, repr=False)
class PolicyNetwork:
    """The part of a `Policy` that a player or an export needs."""

    inputs: Inputs
    """Internal."""
    hidden: tuple[int, ...]
    weights: np.ndarray
    scaling: np.ndarray
    """(3, features): an input is clip((number - scaling[0]) * scaling[1], ±scaling[2])."""
    masked = False  # A field of `Policy`.

    def __post_init__(self) -> None:
        """Machine code keeps the addresses of these arrays, and a view cannot be resized."""
        vars(self).update(weights=self.weights.view(), scaling=self.scaling.view())

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties, which hold addresses."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)

    @property
    def spaces(self) -> Spaces:
        """Internal."""
        return self.inputs.spaces

    @property
    def network(self) -> str:
        """The `network` of `train_ppo`."""
        return self.inputs.name

    @property
    def work(self) -> int:
        """The multiplications for one action."""
        return self.inputs.items * dense.weight_count(self.actor.network.layers)

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's (outputs, inputs) matrix and its biases. There is a tanh between two."""
        return dense.matrices(self.actor.network.layers, self.weights)

    def mask_size(self) -> int:
        """The entries of one action mask."""
        if not self.spaces.discrete:
            raise ValueError("this policy's actions are a Box, so it cannot obey an action mask")
        return int(self.inputs.items * self.actor.network.outputs)

    def check_mask(self, mask: object) -> None:
        if mask is None and self.masked:
            raise ValueError(
                "this policy was trained with action masks, and has been given none. Call it as "
                'policy(observations, info["action_mask"]), on an env that has them; '
                'policy.ignoring("masks") takes every action as legal'
            )

    def frozen(self, **changes: Any) -> Self:
        """A copy that further training leaves alone, with any `changes` to its other fields."""
        weights = self.weights[: dense.weight_count(self.actor.network.layers)]
        return replace(self, weights=weights.copy(), scaling=self.scaling.copy(), **changes)

    @cached_property
    def actor(self) -> Actor:
        """The layers as machine code reads them. The arrays are shared."""
        inputs, layers = self.inputs, actor_layers(self.inputs, self.hidden)
        is_short = self.weights.size < dense.weight_count(layers)
        if is_short or self.scaling.shape != (3, inputs.features):
            raise ValueError("the policy's weights or scaling do not fit its network")
        return Actor(
            reader=inputs.reader(self.scaling),
            network=dense.network_of(layers, self.weights),
            head=heads.head_of(inputs.choices, self.weights),
            limits=actions.limits_of(inputs),
            allowed=np.ascontiguousarray(self.spaces.allowed()[:, inputs.places[0]]),
        )

    @cached_property
    def reusable(self) -> dict[Hashable, Any]:
        """Where players leave the arrays of their latest call, for the next of that shape."""
        return {}

    def to_graph(self, parts: Sequence[Tensor], mask: Tensor | None) -> Graph:
        """Greedy actions (B, …) from inputs of these names: an observation's parts, and a mask."""
        graph, spaces = Graph(), self.spaces
        numbers, units = input_layer.export(graph, self.inputs, self.scaling, parts)
        units = dense.export(graph, self.layers(), units)
        draws = graph("Reshape", units, [-1, heads.output_count(spaces.choices())])
        draws = heads.export(graph, spaces.choices(), draws, mask)
        flat = actions.export(graph, self.inputs, numbers, draws)
        graph.outputs = actions.export_parts(graph, spaces.action, flat)
        return graph


def pack_network(network: PolicyNetwork) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The metadata and arrays that a file holds of it."""
    spaces, (items, arrays) = network.spaces, network.inputs.stored()
    meta = {"observation": spaces.observation.to_json(), "items": items, "hidden": network.hidden}
    arrays |= {"weights": network.weights, "scaling": network.scaling}
    if spaces.action.is_nested:
        meta["action"] = [part._asdict() for part in spaces.action.parts]
    if spaces.rounded.any():
        arrays["action_rounded"] = spaces.rounded
    return meta, {**arrays, "action_low": spaces.low, "action_high": spaces.high}


def unpack_network(
    meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[Inputs, tuple[int, ...], np.ndarray, np.ndarray]:
    """The fields that `pack_network` stored. Kernels trust their shapes, so all are checked."""
    most = arrays["weights"].size
    for part in meta["observation"]:  # A damaged size is refused before it is allocated.
        sizes = [checks.integer("a size", size) for size in part["shape"]]
        if "places" not in arrays and max(math.prod(sizes), sum(part["choices"])) > most:
            raise ValueError(f"its observations are too large for its {most} weights")
        check_memory(64 * math.prod(sizes), "its observation")
    observation = ObservationSpec.from_json(meta["observation"])
    low, high = arrays["action_low"], arrays["action_high"]
    parts = [ActionPart((), low.shape, low.dtype.name)]
    if "action" in meta:
        parts = [ActionPart((*p["path"],), (*p["shape"],), p["dtype"]) for p in meta["action"]]
        if sum(math.prod(checks.integer("a size", n) for n in p.shape) for p in parts) != low.size:
            raise ValueError("the parts of its action do not fit the action's bounds")
    rounded = arrays.get("action_rounded", np.zeros(low.size, np.bool_))
    spaces = Spaces(observation, ActionForm(parts), low, high, rounded)
    inputs, hidden = Inputs.from_stored(spaces, meta["items"], arrays), hidden_sizes(meta["hidden"])
    scaling = finite_array(arrays, "scaling", (3, inputs.features), np.float32)
    count = dense.weight_count(actor_layers(inputs, hidden))
    return inputs, hidden, finite_array(arrays, "weights", (count,), np.float32), scaling
