"""What a backtest is compared with: a symbol, a baseline, or a series of the caller's."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from batchsim.support.checks import known_names
from batchsim.trading.backtesting import baselines
from batchsim.trading.labels import as_numbers, dates_of, indexed, latest_rows
from batchsim.trading.prices.panel import Prices, Window

# A series that lacks more of the bars is of another frequency, and its beta would mean nothing.
_MOST_MISSING = 0.1
# Prices are correlated with the ones before, and returns hardly. Fewer values cannot show which.
_PRICE_LIKE, _RETURN_LIKE, _FEWEST_TO_TELL = 0.8, 0.3, 40
_LOWEST_PRICE = 0.02  # A series that stays below this is more likely the interest on bills.


class Benchmark(NamedTuple):
    name: str
    returns: np.ndarray | None
    """(bars - 1,); None for a baseline, whose returns are yet to be found."""


def benchmark_of(given: Any, prices: Prices, window: Window) -> Benchmark:
    bars = slice(*window)
    dates = prices.dates[bars]
    if isinstance(given, Prices):
        if len(given.symbols) > 1:
            raise ValueError(f"a benchmark must have one symbol, not {len(given.symbols):,}")
        return _symbol(given, 0, dates)
    if not isinstance(given, str):
        name = getattr(given, "name", None)
        levels = _levels(indexed(given), prices, window)
        return Benchmark(
            name if isinstance(name, str) else "the benchmark", _returns(levels, dates)
        )
    known_names("benchmark", [given], [*baselines.NAMES, *prices.symbols])
    if given not in prices.symbols:
        return Benchmark(given, None)
    return _symbol(prices, prices.symbols.index(given), dates)


def _symbol(prices: Prices, column: int, dates: np.ndarray) -> Benchmark:
    """A close that was filled in counts as missing, or it would pass for a return of 0."""
    levels = np.where(prices.tradable[:, column], _total_return(prices, column), np.nan)
    returns = _returns(_on_dates(levels, prices.dates, dates), dates)
    return Benchmark(prices.symbols[column], returns)


def _total_return(prices: Prices, column: int) -> np.ndarray:
    """A symbol's value with its dividends reinvested."""
    close = prices.close[:, column]
    if prices.dividends is None:
        return close
    yields = np.divide(prices.dividends[:, column], close, np.zeros(len(close)), where=close > 0)
    return close * np.cumprod(1 + yields)


def _levels(series: Any, prices: Prices, window: Window) -> np.ndarray:
    """The benchmark's returns in the window. A series with a negative value holds returns."""
    values, dates = as_numbers("benchmark", series), prices.dates[slice(*window)]
    if values.shape[1:] not in ((), (1,)) or not values.ndim:
        raise ValueError(f"a benchmark must be a name or one series, not of shape {values.shape}")
    values, labels = values.ravel(), dates_of("the benchmark", series)
    are_returns = bool((values < 0).any())
    if are_returns and (values <= -1).any():
        raise ValueError(
            f"the benchmark falls to {np.nanmin(values):g}, so it holds neither prices nor "
            "returns. A return is a share: 1% is 0.01"
        )
    if labels is not None:
        order = np.argsort(labels)
        values, labels = values[order], labels[order]
    _doubt(values[np.isfinite(values)], are_returns)
    if labels is not None:
        if not are_returns:
            return _on_dates(values, labels, dates)
        known = np.isfinite(values)  # The value before the first return is 1.
        return _on_dates(np.cumprod(1 + values[known]), labels[known], dates, before=1.0)
    if len(values) == len(prices.dates):
        values = values[slice(*window)]
    elif are_returns and len(values) == len(dates) - 1:
        values = np.r_[0.0, values]
    if len(values) != len(dates):
        raise ValueError(
            f"a benchmark without dates must have a value for each of the {len(prices.dates):,} "
            f"bars, or for the {len(dates):,} of the window, not {len(values):,}"
        )
    return np.cumprod(np.r_[1.0, 1 + values[1:]]) if are_returns else values


def _doubt(values: np.ndarray, are_returns: bool) -> None:
    """Warn of cumulative returns, of 1 + returns, and of returns that are never negative."""
    is_odd = not are_returns and 0 < values.max(initial=0) < _LOWEST_PRICE
    if len(values) >= _FEWEST_TO_TELL and np.ptp(values):
        centred = values - values.mean()
        correlation = centred[1:] @ centred[:-1] / (centred @ centred)
        is_odd |= correlation > _PRICE_LIKE if are_returns else correlation < _RETURN_LIKE
    if is_odd:
        reading = "returns, since a value is" if are_returns else "prices, since no value is"
        warnings.warn(
            f"the benchmark is read as {reading} negative, but does not move like them. "
            "Give its level at each date, such as (1 + returns).cumprod()",
            stacklevel=5,
        )


def _on_dates(
    levels: np.ndarray, labels: np.ndarray, dates: np.ndarray, before: float = np.nan
) -> np.ndarray:
    """The latest level at each date: the benchmark may have holidays of its own."""
    levels, labels = levels[~np.isnan(levels)], labels[~np.isnan(levels)]
    missing = dates[~np.isin(dates, labels)]
    uncovered = not len(labels) or labels[0] > dates[1] or labels[-1] < dates[-2]
    if uncovered or len(missing) > 1 + _MOST_MISSING * len(dates):
        raise ValueError(
            f"the benchmark lacks {len(missing):,} of the {len(dates):,} dates traded, such as "
            f"{missing[0]}: it must cover the window, with bars of the same length"
        )
    return np.r_[levels, before][latest_rows(labels, dates)]


def _returns(levels: np.ndarray, dates: np.ndarray) -> np.ndarray:
    if (bad := np.flatnonzero(~(np.isfinite(levels) & (levels > 0)))).size:
        raise ValueError(f"the benchmark has no price above 0 on {dates[bad[0]]}")
    return levels[1:] / levels[:-1] - 1
