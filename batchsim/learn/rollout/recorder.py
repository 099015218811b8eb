"""Rollouts of a Python policy on one of batchsim's envs.

Recording a step costs about as much as taking it, unless it is done while the lanes' data is still
in the cache, by the thread that stepped them. So the env's threads run `_step_and_record` in place
of its kernel.
"""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np

from batchsim.engine.run.direct import Direct, Port, Rows, run_row
from batchsim.engine.state.layout import NEXT_STEP
from batchsim.jit.compiler import entry_point, inlined, kernel
from batchsim.jit.entries import CHECK, GRANULE, OK, STEP
from batchsim.jit.pointers import Pinned, copy_rows, read
from batchsim.learn.rollout.episodes import Episodes, Tally, add_row, report, room_for
from batchsim.learn.rollout.record import Rollout, record_actions

_CHUNK = 4096  # Lanes stepped, then recorded.
_LOGGED = 131_072  # The log is emptied after about this many steps, over all lanes.


class _Book(NamedTuple):
    port: Port
    row: np.ndarray  # (1,): the one being written.
    actions: int  # The address of the rollout's.
    action_bytes: int  # Of one lane's, or 0 where Python records them.
    valid: np.ndarray
    returns: np.ndarray  # The Tally's.
    lengths: np.ndarray
    # For the latest k steps. A chunk lists the episodes that end where its first granule has room.
    log: Episodes  # A place for each lane of each of the granules below.
    counts: np.ndarray  # (k, granules)


class Recorder:
    """Fills one rollout's memory, a `step` at a time, as often as wanted."""

    def __init__(self, direct: Direct, rollout: Rollout, tally: Tally) -> None:
        self._direct, self._tally = direct, tally
        steps, lanes = rollout.rewards.shape
        self._shape, self._entry = rollout.observations.shape[1:], _entry()
        self._period = min(steps, -(-_LOGGED // lanes))
        self._counts = np.zeros((self._period, -(-lanes // GRANULE)), np.int64)
        self._log = room_for(self._counts.size * GRANULE)
        self._episodes: list[Episodes] = []
        self._row = np.zeros(1, np.int64)
        self._dtype: np.dtype | None = None  # The book is for a kernel that takes this,
        self._actions: np.ndarray | None = None  # and for a rollout that keeps them here.
        self._ready: np.dtype | None = None  # Actions of this dtype need nothing from Python.

    @classmethod
    def of(cls, direct: Direct, rollout: Rollout, tally: Tally) -> "Recorder":
        """The one that last filled this rollout from this env, if its book still holds."""
        kept = rollout._memory.recorder
        same_env = kept is not None and kept._direct.env is direct.env and kept._tally is tally
        if not same_env or kept._actions is not rollout.actions:
            kept = rollout._memory.recorder = cls(direct, rollout, tally)
        return kept

    def step(self, rollout: Rollout, row: int, actions: np.ndarray) -> np.ndarray:
        """Returns the next observations, as a new array. `actions` must have the right shape."""
        if actions.dtype is not self._ready or not actions.flags.carray:
            actions = self._prepare(rollout, row, actions)
        if row % self._period == 0 and row:
            self._empty_log()
        self._row[0], observations = row, np.empty(self._shape, np.float32)
        self._direct.step(self._entry, self._book.address, actions, (observations,))
        return observations

    def finish(self, rollout: Rollout) -> None:
        self._empty_log()
        parts, self._episodes = self._episodes, []
        report(rollout, map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0])

    def _prepare(self, rollout: Rollout, row: int, given: np.ndarray) -> np.ndarray:
        record_actions(rollout, row, given)
        actions, kept = self._direct.accept(given), rollout.actions
        if self._actions is not kept or self._dtype != actions.dtype:
            self._dtype, self._actions = actions.dtype, kept
            self._ready = actions.dtype if actions.dtype == kept.dtype else None
            port = self._direct.port(rollout._memory.rows, actions.dtype)
            copied = (kept.ctypes.data, 0 if self._ready is None else kept[0, 0].nbytes)
            counting: Any = (self._tally.returns, self._tally.lengths, self._log, self._counts)
            self._book = Pinned(_Book(port, self._row, *copied, rollout.valid, *counting))
        return actions

    def _empty_log(self) -> None:
        self._episodes.append(room_for(self._counts.sum()))
        _gather(self._log, self._counts.ravel(), self._episodes[-1])


def _array(dtype: str, dimensions: int) -> numba.types.Array:
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")


_WORD, _FRAMES, _FLAGS = numba.int64, _array("f4", 3), _array("?", 2)
_ROWS = numba.types.NamedTuple((_FRAMES, _array("f8", 2), *[_FLAGS] * 3, _FRAMES), Rows)
_PORT = numba.types.NamedTuple((*[_WORD] * 3, _array("i8", 2), _ROWS), Port)
_EPISODES = numba.typeof(room_for(0))
_COUNTING = (_array("f8", 1), _array("i8", 1), _EPISODES, _array("i8", 2))
_BOOK = numba.types.NamedTuple((_PORT, _array("i8", 1), _WORD, _WORD, _FLAGS, *_COUNTING), _Book)


@functools.cache
def _entry() -> int:
    return entry_point(_step_and_record)


def _step_and_record(table: int, call: int, start: int, stop: int, phase: int) -> int:
    """`table` is a pinned _Book. `call` lists the actions, and an array for the policy to keep."""
    book, actions, shown = read(_BOOK, table), read(_WORD, call), read(_WORD, call + 8)
    if phase == CHECK:
        return run_row(book.port, actions, book.row[0], start, stop, CHECK)
    for first in range(start, stop, _CHUNK):
        last = min(first + _CHUNK, stop)
        code = run_row(book.port, actions, book.row[0], first, last, STEP)
        if code != OK:
            return code
        _record(book, actions, shown, first, last)
    return OK


@inlined(_nrt=False)
def _record(book: _Book, actions: int, shown: int, start: int, stop: int) -> None:
    row, rows = book.row[0], book.port.rows
    kept = book.actions + row * len(book.returns) * book.action_bytes
    copy_rows(kept, actions, start, stop, book.action_bytes)
    copy_rows(shown, rows.observations[row].ctypes.data, start, stop, rows.observations.strides[1])
    valid, first = book.valid[row, start:stop], rows.first[row, start:stop]
    always = book.port.mode != NEXT_STEP  # There, the step to a new episode is no transition.
    for lane in range(len(valid)):
        valid[lane] = always | ~first[lane]
    outcome = (rows.rewards[row], rows.terminated[row], rows.truncated[row], book.valid[row])
    slot = row % len(book.counts)
    place = slot * book.counts.shape[1] * GRANULE + start
    end = add_row(*outcome, book.returns, book.lengths, start, stop, book.log, place)
    book.counts[slot, start // GRANULE] = end - place


@kernel(_nrt=False)
def _gather(log: Episodes, counts: np.ndarray, episodes: Episodes) -> None:
    """Move the log's episodes into `episodes`, in the order of steps and lanes."""
    done = 0
    for granule in range(len(counts)):
        for index in range(counts[granule]):
            source, target = np.uint64(granule * GRANULE + index), np.uint64(done + index)
            episodes.returns[target] = log.returns[source]
            episodes.lengths[target] = log.lengths[source]
            episodes.lanes[target] = log.lanes[source]
        done += counts[granule]
        counts[granule] = 0
