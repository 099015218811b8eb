"""Each baseline, against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from trading.backtesting.markets import constant, market, priced, restless

import batchsim


def test_without_costs_each_follows_its_formula():
    prices, start = market(150), 45
    close = prices.close
    nav = batchsim.backtest(prices, None, (start, 150), costs="none").nav
    assert list(nav) == ["cash", "buy_and_hold", "equal_weights", "momentum"]
    assert_array_equal(nav["cash"], 1)
    assert_allclose(nav["buy_and_hold"], (close[start:] / close[start]).mean(axis=1))
    returns = close[start + 1 :] / close[start:-1] - 1
    assert_allclose(nav["equal_weights"][1:], np.cumprod(1 + returns.mean(axis=1)))
    earned = []
    for row, moves in enumerate(returns):
        if row % 20 == 0:
            risen = close[start + row] > close[max(start + row - 60, 0)]
        earned.append(moves[risen].mean() if risen.any() else 0)
    assert_allclose(nav["momentum"][1:], np.cumprod(1 + np.array(earned)))


@pytest.mark.parametrize(
    "options",
    [
        {"fee_bps": 9},
        {"costs": "worst_case"},
        {"fill": "next_open"},
        {"delay": 3},
        {"exec_seed": 4},
    ],
)
def test_a_policy_that_copies_a_baseline_ties_with_it(options):
    report = batchsim.backtest(market(dividends=True), constant(*[1 / 3] * 3), **options)
    assert_array_equal(report.nav["policy"], report.nav["equal_weights"])
    assert report.metrics["equal_weights"]["costs"] > 0


def test_options_of_the_policy_do_not_hold_the_baselines_back():
    plain = batchsim.backtest(market(), restless)
    own = {"band": 0.5, "max_weight": 0.2, "discrete": True, "frame_stack": 2, "reward": "log"}
    other = batchsim.backtest(market(), constant(0, 1, 2), **own)
    for name in list(plain.nav)[1:]:
        assert_array_equal(other.nav[name], plain.nav[name])


@pytest.mark.parametrize("options", [{"costs": "worst_case"}, {"costs": "worst_case", "delay": 2}])
def test_buy_and_hold_gets_fully_invested_under_a_cap_on_orders(options):
    nav = batchsim.backtest(priced([100] * 20 + [200]), None, **options).nav["buy_and_hold"]
    assert nav[-1] / nav[-2] == pytest.approx(2, abs=0.01)


@pytest.mark.filterwarnings("ignore:1 price at or below zero")
def test_buy_and_hold_waits_for_a_price_above_zero():
    nav = batchsim.backtest(priced([0, 10, 20]), None, costs="none").nav["buy_and_hold"]
    assert nav.tolist() == [1, 1, 2]


def test_no_baseline_sees_later_prices():
    prices = market()
    before = batchsim.backtest(prices, None, (10, 120)).nav
    for cut in (11, 31, 51, 71):
        close = prices.close.copy()
        close[cut:] *= [0.5, 2, 0.5]
        for name, nav in batchsim.backtest(priced(close), None, (10, 120)).nav.items():
            assert_array_equal(nav[: cut - 10], before[name][: cut - 10])


@pytest.mark.parametrize("options", [{}, {"costs": "worst_case"}, {"delay": 2}, {"fee_bps": 300}])
def test_buy_and_hold_never_borrows(options):
    close = np.full((3000, 2), 100.0)
    close[1:, 0], close[1:9, 1] = 300, np.nan
    for first in (0, 1):  # The second symbol is on holiday at bar 1.
        prices = priced(close, tradable=~np.isnan(close))
        report = batchsim.backtest(prices, None, (first, 3000), **options)
        assert np.ptp(report.nav["buy_and_hold"][30:]) == 0
        assert 0.96 < report.metrics["buy_and_hold"]["gross_exposure"] <= 1


def test_a_symbol_that_lists_later_changes_no_baseline_before_that():
    close = market(150, 4).close.copy()
    close[:100, 3] = np.nan
    wider = batchsim.backtest(priced(close, tradable=~np.isnan(close)), None).nav
    for name, nav in batchsim.backtest(priced(close[:, :3]), None).nav.items():
        assert_array_equal(wider[name][:100], nav[:100])


def test_they_follow_every_change_of_the_market_between_backtests():
    prices, rates = market(), np.full(120, 0.01)
    changes = [{"seed": 1}, {"window": (0, 99)}, {"fee_bps": 9}, {"delay": 1}, {"margin_rate": 0}]
    for change in [*changes, {"fill": "next_open"}, {"exec_seed": 2}, {}]:
        batchsim.backtest(prices, None, cash_rate=rates).nav["momentum"][:] = 0
        rates *= 1 if change else 2
        again, fresh = (
            batchsim.backtest(each, None, cash_rate=rates, **change) for each in (prices, market())
        )
        assert_array_equal(again.nav["momentum"], fresh.nav["momentum"])
