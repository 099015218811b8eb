"""Functions that copy an array's items to new places: rolling, taking, repeating and padding."""

import math
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import indexing
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.numpy.joining import concatenate
from batchsim.compiler.lib.numpy.views import reshape
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values.arrays import is_static
from batchsim.compiler.values.base import Varies

# Of these, NumPy is asked where each item goes. The first argument alone may vary.
REARRANGING = (np.tile, np.resize, np.tril, np.triu, np.diagflat, np.delete, np.pad, np.repeat)


def rearranged(function: Any, a: Any, *args: Any, **keywords: Any) -> Any:
    """Raises Varies where the result is not just `a`'s items and zeros in known places."""
    array, (args, keywords) = as_array(a), folding.settled((args, keywords))
    modes = {*(x for x in (*args, *keywords.values()) if isinstance(x, str))} - {
        "edge",
        "wrap",
        "reflect",
        "symmetric",
    }
    if not is_static(*array.shape) or modes or "constant_values" in keywords:
        raise Varies
    numbers = np.arange(1, array.size + 1).reshape(array.shape)
    padded = concatenate((array.dtype.type(0), reshape(array, -1)), None)
    result = indexing.get(padded, np.array(function(numbers, *args, **keywords)))
    return result


@overload(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return np.roll(a.ravel(), np.sum(shift), 0).reshape(a.shape)
    if np.ndim(axis) or np.ndim(shift):
        for n in range(max(np.size(axis), np.size(shift))):
            a = np.roll(
                a, shift[n] if np.ndim(shift) else shift, axis[n] if np.ndim(axis) else axis
            )
        return a
    result = np.empty_like(a)
    rows, source = np.moveaxis(result, axis, 0), np.moveaxis(a, axis, 0)
    cut = int(shift) % max(len(rows), 1)
    if is_known(cut):
        rows[cut:], rows[:cut] = source[: len(rows) - cut], source[len(rows) - cut :]
    else:
        for index in range(len(rows)):
            rows[index] = source[index - cut]
    return result


@intrinsic()
def is_known(number: Any) -> bool:
    """Whether a number is a constant."""
    return is_static(number)


@overload(np.take)
def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a, axis = (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)
    if mode != "raise":
        indices = (
            np.mod(indices, a.shape[axis])
            if mode == "wrap"
            else np.clip(indices, 0, a.shape[axis] - 1)
        )
    return a[(*[slice(None)] * (axis % a.ndim), np.asarray(indices, np.intp))].copy()


def _along_axis(a: Any, indices: Any, axis: int) -> Any:
    def plain(own: int) -> Any:
        return np.arange(a.shape[own]).reshape([-1 if n == own else 1 for n in range(a.ndim)])

    return tuple([indices if n == axis % a.ndim else plain(n) for n in range(a.ndim)])


@overload(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    return arr[_along_axis(arr, indices, axis)]


@overload(np.put_along_axis, folds=False)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr[_along_axis(arr, indices, axis)] = values


@overload(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, axis = (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)
    counts = np.broadcast_to(repeats, a.shape[axis])
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values")
    return np.take(a, np.searchsorted(np.cumsum(counts), np.arange(np.sum(counts)), "right"), axis)


@overload(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    counts = tuple(reps) if np.ndim(reps) else (reps,)
    result = np.array(A, ndmin=len(counts))
    for axis in range(-len(counts), 0):
        result = np.take(result, np.arange(result.shape[axis] * counts[axis]), axis, mode="wrap")
    return result


@overload(np.choose)
def _choose(a: Any, choices: Any) -> Any:
    index, *options = np.broadcast_arrays(a, *choices)
    if np.any((index < 0) | (index >= len(options))):
        raise ValueError("invalid entry in choice array")
    return np.take_along_axis(np.stack(options), index[None].astype(np.intp), 0)[0]


@overload(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        kept = np.arange(arr.shape[axis] - 1)
        return np.take(arr, kept + (kept >= np.arange(arr.shape[axis])[obj]), axis)
    keeps = np.ones(arr.shape[axis], bool)
    keeps[obj] = False
    return np.take(arr, np.flatnonzero(keeps), axis)


@overload(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, axis = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    rows, new = np.moveaxis(arr, axis, 0), np.array(values, arr.dtype, ndmin=arr.ndim)
    if not -len(rows) <= obj <= len(rows):
        raise IndexError(f"index {obj} is out of bounds for axis {axis} with size {len(rows)}")
    result = np.empty((len(rows) + len(new), *rows.shape[1:]), arr.dtype)
    at = range(len(rows) + 1)[obj + len(rows) if obj < 0 else obj]
    result[:at], result[at : at + len(new)], result[at + len(new) :] = rows[:at], new, rows[at:]
    return np.moveaxis(result, 0, axis)


@overload(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    array = np.asarray(array)
    if mode != "constant" or np.ndim(constant_values):
        raise Unsupported("rules can pad with one constant, or by edge, wrap, reflect or symmetric")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if np.any(widths < 0):
        raise ValueError("index can't contain negative values")
    sizes = [(int(widths[n, 0]), array.shape[n], int(widths[n, 1])) for n in range(array.ndim)]
    result = np.full([sum(size) for size in sizes], constant_values, array.dtype)
    result[tuple([slice(before, before + size) for before, size, _ in sizes])] = array
    return result


@overload(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    (size,) = v.shape
    result = np.zeros((size + abs(k), size + abs(k)), v.dtype)
    for n in range(size):
        result[n + max(-k, 0), n + max(k, 0)] = v[n]
    return result


@overload(np.fill_diagonal, folds=False)
def _fill_diagonal(a: Any, val: Any) -> None:
    values = np.ravel(val).astype(a.dtype)
    for n in range(min(a.shape)):
        a[(n,) * a.ndim] = values[n % len(values)]


@overload(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> Any:
    rest, found = np.asarray(indices) + np.int64(0), ()
    if np.any((rest < 0) | (rest >= math.prod(shape))):
        raise ValueError(f"index {indices} is out of bounds for array with size {math.prod(shape)}")
    for length in shape[:0:-1]:
        rest, found = rest // length, (rest % length, *found)  # type: ignore[assignment]
    return rest, *found


@overload(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    total = np.int64(0)
    for index, length in zip(multi_index, dims, strict=True):
        if np.any(np.less(index, 0) | np.greater_equal(index, length)):
            raise ValueError("invalid entry in coordinates array")
        total = total * length + np.asarray(index)
    return total


overload(np.fliplr)(lambda m: np.flip(m, 1))
overload(np.flipud)(lambda m: np.flip(m, 0))
overload(np.flatnonzero)(lambda a: np.nonzero(np.ravel(a))[0])
overload(np.ix_)(
    lambda *xs: tuple(
        [
            np.reshape(
                np.flatnonzero(x) if np.asarray(x).dtype == bool else x,
                [-1 if n == k else 1 for n in range(len(xs))],
            )
            for k, x in enumerate(xs)
        ]
    )
)
overload(np.compress)(lambda condition, a, axis=None: np.take(a, np.flatnonzero(condition), axis))
overload(np.extract)(lambda condition, arr: np.take(arr, np.flatnonzero(condition)))
