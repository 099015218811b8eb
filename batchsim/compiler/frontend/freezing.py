"""Taking a copy, and a digest, of everything that some functions can reach. `scope` reads it.

Data is copied. Functions, modules, classes and other objects keep their identity, and what can be
read from them is recorded beside them as entries.
"""

import array
import collections
import dataclasses
import enum
import functools
import hashlib
import operator
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import (
    CellType,
    CodeType,
    EllipsisType,
    FunctionType,
    ModuleType,
    NoneType,
)
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler import marks
from batchsim.compiler.frontend import classes, decorators
from batchsim.compiler.frontend.classes import attribute_names, raw_member
from batchsim.compiler.frontend.inspection import (
    code_objects,
    global_names,
    is_fixed,
    is_library,
    names_used,
    package_of,
    variable_key,
)
from batchsim.compiler.lib import extensions
from batchsim.compiler.values.base import UNBOUND, with_parts
from batchsim.compiler.values.composites import Unusable

MISSING = dataclasses.MISSING
PYTEST_PREFIX = "@py"  # Of the globals with which pytest words an `assert` that has failed.
# The names of the entries that are not members.
PARTS, GLOBALS, WRAPPER, ORDER = "<parts>", "<globals>", "<wrapper>", "<order>"

_ATOMS = {bool, int, float, complex, str, bytes, range, NoneType, EllipsisType}
_READ_AS: dict[type, type] = {Mapping: dict, array.array: tuple, bytearray: bytes}
# With one of these methods, a library's code could read any part of an object.
_READERS = ("__getitem__", "__len__", "__bool__", "__contains__", "__call__")
# Objects that have such a method, and are trusted to stay in the key.
_TRUSTED = (type(np.r_), type(np.c_), type(np.s_))
_MOST_PARTS = 1500  # Functions and objects. More suggests that a whole framework has been reached.
_METHOD_PARTS = ("__func__", "fget", "fset", "fdel", "func")
# Python itself turns constants of these classes into strings while a rule is compiled.
_SHOWN_BY_PYTHON = (enum.Enum, tuple, list, dict, set, frozenset, int, float, str)
_DEEPEST = 150  # Levels of containers and wrappers.
# The data in these packages, such as `np.r_`, is set by their version. Of any other library's, only
# numbers and strings are constants: the rest may belong to the process, as `sys.argv` does.
_WITH_CONSTANT_DATA = {"math", "cmath", "string", "numpy", "scipy"}
_CONSTANTS_OF_SYS = {"float_info", "int_info", "version_info"}
_OF_THE_PROCESS = "{} may change as the process runs: pass what the rule needs as a parameter"


class _Visit(NamedTuple):
    order: int
    original: object
    frozen: object


