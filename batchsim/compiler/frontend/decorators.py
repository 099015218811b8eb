"""The Python function inside a decorated helper, such as one with `@njit` or `@lru_cache`."""

import functools
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.dufunc import DUFunc


class Partial(NamedTuple):
    """Stands for `function(*args, ..., **keywords)`."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] | None = None


class Itemwise(NamedTuple):
    """Stands for `function` of each item of its arguments."""

    function: Callable[..., Any]
    result_types: Any
    """A sequence that starts with the result's dtype, unless that is left to the function."""


def unwrapped(value: object) -> Partial | Itemwise | None:
    if isinstance(value, Dispatcher):
        return Partial(value.py_func)
    if isinstance(value, CFunc):
        return Partial(value._pyfunc)
    if isinstance(value, DUFunc):
        return Itemwise(value._dispatcher.py_func, None)
    if isinstance(value, np.vectorize):
        return Itemwise(value.pyfunc, value.otypes)
    if isinstance(value, functools.partial):
        return Partial(value.func, value.args, value.keywords)
    if isinstance(value, MethodType):
        return Partial(value.__func__, (value.__self__,))
    if isinstance(value, functools._lru_cache_wrapper):
        return Partial(value.__wrapped__)
    return None
