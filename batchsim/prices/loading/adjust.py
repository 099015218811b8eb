"""Making one symbol's closes, opens and dividends agree with each other."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batchsim.prices.loading.layout import Fields
from batchsim.prices.loading.names import key
from batchsim.prices.loading.options import Options, hint
from batchsim.prices.loading.table import Table

_ROUNDING = 1e-4  # How far a close may lie outside its bar, as a share of the price.


@dataclass
class Series:
    """Values for each row of a table."""

    close: np.ndarray
    open: np.ndarray | None = None
    dividends: np.ndarray | None = None
    outside: np.ndarray | None = None  # whether the close lies outside low to high
    open_problem: str | None = None


@dataclass
class Adjuster:
    table: Table
    options: Options
    numbers: Callable[[int, bool], np.ndarray]  # (column, strict) to its values
    note: Callable[[str, bool], None]  # (text, warn)

    def series(self, fields: Fields) -> Series:
        close = self.numbers(fields["price"], True)
        adjusted = fields["price"] == fields.get("adjusted")
        raw = self.numbers(fields["close"], True) if adjusted and "close" in fields else None
        if raw is not None and np.isnan(close).all() and self.options.price_column is None:
            self.note("the adjusted close is empty, so the plain close is used", True)
            fields = {role: at for role, at in fields.items() if not role.startswith("adjusted")}
            return self.series(fields | {"price": fields["close"]})
        series = Series(close, dividends=self._dividends(fields, adjusted))
        if "adjusted open" in fields:
            series.open = self.numbers(fields["adjusted open"], True)
        elif "open" in fields:
            series.open = self.numbers(fields["open"], True)
            if raw is not None:
                self.note("opens are scaled by adjusted close / close", False)
                with np.errstate(all="ignore"):
                    series.open = series.open * np.where(close == raw, 1.0, close / raw)
            elif adjusted:
                series.open_problem = "the closes are adjusted but the opens are not"
            if "high" in fields and "low" in fields:
                series.outside = self._outside(close if raw is None else raw, fields)
        if not adjusted and "splits" in fields and not self._is_yahoo(fields):
            splits = self.numbers(fields["splits"], False)
            if ((splits > 0) & (splits != 1)).any():
                self.note("the closes may not be adjusted for the splits that it lists", True)
        return series

    def _outside(self, close: np.ndarray, fields: Fields) -> np.ndarray:
        low, high = (self.numbers(fields[role], False) for role in ("low", "high"))
        slack = np.abs(close) * _ROUNDING
        with np.errstate(over="ignore"):
            return ((close + slack < low) | (close - slack > high)) & (high != 0)

    def _is_yahoo(self, fields: Fields) -> bool:
        return "splits" in fields and "stocksplits" in key(self.table.names[fields["splits"]])

    def _dividends(self, fields: Fields, adjusted: bool) -> np.ndarray | None:
        if "dividends" not in fields:
            return None
        # yfinance leaves out Adj Close exactly when it has adjusted Close itself.
        included = adjusted or (self._is_yahoo(fields) and "adjusted" not in fields)
        if adjusted or (included if self.options.adjusted is None else self.options.adjusted):
            self.note("dividends are left out, because the closes already include them", False)
            return None
        dividends = np.nan_to_num(self.numbers(fields["dividends"], True))
        if self.options.adjusted is None and "adjusted" not in fields and dividends.any():
            settle = f"say whether the closes include them with {hint('adjusted')}"
            self.note(f"dividends will be paid on top of the closes; {settle}", True)
        return dividends
