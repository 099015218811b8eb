"""The text of lists, dicts and objects, where a rule keeps it or looks at it."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.values.base import type_of
from batchsim.compiler.values.composites import Raised

_DEEPEST = 4  # Objects in one another. Python shows a cycle as "...", which is not modelled.


def own_format(value: object) -> object | None:
    """The `__format__` of a user's class."""
    return _own_method(value, "__format__")


def text_of(value: object, conversion: str) -> Any:
    """`str(value)` for the conversion "s", or `repr(value)` for "r"."""
    now, kind = trace(), type_of(value)
    depth = sum(frame.closure.code is _listed.__code__ for frame in now.frames)
    if conversion == "a" or depth > _DEEPEST:
        raise Unsupported(f"compiled code cannot keep this text of a {kind.__name__}")
    if conversion == "s" and (method := _own_method(value, "__str__")):
        return now.call(method)
    if isinstance(value, Raised) and conversion == "s" and kind.__str__ is BaseException.__str__:
        return now.call(_message, now.call(getattr, value, "args"))
    if isinstance(value, Raised) and conversion == "s" and kind.__str__ is KeyError.__str__:
        return now.call(_key_message, now.call(getattr, value, "args"))
    home: Any = classes.home_of(kind, "__repr__")
    if classes.is_users(home) and _is_generated(home):
        names = getattr(home, "_fields", None) or [
            x.name for x in dataclasses.fields(home) if x.repr
        ]
        label = kind.__name__ if issubclass(kind, tuple) else kind.__qualname__
        return now.call(_record, value, label, tuple(names))
    if method := _own_method(value, "__repr__"):
        return now.call(method)
    if kind in _BUILT_IN:
        return now.call(_BUILT_IN[kind], value)
    raise Unsupported(f"the text of a {kind.__name__} can only be part of a message")


def _own_method(value: object, name: str) -> object | None:
    is_own = classes.is_users(classes.home_of(type_of(value), name))
    return trace().special_method(value, name) if is_own else None


def _is_generated(kind: type) -> bool:
    """Whether its `__repr__` is that of a dataclass or a named tuple."""
    method = vars(kind)["__repr__"]
    if dataclasses.is_dataclass(kind):
        return "__create_fn__" in getattr(method, "__wrapped__", method).__code__.co_qualname
    return "_fields" in vars(kind) and method.__module__ == "collections"


# The interpreter runs the rest.


def _listed(items: Iterable[object]) -> str:
    return ", ".join([repr(item) for item in items])


def _message(args: tuple[object, ...]) -> str:
    return str(args[0]) if len(args) == 1 else str(args) if args else ""


def _key_message(args: tuple[object, ...]) -> str:
    return repr(args[0]) if len(args) == 1 else _message(args)


def _record(value: object, label: str, names: tuple[str, ...]) -> str:
    fields = [f"{name}={_listed((getattr(value, name),))}" for name in names]
    return f"{label}({', '.join(fields)})"


def _deque(items: collections.deque[object]) -> str:
    limit = "" if items.maxlen is None else f", maxlen={items.maxlen}"
    return f"deque([{_listed(items)}]{limit})"


_BUILT_IN = {
    list: lambda items: f"[{_listed(items)}]",
    tuple: lambda items: f"({_listed(items)}{',' if len(items) == 1 else ''})",
    set: lambda items: f"{{{_listed(items)}}}" if items else "set()",
    dict: lambda x: "{" + ", ".join([f"{_listed((k,))}: {_listed((x[k],))}" for k in x]) + "}",
    collections.deque: _deque,
}
