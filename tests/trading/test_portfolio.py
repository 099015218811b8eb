"""Money that the model must not make or lose, and a portfolio's options, by hand-worked cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from trading.backtesting.markets import constant, priced

import batchsim

NAN, YEAR = np.nan, 365.25


def run(prices, policy, **options):
    return batchsim.backtest(prices, policy, **{"costs": "none"} | options)


def planned(*weights):
    rows = iter(weights)
    return lambda _: np.atleast_2d(float(row) if np.isscalar(row := next(rows)) else row)


def gappy(*columns, **others):
    close = np.transpose(columns)
    return priced(close, tradable=~np.isnan(close), **others)


def trades(report, prices, symbol):
    """The bars at which it was bought or sold."""
    fills = report.fills
    own = (fills["symbol"] == symbol) & np.isin(fills["event"], ["buy", "sell"])
    return np.searchsorted(prices.dates, fills["date"][own]).tolist()


def walk(days, symbols=1):
    return 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (days, symbols)).cumsum(axis=0))


# Money from nowhere.


@pytest.mark.parametrize("options", [{}, {"fill": "next_open"}, {"delay": 1}])
@pytest.mark.parametrize("plan", [[0, 0, 1, 0], [0, 1, 0, 0], [0, -1, 1, 0], [1, -1, 0, 1]])
def test_no_plan_gains_from_a_dividend_that_the_price_loses(plan, options):
    close = [100, 100, 98, 98]
    prices = priced(close, open=close, dividends=[0, 0, 2, 0])
    assert_allclose(run(prices, planned(*plan), **options).nav["policy"], 1, rtol=1e-14)


@pytest.mark.parametrize("move", [-0.05, 0.05])
def test_an_account_behaves_alike_at_any_size(move):
    returns = np.r_[0, np.full(600, move), np.random.default_rng(0).normal(0, 0.01, 50)]
    prices, costs = priced(np.cumprod(1 + returns)), batchsim.Costs(2, 0, 50, 5)
    whole = run(prices, constant(2.0), max_weight=2, costs=costs).nav["policy"]
    late = run(prices, constant(2.0), window=(601, 651), max_weight=2, costs=costs).nav["policy"]
    assert abs(np.log10(whole[-1])) > 20
    assert_allclose(whole[-40:] / whole[-40], late[-40:] / late[-40], rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"fill": "next_open"}])
@pytest.mark.parametrize("costs", ["none", "typical"])
def test_a_ruined_account_places_no_order(options, costs):
    prices = priced([100, 100, 50, 50], open=[100, 100, 70, 50])
    report = run(prices, constant(5.0), max_weight=5, allow_short=False, costs=costs, **options)
    assert max(trades(report, prices, "S0")) <= 1
    assert report.nav["policy"][-1] == pytest.approx(-1.5, abs=0 if costs == "none" else 0.1)


# A universe that changes.


@pytest.mark.parametrize("options", [{}, {"delay": 1}])
def test_no_order_fills_at_a_price_that_was_filled_in(options):
    prices = gappy([10, 11, NAN, 12, 13, 14])
    report = run(prices, planned(0.1, 0.3, 0.5, 0.7, 0.2, 0.4), **options)
    assert trades(report, prices, "S0") == [0, 1, 3, 4, 5][len(options) :]


def test_a_late_listing_is_not_traded_and_shortens_no_history():
    prices = gappy([10, 20, 40, 40, 40], [NAN, NAN, NAN, 5, 10])
    report = run(prices, constant(0.5, 0.5))
    assert trades(report, prices, "S1") == [3, 4]
    assert_allclose(report.nav["policy"], [1, 1.5, 2.25, 2.25, 3.375])
    assert_allclose(report.nav["equal_weights"], [1, 2, 4, 4, 6])
    assert_allclose(report.nav["buy_and_hold"], [1, 2, 4, 4, 4])


@pytest.mark.parametrize("options", [{}, {"delay": 1}, {"fill": "next_open"}, {"rebalance": 5}])
@pytest.mark.parametrize("weight", [0.5, -0.5])
def test_a_delisted_holding_is_paid_out_once_at_its_last_close(options, weight):
    close = np.c_[np.full(8, 10.0), [4, 4, 4, 3, 99, 0, 99, 99]]  # Later prices mean nothing.
    prices = priced(close, open=close, tradable=np.c_[[True] * 8, np.arange(8) < 4])
    report = run(prices, constant(0.2, weight), fee_bps=10, **options)
    own = report.fills[report.fills["symbol"] == "S1"]
    assert own["event"].tolist().count("delisting") == 1
    last = own[-1]
    assert (last["event"], last["date"]) == ("delisting", prices.dates[4])
    assert (last["price"], last["fee"], last["slippage"]) == (3, 0, 0)
    assert own["shares"].sum() == pytest.approx(0, abs=1e-15)
    assert_allclose(report.nav["policy"][3:], 1 - weight / 4, rtol=2e-3)


def test_a_policy_can_see_what_is_tradable():
    prices = gappy([1, 1, NAN, 1], [NAN, 2, 2, NAN])
    seen = []
    run(prices, lambda o: seen.append(o[0, -2:]) or np.zeros(2), observe_tradable=True)
    assert_array_equal(seen, prices.tradable)


# The budget.


@pytest.mark.parametrize(
    ("given", "held"),
    [([1, -1, 0], [0.3, -0.3, 0]), ([3, 0.5, 0], [0.4, 0.2, 0]), ([0.1, 0, -0.2], [0.1, 0, -0.2])],
)
def test_weights_are_clipped_and_then_scaled_together(given, held):
    env = batchsim.make("Trading-v0", prices=np.ones((3, 3)), costs="none", max_gross=0.6)
    env.reset(seed=0)
    env.step([given])
    assert_allclose(env.get_attr("shares")[0], held)


def test_what_cannot_be_sold_uses_up_the_budget():
    prices = gappy([1, NAN, 1], [1, 1, 1])
    report = run(prices, planned([0.8, 0], [0, 1], [0, 1]), max_gross=1)
    assert_allclose(report.fills["shares"], [0.8, 0.2, -0.8, 0.8])
    assert report.metrics["policy"]["gross_exposure"] == pytest.approx((0.8 + 1 + 1) / 3)


# The calendar.


@pytest.mark.parametrize(
    ("rebalance", "expected"),
    [
        ("weekly", ["2024-03-27", "2024-04-02", "2024-04-15", "2024-05-02"]),
        ("monthly", ["2024-03-27", "2024-04-02", "2024-05-02"]),
        ("quarterly", ["2024-03-27", "2024-04-02"]),
        (3, ["2024-03-27", "2024-04-05", "2024-05-03"]),
    ],
)
def test_a_rebalance_happens_once_on_the_first_bar_that_there_is(rebalance, expected):
    days = ["03-26", "03-27", "03-28", "04-02", "04-05", "04-15", "05-02", "05-03"]
    prices = batchsim.Prices([f"2024-{day}" for day in days], ["A"], walk(8))
    report = run(prices, constant(0.5), window=(1, 8), rebalance=rebalance)
    assert report.fills["date"].astype(str).tolist() == expected


@pytest.mark.parametrize("delay", [0, 1])
def test_a_symbol_that_is_shut_at_a_rebalance_trades_on_its_next_bar(delay):
    close = walk(15, 2)  # From Wednesday 1 January; bars 3, 8 and 13 are Mondays.
    close[3:10, 1] = NAN
    prices = gappy(*close.T)
    report = run(prices, constant(0.3, 0.3), rebalance="weekly", delay=delay)
    assert trades(report, prices, "S0") == [bar + delay for bar in (0, 3, 8, 13)]
    assert trades(report, prices, "S1") == [delay, 10, 13 + delay]


# Rates.


def test_rates_accrue_by_calendar_day():
    prices, days = priced([10] * 5), np.array([1, 1, 3, 1])  # Wednesday to Tuesday.
    earned = run(prices, constant(0.0), cash_rate=0.05).nav
    for account in ("policy", "cash"):
        assert_allclose(earned[account][1:], np.cumprod(1 + 0.05 * days / YEAR), rtol=1e-14)
    hold = {"nan_means_hold": True, "max_weight": 2}
    short = run(prices, planned(-0.2, NAN, NAN, NAN, NAN), borrow_rate=0.1, **hold)
    assert_allclose(np.diff(short.nav["policy"]), -0.2 * 0.1 * days / YEAR)
    assert short.metrics["policy"]["costs"] == pytest.approx(0.2 * 0.1 * 6 / YEAR)
    levered = run(prices, planned(2, *[NAN] * 4), margin_rate=0.08, financing_bps=5, **hold)
    assert_allclose(levered.nav["policy"][1:], 2 - np.cumprod(1 + 0.08 * days / YEAR), rtol=1e-14)


def test_a_bars_rate_runs_until_the_next_bar():
    pd = pytest.importorskip("pandas")
    prices, expected = (
        priced([10] * 4),
        np.cumprod([1, 1 + 0.1 / YEAR, 1 + 0.1 / YEAR, 1 + 0.9 / YEAR]),
    )
    dated = pd.Series([0.3, 0.1], pd.to_datetime(["2020-01-03", "2019-12-01"]))
    for rate in ([0.1, 0.1, 0.3, NAN], dated):
        assert_allclose(run(prices, None, cash_rate=rate).nav["cash"], expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_gross": -1}, "max_gross must be at least"),
        ({"rebalance": "montly"}, "Did you mean 'monthly'"),
        ({"rebalance": 0}, "rebalance must be at least 1"),
        ({"rebalance": "weekly", "prices": None}, "needs a Prices, which has dates"),
        ({"cash_rate": 0.01, "prices": np.ones(4)}, "needs a Prices, which has dates"),
        ({"cash_rate": [0.01, 0.02]}, "one for each of 4 bars"),
        ({"borrow_rate": -0.01}, "at least 0"),
        ({"margin_rate": [0.1, NAN, 0.1, 0.1]}, "is nan on 2020-01-02"),
        ({"observe_tradable": True, "prices": None}, "needs a Prices"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        batchsim.make("Trading-v0", **{"prices": priced([1] * 4)} | options)


def test_a_rate_in_percent_warns():
    with pytest.warns(UserWarning, match="5% is 0.05"):
        batchsim.make("Trading-v0", prices=priced([1] * 4), cash_rate=5)
