"""The hash table of a real set, which decides the order of its members now and after any change.

Python has no way to ask for it, so it is read and written in the set's memory. Here a *table* is a
list of integers: the header, then the slots, then the members' hashes. A slot has a member's place
in a list, or is `EMPTY`, or is a `DUMMY` where a member has been removed.
"""

import ctypes
import enum
import json
import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.compiler.frontend import classes

# In the header: the number of slots less 1; those not empty; the members; whose hashes it has.
MASK, FILL, USED, HASHER, HEADER = range(5)
ANY_PROCESS, COMPILER = 0, 2
THIS_PROCESS = hash("batchsim") | 1
"""Each process hashes strings in its own way. So does compiled code, unless their order shows."""
EMPTY, DUMMY = -1, -2
SMALLEST = 8
TABLE = "<table>"
"""Under this name a scope has the table of each constant set."""
_NONE_HAS_FIXED_HASH = sys.version_info >= (3, 12)
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)

_allocate = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.c_size_t)(("PyMem_Malloc", ctypes.pythonapi))
_keep = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


class _SetObject(ctypes.Structure):
    """What follows the header that all objects have. `pop` starts its search at the `finger`."""

    _fields_ = [(x, ctypes.c_ssize_t) for x in ("fill", "used", "mask", "table", "hash", "finger")]


def _fields(real: object) -> _SetObject:
    return _SetObject.from_address(id(real) + object.__basicsize__)


def _entries(fields: _SetObject) -> Any:
    """For each slot, an address and a hash. Only a dummy's hash is -1."""
    return (ctypes.c_ssize_t * (2 * fields.mask + 2)).from_address(fields.table)


def _address_of_dummy() -> int:
    (emptied := {0}).remove(0)
    return _entries(_fields(emptied))[0]


_DUMMY_ADDRESS = _address_of_dummy()


def words_for(slots: Any) -> Any:
    """The length of a table. It grows before five eighths of its slots are in use."""
    return HEADER + 1 + slots + (slots * 5 >> 3)


def has_fixed_hash(value: object, in_this_process: bool = False) -> bool:
    """Whether its hash is sure to depend only on its value, as that of a string does in one run."""
    kind = type(value)
    if kind is int or is_simple(value, in_this_process):
        return True
    if kind.__hash__ is tuple.__hash__:
        return all(has_fixed_hash(x, in_this_process) for x in value)  # type: ignore[attr-defined]
    if not (isinstance(kind.__hash__, FunctionType) and classes.is_ordinary(kind)):
        return False
    held = tuple(classes.raw_member(value, name) for name in classes.attribute_names(value))
    return is_simple(held, in_this_process)


def is_simple(value: Any, in_this_process: bool) -> bool:
    """As `has_fixed_hash`, for a value whose hash runs none of a user's code."""
    own = type(value).__hash__
    if own is tuple.__hash__:
        return all(is_simple(item, in_this_process) for item in value)
    if isinstance(own, FunctionType):
        return in_this_process and own is enum.Enum.__hash__
    if isinstance(value, _NUMBERS):
        return bool(value == value)
    if value is None:
        return in_this_process or _NONE_HAS_FIXED_HASH
    return in_this_process and isinstance(value, str | bytes)


def table_of(real: set | frozenset, in_this_process: bool = False) -> list[int]:
    """For the members as `list` gives them. Empty unless each `has_fixed_hash`."""
    hasher = ANY_PROCESS if all(map(has_fixed_hash, real)) else THIS_PROCESS
    if hasher and not (in_this_process and all(has_fixed_hash(x, True) for x in real)):
        return []
    fields = _fields(real)
    entries, slots, hashes = _entries(fields)[:], [], list[int]()
    for address, hashed in zip(entries[::2], entries[1::2], strict=True):
        slots.append(EMPTY if not address else DUMMY if hashed == -1 else len(hashes))
        if slots[-1] >= 0:
            hashes.append(hashed)
    table = [fields.mask, fields.fill, fields.used, hasher, *slots, *hashes]
    return table + [0] * (words_for(len(slots)) - len(table))


