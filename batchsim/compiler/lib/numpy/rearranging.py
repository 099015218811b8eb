"""Functions that copy an array's items to new places: rolling, taking, repeating and padding."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import indexing, layout
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Operand
from batchsim.compiler.lib.numpy.construction import (
    array_and_axis,
    as_array,
    axes_of,
    into,
    is_known,
    to_store,
)
from batchsim.compiler.lib.numpy.joining import concatenate
from batchsim.compiler.lib.numpy.views import reshape
from batchsim.compiler.lib.registry import overload
from batchsim.compiler.values.arrays import is_static
from batchsim.compiler.values.base import Varies

# A call of one of these tries `rearranged` before any overload.
REARRANGING = (np.tile, np.resize, np.tril, np.triu, np.diagflat, np.delete, np.pad, np.repeat)
_COPYING_PAD_MODES = {"edge", "wrap", "reflect", "symmetric"}


def rearranged(
    function: Callable[..., np.ndarray], a: object, *args: object, **keywords: object
) -> Operand:
    """Let NumPy rearrange the items' numbers while compiling, then gather `a` by the result.

    Raises Varies unless the shape and the other arguments are constants, and the result holds only
    items of `a` and zeros.
    """
    array, (args, keywords) = as_array(a), folding.settled((args, keywords))
    modes = {x for x in (*args, *keywords.values()) if isinstance(x, str)}
    if not is_static(*array.shape) or modes - _COPYING_PAD_MODES or "constant_values" in keywords:
        raise Varies
    if keywords.get("reflect_type", "even") != "even" or any(
        map(callable, (*args, *keywords.values()))
    ):
        raise Varies
    numbers = np.arange(1, array.size + 1).reshape(array.shape)  # 0 stands for a zero.
    padded = concatenate((array.dtype.type(0), reshape(array, -1)), None)
    places = np.array(function(numbers, *args, **keywords))
    result = indexing.get(padded, (np.array(places, order="C"), ...))
    return layout.ordered_like(result, array, places)


@overload(np.roll)
def _roll(a: ArrayLike, shift: Any, axis: Any = None) -> np.ndarray:
    a = np.asarray(a)
    if axis is None:
        return np.roll(a.ravel(), shift, 0).reshape(a.shape)
    axes, shifts = axes_of(axis, a.ndim, True), np.atleast_1d(shift)
    if shifts.ndim > 1 or (len(shifts) != len(axes) and 1 not in (len(shifts), len(axes))):
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences of one length")
    result = a if len(axes) and len(shifts) else np.copy(a)
    for n in range(len(shifts) if len(axes) == 1 else len(axes)):
        result = _rolled(result, shifts[n if len(shifts) > 1 else 0], axes[n % len(axes)])
    return result


def _rolled(a: np.ndarray, shift: int, axis: int) -> np.ndarray:
    result = np.empty_like(a)
    rows, source = np.moveaxis(result, axis, 0), np.moveaxis(a, axis, 0)
    cut = int(shift) % max(len(rows), 1)
    if is_known(cut):
        rows[cut:], rows[:cut] = source[: len(rows) - cut], source[len(rows) - cut :]
    else:
        for index in range(len(rows)):
            rows[index] = source[index - cut]
    return result


def _as_places(indices: ArrayLike, size: int, mode: str) -> np.ndarray:
    """Indices into `size` items, as `take` and `put` read them."""
    if isinstance(indices, np.ndarray) and indices.dtype.kind == "f":
        raise TypeError("indices must be integers")
    places = np.asarray(indices).astype(np.intp)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("mode must be one of 'clip', 'raise' or 'wrap'")
    if mode == "raise":
        return places
    return np.asarray(np.mod(places, size) if mode == "wrap" else np.clip(places, 0, size - 1))


@overload(np.take)
def _take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> ArrayOrScalar:
    a, axis = array_and_axis(np.atleast_1d(a), axis)
    places = _as_places(indices, a.shape[axis], mode)
    if 0 in a.shape[:axis]:  # NumPy then looks at no index.
        places = np.zeros_like(places)
    key: tuple[Any, ...] = (*[slice(None)] * axis, places)
    return into(out, layout.ordered_like(a[key]))


@overload(np.put, folds=False)
def _put(a: np.ndarray, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    if isinstance(ind, np.ndarray) and not np.can_cast(ind.dtype, np.intp):
        raise TypeError("put needs integers that fit int64")
    places = _as_places(ind, a.size, mode)
    if places.size and not a.size:
        raise IndexError("cannot replace elements of an empty array")
    a.flat[np.ravel(places)] = v


@overload(np.putmask, folds=False)
def _putmask(a: np.ndarray, /, mask: ArrayLike, values: ArrayLike) -> None:
    if np.size(mask) != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, a.dtype):
        raise TypeError(f"putmask cannot safely cast {values.dtype} to {a.dtype}")
    items = (
        np.asarray(values).astype(a.dtype)
        if isinstance(values, np.generic)
        else np.asarray(values, a.dtype)
    )
    if items.size:
        repeated = np.take(items, np.arange(a.size), mode="wrap").reshape(a.shape)
        a[...] = np.where(np.reshape(mask, a.shape), repeated, a)


def _on_axis(items: ArrayLike, axis: int, ndim: int) -> np.ndarray:
    """A vector, reshaped to lie along one of `ndim` axes."""
    return np.reshape(items, [-1 if n == axis else 1 for n in range(ndim)])


def _along_axis(a: np.ndarray, indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    """The subscript that takes `indices` along `axis`, and every index along the other axes."""
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        [
            indices if n == axis else _on_axis(np.arange(a.shape[n]), n, a.ndim)
            for n in range(a.ndim)
        ]
    )


@overload(np.take_along_axis)
def _take_along_axis(arr: np.ndarray, indices: np.ndarray, axis: int | None = -1) -> np.ndarray:
    arr, axis = array_and_axis(arr, axis)
    return layout.ordered_like(arr[_along_axis(arr, indices, axis)], indices)


@overload(np.put_along_axis, folds=False)
def _put_along_axis(arr: np.ndarray, indices: np.ndarray, values: ArrayLike, axis: int) -> None:
    if axis is None:
        raise Unsupported("put_along_axis needs an axis")
    arr[_along_axis(arr, indices, array_and_axis(arr, axis)[1])] = values


@overload(np.repeat)
def _repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> np.ndarray:
    a, axis = array_and_axis(np.atleast_1d(a), axis)
    if isinstance(repeats, np.ndarray) and not np.can_cast(repeats.dtype, np.intp):
        raise TypeError("repeats must be integers that fit int64")
    counts = np.asarray(repeats).astype(np.intp)
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values")
    counts = np.broadcast_to(counts, a.shape[axis])
    return np.take(a, np.searchsorted(np.cumsum(counts), np.arange(np.sum(counts)), "right"), axis)


@overload(np.tile)
def _tile(A: ArrayLike, reps: Any) -> np.ndarray:
    counts = tuple(reps) if np.ndim(reps) else (reps,)
    result = np.array(A, ndmin=len(counts))
    for axis in range(-len(counts), 0):
        if counts[axis] < 0:
            raise ValueError("negative dimensions are not allowed")
        result = np.take(result, np.arange(result.shape[axis] * counts[axis]), axis, mode="wrap")
    return layout.ordered_like(result, A)


@overload(np.choose)
def _choose(a: ArrayLike, choices: Any, out: Any = None, mode: str = "raise") -> ArrayOrScalar:
    if not np.can_cast(np.asarray(a).dtype, np.intp):
        raise TypeError("choose needs integers that fit int64")
    dtype = np.result_type(*[x if np.isscalar(x) else np.asarray(x) for x in choices])
    index, *options = np.broadcast_arrays(_as_places(a, len(choices), mode), *choices)
    if np.any((index < 0) | (index >= len(options))):
        raise ValueError("invalid entry in choice array")
    stacked = np.stack([option.astype(dtype) for option in options])
    return into(out, layout.ordered_like(np.take_along_axis(stacked, index[None], 0)[0]))


@overload(np.delete)
def _delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> np.ndarray:
    arr, axis = array_and_axis(arr, axis)
    size = arr.shape[axis]
    is_mask = not isinstance(obj, slice) and np.size(obj) and np.asarray(obj).dtype == bool
    if is_mask and np.shape(obj) != (size,):
        raise ValueError(
            "a boolean array for delete must have one dimension, and the axis's length"
        )
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        gone, kept = np.arange(size)[obj], np.arange(size - 1)
        return layout.ordered_like(np.take(arr, kept + (kept >= gone), axis), arr)
    keeps = np.ones(size, bool)
    keeps[obj if isinstance(obj, slice) else (obj,)] = False
    result = np.take(arr, np.flatnonzero(keeps), axis)
    return layout.in_open_order(result) if axis else layout.ordered_like(result, arr)


@overload(np.insert)
def _insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> np.ndarray:
    arr, axis = array_and_axis(arr, axis)
    if isinstance(obj, slice) or np.ndim(obj) or np.asarray(obj).dtype.kind not in "iu":
        raise Unsupported("compiled code can insert at one index")
    rows, at = np.moveaxis(arr, axis, 0), int(obj)
    if not -len(rows) <= at <= len(rows):
        raise IndexError(f"index {at} is out of bounds for axis {axis} with size {len(rows)}")
    new, at = np.array(values, arr.dtype, ndmin=arr.ndim), at + len(rows) if at < 0 else at
    result = np.empty((len(rows) + len(new), *rows.shape[1:]), arr.dtype)
    result[:at], result[at : at + len(new)], result[at + len(new) :] = rows[:at], new, rows[at:]
    return layout.ordered_like(np.moveaxis(result, 0, axis), arr)


@overload(np.pad)
def _pad(
    array: ArrayLike,
    pad_width: ArrayLike,
    mode: str = "constant",
    *,
    constant_values: ArrayLike = 0,
) -> np.ndarray:
    array = np.asarray(array)
    if mode != "constant" or np.ndim(constant_values):
        raise Unsupported(
            "compiled code can pad with one constant, or by edge, wrap, reflect or symmetric"
        )
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if np.any(widths < 0):
        raise ValueError("index can't contain negative values")
    sizes = [(int(widths[n, 0]), array.shape[n], int(widths[n, 1])) for n in range(array.ndim)]
    result = np.empty([sum(size) for size in sizes], array.dtype)
    result[...] = np.asarray(constant_values)[()]
    result[tuple([slice(before, before + size) for before, size, _ in sizes])] = array
    return layout.ordered_like(result, array)


@overload(np.diag)
def _diag(v: ArrayLike, k: int = 0) -> np.ndarray:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    result = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    for n in range(len(v)):
        result[n + max(-k, 0), n + max(k, 0)] = v[n]
    return result


@overload(np.fill_diagonal, folds=False)
def _fill_diagonal(a: np.ndarray, val: ArrayLike, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and min(a.shape) != max(a.shape)):
        raise ValueError("the array must have two dimensions, or more of equal length")
    if wrap and a.ndim == 2:
        a.flat[:: a.shape[1] + 1] = val
        return
    values: Any = to_store(val, a).ravel() if np.ndim(val) else (val,)
    for n in range(min(a.shape) if len(values) else 0):
        a[(n,) * a.ndim] = values[n % len(values), ...] if np.ndim(val) else val


def _coordinates(indices: ArrayLike) -> np.ndarray:
    if np.asarray(indices).dtype.kind == "f":
        raise TypeError("only int indices permitted")
    return np.asarray(indices).astype(np.intp)


def _inward(items: Any, order: str) -> tuple[Any, ...]:
    """One number or several, from the outermost axis to the innermost."""
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    found = tuple(items) if isinstance(items, tuple | list) or np.ndim(items) else (items,)
    return found if order == "C" else found[::-1]


@overload(np.unravel_index)
def _unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[ArrayOrScalar, ...]:
    rest, lengths = _coordinates(indices) + 0, [int(n) for n in _inward(shape, order)]
    if np.any((rest < 0) | (rest >= math.prod(lengths))):
        raise ValueError(f"index {indices} is out of bounds for size {math.prod(lengths)}")
    found: tuple[np.ndarray, ...] = ()
    for length in lengths[:0:-1]:
        rest, found = rest // length, (rest % length, *found)
    # NumPy gives columns of one array.
    return _inward([layout.in_open_order(x) for x in (rest, *found)[: len(lengths)]], order)


@overload(np.ravel_multi_index)
def _ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: Any, mode: str = "raise", order: str = "C"
) -> ArrayOrScalar:
    if not isinstance(mode, str):
        raise Unsupported("ravel_multi_index takes one mode for all axes")
    total: Any = np.int64(0)
    for given, length in zip(_inward(multi_index, order), _inward(dims, order), strict=True):
        index = _as_places(_coordinates(given), int(length), mode)
        if np.any((index < 0) | (index >= length)):
            raise ValueError("invalid entry in coordinates array")
        total = total * int(length) + index
    return total


@overload(np.ix_)
def _ix(*xs: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple([_on_axis(_as_indices(x), axis, len(xs)) for axis, x in enumerate(xs)])


def _as_indices(x: ArrayLike) -> np.ndarray:
    if np.ndim(x) != 1:
        raise ValueError("Cross index must be 1 dimensional")
    if not isinstance(x, np.ndarray) and is_known(np.size(x)) and not np.size(x):
        return np.zeros(0, np.intp)
    return np.flatnonzero(x) if np.asarray(x).dtype == bool else np.asarray(x)


@overload(np.compress)
def _compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis, out)


overload(np.fliplr)(lambda m: np.flip(m, 1))
overload(np.flipud)(lambda m: np.flip(m, 0))
overload(np.flatnonzero)(lambda a: np.nonzero(np.ravel(a))[0])
overload(np.extract)(lambda condition, arr: np.take(arr, np.flatnonzero(condition)))
