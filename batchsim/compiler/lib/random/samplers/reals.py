"""One draw from each continuous distribution, by the algorithm and in the order that NumPy uses.

Each takes a stream's state as `words`, and parameters that have passed their checks. Where C gives
an infinity, these must not raise as Python would.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.lib.random.bits import is_twister, next_word, unit
from batchsim.compiler.lib.random.outlining import call_seldom, outlined, sampler
from batchsim.compiler.lib.random.samplers import ziggurat
from batchsim.compiler.lib.random.twister import state as twister

# With both shapes below this, a beta variable is 0 or 1 to within rounding.
_TINY_SHAPE = 3e-103
_LARGEST_EXPONENT = math.log(sys.float_info.max)
_HAS_STABLE_WALD = np.lib.NumpyVersion(np.__version__) >= "2.3.4"

Draw = Callable[[], Any]


def exp(x: float) -> float:
    """Infinity where `math.exp` would raise."""
    return math.inf if x > _LARGEST_EXPONENT else math.exp(x)


def uniform(words: np.ndarray, low: float, width: float) -> float:
    return low + width * unit(words)


def divided(a: float, b: float) -> float:
    """An infinity or NaN where `/` would raise."""
    return a / b if b else a * math.copysign(math.inf, b)


def standard_normal(words: np.ndarray) -> float:
    """Marsaglia and Tsang's ziggurat. Its first test accepts all but one draw in eighty."""
    if is_twister(words):
        return _polar_normal(words)
    word = next_word(words)
    x, is_inside = _normal_of(word)
    return x if is_inside else call_seldom(_outer_normal, words, word)


def _normal_of(word: np.uint64) -> tuple[float, bool]:
    """A place within a layer, and whether the density surely covers it."""
    accepted, widths, _ = ziggurat.NORMAL
    layer, signed = int(word & np.uint64(0xFF)), int(word >> np.uint64(8))
    size = signed >> 1 & (2**52 - 1)
    return size * float(widths[layer]) * (1 - 2 * (signed & 1)), size < int(accepted[layer])


def _outer_normal(words: np.ndarray, word: np.uint64) -> float:
    while True:
        (x, is_inside), layer = _normal_of(word), int(word & np.uint64(0xFF))
        if is_inside:
            return x
        if layer == 0:
            tail = _normal_tail(words)
            return -tail if word & np.uint64(2**17) else tail
        if _in_wedge(words, ziggurat.NORMAL[2], layer, -0.5 * x * x):
            return x
        word = next_word(words)


@outlined
def _polar_normal(words: np.ndarray) -> float:
    """Marsaglia's polar method, which gives a pair."""
    if words[twister.HAS_SPARE]:
        return twister.take_spare(words)
    while True:
        x, y = 2.0 * unit(words) - 1.0, 2.0 * unit(words) - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            factor = math.sqrt(-2.0 * math.log(square) / square)
            twister.keep_spare(words, factor * x)
            return factor * y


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
    if is_twister(words):
        return inverted_exponential(words)
    word = next_word(words)
    x, is_inside = _exponential_of(word)
    return x if is_inside else call_seldom(_outer_exponential, words, word)


@outlined
def inverted_exponential(words: np.ndarray) -> float:
    return -math.log(1.0 - unit(words))


def _exponential_of(word: np.uint64) -> tuple[float, bool]:
    accepted, widths, _ = ziggurat.EXPONENTIAL
    bits = int(word >> np.uint64(3))
    layer, size = bits & 0xFF, bits >> 8
    return size * float(widths[layer]), size < int(accepted[layer])


def _outer_exponential(words: np.ndarray, word: np.uint64) -> float:
    while True:
        (x, is_inside), layer = _exponential_of(word), int(word >> np.uint64(3)) & 0xFF
        if is_inside:
            return x
        if layer == 0:
            return ziggurat.EXPONENTIAL_TAIL - math.log1p(-unit(words))
        if _in_wedge(words, ziggurat.EXPONENTIAL[2], layer, -x):
            return x
        word = next_word(words)


def exponential(words: np.ndarray, scale: float) -> float:
    return scale * standard_exponential(words)


@sampler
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


