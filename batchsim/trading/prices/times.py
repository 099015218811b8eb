"""Dates and times as a panel holds them: without zones, in the coarsest unit that fits."""

import datetime
from typing import Any

import numpy as np

SECOND = 10**6  # Times are counted in microseconds.
DAY = 86_400 * SECOND


def as_moment(date: object) -> np.datetime64:
    """One date. Midnight in any zone is that day, and other times go to UTC."""
    if isinstance(date, datetime.datetime) and date.tzinfo:
        date = date if date.time() == datetime.time() else date.astimezone(datetime.UTC)
        date = date.replace(tzinfo=None)
    if not isinstance(date, str | datetime.date | np.datetime64):
        raise TypeError(f"a date must be a date, a datetime64 or an ISO string, not {date!r}")
    try:
        # NumPy would read 20200131 as a year.
        compact = isinstance(date, str) and len(date) > 4 and date.isdigit()
        moment = np.datetime64(datetime.date.fromisoformat(str(date)) if compact else date)
    except (TypeError, ValueError):
        moment = np.datetime64("NaT", "D")
    if np.isnat(moment):
        raise ValueError(f"{date!r} is not a date; write it like 2020-01-31")
    return moment


def as_dates(given: Any) -> np.ndarray:
    """A datetime64 array of dates, ISO strings or a pandas index, in the order given."""
    dates = np.array(given.to_timestamp() if hasattr(given, "to_timestamp") else given)
    if dates.ndim != 1 or not dates.size:
        raise ValueError(f"dates must have shape (days,), with at least one day: {dates.shape}")
    if dates.dtype.kind == "O" and all(getattr(date, "tzinfo", None) for date in dates):
        local = np.array([date.replace(tzinfo=None) for date in dates], "datetime64[us]")
        offsets = np.array([date.utcoffset() for date in dates], "timedelta64[us]")
        dates = without_zones(local.view(np.int64), offsets.view(np.int64)).view(local.dtype)
    elif dates.dtype.kind in "OU":
        dates = np.array([as_moment(date) for date in dates.tolist()])
    if dates.dtype.kind != "M":
        raise TypeError(f"dates must be datetime64, dates or ISO strings, not {dates.dtype}")
    if np.isnat(dates).any():
        raise ValueError(f"dates has no date at bar {np.isnat(dates).argmax()}")
    for unit in ("datetime64[D]", "datetime64[s]"):
        parts = (dates[:8], dates)  # The first few mostly settle it.
        if not np.can_cast(dates.dtype, unit) and all((p.astype(unit) == p).all() for p in parts):
            return dates.astype(unit)
    return dates


def without_zones(local: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Daily bars keep their local date, and all others go to UTC.

    Bars are daily if most days have only the first bar's time of day. A live quote or an early
    close does not change that.
    """
    if not offsets.any():
        return local
    days, times = np.divmod(local, DAY)
    days -= days.min()
    unusual = np.count_nonzero(np.bincount(days[times != times[local.argmin()]]))
    daily = days.any() and 2 * unusual < np.count_nonzero(np.bincount(days))
    return local - (times if daily or not times.any() else offsets)
