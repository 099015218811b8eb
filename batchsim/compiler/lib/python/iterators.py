"""The built-in functions that make iterators, and `next`.

Each calls `iter` on its arguments at once, and then takes an item only when Python would.
"""

import enum
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import ChangesConstant, Unsupported
from batchsim.compiler.lib.numpy.construction import shape_from
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import equal, larger
from batchsim.compiler.values.base import AbstractValue, misuse, not_a_collection, type_of
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.composites import Composite, Raised
from batchsim.compiler.values.numbers import Size, as_index
from batchsim.compiler.values.sequences import AtIndex, Lazy, Rows, Take, Unstarted

_T = TypeVar("_T")

# For overloads. One takes a single item from a `pulled` iterator by `for item in it: break`.
begun: Callable[[Any], Any] = intrinsic(resolves=False)(sequences.begun)
pulled: Callable[[Any], Any] = intrinsic(resolves=False)(sequences.pulled)
iterator_of: Callable[[Any], Any] = intrinsic(resolves=False)(sequences.iterator_of)
stateless: Callable[[Any], Any] = intrinsic()(Lazy.made_stateless)
is_sequence: Callable[[Any], Any] = intrinsic()(lambda value: sequences.is_sequence(value))
integer: Callable[[Any], Any] = intrinsic()(lambda value: as_index(value))


@intrinsic(iter, folds=False)
def _iter(iterable: object, /, *sentinel: object) -> object:
    now = trace()
    if sentinel:
        return now.call(_until, iterable, *sentinel)
    if isinstance(iterable, Lazy):
        return iterable
    if special := now.special_method(iterable, "__iter__"):
        return now.call(special)
    if not sequences.is_sequence(iterable):
        if special := now.special_method(iterable, "__getitem__"):
            return now.call(_by_index, special)
        if iterable is None or isinstance(iterable, AbstractValue | int | float):
            message = f"{type_of(iterable).__name__!r} object is not iterable"
            raise not_a_collection(message, iterable)
        _refuse_if_shared(iterable)
        iterable = now.scope.items_of(iterable)
    return Lazy.at(AtIndex(iterable))


def _refuse_if_shared(constant: object) -> None:
    if hasattr(type_of(constant), "__next__"):
        message = "all lanes would share this iterator"
        raise ChangesConstant(message, constant)


def _until(function: Callable[[], _T], sentinel: object) -> Iterator[_T]:
    while sentinel not in (item := function(),):
        yield item


def _by_index(item_at: Callable[[int], _T]) -> Iterator[_T]:
    index = 0
    while True:
        try:
            item = item_at(index)
        except (IndexError, StopIteration):
            return
        yield item
        index += 1


@intrinsic(next, folds=False, resolves=False)
def _next(iterator: object, /, *default: object) -> object:
    now, label = trace(), object()

    def take(item: object) -> None:
        raise now.leave(label, item)

    def first(iterator: object) -> object:
        if not isinstance(iterator, Lazy):
            if special := now.special_method(iterator, "__next__"):
                return now.call(_call_or, special, *default) if default else now.call(special)
            _refuse_if_shared(iterator)
            raise TypeError(f"{type_of(iterator).__name__!r} object is not an iterator")
        result = sequences.for_each(iterator, take)
        if default:
            return default[0]
        raise throw(now.call(StopIteration, *(() if result is None else (result,))))

    control.attempt(label, control.resolved, first, iterator)
    return control.arrive(label)


def throw(error: Raised | Choice) -> Ended:
    """`Trace.throw`, for what may be StopIteration, which no generator passes on."""
    now = trace()
    stops = any(
        isinstance(x, Raised) and issubclass(x.kind, StopIteration) for x in options_of(error)
    )
    frame = next((x for x in reversed(now.frames) if x.handler or x.on_yield), None)
    if not stops or frame is None or frame.handler:
        return now.throw(error)
    if isinstance(error, Choice):
        return control.for_options(error, _raise)
    if not frame.is_users:
        raise Unsupported("StopIteration could end this iterator early: give `next` a default")
    return now.throw(now.call(RuntimeError, "generator raised StopIteration"))


def _raise(error: Raised) -> None:
    raise throw(error)


def _call_or(method: Callable[[], object], default: object) -> object:
    try:
        return method()
    except StopIteration:
        return default


@intrinsic(zip, folds=False, resolves=False)
def _zip(*iterables: object, strict: object = False) -> object:
    now = trace()
    if all(map(sequences.is_sequence, iterables)):
        lengths = [sequences.length(each) for each in iterables]
        is_even = all(equal(size, lengths[0]) is True for size in lengths)
        if strict is False or (is_even and not sequences.may_grow(Rows(iterables))):
            return Lazy.at(AtIndex(Rows(iterables)))
    first, others = sequences.iterator_of(iterables[0]), map(sequences.pulled, iterables[1:])
    return now.call(stateless, now.call(_zipped, first, tuple(others), strict))


