"""Sorting and searching. Every sort is stable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar
from batchsim.compiler.lib.numpy.construction import array_and_axis, as_array, is_known, rehearsed
from batchsim.compiler.lib.numpy.routines import sorts
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import larger
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import INT, UINT, as_index, convert, weak

_MOST_RANKED = 24  # The most items that are sorted by comparing every pair.
_MOST_PAIRED = 8  # Of an array's. More are ranked in vectors, and so one lane at a time.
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
    rehearsed(np.argsort, [0], kind=kind, stable=stable)
    a, axis = array_and_axis(np.atleast_1d(a), axis)
    if not is_known(a.shape[axis]) or a.shape[axis] > _MOST_PAIRED:
        return _long_orders(a, axis)
    result = np.empty(a.shape, np.int64)
    rows, orders = np.moveaxis(a, axis, -1), np.moveaxis(result, axis, -1)
    for index in np.ndindex(rows.shape[:-1]):
        orders[index] = _order_row(rows[index])
    return result


def _order_row(row: np.ndarray) -> np.ndarray:
    return order_of(len(row), lambda i, j: _is_below(row[i], row[j]))


@dataclass(eq=False)
class _Order:
    """An array that has each of its own indices once."""

    array: Array
    inverse: Array | None


@intrinsic()
def _long_orders(a: object, axis: int) -> Any:
    array = as_array(a)
    result, size = arrays.allocate(array.shape, INT), array.shape[axis]
    earlier = arrays.recalled(array.memory)
    if isinstance(earlier, _Order) and visiting.is_same_view(earlier.array, array):
        if earlier.inverse is not None:  # That is what sorting an order gives.
            return visiting.copy_into(result, earlier.inverse)
        for place in visiting.count(size):
            result.put([weak(array.get(place))], place)
        return result
    others = [n for n in range(array.ndim) if n != axis]
    rows, orders = array.transposed([*others, axis]), result.transposed([*others, axis])
    for index in visiting.indices(rows.shape[:-1], 1):
        row, order = (
            Array(x.memory, (size,), x.strides[-1:], x.place(index)) for x in (rows, orders)
        )
        without_gaps = order if axis == array.ndim - 1 else arrays.allocate([size], INT)
        ranks = sorts.fill_order(without_gaps, row)
        visiting.copy_into(order, without_gaps)
    if result.ndim == 1:
        arrays.remember(result.memory, _Order(result, ranks))
    return result


@overload(np.sort)
def _sort(
    a: ArrayLike, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None
) -> np.ndarray:
    a, axis = array_and_axis(a, axis)
    order = np.argsort(a, axis, kind, stable=stable)
    return layout.ordered_like(np.take_along_axis(a, order, axis), a)


@overload(np.lexsort)
def _lexsort(keys: Sequence[np.ndarray], axis: int = -1) -> np.ndarray:
    if not len(keys):
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if np.ndim(keys[0]) != 1:
        raise Unsupported("each key of lexsort must have one axis")
    order = np.arange(np.size(keys[0], axis))
    for key in keys:
        if np.shape(key) != order.shape:
            raise ValueError("all keys need to be the same shape")
        order[:] = order[np.argsort(np.asarray(key)[order])]
    return order


def _goes_before(item: ArrayOrScalar, value: ArrayOrScalar, side: _Side) -> np.bool_:
    """Whether `item` stays ahead of `value`, when that is inserted on this side of its equals."""
    return _is_below(item, value) if side == "left" else ~_is_below(value, item)


@overload(np.searchsorted)
def _searchsorted(
    a: ArrayLike, v: ArrayLike, side: _Side = "left", sorter: ArrayLike | None = None
) -> ArrayOrScalar:
    a, wanted = np.asarray(a), np.asarray(v)
    rehearsed(np.searchsorted, a, 0, side)
    if sorter is not None:
        sorter = np.asarray(sorter)
        if sorter.shape != a.shape or np.any((sorter < 0) | (sorter >= len(a))):
            raise ValueError("sorter must have an index for each item")
        a = a[sorter]
    if np.result_type(a, wanted).kind == "f" and "f" not in (a.dtype.kind, wanted.dtype.kind):
        wanted = wanted.astype(float)  # As NumPy compares uint64 with signed integers here.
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
    if bins.ndim != 1:
        raise ValueError("bins must have one dimension")
    if np.any(bins[:-1] > bins[1:]):
        if np.any(bins[:-1] < bins[1:]):
            raise ValueError("bins must be monotonically increasing or decreasing")
        return len(bins) - np.searchsorted(bins[::-1], x, side)
    return np.searchsorted(bins, x, side)


@overload(np.interp)
def _interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: float | None = None,
    right: float | None = None,
    period: float | None = None,
) -> ArrayOrScalar:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if xp.ndim != 1 or xp.shape != fp.shape or (x.size and not xp.size):
        raise ValueError("xp and fp must have one dimension, and the same length, which is not 0")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        order, turn = np.argsort(xp % abs(period)), abs(period)
        xp, fp = xp[order] % turn, fp[order]
        xp = np.concatenate((xp[-1:] - turn, xp, xp[:1] + turn))
        return np.interp(x % turn, xp, np.concatenate((fp[-1:], fp, fp[:1])))
    before = np.clip(np.searchsorted(xp, x, "right") - 1, 0, max(len(xp) - 2, 0))
    after = np.minimum(before + 1, len(xp) - 1)
    x0, x1, y0, y1 = xp[before], xp[after], fp[before], fp[after]
    slope = (y1 - y0) / (x1 - x0)
    result = np.where(x == xp[-1], fp[-1], slope * (x - x0) + y0)
    if np.any(result != result):  # Beside an infinity, NumPy tries from the other end too.
        other = slope * (x - x1) + y1
        is_level = (other != other) & (y0 == y1) & ((x == x) | (len(xp) == 1))
        other = np.where(x == xp[-1], fp[-1], np.where(is_level | (x == x0), y0, other))
        result[...] = np.where(result == result, result, other)
    result = np.where(x < xp[0], fp[0] if left is None else left, result)
    result = np.where(x > xp[-1], fp[-1] if right is None else right, result)
    return layout.ordered_like(result) if result.ndim else result[()]


@overload(np.unique)
def _unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> np.ndarray | tuple[np.ndarray, ...]:
    items, place = array_and_axis(ar, axis)
    items = np.moveaxis(items, place, 0)
    rows = items.reshape(len(items), np.size(items, tuple(range(1, items.ndim))))
    order = np.lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))
    ordered, starts = rows[order], np.ones(len(items), bool)
    # A row starts a group if it differs from the one before. Single NaNs, which come last, may not.
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and items.ndim == 1:
        differs &= ordered[:-1] == ordered[:-1]
    starts[1:] = np.any(differs, 1)
    results: tuple[np.ndarray, ...] = (np.moveaxis(np.take(items, order[starts], 0), 0, place),)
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
def _bincount(x: ArrayLike, /, weights: Any = None, minlength: int = 0) -> np.ndarray:
    if np.asarray(x).dtype.kind == "f" and (isinstance(x, np.ndarray) or np.size(x)):
        raise (TypeError if isinstance(x, np.ndarray) else Unsupported)("bincount needs integers")
    x = np.asarray(x).astype(np.int64, copy=False)
    # Mostly `minlength` has room for all. Then what follows need not wait for the highest item.
    fits = (not is_known(minlength) or minlength > 0) and _are_below(x, minlength)
    highest = 0 if fits else _highest_bin(x)
    if x.ndim != 1 or minlength < 0 or highest < 0:
        raise ValueError("bincount needs one dimension, and no negative elements or minlength")
    if weights is not None and len(x) and np.shape(weights) != x.shape:
        raise ValueError("The weights and list don't have the same length.")
    length = minlength if fits else max(highest + int(len(x) > 0), minlength)
    if weights is not None and is_known(len(x)) and not len(x):
        return np.zeros(length, np.int64)
    counts = np.zeros(length, np.int64 if weights is None else np.float64)
    _add_to_bins(counts, x, 1 if weights is None else weights)
    return counts


@intrinsic()
def _are_below(x: object, limit: object) -> Any:
    """Whether every item lies in `range(limit)`."""
    (items,), signs = visiting.simplified(as_array(x)), visiting.variable(0, INT)
    last = as_index(limit) - 1
    for index in visiting.indices(items.shape):
        signs.put((), signs.get() | (item := items.get(*index)) | (last - item))
    return weak(signs.get() >= 0)


@intrinsic()
def _highest_bin(x: object) -> Any:
    """Negative if any item is, since those are the highest as unsigned numbers. 0 if none."""
    (items,), highest = visiting.simplified(as_array(x)), visiting.variable(0, UINT)
    for index in visiting.indices(items.shape):
        highest.put((), larger(highest.get(), convert(items.get(*index), UINT)))
    return weak(highest.get())


@intrinsic()
def _add_to_bins(counts: Any, x: object, weights: object) -> None:
    """The bins are known to be in range."""
    bins, added = as_array(x), as_array(weights)
    for index in visiting.count(bins.size):
        place = weak(bins.get(index))
        counts.put([place], counts.get(place) + added.get(*[index][: added.ndim]))


@overload(np.isin)
def _isin(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> np.ndarray:
    is_found = np.any(np.asarray(element)[..., None] == np.ravel(test_elements), -1)
    return layout.ordered_like(np.asarray(~is_found if invert else is_found))


@overload(np.setdiff1d)
def _setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> np.ndarray:
    items = np.ravel(ar1)
    items = items[~np.isin(items, ar2)]
    return items if assume_unique else np.unique(items)


@overload(np.intersect1d)
def _intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> np.ndarray:
    parts = [np.ravel(x) if assume_unique else np.unique(x) for x in (ar1, ar2)]
    items = np.sort(np.concatenate(parts))
    return items[:-1][items[1:] == items[:-1]]


overload(np.union1d)(lambda ar1, ar2: np.unique(np.concatenate((ar1, ar2), None)))


@overload(np.argpartition)
def _argpartition(a: ArrayLike, kth: int | np.ndarray, axis: int | None = -1) -> np.ndarray:
    """Sorts fully, which is a valid partition for any `kth`."""
    a, axis = array_and_axis(np.atleast_1d(a), axis)
    size = a.shape[axis]
    if a.size and np.any(np.less(kth, -size) | np.greater_equal(kth, size)):
        raise ValueError(f"kth(={kth}) out of bounds ({size})")
    return np.argsort(a, axis)


@overload(np.partition)
def _partition(a: ArrayLike, kth: int | np.ndarray, axis: int | None = -1) -> np.ndarray:
    a, axis = array_and_axis(a, axis)
    return layout.ordered_like(np.take_along_axis(a, np.argpartition(a, kth, axis), axis), a)
