"""The built-in policy: a small tanh network, its input scaling, and what it was trained on."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike

from batchsim.learn.nn.actor import Actor, Noise, act, tile_rows
from batchsim.learn.nn.network import lay_out, vectors, weights_end
from batchsim.learn.nn.spaces import Spaces
from batchsim.learn.nn.stored import damage_reported, finite_array
from batchsim.support import checks
from batchsim.support.files import PathLike, load_archive, save_archive
from batchsim.support.tensors import as_array

FORMAT = 1  # Of checkpoints too: they are policy files with more in them.
_MAX_LAYERS, _MAX_WIDTH = 8, 4096


def hidden_sizes(value: Any) -> tuple[int, ...]:
    if not isinstance(value, tuple | list):
        raise TypeError(f"hidden must list each layer's width, such as (64, 64), not {value!r}")
    checks.integer("the number of hidden layers", len(value), 0, _MAX_LAYERS)
    return tuple(checks.integer("a width in hidden", width, 1, _MAX_WIDTH) for width in value)


def actor_layers(spaces: Spaces, hidden: tuple[int, ...]) -> np.ndarray:
    return lay_out((spaces.features, *hidden, spaces.outputs), first_weight=spaces.spreads)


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
    `make`, as far as they are JSON values.
    """

    _spaces: Spaces
    hidden: tuple[int, ...]
    _weights: np.ndarray
    _scaling: np.ndarray
    signature: dict[str, Any] | None
    dates: tuple[str, str] | None
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def _actor(self) -> Actor:
        if numba.config.DISABLE_JIT:
            raise RuntimeError(
                "the built-in policy only runs compiled: unset NUMBA_DISABLE_JIT, and debug a task "
                "with compiled=False"
            )
        layers, spaces = actor_layers(self._spaces, self.hidden), self._spaces
        return Actor(layers, self._weights, self._scaling, spaces.choices(), spaces.box())

    def __repr__(self) -> str:
        return f"Policy(hidden={self.hidden}, {self._spaces})"

    def __call__(self, observations: ArrayLike) -> np.ndarray:
        """Actions for a batch of observations, or the action for a single one."""
        batch = as_array(observations)
        if batch.shape == self._spaces.observation_shape:
            return self(batch[None])[0]
        return Player(self).play(batch)[0]

    def exploring(self, seed: int, first_lane: int = 0, step: int = 0) -> "Player":
        """A policy for `collect` that draws its actions, as in training.

        A lane's noise depends only on `seed`, `first_lane` plus its index, and a count of calls
        that starts at `step`. So shards of a batch draw what the whole batch would.
        """
        key = np.random.SeedSequence(checks.integer("seed", seed, 0)).generate_state(1, np.uint64)
        first_lane = checks.integer("first_lane", first_lane, 0, 2**62)
        noise = Noise(True, key[0], first_lane)
        return Player(self, noise, checks.integer("step", step, 0, 2**62))

    def check_env(self, env: Any) -> None:
        """Refuse an env whose signature or spaces differ from those trained on."""
        signature, _ = provenance(env)
        if self.signature is not None and signature is not None:
            for name in {**self.signature, **signature}:
                trained, found = self.signature.get(name), signature.get(name)
                if trained != found:
                    raise ValueError(
                        f"this policy was trained with {name}={trained!r}, "
                        f"and the env has {name}={found!r}"
                    )
        if not self._spaces.matches(spaces := Spaces.of(env)):
            raise ValueError(f"this policy was trained on {self._spaces}; the env has {spaces}")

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


@dataclass(eq=False)
class Player:
    """A policy at work: whether it explores, and where it stands in its noise."""

    policy: Policy
    noise: Noise = field(default_factory=Noise)
    step: int = 0

    @property
    def explore(self) -> bool:
        return self.noise.explore

    def hold_noise(self, steps: int) -> "Player":
        """From now on, let this many steps in a row share their random numbers."""
        self.noise = self.noise._replace(held=steps)
        return self

    def __call__(self, observations: ArrayLike) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return self.play(as_array(observations))

    def play(self, batch: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        spaces, actor, lanes = self.policy._spaces, self.policy._actor, len(np.atleast_1d(batch))
        if batch.ndim == 0 or batch.shape[1:] != spaces.observation_shape:
            shape = (lanes, *spaces.observation_shape)
            raise ValueError(f"this policy needs observations like {shape}, not {batch.shape}")
        table = np.require(batch, np.float32, ["C", "W"]).reshape(lanes, spaces.features)
        actions = np.empty((lanes, spaces.low.size), np.int64 if spaces.discrete else np.float32)
        samples, log_probs = np.empty(actions.shape, np.float32), np.empty(lanes, np.float32)
        units = vectors(tile_rows(actor))
        if not act(actor, units, table, self.noise, self.step, actions, samples, log_probs):
            raise not_finite(table)
        self.step += 1
        extras = {"samples": samples, "log_probs": log_probs} if self.explore else {}
        actions = actions.reshape(lanes, *spaces.low.shape)
        return actions.astype(spaces.low.dtype, copy=False), extras


def not_finite(observations: np.ndarray) -> ValueError:
    return ValueError(
        f"lane {np.isfinite(observations).all(1).argmin()}'s observation is not finite"
    )


def frozen(policy: Policy) -> Policy:
    """A copy that further training leaves alone, without any critic's weights."""
    weights = policy._weights[: weights_end(policy._actor.layers)]
    return replace(policy, _weights=weights.copy(), _scaling=policy._scaling.copy())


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
    spaces = policy._spaces
    meta = {
        "observation_shape": spaces.observation_shape,
        "hidden": policy.hidden,
        "signature": policy.signature,
        "dates": policy.dates,
        "options": policy.options,
    }
    arrays = {"weights": policy._weights, "scaling": policy._scaling}
    return meta, {**arrays, "action_low": spaces.low, "action_high": spaces.high}


def unpack(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Policy:
    """The reverse of `pack`. Kernels trust these shapes, so every one is checked."""
    shape = tuple(checks.integer("a size", size) for size in meta["observation_shape"][:32])
    spaces = Spaces(shape, arrays["action_low"], arrays["action_high"])
    hidden, signature, dates = hidden_sizes(meta["hidden"]), meta["signature"], meta["dates"]
    scaling = finite_array(arrays, "scaling", (3, spaces.features), np.float32)
    count = weights_end(actor_layers(spaces, hidden))
    weights = finite_array(arrays, "weights", (count,), np.float32)
    if not isinstance(signature, dict | None):
        raise TypeError("its signature is not a mapping")
    if dates is not None:
        first, last = (str(np.datetime64(date)) for date in dates)
        dates = (first, last)
    return Policy(spaces, hidden, weights, scaling, signature, dates, dict(meta["options"]))
