"""Functions that give another view of an array's items."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import indexing
from batchsim.compiler.lib.numpy.aliases import Axis, Shape
from batchsim.compiler.lib.numpy.construction import as_array, shape_from
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arithmetic import equal, larger
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import FLOAT, Size, convert


@intrinsic(np.reshape)
def reshape(a: object, shape: object) -> Array:
    array, lengths = as_array(a), list(shape_from(shape))
    message = "cannot reshape array of size ", array.size, " into shape ", tuple(lengths)
    if any(is_same(length, -1) for length in lengths):
        rest = math.prod(length for length in lengths if not is_same(length, -1))
        whole = array.size if is_same(rest, 1) else array.size // larger(rest, 1)
        lengths = [whole if is_same(length, -1) else length for length in lengths]
    if len(lengths) != 1 or not is_same(lengths[0], array.size):
        for length in lengths:
            trace().require(length >= 0, ValueError, *message)
        rough = math.prod(convert(length, FLOAT) for length in lengths)  # Integers could wrap.
        trace().require(equal(rough, convert(array.size, FLOAT)), ValueError, *message)
    if (strides := _reshaped_strides(array, lengths)) is None:
        return arrays.dense(visiting.copy(array).memory, lengths)
    return replace(array, shape=tuple(lengths), strides=strides)


def _reshaped_strides(array: Array, lengths: list[Any]) -> Shape | None:
    """The strides of a view with these lengths, or None where NumPy would copy.

    It copies if a new axis would span two old ones whose items are not evenly spaced in memory.
    """
    flat = visiting.simplified(array)[0]
    if array.ndim > 1:
        arrays.note(Use.RESHAPE, array.memory)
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
def _ravel(a: object) -> Array:
    return reshape(trace().call(np.ascontiguousarray, a), -1)


@intrinsic(np.transpose, np.permute_dims)
def _transpose(a: object, axes: object = None) -> Array:
    array = as_array(a)
    if axes is None:
        return array.transposed(range(array.ndim)[::-1])
    order = normalize_axis_tuple(shape_from(axes), array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return array.transposed(order)


def _register_axis_mover(function: Callable[..., Any]) -> None:
    """Register an intrinsic for a function that only reorders, adds or drops axes.

    NumPy runs it on a dummy array whose axis n has length n + 2, so the result's shape shows where
    each axis went. Axes of length 1 keep that length, so that they can be dropped.
    """

    def moved(a: object, *args: object, **keywords: object) -> Array:
        array = as_array(a)
        if function is np.squeeze and not is_static(*array.shape) and not (args or keywords):
            raise Unsupported("squeeze needs an axis, since the shape depends on the lane")
        marks = [1 if is_same(length, 1) else axis + 2 for axis, length in enumerate(array.shape)]
        args, keywords = folding.settled((args, keywords))
        axes = [mark - 2 for mark in function(np.broadcast_to(0, marks), *args, **keywords).shape]
        shape = tuple(1 if axis < 0 else array.shape[axis] for axis in axes)
        strides = tuple(0 if axis < 0 else array.strides[axis] for axis in axes)
        return replace(array, shape=shape, strides=strides)

    intrinsic(function)(moved)


for _function in (
    np.moveaxis,
    np.rollaxis,
    np.swapaxes,
    np.squeeze,
    np.expand_dims,
    np.matrix_transpose,
    np.atleast_1d,
    np.atleast_2d,
    np.atleast_3d,
):
    _register_axis_mover(_function)


@intrinsic(np.broadcast_to)
def _broadcast_to(array: object, shape: object) -> Array:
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
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
    return indexing.get(
        array, tuple(slice(None, None, -1 if n in axes else None) for n in range(array.ndim))
    )


@intrinsic(np.lib.stride_tricks.sliding_window_view)
def _windows(x: object, window_shape: object, axis: Axis = None) -> Array:
    array, window = as_array(x), shape_from(window_shape)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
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
    first, second = axes
    if k % 2:
        return np.swapaxes(np.flip(m, second) if k % 4 == 1 else np.flip(m, first), first, second)
    return np.flip(m, (first, second)) if k % 4 else np.asarray(m)


@overload(np.broadcast_arrays)
def _broadcast_arrays(*args: ArrayLike) -> tuple[np.ndarray, ...]:
    shape = np.broadcast_shapes(*[np.shape(x) for x in args])
    return tuple([np.broadcast_to(x, shape) for x in args])
