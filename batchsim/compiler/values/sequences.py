"""Lengths, items and loops, for any sequence or iterable: a constant or an abstract value.

An iterator is gone through in one of two ways, which both keep Python's order. Usually it *pushes*
its items: its own loops are emitted, with the consumer's body inside them. That leaves nothing to
go on from, so one that is used again, or in turns with another, is *pulled*: it keeps its place as
a value, and gives one item at a time.
"""

import functools
from collections.abc import Callable, Generator, Hashable, Sized
from dataclasses import dataclass, field, replace
from types import GeneratorType
from typing import Any

import numpy as np

from batchsim.compiler.context import Site, trace
from batchsim.compiler.errors import RuleError
from batchsim.compiler.values import control
from batchsim.compiler.values.arithmetic import difference, larger, smaller
from batchsim.compiler.values.arrays import constant_array, is_static
from batchsim.compiler.values.base import (
    POISON,
    AbstractValue,
    is_constant,
    is_same,
    not_a_collection,
    type_of,
)
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.composites import Composite
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import NUMBERS, UINT, Num, Size, as_index, convert, pick
from batchsim.compiler.values.refs import Cell, Ref
from batchsim.compiler.values.tables.families import is_member

Take = Callable[[Any], object]
"""The body of a loop, which gets each item. Whatever it changes must be in the heap."""
PAST_ANY_END = 2**62
_MOST_UNROLLED, _MOST_OBJECTS_UNROLLED = 64, 8  # Items that are not numbers.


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


class Lazy(Ref):
    """An iterator. Its content is its `Progress`."""

    @classmethod
    def at(cls, progress: "Progress") -> "Lazy":
        return cls.new(GeneratorType, progress)

    def prepare_to_pull(self) -> None:
        """Say that it will be used again. Otherwise that takes another attempt to find out."""
        if isinstance(progress := self.read(), Unstarted):
            self.write(progress.start(*progress.arguments))
        elif isinstance(progress, Stateless):
            _prepare_sources(progress.arguments)

    def made_stateless(self) -> "Lazy":
        """For a generator of the library's that has just been made: see `Stateless`."""
        progress = self.read()
        self.write(Stateless(progress.key, progress.push, progress.arguments))
        return self


@dataclass
class Pull:
    """A request for one item."""

    iterator: Lazy
    end: Hashable
    """The label for when there is none. Paths bring what a generator returns."""
    shared: dict[Hashable, Callable[[], object]] = field(default_factory=dict)
    """Code for which paths have been set aside, so that it is emitted once. It gives the item."""

    def item(self) -> object:
        label, progress = object(), self.iterator.read()
        control.attempt(label, control.resolved, lambda option: option.advance(self), progress)
        for emit in self.shared.values():
            control.attempt(label, emit)
        return control.arrive(label)


class Progress(Composite):
    """How far an iterator has got. A subclass has one of these methods, or both."""

    def for_each(self, iterator: Lazy, take: Take) -> object:
        """Emit a loop over the remaining items. Gives what a generator returns."""
        return pull_all(iterator, take)

    def advance(self, pull: Pull) -> object:
        """Give the next item. If there is none, leave for the pull's `end`."""
        now, label = trace(), object()

        def take(item: object) -> None:
            raise now.leave(label, item)

        control.attempt(pull.end, self.for_each, pull.iterator, take)
        return control.arrive(label)


