"""Overloads of sets. Each method takes the steps that CPython's does, since they decide the order.

Most also serve a constant set whose argument is a lane's own.
"""

import collections.abc
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from batchsim.compiler.lib.python.containers import members, real_sets
from batchsim.compiler.lib.python.containers.members import Members, on_both, on_members
from batchsim.compiler.lib.registry import converts, intrinsic, overload
from batchsim.compiler.values.base import type_of

_add, _discard = on_members(Members.add), on_members(Members.discard)
_has, _clear = on_members(Members.has), on_members(Members.clear)
_is_unused, _reserve = on_members(Members.is_unused), on_members(Members.reserve)
_tidy, _iterator = on_members(Members.tidy), on_members(Members.iterator)
_copy_from, _take_over = on_both(Members.copy_from), on_both(Members.take_over)
_become = on_members(lambda own, constant: own.become(members.as_frozen(constant)))
_update_by_python = on_members(members.update_by_python)


def is_set(value: object) -> bool:
    """Whether it can be compared with a set, as a dict's keys can."""
    return isinstance(value, collections.abc.Set)


_is_real_set = intrinsic()(lambda value: issubclass(type_of(value), set | frozenset))
_is_plain_dict = intrinsic()(lambda value: type_of(value) is dict)


class SetMethods:
    """The methods that change nothing."""

    def copy(self: Any) -> Any:
        return self if isinstance(self, frozenset) else Set(self)

    def union(self: Any, *others: Iterable[object]) -> Any:
        result = _like(self)(self)
        for other in others:
            if other is not self:
                _update(result, other)
        return result

    def intersection(self: Any, *others: Any) -> Any:
        result = self if others else _like(self)(self)
        for other in others:
            if other is result:
                result = _like(self)(result)
            elif _is_real_set(other) and len(other) > len(result):
                result = common(result, other, _like(self))
            else:
                result = common(other, result, _like(self))
        return result

    def difference(self: Any, *others: Any) -> Any:
        result, first = _like(self)(), others[0] if others else ()
        if (_is_real_set(first) or _is_plain_dict(first)) and len(self) >> 2 <= len(first):
            for item in _each(self):
                if item not in first:
                    _add(result, item)
        else:
            _update(result, self)
            _drop_all(result, *others[:1])
        _drop_all(result, *others[1:])
        return result

    def symmetric_difference(self: Any, other: Iterable[object], /) -> Any:
        _toggle_all(result := _like(self)(other), self)
        return result

    def isdisjoint(self: Any, other: Iterable[object], /) -> bool:
        return not any(item in self for item in in_any_order(other))

    def issubset(self: Any, other: Any, /) -> bool:
        return SetMethods.issuperset(other if _is_real_set(other) else Set(other), self)

    def issuperset(self: Any, other: Iterable[object], /) -> bool:
        return all(item in self for item in in_any_order(other))


