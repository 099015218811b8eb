"""Hash tables in compiled code, which probe and grow as those of CPython's sets do.

`real_sets` describes the list that holds one. A table only gives *places* in a list of keys, and
knows nothing of their type, so its code is emitted once. An empty list stands for no table.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.lib.python.containers.hashes import uses_own_strings
from batchsim.compiler.lib.python.containers.real_sets import (
    ANY_PROCESS,
    COMPILER,
    DUMMY,
    EMPTY,
    FILL,
    HASHER,
    HEADER,
    MASK,
    SMALLEST,
    THIS_PROCESS,
    USED,
    words_for,
)
from batchsim.compiler.staging import Pointer, Value, Variable, loop, repeat_while, when, where
from batchsim.compiler.staging.calls import (
    copy_bytes,
    give_back,
    inlined_routine,
    new_list,
    routine,
)
from batchsim.compiler.staging.flow import word
from batchsim.compiler.values import arrays
from batchsim.compiler.values.lists import ArenaList, KnownItems
from batchsim.compiler.values.numbers import INT, SIZE, Num, Size, operand

Table = KnownItems | ArenaList

_IN_A_ROW, _SHIFT = 9, 5  # A probe tries so many more slots in a row, and then jumps.
_LARGE = 50_000  # Members, past which a table grows more slowly.
_START, _SKIPPED, _UNUSED_BITS, _LATEST, _CURSOR_WORDS = range(5)


class _Probe:
    """The slots in which a hash may be, in turn. The `cursor` keeps the place among them."""

    def __init__(self, table: Pointer, cursor: Pointer | None = None) -> None:
        self.slots, self.mask = table + HEADER, table[MASK]
        self.hashes = self.slots + (self.mask + 1)
        self.cursor = new_list(_CURSOR_WORDS) if cursor is None else cursor

    def start(self, hashed: Value) -> None:
        cursor = self.cursor
        cursor[_START], cursor[_SKIPPED], cursor[_UNUSED_BITS] = hashed & self.mask, 0, hashed

    def advance(self) -> None:
        cursor = self.cursor
        start, skipped, bits = cursor[_START], cursor[_SKIPPED], cursor[_UNUSED_BITS]
        goes_on = (skipped < _IN_A_ROW) & (start + _IN_A_ROW <= self.mask)
        rest = (bits.view("uint64") >> _SHIFT).view(INT)
        cursor[_START] = where(goes_on, start, (start * 5 + 1 + rest) & self.mask)
        cursor[_SKIPPED] = where(goes_on, skipped + 1, 0)
        cursor[_UNUSED_BITS] = where(goes_on, bits, rest)

    @property
    def slot(self) -> Value:
        return self.cursor[_START] + self.cursor[_SKIPPED]

    @property
    def held(self) -> Value:
        return self.slots[self.slot]

    def slot_with(self, hashed: Value, wanted: Any) -> Value:
        self.start(hashed)
        for _ in repeat_while(lambda: self.held != wanted):
            self.advance()
        return self.slot


@routine
def _next_in_table(table: Pointer, hashed: Value, cursor: Pointer) -> Value:
    probe = _Probe(table, cursor)
    with when(cursor[_LATEST] >= 0):
        probe.advance()
    with when(cursor[_LATEST] < 0):
        probe.start(hashed)
    for _ in repeat_while(lambda: probe.held != EMPTY):
        with when(probe.held >= 0), when(probe.hashes[probe.held] == hashed):
            give_back(probe.held)
        probe.advance()
    return word(-1)


@inlined_routine
def _next_place(table: Pointer, words: Value, count: Value, hashed: Value, at: Pointer) -> Value:
    place = Variable(where(at[_LATEST] + 1 < count, at[_LATEST] + 1, -1))
    with when(words > 0):
        place.value = _next_in_table(table, hashed, at)
    at[_LATEST] = place.value
    return place.value


@routine
def _insert(table: Pointer, hashed: Value, hasher: Value) -> None:
    """A new key takes the last dummy on its way, or else the first empty slot."""
    probe, free = _Probe(table), Variable(-1)
    probe.start(hashed)
    for _ in repeat_while(lambda: probe.held != EMPTY):
        free.value = where(probe.held == DUMMY, probe.slot, free.value)
        probe.advance()
    place, table[HASHER] = table[USED], hasher
    probe.slots[where(free.value < 0, probe.slot, free.value)], probe.hashes[place] = place, hashed
    table[FILL], table[USED] = table[FILL] + (free.value < 0).astype(INT), place + 1


@routine
def _remove(table: Pointer, words: Value, place: Value, keeps_order: Value) -> None:
    with when(words > 0):
        probe, last = _Probe(table), table[USED] - 1
        slots, hashes = probe.slots, probe.hashes
        slots[probe.slot_with(hashes[place], place)], table[USED] = DUMMY, last
        with when((place < last) & (keeps_order == 0)):
            slots[probe.slot_with(hashes[last], last)], hashes[place] = place, hashes[last]
        with when((place < last) & (keeps_order != 0)):
            copy_bytes(hashes + place, hashes + (place + 1), 8 * (last - place), may_overlap=True)
            for slot in loop(probe.mask + 1):
                slots[slot] -= (slots[slot] > place).astype(INT)


@routine
def _rebuild(table: Pointer, size: Value, old: Pointer, old_words: Value, hasher: Value) -> None:
    """Fill a new table, in the old one's order. A copy that has no dummies keeps its slots."""
    for place in loop(words_for(size)):
        table[place] = EMPTY
    table[MASK], table[FILL], table[USED], table[HASHER] = size - 1, 0, 0, hasher
    with when(old_words > 0):
        with when((old[MASK] == size - 1) & (old[FILL] == old[USED])):
            copy_bytes(table, old, 8 * old_words)
            give_back()
        probe, before = _Probe(table), _Probe(old)
        for slot in loop(before.mask + 1):
            with when((held := before.slots[slot]) >= 0):
                probe.hashes[held] = before.hashes[held]
                probe.slots[probe.slot_with(before.hashes[held], EMPTY)] = held
        table[FILL] = table[USED] = old[USED]


