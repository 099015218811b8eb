"""Calling a class: an enum, an exception, a named tuple, or an ordinary one."""

import builtins
import enum
import inspect
import operator
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.lib import folding, messages, operators
from batchsim.compiler.lib.python.containers import subclasses
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.base import POISON, type_of
from batchsim.compiler.values.composites import Raised
from batchsim.compiler.values.refs import Instance, class_of

_MOST_FLAGS = 256  # Values of a Flag among which a lane may choose.


def construct(kind: type, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    """`kind(*args, **keywords)`."""
    now = trace()
    if special := now.special_method(kind, "__call__"):  # Its metaclass's.
        return now.call(special, *args, **keywords)
    if issubclass(kind, enum.Enum):
        return _member_of(kind, *args, **keywords)
    _require_modelled(kind)
    if hasattr(kind, "__del__"):
        raise Unsupported(
            f"compiled code cannot make a {kind.__name__}, whose __del__ would not be run"
        )
    if issubclass(kind, BaseException):
        return _exception(kind, args, keywords)
    if classes.is_users(classes.home_of(kind, "__new__")):
        made = now.call(now.call(getattr, kind, "__new__"), kind, *args, **keywords)
    elif subclasses.base_of(kind):
        made = subclasses.new(kind)
    elif kind.__new__ is object.__new__ or issubclass(kind, tuple):
        made = _new_tuple(kind, *args) if issubclass(kind, tuple) else Instance.of(kind, {})
        if (args or keywords) and isinstance(made, Instance) and kind.__init__ is object.__init__:  # type: ignore[misc]
            raise TypeError(f"{kind.__name__}() takes no arguments")
    else:
        raise Unsupported(f"compiled code cannot make a {kind.__name__}")
    if inspect.isabstract(kind):
        raise TypeError(f"{kind.__name__} is abstract, so it has no instances")

    def initialise(made: object) -> object:
        is_own = made is not POISON and kind in class_of(made).__mro__
        if is_own and (special := now.special_method(made, "__init__")):
            now.call(special, *args, **keywords)
        return made

    return control.resolved(initialise, made)


def _require_modelled(kind: type) -> None:
    if objection := classes.objection_to(kind):
        raise Unsupported(objection)


intrinsic(object.__init__, folds=False)(lambda made, /: None)


@intrinsic(object.__new__, folds=False)
def _new_object(kind: type) -> Instance:
    if not classes.is_ordinary(kind):
        raise Unsupported(f"compiled code cannot make a {kind.__name__}")
    _require_modelled(kind)
    return Instance.of(kind, {})


@intrinsic(tuple.__new__, folds=False)
def _new_tuple(kind: type, iterable: object = ()) -> tuple[object, ...]:
    _require_modelled(kind)
    if (items := sequences.known_items(iterable)) is None:
        raise Unsupported(f"the length of a {kind.__name__} must not depend on the lane")
    return tuple.__new__(kind, items)


def _member_of(kind: Any, value: object) -> object:
    """`kind(value)`, for an enum."""
    now = trace()
    has_own_missing = classes.is_users(classes.home_of(kind, "_missing_"))
    if folding.is_plain(value) and not has_own_missing:
        return kind(value)
    members = tuple(dict.fromkeys(kind.__members__.values()))
    if issubclass(kind, enum.Flag):
        return _flags(kind, value, has_own_missing)
    values = tuple(now.scope.member(member, "_value_") for member in members)
    index = operators.find((*values, *members), value)

    def missing() -> object:
        found = now.call(now.call(getattr, kind, "_missing_"), value) if has_own_missing else None
        return control.resolved(checked, found)

    def checked(found: object) -> object:
        now.require(found is not None, ValueError, value, f" is not a valid {kind.__name__}")
        if found is not POISON and not isinstance(found, kind):
            raise TypeError(f"{kind.__name__}._missing_ must return a member or None")
        return found

    if has_own_missing:
        return control.branch(index >= 0, lambda: control.select(members * 2, index), missing)
    now.require(index >= 0, ValueError, value, f" is not a valid {kind.__name__}")
    return control.select(members * 2, index)


def _flags(kind: Any, value: object, has_own_missing: bool) -> object:
    """Any union of a Flag's members is a value of it too."""
    count = 1 << max(member._value_ for member in kind.__members__.values()).bit_length()
    is_strict = kind._boundary_ is enum.STRICT and sum(flag._value_ for flag in kind) == count - 1
    if has_own_missing or not is_strict or count > _MOST_FLAGS:
        raise Unsupported(
            f"compiled code cannot make a {kind.__name__} of a lane's value: use its bits"
        )
    if isinstance(value, kind):
        return value
    number: Any = trace().call(operator.index, value)
    is_valid = (number >= -count) & (number < count)
    trace().require(is_valid, ValueError, value, f" is not a valid {kind.__name__}")
    return control.select([kind(bits) for bits in range(count)], number & (count - 1))


def _exception(
    kind: type[BaseException], args: tuple[object, ...], keywords: dict[str, object]
) -> Raised:
    now = trace()
    has_init = classes.is_users(classes.home_of(kind, "__init__"))
    if issubclass(kind, OSError) and len(args) > 1 and not has_init:  # They may choose its class.
        raise Unsupported(f"compiled code can give a {kind.__name__} only a message")
    if classes.is_users(classes.home_of(kind, "__new__")):
        raise Unsupported(
            f"compiled code cannot make a {kind.__name__}, an exception with its own __new__"
        )
    given = (*args, messages.Keywords(tuple(keywords.items()))) if keywords else args
    if keywords and not has_init:
        raise Unsupported(f"compiled code cannot give {kind.__name__} keyword arguments")
    if not classes.is_users(kind) or issubclass(kind, Unsupported):
        return Raised(kind, now.line, given)
    rewind, refusals = now.mark(), len(now.refusals)
    error = Raised(kind, now.line, given, Instance.of(kind, {"args": args}))
    if has_init:
        now.call(now.special_method(error, "__init__"), *args, **keywords)
    if len(now.refusals) > refusals and not now.is_handled():
        # No rule can catch it here. If it is raised, Python makes it again from its arguments.
        rewind()
        return Raised(kind, now.line, given)
    return error


def _set_args(error: Raised, *args: object) -> None:
    """`Exception.__init__`."""
    trace().call(object.__setattr__, error, "args", args)


for _kind in vars(builtins).values():
    if isinstance(_kind, type) and issubclass(_kind, BaseException):
        intrinsic(_kind.__init__, folds=False)(_set_args)


def raised(value: object) -> object:
    """The exception that `raise value` raises."""
    if isinstance(value, type) and issubclass(value, BaseException):
        return trace().call(value)
    if isinstance(value, BaseException):  # A constant.
        raise Unsupported(
            f"compiled code cannot raise a {type(value).__name__} that is made outside them"
        )
    if value is not POISON and not isinstance(value, Raised):
        raise TypeError(f"only an exception can be raised, not this {type_of(value).__name__}")
    return value
