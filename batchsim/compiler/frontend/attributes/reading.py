"""Finding an attribute or a special method, by Python's rules for classes."""

import enum
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported, list_hint
from batchsim.compiler.frontend import calls, classes, silence
from batchsim.compiler.frontend.attributes import built_in, dictionaries
from batchsim.compiler.frontend.freezing import MISSING
from batchsim.compiler.frontend.inspection import is_library, package_of
from batchsim.compiler.frontend.scope import or_else
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.numpy import joining
from batchsim.compiler.lib.python.containers import subclasses
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.base import (
    POISON,
    AbstractValue,
    Handle,
    type_of,
)
from batchsim.compiler.values.choices import Choice, as_choice
from batchsim.compiler.values.composites import Closure, Composite, Method, Raised, Unusable
from batchsim.compiler.values.refs import Cell, Instance, class_of, share

_ABSENT = object()
_AS_FUNCTIONS = {"__len__": len, "__iter__": iter, "__contains__": operator.contains}


@dataclass(eq=False)
class _Super(Composite):
    """`super(kind, owner)`."""

    FIXED = 1
    kind: type
    owner: Any


def attribute(owner: object, name: str) -> object:
    """`getattr(owner, name)`, as a rule would read it."""
    if owner is POISON:
        return owner
    if isinstance(owner := as_choice(owner), Choice):
        return control.for_options(owner, lambda option: attribute(option, name))
    found = silence.stream_of(owner, name) or or_else(_find(owner, name), lambda: fail(owner, name))
    return calls.screened(found, f"np.{name}" if owner is np else name)


def fail(owner: object, name: str) -> NoReturn:
    label = repr(type_of(owner).__name__)
    if isinstance(owner, types.ModuleType):
        label = f"module {owner.__name__!r}"
    hint = list_hint(type_of(owner), name) if trace().options.process is None else ""
    raise AttributeError(f"{label} has no attribute {name!r}{hint}")


def _find(owner: object, name: str) -> object:
    """The attribute, or MISSING where there is none."""
    if isinstance(owner, Handle):
        return owner.attribute(name)
    if has_varying_state(owner):
        return for_each_state(owner, lambda error: _find(error, name))
    if isinstance(owner, _Super):
        return _inherited(owner, name)
    if name == "__class__":
        return calls.call(type, owner)
    found = _without_fallback(owner := stand_ins.lifted(owner), name)
    may_fall_back = isinstance(owner, Instance) or classes.is_users(class_of(owner))
    if may_fall_back and (fallback := special_method(owner, "__getattr__")):
        return or_else(found, lambda: calls.call(fallback, name))
    if found is MISSING and _computes_attributes(owner):
        raise Unsupported(f"compiled code cannot use {type(owner).__name__}.{name}")
    return found


def _computes_attributes(owner: object) -> bool:
    """Whether a `__getattr__` that is not interpreted could give one that the scope lacks."""
    if isinstance(owner, types.ModuleType):
        return not is_library(owner) and "__getattr__" in vars(owner)
    return not isinstance(owner, AbstractValue | type) and hasattr(type(owner), "__getattr__")


def has_varying_state(owner: object) -> bool:
    """Whether it is one of several exceptions, which have merged in all but their attributes."""
    return isinstance(owner, Raised) and isinstance(owner.state, Choice)


def for_each_state(error: Any, function: Callable[[Raised], object]) -> object:
    return control.for_options(error.state, lambda state: function(replace(error, state=state)))


def _without_fallback(owner: object, name: str) -> object:
    """`object.__getattribute__(owner, name)`, or MISSING."""
    if name == "__getitem__" and sequences.is_sequence(owner):
        return Method(operator.getitem, owner)
    if name == "__dict__" and dictionaries.has_one(owner):
        return calls.call(dictionaries.AttributeDict, owner)
    if isinstance(owner, Method) and name not in vars(types.MethodType):
        return _find(owner.function, name)
    if isinstance(owner, Closure) and name == "__name__":
        return owner.code.co_name
    has_own_class = classes.is_users(class_of(owner)) and not isinstance(owner, type)
    found = of_object(owner, name) if has_own_class else built_in.look_up(owner, name)
    if found is MISSING and isinstance(owner, AbstractValue):
        home = classes.home_of(type_of(owner), name)
        is_hidden = isinstance(owner, Raised) and owner.state is None and has_own_class
        if name in _AS_FUNCTIONS and name in vars(home):
            return Method(_AS_FUNCTIONS[name], owner)
        is_hidden |= _may_have_more(owner) and name[0] != "_"
        if is_hidden or name == "__dict__" or (name in vars(home) and not classes.is_users(home)):
            raise Unsupported(f"compiled code cannot use {type_of(owner).__name__}.{name}")
    return found


