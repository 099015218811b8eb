"""One lane's values as bytes that any later release can read, and that hold no pickle.

They are JSON, a zero byte, and the items of all arrays. The JSON lists [owner, name, value] for
each variable. None, flags, numbers and strings stand for themselves, and any other value is a list
that starts with its kind. Objects that can change are numbered in the order in which they start.
Classes and functions are only named, and must be among those that the prototype's code reaches.
"""

import builtins
import collections
import enum
import json
import weakref
from collections.abc import Collection
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsavable
from batchsim.compiler.frontend.freezing import cell_content
from batchsim.compiler.lasting import closures, graph
from batchsim.compiler.lasting.copying import blank, offset_in_base
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.prototype import Prototype, Values
from batchsim.compiler.lib.python.containers import subclasses
from batchsim.compiler.lib.registry import conversion_of, converted_classes
from batchsim.compiler.values.base import UNBOUND

_DICTS = (dict, collections.OrderedDict, collections.Counter, collections.defaultdict)
_ALWAYS_KNOWN = (*_DICTS, SimpleNamespace, bool, int, float, str, list, tuple, set)
_NAMES: weakref.WeakKeyDictionary[Prototype, dict[int, str]] = weakref.WeakKeyDictionary()


def _named(prototype: Prototype) -> dict[str, Any]:
    """The classes and functions that a file may name. Each further namesake gets a mark more."""
    reached = (*_ALWAYS_KNOWN, *prototype.scope.originals, *prototype.graph.by_class)
    named: dict[str, Any] = {}
    for each in (*reached, *converted_classes()):
        if isinstance(each, type | FunctionType):
            name = each.__qualname__
            while named.setdefault(name, each) is not each:
                name += "'"
    return named


def _names(prototype: Prototype) -> dict[int, str]:
    if prototype not in _NAMES:  # Every lane needs them.
        _NAMES[prototype] = {id(each): name for name, each in _named(prototype).items()}
    return _NAMES[prototype]


def dumps(values: Values, prototype: Prototype, constants: Collection[int]) -> bytes:
    writer, rows = _Dumper(prototype, constants), []
    for place, value in values.items():
        try:
            rows.append([place.owner, place.name, writer.node(value)])
        except TypeError as error:
            raise Unsavable(f"{place} cannot be saved: it holds {error}") from None
    return json.dumps(rows, separators=(",", ":")).encode() + b"\0" + writer.data


