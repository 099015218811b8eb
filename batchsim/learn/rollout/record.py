"""The record of T steps in B lanes, and the memory behind it."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from batchsim.learn.rollout.advantages import gae, gae_by_turns
from batchsim.learn.rollout.spec import (
    AGENT,
    FIRST,
    MASK,
    REWARD,
    TERMINATED,
    TRUNCATED,
    VALID,
    ArrayType,
    Key,
    RolloutSpec,
)
from batchsim.support import checks
from batchsim.support.machine import check_memory
from batchsim.support.tensors import as_array

_CACHE_LINE = 64
# Between arrays, so that rows written together fall in different cache sets. It also lets
# `episodes.add_row` read a whole vector of flags at an array's end.
_GAP = 7 * _CACHE_LINE


@dataclass(eq=False, repr=False)
class Rollout:
    """What `collect` saw: T steps in B lanes, of a task with one agent or with A of them.

    Attributes:
        observations: (T, B, ...), or dicts and tuples of such arrays. Like `actions`, `extras` and
            `action_masks`, they are (T, B, A, ...) where agents act together.
        next_observations: What followed each row: at an episode's end, the final observation.
            In next-step mode it is a shifted view of the memory that holds `observations`.
        actions: (T, B, ...), as the policy gave them. Those of a Tuple or Dict are nested.
        rewards: float64 (T, B), or (T, B, A) with agents.
        terminated: bool (T, B).
        truncated: bool (T, B).
        first: bool (T, B), the rows whose observation starts an episode.
        valid: bool (T, B), the rows that are real transitions.
        extras: What else the policy gave, by name, each (T, B, ...).
        episode_returns: (N,), or (N, A) with agents, for the episodes that ended here, in the
            order of ending.
        episode_lengths: (N,).
        episode_lanes: (N,).
        action_masks: bool (T, B, n), the legal actions for `observations`; or None.
        agents: (T, B), who was to move, where agents take turns; else None.
        next_agents: (T, B), whose the `next_observations` are; or None.
        infos: The fields of `info` that `collect` was asked to keep, each (T, B, ...).
        memory: (B, n) or (B, A, n), a recurrent built-in policy's state before row 0; else None.
    """

    observations: Any
    next_observations: Any
    actions: Any
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray
    valid: np.ndarray
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    episode_returns: np.ndarray = field(default_factory=lambda: np.empty(0))
    episode_lengths: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    episode_lanes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    action_masks: np.ndarray | None = None
    agents: np.ndarray | None = None
    next_agents: np.ndarray | None = None
    infos: dict[str, np.ndarray] = field(default_factory=dict)
    memory: np.ndarray | None = None
    _buffer: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_buffer": None}

    def __repr__(self) -> str:
        steps, lanes = self.valid.shape
        return f"Rollout({steps} steps, {lanes} lanes, {len(self.episode_returns)} episodes ended)"

    def gae(
        self,
        values: ArrayLike,
        next_values: ArrayLike,
        gamma: float = 0.99,
        lam: float = 0.95,
        *,
        rewards: ArrayLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Advantages and returns, from the values of `observations` and `next_observations`.

        All four are (T, B), or (T, B, A) where agents act together. Where they take turns, a value
        is that of the agent to move, and a move is credited with what its agent earns until its
        next. `rewards`, such as scaled ones, stand in for the rollout's own.
        """
        rewards = self.rewards if rewards is None else rewards
        given = (rewards, values, next_values, self.terminated, self.truncated, gamma, lam)
        if self.agents is None or self.next_agents is None:
            return gae(*given, self.valid)
        return gae_by_turns(*given, self.valid, self.agents, self.next_agents)