@dataclass(eq=False)
class AtIndex(Progress):
    """At an index of a sequence, whose items are read only as they are reached."""

    sequence: Any
    index: Size = 0

    def for_each(self, iterator: Lazy, take: Take) -> object:
        if isinstance(self.sequence, Choice) or not is_static(self.index):
            return pull_all(iterator, take)
        rounds = larger(difference(length(self.sequence), self.index), 0)
        return pull_all(iterator, take, rounds, has_unlike_items(self.sequence))

    def advance(self, pull: Pull) -> object:
        def stop(sequence: object) -> None:
            if may_grow(sequence):  # Its iterator stays at the end all the same.
                pull.iterator.write(replace(self, index=PAST_ANY_END))
            raise trace().leave(pull.end)

        def read(sequence: object) -> object:
            size = length(sequence)
            control.branch(is_same(size, 0) or self.index >= size, lambda: stop(sequence))
            pull.iterator.write(replace(self, index=self.index + 1))
            return item_at(sequence, self.index)

        return control.resolved(read, self.sequence)


@dataclass(eq=False)
class Unstarted(Progress):
    """It may yet be pushed, by `push(take, *arguments)`, or pulled, from `start(*arguments)`."""

    FIXED = 3
    key: Hashable
    """Two merge only if this is the same."""
    push: Callable[..., object]
    start: Callable[..., Progress]
    arguments: tuple[object, ...]

    def for_each(self, iterator: Lazy, take: Take) -> object:
        if iterator.sites & trace().findings.resumed:
            iterator.write(self.start(*self.arguments))
            return for_each(iterator, take)
        iterator.write(_Pushed(iterator.sites))
        return self.push(take, *self.arguments)

    def advance(self, pull: Pull) -> object:
        pull.iterator.write(progress := self.start(*self.arguments))
        return progress.advance(pull)


@dataclass(eq=False)
class Stateless(Progress):
    """Like `map`, it has no place but that of the iterators in its `arguments`.

    So each use simply starts it again, even after it has ended or raised.
    """

    FIXED = 2
    key: Hashable
    push: Callable[..., object]
    arguments: tuple[object, ...]

    def for_each(self, iterator: Lazy, take: Take) -> object:
        return self.push(take, *self.arguments)


@dataclass(eq=False)
class _Pushed(Progress):
    FIXED = 1
    sites: frozenset[Site]

    def for_each(self, iterator: Lazy, take: Take) -> None:
        """Its place was not kept. So this attempt is void, and the next one pulls it."""
        trace().findings.resumed |= self.sites


class _Finished(Progress):
    def for_each(self, iterator: Lazy, take: Take) -> None:
        """It has no more items."""


class _Interrupted(Progress):
    def for_each(self, iterator: Lazy, take: Take) -> None:
        message = "compiled code cannot go on with this iterator after it has raised"
        trace().require(False, RuleError, message)


FINISHED, INTERRUPTED = _Finished(), _Interrupted()


@dataclass(eq=False)
class Rows(Composite):
    """Sequences side by side, as `zip` sees them. Only an AtIndex holds one."""

    is_sequence = True
    columns: tuple[Any, ...]

    def length(self) -> Size:
        lengths = [control.resolved(length, column) for column in self.columns]
        return functools.reduce(smaller, lengths or [0])

    def item_at(self, index: Size) -> tuple[object, ...]:
        return tuple(control.resolved(item_at, column, index) for column in self.columns)


def is_sequence(value: object) -> bool:
    if isinstance(value, AbstractValue):
        return value.is_sequence
    return isinstance(value, tuple | list | str | bytes | range | np.ndarray)


def length(value: Any) -> Any:
    if isinstance(value, int | float | np.number | np.bool_) and not hasattr(value, "__len__"):
        raise not_a_collection(f"object of type {type(value).__name__!r} has no len()", value)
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


def iterator_of(iterable: object) -> Any:
    """`iter(iterable)`, as a Lazy even if that gives an object with `__next__`."""
    if iterable is POISON:
        return iterable

    def wrapped(iterator: object) -> object:
        if isinstance(iterator, Lazy) or iterator is POISON:
            return iterator
        if not (method := trace().special_method(iterator, "__next__")):
            raise TypeError(f"iter() returned non-iterator of type {type_of(iterator).__name__!r}")
        return trace().call(_results, method).made_stateless()

    return control.resolved(wrapped, trace().call(iter, iterable))


