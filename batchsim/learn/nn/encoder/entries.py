"""Listing a sample's entries: the index and the value of each input that is not 0.

An index is a place among the encoder's *units*: first the observation's inputs, then the outputs of
each layer. An entry takes two words of 32 bits. Each function adds entries at `end`, and moves it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from batchsim.compiler.staging import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    minimum,
    set_bits,
    when,
    where,
)
from batchsim.learn.nn.simd import clip

BLOCK = 64
"""Numbers that are tested at once. The units are read up to this far past their end."""


class SparseEntry(NamedTuple):
    """An entry, with what `EncoderLayout.tables` says of its unit."""

    unit: Value
    value: Value
    weights: Value
    target: Value


Entries = Callable[[], Iterator[SparseEntry]]
"""Starts a loop over some."""


def each_entry(
    entries: Pointer, places: Pointer, start: Value, stop: Value
) -> Iterator[SparseEntry]:
    indices, places = Pointer(entries.node, np.uint32), Pointer(places.node, np.int32)
    for place in loop(2 * start, 2 * stop, 2):
        unit = indices[place].astype(np.int64)
        weights, target = (places[2 * unit + word].astype(np.int64) for word in range(2))
        yield SparseEntry(unit, entries[place + 1], weights, target)


def _add(entries: Pointer, end: Variable, index: Value, value: object) -> None:
    Pointer(entries.node, np.uint32)[2 * end.value] = index.astype(np.uint32)
    entries[2 * end.value + 1] = value
    end.value += 1


def _first_bits(count: Value) -> Value:
    return where(count < BLOCK, (constant(1, np.int64) << (count & BLOCK - 1)) - 1, -1)


def list_units(entries: Pointer, end: Variable, units: Pointer, first: Value, count: Value) -> None:
    """What a ReLU leaves of `count` units. NaN is listed too, so that it spreads and is noticed."""
    for block in loop(first, first + count, BLOCK):
        is_set = ~((units + block).vectors(BLOCK)[0] <= 0.0)
        for bit in set_bits(is_set.bits() & _first_bits(first + count - block)):
            _add(entries, end, block + bit, units[block + bit])


def list_numbers(
    entries: Pointer,
    end: Variable,
    numbers: Pointer,
    count: Value,
    first: Value,
    scaling: Sequence[Pointer],
) -> Value:
    """Scale a part's numbers, in place, and list them. Gives a word that is 0 if all are finite."""
    wrong, whole = Variable(0), count // BLOCK * BLOCK

    def scaled(at: Callable[[Pointer], Pointer]) -> Value:
        number, (mean, factor, limit) = at(numbers)[0], (at(row)[0] for row in scaling)
        is_wrong = ~(abs(number) < np.inf)
        wrong.value |= is_wrong.bits() if is_wrong.width else is_wrong.astype(np.int64)
        at(numbers)[0] = value = clip((number - mean) * factor, -limit, limit)
        return value

    for block in loop(0, whole, BLOCK):
        values = scaled(lambda pointer: (pointer + block).vectors(BLOCK))  # noqa: B023
        for bit in set_bits((~(values == 0.0)).bits()):
            _add(entries, end, first + block + bit, numbers[block + bit])
    for place in loop(whole, count):
        value = scaled(lambda pointer: pointer + place)  # noqa: B023
        _add(entries, end, first + place, value)
        end.value -= (value == 0.0).astype(np.int64)
    return wrong.value


def list_bytes(
    entries: Pointer,
    end: Variable,
    row: Pointer,
    usual: Pointer,
    first: Value,
    count: Value,
    is_signed: Value,
) -> None:
    """A binary part of BLOCK or more bytes, straight from the observation.

    Its only scaling is that each byte's `usual` value is subtracted.
    """
    sign = (is_signed * 128).astype(np.int32)
    for block in loop(0, count, BLOCK):
        start = minimum(block, count - BLOCK)  # The last block overlaps the one before.
        own, others = row + start, usual + start
        differs = own.vectors(BLOCK)[0] != others.vectors(BLOCK)[0]
        for bit in set_bits(differs.bits() & (_first_bits(block - start) ^ -1)):
            value = (own[bit].astype(np.int32) ^ sign) - sign - others[bit].astype(np.int32)
            _add(entries, end, first + start + bit, value.astype(np.float32))


def list_choices(
    entries: Pointer, end: Variable, numbers: Pointer, count: Value, first: Value, kinds: Pointer
) -> Value:
    """One entry for each category. `kinds` has each one's count of values and its lowest.

    Gives a word that is 0 if all lie within their spaces.
    """
    wrong, index = Variable(0), Variable(first)
    for place in loop(count):
        choices, choice = kinds[2 * place], numbers[place] - kinds[2 * place + 1].astype(np.float32)
        is_known = (choice >= 0.0) & (choice < choices.astype(np.float32))
        with when(is_known):
            _add(entries, end, index.value + choice.astype(np.int64), 1.0)
        wrong.value |= (~is_known).astype(np.int64)
        index.value += choices
    return wrong.value
