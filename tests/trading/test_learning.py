"""The default learner finds a planted signal, and stays out of a market that has none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from trading.planted import SIGNALS, out_of_sample, planted, second, share_found

import batchsim

PRICES, FEATURES, _ = planted(0, 5, 0.4, second, days=500)
STRONG = {"prices": PRICES, "features": FEATURES, "window": (0, 400)}


@pytest.fixture(scope="module")
def run():
    return batchsim.train_ppo("Trading-v0", total_steps=40_000, **STRONG)


def observations(policy, steps=30, **options):
    env = batchsim.make("Trading-v0", **STRONG | {"window": (400, 500)} | options)
    env.reset(seed=0)
    return batchsim.collect(env, policy, steps).observations[:, 0]


def test_one_network_serves_all_symbols_within_the_budget(run):
    seen = observations(run.policy)
    order = [3, 0, 4, 1, 2]
    parts = np.split(seen, [100, 105, 106], axis=1)
    parts = [
        p if p.shape[1] == 1 else p.reshape(30, 5, -1)[:, order].reshape(30, -1) for p in parts
    ]
    assert run.settings.network == "per_symbol"
    assert_allclose(run.policy(np.hstack(parts)), run.policy(seen)[:, order], atol=1e-6)
    assert np.corrcoef(run.policy(seen).ravel(), FEATURES[400:430, :, 1].ravel())[0, 1] > 0.7
    assert np.abs(run.policy(100 * seen)).sum(axis=1).max() <= 1 + 1e-6


@pytest.mark.parametrize("max_gross", [None, 0.5, 3])
def test_a_sure_gain_uses_the_whole_budget_and_no_more(max_gross):
    prices = batchsim.Prices(PRICES.dates, PRICES.symbols, np.cumprod(np.full((500, 5), 1.002), 0))
    options = {"prices": prices, "costs": "none", "max_gross": max_gross}
    policy = batchsim.train_ppo(
        "Trading-v0", total_steps=60_000, validation=False, **options
    ).policy
    env = batchsim.make("Trading-v0", prices=prices)
    gross = np.abs(batchsim.collect(env, policy, 50).actions).sum(axis=-1)
    assert gross.max() == pytest.approx(max_gross or 1, rel=1e-6)


def test_the_end_of_the_window_is_scored_and_not_learnt_from(run):
    def changed(bars):
        close = PRICES.close.copy()
        close[bars] *= np.random.default_rng(0).uniform(0.9, 1.1, close[bars].shape)
        prices = batchsim.Prices(PRICES.dates, PRICES.symbols, close)
        return batchsim.train_ppo("Trading-v0", total_steps=40_000, **STRONG | {"prices": prices})

    later, held_back = changed(np.s_[400:]), changed(np.s_[320:400])
    assert later.validations == run.validations
    assert held_back.validations != run.validations
    assert_array_equal(held_back.history["return"], run.history["return"])
    assert run.policy.dates == (str(PRICES.dates[0]), str(PRICES.dates[399]))


@pytest.mark.parametrize(
    "options",
    [{"cash_rate": 0.05, "borrow_rate": 0.06}, {"allow_short": False}, {"discrete": True}],
)
def test_where_nothing_can_be_earned_it_stops_early_and_stays_in_cash(options):
    prices = batchsim.Prices(PRICES.dates, ["A", "B"], np.ones((500, 2)))
    run = batchsim.train_ppo("Trading-v0", prices=prices, window=(0, 400), **options)
    assert run.steps < run.total_steps / 4
    assert run.validations[0] == (0, 0)
    assert "stayed in cash" in str(batchsim.backtest(prices, run.policy, (400, 500), **options))


def test_a_symbol_that_cannot_be_traded_gets_none_of_the_budget():
    tradable = np.arange(500)[:, None] < [500, 500, 410, 500, 500]
    prices = batchsim.Prices(PRICES.dates, PRICES.symbols, PRICES.close, tradable=tradable)
    options = {"prices": prices, "observe_tradable": True}
    policy = batchsim.train_ppo("Trading-v0", total_steps=20_000, **STRONG | options).policy
    assert_array_equal(policy(observations(policy, **options)) != 0, tradable[400:430])


def test_the_plain_network_keeps_its_settings():
    settings = batchsim.train_ppo("Trading-v0", total_steps=1, network="mlp").settings
    assert (settings.hidden, settings.epochs, settings.gamma) == ((32, 32), 2, 0.9)


def test_options_for_episodes_and_lanes_still_fit_the_shorter_window():
    options = {"episode_length": 400, "fee_bps": np.linspace(0, 9, 16), "num_envs": 16}
    assert batchsim.train_ppo("Trading-v0", total_steps=1, **STRONG, **options).validations


@pytest.mark.slow
@pytest.mark.parametrize("name", ["the second feature", "five symbols", "a square"])
def test_it_finds_most_of_a_planted_signal(name):
    assert np.median([share_found(seed, *SIGNALS[name]) for seed in range(3)]) >= 0.7


@pytest.mark.slow
@pytest.mark.parametrize("symbols", [1, 4, 25])
def test_on_noise_it_loses_little(symbols):
    for seed in range(3):
        prices, features, _ = planted(seed, symbols, 0, second)
        figures = out_of_sample(seed, prices, features=features)
        assert figures["gross_exposure"] <= 1
        assert figures["annual_return"] > -0.05


@pytest.mark.slow
@pytest.mark.parametrize("allow_short", [True, False])
def test_it_holds_a_rising_market_although_exploring_costs_more_than_that_pays(allow_short):
    dates = np.busday_offset("2000-01-03", np.arange(5500))
    returns = np.random.default_rng(0).normal(0.0006, 0.01, (5500, 10))
    prices = batchsim.Prices(dates, list("ABCDEFGHIJ"), np.cumprod(1 + returns, axis=0))
    figures = out_of_sample(0, prices, allow_short=allow_short)
    assert figures["sharpe"] > 2
    assert figures["net_exposure"] > 0.25
