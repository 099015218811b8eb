"""Freezing functions, modules, classes and objects. Members are frozen as code names them."""

import array
import enum
import functools
import importlib.util
import logging
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CellType, FunctionType, ModuleType, UnionType
from typing import Any

import gymnasium
import numpy as np

from batchsim.compiler import marks
from batchsim.compiler.frontend import classes, decorators
from batchsim.compiler.frontend.classes import raw_member
from batchsim.compiler.frontend.freezing import libraries
from batchsim.compiler.frontend.freezing.names import mentions_in
from batchsim.compiler.frontend.freezing.walk import (
    GLOBALS,
    MISSING,
    PARTS,
    WRAPPER,
    Freezer,
    freeze_new,
    freezes,
)
from batchsim.compiler.frontend.inspection import (
    is_fixed,
    is_library,
    is_opaque,
    module_of,
    package_of,
)
from batchsim.compiler.lib import extensions
from batchsim.compiler.values.base import UNBOUND, with_parts
from batchsim.compiler.values.composites import Unusable

_READ_AS: dict[type, type] = {Mapping: dict, array.array: tuple, bytearray: bytes}
# With one of these methods, a library's code could read any part of an object.
_READERS = ("__getitem__", "__len__", "__bool__", "__contains__", "__call__")
# Objects that have such a method, and are trusted to stay in the key.
_TRUSTED = (type(np.r_), type(np.c_), type(np.s_), type(np.mgrid), type(np.ogrid))
# More functions suggest that a framework has been reached. One alone leaves room for other code.
_MOST_OF_A_PACKAGE, _MOST_FUNCTIONS = 1500, 1900
_METHOD_PARTS = ("__func__", "fget", "fset", "fdel", "func", "dispatcher", "args", "keywords")
# A step seldom makes one of these, and their `__init__` leads to much else.
_MADE_ONCE = (gymnasium.Env, gymnasium.utils.EzPickle, gymnasium.utils.RecordConstructorArgs)


@freezes(object)
def _anything(value: Any, freezer: Freezer) -> object:
    """A library's wrapper may hold a user's function, so that is looked for first."""
    kind = type(value)
    is_librarys = not classes.is_users(kind)
    if is_librarys and extensions.load(package_of(kind) or "builtins"):
        return freeze_new(value, freezer)  # Its library may now have a way of its own.
    for base, plain in _READ_AS.items() if is_librarys else ():
        if issubclass(kind, base):
            return freezer.freeze(plain(value))
    _feed_builtin_base(value, freezer)
    if (wrapper := decorators.unwrapped(value)) is not None:
        freezer.calls_numba |= package_of(kind) == "numba"
        freezer.feed(type(wrapper).__name__)
        freezer.entries.append((value, WRAPPER, with_parts(wrapper, map(freezer.freeze, wrapper))))
    elif kind is FunctionType and not is_fixed(value):
        freezer.sizes[package := package_of(value)] += 1
        if freezer.sizes[package] > _MOST_OF_A_PACKAGE or len(freezer.functions) >= _MOST_FUNCTIONS:
            freezer.unopened.add(id(value))
        else:
            freezer.functions.append(value)
            freezer.later(open_function, value)
    elif is_librarys and is_fixed(value) and _has_name(value):
        _freeze_by_name(value, freezer)
    elif kind is UnionType or (module_of(kind) == "typing" and not isinstance(value, type)):
        freezer.feed(repr(value))
        freezer.freeze(getattr(value, "__args__", None))
    elif isinstance(value, type):
        _freeze_class(value, freezer)
    elif isinstance(value, ModuleType):
        _offer(value, list(vars(value)), freezer)
    else:
        _freeze_object(value, freezer)
    return value


def _has_name(value: object) -> bool:
    """A library's `__getattr__` is not asked, since it may pass the question on to a user's."""
    try:
        object.__getattribute__(value, "__name__")
    except AttributeError:
        return False
    return True