@routine
def _size_above(least: Value) -> Value:
    size = Variable(SMALLEST)
    for _ in repeat_while(lambda: size.value <= least):
        size.value *= 2
    return size.value


def _size_with_room(table: Pointer) -> Value:
    return _size_above(table[USED] * where(table[USED] > _LARGE, 2, 4))


@inlined_routine
def _size_to_grow(table: Pointer, words: Value) -> Value:
    size = Variable(where(words > 0, 0, SMALLEST))
    with when(words > 0), when(table[FILL] * 5 >= table[MASK] * 3, is_rare=True):
        size.value = _size_with_room(table)
    return size.value


@routine
def _size_to_tidy(table: Pointer, words: Value) -> Value:
    with when(words > 0), when(table[FILL] - table[USED] > table[MASK] >> 2):
        give_back(_size_with_room(table))
    return word(0)


@routine
def _size_for_more(table: Pointer, more: Value) -> Value:
    has_room = (table[FILL] + more) * 5 < table[MASK] * 3
    return where(has_room, 0, _size_above((table[USED] + more) * 2))


@routine
def _list_places(table: Pointer, places: Pointer) -> None:
    probe, count = _Probe(table), Variable(0)
    for slot in loop(probe.mask + 1):
        places[count.value] = probe.slots[slot]
        count.value += (probe.slots[slot] >= 0).astype(INT)


@routine
def _next_used(table: Pointer, finger: Value) -> Value:
    probe = _Probe(table)
    slot = Variable(finger & probe.mask)
    for _ in repeat_while(lambda: probe.slots[slot.value] < 0):
        slot.value = (slot.value + 1) & probe.mask
    return slot.value


@inlined_routine
def _usable_words(table: Pointer, words: Value, hasher: Value) -> Value:
    with when(words > 0), when((table[HASHER] != ANY_PROCESS) & (table[HASHER] != hasher)):
        give_back(word(0))
    return words


def _hasher() -> int:
    return THIS_PROCESS if uses_own_strings() else COMPILER


def _call(function: Callable[..., Any], *args: Any) -> Any:
    """Call a routine with lists and a lane's integers."""

    def staged(arg: Any) -> Pointer | Value:
        if isinstance(arg, ArenaList):
            return Pointer(arg.slots.address, INT)
        return arg if isinstance(arg, Pointer) else Value(operand(arg, INT), INT)

    result = function(*map(staged, args))
    return None if result is None else Num(result.node, INT, True)


def in_memory(table: Table) -> ArenaList:
    """The functions below take only such a table, and may change it in place.

    One with hashes that this code would not give counts as none.
    """
    stored = table.stored_as(SIZE)
    return stored.truncated(_call(_usable_words, stored, stored.size, _hasher()))


def from_constant(table: list[int]) -> ArenaList:
    result = ArenaList.allocate(SIZE, len(table), len(table))
    source = arrays.address(arrays.constant_array(np.array(table, INT)))
    copy_bytes(Pointer(result.slots.address, INT), Pointer(source, INT), 8 * len(table))
    return result


def candidates(table: ArenaList, count: Size, hashed: Size) -> Callable[[], Num]:
    """For a loop: gives in turn each place, among `count`, that may have the key, and then -1."""
    cursor = new_list(_CURSOR_WORDS)
    cursor[_LATEST] = -1
    return lambda: _call(_next_place, table, table.size, count, hashed, cursor)


def insert(table: ArenaList, hashed: Size) -> None:
    """Add the next place. Afterwards the table may need its `size_to_grow`."""
    _call(_insert, table, hashed, _hasher())


def remove(table: ArenaList, place: Size, keeps_order: bool) -> None:
    """All later keys then move up by one, or else the last one moves to this place."""
    _call(_remove, table, table.size, place, int(keeps_order))


def rebuilt(table: ArenaList, size: Size) -> ArenaList:
    """A new table with so many slots."""
    result = ArenaList.allocate(SIZE, words := words_for(size), words)
    _call(_rebuild, result, size, table, table.size, _hasher())
    return result


def size_to_grow(table: ArenaList) -> Num:
    """How many slots it must now have, or 0 if it can stay as it is."""
    return _call(_size_to_grow, table, table.size)


def size_to_tidy(table: ArenaList) -> Num:
    """Likewise, once many members have been removed."""
    return _call(_size_to_tidy, table, table.size)


def size_for_more(table: ArenaList, more: Size) -> Num:
    """Likewise, before another collection is added. There must be a table, as for all below."""
    return _call(_size_for_more, table, more)


def places_in_order(table: ArenaList, count: Size) -> ArenaList:
    places = ArenaList.allocate(SIZE, count, count + 1)
    _call(_list_places, table, places)
    return places


def next_used(table: ArenaList, finger: Size) -> Num:
    """The first slot from `finger` on, and round again, that has a member. There must be one."""
    return _call(_next_used, table, finger)
