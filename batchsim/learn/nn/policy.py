"""The built-in policy: a small tanh network, its input scaling, and what it was trained on."""

import json
import math
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.engine.storage.observations import ObservationSpec
from batchsim.learn.nn import export
from batchsim.learn.nn.actor import Actor
from batchsim.learn.nn.distribution import Head
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.network import OUTPUTS, lay_out, matrices, network_of, weight_count
from batchsim.learn.nn.player import Noise, Player
from batchsim.learn.nn.spaces import Spaces
from batchsim.learn.nn.stored import damage_reported, finite_array
from batchsim.learn.nn.wrappers import wrappers_of
from batchsim.support import checks
from batchsim.support.files import PathLike, load_archive, save_archive
from batchsim.support.machine import check_memory

FORMAT = 2  # Of checkpoints too: they are policy files with more in them.
_MAX_LAYERS, _MAX_WIDTH = 8, 4096
_OTHER_FORMATS = (".onnx", ".pt", ".pth", ".safetensors")


def hidden_sizes(value: Any) -> tuple[int, ...]:
    if not isinstance(value, tuple | list):
        raise TypeError(f"hidden must list each layer's width, such as (64, 64), not {value!r}")
    checks.integer("the number of hidden layers", len(value), 0, _MAX_LAYERS)
    return tuple(checks.integer("a width in hidden", width, 1, _MAX_WIDTH) for width in value)


def actor_layers(inputs: Inputs, hidden: tuple[int, ...]) -> np.ndarray:
    """For a Box, the logarithms of the standard deviations come before the first layer."""
    choices = inputs.choices
    gaussians = int((choices == 0).sum())
    return lay_out((inputs.features, *hidden, int(choices.sum()) + gaussians), gaussians)


