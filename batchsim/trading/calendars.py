"""What depends on a panel's dates: when symbols trade, when to rebalance, and interest."""

import warnings
from typing import Any

import numpy as np

from batchsim.support.checks import choice, integer
from batchsim.trading.labels import as_numbers, dates_of, latest_rows
from batchsim.trading.prices.panel import Window

PERIODS = ("weekly", "monthly", "quarterly")
YEAR = np.timedelta64(int(365.25 * 86_400), "s")


def waits(tradable: np.ndarray) -> np.ndarray:
    """int32 (days, symbols): how many bars have passed since each symbol last traded.

    That is 1 as a rule, and 3 after a holiday of two bars: so many bars' orders are waiting. It is
    0 where the symbol does not trade, and -1 once it never will again.
    """
    bars = np.arange(len(tradable), dtype=np.int32)[:, None]
    latest = np.maximum.accumulate(np.where(tradable, bars, -1))
    before = np.r_[np.full_like(latest[:1], -1), latest[:-1]]
    table = np.where(before < 0, 1, bars - before) * tradable
    return np.where((bars > latest[-1]) & (latest >= 0), -1, table).astype(np.int32)


def checked_rebalance(rebalance: Any) -> str | int:
    """One of PERIODS, or a number of bars, or 0 for every bar."""
    if isinstance(rebalance, str):
        return choice("rebalance", rebalance, PERIODS)
    return 0 if rebalance is None else integer("rebalance", rebalance, 1, 2**62)


def period_starts(dates: np.ndarray, period: str) -> np.ndarray:
    """bool (days,): the first bar of each week (from Monday), month or quarter."""
    if period == "weekly":
        number = (dates.astype("M8[D]").astype(np.int64) + 3) // 7  # Day 0 was a Thursday.
    else:
        number = dates.astype("M8[M]").astype(np.int64) // (3 if period == "quarterly" else 1)
    return np.r_[True, number[1:] != number[:-1]]


def ages(starts: np.ndarray) -> np.ndarray:
    """int32 (days,): the bars since the latest one at which `starts` is true."""
    bars = np.arange(len(starts), dtype=np.int32)
    return bars - np.maximum.accumulate(bars * starts)


def years_between(dates: np.ndarray) -> np.ndarray:
    """(days - 1,): from each date to the next."""
    if np.datetime_data(dates.dtype)[0] in ("Y", "M"):  # These units have no fixed length.
        dates = dates.astype("M8[D]")
    return np.diff(dates) / YEAR


def accrual(name: str, rate: Any, dates: np.ndarray, window: Window) -> np.ndarray:
    """(days,): the interest on 1 from the bar before to each bar, at that earlier bar's rate."""
    rates, days = as_numbers(name, rate), len(dates)
    if (labels := dates_of(name, rate)) is not None and rates.size == len(labels):
        known = ~np.isnan(rates := rates.ravel())
        rates = np.r_[rates[known], np.nan][latest_rows(labels[known], dates)]
    if rates.shape not in ((), (days,)):
        raise ValueError(
            f"{name} must be a number, one for each of {days:,} bars or a dated Series, "
            f"not of shape {rates.shape}"
        )
    start, end = window
    rates = np.broadcast_to(rates, days)[start : end - 1]
    lowest = -1.0 if name == "cash_rate" else 0.0
    if (bad := np.flatnonzero(~(np.isfinite(rates) & (rates >= lowest)))).size:
        raise ValueError(
            f"{name} must be a yearly rate of at least {lowest:g} throughout the window, "
            f"and is {rates[bad[0]]} on {dates[start + bad[0]]}"
        )
    if rates.max(initial=0) > 1:
        advice = "a rate is a share: 5% is 0.05"
        warnings.warn(f"{name} reaches {rates.max():.0%} a year; {advice}", stacklevel=2)
    table = np.zeros(days)
    table[start + 1 : end] = rates * years_between(dates[start:end])
    return table
