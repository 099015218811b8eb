"""Items, lengths and `in` for a `OneOf` containers. The items of them all make one table."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.lib.tables.searching import compares_simply, place_among
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.numbers import Flag, Num, Size
from batchsim.compiler.values.tables.columns import tabulated
from batchsim.compiler.values.tables.families import OneOf
from batchsim.compiler.values.tables.lookups import integer_at

_SEQUENCES = {list, str, bytes, np.str_, np.bytes_, range}
_LONGEST_UNROLLED = 16
_MOST_ITEMS = 2**20


class _ChosenSequence(AbstractValue):
    """A OneOf sequences, for a loop that need not know which."""

    is_sequence = True

    def __init__(self, members: Sequence[Any], tag: Num) -> None:
        self.members, self.tag = members, tag
        self.lengths = list(map(len, self.members))

    def length(self) -> Size:
        return integer_at(self.lengths, self.tag)

    def item_at(self, index: Size) -> Any:
        if isinstance(index, Num):
            start = integer_at(np.cumsum([0, *self.lengths[:-1]]), self.tag)
            return tabulated(list(itertools.chain(*self.members)), start + index)
        filler = max(self.members, key=len)[index]
        return tabulated([x[index] if index < len(x) else filler for x in self.members], self.tag)


def as_sequence(choice: OneOf) -> _ChosenSequence | None:
    are_arrays = choice.classes == {np.ndarray} and all(x.ndim for x in choice.options)
    if not (choice.classes <= _SEQUENCES or are_arrays):
        return None
    sequence = _ChosenSequence(choice.options, choice.tag)
    return sequence if 0 < sum(sequence.lengths) <= _MOST_ITEMS else None


@sequences.for_each.register
def _for_each_item(iterable: OneOf, take: sequences.Take) -> object:
    if (sequence := as_sequence(iterable)) is None:
        return control.for_options(iterable, lambda member: sequences.for_each(member, take))
    size = sequence.length()
    is_short = not isinstance(size, Num) and size <= _LONGEST_UNROLLED
    sequences.counted(lambda: size, lambda index: take(sequence.item_at(index)), is_short)
    return None


def item_of(choice: OneOf, key: Any) -> Any:
    """`choice[key]`, or NotImplemented if that must be worked out member by member."""
    if choice.classes <= {dict, list} and not isinstance(key, tuple) and compares_simply(key):
        try:
            return tabulated([member[key] for member in choice.options], choice.tag)
        except (LookupError, TypeError):
            return NotImplemented
    if choice.classes == {dict} and (place := _place_in(choice, key)) is not None:
        require_key(place, key)
        values = [value for member in choice.options for value in member.values()]
        return tabulated(values, place)
    if isinstance(key, Num) and (sequence := as_sequence(choice)) is not None:
        message = f"{type(choice.options[0]).__name__} index out of range"
        return sequence.item_at(sequences.position(key, sequence.length(), message))
    return NotImplemented


def has(choice: OneOf, item: object) -> Flag | None:
    """`item in choice`, or None if that must be worked out member by member."""
    place = _place_in(choice, item) if choice.classes <= {dict, set, frozenset, list} else None
    return None if place is None else place >= 0


def require_key(place: Size, key: object) -> None:
    """Raise KeyError where a search has given -1."""
    if trace().is_handled():  # An `except` may look at the key.
        control.branch(place < 0, lambda: trace().call(_raise_key_error, key))
    else:
        trace().require(place >= 0, KeyError, key)


def _raise_key_error(key: object) -> None:
    raise KeyError(key)


def _place_in(choice: OneOf, wanted: object) -> Size | None:
    """Among the keys of all members, one after another."""
    keys: Sequence[object] = [(tag, key) for tag, x in enumerate(choice.options) for key in x]
    return place_among(keys, (choice.tag, wanted))
