"""Several threads in one staged function, sharing out the jobs of each phase.

Every thread runs the whole function. A job is done by whichever thread claims it first, and a phase
ends when its jobs are done, not when all threads have come. So the others do the jobs of a thread
that starts late, and where jobs write apart the result is the same for any number of threads.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from batchsim.compiler.backend import pool
from batchsim.compiler.staging.calls import address_of, call_address, call_c, define
from batchsim.compiler.staging.flow import Pointer, Variable, loop, repeat_while, when, word
from batchsim.compiler.staging.kernels import Kernel
from batchsim.compiler.staging.records import Int, Ints, Record
from batchsim.compiler.staging.values import Value, where

_LINE = 16  # Words between two that different threads write.
_SPINS = 20_000  # Some microseconds. After that the awaited thread probably needs this core.
_GIVE_WAY = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_MOST_ARGUMENTS = 6  # Of a kernel, after the team and the thread. C ignores those to spare.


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


def run_together(kernel: Kernel, threads: int, most_jobs: int, *arguments: Any) -> None:
    """Call `kernel(team, thread, *arguments)` on this thread and others, `threads` at most."""
    if threads == 1 or (threads := min(threads, pool.allowed_threads())) == 1:
        kernel(_ALONE, 0, *arguments)
        return
    team = Team(threads=threads, counters=np.zeros((most_jobs + 1) * _LINE, np.int64))
    words = [kernel.entry, *kernel.encode(team, 0, *arguments)]
    call = np.array(words + [0] * (_MOST_ARGUMENTS - len(arguments)), np.int64)
    pool.run(threads, lambda threads=1, spread=0: _start(call, threads, spread))


@Kernel
def _start(call: Ints, threads: Int, spread: Int) -> None:
    """`call` lists a kernel's address and its arguments."""

    def take_part(address: Value, thread: Value, threads: Value) -> None:
        words = Pointer.at(address, np.int64)
        call_address(words[0], words[1], thread, *(words[3 + n] for n in range(_MOST_ARGUMENTS)))

    with when(threads == 1):
        take_part(call.address, word(0), threads)
    with when(threads > 1):
        call_address(spread, address_of(define(take_part, *[word(0)] * 3)), call, threads)
