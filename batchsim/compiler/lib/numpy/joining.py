"""Joining and splitting arrays."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.numpy.views import reshape
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, sequences, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, is_static

_UNEQUAL = "all the input array dimensions except for the concatenation axis must match exactly"


@intrinsic(np.concatenate, np.concat)
def concatenate(parts: object, axis: int | None = 0, *, dtype: DTypeLike | None = None) -> Array:
    if (items := sequences.known_items(parts)) is None:
        return trace().call(_concatenate_list, parts, axis, dtype)
    pieces = [as_array(item) if axis is not None else reshape(item, -1) for item in items]
    if not pieces or any(piece.ndim != pieces[0].ndim or not piece.ndim for piece in pieces):
        raise ValueError(
            "concatenate needs arrays with the same number of dimensions, and at least one"
        )
    axis = normalize_axis_index(axis or 0, pieces[0].ndim)
    shape = list(pieces[0].shape)
    for piece, other in itertools.product(pieces[1:], set(range(len(shape))) - {axis}):
        trace().require(equal(piece.shape[other], shape[other]), ValueError, _UNEQUAL)
        shape[other] = piece.shape[other] if is_static(piece.shape[other]) else shape[other]
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    kind = np.result_type(*(piece.dtype for piece in pieces)) if dtype is None else np.dtype(dtype)
    for piece in pieces:
        if not np.can_cast(piece.dtype, kind, "same_kind"):
            raise TypeError(f"concatenate cannot cast {piece.dtype} to {kind}")
    result, start = arrays.allocate(shape, kind), 0
    for piece in pieces:
        visiting.assign(
            replace(result, shape=piece.shape, offset=start * result.strides[axis]), piece
        )
        start = start + piece.shape[axis]
    return result


def _concatenate_list(
    parts: Sequence[ArrayLike], axis: int | None, dtype: DTypeLike | None
) -> np.ndarray:
    """The overload for a list whose length is known only at run time."""
    result = np.concatenate((parts[0],), axis, dtype=dtype)
    for part in parts[1:]:
        result = np.concatenate((result, part), axis, dtype=dtype)
    return result


def join_first(key: Any) -> np.ndarray:
    """`np.r_[key]`."""
    parts = [
        np.arange(x.start or 0, x.stop, x.step or 1) if isinstance(x, slice) else x
        for x in (key if isinstance(key, tuple) else (key,))
    ]
    dtype = np.result_type(*[x if np.isscalar(x) else np.asarray(x) for x in parts])
    return np.concatenate([np.array(x, dtype, ndmin=1) for x in parts])


def join_columns(key: ArrayLike | tuple[ArrayLike, ...]) -> np.ndarray:
    """`np.c_[key]`."""
    return np.column_stack(key if isinstance(key, tuple) else (key,))


@overload(np.stack)
def _stack(
    arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: DTypeLike | None = None
) -> np.ndarray:
    if len(arrays) == 0:
        raise ValueError("need at least one array to stack")
    return np.ascontiguousarray(np.moveaxis(np.array(arrays, dtype), 0, axis))


@overload(np.hstack)
def _hstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None) -> np.ndarray:
    parts = [np.atleast_1d(part) for part in tup]
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@overload(np.column_stack)
def _column_stack(tup: Sequence[ArrayLike]) -> np.ndarray:
    return np.concatenate([np.reshape(x, (-1, 1)) if np.ndim(x) < 2 else x for x in tup], 1)


@overload(np.block)
def _block(arrays: Sequence[Any]) -> np.ndarray:
    if not isinstance(arrays[0], list):
        return np.hstack(arrays)
    if isinstance(arrays[0][0], list):
        raise Unsupported("rules can use block with two levels of lists at most")
    return np.vstack([np.hstack([np.atleast_2d(x) for x in row]) for row in arrays])


@overload(np.array_split)
def _array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[np.ndarray]:
    rows, cuts = np.swapaxes(ary, axis, 0), indices_or_sections
    if np.ndim(cuts) == 0:
        size, extra = divmod(len(rows), cuts)
        cuts = [part * size + min(part, extra) for part in range(1, cuts)]
    edges = [0, *cuts, len(rows)]
    return [np.swapaxes(rows[edges[n] : edges[n + 1]], axis, 0) for n in range(len(edges) - 1)]


@overload(np.split)
def _split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[np.ndarray]:
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


overload(np.vstack)(
    lambda tup, dtype=None: np.concatenate([np.atleast_2d(x) for x in tup], dtype=dtype)
)
overload(np.dstack)(lambda tup: np.concatenate([np.atleast_3d(x) for x in tup], 2))
overload(np.hsplit)(lambda ary, cuts: np.split(ary, cuts, min(np.ndim(ary) - 1, 1)))
overload(np.vsplit)(lambda ary, cuts: np.split(ary, cuts))
overload(np.append)(lambda arr, values, axis=None: np.concatenate((arr, values), axis))
