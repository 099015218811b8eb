"""Functions of a float's exponent and spacing."""

import math
from typing import Any

import numpy as np

from batchsim.compiler.lib.numpy.elementwise import itemwise


@itemwise(np.ldexp)
def _ldexp(x: np.floating, n: np.integer) -> float:
    return math.ldexp(float(x), int(n))  # Outside a user's code, it overflows without raising.


@itemwise(np.spacing)
def _spacing(x: np.floating) -> Any:
    away = np.where(x < 0, -np.inf, np.inf).astype(x.dtype)
    return np.nextafter(x, away) - x


@itemwise(np.logaddexp2)
def _logaddexp2(a: Any, b: Any) -> Any:
    if a == b:
        return a + 1
    return np.maximum(a, b) + np.log1p(np.exp2(-abs(a - b))) * math.log2(math.e)
