"""`rng` for uncompiled rules. The commonest draws are made with Python's integers, many at a time.

They give the very numbers that `Generator` does, which is written to be compiled and is slow here.
"""

import math
from typing import Any

import numpy as np

from batchsim.compiler.lib.random import MULTIPLIER, Generator

_WORD, _STATE = 2**64 - 1, 2**128 - 1
_REALS = (float, int)


class PlainGenerator(Generator):
    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if dtype is not np.float64 or out is not None or (count := _count(size)) is None:
            return super().random(size, dtype, out)
        return _shaped(self._units(count), size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        is_simple = type(low) in _REALS and type(high) in _REALS and -1e300 < low < high < 1e300
        if not is_simple or (count := _count(size)) is None:
            return super().uniform(low, high, size)
        width = float(high) - float(low)
        return _shaped([low + width * unit for unit in self._units(count)], size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        is_simple = type(loc) in _REALS and type(scale) in _REALS and 0 < scale < 1e300 > abs(loc)
        if not is_simple or (count := _count(size)) is None:
            return super().normal(loc, scale, size)
        units = iter(self._units(2 * count))
        numbers = [
            loc + scale * math.sqrt(-2.0 * math.log(1.0 - a)) * math.cos(2.0 * math.pi * b)
            for a, b in zip(units, units, strict=True)
        ]
        return _shaped(numbers, size)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if dtype is not np.float64 or out is not None or _count(size) is None:
            return super().standard_normal(size, dtype, out)
        return self.normal(0.0, 1.0, size)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        first, stop = (0, low) if high is None else (low, high)
        is_simple = type(first) is type(stop) is int and -(2**31) <= first < stop < 2**31
        if not is_simple or dtype is not np.int64 or endpoint or (count := _count(size)) is None:
            return super().integers(low, high, size, dtype, endpoint)
        numbers = [first + (word * (stop - first) >> 64) for word in self._next_words(count)]
        return np.int64(numbers[0]) if size is None else np.array(numbers).reshape(size)

    def _units(self, count: int) -> list[float]:
        return [(word >> 11) * 2.0**-53 for word in self._next_words(count)]

    def _next_words(self, count: int) -> list[int]:
        own, words = self.words, []
        low, high, step_low, step_high = own.tolist()
        state, step = high << 64 | low, step_high << 64 | step_low
        for _ in range(count):
            state = state * MULTIPLIER + step & _STATE
            mixed = (state >> 64 ^ state) & _WORD
            words.append((mixed << 64 | mixed) >> (state >> 122) & _WORD)
        own[0], own[1] = state & _WORD, state >> 64
        return words


def _count(size: Any) -> int | None:
    """How many numbers are drawn. None for a `size` that is unusual."""
    if size is None:
        return 1
    lengths = size if type(size) is tuple else (size,)
    return math.prod(lengths) if all(type(n) is int and n > 0 for n in lengths) else None


def _shaped(numbers: list[float], size: Any) -> Any:
    return numbers[0] if size is None else np.array(numbers).reshape(size)