class _Dumper:
    def __init__(self, prototype: Prototype, constants: Collection[int]) -> None:
        self._found, self._constants = prototype.graph.found, constants
        self._numbers: dict[int, tuple[int, object]] = {}
        self._names, self._scope = _names(prototype), prototype.scope
        self.data = bytearray()

    def _name(self, named: Any) -> str:
        if id(named) not in self._names:
            raise TypeError(f"{named.__qualname__}, which another process could not find")
        return self._names[id(named)]

    def nodes(self, values: Any) -> list[Any]:
        return [self.node(value) for value in values]

    def node(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if value is UNBOUND:
            return ["unbound"]
        if id(value) in self._constants and id(value) in self._found and kind is not tuple:
            return ["constant", *self._found[id(value)].path]
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)][0]]
        if (node := self._unchanging(value)) is not None:
            return node
        self._numbers[id(value)] = len(self._numbers), value
        return self._changing(value)

    def _unchanging(self, value: Any) -> list[Any] | None:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return ["member", self._name(kind), self.node(value.value)]
        is_own = closures.is_nested(value) and id(value) not in self._constants
        if is_own and (home := closures.home_of(value, self._scope)):
            return ["function", home.name, *self.nodes(closures.parts_of(value))]
        if isinstance(value, type | FunctionType):
            return ["named", self._name(value)]
        if isinstance(value, np.generic) and not value.dtype.hasobject:
            return ["scalar", value.dtype.str, value.tobytes().hex()]
        if isinstance(value, tuple):
            return ["tuple", self._name(kind), *self.nodes(value)]
        if kind is MethodType:
            return ["method", value.__func__.__name__, self.node(value.__self__)]
        if kind is bytes:
            return ["bytes", value.hex()]
        if kind is complex:
            return ["complex", value.real, value.imag]
        return ["range", value.start, value.stop, value.step] if kind is range else None

    def _changing(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is list:
            return ["list", *self.nodes(value)]
        if kind is CellType:
            return ["cell", self.node(cell_content(value))]
        if kind is collections.deque:
            return ["deque", value.maxlen, *self.nodes(value)]
        if kind in _DICTS:
            factory = self.node(getattr(value, "default_factory", None))
            return ["dict", self._name(kind), factory, *map(self.nodes, value.items())]
        if kind is np.ndarray:
            return self._array(value)
        conversion = conversion_of(kind)
        if not (conversion or graph.has_attributes(kind)):
            raise TypeError(f"a {kind.__name__}")
        held = conversion.attributes_of(value) if conversion else graph.attributes_of(value)
        return [
            "object",
            self._name(kind),
            dict(zip(held, self.nodes(held.values()), strict=True)),
        ]

    def _array(self, array: np.ndarray) -> list[Any]:
        base = graph.base_of(array)
        if array.dtype.hasobject:
            return ["objects", array.shape, *self.nodes(array.flat)]
        is_named = id(base) in self._found or id(base) not in self._constants
        if base is not array and base.flags.c_contiguous and is_named:
            layout = array.dtype.str, array.shape, offset_in_base(array), array.strides
            return ["view", self.node(base), *layout]
        start = len(self.data)
        self.data += array.tobytes()
        return ["array", array.dtype.str, array.shape, start, len(self.data)]


class Loader:
    """Reads what `dumps` gave, for a prototype that was built in the same way."""

    def __init__(self, prototype: Prototype) -> None:
        self._graph = prototype.graph
        self._named = _named(prototype)
        self._homes = {home.name: home for home in closures.homes(prototype.scope).values()}
        self._made: list[Any] = []
        self._data = b""

    def loads(self, stored: bytes) -> Values:
        """Raises ValueError unless all of it fits the prototype."""
        text, _, self._data = stored.partition(b"\0")
        self._made, values = [], {}
        try:
            for owner, name, node in json.loads(text):
                if not (self._graph.at(tuple(owner)).is_owner and type(name) is str):
                    raise KeyError(owner)
                values[Place(tuple(owner), name)] = self._value(node)
        except Exception as error:  # NumPy and the objects' own hooks raise many kinds.
            raise ValueError(f"its objects are damaged, or are not this env's: {error!r}") from None
        return values

    def _value(self, node: Any) -> Any:
        return getattr(self, f"_as_{node[0]}")(*node[1:]) if type(node) is list else node

    def _numbered(self, make: Any) -> Any:
        """For an object that can be made only once its content has been."""
        place = len(self._made)
        self._made.append(None)
        self._made[place] = made = make()
        return made

    def _begun(self, made: Any) -> Any:
        self._made.append(made)
        return made

    def _as_unbound(self) -> object:
        return UNBOUND

    def _as_constant(self, *path: Any) -> object:
        return self._graph.at(path).value

    def _as_again(self, number: int) -> object:
        if (made := self._made[number]) is None:
            raise ValueError("an object holds itself in a way that cannot be made again")
        return made

    def _as_named(self, name: str) -> Any:
        return self._named[name]

    def _as_member(self, name: str, value: Any) -> object:
        return _of_kind(self._named[name], enum.Enum)(self._value(value))

    def _as_scalar(self, dtype: str, digits: str) -> object:
        return np.frombuffer(bytes.fromhex(digits), dtype)[0] if digits else np.dtype(dtype).type()

    def _as_tuple(self, name: str, *items: Any) -> object:
        return tuple.__new__(self._named[name], map(self._value, items))

    def _as_method(self, name: str, owner: Any) -> object:
        return MethodType(getattr(type(made := self._value(owner)), name), made)

    def _as_function(self, name: str, *parts: Any) -> object:
        return closures.made(*self._homes[name][:2], *map(self._value, parts))

    def _as_cell(self, content: Any) -> object:
        return closures.fill(self._begun(CellType()), self._value(content))

    def _as_bytes(self, digits: str) -> bytes:
        return bytes.fromhex(digits)

    _as_complex, _as_range = staticmethod(builtins.complex), staticmethod(builtins.range)

    def _as_list(self, *items: Any) -> object:
        (made := self._begun([])).extend(map(self._value, items))
        return made

    def _as_deque(self, maxlen: int | None, *items: Any) -> object:
        (made := self._begun(collections.deque(maxlen=maxlen))).extend(map(self._value, items))
        return made

    def _as_dict(self, name: str, factory: Any, *pairs: Any) -> object:
        if (kind := self._named[name]) not in _DICTS:
            raise KeyError(name)
        made = self._begun(kind())
        if factory is not None:
            made.default_factory = self._value(factory)
        for key, value in (map(self._value, pair) for pair in pairs):
            made[key] = value
        return made

    def _as_object(self, name: str, attributes: dict[str, Any]) -> object:
        def held() -> dict[str, Any]:
            return {key: self._value(node) for key, node in attributes.items()}

        if subclasses.base_of(kind := self._named[name]):  # What it holds may lead back to it.
            return subclasses.fill(self._begun(blank(kind)), held())
        if conversion := conversion_of(kind):
            return self._numbered(lambda: conversion.remade(held()))
        if not graph.has_attributes(kind):
            raise KeyError(name)
        made = self._begun(blank(kind))
        for key, value in held().items():
            graph.put_attribute(made, key, value)
        return made

    def _as_objects(self, shape: list[int], *items: Any) -> object:
        made = self._begun(np.empty(len(items), object).reshape(shape))
        for place, item in enumerate(items):
            made.flat[place] = self._value(item)
        return made

    def _as_array(self, dtype: str, shape: list[int], start: int, stop: int) -> object:
        return self._begun(np.frombuffer(self._data[start:stop], dtype).reshape(shape).copy())

    def _as_view(self, base: Any, dtype: str, shape: Any, offset: int, strides: Any) -> object:
        def view() -> np.ndarray:
            whole = self._value(base)
            if whole.dtype.hasobject or np.dtype(dtype).hasobject or offset < 0:
                raise TypeError("this view would reach other memory than an array's numbers")
            return np.ndarray(shape, dtype, whole, offset, tuple(strides))

        return self._numbered(view)


def _of_kind(named: Any, kind: type) -> Any:
    if not issubclass(named, kind):
        raise KeyError(named)
    return named
