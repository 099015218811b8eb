"""`backtest`: windows, hand-overs, the look-ahead control and bad input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from trading.backtesting.markets import constant, market, priced, restless

import batchsim

OPTIONS = [{}, {"fill": "next_open", "delay": 2}, {"frame_stack": 3, "band": 0.2, "reward": "log"}]
HOLD = constant(np.nan, np.nan, np.nan)


@pytest.mark.parametrize(
    "options", [*OPTIONS[:2], pytest.param(OPTIONS[2], marks=pytest.mark.slow)]
)
def test_it_gives_the_nav_of_the_env(options):
    prices, window = market(dividends=True), (30, 90)
    env = batchsim.make("Trading-v0", prices=prices, window=window, **options)
    observations, navs = env.reset(seed=7)[0], []
    for _ in range(60):
        observations, *_, info = env.step(restless(observations))
        navs.append(info["nav"][0])
    report = batchsim.backtest(prices, restless, window=window, seed=7, **options)
    assert_array_equal(report.nav["policy"], navs)
    assert_array_equal(report.dates, prices.dates[30:90])


@pytest.mark.parametrize("options", OPTIONS)
def test_one_policy_over_folds_is_that_policy_over_their_span(options):
    prices = market(dividends=True)
    pairs = [(test, restless) for _, test in prices.walk_forward(30, 20, gap=5)]
    folded = batchsim.backtest(prices, pairs, **options)
    whole = batchsim.backtest(prices, restless, (35, 115), **options)
    assert_array_equal(folded.nav["policy"], whole.nav["policy"])
    assert_array_equal(folded.fills, whole.fills)


@pytest.mark.parametrize("second", [(10, 60), (40, 60)])
def test_holdings_carry_to_the_next_policy_and_across_a_gap(second):
    prices, buy = market(dividends=True), ((5, 10), constant(0.9, -0.4, 0.7))
    report = batchsim.backtest(prices, [buy, (second, HOLD)], nan_means_hold=True)
    held = batchsim.backtest(prices, [buy, ((10, 60), HOLD)], nan_means_hold=True)
    assert_array_equal(report.nav["policy"], held.nav["policy"])
    fills = report.fills
    assert fills["date"][fills["shares"] != 0].max() == prices.dates[9]
    shares = [fills["shares"][fills["symbol"] == symbol].sum() for symbol in prices.symbols]
    assert_allclose(report.nav["policy"][-1], 1 + fills["cash"].sum() + prices.close[59] @ shares)


def test_a_policy_after_a_gap_sees_the_holdings_and_is_told_that_it_starts():
    seen = []

    def watcher(observations, first):
        seen.append((*observations[0].tolist(), *first.tolist()))
        return np.array([2]), {"extra": np.zeros(1)}  # long; one lane's action alone will do

    pairs = [((0, 2), watcher), ((2, 3), watcher), ((4, 6), watcher)]
    options = {"observation": "raw", "lookback": 1, "discrete": True, "costs": "none"}
    batchsim.backtest(priced([2, 4, 8, 16, 32, 64]), pairs, **options)
    assert seen == [
        (2, 0, 1, True),
        (4, 0.5, 0, False),
        (8, 0.5, 0, True),
        (32, 0.5, 0, True),
        (64, 0.5, 0, False),
    ]


def test_an_order_still_open_at_the_last_bar_lapses():
    weights = iter([0, 0, 1, 1])
    report = batchsim.backtest(priced([1] * 9), lambda _: [[next(weights)]], (0, 4), delay=2)
    assert len(report.fills) == 0


def test_a_policy_shown_tomorrows_price_wins_hugely_and_its_feature_is_caught():
    def tomorrow(prices):
        return np.r_[prices.close[1:] / prices.close[:-1] - 1, [[0]]]

    def today(prices):
        return np.r_[[[0]], prices.close[1:] / prices.close[:-1] - 1]

    def follow(observations):
        return np.sign(observations[:, -1:])

    prices, free = market(1000, symbols=1), {"costs": batchsim.Costs(2, 3, 0, 0)}
    cheat = batchsim.backtest(prices, follow, features=tomorrow(prices), **free).metrics
    honest = batchsim.backtest(prices, follow, features=today(prices), **free).metrics
    assert cheat["policy"]["total_return"] > 1000
    assert cheat.pop("policy")["sharpe"] > 15
    assert not any(figures["sharpe"] > 2 for figures in [honest["policy"], *cheat.values()])
    batchsim.check_lookahead(today, prices)
    with pytest.raises(ValueError, match="look-ahead"):
        batchsim.check_lookahead(tomorrow, prices)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"prices": np.ones((9, 3))}, TypeError, "must be a Prices"),
        ({"policy": "policy.npz"}, TypeError, "must be callable"),
        ({"policy": []}, ValueError, "empty"),
        ({"policy": [(restless, (0, 5))]}, TypeError, "pair 0"),
        ({"policy": [((0, 5), restless), ((4, 9), restless)]}, ValueError, "overlap"),
        ({"policy": [((0, 5), restless)], "window": (0, 5)}, ValueError, "drop window"),
        ({"policy": constant(1.0, 1.0)}, ValueError, r"shape \(1, 3\)"),
        ({"policy": HOLD}, ValueError, "not finite"),
        ({"window": (5, 6)}, ValueError, "at least 2 bars"),
        ({"window": (5, 121)}, ValueError, "120 bars"),
        ({"window": 5}, TypeError, "pair of bars"),
        ({"episode_length": 20}, ValueError, "drop episode_length"),
        ({"lookbak": 5}, ValueError, "lookback"),
    ],
)
def test_bad_input_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        batchsim.backtest(**{"prices": market(), "policy": restless} | arguments)


def test_a_saved_policy_remembers_costs_of_ones_own(tmp_path):
    run = batchsim.train_ppo("Trading-v0", total_steps=1, costs=batchsim.Costs(fee_bps=40))
    run.policy.save(tmp_path / "policy.npz")
    env = batchsim.make("Trading-v0", **batchsim.load_policy(tmp_path / "policy.npz").options)
    assert env.get_attr("fee_bps").tolist() == [40]
    assert env.get_attr("max_participation").tolist() == [np.inf]


def test_a_delay_that_is_left_out_warns():
    dates = np.datetime64("2020-01-01") + np.arange(60)
    prices = batchsim.Prices(dates, ("A",), batchsim.trading.scenario(0, 1, 60))
    run = batchsim.train_ppo("Trading-v0", total_steps=1, prices=prices, window=(0, 30), delay=1)
    with pytest.warns(UserWarning, match="trained with delay=1"):
        batchsim.backtest(prices, run.policy, window=(30, 60))


@pytest.mark.parametrize(
    ("close", "words"),
    [
        ([5, 5, 500, 500], "goes from 5 to 500"),
        (np.random.default_rng(0).normal(0, 0.01, 50), "returns|at or below zero"),
    ],
)
def test_prices_made_by_hand_are_doubted_as_a_files_would_be(close, words):
    with pytest.warns(UserWarning, match=words):
        batchsim.backtest(priced(close))
