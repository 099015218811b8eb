"""Calls: of Python functions, which are run in place; of classes; and of library functions."""

import enum
import functools
import inspect
import math
import operator
import random
import sys
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import gymnasium
import numpy as np
from numba import types as numba_types
from numba.core.extending import _Intrinsic

from batchsim.compiler import marks
from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, Forbidden, Unsupported
from batchsim.compiler.frontend import (
    attributes,
    classes,
    construction,
    decorators,
    frames,
    generators,
    recursion,
    screening,
    silence,
)
from batchsim.compiler.frontend.inspection import is_fixed, is_library, package_of
from batchsim.compiler.lib import delegation, folding, stand_ins
from batchsim.compiler.lib.numpy import complex_functions, rearranging, reductions, ufuncs
from batchsim.compiler.lib.python import builtin
from batchsim.compiler.lib.python.containers import mappings, sets, subclasses
from batchsim.compiler.lib.random import redirects
from batchsim.compiler.lib.registry import implementation_of, intrinsic
from batchsim.compiler.values import arithmetic, control
from batchsim.compiler.values.base import POISON, AbstractValue, Handle, Varies, type_of
from batchsim.compiler.values.choices import Choice, as_choice, options_of
from batchsim.compiler.values.composites import Closure, Method, Unusable
from batchsim.compiler.values.refs import Instance, share
from batchsim.compiler.values.tables.families import OneOf

_COMPILER = "batchsim.compiler."
_UFUNC_METHODS: dict[str, Callable[..., object]] = {
    "reduce": reductions.reduce,
    "accumulate": reductions.accumulate,
    "outer": ufuncs.outer,
    "at": ufuncs.at,
}
_WRITTEN_IN_C = (
    np.ufunc | types.BuiltinFunctionType | types.MethodWrapperType | types.MethodDescriptorType
)
_HOOKS: dict[object, tuple[str, ...]] = {
    **{function: (function.__name__,) for function in (round, divmod, pow, complex)},
    **{function: (function.__name__,) for function in (math.floor, math.ceil, math.trunc)},
    operator.index: ("index",),
    int: ("int", "index"),
    float: ("float", "index"),
}
intrinsic()(reductions.reduce)


def call(function: object, /, *args: object, **keywords: object) -> Any:
    """`function(*args, **keywords)`, as a rule would call it."""
    if function is POISON or any(arg is POISON for arg in (*args, *keywords.values())):
        _refuse_if_impure(function)
        return POISON
    return _call(function, args, keywords)


