"""The checks that NumPy makes of a distribution's parameters, before it draws anything.

Most take a number or an array, and give it back as a float or an array of float64.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.lib.random.bits import wrapped

EMPTY = ("low >= high", "low > high"), ("high <= 0", "high < 0")
"""The message for a range with no integers: by whether it lacks a `low`, and has its endpoint."""
_LARGEST_RATE = 2**63 - 1 - 10 * math.sqrt(2**63 - 1)


def require(holds: Any, message: str) -> None:
    """`holds` is a flag, or an array of flags that must all be set."""
    if not (holds.all() if isinstance(holds, np.ndarray) else holds):
        raise ValueError(message)


def refuse(fails: Any, message: str) -> None:
    """Unlike `require`, this lets a comparison with NaN through, as NumPy does."""
    if fails.any() if isinstance(fails, np.ndarray) else fails:
        raise ValueError(message)


def real(given: Any) -> Any:
    if isinstance(given, int | float):
        return float(given)
    values = np.asarray(given)
    if values.dtype.kind not in "biuf":
        raise TypeError("the parameters of a distribution must be real numbers")
    return np.asarray(values, np.float64) if values.ndim else float(values)


def not_negative(given: ArrayLike, name: str) -> Any:
    """NumPy goes by the sign, so -0.0 is refused too."""
    values = real(given)
    refuse(np.signbit(values) & (values == values), f"{name} < 0")
    return values


def positive(given: ArrayLike, name: str) -> Any:
    values = real(given)
    refuse(values <= 0, f"{name} <= 0")
    return values


def chance(given: ArrayLike, name: str) -> Any:
    values = real(given)
    require((values >= 0) & (values <= 1), f"{name} < 0, {name} > 1 or {name} is NaN")
    return values


def positive_chance(given: ArrayLike) -> Any:
    values = real(given)
    require((values > 0) & (values <= 1), "p <= 0, p > 1 or p contains NaNs")
    return values


def rate(given: ArrayLike) -> Any:
    values = real(given)
    require(values >= 0, "lam < 0 or lam is NaN")
    require(values <= _LARGEST_RATE, "lam value too large")
    return values


def width(low: Any, high: Any) -> Any:
    return not_negative(finite_width(low, high), "high - low")


def finite_width(low: Any, high: Any) -> Any:
    """Of the interval between two results of `real`."""
    is_finite = abs(high - low) < math.inf
    if not (is_finite.all() if isinstance(is_finite, np.ndarray) else is_finite):
        raise OverflowError("high - low range exceeds valid bounds")
    return high - low


def successes(given: ArrayLike, p: Any) -> Any:
    """The `n` of a negative binomial, whose Poisson rates must not grow too large."""
    n = real(given)
    require(n > 0, "n <= 0 or n is NaN")
    refuse((1 - p) / p * (n + 10 * np.sqrt(n)) > _LARGEST_RATE, "n too large or p too small")
    return n


def trials(given: Any) -> Any:
    """As an int or an array of int64. A fraction is dropped, but an array of floats is refused."""
    if isinstance(given, np.ndarray) and not np.can_cast(given.dtype, np.int64):
        raise TypeError("an array for n must hold integers that fit an int64")
    n = np.asarray(given, np.int64) if np.ndim(given) else int(np.int64(int(given)))
    refuse(n < 0, "n < 0")
    return n


def fit_int64(kind: np.dtype, low: Any, high: Any) -> bool:
    """Whether that is the dtype, and the bounds are single numbers that surely lie within it."""
    return kind == np.int64 and all(
        isinstance(x, np.signedinteger) or (type(x) is int and -(2**63) <= x < 2**63)
        for x in (low, 0 if high is None else high)
    )


def bounds(low: Any, high: Any, kind: np.dtype, endpoint: bool) -> tuple[Any, Any]:
    """The first and last integer that `integers` may give, each `wrapped`."""
    empty = EMPTY[high is None][bool(endpoint)]
    if high is None:
        low, high = 0, low
    least, most = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
    first, stop = _whole(low), _whole(high)
    refuse(first < least, "low is out of bounds for the dtype")
    refuse(stop > (most if endpoint else most + 1), "high is out of bounds for the dtype")
    refuse(first > stop if endpoint else first >= stop, empty)
    if endpoint:
        return wrapped(first), wrapped(stop)
    if isinstance(stop, int):  # It may be 2⁶⁴.
        return wrapped(first), wrapped(stop - 1)
    return wrapped(first), np.subtract(wrapped(stop), np.uint64(1))


def _whole(given: Any) -> Any:
    """A bound as an int, or as integers of NumPy's. Fractions are dropped."""
    if isinstance(given, int | float | np.floating | np.bool_):
        return int(given)
    values = np.asarray(given)
    if values.dtype.kind in "iu":
        return values[()]
    return np.array([int(value) for value in values.ravel()], np.int64).reshape(values.shape)


def mean_and_covariance(mean: ArrayLike, cov: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    centre, spread = np.asarray(real(mean)), np.asarray(real(cov))
    require(centre.ndim == 1, "mean must be 1 dimensional")
    require(spread.shape == (len(centre),) * 2, "cov must be square, and as long as mean")
    return centre, spread


def covariance_factor(cov: np.ndarray, method: str, check_valid: str, tol: float) -> np.ndarray:
    """A matrix whose product with its transpose is `cov`. RandomState's method is "rows"."""
    if method == "cholesky":
        return np.linalg.cholesky(cov)
    require(check_valid in ("warn", "raise", "ignore"), "check_valid must be warn, raise or ignore")
    rtol = tol if check_valid == "raise" else max(tol, 1e-5)
    if method != "eigh":
        vectors, values, rows = np.linalg.svd(cov)
        vectors = rows.T if method == "rows" else vectors
        is_valid = np.allclose((rows.T * values) @ rows, cov, rtol, tol)
    else:
        values, vectors = np.linalg.eigh(cov)
        is_valid = not np.any(values < -tol)
    require(is_valid or check_valid == "ignore", "cov is not symmetric positive-semidefinite")
    return vectors * np.sqrt(np.abs(values))
