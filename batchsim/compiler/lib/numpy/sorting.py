"""Sorting and searching. Every sort is stable."""

import bisect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar
from batchsim.compiler.lib.numpy.construction import array_and_axis
from batchsim.compiler.lib.numpy.rearranging import is_known
from batchsim.compiler.lib.registry import overload

_MOST_RANKED = 24  # The most items that are sorted by comparing every pair.
_MOST_SCANNED = 8  # The most items that are searched by comparing with each.

_Side = Literal["left", "right"]


def order_of(count: int, precedes: Callable[[int, int], bool]) -> np.ndarray:
    """The indices of `count` items in sorted order. `precedes(i, j)` compares items i and j.

    A few items are ranked by comparing every pair, which needs no branch. More take a merge sort.
    """
    order = np.arange(count)
    if is_known(count) and count <= _MOST_RANKED:
        ranks = np.zeros(count, np.int64)
        for later in range(count):
            for earlier in range(later):
                is_reversed = int(precedes(later, earlier))
                ranks[earlier] += is_reversed
                ranks[later] += 1 - is_reversed
        order[ranks] = np.arange(count)
        return order
    merged, width = np.empty(count, np.int64), 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for place in range(start, end):
                if right < end and (left == middle or precedes(order[right], order[left])):
                    merged[place], right = order[right], right + 1
                else:
                    merged[place], left = order[left], left + 1
        order[:], width = merged, 2 * width
    return order


def _is_below(a: Any, b: Any) -> Any:
    """`a < b` in the order of a sort, where NaN comes last."""
    return (a < b) | (b != b) & (a == a)


@overload(np.argsort)
def _argsort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> np.ndarray:
    a, axis = array_and_axis(a, axis)
    result = np.empty(a.shape, np.int64)
    rows, orders = np.moveaxis(a, axis, -1), np.moveaxis(result, axis, -1)
    for index in np.ndindex(rows.shape[:-1]):
        orders[index] = _order_row(rows[index])
    return result


def _order_row(row: np.ndarray) -> np.ndarray:
    return order_of(len(row), lambda i, j: _is_below(row[i], row[j]))


@overload(np.sort)
def _sort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> np.ndarray:
    a, axis = array_and_axis(a, axis)
    return np.take_along_axis(a, np.argsort(a, axis), axis)


@overload(np.lexsort)
def _lexsort(keys: Sequence[np.ndarray]) -> np.ndarray:
    order = np.arange(len(keys[0]))
    for key in keys:
        order[:] = order[np.argsort(np.asarray(key)[order])]
    return order


def _goes_before(item: ArrayOrScalar, value: ArrayOrScalar, side: _Side) -> np.bool_:
    """Whether `item` stays ahead of `value`, when that is inserted on this side of its equals."""
    return _is_below(item, value) if side == "left" else ~_is_below(value, item)


@overload(np.searchsorted)
def _searchsorted(a: ArrayLike, v: ArrayLike, side: _Side = "left") -> ArrayOrScalar:
    a, wanted = np.asarray(a), np.asarray(v)
    result = np.zeros(wanted.shape, np.int64)
    for index in np.ndindex(wanted.shape):
        low, high, value = 0, len(a), wanted[index]
        if is_known(high) and high <= _MOST_SCANNED:
            for item in a:
                low += int(_goes_before(item, value, side))
        else:
            while low < high:
                middle = (low + high) // 2
                is_before = _goes_before(a[middle], value, side)
                low, high = (middle + 1, high) if is_before else (low, middle)
        result[index] = low
    return result if result.ndim else result[()]


@overload(np.digitize)
def _digitize(x: np.ndarray, bins: ArrayLike, right: bool = False) -> ArrayOrScalar:
    side: _Side = "left" if right else "right"
    bins = np.asarray(bins)
    if len(bins) > 1 and bins[0] > bins[-1]:
        return len(bins) - np.searchsorted(bins[::-1], x, side)
    return np.searchsorted(bins, x, side)


@overload(np.interp)
def _interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: float | None = None,
    right: float | None = None,
) -> np.ndarray:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    before = np.clip(np.searchsorted(xp, x, "right") - 1, 0, max(len(xp) - 2, 0))
    after = np.minimum(before + 1, len(xp) - 1)
    result = (fp[after] - fp[before]) / (xp[after] - xp[before]) * (x - xp[before]) + fp[before]
    result = np.where(x == xp[-1], fp[-1], result)
    result = np.where(x < xp[0], fp[0] if left is None else left, result)
    return np.where(x > xp[-1], fp[-1] if right is None else right, result)


