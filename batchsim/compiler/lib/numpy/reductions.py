"""Sums, extremes and the like, over all of an array or along axes."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy import layout, ufuncs
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Axis, Number, Operand, Shape
from batchsim.compiler.lib.numpy.construction import (
    array_and_axis,
    as_array,
    axes_of,
    into,
    is_array,
    known,
    rehearsed,
)
from batchsim.compiler.lib.numpy.routines.sums import BLOCK, PARTIAL_SUMS, in_pairs, long_sum
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, control, visiting
from batchsim.compiler.values.arithmetic import apply
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import BOOL, INT, assigned, convert, pick
from batchsim.compiler.values.visiting import indices

_LONGEST_INLINE = 8 * BLOCK
_COUNT_IS_PYTHONS = type(np.count_nonzero([0])) is int  # Before NumPy 2.3.
_EXTREMES = (np.minimum, np.maximum, np.fmin, np.fmax)
_TESTS = {np.minimum: np.less, np.maximum: np.greater}
# Their identity leaves any number as it is.
_WITH_NEUTRAL: tuple[np.ufunc, ...] = (np.add, np.multiply, np.logical_and, np.logical_or)
_WITH_NEUTRAL += (np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def _along(
    array: Array,
    axes: Sequence[int],
    keepdims: bool,
    dtype: np.dtype,
    one: Callable[[Array], Number],
    order: layout.Order,
) -> Operand:
    """Reduce along `axes`. For each item of the result, `one` reduces a view of those to a number.

    The result's axes lie in the `order` that they have among the array's.
    """
    kept, part = [place for place in range(array.ndim) if place not in axes], array.transposed(axes)
    if not kept and not (keepdims and array.ndim):
        return convert(one(part), dtype)
    outer = array.transposed(kept)
    order = None if order is None else [kept.index(axis) for axis in order if axis in kept]
    result = layout.allocate(outer.shape, dtype, order)
    is_short = is_static(part.size) and part.size <= 8
    for index in indices(outer.shape, arrays.UNROLLED if is_short else 4):
        result.put(index, one(replace(part, offset=outer.place(index))))
    shape, strides = list(result.shape), list(result.strides)
    for axis in sorted(axes) if keepdims else ():
        shape.insert(axis, 1)
        strides.insert(axis, 0)
    return replace(result, shape=tuple(shape), strides=tuple(strides))


def reduce(
    ufunc: np.ufunc,
    array: object,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    out: object = None,
    keepdims: bool = False,
    initial: Number | None = None,
    where: object = True,
) -> Operand:
    """The intrinsic for `ufunc.reduce`."""
    items, axis, name = as_array(array), known(axis), ufunc.__name__
    kind = rehearsed(ufunc.reduce, items, axis, dtype)
    if is_array(initial) and not initial.ndim:
        initial = convert(as_array(initial).get(), kind)
    start = ufunc.identity if initial is None else assigned(initial, kind)
    if where is not True:
        if start is None or ufunc not in (*_EXTREMES, *_WITH_NEUTRAL):
            raise Unsupported(f"{name} cannot take where=, except as an extreme with initial=")
        flags = trace().call(np.broadcast_to, ufuncs.mask(where), items.shape)
        neutral = convert(start if ufunc in _EXTREMES else ufunc.identity, kind)
        items = trace().call(np.where, flags, as_array(items, kind), neutral)
    elif out is None and initial is None and (table := _large_table(items)) is not None:
        return _fresh(ufunc.reduce(table, axis, dtype, keepdims=keepdims))
    order = layout.kept_order([items], items.ndim)
    chosen = axes_of(axis if items.ndim else (), items.ndim)
    axes = [place for place in order or range(items.ndim) if place in chosen]
    # NumPy adds pairwise along the innermost axes, and in turn along the others.
    inner = 0
    for place in reversed(order or _likely_order(items, axes)):
        if place not in axes and not is_same(items.shape[place], 1):
            break
        inner += place in axes
    is_pairwise = ufunc is np.add and kind.kind == "f" and inner

    def one(part: Array) -> Number:
        if is_pairwise:
            return _sum(part, inner, convert(start, kind))
        (flat,) = visiting.simplified(part)
        if ufunc in _TESTS and kind.kind == "f":
            return _float_extreme(_TESTS[ufunc], flat, kind, start)
        total = visiting.variable(flat.get() if start is None else start, kind)
        if start is None and ufunc not in _EXTREMES:  # There is one axis, whose first item is used.
            flat = Array(flat.memory, (flat.size - 1,), flat.strides or (0,), flat.place([1]))
        for index in indices(flat.shape):
            total.put((), ufuncs.on_numbers(ufunc, total.get(), convert(flat.get(*index), kind)))
        return total.get()

    if start is None:  # Also where the result has no items.
        message = f"zero-size array to reduction operation {name} which has no identity"
        trace().require(items.transposed(axes).size > 0, ValueError, message)
    return into(out, _along(items, axes, keepdims, kind, one, order))


def _float_extreme(test: np.ufunc, items: Array, dtype: np.dtype, start: Number | None) -> Number:
    """The first NaN, or else the last of the best items."""
    best = visiting.variable(items.get() if start is None else start, dtype)

    def take(item: Number, index: Shape) -> None:
        best.put((), pick(apply(test, best.get(), item := convert(item, dtype)), best.get(), item))

    found = _unless_nan(items, take, best, lambda index: items.get(*index))
    return found if start is None else pick(apply(np.isnan, start), start, found)


def _unless_nan(
    items: Array,
    take: Callable[[Number, Shape], None],
    result: Array,
    at_nan: Callable[[Shape], Number],
) -> Number:
    """`take` each item to find the `result`. Where any is NaN, give `at_nan(the first's index)`.

    NaN is looked for apart, so that each item waits for only one instruction of the one before.
    """
    nan = visiting.variable(0, items.dtype)
    for index in indices(items.shape):
        take(item := items.get(*index), index)
        nan.put((), pick(apply(np.isnan, item), item, nan.get()))

    def search() -> None:
        for index in indices(items.shape):
            place = tuple(length - 1 - n for length, n in zip(items.shape, index, strict=True))
            answer = convert(at_nan(place), result.dtype)
            result.put((), pick(apply(np.isnan, items.get(*place)), answer, result.get()))

    is_short = is_static(items.size) and items.size <= arrays.UNROLLED
    control.branch(items.dtype.kind == "f" and (is_short or apply(np.isnan, nan.get())), search)
    return result.get()


def _likely_order(array: Array, reduced: Sequence[int]) -> list[int]:
    """Where it is open, the reduced axes count as innermost, unless another is known to be."""
    kept = [axis for axis in range(array.ndim) if axis not in reduced]
    is_inner = not layout.is_open(array) and any(is_same(array.strides[n], 1) for n in kept)
    return [*reduced, *kept] if is_inner else [*kept, *reduced]


def _large_table(array: Array) -> np.ndarray | None:
    """Its items, if they are constants and too many to be visited without a loop."""
    is_large = is_static(array.size) and array.size > arrays.UNROLLED
    return arrays.known_contents(array) if is_large and layout.are_in_c_order(array) else None


def _fresh(result: Any) -> Operand:
    return visiting.fresh_copy(result) if isinstance(result, np.ndarray) else result


def _sum(part: Array, inner: int, start: Any) -> Number:
    """Of floats, in NumPy's order so that they round alike: pairwise along the last axes."""
    dtype, cut = start.dtype, part.ndim - inner
    total, rows = visiting.variable(start, dtype), part.transposed(range(cut))
    (row,) = visiting.simplified(part.transposed(range(cut, part.ndim)))
    is_inline = is_static(row.size) and row.size <= _LONGEST_INLINE
    # Doubles add small integers exactly, in any order.
    is_exact = part.dtype.kind != "f" and part.dtype.itemsize < 8 and dtype.itemsize == 8

    def add_in_turn(items: Array) -> None:
        for place in indices(items.shape):
            total.put((), total.get() + convert(items.get(*place), dtype))

    def add_pairwise(items: Array) -> None:
        if items.ndim > 1 or not (is_inline or items.dtype == dtype):
            items = arrays.dense(visiting.copy(items, dtype).memory, [items.size])
        total.put((), total.get() + (_pairwise(items, dtype) if is_inline else long_sum(items)))

    for index in indices(rows.shape):
        items = replace(row, offset=rows.place(index))
        ways = (functools.partial(add, items) for add in (add_in_turn, add_pairwise))
        control.branch((is_exact and not is_inline) or row.size < PARTIAL_SUMS, *ways)
    return total.get()


