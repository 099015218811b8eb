"""The functions of `scipy.stats` that sum up a sample."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar
from batchsim.compiler.lib.registry import overload


def _floats(a: ArrayLike) -> np.ndarray:
    if not isinstance(a, list | tuple | deque | np.ndarray):
        raise Unsupported("compiled code can give scipy.stats only an array, or a list of numbers")
    return np.asarray(a) * 1.0


def _shares(weights: np.ndarray, axis: int | None) -> np.ndarray:
    return weights / np.sum(weights, axis, keepdims=True)


@overload(stats.entropy)
def _entropy(
    pk: ArrayLike, qk: ArrayLike | None = None, base: Any = None, axis: int | None = 0
) -> ArrayOrScalar:
    if base is not None and base <= 0:
        raise ValueError("base must be a positive number or None")
    if qk is None:
        terms = special.entr(_shares(_floats(pk), axis))
    else:
        p, q = np.broadcast_arrays(_floats(pk), _floats(qk))
        terms = special.rel_entr(_shares(p, axis), _shares(q, axis))
    return np.sum(terms, axis) / (1.0 if base is None else float(np.log(base)))


def _scores(a: ArrayLike, axis: int | None, ddof: int) -> np.ndarray:
    """NaN where the sample's spread is no more than its rounding."""
    sample = _floats(a)
    mean, spread = sample.mean(axis, keepdims=True), sample.std(axis, ddof=ddof, keepdims=True)
    is_flat = spread <= np.finfo(sample.dtype).eps * abs(mean)
    return np.where(is_flat, np.nan, (sample - mean) / spread)


overload(stats.zscore)(lambda a, axis=0, ddof=0: _scores(a, axis, ddof))
overload(stats.skew)(lambda a, axis=0: np.mean(_scores(a, axis, 0) ** 3, axis))
overload(stats.kurtosis)(
    lambda a, axis=0, fisher=True: np.mean(_scores(a, axis, 0) ** 4, axis) - (3 if fisher else 0)
)