def provenance(env: Any) -> tuple[dict[str, Any] | None, tuple[str, str] | None]:
    """The signature and the traded dates of one of batchsim's envs, as a file would hold them."""
    inner = getattr(env, "unwrapped", env)
    signature, dates = getattr(inner, "signature", None), getattr(inner, "dates", None)
    if not isinstance(signature, dict):
        return None, None
    return json.loads(json.dumps(signature)), (str(dates[0]), str(dates[1])) if dates else None


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Maps raw observations to greedy actions. `train_ppo` and `load_policy` make one.

    `signature` describes the batchsim env that it was trained on, and `dates` are the first and
    last dates traded there. Either may be None. `options` are those that `train_ppo` was given for
    `make`, as far as they are JSON values. `masked` says whether it was trained with action masks.
    `wrappers` names those that may have changed its observations or actions in training, and
    `loading` holds the flags with which `batchsim train` read its data.
    """

    inputs: Inputs
    """Internal."""
    hidden: tuple[int, ...]
    weights: np.ndarray
    scaling: np.ndarray
    """(3, features): an input is clip((number - scaling[0]) * scaling[1], ±scaling[2])."""
    signature: dict[str, Any] | None
    dates: tuple[str, str] | None
    options: dict[str, Any] = field(default_factory=dict)
    masked: bool = False
    wrappers: tuple[str, ...] = ()
    loading: dict[str, Any] = field(default_factory=dict)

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
        return self.inputs.items * weight_count(self.actor.network.layers)

    @property
    def box(self) -> np.ndarray:
        """(4, parts): centre, radius, low and high. An action is clip(centre + radius * output)."""
        return self.inputs.box()

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's (outputs, inputs) matrix and its biases. There is a tanh between two."""
        return matrices(self.actor.network.layers, self.weights)

    @cached_property
    def actor(self) -> Actor:
        """The policy as its machine code reads it. The arrays are shared."""
        inputs, choices = self.inputs, self.inputs.choices
        layers, softmaxes = actor_layers(inputs, self.hidden), np.count_nonzero(choices)
        if self.weights.size < weight_count(layers) or self.scaling.shape != (3, inputs.features):
            raise ValueError("the policy's weights or scaling do not fit its network")
        gaussians = len(choices) - softmaxes
        head = Head(
            softmaxes=softmaxes,
            choices=choices,
            gaussians=gaussians,
            log_stds=self.weights,
            outputs=layers[-1, OUTPUTS],
        )
        return Actor(
            reader=inputs.reader(self.scaling),
            network=network_of(layers, self.weights),
            head=head,
            box=self.box,
            allowed=np.ascontiguousarray(self.spaces.allowed()[:, inputs.places[0]]),
            present=inputs.present,
            budget=inputs.budget or np.inf,
        )

    @cached_property
    def spare(self) -> dict[Any, Any]:
        """For `Player`: the arrays of its latest call, with their addresses."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)

    def __post_init__(self) -> None:
        """Machine code keeps the addresses of these arrays, and a view cannot be resized."""
        vars(self).update(weights=self.weights.view(), scaling=self.scaling.view())

    def __repr__(self) -> str:
        return f"Policy(hidden={self.hidden}, {self.spaces})"

    def __call__(self, observations: Any, action_mask: ArrayLike | None = None) -> np.ndarray:
        """Actions for a batch of observations, (B, …) or (B, A, …), or the action for a single one.

        `action_mask` has a boolean for each choice, and only those that are true can be chosen.
        """
        return Player(self)(observations, action_mask)[0]

    def mask_size(self) -> int:
        """The entries of one action mask."""
        if not self.spaces.discrete:
            raise ValueError("this policy's actions are a Box, so it cannot obey an action mask")
        return int(self.inputs.items * self.actor.network.outputs)

    def frozen(self) -> "Policy":
        """A copy that further training leaves alone."""
        weights = self.weights[: weight_count(self.actor.network.layers)]
        return replace(self, weights=weights.copy(), scaling=self.scaling.copy())

    def exploring(self, seed: int, first_lane: int = 0, step: int = 0) -> Player:
        """A policy for `collect` that draws its actions, as in training.

        A lane's noise depends only on `seed`, `first_lane` plus its index, and a count of calls
        that starts at `step`. So shards of a batch draw what the whole batch would.
        """
        key = np.random.SeedSequence(checks.integer("seed", seed, 0)).generate_state(1, np.uint64)
        first_lane = checks.integer("first_lane", first_lane, 0, 2**62)
        noise = Noise(True, key[0], first_lane)
        return Player(self, noise, checks.integer("step", step, 0, 2**62))

    def check_env(self, env: Any) -> None:
        """Refuse an env whose signature or spaces differ from those trained on.

        Warn if it lacks any of the `wrappers`.
        """
        signature, _ = provenance(env)
        if self.signature is not None and signature is not None:
            for name in {**self.signature, **signature}:
                trained, found = self.signature.get(name), signature.get(name)
                if trained != found:
                    raise ValueError(
                        f"this policy was trained with {name}={trained!r}, "
                        f"and the env has {name}={found!r}"
                    )
        if self.wrappers:
            self._warn_of_wrappers(wrappers_of(env), "this env")
        if not self.spaces.matches(spaces := Spaces.of(env)):
            raise ValueError(f"this policy was trained on {self.spaces}; the env has {spaces}")

    def _warn_of_wrappers(self, present: tuple[str, ...], lacking: str) -> None:
        if missing := Counter(self.wrappers) - Counter(present):
            warnings.warn(
                f"this policy was trained through {', '.join(missing)}, which {lacking} lacks, so "
                "it may act badly: wrap the env as in training, with any statistics kept there",
                stacklevel=3,
            )

    def warn_if_in_sample(self, env: Any) -> None:
        """Warn if `env` trades on any of the dates trained on."""
        if self.dates and (dates := provenance(env)[1]):
            starts, ends = np.array([self.dates, dates], "datetime64").T
            start, end = starts.max(), ends.min()
            if start <= end:
                warnings.warn(
                    f"this policy was trained on {self.dates[0]} to {self.dates[1]}, so the result "
                    f"from {start} to {end} is in sample",
                    stacklevel=3,
                )

    def save(self, path: PathLike) -> None:
        """Write a file for `load_policy`. An existing one is replaced whole, or not at all."""
        save_archive(path, "policy", FORMAT, *pack(self))
        if Path(path).suffix.lower() in _OTHER_FORMATS:
            warnings.warn(
                f"{path} is in batchsim's own format, .npz, whatever its name says: for another, "
                "use `batchsim export`, to_onnx or to_torch",
                stacklevel=2,
            )

    def to_torch(self) -> Any:
        """A `torch.nn.Module` that acts as this policy does, on tensors."""
        self._warn_of_wrappers((), "the module")
        return export.to_torch(self)

    def to_onnx(self, path: PathLike) -> None:
        """Write this policy as an ONNX model, with its normalisation, masks and clipping inside.

        Its input is "observations", (B, …), or one for each key of a Dict, and "action_mask",
        bool (B, n), if it was trained with masks. Its output is "actions", (B, …).
        """
        self._warn_of_wrappers((), "the model")
        export.to_onnx(self, path)


def load_policy(path: PathLike) -> Policy:
    """Read a policy's file, or the policy in a checkpoint. A damaged file is a ValueError."""
    try:
        _, meta, arrays = load_archive(path, "policy", FORMAT)
    except ValueError as refusal:
        try:
            _, meta, arrays = load_archive(path, "checkpoint", FORMAT)
        except ValueError:
            raise refusal from refusal.__cause__
    with damage_reported(path, "policy"):
        return unpack(meta, arrays)


