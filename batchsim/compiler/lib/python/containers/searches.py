"""Finding a key in the list that a dict or a set has of them, and keeping its table up to date.

Keys that are known one by one are simply compared, which folds away for constants. So are a few in
the arena. More get a hash table. Having none is always allowed, and stands for the table that
adding the keys in turn would give.
"""

import enum
from collections.abc import Callable, Hashable
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Space
from batchsim.compiler.lib import hooks
from batchsim.compiler.lib.operators import find
from batchsim.compiler.lib.python.containers import hash_tables, hashes
from batchsim.compiler.lib.python.containers.hash_tables import Table
from batchsim.compiler.lib.python.containers.hashes import HashKind
from batchsim.compiler.lib.python.containers.real_sets import USED
from batchsim.compiler.lib.text import strings
from batchsim.compiler.staging import Variable
from batchsim.compiler.values import control
from batchsim.compiler.values.arithmetic import either
from batchsim.compiler.values.arrays import ArrayMemory
from batchsim.compiler.values.base import is_constant, is_same
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.composites import Text
from batchsim.compiler.values.lists import ArenaList, KnownItems, ListRef
from batchsim.compiler.values.numbers import INT, Flag, Num, Size, operand, pick
from batchsim.compiler.values.refs import Cell

_MOST_COMPARED = 8  # Keys in the arena, without a table.
_MOST_KNOWN = 64  # Past so many, keys that are numbers or tuples move to the arena.
_SIMPLE = (str, int, float)
_SEARCHES = ArrayMemory(Space.CONSTANT, "i64")
"""Under this, what is known on a path has the results of its searches. So `d[k] += 1` needs one."""


def place_of(keys: Table, table: ListRef, key: Any) -> tuple[Size, Flag]:
    """Where `key` is, or -1; and whether it is there."""
    if isinstance(keys, KnownItems) and type(key) in _SIMPLE and _are_simple(keys.values):
        place = keys.values.index(key) if key in keys.values else -1
        return place, place >= 0
    hashes.require_hashable(key := as_kept(key))
    known, label = trace().known.get(_SEARCHES, {}), _label(keys, key)
    if label in known:
        return known[label], (label, True) in known or known[label] >= 0
    found = find(keys.values, key) if isinstance(keys, KnownItems) else _search(keys, table, key)
    _remember(label, found)
    return found, _is_certain(keys, key) or found >= 0


def as_kept(key: object) -> Any:
    """A string that is made of pieces is built once, and not for each comparison."""
    return strings.built(key) if isinstance(key, Text) else key


def note_found(keys: Table, key: object) -> None:
    """On this path, the key is there."""
    if label := _label(keys, key):
        _remember((label, True), True)


def _remember(label: Hashable, result: object) -> None:
    if label:
        known: dict[Any, Any] = trace().known.setdefault(_SEARCHES, {})
        known[label] = result


def _label(keys: Table, key: object) -> Any:
    """None if another search might give something else."""
    if not _cannot_change(key):
        return None
    return keys.values if isinstance(keys, KnownItems) and _are_simple(keys.values) else keys, key


def _cannot_change(key: object) -> bool:
    if isinstance(key, Choice):
        return all(map(_cannot_change, key.options))
    if isinstance(key, tuple):
        return not hooks.has_any(key) and all(map(_cannot_change, key))
    return isinstance(key, Num) or type(key) in _SIMPLE or _is_plain_member(key)


def _is_plain_member(key: object) -> bool:
    return key is None or (isinstance(key, enum.Enum) and not hooks.has_any(key))


def _are_simple(keys: tuple[object, ...]) -> bool:
    return all(type(key) in _SIMPLE for key in keys)


def _is_certain(keys: Table, key: object) -> bool:
    """Whether it is one of several constants, which are all among the keys."""
    if not (isinstance(keys, KnownItems) and isinstance(key, Choice)):
        return False
    held = {x for x in keys.values if type(x) in _SIMPLE or _is_plain_member(x)}
    return all((type(x) in _SIMPLE or _is_plain_member(x)) and x in held for x in options_of(key))


def _search(keys: ArenaList, table: ListRef, key: object) -> Size:
    if keys.item is None:
        return -1
    label, count = object(), Num(operand(keys.size, INT), INT, True)
    hashed = None if has_none(table) else hashes.hash_of(key).value
    if hashed is None:
        following = _in_turn(count)
    else:
        following = hash_tables.candidates(hash_tables.in_memory(table.read()), count, hashed)

    def compare_next() -> None:
        control.leave_if((place := following()) < 0, label, -1)
        control.leave_if(find((keys.item_at(place),), key) >= 0, label, place)

    control.repeat(compare_next, count)
    return control.arrive(label)


def _in_turn(count: Size) -> Callable[[], Size]:
    """Like `hash_tables.candidates`, for every place."""
    latest = Variable(-1)

    def following() -> Size:
        latest.value += 1
        return pick((place := Num(latest.value.node, INT, True)) < count, place, -1)

    return following


def has_none(table: ListRef) -> bool:
    """Whether it is known to be no table."""
    return is_same(table.length(), 0)


def append_key(keys: ListRef, key: object) -> None:
    """One that is not there yet. `keep_indexed` must follow."""
    is_long = keys.known_items() is not None and keys.length() >= _MOST_KNOWN
    if is_long and (isinstance(key, tuple | Num) or type(key) is int):
        keys.write(keys.read().fitting(key))
    keys.append(key)


def keep_indexed(keys: ListRef, table: ListRef) -> None:
    """After a key may have been added."""
    if has_none(table) and (keys.known_items() is not None or _are_few(keys)):
        return
    if not can_index(keys):
        clear(table)
        return
    is_needed = either(table.length() > 0, keys.length() > _MOST_COMPARED)
    control.branch(is_needed, lambda: table.write(indexed(keys, table.read())))


def _are_few(keys: ListRef) -> bool:
    """Whether each is one of so few constants that there can never be more than are compared."""
    options = () if keys.is_always_empty() else options_of(keys.item_at(0))
    return len(options) <= _MOST_COMPARED and is_constant(options)


def can_index(keys: ListRef) -> bool:
    """Whether they have hashes that tell them apart."""
    hashed = hashes.sample_hash(keys)
    return hashed.value is not None and bool(hashed.kinds & ~HashKind.IDENTITY)


def clear(table: ListRef) -> None:
    if not has_none(table):
        table.write(KnownItems(()))


def indexed(keys: ListRef, table: Table) -> ArenaList:
    """The table, with all the keys in it. If it lacked none, it has not been changed."""
    now, label = trace(), object()
    held, count = Cell.holding(hash_tables.in_memory(table)), keys.length()

    def add_next() -> None:
        now.heap[held] = grown = resized(now.heap[held], hash_tables.size_to_grow(now.heap[held]))
        control.leave_if(keys.is_always_empty() or (place := grown.item_at(USED)) >= count, label)
        hashed: Any = hashes.hash_of(keys.item_at(place)).value
        hash_tables.insert(grown, hashed)

    control.repeat(add_next, Num(operand(count, INT), INT, True))
    control.arrive(label)
    return now.heap.pop(held)


def resized(table: ArenaList, size: Size) -> ArenaList:
    """With so many slots, unless that is 0."""
    return control.branch(size > 0, lambda: hash_tables.rebuilt(table, size), lambda: table)


def unindex(table: ListRef, place: Size, keeps_order: bool) -> None:
    """See `hash_tables.remove`."""
    if not has_none(table):
        table.write(held := hash_tables.in_memory(table.read()))
        hash_tables.remove(held, place, keeps_order)
