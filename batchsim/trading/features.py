"""The caller's features as a table: a row for each bar, and the symbol of each column."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.support.text import listed
from batchsim.trading.labels import (
    as_numbers,
    bar_dates,
    check_oldest_first,
    dates_of,
    indexed,
    is_pandas,
    matching_rows,
    names_symbols,
    symbol_columns,
    symbols_of,
)
from batchsim.trading.prices.lookahead import LookAhead, check_lookahead
from batchsim.trading.prices.panel import Prices, Window

# Up to this many unlabelled columns may describe the whole market, even if their number equals that
# of the symbols.
_FEW_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Features:
    table: np.ndarray
    """float32 (days, columns); NaN where the caller gave nothing."""
    own: np.ndarray
    """(symbols, F): the columns that belong to each symbol."""
    shared: np.ndarray
    """The columns that are of interest to every symbol."""

    @classmethod
    def none(cls, symbols: int) -> "Features":
        return cls(np.zeros((0, 0), np.float32), np.zeros((symbols, 0), int), np.zeros(0, int))

    def within(self, window: Window, prices: Any) -> np.ndarray:
        """The table that lanes read. A NaN is harmless where no lane looks, or can trade."""
        table, (start, end) = self.table, window
        if isinstance(prices, Prices) and not prices.tradable.all():
            shut = np.zeros(table.shape, bool)
            shut[:, self.own] = ~prices.tradable[..., None]
            table = np.where(shut & ~np.isfinite(table), np.float32(0), table)
        if (bad := np.argwhere(~np.isfinite(table[start:end]))).size:
            bar, column = bad[0] + (start, 0)
            date = f" ({prices.dates[bar]})" if isinstance(prices, Prices) else ""
            raise ValueError(
                f"features must be finite in the window, and column {column} is "
                f"{table[bar, column]} at bar {bar}{date}: give a value for that bar, from "
                "earlier ones, or start the window later"
            )
        return table


def features_of(given: Any, prices: Any) -> Features:
    """From an array, a data frame, or a function of the prices, which must not look ahead."""
    if prices is None:
        raise ValueError("features needs prices=: its rows belong to that panel's bars")
    if isinstance(given, Features):
        return given
    if not callable(given):
        return _arranged(given, prices)
    features = _arranged(given(prices), prices)
    if len(features.table) > 1:
        _check(given, prices)
    return features


def _check(build: Callable[[Any], Any], prices: Any) -> None:
    def rows(panel: Prices) -> Any:
        given = panel if isinstance(prices, Prices) else _like(prices, panel.close)
        return _by_date(build(given), given)

    dated = prices
    if not isinstance(prices, Prices):
        close = np.reshape(np.asarray(prices), (len(prices), -1))
        names = tuple(map(str, range(close.shape[1])))
        dated = Prices(np.arange(len(close)).astype("M8[D]"), names, close)
    try:
        check_lookahead(rows, dated)
    except LookAhead as error:
        raise ValueError(f"{error}. To use them as they are, pass their array") from None
    except Exception as error:  # It works on the real prices, which is all that was asked of it.
        warnings.warn(f"features could not be checked for look-ahead: {error}", stacklevel=2)


def _like(prices: Any, close: np.ndarray) -> Any:
    """`close` as the same kind of array or data frame as `prices`, which have no dates."""
    array = close.reshape(-1, *np.shape(prices)[1:]).copy()
    return prices.iloc[: len(array)] * 0.0 + array if is_pandas(prices) else array


def _by_date(given: Any, prices: Any) -> Any:
    """A data frame with a row for each bar, in their order. An array is taken to be so already."""
    given = indexed(given)
    if not is_pandas(given):
        return given
    if given.index.nlevels == 2:  # A row for each date and symbol.
        dated = [level.dtype.kind == "M" for level in given.index.levels]
        given = given.unstack(0 if dated == [False, True] else 1)
    if is_pandas(prices) and given.index.equals(prices.index):
        return given
    if (bars := bar_dates(prices)) is None:
        check_oldest_first("features", given, "the prices have no dates to match")
        return given
    if (dates := dates_of("features", given)) is None:
        return given
    rows = matching_rows(dates, bars)
    if (rows < 0).all():
        raise ValueError(
            f"features has none of the prices' dates, which run from {bars[0]} to "
            f"{bars[-1]}; its own are like {dates[:1].astype(str).tolist()}"
        )
    return given.reset_index(drop=True).reindex(rows)


def _arranged(given: Any, prices: Any) -> Features:
    close = prices.close if isinstance(prices, Prices) else prices
    days, count = len(close), np.size(close) // len(close)
    given = _by_date(given, prices)
    table = as_numbers("features", given, np.float32)
    if not table.ndim or len(table) != days or not table.size:
        raise ValueError(f"features must have a row for each of {days:,} bars, not {table.shape}")
    is_own = table.ndim > 2 and table.shape[1] == count
    table = table.reshape(days, -1).copy()
    columns, nobody = np.arange(table.shape[1]), np.zeros((count, 0), int)
    if is_own:
        return Features(table, columns.reshape(count, -1), columns[:0])
    symbols = symbols_of(prices)
    if is_pandas(given) and given.ndim == 2 and names_symbols(given.columns, symbols):
        own = _own_columns(given.columns, symbols)
        if own is None:
            return Features(table, nobody, columns)
        places = np.sort(own, axis=0)  # The same columns, with the symbols in the prices' order.
        table[:, places] = table[:, own]
        return Features(table, places, np.setdiff1d(columns, own))
    if len(columns) == count:
        is_ambiguous = 1 < count <= _FEW_COLUMNS
        return Features(table, columns[:, None], columns if is_ambiguous else columns[:0])
    return Features(table, nobody, columns)


def _own_columns(labels: Any, symbols: tuple[str, ...]) -> np.ndarray | None:
    """Each symbol's F columns, (symbols, F), if some level of the labels names every symbol."""
    for level in range(labels.nlevels):
        names = [str(name) for name in labels.get_level_values(level)]
        absent = sorted(set(symbols) - set(names))
        if 0 < len(absent) < len(symbols) / 2:  # A few may be indices, for all symbols to see.
            warnings.warn(
                f"the features have no column for {listed(absent)}, so none counts as a symbol's "
                "own: all are shared, in the order given",
                stacklevel=2,
            )
        if absent or not symbols:
            continue
        kinds = labels.droplevel(level) if labels.nlevels > 1 else [None] * len(names)
        known = set(symbols)
        groups: dict[Any, list[int]] = {}
        for column, (kind, name) in enumerate(zip(kinds, names, strict=True)):
            if name in known:
                groups.setdefault(kind, []).append(column)
        own = np.zeros((len(symbols), len(groups)), np.int64)
        for slot, (kind, columns) in enumerate(groups.items()):
            places = symbol_columns("the features", [names[at] for at in columns], symbols)
            if len(places) < len(symbols):
                raise ValueError(f"the feature {kind!r} must have a column for every symbol")
            own[places, slot] = columns
        return own
    return None
