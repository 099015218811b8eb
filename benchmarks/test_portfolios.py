"""What a backtest costs, and how much of a planted signal the default learner finds."""

import itertools
import statistics
import time

import numpy as np
import pandas as pd
import pytest
from trading.planted import SIGNALS, out_of_sample, planted, second, share_found

import batchsim


@pytest.fixture
def seeds(quick):
    return range(1 if quick else 5)


@pytest.mark.parametrize("kind", ["a table", "a policy"])
@pytest.mark.parametrize("market", ["the same", "a new"])
def test_a_backtest_against_stepping_one_account(benchmark, figure, quick, kind, market):
    """In the same market the baselines are known already. Another seed makes a new one."""
    prices = planted(0, 100, 0, second, days=2500)[0]
    weights = np.random.default_rng(0).uniform(0, 0.02, (2500, 1, 100))
    table = pd.DataFrame(weights[:, 0], prices.dates, prices.symbols)
    env = batchsim.make("Trading-v0", 1, prices=prices)

    noises = itertools.count(step=int(market == "a new"))

    def step():
        env.reset(seed=0)
        for row in weights:
            info = env.step(row)[-1]
        return info["nav"][0]

    def report():
        rows = iter(weights)
        policy = table if kind == "a table" else lambda _: next(rows)
        made = batchsim.backtest(prices, policy, seed=next(noises))
        return str(made) and made.nav["policy"][-1]

    def seconds(job):
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    assert report() == step()
    ratio = statistics.median(seconds(report) / seconds(step) for _ in range(1 if quick else 21))
    benchmark.pedantic(report, rounds=1)
    name = f"The report on {kind} in {market} market, 100 × 2,500, against stepping one account"
    figure(name, ratio, at_most=2)


@pytest.mark.parametrize("name", SIGNALS)
def test_a_planted_signal(benchmark, figure, seeds, name):
    shares = benchmark.pedantic(lambda: [share_found(s, *SIGNALS[name]) for s in seeds], rounds=1)
    label = f"Share of the true rule's Sharpe ratio, median over seeds: {name}"
    figure(label, 100 * statistics.median(shares), at_least=70, unit="%")


@pytest.mark.parametrize("symbols", [1, 4, 25])
def test_pure_noise(benchmark, figure, seeds, symbols):
    def figures(seed):
        prices, features, _ = planted(seed, symbols, 0, second)
        return out_of_sample(seed, prices, features=features)

    runs = benchmark.pedantic(lambda: list(map(figures, seeds)), rounds=1)
    name = f"Noise in {symbols} symbols, the worst seed's"
    figure(f"{name} gross exposure", max(run["gross_exposure"] for run in runs), at_most=1)
    loss = -100 * min(run["annual_return"] for run in runs) + 0.0
    figure(f"{name} loss in a year", loss, at_most=5, unit="%")
