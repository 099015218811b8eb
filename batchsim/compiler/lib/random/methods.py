"""The methods of `rng`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.lib.random import choosing, counts, parameters, reals
from batchsim.compiler.lib.random.bits import multiply_high, next_word, unit, wrapped
from batchsim.compiler.lib.random.parameters import not_negative, positive, real, refuse, require
from batchsim.compiler.lib.random.shapes import Size, draws, in_memory_order, shape_of

Out = np.ndarray | None


class Generator:
    """A lane's random stream, with the methods and arguments of `numpy.random.Generator`.

    Its distributions are NumPy's. For the very same draws, a task sets `numpy_streams = True`.
    """

    WORDS = 4  # How many uint64s hold a stream's state.

    def __init__(self, words: np.ndarray) -> None:
        self.words = words

    def random(self, size: Size = None, dtype: DTypeLike = np.float64, out: Out = None) -> Any:
        return self._either(unit, self._unit_32, size, dtype, out)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Any:
        start = real(low)
        return self._reals(reals.uniform, size, start, parameters.width(start, real(high)))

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
        up_to = self._up_to_in(1 if kind.kind == "b" else 8 * kind.itemsize)

        def one(first: np.uint64, last: np.uint64) -> Any:
            # Unlike the operators, these functions wrap without a warning.
            return np.add(first, up_to(np.subtract(last, first))).astype(kind)

        if size is not None and math.prod(shape_of(size)) == 0:
            return np.empty(size, kind)
        drawn = draws(one, size, kind, *parameters.bounds(low, high, kind, endpoint))
        is_pythons = (dtype is int or dtype is bool) and not isinstance(drawn, np.ndarray)
        return dtype(drawn) if is_pythons else drawn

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
            index = draws(lambda: self._index(population - 1), size, np.int64)
        else:
            sums = choosing.cumulative(chances)
            index = draws(lambda: choosing.weighted(self.words, sums), size, np.int64)
        if items.ndim == 0:
            return index
        if size is None and items.ndim == 1 and items.dtype.kind in "OU":
            return tuple(items)[index]  # Compiled code can choose among these, but not copy them.
        taken = np.take(items, index, axis)
        return taken if size is None else np.asarray(taken)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Shuffle a list or an array in place."""
        if not isinstance(x, np.ndarray):
            if axis != 0:
                raise NotImplementedError("Axis argument is only supported on ndarray objects")
            choosing.shuffle_from(self._swap_index, x, 1)
        elif (rows := np.moveaxis(x, axis, 0)).size:
            choosing.shuffle_from(self._swap_index, rows, 1)

    def permutation(self, x: Any, axis: int = 0) -> np.ndarray:
        """A shuffled copy of `x`, or of `range(x)`."""
        is_count = isinstance(x, int | np.integer)
        items = np.arange(x) if is_count else np.array(x)
        choosing.shuffle_from(self._swap_index, np.moveaxis(items, 0 if is_count else axis, 0), 1)
        return items

    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: Out = None) -> np.ndarray:
        """Shuffle each line along `axis` on its own, or else all items together."""
        if out is None:
            out = np.array(x)
        else:
            require(out.shape == np.shape(x), "out must have the same shape as x")
            if not np.can_cast(np.asarray(x).dtype, out.dtype):
                raise TypeError("x cannot be cast safely to the dtype of out")
            out[...] = x
        if axis is None:
            ordered = in_memory_order(out)
            items = ordered.flatten()
            self.shuffle(items)
            ordered[...] = items.reshape(ordered.shape)
        else:
            lines = np.moveaxis(out, axis, -1)
            for index in np.ndindex(lines.shape[:-1]):
                self.shuffle(lines[index])
        return out

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = np.float64, out: Out = None
    ) -> Any:
        return self._either(
            lambda words: self._normal(0.0, 1.0), self._standard_normal_32, size, dtype, out
        )

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._located(lambda words, loc, scale: self._normal(loc, scale), loc, scale, size)

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Any:
        def one(words: np.ndarray, mean: float, sigma: float) -> float:
            return reals.exp(self._normal(mean, sigma))

        return self._reals(one, size, real(mean), not_negative(sigma, "sigma"))

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> np.ndarray:
        """`method` factors the covariance. A bad one raises, where NumPy would only warn."""
        centre, spread = np.asarray(real(mean)), np.asarray(real(cov))
        require(centre.ndim == 1, "mean must be 1 dimensional")
        require(spread.shape == (len(centre),) * 2, "cov must be square, and as long as mean")
        factor = parameters.covariance_factor(spread, method, check_valid, tol)
        return centre + self.standard_normal((*shape_of(size), len(centre))) @ factor.T

    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike = np.float64, method: str = "zig", out: Out = None
    ) -> Any:
        if method == "zig":
            single = self._standard_exponential_32
            return self._either(reals.standard_exponential, single, size, dtype, out)
        return self._either(
            lambda words: -math.log1p(-unit(words)), self._inverted_32, size, dtype, out
        )

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._reals(reals.exponential, size, not_negative(scale, "scale"))

    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: DTypeLike = np.float64, out: Out = None
    ) -> Any:
        def single(shape: float) -> np.float32:
            sources = self._unit_32, self._standard_exponential_32, self._standard_normal_32
            return reals.gamma_from(*sources, np.float32(shape))

        shape = not_negative(shape, "shape")
        return self._either(reals.standard_gamma, single, size, dtype, out, shape)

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

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> np.ndarray:
        length, weights = len(np.asarray(alpha)), real(alpha)
        require(weights.ndim == 1, "alpha must be 1-dimensional")
        refuse(weights < 0, "alpha < 0")
        out = np.zeros((*shape_of(size), length))
        for index in np.ndindex(out.shape[:-1]):
            reals.dirichlet(self.words, weights, out[index])
        return out

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._counts(counts.poisson, size, parameters.rate(lam))

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        def one(n: int, p: float) -> int:
            return counts.binomial(self.words, int(n), float(p))

        return draws(one, size, np.int64, parameters.trials(n), parameters.chance(p, "p"))

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        p = parameters.positive_chance(p)
        return self._counts(counts.negative_binomial, size, parameters.successes(n, p), p)

    def geometric(self, p: ArrayLike, size: Size = None) -> Any:
        return self._counts(counts.geometric, size, parameters.positive_chance(p))

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> np.ndarray:
        """The last axis of `pvals` holds the outcomes. Its others broadcast with `n`."""
        trials, p = parameters.trials(n), np.asarray(parameters.chance(pvals, "pvals"))
        require(p.ndim > 0 and p.shape[-1] > 0, "pvals must have at least one outcome")
        refuse(p[..., :-1].sum(-1) > 1.0 + 1e-12, "sum(pvals[:-1]) > 1.0")
        shape = np.broadcast_shapes(np.shape(trials), p.shape[:-1]) if size is None else size
        out = np.zeros((*shape_of(shape), p.shape[-1]), np.int64)
        trials, p = np.broadcast_to(trials, out.shape[:-1]), np.broadcast_to(p, out.shape)
        for index in np.ndindex(trials.shape):
            counts.multinomial(self.words, int(trials[index]), p[index], out[index])
        return out

    def _reals(self, one: Callable[..., float], size: Size, *values: ArrayLike) -> Any:
        return draws(self._of_floats(one), size, np.float64, *values)

    def _counts(self, one: Callable[..., int], size: Size, *values: ArrayLike) -> Any:
        return draws(self._of_floats(one), size, np.int64, *values)

    def _located(
        self, one: Callable[..., float], loc: ArrayLike, scale: ArrayLike, size: Size
    ) -> Any:
        return self._reals(one, size, real(loc), not_negative(scale, "scale"))

    def _either(
        self,
        double: Callable[..., float],
        single: Callable[..., np.float32],
        size: Size,
        dtype: DTypeLike,
        out: Out,
        *values: ArrayLike,
    ) -> Any:
        """For the methods that take a `dtype` and an `out`. A lone draw is Python's float."""
        if np.dtype(dtype) == np.float64:
            return draws(self._of_floats(double), size, np.float64, *values, out=out)
        if np.dtype(dtype) != np.float32:
            raise TypeError("dtype must be float32 or float64")
        return draws(lambda *each: float(single(*each)), size, np.float32, *values, out=out)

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
            choosing.distinct(self._index, population, shuffle, picked)
        else:
            choosing.distinct_weighted(self.words, chances, picked)
        return picked

    def _index(self, top: int) -> int:
        """`_up_to`, for Python's integers."""
        return int(self._up_to(wrapped(top)).astype(np.int64))

    # NumPyGenerator overrides most of the methods below with NumPy's own algorithms. These versions
    # use a fixed number of words and never retry, so they can be vectorised.

    def _up_to(self, top: np.uint64) -> np.uint64:
        """An integer from 0 to `top`, both included: their count times a fraction, rounded down.

        For counts near 2⁶⁴ a fraction of one word would favour some results. Its next 32 bits come
        from the top of the stream's state, which is independent of the word. No chance is then off
        by more than a few parts in 2³².
        """
        word, count, half = next_word(self.words), np.add(top, np.uint64(1)), np.uint64(32)
        carries = (self.words[1] >> half) * (count >> half) > ~np.multiply(word, count)
        return multiply_high(word, count) + carries if count else word

    def _up_to_in(self, bits: int) -> Callable[[np.uint64], np.uint64]:
        """The `_up_to` that one call of `integers` uses, for a dtype with this many bits."""
        return self._up_to

    def _swap_index(self, top: int) -> int:
        """The `_index` that shuffles use, for which a float has bits enough."""
        return int(unit(self.words) * (top + 1))

    def _normal(self, loc: float, scale: float) -> float:
        """The Box-Muller transform."""
        radius = math.sqrt(-2.0 * math.log(1.0 - unit(self.words)))
        return loc + scale * radius * math.cos(2.0 * math.pi * unit(self.words))

    def _standard_normal_32(self) -> np.float32:
        return np.float32(self._normal(0.0, 1.0))

    def _standard_exponential_32(self) -> np.float32:
        return np.float32(reals.standard_exponential(self.words))

    def _inverted_32(self) -> np.float32:
        return np.float32(-math.log1p(-self._unit_32()))

    def _half_word(self) -> int:
        return int(next_word(self.words) >> np.uint64(32))

    def _unit_32(self) -> np.float32:
        return np.float32((self._half_word() >> 8) * 2.0**-24)
