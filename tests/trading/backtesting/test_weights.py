"""A table of weights in place of a policy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from trading.backtesting.markets import market, priced

import batchsim
from batchsim.trading.prices.loading import load_table

PRICES = market(dividends=True)  # Weekdays from Wednesday 2020-01-01.


def table(dates, *rows):
    return pd.DataFrame(rows, pd.to_datetime(dates), PRICES.symbols)


def traded(report):
    fills = report.fills
    return sorted(set(fills["date"][fills["shares"] != 0].astype(str)))


@pytest.mark.parametrize(
    "options", [{}, {"fill": "next_open", "delay": 1}, {"max_gross": 0.5, "cash_rate": 0.03}]
)
def test_a_table_equals_the_policy_that_gives_its_rows(options):
    rng = np.random.default_rng(0)
    weights = np.where(rng.random((120, 1)) < 0.2, rng.uniform(-1, 1, (120, 3)), np.nan)
    rows = iter(weights)
    expected = batchsim.backtest(PRICES, lambda _: next(rows), nan_means_hold=True, **options)
    frame = pd.DataFrame(weights, PRICES.dates, PRICES.symbols).dropna()
    for given in (
        frame,
        frame.iloc[::-1, ::-1],
        frame.stack(),
        frame.rename_axis("t").reset_index(),
    ):
        report = batchsim.backtest(PRICES, given, **options)
        assert_array_equal(report.nav["policy"], expected.nav["policy"])
        assert_array_equal(report.fills, expected.fills)
    undated = batchsim.backtest(PRICES, weights, nan_means_hold=True, **options)
    assert_array_equal(undated.nav["policy"], expected.nav["policy"])


def test_it_holds_between_its_dates_and_none_of_what_it_leaves_out():
    prices = market()
    weights = pd.DataFrame({"S1": [0.5]}, pd.to_datetime(["2020-01-03"]))
    nav = batchsim.backtest(prices, weights=weights, costs="none").nav["policy"]
    assert_allclose(nav, np.r_[1, 1, 0.5 + 0.5 * prices.close[2:, 1] / prices.close[2, 1]])


def test_a_row_due_on_a_closed_day_is_traded_once_on_the_next_bar():
    weights = table(["2020-01-31", "2020-02-29", "2020-03-01"], [0.1] * 3, [0.9] * 3, [0.2] * 3)
    report = batchsim.backtest(PRICES, weights, costs="none")
    assert traded(report) == ["2020-01-31", "2020-03-02"]
    assert report.metrics["policy"]["gross_exposure"] < 0.6  # The later row won.


def test_the_latest_row_before_the_window_is_traded_on_its_first_bar():
    weights = table(["2019-06-01", "2020-01-02", "2021-01-01"], [0.9] * 3, [0.1] * 3, [0.9] * 3)
    report = batchsim.backtest(PRICES, weights, (10, 50), costs="none")
    assert traded(report) == ["2020-01-15"]
    assert_allclose(report.fills["cash"][:3], -0.1)


def test_rows_wait_for_the_calendar():
    weights = table(["2020-01-31", "2020-03-31"], [0.1] * 3, [0.2] * 3)
    report = batchsim.backtest(PRICES, weights, rebalance="monthly")
    assert traded(report) == ["2020-02-03", "2020-04-01"]


def test_a_symbol_on_holiday_is_traded_on_its_next_bar():
    tradable = np.ones((120, 3), bool)
    tradable[2:4, 1] = tradable[:9, 2] = False
    prices = priced(np.where(tradable, PRICES.close, np.nan), tradable=tradable)
    fills = batchsim.backtest(prices, table(["2020-01-03"], [0.3, 0.3, np.nan])).fills
    assert fills[["date", "symbol"]].tolist() == [(prices.dates[2], "S0"), (prices.dates[4], "S1")]


def test_a_row_for_a_day_waits_for_that_days_last_bar():
    hours = np.datetime64("2020-01-01T10") + np.array([0, 1, 2, 24, 25, 26, 48])
    prices = batchsim.Prices(hours, PRICES.symbols, PRICES.close[:7])
    assert traded(batchsim.backtest(prices, table(["2020-01-02"], [0.1] * 3))) == ["2020-01-02T12"]


@pytest.mark.parametrize(
    ("weights", "options", "words"),
    [
        (table(["2020-01-02"], [0.1, np.nan, 0]), {}, "'S1' due on 2020-01-02 is nan"),
        (table(["2020-01-02"], [np.inf, 0, 0]), {"nan_means_hold": True}, "is inf"),
        (table(["2020-01-02"] * 2, [0] * 3, [1] * 3), {}, "more than one row for 2020-01-02"),
        (table(["2021-01-01"], [0] * 3), {}, "no row of the weights is due"),
        (table(["2020-01-02"], [0] * 3).rename(columns=str.lower), {}, "Did you mean 'S0'"),
        (table(["2020-01-02"], [0] * 3), {"discrete": True}, "drop discrete"),
        (pd.DataFrame([[0.1] * 3]), {}, "dates as its index"),
        (pd.Series(0.1, PRICES.dates), {}, "a row for each date"),
        ({"s0": 1.0}, {}, "Did you mean 'S0'"),
        ({"S0": [0.1, 0.2]}, {}, "one weight for each symbol"),
    ],
)
def test_a_bad_table_is_named(weights, options, words):
    with pytest.raises(ValueError, match=words):
        batchsim.backtest(PRICES, weights, **options)


@pytest.mark.parametrize(("weight", "words"), [(1.5, "clipped to ±1"), (25, "were rejected")])
def test_weights_that_are_not_traded_as_given_warn(weight, words):
    with pytest.warns(UserWarning, match=words) as caught:
        batchsim.backtest(PRICES, table(["2020-01-02"], [weight, 0, 0]))
    assert caught[0].filename == __file__


def test_a_days_row_waits_for_its_last_bar_in_a_market_that_never_shuts():
    hours = np.arange("2020-01-01T00", "2020-01-05T00", dtype="M8[h]")
    prices = batchsim.Prices(hours, PRICES.symbols, PRICES.close[:96])
    report = batchsim.backtest(prices, table(["2020-01-02", "2020-01-03"], [1, 0, 0], [0, 1, 0]))
    fills = report.fills[report.fills["shares"] != 0]
    assert_array_equal(np.unique(fills["date"]), hours[[47, 71]])


def test_a_long_table_holds_only_what_it_lists(tmp_path):
    wide = table(["2020-01-02", "2020-02-03"], [0.5, -0.2, 0], [0, 0.3, 0.1])
    long = wide.rename_axis(index="date", columns="symbol").stack().rename("weight")
    long = long[long != 0]
    long.to_csv(tmp_path / "weights.csv")
    expected = batchsim.backtest(PRICES, wide).nav["policy"]
    for form in (long, long.to_frame(), long.reset_index(), load_table(tmp_path / "weights.csv")):
        assert_array_equal(batchsim.backtest(PRICES, form).nav["policy"], expected)


@pytest.mark.parametrize(("time", "bars"), [("00:00", [47, 71]), ("10:00", [34, 58])])
def test_rows_in_a_zone_trade_by_its_clock(time, bars):
    hours = pd.date_range("2020-01-01", periods=96, freq="h", tz="America/New_York")
    prices = batchsim.Prices(hours, PRICES.symbols, PRICES.close[:96])
    weights = table([f"2020-01-02 {time}", f"2020-01-03 {time}"], [1, 0, 0], [0, 1, 0])
    fills = batchsim.backtest(prices, weights.tz_localize(hours.tz)).fills
    assert_array_equal(np.unique(fills["date"][fills["shares"] != 0]), prices.dates[bars])


@pytest.mark.parametrize("rebalance", [None, "monthly", 7])
def test_a_fixed_mix_equals_the_policy_that_always_gives_it(rebalance):
    mix, options = {"S2": 0.4, "S0": 0.6}, {"window": (5, 100), "rebalance": rebalance}
    expected = batchsim.backtest(PRICES, lambda _: mix, **options)
    for given in (mix, pd.Series(mix), np.array([0.6, 0, 0.4])):
        report = batchsim.backtest(PRICES, given, **options)
        assert_array_equal(report.fills, expected.fills)
        assert str(report) == str(expected)


def test_the_report_says_when_a_table_leaves_the_account_idle():
    report = batchsim.backtest(PRICES, table(["2020-02-03"], [0.3] * 3), rebalance="monthly")
    text = " ".join(str(report).split())
    assert traded(report) == ["2020-02-03"]
    assert "first trade on 2020-02-03, so the policy is in cash for 23 bars" in text
    assert "a row for 1 of 5 rebalancing dates" in text
