"""Sums, extremes and the like, over all of an array or along axes."""

import functools
import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Axis, Number, Operand
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import apply, both, either, is_compiled, negate
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.numbers import BOOL, INT, convert, pick
from batchsim.compiler.values.visiting import indices

# NumPy's pairwise summation keeps 8 running sums, and halves any row of more than 128 items.
_PARTIAL_SUMS, _BLOCK = 8, 128


def _along(
    array: Array, axis: Axis, keepdims: bool, dtype: np.dtype, one: Callable[[Array], Number]
) -> Operand:
    """Reduce along `axis`. For each item of the result, `one` reduces a view to a number."""
    if not is_static(axis):
        raise Unsupported("the axis must not depend on the lane")
    axes = range(array.ndim) if axis is None else sorted(normalize_axis_tuple(axis, array.ndim))
    kept = [place for place in range(array.ndim) if place not in axes]
    part = visiting.simplified(array.transposed(axes))[0]
    if not kept and not keepdims:
        return convert(one(part), dtype)
    outer = array.transposed(kept)
    result = arrays.allocate(outer.shape, dtype)
    is_short = is_static(part.size) and part.size <= 8
    for index in indices(outer.shape, arrays.UNROLLED if is_short else 4):
        result.put(index, one(replace(part, offset=outer.place(index))))
    shape = [1 if place in axes else length for place, length in enumerate(array.shape)]
    return arrays.dense(result.memory, shape) if keepdims else result


@intrinsic()
def _reduced_type(ufunc: np.ufunc, given: np.dtype, wanted: DTypeLike | None) -> np.dtype:
    """The dtype in which NumPy reduces items of dtype `given`, when called with `dtype=wanted`."""
    return ufunc.reduce(np.ones(1, given), dtype=wanted).dtype


def reduce(
    ufunc: np.ufunc,
    a: object,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Number | None = None,
) -> Operand:
    """The intrinsic for `ufunc.reduce`."""
    array = as_array(a)
    kind = _reduced_type(ufunc, array.dtype, dtype)
    start = ufunc.identity if initial is None else initial
    name = ufunc.__name__
    is_extreme = name in ("minimum", "maximum", "fmin", "fmax")
    if not is_compiled(ufunc) or (start is None and not is_extreme):
        if initial is None and not keepdims and isinstance(axis, int):
            return trace().call(_reduce_in_order, ufunc, array, axis, kind)
        raise Unsupported(f"rules cannot reduce with {name}")

    def one(part: Array) -> Number:
        if start is None:
            trace().require(
                part.size > 0,
                ValueError,
                f"zero-size array to reduction operation {name} which has no identity",
            )
        total = visiting.variable(part.get() if start is None else start, kind)
        is_row = part.ndim == 1 and (axis is None or array.ndim == 1 or part.strides == (1,))
        suits_pairwise = is_static(part.size) and _PARTIAL_SUMS <= part.size <= 8 * _BLOCK
        if ufunc is np.add and kind.kind == "f" and is_row and suits_pairwise:
            return total.get() + _pairwise(part, kind)
        for index in indices(part.shape):
            total.put((), apply(ufunc, total.get(), convert(part.get(*index), kind)))
        return total.get()

    return _along(array, axis, keepdims, kind, one)


def _reduce_in_order(ufunc: np.ufunc, a: np.ndarray, axis: int, dtype: np.dtype) -> ArrayOrScalar:
    """The overload for a ufunc that `reduce` cannot emit: the last item of its accumulation."""
    if a.shape[axis]:
        return np.moveaxis(accumulate(ufunc, a, axis, dtype), axis, 0)[-1]
    if ufunc.identity is None:
        raise ValueError("zero-size array to reduction operation which has no identity")
    return np.sum(a, axis, dtype) + dtype.type(ufunc.identity)


