"""The record of T steps in B lanes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.engine.run.direct import Rows
from batchsim.learn.rollout.advantages import gae
from batchsim.support.machine import check_memory
from batchsim.support.tensors import as_array

_CACHE_LINE = 64
_GAP = (
    7 * _CACHE_LINE
)  # Between arrays, so that rows written together fall in different cache sets.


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
    _memory: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memory": None}

    def __repr__(self) -> str:
        steps, lanes = self.rewards.shape
        return f"Rollout({steps} steps, {lanes} lanes, {len(self.episode_returns)} episodes ended)"

    def gae(
        self, values: ArrayLike, next_values: ArrayLike, gamma: float = 0.99, lam: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray]:
        """Advantages and returns, from the values of `observations` and `next_observations`."""
        flags = (self.terminated, self.truncated)
        return gae(self.rewards, values, next_values, *flags, gamma, lam, self.valid)


class Memory:
    """The arrays behind a rollout. Kernels write through raw addresses, so only these will do.

    `frames` and `starts` have one more row, in which the last step leaves the next observations.
    """

    def __init__(self, env: Any, steps: int, shifted: bool) -> None:
        seen, action, lanes = env.single_observation_space, env.single_action_space, env.num_envs
        self.recorder: Any = None
        self.form = _form(env, steps, shifted)
        frames, successors, actions, rewards, starts, terminated, truncated, valid = _carve(
            f"a rollout of {steps:,} steps × {lanes:,} lanes",
            ((steps + 1, lanes, *seen.shape), seen.dtype),
            ((0 if shifted else steps, lanes, *seen.shape), seen.dtype),
            ((steps, lanes, *action.shape), action.dtype),
            ((steps, lanes), np.float64),
            ((steps + 1, lanes), np.bool_),
            *[((steps, lanes), np.bool_)] * 3,
        )
        successors = frames[1:] if shifted else successors
        self.frames, self.starts = frames, starts
        self.rows = Rows(frames[1:], rewards, terminated, truncated, starts[1:], successors)
        self.shown = {
            "observations": frames[:-1],
            "next_observations": successors,
            "actions": actions,
            "rewards": rewards,
            "terminated": terminated,
            "truncated": truncated,
            "first": starts[:-1],
            "valid": valid,
        }


def empty_rollout(env: Any, steps: int, shifted: bool) -> Rollout:
    """Room for `steps` steps. `shifted` makes `next_observations` a view of `observations`."""
    memory = Memory(env, steps, shifted)
    return Rollout(**memory.shown, _memory=memory)  # type: ignore[arg-type]


def reclaim(out: Any, env: Any, steps: int, shifted: bool) -> None:
    """Make `out` ready to be filled again, also if some of its arrays have been replaced."""
    if not isinstance(out, Rollout) or out._memory is None:
        raise TypeError(f"out must be a Rollout as collect returned it, not {out!r:.80}")
    for name, needed in _form(env, steps, shifted).items():
        if (found := out._memory.form[name]) != needed:
            raise ValueError(
                f"out does not fit: its {name} is {found}, and this call's is {needed}"
            )
    vars(out).update(out._memory.shown)


def record_actions(rollout: Rollout, row: int, actions: np.ndarray) -> None:
    rollout.actions = rollout._memory.shown["actions"] = _widened(rollout.actions, actions, row)
    rollout.actions[row] = actions


def record_extras(rollout: Rollout, row: int, extras: Mapping[str, Any]) -> None:
    steps, lanes = rollout.rewards.shape
    if extras.keys() != rollout.extras.keys():
        if row:
            raise ValueError(
                f"the policy gave the extras {list(extras)} at step {row}, "
                f"and {list(rollout.extras)} before"
            )
        rollout.extras = {name: np.empty(0) for name in extras}
    for name, given in extras.items():
        values, kept = as_array(given), rollout.extras[name]
        if row == 0 and (kept.shape, kept.dtype) != ((steps, *values.shape), values.dtype):
            kept = np.empty((steps, lanes, *values.shape[1:]), values.dtype)
        if values.shape != kept.shape[1:]:
            raise ValueError(
                f"the policy's extra {name!r} must have shape {kept.shape[1:]}, not {values.shape}"
            )
        rollout.extras[name] = kept = _widened(kept, values, row)
        kept[row] = values


def _widened(kept: np.ndarray, values: np.ndarray, row: int) -> np.ndarray:
    """`kept`, or if it would round `values`, a copy of its rows so far that does not."""
    if kept.dtype == values.dtype or np.can_cast(values.dtype, kept.dtype):
        return kept
    wider = np.empty(kept.shape, np.result_type(kept, values))
    wider[:row] = kept[:row]
    return wider


def _form(env: Any, steps: int, shifted: bool) -> dict[str, Any]:
    seen, action = env.single_observation_space, env.single_action_space
    return {
        "(steps, lanes)": (steps, env.num_envs),
        "observation": (seen.shape, seen.dtype),
        "action": (action.shape, action.dtype),
        "autoreset mode": "next-step" if shifted else "not next-step",
    }


def _carve(what: str, *kinds: tuple[tuple[int, ...], Any]) -> list[np.ndarray]:
    """Arrays that start on cache lines of one block, which the allocator reuses without faults."""
    sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in kinds]
    total = sum(sizes) + (len(sizes) + 1) * _GAP
    check_memory(total, what)
    block = np.empty(total, np.uint8)
    arrays, start = [], -block.ctypes.data % _CACHE_LINE
    for size, (shape, dtype) in zip(sizes, kinds, strict=True):
        arrays.append(np.ndarray(shape, dtype, block, start))
        start += (size + _GAP) // _CACHE_LINE * _CACHE_LINE
    return arrays
