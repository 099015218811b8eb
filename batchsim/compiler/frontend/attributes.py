"""Reading and setting attributes."""

import dataclasses
import enum
import functools
import operator
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported, list_hint
from batchsim.compiler.frontend import calls
from batchsim.compiler.frontend.freezing import MISSING
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import joining, methods
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.python import lists, mappings, scalars
from batchsim.compiler.lib.registry import implementation_of, intrinsic, overload
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import POISON, AbstractValue, Handle, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Composite, Method, Raised
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import NUMBERS, Num, is_weak
from batchsim.compiler.values.refs import Cell, Instance, Ref
from batchsim.compiler.values.sequences import Range

_NUMERIC = Array | np.ndarray | Num | int | float | np.integer | np.floating | np.bool_
_ARRAY_PROPERTIES: dict[str, Callable[[Array], object]] = {
    **{name: operator.attrgetter(name) for name in ("shape", "ndim", "size", "dtype")},
    "itemsize": lambda array: array.dtype.itemsize,
    "T": lambda array: array.transposed(range(array.ndim)[::-1]),
    "mT": lambda array: calls.call(np.matrix_transpose, array),
    "flat": lambda array: calls.call(methods.Flat, array),
    "real": lambda array: array,
    "imag": lambda array: calls.call(np.broadcast_to, array.dtype.type(0), array.shape),
    "nbytes": lambda array: array.size * array.dtype.itemsize,
}
# These methods change their array, so NumPy's functions of the same names cannot stand for them.
_IN_PLACE = ("resize", "partition")
_SUBSCRIPTS = ((np.r_, joining.join_first), (np.c_, joining.join_columns), (np.s_, lambda key: key))


@dataclass(eq=False)
class _Super(Composite):
    """`super(kind, owner)`."""

    FIXED = 1
    kind: type
    owner: object


def attribute(owner: object, name: str) -> object:
    """`getattr(owner, name)`, as a rule would read it."""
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
        label = repr(type_of(owner).__name__)
        if isinstance(owner, types.ModuleType):
            label = f"module {owner.__name__!r}"
        raise AttributeError(f"{label} has no attribute {name!r}{list_hint(type_of(owner), name)}")
    return calls.screened(found, f"np.{name}" if owner is np else name)


@functools.singledispatch
def special_method(value: object, name: str) -> object | None:
    """The bound method for an operator, such as "__add__", if there is Python code to run for it.

    That of the value's own class comes before the library's overload for its base class.
    """
    for original, subscript in _SUBSCRIPTS:
        if value is original and name == "__getitem__":
            return subscript
    kind = _class_of(value)
    found = MISSING if is_library(kind) else trace().scope.member(kind, name)
    if not isinstance(found, types.FunctionType) or is_library(found):
        found = getattr(_methods_of(value), name, None)
    return Method(found, value) if isinstance(found, types.FunctionType) else None


@special_method.register(_NUMERIC | type | types.ModuleType | Handle)
def _no_special_method(value: object, name: str) -> None:
    """The compiler itself implements whatever operators these have."""


def _class_of(value: object) -> type:
    """The class that has its methods. For a rule's dict, say, that is the library's overload."""
    return value.kind if isinstance(value, Ref) else type_of(value)


@functools.singledispatch
def _methods_of(value: object) -> type | None:
    """The class with the overloads of a built-in container's methods. None for other values."""
    return None


@_methods_of.register
def _methods_of_list(value: ListRef) -> type:
    return lists.ListMethods if value.kind is list else lists.SequenceMethods


@_methods_of.register
def _methods_of_sequence(value: tuple | list) -> type:
    return _NamedTupleMethods if hasattr(value, "_fields") else lists.SequenceMethods


@_methods_of.register
def _methods_of_dict(value: dict) -> type:
    return mappings.MappingMethods


@functools.singledispatch
def _look_up(owner: object, name: str) -> object:
    """The attribute, or MISSING. Here the owner is a constant; the other kinds follow."""
    scope, kind = trace().scope, type(owner)
    is_pythons = is_library(kind) and (folding.is_plain(owner) or isinstance(owner, np.ufunc))
    is_enum_field = isinstance(owner, enum.Enum) and name in ("name", "value")
    if is_pythons or is_enum_field:
        return getattr(owner, name, MISSING)
    found = scope.member(owner, name)
    return _bind_member(scope.member(kind, name), owner, kind) if found is MISSING else found


@_look_up.register
def _of_module(owner: types.ModuleType, name: str) -> object:
    scope = trace().scope
    return scope.library_member(owner, name) if is_library(owner) else scope.member(owner, name)


@_look_up.register
def _of_class(owner: type, name: str) -> object:
    scope = trace().scope
    if is_library(owner):
        return scope.library_member(owner, name)
    is_enum = isinstance(owner, enum.EnumType)
    found = MISSING if is_enum else _bind_member(scope.member(owner, name), None, owner)
    return getattr(owner, name, MISSING) if found is MISSING else found


@_look_up.register
def _of_record(owner: np.void, name: str) -> object:
    return owner[name] if name in (owner.dtype.names or ()) else getattr(owner, name, MISSING)


