"""Several threads in one staged function, sharing out the jobs of each phase.

Every thread runs the whole function. A job is done by whichever thread claims it first, and a phase
ends when its jobs are done, not when all threads have come. So a thread that starts late, or never,
holds nobody up, and where jobs write apart the result is the same for any number of threads.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from batchsim.jit.staging.entries import Native
from batchsim.jit.staging.flow import Variable, call_address, loop, repeat_while, when
from batchsim.jit.staging.records import Int, Ints, Record
from batchsim.jit.staging.values import Value, builder, llvm_type, where

_LINE = 16  # Words between two that different threads write.
_SPINS = 20_000  # Some microseconds. After that the awaited thread probably needs this core.


class Team(Record):
    threads: Int
    counters: Ints  # The jobs done so far; then for each job, the last phase that claimed it.
    give_way: Int  # A C function that lets another thread run.


_ALONE = Team(threads=1, counters=None, give_way=0)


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
            with when(~is_mine.value), when(_read(claim) < phase):
                is_mine.value = _update("max", claim, phase) < phase
            with when(is_mine.value):
                yield job
                done.value += 1
        with when(team.threads > 1):
            _update("add", counters, done.value)
            spins = Variable(0)
            for _ in repeat_while(lambda: _read(counters) < self._due.value):
                spins.value += 1
                with when(spins.value > _SPINS):
                    call_address(team.give_way)


def _read(counter: Any) -> Value:
    return Value(builder().load_atomic(counter.ir, "acquire", 8, typ=llvm_type(np.int64)), np.int64)


def _update(operation: str, counter: Any, operand: Value) -> Value:
    """Gives the value before."""
    return Value(builder().atomic_rmw(operation, counter.ir, operand.ir, "acq_rel"), np.int64)


def run_together(kernel: Native, threads: int, most_jobs: int, *arguments: Any) -> None:
    """Call `kernel(team, thread, *arguments)` on this thread and `threads - 1` others."""
    if threads == 1:
        kernel(_ALONE, 0, *arguments)
        return
    counters = np.zeros((most_jobs + 1) * _LINE, np.int64)
    team = Team(threads=threads, counters=counters, give_way=_give_way())
    if threads == 1:
        kernel(team, 0, *arguments)
        return
    try:
        with suppress(RuntimeError):  # No thread can start, as at exit. This one does it all.
            for thread in range(1, threads):
                _helpers().submit(kernel, team, thread, *arguments)
        kernel(team, 0, *arguments)
    except BaseException:  # Ctrl-C, or another signal whose handler raises.
        # The others must not go on unseen. This returns once all jobs are done, and no second
        # Ctrl-C can cut it short, as it could a wait in Python.
        kernel(team, 0, *arguments)
        raise


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "batchsim")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


@functools.cache
def _give_way() -> int | None:
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
