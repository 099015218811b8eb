"""Staged code and its maths against NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batchsim.compiler.staging import (
    Floats,
    Int,
    Ints,
    Kernel,
    Member,
    Record,
    Team,
    loop,
    run_together,
    simd,
)


@Kernel
def maths(x: Floats, count: Int, results: Floats):
    for index in loop(count):
        value, target = x.vectors(64)[index], results.vectors(64) + index
        for row, result in enumerate((simd.tanh(value), simd.exp(value), simd.log(abs(value)))):
            target[row * count] = result


def test_vector_maths_is_as_near_as_it_says():
    x, results = np.linspace(-29, 29, 6400, dtype=np.float32), np.empty((3, 6400), np.float32)
    maths(x, 100, results)
    assert_allclose(results[0], np.tanh(x), atol=1e-4)
    assert_allclose(results[0, abs(x) < 3], np.tanh(x[abs(x) < 3]), atol=2e-6)
    assert_allclose(results[1], np.exp(x), rtol=2e-6)
    assert_allclose(results[2], np.log(abs(x)), atol=1e-6)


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
    tally = Tally(counts=np.zeros(8, np.int64), jobs=2)
    run_together(rotate, 2, 4, tally, 1)
    tally.jobs = 4
    [(function, *arguments)] = late
    function(*arguments)
    assert tally.counts.tolist() == [0, 0, 1, 1, 0, 0, 0, 0]


def test_an_array_of_another_layout_is_refused():
    for counts in (np.zeros(4), np.zeros(8, np.int64)[::2]):
        with pytest.raises(TypeError, match="contiguous array of int64"):
            Tally(counts=counts, jobs=2)
