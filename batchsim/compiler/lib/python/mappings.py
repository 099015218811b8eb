"""Overloads of dicts.

Each is searched from end to end, which is quick at the sizes that rules have, and folds away where
the keys are constants.
"""

import collections.abc
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batchsim.compiler.lib.operators import find
from batchsim.compiler.lib.python.builtin import copy_object
from batchsim.compiler.lib.python.sets import in_any_order, is_set, require_hashable
from batchsim.compiler.lib.registry import intrinsic, overload


class _ValuesView:
    """A view of a dict, which reads it as it is at that moment."""

    STANDS_FOR: type = type({}.values())

    def __init__(self, owner: "Dict") -> None:
        self._owner = owner

    def __len__(self) -> int:
        return len(self._owner)

    def __iter__(self) -> Iterator[Any]:
        return self._owner._watched(self._of(self._owner._keys, self._owner._values))

    def __reversed__(self) -> Iterator[Any]:
        owner = self._owner
        return owner._watched(self._of(reversed(owner._keys), reversed(owner._values)))

    def _of(self, keys: Iterable[object], values: Iterable[object]) -> Iterable[object]:
        return values


class _SetLike:
    """What the views of keys and of items can do as sets."""

    def __eq__(self: Any, other: Any) -> Any:
        return len(self) == len(other) and self <= other if is_set(other) else NotImplemented

    def __le__(self: Any, other: Any) -> Any:
        return all(item in other for item in self) if is_set(other) else NotImplemented

    def __lt__(self: Any, other: Any) -> Any:
        return len(self) < len(other) and self <= other

    def __ge__(self: Any, other: Any) -> Any:
        return all(x in self for x in in_any_order(other)) if is_set(other) else NotImplemented

    def __gt__(self: Any, other: Any) -> Any:
        return len(self) > len(other) and self >= other

    def __or__(self: Any, other: Any) -> Any:
        return set(self).union(other)

    def __and__(self: Any, other: Any) -> Any:
        return set(self).intersection(other)

    def __sub__(self: Any, other: Any) -> Any:
        return set(self).difference(other)

    def __rsub__(self: Any, other: Any) -> Any:
        return set(other).difference(self)

    def __xor__(self: Any, other: Any) -> Any:
        return set(self).symmetric_difference(other)

    def isdisjoint(self: Any, other: Iterable[object], /) -> bool:
        return not any(item in self for item in in_any_order(other))

    __ror__, __rand__, __rxor__ = __or__, __and__, __xor__


class _KeysView(_SetLike, _ValuesView):
    STANDS_FOR: type = type({}.keys())

    def _of(self, keys: Iterable[object], values: Iterable[object]) -> Iterable[object]:
        return keys

    def __contains__(self, key: Any) -> bool:
        return key in self._owner


class _ItemsView(_KeysView):
    STANDS_FOR: type = type({}.items())

    def _of(self, keys: Iterable[object], values: Iterable[object]) -> Iterable[object]:
        return zip(keys, values, strict=False)

    def __contains__(self, item: Any) -> bool:
        is_pair = isinstance(item, tuple) and len(item) == 2
        return is_pair and item[0] in self._owner and item[1] in (self._owner[item[0]],)


class _ConstantView(_SetLike, tuple):
    """The keys or items of a dict that is a constant. Loops and folding take it for a tuple."""

    def __ne__(self, other: object) -> bool:
        return not self == other


collections.abc.Set.register(_ConstantView)
_constant_view = intrinsic()(lambda mapping, name: _ConstantView(getattr(mapping, name)()))


class MappingMethods:
    """The methods that serve both a rule's own dicts and those that are constants."""

    def get(self: Any, key: object, default: object = None, /) -> object:
        return self[key] if key in self else default  # noqa: SIM401

    def keys(self: Any) -> Any:
        return _constant_view(self, "keys")

    def items(self: Any) -> Any:
        return _constant_view(self, "items")


