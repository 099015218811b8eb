"""Complex arithmetic on pairs of real parts, which are NumPy's floats or arrays of one dtype.

Nothing here raises or branches on a value: as in NumPy, a result may be infinite or NaN.
"""

from typing import Any

import numpy as np

Pair = tuple[Any, Any]


def _either(condition: Any, z: Pair, w: Pair) -> Pair:
    chosen: Pair = np.where(condition, z[0], w[0]), np.where(condition, z[1], w[1])
    return chosen[0][()], chosen[1][()]


def times(x: Any, y: Any) -> Any:
    """A product in which a zero wins over an infinity and over NaN."""
    x, y = _either(
        x == 0, (x, np.copysign(1.0, y)), _either(y == 0, (np.copysign(1.0, x), y), (x, y))
    )
    return x * y


def add(z: Pair, w: Pair) -> Pair:
    return z[0] + w[0], z[1] + w[1]


def subtract(z: Pair, w: Pair) -> Pair:
    return z[0] - w[0], z[1] - w[1]


def multiply(z: Pair, w: Pair) -> Pair:
    (a, b), (c, d) = z, w
    return a * c - b * d, a * d + b * c


def divide(z: Pair, w: Pair) -> Pair:
    """Smith's method, which forms no square that could overflow."""
    (a, b), (c, d) = z, w
    is_wide = np.abs(c) >= np.abs(d)
    large, small = _either(is_wide, (c, d), (d, c))
    ratio = small / large
    size = large + small * ratio
    top = _either(is_wide, (a + b * ratio, b - a * ratio), (a * ratio + b, b * ratio - a))
    return _either(is_zero(w), (a / np.abs(c), b / np.abs(c)), (top[0] / size, top[1] / size))


def is_zero(z: Pair) -> Any:
    return (z[0] == 0) & (z[1] == 0)


def exp(z: Pair) -> Pair:
    size, b = np.exp(z[0]), z[1]
    is_unbounded = np.isinf(z[0]) & ~np.isfinite(b)
    return np.where(is_unbounded, size, size * np.cos(b))[()], times(size, np.sin(b))


def log(z: Pair) -> Pair:
    return np.log(np.hypot(*z)), np.arctan2(z[1], z[0])


def sqrt(z: Pair) -> Pair:
    a, b = z
    large = np.sqrt(np.hypot(a, b) / 2 + np.abs(a) / 2)
    small = np.where(large == 0, large, np.abs(b) / (2 * large))[()]
    real, imag = _either(
        np.isinf(b), (np.abs(b), b), _either(a < 0, (small, large), (large, small))
    )
    return _either(
        np.isinf(a) & np.isnan(b), _either(a < 0, (b, -a), z), (real, np.copysign(imag, b))
    )


def sin(z: Pair) -> Pair:
    a, b = z
    imag = np.where(np.isinf(b) & ~np.isfinite(a), np.inf, times(np.cos(a), np.sinh(b)))
    return times(np.sin(a), np.cosh(b)), imag[()]


def cos(z: Pair) -> Pair:
    a, b = z
    real = np.where(np.isinf(b) & ~np.isfinite(a), np.inf, np.cos(a) * np.cosh(b))
    return real[()], -times(np.sin(a), np.sinh(b))


def power(z: Pair, w: Pair) -> Pair:
    """Any number to the power 0 is 1. Zero to another is 0 if its real part is positive."""
    zero = np.zeros_like(z[0])[()]
    of_zero = _either(w[0] > 0, (zero, zero), (zero + np.nan, zero + np.nan))
    return _either(
        is_zero(w), (zero + 1, zero), _either(is_zero(z), of_zero, exp(multiply(log(z), w)))
    )


def whole_power(z: Pair, n: int) -> Pair:
    """By squaring, which keeps `1j ** 2` exact."""
    one = np.ones_like(z[0])[()], np.zeros_like(z[0])[()]
    result, base, left, is_first = one, z, abs(n), True
    while left:
        if left & 1:
            result, is_first = (+base[0], +base[1]) if is_first else multiply(result, base), False
        base, left = multiply(base, base), left >> 1
    if n >= 0:
        return result
    return _either(is_zero(z), (one[0] + np.nan, one[0] + np.nan), divide(one, result))
