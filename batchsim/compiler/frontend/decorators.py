"""The Python function inside a decorated helper, such as one with `@njit` or `@lru_cache`."""

import functools
from collections.abc import Callable, Mapping
from types import MethodType
from typing import NamedTuple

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
    result_types: object
    """As `otypes` in `np.vectorize`. None leaves the result's dtype to the function."""


def unwrapped(value: object) -> Partial | Itemwise | None:
    """What a call of `value` comes to, if it is a wrapper of a known kind."""
    if isinstance(value, Dispatcher):
        return Partial(value.py_func)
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
