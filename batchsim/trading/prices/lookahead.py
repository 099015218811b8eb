"""Finding features that depend on later prices."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from batchsim.trading.prices.panel import Prices

__all__ = ["check_lookahead"]

_CUTS = 24
# Sums may round differently on a panel of another length, so a feature may change by this share of
# its size.
_TOLERANCE = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-9}


class LookAhead(ValueError):
    """A feature does look ahead. Other errors mean that it could not be checked."""


def check_lookahead(build_features: Callable[[Prices], Any], prices: Prices) -> None:
    """Raise a ValueError if a feature's value at some bar depends on any later bar.

    `build_features(prices)` returns an array or DataFrame of shape (days,), (days, features) or
    (days, symbols, features). It is called again with the bars after each of several cuts
    altered, and removed; no value up to the cut may change. It can only be caught peeking at
    the prices that it is passed.
    """
    if not callable(build_features):
        raise TypeError("build_features must be a function from Prices to features")
    if not isinstance(prices, Prices):
        raise TypeError(f"prices must be a Prices, not {type(prices).__name__}")
    days = len(prices.dates)
    if days < 2:
        raise ValueError("prices must have at least 2 bars to check for look-ahead")
    built = build_features(prices)
    original = _as_array(built, days)
    slack = _slack(original)
    if _differs(original, _as_array(build_features(prices), days), slack).any():
        raise ValueError("build_features gives different results for the same prices; seed it")

    changed = np.zeros(original.shape, bool)
    for known in _cuts(prices):
        for features in _rebuilt(build_features, prices, known, original.shape):
            changed[:known] |= _differs(original[:known], features[:known], slack)
    if changed.any():
        raise LookAhead(_message(changed, getattr(built, "columns", None), prices))


def _as_array(features: Any, days: int) -> np.ndarray:
    try:
        if hasattr(features, "columns") and hasattr(features, "astype"):
            single = all(dtype == np.float32 for dtype in features.dtypes)
            features = features.astype(np.float32 if single else np.float64)
        array = np.asanyarray(features)
        array = array.astype(array.dtype if array.dtype in _TOLERANCE else np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"build_features must return an array of numbers: {error}") from None
    if not 1 <= array.ndim <= 3 or len(array) != days:
        raise ValueError(
            f"build_features must return a row for each of the {days:,} bars, with shape (days,), "
            f"(days, features) or (days, symbols, features): {array.shape}. "
            "Keep warm-up rows, as NaN"
        )
    return np.asarray(np.ma.filled(array, np.nan))  # A mask, too, may depend on later bars.


def _slack(features: np.ndarray) -> np.ndarray:
    """The change that counts as rounding, for each feature."""
    sizes = np.where(np.isfinite(features), np.abs(features), 0)
    return _TOLERANCE[features.dtype] * np.median(sizes, axis=0)


def _differs(before: np.ndarray, after: np.ndarray, slack: np.ndarray) -> np.ndarray:
    return ~np.isclose(after, before, rtol=_TOLERANCE[before.dtype], atol=slack, equal_nan=True)


def _cuts(prices: Prices) -> list[int]:
    """Numbers of bars to leave as they are."""
    days = len(prices.dates)
    evenly = np.linspace(1, days - 1, _CUTS).astype(int)
    # Neighbouring cuts, because even ones could all fall on the edge of a week or a block.
    cuts = {*evenly.tolist(), *range(days // 2, days // 2 + 3), 2, 3}
    if prices.dividends is not None:  # Backfilled and rare values show just before they come.
        cuts.update(np.flatnonzero(prices.dividends.any(axis=1))[:3].tolist())
    return sorted(cut for cut in cuts if 0 < cut < days)


def _rebuilt(
    build: Callable[[Prices], Any], prices: Prices, known: int, shape: tuple[int, ...]
) -> Iterator[np.ndarray]:
    """The features of other panels that have the same first `known` bars."""
    for direction in (1, -1):
        features = _as_array(build(_altered(prices, known, direction)), shape[0])
        if features.shape != shape:
            raise LookAhead(
                f"look-ahead: the shape of the features changes from {shape} to {features.shape} "
                f"with the prices after bar {known - 1} ({prices.dates[known - 1]})"
            )
        yield features
    # A builder may need more bars than are left, for a long window say; that is no look-ahead.
    if 2 * known < shape[0]:
        return
    try:
        features = _as_array(build(_shortened(prices, known)), known)
    except (ValueError, IndexError):
        return
    if features.shape[1:] == shape[1:]:
        yield features


def _altered(prices: Prices, known: int, direction: int) -> Prices:
    """Later prices far above, or below, all others, so that signs and extremes change too."""
    rng = np.random.default_rng(known)
    later = prices.close[known:].shape
    sizes = np.abs(prices.close)
    level = np.where(sizes.any(axis=0), sizes.max(axis=0), 1.0)
    if direction < 0:
        level = np.where(sizes > 0, sizes, level).min(axis=0)
    changes: dict[str, Any] = {}
    for name in ("close", "open"):
        if (values := getattr(prices, name)) is not None:
            changes[name] = np.r_[values[:known], level * rng.uniform(1.5, 3, later) ** direction]
    if prices.dividends is not None:
        paid = level * rng.uniform(0.01, 0.05, later) * (direction > 0)
        changes["dividends"] = np.r_[prices.dividends[:known], paid]
    if not prices.tradable.all():  # Every symbol survives, or none does.
        changes["tradable"] = np.r_[prices.tradable[:known], np.full(later, direction > 0)]
    return dataclasses.replace(prices, **changes)


def _shortened(prices: Prices, known: int) -> Prices:
    names = ("dates", "close", "open", "dividends", "tradable")
    arrays = {name: getattr(prices, name) for name in names}
    cut = {name: values[:known] for name, values in arrays.items() if values is not None}
    return dataclasses.replace(prices, **cut)


def _message(changed: np.ndarray, labels: Any, prices: Prices) -> str:
    days = len(changed)
    by_column = np.asarray(changed.any(axis=1) if changed.ndim == 3 else changed).reshape(days, -1)
    columns = np.flatnonzero(by_column.any(axis=0))
    found = []
    for column in columns[:10].tolist():
        bar = int(by_column[:, column].argmax())
        name = column if labels is None else repr(labels[column])
        found.append(f"column {name} at bar {bar} ({prices.dates[bar]})")
    more = f" and {len(columns) - 10:,} more columns" if len(columns) > 10 else ""
    return (
        f"look-ahead: later prices change {', '.join(found)}{more}. Build each row from that bar "
        "and earlier ones only: trailing windows, no backfill, no scaling by the whole sample"
    )