@freezes
def _enum_member(value: enum.Enum, freezer: Freezer) -> enum.Enum:
    _feed_builtin_base(value, freezer)
    freezer.freeze((type(value), value._name_, str(value._name_).lower()))
    freezer.entries.append((value, "_value_", freezer.freeze(value._value_)))
    _offer(value, list(vars(value)), freezer)
    return value


@freezes(
    staticmethod
    | classmethod
    | property
    | functools.cached_property
    | functools.partialmethod
    | functools.singledispatchmethod
)
def _descriptor(value: object, freezer: Freezer) -> object:
    freezer.freeze([getattr(value, name, None) for name in _METHOD_PARTS])
    return value


@freezes(weakref.ProxyType | weakref.CallableProxyType)
def _proxy(value: object, freezer: Freezer) -> object:
    """It would pass on any question that it is asked."""
    return Unusable("compiled code cannot use a weak proxy: keep the object itself")


@freezes
def _logger(value: logging.Logger, freezer: Freezer) -> object:
    """Compiled code logs nothing, but may ask whether it would."""
    freezer.feed(value.getEffectiveLevel(), value.disabled, value.manager.disable)
    freezer.unopened.add(id(value))
    return value


def _feed_builtin_base(value: object, freezer: Freezer) -> None:
    """An object whose class derives from a number or a string has a value that is in no member."""
    for base in (int, float, str, bytes):
        if isinstance(value, base):
            freezer.feed(base.__repr__(value))


def open_function(function: FunctionType, freezer: Freezer) -> None:
    if vars(function):
        _offer(function, list(vars(function)), freezer)
    freezer.offer(function, ("__name__", "__qualname__"), _feed_name)
    mentions = mentions_in(function.__code__)
    freezer.add_names(mentions.attributes)
    if mentions.affixes is not None:
        freezer.add_affixes(mentions.affixes)
    if "vars" in mentions.outer or "__dict__" in mentions.attributes:
        freezer.open_objects()
    outer = freezer.namespaces.setdefault(id(function.__globals__), function.__globals__)
    skipped = freezer.skipped_in(outer)
    freezer.feed(list(freezer.namespaces).index(id(outer)), skipped)
    read = {name: outer[name] for name in mentions.outer if name in outer and name not in skipped}
    freezer.entries.append((function, PARTS, freezer.freeze(function_parts(function))))
    freezer.entries.append((function, GLOBALS, freezer.freeze(read)))
    for name in mentions.imports:
        freezer.freeze(list(_imported(name, outer.get("__package__"))))


def _feed_name(function: FunctionType, name: str, freezer: Freezer) -> None:
    freezer.feed(getattr(function, name))


def _imported(name: str, package: Any) -> Iterator[ModuleType]:
    """The user's modules that an `import` goes through, as far as they have been loaded."""
    with suppress(ImportError):
        path = importlib.util.resolve_name(name, package).split(".")
        for count in range(len(path)):
            module = sys.modules.get(".".join(path[: count + 1]))
            if isinstance(module, ModuleType) and not is_library(module):
                yield module


def _freeze_by_name(value: object, freezer: Freezer) -> None:
    """A library's function, class or module is known by its name; a method also by its object."""
    name = getattr(value, "__qualname__", getattr(value, "__name__", ""))
    freezer.feed(module_of(value), name)
    if is_opaque(value):
        freezer.feed(str(vars(sys.modules.get(package_of(value), sys)).get("__version__")))
    if module_of(value) == "copy":
        freezer.open_objects()
    if isinstance(value, ModuleType) and is_library(value):
        _offer_library(value, freezer)
    elif not isinstance(owner := getattr(value, "__self__", None), ModuleType):
        freezer.freeze(owner)


def _offer_library(module: ModuleType, freezer: Freezer) -> None:
    if module not in freezer.libraries:
        freezer.libraries.add(module)
        freezer.offer(module, sorted(vars(module)), _freeze_library_member)


