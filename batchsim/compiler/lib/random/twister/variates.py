"""The samplers that Python's `random` has of its own, each drawing in the order that it does."""

import math
from collections.abc import Callable

import numpy as np

from batchsim.compiler.lib.random.outlining import outlined
from batchsim.compiler.lib.random.samplers.choosing import slot
from batchsim.compiler.lib.random.samplers.reals import inverted_exponential
from batchsim.compiler.lib.random.twister import state
from batchsim.compiler.lib.random.twister.state import unit

_RATIO_WIDTH = 4 * math.exp(-0.5) / math.sqrt(2.0)


def _bits(words: np.ndarray, count: int) -> np.uint64:
    """From 1 to 64 of them. Each word gives its top bits, and the first word is the lower."""
    first = state.next_32(words)
    if count <= 32:
        return np.uint64(first >> (32 - count))
    return np.uint64(state.half_word(words) >> (64 - count)) << np.uint64(32) | np.uint64(first)


@outlined
def bits(words: np.ndarray, count: int) -> int:
    return int(_bits(words, count).astype(np.int64)) if count else 0


@outlined
def below(words: np.ndarray, count: np.uint64) -> int:
    width = 1
    for step in (32, 16, 8, 4, 2, 1):
        width += step * int(count >> np.uint64(width + step - 1) != 0)
    while True:
        drawn = _bits(words, width)
        if drawn < count:
            return int(drawn.astype(np.int64))


def distinct(below: Callable[[int], int], population: int, out: np.ndarray) -> None:
    """Fill `out` with different indices. The method depends on how much room a set would take."""
    count, table = len(out), 0
    if count > 5:
        table = 4
        while table < 3 * count:
            table *= 4
    if population <= 21 + table:
        pool = np.arange(population)
        for i in range(count):
            j = below(population - i)
            out[i], pool[j] = pool[j], pool[population - i - 1]
        return
    taken, found = np.full(2 * count, -1), 0
    while found < count:
        index = below(population)
        place = slot(taken, index)
        if taken[place] != index:
            taken[place] = out[found] = index
            found += 1


@outlined
def paired_normal(words: np.ndarray) -> float:
    """The Box-Muller transform."""
    if words[state.HAS_SPARE]:
        return state.take_spare(words)
    angle = unit(words) * math.tau
    radius = math.sqrt(2.0 * inverted_exponential(words))
    state.keep_spare(words, math.sin(angle) * radius)
    return math.cos(angle) * radius


@outlined
def ratio_normal(words: np.ndarray) -> float:
    """Kinderman and Monahan's ratio of uniforms."""
    while True:
        u, v = unit(words), 1.0 - unit(words)
        x = _RATIO_WIDTH * (u - 0.5) / v
        if x * x / 4.0 <= -math.log(v):
            return x


@outlined
def vonmises(words: np.ndarray, mu: float, kappa: float) -> float:
    """Fisher's form of the rejection from a wrapped Cauchy distribution."""
    if kappa <= 1e-6:
        return math.tau * unit(words)
    half = 0.5 / kappa
    r = half + math.sqrt(1.0 + half * half)
    while True:
        z = math.cos(math.pi * unit(words))
        d, u = z / (r + z), unit(words)
        if u < 1.0 - d * d or u <= (1.0 - d) * math.exp(d):
            break
    angle = math.acos((1.0 / r + z) / (1.0 + 1.0 / r * z))
    return (mu + angle if unit(words) > 0.5 else mu - angle) % math.tau


@outlined
def gamma(words: np.ndarray, shape: float) -> float:
    if shape == 1.0:
        return inverted_exponential(words)
    return _large_gamma(words, shape) if shape > 1.0 else _small_gamma(words, shape)


def _large_gamma(words: np.ndarray, shape: float) -> float:
    """Cheng's rejection from a log-logistic distribution."""
    root = math.sqrt(2.0 * shape - 1.0)
    while True:
        u = unit(words)
        if 1e-7 < u < 0.9999999:
            height, v = u * u * (1.0 - unit(words)), math.log(u / (1.0 - u)) / root
            x = shape * math.exp(v)
            bound = shape - math.log(4.0) + (shape + root) * v - x
            if bound + (1.0 + math.log(4.5)) - 4.5 * height >= 0.0 or bound >= math.log(height):
                return x


def _small_gamma(words: np.ndarray, shape: float) -> float:
    """Ahrens and Dieter's GS."""
    whole = (math.e + shape) / math.e
    while True:
        p, u = whole * unit(words), unit(words)
        x = math.pow(p, 1.0 / shape) if p <= 1.0 else -math.log((whole - p) / shape)
        if u <= (math.exp(-x) if p <= 1.0 else math.pow(x, shape - 1.0)):
            return x


@outlined
def binomial(words: np.ndarray, n: int, p: float) -> int:
    if p == 0.0 or p == 1.0:
        return n if p else 0
    if n == 1:
        return int(unit(words) < p)
    rarer = min(p, 1.0 - p)
    count = _by_gaps(words, n, rarer) if n * rarer < 10.0 else _by_rejection(words, n, rarer)
    return count if p <= 0.5 else n - count


def _by_gaps(words: np.ndarray, n: int, p: float) -> int:
    """Devroye's: add up the geometric gaps between successes."""
    rate, count, trials = math.log2(1.0 - p), 0, 0.0
    while rate:
        if u := unit(words):
            trials += math.log2(u) / rate // 1 + 1
            if trials > n:
                break
            count += 1
    return count


def _by_rejection(words: np.ndarray, n: int, p: float) -> int:
    """Hörmann's transformed rejection with a squeeze, BTRS."""
    spread = math.sqrt(n * p * (1.0 - p))
    b = 1.15 + 2.53 * spread
    a, mode = -0.0873 + 0.0248 * b + 0.01 * p, math.floor((n + 1) * p)
    while True:
        u = unit(words) - 0.5
        margin = 0.5 - abs(u)
        x = (2.0 * a / margin + b) * u + (n * p + 0.5)
        if 0.0 <= x < n + 1:
            k, v = math.floor(x), unit(words)
            if margin >= 0.07 and v <= 0.92 - 4.2 / b:
                return k
            v *= (2.83 + 5.1 / b) * spread / (a / (margin * margin) + b)
            bound = math.lgamma(mode + 1) + math.lgamma(n - mode + 1)
            bound = bound - math.lgamma(k + 1) - math.lgamma(n - k + 1)
            if math.log(v) <= bound + (k - mode) * math.log(p / (1.0 - p)):
                return k
