"""Means, deviations, quantiles and histograms."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Axis
from batchsim.compiler.lib.numpy.construction import axes_of, into, is_known, rehearsed
from batchsim.compiler.lib.registry import overload

_LARGEST_EXACT = 2**24  # Up to here, float32 holds every integer.


def _count(a: np.ndarray, axis: Axis, keepdims: bool, where: Any) -> Any:
    """How many items go into each result of a reduction."""
    if where is True:
        return np.size(a, axis)
    return np.sum(np.broadcast_to(where, a.shape), axis, np.intp, keepdims=keepdims)


def _divided(total: Any, count: Any) -> Any:
    """In the dtype of `total`, but rounded as if it were done in doubles."""
    if (
        total.dtype.kind == "f"
        and type(count) is int
        and is_known(count)
        and count < _LARGEST_EXACT
    ):
        return total / count
    if np.ndim(total):
        return np.divide(total, np.asarray(count), out=total, casting="unsafe")
    return total.dtype.type(total / np.asarray(count))


def _adding_type(a: np.ndarray, dtype: DTypeLike | None) -> DTypeLike | None:
    return np.float64 if dtype is None and a.dtype.kind != "f" else dtype


@overload(np.mean)
def _mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ArrayOrScalar:
    a = np.asarray(a)
    count = _count(a, axis, keepdims, where)
    total = np.sum(a, axis, _adding_type(a, dtype), keepdims=keepdims, where=where)
    return into(out, _divided(total, count))


@overload(np.var)
def _var(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ArrayOrScalar:
    a = np.asarray(a)
    gaps = a - np.mean(a, axis, dtype, keepdims=True, where=where)
    total = np.sum(gaps * gaps, axis, _adding_type(a, dtype), keepdims=keepdims, where=where)
    count = _count(a, axis, keepdims, where) - ddof
    return into(out, _divided(total, max(count, 0) if where is True else np.maximum(count, 0)))


@overload(np.std)
def _std(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ArrayOrScalar:
    variance = np.var(a, axis, dtype, None, ddof, keepdims, where=where)
    if variance.dtype.kind != "f":
        raise Unsupported("std needs a dtype of floats")
    return into(out, np.sqrt(variance))


@overload(np.nanmean)
def _nanmean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ArrayOrScalar:
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return np.mean(a, axis, dtype, out, keepdims, where=where)
    rehearsed(np.nanmean, a, axis, dtype)
    total = np.nansum(a, axis, dtype, keepdims=keepdims, where=where)
    return into(out, _divided(total, np.sum(a == a, axis, keepdims=keepdims, where=where)))


@overload(np.average)
def _average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> ArrayOrScalar | tuple[ArrayOrScalar, ArrayOrScalar]:
    a = np.asarray(a)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        if not result.size:
            raise ZeroDivisionError("division by zero")
        total = result.dtype.type(np.size(a, axis))
    else:
        weights = _aligned(np.asarray(weights), a, axis)
        kind = np.result_type(a, weights, a.dtype if a.dtype.kind == "f" else np.float64)
        total = np.sum(weights, axis, kind, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = np.sum(np.multiply(a, weights, dtype=kind), axis, keepdims=keepdims) / total
    if not returned:
        return result
    totals = layout.ordered_like(np.full(result.shape, total), weights) if result.ndim else total
    return result, totals


def _aligned(weights: np.ndarray, a: np.ndarray, axis: Axis) -> np.ndarray:
    """Weights for all of `a`, or for its `axis`, with the number of axes that `a` has."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axes_of(axis, a.ndim)
    if weights.shape != tuple([a.shape[place] for place in axes]):
        raise ValueError("the weights must have the shape of the array along the axis")
    spread = weights[(..., *[None] * (a.ndim - len(axes)))]
    return np.moveaxis(spread, tuple(range(len(axes))), axes)


def _sorted_rows(a: np.ndarray, axis: Axis) -> np.ndarray:
    """With the items along `axis` in order on the first axis."""
    axes = axes_of(axis, a.ndim)
    front = np.moveaxis(a, axes, tuple(range(len(axes))))
    return np.sort(front.reshape((np.size(a, axis), *front.shape[len(axes) :])), 0)


def _finished(result: Any, a: np.ndarray, axis: Axis, out: Any, keepdims: bool) -> ArrayOrScalar:
    """The result of `_sorted_rows`, once it is reduced. Further axes may have come in front."""
    if keepdims:
        result = np.expand_dims(result, [place - a.ndim for place in axes_of(axis, a.ndim)])
    result = layout.ordered_like(result, a)
    return into(out, result if result.ndim or keepdims else result[()])


