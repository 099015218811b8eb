"""Everything outside the lane that a task's rules can reach, as it was when the env was made.

Compiling reads globals, closures and attributes only from here, and the kernel's key is a digest
of the same values. So the key covers what is compiled, whenever that happens.
"""

import array
import builtins
import collections
import copy
import dataclasses
import enum
import functools
import hashlib
import inspect
from collections.abc import Mapping
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from batchsim.compiler import marks
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import decorators
from batchsim.compiler.frontend.inspection import code_objects, global_names, is_library, names_used
from batchsim.compiler.values.base import UNBOUND, FrozenCell
from batchsim.compiler.values.composites import Closure

MISSING = dataclasses.MISSING
PYTEST_PREFIX = "@py"  # Of the globals with which pytest words an `assert` that has failed.
_SPELT_OUT = (
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    type(None),
    type(...),
    np.generic,
    np.dtype,
)
_RUNS = collections.deque | array.array | bytearray
_READERS = ("__getitem__", "__len__", "__bool__", "__contains__", "__call__")
_NAMED = (gymnasium.Space, type(np.r_), type(np.c_), type(np.s_))
_MOST_PARTS = 1500
_METHOD_PARTS = ("__func__", "fget", "fset", "func")
_UNREAD = ("__repr__", "__str__", "__hash__", "__annotate__", "__annotate_func__", "__replace__")


class Unusable(NamedTuple):
    kind: str


