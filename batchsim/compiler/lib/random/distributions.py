"""What `np.random.Generator` and `np.random.RandomState` have in common."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.random import parameters
from batchsim.compiler.lib.random.bits import signed, wrapped
from batchsim.compiler.lib.random.parameters import not_negative, positive, real, refuse, require
from batchsim.compiler.lib.random.samplers import choosing, counts, reals, urns
from batchsim.compiler.lib.random.shapes import Size, call_with_floats, draws, shape_of


class Distributions:
    """A subclass adds its own methods, and those at the end of this class."""

    _COUNT = np.dtype(np.int64)

    def __init__(self, words: np.ndarray) -> None:
        self.words = words

    @functools.cached_property
    def words(self) -> np.ndarray:
        """Only the stand-in for a generator with other bits has none of its own."""
        raise Unsupported(
            "a compiled Generator must draw from PCG64, and a RandomState from MT19937"
        )

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._located(lambda words, loc, scale: self._normal(loc, scale), loc, scale, size)

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Any:
        def one(words: np.ndarray, mean: float, sigma: float) -> float:
            return reals.exp(self._normal(mean, sigma))

        return self._reals(one, size, real(mean), not_negative(sigma, "sigma"))

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.exponential, size, not_negative(scale, "scale"))

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        shape, scale = not_negative(shape, "shape"), not_negative(scale, "scale")
        return self._reals(reals.gamma, size, shape, scale)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.beta, size, positive(a, "a"), positive(b, "b"))

    def chisquare(self, df: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.chisquare, size, positive(df, "df"))

    def standard_t(self, df: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.standard_t, size, positive(df, "df"))

    def standard_cauchy(self, size: Size = None) -> Any:
        return self._reals(reals.standard_cauchy, size)

    def pareto(self, a: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.pareto, size, positive(a, "a"))

    def weibull(self, a: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.weibull, size, not_negative(a, "a"))

    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.rayleigh, size, not_negative(scale, "scale"))

    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._located(reals.laplace, loc, scale, size)

    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._located(reals.logistic, loc, scale, size)

    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._located(reals.gumbel, loc, scale, size)

    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
    ) -> Any:
        low, peak, high = real(left), real(mode), real(right)
        refuse(low > peak, "left > mode")
        refuse(peak > high, "mode > right")
        refuse(low == high, "left == right")
        return self._reals(reals.triangular, size, low, peak, high)

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._counts(counts.poisson, size, parameters.rate(lam))

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        def one(n: int, p: float) -> int:
            return counts.binomial(self.words, int(n), float(p))

        return draws(one, size, self._COUNT, parameters.trials(n), parameters.chance(p, "p"))

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        p = parameters.positive_chance(p)
        return self._counts(counts.negative_binomial, size, self._successes(n, p), p)

    def geometric(self, p: ArrayLike, size: Size = None) -> Any:
        return self._counts(counts.geometric, size, parameters.positive_chance(p))

    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Any:
        return self._reals(counts.f, size, positive(dfnum, "dfnum"), positive(dfden, "dfden"), 0.0)

    def noncentral_f(
        self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None
    ) -> Any:
        degrees = positive(dfnum, "dfnum"), positive(dfden, "dfden")
        return self._reals(counts.f, size, *degrees, not_negative(nonc, "nonc"))

    def noncentral_chisquare(self, df: ArrayLike, nonc: ArrayLike, size: Size = None) -> Any:
        df, nonc = positive(df, "df"), not_negative(nonc, "nonc")
        return self._reals(counts.noncentral_chisquare, size, df, nonc)

    def power(self, a: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.power, size, positive(a, "a"))

    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.wald, size, positive(mean, "mean"), positive(scale, "scale"))

    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.vonmises, size, real(mu), not_negative(kappa, "kappa"))

    def zipf(self, a: ArrayLike, size: Size = None) -> Any:
        require((exponent := real(a)) > 1, "a <= 1 or a is NaN")
        return self._counts(counts.zipf, size, exponent)

    def logseries(self, p: ArrayLike, size: Size = None) -> Any:
        p = real(p)
        require((p >= 0) & (p < 1), "p < 0, p >= 1 or p is NaN")  # type: ignore[operator]
        return self._counts(counts.logseries, size, p)

    def hypergeometric(
        self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None
    ) -> Any:
        def one(good: int, bad: int, taken: int) -> int:
            return urns.hypergeometric(self.words, int(good), int(bad), int(taken))

        good, bad, taken = [parameters.trials(n) for n in (ngood, nbad, nsample)]
        self._check_urn(good, bad, taken)
        refuse(good + bad < taken, "ngood + nbad < nsample")
        return draws(one, size, self._COUNT, good, bad, taken)

    def _integers(
        self, low: Any, high: Any, size: Size, dtype: Any, kind: np.dtype, endpoint: bool
    ) -> Any:
        """`dtype` is as it was given, and `kind` is what that means."""
        if size is None and parameters.fit_int64(kind, low, high):  # This is quick to compile.
            first, stop = (0, int(low)) if high is None else (int(low), int(high))
            if first > stop if endpoint else first >= stop:
                raise ValueError(parameters.EMPTY[high is None][bool(endpoint)])
            offset = self._up_to(wrapped(stop - first if endpoint else stop - first - 1))
            number = signed(np.add(wrapped(first), offset))
            return int(number) if dtype is int else number
        if kind.kind not in "biu":
            raise TypeError("Unsupported dtype for integers")
        up_to = self._up_to_in(1 if kind.kind == "b" else 8 * kind.itemsize)

        def one(first: np.uint64, last: np.uint64) -> Any:
            # Unlike the operators, these functions wrap without a warning.
            return np.add(first, up_to(np.subtract(last, first))).astype(kind)

        if size is not None and math.prod(shape_of(size)) == 0:
            return np.empty(size, kind)
        drawn = draws(one, size, kind, *parameters.bounds(low, high, kind, endpoint))
        is_pythons = (dtype is int or dtype is bool) and not isinstance(drawn, np.ndarray)
        return dtype(drawn) if is_pythons else drawn

    def _choice(self, a: Any, size: Size, replace: bool, p: Any, axis: int, shuffle: bool) -> Any:
        if size is None and axis == 0 and isinstance(a, list | tuple):
            refuse(not len(a), "a cannot be empty unless no samples are taken")
            if choosing.need_no_array(a):
                item = a[self._indices(len(a), None, replace, p, shuffle)]  # It needs no array.
                return np.str_(item) if isinstance(item, str) else item
        items, count = np.asarray(a), math.prod(shape_of(size))
        self._check_population(items)
        if items.ndim == 0:
            require(items.dtype.kind in "biu", "a must be a sequence or an integer")
            population, empty = int(a), "a must be a positive integer unless no samples are taken"
        else:
            population, empty = items.shape[axis], "a cannot be empty unless no samples are taken"
        refuse(population <= 0 and count != 0, empty)
        index = self._indices(population, size, replace, p, shuffle)
        if items.ndim == 0:
            return index
        if axis == 0 and items.dtype.kind in "OU":
            taken = items[index].copy() if items.ndim > 1 else items[index]
        else:
            taken = np.take(items, index, axis)
        return taken if size is None else np.asarray(taken)

    def _indices(self, population: int, size: Size, replace: bool, p: Any, shuffle: bool) -> Any:
        chances = None if p is None else choosing.checked_chances(p, population)
        if replace and chances is None:
            return draws(lambda: self._index(population - 1), size, self._COUNT)
        if replace:
            sums = choosing.cumulative(chances)  # type: ignore[arg-type]
            return draws(lambda: choosing.weighted(self.words, sums), size, self._COUNT)
        count = math.prod(shape_of(size))
        too_many = "Cannot take a larger sample than population when replace is False"
        refuse(count > population, too_many)
        if chances is None:
            picked = self._distinct(population, count, shuffle)
        else:
            picked = np.empty(count, self._COUNT)
            choosing.distinct_weighted(self.words, chances, picked)
        return int(picked[0]) if size is None else picked.reshape(size)

    def _dirichlet(self, alpha: np.ndarray, size: Size) -> np.ndarray:
        out = np.zeros((*shape_of(size), len(alpha)))
        for index in np.ndindex(out.shape[:-1]):
            reals.dirichlet(self.words, alpha, out[index])
        return out

    def _reals(self, one: Callable[..., float], size: Size, *values: ArrayLike) -> Any:
        return draws(self._of_floats(one), size, np.float64, *values)

    def _counts(self, one: Callable[..., int], size: Size, *values: ArrayLike) -> Any:
        return draws(self._of_floats(one), size, self._COUNT, *values)

    def _located(
        self, one: Callable[..., float], loc: ArrayLike, scale: ArrayLike, size: Size
    ) -> Any:
        return self._reals(one, size, real(loc), not_negative(scale, "scale"))

    def _of_floats(self, one: Callable[..., float]) -> Callable[..., float]:
        """Bind `one` to this stream, and have it take its parameters as floats."""
        return lambda *values: call_with_floats(one, self.words, values)

    def _index(self, top: int) -> int:
        """`_up_to`, for Python's integers."""
        return int(signed(self._up_to(wrapped(top))))

    def _successes(self, n: ArrayLike, p: Any) -> Any:
        return parameters.successes(n, p)

    def _check_urn(self, good: Any, bad: Any, taken: Any) -> None:
        refuse((good >= 10**9) | (bad >= 10**9), "both ngood and nbad must be less than 1000000000")

    def _check_population(self, items: np.ndarray) -> None:
        pass

    def _up_to(self, top: np.uint64) -> np.uint64:
        """An integer from 0 to `top`, both included."""
        raise NotImplementedError

    def _up_to_in(self, bits: int) -> Callable[[np.uint64], np.uint64]:
        """The `_up_to` that one call for integers uses, for a dtype with this many bits."""
        raise NotImplementedError

    def _distinct(self, population: int, count: int, shuffle: bool) -> np.ndarray:
        """So many different indices, all equally likely."""
        raise NotImplementedError

    def _normal(self, loc: float, scale: float) -> float:
        raise NotImplementedError
