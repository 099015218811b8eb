"""Each distribution in its standard form, before it is shifted by `loc` and stretched by `scale`.

Every function takes the shape parameters last. All but `draw` and `is_valid` take single numbers.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

_Formula = Callable[..., Any]
_LOG_ROOT_OF_TAU = 0.5 * math.log(math.tau)


class Family(NamedTuple):
    draw: _Formula | None
    """(generator, size). It makes SciPy's calls. With None, a uniform variable goes into `ppf`."""
    is_valid: _Formula = lambda *shapes: _all_positive(shapes)
    support: _Formula = lambda *shapes: (-math.inf, math.inf)
    log_density: _Formula | None = None
    """(x). This and the next two are asked only about what lies within the support."""
    cdf: _Formula | None = None
    """(x). That of a discrete family is by default the sum of its chances."""
    sf: _Formula | None = None
    """(x), where `1 - cdf` would lose digits."""
    ppf: _Formula | None = None
    """(q), strictly between 0 and 1."""
    moments: _Formula | None = None
    """Gives the mean and the variance."""


def _all_positive(shapes: tuple[Any, ...]) -> Any:
    holds = True
    for shape in shapes:
        holds = holds & (shape > 0)
    return holds


def _is_chance(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


def _is_whole(n: Any) -> Any:
    return n == np.floor(n)


def _from_zero(*shapes: float) -> tuple[float, float]:
    return 0.0, math.inf


def _zero_to_one(*shapes: float) -> tuple[float, float]:
    return 0.0, 1.0


def _times_log(factor: float, x: float) -> float:
    return factor * np.log(x) if factor else 0.0


def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _log_normal(x: float) -> float:
    return -x * x / 2 - _LOG_ROOT_OF_TAU


def _log_gamma(x: float, a: float) -> float:
    return _times_log(a - 1, x) - x - math.lgamma(a)


def _log_beta(x: float, a: float, b: float) -> float:
    total = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return _times_log(a - 1, x) + _times_log(b - 1, 1 - x) - total


def _log_binomial(k: float, n: float, p: float) -> float:
    return _log_choose(n, k) + _times_log(k, p) + _times_log(n - k, 1 - p)


def _log_poisson(k: float, mu: float) -> float:
    return _times_log(k, mu) - math.lgamma(k + 1) - mu


def _poisson_ppf(q: float, mu: float) -> float:
    """The chances that lie forty standard deviations below the mean are too small to count."""
    k = max(np.floor(mu - 40 * math.sqrt(mu)), 0.0)
    total = np.exp(_log_poisson(k, mu))
    while total < q and k < mu + 40 * math.sqrt(mu) + 40:
        k += 1
        total += np.exp(_log_poisson(k, mu))
    return k


def _normal_mass(a: float, b: float) -> float:
    """Between `a` and `b`, worked out in the tail that keeps more digits."""
    low, high = (a, b) if a < 0 else (-b, -a)
    mass = special.ndtr(high) - special.ndtr(low)
    if mass < 1e-290 and a < b:
        raise OverflowError("this truncnorm lies too far out for compiled code")
    return mass


def _truncated_ppf(q: float, a: float, b: float) -> float:
    mass = _normal_mass(a, b)
    below, above = special.ndtr(a) + q * mass, special.ndtr(-b) + (1 - q) * mass
    x = special.ndtri(min(below, above))
    return x if below < above else -x


def _randint(rng: Any, size: Any, low: Any, high: Any) -> Any:
    return (rng.integers if hasattr(rng, "integers") else rng.randint)(low, high, size, np.int64)


_GAMMA = Family(
    lambda rng, size, a: rng.standard_gamma(a, size),
    support=_from_zero,
    log_density=_log_gamma,
    moments=lambda a: (a, a),
)
FAMILIES = {
    "norm": Family(
        lambda rng, size: rng.standard_normal(size),
        log_density=_log_normal,
        cdf=lambda x: special.ndtr(x),
        sf=lambda x: special.ndtr(-x),
        ppf=lambda q: special.ndtri(q),
        moments=lambda: (0.0, 1.0),
    ),
    "uniform": Family(
        lambda rng, size: rng.random(size),
        support=_zero_to_one,
        log_density=lambda x: 0.0,
        cdf=lambda x: x,
        ppf=lambda q: q,
        moments=lambda: (0.5, 1 / 12),
    ),
    "expon": Family(
        lambda rng, size: rng.standard_exponential(size),
        support=_from_zero,
        log_density=lambda x: -x,
        cdf=lambda x: -np.expm1(-x),
        sf=lambda x: np.exp(-x),
        ppf=lambda q: -np.log1p(-q),
        moments=lambda: (1.0, 1.0),
    ),
    "gamma": _GAMMA,
    "erlang": _GAMMA,
    "chi2": Family(
        lambda rng, size, df: rng.chisquare(df, size),
        support=_from_zero,
        log_density=lambda x, df: _log_gamma(x / 2, df / 2) - math.log(2),
        moments=lambda df: (df, 2 * df),
    ),
    "beta": Family(
        lambda rng, size, a, b: rng.beta(a, b, size),
        support=_zero_to_one,
        log_density=_log_beta,
        moments=lambda a, b: (a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))),
    ),
    "lognorm": Family(
        lambda rng, size, s: np.exp(s * np.float64(rng.standard_normal(size))),
        support=_from_zero,
        log_density=lambda x, s: _log_normal(np.log(x) / s) - np.log(s * x) if x else -math.inf,
        cdf=lambda x, s: special.ndtr(np.log(x) / s),
        sf=lambda x, s: special.ndtr(-np.log(x) / s),
        ppf=lambda q, s: np.exp(s * special.ndtri(q)),
    ),
    "truncnorm": Family(
        None,
        is_valid=lambda a, b: a < b,
        support=lambda a, b: (a, b),
        log_density=lambda x, a, b: _log_normal(x) - np.log(_normal_mass(a, b)),
        cdf=lambda x, a, b: _normal_mass(a, x) / _normal_mass(a, b),
        sf=lambda x, a, b: _normal_mass(x, b) / _normal_mass(a, b),
        ppf=_truncated_ppf,
    ),
    "halfnorm": Family(lambda rng, size: abs(rng.standard_normal(size))),
    "triang": Family(lambda rng, size, c: rng.triangular(0, c, 1, size), _is_chance),
    "t": Family(lambda rng, size, df: rng.standard_t(df, size)),
    "f": Family(lambda rng, size, dfn, dfd: rng.f(dfn, dfd, size)),
    "rayleigh": Family(lambda rng, size: np.sqrt(rng.chisquare(2, size))),
    "laplace": Family(
        lambda rng, size: rng.laplace(0, 1, size),
        log_density=lambda x: -abs(x) - math.log(2),
        cdf=lambda x: 1 - 0.5 * np.exp(-x) if x > 0 else 0.5 * np.exp(x),
        ppf=lambda q: -np.log(2 * (1 - q)) if q > 0.5 else np.log(2 * q),
    ),
    "logistic": Family(
        lambda rng, size: rng.logistic(0, 1, size),
        log_density=lambda x: -abs(x) - 2 * np.log1p(np.exp(-abs(x))),
        cdf=lambda x: 1 / (1 + np.exp(-x)),
        ppf=lambda q: np.log(q / (1 - q)),
    ),
    "weibull_min": Family(
        None,
        support=_from_zero,
        log_density=lambda x, c: np.log(c) + _times_log(c - 1, x) - x**c,
        cdf=lambda x, c: -np.expm1(-(x**c)),
        sf=lambda x, c: np.exp(-(x**c)),
        ppf=lambda q, c: (-np.log1p(-q)) ** (1 / c),
    ),
    "pareto": Family(
        None,
        support=lambda b: (1.0, math.inf),
        log_density=lambda x, b: np.log(b) - (b + 1) * np.log(x),
        cdf=lambda x, b: 1 - x**-b,
        sf=lambda x, b: x**-b,
        ppf=lambda q, b: (1 - q) ** (-1 / b),
    ),
    "gumbel_r": Family(
        None,
        log_density=lambda x: -x - np.exp(-x),
        cdf=lambda x: np.exp(-np.exp(-x)),
        ppf=lambda q: -np.log(-np.log(q)),
    ),
    "cauchy": Family(
        None,
        log_density=lambda x: -math.log(math.pi) - np.log1p(x * x),
        cdf=lambda x: np.arctan2(1, -x) / math.pi,
        ppf=lambda q: np.tan(math.pi * (q - 0.5)),
    ),
    "poisson": Family(
        lambda rng, size, mu: rng.poisson(mu, size),
        lambda mu: mu >= 0,
        _from_zero,
        _log_poisson,
        ppf=_poisson_ppf,
        moments=lambda mu: (mu, mu),
    ),
    "bernoulli": Family(
        lambda rng, size, p: rng.binomial(1, p, size),
        _is_chance,
        _zero_to_one,
        lambda k, p: np.log(p if k else 1 - p),
        moments=lambda p: (p, p * (1 - p)),
    ),
    "binom": Family(
        lambda rng, size, n, p: rng.binomial(n, p, size),
        lambda n, p: (n >= 0) & _is_whole(n) & _is_chance(p),
        lambda n, p: (0.0, n),
        _log_binomial,
        moments=lambda n, p: (n * p, n * p * (1 - p)),
    ),
    "geom": Family(
        lambda rng, size, p: rng.geometric(p, size),
        lambda p: (p > 0) & (p <= 1),
        lambda p: (1.0, math.inf),
        lambda k, p: _times_log(k - 1, 1 - p) + np.log(p),
        lambda k, p: -np.expm1(np.log1p(-p) * k),
        moments=lambda p: (1 / p, (1 - p) / p / p),
    ),
    "nbinom": Family(
        lambda rng, size, n, p: rng.negative_binomial(n, p, size),
        lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        _from_zero,
        lambda k, n, p: _log_choose(k + n - 1, k) + n * np.log(p) + _times_log(k, 1 - p),
        moments=lambda n, p: (n * (1 - p) / p, n * (1 - p) / p / p),
    ),
    "randint": Family(
        _randint,
        lambda low, high: (high > low) & _is_whole(low) & _is_whole(high),
        lambda low, high: (low, high - 1),
        lambda k, low, high: -np.log(high - low),
        lambda k, low, high: (k - low + 1) / (high - low),
        moments=lambda low, high: ((low + high - 1) / 2, ((high - low) ** 2 - 1) / 12),
    ),
    "hypergeom": Family(
        lambda rng, size, total, good, taken: rng.hypergeometric(good, total - good, taken, size),
        lambda total, good, taken: (total > 0) & (good >= 0) & (good <= total) & (taken >= 0),
    ),
}