@_look_up.register
def _of_container(owner: ListRef | tuple | list | dict, name: str) -> object:
    """Its methods are the library's overloads, since its items may be abstract."""
    if isinstance(owner, tuple) and name in (fields := getattr(owner, "_fields", ())):
        return owner[fields.index(name)]
    if name in dir(overloads := _methods_of(owner)) and not hasattr(object, name):
        return Method(getattr(overloads, name), owner)
    if isinstance(owner, dict) and name in ("keys", "values", "items"):
        return Method(_identity, tuple(getattr(owner, name)()))
    if isinstance(owner, ListRef):
        return MISSING
    if isinstance(owner, dict | list) and is_library(type(owner)):
        return getattr(owner, name, MISSING)
    return _look_up.dispatch(object)(owner, name)


@_look_up.register
def _of_instance(owner: Instance, name: str) -> object:
    if name in (attributes := owner.attributes()):
        return attributes[name]
    found = owner.python_type if name == "__class__" else trace().scope.member(owner.kind, name)
    is_empty_slot = isinstance(found, types.MemberDescriptorType)
    return MISSING if is_empty_slot else _bind_member(found, owner, owner.kind)


@_look_up.register
def _of_group(owner: Range | Raised | slice, name: str) -> object:
    """Range and Raised name their fields as Python's `range` and exceptions do."""
    return getattr(owner, name, MISSING) if hasattr(type_of(owner), name) else MISSING


@_look_up.register
def _of_other_abstract_value(owner: AbstractValue, name: str) -> object:
    return MISSING


@_look_up.register
def _inherited(proxy: _Super, name: str) -> object:
    owner = proxy.owner
    instance, kind = (None, owner) if isinstance(owner, type) else (owner, _class_of(owner))
    later = kind.__mro__[kind.__mro__.index(proxy.kind) + 1 :]
    base = next((base for base in later if name in vars(base)), None)
    found = MISSING if base is None else trace().scope.member(base, name)
    return calls.do_nothing if found is object.__init__ else _bind_member(found, instance, kind)


def _bind_member(found: object, owner: object, kind: type) -> object:
    """Apply the descriptor protocol to a member of the class `kind`.

    `owner` is the object through which it is read, or None if it is read from the class.
    """
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        return Method(found.__func__, kind)
    if owner is None:
        return found
    if isinstance(found, property | functools.cached_property):
        return calls.call(found.fget if isinstance(found, property) else found.func, owner)
    return Method(found, owner) if hasattr(type(found), "__get__") and callable(found) else found


@_look_up.register(_NUMERIC)
def _of_numbers(owner: Any, name: str) -> object:
    """Of a number or an array, which may be a constant."""
    if isinstance(owner, enum.Enum):
        return _look_up.dispatch(object)(owner, name)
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
    is_folded = is_constant and name in ("tolist", "flatten", "copy")
    if name in vars(methods.ArrayMethods) and not is_folded:
        return Method(getattr(methods.ArrayMethods, name), owner)
    function = None if name in _IN_PLACE else getattr(np, name, None)
    if implementation_of(function):
        return Method(function, owner)
    if is_constant:
        return getattr(owner, name)
    # The function is left to Numba, unless this is a method of Python's own int or float.
    return Method(function, owner) if function and not (is_number and is_weak(owner)) else MISSING


def set_attribute(owner: object, name: str, value: object) -> None:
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
def _set_field(owner: object, name: str, value: object) -> None:
    """Set an attribute without going through the class's own `__setattr__`."""
    if not isinstance(owner, Instance):
        raise Forbidden(
            f"rules cannot set {name} of this {type_of(owner).__name__}: keep what changes in State"
        )
    if isinstance(found := trace().scope.member(owner.kind, name), property):
        calls.call(found.fset, owner, value)
    else:
        owner.set_attribute(name, value)


@intrinsic(getattr, folds=False)
def _getattr(owner: object, name: str, *default: object) -> object:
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
    owner = frame.slots[0]  # Without arguments: the method's `self`, and the class that defines it.
    class_cell = frame.closure.cells[frame.program.code.co_freevars.index("__class__")]
    return _Super(class_cell.value, owner.read() if isinstance(owner, Cell) else owner)


def _identity(value: object) -> object:
    return value


@intrinsic()
def _field_names(instance: object) -> tuple[str, ...]:
    """The fields that a dataclass's `__init__` takes."""
    return tuple(field.name for field in dataclasses.fields(type_of(instance)) if field.init)


@overload(dataclasses.replace, folds=False)
def _replace(obj: object, /, **changes: object) -> object:
    return type(obj)(**{**{name: getattr(obj, name) for name in _field_names(obj)}, **changes})


overload(dataclasses.astuple, folds=False)(
    lambda obj: tuple([getattr(obj, name) for name in _field_names(obj)])
)


class _NamedTupleMethods(lists.SequenceMethods):
    def _replace(self: Any, /, **changes: object) -> object:
        return type(self)(**{**self._asdict(), **changes})

    def _asdict(self: Any) -> dict[str, object]:
        return dict(zip(type(self)._fields, self, strict=True))


@overload(types.SimpleNamespace, folds=False)
class _Namespace:
    def __init__(self, **values: object) -> None:
        for name in values:
            setattr(self, name, values[name])
