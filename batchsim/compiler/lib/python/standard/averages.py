"""Overloads of `statistics`. It uses fractions and rounds once, so these use `exact` pairs."""

import collections
import math
import statistics
from collections.abc import Iterable
from statistics import StatisticsError
from typing import Any

from batchsim.compiler.lib.python.containers.sets import in_any_order
from batchsim.compiler.lib.python.standard import exact
from batchsim.compiler.lib.registry import overload


def _listed(data: Iterable[Any], least: int = 1) -> Any:
    items = data if isinstance(data, list | tuple) else list(in_any_order(data))
    if len(items) < least:
        raise StatisticsError("there are too few data points")
    return items


def _total(items: Iterable[Any]) -> Any:
    """It has the class that the original's result has, unless that is int."""
    total = 0
    for item in items:
        total += item
    return total


def _ratio(numerator: int, denominator: int) -> float:
    return numerator / denominator if numerator % denominator else numerator // denominator


def _centre(items: Any) -> exact.Pair:
    total = 0.0, 0.0
    for item in items:
        total = exact.plus(total, (float(item), 0.0))
    return exact.divided(total, float(len(items)))


@overload(statistics.mean)
def _mean(data: Iterable[Any]) -> Any:
    total = _total(items := _listed(data))
    if isinstance(total, int):
        return _ratio(total, len(items))
    mean = _centre(items)[0]
    return type(total)(mean if math.isfinite(mean) else total / len(items))


@overload(statistics.fmean)
def _fmean(data: Iterable[float], weights: None = None) -> float:
    items = _listed(data if weights is None else list(data))
    if weights is None:
        return math.fsum(items) / len(items)
    if len(shares := list(weights)) != len(items):
        raise StatisticsError("data and weights must be the same length")
    if not (whole := math.fsum(shares)):
        raise StatisticsError("sum of weights must be non-zero")
    pairs = zip(items, shares, strict=False)
    if hasattr(math, "sumprod"):  # Its products are not rounded.
        return math.fsum(x for a, b in pairs for x in exact.product_of(float(a), float(b))) / whole
    return math.fsum(a * b for a, b in pairs) / whole


def _spread(items: Any, count: int) -> exact.Pair:
    """The squares of the distances from the mean, summed and divided by `count`."""
    (high, low), total = _centre(items), (0.0, 0.0)
    for item in items:
        total = exact.plus(total, exact.squared(exact.plus((float(item), 0.0), (-high, -low))))
    return exact.divided(total, float(count))


def _variance(data: Iterable[Any], skipped: int) -> Any:
    total, size = _total(items := _listed(data, skipped + 1)), len(items)
    if isinstance(total, int):
        return _ratio(size * _total(x * x for x in items) - total * total, size * (size - skipped))
    return type(total)(_spread(items, size - skipped)[0] if math.isfinite(total) else total)


def _deviation(data: Iterable[Any], skipped: int) -> float:
    items = _listed(data, skipped + 1)
    high, low = _spread(items, len(items) - skipped)
    if math.isnan(high):
        raise ValueError("inf or nan encountered in data")
    root = math.sqrt(high)
    square, lost = exact.product_of(root, root)
    return root + (high - square - lost + low) / (2.0 * root) if root else 0.0


overload(statistics.variance)(lambda data: _variance(data, 1))
overload(statistics.pvariance)(lambda data: _variance(data, 0))
overload(statistics.stdev)(lambda data: _deviation(data, 1))
overload(statistics.pstdev)(lambda data: _deviation(data, 0))


@overload(statistics.median)
def _median(data: Iterable[Any]) -> Any:
    middle = len(items := _listed(sorted(data))) // 2
    return items[middle] if len(items) % 2 else (items[middle - 1] + items[middle]) / 2


@overload(statistics.median_low)
def _median_low(data: Iterable[Any]) -> Any:
    return (items := _listed(sorted(data)))[(len(items) - 1) // 2]


@overload(statistics.median_high)
def _median_high(data: Iterable[Any]) -> Any:
    return (items := _listed(sorted(data)))[len(items) // 2]


@overload(statistics.multimode)
def _multimode(data: Iterable[Any]) -> list[Any]:
    counts = collections.Counter(iter(data))
    most = max(counts.values(), default=0)
    return [value for value, count in counts.items() if count == most]


overload(statistics.mode)(lambda data: _listed(_multimode(data))[0])
