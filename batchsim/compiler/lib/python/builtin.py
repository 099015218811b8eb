"""Python's built-in functions that need to know what a value is while compiling."""

import builtins
import operator
import typing
from types import UnionType
from typing import Any

import numba

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.python import long_integers
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import equal, negate
from batchsim.compiler.values.arrays import is_static
from batchsim.compiler.values.base import POISON, AbstractValue, type_of
from batchsim.compiler.values.choices import Choice, as_choice
from batchsim.compiler.values.numbers import Flag, Mixed, Size, as_index, by_kind
from batchsim.compiler.values.refs import Instance, Ref
from batchsim.compiler.values.sequences import Range


@intrinsic(len, folds=False)
def _len(value: object) -> Size:
    special = not sequences.is_sequence(value) and trace().special_method(value, "__len__")
    if not special:
        folding.note_keys_read(value)
        return sequences.length(value)
    size = trace().call(special)
    if size is not POISON and classes.is_users(type_of(value)):
        size = as_index(control.promoted(size))
        trace().require(size >= 0, ValueError, "__len__() should return >= 0")
    return size


intrinsic(type, folds=False)(lambda value: control.resolved(type_of, as_choice(value)))
intrinsic(callable, folds=False)(
    lambda value: any("__call__" in vars(base) for base in type_of(value).__mro__)
)
intrinsic(typing.cast, folds=False, resolves=False)(lambda typ, val: val)
intrinsic(slice, folds=False)(lambda *parts: slice(*parts))
intrinsic(list, folds=False)(lambda iterable=(): sequences.collected(iterable))


@intrinsic(tuple, folds=False)
def _tuple(iterable: object = ()) -> object:
    return iterable if type(iterable) is tuple else sequences.collected(iterable).as_tuple()


@intrinsic(isinstance, folds=False)
def _isinstance(value: object, kinds: type | tuple[type, ...]) -> Flag:
    _refuse_own_check(kinds, "__instancecheck__", "__subclasscheck__")
    if isinstance(value, Mixed) and trace().follows_python:
        return by_kind(lambda kind: issubclass(kind, kinds), value)
    if isinstance(options := as_choice(value), Choice):  # Such as 2 ** n, a float if n < 0.
        return control.resolved(_isinstance, options, kinds)
    if issubclass(type_of(value), kinds):
        return True
    # Overloads also ask about their own classes, such as Set, which rules see as `set`.
    is_overload = not trace().is_in_users_code
    return is_overload and isinstance(value, Ref) and issubclass(value.kind, kinds)


@intrinsic(issubclass, folds=False)
def _issubclass(kind: type, kinds: type | tuple[type, ...]) -> bool:
    _refuse_own_check(kinds, "__subclasscheck__")
    return issubclass(kind, kinds)


def _refuse_own_check(kinds: Any, *hooks: str) -> None:
    """A class may have Python code that decides which objects are its own."""
    if isinstance(kinds, tuple | UnionType):
        for kind in kinds if isinstance(kinds, tuple) else kinds.__args__:
            _refuse_own_check(kind, *hooks)
    elif type(kinds) is not type:
        own = {*classes.hooks_of(type_of(kinds)) & {*hooks}}
        if isinstance(kinds, type) and not is_library(kinds.__subclasshook__):
            own |= classes.hooks_of(kinds) & {"__subclasshook__"}
        if own:
            raise Unsupported(
                f"compiled code cannot test for {kinds.__name__}, with its own {min(own)}"
            )


@intrinsic(range, numba.prange, folds=False)
def _range(*args: object) -> range | Range:
    numbers = [as_index(arg) for arg in args]
    if is_static(*numbers):
        return range(*numbers)
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    trace().require(negate(equal(step, 0)), ValueError, "range() arg 3 must not be zero")
    long_integers.require_span(start, stop)
    return Range(start, stop, step)


@intrinsic()
@intrinsic(builtins.print, builtins.breakpoint, builtins.input, folds=False, resolves=False)
def unavailable(*args: object, **keywords: object) -> None:
    raise Unsupported("print and breakpoint cannot be compiled")


@intrinsic()
def copy_object(x: object) -> Any:
    """A new object with the same attributes."""
    if isinstance(x, Instance):
        return Instance.of(x.kind, x.attributes())
    kind, scope = type_of(x), trace().scope
    if isinstance(x, AbstractValue) or not classes.is_ordinary(kind):
        raise Unsupported("compiled code cannot copy this: copy its fields")
    attributes = {name: scope.member(x, name) for name in scope.attribute_names(x)}
    return Instance.of(kind, attributes)


overload(operator.methodcaller, folds=False)(
    lambda name, /, *args, **keywords: lambda x: getattr(x, name)(*args, **keywords)
)
overload(operator.call, folds=False)(lambda obj, /, *args, **keywords: obj(*args, **keywords))