def _may_have_more(owner: AbstractValue) -> bool:
    """Whether it is a stand-in for a library's object, which may have attributes that it lacks."""
    kind = type_of(owner)
    if not isinstance(owner, Instance) or kind is owner.kind or hasattr(owner.kind, "__getattr__"):
        return False
    return bool(kind.__dictoffset__) and not issubclass(kind, types.SimpleNamespace | dict)


def of_object(owner: object, name: str) -> object:
    """By Python's rules: a descriptor that can be set, the object's own, and then its class's."""
    scope, kind = trace().scope, class_of(owner)
    home = classes.home_of(kind, name)
    is_generated = isinstance(owner, tuple) and "_make" in vars(home) and name in _of_named(home)
    is_inherited = classes.is_built_in(home) and name in vars(home)
    member = MISSING if is_inherited or is_generated else scope.member(kind, name)
    if inspect.ismemberdescriptor(member):  # A slot, whose value is the object's own.
        member = MISSING
    if inspect.isdatadescriptor(member) and hasattr(type(member), "__get__"):
        return bind_member(member, owner, kind)
    state = owner.state if isinstance(owner, Raised) else owner
    if is_subclass := subclasses.is_one(state):
        own = subclasses.attribute(state, name)
    elif isinstance(state, Instance):
        own = state.attribute(name)
    else:
        own = MISSING if state is None or isinstance(state, tuple) else scope.member(state, name)

    def of_class() -> object:
        if member is MISSING and is_subclass:
            return subclasses.inherited(owner, name) or MISSING
        if member is MISSING:
            is_of_base = home is not object and not isinstance(owner, Instance)
            return built_in.look_up(owner, name) if is_of_base else MISSING
        value = bind_member(member, owner, kind)
        if isinstance(member, functools.cached_property):
            if is_subclass:
                subclasses.set_attribute(state, name, value)
            elif isinstance(state, Instance):
                state.set_attribute(name, value)
            elif trace().options.process is not None:  # What it is worked out from may change.
                calls.call(object.__setattr__, owner, name, value)
            else:
                share(value)
        return value

    return or_else(own, of_class)


def _of_named(kind: Any) -> tuple[str, ...]:
    """The members that `namedtuple` writes for this class, and the compiler has in their place."""
    return *kind._fields, "_replace", "_asdict", "_make"


@functools.singledispatch
def special_method(value: object, name: str) -> object | None:
    """The bound method for an operator, such as "__add__", if there is Python code to run for it.

    That of the value's own class comes before the library's overload for its base class.
    """
    for original, subscript in joining.SUBSCRIPTS:
        if value is original and name == "__getitem__":
            return subscript
    kind = class_of(value := stand_ins.lifted(value))
    if not is_library(kind) and not classes.is_built_in(classes.home_of(kind, name)):
        if (found := trace().scope.member(kind, name)) is None:
            raise TypeError(f"{type_of(value).__name__} has set its {name} to None")
        is_default = found is vars(object).get(name) or package_of(found) == "typing"
        if is_default and isinstance(value, tuple):
            raise Unsupported(f"compiled code cannot use {kind.__name__}.{name}")
        return None if is_default else bind_member(found, value, kind)
    found = vars(classes.home_of(built_in.methods_of(value) or object, name)).get(name)
    return Method(found, value) if isinstance(found, types.FunctionType) else None


@special_method.register(built_in.NUMERIC | types.ModuleType | Handle)
def _no_special_method(value: object, name: str) -> object | None:
    """The compiler itself implements whatever operators these have, unless it is an IntEnum's."""
    return special_method.dispatch(object)(value, name) if isinstance(value, enum.Enum) else None


