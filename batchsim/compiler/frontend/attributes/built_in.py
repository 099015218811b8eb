"""The attributes of modules, classes, numbers, arrays and the built-in collections."""

import enum
import functools
import operator
import types
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.frontend import calls, classes
from batchsim.compiler.frontend.attributes import reading
from batchsim.compiler.frontend.freezing import MISSING
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import layout, methods
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.python import scalars
from batchsim.compiler.lib.python.containers import lists, mappings, subclasses
from batchsim.compiler.lib.registry import implementation_of, intrinsic, overload
from batchsim.compiler.lib.text import binary
from batchsim.compiler.lib.text.methods import METHODS, StringMethods
from batchsim.compiler.lib.text.strings import Built, Character
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import (
    AbstractValue,
    type_of,
    with_parts,
)
from batchsim.compiler.values.composites import Method, Raised, Text
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import NUMBERS, Num, is_weak
from batchsim.compiler.values.refs import Instance
from batchsim.compiler.values.sequences import Range

NUMERIC = Array | np.ndarray | Num | int | float | np.integer | np.floating | np.bool_
_ARRAY_PROPERTIES: dict[str, Callable[[Array], object]] = {
    **{name: operator.attrgetter(name) for name in ("shape", "ndim", "size", "dtype")},
    "itemsize": lambda array: array.dtype.itemsize,
    "T": layout.turned,
    "mT": lambda array: calls.call(np.matrix_transpose, array),
    "flat": lambda array: calls.call(methods.Flat, array),
    "real": lambda array: array,
    "imag": lambda array: calls.call(np.broadcast_to, array.dtype.type(0), array.shape),
    "nbytes": lambda array: array.size * array.dtype.itemsize,
}
# These methods change their array, so NumPy's functions of the same names cannot stand for them.
_IN_PLACE = ("resize", "partition")
_OF_EVERY_CLASS = ("STANDS_FOR", "__doc__", "__module__")


@functools.singledispatch
def methods_of(value: object) -> type | None:
    """The class with the overloads of a built-in container's methods. None for other values."""
    return None


@methods_of.register
def _methods_of_list(value: ListRef) -> type:
    return lists.ListMethods if value.kind is list else lists.SequenceMethods


@methods_of.register
def _methods_of_sequence(value: tuple | list) -> type:
    return _NamedTupleMethods if hasattr(type(value), "_fields") else lists.SequenceMethods


@methods_of.register
def _methods_of_dict(value: dict) -> type:
    return mappings.MappingMethods


@methods_of.register
def _methods_of_instance(value: Instance) -> type | None:
    return subclasses.METHODS.get(subclasses.base_of(value.kind))


@methods_of.register
def _methods_of_string(value: Character | Built | Text) -> type:
    return StringMethods


@functools.singledispatch
def look_up(owner: object, name: str) -> object:
    """The attribute, or MISSING. Here the owner is a constant; the other kinds follow."""
    scope, kind = trace().scope, type(owner)
    if isinstance(owner, enum.Enum) and name in ("value", "_value_"):
        value = owner._value_
        return value if type(value) is int else scope.member(owner, "_value_")
    is_data = folding.is_plain(owner) or isinstance(owner, set | frozenset | deque | np.ufunc)
    if is_data or isinstance(owner, enum.Enum):
        return getattr(owner, name, MISSING)
    if isinstance(owner, types.FunctionType) and name in ("__name__", "__qualname__"):
        return getattr(owner, name)
    found = scope.member(owner, name)
    return reading.bind_member(scope.member(kind, name), owner, kind) if found is MISSING else found


@look_up.register
def _of_module(owner: types.ModuleType, name: str) -> object:
    scope = trace().scope
    return scope.library_member(owner, name) if is_library(owner) else scope.member(owner, name)


@look_up.register
def _of_class(owner: type, name: str) -> object:
    scope = trace().scope
    if is_library(owner):
        return scope.library_member(owner, name)
    if isinstance(owner, enum.EnumType) and name in owner.__members__:
        return owner.__members__[name]
    if name == "_make" and "_fields" in vars(classes.home_of(owner, name)):
        return Method(_make, owner)
    if (found := scope.member(owner, name)) is not MISSING:
        return reading.bind_member(found, None, owner)
    if classes.is_users(classes.home_of(type(owner), name)):
        return reading.bind_member(scope.member(type(owner), name), owner, type(owner))
    if name in vars(classes.home_of(type(owner), name)):  # Such as `__name__` or `__members__`.
        found = getattr(owner, name)
        return dict(found) if name == "__members__" else found
    return MISSING


@look_up.register
def _of_string(owner: str | Character | Built | Text, name: str) -> object:
    if name in METHODS and classes.home_of(type_of(owner), name) is str:
        return Method(getattr(str, name), owner)
    return look_up.dispatch(object)(owner, name) if isinstance(owner, str) else MISSING


@look_up.register
def _of_record(owner: np.void, name: str) -> object:
    return owner[name] if name in (owner.dtype.names or ()) else getattr(owner, name, MISSING)


