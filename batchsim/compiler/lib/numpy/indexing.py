"""Subscripts of arrays: integers, slices, masks and arrays of indices."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.lib.numpy import layout, losses, ufuncs
from batchsim.compiler.lib.numpy.aliases import Number, Operand, Shape
from batchsim.compiler.lib.numpy.construction import as_array, is_array, writable
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arithmetic, arrays, control, sequences, visiting
from batchsim.compiler.values.arithmetic import (
    OPERATORS,
    both,
    either,
    equal,
    larger,
    negate,
    smaller,
)
from batchsim.compiler.values.arrays import Array, at_most, is_static
from batchsim.compiler.values.base import AbstractValue, is_same, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.numbers import (
    BOOL,
    INT,
    NUMBERS,
    Num,
    Size,
    as_index,
    assigned,
    convert,
    dtype_of,
    operand,
    pick,
    weak,
)
from batchsim.compiler.values.visiting import indices

STORED = object()
"""The result of `+=` on a `Masked`. The array has been changed, so storing this does nothing."""
_LONGEST_COMPRESSED_ROW = 4  # In items. A longer one is copied only if it is selected.
_BAD_INDEX = (
    "only integers, slices, and arrays of integers or booleans can index an array: use int() or //"
)

_Part = Operand | slice | EllipsisType | None
"""What stands between two commas of a subscript."""


def sliced(key: slice, size: Size) -> tuple[Any, Any, Any]:
    """The first index, step and number of items that a slice takes from an axis of this size."""
    ends = [control.promoted(x) for x in (key.start, key.stop, key.step)]
    if any(isinstance(x, Choice) for x in ends):  # It may be None.
        return control.resolved(lambda *ends: sliced(slice(*ends), size), *ends)
    start, stop, step = (x if x is None else as_index(x) for x in ends)
    if is_static(start, stop, step, size):
        chosen = range(size)[start:stop:step]
        return chosen.start if chosen else 0, chosen.step, len(chosen)
    step = 1 if step is None else step
    trace().require(negate(equal(step, 0)), ValueError, "slice step cannot be zero")
    if is_same(step, 1) and (cut := _cut_off(start, stop)) is not None:
        # So `x[1:]` and `x[:-1]` are seen to be equally long.
        return smaller(start, size) if start else 0, 1, at_most(larger(size - cut, 0), size)
    lowest = pick(step < 0, -1, 0)
    highest = size + lowest

    def clamped(bound: Size | None, default: Size) -> Size:
        if bound is None:
            return default
        if is_same(bound, 0) and is_same(step, 1):
            return 0
        return pick(bound < 0, larger(bound + size, lowest), smaller(bound, highest))

    start = clamped(start, pick(step < 0, highest, lowest))
    stop = clamped(stop, pick(step < 0, lowest, highest))
    span = stop if is_same(start, 0) else stop - start
    return start, step, at_most(larger(span if is_same(step, 1) else -(-span // step), 0), size)


def _cut_off(start: Any, stop: Any) -> int | None:
    """How many items a slice leaves out, if it only drops a constant number from each end."""
    if not is_static(start, stop):
        return None
    keeps_middle = 0 <= (start or 0) < 2**62 and (stop is None or -(2**62) < stop < 0)
    return (start or 0) - (stop or 0) if keeps_middle else None


def _position(index: object, size: Size, axis: int) -> Size:
    return sequences.position(
        index, size, "index ", index, f" is out of bounds for axis {axis} with size ", size
    )


def _checked_part(part: Any) -> _Part:
    """One part of a subscript, with a sequence turned into an array. Floats are refused."""
    if part is None or part is ... or isinstance(part, slice):
        return part
    if not isinstance(part, NUMBERS):
        if not sequences.is_sequence(part) or isinstance(part, str):
            raise TypeError(f"an array cannot be indexed by {type_of(part).__name__}")
        is_empty = not is_array(part) and is_same(sequences.length(part), 0)
        part = as_array(part, INT if is_empty else None)
        part = part if part.ndim else part.get()
    kind = (part.dtype if isinstance(part, Array) else dtype_of(part)).kind
    if kind == "f":
        raise TypeError(_BAD_INDEX)
    if kind == "b" and not isinstance(part, Array):
        raise Unsupported("as an index, True or False would add an axis: use int()")
    return part


def _axes_used(part: _Part) -> int:
    if isinstance(part, Array) and part.dtype == BOOL:
        return part.ndim
    return 0 if part is None or part is ... else 1


def _keys(array: Array, key: object) -> list[_Part]:
    """One integer, slice or array of integers for each axis, with None for a new one."""
    parts = key if isinstance(key, tuple) else (key,)
    keys = [_checked_part(control.promoted(part)) for part in parts]
    used = sum(map(_axes_used, keys))
    if sum(part is ... for part in keys) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > array.ndim:
        raise IndexError(
            f"too many indices: the array is {array.ndim}-dimensional, but {used} were given"
        )
    result: list[_Part] = []
    for part in keys if any(x is ... for x in keys) else [*keys, ...]:
        if part is ...:
            result += [slice(None)] * (array.ndim - used)
        elif isinstance(part, Array) and part.dtype == BOOL:
            _require_fits_or_empty(array.shape[sum(x is not None for x in result) :], part)
            result += nonzero(part)
        else:
            result.append(part)
    return result


def _require_fits_or_empty(shape: Shape, mask: Array) -> None:
    """NumPy lets an axis of a mask be empty."""
    pairs = zip(shape, mask.shape, strict=False)
    _require_mask_fits(tuple(pick(equal(n, 0), 0, have) for have, n in pairs), mask)


def _require_mask_fits(shape: Shape, mask: Array) -> None:
    for have, given in zip(shape, mask.shape, strict=False):
        message = "boolean index did not match indexed array: its size is ", given, ", not ", have
        trace().require(equal(have, given), IndexError, *message)


def _selection(array: Array, key: object) -> tuple[Array, Callable[[Shape], Size] | None]:
    """The view `array[key]`, and None.

    No view can express arrays of indices. With those, the view gives only the result's shape, and
    the function beside it maps each index of the result to an offset in the array's memory.
    """
    keys = _keys(array, key)
    offset, shape, strides, axis = array.offset, [], [], 0
    places: list[int] = []  # Where `keys` has integers or arrays.
    gathered: list[tuple[Array, int]] = []  # Each array of indices, with the axis that it indexes.
    first = 0  # Where their axes go in the result.
    for place, part in enumerate(keys):
        if part is None:
            shape.append(1)
            strides.append(0)
            continue
        size, stride = array.shape[axis], array.strides[axis]
        if isinstance(part, slice):
            start, step, length = (0, 1, size) if part == slice(None) else sliced(part, size)
            offset = offset + start * stride
            shape.append(length)
            strides.append(stride * step)
        else:
            first = first if places else len(shape)
            places.append(place)
            if isinstance(part, Array):
                unshared = visiting.copy(part) if visiting.overlaps(part, array) else part
                gathered.append((unshared, axis))
            else:
                offset = offset + _position(part, size, axis) * stride
        axis += 1
    view = replace(array, shape=tuple(shape), strides=tuple(strides), offset=offset)
    if not gathered:
        return view, None

    # As in NumPy, the indices' axes go first unless all the integers and arrays are side by side.
    first = first if places == list(range(places[0], places[-1] + 1)) else 0
    shapes = [part.shape for part, _ in gathered]
    for one, other in itertools.combinations(shapes, 2):
        for a, b in zip(one[::-1], other[::-1], strict=False):
            fits = either(equal(a, b), either(equal(a, 1), equal(b, 1)))
            message = "indexing arrays could not be broadcast together with shapes "
            trace().require(fits, IndexError, message, one, " ", other)
    inner = visiting.broadcast_shape(*shapes)
    stretched = [(visiting.broadcast_to(part, inner), axis) for part, axis in gathered]
    view = replace(
        view,
        shape=(*shape[:first], *inner, *shape[first:]),
        strides=(*strides[:first], *[0] * len(inner), *strides[first:]),
    )

    if trace().is_handled() or not (is_static(*shape) and all(shape)):
        # NumPy checks every index first, also if no item is then taken.
        for index in indices(inner):
            for part, axis in stretched:
                _position(weak(part.get(*index)), array.shape[axis], axis)

    def place_of(index: Shape) -> Size:
        total = view.place(index)
        for part, axis in stretched:
            chosen = weak(part.get(*index[first : first + len(inner)]))
            total = total + _position(chosen, array.shape[axis], axis) * array.strides[axis]
        return total

    return view, place_of


def get(array: Array, key: object) -> Any:
    """`array[key]`."""
    if isinstance(key, Array) and _can_compress(array, key):
        return _compressed(array, key)
    view, place_of = _selection(array, key)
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


def _can_compress(array: Array, key: Array) -> bool:
    """Whether the key is a mask that varies, and selects single items or short rows."""
    if key.dtype != BOOL or not 0 < key.ndim <= array.ndim:
        return False
    row = array.shape[key.ndim :]
    if not is_static(*row) or math.prod(row) > _LONGEST_COMPRESSED_ROW:
        return False
    return arrays.known_contents(key) is None and _is_gathered_in_c_order(array, key)


def _compressed(array: Array, mask: Array) -> Array:
    """`array[mask]` in one pass."""
    _require_fits_or_empty(array.shape, mask)
    row, outer = array.shape[mask.ndim :], array.transposed(range(mask.ndim))
    flags, starts = visiting.simplified(mask, replace(outer, shape=mask.shape))

    def write(found: Array, at: Size, index: Shape) -> None:
        items = replace(array, shape=row, strides=array.strides[mask.ndim :])
        items.offset = starts.place(index)
        for place in np.ndindex(row):
            found.put((at, *place), items.get(*place))

    return _collected(mask, flags, row, array.dtype, write)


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
    view, place_of = _selection(array, key)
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
    view, place_of = _selection(array, key)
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

    def update(self, function: Callable[..., object], operand: object) -> object:
        """Apply an in-place operator. Returns what is still to be stored in `array[mask]`."""
        if max(self.array.memory.written, self.mask.memory.written) > self.time:
            raise Unsupported("the right side of this changes its left side: split the line")
        if not isinstance(operand, NUMBERS):
            chosen = get(self.array, self.mask)
            return ufuncs.operate(function, chosen, operand, out=chosen)
        ufunc = OPERATORS[function]
        ufuncs.require_castable(ufunc, (self.array, operand), writable(self.array))
        self.change(lambda item: arithmetic.apply(ufunc, item, operand))
        return STORED

    def change(self, function: Callable[[Number], Number]) -> None:
        """Replace each item under the mask with `function` of it, without a branch."""
        _require_mask_fits(self.array.shape, self.mask)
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


@intrinsic(np.argwhere)
def argwhere(a: object) -> Array:
    array = as_array(a)
    found = _places(array)
    return layout.in_open_order(found) if array.ndim > 1 else found


def _places(array: Array) -> Array:
    if (known := arrays.known_contents(array)) is not None:
        return visiting.fresh_copy(np.ascontiguousarray(np.argwhere(known)))

    def write(found: Array, at: Size, index: Shape) -> None:
        for axis, place in enumerate(index):
            found.put((at, axis), place)

    return _collected(array, array, (array.ndim,), INT, write)


@dataclass(eq=False)
class _Selected:
    """How many of a mask's items are set. All that it selects can share this one length."""

    mask: Array
    total: Size


