"""The place of a lane's key among constant keys, in a time that does not grow with their number.

Each part of the key that varies is turned into an integer, its *code*. Where the constant keys'
codes lie close together they index a table, and otherwise they are hashed.
"""

import enum
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.values.arithmetic import both, equal
from batchsim.compiler.values.base import AbstractValue, is_constant
from batchsim.compiler.values.numbers import (
    FLOAT,
    INT,
    UINT,
    Flag,
    Num,
    Size,
    bitcast,
    convert,
    pick,
    weak,
)
from batchsim.compiler.values.tables.families import OneOf
from batchsim.compiler.values.tables.lookups import flag_at, integer_at

_LONGEST_CHAIN = 8  # So few keys are simply compared with a number.
_SMALL_TABLE, _MOST_SLOTS_FOR_A_KEY = 4096, 8
_LARGEST_EXACT = 2**53
_ATOMS = {str, bytes, np.str_, np.bytes_, type(None)}
_REALS = (int, float, np.integer, np.float64, np.bool_)
_MOST_MOVES = 200


class _KeyPart(NamedTuple):
    code: Size
    code_of: Callable[[Any], int | None]
    """For the same part of a constant key. None if that cannot equal it."""


def place_among(keys: Sequence[object], wanted: object) -> Size | None:
    """The first index of `wanted`, or -1. None if the keys must be compared one by one."""
    if isinstance(wanted, Num) and len(keys) <= _LONGEST_CHAIN:
        return None
    if not _can_encode(wanted) or not all(map(compares_simply, keys)):
        return None
    if len(keys) <= _LONGEST_CHAIN and not any(isinstance(x, OneOf) for x in _leaves(wanted)):
        return None
    if isinstance(wanted, OneOf):
        places = {key: place for place, key in reversed(list(enumerate(keys)))}
        return integer_at([places.get(member, -1) for member in wanted.options], wanted.tag)
    parts = [_part(leaf) for leaf in _leaves(wanted) if isinstance(leaf, AbstractValue)]
    rows: dict[tuple[Any, ...], int] = {}
    for place, key in enumerate(keys):
        found: list[object] = []
        if _match(key, wanted, found):
            codes = tuple(part.code_of(x) for part, x in zip(parts, found, strict=True))
            if None not in codes:
                rows.setdefault(codes, place)
    if not rows or not parts:
        return rows.get((), -1)
    table, found_at = np.array(list(rows), INT), np.array(list(rows.values()))
    return row_of(table, found_at, [part.code for part in parts])


def row_of(table: np.ndarray, places: np.ndarray, codes: Sequence[Size]) -> Any:
    """Among `places`, that for the row of `table` which has these codes; or -1."""
    spans = [int(column.max()) - int(column.min()) + 1 for column in table.T]
    is_dense = math.prod(spans) <= max(_SMALL_TABLE, _MOST_SLOTS_FOR_A_KEY * len(table))
    return (_by_index if is_dense else _by_hash)(table, places, codes)


def equal_members(a: object, b: object, gives_bool: bool = False) -> Flag | None:
    """`a == b` for a OneOf, and another or a constant. None if they do not compare so simply.

    With `gives_bool` it is also None for NumPy's numbers, whose `==` gives NumPy's own boolean.
    """
    a, b = (a, b) if isinstance(a, OneOf) else (b, a)
    if not isinstance(a, OneOf) or isinstance(b, tuple | Num):
        return None
    if not (_can_encode(a) and _can_encode(b)) or (
        gives_bool and isinstance(b, np.number | np.bool_)
    ):
        return None
    if isinstance(b, OneOf):
        codes = {member: code for code, member in reversed(list(enumerate(b.options)))}
        first, second = (integer_at([codes.get(x, -1) for x in y.options], y.tag) for y in (a, b))
        return weak(equal(first, second))
    flags = [bool(member == b) for member in a.options]
    if isinstance(same := flag_at(flags, a.tag), Num):
        if_true, if_false = ([n for n, x in enumerate(flags) if x is y] for y in (True, False))
        trace().tests[same.node] = a, if_true, if_false
    return same


def compares_simply(value: Any) -> bool:
    """Whether it is a constant with a hash and an `==` that agree, and run no code of a user's."""
    if (kind := type(value)) in _ATOMS:
        return True
    if kind is int or kind is float:
        return abs(value) < _LARGEST_EXACT if kind is float else abs(value) < 2**63
    if isinstance(value, AbstractValue) or kind.__hash__ is None:
        return False
    if isinstance(value, tuple):
        return (
            kind.__eq__ is tuple.__eq__ and _has_own_hash(kind) and all(map(compares_simply, value))
        )
    if isinstance(value, enum.Enum):
        return trace().scope.acts_as_its_base(kind) and _has_own_hash(kind)
    if isinstance(value, _REALS):
        return trace().scope.acts_as_its_base(kind) and abs(value.real + 0.0) < _LARGEST_EXACT
    return kind.__eq__ is object.__eq__ and kind.__hash__ is object.__hash__ and is_constant(value)


