"""Reading and setting attributes."""

import dataclasses
import enum
import functools
import operator
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported, list_hint
from batchsim.compiler.frontend import calls
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.frontend.scope import MISSING
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import joining, methods
from batchsim.compiler.lib.numpy.construction import as_array, is_array
from batchsim.compiler.lib.python import lists, mappings, scalars
from batchsim.compiler.lib.registry import intrinsic, overload, stand_in_for
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import POISON, AbstractValue, Handle, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Composite, Method, Raised
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import NUMBERS, Num, is_weak
from batchsim.compiler.values.refs import Cell, Instance, Ref
from batchsim.compiler.values.sequences import Range

_PROPERTIES: dict[str, Any] = {
    **{
        name: lambda array, name=name: getattr(array, name)
        for name in ("shape", "ndim", "size", "dtype")
    },
    "itemsize": lambda array: array.dtype.itemsize,
    "T": lambda array: array.transposed(range(array.ndim)[::-1]),
    "mT": lambda array: calls.call(np.matrix_transpose, array),
    "flat": lambda array: calls.call(methods.Flat, array),
    "real": lambda array: array,
    "imag": lambda array: calls.call(np.broadcast_to, array.dtype.type(0), array.shape),
    "nbytes": lambda array: array.size * array.dtype.itemsize,
}
_IN_PLACE = ("resize", "partition")  # Unlike the functions of these names.
_SUBSCRIPTS = ((np.r_, joining.join_first), (np.c_, joining.join_columns), (np.s_, lambda key: key))


@dataclass(eq=False)
class _Super(Composite):
    FIXED = 1
    kind: type
    owner: Any


def attribute(owner: Any, name: str) -> Any:
    if owner is POISON:
        return owner
    if isinstance(owner, Choice):
        return control.for_options(owner, lambda option: attribute(option, name))
    if isinstance(owner, Handle):
        return owner.attribute(name)
    if name == "__getitem__" and sequences.is_sequence(owner):
        return Method(operator.getitem, owner)
    if (found := _look_up(owner, name)) is MISSING:
        if isinstance(owner, AbstractValue) and hasattr(type_of(owner), name):
            raise Unsupported(f"rules cannot use {type_of(owner).__name__}.{name}")
        label = (
            f"module {owner.__name__!r}"
            if isinstance(owner, types.ModuleType)
            else repr(type_of(owner).__name__)
        )
        raise AttributeError(f"{label} has no attribute {name!r}{list_hint(type_of(owner), name)}")
    return calls.screened(found, f"np.{name}" if owner is np else name)


def special_method(value: Any, name: str) -> Any:
    for original, subscript in _SUBSCRIPTS:
        if value is original and name == "__getitem__":
            return subscript
    if isinstance(value, (type, types.ModuleType, Handle, *NUMBERS)) or is_array(value):
        return None
    kind = value.kind if isinstance(value, Ref) else type_of(value)
    found = MISSING if is_library(kind) else trace().scope.member(kind, name)
    if not isinstance(found, types.FunctionType) or is_library(found):
        found = getattr(_methods_of(value), name, None)
    return Method(found, value) if isinstance(found, types.FunctionType) else None


def _methods_of(value: Any) -> Any:
    """The class with the overloads of the value's methods, if there is one."""
    if isinstance(value, ListRef) and value.kind is list:
        return lists.ListMethods
    if isinstance(value, ListRef | tuple | list):
        return _NamedMethods if hasattr(value, "_fields") else lists.SequenceMethods
    return mappings.MappingMethods if isinstance(value, dict) else None


@functools.singledispatch
def _look_up(owner: object, name: str) -> Any:
    """The attribute, or MISSING. Here the owner is a constant; the other kinds follow."""
    scope, kind = trace().scope, type(owner)
    is_pythons = is_library(kind) and (folding.is_plain(owner) or isinstance(owner, np.ufunc))
    is_members = isinstance(owner, enum.Enum) and name in ("name", "value")
    if is_pythons or is_members:
        return getattr(owner, name, MISSING)
    found = scope.member(owner, name)
    return _bound(scope.member(kind, name), owner, kind) if found is MISSING else found


@_look_up.register
def _of_module(owner: types.ModuleType, name: str) -> Any:
    return getattr(owner, name, MISSING) if is_library(owner) else trace().scope.member(owner, name)


@_look_up.register
def _of_class(owner: type, name: str) -> Any:
    is_users = not is_library(owner) and not isinstance(owner, enum.EnumType)
    found = _bound(trace().scope.member(owner, name), None, owner) if is_users else MISSING
    return getattr(owner, name, MISSING) if found is MISSING else found


@_look_up.register
def _of_record(owner: np.void, name: str) -> Any:
    return owner[name] if name in (owner.dtype.names or ()) else getattr(owner, name, MISSING)


@_look_up.register
def _of_container(owner: ListRef | tuple | list | dict, name: str) -> Any:
    """Its methods are the library's overloads, since its items may be abstract."""
    if isinstance(owner, tuple) and name in (fields := getattr(owner, "_fields", ())):
        return owner[fields.index(name)]
    if name in dir(overloads := _methods_of(owner)) and not hasattr(object, name):
        return Method(getattr(overloads, name), owner)
    if isinstance(owner, dict) and name in ("keys", "values", "items"):
        return Method(_same, tuple(getattr(owner, name)()))
    if isinstance(owner, ListRef):
        return MISSING
    if isinstance(owner, dict | list) and is_library(type(owner)):
        return getattr(owner, name, MISSING)
    return _look_up.dispatch(object)(owner, name)