def pack(policy: Policy) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The metadata and arrays of a policy's file."""
    spaces, (items, arrays) = policy.spaces, policy.inputs.stored()
    meta = {
        "observation": spaces.observation.to_json(),
        "items": items,
        "masked": policy.masked,
        "hidden": policy.hidden,
        "signature": policy.signature,
        "dates": policy.dates,
        "options": policy.options,
        "wrappers": policy.wrappers,
        "loading": policy.loading,
    }
    arrays |= {"weights": policy.weights, "scaling": policy.scaling}
    return meta, {**arrays, "action_low": spaces.low, "action_high": spaces.high}


def unpack(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Policy:
    """The reverse of `pack`. Kernels trust these shapes, so every one is checked."""
    meta = _from_format_1(meta) if "observation_shape" in meta else meta
    most = arrays["weights"].size
    for part in meta["observation"]:  # Before anything of that size is made.
        sizes = [checks.integer("a size", size) for size in part["shape"]]
        if "places" not in arrays and max(math.prod(sizes), sum(part["choices"])) > most:
            raise ValueError(f"its observations are too large for its {most} weights")
        check_memory(64 * math.prod(sizes), "its observation")
    observation = ObservationSpec.from_json(meta["observation"])
    spaces = Spaces(observation, arrays["action_low"], arrays["action_high"])
    inputs = Inputs.from_stored(spaces, meta["items"], arrays)
    hidden, signature, dates = hidden_sizes(meta["hidden"]), meta["signature"], meta["dates"]
    scaling = finite_array(arrays, "scaling", (3, inputs.features), np.float32)
    count = weight_count(actor_layers(inputs, hidden))
    weights = finite_array(arrays, "weights", (count,), np.float32)
    if not isinstance(signature, dict | None):
        raise TypeError("its signature is not a mapping")
    if dates is not None:
        first, last = (str(np.datetime64(date)) for date in dates)
        dates = (first, last)
    options, masked = dict(meta["options"]), checks.flag("masked", meta["masked"])
    training = tuple(map(str, meta.get("wrappers", ()))), dict(meta.get("loading", {}))
    return Policy(inputs, hidden, weights, scaling, signature, dates, options, masked, *training)


def _from_format_1(meta: Mapping[str, Any]) -> dict[str, Any]:
    """Its observation was one Box, and it had neither items nor masks."""
    part = {"key": None, "shape": meta["observation_shape"], "dtype": "float32", "choices": ()}
    return {**meta, "observation": [part], "items": None, "masked": False}