def _has_own_hash(kind: type) -> bool:
    """Whether it is that of the built-in class with which it compares."""
    if issubclass(kind, enum.Enum) and kind.__eq__ is object.__eq__:
        return kind.__hash__ is enum.Enum.__hash__
    return any(kind.__hash__ is x.__hash__ for x in (tuple, int, str) if kind.__eq__ is x.__eq__)


def _can_encode(value: object) -> bool:
    if isinstance(value, Num):
        return value.dtype == FLOAT or (value.dtype.kind != "f" and value.dtype != UINT)
    if isinstance(value, tuple):
        return type(value).__eq__ is tuple.__eq__ and all(map(_can_encode, value))
    if isinstance(value, OneOf):
        return value.has_strings or all(map(compares_simply, value.options))
    return compares_simply(value)


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _match(key: Any, wanted: object, found: list[object]) -> bool:
    """Whether `key` has the constant parts of `wanted`. Its others are added to `found`."""
    if isinstance(wanted, tuple):
        is_alike = isinstance(key, tuple) and len(key) == len(wanted)
        return is_alike and all(map(_match, key, wanted, itertools.repeat(found)))
    if isinstance(wanted, AbstractValue):
        found.append(key)
        return True
    return not isinstance(key, tuple) and bool(key == wanted)


def _part(value: Any) -> _KeyPart:
    if isinstance(value, OneOf):
        codes = {member: code for code, member in enumerate(value.options)}
        return _KeyPart(integer_at([codes[x] for x in value.options], value.tag), codes.get)
    if value.dtype == FLOAT:  # Adding 0 turns -0.0 into 0.0.
        return _KeyPart(weak(bitcast(convert(value, FLOAT) + 0.0, INT)), _bits_of)
    return _KeyPart(weak(convert(value, INT)), _integer_of)


def _integer_of(key: Any) -> int | None:
    return int(key) if isinstance(key, _REALS) and key == int(key) else None


def _bits_of(key: Any) -> int | None:
    is_exact = isinstance(key, _REALS) and key == float(key)
    return int(np.float64(float(key) + 0.0).view(INT)) if is_exact else None


def _by_index(table: np.ndarray, places: np.ndarray, codes: Sequence[Any]) -> Size:
    lows = table.min(0)
    spans = (table.max(0) - lows + 1).tolist()
    slots = np.full(spans, -1)
    slots[tuple((table - lows).T)] = places
    slot: Size = 0
    is_inside: Flag = True
    for code, low, span in zip(codes, lows.tolist(), spans, strict=True):
        offset = code - low if low else code
        is_inside = both(is_inside, convert(offset, UINT) < np.uint64(span))
        slot = slot * span + offset
    return pick(is_inside, integer_at(slots.ravel(), pick(is_inside, slot, 0)), -1)


def _by_hash(table: np.ndarray, places: np.ndarray, codes: Sequence[Any]) -> Size:
    """Cuckoo hashing: each key lies in one of two slots, so a search needs no loop."""
    bits = (3 * len(table)).bit_length()
    for seed in itertools.count():
        factors = np.random.default_rng(seed).integers(2**64, size=(2, len(codes)), dtype=UINT) | 1
        homes = [_hash(list(table.T.astype(UINT)), own, bits).tolist() for own in factors]
        if (slots := _housed(list(zip(*homes, strict=True)), 2**bits)) is not None:
            break
        bits += seed % 4 == 3
    assert slots is not None
    found: Size = -1
    for own in factors:
        slot = weak(_hash([convert(code, UINT) for code in codes], own, bits))
        row, is_same = integer_at(np.maximum(slots, 0), slot), True
        for code, column in zip(codes, table.T, strict=True):
            is_same = both(is_same, equal(integer_at(column, row), code))
        found = pick(is_same, integer_at(places, row), found)
    return found


def _hash(codes: list[Any], factors: np.ndarray, bits: int) -> Any:
    """For arrays of codes, or for a lane's."""
    mixed: Any = np.uint64(0)
    for code, factor in zip(codes, factors, strict=True):
        product = (mixed ^ code) * factor
        mixed = (product ^ (product >> np.uint64(32))) * factor
    return mixed >> np.uint64(64 - bits)


def _housed(homes: list[tuple[int, int]], size: int) -> list[int] | None:
    """For each slot, its row or -1. None if these hashes cannot give each row one of its two."""
    slots = [-1] * size
    for newcomer in range(len(homes)):
        row, slot = newcomer, homes[newcomer][0]
        for _ in range(_MOST_MOVES):
            row, slots[slot] = slots[slot], row
            if row < 0:
                break
            slot = homes[row][homes[row][0] == slot]
        else:
            return None
    return slots
