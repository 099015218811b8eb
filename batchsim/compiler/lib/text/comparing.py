"""Comparing and searching strings, of which one at least is not one of a few."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from batchsim.compiler.lib.tables import searching
from batchsim.compiler.lib.text import routines
from batchsim.compiler.lib.text.strings import (
    Character,
    built,
    character_code,
    is_text,
    span_of,
    staged,
    unstaged,
)
from batchsim.compiler.values.arithmetic import either, equal, larger, operate
from batchsim.compiler.values.numbers import INT, Flag, Size, pick, weak
from batchsim.compiler.values.tables.families import OneOf, one_of
from batchsim.compiler.values.tables.lookups import integer_at

ORDERS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_LONGEST_CHAIN = 8


def compared(function: Callable[..., Any], a: object, b: object) -> Flag:
    """`function(a, b)`, for one of the ORDERS."""
    is_equality = function is operator.eq or function is operator.ne
    codes = [_code_or_none(x) if is_equality else character_code(x) for x in (a, b)]
    if codes[0] is not None and codes[1] is not None and Character in (type(a), type(b)):
        return weak(operate(function, *codes))
    order = routines.compare(*span_of(a).arguments(), *span_of(b).arguments())
    return weak(operate(function, unstaged(order), 0))


def _code_or_none(value: object) -> Size | None:
    """As `character_code`, with -1 for a constant of another length."""
    if not isinstance(value, str | OneOf):
        return character_code(value)
    members, tag = (value.options, value.tag) if isinstance(value, OneOf) else ((value,), 0)
    return integer_at([ord(x) if len(x) == 1 else -1 for x in members], tag)


def position(
    text: object, part: object, start: Size, stop: Size, is_backwards: bool = False
) -> Size:
    """Where `part` lies within `text[start:stop]`, or -1. `start` is not negative."""
    whole, wanted = span_of(text), span_of(part)
    last = stop - wanted.size
    steps = last if is_backwards else start, last - start + 1, -1 if is_backwards else 1
    return unstaged(routines.search(whole.start, *map(staged, steps), *wanted.arguments()))


def has_part(text: Any, part: object) -> Flag:
    """`part in text`."""
    if not is_text(part):
        raise TypeError("'in <string>' requires string as left operand")
    if isinstance(text, str) and isinstance(part, Character):
        if len(text) > _LONGEST_CHAIN:
            return place_of(tuple(text), part) >= 0
        found: Flag = False
        for character in text:
            found = either(found, equal(part.code, ord(character)))
        return weak(found)
    text = text if isinstance(text, str | OneOf) else built(text)
    return position(text, part, 0, span_of(text).size) >= 0


def hash_of(text: Any) -> Size:
    """Equal for equal strings, of whichever kind."""
    if isinstance(text, str | OneOf):
        members, tag = (text.options, text.tag) if isinstance(text, OneOf) else ((text,), 0)
        return integer_at(list(map(routines.hash_of, members)), tag)
    if isinstance(text, Character):
        return text.code
    return unstaged(routines.hashed(*span_of(text).arguments()))


def place_of(keys: Sequence[Any], text: object) -> Any:
    """As `searching.place_among`, for a string that is not one of a few."""
    if not all(map(searching.compares_simply, keys)):
        return None
    places = {key: place for place, key in reversed(list(enumerate(keys))) if isinstance(key, str)}
    if isinstance(text, Character):
        places = {key: place for key, place in places.items() if len(key) == 1}
    hashes = list(map(routines.hash_of, places))
    if not places or len(set(hashes)) < len(hashes):
        return None if places else -1
    text = text if isinstance(text, Character) else built(text)
    row = searching.row_of(np.array([hashes], INT).T, np.arange(len(hashes)), [hash_of(text)])
    place = pick(row >= 0, integer_at(list(places.values()), safe := larger(row, 0)), -1)
    if isinstance(text, Character):
        return place
    candidate = one_of(list(map(str.__str__, places)), safe)
    return pick(compared(operator.eq, text, candidate), place, -1)
