"""One draw from each continuous distribution, by the algorithm and in the order that NumPy uses.

Each takes a stream's state as `words`, and parameters that have passed their checks. Where C gives
an infinity, these must not raise as Python would.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.lib.random import ziggurat
from batchsim.compiler.lib.random.bits import next_word, unit

# With both shapes below this, a beta variable is 0 or 1 to within rounding.
_TINY_SHAPE = 3e-103
_LARGEST_EXPONENT = math.log(sys.float_info.max)

Draw = Callable[[], Any]


def exp(x: float) -> float:
    """Infinity where `math.exp` would raise."""
    return math.inf if x > _LARGEST_EXPONENT else math.exp(x)


def uniform(words: np.ndarray, low: float, width: float) -> float:
    return low + width * unit(words)


def standard_normal(words: np.ndarray) -> float:
    """Marsaglia and Tsang's ziggurat."""
    accepted, widths, densities = ziggurat.NORMAL
    while True:
        word = next_word(words)
        layer, signed = int(word & np.uint64(0xFF)), int(word >> np.uint64(8))
        size = signed >> 1 & (2**52 - 1)
        x = size * float(widths[layer])
        x = -x if signed & 1 else x
        if size < int(accepted[layer]):
            return x
        if layer == 0:
            tail = _normal_tail(words)
            return -tail if size >> 8 & 1 else tail
        if _in_wedge(words, densities, layer, -0.5 * x * x):
            return x


def _normal_tail(words: np.ndarray) -> float:
    while True:
        x = -ziggurat.NORMAL_TAIL_INVERSE * math.log1p(-unit(words))
        y = -math.log1p(-unit(words))
        if y + y > x * x:
            return ziggurat.NORMAL_TAIL + x


def _in_wedge(words: np.ndarray, densities: np.ndarray, layer: int, log_density: float) -> bool:
    """Whether a random height within a layer of the ziggurat lies under the density."""
    height = (densities[layer - 1] - densities[layer]) * unit(words) + densities[layer]
    return height < math.exp(log_density)


def standard_exponential(words: np.ndarray) -> float:
    accepted, widths, densities = ziggurat.EXPONENTIAL
    while True:
        bits = int(next_word(words) >> np.uint64(3))
        layer, size = bits & 0xFF, bits >> 8
        x = size * float(widths[layer])
        if size < int(accepted[layer]):
            return x
        if layer == 0:
            return ziggurat.EXPONENTIAL_TAIL - math.log1p(-unit(words))
        if _in_wedge(words, densities, layer, -x):
            return x


def exponential(words: np.ndarray, scale: float) -> float:
    return scale * standard_exponential(words)


def standard_gamma(words: np.ndarray, shape: float) -> float:
    return gamma_from(
        lambda: unit(words),
        lambda: standard_exponential(words),
        lambda: standard_normal(words),
        shape,
    )


def gamma_from(uniform: Draw, exponential: Draw, normal: Draw, shape: Any) -> Any:
    """A standard gamma variable, in the precision that `shape` and the three draws share."""
    if shape == 1.0:
        return exponential()
    if shape == 0.0:
        return shape
    if shape < 1.0:
        return _small_gamma(uniform, exponential, shape)
    return _large_gamma(uniform, normal, shape)


def _large_gamma(uniform: Draw, normal: Draw, shape: Any) -> Any:
    """Marsaglia and Tsang's cubed normal."""
    real, d = type(shape), shape - 1.0 / 3.0
    c = 1.0 / real(math.sqrt(9 * d))
    while True:
        x = normal()
        root = 1.0 + c * x
        if not root <= 0.0:  # A shape of NaN must get through.
            v, u = root * root * root, uniform()
            if u < 1.0 - 0.0331 * (x * x) * (x * x):
                return d * v
            if u == 0.0 or real(math.log(u)) < 0.5 * x * x + d * (1.0 - v + real(math.log(v))):
                return d * v


def _small_gamma(uniform: Draw, exponential: Draw, shape: Any) -> Any:
    real = type(shape)
    while True:
        u, room = uniform(), exponential()
        if u > 1.0 - shape:
            excess = -real(math.log((1 - u) / shape))
            u, room = 1.0 - shape + shape * excess, room + excess
        x = real(math.pow(u, 1.0 / shape))
        if x <= room:
            return x