class Freezer:
    """One walk over all that some values can reach."""

    def __init__(self, skipped: Iterable[tuple[int, str]] = ()) -> None:
        self.skipped = frozenset(skipped)
        """The `variable_key`s of the attributes whose values are left out."""
        self.is_keyed = True
        """Whether the digest covers all that was reached."""
        self.functions: list[FunctionType] = []
        self.entries: list[tuple[object, str, object]] = []
        """(owner, name, frozen value)"""
        self.hash = hashlib.sha256()
        self.visits: dict[int, _Visit] = {}
        """By the id of the original."""
        self.copied: dict[int, object] = {}
        """The originals, by the ids of their copies."""
        self.owners: list[tuple[object, set[str]]] = []
        """Whatever has members, each with the names that have been looked for in it."""
        self.names: dict[str, None] = {}
        """An ordered set of the names that some code uses. No other member can be reached."""
        self.libraries: dict[ModuleType, set[str]] = {}
        """The same as `owners`, for the modules of libraries."""
        self.namespaces: dict[int, dict[str, object]] = {}
        """The globals of the functions, by their ids."""
        self.calls_numba = False
        self._objections: dict[type, str] = {}
        self._depth = self._opened = 0

    def freeze_all(self, value: object) -> Any:
        """Like `freeze`, but it goes on to all that `value` can reach."""
        extensions.load()
        frozen = self.freeze(value)
        while self._freeze_more():
            pass
        return frozen

    def skips(self, owner: object, name: str) -> bool:
        """Whether the attribute differs between lanes. If so, the digest gets only its name."""
        if variable_key(owner, name) not in self.skipped:
            return False
        self.feed("variable", name)
        return True

    def feed(self, *parts: object) -> None:
        """Add the text of `parts` to the digest."""
        self.hash.update(repr(parts).encode(errors="surrogatepass"))

    def freeze(self, value: object) -> Any:
        """Add `value` to the digest, and give a copy that no one else can change."""
        kind = type(value)
        if kind in _ATOMS or (isinstance(value, np.generic | np.dtype) and is_fixed(kind)):
            self.feed(kind.__name__, value.tobytes() if isinstance(value, np.generic) else value)
            return value
        if visit := self.visits.get(id(value)):
            self.feed("again", visit.order)
            return visit.frozen
        if objection := self._objection_to(value):
            self.feed(objection)
            return Unusable(objection)
        self.feed(kind.__qualname__)
        order = len(self.visits)
        self.visits[id(value)] = _Visit(order, value, value)  # In case it holds itself.
        # Dispatching by hand saves a frame at each level, in a walk that can go deep.
        self._depth += 1
        frozen = _freeze_new.dispatch(kind)(value, self)
        self._depth -= 1
        self.visits[id(value)] = _Visit(order, value, frozen)
        if frozen is not value:
            self.copied[id(frozen)] = value
        return frozen

    def has_room(self) -> bool:
        """Whether one more function or object may be opened. If not, the digest leaves it out."""
        self.is_keyed &= (fits := len(self.functions) + len(self.owners) <= _MOST_PARTS)
        return fits

    def _objection_to(self, value: object) -> str:
        if value is os.environ:
            return _OF_THE_PROCESS.format("os.environ")
        if self._depth > _DEEPEST:
            return "this constant is nested too deeply"
        # The members of an enum are read from their class.
        kind = value if isinstance(value, enum.EnumType) else type(value)
        if kind not in self._objections:
            self._objections[kind] = classes.objection_to(kind)
        return self._objections[kind]

    def _freeze_more(self) -> bool:
        """Open all that is waiting, which may bring in more of each. False if nothing was."""
        opened = self._opened
        while self._opened < len(self.functions):  # Not by recursion: a chain of calls may be long.
            self._opened += 1
            _open_function(self.functions[self._opened - 1], self)
        found = [self._freeze_members(*owner) for owner in self.owners]
        found += [self._freeze_library(*library) for library in list(self.libraries.items())]
        return any(found) or opened < len(self.functions)

    def _freeze_library(self, module: ModuleType, done: set[str]) -> bool:
        """Like `_freeze_members`, but only for what the library's version does not settle."""
        names = [name for name in self.names if name not in done]
        done.update(names)
        for name in filter(vars(module).__contains__, names):
            found = vars(module)[name]
            if isinstance(found, ModuleType) and is_library(found):
                self.libraries.setdefault(found, set())
            elif not is_set_by_version(module, name, found) or _is_renamed(found, name):
                self.feed("member", module.__name__, name)
                self.entries.append((module, name, self.freeze(usable(module, name, found))))
        return bool(names)

    def _freeze_members(self, owner: object, done: set[str]) -> bool:
        """Look in `owner` for the names that are not yet `done`. False if there were none."""
        names = [name for name in self.names if name not in done]
        done.update(names)
        is_namespace = marks.is_namespace(owner)
        for name in names:
            if self.skips(owner, name):
                self.feed(self.visits[id(owner)].order)
                continue
            if isinstance(owner, type) and (id(classes.home_of(owner, name)), name) in self.skipped:
                continue
            found = raw_member(owner, name)
            if found is not MISSING and not (is_namespace and name.startswith("__")):
                self.feed("member", self.visits[id(owner)].order, name)
                self.entries.append((owner, name, self.freeze(found)))
        return bool(names)


