"""The stand-in for `random.Random`, and so for the functions of `random`."""

import math
import operator
import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.random import seeding
from batchsim.compiler.lib.random.parameters import refuse, require
from batchsim.compiler.lib.random.samplers import reals
from batchsim.compiler.lib.random.twister import state, variates

_TAKES_WHOLE_FLOATS = sys.version_info < (3, 12)


class PythonGenerator:
    STANDS_FOR = random.Random

    def __init__(self, words: np.ndarray) -> None:
        self.words = words

    def __copy__(self) -> "PythonGenerator":
        words = self.words.copy()
        words[state.IS_UNSEEDED] = 0  # Python copies only the state.
        return PythonGenerator(words)

    def __deepcopy__(self, memo: object) -> "PythonGenerator":
        return self.__copy__()

    def seed(self, a: Any = None, version: int = 2) -> None:
        if isinstance(a, float | str | bytes):
            raise Unsupported("compiled code can seed random only with an integer")
        if a is not None and not isinstance(a, int):
            raise TypeError("a seed must be None, an int, a float, a str or bytes")
        seeds = np.zeros(seeding.WIDEST, np.uint32)
        length = seeding.append_words(seeds, 0, (seeding.drawn_seed() if a is None else abs(a),))
        state.seed_with_array(self.words, seeds, length)
        state.take_spare(self.words)
        self.words[state.IS_UNSEEDED] = a is None

    def getstate(self) -> tuple[int, tuple[int, ...], float | None]:
        kept = state.spare(self.words) if self.words[state.HAS_SPARE] else None
        return 3, tuple([int(word) for word in self.words[: state.HAS_SPARE]]), kept

    def setstate(self, given: Any) -> None:
        version, key_and_position, kept = given
        require(version == 3 and 0 <= key_and_position[-1] <= state.KEY, "invalid state")
        self.words[: state.HAS_SPARE] = np.array(key_and_position)
        state.take_spare(self.words)
        if kept is not None:
            state.keep_spare(self.words, kept)

    def random(self) -> float:
        return state.unit(self.words)

    def getrandbits(self, k: int, /) -> int:
        count = operator.index(k)
        refuse(count < 0, "number of bits must be non-negative")
        if count > 63:
            raise OverflowError("compiled code has no integers of more than 63 bits")
        return variates.bits(self.words, count)

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> int:
        first, stride = 0 if stop is None else _whole(start), _whole(step)
        if stop is None and stride != 1:
            raise TypeError("Missing a non-None stop argument")
        refuse(stride == 0, "zero step for randrange()")
        width = _whole(start if stop is None else stop) - first
        count = width if stride == 1 else -(-width // stride)
        require(count > 0, "empty range for randrange()")
        return first + stride * self._below(count)

    def randint(self, a: Any, b: Any) -> int:
        first, last = _whole(a), _whole(b)
        require(first <= last, "empty range for randrange()")
        return first + self._up_to(last - first)

    def choice(self, seq: Any) -> Any:
        if not len(seq):
            raise IndexError("Cannot choose from an empty sequence")
        return seq[self._below(len(seq))]

    def shuffle(self, x: Any) -> None:
        for i in range(len(x) - 1, 0, -1):
            j = self._up_to(i)
            x[i], x[j] = x[j], x[i]

    def sample(self, population: Any, k: int, *, counts: Any = None) -> list[Any]:
        if not isinstance(population, Sequence):
            raise TypeError("Population must be a sequence.  For dicts or sets, use sorted(d).")
        if counts is None:
            return [population[int(i)] for i in self._distinct(len(population), k)]
        sums = np.cumsum(np.array(list(counts)))
        require(len(sums) == len(population), "The number of counts does not match the population")
        if sums.dtype.kind != "i":
            raise TypeError("Counts must be integers")
        places = np.searchsorted(sums[:-1], self._distinct(int(sums[-1]), k), side="right")
        return [population[int(i)] for i in places]

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> list[Any]:
        count = len(population)
        if weights is None and cum_weights is None:
            return [population[int(self.random() * count)] for _ in range(k)]
        if weights is not None and cum_weights is not None:
            raise TypeError("Cannot specify both weights and cumulative weights")
        sums = np.array(cum_weights) if weights is None else _running_sums(weights)
        require(len(sums) == count, "The number of weights does not match the population")
        total = sums[-1] + 0.0
        refuse(total <= 0.0, "Total of weights must be greater than zero")
        require(math.isfinite(total), "Total of weights must be finite")
        return [population[_bisected(sums, self.random() * total)] for _ in range(k)]

    def uniform(self, a: Any, b: Any) -> Any:
        return a + (b - a) * self.random()

    def triangular(self, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
        u = self.random()
        if mode is not None and high == low:
            return low + 0.0
        peak = 0.5 if mode is None else (mode - low) / (high - low)
        start, end, area = (
            (high, low, (1.0 - u) * (1.0 - peak)) if u > peak else (low, high, u * peak)
        )
        return start + (end - start) * math.sqrt(area)

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return mu + variates.paired_normal(self.words) * sigma

    def normalvariate(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return mu + variates.ratio_normal(self.words) * sigma

    def lognormvariate(self, mu: Any, sigma: Any) -> float:
        return _finite(reals.exp(float(self.normalvariate(mu, sigma))))

    def expovariate(self, lambd: Any = 1.0) -> Any:
        return reals.inverted_exponential(self.words) / _divisor(lambd)

    def vonmisesvariate(self, mu: float, kappa: float) -> float:
        return variates.vonmises(self.words, float(mu), float(kappa))

    def gammavariate(self, alpha: float, beta: Any) -> Any:
        refuse(alpha <= 0.0 or beta <= 0.0, "gammavariate: alpha and beta must be > 0.0")
        return variates.gamma(self.words, float(alpha)) * beta

    def betavariate(self, alpha: float, beta: float) -> float:
        first = self.gammavariate(alpha, 1.0)
        return first / (first + self.gammavariate(beta, 1.0)) if first else 0.0

    def paretovariate(self, alpha: Any) -> Any:
        return _finite((1.0 - self.random()) ** (-1.0 / _divisor(alpha)))

    def weibullvariate(self, alpha: Any, beta: Any) -> Any:
        return alpha * _finite(reals.inverted_exponential(self.words) ** (1.0 / _divisor(beta)))

    if sys.version_info >= (3, 12):

        def binomialvariate(self, n: int = 1, p: float = 0.5) -> int:
            refuse(n < 0, "n must be non-negative")
            require(0.0 <= p <= 1.0, "p must be in the range 0.0 <= p <= 1.0")
            return variates.binomial(self.words, operator.index(n), float(p))

    def _up_to(self, top: int) -> int:
        return variates.below(self.words, np.uint64(top) + np.uint64(1))

    def _below(self, count: int) -> int:
        return variates.below(self.words, np.uint64(count))

    def _distinct(self, population: int, k: int) -> np.ndarray:
        require(0 <= k <= population, "Sample larger than population or is negative")
        picked = np.empty(k, np.int64)
        variates.distinct(self._below, population, picked)
        return picked


def _whole(number: Any) -> int:
    if _TAKES_WHOLE_FLOATS and isinstance(number, float | np.floating):
        require(int(number) == number, "non-integer argument for randrange()")
        return int(number)
    return int(operator.index(number))


def _divisor(number: Any) -> Any:
    if not isinstance(number, np.generic) and number == 0:
        raise ZeroDivisionError("float division by zero")
    return number


def _finite(result: Any) -> Any:
    if not isinstance(result, np.generic) and result == math.inf:
        raise OverflowError("math range error")
    return result


def _running_sums(weights: Any) -> np.ndarray:
    values = weights if isinstance(weights, np.ndarray) else np.array(list(weights))
    return np.cumsum(values)


def _bisected(sums: np.ndarray, x: Any) -> int:
    """The first place whose sum exceeds `x`, or else the last."""
    low, high = 0, len(sums) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if x < sums[middle] else (middle + 1, high)
    return low
