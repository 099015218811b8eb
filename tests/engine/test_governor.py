"""The automatic choice of threads, on made-up machines. No real time is measured."""

import numpy as np
import pytest

from batchsim.engine.kernel.governor import Governor


def slowdown(governor, seconds, total=5.0, noise=0.0):
    """Step for `total` seconds at `seconds[threads]`: the time taken, over the least possible."""
    rng, spent, steps = np.random.default_rng(0), 0.0, 0
    while spent < total:
        duration = seconds[governor.threads]
        governor.record(duration * (1 + noise * rng.uniform(-1, 1)))
        spent, steps = spent + duration, steps + 1
    return spent / steps / min(seconds.values())


def machine(serial, most, overhead=3e-6, cores=64):
    """Threads share the work, and each costs a little. Those beyond the cores wait their turn."""
    return {
        n: serial / n + overhead * (n - 1) + (4e-3 if n > cores else 0) for n in range(1, most + 1)
    }


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("serial", [1e-5, 5e-5, 3e-4, 5e-3])
@pytest.mark.parametrize("most", [2, 6, 16])
def test_it_comes_within_a_tenth_of_the_best_count(most, serial, noise):
    governor, seconds = Governor(most), machine(serial, most)
    total = 20_000 * min(seconds.values())
    assert slowdown(governor, seconds, total, noise) < 1.1


def test_it_backs_off_while_the_cores_are_shared_and_then_returns():
    governor = Governor(2)
    idle, shared = machine(2e-4, 2), machine(2e-4, 2, cores=1)
    for seconds, best in [(idle, 2), (shared, 1), (idle, 2)]:
        assert slowdown(governor, seconds, total=10) < 1.1
        assert governor.chosen == best


def test_a_slow_first_step_on_threads_is_not_held_against_them():
    governor, seconds = Governor(2), machine(2e-4, 2)
    while governor.threads == 1:
        governor.record(seconds[1])
    governor.record(2.0)  # It compiles.
    assert slowdown(governor, seconds, total=1) < 1.1


def test_one_stall_does_not_rule_threads_out_for_long():
    governor, seconds = Governor(2), machine(2e-4, 2)
    slowdown(governor, seconds, total=1)
    while governor.threads != 2:
        governor.record(seconds[1])
    for duration in (seconds[2], seconds[2], 0.5):  # The process is paused, or collects garbage.
        governor.record(duration)
    assert slowdown(governor, seconds, total=10) < 1.1


def test_it_stops_measuring_where_threads_cannot_help():
    governor = Governor(8)
    assert slowdown(governor, {1: 1e-6}, total=0.05) == pytest.approx(1)
    assert governor.settled