@functools.singledispatch
def _freeze_new(value: Any, freezer: Freezer) -> object:
    """Freeze a value that is met for the first time.

    The kinds that their class gives away follow. Here the order matters: a library's wrapper may
    hold a user's function, so it is opened before anything is passed over as a library's.
    """
    for kind, plain in _READ_AS.items():
        if isinstance(value, kind) and is_fixed(type(value)):
            return freezer.freeze(plain(value))
    _feed_builtin_base(value, freezer)
    if (wrapper := decorators.unwrapped(value)) is not None:
        freezer.calls_numba |= package_of(type(value)) == "numba"
        freezer.feed(type(wrapper).__name__)
        freezer.entries.append((value, WRAPPER, with_parts(wrapper, map(freezer.freeze, wrapper))))
    elif isinstance(value, FunctionType) and not is_fixed(value):
        freezer.functions += [value] * freezer.has_room()
    elif hasattr(value, "__name__") and is_fixed(value):
        _freeze_by_name(value, freezer)
    elif freezer.has_room():
        _freeze_owner(value, freezer)
    return value


freezes = _freeze_new.register
"""For the overloads of optional libraries, to say how one of their classes is frozen."""


@_freeze_new.register
def _unusable(value: Unusable, freezer: Freezer) -> Unusable:
    freezer.feed(value.reason)
    return value


@_freeze_new.register
def _array(value: np.ndarray, freezer: Freezer) -> np.ndarray | Unusable:
    # These do not act as arrays do. The first test saves importing `np.ma`, which is slow.
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray | np.matrix):
        return Unusable(f"rules cannot use a {type(value).__name__}: make it a plain array")
    frozen = np.array(value, order="C")
    freezer.feed(frozen.dtype, frozen.shape)
    if frozen.dtype == object:
        for index in np.ndindex(frozen.shape):
            frozen[index] = freezer.freeze(frozen[index])
    elif frozen.dtype.hasobject:
        freezer.freeze(frozen.tolist())
    else:
        freezer.hash.update(frozen.tobytes())
    frozen.flags.writeable = False
    return frozen


@_freeze_new.register
def _tuple(value: tuple, freezer: Freezer) -> tuple | Unusable:
    freezer.feed(len(value))
    kind, items = type(value), [freezer.freeze(item) for item in value]
    if kind is not tuple:
        freezer.freeze(kind)
    if getattr(value, "__dict__", None):
        return Unusable(f"rules cannot use a {kind.__name__}, a tuple with attributes of its own")
    # Structures such as `sys.float_info` cannot be made anew.
    return value if all(map(operator.is_, items, value)) else with_parts(value, items)


@_freeze_new.register
def _list(value: list | collections.deque, freezer: Freezer) -> list | collections.deque:
    freezer.feed(len(value), getattr(value, "maxlen", None))
    frozen = _empty_like(value, freezer)
    frozen.extend([freezer.freeze(item) for item in value])
    return frozen


@_freeze_new.register
def _slice(value: slice, freezer: Freezer) -> slice:
    return slice(*freezer.freeze((value.start, value.stop, value.step)))


@_freeze_new.register
def _dict(value: dict, freezer: Freezer) -> dict:
    freezer.feed(len(value))
    frozen = _empty_like(value, freezer)
    base = classes.built_in_base(type(value))
    for key, item in value.items():
        base.__setitem__(frozen, freezer.freeze(key), freezer.freeze(item))
    return frozen