@overload(np.median)
def _median(
    a: ArrayLike,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> ArrayOrScalar:
    a = np.asarray(a)
    rows = _sorted_rows(a, axis)
    middle = np.mean(rows[(len(rows) - 1) // 2 : len(rows) // 2 + 1], 0)
    if len(rows) and a.dtype.kind == "f":
        middle = np.where(np.isnan(rows[-1]), np.nan, middle)[()]
    return _finished(middle, a, axis, out, keepdims)


@overload(np.quantile)
def _quantile(
    a: ArrayLike,
    q: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> ArrayOrScalar:
    a, shares = np.asarray(a), np.asarray(q)
    if method not in ("linear", "lower", "higher", "nearest"):
        raise Unsupported("compiled code knows the methods linear, lower, higher and nearest")
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    dtype = rehearsed(np.quantile, a, q if np.isscalar(q) else shares, method=method)
    rows = _sorted_rows(a, axis)
    place = (len(rows) - 1) * shares
    if method != "linear" or shares.dtype.kind != "f":
        rounded = np.rint if method == "nearest" else np.ceil if method == "higher" else np.floor
        result = rows[rounded(place * 1.0).astype(np.intp)]
    else:
        below = np.floor(place).astype(np.intp)
        low, high = rows[below], rows[np.minimum(below + 1, len(rows) - 1)]
        share = np.reshape(place - below, shares.shape + (1,) * (rows.ndim - 1)).astype(dtype)
        gap = high - low
        result = np.where(share < 0.5, low + gap * share, high - gap * (1 - share))
    if a.dtype.kind == "f":
        result = np.where(np.isnan(rows[-1]), np.nan, result)
    result = _finished(result.astype(dtype), a, axis, None, keepdims)
    return into(out, layout.ordered_like(result, a, shares) if shares.ndim > 1 else result)


@overload(np.percentile)
def _percentile(a: Any, q: Any, *args: Any, **options: Any) -> ArrayOrScalar:
    if np.any(np.less(q, 0) | np.greater(q, 100)):
        raise ValueError("Percentiles must be in the range [0, 100]")
    shares: Any = q if np.isscalar(q) else np.asarray(q)
    return np.quantile(a, shares / 100, *args, **options)


@overload(np.histogram)
def _histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    a = np.asarray(a)
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError("weights should have the same shape as a.")
    if isinstance(bins, str):
        raise Unsupported("compiled code needs the number of bins, or their edges")
    items = np.ravel(a.astype(np.uint8) if a.dtype == bool else a)
    weights = None if weights is None else np.ravel(weights)
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim > 1 or np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must be 1d and increase monotonically, when an array")
        counts = _counts_between(items, edges, weights)
    else:
        first, last = _limits(items, range)
        edges = _even_edges(items, operator.index(bins), first, last)
        counts = _counts_in_even_bins(items, edges, first, last, weights)
    return (counts / np.diff(edges).astype(float) / counts.sum() if density else counts), edges


def _limits(items: np.ndarray, given: Any) -> tuple[Any, Any]:
    if given is not None:
        first, last = given
    elif len(items):
        first, last = items.min(), items.max()
    else:
        first, last = items.dtype.type(0), items.dtype.type(1)
    if not (np.isfinite(first) & np.isfinite(last) & (first <= last)):
        raise ValueError(f"the range [{first}, {last}] is not finite, or is the wrong way round")
    return first, last


def _even_edges(items: np.ndarray, bins: int, first: Any, last: Any) -> np.ndarray:
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    dtype, spare = np.result_type(first, last, items, 1.0), 0.5 * bool(first == last)
    edges = np.linspace(first - spare, last + spare, bins + 1, dtype=dtype)
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {bins} finite-sized bins.")
    return edges


def _counts_in_even_bins(
    items: np.ndarray, edges: np.ndarray, first: Any, last: Any, weights: np.ndarray | None
) -> np.ndarray:
    low, high, is_point = edges[0], edges[-1], first == last
    is_inside = (items >= first) & (items <= last) | is_point & (items >= low) & (items <= high)
    places = np.searchsorted(edges[1:-1], items.astype(edges.dtype), "right")
    counts = np.zeros(len(edges) - 1, np.intp if weights is None else float)
    for index in range(len(items)):
        weight = 1 if weights is None else weights[index]
        counts[places[index]] += np.where(is_inside[index], weight, False)[()]
    return counts if weights is None else counts.astype(weights.dtype)


def _counts_between(items: np.ndarray, edges: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Weights are taken from running sums in the items' order, so that they round as in NumPy."""
    if weights is None:
        counts = np.zeros(max(len(edges) - 1, 0), np.intp)
        places = np.searchsorted(edges[1:-1], items, "right")
        for index in range(len(items) if len(counts) else 0):
            counts[places[index]] += (items[index] >= edges[0]) & (items[index] <= edges[-1])
        return counts
    if weights.dtype.kind != "f" and weights.dtype.itemsize < 8:
        raise Unsupported("with edges, weights must be floats or have 64 bits")
    order = np.argsort(items)
    ordered = items[order]
    ends = np.searchsorted(ordered, edges[:-1]), np.searchsorted(ordered, edges[-1:], "right")
    sums = np.concatenate((np.zeros(1, weights.dtype), np.cumsum(weights[order])))
    return np.diff(sums[np.concatenate(ends)])