def _collected(
    mask: Array,
    flags: Array,
    row: Shape,
    dtype: np.dtype,
    write: Callable[[Array, Size, Shape], None],
) -> Array:
    """A row for each of the `flags` that is set, which are the mask's items in any shape.

    To avoid a branch, every row is written, and the next overwrites it if its flag is not set.
    """
    found, total = arrays.allocate((mask.size, *row), dtype), visiting.variable(0, INT)
    for index in indices(flags.shape):
        write(found, at := weak(total.get()), index)
        total.put((), at + weak(convert(flags.get(*index), BOOL)))
    count = arrays.recalled(mask.memory)
    if not (isinstance(count, _Selected) and visiting.is_same_view(count.mask, mask)):
        # Frozen, or LLVM would add up the last flags again for each loop that has this length.
        length = Num(trace().emit(Op.FREEZE, "i64", operand(total.get(), INT)), INT, True)
        arrays.remember(mask.memory, count := _Selected(mask, at_most(length, mask.size)))
    return replace(found, shape=(count.total, *row))


@intrinsic(np.nonzero)
def nonzero(a: object) -> tuple[Array, ...]:
    if not (array := as_array(a)).ndim:
        raise Unsupported("nonzero needs an array that has an axis: use atleast_1d")
    columns = _places(array).transposed((1, 0))
    return tuple(columns.item_at(axis) for axis in range(columns.shape[0]))
