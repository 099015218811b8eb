"""The stand-in for `np.random.RandomState`, and so for the functions of `np.random`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.lib.random import parameters
from batchsim.compiler.lib.random.bits import masked, masked_index, pieces
from batchsim.compiler.lib.random.distributions import Distributions
from batchsim.compiler.lib.random.outlining import outlined
from batchsim.compiler.lib.random.parameters import not_negative, positive, real, refuse, require
from batchsim.compiler.lib.random.samplers import choosing, counts, reals
from batchsim.compiler.lib.random.seeding import Seeds
from batchsim.compiler.lib.random.shapes import Size, draws, shape_of
from batchsim.compiler.lib.random.twister import state
from batchsim.compiler.lib.random.twister.state import HALF, KEY, POSITION

_OUT_OF_RANGE = "Seed must be between 0 and 2**32 - 1"


class LegacyGenerator(Distributions):
    STANDS_FOR = np.random.RandomState
    _COUNT = np.dtype("long")  # On Windows it has 32 bits.

    def __copy__(self) -> "LegacyGenerator":
        return LegacyGenerator(self.words.copy())

    def seed(self, seed: Any = None) -> None:
        words = self.words
        if seed is None:  # The position stays as it is.
            words[:KEY] = Seeds().generate_state(KEY)
            words[0] = 2**31
        elif isinstance(seed, int | np.integer):
            require(0 <= seed <= HALF, _OUT_OF_RANGE)
            state.seed_with_number(words, int(seed))
        else:
            self._seed_with(seed)
        state.take_spare(words)
        words[state.IS_UNSEEDED] = 0

    def _seed_with(self, given: ArrayLike) -> None:
        seeds = np.asarray(given)
        if seeds.dtype.kind not in "iu":
            raise TypeError("a seed must be an integer, or an array of integers")
        require(seeds.ndim < 2 and seeds.size > 0, "Seed must be 1-d and non-empty")
        require((seeds >= 0) & (seeds <= HALF), _OUT_OF_RANGE)
        if isinstance(given, np.ndarray) and seeds.size == 1:
            state.seed_with_number(self.words, int(seeds.sum()))
        else:
            state.seed_with_array(self.words, seeds.astype(np.uint32), len(seeds))

    def get_state(self) -> tuple[str, np.ndarray, int, int, float]:
        words = self.words
        has_spare = int(words[state.HAS_SPARE])
        return "MT19937", words[:KEY].copy(), int(words[POSITION]), has_spare, state.spare(words)

    def set_state(self, given: Any) -> None:
        name, key, position, has_spare, spare = given
        require(name == "MT19937" and 0 <= position <= KEY, "this is not the state of an MT19937")
        self.words[:KEY], self.words[POSITION] = key, position
        state.keep_spare(self.words, float(spare))
        self.words[state.HAS_SPARE] = has_spare

    def random_sample(self, size: Size = None) -> Any:
        return state.unit(self.words) if size is None else self._reals(state.unit, size)

    def random(self, size: Size = None) -> Any:
        return self.random_sample(size)

    def rand(self, *shape: int) -> Any:
        return self.random_sample(shape or None)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Any:
        """Unlike a Generator, it lets `high` be the lower."""
        start = real(low)
        return self._reals(reals.uniform, size, start, parameters.finite_width(start, real(high)))

    def randint(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None, dtype: Any = int
    ) -> Any:
        kind = self._COUNT if dtype is int else np.dtype(dtype)
        return self._integers(low, high, size, dtype, kind, False)

    def random_integers(self, low: Any, high: Any = None, size: Size = None) -> Any:
        first, last = (1, low) if high is None else (low, high)
        return self.randint(first, int(last) + 1, size, "l")

    def tomaxint(self, size: Size = None) -> Any:
        word = _whole_word if self._COUNT.itemsize == 8 else state.half_word
        return draws(lambda: int(np.uint64(word(self.words)) >> np.uint64(1)), size, np.int64)

    def choice(
        self, a: Any, size: Size = None, replace: bool = True, p: ArrayLike | None = None
    ) -> Any:
        return self._choice(a, size, replace, p, 0, True)

    def shuffle(self, x: Any) -> None:
        if not isinstance(x, np.ndarray) or x.size:
            choosing.shuffle_from(lambda top: masked_index(self.words, top), x, 1)

    def permutation(self, x: Any) -> np.ndarray:
        if isinstance(x, int | np.integer):
            items = np.arange(x, dtype=np.promote_types(np.asarray(x).dtype, self._COUNT))
            items = items.astype(self._COUNT) if isinstance(x, int) else items
        elif (items := np.array(x)).ndim == 0:
            raise IndexError("x must be an integer or at least 1-dimensional")
        choosing.shuffle_from(lambda top: masked_index(self.words, top), items, 1)
        return items

    def standard_normal(self, size: Size = None) -> Any:
        return self._reals(reals.standard_normal, size)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
    ) -> np.ndarray:
        centre, spread = parameters.mean_and_covariance(mean, cov)
        factor = parameters.covariance_factor(spread, "rows", check_valid, tol)
        return centre + self.standard_normal((*shape_of(size), len(centre))) @ factor.T

    def standard_exponential(self, size: Size = None) -> Any:
        return self._reals(reals.standard_exponential, size)

    def standard_gamma(self, shape: ArrayLike, size: Size = None) -> Any:
        return self._reals(reals.standard_gamma, size, not_negative(shape, "shape"))

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> np.ndarray:
        weights = positive(alpha, "alpha")
        require(np.ndim(weights) == 1, "alpha must be 1-dimensional")
        return self._dirichlet(weights, size)

    def multinomial(self, n: Any, pvals: ArrayLike, size: Size = None) -> np.ndarray:
        p = np.asarray(parameters.chance(pvals, "pvals"))
        require(p.ndim == 1, "pvals must be a 1-d sequence")
        refuse(p[:-1].sum() > 1.0 + 1e-12, "sum(pvals[:-1]) > 1.0")
        trials = operator.index(int(n) if isinstance(n, float | np.floating) else n)
        refuse(trials < 0, "n < 0")
        out = np.zeros((*shape_of(size), len(p)), self._COUNT)
        if len(p):
            for index in np.ndindex(out.shape[:-1]):
                counts.multinomial(self.words, trials, p, out[index])
        return out

    def _successes(self, n: ArrayLike, p: Any) -> Any:
        return positive(n, "n")

    def _check_urn(self, good: Any, bad: Any, taken: Any) -> None:
        refuse(taken < 1, "nsample < 1 or nsample is NaN")

    def _check_population(self, items: np.ndarray) -> None:
        require(items.ndim < 2, "a must be 1-dimensional")

    def _up_to(self, top: np.uint64) -> np.uint64:
        if top <= HALF:
            return np.uint64(masked_index(self.words, int(top)))
        return _wide_masked(self.words, top)

    def _up_to_in(self, bits: int) -> Callable[[np.uint64], np.uint64]:
        if bits >= 32:
            return self._up_to
        piece = pieces(self.words, bits)
        return lambda top: np.uint64(masked(piece, int(top))) if top else top

    def _distinct(self, population: int, count: int, shuffle: bool) -> np.ndarray:
        return self.permutation(population)[:count]

    def _normal(self, loc: float, scale: float) -> float:
        return loc + scale * reals.standard_normal(self.words)


def _whole_word(words: np.ndarray) -> np.uint64:
    high = np.uint64(state.half_word(words))
    return high << np.uint64(32) | np.uint64(state.half_word(words))


@outlined
def _wide_masked(words: np.ndarray, top: np.uint64) -> np.uint64:
    return masked(lambda: _whole_word(words), top)
