"""The result of a backtest."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from batchsim.backtesting import fills, metrics, plot
from batchsim.backtesting.ledger import Ledger
from batchsim.support.files import PathLike

_COLUMNS = {
    "total_return": ("return", ".1%"),
    "annual_return": ("a year", ".1%"),
    "volatility": ("volatility", ".1%"),
    "sharpe": ("Sharpe", ".2f"),
    "max_drawdown": ("drawdown", ".1%"),
    "turnover": ("turnover", ".1f"),
    "costs": ("costs", ".2%"),
}


class Report:
    """A policy beside the baselines. Print it for a table; docs/backtests.md defines the figures.

    dates: datetime64 (bars,).
    nav: {account: (bars,)}, from a starting cash of 1. A ruined account keeps its last value.
    metrics: {account: {name: value}}.
    fills: the policy's fills, dividends and financing, as a structured array.
    """

    def __init__(
        self, dates: np.ndarray, symbols: tuple[str, ...], ledgers: Iterable[tuple[str, Ledger]]
    ) -> None:
        self.dates = dates
        self.nav: dict[str, np.ndarray] = {}
        self.metrics: dict[str, dict[str, float]] = {}
        self.fills = fills.fill_table(Ledger.blank(0, len(symbols)), dates, symbols)
        for name, ledger in ledgers:
            self.nav[name] = np.pad(ledger.nav, (0, len(dates) - len(ledger.nav)), "edge")
            self.metrics[name] = metrics.measure(ledger, dates)
            if name == "policy":
                self.fills = fills.fill_table(ledger, dates, symbols)

    def plot(self, path: PathLike | None = None) -> Any:
        """A Matplotlib figure of equity and drawdown, also saved if given a .png, .svg or .pdf."""
        return plot.draw(self.dates, self.nav, path)

    def save_fills(self, path: PathLike) -> None:
        """Write `fills` as CSV."""
        fills.write_csv(self.fills, path)

    def __repr__(self) -> str:
        rows = [["", *(title for title, _ in _COLUMNS.values())]]
        for name, figures in self.metrics.items():
            cells = (_cell(figures[metric], form) for metric, (_, form) in _COLUMNS.items())
            rows.append([name.replace("_", " "), *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        years = metrics.years_spanned(self.dates)
        lines = [f"{self.dates[0]} to {self.dates[-1]}: {len(self.dates):,} bars, after costs"]
        lines += [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        lines += [
            f"The {name.replace('_', ' ')} account was ruined on {self.dates[(nav <= 0).argmax()]}."
            for name, nav in self.nav.items()
            if nav[-1] <= 0
        ]
        luck = (
            f"Over {years:.2g} years, luck alone moves a Sharpe ratio by about {years**-0.5:.1f}."
        )
        return "\n".join([*lines, luck])


def _cell(value: float, form: str) -> str:
    if math.isnan(value):
        return "-"
    if abs(value) < 1e4:
        return format(value, "z" + form)
    return f"{100 * value:.1e}%" if form.endswith("%") else f"{value:.1e}"
