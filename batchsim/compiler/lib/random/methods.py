"""The methods of `rng`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.lib.random import parameters
from batchsim.compiler.lib.random.bits import half_word, multiply_high, next_word, unit
from batchsim.compiler.lib.random.distributions import Distributions
from batchsim.compiler.lib.random.parameters import not_negative, real, refuse, require
from batchsim.compiler.lib.random.samplers import choosing, counts, reals, urns
from batchsim.compiler.lib.random.shapes import Size, draws, in_memory_order, shape_of

Out = np.ndarray | None


class Generator(Distributions):
    """A lane's random stream, with the methods and arguments of `numpy.random.Generator`.

    Its distributions are NumPy's. For the very same draws, a task sets `numpy_streams = True`.
    """

    WORDS = 4  # How many uint64s hold a stream's state.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Lets an uncompiled rule pass `rng` to a library that checks its class, as SciPy does."""
        return np.random.Generator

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
        return self._integers(low, high, size, dtype, np.dtype(dtype), endpoint)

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
        return self._choice(a, size, replace, p, axis, shuffle)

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
        require(method in ("svd", "eigh", "cholesky"), "method must be svd, eigh or cholesky")
        centre, spread = parameters.mean_and_covariance(mean, cov)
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

    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: DTypeLike = np.float64, out: Out = None
    ) -> Any:
        def single(shape: float) -> np.float32:
            sources = self._unit_32, self._standard_exponential_32, self._standard_normal_32
            return reals.gamma_from(*sources, np.float32(shape))

        shape = not_negative(shape, "shape")
        return self._either(reals.standard_gamma, single, size, dtype, out, shape)

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> np.ndarray:
        weights = real(alpha)
        require(np.ndim(weights) == 1, "alpha must be 1-dimensional")
        refuse(weights < 0, "alpha < 0")
        return self._dirichlet(weights, size)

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

    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: int, size: Size = None, method: str = "marginals"
    ) -> np.ndarray:
        require(method in ("count", "marginals"), 'method must be "count" or "marginals"')
        require(isinstance(nsample, int | np.integer), "nsample must be an integer")
        balls = np.asarray(colors)
        is_whole = balls.ndim == 1 and (balls.dtype.kind in "iu" or not balls.size)
        require(is_whole, "colors must be a one-dimensional sequence of integers")
        balls = balls.astype(np.int64)
        refuse(balls < 0, "colors must not be negative")
        refuse(balls.sum(dtype=float) >= 1e9, "sum(colors) must be less than 1000000000")
        require(0 <= nsample <= balls.sum(), "nsample must lie between 0 and sum(colors)")
        out = np.zeros((math.prod(shape_of(size)), len(balls)), np.int64)
        urns.colours(self.words, balls, int(nsample), method == "count", out)
        return out.reshape((*shape_of(size), len(balls)))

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
            if out is None:  # This is much quicker to compile.
                return self._reals(double, size, *values)
            return draws(self._of_floats(double), size, np.float64, *values, out=out)
        if np.dtype(dtype) != np.float32:
            raise TypeError("dtype must be float32 or float64")
        return draws(lambda *each: float(single(*each)), size, np.float32, *values, out=out)

    def _distinct(self, population: int, count: int, shuffle: bool) -> np.ndarray:
        picked = np.empty(count, np.int64)
        if population > 10_000 and count > population // (50 if shuffle else 20):
            everyone = np.arange(population)
            choosing.shuffle_from(self._index, everyone, max(population - count, 1))
            picked[:] = everyone[population - count :]
        else:
            self._floyd(population, shuffle, np.full(2 * count, -1), picked)
        return picked

    # NumPyGenerator overrides most of the methods below with NumPy's own algorithms. These versions
    # use a fixed number of words and never retry, so they can be vectorised.

    def _up_to(self, top: np.uint64) -> np.uint64:
        """The count of the possible results times a fraction, rounded down.

        For counts near 2⁶⁴ a fraction of one word would favour some results. Its next 32 bits come
        from the top of the stream's state, which is independent of the word. No chance is then off
        by more than a few parts in 2³².
        """
        word, count, half = next_word(self.words), np.add(top, np.uint64(1)), np.uint64(32)
        carries = (self.words[1] >> half) * (count >> half) > ~np.multiply(word, count)
        return multiply_high(word, count) + carries if count else word

    def _up_to_in(self, bits: int) -> Callable[[np.uint64], np.uint64]:
        return self._up_to

    def _floyd(self, population: int, shuffle: bool, table: np.ndarray, out: np.ndarray) -> None:
        choosing.floyd(self._index, population, shuffle, table, out)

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

    def _unit_32(self) -> np.float32:
        return np.float32((half_word(self.words) >> 8) * 2.0**-24)
