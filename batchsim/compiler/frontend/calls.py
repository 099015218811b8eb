"""Calls: of Python functions, which are run in place; of classes; and of library functions."""

import enum
import functools
import inspect
import types
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.compiler import marks
from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend import attributes, decorators, frames, recursion, screening
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.frontend.scope import Unusable
from batchsim.compiler.lib import delegation, folding, messages, operators
from batchsim.compiler.lib.numpy import complex_functions, rearranging, reductions, ufuncs
from batchsim.compiler.lib.python import builtin, mappings
from batchsim.compiler.lib.registry import intrinsic, stand_in_for
from batchsim.compiler.values import arithmetic, control
from batchsim.compiler.values.base import POISON, AbstractValue, Varies, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Closure, Method, Raised
from batchsim.compiler.values.refs import Instance
from batchsim.compiler.values.sequences import Lazy

_UFUNC_METHODS = {"reduce": reductions.reduce, "accumulate": reductions.accumulate}
_UFUNC_METHODS |= {"outer": ufuncs.outer, "at": ufuncs.at}  # type: ignore[dict-item]
intrinsic()(reductions.reduce)


@intrinsic()
def NOTHING(*args: Any) -> None:
    """Stands for `np.errstate(...)`, and for what leaves it."""


intrinsic(np.errstate, folds=False)(lambda **settings: NOTHING)
intrinsic(np.vectorize, folds=False)(
    lambda pyfunc, otypes=None: Method(ufuncs.item_by_item, (pyfunc, otypes))
)


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if function is POISON or any(arg is POISON for arg in (*args, *keywords.values())):
        _refuse_if_impure(function)
        return POISON
    if isinstance(function, Choice):
        return control.for_options(function, lambda option: call(option, *args, **keywords))
    if isinstance(function, Method):
        return control.resolved(
            lambda owner: call(function.function, owner, *args, **keywords), function.owner
        )
    if isinstance(function, Closure):
        return _run(function, args, keywords)
    if isinstance(function, AbstractValue):
        return _call_object(function, args, keywords)
    if stand_in_for(function) or _is_librarys(function):
        return _call_library(function, args, keywords)
    if isinstance(function, type):
        return _construct(function, args, keywords)
    scope = trace().scope
    if (wrapper := scope.wrapper(function)) is not None:
        if isinstance(wrapper, decorators.Itemwise):
            return call(ufuncs.item_by_item, tuple(wrapper), *args)
        return call(
            wrapper.function, *wrapper.args, *args, **{**(wrapper.keywords or {}), **keywords}
        )
    if isinstance(function, FunctionType):
        return _run(scope.closure(function), args, keywords)
    return _call_object(function, args, keywords)


def call_method(owner: Any, name: str, *args: Any) -> Any:
    return call(attributes.attribute(owner, name), *args)


def call_with_unknown_count(function: Any, args: Any) -> Any:
    if function is min or function is max:
        return call(function, args)
    raise Unsupported("the number of arguments after * must not depend on the lane")


def screened(value: Any, name: str) -> Any:
    if screening.is_random(value):
        raise Forbidden(screening.UNSEEDED.format(name))
    if isinstance(value, Unusable):
        raise Unsupported(f"{name} is a {value.kind}: make it a plain array")
    return builtin.unavailable if name == "print" and callable(value) else value


def _refuse_if_impure(function: Any) -> None:
    """Refuse a call that no arguments would make right, such as of `print` or `time.time`."""
    if function is builtin.unavailable:
        function()
    is_unknown = isinstance(function, types.BuiltinFunctionType) and not stand_in_for(function)
    if is_unknown and not folding.is_pure(function):
        raise Forbidden(f"rules cannot call {function.__name__}")


def _is_librarys(function: Any) -> bool:
    if isinstance(function, type) and issubclass(function, BaseException):
        return False
    kinds = (
        np.ufunc,
        types.BuiltinFunctionType,
        types.MethodWrapperType,
        types.MethodDescriptorType,
    )
    return isinstance(function, kinds) or (
        trace().scope.wrapper(function) is None and is_library(function)
    )


def _call_object(value: Any, args: Any, keywords: Any) -> Any:
    if special := attributes.special_method(value, "__call__"):
        return call(special, *args, **keywords)
    if isinstance(value, AbstractValue) or not callable(value):
        raise TypeError(f"{type_of(value).__name__!r} object is not callable")
    raise Unsupported(f"rules cannot call this {type(value).__name__}")


