"""Compile options, in one place.

There is no fast-math: it would let a vector loop round differently from its scalar remainder, and
hide NaN from the checks. Division by zero gives inf or NaN, since raising keeps a loop scalar.
"""

from collections.abc import Callable
from typing import Any

import numba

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


def inlined(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function that only compiled code calls. Calling it from Python is an error."""
    if function is None:
        return lambda function: inlined(function, **options)
    inner = {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(**{**_OPTIONS, **inner, **options})(function)