def _inherited(proxy: _Super, name: str) -> object:
    owner = proxy.owner
    is_class = isinstance(owner, type) and proxy.kind in owner.__mro__
    instance, kind = (None, owner) if is_class else (owner, class_of(owner))
    later = kind.__mro__[kind.__mro__.index(proxy.kind) + 1 :]
    base = next((base for base in later if name in vars(base)), None)
    found = MISSING if base is None else trace().scope.member(base, name)
    if name == "__init__" and package_of(found) == "typing":  # That of a Protocol.
        found = object.__init__
    return bind_member(found, instance, kind)


def bind_member(found: object, owner: object, kind: Any) -> object:
    """Apply the descriptor protocol to a member of the class `kind`.

    `owner` is the object through which it is read, or None if it is read from the class.
    """
    if isinstance(found, Choice):  # From a class's variable.
        return control.for_options(found, lambda option: bind_member(option, owner, kind))
    is_cythons = type(found).__name__ == "cython_function_or_method"
    if is_cythons or isinstance(found, types.FunctionType | Closure):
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
    if isinstance(found, functools.partialmethod) and inspect.isfunction(found.func):
        args, keywords = (trace().scope.frozen_of(part) for part in (found.args, found.keywords))
        return calls.call(functools.partial, found.func, owner, *args, **keywords)
    if isinstance(found, functools.singledispatchmethod) and inspect.isfunction(found.func):
        return calls.dispatching_method(found, owner)
    if isinstance(found, types.MemberDescriptorType):  # An empty slot.
        return MISSING
    # Before Python 3.14, a partial object in a class is not bound.
    if isinstance(found, functools.partial) and sys.version_info < (3, 14):
        return found
    if not callable(found):
        raise Unsupported(f"compiled code cannot use a {type(found).__name__} of {kind.__name__}")
    return Method(found, owner)


intrinsic(object.__getattribute__, folds=False)(
    lambda owner, name: or_else(_without_fallback(owner, name), lambda: fail(owner, name))
)


@intrinsic(getattr, folds=False)
def _getattr(owner: object, name: str, *default: object) -> object:
    if not default:
        return attribute(owner, name)
    if isinstance(owner := as_choice(owner), Choice):  # A number whose class varies.
        return control.for_options(owner, lambda option: _getattr(option, name, *default))
    kind = class_of(owner)
    if classes.is_users(kind) and (hasattr(kind, "__getattr__") or _is_computed(kind, name)):
        return calls.call(_getattr_or, owner, name, *default)
    try:
        return calls.screened(or_else(_find(owner, name), lambda: default[0]), name)
    except AttributeError:
        return default[0]


def _is_computed(kind: type, name: str) -> bool:
    """Whether reading the attribute runs a user's code, which may raise AttributeError."""
    member = classes.raw_member(kind, name)
    is_descriptor = hasattr(type(member), "__get__") and classes.is_users(type(member))
    return is_descriptor or isinstance(member, property | functools.cached_property)


def _getattr_or(owner: object, name: str, default: object) -> object:
    try:
        return getattr(owner, name)
    except AttributeError:
        return default


@intrinsic(hasattr, folds=False)
def _hasattr(owner: object, name: str) -> object:
    if isinstance(owner := as_choice(owner), Choice):  # A number whose class varies.
        return control.for_options(owner, lambda option: _hasattr(option, name))
    if isinstance(owner, AbstractValue) and not isinstance(owner, Handle | Raised):
        kind = type_of(owner)
        if is_library(kind) and name in vars(classes.home_of(kind, name)):
            return True  # Whether or not the library has it.
    return control.resolved(lambda found: found is not _ABSENT, _getattr(owner, name, _ABSENT))


@intrinsic(super, folds=False)
def _super(*args: Any) -> _Super:
    if args:
        return _Super(*args)
    frame = trace().frames[-1]
    owner = frame.slots[0]  # Without arguments: the method's `self`, and the class that defines it.
    class_cell = frame.closure.cells[frame.program.code.co_freevars.index("__class__")]
    return _Super(class_cell.value, owner.read() if isinstance(owner, Cell) else owner)
