"""The methods of `rng`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.lib.random import choosing, counts, reals
from batchsim.compiler.lib.random.bits import next_word, unit
from batchsim.compiler.lib.random.reals import refuse, require
from batchsim.compiler.lib.random.shapes import Size, draws, rows, shape_of


class Generator:
    """A lane's random stream, with the methods and arguments of `numpy.random.Generator`.

    Its distributions are NumPy's. For the very same draws, a task sets `numpy_streams = True`.
    """

    WORDS = 4  # How many uint64s hold a stream's state.

    def __init__(self, words: np.ndarray) -> None:
        self.words = words

    def random(self, size: Size = None, dtype: DTypeLike = np.float64) -> Any:
        if _is_single(dtype):
            return draws(self._unit_32, size, np.float32)
        return self._reals(unit, size)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.uniform, size, low, high)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        """From `low` up to `high`, or from 0 up to `low`. Only `endpoint` includes the top."""
        kind = np.dtype(dtype)
        if kind.kind not in "biu":
            raise TypeError("Unsupported dtype for integers")
        least, most = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
        up_to = self._up_to_in(1 if kind.kind == "b" else 8 * kind.itemsize)
        if high is None:
            low, high, empty = 0, low, "high < 0" if endpoint else "high <= 0"
        else:
            empty = "low > high" if endpoint else "low >= high"

        def one(start: Any, stop: Any) -> Any:
            first, last = int(start), int(stop) - (0 if endpoint else 1)
            refuse(first > last, empty)
            if kind != np.uint64:  # Its maximum does not fit compiled code's int64.
                refuse(last > most, "high is out of bounds for the dtype")
            refuse(first < least, "low is out of bounds for the dtype")
            return kind.type(first + up_to(last - first))

        return draws(one, size, kind, low, high)

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Draw from the items of `a`, or from `range(a)`."""
        items, count = np.asarray(a), math.prod(shape_of(size))
        if items.ndim == 0:
            require(items.dtype.kind in "biu", "a must be a sequence or an integer")
            population, empty = int(a), "a must be a positive integer unless no samples are taken"
        else:
            population, empty = items.shape[axis], "a cannot be empty unless no samples are taken"
        refuse(population <= 0 and count != 0, empty)
        chances = None if p is None else choosing.checked_chances(p, population)
        if not replace:
            picked = self._distinct(population, count, chances, shuffle)
            index = int(picked[0]) if size is None else picked.reshape(size)
        elif chances is None:
            index = draws(lambda: self._up_to(population - 1), size, np.int64)
        else:
            sums = choosing.cumulative(chances)
            index = draws(lambda: choosing.weighted(self.words, sums), size, np.int64)
        return index if items.ndim == 0 else np.take(items, index, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Shuffle a list or an array in place."""
        choosing.shuffle_from(self._swap_index, x if axis == 0 else np.swapaxes(x, 0, axis), 1)

    def permutation(self, x: Any, axis: int = 0) -> np.ndarray:
        """A shuffled copy of `x`, or of `range(x)`."""
        items = np.arange(x) if isinstance(x, int | np.integer) else np.array(x)
        require(items.ndim > 0, "x must be an integer or at least 1-dimensional")
        self.shuffle(items, axis)
        return items

    def standard_normal(self, size: Size = None, dtype: DTypeLike = np.float64) -> Any:
        if _is_single(dtype):
            return draws(self._standard_normal_32, size, np.float32)
        return self.normal(0.0, 1.0, size)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        def one(words: np.ndarray, loc: float, scale: float) -> float:
            refuse(scale < 0, "scale < 0")
            return self._normal(loc, scale)

        return self._reals(one, size, loc, scale)

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Any:
        def one(words: np.ndarray, mean: float, sigma: float) -> float:
            refuse(sigma < 0, "sigma < 0")
            return math.exp(self._normal(mean, sigma))

        return self._reals(one, size, mean, sigma)

    def multivariate_normal(
        self, mean: ArrayLike, cov: ArrayLike, size: Size = None, *, method: str = "svd"
    ) -> np.ndarray:
        """`method` factors the covariance: "svd" or "cholesky"."""
        mean, cov = np.asarray(mean), np.asarray(cov, np.float64)
        require(mean.ndim == 1, "mean must be 1 dimensional")
        require(cov.shape == (len(mean), len(mean)), "cov must be square, and as long as mean")
        require(method in ("svd", "cholesky"), "method must be 'svd' or 'cholesky'")
        if method == "svd":
            vectors, values, _ = np.linalg.svd(cov)
            factor = vectors * np.sqrt(values)
        else:
            factor = np.linalg.cholesky(cov)
        require(np.allclose(factor @ factor.T, cov), "cov is not symmetric positive-semidefinite")
        return mean + self.standard_normal((*shape_of(size), len(mean))) @ factor.T

    def standard_exponential(self, size: Size = None) -> Any:
        return self._reals(reals.standard_exponential, size)

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.exponential, size, scale)

    def standard_gamma(self, shape: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.standard_gamma, size, shape)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.gamma, size, shape, scale)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.beta, size, a, b)

    def chisquare(self, df: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.chisquare, size, df)

    def standard_t(self, df: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.standard_t, size, df)

    def standard_cauchy(self, size: Size = None) -> Any:
        return self._reals(reals.standard_cauchy, size)

    def pareto(self, a: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.pareto, size, a)

    def weibull(self, a: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.weibull, size, a)

    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.rayleigh, size, scale)

    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.laplace, size, loc, scale)

    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.logistic, size, loc, scale)

    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.gumbel, size, loc, scale)

    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
    ) -> Any:
        return self._reals(reals.triangular, size, left, mode, right)

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> np.ndarray:
        alpha = np.asarray(alpha, np.float64)
        require(alpha.ndim == 1, "alpha must be 1-dimensional")
        return rows(lambda out: reals.dirichlet(self.words, alpha, out), size, len(alpha), float)

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._counts(counts.poisson, size, lam)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        return draws(lambda n, p: counts.binomial(self.words, n, float(p)), size, np.int64, n, p)

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        return self._counts(counts.negative_binomial, size, n, p)

    def geometric(self, p: ArrayLike, size: Size = None) -> Any:
        return self._counts(counts.geometric, size, p)

    def multinomial(self, n: int, pvals: ArrayLike, size: Size = None) -> np.ndarray:
        p = np.asarray(pvals, np.float64)
        require(np.ndim(n) == 0 and p.ndim == 1, "n must be a number, and pvals 1-dimensional")
        return rows(lambda out: counts.multinomial(self.words, int(n), p, out), size, len(p), int)

    def _reals(self, one: Callable[..., float], size: Size, *parameters: ArrayLike) -> Any:
        return draws(self._of_floats(one), size, np.float64, *parameters)

    def _counts(self, one: Callable[..., int], size: Size, *parameters: ArrayLike) -> Any:
        return draws(self._of_floats(one), size, np.int64, *parameters)

    def _of_floats(self, one: Callable[..., float]) -> Callable[..., float]:
        """Bind `one` to this stream, and have it take its parameters as floats."""
        return lambda *values: one(self.words, *[float(value) for value in values])

    def _distinct(
        self, population: int, count: int, chances: np.ndarray | None, shuffle: bool
    ) -> np.ndarray:
        too_many = "Cannot take a larger sample than population when replace is False"
        refuse(count > population, too_many)
        picked = np.empty(count, np.int64)
        if chances is None:
            choosing.distinct(self._up_to, population, shuffle, picked)
        else:
            choosing.distinct_weighted(self.words, chances, picked)
        return picked

    # NumPyGenerator overrides most of the methods below with NumPy's own algorithms. These versions
    # use a fixed number of words and never retry, so they can be vectorised.

    def _up_to(self, top: int) -> int:
        """An integer from 0 to `top`, both included."""
        scaled = unit(self.words) * (top + 1)
        # Compiled, `int` of a float must fit an int64, but `int` of a uint64 wraps.
        return int(scaled) if top < 2**63 else int(np.uint64(scaled))

    def _up_to_in(self, bits: int) -> choosing.UpTo:
        """The `_up_to` that one call of `integers` uses, for a dtype with this many bits."""
        return self._up_to

    def _swap_index(self, top: int) -> int:
        """The `_up_to` that shuffles use."""
        return self._up_to(top)

    def _normal(self, loc: float, scale: float) -> float:
        """The Box-Muller transform."""
        radius = math.sqrt(-2.0 * math.log(1.0 - unit(self.words)))
        return loc + scale * radius * math.cos(2.0 * math.pi * unit(self.words))

    def _standard_normal_32(self) -> float:
        return float(np.float32(self._normal(0.0, 1.0)))

    def _half_word(self) -> int:
        return int(next_word(self.words) >> np.uint64(32))

    def _unit_32(self) -> float:
        return (self._half_word() >> 8) * 2.0**-24


def _is_single(dtype: DTypeLike) -> bool:
    if np.dtype(dtype) != np.float32 and np.dtype(dtype) != np.float64:
        raise TypeError("dtype must be float32 or float64")
    return np.dtype(dtype) == np.float32
