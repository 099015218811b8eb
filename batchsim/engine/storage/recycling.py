"""Large fresh arrays, made from the memory of earlier ones that nobody holds any more.

The C library hands a large block back to the system when it is freed, and the next one is zeroed
again a page at a time. That would take longer than the step that fills it.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

_LARGE = 4 * 2**20  # Bytes.
_MOST_SPARE = 2  # Enough for the observations and final observations of a step.


def allocator(shape: tuple[int, ...], dtype: np.dtype) -> Callable[[], np.ndarray]:
    """A function that does what `np.empty(shape, dtype)` does."""
    new = functools.partial(np.empty, shape, dtype)
    if math.prod(shape) * dtype.itemsize < _LARGE:
        return new
    spare: list[np.ndarray] = []
    return lambda: np.asarray(_Loan(spare.pop() if spare else new(), spare))


def lent(array: np.ndarray) -> np.ndarray:
    """A view of `array` that does not own its memory, and so cannot be resized in place."""
    return np.asarray(_Loan(array, []))


class _Loan:
    """The base of one array. Every view and tensor made from that array keeps it alive."""

    def __init__(self, memory: np.ndarray, spare: list[np.ndarray]) -> None:
        self._memory, self._spare = memory, spare
        self.__array_interface__ = memory.__array_interface__

    def __del__(self, most: int = _MOST_SPARE) -> None:
        if len(self._spare) < most:
            self._spare.append(self._memory)