@look_up.register
def _of_container(owner: ListRef | tuple | list | dict, name: str) -> object:
    """Its methods are the library's overloads, since its items may be abstract."""
    folding.note_keys_read(owner)
    if isinstance(owner, tuple) and name in (fields := getattr(type(owner), "_fields", ())):
        return owner[fields.index(name)]
    is_pythons = hasattr(type_of(owner), name) and not hasattr(object, name)
    if name in dir(overloads := methods_of(owner)) and is_pythons and name not in _OF_EVERY_CLASS:
        return Method(getattr(overloads, name), owner)
    if isinstance(owner, dict) and name in ("keys", "values", "items"):
        return Method(_identity, tuple(getattr(owner, name)()))
    if type(owner) is dict and name == "copy":
        return Method(dict, owner)
    if isinstance(owner, ListRef):
        return MISSING
    if isinstance(owner, dict | list):
        return getattr(owner, name, MISSING)
    return look_up.dispatch(object)(owner, name)


@look_up.register
def _of_stand_in(owner: Instance, name: str) -> object:
    """An object of one of the compiler's classes. A user's code sees only what Python's has."""
    if trace().is_in_users_code and owner.kind is not Namespace:
        is_method = name[0].islower() and hasattr(owner.kind, name)
        if not (
            is_method or (hasattr(owner.python_type, name) and owner.python_type is not owner.kind)
        ):
            return MISSING
    return reading.of_object(owner, name) if name not in _OF_EVERY_CLASS else MISSING


@look_up.register
def _of_range(owner: Range | slice, name: str) -> object:
    if name in ("start", "stop", "step"):
        return getattr(owner, name)
    return getattr(owner, name, MISSING) if isinstance(owner, slice) else MISSING


@look_up.register
def _of_exception(owner: Raised, name: str) -> object:
    return owner.args if name == "args" and not classes.is_users(owner.kind) else MISSING


@look_up.register
def _of_other_abstract_value(owner: AbstractValue, name: str) -> object:
    return MISSING


@look_up.register(NUMERIC)
def _of_numbers(owner: Any, name: str) -> object:
    """Of a number or an array, which may be a constant."""
    if isinstance(owner, enum.Enum):
        return look_up.dispatch(object)(owner, name)
    is_number = isinstance(owner, NUMBERS)
    if is_number and name in ("real", "imag"):
        return owner if name == "real" else type_of(owner)(0)
    if not hasattr(type_of(owner), name):
        return MISSING
    if not isinstance(owner, AbstractValue):
        is_layout = name in ("shape", "ndim", "size", "dtype", "T")
        if is_number or is_layout or owner.dtype.kind not in "biuf":
            return getattr(owner, name)
    if name in _ARRAY_PROPERTIES:
        return _ARRAY_PROPERTIES[name](as_array(owner))
    return _numeric_method(owner, name)


def _numeric_method(owner: object, name: str) -> object:
    """A method's overload if there is one, or else NumPy's function of the same name."""
    is_number, is_constant = isinstance(owner, NUMBERS), not isinstance(owner, AbstractValue)
    if is_number and name in vars(scalars.NumberMethods):
        return Method(getattr(scalars.NumberMethods, name), owner)
    if name == "tobytes" and not is_constant:
        return Method(binary.to_bytes, owner)
    is_folded = is_constant and name in ("tolist", "flatten", "copy")
    if name in vars(methods.ArrayMethods) and not is_folded:
        return Method(getattr(methods.ArrayMethods, name), owner)
    function = None if name in _IN_PLACE else getattr(np, name, None)
    if implementation_of(function):
        return Method(function, owner)
    if is_constant:
        return getattr(owner, name)
    # A call of it will be refused. Python's own int and float have no such function.
    return Method(function, owner) if function and not (is_number and is_weak(owner)) else MISSING


def _identity(value: object) -> object:
    return value


def _make(kind: Any, iterable: Iterable[object]) -> object:
    """A named tuple's `_make`, which does not run its class's `__new__`."""
    made = tuple.__new__(kind, iterable)
    if len(made) != len(kind._fields):
        raise TypeError(f"Expected {len(kind._fields)} arguments, got {len(made)}")
    return made


@intrinsic()
def _replaced(named: Any, changes: dict[str, object]) -> object:
    if unknown := [name for name in changes if name not in named._fields]:
        raise TypeError(f"{type(named).__name__} has no field {unknown[0]!r}")
    return with_parts(named, map(changes.get, named._fields, named))


class _NamedTupleMethods(lists.SequenceMethods):
    def _replace(self: Any, /, **changes: object) -> object:
        return _replaced(self, changes)

    def _asdict(self: Any) -> dict[str, object]:
        return dict(zip(type(self)._fields, self, strict=True))


@overload(types.SimpleNamespace, folds=False)
class Namespace:
    STANDS_FOR = types.SimpleNamespace

    def __init__(self, /, **values: object) -> None:
        for name in values:
            setattr(self, name, values[name])
