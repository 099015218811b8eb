"""Where the items lie that a subscript names."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from types import EllipsisType
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.aliases import Operand, Shape
from batchsim.compiler.lib.numpy.construction import as_array, is_array
from batchsim.compiler.lib.numpy.indexing.masks import nonzero, require_fits_or_empty
from batchsim.compiler.values import control, sequences, visiting
from batchsim.compiler.values.arithmetic import (
    either,
    equal,
    larger,
    negate,
    smaller,
)
from batchsim.compiler.values.arrays import Array, at_most, is_static
from batchsim.compiler.values.base import is_same, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.numbers import (
    BOOL,
    INT,
    NUMBERS,
    Size,
    as_index,
    dtype_of,
    pick,
    weak,
)
from batchsim.compiler.values.visiting import indices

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
            require_fits_or_empty(array.shape[sum(x is not None for x in result) :], part)
            result += nonzero(part)
        else:
            result.append(part)
    return result


def selection(array: Array, key: object) -> tuple[Array, Callable[[Shape], Size] | None]:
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
