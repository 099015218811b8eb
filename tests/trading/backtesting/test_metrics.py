"""The figures of a report, against empyrical and by hand."""

import math

import numpy as np
import pytest
from trading.backtesting.markets import constant, market, priced, restless

import batchsim

DAY = np.timedelta64(1, "D")


@pytest.mark.slow
@pytest.mark.parametrize("spacing", ["weekdays", "h", "D", "W", "M"])
def test_figures_agree_with_empyrical(spacing):
    empyrical = pytest.importorskip("empyrical")
    prices = market(200, dividends=True)
    known = {"weekdays": 365.25 * 5 / 7, "h": 8766, "D": 365.25, "W": 365.25 / 7, "M": 12}[spacing]
    if spacing != "weekdays":
        dates = np.datetime64("2000-01-06", spacing) + np.arange(200)
        prices = batchsim.Prices(dates, prices.symbols, prices.close)
    days = np.ptp(prices.dates.astype("datetime64[s]")) / DAY
    a_year = 199 * 365.25 / days
    assert a_year == pytest.approx(known, rel=0.01)

    report = batchsim.backtest(prices, restless)
    for name in ("policy", "buy_and_hold", "equal_weights", "momentum"):
        nav = report.nav[name]
        returns = np.diff(equity := np.r_[1, nav[1:]]) / equity[:-1]
        expected = {
            "total_return": empyrical.cum_returns_final(returns),
            "annual_return": empyrical.annual_return(returns, annualization=a_year),
            "volatility": empyrical.annual_volatility(returns, annualization=a_year),
            "sharpe": empyrical.sharpe_ratio(returns, annualization=a_year),
            "max_drawdown": -empyrical.max_drawdown(nav / np.r_[1, nav[:-1]] - 1),
        }
        assert {key: report.metrics[name][key] for key in expected} == pytest.approx(expected, 1e-9)


def test_turnover_counts_both_legs_over_the_years_spanned():
    prices = batchsim.Prices(["2020-01-01", "2021-01-01", "2024-01-01"], ["A"], [50, 50, 50])
    weights = iter([1.0, -0.5, 0.0])
    report = batchsim.backtest(prices, lambda _: [[next(weights)]], costs="none")
    assert report.metrics["policy"]["turnover"] == pytest.approx((1 + 1.5 + 0.5) / 4)


@pytest.mark.parametrize("fill", ["close", "next_open"])
def test_costs_are_all_that_is_lost_beside_price_moves(fill):
    prices = market()
    report = batchsim.backtest(prices, restless, fill=fill)
    trades = report.fills[report.fills["symbol"] != ""]
    bars = np.searchsorted(prices.dates, trades["date"])
    columns = [prices.symbols.index(symbol) for symbol in trades["symbol"]]
    quotes = (prices.close if fill == "close" else prices.open)[bars, columns]
    before_costs = (trades["shares"] * (prices.close[-1, columns] - quotes)).sum()
    figures = report.metrics["policy"]
    assert "financing" in report.fills["event"]
    assert figures["costs"] == pytest.approx(before_costs - figures["total_return"], 1e-10)


def test_cash_has_no_sharpe_ratio_and_no_other_figure():
    figures = batchsim.backtest(market(), None).metrics["cash"]
    for name in ("sharpe", "sharpe_low", "sharpe_high", "deflated_sharpe"):
        assert math.isnan(figures.pop(name))
    assert set(figures.values()) == {0}


def test_ruin_ends_the_account_and_not_the_baselines():
    report = batchsim.backtest(priced([4, 4, 12, 4, 2]), constant(-1.0), costs="none")
    assert report.nav["policy"].tolist() == pytest.approx([1, 1, -1, -1, -1])
    assert report.nav["buy_and_hold"][-1] == pytest.approx(0.5)
    figures = report.metrics["policy"]
    lost = [figures[name] for name in ("total_return", "annual_return", "max_drawdown")]
    assert lost == pytest.approx([-2, -1, 2])
    assert "The policy account was ruined on 2020-01-03" in str(report)


@pytest.mark.filterwarnings("error")
def test_two_bars_a_second_apart_give_a_report():
    prices = batchsim.Prices(["2020-01-01T00:00:00", "2020-01-01T00:00:01"], ["A"], [1, 2])
    report = batchsim.backtest(prices, constant(1.0))
    assert report.metrics["policy"]["annual_return"] == math.inf
    assert math.isnan(report.metrics["policy"]["volatility"])
    assert "inf%" in str(report)