def _zipped(
    first: Iterator[object], others: tuple[Iterator[object], ...], strict: bool
) -> Iterator[tuple[object, ...]]:
    for item in first:
        row: tuple[object, ...] = (item,)
        for other in others:
            for more in other:
                row = (*row, more)
                break
            else:
                if strict:
                    raise ValueError(f"zip() argument {len(row) + 1} is shorter than argument 1")
                return
        yield row
    for other in others if strict else ():
        for _ in other:
            raise ValueError("zip() has an argument that is longer than argument 1")


@intrinsic(enumerate, folds=False, resolves=False)
def _enumerate(iterable: object, start: object = 0) -> object:
    return trace().call(_numbered, sequences.begun(iterable), as_index(control.promoted(start)))


def _numbered(items: Iterable[_T], number: int) -> Iterator[tuple[int, _T]]:
    for item in items:
        yield number, item
        number += 1


@intrinsic(reversed, folds=False)
def _reversed(sequence: Any, /) -> object:
    now = trace()
    if special := now.special_method(sequence, "__reversed__"):
        return now.call(special)
    if isinstance(sequence, tuple | list | dict | enum.EnumType):  # It cannot change.
        return Lazy.at(AtIndex(tuple(sequence)[::-1]))
    if not (sequences.is_sequence(sequence) or now.special_method(sequence, "__getitem__")):
        raise misuse(f"{type_of(sequence).__name__!r} object is not reversible", sequence)
    return now.call(_backwards, sequence, now.call(len, sequence), sequences.may_grow(sequence))


def _backwards(sequence: Sequence[_T], size: int, may_shrink: bool) -> Iterator[_T]:
    for index in range(size - 1, -1, -1):
        if may_shrink and index >= len(sequence):
            return
        yield sequence[index]


@overload(map, folds=False)
def _map(
    function: Callable[..., _T], first: Iterable[object], /, *others: Any, strict: bool = False
) -> Iterator[_T]:
    if others:
        return stateless(called_with_each(function, zip(first, *others, strict=strict)))
    return stateless(_mapped(function, iterator_of(first)))


def _mapped(function: Callable[[Any], _T], items: Iterator[object]) -> Iterator[_T]:
    for item in items:
        yield function(item)


def called_with_each(function: Callable[..., _T], rows: Iterator[Any]) -> Iterator[_T]:
    for row in rows:
        yield function(*row)


@overload(filter, folds=False)
def _filter(function: Callable[[_T], object] | None, iterable: Iterable[_T], /) -> Iterator[_T]:
    return stateless(filtered(function, iterator_of(iterable), True))


def filtered(
    test: Callable[[_T], object] | None, items: Iterator[_T], wanted: bool
) -> Iterator[_T]:
    for item in items:
        passes = item if test is None else test(item)
        if passes if wanted else not passes:
            yield item


@dataclass(eq=False)
class _Indices(Composite):
    """Every index of an array with this shape, in order."""

    is_sequence = True
    shape: tuple[Size, ...]

    def length(self) -> Size:
        return math.prod(self.shape)

    def item_at(self, index: Size) -> tuple[Size, ...]:
        places = []
        for size in reversed(self.shape):
            places.append(index % larger(size, 1))
            index //= larger(size, 1)
        return tuple(reversed(places))


@intrinsic(np.ndindex, folds=False)
def _ndindex(*shape: object) -> Lazy:
    sizes = shape_from(shape if len(shape) != 1 else shape[0])
    for size in sizes if trace().is_in_users_code else ():
        trace().require(size >= 0, ValueError, "negative dimensions are not allowed")
    return Lazy.at(Unstarted(len(sizes), _push_indices, _first_index, (sizes,)))


def _first_index(shape: tuple[Size, ...]) -> AtIndex:
    return AtIndex(_Indices(shape))


def _push_indices(take: Take, shape: tuple[Size, ...], first: tuple[Size, ...] = ()) -> None:
    """Emit a loop for each axis of `shape`, inside those whose counters are `first`."""
    if shape:
        sequences.counted(lambda: shape[0], lambda n: _push_indices(take, shape[1:], (*first, n)))
    else:
        take(first)


overload(np.ndenumerate, folds=False)(lambda arr: _with_indices(np.asarray(arr)))


def _with_indices(array: np.ndarray) -> Iterator[tuple[tuple[int, ...], object]]:
    for index in np.ndindex(array.shape):
        yield index, array[index]
