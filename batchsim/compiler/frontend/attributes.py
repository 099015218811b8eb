"""Reading and setting attributes."""

import enum
import functools
import inspect
import operator
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported, list_hint
from batchsim.compiler.frontend import calls, classes
from batchsim.compiler.frontend.freezing import MISSING, raw_member
from batchsim.compiler.frontend.inspection import is_library, package_of
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import joining, methods
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.python import lists, mappings, scalars
from batchsim.compiler.lib.registry import implementation_of, intrinsic, overload
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import (
    POISON,
    UNBOUND,
    AbstractValue,
    Handle,
    type_of,
    with_parts,
)
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Composite, Method, Raised, Unusable
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import NUMBERS, Num, is_weak
from batchsim.compiler.values.refs import Cell, Instance, class_of, share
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
_OF_EVERY_CLASS = ("STANDS_FOR", "__doc__", "__module__")
_ABSENT = object()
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
    found = _or_else(_find(owner, name), lambda: _fail(owner, name))
    return calls.screened(found, f"np.{name}" if owner is np else name)


def _fail(owner: object, name: str) -> NoReturn:
    label = repr(type_of(owner).__name__)
    if isinstance(owner, types.ModuleType):
        label = f"module {owner.__name__!r}"
    raise AttributeError(f"{label} has no attribute {name!r}{list_hint(type_of(owner), name)}")


def _or_else(found: object, otherwise: Callable[[], object]) -> object:
    """`found`, or `otherwise()` in the lanes in which there is no such attribute."""
    if isinstance(found, Choice) and any(x is MISSING or x is UNBOUND for x in found.options):
        return control.for_options(found, lambda option: _or_else(option, otherwise))
    return otherwise() if found is MISSING or found is UNBOUND else found


def _find(owner: object, name: str) -> object:
    """The attribute, or MISSING where there is none."""
    if isinstance(owner, Handle):
        return owner.attribute(name)
    if isinstance(owner, _Super):
        return _inherited(owner, name)
    if name == "__class__":
        return type_of(owner)
    found = _without_fallback(owner, name)
    if classes.is_users(class_of(owner)) and (fallback := special_method(owner, "__getattr__")):
        return _or_else(found, lambda: calls.call(fallback, name))
    return found


def _without_fallback(owner: object, name: str) -> object:
    """`object.__getattribute__(owner, name)`, or MISSING."""
    if name == "__getitem__" and sequences.is_sequence(owner):
        return Method(operator.getitem, owner)
    has_own_class = classes.is_users(class_of(owner)) and not isinstance(owner, type)
    found = _of_object(owner, name) if has_own_class else _look_up(owner, name)
    if found is MISSING and isinstance(owner, AbstractValue):
        home = classes.home_of(type_of(owner), name)
        is_hidden = isinstance(owner, Raised) and owner.state is None and has_own_class
        if is_hidden or name == "__dict__" or (name in vars(home) and not classes.is_users(home)):
            raise Unsupported(f"rules cannot use {type_of(owner).__name__}.{name}")
    return found


def _of_object(owner: object, name: str) -> object:
    """By Python's rules: a descriptor that can be set, the object's own, and then its class's."""
    scope, kind = trace().scope, class_of(owner)
    home = classes.home_of(kind, name)
    is_generated = isinstance(owner, tuple) and "_make" in vars(home) and name in _of_named(home)
    member = MISSING if classes.is_built_in(home) or is_generated else scope.member(kind, name)
    if inspect.ismemberdescriptor(member):  # A slot, whose value is the object's own.
        member = MISSING
    if inspect.isdatadescriptor(member):
        return _bind_member(member, owner, kind)
    state = owner.state if isinstance(owner, Raised) else owner
    if isinstance(state, Instance):
        own = state.attribute(name)
    else:
        own = MISSING if state is None or isinstance(state, tuple) else scope.member(state, name)

    def of_class() -> object:
        if member is MISSING:
            is_inherited = home is not object and not isinstance(owner, Instance)
            return _look_up(owner, name) if is_inherited else MISSING
        value = _bind_member(member, owner, kind)
        if isinstance(member, functools.cached_property):
            if isinstance(state, Instance):
                state.set_attribute(name, value)
            else:
                share(value)
        return value

    return _or_else(own, of_class)


