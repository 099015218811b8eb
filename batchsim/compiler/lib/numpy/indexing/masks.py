"""What a boolean mask selects: the items, or their indices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.numpy.aliases import Shape
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.numpy.routines import packing
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, at_most, is_static
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import (
    BOOL,
    INT,
    UINT,
    Num,
    Size,
    convert,
    operand,
    pick,
    weak,
)
from batchsim.compiler.values.visiting import indices

_MOST_INDEXED_IN_TURN = 64
_LONGEST_COMPRESSED_ROW = 4  # In items. A longer one is copied only if it is selected.


def require_fits_or_empty(shape: Shape, mask: Array) -> None:
    """NumPy lets an axis of a mask be empty."""
    pairs = zip(shape, mask.shape, strict=False)
    require_mask_fits(tuple(pick(equal(n, 0), 0, have) for have, n in pairs), mask)


def require_mask_fits(shape: Shape, mask: Array) -> None:
    for have, given in zip(shape, mask.shape, strict=False):
        message = "boolean index did not match indexed array: its size is ", given, ", not ", have
        trace().require(equal(have, given), IndexError, *message)


def can_compress(array: Array, key: Array) -> bool:
    """Whether the key is a mask that varies, and selects single items or short rows."""
    if key.dtype != BOOL or not 0 < key.ndim <= array.ndim:
        return False
    row = array.shape[key.ndim :]
    if not is_static(*row) or math.prod(row) > _LONGEST_COMPRESSED_ROW:
        return False
    return arrays.known_contents(key) is None and layout.are_in_c_order(array, key)


def compressed(array: Array, mask: Array) -> Array:
    """`array[mask]` in one pass."""
    require_fits_or_empty(array.shape, mask)
    row = array.shape[mask.ndim :]
    fitted = replace(array, shape=(*mask.shape, *row))
    flags, starts = visiting.simplified(mask, fitted.transposed(range(mask.ndim)))
    found, total = arrays.allocate((mask.size, *row), array.dtype), visiting.variable(0, INT)
    done: Size = 0
    is_plain = _is_long_row(flags) and layout.is_contiguous(fitted) is True
    if is_plain and packing.can_pack(math.prod(row) * array.dtype.itemsize):
        done = packing.pack_items(found, total, flags, array)
    for at, index in _candidates(flags, total, done):
        items = Array(array.memory, row, array.strides[mask.ndim :], starts.place(index))
        for place in np.ndindex(row):
            found.put((at, *place), items.get(*place))
    return replace(found, shape=(_shared_count(mask, total), *row))


@intrinsic(np.argwhere)
def argwhere(a: object) -> Array:
    array = as_array(a)
    found = _places(array)
    return layout.in_open_order(found) if array.ndim > 1 else found


def _places(array: Array) -> Array:
    if (known := arrays.known_contents(array)) is not None:
        return visiting.fresh_copy(np.ascontiguousarray(np.argwhere(known)))
    if is_static(array.size) and array.size > _MOST_INDEXED_IN_TURN:
        return _places_in_large(array)
    found, total = arrays.allocate((array.size, array.ndim), INT), visiting.variable(0, INT)
    for at, index in _candidates(array, total):
        for axis, place in enumerate(index):
            found.put((at, axis), place)
    return replace(found, shape=(_shared_count(array, total), array.ndim))


def _places_in_large(array: Array) -> Array:
    """The flat indices are found first, several at a time."""
    is_plain = array.dtype == BOOL and layout.is_contiguous(array) is True
    flags = replace(
        array if is_plain else visiting.copy(array, BOOL), shape=(array.size,), strides=(1,)
    )
    flat, total = arrays.allocate((array.size, 1), INT), visiting.variable(0, INT)
    for at, (place,) in _candidates(flags, total, packing.pack_indices(flat, total, flags)):
        flat.put([at], place)
    count = _shared_count(array, total)
    found = flat if array.ndim == 1 else arrays.allocate((array.size, array.ndim), INT)
    for at in visiting.count(count) if array.ndim > 1 else ():
        rest = convert(flat.get(at), UINT)
        for axis, length in reversed(list(enumerate(array.shape))):
            found.put((at, axis), at_most(weak(rest % length if axis else rest), length - 1))
            rest = rest // length
    return replace(found, shape=(count, array.ndim))


def _is_long_row(flags: Array) -> bool:
    """Whether it has one axis, no gaps, and too many items to be unrolled."""
    is_short = is_static(flags.size) and flags.size <= arrays.UNROLLED
    return flags.ndim == 1 and is_same(flags.strides[0], 1) and not is_short


def _candidates(flags: Array, total: Array, done: Size = 0) -> Iterator[tuple[Size, Shape]]:
    """Each flag's index from `done` on, after the place for its result. `total` counts those set.

    To avoid a branch, every result is written, and the next overwrites it if its flag is not set.
    """
    for index in indices(flags.shape if is_same(done, 0) else [flags.size % packing.GROUP]):
        index = index if is_same(done, 0) else (at_most(done + index[0], flags.size - 1),)
        yield (at := weak(total.get())), index
        total.put((), at + weak(convert(flags.get(*index), BOOL)))


@dataclass(eq=False)
class _Selected:
    """How many of a mask's items are set. All that it selects can share this one length."""

    mask: Array
    total: Size


def _shared_count(mask: Array, total: Array) -> Size:
    count = arrays.recalled(mask.memory)
    if not (isinstance(count, _Selected) and visiting.is_same_view(count.mask, mask)):
        # Frozen, or LLVM would add up the last flags again for each loop that has this length.
        length = Num(trace().emit(Op.FREEZE, "i64", operand(total.get(), INT)), INT, True)
        arrays.remember(mask.memory, count := _Selected(mask, at_most(length, mask.size)))
    return count.total


@intrinsic(np.nonzero)
def nonzero(a: object) -> tuple[Array, ...]:
    if not (array := as_array(a)).ndim:
        raise Unsupported("nonzero needs an array that has an axis: use atleast_1d")
    columns = _places(array).transposed((1, 0))
    return tuple(columns.item_at(axis) for axis in range(columns.shape[0]))