def finger_of(real: set | frozenset) -> int:
    return _fields(real).finger


def is_as_if_added(real: set | frozenset) -> bool:
    """Whether adding its members to a new set, in their order, gives the same table."""
    fields, other = _fields(real), _fields(replayed := set(iter(real)))
    is_alike = fields.mask == other.mask and fields.fill == len(replayed)
    return is_alike and _entries(fields)[::2] == _entries(other)[::2]


def fill(real: Any, members: Sequence[object], table: Sequence[int], finger: int = 0) -> Any:
    """Give a set that has just been made these members. Without a table they are added in turn."""
    members, table = list(members), list(table)  # Only a list is sure to keep its items alive.
    if table and not _is_table_for(table, len(members)):
        raise ValueError("a set's table does not fit its members")
    if table and _has_hashes_of(table, members):
        _write(_fields(real), members, table)
        if not all(map(classes.built_in_base(type(real)).__contains__.__get__(real), members)):
            raise ValueError("a set's table has a member in the wrong slot")
    elif isinstance(real, frozenset):
        return frozenset(members)
    else:
        set.update(real, members)
    _fields(real).finger = finger
    return real


def _is_table_for(table: list[int], count: int) -> bool:
    """Whether CPython could have it for so many members. It may come from a damaged file."""
    if len(table) < HEADER or set(map(type, table)) != {int}:
        return False
    size = table[MASK] + 1
    if size < SMALLEST or size.bit_count() > 1 or len(table) < HEADER + size + count:
        return False
    taken = sorted(slot for slot in table[HEADER : HEADER + size] if slot != EMPTY)
    is_counted = table[USED] == count and table[FILL] == len(taken) < size
    return is_counted and taken == [*[DUMMY] * (len(taken) - count), *range(count)]


def _has_hashes_of(table: Sequence[int], members: Sequence[object]) -> bool:
    pairs = zip(members, table[HEADER + table[MASK] + 1 :], strict=False)
    return all(has_fixed_hash(member, True) and hash(member) == held for member, held in pairs)


def _write(fields: _SetObject, members: Sequence[object], table: Sequence[int]) -> None:
    size, entries = table[MASK] + 1, list[int]()
    for slot in table[HEADER : HEADER + size]:
        if slot >= 0:
            entries += id(members[slot]), hash(members[slot])
        else:
            entries += (0, 0) if slot == EMPTY else (_DUMMY_ADDRESS, -1)
    if size > SMALLEST:  # The smallest table lies in the set itself.
        if not (address := _allocate(len(entries) * ctypes.sizeof(ctypes.c_ssize_t))):
            raise MemoryError
        ctypes.memset(address, 0, len(entries) * ctypes.sizeof(ctypes.c_ssize_t))
        fields.table, fields.mask = address, size - 1
    for member in members:
        _keep(member)
    _entries(fields)[:] = entries
    fields.fill, fields.used = table[FILL], len(members)


def remade(kind: type, members: Sequence[object], table: Sequence[int], finger: int = 0) -> Any:
    """A set or a frozenset."""
    # An empty frozenset might be shared, so this one starts with a member that is then overwritten.
    return fill(set() if kind is set else frozenset([None]), members, table, finger)


def content_of(real: set) -> list[object]:
    """Its members, and last a text with its table. Equal texts are one object."""
    return [*set.__iter__(real), sys.intern(json.dumps([finger_of(real), *table_of(real, True)]))]


def put_back(real: set, content: list[Any]) -> None:
    """Undo all changes since `content_of`, to its order too."""
    finger, *table = json.loads(content[-1])
    set.clear(real)
    fill(real, content[:-1], table, finger)


def exact_copy(real: set | frozenset) -> Any:
    """Unlike Python's own copy, it has the same order."""
    kind = frozenset if isinstance(real, frozenset) else set
    return remade(kind, list(real), table_of(real, True), finger_of(real))