def _call_library(function: Any, args: Any, keywords: Any) -> Any:
    stand_in = stand_in_for(function)
    if stand_in is None or (stand_in.is_intrinsic and stand_in.resolves):
        values = (*args, *keywords.values())
        if any(isinstance(value, Choice) for value in values):
            count = len(args)
            return control.resolved(
                lambda *got: _call_library(
                    function, got[:count], dict(zip(keywords, got[count:], strict=True))
                ),
                *values,
            )
    may_fold = (stand_in is None or stand_in.folds) and folding.is_pure(function)
    if may_fold and folding.is_plain((args, keywords)) and "out" not in keywords:
        return folding.fold(function, *args, **keywords)
    if complex_functions.applies(function, args, keywords):
        return complex_functions.call(function, args, keywords)
    if any(function is other for other in rearranging.REARRANGING) and args:
        with suppress(Varies):
            return rearranging.rearranged(function, *args, **keywords)
    if stand_in and stand_in.takes(args, keywords):
        if stand_in.is_intrinsic:
            return stand_in.function(*args, **keywords)
        return call(stand_in.function, *args, **keywords)
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc) and function.__name__ in _UFUNC_METHODS:
        return call(_UFUNC_METHODS[function.__name__], owner, *args, **keywords)
    if isinstance(owner, str) and function.__name__ in ("format", "join"):
        return (
            messages.with_fields
            if function.__name__ == "format"
            else functools.partial(call, str.join)
        )(owner, *args, **keywords)
    if isinstance(function, np.ufunc) and arithmetic.is_compiled(function):
        return ufuncs.apply(function, *args, **keywords)
    if may_fold:
        with suppress(Varies, ValueError):  # It may try to change an argument.
            known_args, known_keywords = folding.settled((args, keywords))
            result = folding.fold(function, *known_args, **known_keywords)
            if not isinstance(result, np.ndarray):  # Else it may be a view of a mere copy.
                return result
    if isinstance(function, enum.EnumType):
        return _construct(function, args, keywords)
    _refuse_if_impure(function)
    return delegation.call(function, args, keywords)


def _construct(kind: Any, args: Any, keywords: Any) -> Any:
    now = trace()
    if issubclass(kind, BaseException):
        return Raised(kind, now.line, tuple(args))
    if issubclass(kind, enum.Enum):
        members = tuple(kind)
        index = operators.find(tuple(member.value for member in members), *args)
        now.require(index >= 0, ValueError, args[0], f" is not a valid {kind.__name__}")
        return control.select(members, index)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        bound = inspect.signature(kind).bind(*args, **keywords).arguments
        defaults = now.scope.member(kind, "_field_defaults")
        return tuple.__new__(
            kind, [bound[name] if name in bound else defaults[name] for name in kind._fields]
        )
    if kind.__new__ is not object.__new__:
        raise Unsupported(f"rules cannot make a {kind.__name__}")
    made = Instance.of(kind, {})
    if special := attributes.special_method(made, "__init__"):
        call(special, *args, **keywords)
    elif args or keywords:
        raise TypeError(f"{kind.__name__}() takes no arguments")
    return made.boxed_if_needed()


def _run(closure: Closure, args: Any, keywords: Any) -> Any:
    arguments = _bound(closure, tuple(args), keywords)
    if frames.is_generator(closure):
        return Lazy.of(_generate, closure, arguments)
    if recursion.is_needed(closure):
        return recursion.call(closure, arguments)
    return frames.Frame(closure, arguments).run()


def _generate(take: Any, closure: Closure, arguments: tuple[Any, ...]) -> None:
    frames.Frame(closure, arguments).generate(take)


def _bound(closure: Closure, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """The first of a frame's variables."""
    code, count = closure.code, closure.code.co_argcount
    has_rest, has_options = (
        code.co_flags & inspect.CO_VARARGS,
        code.co_flags & inspect.CO_VARKEYWORDS,
    )
    if len(args) == count and not (keywords or has_rest or has_options or code.co_kwonlyargcount):
        return args
    names, label = code.co_varnames[: count + code.co_kwonlyargcount], f"{code.co_name}()"
    if len(args) > count and not has_rest:
        raise TypeError(f"{label} takes {count} positional arguments but {len(args)} were given")
    values, options = dict(zip(names[:count], args, strict=False)), {}
    for name, value in keywords.items():
        if name in names[code.co_posonlyargcount :] and name not in values:
            values[name] = value
        elif has_options and name not in names[code.co_posonlyargcount :]:
            options[name] = value
        else:
            raise TypeError(f"{label} got an unexpected or repeated argument {name!r}")
    defaults = dict(zip(names[:count][::-1], closure.defaults[::-1], strict=False))
    values = defaults | (closure.keyword_defaults or {}) | values
    if missing := [name for name in names if name not in values]:
        raise TypeError(f"{label} is missing the argument {missing[0]!r}")
    bound = [values[name] for name in names] + [args[count:]] * bool(has_rest)
    if has_options:  # The library only reads them.
        is_users = marks.is_users(code)
        bound.append(call(mappings.Dict, tuple(options.items())) if is_users else options)
    return tuple(bound)
