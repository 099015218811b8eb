"""Freezing arrays, collections and code, of which a copy is taken."""

import collections
import enum
import operator
from collections.abc import Iterable
from types import CodeType
from typing import Any

import numpy as np

from batchsim.compiler.frontend import classes
from batchsim.compiler.frontend.classes import attribute_names, raw_member
from batchsim.compiler.frontend.freezing.libraries import ATOMS
from batchsim.compiler.frontend.freezing.walk import ORDER, Freezer, freezes
from batchsim.compiler.lib.python.containers import real_sets
from batchsim.compiler.values.base import with_parts
from batchsim.compiler.values.composites import Unusable


@freezes
def _unusable(value: Unusable, freezer: Freezer) -> Unusable:
    freezer.feed(value.reason)
    return value


@freezes
def _array(value: np.ndarray, freezer: Freezer) -> np.ndarray | Unusable:
    # These do not act as arrays do. The first test saves importing `np.ma`, which is slow.
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray | np.matrix):
        return Unusable(f"compiled code cannot use a {type(value).__name__}: make it a plain array")
    frozen = np.array(value, order="C")
    freezer.feed(frozen.dtype, frozen.shape)
    if frozen.dtype == object:
        for index in np.ndindex(frozen.shape):
            frozen[index] = freezer.freeze(frozen[index])
    elif frozen.dtype.hasobject:
        freezer.freeze(frozen.tolist())
    else:
        freezer.hash.update(frozen.tobytes())
    frozen.flags.writeable = False
    return frozen


@freezes
def _tuple(value: tuple, freezer: Freezer) -> tuple | Unusable:
    freezer.feed(len(value))
    kind, items = type(value), _frozen_items(value, freezer)
    if kind is tuple:
        return value if all(map(operator.is_, items, value)) else tuple(items)
    freezer.freeze(kind)
    if kind.__dictoffset__ and vars(value):
        return Unusable(
            f"compiled code cannot use a {kind.__name__}, a tuple with attributes of its own"
        )
    # Structures such as `sys.float_info` cannot be made anew.
    return value if all(map(operator.is_, items, value)) else with_parts(value, items)


@freezes
def _list(value: list | collections.deque, freezer: Freezer) -> list | collections.deque:
    freezer.feed(len(value), getattr(value, "maxlen", None))
    frozen = _empty_like(value, freezer)
    frozen.extend(_frozen_items(value, freezer))
    return frozen


def _frozen_items(items: Iterable[object], freezer: Freezer) -> Iterable[object]:
    return items if freezer.feed_atoms(items) else [freezer.freeze(item) for item in items]


@freezes
def _slice(value: slice, freezer: Freezer) -> slice:
    return slice(*freezer.freeze((value.start, value.stop, value.step)))


@freezes
def _dict(value: dict, freezer: Freezer) -> dict:
    freezer.feed(len(value))
    frozen = _empty_like(value, freezer)
    base = classes.built_in_base(type(value))
    for key, item in value.items():
        base.__setitem__(frozen, freezer.freeze(key), freezer.freeze(item))
    return frozen


@freezes
def _set(value: set | frozenset, freezer: Freezer) -> set | frozenset | Unusable:
    members = freezer.freeze(list(value) if has_fixed_order(value) else sorted(value, key=_label))
    if unusable := [member for member in members if isinstance(member, Unusable)]:
        return unusable[0]
    table, finger = real_sets.table_of(value, in_this_process=True), real_sets.finger_of(value)
    if has_fixed_order(value):
        freezer.feed(table[: real_sets.HEADER], finger)
    if isinstance(value, frozenset):
        _freeze_subclass(value, frozen := value, freezer)
    else:
        frozen = real_sets.fill(_empty_like(value, freezer), list(value), table, finger)
    # A pickled copy may have another order.
    freezer.entries += [(frozen, ORDER, tuple(value)), (frozen, real_sets.TABLE, table)]
    return frozen


def _label(item: Any) -> str:
    """Orders a set's members alike in every process, as far as that can be done."""
    if isinstance(item, tuple):
        return f"({' '.join(map(_label, item))})"
    if isinstance(item, enum.Enum):
        return f"{type(item).__name__}.{item._name_}"
    is_data = type(item) in ATOMS or isinstance(item, np.generic)
    return repr(item) if is_data else type(item).__name__


def _empty_like(value: Any, freezer: Freezer) -> Any:
    """An empty collection of the same class and attributes, made without any of the user's code."""
    if type(value) in (list, dict, set):
        return type(value)()
    base = classes.built_in_base(type(value))
    frozen = base.__new__(type(value))
    if isinstance(value, collections.deque):
        base.__init__(frozen, (), value.maxlen)
    if isinstance(value, collections.defaultdict):
        freezer.freeze(value.default_factory)
        base.__init__(frozen, value.default_factory)
    _freeze_subclass(value, frozen, freezer)
    return frozen


def _freeze_subclass(value: object, frozen: object, freezer: Freezer) -> None:
    """A collection of a user's class has that class's members, and may have attributes."""
    if classes.is_users(type(value)):
        freezer.freeze(type(value))
        freezer.feed(skipped := freezer.skipped_in(value))
        for name in attribute_names(value):
            if name not in skipped:
                freezer.feed(name)
                freezer.entries.append((frozen, name, freezer.freeze(raw_member(value, name))))


@freezes
def _code(code: CodeType, freezer: Freezer) -> CodeType:
    """The file and the lines are left out, so that moving a rule does not change its digest."""
    names = code.co_names, code.co_varnames
    freezer.feed(code.co_code, code.co_exceptiontable, *names, code.co_flags)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    freezer.feed(code.co_freevars, code.co_cellvars, *counts)
    freezer.freeze(code.co_consts)
    return code


@freezes
def _limits(value: np.finfo | np.iinfo, freezer: Freezer) -> object:
    freezer.feed(value.dtype)
    return value


def has_fixed_order(items: Iterable[object]) -> bool:
    """Whether a set's order is the same in every process. The hashes of strings are not."""
    return all(map(real_sets.has_fixed_hash, items))
