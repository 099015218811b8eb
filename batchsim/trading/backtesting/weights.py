"""A table of target weights by date and symbol, as the plan of an account."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from batchsim.support.checks import flag
from batchsim.support.text import counted
from batchsim.trading import calendars
from batchsim.trading.journal import HOLD, OrderSchedule
from batchsim.trading.labels import as_numbers, by_symbol, dates_of, indexed, is_pandas
from batchsim.trading.orders import REJECTED_ABOVE
from batchsim.trading.prices.panel import Prices, Window

_DAY = np.timedelta64(1, "D")


def is_table(policy: Any) -> bool:
    is_array = hasattr(policy, "columns") or hasattr(policy, "__array__")
    return not callable(policy) and (is_array or isinstance(policy, Mapping))


def plan_of(
    table: Any, prices: Prices, window: Window, options: Mapping[str, Any]
) -> tuple[OrderSchedule, list[str]]:
    """Each row is traded once, on the first bar of the window and the calendar that it is due.

    A fixed mix is due on every bar of the calendar. The notes are for the report.
    """
    for name in ("discrete", "rescale_action"):
        if options.get(name) is not None and options[name] is not False:
            raise ValueError(f"a table holds the weights themselves; drop {name}")
    start, end = window
    allowed = _rebalances(options.get("rebalance"), prices.dates, window)
    mix = _fixed_mix(table, prices)
    if mix is None:
        weights, due = _rows(table, prices)
    else:
        weights, due = np.tile(mix, (len(allowed), 1)), allowed
    due = np.r_[allowed, end][np.searchsorted(allowed, due)]
    used = (due < end) & np.r_[due[1:] > due[:-1], True]  # Of those due together, the latest.
    if not used.any():
        raise ValueError(
            f"no row of the weights is due from {prices.dates[start]} to {prices.dates[end - 1]}"
        )
    if not used.all():
        weights, due = weights[used], due[used]
    _check(weights, due, prices, options)
    rebalances = np.zeros(len(prices.dates), bool)
    rebalances[due] = True
    rows = np.cumsum(rebalances[start:end]) - 1
    notes = _idle_notes(due, allowed, prices.dates, options.get("rebalance"))
    return OrderSchedule(np.where(rows < 0, HOLD, rows)[None], weights, rebalances), list(notes)


def _fixed_mix(given: Any, prices: Prices) -> np.ndarray | None:
    """One weight for each symbol, from a dict, a Series by symbol or a flat array. Else None."""
    if is_pandas(given):
        if given.ndim != 1 or given.index.nlevels != 1:
            return None
        names_one = any(str(label) in prices.symbols for label in given.index)
        # With one symbol, a Series of any length may be its column of a table.
        if not names_one and (len(prices.symbols) == 1 or given.index.dtype.kind == "M"):
            return None
    elif not isinstance(given, Mapping) and (hasattr(given, "columns") or np.ndim(given) != 1):
        return None
    mix = as_numbers("the weights", by_symbol(given, prices.symbols))
    if mix.shape != (len(prices.symbols),):
        raise ValueError(
            f"a fixed mix has one weight for each symbol, not the shape {mix.shape}; weights that "
            "change need a DataFrame, with dates as its index and symbols as its columns"
        )
    return mix


def _idle_notes(
    due: np.ndarray, allowed: np.ndarray, dates: np.ndarray, rebalance: Any
) -> Iterator[str]:
    """Notes for the report about bars on which orders are allowed, but no row is due."""
    if waited := due[0] - allowed[0]:
        yield (
            f"The weights first trade on {dates[due[0]]}, so the policy is in cash for "
            f"{counted(waited, 'bar')} while the baselines trade. To compare them, start there."
        )
    later = np.count_nonzero(allowed >= due[0])
    if rebalance is not None and len(due) < later:
        yield (
            f"The weights have a row for {len(due):,} of {later:,} rebalancing dates, and the "
            "account holds on the others. To return to a mix on each, repeat its row, or in Python "
            "give it as a dict."
        )


def _rows(table: Any, prices: Prices) -> tuple[np.ndarray, np.ndarray]:
    """The weights (rows, symbols) in order of time, and the first bar that may trade each row."""
    table, shape = _stacked_if_long(indexed(table)), prices.close.shape
    if is_pandas(table) and table.ndim == 1:
        if table.index.nlevels == 2:
            table = table.unstack(int(table.index.levels[0].dtype.kind == "M"), fill_value=0.0)
        elif shape[1] == 1:
            table = table.to_frame(table.name if table.name in prices.symbols else 0)
        else:
            raise ValueError("the weights need a row for each date and a column for each symbol")
    dates = dates_of("the weights", table)
    weights = as_numbers("the weights", by_symbol(table, prices.symbols))
    if weights.shape != (shape[0] if dates is None else len(dates), shape[1]) or not weights.size:
        raise ValueError(
            "the weights must be a DataFrame with dates as its index and symbols as its columns, "
            f"or have the prices' shape, {shape}; not {weights.shape}"
        )
    due = np.arange(shape[0]) if dates is None else _first_bars(dates, table.index, prices.dates)
    if dates is not None and (dates[1:] < dates[:-1]).any():
        order = np.argsort(dates)
        weights, due = weights[order], due[order]
    warm_up = next((at for at, row in enumerate(weights) if not np.isnan(row).all()), 0)
    return weights[warm_up:], due[warm_up:]


def _stacked_if_long(table: Any) -> Any:
    """A DataFrame with a row for each date and symbol becomes a Series, indexed by both."""
    if not is_pandas(table) or table.ndim == 1:
        return table
    if table.shape[1] == 2 and table.index.nlevels == 1:
        text = [name for name, column in table.items() if isinstance(next(iter(column), 0), str)]
        if len(text) == 1:
            table = table.set_index(text[0], append=True)
    return table.iloc[:, 0] if table.shape[1] == 1 and table.index.nlevels == 2 else table


def _first_bars(dates: np.ndarray, index: Any, bars: np.ndarray) -> np.ndarray:
    """The first bar that may trade each row of these `dates`.

    A row for a whole day may rest on that day's close, so it waits for the day's last bar.
    """
    if _has_times(dates):
        return np.searchsorted(bars, dates)
    ends = dates + _DAY
    if getattr(index, "tz", None) and _has_times(bars):  # Bars are in UTC, and `dates` are local.
        local = index.tz_localize(None)
        if _has_times(local.to_numpy()):
            return np.searchsorted(bars, index.tz_convert(None).to_numpy())
        midnights = (local + _DAY).tz_localize(index.tz, False, "shift_forward")
        ends = np.maximum(ends, midnights.tz_convert(None).to_numpy())
    return np.maximum(np.searchsorted(bars, dates), np.searchsorted(bars, ends) - 1)


def _has_times(dates: np.ndarray) -> bool:
    return bool((dates != dates.astype("M8[D]")).any())


def _rebalances(rebalance: Any, dates: np.ndarray, window: Window) -> np.ndarray:
    """The bars on which orders may be placed."""
    period, bars = calendars.checked_rebalance(rebalance), np.arange(*window)
    if isinstance(period, str):
        return bars[calendars.period_starts(dates[bars], period)]
    return bars[:: period or 1]


def _check(
    weights: np.ndarray, due: np.ndarray, prices: Prices, options: Mapping[str, Any]
) -> None:
    if not np.isfinite(weights).all():
        holds = flag("nan_means_hold", options.get("nan_means_hold", False))
        bad = np.isinf(weights) | (np.isnan(weights) & prices.tradable[due] & (not holds))
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise ValueError(
                f"the weight of {prices.symbols[column]!r} due on {prices.dates[due[row]]} is "
                f"{weights[row, column]}: write 0 to hold none, or give nan_means_hold=True for a "
                "NaN to keep what is held"
            )
    largest = max(np.fmax.reduce(weights, None), -np.fmin.reduce(weights, None))
    if "max_weight" not in options and 1 + 1e-9 < largest <= REJECTED_ABOVE:
        warnings.warn(
            f"the weights reach ±{largest:g}, and are clipped to ±1; max_weight allows more",
            stacklevel=4,
        )
