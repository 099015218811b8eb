"""Overloads of dicts and sets.

Each is searched from end to end, which is quick at the sizes that rules have, and folds away where
the keys are constants.
"""

import collections.abc
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.operators import find
from batchsim.compiler.lib.python.builtin import copy_object
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values.base import Varies, type_of


@intrinsic()
def _hashable(key: object) -> object:
    """The key itself, unless Python would refuse it as one."""
    if type_of(key) in (list, dict, set, np.ndarray):
        raise TypeError(f"unhashable type: {type_of(key).__name__!r}")
    return key


class _DictView:
    """A dict's keys, values or items, as they are when each is read."""

    STANDS_FOR = collections.abc.Collection

    def __init__(self, keys: list[object], item_at: Callable[[int], object]) -> None:
        self._keys, self._item_at = keys, item_at

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, place: int) -> object:
        return self._item_at(place)

    def __iter__(self) -> Iterator[Any]:
        return (self._item_at(place) for place, _ in enumerate(self._keys))


class MappingMethods:
    """The methods that serve both a rule's own dicts and those that are constants."""

    def get(self: Any, key: object, default: object = None) -> object:
        return self[key] if key in self else default  # noqa: SIM401


@overload(dict, collections.OrderedDict, folds=False)
class Dict(MappingMethods):
    STANDS_FOR = dict

    def __init__(self, items: object = (), /, **keywords: object) -> None:
        self._keys: list[object] = []
        self._values: list[object] = []
        self.update(items)
        self.update(keywords)

    def __getitem__(self, key: object) -> Any:
        place = find(self._keys, key)
        return self.__missing__(key) if place < 0 else self._values[place]

    def __missing__(self, key: object) -> object:
        raise KeyError(key)

    def __setitem__(self, key: object, value: object) -> None:
        if (place := find(self._keys, _hashable(key))) < 0:
            self._keys.append(key)
            self._values.append(value)
        else:
            self._values[place] = value

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[object]:
        return iter(self._keys)

    def __or__(self, other: Any) -> object:
        return {**self, **other}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, dict)
            and len(self) == len(other)
            and all(key in other and other[key] == self[key] for key in self)
        )

    def __ior__(self, other: Any) -> "Dict":
        self.update(other)
        return self

    def keys(self) -> _DictView:
        return _DictView(self._keys, lambda place: self._keys[place])

    def values(self) -> _DictView:
        return _DictView(self._keys, lambda place: self._values[place])

    def items(self) -> _DictView:
        return _DictView(self._keys, lambda place: (self._keys[place], self._values[place]))

    def update(self, items: Any = (), /, **keywords: object) -> None:
        for key, value in items.items() if isinstance(items, dict) else items:
            self[key] = value
        for key in keywords:
            self[key] = keywords[key]

    def setdefault(self, key: object, default: object = None) -> object:
        self[key] = value = self.get(key, default)
        return value

    def pop(self, key: object, *default: object) -> object:
        if (place := find(self._keys, key)) < 0:
            return default[0] if default else Dict.__missing__(self, key)
        self._keys.pop(place)
        return self._values.pop(place)

    def popitem(self) -> tuple[object, object]:
        if not self._keys:
            raise KeyError("popitem(): dictionary is empty")
        return self._keys.pop(), self._values.pop()

    def clear(self) -> None:
        self._keys.clear()
        self._values.clear()

    def copy(self) -> "Dict":
        result = copy_object(self)
        result._keys, result._values = self._keys.copy(), self._values.copy()
        return result

    __delitem__ = pop


overload(dict.fromkeys, folds=False)(lambda iterable, value=None: {key: value for key in iterable})  # noqa: C420


@overload(collections.defaultdict, folds=False)
class _DefaultDict(Dict):
    def __init__(self, factory: Callable[[], object], items: object = ()) -> None:
        self._factory = factory
        super().__init__(items)

    def __missing__(self, key: object) -> object:
        self[key] = value = self._factory()
        return value


