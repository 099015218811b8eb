"""The functions that make iterators."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.lib.numpy.construction import shape_from
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import sequences
from batchsim.compiler.values.arithmetic import equal, smaller
from batchsim.compiler.values.base import AbstractValue, misuse, type_of
from batchsim.compiler.values.numbers import Size
from batchsim.compiler.values.sequences import Lazy, Take


@intrinsic(iter, folds=False)
def _iter(iterable: object) -> object:
    if isinstance(iterable, Lazy):
        return iterable
    if not sequences.is_sequence(iterable):
        if special := trace().special_method(iterable, "__iter__"):
            return trace().call(special)
        if isinstance(iterable, AbstractValue):
            raise misuse(f"{type_of(iterable).__name__!r} object is not iterable", iterable)
        iterable = trace().scope.items_of(iterable)
    return Lazy.of(_produce_items, iterable)


def _produce_items(take: Take, iterable: object) -> None:
    sequences.for_each(iterable, take)


@intrinsic(zip, folds=False)
def _zip(*iterables: object, strict: bool = False) -> Lazy:
    lazy = [place for place, iterable in enumerate(iterables) if isinstance(iterable, Lazy)]
    if lazy and not strict:
        at = lazy[0]
        return trace().call(_zip_lazily, iterables[:at], iterables[at], iterables[at + 1 :])
    return Lazy.of(_produce_zipped, strict, *iterables)


def _zip_lazily(
    before: Iterable[Iterable[object]],
    iterator: Iterable[object],
    after: Iterable[Iterable[object]],
) -> Iterator[tuple[object, ...]]:
    """`zip(*before, iterator, *after)`, taking no more from `iterator` than Python would."""
    first, last, index = [list(x) for x in before], [list(x) for x in after], 0
    if all(first):
        for item in iterator:
            if any(index >= len(items) for items in last):
                return
            yield *[items[index] for items in first], item, *[items[index] for items in last]
            index += 1
            if any(index >= len(items) for items in first):
                return


def _produce_zipped(take: Take, strict: bool, *iterables: object) -> None:
    lists = [x if sequences.is_sequence(x) else sequences.collected(x) for x in iterables]

    def shortest() -> Size:
        return functools.reduce(smaller, [sequences.length(items) for items in lists] or [0])

    def take_row(index: Size) -> None:
        take(tuple(sequences.item_at(items, index) for items in lists))

    sequences.counted(shortest, take_row, any(map(sequences.is_mixed, lists)))
    for items in lists if strict else ():
        is_shortest = equal(sequences.length(items), shortest())
        trace().require(is_shortest, ValueError, "zip() arguments differ in length")


@intrinsic(np.ndindex, folds=False)
def _ndindex(*shape: object) -> Lazy:
    return Lazy.of(_produce_indices, (), shape_from(shape if len(shape) != 1 else shape[0]))


def _produce_indices(take: Take, first: tuple[Size, ...], shape: tuple[Size, ...]) -> None:
    """Emit a loop for each axis of `shape`, inside those whose counters are `first`."""
    if shape:
        sequences.counted(
            lambda: shape[0], lambda n: _produce_indices(take, (*first, n), shape[1:])
        )
    else:
        take(first)