@overload(dict, folds=False)
class Dict(MappingMethods):
    STANDS_FOR: type = dict

    def __init__(self, items: object = (), /, **keywords: object) -> None:
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._removals = 0  # For an iterator to notice.
        self.update(items)
        if keywords:
            self.update(keywords)

    def __getitem__(self, key: object) -> Any:
        place = self._find(key)
        return self.__missing__(key) if place < 0 else self._values[place]

    def __missing__(self, key: object) -> object:
        raise KeyError(key)

    def __setitem__(self, key: object, value: object) -> None:
        if (place := self._find(key)) < 0:
            self._keys.append(key)
            self._values.append(value)
        else:
            self._values[place] = value

    def __delitem__(self, key: object) -> None:
        self.pop(key)

    def __contains__(self, key: object) -> bool:
        return self._find(key) >= 0

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return self._watched(self._keys)

    def __reversed__(self) -> Iterator[Any]:
        return self._watched(reversed(self._keys))

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return len(self) == len(other) and all(
            key in other and other[key] in (value,) for key, value in self.items()
        )

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        # The result has the class of a subclass, on whichever side that is.
        is_special = isinstance(other, (_OrderedDict, _DefaultDict))
        return (other if is_special and type(self) is dict else self)._like(self, other)

    def __ror__(self, other: Any) -> Any:
        return self._like(other, self) if isinstance(other, dict) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def keys(self) -> _KeysView:
        return _KeysView(self)

    def values(self) -> _ValuesView:
        return _ValuesView(self)

    def items(self) -> _ItemsView:
        return _ItemsView(self)

    def update(self, items: Any = (), /, **keywords: object) -> None:
        if isinstance(items, dict):
            for key, value in items.items():
                self[key] = value
        elif hasattr(items, "keys"):
            for key in list(items.keys()):
                self[key] = items[key]
        else:
            for key, value in items:
                self[key] = value
        for key in keywords:
            self[key] = keywords[key]

    def setdefault(self, key: object, default: object = None) -> object:
        self[key] = value = self.get(key, default)
        return value

    def pop(self, key: object, default: object = ...) -> object:
        if (place := self._find(key)) >= 0:
            return self._remove(place)[1]
        if default is ...:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[object, object]:
        return self._remove(None)

    def clear(self) -> None:
        self._removals += len(self)
        self._keys.clear()
        self._values.clear()

    def copy(self) -> Any:
        result = copy_object(self)
        result._keys, result._values = self._keys.copy(), self._values.copy()
        return result

    def _find(self, key: object) -> int:
        require_hashable(key)
        return find(self._keys, key)

    def _remove(self, place: Any) -> tuple[object, object]:
        """The item at `place`, or with None the last, which moves no others."""
        if not self._keys:
            raise KeyError("dictionary is empty")
        self._removals += 1
        return self._keys.pop(place), self._values.pop(place)

    def _like(self, first: object, second: object) -> "Dict":
        """One of this class, with the items of two others."""
        result = copy_object(self)
        result._keys, result._values = [], []
        Dict.update(result, first)
        Dict.update(result, second)
        return result

    def _watched(self, items: Iterable[object]) -> Iterator[Any]:
        """An iterator that raises once the keys have changed."""
        return self._checked(items, len(self), self._removals)

    def _checked(self, items: Iterable[object], size: int, removals: int) -> Iterator[object]:
        _require_same(self, size, removals)
        for item in items:
            yield item
            _require_same(self, size, removals)


def _require_same(mapping: Dict, size: int, removals: int) -> None:
    if len(mapping._keys) != size or mapping._removals != removals:
        raise RuntimeError("dictionary keys changed during iteration")


@overload(dict.fromkeys, folds=False)
def _from_keys(iterable: Iterable[object], value: object = None, /) -> object:
    return {key: value for key in iterable}  # noqa: C420


def unpack_into(target: Dict, mapping: Any, is_for_call: bool) -> None:
    """`**mapping`. A call cannot be given a keyword twice."""
    for key in mapping.keys():  # noqa: SIM118
        if is_for_call and key in target:
            raise TypeError(f"got multiple values for keyword argument {key!r}")
        target[key] = mapping[key]


