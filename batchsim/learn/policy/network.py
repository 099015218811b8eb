"""A policy's layers and their weights, apart from what it was trained on."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from batchsim.engine.items import PLAIN
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.learn.nn import actions, heads
from batchsim.learn.nn import inputs as input_layer
from batchsim.learn.nn.architecture import Architecture
from batchsim.learn.nn.encoder.records import encoder_of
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
    offsets: np.ndarray | None = None
    """float64: what is subtracted from each number before it is rounded to float32."""
    masked = False  # A field of `Policy`.

    def __post_init__(self) -> None:
        """Machine code keeps the addresses of these arrays, and a view cannot be resized."""
        vars(self).update(weights=self.weights.view(), scaling=self.scaling.view())
        if self.offsets is not None:
            kind = (self.offsets.shape, self.offsets.dtype, self.offsets.flags.c_contiguous)
            if kind != ((self.spaces.numbers,), np.float64, True):
                raise ValueError("the policy's offsets do not fit its observations")
            vars(self).update(offsets=self.offsets.view())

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
        return self.inputs.network

    @property
    def state_size(self) -> int:
        """The numbers in a recurrent policy's state. Any other has 0."""
        layout = self.architecture.encoder
        return layout.widths[-1] if layout and layout.plan.remembers else 0

    @cached_property
    def architecture(self) -> Architecture:
        """Internal."""
        return Architecture.of_actor(self.inputs, self.hidden)

    @property
    def work(self) -> int:
        """The multiplications for one action."""
        return self.inputs.items * self.architecture.work

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's (outputs, inputs) matrix and its biases. There is a tanh between two.

        A convolutional or recurrent network is no such list: see `to_torch().state_dict()`.
        """
        if self.inputs.encoder and self.network != PLAIN:
            raise TypeError(
                f"a {self.network!r} network is more than a list of matrices: its weights are in "
                'to_torch().state_dict(). For a plain one, train with network="mlp"'
            )
        return self.architecture.linears(self.weights)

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
        weights, offsets = self.weights[: self.architecture.weight_count].copy(), self.offsets
        offsets = offsets.copy() if offsets is not None and offsets.any() else None
        return replace(
            self, weights=weights, scaling=self.scaling.copy(), offsets=offsets, **changes
        )

    @cached_property
    def actor(self) -> Actor:
        """The layers as machine code reads them. The arrays are shared."""
        inputs, layout = self.inputs, self.architecture.encoder
        is_short = self.weights.size < self.architecture.weight_count
        if is_short or self.scaling.shape != (3, inputs.features):
            raise ValueError("the policy's weights or scaling do not fit its network")
        return Actor(
            reader=inputs.reader(self.scaling),
            encoder=cast(
                Any, layout and encoder_of(layout, self.spaces, self.weights, self.scaling)
            ),
            network=self.architecture.network(self.weights),
            head=heads.head_of(inputs.choices, self.weights),
            limits=actions.limits_of(inputs),
            allowed=np.ascontiguousarray(self.spaces.allowed()[:, inputs.places[0]]),
        )

    @cached_property
    def reusable(self) -> dict[Hashable, Any]:
        """Where players leave the arrays of their latest call, for the next of that shape."""
        return {}

    def to_graph(
        self, parts: Sequence[Tensor], mask: Tensor | None, state: Tensor, probabilities: bool
    ) -> Graph:
        """From inputs of these names: an observation's parts, a mask, and any state (B, size).

        The outputs are the parts of greedy actions (B, …), then any next state, and if asked for,
        the `probabilities` of all choices.
        """
        graph, spaces, choices = Graph(), self.spaces, self.spaces.choices()
        if checks.flag("probabilities", probabilities) and not spaces.discrete:
            raise ValueError(
                "only discrete actions have probabilities, and this policy has Gaussian ones"
            )
        numbers, units = input_layer.export(graph, self.inputs, self.offsets, self.scaling, parts)
        given = state if self.state_size else None
        units, following = self.architecture.export(graph, self.weights, units, given)
        units = graph("Reshape", units, [-1, heads.output_count(choices)])
        draws, chances = heads.export(graph, choices, units, mask, probabilities)
        flat = actions.export(graph, self.inputs, numbers, draws)
        graph.outputs = actions.export_parts(graph, spaces.action, flat)
        graph.outputs += [graph("Identity", each) for each in (following, chances) if each]
        return graph


def pack_network(network: PolicyNetwork) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The metadata and arrays that a file holds of it."""
    spaces, (items, arrays) = network.spaces, network.inputs.stored()
    meta = {"observation": spaces.observation.to_json(), "items": items, "hidden": network.hidden}
    arrays |= {"weights": network.weights, "scaling": network.scaling}
    meta["encoder"] = network.inputs.encoder.stored() if network.inputs.encoder else None
    if network.offsets is not None:
        arrays["offsets"] = network.offsets
    if spaces.action.is_nested:
        meta["action"] = [part._asdict() for part in spaces.action.parts]
    if spaces.rounded.any():
        arrays["action_rounded"] = spaces.rounded
    return meta, {**arrays, "action_low": spaces.low, "action_high": spaces.high}


def unpack_network(
    meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[Inputs, tuple[int, ...], np.ndarray, np.ndarray, np.ndarray | None]:
    """The fields that `pack_network` stored. Kernels trust their shapes, so all are checked."""
    most = arrays["scaling"].size
    for part in meta["observation"]:  # A damaged size is refused before it is allocated.
        sizes = [checks.integer("a size", size) for size in part["shape"]]
        if "places" not in arrays and max(math.prod(sizes), sum(part["choices"])) > most:
            raise ValueError(f"its observations are too large for its scaling of {most} numbers")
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
    inputs = Inputs.from_stored(spaces, meta["items"], arrays, meta["encoder"])
    hidden, offsets = hidden_sizes(meta["hidden"]), None
    scaling = finite_array(arrays, "scaling", (3, inputs.features), np.float32)
    if "offsets" in arrays:
        offsets = finite_array(arrays, "offsets", (spaces.numbers,), np.float64)
    count = Architecture.of_actor(inputs, hidden).weight_count
    return inputs, hidden, finite_array(arrays, "weights", (count,), np.float32), scaling, offsets