def _of_named(kind: Any) -> tuple[str, ...]:
    """The members that `namedtuple` writes for this class, and the compiler has in their place."""
    return *kind._fields, "_replace", "_asdict", "_make"


@functools.singledispatch
def special_method(value: object, name: str) -> object | None:
    """The bound method for an operator, such as "__add__", if there is Python code to run for it.

    That of the value's own class comes before the library's overload for its base class.
    """
    for original, subscript in _SUBSCRIPTS:
        if value is original and name == "__getitem__":
            return subscript
    kind = class_of(value)
    if not is_library(kind) and not classes.is_built_in(classes.home_of(kind, name)):
        if (found := trace().scope.member(kind, name)) is None:
            raise TypeError(f"{type_of(value).__name__} has set its {name} to None")
        is_default = found is vars(object).get(name) or package_of(found) == "typing"
        if is_default and isinstance(value, tuple):
            raise Unsupported(f"rules cannot use {kind.__name__}.{name}")
        return None if is_default else _bind_member(found, value, kind)
    found = vars(classes.home_of(_methods_of(value) or object, name)).get(name)
    return Method(found, value) if isinstance(found, types.FunctionType) else None


@special_method.register(_NUMERIC | types.ModuleType | Handle)
def _no_special_method(value: object, name: str) -> object | None:
    """The compiler itself implements whatever operators these have, unless it is an IntEnum's."""
    return special_method.dispatch(object)(value, name) if isinstance(value, enum.Enum) else None


@functools.singledispatch
def _methods_of(value: object) -> type | None:
    """The class with the overloads of a built-in container's methods. None for other values."""
    return None


@_methods_of.register
def _methods_of_list(value: ListRef) -> type:
    return lists.ListMethods if value.kind is list else lists.SequenceMethods


@_methods_of.register
def _methods_of_sequence(value: tuple | list) -> type:
    return _NamedTupleMethods if hasattr(type(value), "_fields") else lists.SequenceMethods


@_methods_of.register
def _methods_of_dict(value: dict) -> type:
    return mappings.MappingMethods


@functools.singledispatch
def _look_up(owner: object, name: str) -> object:
    """The attribute, or MISSING. Here the owner is a constant; the other kinds follow."""
    scope, kind = trace().scope, type(owner)
    if isinstance(owner, enum.Enum) and name in ("value", "_value_"):
        value = owner._value_
        return value if type(value) is int else scope.member(owner, "_value_")
    is_data = folding.is_plain(owner) or isinstance(owner, set | frozenset | deque | np.ufunc)
    if is_data or isinstance(owner, enum.Enum):
        return getattr(owner, name, MISSING)
    if isinstance(owner, types.FunctionType) and name in ("__name__", "__qualname__"):
        scope.is_keyed = False  # The digest has its code, but not its name.
        return getattr(owner, name)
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
    if isinstance(owner, enum.EnumType) and name in owner.__members__:
        return owner.__members__[name]
    if name == "_make" and "_fields" in vars(classes.home_of(owner, name)):
        return Method(_make, owner)
    if (found := scope.member(owner, name)) is not MISSING:
        return _bind_member(found, None, owner)
    if classes.is_users(classes.home_of(type(owner), name)):
        return _bind_member(scope.member(type(owner), name), owner, type(owner))
    if name in vars(classes.home_of(type(owner), name)):  # Such as `__name__` or `__members__`.
        found = getattr(owner, name)
        return dict(found) if name == "__members__" else found
    return MISSING


@_look_up.register
def _of_record(owner: np.void, name: str) -> object:
    return owner[name] if name in (owner.dtype.names or ()) else getattr(owner, name, MISSING)