@overload(np.unique)
def _unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> np.ndarray | tuple[np.ndarray, ...]:
    items = np.ravel(ar) if axis is None else np.moveaxis(np.asarray(ar), axis, 0)
    rows = items.reshape(len(items), int(np.prod(items.shape[1:])))
    order = np.lexsort(rows.T[::-1])
    ordered, starts = rows[order], np.ones(len(items), bool)
    # A row starts a group if it differs from the one before. NaNs, which come last, count as equal.
    starts[1:] = np.any((ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1]), 1)
    results: tuple[np.ndarray, ...] = (np.moveaxis(items[order[starts]], 0, axis or 0),)
    if return_index:
        results += (order[starts],)
    if return_inverse:
        inverse = np.empty(len(items), np.int64)
        inverse[order] = np.cumsum(starts) - 1
        results += (inverse.reshape(np.shape(ar)) if axis is None else inverse,)
    if return_counts:
        results += (np.diff(np.append(np.flatnonzero(starts), len(items))),)
    return results if len(results) > 1 else results[0]


@overload(np.bincount)
def _bincount(x: ArrayLike, weights: np.ndarray | None = None, minlength: int = 0) -> np.ndarray:
    x = np.asarray(x).astype(np.int64) if np.asarray(x).dtype.kind == "b" else np.asarray(x)
    if np.any(x < 0):
        raise ValueError("'list' argument must have no negative elements")
    length = max(int(np.max(x.astype(np.int64), initial=-1)) + 1, minlength)
    counts = np.zeros(length, np.int64 if weights is None else np.float64)
    for place in range(len(x)):
        counts[x[place]] += 1 if weights is None else weights[place]
    return counts


@overload(np.isin)
def _isin(element: ArrayLike, test_elements: ArrayLike, *, invert: bool = False) -> ArrayOrScalar:
    return np.any(np.asarray(element)[..., None] == np.ravel(test_elements), -1) ^ invert


@overload(np.quantile)
def _quantile(a: ArrayLike, q: ArrayLike, axis: int | None = None) -> np.ndarray:
    rows = np.sort(np.ravel(a) if axis is None else np.moveaxis(np.asarray(a), axis, 0), 0)
    if np.any(np.less(q, 0) | np.greater(q, 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    place = np.asarray(q, float) * (len(rows) - 1)
    below = np.floor(place).astype(np.int64)
    low, high = rows[below], rows[np.minimum(below + 1, len(rows) - 1)]
    share = np.reshape(place - below, np.shape(q) + (1,) * (rows.ndim - 1))
    result = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    return np.where(np.isnan(rows[-1]), np.nan, result).astype(np.result_type(rows, 1.0))


@overload(np.median)
def _median(a: ArrayLike, axis: int | None = None) -> ArrayOrScalar:
    rows = np.sort(np.ravel(a) if axis is None else np.moveaxis(np.asarray(a), axis, 0), 0)
    middle = np.mean(rows[(len(rows) - 1) // 2 : len(rows) // 2 + 1], 0)
    return np.where(np.isnan(rows[-1]), np.nan, middle) if len(rows) else middle


overload(np.percentile)(lambda a, q, axis=None: np.quantile(a, np.divide(q, 100), axis))
overload(np.setdiff1d)(lambda ar1, ar2: np.unique(np.ravel(ar1)[~np.isin(np.ravel(ar1), ar2)]))
overload(np.intersect1d)(lambda ar1, ar2: np.unique(np.ravel(ar1)[np.isin(np.ravel(ar1), ar2)]))
overload(np.union1d)(lambda ar1, ar2: np.unique(np.concatenate((ar1, ar2), None)))


def _bisect(is_before: Callable[[Any], bool], a: Sequence[object], lo: int, hi: int | None) -> int:
    """The first index from `lo` to `hi` whose item fails `is_before`."""
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        lo, hi = (middle + 1, hi) if is_before(a[middle]) else (lo, middle)
    return lo


overload(bisect.bisect_left)(lambda a, x, lo=0, hi=None: _bisect(lambda item: item < x, a, lo, hi))
overload(bisect.bisect_right)(
    lambda a, x, lo=0, hi=None: _bisect(lambda item: not x < item, a, lo, hi)
)
overload(bisect.insort, folds=False)(lambda a, x: a.insert(bisect.bisect(a, x), x))


@overload(np.argpartition)
def _argpartition(a: ArrayLike, kth: int | np.ndarray, axis: int | None = -1) -> np.ndarray:
    """Sorts fully, which is a valid partition for any `kth`."""
    size = np.size(a, axis)
    if np.any(np.less(kth, -size) | np.greater_equal(kth, size)):
        raise ValueError(f"kth(={kth}) out of bounds ({size})")
    return np.argsort(a, axis)


@overload(np.partition)
def _partition(a: ArrayLike, kth: int | np.ndarray, axis: int | None = -1) -> np.ndarray:
    a, axis = array_and_axis(a, axis)
    return np.take_along_axis(a, np.argpartition(a, kth, axis), axis)
