"""One draw from each distribution of counts, by the algorithm and in the order that NumPy uses."""

import math

import numpy as np

from batchsim.compiler.lib.random.bits import is_twister, unit
from batchsim.compiler.lib.random.outlining import sampler
from batchsim.compiler.lib.random.samplers.reals import (
    chisquare,
    divided,
    gamma,
    standard_exponential,
    standard_normal,
)

_LARGEST = 2**63 - 1
_LARGEST_LONG = int(np.iinfo("long").max)
# The coefficients of Stirling's series for log Γ, highest power first.
_STIRLING = (
    -1.39243221690590,
    1.796443723688307e-01,
    -2.955065359477124e-02,
    6.410256410256410e-03,
    -1.917526917526918e-03,
    8.417508417508418e-04,
    -5.952380952380952e-04,
    7.936507936507937e-04,
    -2.777777777777778e-03,
    8.333333333333333e-02,
)
# NumPy 2.5 corrected a constant and two signs in BTPE's last test, but not for RandomState.
_CORRECTED = np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0"
_SKIPS_LARGE_ZIPFS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


def poisson(words: np.ndarray, lam: float) -> int:
    """For a small rate it is short, and gains from being vectorised."""
    if lam >= 10:
        return _large_poisson(words, lam)
    count = 0
    if lam != 0:
        floor, product = math.exp(-lam), unit(words)
        while product > floor:
            count += 1
            product *= unit(words)
    return count


@sampler
def _large_poisson(words: np.ndarray, lam: float) -> int:
    """Hörmann's transformed rejection with a squeeze, PTRS."""
    b = 0.931 + 2.53 * math.sqrt(lam)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = unit(words) - 0.5, unit(words)
        margin = 0.5 - abs(u)
        x = (2 * a / margin + b) * u + lam + 0.43
        k = math.floor(x) if 0.0 <= x < 2.0**63 else -1
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return k
        if k >= 0 and (margin >= 0.013 or v <= margin):
            height = math.log(v) + math.log(1.1239 + 1.1328 / (b - 3.4))
            height -= math.log(a / (margin * margin) + b)
            if height <= -lam + k * math.log(lam) - log_factorial(k):
                return k


def log_factorial(k: int) -> float:
    """log(k!), rounded exactly as in NumPy: at large rates the rounding decides some draws."""
    x = float(max(k + 1, 7))
    series = 0.0
    for coefficient in _STIRLING:
        series = series * ((1.0 / x) * (1.0 / x)) + coefficient
    result = series / x + 0.5 * math.log(math.tau) + (x - 0.5) * math.log(x) - x
    for factor in range(6, k, -1):
        result -= math.log(factor)
    return result


@sampler
def binomial(words: np.ndarray, n: int, p: float) -> int:
    """RandomState takes a draw even where the result is certain."""
    if not is_twister(words) and (n == 0 or p == 0.0):
        return 0
    rarer = p if p <= 0.5 else 1.0 - p
    count = (
        _small_binomial(words, n, rarer) if rarer * n <= 30.0 else _large_binomial(words, n, rarer)
    )
    return count if p <= 0.5 else n - count


def _small_binomial(words: np.ndarray, n: int, p: float) -> int:
    """By inversion, which starts again if rounding carries it far into the tail."""
    q = 1.0 - p
    none = math.exp(n * (math.log(q) if is_twister(words) else math.log1p(-p)))
    bound = min(float(n), n * p + 10.0 * math.sqrt(n * p * q + 1))
    count, chance, u = 0, none, unit(words)
    while u > chance:
        count += 1
        if count > bound:
            count, chance, u = 0, none, unit(words)
        else:
            u -= chance
            chance = (n - count + 1) * p * chance / (count * q)
    return count


def _large_binomial(words: np.ndarray, n: int, p: float) -> int:
    """Kachitvichyanukul and Schmeiser's BTPE: a triangle, parallelograms and exponential tails."""
    q, peak = 1.0 - p, n * p + p
    mode = math.floor(peak)
    triangle = math.floor(2.195 * math.sqrt(n * p * q) - 4.6 * q) + 0.5
    middle = mode + 0.5
    left, right = middle - triangle, middle + triangle
    c = 0.134 + 20.5 / (15.3 + mode)
    left_rate = _tail_rate((peak - left) / (peak - left * p))
    right_rate = _tail_rate((right - peak) / (right * q))
    body = triangle * (1.0 + 2.0 * c)
    with_left = body + c / left_rate
    whole = with_left + c / right_rate
    is_corrected = _CORRECTED and not is_twister(words)
    while True:
        u, v = unit(words) * whole, unit(words)
        if u <= triangle:
            return math.floor(middle - triangle * v + u)
        if u <= body:
            x = left + (u - triangle) / c
            v = v * c + 1.0 - abs(mode - x + 0.5) / triangle
        elif u <= with_left:
            x = left + math.log(v) / left_rate
            v = v * (u - body) * left_rate
        else:
            x = right - math.log(v) / right_rate
            v = v * (u - with_left) * right_rate
        count = math.floor(x)
        if v <= 1.0 and 0 <= count <= n and _under_binomial(v, count, mode, n, p, is_corrected):
            return count


