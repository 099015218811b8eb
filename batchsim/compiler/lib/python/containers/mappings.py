"""Overloads of dicts.

Each is searched from end to end, which is quick at the sizes that rules have, and folds away where
the keys are constants.
"""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batchsim.compiler.lib.operators import find
from batchsim.compiler.lib.python.builtin import copy_object
from batchsim.compiler.lib.python.containers.dict_views import (
    DictItems,
    DictKeys,
    DictValues,
    constant_view,
)
from batchsim.compiler.lib.python.containers.sets import require_hashable
from batchsim.compiler.lib.registry import converts, overload


class MappingMethods:
    """The methods that serve both a rule's own dicts and those that are constants."""

    def get(self: Any, key: object, default: object = None, /) -> object:
        return self[key] if key in self else default  # noqa: SIM401

    def keys(self: Any) -> Any:
        return constant_view(self, "keys")

    def items(self: Any) -> Any:
        return constant_view(self, "items")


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

    def keys(self) -> DictKeys:
        return DictKeys(self)

    def values(self) -> DictValues:
        return DictValues(self)

    def items(self) -> DictItems:
        return DictItems(self)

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


def converts_mapping(stand_in: type[Dict], *names: str) -> None:
    """Let a kind of dict last from step to step. It has the attributes `names` beside its items."""
    kind = stand_in.STANDS_FOR

    def attributes_of(real: Any) -> dict[str, Any]:
        attributes = {name: getattr(real, name) for name in names}
        return attributes | {"_keys": list(real), "_values": list(real.values()), "_removals": 0}

    def remade(attributes: dict[str, Any]) -> Any:
        real = kind(*(attributes[name] for name in names))
        for key, value in zip(attributes["_keys"], attributes["_values"], strict=True):
            real[key] = value
        return real

    converts(kind, stand_in, attributes_of, remade)


converts_mapping(Dict)
converts_mapping(_OrderedDict)
converts_mapping(_DefaultDict, "default_factory")
