"""Functions as compiled rules get them, where Numba's are missing, or slow on plain numbers."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from batchsim.jit import vector_math

_OPTIONS = {"forceinline": True, "error_model": "numpy"}


def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    return np.clip(a, a_min, a_max)


@overload(clip, jit_options=_OPTIONS, strict=False)
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    if a_min == types.none:
        return lambda a, a_min, a_max: np.minimum(a, a_max)
    if a_max == types.none:
        return lambda a, a_min, a_max: np.maximum(a, a_min)
    return lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)


def where(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)


@overload(where, jit_options=_OPTIONS, strict=False)
def _where(condition: Any, x: Any, y: Any) -> Any:
    if all(isinstance(kind, types.Number | types.Boolean) for kind in (condition, x, y)):
        return lambda condition, x, y: x if condition else y
    return where


def _vectorising(ufunc: Any, fast: Any) -> Any:
    def stand_in(x: Any) -> Any:
        return ufunc(x)

    @overload(stand_in, jit_options=_OPTIONS, strict=False)
    def choose(x: Any) -> Any:
        return (lambda x: fast(x)) if isinstance(x, types.Float) else stand_in

    stand_in.__name__ = stand_in.__qualname__ = ufunc.__name__
    return stand_in


@register_jitable(**_OPTIONS)
def _any(values: Any) -> bool:
    for value in values:  # noqa: SIM110 (This is what Numba lacks.)
        if value:
            return True
    return False


@register_jitable(**_OPTIONS)
def _all(values: Any) -> bool:
    for value in values:  # noqa: SIM110
        if not value:
            return False
    return True


BUILTINS = {"any": _any, "all": _all}
ALWAYS = {"clip": clip, "where": where}
INEXACT = {
    "sin": _vectorising(np.sin, vector_math.sin),
    "cos": _vectorising(np.cos, vector_math.cos),
}
