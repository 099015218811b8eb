"""The common functions of `scipy.linalg`. Most of them raise for an infinity or a NaN."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.registry import overload

_TERMS = 16  # Of the exponential's series. At a norm of a half, the next is below 1e-19.


def _finite(a: ArrayLike) -> np.ndarray:
    if not np.isfinite(array := np.asarray(a)).all():
        raise ValueError("array must not contain infs or NaNs")
    return array


def _matrix(a: ArrayLike) -> np.ndarray:
    if (array := np.asarray(a)).ndim != 2 or array.dtype.itemsize < 4:
        raise Unsupported("compiled code can give scipy.linalg only one matrix, of 32 bits or more")
    if array.shape[0] != array.shape[1]:
        raise ValueError("expected a square matrix")
    return array


overload(linalg.inv)(lambda a: np.linalg.inv(_finite(_matrix(a))))
overload(linalg.det)(lambda a: np.float64(np.linalg.det(_finite(_matrix(a)))))
overload(linalg.solve)(lambda a, b: np.linalg.solve(_finite(_matrix(a)), _finite(b)))


@overload(linalg.expm)
def _expm(A: ArrayLike) -> Any:
    """The series for a small fraction of the matrix, squared as often as that was halved."""
    given = _matrix(A) * 1.0
    norm, scale, halvings = np.float64(np.abs(given).sum(0).max()), np.float64(1), 0
    while np.isfinite(norm) and norm * scale > 0.5:
        scale, halvings = scale / 2, halvings + 1
    small = given * scale
    rest = small / _TERMS
    for power in range(_TERMS - 1, 0, -1):
        rest = (small + small @ rest) / power
    result = rest + np.eye(len(given))
    for _ in range(halvings):
        result = result @ result
    return result.astype(given.dtype)
