"""Several threads in one staged function, sharing out the jobs of each phase.

Every thread runs the whole function. A job is done by whichever thread claims it first, and a phase
ends when its jobs are done, not when all threads have come. So a thread that starts late, or never,
holds nobody up, and where jobs write apart the result is the same for any number of threads.

That is why these are Python's threads, and not Numba's pool, which steps the lanes. A `prange`
waits for every thread, and docs/design.md gives what that costs training beside a busy process.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from batchsim.compiler.backend import pool
from batchsim.compiler.staging.calls import call_address, call_c
from batchsim.compiler.staging.flow import Variable, loop, repeat_while, when
from batchsim.compiler.staging.kernels import Kernel
from batchsim.compiler.staging.records import Int, Ints, Record
from batchsim.compiler.staging.values import Value, where

_LINE = 16  # Words between two that different threads write.
_SPINS = 20_000  # Some microseconds. After that the awaited thread probably needs this core.
_SHUT = 1 << 32
_GIVE_WAY = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_MOST_ARGUMENTS = 6  # Of a kernel, after the team and the thread. C ignores those to spare.


class Team(Record):
    threads: Int
    counters: Ints  # The jobs done, the threads inside; for each job, the last phase to claim it.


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
def _take_part(team: Team, thread: Int, kernel: Int, words: Ints) -> None:
    """Thread 0 leaves last, and shuts out any that come after: the arguments may then change."""
    inside = team.counters + 1
    with when(inside.atomic("add", 1) < _SHUT):
        call_address(kernel, team.address, thread, *(words[n] for n in range(_MOST_ARGUMENTS)))
    inside.atomic("add", -1)
    with when(thread == 0):
        inside.atomic("or", _SHUT)
        _wait_until(lambda: inside.atomic("load") == _SHUT)


def run_together(kernel: Kernel, threads: int, most_jobs: int, *arguments: Any) -> None:
    """Call `kernel(team, thread, *arguments)` on this thread and others, `threads` at most."""
    if threads == 1 or (threads := min(threads, pool.allowed_threads())) == 1:
        kernel(_ALONE, 0, *arguments)
        return
    counters = np.zeros((most_jobs + 1) * _LINE, np.int64)
    team = Team(threads=threads, counters=counters)
    words = np.zeros(_MOST_ARGUMENTS, np.int64)
    words[: len(arguments)] = kernel.encode(team, 0, *arguments)[2:]
    entry, _ = kernel.entry, _take_part.entry  # Compiled before any thread starts.
    try:
        with suppress(RuntimeError):  # No thread can start, as at exit. This one does it all.
            for thread in range(1, threads):
                _helpers().submit(_take_part, team, thread, entry, words)
        _take_part(team, 0, entry, words)
    except BaseException:  # Ctrl-C, or another signal whose handler raises.
        # The others must not go on unseen. This returns once all jobs are done, and no second
        # Ctrl-C can cut it short, as it could a wait in Python.
        _take_part(team, 0, entry, words)
        raise


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "batchsim")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)
