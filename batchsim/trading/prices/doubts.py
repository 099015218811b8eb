"""Signs that a panel's numbers are not prices, or that one symbol's close is seen too early.

`close` is (dates, symbols), with NaN for a gap.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from batchsim.support.text import counted, listed, quoted

_JUMP = 20  # Prices seldom move by this factor in one bar; pence for pounds move them by 100.
_ENOUGH = 5_000  # The most bars that are examined for each symbol.
_PERIODS = {"weekly": 7, "fortnightly": 14, "monthly": 30, "quarterly": 91, "yearly": 365}
_WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")


def odd_prices(dates: np.ndarray, close: np.ndarray, symbols: Sequence[str]) -> Iterator[str]:
    """Warnings of returns given as prices, of prices at or below zero, and of huge jumps."""
    returns, jumps = [], []
    lows, highs = np.fmin.reduce(close), np.fmax.reduce(close)
    for symbol, column, low, high in zip(symbols, close.T, lows, highs, strict=True):
        if low < 1 and _look_like_returns(column[_first_rows(column)]):
            returns.append(symbol)
        elif low <= high / _JUMP:
            rows = np.flatnonzero(column > 0)
            for at in np.flatnonzero(np.abs(np.diff(np.log(column[rows]))) >= np.log(_JUMP)):
                jumps.append((symbol, *column[rows[at : at + 2]], dates[rows[at + 1]]))
    if returns:
        yield (
            f"the values of {listed(returns)} look like returns, not prices; compound them first, "
            "as (1 + returns).cumprod() does"
        )
    if lows.min() <= 0:
        worthless = close <= 0
        day, place = divmod(int(worthless.argmax()), len(symbols))
        yield (
            f"{counted(worthless.sum(), 'price')} at or below zero, where no order fills; "
            f"the first is {close[day, place]:g} for {quoted(symbols[place])} on {dates[day]}"
        )
    if jumps:
        symbol, before, after, date = jumps[0]
        yield (
            f"{counted(len(jumps), 'jump')} of {_JUMP} times or more in one bar, as a change of "
            f"unit or an unlisted split gives; {quoted(symbol)} goes from {before:g} to {after:g} "
            f"on {date}"
        )


def _first_rows(column: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~np.isnan(column))[:_ENOUGH]


def _look_like_returns(values: np.ndarray) -> bool:
    """Whether they keep changing sign, or scatter around 1 with no memory."""
    if np.count_nonzero(np.diff(values < 0)) >= max(2, len(values) / 10):
        return True
    if len(values) < 20 or not 0 < values.min() < 1 < values.max() < 2:
        return False
    return bool(values.std() > 0.003 and np.corrcoef(values[1:], values[:-1])[0, 1] < 0.3)


def bar_kinds(dates: np.ndarray, close: np.ndarray) -> dict[str, int]:
    """Where symbols differ in their dates: each kind of bar, with a symbol that has it.

    Most sources date a bar by its start, so beside a shorter one it shows its close early. Bars
    that are dated by their last day are as good as daily ones.
    """
    kinds: dict[str, int] = {}
    calendars = {gaps.tobytes(): place for place, gaps in enumerate(np.isnan(close).T)}
    for place in sorted(calendars.values()) if len(calendars) > 1 else ():
        own = dates[_first_rows(close[:, place])]
        if len(steps := np.diff(own) / np.timedelta64(1, "D")) > 1:
            step = float(np.quantile(steps, 0.25, method="lower"))
            if step >= 0.9:
                kinds.setdefault(_calendar_kind(own.astype("datetime64[D]"), step, steps), place)
            elif np.mean(steps == step) >= 0.4:  # Ticks and thin trading show no length.
                kinds.setdefault(f"bars of {step * 1440:g} min", place)
    return kinds


def _calendar_kind(days: np.ndarray, step: float, steps: np.ndarray) -> str:
    for period, length in _PERIODS.items():
        if abs(step - length) <= length / 6 and np.median(steps) <= 1.2 * length:
            if length < 28:  # Day 0 was a Thursday.
                weekday = _WEEKDAYS[np.bincount(days.astype(int) % 7).argmax()]
                if weekday not in ("Friday", "Saturday"):
                    return f"{period} bars dated {weekday}"
            elif np.median((days - days.astype("datetime64[M]")).astype(int)) < 24:
                return f"{period} bars dated before their end"
    return "bars dated by the day of their close"