def _freeze_library_member(module: ModuleType, name: str, freezer: Freezer) -> None:
    """Only what the library's version does not settle."""
    found = vars(module).get(name)
    if isinstance(found, ModuleType) and is_library(found):
        _offer_library(found, freezer)
    elif not libraries.is_set_by_version(module, name, found) or libraries.is_renamed(found, name):
        freezer.feed("member", module.__name__, name)
        usable = libraries.usable(module, name, found)
        freezer.entries.append((module, name, freezer.freeze(usable)))


def _freeze_class(kind: type, freezer: Freezer) -> None:
    freezer.feed(kind.__qualname__)
    members = list(kind._member_map_.values()) if isinstance(kind, enum.EnumType) else None
    freezer.freeze((kind.__bases__, members))
    if classes.is_users(type(kind)):
        freezer.freeze(type(kind))
    names = list(vars(kind))
    if marks.is_namespace(kind):
        names = [name for name in names if not name.startswith("__")]
    elif issubclass(kind, _MADE_ONCE):
        names = [name for name in names if name != "__init__"]
    if package_of(kind) == "gymnasium":  # Only messages use these, and they lead to its registry.
        names = [name for name in names if name not in classes.TEXT_HOOKS]
    freezer.feed(sorted(classes.hooks_of(kind)))
    freezer.add_names(_implicit_names(kind, names))
    if "__dataclass_fields__" in names:
        freezer.offer(kind, ["fields"], _freeze_fields)
    _offer(kind, names, freezer)


def _freeze_fields(kind: type, name: str, freezer: Freezer) -> None:
    """For `dataclasses.fields`."""
    _freeze_member(kind, "__dataclass_fields__", freezer)


def _implicit_names(kind: type, names: list[str]) -> Iterator[str]:
    """The members that code can reach without naming them, as `a + b` reaches `__add__`."""
    for name in names:
        is_code = callable(member := vars(kind)[name]) or member is None
        if name.startswith("__") and name not in classes.UNREAD_HOOKS and is_code:
            yield from [name] * (name != "__doc__")
    yield from sorted(classes.TEXT_HOOKS)
    yield from ("__hash__", "_fields", "_missing_", "__match_args__", "__array_priority__")
    yield from vars(kind).get("__dataclass_fields__", ())


def _freeze_object(value: object, freezer: Freezer) -> None:
    freezer.freeze(kind := type(value))
    if _has_librarys_reader(kind):
        freezer.note_gap()
    if is_opaque(kind):
        freezer.unopened.add(id(value))
        return
    if not issubclass(kind, _MADE_ONCE):
        freezer.note_copyable(value)
    _offer(value, classes.attribute_names(value), freezer)


def _has_librarys_reader(kind: type) -> bool:
    """Those of `collections.abc` do not count: they only call the class's own methods."""
    readers = (raw_member(kind, name) for name in _READERS)
    return not issubclass(kind, _TRUSTED) and any(
        reader is not MISSING and is_fixed(reader) and module_of(reader) != "collections.abc"
        for reader in readers
    )


def _offer(owner: object, names: list[str], freezer: Freezer) -> None:
    """The digest has the names of an object's attributes, since code may test for any."""
    skipped = freezer.skipped_in(owner)
    names = sorted(name for name in names if isinstance(name, str) and name not in skipped)
    is_listed = not isinstance(owner, ModuleType)
    freezer.feed(skipped, [name for name in names if is_listed and not name.startswith("__")])
    freezer.offer(owner, names, _freeze_member)


def _freeze_member(owner: object, name: str, freezer: Freezer) -> None:
    freezer.feed("member", freezer.visits[id(owner)].order, name)
    freezer.entries.append((owner, name, freezer.freeze(raw_member(owner, name))))


def cell_content(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def function_parts(function: FunctionType) -> tuple[Any, ...]:
    """(code, the contents of its cells, defaults, keyword defaults)"""
    cells = tuple(map(cell_content, function.__closure__ or ()))
    return function.__code__, cells, function.__defaults__ or (), function.__kwdefaults__
