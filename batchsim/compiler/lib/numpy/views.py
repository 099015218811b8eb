"""Functions that give another view of an array's items."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy import indexing, layout
from batchsim.compiler.lib.numpy.aliases import Axis, Shape
from batchsim.compiler.lib.numpy.construction import as_array, axes_of, known, rehearsed, shape_from
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import both, equal, larger, negate
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import (
    FLOAT,
    NUMBERS,
    Flag,
    Size,
    convert,
    is_weak,
    pick,
    weak,
)


def _keeps_scalars(function: Callable[..., Array]) -> Callable[..., Any]:
    """NumPy leaves these to the argument's method, and that of a number gives a number."""

    @functools.wraps(function)
    def call(a: object, /, *args: object, **keywords: object) -> Any:
        result = function(a, *args, **keywords)
        is_scalar = isinstance(a, NUMBERS) and not is_weak(a)
        return result.get() if is_scalar and not result.ndim else result

    return call


@intrinsic(np.reshape)
@_keeps_scalars
def reshape(a: object, /, shape: object, order: str = "C", *, copy: bool | None = None) -> Array:
    array = as_array(a)
    lengths = _new_lengths(array, shape_from(shape))
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if layout.letter(order, array) == "F":
        return layout.turned(reshape(layout.turned(array), tuple(lengths[::-1]), copy=copy))
    if copy:
        return layout.flat_copy(array, lengths)
    (flat,) = visiting.simplified(array)
    is_view: Flag = True
    if len(lengths) == array.ndim and all(map(is_same, lengths, array.shape)):
        return replace(array)
    strides = _reshaped_strides(array, lengths)
    if strides is not None and sum(not is_same(n, 1) for n in array.shape) < 2:
        return replace(array, shape=tuple(lengths), strides=strides)
    if copy is False and (strides is None or layout.is_open(array)):
        raise Unsupported("with copy=False, the result must be known to be a view")
    copied = layout.flat_copy
    if strides is None and is_static(*lengths, *flat.shape, *flat.strides):
        is_view = flat.size == 0
    elif strides is None:
        step = flat.strides[0]
        for length, stride in zip(flat.shape[1:], flat.strides[1:], strict=True):
            step = pick(equal(length, 1), step, stride)
        is_view = layout.is_evenly_spaced(flat, step)
        strides = tuple(stride * step for stride in arrays.dense(array.memory, lengths).strides)
        copied = layout.flat_copy if len(lengths) == 1 else layout.doubtful_copy
    view = replace(array, shape=tuple(lengths), strides=strides or (0,) * len(lengths))
    return layout.view_or_copy(array, lengths, is_view, lambda: view, copied)


def _new_lengths(array: Array, given: Shape) -> list[Any]:
    """The lengths for `reshape`, where one that is negative stands for the rest."""
    now, lengths = trace(), list[Any](given)
    message = "cannot reshape array of size ", array.size, " into shape ", given
    if len(given) == 1 and (is_same(given[0], -1) or is_same(given[0], array.size)):
        return [array.size]
    if any(is_static(length) and length < 0 for length in given):
        now.require(sum(length < 0 for length in given) <= 1, ValueError, *message)
        are_unknown = [is_static(length) and length < 0 for length in given]
    elif _may_be_negative(array, given):
        now.require(sum(length < 0 for length in given) <= 1, ValueError, *message)
        are_unknown = [length < 0 for length in given]
    else:
        are_unknown = [False] * len(given)
    if any(flag is not False for flag in are_unknown):
        factors = [pick(flag, 1, n) for flag, n in zip(are_unknown, given, strict=True)]
        rough = math.prod(convert(length, FLOAT) for length in factors)
        now.require(negate(both(sum(are_unknown) > 0, equal(rough, 0))), ValueError, *message)
        whole = array.size // larger(convert(rough, np.dtype(int)), 1)
        lengths = [pick(flag, weak(whole), n) for flag, n in zip(are_unknown, given, strict=True)]
    rough = math.prod(convert(length, FLOAT) for length in lengths)  # Integers could wrap.
    now.require(equal(rough, convert(array.size, FLOAT)), ValueError, *message)
    return lengths


def _may_be_negative(array: Array, lengths: Shape) -> bool:
    own = (*array.shape, array.size)
    return not all(is_static(n) or any(is_same(n, other) for other in own) for n in lengths)


def _reshaped_strides(array: Array, lengths: list[Any]) -> Shape | None:
    """The strides of a view with these lengths, or None where NumPy may copy.

    It copies if a new axis would span two old ones whose items are not evenly spaced in memory.
    """
    flat = visiting.simplified(array)[0]
    if flat.ndim <= 1:
        step = flat.strides[0] if flat.ndim else 1
        return tuple(stride * step for stride in arrays.dense(array.memory, lengths).strides)
    if not is_static(*lengths, *flat.shape) or 0 in lengths:
        return None
    runs = list(zip(flat.shape, flat.strides, strict=True))  # Each is evenly spaced in memory.
    strides, covered = [], 1  # The new axes so far span `covered` items of the last run.
    for length in reversed(lengths):
        if covered == runs[-1][0] and len(runs) > 1:
            runs, covered = runs[:-1], 1
        strides.append(runs[-1][1] * covered)
        if runs[-1][0] % (covered := covered * length):
            return None
    return tuple(reversed(strides))


@intrinsic(np.ravel)
def _ravel(a: object, order: str = "C") -> Array:
    array = as_array(a)
    array = array if layout.letter(order, array) == "C" else layout.turned(array)
    view = replace(array, shape=(array.size,), strides=(1,))
    return layout.view_or_copy(array, view.shape, layout.is_contiguous(array), lambda: view)


