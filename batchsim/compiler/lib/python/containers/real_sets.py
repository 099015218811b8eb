"""The hash table of a real set, which decides the order of its members now and after any change.

Python has no way to ask for it, so it is read and written in the set's memory. Here a *table* is a
list of integers: the header, then the slots, then the members' hashes. A slot has a member's place
in a list, or is `EMPTY`, or is a `DUMMY` where a member has been removed.
"""

import ctypes
import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.compiler.frontend import classes

MASK, FILL, USED, HEADER = range(4)  # The number of slots less 1; those not empty; the members.
EMPTY, DUMMY = -1, -2
SMALLEST = 8
TABLE = "<table>"
"""Under this name a scope has the table of each constant set."""
NONE_HAS_FIXED_HASH = sys.version_info >= (3, 12)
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


def has_fixed_hash(value: object) -> bool:
    """Whether its hash is sure to be the same in every process, as that of a string is not."""
    kind = type(value)
    if kind is int or is_numeric(value):
        return True
    if kind.__hash__ is tuple.__hash__:
        return all(map(has_fixed_hash, value))  # type: ignore[call-overload]
    if not (isinstance(kind.__hash__, FunctionType) and classes.is_ordinary(kind)):
        return False
    return all(is_numeric(classes.raw_member(value, x)) for x in classes.attribute_names(value))


def is_numeric(value: Any) -> bool:
    """Whether it is made only of numbers that hash by their values."""
    own = type(value).__hash__
    if own is tuple.__hash__:
        return all(map(is_numeric, value))
    if isinstance(value, _NUMBERS):
        return not isinstance(own, FunctionType) and bool(value == value)
    return value is None and NONE_HAS_FIXED_HASH


def table_of(real: set | frozenset) -> list[int]:
    """For the members as `list` gives them. Empty if their order differs from run to run."""
    if not all(map(has_fixed_hash, real)):
        return []
    fields = _fields(real)
    entries, slots, hashes = _entries(fields)[:], [], []
    for address, hashed in zip(entries[::2], entries[1::2], strict=True):
        slots.append(EMPTY if not address else DUMMY if hashed == -1 else len(hashes))
        if slots[-1] >= 0:
            hashes.append(hashed)
    table = [fields.mask, fields.fill, fields.used, *slots, *hashes]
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
    if table and all(map(has_fixed_hash, members)):
        _write(_fields(real), members, table)
    elif isinstance(real, frozenset):
        return frozenset(members)
    else:
        set.update(real, members)
    _fields(real).finger = finger
    return real


def _write(fields: _SetObject, members: Sequence[object], table: Sequence[int]) -> None:
    size, entries = table[MASK] + 1, []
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


def exact_copy(real: set | frozenset) -> Any:
    """Unlike Python's own copy, it has the same order."""
    kind = frozenset if isinstance(real, frozenset) else set
    return remade(kind, list(real), table_of(real), finger_of(real))