def _tail_rate(a: float) -> float:
    return a * (1.0 + a / 2.0)


def _under_binomial(v: float, count: int, mode: int, n: int, p: float, is_corrected: bool) -> bool:
    """Whether `v` is at most the chance of `count` over that of the mode."""
    q, k = 1.0 - p, abs(count - mode)
    variance = n * p * q
    if k <= 20 or k >= variance / 2.0 - 1:
        odds, ratio = p / q, 1.0
        for i in range(min(mode, count) + 1, max(mode, count) + 1):
            factor = odds * (n + 1.0) / i - odds
            ratio = ratio * factor if mode < count else ratio / factor
        return v <= ratio
    height, normal = math.log(v), -float(k) * k / (2 * variance)
    doubt = (k / variance) * ((k * (k / 3.0 + 0.625) + 1 / 6) / variance + 0.5)
    if abs(height - normal) > doubt:
        return height < normal
    x, f, z, w = count + 1.0, mode + 1.0, n + 1.0 - mode, n - count + 1.0
    bound = (mode + 0.5) * math.log(f / x) + (n - mode + 0.5) * math.log(z / w)
    bound += (count - mode) * math.log(w * p / (x * q))
    leading, sign = (13860.0, -1.0) if is_corrected else (13680.0, 1.0)
    bound = bound + _correction(f, leading) + _correction(z, leading)
    return height <= bound + sign * _correction(x, leading) + sign * _correction(w, leading)


def _correction(x: float, leading: float) -> float:
    """The correction to Stirling's formula for a log factorial."""
    x2 = x * x
    return (leading - (462.0 - (132.0 - (99.0 - 140.0 / x2) / x2) / x2) / x2) / x / 166320.0


@sampler
def geometric(words: np.ndarray, p: float) -> int:
    if p < 1 / 3:
        if is_twister(words):
            trials = math.log1p(-unit(words)) / math.log(1 - p)
        else:
            trials = -standard_exponential(words) / math.log1p(-p)
        return _LARGEST if trials >= 2.0**63 else math.ceil(trials)
    count, chance, total, u = 1, p, p, unit(words)
    while u > total:
        chance *= 1.0 - p
        total += chance
        count += 1
    return count


def negative_binomial(words: np.ndarray, n: float, p: float) -> int:
    return poisson(words, gamma(words, n, (1 - p) / p))


@sampler
def zipf(words: np.ndarray, a: float) -> int:
    """Devroye's rejection method."""
    skips = _SKIPS_LARGE_ZIPFS and not is_twister(words)
    if a >= 1025:
        return 1
    largest = float(_LARGEST_LONG if is_twister(words) else _LARGEST)
    b, least = math.pow(2.0, a - 1.0), math.pow(largest, 1.0 - a) if skips else 0.0
    while True:
        u, v = unit(words), unit(words)
        u = u * least + (1 - u)
        x = math.pow(u, -1.0 / (a - 1.0)) // 1 if math.log(u) > -50 * (a - 1.0) else math.inf
        if 1.0 <= x <= largest:
            t = math.pow(1.0 + 1.0 / x, a - 1.0)
            if v * x * (t - 1.0) / (b - 1.0) <= t / b:
                return math.floor(x)


@sampler
def logseries(words: np.ndarray, p: float) -> int:
    """Kemp's second accelerated generator."""
    rate = math.log(1.0 - p) if is_twister(words) else math.log1p(-p)
    while True:
        v = unit(words)
        if v >= p:
            return 1
        exponent = rate * unit(words)
        q = 1.0 - math.exp(exponent) if is_twister(words) else -math.expm1(exponent)
        if v > q * q:
            return 1 if v >= q else 2
        if v > 0.0 and (count := math.floor(1 + math.log(v) / math.log(q))) >= 1:
            return count


@sampler
def noncentral_chisquare(words: np.ndarray, df: float, nonc: float) -> float:
    """This and `f` are not counts, but may need a Poisson variable."""
    if math.isnan(nonc) and not is_twister(words):
        return nonc
    if nonc == 0:
        return chisquare(words, df)
    if df > 1:
        central, shifted = chisquare(words, df - 1), standard_normal(words) + math.sqrt(nonc)
        return central + shifted * shifted
    x = chisquare(words, df + 2 * poisson(words, nonc / 2.0))
    return nonc if math.isnan(nonc) else x


def f(words: np.ndarray, dfnum: float, dfden: float, nonc: float) -> float:
    top = noncentral_chisquare(words, dfnum, nonc) * dfden
    return divided(top, chisquare(words, dfden) * dfnum)


def multinomial(words: np.ndarray, n: int, chances: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, which starts as zeros. The last outcome gets whatever chance is left."""
    # Since NumPy 2.5, RandomState's takes a draw for a chance of zero, and one if `n` is zero.
    left, always_draws = 1.0, _CORRECTED and is_twister(words)
    for i in range(len(chances) - 1):
        if (n > 0 or i == 0) if always_draws else (n > 0 and chances[i] != 0):
            count = binomial(words, n, min(float(chances[i]) / left, 1.0))
            out[i] = count
            n -= count
            left -= float(chances[i])
    out[-1] = n
