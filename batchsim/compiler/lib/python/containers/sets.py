"""Overloads of sets. Like a dict, one is searched from end to end."""

import collections.abc
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.operators import as_key
from batchsim.compiler.lib.python.builtin import copy_object
from batchsim.compiler.lib.registry import converts, intrinsic, overload
from batchsim.compiler.values import control
from batchsim.compiler.values.base import Varies, type_of
from batchsim.compiler.values.choices import Choice

_SMALLEST_TABLE = 8  # CPython's. An integer below this always has the slot with its own number.


@intrinsic(resolves=False)
def require_hashable(key: object) -> None:
    as_key(key)
    if not _is_hashable(key):
        control.resolved(_refuse_key, key)


def _is_hashable(key: object) -> bool:
    if isinstance(key, Choice | tuple):
        return all(map(_is_hashable, key.options if isinstance(key, Choice) else key))
    return type_of(key).__hash__ is not None


def _refuse_key(key: object) -> None:
    if type_of(key).__hash__ is None:
        raise TypeError(f"unhashable type: {type_of(key).__name__!r}")
    for part in key if isinstance(key, tuple) else ():
        require_hashable(part)


def is_set(value: object) -> bool:
    """Whether it can be compared with a set, as a dict's keys can."""
    return isinstance(value, collections.abc.Set)


def _is_real_set(value: object) -> bool:
    return isinstance(value, set | frozenset)


@overload(frozenset)
class _FrozenSet:
    STANDS_FOR: type = frozenset

    def __init__(self, items: Iterable[object] = (), /) -> None:
        self._members: list[object] = []
        self._removals = 0  # For an iterator to notice.
        # Python's order depends on a set's history. Either of these is enough to know it.
        self._has_only_grown = self._was_always_small = True
        self._add_all(items)

    def __contains__(self, item: object) -> bool:
        if not isinstance(item, set):
            require_hashable(item)
        return item in self._members

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[object]:
        order = _in_hash_order(self._members, self._has_only_grown, self._was_always_small)
        return self._checked(order, self._removals)

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and self <= other if is_set(other) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return all(item in other for item in self._members) if is_set(other) else NotImplemented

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
        return _own(other).union(self) if _is_real_set(other) else NotImplemented

    def __rand__(self, other: Any) -> Any:
        return _own(other).intersection(self) if _is_real_set(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return _own(other).difference(self) if _is_real_set(other) else NotImplemented

    def __rxor__(self, other: Any) -> Any:
        return _own(other).symmetric_difference(self) if _is_real_set(other) else NotImplemented

    def copy(self) -> Any:
        result = copy_object(self)
        result._members, result._has_only_grown = self._members.copy(), False
        return result

    def union(self, *others: Iterable[object]) -> Any:
        (result := self.copy())._add_all(*others)
        return result

    def intersection(self, *others: Iterable[object]) -> Any:
        (result := self.copy())._keep_common(*others)
        return result

    def difference(self, *others: Iterable[object]) -> Any:
        (result := self.copy())._drop_all(*others)
        return result

    def symmetric_difference(self, other: Iterable[object], /) -> Any:
        (result := self.copy())._toggle_all(other)
        return result

    def isdisjoint(self, other: Iterable[object], /) -> bool:
        return not any(item in self for item in in_any_order(other))

    def issubset(self, other: Iterable[object], /) -> bool:
        return self <= Set(other)

    def issuperset(self, other: Iterable[object], /) -> bool:
        return all(item in self for item in in_any_order(other))

    def _add(self, item: object, /) -> None:
        require_hashable(item)
        if self._was_always_small is not False and not _is_small(item):
            self._was_always_small = False
        if item not in self._members:
            self._members.append(item)

    def _add_all(self, *others: Iterable[object]) -> None:
        for other in others:
            if isinstance(other, set | frozenset | dict):  # CPython makes room for those at once.
                self._has_only_grown = False
            for item in in_any_order(other):
                self._add(item)

    def _keep_common(self, *others: Any) -> None:
        """Of equal members, such as 1 and 1.0, it keeps the one that CPython does."""
        for other in others:
            if _is_real_set(other) and len(other) > len(self):
                self._replace([item for item in self._members if item in other])
            else:
                self._replace(Set(item for item in in_any_order(other) if item in self)._members)

    def _drop_all(self, *others: Iterable[object]) -> None:
        for other in others:
            dropped = other if _is_real_set(other) else Set(other)
            self._replace([item for item in self._members if item not in dropped])

    def _toggle_all(self, other: Iterable[object], /) -> None:
        toggled = Set(other)
        added = [item for item in toggled._members if item not in self._members]
        self._drop_all(toggled)
        self._add_all(added)

    def _replace(self, members: list[object]) -> None:
        self._removals += len(self) - len(members)
        self._members[:], self._has_only_grown = members, False

    def _checked(self, items: tuple[object, ...], removals: int) -> Iterator[object]:
        self._require_unchanged(items, removals)
        for item in items:
            yield item
            self._require_unchanged(items, removals)

    def _require_unchanged(self, items: tuple[object, ...], removals: int) -> None:
        if len(self) != len(items) or self._removals != removals:
            raise RuntimeError("Set changed during iteration")


@overload(set, folds=False)
class Set(_FrozenSet):
    STANDS_FOR = set

    add, update = _FrozenSet._add, _FrozenSet._add_all
    intersection_update, difference_update = _FrozenSet._keep_common, _FrozenSet._drop_all
    symmetric_difference_update = _FrozenSet._toggle_all

    def __ior__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return self | other
        self._add_all(other)
        return self

    def __iand__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return self & other
        self._keep_common(other)
        return self

    def __isub__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return self - other
        self._drop_all(other)
        return self

    def __ixor__(self, other: Any) -> Any:
        if not _is_real_set(other):
            return self ^ other
        self._toggle_all(other)
        return self

    def remove(self, item: object, /) -> None:
        if item not in self:
            raise KeyError(item)
        self._members.remove(item)
        self._removals += 1
        self._has_only_grown = False

    def discard(self, item: object, /) -> None:
        if item in self:
            self.remove(item)

    def clear(self) -> None:
        self._replace([])


def _own(constant: Any) -> Any:
    """A set of the rule's own, with the type of this one."""
    return (_FrozenSet if isinstance(constant, frozenset) else Set)(constant)


def in_any_order(iterable: Any) -> Iterable[Any]:
    """For a loop whose result does not depend on the order. It can go through any set."""
    return iterable._members if isinstance(iterable, _FrozenSet) else iterable


_is_small = intrinsic(resolves=False)(lambda x: type(x) is int and 0 <= x < _SMALLEST_TABLE)


@intrinsic()
def _in_hash_order(members: Any, has_only_grown: object, was_always_small: object) -> Any:
    """The members in the order of a real set, where that is known."""
    items = members.known_items()
    if items is not None and len(items) <= 1:
        return items
    if has_only_grown is True or was_always_small is True:
        with suppress(Varies):
            return trace().scope.items_of(set(folding.settled(members)))
    raise Unsupported("rules cannot go through a set in Python's order: use sorted()")


def _attributes_of(real: Any) -> dict[str, Any]:
    history = {"_removals": 0, "_has_only_grown": False, "_was_always_small": False}
    return {"_members": list(real), **history}


converts(set, Set, _attributes_of, lambda held: set(held["_members"]))
converts(frozenset, _FrozenSet, _attributes_of, lambda held: frozenset(held["_members"]))
