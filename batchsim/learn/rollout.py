"""The record of T steps in B lanes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.engine.direct import Rows
from batchsim.learn.advantages import gae
from batchsim.support.machine import check_memory

_FLAGS = ("terminated", "truncated", "first", "valid")


def _none(dtype: type) -> np.ndarray:
    return np.empty(0, dtype)


@dataclass(eq=False, repr=False)
class Rollout:
    """What `collect` saw. The arrays up to `extras` have shape (T, B, ...).

    `next_observations` is each row's true successor: at an episode's end, the final observation.
    In next-step mode it is a shifted view of the memory that holds `observations`. `first` marks
    the rows whose observation starts an episode, and `valid` those that are real transitions.
    The episode arrays have an entry for each episode that ended here, in the order of ending.
    """

    observations: np.ndarray
    next_observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray
    valid: np.ndarray
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    episode_returns: np.ndarray = field(default_factory=lambda: _none(np.float64))
    episode_lengths: np.ndarray = field(default_factory=lambda: _none(np.int64))
    episode_lanes: np.ndarray = field(default_factory=lambda: _none(np.int64))
    # `observations` and `first` with one more row, in which the last step leaves the next ones.
    _memory: Any = None

    def __repr__(self) -> str:
        steps, lanes = self.rewards.shape
        return f"Rollout({steps} steps, {lanes} lanes, {len(self.episode_returns)} episodes ended)"

    def gae(
        self, values: ArrayLike, next_values: ArrayLike, gamma: float = 0.99, lam: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray]:
        """Advantages and returns, from the values of `observations` and `next_observations`."""
        flags = (self.terminated, self.truncated)
        return gae(self.rewards, values, next_values, *flags, gamma, lam, self.valid)


def empty_rollout(env: Any, steps: int, shifted: bool) -> Rollout:
    """Room for `steps` steps. `shifted` makes `next_observations` a view of `observations`."""
    seen, action, rows = (
        env.single_observation_space,
        env.single_action_space,
        (steps, env.num_envs),
    )
    row_bytes = (2 - shifted) * math.prod(seen.shape) * seen.dtype.itemsize
    row_bytes += 8 * math.prod(action.shape) + 12
    check_memory(math.prod(rows) * row_bytes, f"a rollout of {steps:,} steps × {rows[1]:,} lanes")
    frames = np.empty((steps + 1, env.num_envs, *seen.shape), seen.dtype)
    starts = np.empty((steps + 1, env.num_envs), np.bool_)
    return Rollout(
        observations=frames[:-1],
        next_observations=frames[1:] if shifted else np.empty_like(frames[1:]),
        actions=np.empty((*rows, *action.shape), action.dtype),
        rewards=np.empty(rows),
        terminated=np.empty(rows, np.bool_),
        truncated=np.empty(rows, np.bool_),
        first=starts[:-1],
        valid=np.empty(rows, np.bool_),
        _memory=(frames, starts),
    )


def outputs_of(rollout: Rollout) -> Rows:
    """Where an env's kernel is to write each step."""
    frames, starts = rollout._memory
    flags = (rollout.terminated, rollout.truncated, starts[1:])
    return Rows(frames[1:], rollout.rewards, *flags, rollout.next_observations)


def check_reusable(out: Any, env: Any, steps: int, shifted: bool) -> None:
    """Kernels write through raw addresses, so only arrays like `empty_rollout`'s will do."""
    if not isinstance(out, Rollout):
        raise TypeError(f"out must be a Rollout from collect, not {type(out).__name__}")
    model = empty_rollout(env, 0, shifted)
    for name in ("observations", "next_observations", "rewards", *_FLAGS):
        array, like = getattr(out, name), getattr(model, name)
        shape = (steps, *like.shape[1:])
        if (array.shape, array.dtype) != (shape, like.dtype) or not array.flags.carray:
            raise ValueError(
                f"out.{name} must be a writable, contiguous {like.dtype} array of shape {shape}, "
                f"not {array.dtype} {array.shape}"
            )
    shape = (steps, *model.actions.shape[1:])
    if out.actions.shape != shape:
        raise ValueError(f"out.actions must have shape {shape}, not {out.actions.shape}")
    frames, starts = out._memory or (None, None)
    whole = frames is not None and out.observations.base is frames and out.first.base is starts
    if not whole or (out.next_observations.base is frames) != shifted:
        raise ValueError(
            "out must be as collect returned it, for an env in the same autoreset mode"
        )