@sampler
def beta(words: np.ndarray, a: float, b: float) -> float:
    if not is_twister(words) and a < _TINY_SHAPE and b < _TINY_SHAPE:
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
            if x + y > 0.0 if is_twister(words) else x > 0.0 and y > 0.0:
                return x / (x + y)
            gap = math.log(u) / a - math.log(v) / b
            return math.exp(min(gap, 0.0) - math.log1p(math.exp(-abs(gap))))


def chisquare(words: np.ndarray, df: float) -> float:
    return 2.0 * standard_gamma(words, df / 2.0)


def standard_t(words: np.ndarray, df: float) -> float:
    normal = standard_normal(words)
    top, bottom = math.sqrt(df / 2) * normal, math.sqrt(standard_gamma(words, df / 2))
    return divided(top, bottom)


def standard_cauchy(words: np.ndarray) -> float:
    return standard_normal(words) / standard_normal(words)


def pareto(words: np.ndarray, a: float) -> float:
    exponent = standard_exponential(words) / a
    if is_twister(words):
        return exp(exponent) - 1
    return math.inf if exponent > _LARGEST_EXPONENT else math.expm1(exponent)


def weibull(words: np.ndarray, a: float) -> float:
    if a == 0.0:
        return 0.0
    x = standard_exponential(words)
    overflows = a < 0.01 and x > 1.0 and math.log(x) / a > _LARGEST_EXPONENT
    return math.inf if overflows else math.pow(x, 1.0 / a)


def rayleigh(words: np.ndarray, scale: float) -> float:
    x = -math.log1p(-unit(words)) if is_twister(words) else standard_exponential(words)
    return scale * math.sqrt(2.0 * x)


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


@sampler
def power(words: np.ndarray, a: float) -> float:
    x = standard_exponential(words)
    return math.pow(1 - math.exp(-x) if is_twister(words) else -math.expm1(-x), 1.0 / a)


@sampler
def wald(words: np.ndarray, mean: float, scale: float) -> float:
    """Michael, Schucany and Haas's choice between two roots."""
    normal = standard_normal(words)
    y = mean * normal * normal
    if is_twister(words) or not _HAS_STABLE_WALD:
        x = mean + mean / (2 * scale) * (y - math.sqrt(4 * scale * y + y * y))
    else:
        x = mean * (1 - 2 / (1 + math.sqrt(1 + divided(4 * scale, y))))
    return x if unit(words) <= divided(mean, mean + x) else divided(mean * mean, x)


@sampler
def vonmises(words: np.ndarray, mu: float, kappa: float) -> float:
    """Best and Fisher's rejection from a wrapped Cauchy distribution."""
    if math.isnan(kappa):
        return kappa
    if kappa < 1e-8:
        return math.pi * (2 * unit(words) - 1)
    if not is_twister(words) and kappa > 1e6:
        angle = mu + math.sqrt(1.0 / kappa) * standard_normal(words)
        angle += math.tau if angle < -math.pi else 0.0
        return angle - math.tau if angle > math.pi else angle
    r = 1 + math.sqrt(1 + 4 * kappa * kappa)
    rho = (r - math.sqrt(2 * r)) / (2 * kappa)
    s = 1.0 / kappa + kappa if kappa < 1e-5 else (1 + rho * rho) / (2 * rho)
    while True:
        z = math.cos(math.pi * unit(words))
        cosine = (1 + s * z) / (s + z)
        y, v = kappa * (s - cosine), unit(words)
        if y * (2 - y) >= v or (y > 0 and math.log(y / v) + 1 - y >= 0):
            break
    angle = mu + (-math.acos(cosine) if unit(words) < 0.5 else math.acos(cosine))
    turned = (abs(angle) + math.pi) % math.tau - math.pi
    return -turned if angle < 0 else turned


def dirichlet(words: np.ndarray, alpha: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, which starts as zeros."""
    if not len(alpha):
        return
    if not is_twister(words) and alpha.max() < 0.1:  # Gammas could all underflow to zero.
        _break_stick(words, alpha, out)
        return
    total = 0.0
    for i in range(len(alpha)):
        out[i] = standard_gamma(words, float(alpha[i]))
        total += float(out[i])
    out *= divided(1.0, total)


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