@functools.singledispatch
def _call(function: object, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    """Here the function is a constant; the abstract kinds follow.

    The library's come first, since they include classes and functions that are written in Python.
    """
    if (stand_in := stand_ins.lifted(function)) is not function:
        return _call(stand_in, args, keywords)
    if method := subclasses.bound(function, args):
        return call(method, *args[1:], **keywords)
    if trace().options.process is not None and silence.is_silent(function):
        return silence.say_nothing()
    if implementation_of(function) or _is_library_function(function):
        return _call_library(function, args, keywords)
    if isinstance(function, type):
        if typing.is_typeddict(function):
            return call(dict, *args, **keywords)
        return construction.construct(function, args, keywords)
    scope = trace().scope
    wrapper = scope.wrapper(function)
    if isinstance(wrapper, decorators.Itemwise):
        if keywords:
            raise Unsupported(
                "compiled code can give a vectorized function its arguments only by position"
            )
        return call(ufuncs.item_by_item, (wrapper.function, None), *args)
    if isinstance(wrapper, decorators.Cached):
        return _call_cached(wrapper.function, args, keywords)
    if isinstance(wrapper, decorators.Dispatching):
        return _dispatch(wrapper, (), *args, **keywords)
    if isinstance(wrapper, decorators.Partial):
        keywords = {**(wrapper.keywords or {}), **keywords}
        return call(wrapper.function, *wrapper.args, *args, **keywords)
    if isinstance(function, FunctionType):
        return _call_closure(scope.closure(function), args, keywords)
    return _call_object(function, args, keywords)


@intrinsic(resolves=False)
def _dispatch(
    wrapper: decorators.Dispatching, owners: tuple[object, ...], /, *args: Any, **keywords: object
) -> object:
    """Call the function for the class of the first argument. A method gets `owners` before that."""
    if not args:
        raise TypeError("a single-dispatch function needs a positional argument")

    def call_for(first: object) -> object:
        function = wrapper.function_for(type_of(first))
        return call(function, *owners, first, *args[1:], **keywords)

    return control.resolved(call_for, as_choice(args[0]))


def dispatching_method(member: functools.singledispatchmethod, owner: object) -> Method:
    return Method(Method(_dispatch, trace().scope.wrapper(member.dispatcher)), (owner,))


def _call_cached(function: object, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    """Calling it every time gives the cache's result, if neither that nor an argument changes."""

    def check(arg: object) -> None:
        kind = type_of(arg)
        is_ours = isinstance(arg, Instance) and not classes.is_users(kind)
        is_rng = screening.is_random(kind) or kind is random.Random or not is_library(kind)
        if isinstance(arg, Handle) or (is_ours and is_rng):
            raise Forbidden("a cached function cannot take this, which changes: pass its fields")
        if type_of(arg).__hash__ is None:
            raise TypeError(f"unhashable type: {type_of(arg).__name__!r}")

    for arg in (*args, *keywords.values()):
        for option in options_of(arg):
            check(option)
    share((args, keywords))
    scope = trace().scope
    reads = scope.variables_read
    share(result := call(function, *args, **keywords))
    if scope.variables_read > reads:
        raise Unsupported("this cached function reads what changes, so its results may be stale")
    return result


@_call.register
def _call_choice(choice: Choice, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    return control.for_options(choice, lambda option: call(option, *args, **keywords))


@_call.register
def _call_bound(method: Method, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    if isinstance(method.owner, OneOf) and method.owner.shares_methods:
        return call(method.function, method.owner, *args, **keywords)
    return control.resolved(
        lambda owner: call(method.function, owner, *args, **keywords), method.owner
    )


@_call.register
def _call_closure(
    closure: Closure, args: tuple[object, ...], keywords: dict[str, object]
) -> object:
    arguments = _bind_arguments(closure, args, keywords)
    if closure.code.co_flags & inspect.CO_GENERATOR:
        return generators.made(closure, arguments)
    if not _is_for_next_layer(closure, arguments) and recursion.is_needed(closure):
        return recursion.call(closure, arguments)
    return frames.Frame(closure, arguments).run()


def _is_for_next_layer(closure: Closure, arguments: tuple[object, ...]) -> bool:
    """Wrappers and spaces nest, and share their methods. A call for an inner one always ends."""
    if not arguments or not issubclass(type(arguments[0]), gymnasium.Env | gymnasium.Space):
        return False
    callers = (frame for frame in trace().frames if frame.closure.code is closure.code)
    is_new = all(frame.first_argument is not arguments[0] for frame in callers)
    return is_new and closure.code not in trace().findings.recursive


@_call.register(AbstractValue)
def _call_object(value: object, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    if special := attributes.special_method(value, "__call__"):
        return call(special, *args, **keywords)
    if isinstance(value, AbstractValue) or not callable(value):
        raise TypeError(f"{type_of(value).__name__!r} object is not callable")
    if isinstance(value, _Intrinsic):
        raise Forbidden(
            "compiled code cannot call an @intrinsic of Numba's: write it as a plain function"
        )
    raise Unsupported(f"compiled code cannot call this {type(value).__name__}")


def call_method(owner: object, name: str, *args: object) -> object:
    return call(attributes.attribute(owner, name), *args)


def screened(value: object, name: str) -> object:
    """A value that a rule has just read by `name`, unless it is one that rules may not use."""
    is_env = trace().options.process is not None
    if name == "print" and callable(value) and not (is_env and _is_users_function(value)):
        return silence.say_nothing if is_env else builtin.unavailable
    if is_env and silence.is_silent(value):
        return silence.say_nothing
    if screening.is_random(value):
        if not is_env:
            raise Forbidden(screening.UNSEEDED.format(name))
        return redirects.as_callable(value)
    if isinstance(value, Unusable):
        raise Unsupported(f"{name}: {value.reason}")
    return value


def _is_users_function(value: object) -> bool:
    return isinstance(value, FunctionType) and not is_fixed(value)


def _refuse_if_impure(function: object) -> None:
    """Refuse a call that no arguments would make right, such as of `print` or `time.time`."""
    if function is builtin.unavailable:
        builtin.unavailable()
    if folding.changes_a_constant(function):
        method: Any = function
        raise ChangesConstant(folding.CHANGES_CONSTANT.format(method.__name__), method.__self__)
    if not isinstance(function, types.BuiltinFunctionType) or implementation_of(function):
        return
    if not folding.is_pure(function):
        raise Forbidden(f"compiled code cannot call {function.__name__}")


def _refuse_numbas_types(*args: object) -> None:
    """Numba lets one of its own types be a dtype, but NumPy does not."""
    for arg in args:
        if isinstance(arg, numba_types.Number | numba_types.Boolean):
            raise Forbidden(f"Numba's type {arg} is not a dtype in compiled code: use np.{arg}")


def _is_library_function(function: object) -> bool:
    if isinstance(function, type) and issubclass(function, BaseException):
        return False
    if isinstance(function, _WRITTEN_IN_C):
        return True
    if isinstance(function, FunctionType) and _serves_a_user(function):
        marks.internal(function)  # It is interpreted, but errors name its caller's line.
        return False
    return trace().scope.wrapper(function) is None and is_library(function)


def _serves_a_user(function: FunctionType) -> bool:
    """Whether a library has written it for a user's class, or around a user's function."""
    if not is_library(function):
        return is_library(sys.modules.get(function.__globals__.get("__name__", "")))
    is_ordering = function.__module__ == "functools" and "_from_" in function.__code__.co_name
    return is_ordering or function.__module__ == "collections.abc" or not is_fixed(function)


def _call_library(function: Any, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    """Take the first way that applies. They go from the cheapest at run time to the dearest."""
    implementation = implementation_of(function)
    resolves = implementation is None or (implementation.is_intrinsic and implementation.resolves)
    has_options = any(isinstance(value, Choice) for value in (*args, *keywords.values()))
    if has_options and (resolves or complex_functions.applies(function, args, keywords)):
        return _call_for_options(function, args, keywords)

    is_binary_pow = function is pow and len(args) + len(keywords) < 3  # That is just `**`.
    if args and not is_binary_pow and (method := _hook_for(function, args[0])):
        return call(method, *args[1:], **keywords)
    if package_of(function) == "numpy" or isinstance(function, np.ufunc):
        _refuse_numbas_types(*args, *keywords.values())
        if method := stand_ins.numpy_hook((*args, *keywords.values())):
            return call(method, function, args, keywords)
    may_fold = (implementation is None or implementation.folds) and folding.is_pure(function)
    if may_fold and folding.is_plain((args, keywords)) and "out" not in keywords:
        return folding.fold(function, *args, **keywords)

    # These two take some of the calls of functions that have a general implementation too.
    if complex_functions.applies(function, args, keywords):
        return complex_functions.call(function, args, keywords)
    if any(function is other for other in rearranging.REARRANGING) and args:
        with suppress(Varies):
            return rearranging.rearranged(function, *args, **keywords)

    if implementation and implementation.takes(args, keywords):
        if implementation.is_intrinsic:
            return implementation.function(*args, **keywords)
        return call(implementation.function, *args, **keywords)
    if shared := _shared_implementation(function):
        return shared(*args, **keywords)

    if may_fold:  # The arguments may be the rule's own lists and arrays, with known items.
        with suppress(Varies):
            return folding.fold_on_copies(function, args, keywords)
    if isinstance(function, enum.EnumType):
        return construction.construct(function, args, keywords)
    _refuse_if_impure(function)
    if package_of(function) == "numba":
        raise Unsupported(
            f"compiled code cannot call Numba's {getattr(function, '__name__', function)}"
        )
    return delegation.call(function, args, keywords)


def _hook_for(function: Any, value: object) -> object | None:
    """The method of a user's class that a function such as `round` leaves its work to."""
    if getattr(function, "__objclass__", None) is dict and isinstance(value, dict):
        # As in `__getattr__ = dict.get`. A subclass that has its own such method is refused.
        name = function.__name__
        if classes.is_users(type(value)) and name in ("get", "__getitem__"):
            return Method(operator.getitem if name != "get" else mappings.MappingMethods.get, value)
    if not isinstance(function, type | types.BuiltinFunctionType) or function not in _HOOKS:
        return None
    if isinstance(value, Choice) or not classes.is_users(type_of(value)):
        return None
    methods = (attributes.special_method(value, f"__{name}__") for name in _HOOKS[function])
    if (method := next(filter(None, methods), None)) and function in (int, float, operator.index):
        return Method(_converted, (function, method))
    return method


def _converted(conversion: tuple[Callable[[object], object], Callable[[], object]]) -> object:
    return conversion[0](conversion[1]())


def _call_for_options(
    function: object, args: tuple[object, ...], keywords: dict[str, object]
) -> object:
    """Call a library function with each option of every Choice among its arguments."""

    def call_with(*values: object) -> object:
        named = dict(zip(keywords, values[len(args) :], strict=True))
        return _call_library(function, values[: len(args)], named)

    return control.resolved(call_with, *args, *keywords.values())


def _shared_implementation(function: Callable[..., object]) -> Callable[..., object] | None:
    """For ufuncs, their methods and those of strings, which are not registered one by one."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc) and function.__name__ in _UFUNC_METHODS:
        return functools.partial(call, _UFUNC_METHODS[function.__name__], owner)
    if isinstance(owner, set | frozenset) and function.__name__ in vars(sets.SetMethods):
        return functools.partial(call, getattr(sets.SetMethods, function.__name__), owner)
    if isinstance(owner, str) and implementation_of(
        method := getattr(str, function.__name__, None)
    ):
        return functools.partial(call, method, owner)
    if isinstance(function, np.ufunc) and arithmetic.is_compiled(function):
        return functools.partial(ufuncs.apply, function)
    return None


def _bind_arguments(
    closure: Closure, args: tuple[object, ...], keywords: dict[str, object]
) -> tuple[object, ...]:
    """The values of the function's parameters, in the order of its frame's variables."""
    code, count = closure.code, closure.code.co_argcount
    has_rest = code.co_flags & inspect.CO_VARARGS
    has_options = code.co_flags & inspect.CO_VARKEYWORDS
    if len(args) == count and not (keywords or has_rest or has_options or code.co_kwonlyargcount):
        return args
    names, label = code.co_varnames[: count + code.co_kwonlyargcount], f"{code.co_name}()"
    # An overload may lack an argument that the original has.
    error = Unsupported if str(closure.outer.__module__).startswith(_COMPILER) else TypeError
    if len(args) > count and not has_rest:
        raise error(f"{label} takes {count} positional arguments but {len(args)} were given")
    values, options = dict(zip(names[:count], args, strict=False)), {}
    for name, value in keywords.items():
        if name in names[code.co_posonlyargcount :] and name not in values:
            values[name] = value
        elif has_options and name not in names[code.co_posonlyargcount :]:
            options[name] = value
        else:
            raise error(f"{label} got an unexpected or repeated argument {name!r}")
    defaults = dict(zip(names[:count][::-1], closure.defaults[::-1], strict=False))
    values = defaults | (closure.keyword_defaults or {}) | values
    if missing := [name for name in names if name not in values]:
        raise TypeError(f"{label} is missing the argument {missing[0]!r}")
    bound = [values[name] for name in names] + [args[count:]] * bool(has_rest)
    if has_options:  # A user may change **keywords. Overloads do not, so a real dict will do.
        is_users = marks.is_users(code)
        bound.append(call(mappings.Dict, tuple(options.items())) if is_users else options)
    return tuple(bound)