class Scope:
    def __init__(self, *roots: Any) -> None:
        self.roots = roots
        self.is_keyed = True
        """False once something has been read that the digest leaves out."""
        self.functions: list[FunctionType] = []
        self._entries: list[tuple[Any, str, Any]] = []
        self._originals: dict[int, tuple[int, Any, Any]] = {}
        self._owners: list[tuple[Any, set[str]]] = []
        self._names: dict[str, None] = {}
        self._hash: Any = hashlib.sha256()
        self._freeze(roots)
        while any([self._freeze_members(*owner) for owner in self._owners]):  # noqa: C419
            pass
        self.digest = self._hash.hexdigest()
        self._arrays = [
            value for _, value, _ in self._originals.values() if isinstance(value, np.ndarray)
        ]
        del self._hash, self._originals, self._owners, self._names

    @functools.cached_property
    def _table(self) -> dict[tuple[int, str], Any]:
        return {(id(owner), name): value for owner, name, value in self._entries}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"} | {
            "_arrays": []
        }

    def closure(self, function: FunctionType) -> Closure:
        code, cells, *defaults = self._table.get((id(function), "<parts>")) or _parts(function)
        return Closure(code, function, tuple(map(FrozenCell, cells)), *defaults)

    def global_of(self, function: FunctionType, name: str) -> Any:
        scope = self._table.get((id(function), "<globals>"), function.__globals__)
        if name in scope:
            return scope[name]
        if not hasattr(builtins, name):
            raise NameError(f"name {name!r} is not defined")
        return getattr(builtins, name)

    def wrapper(self, value: Any) -> decorators.Partial | decorators.Itemwise | None:
        return self._table.get((id(value), "<wrapper>")) or decorators.unwrapped(value)

    def member(self, owner: Any, name: str) -> Any:
        """Of a module, a class or one object, before any descriptor acts; or MISSING."""
        if (id(owner), name) in self._table:
            return self._table[id(owner), name]
        found = _member(owner, name)
        if found is not MISSING and not _is_fixed(
            owner if isinstance(owner, type | ModuleType) else type(owner)
        ):
            self.is_keyed &= callable(found) and _is_fixed(found)
        return found

    def items_of(self, constant: Any) -> tuple[Any, ...]:
        if not isinstance(constant, dict | set | frozenset | enum.EnumType):
            kind = type(constant).__name__
            raise Unsupported(f"rules cannot go through a {kind}: make it a tuple or an array")
        if isinstance(constant, set | frozenset) and not _has_fixed_order(constant):
            self.is_keyed = False
        return tuple(constant)

    def holds(self, given: np.ndarray) -> bool:
        """Whether `given` may be one of the constants, as Python has them."""
        return any(np.may_share_memory(given, constant) for constant in self._arrays)

    def _feed(self, *parts: Any) -> None:
        self._hash.update(repr(parts).encode(errors="surrogatepass"))

    def _freeze(self, value: Any) -> Any:
        """Add `value` to the digest, and give a copy that no one else can change."""
        kind = type(value)
        if kind in _SPELT_OUT or isinstance(value, np.generic | np.dtype):
            self._feed(kind.__name__, value.tobytes() if isinstance(value, np.generic) else value)
            return value
        if id(value) in self._originals:
            self._feed("again", self._originals[id(value)][0])
            return self._originals[id(value)][2]
        if len(self.functions) + len(self._owners) > _MOST_PARTS:  # Such as a whole framework.
            self.is_keyed = False
            return value
        self._feed(kind.__qualname__)
        order = len(self._originals)
        self._originals[id(value)] = order, value, value
        frozen = self._freeze_new(value)
        self._originals[id(value)] = order, value, frozen
        return frozen

    def _freeze_new(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._freeze_array(value)
        if (
            isinstance(value, Mapping | _RUNS)
            and not isinstance(value, dict)
            and _is_fixed(type(value))
        ):
            return self._freeze(dict(value) if isinstance(value, Mapping) else list(value))
        for base in (int, float, str, bytes):
            if isinstance(value, base):
                self._feed(base.__repr__(value))
        if isinstance(value, tuple | list):
            self._feed(len(value))
            if type(value) not in (tuple, list):
                self._freeze(type(value))
            items = [self._freeze(item) for item in value]
            return items if isinstance(value, list) else tuple.__new__(type(value), items)
        if isinstance(value, slice):
            return slice(*self._freeze((value.start, value.stop, value.step)))
        if isinstance(value, dict):
            self._freeze(getattr(value, "default_factory", None))
            frozen = copy.copy(value)
            dict.update(frozen, self._freeze(list(value.items())))
            return frozen
        if isinstance(value, set | frozenset):
            self._freeze(list(value) if _has_fixed_order(value) else sorted(value, key=repr))
            return value.copy()
        if isinstance(value, CodeType):
            self._feed(
                value.co_code,
                value.co_exceptiontable,
                value.co_names,
                value.co_varnames,
                value.co_flags,
            )
            self._feed(
                value.co_freevars,
                value.co_cellvars,
                value.co_argcount,
                value.co_posonlyargcount,
                value.co_kwonlyargcount,
            )
            self._freeze(value.co_consts)
        elif isinstance(value, enum.Enum):
            self._freeze((type(value), value.name, value.value))
            self._owners.append((value, set()))
        elif (wrapper := decorators.unwrapped(value)) is not None:
            self._entries.append((value, "<wrapper>", self._freeze(wrapper)))
        elif isinstance(value, FunctionType) and not _is_fixed(value):
            self._freeze_function(value)
        elif isinstance(value, staticmethod | classmethod | property | functools.cached_property):
            self._freeze([getattr(value, name, None) for name in _METHOD_PARTS])
        elif hasattr(value, "__name__") and _is_fixed(value):
            self._feed(
                getattr(value, "__module__", ""),
                getattr(value, "__qualname__", getattr(value, "__name__", "")),
            )
            if not isinstance(owner := getattr(value, "__self__", None), ModuleType):
                self._freeze(owner)
        elif isinstance(value, np.finfo | np.iinfo):
            self._feed(value.dtype)
        else:
            self._freeze_owner(value)
        return value

    def _freeze_array(self, given: np.ndarray) -> Any:
        if isinstance(given, np.ma.MaskedArray | np.matrix):  # They do not act as arrays do.
            return Unusable(type(given).__name__)
        frozen = np.array(given, order="C")
        frozen.flags.writeable = False
        self._feed(frozen.dtype, frozen.shape)
        if frozen.dtype.hasobject:
            self._freeze(frozen.tolist())
        else:
            self._hash.update(frozen.tobytes())
        return frozen

    def _freeze_function(self, function: FunctionType) -> None:
        self.functions.append(function)
        self._owners += [(function, set())] * bool(vars(function))
        names, used = _names_in(function.__code__)
        self._names |= dict.fromkeys(names)
        scope = {name: function.__globals__[name] for name in used if name in function.__globals__}
        self._entries.append((function, "<parts>", self._freeze(_parts(function))))
        self._entries.append((function, "<globals>", self._freeze(scope)))

    def _freeze_owner(self, owner: Any) -> None:
        """Of a module, class or object, only the members that some code names can be reached."""
        if isinstance(owner, type):
            self._feed(owner.__qualname__, getattr(owner, "_fields", None))
            self._freeze(
                (owner.__bases__, list(owner) if isinstance(owner, enum.EnumType) else None)
            )
            if not marks.is_namespace(owner):  # Operators call these without naming them.
                self._names |= {
                    name: None
                    for name in vars(owner)
                    if name.startswith("__")
                    and name not in _UNREAD
                    and isinstance(vars(owner)[name], FunctionType)
                }
            self._names |= dict.fromkeys(
                ["_field_defaults", "__match_args__", *getattr(owner, "__dataclass_fields__", ())]
            )
        elif not isinstance(owner, ModuleType):
            self._freeze(type(owner))
            readers = (_member(type(owner), name) for name in _READERS)
            if any(reader is not MISSING and _is_fixed(reader) for reader in readers):
                self.is_keyed &= isinstance(owner, _NAMED)  # A library's code could read any of it.
        self._owners.append((owner, set()))

    def _freeze_members(self, owner: Any, done: set[str]) -> bool:
        names = [name for name in self._names if name not in done]
        done.update(names)
        is_namespace = marks.is_namespace(owner)
        for name in names:
            if (found := _member(owner, name)) is not MISSING and not (
                is_namespace and name.startswith("__")
            ):
                self._feed("member", self._originals[id(owner)][0], name)
                self._entries.append((owner, name, self._freeze(found)))
        return bool(names)


def _parts(function: FunctionType) -> tuple[Any, ...]:
    def content(cell: CellType) -> Any:
        try:
            return cell.cell_contents
        except ValueError:
            return UNBOUND

    cells = tuple(map(content, function.__closure__ or ()))
    return function.__code__, cells, function.__defaults__ or (), function.__kwdefaults__


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """(all that may name an attribute, the globals)."""
    constants = (constant for part in code_objects(code) for constant in part.co_consts)
    texts = [text for text in constants if isinstance(text, str) and text.isidentifier()]
    used = [name for name in global_names(code) if not name.startswith(PYTEST_PREFIX)]
    return [*names_used(code), *texts], used


def _member(owner: Any, name: str) -> Any:
    if isinstance(owner, type):
        return next((vars(kind)[name] for kind in owner.__mro__ if name in vars(kind)), MISSING)
    if name in getattr(owner, "__dict__", ()):
        return vars(owner)[name]
    is_slot = inspect.ismemberdescriptor(_member(type(owner), name))
    return getattr(owner, name, MISSING) if is_slot else MISSING


def _is_fixed(value: Any) -> bool:
    """Whether it is a library's, or a part of batchsim's machinery. Every key covers those."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if isinstance(value, FunctionType):
        if value.__code__.co_filename.startswith("<string"):  # As `dataclass` writes for a user.
            return False
        is_internal = str(name).startswith("batchsim.") and not marks.is_users(value.__code__)
        return is_internal or is_library(value)
    is_ours = str(name).startswith(("batchsim.engine", "batchsim.compiler"))
    is_builtin = (
        isinstance(value, np.ufunc) or inspect.isbuiltin(value) or inspect.ismethoddescriptor(value)
    )
    return value is not SimpleNamespace and (is_ours or is_builtin or is_library(value))


def _has_fixed_order(items: Any) -> bool:
    """Strings hash differently in each process."""
    return all(
        isinstance(x, int | float) or (isinstance(x, tuple) and _has_fixed_order(x)) for x in items
    )