@overload(collections.OrderedDict, folds=False)
class _OrderedDict(Dict):
    STANDS_FOR = collections.OrderedDict

    def __eq__(self, other: object) -> Any:
        if isinstance(other, collections.OrderedDict) and list(self) != list(other):
            return False
        return Dict.__eq__(self, other)

    def popitem(self, last: bool = True) -> tuple[object, object]:
        return self._remove(None if last else 0)

    def move_to_end(self, key: object, last: bool = True) -> None:
        if (place := self._find(key)) < 0:
            raise KeyError(key)
        if place != (end := len(self) - 1 if last else 0):
            key, value = self._remove(place)
            self._keys.insert(end, key)
            self._values.insert(end, value)

    def _checked(self, items: Iterable[object], size: int, removals: int) -> Iterator[object]:
        """Unlike a dict's, it does not look again after the last item."""
        for count, item in enumerate(items if size else (), 1):
            _require_same(self, size, removals)
            yield item
            if count == size:
                return
        if size:
            _require_same(self, size, removals)


@overload(collections.defaultdict, folds=False)
class _DefaultDict(Dict):
    STANDS_FOR = collections.defaultdict

    def __init__(
        self, factory: Callable[[], object] | None = None, items: object = (), /, **keywords: object
    ) -> None:
        self.default_factory = factory
        Dict.__init__(self, items)
        self.update(keywords)

    def __missing__(self, key: object) -> object:
        if self.default_factory is None:
            raise KeyError(key)
        self[key] = value = self.default_factory()
        return value


@overload(collections.Counter, folds=False)
class _Counter(Dict):
    STANDS_FOR = collections.Counter

    def __missing__(self, key: object) -> int:
        return 0

    def __delitem__(self, key: object) -> None:
        self.pop(key, None)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, collections.Counter):
            return all(self[key] == other[key] for key in [*self, *other])
        return Dict.__eq__(self, other)

    def __le__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return NotImplemented
        return all(self[key] <= other[key] for key in [*self, *other])

    def __lt__(self, other: Any) -> Any:
        return self <= other and self != other

    def __ge__(self, other: Any) -> Any:
        return _Counter(other) <= self if isinstance(other, collections.Counter) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return self >= other and self != other

    def __add__(self, other: Any) -> Any:
        return self.copy().__iadd__(other)

    def __sub__(self, other: Any) -> Any:
        return self.copy().__isub__(other)

    def __and__(self, other: Any) -> Any:
        return self.copy().__iand__(other)

    def __or__(self, other: Any) -> Any:
        if isinstance(other, collections.Counter):
            return self.copy().__ior__(other)
        return {**self} | other

    def __radd__(self, other: Any) -> Any:
        return _Counter(other) + self if isinstance(other, collections.Counter) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return _Counter(other) - self if isinstance(other, collections.Counter) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return (_Counter(other) if isinstance(other, collections.Counter) else {**other}) | self

    def __pos__(self) -> Any:
        return self.copy()._keep_positive()

    def __neg__(self) -> Any:
        return _Counter() - self

    def __iadd__(self, other: Any) -> Any:
        self.update({**other})
        return self._keep_positive()

    def __isub__(self, other: Any) -> Any:
        self.subtract({**other})
        return self._keep_positive()

    def __ior__(self, other: Any) -> Any:
        for key, count in other.items():
            if count > self[key]:
                self[key] = count
        return self._keep_positive()

    def __iand__(self, other: Any) -> Any:
        for key, count in self.items():
            if other[key] < count:
                self[key] = other[key]
        return self._keep_positive()

    def update(self, items: Any = None, /, **keywords: Any) -> None:
        if isinstance(items, dict):
            for key, count in items.items():
                self[key] = count + self[key] if key in self else count
        elif items is not None:
            for key in items:
                self[key] += 1
        if keywords:
            self.update(keywords)

    def subtract(self, items: Any = None, /, **keywords: Any) -> None:
        if isinstance(items, dict):
            for key, count in items.items():
                self[key] = self[key] - count
        elif items is not None:
            for key in items:
                self[key] -= 1
        if keywords:
            self.subtract(keywords)

    def total(self) -> int:
        return sum(self.values())

    def elements(self) -> Iterator[object]:
        return (key for key, count in self.items() for _ in range(count))

    def most_common(self, n: int | None = None) -> list[object]:
        ranked = sorted(self.items(), key=lambda pair: pair[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def _keep_positive(self) -> "_Counter":
        for key in [key for key, count in self.items() if not count > 0]:
            del self[key]
        return self
