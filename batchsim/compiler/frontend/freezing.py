"""Taking a copy, and a digest, of everything that some functions can reach. `scope` reads it.

Data is copied. Functions, modules, classes and other objects keep their identity, and what can be
read from them is recorded beside them as entries.
"""

import array
import collections
import copy
import dataclasses
import enum
import functools
import hashlib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from types import (
    CellType,
    CodeType,
    EllipsisType,
    FunctionType,
    ModuleType,
    NoneType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from batchsim.compiler import marks
from batchsim.compiler.frontend import decorators
from batchsim.compiler.frontend.inspection import code_objects, global_names, is_library, names_used
from batchsim.compiler.values.base import UNBOUND, with_parts

MISSING = dataclasses.MISSING
PYTEST_PREFIX = "@py"  # Of the globals with which pytest words an `assert` that has failed.
# The names of the entries that are not members.
PARTS, GLOBALS, WRAPPER = "<parts>", "<globals>", "<wrapper>"

_ATOMS = {bool, int, float, complex, str, bytes, range, NoneType, EllipsisType}
_LIST_LIKE = collections.deque | array.array | bytearray
# With one of these methods, a library's code could read any part of an object.
_READERS = ("__getitem__", "__len__", "__bool__", "__contains__", "__call__")
# Objects that have such a method, and are trusted to stay in the key.
_TRUSTED = (gymnasium.Space, type(np.r_), type(np.c_), type(np.s_))
_MOST_PARTS = 1500  # Functions and objects. More suggests that a whole framework has been reached.
_METHOD_PARTS = ("__func__", "fget", "fset", "func")
# Special methods that compiled code never calls.
_UNREAD = ("__repr__", "__str__", "__hash__", "__annotate__", "__annotate_func__", "__replace__")


class Unusable(NamedTuple):
    """Takes the place of an array that rules cannot read. `kind` is the name of its class."""

    kind: str


class _Visit(NamedTuple):
    order: int
    original: object
    frozen: object


class Freezer:
    """One walk over all that `roots` can reach."""

    def __init__(self, roots: tuple[object, ...]) -> None:
        self.is_keyed = True
        """Whether the digest covers all that was reached."""
        self.functions: list[FunctionType] = []
        self.entries: list[tuple[object, str, object]] = []
        """(owner, name, frozen value)"""
        self.hash = hashlib.sha256()
        self.visits: dict[int, _Visit] = {}
        """By the id of the original."""
        self.owners: list[tuple[object, set[str]]] = []
        """Whatever has members, each with the names that have been looked for in it."""
        self.names: dict[str, None] = {}
        """An ordered set of the names that some code uses. No other member can be reached."""
        self.freeze(roots)
        # A member may bring in more owners and more names.
        while any([self._freeze_members(*owner) for owner in self.owners]):  # noqa: C419
            pass

    def feed(self, *parts: object) -> None:
        """Add the text of `parts` to the digest."""
        self.hash.update(repr(parts).encode(errors="surrogatepass"))

    def freeze(self, value: object) -> Any:
        """Add `value` to the digest, and give a copy that no one else can change."""
        kind = type(value)
        if kind in _ATOMS or isinstance(value, np.generic | np.dtype):
            self.feed(kind.__name__, value.tobytes() if isinstance(value, np.generic) else value)
            return value
        if visit := self.visits.get(id(value)):
            self.feed("again", visit.order)
            return visit.frozen
        if len(self.functions) + len(self.owners) > _MOST_PARTS:
            self.is_keyed = False
            return value
        self.feed(kind.__qualname__)
        order = len(self.visits)
        self.visits[id(value)] = _Visit(order, value, value)  # In case it holds itself.
        # Dispatching by hand saves a frame at each level, in a walk that can go deep.
        frozen = _freeze_new.dispatch(value.__class__)(value, self)
        self.visits[id(value)] = _Visit(order, value, frozen)
        return frozen

    def _freeze_members(self, owner: object, done: set[str]) -> bool:
        """Look in `owner` for the names that are not yet `done`. False if there were none."""
        names = [name for name in self.names if name not in done]
        done.update(names)
        is_namespace = marks.is_namespace(owner)
        for name in names:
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
    if isinstance(value, Mapping | _LIST_LIKE) and is_fixed(type(value)):
        return freezer.freeze(dict(value) if isinstance(value, Mapping) else list(value))
    _feed_builtin_base(value, freezer)
    if (wrapper := decorators.unwrapped(value)) is not None:
        freezer.entries.append((value, WRAPPER, freezer.freeze(wrapper)))
    elif isinstance(value, FunctionType) and not is_fixed(value):
        _freeze_function(value, freezer)
    elif hasattr(value, "__name__") and is_fixed(value):
        _freeze_by_name(value, freezer)
    else:
        _freeze_owner(value, freezer)
    return value


@_freeze_new.register
def _array(value: np.ndarray, freezer: Freezer) -> np.ndarray | Unusable:
    if isinstance(value, np.ma.MaskedArray | np.matrix):  # They do not act as arrays do.
        return Unusable(type(value).__name__)
    frozen = np.array(value, order="C")
    frozen.flags.writeable = False
    freezer.feed(frozen.dtype, frozen.shape)
    if frozen.dtype.hasobject:
        freezer.freeze(frozen.tolist())
    else:
        freezer.hash.update(frozen.tobytes())
    return frozen


@_freeze_new.register
def _sequence(value: tuple | list, freezer: Freezer) -> tuple | list:
    freezer.feed(len(value))
    if type(value) not in (tuple, list):
        freezer.freeze(type(value))
    return with_parts(value, [freezer.freeze(item) for item in value])


@_freeze_new.register
def _slice(value: slice, freezer: Freezer) -> slice:
    return slice(*freezer.freeze((value.start, value.stop, value.step)))


@_freeze_new.register
def _dict(value: dict, freezer: Freezer) -> dict:
    freezer.freeze(getattr(value, "default_factory", None))
    frozen = copy.copy(value)
    dict.update(frozen, freezer.freeze(list(value.items())))
    return frozen


@_freeze_new.register
def _set(value: set | frozenset, freezer: Freezer) -> set | frozenset:
    freezer.freeze(list(value) if has_fixed_order(value) else sorted(value, key=repr))
    return value.copy()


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
    freezer.freeze((type(value), value.name, value.value))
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


def _freeze_function(function: FunctionType, freezer: Freezer) -> None:
    freezer.functions.append(function)
    if vars(function):
        freezer.owners.append((function, set()))
    names, used = _names_in(function.__code__)
    freezer.names |= dict.fromkeys(names)
    read = {name: function.__globals__[name] for name in used if name in function.__globals__}
    freezer.entries.append((function, PARTS, freezer.freeze(function_parts(function))))
    freezer.entries.append((function, GLOBALS, freezer.freeze(read)))


def _freeze_by_name(value: object, freezer: Freezer) -> None:
    """A library's function, class or module is known by its name; a method also by its object."""
    name = getattr(value, "__qualname__", getattr(value, "__name__", ""))
    freezer.feed(getattr(value, "__module__", ""), name)
    if isinstance(value, np.ufunc) and name.endswith("(vectorized)"):
        freezer.is_keyed = False  # It is from `np.frompyfunc`, and hides a user's function.
    if not isinstance(owner := getattr(value, "__self__", None), ModuleType):
        freezer.freeze(owner)


def _freeze_owner(owner: object, freezer: Freezer) -> None:
    """A module, class or object. Its members are frozen later, as their names become known."""
    if isinstance(owner, type):
        freezer.feed(owner.__qualname__, getattr(owner, "_fields", None))
        freezer.freeze((owner.__bases__, list(owner) if isinstance(owner, enum.EnumType) else None))
        freezer.names |= dict.fromkeys(_implicit_names(owner))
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
            if name.startswith("__") and name not in _UNREAD and isinstance(member, FunctionType):
                yield name
    yield from ("_field_defaults", "__match_args__", *getattr(kind, "__dataclass_fields__", ()))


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


def raw_member(owner: object, name: str) -> object:
    """What a class or object holds under `name`, before any descriptor acts; or MISSING."""
    if isinstance(owner, type):
        return next((vars(kind)[name] for kind in owner.__mro__ if name in vars(kind)), MISSING)
    if name in getattr(owner, "__dict__", ()):
        return vars(owner)[name]
    is_slot = inspect.ismemberdescriptor(raw_member(type(owner), name))
    return getattr(owner, name, MISSING) if is_slot else MISSING


def is_fixed(value: object) -> bool:
    """Whether it is a library's or batchsim's own machinery, which the digest need not cover."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if isinstance(value, FunctionType):
        if value.__code__.co_filename.startswith("<string"):  # As `dataclass` writes for a user.
            return False
        is_internal = str(name).startswith("batchsim.") and not marks.is_users(value.__code__)
        return is_internal or is_library(value)
    is_ours = str(name).startswith(("batchsim.engine", "batchsim.compiler"))
    is_in_c = inspect.isbuiltin(value) or inspect.ismethoddescriptor(value)
    is_builtin = is_in_c or isinstance(value, np.ufunc)
    return value is not SimpleNamespace and (is_ours or is_builtin or is_library(value))


def has_fixed_order(items: Iterable[object]) -> bool:
    """Whether a set's order is the same in every process. The hashes of strings are not."""
    return all(
        isinstance(x, int | float) or (isinstance(x, tuple) and has_fixed_order(x)) for x in items
    )
