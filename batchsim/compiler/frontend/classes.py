"""A class's members, and which special methods, or *hooks*, compiled code runs as Python would.

A class with any other hook is refused, whether the rule makes its object or reads a constant one.
"""

import collections
import enum
import functools
import inspect
import types
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING
from typing import Any

import numpy as np

from batchsim.compiler.frontend.inspection import is_fixed


def _special(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_OPERATORS = _special("lt le gt ge eq ne neg pos abs invert bool contains call").union(
    *(_special(f"{name} r{name} i{name}") for name in _ARITHMETIC.split())
)
_CONVERSIONS = _special("int float complex index round trunc floor ceil")
_ITEMS = _special("len getitem setitem delitem missing iter next reversed")
_ATTRIBUTES = _special("getattr setattr delattr get set delete")
_CONTEXT = _special("enter exit")
_OF_ANY_OBJECT = _OPERATORS | _CONVERSIONS | _ITEMS | _ATTRIBUTES | _CONTEXT

TEXT_HOOKS = _special("str repr format")
"""Only Python itself runs these: for a constant, or for the message of an exception."""
PICKLING_HOOKS = _special("reduce reduce_ex getstate setstate getnewargs getnewargs_ex")
"""The `copy` module uses these, so it is refused for a class that has one."""
UNREAD_HOOKS = _special(
    "hash init_subclass class_getitem prepare set_name mro_entries subclasshook dir sizeof bytes "
    "length_hint replace fspath aenter aexit aiter anext await annotate annotate_func"
).union(TEXT_HOOKS, PICKLING_HOOKS)
"""Compiled code never runs these. Whatever would is refused, or needs no more than `==`."""
# Making, copying and dropping an object each see to their own hooks.
_PASSIVE = UNREAD_HOOKS | _special("new init copy deepcopy del")

# The hooks that a class may have besides those, by the first of these bases that it has. The
# compiler works on numbers, strings, arrays and most collections without asking their class.
_MODELLED: dict[type, frozenset[str]] = {
    enum.Flag: frozenset(),
    enum.IntEnum: _OPERATORS,
    **dict.fromkeys((int, float, complex, str, bytes, np.generic, np.ndarray), frozenset()),
    **dict.fromkeys((list, set, frozenset, collections.deque), frozenset()),
    dict: _special("missing getattr setattr delattr call"),
    tuple: _OPERATORS | _CONVERSIONS | _CONTEXT | _special("getattr setattr delattr"),
    enum.Enum: _OF_ANY_OBJECT,
    BaseException: _OF_ANY_OBJECT,
    type: _OF_ANY_OBJECT | _special("instancecheck subclasscheck"),  # `isinstance` refuses those.
    object: _OF_ANY_OBJECT | _special("array"),
}
_BASES = (*list(_MODELLED)[:-1], types.SimpleNamespace)
# Every name that Python or NumPy gives a meaning. Others, such as `__post_init__`, are methods.
_HOOKS = _PASSIVE.union(
    *_MODELLED.values(),
    *([name for name in dir(base) if name.startswith("__")] for base in (*_MODELLED, memoryview)),
) - _special("doc module name qualname dict annotations abstractmethods text_signature")


def _is_users(kind: type) -> bool:
    return kind is not types.SimpleNamespace and not is_fixed(kind)


is_users: Callable[[type], bool] = functools.lru_cache(maxsize=1024)(_is_users)
"""Whether a class is neither a library's nor the compiler's. Every operation asks this."""


def is_built_in(kind: type) -> bool:
    """Whether it is a class whose members the compiler implements, such as `tuple` or `Enum`."""
    return (kind is object or issubclass(kind, _BASES)) and not is_users(kind)


def built_in_base(kind: type) -> Any:
    """The nearest of its bases that `is_built_in`, which may be itself."""
    return next(filter(is_built_in, kind.__mro__))


def is_ordinary(kind: type) -> bool:
    """Whether it is a user's class whose objects hold nothing but their attributes."""
    return is_users(kind) and built_in_base(kind) is object


def home_of(kind: type, name: str) -> type:
    """The class from which `kind` has a member. `object` if it has none."""
    return next((base for base in kind.__mro__ if name in vars(base)), object)


def own_members(kind: type) -> dict[str, object]:
    """Those that a user's classes give it, unless its library bases have the very same."""
    members: dict[str, object] = {}
    inherited: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        (members if is_users(base) else inherited).update(vars(base))
    return {name: got for name, got in members.items() if inherited.get(name, members) is not got}


def raw_member(owner: object, name: str) -> object:
    """What a class or object holds under `name`, before any descriptor acts; or MISSING."""
    if isinstance(owner, type):
        return next((vars(kind)[name] for kind in owner.__mro__ if name in vars(kind)), MISSING)
    if name in (attributes := _dict_of(owner)):
        return attributes[name]
    if inspect.ismemberdescriptor(slot := raw_member(type(owner), name)):
        with suppress(AttributeError):
            return slot.__get__(owner)
    return MISSING


def _dict_of(owner: object) -> Mapping[str, object]:
    """Its `__dict__`, if it has one. The class's `__getattr__` is not asked."""
    return vars(owner) if type(owner).__dictoffset__ else {}


def attribute_names(owner: object) -> list[str]:
    """Those of an object that are not its class's: in its dict or its slots."""
    slots = (name for name in slots_of(type(owner)) if raw_member(owner, name) is not MISSING)
    return [*_dict_of(owner), *slots]


def _slots_of(kind: type) -> list[str]:
    members = {name: got for base in kind.__mro__[::-1] for name, got in vars(base).items()}
    slots = (name for name, member in members.items() if inspect.ismemberdescriptor(member))
    return [name for name in slots if name not in ("__dict__", "__weakref__")]


slots_of: Callable[[type], list[str]] = functools.lru_cache(maxsize=1024)(_slots_of)


def hooks_of(kind: type) -> set[str]:
    return own_members(kind).keys() & _HOOKS


def acts_as_its_base(kind: type) -> bool:
    """Whether operators and library functions treat its objects as they do its base's."""
    return hooks_of(kind) <= _PASSIVE


def hashes_by_identity(kind: type) -> bool:
    """Whether dicts and sets tell apart two of its objects that its own `__eq__` calls equal."""
    if not is_users(home_of(kind, "__eq__")) or kind.__eq__ is object.__eq__:
        return False
    code = getattr(kind.__hash__, "__code__", None)
    return kind.__hash__ is object.__hash__ or (code is not None and "id" in code.co_names)


def objection_to(kind: type) -> str:
    """Why rules cannot use the objects of this class. Empty if they can."""
    if not is_users(kind):
        return ""
    members = own_members(kind)
    base = next(base for base in _MODELLED if issubclass(kind, base))
    unknown = (members.keys() & _HOOKS) - _PASSIVE - _MODELLED[base]
    if base is object:  # With these, an object asks NumPy to leave operators to it.
        unknown.discard("__array_priority__")
        unknown -= {"__array_ufunc__"} if members.get("__array_ufunc__") is None else set()
    if base in (dict, list, set, frozenset, collections.deque, np.ndarray):
        unknown |= {name for name in members if name[0] != "_" and hasattr(base, name)}
    if not unknown:
        return ""
    family = "a class" if base is object else f"a subclass of {base.__name__}"
    return f"compiled code cannot use {kind.__name__}, {family} with its own {min(unknown)}"