class RolloutBuffer:
    """The arrays behind a rollout. Kernels trust their shapes, so a Rollout gets only views.

    `before` holds what is known before each step, like a Cursor's `shown`, with one more row for
    where the last step leaves the lanes, and `rows` the same without it. `after` holds each step's
    outcome, before any reset.
    """

    def __init__(self, spec: RolloutSpec, shown: Mapping[Key, np.ndarray], steps: int) -> None:
        self.spec, self.steps = spec, steps
        shifted = spec.autoreset_mode is AutoresetMode.NEXT_STEP
        kinds = {key: (array.shape, array.dtype) for key, array in shown.items()}
        finals = {key: kinds[key] for key in (*spec.parts, AGENT) if key in kinds}
        outcomes: dict[Key, ArrayType] = {
            REWARD: (spec.earners, np.float64),
            TERMINATED: ((spec.lanes,), np.bool_),
            TRUNCATED: ((spec.lanes,), np.bool_),
            **({} if shifted else finals),
        }
        self.actions, *arrays = _carve(
            f"a rollout of {steps:,} steps × {spec.lanes:,} lanes",
            ((steps, *spec.action_shape), spec.action.dtype),
            *(((steps + 1, *shape), dtype) for shape, dtype in kinds.values()),
            *(((steps, *shape), dtype) for shape, dtype in outcomes.values()),
        )
        self.before = dict(zip(kinds, arrays, strict=False))
        self.after = {key: self.before[key][1:] for key in finals}
        self.after |= zip(outcomes, arrays[len(kinds) :], strict=True)
        self.rows = {key: array[:-1] for key, array in self.before.items()}
        self.infos: dict[str, np.ndarray] = {}
        self.extras: dict[str, np.ndarray] = {}
        self.episodes: dict[str, np.ndarray] = {}
        """A Rollout's three fields on the episodes that ended."""
        self.last_steps = np.empty(0, np.int64)
        """Where each of them ended, among the T * B steps."""
        self.recorder: Any = None
        """The latest Recorder to fill these arrays."""
        self.memory: np.ndarray | None = None
        self.filling = threading.Lock()
        self._lent: dict[Any, tuple[Any, Any]] = {}

    def arrays(self) -> dict[str, Any]:
        """Those that have a row for each step, by their names in a Rollout."""
        before, after = self.rows, self.after
        return {
            "observations": self.spec.observations(before),
            "next_observations": self.spec.observations(after),
            "actions": self.actions,
            "rewards": after[REWARD],
            "terminated": after[TERMINATED],
            "truncated": after[TRUNCATED],
            "first": before[FIRST],
            "valid": before[VALID],
            "action_masks": before.get(MASK),
            "agents": before.get(AGENT),
            "next_agents": after.get(AGENT),
            "extras": self.extras,
            "infos": self.infos,
        }

    def fields(self) -> dict[str, Any]:
        """What a Rollout shows of it."""
        fields = self.arrays()
        for name, value in fields.items():
            if value is not None:
                fields[name] = self._lend(name, value)
        fields["actions"] = self.spec.action.nested(fields["actions"])
        return {**fields, **self.episodes, "memory": self.memory, "_buffer": self}

    def _lend(self, name: Any, array: Any) -> Any:
        """The view that was given out last time, unless its holder has altered it."""
        if type(array) is dict:
            return {key: self._lend((name, key), each) for key, each in array.items()}
        if type(array) is tuple:
            return tuple([self._lend((name, index), each) for index, each in enumerate(array)])
        source, view = self._lent.get(name, (None, array))
        is_alike = source is array and view.shape == array.shape and view.dtype is array.dtype
        if not (is_alike and view.flags.carray):
            self._lent[name] = (array, view := array.view())
        return view

    def record_actions(self, row: int, actions: np.ndarray) -> None:
        self.actions = widened(self.actions, actions, row)
        self.actions[row] = actions

    def record_extras(self, row: int, extras: Mapping[str, Any]) -> None:
        if extras.keys() != self.extras.keys():
            if row:
                raise ValueError(
                    f"the policy gave the extras {list(extras)} at step {row}, "
                    f"and {list(self.extras)} before"
                )
            self.extras = {name: np.empty(0) for name in extras}
        for name, given in extras.items():
            checks.unmasked("the policy's extras", given)
            values, kept = as_array(given), self.extras[name]
            if row == 0:
                kept = reused(kept, (self.steps, self.spec.lanes, *values.shape[1:]), values.dtype)
            if values.shape != kept.shape[1:]:
                raise ValueError(
                    f"the policy's extra {name!r} must have shape {kept.shape[1:]}, "
                    f"not {values.shape}"
                )
            self.extras[name] = kept = widened(kept, values, row)
            kept[row] = values


def check_out(out: Any, spec: RolloutSpec, steps: int) -> None:
    """Refuse an `out` that cannot be filled again."""
    if not isinstance(out, Rollout) or out._buffer is None:
        raise TypeError(f"out must be a Rollout as collect returned it, not {out!r:.80}")
    buffer = out._buffer
    if (buffer.steps, buffer.spec) != (steps, spec):
        pairs = zip((buffer.steps, *buffer.spec), (steps, *spec), strict=True)
        for name, (found, needed) in zip(("steps", *spec._fields), pairs, strict=True):
            if found != needed:
                raise ValueError(
                    f"out does not fit, in its {name.replace('_', ' ')}: it has {found}, "
                    f"and this call needs {needed}"
                )


def reused(array: np.ndarray | None, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`array` if it can be written over as one of this shape and dtype, else a new one."""
    if array is not None and (array.shape, array.dtype) == (shape, dtype):
        return array
    return np.empty(shape, dtype)


def widened(kept: np.ndarray, values: np.ndarray, row: int) -> np.ndarray:
    """`kept`, or if it would round `values`, a copy of its rows before `row` that does not."""
    if kept.dtype == values.dtype or np.can_cast(values.dtype, kept.dtype):
        return kept
    wider = np.zeros(kept.shape, np.result_type(kept, values))
    wider[:row] = kept[:row]
    return wider


def _carve(what: str, *kinds: ArrayType) -> list[np.ndarray]:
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