@overload(frozenset)
class _FrozenSet(SetMethods):
    STANDS_FOR: type = frozenset

    def __init__(self, items: Iterable[object] = (), /) -> None:
        self._members: list[object] = []
        self._table: list[int] = []
        self._removals = 0  # For an iterator to notice.
        self._finger = 0  # The slot at which `pop` looks first.
        _update(self, items)

    __len__ = on_members(Members.length)

    def __contains__(self, item: object) -> bool:
        return _has(self, _FrozenSet(item) if isinstance(item, set) else item)

    def __iter__(self) -> Iterator[object]:
        return _iterator(self, True)

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and self <= other if is_set(other) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return SetMethods.issuperset(other, self) if is_set(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and self <= other if is_set(other) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return self.issuperset(other) if is_set(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return len(self) > len(other) and self >= other if is_set(other) else NotImplemented

    def __or__(self, other: Any) -> Any:
        return self.union(other) if _is_real_set(other) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return self.intersection(other) if _is_real_set(other) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self.difference(other) if _is_real_set(other) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        return self.symmetric_difference(other) if _is_real_set(other) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return SetMethods.union(other, self) if _is_real_set(other) else NotImplemented

    def __rand__(self, other: Any) -> Any:
        return SetMethods.intersection(other, self) if _is_real_set(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return SetMethods.difference(other, self) if _is_real_set(other) else NotImplemented

    def __rxor__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return NotImplemented
        return SetMethods.symmetric_difference(other, self)


def _update(target: Any, other: Any) -> None:
    is_sized = _is_real_set(other) or _is_plain_dict(other)
    if is_sized and (other is target or _update_by_python(target, other)):
        return
    if _is_real_set(other):
        if not other:
            return
        if _is_unused(target):
            _copy_from(target, other if isinstance(other, _FrozenSet) else _own(other))
            return
    if is_sized:
        _reserve(target, len(other))
    for item in _each(other):
        _add(target, item)


def _drop_all(target: Any, /, *others: Iterable[object]) -> None:
    for other in others:
        if other is target:
            _clear(target)
            continue
        for item in in_any_order(other):
            _discard(target, item)
        _tidy(target)


def _toggle_all(target: Any, other: Any, /) -> None:
    if other is target:
        _clear(target)
        return
    for item in _each(other if _is_real_set(other) or _is_plain_dict(other) else Set(other)):
        if not _discard(target, item):
            _add(target, item)


@overload(set, folds=False)
class Set(_FrozenSet):
    STANDS_FOR = set

    add, clear, pop = _add, _clear, on_members(Members.pop)
    difference_update, symmetric_difference_update = _drop_all, _toggle_all

    def update(self, *others: Iterable[object]) -> None:
        for other in others:
            _update(self, other)

    def intersection_update(self, *others: Iterable[object]) -> None:
        _take_over(self, self.intersection(*others))

    def remove(self, item: object, /) -> None:
        if not _discard(self, _FrozenSet(item) if isinstance(item, set) else item):
            raise KeyError(item)

    def discard(self, item: object, /) -> None:
        _discard(self, _FrozenSet(item) if isinstance(item, set) else item)

    def __ior__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return self | other
        _update(self, other)
        return self

    def __iand__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return self & other
        self.intersection_update(other)
        return self

    def __isub__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return self - other
        _drop_all(self, other)
        return self

    def __ixor__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return self ^ other
        _toggle_all(self, other)
        return self


_like = intrinsic()(lambda model: _FrozenSet if issubclass(type_of(model), frozenset) else Set)


def common(items: Iterable[object], container: Any, kind: type = Set) -> Any:
    """A set of those items that are in the container."""
    result = kind()
    for item in _each(items):
        if item in container:
            _add(result, item)
    return result


@overload(real_sets.exact_copy, folds=False)
def _own(constant: Any) -> Any:
    """A lane's own set, with the class, the members and the order of a constant."""
    _become(result := _like(constant)(), constant)
    return result


def _each(iterable: Any) -> Iterable[Any]:
    """The items, in Python's order wherever that is known."""
    return _iterator(iterable, False) if isinstance(iterable, _FrozenSet) else _listed(iterable)


def in_any_order(iterable: Any) -> Iterable[Any]:
    """For a loop whose result does not depend on the order. It can go through any set."""
    return iterable._members if isinstance(iterable, _FrozenSet) else _listed(iterable)


@intrinsic(resolves=False)
def _listed(iterable: Any) -> Any:
    return members.in_one_order(iterable) if isinstance(iterable, set | frozenset) else iterable


def in_order_for_floats(iterable: Any) -> Iterable[Any]:
    """For a sum, which is the same in any order if it has only integers."""
    if isinstance(iterable, _FrozenSet) and not _has_only_integers(iterable._members):
        return _each(iterable)
    return in_any_order(iterable)


@intrinsic()
def _has_only_integers(items: Any) -> bool:
    if items.is_always_empty():
        return True
    return all(
        issubclass(type_of(x), int | np.integer) for x in items.known_items() or [items.item_at(0)]
    )


def _attributes_of(real: Any) -> dict[str, Any]:
    is_implied = len(real) < real_sets.SMALLEST and real_sets.is_as_if_added(real)
    table = [] if is_implied else real_sets.table_of(real, in_this_process=True)
    finger = real_sets.finger_of(real)
    return {"_members": list(real), "_table": table, "_removals": 0, "_finger": finger}


def _converts(stand_in: type[_FrozenSet]) -> None:
    def remade(held: dict[str, Any]) -> Any:
        return real_sets.remade(kind, held["_members"], held["_table"], held["_finger"])

    converts(kind := stand_in.STANDS_FOR, stand_in, _attributes_of, remade)


_converts(Set)
_converts(_FrozenSet)
