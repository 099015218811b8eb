"""Joining and splitting arrays."""

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.numpy.construction import as_array, axes_of, into, is_array, is_known
from batchsim.compiler.lib.numpy.ufuncs import operands
from batchsim.compiler.lib.numpy.views import reshape
from batchsim.compiler.lib.object_arrays import arrays as object_arrays
from batchsim.compiler.lib.object_arrays.inspecting import is_of_objects
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import control, sequences, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.choices import options_of
from batchsim.compiler.values.numbers import NUMBERS, convert, is_weak

_UNEQUAL = "all the input array dimensions except for the concatenation axis must match exactly"


@intrinsic(np.concatenate, np.concat)
def concatenate(
    parts: object,
    /,
    axis: int | None = 0,
    out: object = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> Array:
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, not both")
    if (items := sequences.known_items(parts)) is None:
        return into(out, trace().call(_concatenate_list, parts, axis, dtype, casting))
    if any(map(_is_uneven, items)):
        if len(items) > 2:
            return into(out, trace().call(_concatenate_list, items, axis, dtype, casting))
        again = functools.partial(concatenate, axis=axis, out=out, dtype=dtype, casting=casting)
        return control.resolved(lambda *options: again(options), *items)
    if out is None and dtype is None and any(map(is_of_objects, items)):
        return trace().call(object_arrays.joined, items, axis)
    if axis is None and any(isinstance(x, NUMBERS) and is_weak(x) for x in items):
        common = trace().call(np.result_type, *operands(*items))  # Python's numbers adapt.
        items = tuple(convert(x, common) if isinstance(x, NUMBERS) else x for x in items)
    if axis is None:  # An item may have another number of axes in each lane.
        items = tuple(control.resolved(reshape, item, -1) for item in items)
    pieces = [as_array(item) for item in items]
    if not pieces or any(piece.ndim != pieces[0].ndim or not piece.ndim for piece in pieces):
        raise ValueError(
            "concatenate needs arrays with the same number of dimensions, and at least one"
        )
    (axis,) = axes_of((0 if axis is None else axis,), pieces[0].ndim)
    shape = list(pieces[0].shape)
    for piece, other in itertools.product(pieces[1:], set(range(len(shape))) - {axis}):
        trace().require(equal(piece.shape[other], shape[other]), ValueError, _UNEQUAL)
        shape[other] = piece.shape[other] if is_static(piece.shape[other]) else shape[other]
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    kind = np.result_type(*(piece.dtype for piece in pieces)) if dtype is None else np.dtype(dtype)
    for piece in pieces:
        if not np.can_cast(piece.dtype, kind, casting):
            raise TypeError(f"concatenate cannot cast {piece.dtype} to {kind}")
    order = list(range(len(shape))) if layout.are_in_c_order(*pieces) else None
    result, start = layout.allocate(shape, kind, order), 0
    for piece in pieces:
        visiting.assign(
            replace(result, shape=piece.shape, offset=start * result.strides[axis]), piece
        )
        start = start + piece.shape[axis]
    return into(out, result)


def _is_uneven(part: object) -> bool:
    """Whether it has more axes in some lanes than in others, or objects in the place of numbers."""
    if len(options := options_of(part)) == 1:
        return False
    return len({x.ndim for x in options if is_array(x)}) > 1 or any(map(is_of_objects, options))


def _concatenate_list(
    parts: Sequence[ArrayLike], axis: int | None, dtype: DTypeLike | None, casting: Any
) -> np.ndarray:
    """The overload for a list whose length is known only at run time."""
    if not len(parts):
        raise ValueError("need at least one array to concatenate")
    result = np.concatenate((parts[0],), axis, dtype=dtype, casting=casting)
    for part in parts[1:]:
        result = np.concatenate((result, part), axis, dtype=dtype, casting=casting)
    return result


def _spelt_out(part: Any) -> Any:
    """One part of the subscript of `np.r_` or `np.c_`."""
    if isinstance(part, str):
        raise Unsupported("compiled code cannot give r_ or c_ a string")
    if not isinstance(part, slice):
        return part if np.isscalar(part) else np.asarray(part)
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if isinstance(step, complex):
        return np.linspace(start, part.stop, int(abs(step)))
    return np.arange(start, part.stop, step)


def _joined(key: Any) -> tuple[list[Any], np.dtype]:
    parts = [_spelt_out(part) for part in (key if isinstance(key, tuple) else (key,))]
    return parts, np.result_type(*parts)


def join_first(key: Any) -> np.ndarray:
    """`np.r_[key]`."""
    parts, dtype = _joined(key)
    return np.concatenate([np.array(x, dtype, copy=None, ndmin=1) for x in parts])


def join_columns(key: ArrayLike | tuple[ArrayLike, ...]) -> np.ndarray:
    """`np.c_[key]`."""
    parts, dtype = _joined(key)
    return np.concatenate([_as_columns(np.asarray(x, dtype)) for x in parts], -1)


@intrinsic()
def _grid(is_sparse: bool, key: Any) -> Any:
    """`np.mgrid[key]`, or `np.ogrid[key]`."""
    if folding.is_plain(key):
        return folding.fold(operator.getitem, np.ogrid if is_sparse else np.mgrid, key)
    return trace().call(_varying_grid, is_sparse, key)


def _varying_grid(is_sparse: bool, key: Any) -> Any:
    lines = [_spelt_out(part) for part in (key if isinstance(key, tuple) else (key,))]
    if np.result_type(*lines).kind != "i":
        raise Unsupported("in compiled code, mgrid and ogrid take only integers from a lane")
    if not isinstance(key, tuple):
        return lines[0]
    grids = np.meshgrid(*lines, sparse=is_sparse, indexing="ij")
    return grids if is_sparse else np.array(grids)


SUBSCRIPTS = (
    (np.r_, join_first),
    (np.c_, join_columns),
    (np.s_, lambda key: key),
    (np.mgrid, lambda key: _grid(False, key)),
    (np.ogrid, lambda key: _grid(True, key)),
)
"""NumPy's objects that are indexed in the place of a call, each with its overload."""


def _as_columns(x: ArrayLike) -> np.ndarray:
    return np.reshape(x, (-1, 1)) if np.ndim(x) < 2 else np.asarray(x)


@overload(np.stack)
def _stack(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> np.ndarray:
    if len(arrays) == 0:
        raise ValueError("need at least one array to stack")
    if out is not None and dtype is not None:
        raise Unsupported("stack takes out or dtype, not both")
    if dtype is not None or casting != "same_kind":
        dtype = np.array(arrays).dtype if dtype is None else dtype
        arrays = [np.asarray(x).astype(dtype, casting=casting) for x in arrays]
    # Interleaving them all in one loop is far faster than a loop with gaps for each.
    stacked = np.moveaxis(np.array(arrays), 0, axis)
    models = arrays if is_known(len(arrays)) else (arrays[0],)
    return into(out, layout.ordered_like(stacked, *models))


@overload(np.hstack)
def _hstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> np.ndarray:
    parts = [np.atleast_1d(part) for part in tup]
    if len(parts) and parts[0].ndim > 1:
        return np.concatenate(parts, 1, dtype=dtype, casting=casting)
    return np.concatenate(parts, dtype=dtype, casting=casting)


@overload(np.vstack)
def _vstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> np.ndarray:
    return np.concatenate([np.atleast_2d(x) for x in tup], dtype=dtype, casting=casting)


@overload(np.block)
def _block(arrays: Any) -> np.ndarray:
    if not isinstance(arrays, list) or not arrays:
        raise Unsupported("block needs a list of arrays, or a list of such lists")
    rows = arrays if isinstance(arrays[0], list) else [arrays]
    blocks = [x for row in rows for x in row]
    is_nested = [isinstance(x, list | tuple) for x in blocks]
    if any(is_nested) or not all([isinstance(row, list) for row in rows]):  # noqa: C419
        raise Unsupported("compiled code can use block with two levels of lists at most")
    ndim = max([2 if isinstance(arrays[0], list) else 1] + [np.ndim(x) for x in blocks])
    joined = [np.concatenate([np.array(x, copy=None, ndmin=ndim) for x in row], -1) for row in rows]
    return np.concatenate(joined, -2) if isinstance(arrays[0], list) else joined[0]


@overload(np.array_split)
def _array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[np.ndarray]:
    length, cuts = np.shape(ary)[axis], indices_or_sections
    rows = np.swapaxes(ary, axis, 0)
    if np.ndim(cuts) == 0:
        if int(cuts) <= 0:
            raise ValueError("number sections must be larger than 0.")
        size, extra = divmod(length, int(cuts))
        cuts = [part * size + min(part, extra) for part in range(1, int(cuts))]
    edges = [0, *cuts, length]
    return [np.swapaxes(rows[edges[n] : edges[n + 1]], axis, 0) for n in range(len(edges) - 1)]


@overload(np.split)
def _split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[np.ndarray]:
    is_count = np.ndim(indices_or_sections) == 0
    if is_count and type(indices_or_sections) is int and not indices_or_sections:
        raise ZeroDivisionError("integer modulo by zero")
    if is_count and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@overload(np.hsplit)
def _hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[np.ndarray]:
    if not np.ndim(ary):
        raise ValueError("hsplit only works on arrays of 1 or more dimensions")
    return np.split(ary, indices_or_sections, min(np.ndim(ary) - 1, 1))


@overload(np.vsplit)
def _vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[np.ndarray]:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections)


overload(np.column_stack)(lambda tup: np.concatenate([_as_columns(x) for x in tup], 1))
overload(np.dstack)(lambda tup: np.concatenate([np.atleast_3d(x) for x in tup], 2))
overload(np.append)(
    lambda arr, values, axis=None: np.concatenate((np.asarray(arr), np.asarray(values)), axis)
)
