"""Overloads of dicts. `entries` does their work on keys."""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.lib.python.containers.dict_views import (
    DictItems,
    DictKeys,
    DictValues,
    constant_view,
)
from batchsim.compiler.lib.python.containers.entries import Entries, on_entries, walked
from batchsim.compiler.lib.registry import converts, intrinsic, overload
from batchsim.compiler.values.refs import Instance


def _item_of(held: Entries, key: object) -> object:
    now = trace()
    return held.fetch(key, lambda: now.call(now.special_method(held.owner, "__missing__"), key))


def _stored_pairs(held: Entries, items: Any) -> bool:
    """A short way for a display's items. False, with nothing done, for any others."""
    if type(items) is not tuple or not all(type(x) is tuple and len(x) == 2 for x in items):
        return False
    for key, value in items:
        held.store(key, value)
    return True


_store_pairs, _store = on_entries(_stored_pairs), on_entries(Entries.store)
_fetch = on_entries(lambda held, key, default: held.fetch(key, lambda: trace().call(default)))
_pop = on_entries(lambda held, key, default: held.pop(key, lambda: trace().call(default)))
_place, _remove = on_entries(Entries.place), on_entries(Entries.remove)
_put_first, _note_record = on_entries(Entries.put_first), on_entries(Entries.note_record)


@intrinsic()
def _with_lists(model: Any, keys: object, values: object, table: object) -> Any:
    """A new dict of the same class, with any other attributes that the model has."""
    lists = {"_keys": keys, "_values": values, "_table": table, "_removals": 0}
    return Instance.of(model.kind, model.attributes() | lists)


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
        self._table: list[int] = []
        self._removals = 0  # For an iterator to notice.
        self._fill(items)
        if keywords:
            self._fill(keywords)

    __getitem__, __setitem__ = on_entries(_item_of), _store
    __contains__, __len__ = on_entries(Entries.has), on_entries(Entries.length)
    clear = on_entries(Entries.clear)

    def __missing__(self, key: object) -> object:
        raise KeyError(key)

    def __delitem__(self, key: object) -> None:
        Dict.pop(self, key)

    def __iter__(self) -> Iterator[Any]:
        return self._walked(True, False, False)

    def __reversed__(self) -> Iterator[Any]:
        return self._walked(True, False, True)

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

    def get(self, key: object, default: object = None, /) -> object:
        return _fetch(self, key, lambda: default)

    def update(self, items: Any = (), /, **keywords: object) -> None:
        if isinstance(items, dict):
            for key, value in items.items():
                _store(self, key, value)
        elif _store_pairs(self, items):
            pass
        elif hasattr(items, "keys"):
            for key in list(items.keys()):
                _store(self, key, items[key])
        else:
            for key, value in items:
                _store(self, key, value)
        if keywords:
            Dict.update(self, keywords)

    _fill = update

    def setdefault(self, key: object, default: object = None) -> object:
        if key not in self:
            _store(self, key, default)
        return _fetch(self, key, lambda: _raise_for(key))

    def pop(self, key: object, default: object = ...) -> object:
        return _pop(self, key, lambda: _raise_for(key) if default is ... else default)

    def popitem(self) -> tuple[object, object]:
        return self._pop_at(len(self) - 1)

    def copy(self) -> Any:
        result = _with_lists(self, self._keys.copy(), self._values.copy(), self._table.copy())
        _note_record(result)
        return result

    def _pop_at(self, place: int) -> tuple[object, object]:
        if not self:
            raise KeyError("dictionary is empty")
        return _remove(self, place)

    def _like(self, first: object, second: object) -> "Dict":
        """One of this class, with the items of two others."""
        result = _with_lists(self, [], [], [])
        Dict.update(result, first)
        Dict.update(result, second)
        return result

    _walked: Callable[..., Iterator[Any]] = walked


def _raise_for(key: object) -> object:
    raise KeyError(key)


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
        return self._pop_at(len(self) - 1 if last else 0)

    def move_to_end(self, key: object, last: bool = True) -> None:
        if (place := _place(self, key)) < 0:
            raise KeyError(key)
        if place != (len(self) - 1 if last else 0):
            (_store if last else _put_first)(self, *_remove(self, place))

    def _walked(self, gives_keys: bool, gives_values: bool, is_reversed: bool) -> Iterator[Any]:
        """Unlike a dict's iterator, it does not look again after the last item."""
        return walked(self, gives_keys, gives_values, is_reversed, False)


@overload(collections.defaultdict, folds=False)
class _DefaultDict(Dict):
    STANDS_FOR = collections.defaultdict

    def __init__(
        self, factory: Callable[[], object] | None = None, items: object = (), /, **keywords: object
    ) -> None:
        self.default_factory = factory
        Dict.__init__(self, items)
        if keywords:
            self._fill(keywords)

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
        lists = {"_keys": list(real), "_values": list(real.values()), "_table": []}
        return attributes | lists | {"_removals": 0}

    def remade(attributes: dict[str, Any]) -> Any:
        real = kind(*(attributes[name] for name in names))
        for key, value in zip(attributes["_keys"], attributes["_values"], strict=True):
            real[key] = value
        return real

    converts(kind, stand_in, attributes_of, remade)


converts_mapping(Dict)
converts_mapping(_OrderedDict)
converts_mapping(_DefaultDict, "default_factory")
