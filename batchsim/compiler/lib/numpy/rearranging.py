"""Functions that copy an array's items to new places: rolling, taking, repeating and padding."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import indexing
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Operand
from batchsim.compiler.lib.numpy.construction import array_and_axis, as_array
from batchsim.compiler.lib.numpy.joining import concatenate
from batchsim.compiler.lib.numpy.views import reshape
from batchsim.compiler.lib.registry import intrinsic, overload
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
    numbers = np.arange(1, array.size + 1).reshape(array.shape)  # 0 stands for a zero.
    padded = concatenate((array.dtype.type(0), reshape(array, -1)), None)
    return indexing.get(padded, np.array(function(numbers, *args, **keywords)))


@overload(np.roll)
def _roll(a: ArrayLike, shift: Any, axis: Any = None) -> np.ndarray:
    a = np.asarray(a)
    if axis is None:
        return np.roll(a.ravel(), np.sum(shift), 0).reshape(a.shape)
    if np.ndim(axis) or np.ndim(shift):
        for n in range(max(np.size(axis), np.size(shift))):
            one_shift = shift[n] if np.ndim(shift) else shift
            a = np.roll(a, one_shift, axis[n] if np.ndim(axis) else axis)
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
def is_known(number: object) -> bool:
    """Whether a number is a constant. With it an overload can choose its code while compiling."""
    return is_static(number)


@overload(np.take)
def _take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise"
) -> ArrayOrScalar:
    a, axis = array_and_axis(a, axis)
    if mode == "wrap":
        indices = np.mod(indices, a.shape[axis])
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError("mode must be one of 'clip', 'raise' or 'wrap'")
    leading = (slice(None),) * (axis % a.ndim)
    key: tuple[slice | np.ndarray, ...] = (*leading, np.asarray(indices, np.intp))
    return a[key].copy()


def _on_axis(items: ArrayLike, axis: int, ndim: int) -> np.ndarray:
    """A vector, reshaped to lie along one of `ndim` axes."""
    return np.reshape(items, [-1 if n == axis else 1 for n in range(ndim)])


def _along_axis(a: np.ndarray, indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    """The subscript that takes `indices` along `axis`, and every index along the other axes."""
    return tuple(
        [
            indices if n == axis % a.ndim else _on_axis(np.arange(a.shape[n]), n, a.ndim)
            for n in range(a.ndim)
        ]
    )


@overload(np.take_along_axis)
def _take_along_axis(arr: np.ndarray, indices: np.ndarray, axis: int = -1) -> np.ndarray:
    return arr[_along_axis(arr, indices, axis)]


@overload(np.put_along_axis, folds=False)
def _put_along_axis(arr: np.ndarray, indices: np.ndarray, values: ArrayLike, axis: int) -> None:
    arr[_along_axis(arr, indices, axis)] = values


@overload(np.repeat)
def _repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> np.ndarray:
    a, axis = array_and_axis(a, axis)
    counts = np.broadcast_to(repeats, a.shape[axis])
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values")
    return np.take(a, np.searchsorted(np.cumsum(counts), np.arange(np.sum(counts)), "right"), axis)


@overload(np.tile)
def _tile(A: ArrayLike, reps: Any) -> np.ndarray:
    counts = tuple(reps) if np.ndim(reps) else (reps,)
    result = np.array(A, ndmin=len(counts))
    for axis in range(-len(counts), 0):
        result = np.take(result, np.arange(result.shape[axis] * counts[axis]), axis, mode="wrap")
    return result


@overload(np.choose)
def _choose(a: ArrayLike, choices: Sequence[ArrayLike]) -> ArrayOrScalar:
    index, *options = np.broadcast_arrays(a, *choices)
    if np.any((index < 0) | (index >= len(options))):
        raise ValueError("invalid entry in choice array")
    return np.take_along_axis(np.stack(options), index[None].astype(np.intp), 0)[0]


@overload(np.delete)
def _delete(arr: ArrayLike, obj: int | slice | np.ndarray, axis: int | None = None) -> np.ndarray:
    arr, axis = array_and_axis(arr, axis)
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        kept = np.arange(arr.shape[axis] - 1)
        return np.take(arr, kept + (kept >= np.arange(arr.shape[axis])[obj]), axis)
    keeps = np.ones(arr.shape[axis], bool)
    keeps[obj] = False
    return np.take(arr, np.flatnonzero(keeps), axis)


@overload(np.insert)
def _insert(arr: ArrayLike, obj: int, values: ArrayLike, axis: int | None = None) -> np.ndarray:
    arr, axis = array_and_axis(arr, axis)
    rows, new = np.moveaxis(arr, axis, 0), np.array(values, arr.dtype, ndmin=arr.ndim)
    if not -len(rows) <= obj <= len(rows):
        raise IndexError(f"index {obj} is out of bounds for axis {axis} with size {len(rows)}")
    result = np.empty((len(rows) + len(new), *rows.shape[1:]), arr.dtype)
    at = range(len(rows) + 1)[obj + len(rows) if obj < 0 else obj]
    result[:at], result[at : at + len(new)], result[at + len(new) :] = rows[:at], new, rows[at:]
    return np.moveaxis(result, 0, axis)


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
        raise Unsupported("rules can pad with one constant, or by edge, wrap, reflect or symmetric")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if np.any(widths < 0):
        raise ValueError("index can't contain negative values")
    sizes = [(int(widths[n, 0]), array.shape[n], int(widths[n, 1])) for n in range(array.ndim)]
    result = np.full([sum(size) for size in sizes], constant_values, array.dtype)
    result[tuple([slice(before, before + size) for before, size, _ in sizes])] = array
    return result


@overload(np.diag)
def _diag(v: ArrayLike, k: int = 0) -> np.ndarray:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    (size,) = v.shape
    result = np.zeros((size + abs(k), size + abs(k)), v.dtype)
    for n in range(size):
        result[n + max(-k, 0), n + max(k, 0)] = v[n]
    return result


@overload(np.fill_diagonal, folds=False)
def _fill_diagonal(a: np.ndarray, val: ArrayLike) -> None:
    values = np.ravel(val).astype(a.dtype) if np.ndim(val) else (val,)
    for n in range(min(a.shape)):
        a[(n,) * a.ndim] = values[n % len(values)]


@overload(np.unravel_index)
def _unravel_index(indices: int | np.ndarray, shape: Sequence[int]) -> tuple[ArrayOrScalar, ...]:
    rest = np.asarray(indices) + np.int64(0)
    found: tuple[np.ndarray, ...] = ()
    if np.any((rest < 0) | (rest >= math.prod(shape))):
        raise ValueError(f"index {indices} is out of bounds for array with size {math.prod(shape)}")
    for length in shape[:0:-1]:
        rest, found = rest // length, (rest % length, *found)
    return rest, *found


@overload(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Sequence[ArrayLike], dims: Sequence[int]) -> ArrayOrScalar:
    total = np.int64(0)
    for index, length in zip(multi_index, dims, strict=True):
        if np.any(np.less(index, 0) | np.greater_equal(index, length)):
            raise ValueError("invalid entry in coordinates array")
        total = total * length + np.asarray(index)
    return total


@overload(np.ix_)
def _ix(*xs: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple([_on_axis(_as_indices(x), axis, len(xs)) for axis, x in enumerate(xs)])


def _as_indices(x: np.ndarray) -> np.ndarray:
    return np.flatnonzero(x) if np.asarray(x).dtype == bool else x


overload(np.fliplr)(lambda m: np.flip(m, 1))
overload(np.flipud)(lambda m: np.flip(m, 0))
overload(np.flatnonzero)(lambda a: np.nonzero(np.ravel(a))[0])
overload(np.compress)(lambda condition, a, axis=None: np.take(a, np.flatnonzero(condition), axis))
overload(np.extract)(lambda condition, arr: np.take(arr, np.flatnonzero(condition)))
