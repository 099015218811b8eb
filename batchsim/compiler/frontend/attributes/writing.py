"""Setting and deleting attributes."""

import inspect
from dataclasses import dataclass
from types import FunctionType, ModuleType, NoneType, SimpleNamespace
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, ChangesShared, Unsupported
from batchsim.compiler.frontend import calls, classes
from batchsim.compiler.frontend.attributes import built_in, reading
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.frontend.scope import or_else
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.python.containers import subclasses
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control
from batchsim.compiler.values.base import (
    POISON,
    UNBOUND,
    AbstractValue,
    Handle,
    type_of,
)
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Raised
from batchsim.compiler.values.refs import Cell, Instance, class_of

_CANNOT_SET = "compiled code cannot set {} of this {}"
_WITHOUT_ATTRIBUTES = (NoneType, bool, int, float, str, tuple)


def set_attribute(owner: object, name: str, value: object) -> None:
    if isinstance(owner, Choice):
        control.for_options(owner, lambda option: set_attribute(option, name, value))
    elif isinstance(owner, Handle):
        owner.set_attribute(name, value)
    elif owner is not POISON:
        if special := _hook(owner, "__setattr__"):
            calls.call(special, name, value)
        else:
            _set_field(stand_ins.lifted(owner), name, value)


intrinsic(setattr, folds=False, resolves=False)(
    lambda owner, name, value: control.resolved(lambda x: set_attribute(owner, x, value), name)
)


@intrinsic(object.__setattr__, BaseException.__setattr__, folds=False, resolves=False)
def _set_field(owner: object, name: str, value: object) -> None:
    """Set an attribute without going through the class's own `__setattr__`."""
    if isinstance(owner, Choice) or isinstance(name, Choice):
        return control.resolved(lambda owner, name: _set_field(owner, name, value), owner, name)
    if reading.has_varying_state(owner):
        reading.for_each_state(owner, lambda error: _set_field(error, name, value))
        return None
    state = _changeable(owner, name)
    member = trace().scope.member(state.kind, name)
    if setter := inspect.isdatadescriptor(member) and reading.special_method(member, "__set__"):
        calls.call(setter, owner, value)
    elif isinstance(member, property):
        if member.fset is None:
            raise AttributeError(f"the property {name!r} of {state.kind.__name__} has no setter")
        calls.call(member.fset, owner, value)
    elif isinstance(owner, Raised) and name == "args":
        state.set_attribute(name, calls.call(tuple, value))
    elif name == "__dict__" and value is owner and subclasses.is_one(owner):
        subclasses.become_own_dict(owner)
    else:
        if not isinstance(owner, type | ModuleType):
            _require_room(state.kind, name, member)
        _store(state, name, value)
    return None


@intrinsic(delattr, folds=False)
def _delete_attribute(owner: object, name: str) -> None:
    if special := _hook(owner, "__delattr__"):
        calls.call(special, name)
    else:
        _delete_field(owner, name)


@intrinsic(object.__delattr__, folds=False)
def _delete_field(owner: object, name: str) -> None:
    state = _changeable(owner, name)
    member = trace().scope.member(state.kind, name)
    if isinstance(member, property) and member.fdel:
        calls.call(member.fdel, owner)
        return
    if not isinstance(owner, type | ModuleType):
        _require_room(state.kind, name, member)
    held = subclasses.attribute(state, name) if subclasses.is_one(state) else state.attribute(name)
    or_else(held, lambda: reading.fail(owner, name))
    _store(state, name, UNBOUND)


def _store(state: Any, name: str, value: object) -> None:
    if subclasses.is_one(state):
        subclasses.set_attribute(state, name, value)
    else:
        state.set_attribute(name, value)


def _hook(owner: object, name: str) -> object | None:
    return reading.special_method(owner, name) if classes.is_users(class_of(owner)) else None


@dataclass
class _Constant:
    """An object, class or module that was made outside the rules. Only its variables can change."""

    owner: object

    @property
    def kind(self) -> type:
        return type(self.owner)

    def attribute(self, name: str) -> object:
        return self._cell(name).read()

    def set_attribute(self, name: str, value: object) -> None:
        self._cell(name).write(value)

    def _cell(self, name: str) -> Cell:
        if cell := trace().variable(self.owner, name):
            return cell
        raise ChangesConstant(_CANNOT_SET.format(name, self.kind.__name__), self.owner, name=name)


def _changeable(owner: Any, name: str) -> Instance | _Constant:
    """What holds the attributes of `owner`, if a rule may change them."""
    state, label = owner.state if isinstance(owner, Raised) else owner, type_of(owner).__name__
    message, kind = _CANNOT_SET.format(name, label), type_of(owner)
    if kind in _WITHOUT_ATTRIBUTES and not isinstance(owner, Instance):
        raise AttributeError(f"{label!r} object has no attribute {name!r} that can be set")
    if isinstance(owner, type | ModuleType | FunctionType):
        if is_library(owner):
            raise ChangesShared(message)
        return _Constant(owner)
    if not isinstance(owner, AbstractValue):
        if not classes.is_users(type(owner)) and type(owner) is not SimpleNamespace:
            raise ChangesConstant(message, owner)  # Each lane needs all of a library's object.
        return _Constant(owner)
    if not isinstance(state, Instance) and not isinstance(owner, Raised):
        raise ChangesShared(message)
    if isinstance(state, Choice):
        raise Unsupported(f"compiled code cannot change {name} of one of several {label}s")
    is_open = state and (classes.is_users(state.kind) or state.kind is built_in.Namespace)
    is_open = is_open or (state and getattr(getattr(state.kind, name, None), "fset", None))
    if not is_open and (state is None or trace().is_in_users_code):
        raise Unsupported(f"compiled code cannot set {name} of this {label}")
    return state


def _require_room(kind: type, name: str, member: object) -> None:
    """Raise unless an object of this class simply stores the attribute."""
    if inspect.ismemberdescriptor(member) and classes.is_users(member.__objclass__):
        return
    if inspect.isdatadescriptor(member):
        raise Unsupported(f"compiled code cannot change {kind.__name__}.{name} in this way")
    if not kind.__dictoffset__:
        raise AttributeError(f"{kind.__name__} has no slot {name!r}")