@_look_up.register
def _of_container(owner: ListRef | tuple | list | dict, name: str) -> object:
    """Its methods are the library's overloads, since its items may be abstract."""
    folding.note_keys_read(owner)
    if isinstance(owner, tuple) and name in (fields := getattr(type(owner), "_fields", ())):
        return owner[fields.index(name)]
    is_pythons = hasattr(type_of(owner), name) and not hasattr(object, name)
    if name in dir(overloads := _methods_of(owner)) and is_pythons and name not in _OF_EVERY_CLASS:
        return Method(getattr(overloads, name), owner)
    if isinstance(owner, dict) and name in ("keys", "values", "items"):
        return Method(_identity, tuple(getattr(owner, name)()))
    if isinstance(owner, ListRef):
        return MISSING
    if isinstance(owner, dict | list):
        return getattr(owner, name, MISSING)
    return _look_up.dispatch(object)(owner, name)


@_look_up.register
def _of_stand_in(owner: Instance, name: str) -> object:
    """An object of one of the compiler's classes. A user's code sees only what Python's has."""
    if _is_users_code() and owner.kind is not _Namespace:
        is_method = name[0].islower() and hasattr(owner.kind, name)
        if not (
            is_method or (hasattr(owner.python_type, name) and owner.python_type is not owner.kind)
        ):
            return MISSING
    return _of_object(owner, name) if name not in _OF_EVERY_CLASS else MISSING


def _is_users_code() -> bool:
    return bool(trace().frames) and trace().frames[-1].is_users


@_look_up.register
def _of_range(owner: Range | slice, name: str) -> object:
    if name in ("start", "stop", "step"):
        return getattr(owner, name)
    return getattr(owner, name, MISSING) if isinstance(owner, slice) else MISSING


@_look_up.register
def _of_exception(owner: Raised, name: str) -> object:
    return owner.args if name == "args" and not classes.is_users(owner.kind) else MISSING


@_look_up.register
def _of_other_abstract_value(owner: AbstractValue, name: str) -> object:
    return MISSING


def _inherited(proxy: _Super, name: str) -> object:
    owner = proxy.owner
    is_class = isinstance(owner, type) and proxy.kind in owner.__mro__
    instance, kind = (None, owner) if is_class else (owner, class_of(owner))
    later = kind.__mro__[kind.__mro__.index(proxy.kind) + 1 :]
    base = next((base for base in later if name in vars(base)), None)
    found = MISSING if base is None else trace().scope.member(base, name)
    if name == "__init__" and package_of(found) == "typing":  # That of a Protocol.
        found = object.__init__
    return _bind_member(found, instance, kind)


def _bind_member(found: object, owner: object, kind: Any) -> object:
    """Apply the descriptor protocol to a member of the class `kind`.

    `owner` is the object through which it is read, or None if it is read from the class.
    """
    if isinstance(found, types.FunctionType):
        return found if owner is None else Method(found, owner)
    if isinstance(found, Unusable) or not hasattr(type(found), "__get__"):
        return found
    if getter := special_method(found, "__get__"):
        return calls.call(getter, owner, kind)
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        return Method(found.__func__, kind)
    if owner is None or isinstance(found, types.MethodType):
        return found
    if isinstance(found, property | functools.cached_property):
        return calls.call(found.fget if isinstance(found, property) else found.func, owner)
    if isinstance(found, types.MemberDescriptorType):  # An empty slot.
        return MISSING
    # Before Python 3.14, a partial object in a class is not bound.
    if isinstance(found, functools.partial) and sys.version_info < (3, 14):
        return found
    if not callable(found):
        raise Unsupported(f"rules cannot use a {type(found).__name__} of {kind.__name__}")
    return Method(found, owner)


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
    elif owner is not POISON:
        is_own = isinstance(owner, Instance | Raised) and classes.is_users(owner.kind)
        if is_own and (special := special_method(owner, "__setattr__")):
            calls.call(special, name, value)
        else:
            _set_field(owner, name, value)


intrinsic(setattr, folds=False, resolves=False)(
    lambda owner, name, value: control.resolved(lambda x: set_attribute(owner, x, value), name)
)