@_freeze_new.register
def _set(value: set | frozenset, freezer: Freezer) -> set | frozenset | Unusable:
    members = freezer.freeze(list(value) if has_fixed_order(value) else sorted(value, key=repr))
    if unusable := [member for member in members if isinstance(member, Unusable)]:
        return unusable[0]
    if isinstance(value, frozenset):
        _freeze_subclass(value, value, freezer)
        return value
    frozen = _empty_like(value, freezer)
    frozen.update(value)
    freezer.entries.append((frozen, ORDER, tuple(value)))  # A copy may have another order.
    return frozen


def _empty_like(value: Any, freezer: Freezer) -> Any:
    """An empty collection of the same class and attributes, made without any of the user's code."""
    base = classes.built_in_base(type(value))
    frozen = base.__new__(type(value))
    if isinstance(value, collections.deque):
        base.__init__(frozen, (), value.maxlen)
    if isinstance(value, collections.defaultdict):
        freezer.freeze(value.default_factory)
        base.__init__(frozen, value.default_factory)
    _freeze_subclass(value, frozen, freezer)
    return frozen


def _freeze_subclass(value: object, frozen: object, freezer: Freezer) -> None:
    """A collection of a user's class has that class's members, and may have attributes."""
    if classes.is_users(type(value)):
        freezer.freeze(type(value))
        for name in attribute_names(value):
            if not freezer.skips(value, name):
                freezer.feed(name)
                freezer.entries.append((frozen, name, freezer.freeze(raw_member(value, name))))


@_freeze_new.register
def _code(code: CodeType, freezer: Freezer) -> CodeType:
    """The file and the lines are left out, so that moving a rule does not change its digest."""
    names = code.co_names, code.co_varnames
    freezer.feed(code.co_code, code.co_exceptiontable, *names, code.co_flags)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    freezer.feed(code.co_freevars, code.co_cellvars, *counts)
    freezer.freeze(code.co_consts)
    return code


@_freeze_new.register
def _enum_member(value: enum.Enum, freezer: Freezer) -> enum.Enum:
    _feed_builtin_base(value, freezer)
    freezer.freeze((type(value), value._name_))
    freezer.entries.append((value, "_value_", freezer.freeze(value._value_)))
    freezer.owners.append((value, set()))
    return value


@_freeze_new.register(staticmethod | classmethod | property | functools.cached_property)
def _descriptor(value: object, freezer: Freezer) -> object:
    freezer.freeze([getattr(value, name, None) for name in _METHOD_PARTS])
    return value


@_freeze_new.register
def _limits(value: np.finfo | np.iinfo, freezer: Freezer) -> object:
    freezer.feed(value.dtype)
    return value


def _feed_builtin_base(value: object, freezer: Freezer) -> None:
    """An object whose class derives from a number or a string has a value that is in no member."""
    for base in (int, float, str, bytes):
        if isinstance(value, base):
            freezer.feed(base.__repr__(value))


def _open_function(function: FunctionType, freezer: Freezer) -> None:
    if vars(function):
        freezer.owners.append((function, set()))
    names, used = _names_in(function.__code__)
    freezer.names |= dict.fromkeys(names)
    outer = freezer.namespaces.setdefault(id(function.__globals__), function.__globals__)
    freezer.feed(list(freezer.namespaces).index(id(outer)))
    read = {name: outer[name] for name in used if not freezer.skips(outer, name) and name in outer}
    freezer.entries.append((function, PARTS, freezer.freeze(function_parts(function))))
    freezer.entries.append((function, GLOBALS, freezer.freeze(read)))


def _freeze_by_name(value: object, freezer: Freezer) -> None:
    """A library's function, class or module is known by its name; a method also by its object."""
    name = getattr(value, "__qualname__", getattr(value, "__name__", ""))
    freezer.feed(getattr(value, "__module__", ""), name)
    if isinstance(value, ModuleType) and is_library(value):
        freezer.libraries.setdefault(value, set())
    elif not isinstance(owner := getattr(value, "__self__", None), ModuleType):
        freezer.freeze(owner)