def _pairwise(row: Array, dtype: np.dtype) -> Any:
    """The sum of a row whose length is a constant."""
    (size,), step = row.shape, PARTIAL_SUMS
    if size > BLOCK:
        half = size // 2 // step * step
        rest = replace(row, shape=(size - half,), offset=row.place([half]))
        return _pairwise(replace(row, shape=(half,)), dtype) + _pairwise(rest, dtype)
    sums = visiting.copy(replace(row, shape=(step,)), dtype)
    for block in visiting.count(size // step - 1, 2):
        for place in range(step):
            sums.put([place], sums.get(place) + convert(row.get((block + 1) * step + place), dtype))
    total = in_pairs([sums.get(place) for place in range(step)])
    return sum((convert(row.get(place), dtype) for place in range(size - size % step, size)), total)


def _total(
    ufunc: np.ufunc,
    a: object,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    keepdims: bool = False,
    initial: Number | None = None,
    where: object = True,
) -> Operand:
    """`np.sum` or `np.prod`. Unlike `ufunc.reduce`, they take all axes by default."""
    return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extreme(
    ufunc: np.ufunc,
    a: object,
    axis: Axis = None,
    out: object = None,
    keepdims: bool = False,
    initial: Number | None = None,
    where: object = True,
) -> Operand:
    """`np.max`, `np.any` and the like, which take no dtype."""
    if ufunc in (np.fmin, np.fmax) and initial is not None and not is_array(a):
        raise Unsupported("with initial=, nanmin and nanmax need an array")
    return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _arg_extreme(
    test: np.ufunc,
    a: object,
    axis: int | None = None,
    out: object = None,
    *,
    keepdims: bool = False,
) -> Operand:
    """`np.argmin` or `np.argmax`. `test` says whether an item beats the best so far."""
    array = as_array(a)
    rehearsed(np.argmin, array, known(axis))
    axes = axes_of(axis if array.ndim else (), array.ndim)
    message = "attempt to get argmin or argmax of an empty sequence"
    trace().require(array.transposed(axes).size > 0, ValueError, message)

    def one(whole: Array) -> Number:
        (part,) = visiting.simplified(whole)
        best, place = visiting.variable(part.get(), part.dtype), visiting.variable(0, INT)
        numbered = arrays.dense(part.memory, part.shape)  # Its offsets are the flat indices.

        def take(item: Number, index: Shape) -> None:
            wins = apply(test, item, best.get())
            best.put((), pick(wins, item, best.get()))
            place.put((), pick(wins, convert(numbered.place(index), INT), place.get()))

        return _unless_nan(part, take, place, numbered.place)  # As in NumPy, the first NaN wins.

    return into(out, _along(array, axes, keepdims, INT, one, list(range(array.ndim))))


intrinsic(np.sum)(functools.partial(_total, np.add))
intrinsic(np.prod)(functools.partial(_total, np.multiply))
intrinsic(np.min, np.amin)(functools.partial(_extreme, np.minimum))
intrinsic(np.max, np.amax)(functools.partial(_extreme, np.maximum))
intrinsic(np.nanmin)(functools.partial(_extreme, np.fmin))
intrinsic(np.nanmax)(functools.partial(_extreme, np.fmax))
intrinsic(np.any)(functools.partial(_extreme, np.logical_or))
intrinsic(np.all)(functools.partial(_extreme, np.logical_and))
intrinsic(np.argmin)(functools.partial(_arg_extreme, np.less))
intrinsic(np.argmax)(functools.partial(_arg_extreme, np.greater))


@overload(np.count_nonzero)
def _count_nonzero(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Any:
    count = np.sum(np.asarray(a, BOOL), axis, keepdims=keepdims)
    return count.item() if _COUNT_IS_PYTHONS and axis is None and not keepdims else count


@overload(np.ptp)
def _ptp(a: ArrayLike, axis: Axis = None, out: Any = None, keepdims: bool = False) -> ArrayOrScalar:
    return into(out, np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims))


@overload(np.nansum)
def _nansum(a: ArrayLike, *args: Any, **options: Any) -> ArrayOrScalar:
    return np.sum(np.where(np.isnan(a), False, a), *args, **options)


def accumulate(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The overload of `ufunc.accumulate`."""
    array = np.asarray(array)
    result = array.astype(rehearsed(ufunc.accumulate, array, axis, dtype))
    rows = np.moveaxis(result, 0 if axis is None else axis, 0)
    for index in range(1, len(rows)):
        rows[index] = ufunc(rows[index - 1], rows[index])
    return into(out, result)


def _running(ufunc: np.ufunc, a: ArrayLike, axis: int | None, dtype: Any, out: Any) -> np.ndarray:
    return accumulate(ufunc, *array_and_axis(np.atleast_1d(a), axis), dtype, out)


overload(np.cumsum)(
    lambda a, axis=None, dtype=None, out=None: _running(np.add, a, axis, dtype, out)
)
overload(np.cumprod)(
    lambda a, axis=None, dtype=None, out=None: _running(np.multiply, a, axis, dtype, out)
)


def _slab(a: np.ndarray, axis: int, start: int | None, stop: int | None) -> np.ndarray:
    """A slice along one axis."""
    key: tuple[slice, ...] = (*[slice(None)] * axis, slice(start, stop))
    return a[key]


@overload(np.diff)
def _diff(
    a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> np.ndarray:
    if n == 0:
        return a
    if n < 0 or not np.ndim(a):
        raise ValueError("diff needs an order that is not negative, and at least one dimension")
    a, axis = array_and_axis(a, axis)
    edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    if prepend is not None or append is not None:
        parts = [
            x if np.ndim(x) else np.full(edge, x) for x in (prepend, a, append) if x is not None
        ]
        a = layout.ordered_like(np.concatenate(parts, axis), a, prepend, append)
    for _ in range(n):
        later, earlier = _slab(a, axis, 1, None), _slab(a, axis, None, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@overload(np.apply_along_axis, folds=False)
def _apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> np.ndarray:
    """The first result gives the dtype of all."""
    arr, axis = array_and_axis(arr, axis)
    rows = np.moveaxis(arr, axis, -1)
    if 0 in rows.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    found = [func1d(rows[index], *args, **kwargs) for index in np.ndindex(rows.shape[:-1])]
    results = np.array(found).astype(np.asarray(found[0]).dtype)
    inner = results.ndim - 1
    results = results.reshape((*rows.shape[:-1], *results.shape[1:]))
    moved = np.moveaxis(results, tuple(range(-inner, 0)), tuple(range(axis, axis + inner)))
    return layout.in_open_order(moved) if inner > 1 else moved


@overload(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Axis = None) -> np.ndarray | tuple[np.ndarray, ...]:
    f = np.asarray(f)
    f, axes = f.astype(float) if f.dtype.kind in "iu" else f, axes_of(axis, f.ndim)
    steps = (varargs or (1.0,)) * len(axes) if len(varargs) < 2 else varargs
    if len(steps) != len(axes) or any([np.ndim(step) for step in varargs]):  # noqa: C419
        raise Unsupported("gradient takes one number as the spacing, or one for each axis")
    slopes = [_slopes(f, place, step) for place, step in zip(axes, steps, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: np.ndarray, axis: int, step: float) -> np.ndarray:
    if f.shape[axis] < 2:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    result = np.empty_like(f)
    rows, slopes = np.moveaxis(f, axis, 0), np.moveaxis(result, axis, 0)
    slopes[1:-1] = (rows[2:] - rows[:-2]) / (2.0 * step)
    slopes[0], slopes[-1] = (rows[1] - rows[0]) / step, (rows[-1] - rows[-2]) / step
    return result


@overload(np.trapezoid)
def _trapezoid(y: ArrayLike, x: Any = None, dx: Any = 1.0, axis: int = -1) -> ArrayOrScalar:
    y, place = array_and_axis(y, axis)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x).reshape([-1 if n == place else 1 for n in range(y.ndim)])
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return np.sum(dx * (_slab(y, place, 1, None) + _slab(y, place, None, -1)) / 2.0, axis)