@_look_up.register
def _of_instance(owner: Instance, name: str) -> Any:
    if name in (attributes := owner.attributes()):
        return attributes[name]
    found = owner.python_type if name == "__class__" else trace().scope.member(owner.kind, name)
    is_empty_slot = isinstance(found, types.MemberDescriptorType)
    return MISSING if is_empty_slot else _bound(found, owner, owner.kind)


@_look_up.register
def _of_group(owner: Range | Raised | slice, name: str) -> Any:
    """The fields of the first two have the names that Python gives them."""
    return getattr(owner, name, MISSING) if hasattr(type_of(owner), name) else MISSING


@_look_up.register
def _of_other_abstract_value(owner: AbstractValue, name: str) -> Any:
    return MISSING


@_look_up.register
def _inherited(proxy: _Super, name: str) -> Any:
    owner, is_class = proxy.owner, isinstance(proxy.owner, type)
    kind = owner if is_class else owner.kind if isinstance(owner, Ref) else type_of(owner)
    later = kind.__mro__[kind.__mro__.index(proxy.kind) + 1 :]
    found = next(
        (trace().scope.member(base, name) for base in later if name in vars(base)), MISSING
    )
    return (
        calls.NOTHING
        if found is object.__init__
        else _bound(found, None if is_class else owner, kind)
    )


def _bound(found: Any, owner: Any, kind: type) -> Any:
    """What a class's member gives when it is read from `owner`, or from the class for None."""
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        return Method(found.__func__, kind)
    if owner is None:
        return found
    if isinstance(found, property | functools.cached_property):
        return calls.call(found.fget if isinstance(found, property) else found.func, owner)
    return Method(found, owner) if hasattr(type(found), "__get__") and callable(found) else found


@_look_up.register(Array | np.ndarray | Num | int | float | np.integer | np.floating | np.bool_)
def _of_numbers(owner: Any, name: str) -> Any:
    if isinstance(owner, enum.Enum):
        return _look_up.dispatch(object)(owner, name)
    is_number = isinstance(owner, NUMBERS)
    if is_number and name in ("real", "imag"):
        return owner if name == "real" else type_of(owner)(0)
    if not hasattr(type_of(owner), name):
        return MISSING
    is_fixed = not isinstance(owner, AbstractValue)
    if is_fixed and (
        is_number
        or name in ("shape", "ndim", "size", "dtype", "T")
        or owner.dtype.kind not in "biuf"
    ):
        return getattr(owner, name)
    if name in _PROPERTIES:
        return _PROPERTIES[name](as_array(owner))
    for overloads in (scalars.NumberMethods,) * is_number + (methods.ArrayMethods,):
        if name in vars(overloads) and not (is_fixed and name in ("tolist", "flatten", "copy")):
            return Method(getattr(overloads, name), owner)
    if stand_in_for(function := getattr(np, name, None)) and name not in _IN_PLACE:
        return Method(function, owner)
    if is_fixed:
        return getattr(owner, name)
    return (
        Method(function, owner)
        if function and not (is_number and is_weak(owner)) and name not in _IN_PLACE
        else MISSING
    )


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Choice):
        control.for_options(owner, lambda option: set_attribute(option, name, value))
    elif isinstance(owner, Handle):
        owner.set_attribute(name, value)
    elif isinstance(owner, Instance) and (special := special_method(owner, "__setattr__")):
        calls.call(special, name, value)
    elif owner is not POISON:
        _set_field(owner, name, value)


intrinsic(setattr, folds=False, resolves=False)(set_attribute)


@intrinsic(object.__setattr__, folds=False, resolves=False)
def _set_field(owner: Any, name: str, value: Any) -> None:
    if not isinstance(owner, Instance):
        raise Forbidden(
            f"rules cannot set {name} of this {type_of(owner).__name__}: keep what changes in State"
        )
    if isinstance(found := trace().scope.member(owner.kind, name), property):
        calls.call(found.fset, owner, value)
    else:
        owner.set_attribute(name, value)


@intrinsic(getattr, folds=False)
def _getattr(owner: Any, name: str, *default: Any) -> Any:
    try:
        return attribute(owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


intrinsic(hasattr, folds=False)(lambda owner, name: _getattr(owner, name, MISSING) is not MISSING)


@intrinsic(super, folds=False)
def _super(*args: Any) -> _Super:
    if args:
        return _Super(*args)
    frame = trace().frames[-1]
    owner, kind = (
        frame.slots[0],
        frame.closure.cells[frame.program.code.co_freevars.index("__class__")],
    )
    return _Super(kind.value, owner.read() if isinstance(owner, Cell) else owner)


def _same(value: Any) -> Any:
    return value


@intrinsic()
def _field_names(instance: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(type_of(instance)) if field.init)


@overload(dataclasses.replace, folds=False)
def _replace(obj: Any, /, **changes: Any) -> Any:
    return type(obj)(**{**{name: getattr(obj, name) for name in _field_names(obj)}, **changes})


overload(dataclasses.astuple, folds=False)(
    lambda obj: tuple([getattr(obj, name) for name in _field_names(obj)])
)


class _NamedMethods(lists.SequenceMethods):
    def _replace(self: Any, /, **changes: Any) -> Any:
        return type(self)(**{**self._asdict(), **changes})

    def _asdict(self: Any) -> dict[str, Any]:
        return dict(zip(type(self)._fields, self, strict=True))


@overload(types.SimpleNamespace, folds=False)
class _Namespace:
    def __init__(self, **values: Any) -> None:
        for name in values:
            setattr(self, name, values[name])
