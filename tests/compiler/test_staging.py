"""Staged code: its arguments and its threads."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from batchsim.compiler.staging import (
    Int,
    Ints,
    Kernel,
    Member,
    Record,
    Team,
    loop,
    run_together,
)


class Tally(Record):
    counts: Ints
    jobs: Int


@Kernel
def rotate(team: Team, thread: Int, tally: Tally, rounds: Int):
    """Each round reads what its neighbour wrote in the round before."""
    member, jobs = Member(team, thread), tally.jobs
    for turn in loop(rounds):
        old, new = tally.counts + turn % 2 * jobs, tally.counts + (turn + 1) % 2 * jobs
        for job in member.share(jobs):
            new[job] += old[(job + 1) % jobs] + 1


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_each_job_is_done_once_and_after_the_phase_before(threads, monkeypatch):
    monkeypatch.setattr("batchsim.compiler.backend.pool.allowed_threads", lambda: 8)
    expected = np.arange(10).reshape(2, 5)
    tally = Tally(counts=expected.copy(), jobs=5)
    run_together(rotate, threads, 5, tally, 4000)
    for turn in range(4000):
        expected[(turn + 1) % 2] += np.roll(expected[turn % 2], -1) + 1
    assert_array_equal(tally.counts, expected)


def test_a_thread_that_comes_after_the_call_does_nothing(monkeypatch):
    monkeypatch.setattr("batchsim.compiler.backend.pool.allowed_threads", lambda: 8)
    late = []
    pool = SimpleNamespace(submit=lambda *call: late.append(call))
    monkeypatch.setattr("batchsim.compiler.staging.team._helpers", lambda: pool)
    monkeypatch.setattr("batchsim.compiler.staging.team._free_crews", [])
    tally = Tally(counts=np.zeros(8, np.int64), jobs=2)
    run_together(rotate, 2, 4, tally, 1)
    tally.jobs = 4
    [(function, *arguments)] = late
    function(*arguments)
    assert tally.counts.tolist() == [0, 0, 1, 1, 0, 0, 0, 0]


def test_helpers_go_from_one_call_to_the_next_whoever_makes_it(monkeypatch):
    monkeypatch.setattr("batchsim.compiler.backend.pool.allowed_threads", lambda: 8)

    def count(jobs):
        for call in range(100):
            tally = Tally(counts=np.zeros(2 * jobs, np.int64), jobs=jobs)
            run_together(rotate, 2 + call % 3, jobs, tally, 3)
            assert tally.counts.tolist() == [2] * jobs + [4] * jobs

    with ThreadPoolExecutor(2) as callers:
        list(callers.map(count, [3, 5]))


def test_an_array_of_another_layout_is_refused():
    for counts in (np.zeros(4), np.zeros(8, np.int64)[::2]):
        with pytest.raises(TypeError, match="contiguous array of int64"):
            Tally(counts=counts, jobs=2)
