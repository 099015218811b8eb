"""Several threads in one staged function, sharing out the jobs of each phase.

Every thread runs the whole function. A job is done by whichever thread claims it first, and a phase
ends when its jobs are done, not when all threads have come. So a thread that starts late, or never,
holds nobody up, and where jobs write apart the result is the same for any number of threads.

That is why these are Python's threads, and not Numba's pool, which steps the lanes. A `prange`
waits for every thread, and docs/design.md gives what that costs training beside a busy process.
"""

import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from batchsim.compiler.backend import pool
from batchsim.compiler.staging.calls import call_address, call_c
from batchsim.compiler.staging.flow import Pointer, Variable, loop, repeat_while, when
from batchsim.compiler.staging.kernels import Kernel
from batchsim.compiler.staging.records import Int, Ints, Record
from batchsim.compiler.staging.values import Value, where

_LINE = 16  # Words between two that different threads write.
_SPINS = 20_000  # Some microseconds. After that the awaited thread probably needs this core.
_SHUT = 1 << 32
_GIVE_WAY = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_MOST_ARGUMENTS = 6  # Of a kernel, after the team and the thread. C ignores those to spare.

# A helper waits some tenths of a millisecond for the next call. Waking it would take about as long
# as the Python between two calls of a training run, and cost the caller the GIL twice.
_CAN_PAUSE = platform.machine().lower() in ("x86_64", "amd64")
_LINGERING = 20_000 if _CAN_PAUSE else 500_000  # Spins.

# The words of a *board*, on which one thread posts its calls for helpers.
_GATE = 0  # The helpers that are inside a call, plus _SHUT between calls.
_VACANCIES = 1  # How many more the call has room for.
_ASKED, _GONE = 2, 3  # The helpers that have been sent for, and those that have left again.
_CALL = 4  # The kernel, its team, and its arguments.
_boards: list[np.ndarray] = []


class Team(Record):
    threads: Int
    counters: Ints  # The jobs done; then for each job, the last phase to claim it.


_ALONE = Team(threads=1, counters=None)


class Member:
    """One thread's place in the work, in staged code."""

    def __init__(self, team: Team, thread: Value) -> None:
        self._team, self._thread = team, thread
        self._phase, self._due = Variable(0), Variable(0)

    def share(self, jobs: Any) -> Iterator[Value]:
        """Loop over the jobs that this thread gets of a phase, then wait for the rest."""
        team, counters = self._team, self._team.counters
        self._phase.value += 1
        self._due.value += jobs
        phase, done = self._phase.value, Variable(0)
        first = self._thread * jobs // team.threads  # The same each time, so its data stays cached.
        for turn in loop(first, first + jobs):
            job, is_mine = where(turn < jobs, turn, turn - jobs), Variable(team.threads == 1)
            claim = counters + (job + 1) * _LINE
            with when(~is_mine.value), when(claim.atomic("load") < phase):
                is_mine.value = claim.atomic("max", phase) < phase
            with when(is_mine.value):
                yield job
                done.value += 1
        with when(team.threads > 1):
            counters.atomic("add", done.value)
            _wait_until(lambda: counters.atomic("load") >= self._due.value)


def _wait_until(condition: Callable[[], Value]) -> None:
    spins = Variable(0)
    for _ in repeat_while(lambda: ~condition()):
        spins.value += 1
        with when(spins.value > _SPINS):
            call_c(_GIVE_WAY, "i32")


@Kernel
def _lead(board: Ints, team: Team, kernel: Int, words: Ints) -> None:
    """Post a call and take part. Leave last, and shut the others out: the arguments may change."""
    gate, call = board + _GATE, board + _CALL
    call[0], call[1] = kernel, team.address
    for place in range(_MOST_ARGUMENTS):
        call[2 + place] = words[place]
    gate.atomic("add", -_SHUT)
    (board + _VACANCIES).atomic("max", team.threads - 1)
    _take_part(call, 0)
    gate.atomic("add", _SHUT)
    _wait_until(lambda: gate.atomic("load") == _SHUT)
    board[_VACANCIES] = 0


@Kernel
def _help(board: Ints) -> None:
    """Take part in each call that is posted, until none has needed this thread for a while."""
    gate, vacancies, idle = board + _GATE, board + _VACANCIES, Variable(0)
    for _ in repeat_while(lambda: idle.value < _LINGERING):
        idle.value += 1
        if _CAN_PAUSE:
            call_c("llvm.x86.sse2.pause", "void")
        with when(vacancies.atomic("load") > 0):
            with when(gate.atomic("add", 1) < _SHUT):
                thread = vacancies.atomic("add", -1)
                with when(thread > 0):
                    _take_part(board + _CALL, thread)
                    idle.value = 0
            gate.atomic("add", -1)
    (board + _GONE).atomic("add", 1)


def _take_part(call: Pointer, thread: Any) -> None:
    call_address(call[0], call[1], thread, *(call[2 + n] for n in range(_MOST_ARGUMENTS)))


def run_together(kernel: Kernel, threads: int, most_jobs: int, *arguments: Any) -> None:
    """Call `kernel(team, thread, *arguments)` on this thread and others, `threads` at most."""
    if threads == 1 or (threads := min(threads, pool.allowed_threads())) == 1:
        kernel(_ALONE, 0, *arguments)
        return
    team = Team(threads=threads, counters=np.zeros((most_jobs + 1) * _LINE, np.int64))
    words = np.zeros(_MOST_ARGUMENTS, np.int64)
    words[: len(arguments)] = kernel.encode(team, 0, *arguments)[2:]
    entry, *_ = kernel.entry, _lead.entry, _help.entry  # Compiled before any thread starts.
    board = _take_board()
    with suppress(RuntimeError):  # No thread can start, as at exit. This one does it all.
        for _ in range(threads - 1 - (board[_ASKED] - board[_GONE])):
            _helpers().submit(_help, board)
            board[_ASKED] += 1
    _lead(board, team, entry, words)  # No helper works before or after, so Ctrl-C strands none.
    _boards.append(board)


def _take_board() -> np.ndarray:
    """One that no other thread is using: the latest, where helpers may still be waiting."""
    with suppress(IndexError):
        return _boards.pop()
    board = np.zeros(_CALL + 2 + _MOST_ARGUMENTS, np.int64)
    board[_GATE] = _SHUT
    return board


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "batchsim")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    os.register_at_fork(after_in_child=_boards.clear)