@intrinsic(object.__setattr__, BaseException.__setattr__, folds=False, resolves=False)
def _set_field(owner: object, name: str, value: object) -> None:
    """Set an attribute without going through the class's own `__setattr__`."""
    if isinstance(owner, Choice) or isinstance(name, Choice):
        return control.resolved(lambda owner, name: _set_field(owner, name, value), owner, name)
    state = _changeable(owner, name)
    member = trace().scope.member(state.kind, name)
    if setter := inspect.isdatadescriptor(member) and special_method(member, "__set__"):
        calls.call(setter, owner, value)
    elif isinstance(member, property):
        if member.fset is None:
            raise AttributeError(f"the property {name!r} of {state.kind.__name__} has no setter")
        calls.call(member.fset, owner, value)
    elif isinstance(owner, Raised) and name == "args":
        state.set_attribute(name, calls.call(tuple, value))
    else:
        _require_room(state.kind, name, member)
        state.set_attribute(name, value)
    return None


@intrinsic(delattr, folds=False)
def delete_attribute(owner: object, name: str) -> None:
    if isinstance(owner, Instance | Raised) and (special := special_method(owner, "__delattr__")):
        calls.call(special, name)
    else:
        _delete_field(owner, name)


@intrinsic(object.__delattr__, folds=False)
def _delete_field(owner: object, name: str) -> None:
    state = _changeable(owner, name)
    _require_room(state.kind, name, trace().scope.member(state.kind, name))
    _or_else(state.attribute(name), lambda: _fail(owner, name))
    state.set_attribute(name, UNBOUND)


def _changeable(owner: object, name: str) -> Instance:
    """What holds the attributes of `owner`, if a rule may change them."""
    state, label = owner.state if isinstance(owner, Raised) else owner, type_of(owner).__name__
    if not isinstance(state, Instance) and not isinstance(owner, Raised):
        raise Forbidden(f"rules cannot set {name} of this {label}: keep what changes in State")
    is_open = state and (classes.is_users(state.kind) or state.kind is _Namespace)
    if not is_open and (state is None or _is_users_code()):
        raise Unsupported(f"rules cannot set {name} of this {label}")
    return state


def _require_room(kind: type, name: str, member: object) -> None:
    """Raise unless an object of this class simply stores the attribute."""
    if inspect.ismemberdescriptor(member) and classes.is_users(member.__objclass__):
        return
    if inspect.isdatadescriptor(member):
        raise Unsupported(f"rules cannot change {kind.__name__}.{name} in this way")
    if not kind.__dictoffset__:
        raise AttributeError(f"{kind.__name__} has no slot {name!r}")


intrinsic(object.__getattribute__, folds=False)(
    lambda owner, name: _or_else(_without_fallback(owner, name), lambda: _fail(owner, name))
)


@intrinsic(getattr, folds=False)
def _getattr(owner: object, name: str, *default: object) -> object:
    if not default:
        return attribute(owner, name)
    kind = class_of(owner)
    if classes.is_users(kind) and (hasattr(kind, "__getattr__") or _is_computed(kind, name)):
        return calls.call(_getattr_or, owner, name, *default)
    try:
        return calls.screened(_or_else(_find(owner, name), lambda: default[0]), name)
    except AttributeError:
        return default[0]


def _is_computed(kind: type, name: str) -> bool:
    """Whether reading the attribute runs a user's code, which may raise AttributeError."""
    member = raw_member(kind, name)
    is_descriptor = hasattr(type(member), "__get__") and classes.is_users(type(member))
    return is_descriptor or isinstance(member, property | functools.cached_property)


def _getattr_or(owner: object, name: str, default: object) -> object:
    try:
        return getattr(owner, name)
    except AttributeError:
        return default


@intrinsic(hasattr, folds=False)
def _hasattr(owner: object, name: str) -> object:
    return control.resolved(lambda found: found is not _ABSENT, _getattr(owner, name, _ABSENT))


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
class _Namespace:
    STANDS_FOR = types.SimpleNamespace

    def __init__(self, /, **values: object) -> None:
        for name in values:
            setattr(self, name, values[name])