def _freeze_owner(owner: object, freezer: Freezer) -> None:
    """A module, class or object. Its members are frozen later, as their names become known."""
    if isinstance(owner, type):
        freezer.feed(owner.__qualname__, getattr(owner, "_fields", None))
        freezer.freeze((owner.__bases__, list(owner) if isinstance(owner, enum.EnumType) else None))
        freezer.names |= dict.fromkeys(_implicit_names(owner))
        if classes.is_users(type(owner)):
            freezer.freeze(type(owner))
        if issubclass(owner, _SHOWN_BY_PYTHON):
            freezer.freeze([raw_member(owner, name) for name in sorted(classes.TEXT_HOOKS)])
    elif not isinstance(owner, ModuleType):
        freezer.freeze(type(owner))
        readers = (raw_member(type(owner), name) for name in _READERS)
        if any(reader is not MISSING and is_fixed(reader) for reader in readers):
            freezer.is_keyed &= isinstance(owner, _TRUSTED)
    freezer.owners.append((owner, set()))


def _implicit_names(kind: type) -> Iterator[str]:
    """The members that code can reach without naming them, as `a + b` reaches `__add__`."""
    if not marks.is_namespace(kind):
        for name, member in vars(kind).items():
            is_code = callable(member) or member is None
            if name.startswith("__") and name not in classes.UNREAD_HOOKS and is_code:
                yield from [name] * (name != "__doc__")
    yield from ("_fields", "_missing_", "__match_args__", "__array_priority__")
    yield from getattr(kind, "__dataclass_fields__", ())


def function_parts(function: FunctionType) -> tuple[Any, ...]:
    """(code, the contents of its cells, defaults, keyword defaults)"""

    def content(cell: CellType) -> object:
        try:
            return cell.cell_contents
        except ValueError:
            return UNBOUND

    cells = tuple(map(content, function.__closure__ or ()))
    return function.__code__, cells, function.__defaults__ or (), function.__kwdefaults__


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """(every name and string in `code` that may name an attribute, the globals that it reads)"""
    constants = (constant for part in code_objects(code) for constant in part.co_consts)
    texts = [text for text in constants if isinstance(text, str) and text.isidentifier()]
    used = [name for name in global_names(code) if not name.startswith(PYTEST_PREFIX)]
    return [*names_used(code), *texts], used


def is_set_by_version(owner: ModuleType | type, name: str, member: object) -> bool:
    """Whether a library's member is one of its own parts, rather than data that could be set."""
    if member is NotImplemented or member is ... or member is MISSING:
        return member is not MISSING or owner is dataclasses
    if isinstance(member, ModuleType | enum.Enum) or callable(member):
        return is_fixed(member)
    if owner is sys:
        return name in _CONSTANTS_OF_SYS
    is_part = package_of(type(member)) == package_of(owner) and not isinstance(member, np.ndarray)
    return is_part and package_of(owner) in _WITH_CONSTANT_DATA and not np.isscalar(member)


def _is_renamed(member: object, name: str) -> bool:
    """Whether a library's function is held under another name than its own."""
    return callable(member) and getattr(member, "__name__", name) != name


def usable(owner: ModuleType | type, name: str, member: object) -> object:
    """A library's member, or an Unusable if it may be part of the state of the process."""
    items = member if type(member) is tuple else (member,)
    is_constant = all(type(item) in _ATOMS for item in items) or callable(member)
    if is_constant or package_of(owner) in _WITH_CONSTANT_DATA:
        return member
    return Unusable(_OF_THE_PROCESS.format(f"{owner.__name__}.{name}"))


def has_fixed_order(items: Iterable[object]) -> bool:
    """Whether a set's order is the same in every process. The hashes of strings are not."""
    return all(
        isinstance(x, int | float) or (isinstance(x, tuple) and has_fixed_order(x)) for x in items
    )
