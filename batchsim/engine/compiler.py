"""Compile options, in one place.

There is no fast-math: it would let a vector loop round differently from its scalar remainder, and
hide NaN from the checks. Division by zero gives inf or NaN, since raising keeps a loop scalar.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.registry import CPUDispatcher

from batchsim.engine.cache import CodeCache

_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function that Python calls: lazily, without the GIL, and cached on disk."""
    if function is None:
        return lambda function: kernel(function, **options)
    dispatcher = numba.njit(**{**_OPTIONS, "nogil": True, **options})(function)
    if dispatcher is not function:  # NUMBA_DISABLE_JIT hands the function back.
        dispatcher._cache = CodeCache(dispatcher)
    return dispatcher


class _Inlined(CPUDispatcher):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)


def inlined(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function into each kernel that calls it. From Python it runs as plain Python."""
    if function is None:
        return lambda function: inlined(function, **options)
    inner = {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}
    return _Inlined(function, targetoptions={**_OPTIONS, **inner, **options})
