"""The Python function inside a decorated helper, such as one with `@njit` or `@lru_cache`."""

import functools
import operator
from collections.abc import Callable, Mapping
from types import FunctionType, GenericAlias, MethodType
from typing import Any, AnyStr, Generic, NamedTuple

import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.dufunc import DUFunc


class Partial(NamedTuple):
    """Stands for `function(*args, ..., **keywords)`."""

    function: Callable[..., object]
    args: tuple[object, ...] = ()
    keywords: Mapping[str, object] | None = None


class Itemwise(NamedTuple):
    """Stands for `function` of each item of its arguments."""

    function: Callable[..., object]


class Cached(NamedTuple):
    """Stands for `function`, whose results are kept and given out again, to any lane."""

    function: Callable[..., object]


class Dispatching(NamedTuple):
    """Stands for a `functools.singledispatch`."""

    registry: dict[type, Callable[..., object]]

    def function_for(self, kind: type) -> Callable[..., object]:
        chooser = functools.singledispatch(self.registry[object])
        for base, function in self.registry.items():
            chooser.register(base, function)
        return chooser.dispatch(kind)


Wrapper = Partial | Itemwise | Cached | Dispatching
_TYPING_ALIAS: Any = type(Generic[AnyStr])  # type: ignore[index]
_DISPATCHING = functools.singledispatch(len).__code__  # type: ignore[attr-defined]


def unwrapped(value: object) -> Wrapper | None:
    """What a call of `value` comes to, if it is a wrapper of a known kind."""
    if isinstance(value, FunctionType):
        is_dispatching = value.__code__ is _DISPATCHING
        return Dispatching(dict(vars(value)["registry"])) if is_dispatching else None
    if isinstance(value, Dispatcher):
        return Partial(value.py_func)
    if isinstance(value, DUFunc):
        return Itemwise(value._dispatcher.py_func)
    if type(value) is np.vectorize and not (value.excluded or value.signature):
        return Partial(_make_and_call, (np.vectorize, (value.pyfunc, value.otypes)))
    if type(value) is functools.partial:
        return Partial(value.func, value.args, value.keywords)
    if isinstance(value, GenericAlias | _TYPING_ALIAS) and isinstance(value.__origin__, type):
        return Partial(value.__origin__)
    if isinstance(value, MethodType):
        return Partial(value.__func__, (value.__self__,))
    if isinstance(value, functools._lru_cache_wrapper):
        return Cached(value.__wrapped__)
    if isinstance(value, operator.itemgetter | operator.attrgetter):
        return Partial(_make_and_call, value.__reduce__()[:2])  # type: ignore[arg-type]
    return None


def _make_and_call(kind: Callable[..., Any], args: tuple[object, ...], *values: object) -> object:
    return kind(*args)(*values)