def _pairwise(row: Array, dtype: np.dtype) -> Any:
    """The sum of a row, added in NumPy's order so that it rounds alike."""
    (size,), step = row.shape, _PARTIAL_SUMS
    if size > _BLOCK:
        half = size // 2 // step * step
        rest = replace(row, shape=(size - half,), offset=row.place([half]))
        return _pairwise(replace(row, shape=(half,)), dtype) + _pairwise(rest, dtype)
    sums = visiting.copy(replace(row, shape=(step,)), dtype)
    for block in visiting.count(size // step - 1, 2):
        for place in range(step):
            sums.put([place], sums.get(place) + convert(row.get((block + 1) * step + place), dtype))
    totals = [sums.get(place) for place in range(step)]
    while len(totals) > 1:
        totals = [a + b for a, b in zip(totals[::2], totals[1::2], strict=True)]
    return sum(
        (convert(row.get(place), dtype) for place in range(size - size % step, size)), totals[0]
    )


def _total(
    ufunc: np.ufunc,
    a: object,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Number | None = None,
    where: object = True,
) -> Operand:
    """`np.sum`, `np.max` and the like. Unlike `ufunc.reduce`, they take all axes by default."""
    if where is not True:
        if (neutral := initial if ufunc.identity is None else ufunc.identity) is None:
            raise ValueError(f"{ufunc.__name__} needs initial= beside where=")
        a = trace().call(np.where, where, a, convert(neutral, as_array(a).dtype))
    return reduce(ufunc, a, axis, dtype, keepdims=keepdims, initial=initial)


def _arg_extreme(
    test: np.ufunc, a: object, axis: int | None = None, *, keepdims: bool = False
) -> Operand:
    """`np.argmin` or `np.argmax`. `test` says whether an item beats the best so far."""

    def one(part: Array) -> Number:
        trace().require(
            part.size > 0, ValueError, "attempt to get argmin or argmax of an empty sequence"
        )
        best, place = visiting.variable(part.get(), part.dtype), visiting.variable(0, INT)
        numbered = arrays.dense(part.memory, part.shape)  # Its offsets are the flat indices.
        for index in indices(part.shape):
            item, old = part.get(*index), best.get()
            wins = apply(test, item, old)
            if part.dtype.kind == "f":  # As in NumPy, the first NaN wins.
                wins = either(wins, both(apply(np.isnan, item), negate(apply(np.isnan, old))))
            best.put((), pick(wins, item, old))
            place.put((), pick(wins, convert(numbered.place(index), INT), place.get()))
        return place.get()

    return _along(as_array(a), axis, keepdims, INT, one)


_REDUCTIONS: dict[np.ufunc, list[object]] = {
    np.add: [np.sum],
    np.multiply: [np.prod],
    np.minimum: [np.min, np.amin],
    np.maximum: [np.max, np.amax],
    np.fmin: [np.nanmin],
    np.fmax: [np.nanmax],
    np.logical_or: [np.any],
    np.logical_and: [np.all],
}
for _ufunc, _originals in _REDUCTIONS.items():
    intrinsic(*_originals)(functools.partial(_total, _ufunc))
intrinsic(np.argmin)(functools.partial(_arg_extreme, np.less))
intrinsic(np.argmax)(functools.partial(_arg_extreme, np.greater))


@overload(np.count_nonzero)
def _count_nonzero(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> ArrayOrScalar:
    return np.sum(np.asarray(a, BOOL), axis, keepdims=keepdims)


def _count(a: np.ndarray, axis: Axis) -> int:
    """How many items go into each result of a reduction along `axis`."""
    if axis is None:
        axis = tuple(range(a.ndim))
    total = 1
    for place in axis if isinstance(axis, tuple) else (axis,):
        total *= a.shape[place]
    return total


@overload(np.mean)
def _mean(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> ArrayOrScalar:
    a = np.asarray(a)
    if dtype is None:
        dtype = a.dtype if a.dtype.kind == "f" else np.float64
    return np.sum(a, axis, dtype, keepdims=keepdims) / _count(a, axis)


@overload(np.var)
def _var(
    a: np.ndarray, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False
) -> ArrayOrScalar:
    gaps = np.asarray(a) - np.mean(a, axis, keepdims=True)
    return np.sum(gaps * gaps, axis, keepdims=keepdims) / max(_count(np.asarray(a), axis) - ddof, 0)


@overload(np.std)
def _std(
    a: np.ndarray, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False
) -> ArrayOrScalar:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@overload(np.average)
def _average(a: np.ndarray, axis: Any = None, weights: ArrayLike | None = None) -> ArrayOrScalar:
    if weights is None:
        return np.mean(a, axis)
    a = np.asarray(a)
    kind = np.result_type(a, np.asarray(weights), a.dtype if a.dtype.kind == "f" else np.float64)
    weights = np.asarray(weights, kind)
    if weights.ndim != a.ndim:
        a, axis = np.moveaxis(a, axis, -1), -1
    total = np.sum(np.broadcast_to(weights, a.shape), axis)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(a * weights, axis) / total


@overload(np.ptp)
def _ptp(a: ArrayLike, axis: Axis = None) -> ArrayOrScalar:
    return np.max(a, axis) - np.min(a, axis)


@overload(np.nansum)
def _nansum(a: ArrayLike, axis: Axis = None) -> ArrayOrScalar:
    return np.sum(np.where(np.isnan(a), 0, a), axis)


@overload(np.nanmean)
def _nanmean(a: np.ndarray, axis: Axis = None) -> ArrayOrScalar:
    total = np.nansum(a, axis)
    return (total / np.sum(~np.isnan(a), axis)).astype(np.result_type(total, 1.0))


def accumulate(
    ufunc: np.ufunc, a: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None
) -> np.ndarray:
    """The overload of `ufunc.accumulate`."""
    a = np.asarray(a)
    result = a.astype(_reduced_type(ufunc, a.dtype, dtype))
    rows = np.moveaxis(result, axis, 0)
    for index in range(1, len(rows)):
        rows[index] = ufunc(rows[index - 1], rows[index])
    return result


@overload(np.cumsum)
def _cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> np.ndarray:
    return accumulate(np.add, np.ravel(a) if axis is None else a, axis or 0, dtype)


@overload(np.cumprod)
def _cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> np.ndarray:
    return accumulate(np.multiply, np.ravel(a) if axis is None else a, axis or 0, dtype)


@overload(np.diff)
def _diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: np.ndarray | None = None,
    append: np.ndarray | None = None,
) -> np.ndarray:
    rows = np.moveaxis(np.asarray(a), axis, 0)
    for extra, is_first in ((prepend, True), (append, False)):
        if extra is not None:
            if np.ndim(extra):
                edge = np.moveaxis(extra, axis, 0)
            else:
                edge = np.full((1, *rows.shape[1:]), extra)
            rows = np.concatenate((edge, rows) if is_first else (rows, edge))
    for _ in range(n):
        rows = rows[1:] != rows[:-1] if rows.dtype == bool else rows[1:] - rows[:-1]
    return np.moveaxis(rows, 0, axis)


@overload(np.apply_along_axis, folds=False)
def _apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: object
) -> np.ndarray:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    results = np.array([func1d(row, *args) for row in rows.reshape(-1, rows.shape[-1])])
    results = results.reshape((*rows.shape[:-1], *results.shape[1:]))
    return results if results.ndim < rows.ndim else np.moveaxis(results, -1, axis)


@overload(np.gradient)
def _gradient(
    f: ArrayLike, spacing: float = 1.0, *, axis: int | None = None
) -> np.ndarray | tuple[object, ...]:
    f = np.asarray(f) * 1.0
    if axis is None and f.ndim > 1:
        return tuple([_gradient(f, spacing, axis=each) for each in range(f.ndim)])
    rows, step = np.moveaxis(f, axis or 0, 0), float(spacing)
    parts = (rows[1] - rows[0])[None], (rows[2:] - rows[:-2]) / 2, (rows[-1] - rows[-2])[None]
    return np.moveaxis(np.concatenate(parts) / step, 0, axis or 0)


overload(statistics.mean, statistics.fmean)(lambda data: _of_list(np.mean, data))
overload(statistics.median)(lambda data: _of_list(np.median, data))


def _of_list(function: Callable[[list[float]], np.floating], data: Iterable[float]) -> float:
    if not (items := list(data)):
        raise statistics.StatisticsError("there must be at least one data point")
    return float(function(items))


@overload(np.trapezoid)
def _trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: float = 1.0) -> ArrayOrScalar:
    y = np.asarray(y)
    return np.sum((dx if x is None else np.diff(x)) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