def _results(method: Callable[[], object]) -> Generator[object, None, object]:
    """The interpreter runs this, for an object's `__next__`."""
    while True:
        try:
            item = method()
        except StopIteration as stop:
            return stop.args[0] if stop.args else None
        yield item


def begun(iterable: object) -> object:
    """For one loop, which starts later: `iter(iterable)`, unless that call could not be noticed."""
    if all(isinstance(option, Lazy) or is_sequence(option) for option in options_of(iterable)):
        return iterable
    return iterator_of(iterable)


def pulled(iterable: object) -> object:
    """An iterator that keeps its place from one loop to the next."""
    iterator = iterator_of(iterable)
    if isinstance(iterator, Lazy):
        iterator.prepare_to_pull()
    return iterator


@functools.singledispatch
def for_each(iterable: object, take: Take) -> object:
    """Emit a loop that calls `take` with each item. Gives what a generator returns."""
    if iterable is POISON:
        control.branch(trace().unknown(), lambda: take(POISON) and None)
        return POISON
    if not is_sequence(iterable):
        return for_each(iterator_of(iterable), take)
    size = length(iterable)
    counted(
        lambda: length(iterable) if may_grow(iterable) else size,
        lambda index: take(item_at(iterable, index)),
        has_unlike_items(iterable),
    )
    return None


@for_each.register
def _for_each_option(iterable: Choice, take: Take) -> object:
    return control.for_options(iterable, lambda option: for_each(option, take))


@for_each.register
def _for_each_remaining(iterable: Lazy, take: Take) -> object:
    if any(frame.iterator is iterable for frame in trace().frames):
        trace().require(False, ValueError, "generator already executing")
    if isinstance(progress := iterable.read(), Progress):
        return progress.for_each(iterable, take)
    return for_each(POISON, take) if progress is POISON else pull_all(iterable, take)


def _prepare_sources(value: object) -> None:
    if isinstance(value, Lazy):
        value.prepare_to_pull()
    for part in value if isinstance(value, tuple) else ():
        _prepare_sources(part)


def pull_all(
    iterator: Lazy, take: Take, rounds: Size | None = None, must_unroll: bool = False
) -> object:
    end = object()

    def body() -> None:
        take(Pull(iterator, end).item())

    control.repeat(body, rounds, must_unroll)
    return control.arrive(end)


def may_grow(sequence: object) -> bool:
    if isinstance(sequence, Rows):
        return any(map(may_grow, sequence.columns))
    return isinstance(sequence, ListRef | Choice)


def counted(size: Callable[[], Size], take: Take, must_unroll: bool = False) -> None:
    """Call `take` with 0, 1 and so on, while that is below `size()`."""
    now, label, counter = trace(), object(), Cell.holding(0)

    def body() -> None:
        index = now.heap[counter]
        control.leave_if(index >= size(), label)
        now.heap[counter] = index + 1
        take(index)

    control.repeat(body, size(), must_unroll, counter)
    control.arrive(label)
    del now.heap[counter]


def has_unlike_items(sequence: object) -> bool:
    """Whether a loop over it is better unrolled, since its items are not all like numbers."""
    if isinstance(sequence, Rows):
        return any(map(has_unlike_items, sequence.columns))
    items = listed_items(sequence)
    if items is None or len(items) > _MOST_UNROLLED or all(map(_is_numeric, items)):
        return False
    are_objects = all(isinstance(item, Ref) or item is None or is_member(item) for item in items)
    return not are_objects or len(items) <= _MOST_OBJECTS_UNROLLED


def _is_numeric(item: object) -> bool:
    if isinstance(item, tuple | list) and not hasattr(item, "_fields"):
        return all(map(_is_numeric, item))
    return isinstance(item, NUMBERS) or (
        isinstance(item, Sized) and is_constant(item) and not isinstance(item, str | tuple | dict)
    )