def gamma(words: np.ndarray, shape: float, scale: float) -> float:
    return scale * standard_gamma(words, shape)


def beta(words: np.ndarray, a: float, b: float) -> float:
    if a < _TINY_SHAPE and b < _TINY_SHAPE:
        return float((a + b) * unit(words) < a)
    if a <= 1.0 and b <= 1.0:
        return _small_beta(words, a, b)
    first = standard_gamma(words, a)
    return first / (first + standard_gamma(words, b))


def _small_beta(words: np.ndarray, a: float, b: float) -> float:
    """Jöhnk's method, in logarithms where a power underflows."""
    while True:
        u, v = unit(words), unit(words)
        x, y = math.pow(u, 1.0 / a), math.pow(v, 1.0 / b)
        if x + y <= 1.0 and u + v > 0.0:
            if x > 0.0 and y > 0.0:
                return x / (x + y)
            gap = math.log(u) / a - math.log(v) / b
            return math.exp(min(gap, 0.0) - math.log1p(math.exp(-abs(gap))))


def chisquare(words: np.ndarray, df: float) -> float:
    return 2.0 * standard_gamma(words, df / 2.0)


def standard_t(words: np.ndarray, df: float) -> float:
    normal = standard_normal(words)
    top, bottom = math.sqrt(df / 2) * normal, math.sqrt(standard_gamma(words, df / 2))
    return top / bottom if bottom else top * math.inf


def standard_cauchy(words: np.ndarray) -> float:
    return standard_normal(words) / standard_normal(words)


def pareto(words: np.ndarray, a: float) -> float:
    exponent = standard_exponential(words) / a
    return math.inf if exponent > _LARGEST_EXPONENT else math.expm1(exponent)


def weibull(words: np.ndarray, a: float) -> float:
    if a == 0.0:
        return 0.0
    x = standard_exponential(words)
    overflows = a < 0.01 and x > 1.0 and math.log(x) / a > _LARGEST_EXPONENT
    return math.inf if overflows else math.pow(x, 1.0 / a)


def rayleigh(words: np.ndarray, scale: float) -> float:
    return scale * math.sqrt(2.0 * standard_exponential(words))


def _above_zero(words: np.ndarray) -> float:
    while True:
        u = unit(words)
        if u > 0.0:
            return u


def laplace(words: np.ndarray, loc: float, scale: float) -> float:
    u = _above_zero(words)
    return loc - scale * math.log(2.0 - u - u) if u >= 0.5 else loc + scale * math.log(u + u)


def logistic(words: np.ndarray, loc: float, scale: float) -> float:
    u = _above_zero(words)
    return loc + scale * math.log(u / (1.0 - u))


def gumbel(words: np.ndarray, loc: float, scale: float) -> float:
    return loc - scale * math.log(-math.log(1.0 - _above_zero(words)))


def triangular(words: np.ndarray, left: float, mode: float, right: float) -> float:
    base, u = right - left, unit(words)
    if u <= (mode - left) / base:
        return left + math.sqrt(u * ((mode - left) * base))
    return right - math.sqrt((1.0 - u) * ((right - mode) * base))


def dirichlet(words: np.ndarray, alpha: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, which starts as zeros."""
    if not len(alpha):
        return
    if alpha.max() < 0.1:  # Gammas could all underflow to zero.
        _break_stick(words, alpha, out)
        return
    total = 0.0
    for i in range(len(alpha)):
        out[i] = standard_gamma(words, float(alpha[i]))
        total += float(out[i])
    out *= 1.0 / total if total else math.inf


def _break_stick(words: np.ndarray, alpha: np.ndarray, out: np.ndarray) -> None:
    """A Dirichlet draw by stick-breaking: each item takes a beta share of what is left."""
    from_here = np.cumsum(alpha[::-1])[::-1]
    left = 1.0 if from_here[0] > 0 else 0.0
    for i in range(len(alpha) - 1):
        if from_here[i] > 0:
            # A weight of zero draws as the smallest positive one does.
            share = beta(words, max(float(alpha[i]), 5e-324), max(float(from_here[i + 1]), 5e-324))
            out[i] = left * share
            left *= 1.0 - share
    out[-1] = left
