"""Sequences of numbers: windows, geometric ranges, differences and correlations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.layout import in_open_order
from batchsim.compiler.lib.registry import overload


def _window(M: int, height: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`height` at `M` places from -1 to 1. A window of one item is 1."""
    if not isinstance(M, int | np.integer):
        raise Unsupported("in compiled code, the length of a window must be an integer")
    count = int(M)
    return np.where(count == 1, 1.0, height(np.arange(1 - count, count, 2) / max(count - 1, 1)))


def _bessel(x: ArrayLike) -> np.ndarray:
    """I₀, by its power series."""
    quarter = np.square(x) / 4
    term, total, n = np.ones(np.shape(x)), np.ones(np.shape(x)), 1
    while np.any(term > total * 1e-17):
        term *= quarter / (n * n)
        total += term
        n += 1
    return total + 0 * quarter  # NaN stays NaN.


overload(np.bartlett)(lambda M: _window(M, lambda x: 1 - np.abs(x)))
overload(np.hamming)(lambda M: _window(M, lambda x: 0.54 + 0.46 * np.cos(np.pi * x)))
overload(np.hanning)(lambda M: _window(M, lambda x: 0.5 + 0.5 * np.cos(np.pi * x)))
overload(np.blackman)(
    lambda M: _window(M, lambda x: 0.42 + 0.5 * np.cos(np.pi * x) + 0.08 * np.cos(2 * np.pi * x))
)
overload(np.kaiser)(
    lambda M, beta: _window(
        M, lambda x: _bessel(float(beta) * np.sqrt(1 - x * x)) / _bessel(float(beta))
    )
)


@overload(np.logspace)
def _logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0
) -> np.ndarray:
    if np.ndim(base):
        raise Unsupported("in compiled code, the base of logspace must be one number")
    return np.power(base, np.linspace(start, stop, num, endpoint))


@overload(np.geomspace)
def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> np.ndarray:
    start, stop = np.asarray(start, np.float64), np.asarray(stop, np.float64)
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(start)
    start, stop = start / sign, stop / sign
    result = np.logspace(np.log10(start), np.log10(stop), num, endpoint)
    if num > 0:
        result[0] = start
    if num > 1 and endpoint:
        result[-1] = stop
    return in_open_order(result * sign)


@overload(np.ediff1d)
def _ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> np.ndarray:
    items = np.ravel(ary)
    first, last = [items[:0] if x is None else np.ravel(x) for x in (to_begin, to_end)]
    return np.concatenate((first, items[1:] - items[:-1], last), dtype=items.dtype)


@overload(np.unwrap)
def _unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = math.tau
) -> np.ndarray:
    steps = np.diff(p, axis=axis)
    if (dtype := np.result_type(steps, period)).kind != "f":
        raise Unsupported("in compiled code, unwrap needs floats, or a period that is a float")
    half = period / 2
    wrapped = np.mod(steps + half, period) - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped).astype(wrapped.dtype)
    is_small = np.abs(steps) < (half if discont is None else discont)
    result = np.array(p, dtype)
    turns = np.cumsum(np.where(is_small, 0, wrapped - steps), axis)
    np.moveaxis(result, axis, 0)[1:] += np.moveaxis(turns, axis, 0)
    return result


@overload(np.setxor1d)
def _setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> np.ndarray:
    parts = (np.ravel(ar1), np.ravel(ar2)) if assume_unique else (np.unique(ar1), np.unique(ar2))
    items = np.sort(np.concatenate(parts))
    is_new = np.ones(len(items) + 1, bool)
    is_new[1:-1] = items[1:] != items[:-1]
    return items[is_new[1:] & is_new[:-1]]


def _convolved(a: ArrayLike, v: ArrayLike, mode: str, leans_right: bool) -> np.ndarray:
    """With `leans_right`, "same" drops the odd item at the start, and otherwise at the end."""
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("both arrays must have one axis")
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if short == 0:
        raise ValueError("the arrays cannot be empty")
    if mode not in ("full", "same", "valid"):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    start, size = {
        "full": (0, long + short - 1),
        "same": ((short - 1 + leans_right) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    result = np.zeros(long + short - 1, np.result_type(a, v))
    for shift in range(len(v)):
        result[shift : shift + len(a)] += a * v[shift]
    return result[start:][:size]


@overload(np.convolve)
def _convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> np.ndarray:
    return _convolved(np.atleast_1d(a), np.atleast_1d(v), mode, False)


@overload(np.correlate)
def _correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> np.ndarray:
    return _convolved(a, np.flip(v), mode, np.size(a) < np.size(v))
