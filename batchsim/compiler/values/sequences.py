"""Lengths, items and loops, for any sequence or iterable: a constant or an abstract value."""

import functools
from collections.abc import Callable, Sized
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.values import control
from batchsim.compiler.values.arithmetic import difference, larger
from batchsim.compiler.values.arrays import constant_array, is_static
from batchsim.compiler.values.base import POISON, AbstractValue, is_constant, is_same
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Composite
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import NUMBERS, UINT, Num, Size, as_index, convert, pick
from batchsim.compiler.values.refs import Cell

Take = Callable[[Any], object]
"""The body of a loop, which gets each item. Whatever it changes must be in the heap."""


@dataclass(eq=False)
class Range(Composite):
    python_type, is_sequence = range, True
    start: Size
    stop: Size
    step: Size

    def length(self) -> Size:
        span = difference(self.stop, self.start)
        return larger(span if is_same(self.step, 1) else -(-span // self.step), 0)

    def item_at(self, index: Size) -> Size:
        return self.start + index * self.step


@dataclass(eq=False)
class Lazy(Composite):
    """An iterator, which runs only once it is looped over: `produce(take, *arguments)`."""

    FIXED, python_type = 1, GeneratorType
    produce: Callable[..., None]
    arguments: tuple[object, ...]
    is_used: Cell

    @classmethod
    def of(cls, produce: Callable[..., None], *arguments: object) -> "Lazy":
        return cls(produce, arguments, Cell.holding(False))


def is_sequence(value: object) -> bool:
    if isinstance(value, AbstractValue):
        return value.is_sequence
    return isinstance(value, tuple | list | str | bytes | range | np.ndarray)


def length(value: Any) -> Any:
    return value.length() if isinstance(value, AbstractValue) else len(value)


def item_at(sequence: Any, index: Size) -> Any:
    """For an index that is known to be in range, and not negative."""
    if isinstance(sequence, range):
        sequence = Range(sequence.start, sequence.stop, sequence.step)
    if isinstance(sequence, np.ndarray) and sequence.dtype.kind in "biuf" and not is_static(index):
        sequence = constant_array(sequence)
    if isinstance(sequence, AbstractValue):
        return sequence.item_at(index)
    return control.select(sequence, index)


def position(given: object, size: Size, *message: object) -> Size:
    """An index as Python reads it: checked, and counted from the start."""
    now, index = trace(), as_index(control.promoted(given))
    if not isinstance(index, Num):
        if is_static(size) or now.is_checked:
            now.require((index >= -size) & (index < size), IndexError, *message)
        return index + size if index < 0 else index
    if not (now.is_checked or now.wraps_indices):
        return index
    wrapped = pick(index < 0, index + size, index)
    if now.is_checked:  # As an unsigned number, a negative one is too large.
        now.require(convert(wrapped, UINT) < convert(size, UINT), IndexError, *message)
    return wrapped if now.wraps_indices else index


def known_items(value: object) -> tuple[Any, ...] | None:
    """The items of an iterable, if their number is a constant. An iterator is used up."""
    if isinstance(value, tuple):
        return tuple(value)
    sequence = value if is_sequence(value) else collected(value)
    size = length(sequence)
    return tuple(item_at(sequence, index) for index in range(size)) if is_static(size) else None


def listed_items(value: object) -> tuple[Any, ...] | None:
    """The items of a tuple or list, if each is known apart. Unlike `known_items` it loads none."""
    if isinstance(value, ListRef):
        return value.known_items()
    return tuple(value) if isinstance(value, tuple | list) else None


def collected(iterable: object) -> ListRef:
    """`list(iterable)`."""
    if isinstance(iterable, ListRef):
        return iterable.copy()
    if isinstance(iterable, tuple | list):
        return ListRef.of(iterable)
    result = ListRef.of()
    for_each(iterable, result.append)
    return result


@functools.singledispatch
def for_each(iterable: object, take: Take) -> None:
    """Emit a loop that calls `take` with each item."""
    now = trace()
    if iterable is POISON:
        control.branch(now.unknown(), lambda: take(POISON) and None)
    elif is_sequence(iterable):
        size = length(iterable)
        may_grow = isinstance(iterable, ListRef)
        counted(
            lambda: length(iterable) if may_grow else size,
            lambda index: take(item_at(iterable, index)),
            is_mixed(iterable),
        )
    elif (iterator := now.call(iter, iterable)) is not iterable:
        for_each(iterator, take)


@for_each.register
def _(iterable: Choice, take: Take) -> None:
    control.for_options(iterable, lambda option: for_each(option, take))


@for_each.register
def _(iterable: Lazy, take: Take) -> None:
    if iterable.is_used.read() is not False:
        raise Unsupported("an iterator can be used only once in a rule: make a list of it")
    iterable.is_used.write(True)
    iterable.produce(take, *iterable.arguments)


def counted(size: Callable[[], Size], take: Take, must_unroll: bool = False) -> None:
    """Call `take` with 0, 1 and so on, while that is below `size()`."""
    now, label, counter = trace(), object(), Cell.holding(0)

    def body() -> None:
        index = now.heap[counter]
        control.leave_if(index >= size(), label)
        now.heap[counter] = index + 1
        take(index)

    control.repeat(body, size(), must_unroll)
    control.arrive(label)
    del now.heap[counter]


def is_mixed(sequence: object) -> bool:
    """Whether a loop over it is better unrolled, since its items are not all like numbers."""
    items = listed_items(sequence)
    return items is not None and len(items) <= 64 and not all(map(_is_numeric, items))


def _is_numeric(item: object) -> bool:
    if isinstance(item, tuple | list) and not hasattr(item, "_fields"):
        return all(map(_is_numeric, item))
    return isinstance(item, NUMBERS) or (
        isinstance(item, Sized) and is_constant(item) and not isinstance(item, str | tuple | dict)
    )
