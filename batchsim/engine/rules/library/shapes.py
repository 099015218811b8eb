"""Functions that move an array's items about: views, joining, splitting and repeating."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from batchsim.engine.rules.library import folding, indexing
from batchsim.engine.rules.library.construction import as_array, shape_from
from batchsim.engine.rules.library.registry import native, twin
from batchsim.engine.rules.model import arrays, sequences
from batchsim.engine.rules.model.arrays import Array, is_static
from batchsim.engine.rules.model.trace import trace
from batchsim.engine.rules.model.values import is_same
from batchsim.jit.ir.arithmetic import equal, larger
from batchsim.jit.ir.numbers import Unsupported

# Of these, NumPy is asked where each item goes. The first argument alone may vary.
REARRANGING = (np.tile, np.resize, np.tril, np.triu, np.diagflat, np.delete, np.pad, np.repeat)
REARRANGING += (np.lib.stride_tricks.sliding_window_view,)  # type: ignore[assignment]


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
        raise folding.Varies
    numbers = np.arange(1, array.size + 1).reshape(array.shape)
    padded = concatenate((array.dtype.type(0), reshape(array, -1)), None)
    result = indexing.get(padded, np.array(function(numbers, *args, **keywords)))
    return result


@native(np.reshape)
def reshape(a: Any, shape: Any) -> Array:
    array, lengths = as_array(a), list(shape_from(shape))
    message = "cannot reshape array of size ", array.size, " into shape ", tuple(lengths)
    if any(is_same(length, -1) for length in lengths):
        rest = math.prod(length for length in lengths if not is_same(length, -1))
        whole = array.size if is_same(rest, 1) else array.size // larger(rest, 1)
        lengths = [whole if is_same(length, -1) else length for length in lengths]
    if len(lengths) != 1 or not is_same(lengths[0], array.size):
        for length in lengths:
            trace().require(length >= 0, ValueError, *message)
        trace().require(equal(math.prod(lengths), array.size), ValueError, *message)
    if (strides := _reshaped_strides(array, lengths)) is None:
        return arrays.dense(arrays.copy(array).memory, lengths)
    return replace(array, shape=tuple(lengths), strides=strides)


def _reshaped_strides(array: Array, lengths: list[Any]) -> tuple[Any, ...] | None:
    """Those of a view, where NumPy would give one: no new axis may span a gap."""
    flat = arrays.simplified(array)[0]
    if flat.ndim <= 1:
        step = flat.strides[0] if flat.ndim else 1
        return tuple(stride * step for stride in arrays.dense(array.memory, lengths).strides)
    if not is_static(*lengths, *flat.shape) or 0 in lengths:
        return None
    runs, strides, covered = list(zip(flat.shape, flat.strides, strict=True)), [], 1
    for length in reversed(lengths):
        if covered == runs[-1][0] and len(runs) > 1:
            runs, covered = runs[:-1], 1
        strides.append(runs[-1][1] * covered)
        if runs[-1][0] % (covered := covered * length):
            return None
    return tuple(reversed(strides))


@native(np.ravel)
def _ravel(a: Any) -> Array:
    return reshape(trace().call(np.ascontiguousarray, a), -1)


@native(np.transpose, np.permute_dims)
def _transpose(a: Any, axes: Any = None) -> Array:
    array = as_array(a)
    order = (
        range(array.ndim)[::-1]
        if axes is None
        else normalize_axis_tuple(shape_from(axes), array.ndim)
    )
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return array.transposed(order)


def _move_axes(function: Any) -> None:
    """For a function that only reorders, adds or drops axes: NumPy does it to a stand-in."""

    def moved(a: Any, *args: Any, **keywords: Any) -> Array:
        array = as_array(a)
        if function is np.squeeze and not is_static(*array.shape) and not (args or keywords):
            raise Unsupported("squeeze needs an axis, since the shape depends on the lane")
        marks = [1 if is_same(length, 1) else axis + 2 for axis, length in enumerate(array.shape)]
        args, keywords = folding.settled((args, keywords))
        axes = [mark - 2 for mark in function(np.broadcast_to(0, marks), *args, **keywords).shape]
        shape = tuple(1 if axis < 0 else array.shape[axis] for axis in axes)
        return replace(
            array,
            shape=shape,
            strides=tuple(0 if axis < 0 else array.strides[axis] for axis in axes),
        )

    native(function)(moved)


for _function in (
    np.moveaxis,
    np.swapaxes,
    np.squeeze,
    np.expand_dims,
    np.matrix_transpose,
    np.atleast_1d,
    np.atleast_2d,
    np.atleast_3d,
):
    _move_axes(_function)


@native(np.broadcast_to)
def _broadcast_to(array: Any, shape: Any) -> Array:
    source, lengths = as_array(array), shape_from(shape)
    if source.ndim > len(lengths):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    for length in lengths:
        trace().require(
            length >= 0, ValueError, "all elements of broadcast shape must be non-negative"
        )
    return replace(arrays.broadcast_to(source, lengths), read_only="a broadcast array is read-only")


@native(np.flip)
def _flip(m: Any, axis: Any = None) -> Array:
    array = as_array(m)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
    return indexing.get(
        array, tuple(slice(None, None, -1 if n in axes else None) for n in range(array.ndim))
    )


@native(np.diagonal)
def _diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    front = trace().call(np.moveaxis, a, (axis1, axis2), (0, 1))
    corner = indexing.get(front, (slice(larger(-offset, 0), None), slice(larger(offset, 0), None)))
    length = trace().call(min, *corner.shape[:2])
    strides = *corner.strides[2:], corner.strides[0] + corner.strides[1]
    return Array(
        corner.memory,
        (*corner.shape[2:], length),
        strides,
        corner.offset,
        "a diagonal is read-only",
    )


@native(np.concatenate, np.concat)
def concatenate(parts: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if (items := sequences.known_items(parts)) is None:
        return trace().call(_concatenate_list, parts, axis)
    pieces = [as_array(item) if axis is not None else reshape(item, -1) for item in items]
    if not pieces or any(piece.ndim != pieces[0].ndim or not piece.ndim for piece in pieces):
        raise ValueError(
            "concatenate needs arrays with the same number of dimensions, and at least one"
        )
    axis = normalize_axis_index(axis or 0, pieces[0].ndim)
    shape = list(pieces[0].shape)
    for piece, other in itertools.product(pieces[1:], set(range(len(shape))) - {axis}):
        message = (
            "all the input array dimensions except for the concatenation axis must match exactly"
        )
        trace().require(equal(piece.shape[other], shape[other]), ValueError, message)
        shape[other] = piece.shape[other] if is_static(piece.shape[other]) else shape[other]
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    kind = np.result_type(*(piece.dtype for piece in pieces)) if dtype is None else np.dtype(dtype)
    result, start = arrays.allocate(shape, kind), 0
    for piece in pieces:
        arrays.assign(
            replace(result, shape=piece.shape, offset=start * result.strides[axis]), piece
        )
        start = start + piece.shape[axis]
    return result


def _concatenate_list(parts: Any, axis: Any) -> Any:
    result = np.array(parts[0])
    for part in parts[1:]:
        result = np.concatenate((result, part), axis)
    return result


def join_first(key: Any) -> Any:
    """`np.r_[key]`."""
    parts = [
        np.arange(x.start or 0, x.stop, x.step or 1) if isinstance(x, slice) else x
        for x in (key if isinstance(key, tuple) else (key,))
    ]
    dtype = np.result_type(*[x if np.isscalar(x) else np.asarray(x) for x in parts])
    return np.concatenate([np.array(x, dtype, ndmin=1) for x in parts])


def join_columns(key: Any) -> Any:
    """`np.c_[key]`."""
    return np.column_stack(key if isinstance(key, tuple) else (key,))


@twin(np.stack)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to stack")
    return np.ascontiguousarray(np.moveaxis(np.array(arrays, dtype), 0, axis))


@twin(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(part) for part in tup]
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@twin(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return np.concatenate([np.reshape(x, (-1, 1)) if np.ndim(x) < 2 else x for x in tup], 1)


@twin(np.block)
def _block(arrays: Any) -> Any:
    if not isinstance(arrays[0], list):
        return np.hstack(arrays)
    if isinstance(arrays[0][0], list):
        raise TypeError("rules can use block with two levels of lists at most")
    return np.vstack([np.hstack([np.atleast_2d(x) for x in row]) for row in arrays])


@twin(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    rows, cuts = np.swapaxes(ary, axis, 0), indices_or_sections
    if np.ndim(cuts) == 0:
        size, extra = divmod(len(rows), cuts)
        cuts = [part * size + min(part, extra) for part in range(1, cuts)]
    edges = [0, *cuts, len(rows)]
    return [np.swapaxes(rows[edges[n] : edges[n + 1]], axis, 0) for n in range(len(edges) - 1)]


@twin(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@twin(np.roll)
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


@native()
def is_known(number: Any) -> bool:
    """Whether a number is a constant."""
    return is_static(number)


@twin(np.rot90)
def _rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    first, second = axes
    if k % 2:
        return np.swapaxes(np.flip(m, second) if k % 4 == 1 else np.flip(m, first), first, second)
    return np.flip(m, (first, second)) if k % 4 else np.asarray(m)


@twin(np.take)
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


@twin(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    return arr[_along_axis(arr, indices, axis)]


@twin(np.put_along_axis, folds=False)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr[_along_axis(arr, indices, axis)] = values


@twin(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, axis = (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)
    counts = np.broadcast_to(repeats, a.shape[axis])
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values")
    return np.take(a, np.searchsorted(np.cumsum(counts), np.arange(np.sum(counts)), "right"), axis)


@twin(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        kept = np.arange(arr.shape[axis] - 1)
        return np.take(arr, kept + (kept >= np.arange(arr.shape[axis])[obj]), axis)
    keeps = np.ones(arr.shape[axis], bool)
    keeps[obj] = False
    return np.take(arr, np.flatnonzero(keeps), axis)


@twin(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, axis = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    rows, new = np.moveaxis(arr, axis, 0), np.array(values, arr.dtype, ndmin=arr.ndim)
    if not -len(rows) <= obj <= len(rows):
        raise IndexError(f"index {obj} is out of bounds for axis {axis} with size {len(rows)}")
    result = np.empty((len(rows) + len(new), *rows.shape[1:]), arr.dtype)
    at = range(len(rows) + 1)[obj + len(rows) if obj < 0 else obj]
    result[:at], result[at : at + len(new)], result[at + len(new) :] = rows[:at], new, rows[at:]
    return np.moveaxis(result, 0, axis)


@twin(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    array = np.asarray(array)
    if mode != "constant" or np.ndim(constant_values):
        raise TypeError("rules can pad with one constant, or by edge, wrap, reflect or symmetric")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if np.any(widths < 0):
        raise ValueError("index can't contain negative values")
    sizes = [(int(widths[n, 0]), array.shape[n], int(widths[n, 1])) for n in range(array.ndim)]
    result = np.full([sum(size) for size in sizes], constant_values, array.dtype)
    result[tuple([slice(before, before + size) for before, size, _ in sizes])] = array
    return result


@twin(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    (size,) = v.shape
    result = np.zeros((size + abs(k), size + abs(k)), v.dtype)
    for n in range(size):
        result[n + max(-k, 0), n + max(k, 0)] = v[n]
    return result


@twin(np.fill_diagonal, folds=False)
def _fill_diagonal(a: Any, val: Any) -> None:
    values = np.ravel(val).astype(a.dtype)
    for n in range(min(a.shape)):
        a[(n,) * a.ndim] = values[n % len(values)]


@twin(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> Any:
    rest, found = np.asarray(indices) + np.int64(0), ()
    if np.any((rest < 0) | (rest >= math.prod(shape))):
        raise ValueError(f"index {indices} is out of bounds for array with size {math.prod(shape)}")
    for length in shape[:0:-1]:
        rest, found = rest // length, (rest % length, *found)  # type: ignore[assignment]
    return rest, *found


@twin(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    total = np.int64(0)
    for index, length in zip(multi_index, dims, strict=True):
        if np.any(np.less(index, 0) | np.greater_equal(index, length)):
            raise ValueError("invalid entry in coordinates array")
        total = total * length + np.asarray(index)
    return total


@twin(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(x) for x in args])
    return tuple([np.broadcast_to(x, shape) for x in args])


twin(np.vstack)(
    lambda tup, dtype=None: np.concatenate([np.atleast_2d(x) for x in tup], dtype=dtype)
)
twin(np.dstack)(lambda tup: np.concatenate([np.atleast_3d(x) for x in tup], 2))
twin(np.hsplit)(lambda ary, cuts: np.split(ary, cuts, min(np.ndim(ary) - 1, 1)))
twin(np.vsplit)(lambda ary, cuts: np.split(ary, cuts))
twin(np.append)(lambda arr, values, axis=None: np.concatenate((arr, values), axis))
twin(np.fliplr)(lambda m: np.flip(m, 1))
twin(np.flipud)(lambda m: np.flip(m, 0))
twin(np.flatnonzero)(lambda a: np.nonzero(np.ravel(a))[0])
twin(np.ix_)(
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
twin(np.choose)(
    lambda a, choices: np.take_along_axis(
        np.stack(np.broadcast_arrays(a, *choices)[1:]), np.broadcast_arrays(a, *choices)[0][None], 0
    )[0]
)
twin(np.compress)(lambda condition, a, axis=None: np.take(a, np.flatnonzero(condition), axis))
twin(np.extract)(lambda condition, arr: np.take(arr, np.flatnonzero(condition)))
