"""The common functions of `scipy.special`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Axis
from batchsim.compiler.lib.numpy.ufuncs import itemwise
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import maths
from batchsim.compiler.values.numbers import FLOAT

_ROOT_OF_HALF, _ROOT_OF_TAU = math.sqrt(0.5), math.sqrt(math.tau)


@intrinsic()
def _from_c(name: str, x: Any) -> Any:
    """One of the C library's functions, which unlike `math`'s raise nothing."""
    return maths.evaluate(name, FLOAT, x)


def _ndtr(x: Any) -> Any:
    return 0.5 * _from_c("erfc", -_ROOT_OF_HALF * np.float64(x))


def _ndtri(p: Any) -> Any:
    """Abramowitz and Stegun's estimate 26.2.23, made exact by Halley's method."""
    tail = min(np.float64(p), 1 - np.float64(p))
    if not tail > 0:
        return np.float64(np.copysign(np.inf, p - 0.5) if tail == 0 else np.nan)
    t = np.sqrt(-2 * np.log(tail))
    above = 2.515517 + t * (0.802853 + t * 0.010328)
    x = above / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t
    for _ in range(2):
        # Near the middle, the difference from a half is the more exact.
        middle = 0.5 * _from_c("erf", _ROOT_OF_HALF * x) - (tail - 0.5)
        ratio = (middle if tail > 0.25 else _ndtr(x) - tail) * _ROOT_OF_TAU / np.exp(-x * x / 2)
        x -= ratio / (1 + x * ratio / 2)
    return np.float64(0) if tail == 0.5 else x if p < 0.5 else -x


def _logit(p: Any) -> Any:
    if p < 0.3 or p > 0.65:
        return np.log(p / (1 - p))
    return np.log1p(2 * p - 1) - np.log1p(1 - 2 * p)  # The quotient would lose digits.


def _relative_entropy(x: Any, y: Any) -> Any:
    if x > 0 and y > 0:
        return x * np.log(x / y)
    return np.nan if x != x or y != y else 0.0 if x == 0 and y >= 0 else np.inf


_ITEMS: dict[str, Callable[..., object]] = {
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "log_expit": lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))),
    "logit": _logit,
    "erf": lambda x: _from_c("erf", x),
    "erfc": lambda x: _from_c("erfc", x),
    "ndtr": _ndtr,
    "ndtri": _ndtri,
    "gamma": lambda x: _from_c("tgamma", x),
    "gammaln": lambda x: x if np.isinf(x) else _from_c("lgamma", x),
    "xlogy": lambda x, y: 0.0 if x == 0 and y == y else x * np.log(y),
    "entr": lambda x: 0.0 if x == 0 else -np.inf if x < 0 else -x * np.log(x),
    "rel_entr": _relative_entropy,
}
for _name, _item in _ITEMS.items():
    if isinstance(_ufunc := getattr(special, _name), np.ufunc):  # Unless SciPy has wrapped it.
        itemwise(_ufunc)(_item)


def _lowered(x: ArrayLike, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """(x less its largest item where that is finite, so that `exp` cannot overflow; that item)"""
    top = np.max(x, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return x - top, top


@overload(special.softmax)
def _softmax(x: ArrayLike, axis: Axis = None) -> ArrayOrScalar:
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


@overload(special.log_softmax)
def _log_softmax(x: ArrayLike, axis: Axis = None) -> ArrayOrScalar:
    lowered, _ = _lowered(x, axis)
    return lowered - np.log(np.sum(np.exp(lowered), axis, keepdims=True))


@overload(special.logsumexp)
def _logsumexp(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> ArrayOrScalar:
    lowered, top = _lowered(np.atleast_1d(a) * 1.0, axis)
    result = np.log(np.sum(np.exp(lowered), axis, keepdims=True)) + top
    return result if keepdims else np.sum(result, axis)
