"""The result of a backtest."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from batchsim.support.files import PathLike
from batchsim.trading.backtesting import fills, metrics, plot, summary
from batchsim.trading.backtesting.benchmark import Benchmark
from batchsim.trading.backtesting.ledger import Ledger


class Report:
    """A policy beside the baselines. Print it for a table; docs/backtests.md defines the figures.

    dates: datetime64 (bars,).
    nav: {account: (bars,)}, from a starting cash of 1. A ruined account keeps its last value.
    metrics: {account: {name: value}}.
    """

    def __init__(
        self,
        market: fills.Market,
        ledgers: Mapping[str, Ledger],
        benchmark: Benchmark | None,
        trials: int,
        notes: Sequence[str] = (),
    ) -> None:
        self.dates = dates = market.dates
        self._market, self._policy, self._trials = market, ledgers.get("policy"), trials
        self._benchmark, self._notes = benchmark.name if benchmark else None, notes
        riskless, against = metrics.returns_of(ledgers["cash"].nav), benchmark and benchmark.returns
        if benchmark and against is None:
            against = metrics.returns_of(ledgers[benchmark.name].nav)
        self.nav: dict[str, np.ndarray] = {}
        self.metrics: dict[str, dict[str, float]] = {}
        for name, ledger in ledgers.items():
            tried = trials if name == "policy" else 1  # Nobody chose the baselines by their result.
            self.nav[name] = ledger.nav.take(np.arange(len(dates)), mode="clip")
            self.metrics[name] = metrics.measure(ledger, dates, riskless, against, tried)

    @cached_property
    def fills(self) -> np.ndarray:
        """Every movement of the policy's cash, as a structured array."""
        return fills.fill_table(self._policy, self._market)

    def plot(self, path: PathLike | None = None) -> Any:
        """A Matplotlib figure of equity and drawdown, also saved if given a .png, .svg or .pdf."""
        return plot.draw(self.dates, self.nav, path)

    def save_fills(self, path: PathLike) -> None:
        """Write `fills` as CSV."""
        fills.write_csv(self.fills, path)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the table of fills, rather than the env that it is read from."""
        return vars(self) | {"fills": self.fills, "_policy": None}

    def __repr__(self) -> str:
        return summary.text(
            self.dates, self.nav, self.metrics, self._benchmark, self._trials, self._notes
        )