@overload(collections.Counter, folds=False)
class _Counter(Dict):
    def __missing__(self, key: object) -> int:
        return 0

    def update(self, items: Any = (), /) -> None:  # type: ignore[override]
        for key in items:
            self[key] += items[key] if isinstance(items, dict) else 1

    def total(self) -> int:
        return sum(self.values())

    def most_common(self, n: int | None = None) -> list[object]:
        return sorted(self.items(), key=lambda pair: pair[1], reverse=True)[:n]


@overload(set, folds=False)
class Set:
    STANDS_FOR = set

    def __init__(self, items: Iterable[object] = ()) -> None:
        self.members: list[object] = []
        self.update(items)

    def __contains__(self, item: object) -> bool:
        return item in self.members

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[object]:
        return iter(_in_hash_order(self.members))

    def __le__(self, other: Collection[object]) -> bool:
        return all(item in other for item in self.members)

    def __lt__(self, other: Collection[object]) -> bool:
        return len(self) < len(other) and self <= other

    def __gt__(self, other: Iterable[object]) -> bool:
        return Set(other) < self

    def __xor__(self, other: Collection[object]) -> "Set":
        return self.difference(other) | (Set(other) - self)

    def __ixor__(self, other: Collection[object]) -> "Set":
        self.members = self.symmetric_difference(other).members
        return self

    def __ge__(self, other: Iterable[object]) -> bool:
        return Set(other) <= self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, set | frozenset) and len(self) == len(other) and self <= other

    def __rsub__(self, other: Iterable[object]) -> "Set":
        return Set(other) - self

    def __or__(self, other: Iterable[object]) -> "Set":
        return Set([*self.members, *in_any_order(other)])

    def __and__(self, other: Collection[object]) -> "Set":
        return Set([item for item in self.members if item in other])

    def __sub__(self, other: Collection[object]) -> "Set":
        return Set([item for item in self.members if item not in other])

    def __ior__(self, other: Iterable[object]) -> "Set":
        self.update(other)
        return self

    def __isub__(self, other: Collection[object]) -> "Set":
        self.members = self.difference(other).members
        return self

    def __iand__(self, other: Collection[object]) -> "Set":
        self.members = self.intersection(other).members
        return self

    def add(self, item: object) -> None:
        if _hashable(item) not in self.members:
            self.members.append(item)

    def update(self, items: Iterable[object]) -> None:
        for item in in_any_order(items):
            self.add(item)

    def remove(self, item: object) -> None:
        if item not in self.members:
            raise KeyError(item)
        self.members.remove(item)

    def discard(self, item: object) -> None:
        if item in self.members:
            self.members.remove(item)

    def clear(self) -> None:
        self.members = []

    def copy(self) -> "Set":
        return Set(self)

    def isdisjoint(self, other: Collection[object]) -> bool:
        return not self.intersection(other)

    def difference_update(self, other: Collection[object]) -> None:
        self.__isub__(other)

    def intersection_update(self, other: Collection[object]) -> None:
        self.__iand__(other)

    def symmetric_difference_update(self, other: Collection[object]) -> None:
        self.__ixor__(other)

    symmetric_difference = __rxor__ = __xor__
    union = __ror__ = __or__
    intersection = __rand__ = __and__
    difference, issubset, issuperset = __sub__, __le__, __ge__


def in_any_order(iterable: Iterable[object]) -> Iterable[Any]:
    """For a loop whose result does not depend on the order. It can go through any set."""
    return iterable.members if isinstance(iterable, Set) else iterable


@intrinsic()
def _in_hash_order(members: object) -> tuple[object, ...]:
    """The members in the order of a real set, which is known only if they are constants."""
    try:
        return tuple(set(folding.settled(members)))
    except Varies:
        raise Unsupported("rules cannot go through a set in Python's order: use sorted()") from None
