"""The table, the plot and the file of fills."""

import csv
import pickle

import numpy as np
import pytest
from trading.backtesting.markets import constant, market, priced, restless

import batchsim


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("options", [{}, {"fill": "next_open", "costs": "worst_case"}])
def test_the_file_of_fills_alone_rebuilds_every_nav(tmp_path, options):
    prices = market(dividends=True)
    report = batchsim.backtest(prices, restless, **options)
    report.save_fills(tmp_path / "fills.csv")
    rows = read(tmp_path / "fills.csv")
    assert {row["event"] for row in rows} == {"buy", "sell", "dividend", "financing"}
    cash, shares = 1.0, np.zeros(3)
    for date, close, nav in zip(prices.dates, prices.close, report.nav["policy"], strict=True):
        while rows and rows[0]["date"] == str(date):
            row = rows.pop(0)
            cash += float(row["cash"])
            if row["symbol"]:
                shares[prices.symbols.index(row["symbol"])] += float(row["shares"])
        assert cash + shares @ close == pytest.approx(nav, 1e-12)
    assert not rows


def test_a_report_can_be_sent_to_another_process():
    report = batchsim.backtest(market(), restless, features=lambda prices: prices.close)
    sent = pickle.loads(pickle.dumps(report))
    assert str(sent) == str(report)
    np.testing.assert_array_equal(sent.fills, report.fills)


def test_symbols_stay_text_in_a_spreadsheet(tmp_path):
    symbols = ["=1+1", " @A", "-B", 'C,"D"', "É\n\x1b"]
    report = batchsim.backtest(priced(np.ones((2, 5)), symbols), constant(*[0.1] * 5))
    report.save_fills(tmp_path / "fills.csv")
    written = [row["symbol"] for row in read(tmp_path / "fills.csv")[:5]]
    assert written == ["'=1+1", "' @A", "'-B", 'C,"D"', r"É\n\x1b"]


def test_the_table_has_a_row_for_each_account():
    prices = batchsim.Prices(["2020-01-01", "2022-01-01", "2024-01-01"], ["A"], [100, 50, 200])
    lines = str(batchsim.backtest(prices, constant(1.0), costs="none")).splitlines()
    assert lines[0].startswith("2020-01-01 to 2024-01-01: 3 bars")
    assert lines[2].split() == [
        "policy",
        "100.0%",
        "18.9%",
        "175.0%",
        "0.36",
        "50.0%",
        "0.2",
        "0.00%",
    ]
    assert lines[3].split() == ["cash", "0.0%", "0.0%", "0.0%", "-", "0.0%", "0.0", "0.00%"]
    assert max(map(len, lines)) <= 80


def test_the_plot_shows_equity_and_drawdown(tmp_path):
    report = batchsim.backtest(market(), restless)
    above, below = report.plot(tmp_path / "equity.png").axes
    assert (tmp_path / "equity.png").read_bytes().startswith(b"\x89PNG")
    for name, equity, drawdown in zip(report.nav, above.lines, below.lines, strict=True):
        np.testing.assert_array_equal(equity.get_ydata(), report.nav[name])
        assert -drawdown.get_ydata().min() == report.metrics[name]["max_drawdown"]
    with pytest.raises(ValueError, match="plot file ending"):
        report.plot(tmp_path / "equity.txt")
