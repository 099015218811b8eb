"""Reading, writing and updating the items that a subscript names."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy import layout, losses, ufuncs
from batchsim.compiler.lib.numpy.aliases import Number
from batchsim.compiler.lib.numpy.construction import as_array, is_array, writable
from batchsim.compiler.lib.numpy.indexing.masks import can_compress, compressed, require_mask_fits
from batchsim.compiler.lib.numpy.indexing.selecting import selection
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arithmetic, arrays, visiting
from batchsim.compiler.values.arithmetic import (
    OPERATORS,
    both,
    equal,
)
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.numbers import (
    BOOL,
    NUMBERS,
    assigned,
    convert,
    pick,
)
from batchsim.compiler.values.visiting import indices

STORED = object()
"""The result of `+=` on a `Masked`. The array has been changed, so storing this does nothing."""


def get(array: Array, key: object) -> Any:
    """`array[key]`."""
    if isinstance(key, Array) and can_compress(array, key):
        return compressed(array, key)
    view, place_of = selection(array, key)
    if place_of is None:
        keeps_array = key is ... or (isinstance(key, tuple) and any(x is ... for x in key))
        if not (view.ndim or keeps_array):
            return view.get()
        parts = key if isinstance(key, tuple) else (key,)
        if any(is_array(part) for part in parts):  # Even an array of no axes makes NumPy copy.
            return layout.copy(view, layout.kept_order([view], view.ndim))
        return view
    order = list(range(view.ndim)) if _is_gathered_in_c_order(array, key) else None
    result = layout.allocate(view.shape, array.dtype, order)
    for index in indices(view.shape):
        result.put(index, arrays.load(array.memory, place_of(index)))
    return result


def _is_gathered_in_c_order(array: Array, key: object) -> bool:
    """NumPy lays out the axes of the indices first, and keeps the order within the two groups."""
    parts = key if isinstance(key, tuple) else (key,)
    starts_with_slice = parts[0] is None or parts[0] is ... or isinstance(parts[0], slice)
    return not starts_with_slice and layout.are_in_c_order(array, *parts)


def put(array: Array, key: object, value: object) -> None:
    """`array[key] = value`."""
    if array.memory.refuses_changes:
        _require_unchanged(as_array(value), array.dtype, array.memory.refuses_changes)
    if array.field:
        given = value if isinstance(value, NUMBERS) else as_array(value)
        applies = both(array.is_field, array.size > 0)  # An empty view is no part of the field.
        losses.require_kept(given, array.dtype, array.field, applies)
    if isinstance(value, NUMBERS):
        value = number = assigned(value, array.dtype)
        if selected := masked(array, key):
            selected.change(lambda item: number)
            return
    else:
        value = as_array(value, None if is_array(value) else array.dtype)
    view, place_of = selection(array, key)
    if place_of is None:
        if isinstance(value, Array) and value.ndim and not view.ndim:
            raise ValueError("setting an array element with a sequence.")
        visiting.assign(view, value)
        return
    if isinstance(value, Array):
        unshared = visiting.copy(value) if visiting.overlaps(value, array) else value
        value = visiting.broadcast_to(unshared, view.shape)
    for index in indices(view.shape):
        place = place_of(index)
        arrays.store(array.memory, place, value.get(*index) if isinstance(value, Array) else value)


@intrinsic(np.ufunc.at, folds=False)
def _update_at(ufunc: np.ufunc, a: object, key: object, *b: object) -> None:
    """For `ufuncs.at`."""
    array = writable(a)
    view, place_of = selection(array, key)
    others = [visiting.copy(x) if visiting.overlaps(x, array) else x for x in map(as_array, b)]
    others = [trace().call(np.broadcast_to, x, view.shape) for x in others]
    for index in indices(view.shape):
        place = (place_of or view.place)(index)
        items = arrays.load(array.memory, place), *(x.get(*index) for x in others)
        arrays.store(array.memory, place, ufuncs.apply(ufunc, *items))


def _require_unchanged(given: Array, dtype: np.dtype, message: str) -> None:
    if not np.can_cast(given.dtype, dtype):
        for index in indices(given.shape):
            number = given.get(*index)
            trace().require(equal(convert(number, dtype), number), ValueError, message)


@dataclass(eq=False)
class Masked(AbstractValue):
    """The left side of `array[mask] += x`. It is changed in place, without gathering its items."""

    array: Array
    mask: Array
    time: int
    """The trace's clock when the subscript was evaluated."""

    def require_unchanged(self) -> None:
        """Before `update`, which runs once for each type that the right side may have."""
        if max(self.array.memory.written, self.mask.memory.written) > self.time:
            raise Unsupported("the right side of this changes its left side: split the line")

    def update(self, function: Callable[..., object], operand: object) -> object:
        """Apply an in-place operator. Returns what is still to be stored in `array[mask]`."""
        if not isinstance(operand, NUMBERS):
            chosen = get(self.array, self.mask)
            return ufuncs.operate(function, chosen, operand, out=chosen)
        ufunc = OPERATORS[function]
        ufuncs.require_castable(ufunc, (self.array, operand), writable(self.array))
        self.change(lambda item: arithmetic.apply(ufunc, item, operand))
        return STORED

    def change(self, function: Callable[[Number], Number]) -> None:
        """Replace each item under the mask with `function` of it, without a branch."""
        require_mask_fits(self.array.shape, self.mask)
        array, extra = self.array, self.array.ndim - self.mask.ndim
        mask = replace(self.mask, shape=array.shape, strides=(*self.mask.strides, *[0] * extra))
        visiting.fill(
            array,
            lambda item, flag: pick(flag, convert(function(item), array.dtype), item),
            array,
            mask,
        )


def masked(array: object, key: object) -> Masked | None:
    """`array[key]` as a `Masked`, if these are an array and a boolean mask for it."""
    if not isinstance(array, Array) or not isinstance(key, Array):
        return None
    is_mask = key.dtype == BOOL and 0 < key.ndim <= array.ndim
    return Masked(array, key, trace().clock) if is_mask else None
