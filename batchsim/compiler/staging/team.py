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
_MOST_ARGUMENTS = 5  # Of a kernel, after the team and the thread. C ignores those to spare.

# A helper waits some tenths of a millisecond for the next call. Waking it would take about as long
# as the Python between two calls of a training run, and cost the caller the GIL twice.
_CAN_PAUSE = platform.machine().lower() in ("x86_64", "amd64")
_LINGERING = 20_000 if _CAN_PAUSE else 500_000  # Spins.

# The words of a crew's board.
_GATE = 0  # The helpers that are inside a call, plus _SHUT between calls.
_VACANCIES = 1  # How many more the call has room for.
_ASKED, _GONE = 2, 3  # The helpers that have been sent for, and those that have left again.
_CALL = 4  # The kernel, its team, and its arguments.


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


class _Crew(Record):
    """What one caller at a time shares with its helpers, from one call to the next."""

    team: Team
    board: Ints


_free_crews: list[_Crew] = []


@Kernel
def _lead(crew: _Crew, jobs: Int, kernel: Int, a: Int, b: Int, c: Int, d: Int, e: Int) -> None:
    """Post a call and take part. Leave last, and shut the others out: the arguments may change."""
    team, gate, call = crew.team, crew.board + _GATE, crew.board + _CALL
    for line in loop(jobs + 1):
        team.counters[line * _LINE] = 0
    for place, word in enumerate((kernel, team.address, a, b, c, d, e)):
        call[place] = word
    gate.atomic("add", -_SHUT)
    (crew.board + _VACANCIES).atomic("max", team.threads - 1)
    _take_part(call, 0)
    gate.atomic("add", _SHUT)
    _wait_until(lambda: gate.atomic("load") == _SHUT)
    crew.board[_VACANCIES] = 0


@Kernel
def _help(crew: _Crew) -> None:
    """Take part in each call that is posted, until none has needed this thread for a while."""
    board, idle = crew.board, Variable(0)
    gate, vacancies = board + _GATE, board + _VACANCIES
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
    entry, *_ = kernel.entry, _lead.entry, _help.entry  # Compiled before any thread starts.
    crew = _take_crew()
    team, board = crew.team, crew.board
    team.threads = threads
    if len(team.counters) <= most_jobs * _LINE:
        team.counters = np.empty((most_jobs + 1) * _LINE, np.int64)
    with suppress(RuntimeError):  # No thread can start, as at exit. This one does it all.
        for _ in range(threads - 1 - board.item(_ASKED) + board.item(_GONE)):
            _helpers().submit(_help, crew)
            board[_ASKED] += 1
    words = kernel.encode(team, 0, *arguments)[2:] + [0] * (_MOST_ARGUMENTS - len(arguments))
    _lead(crew, most_jobs, entry, *words)  # No helper works before or after: Ctrl-C strands none.
    _free_crews.append(crew)


def _take_crew() -> _Crew:
    """One that no other thread is using: the latest, whose helpers may still be waiting."""
    try:
        return _free_crews.pop()
    except IndexError:
        board = np.zeros(_CALL + 2 + _MOST_ARGUMENTS, np.int64)
        board[_GATE] = _SHUT
        return _Crew(team=Team(threads=1, counters=np.empty(0, np.int64)), board=board)


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "batchsim")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    os.register_at_fork(after_in_child=_free_crews.clear)
