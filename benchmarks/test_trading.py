"""Many lanes on one panel of ten years: beside NumPy, in memory, and as symbols are added."""

import numpy as np
import pytest

from batchsim import make
from batchsim.bench.stepping import warm_loop
from batchsim.bench.timing import TimedLoop
from batchsim.trading import scenario

from .numpy_trading import NumpyTrading

LANES, SYMBOLS, DAYS = 4096, 30, 2520


def trading(symbols=SYMBOLS, days=DAYS, lanes=LANES, **options):
    """Random weights are scaled to invest about the whole account. At full size they would soon
    lose it all to costs, and an empty account places no orders, which is little work."""
    prices = scenario(0, symbols, days, "calm")
    return make("Trading-v0", lanes, prices=prices, **{"max_weight": 2 / symbols} | options)


@pytest.mark.parametrize("max_weight", [2 / SYMBOLS, 5.0])  # The second ruins some accounts.
@pytest.mark.parametrize("length", [None, 12])
def test_the_numpy_twin_agrees(length, max_weight):
    env = trading(days=40, lanes=64, episode_length=length, max_weight=max_weight)
    env.reset(seed=0)
    starts = length and (lambda mask: env.get_attr("bar")[mask])
    plain = NumpyTrading(scenario(0, SYMBOLS, 40, "calm"), 64, max_weight, length, starts)
    rng = np.random.default_rng(0)
    for step in range(100):
        actions = rng.uniform(-1.1, 1.1, (64, SYMBOLS)).astype(np.float32) * np.float32(max_weight)
        actions *= step % 10 > 1  # Twice flat, so that some orders are not placed.
        observations, *expected, info = env.step(actions)
        seen, *got, plain_info = plain.step(actions)
        np.testing.assert_allclose(seen, observations, rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-12)
        assert plain_info.keys() == info.keys()
        for name, values in info.items():
            np.testing.assert_allclose(plain_info[name], values, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("length", [None, 252])
def test_against_the_numpy_twin(rates, figure, length):
    loops = [warm_loop(trading(episode_length=length, num_threads=n)) for n in (None, 1)]
    rng = np.random.default_rng(0)
    starts = length and (lambda mask: rng.integers(DAYS - length + 1, size=mask.sum()))
    plain = NumpyTrading(scenario(0, SYMBOLS, DAYS, "calm"), LANES, 2 / SYMBOLS, length, starts)
    ours, serial, numpy = rates(*loops, TimedLoop(plain.step, loops[0].pool, LANES, True), longer=2)
    name = f"{SYMBOLS} symbols, {LANES:,} lanes, {'random starts' if length else 'one start'}"
    figure(f"{name}, against NumPy", ours / numpy, at_least=5)
    figure(f"{name}, on one thread, against NumPy", serial / numpy)


def test_the_panel_is_stored_once(time_step, figure, memory):
    time_step(warm_loop(trading()))

    def held(days):
        return memory(lambda: ((env := trading(days=days)), env.reset(seed=0)))[0]

    panels = (held(2 * DAYS) - held(DAYS)) / (8 * SYMBOLS * DAYS)
    assert panels < 5  # Closes and returns, in the task and in the env; not once for each lane.
    figure(f"Memory for the prices of {LANES:,} lanes, against one panel of closes", panels)


def test_a_step_costs_in_proportion_to_its_symbols(rates, figure):
    counts = (30, 60, 125, 250, 500)
    measured = rates(*(warm_loop(trading(n, episode_length=252)) for n in counts))
    costs = [1 / (rate * count) for rate, count in zip(measured, counts, strict=True)]
    for count, cost in zip(counts[1:], costs[1:], strict=True):
        figure(f"Time for each of {count} symbols, against 30", cost / costs[0], at_most=1.25)