@intrinsic(np.transpose, np.permute_dims)
@_keeps_scalars
def _transpose(a: object, /, axes: object = None) -> Array:
    array = as_array(a)
    if axes is None:
        return layout.turned(array)
    order = axes_of(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return array.transposed(order)


_AT_LEAST = (np.atleast_1d, np.atleast_2d, np.atleast_3d)


def _register_axis_mover(function: Callable[..., Any]) -> None:
    """Register an intrinsic for a function that only reorders, adds or drops axes.

    NumPy runs it on a dummy array whose axis n has length n + 2, so the result's shape shows where
    each axis went. Axes of length 1 keep that length, so that they can be dropped.
    """

    def moved(a: object, *args: object, **keywords: object) -> Array | tuple[Array, ...]:
        if function in _AT_LEAST and args:
            return tuple(moved(each) for each in (a, *args))  # type: ignore[misc]
        array = as_array(a)
        if function in _AT_LEAST and array.ndim > _AT_LEAST.index(function):
            return trace().call(np.asarray, a)
        marks = [1 if is_same(length, 1) else axis + 2 for axis, length in enumerate(array.shape)]
        args, keywords = known((args, keywords))
        axes = [mark - 2 for mark in function(np.broadcast_to(0, marks), *args, **keywords).shape]
        shape = tuple(1 if axis < 0 else array.shape[axis] for axis in axes)
        strides = tuple(0 if axis < 0 else array.strides[axis] for axis in axes)
        return replace(array, shape=shape, strides=strides)

    intrinsic(function)(moved)


for _function in (
    np.moveaxis,
    np.rollaxis,
    np.swapaxes,
    np.expand_dims,
    np.matrix_transpose,
    *_AT_LEAST,
):
    _register_axis_mover(_function)


@intrinsic(np.squeeze)
@_keeps_scalars
def _squeeze(a: object, /, axis: Axis = None) -> Array:
    array = as_array(a)
    if axis is None and not is_static(*array.shape):
        raise Unsupported("squeeze needs an axis, since the shape depends on the lane")
    rehearsed(np.squeeze, array, known(axis))
    ones = [place for place, length in enumerate(array.shape) if is_same(length, 1)]
    dropped = axes_of(axis, array.ndim) if axis is not None and array.ndim else ones
    for place in dropped:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        trace().require(equal(array.shape[place], 1), ValueError, message)
    return array.transposed([place for place in range(array.ndim) if place not in dropped])


@intrinsic(np.broadcast_to)
def _broadcast_to(array: object, shape: object, subok: bool = False) -> Array:
    source, lengths = as_array(array), shape_from(shape)
    if source.ndim > len(lengths):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    for length in lengths:
        trace().require(
            length >= 0, ValueError, "all elements of broadcast shape must be non-negative"
        )
    return replace(
        visiting.broadcast_to(source, lengths), read_only="a broadcast array is read-only"
    )


@intrinsic(np.flip)
def _flip(m: object, axis: Axis = None) -> Array:
    array = as_array(m)
    axes = axes_of(axis, array.ndim)
    return indexing.get(
        array, tuple(slice(None, None, -1 if n in axes else None) for n in range(array.ndim))
    )


@intrinsic(np.lib.stride_tricks.sliding_window_view)
def _windows(x: object, window_shape: object, axis: Axis = None) -> Array:
    array, window = as_array(x), shape_from(window_shape)
    axes = axes_of(axis, array.ndim, allows_repeats=True)
    shape = list(array.shape)
    for place, length in zip(axes, window, strict=True):
        fits = (length >= 0) & (length <= shape[place])
        trace().require(fits, ValueError, "the window does not fit the array")
        shape[place] = shape[place] - length + 1
    strides = *array.strides, *(array.strides[place] for place in axes)
    return Array(array.memory, (*shape, *window), strides, array.offset, "windows are read-only")


@intrinsic(np.diagonal)
def _diagonal(a: object, offset: Size = 0, axis1: int = 0, axis2: int = 1) -> Array:
    front = trace().call(np.moveaxis, a, (axis1, axis2), (0, 1))
    corner = indexing.get(front, (slice(larger(-offset, 0), None), slice(larger(offset, 0), None)))
    length = trace().call(min, *corner.shape[:2])
    strides = *corner.strides[2:], corner.strides[0] + corner.strides[1]
    shape = *corner.shape[2:], length
    return Array(corner.memory, shape, strides, corner.offset, "a diagonal is read-only")


@overload(np.rot90)
def _rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> np.ndarray:
    m = np.asarray(m)
    first, second = axes_of(axes, m.ndim)
    if k % 2:
        return np.swapaxes(np.flip(m, second) if k % 4 == 1 else np.flip(m, first), first, second)
    return np.flip(m, (first, second)) if k % 4 else m[:]


@overload(np.broadcast_arrays)
def _broadcast_arrays(*args: ArrayLike) -> tuple[np.ndarray, ...]:
    shape = np.broadcast_shapes(*[np.shape(x) for x in args])
    return tuple([_stretched(x, shape) for x in args])


@intrinsic()
def _stretched(a: object, shape: Shape) -> Any:
    """An array that already has the shape can still be written."""
    array = as_array(a)
    is_kept = array.ndim == len(shape) and all(map(is_same, array.shape, shape))
    return array if is_kept else _broadcast_to(array, shape)
