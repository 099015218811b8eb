"""What lies inside a decorated helper, such as one with `@njit` or `@overload`."""

import functools
import sys
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.typing.templates import builtin_registry
from numba.np.numpy_support import as_dtype
from numba.np.ufunc.dufunc import DUFunc

PARTIAL, ITEMWISE, JITTED, OVERLOADED, INTRINSIC = range(5)
_overloads: dict[int, list[Any]] = {}
_seen = [0]


class Wrapper(NamedTuple):
    kind: int
    function: Any
    args: Any = ()
    """Of a partial, its own. Otherwise the result types, the signatures or the overloads."""
    keywords: Any = None


def unwrapped(value: Any) -> Wrapper | None:
    if isinstance(value, Dispatcher):
        builds = value.overloads.values() if not value._can_compile else ()
        return Wrapper(JITTED, value.py_func, tuple(build.signature for build in builds))
    if isinstance(value, CFunc):
        return Wrapper(JITTED, value._pyfunc, (value._sig,))
    if isinstance(value, DUFunc):
        kinds = [np.dtype(loop[-1]) for loop in value.types] if value._frozen else None
        return Wrapper(ITEMWISE, value._dispatcher.py_func, kinds and kinds[:1])
    if isinstance(value, np.vectorize):
        return Wrapper(ITEMWISE, value.pyfunc, value.otypes)
    if isinstance(value, _Intrinsic):
        return Wrapper(INTRINSIC, value._defn)
    if isinstance(value, functools.partial):
        return Wrapper(PARTIAL, value.func, value.args, value.keywords)
    if isinstance(value, MethodType):
        return Wrapper(PARTIAL, value.__func__, (value.__self__,), {})
    if isinstance(value, functools._lru_cache_wrapper):
        return Wrapper(PARTIAL, value.__wrapped__, (), {})
    for function, kind in builtin_registry.globals[_seen[0] :]:
        found = (getattr(each, "_overload_func", None) for each in getattr(kind, "templates", ()))
        own = [f for f in found if f and not (f.__module__ or "numba.").startswith("numba.")]
        _overloads.setdefault(id(function), []).extend(own)
    _seen[0] = len(builtin_registry.globals)
    choosers = _overloads.get(id(value))
    return Wrapper(OVERLOADED, value, tuple(choosers[::-1])) if choosers else None


def numpy_type(value: Any) -> Any:
    """`np.float32` for `numba.float32`, and so on. Anything else is given back."""
    return as_dtype(value).type if isinstance(value, types.Number | types.Boolean) else value


def typed_container(function: Any) -> type | None:
    """`list` or `dict`, for what makes one of Numba's typed ones."""
    typed, owner = sys.modules.get("numba.typed"), getattr(function, "__self__", function)
    return typed and {id(typed.List): list, id(typed.Dict): dict}.get(id(owner))  # type: ignore[return-value]
