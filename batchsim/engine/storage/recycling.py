"""Large fresh arrays, made from the memory of earlier ones that nobody holds any more.

The C library hands a large block back to the system when it is freed, and the next one is zeroed
again a page at a time. That would take longer than the step that fills it.
"""

import functools
import math
from collections import deque
from collections.abc import Callable, Sequence
from sys import getrefcount

import numpy as np

Arrays = tuple[np.ndarray, ...]
_LARGE = 2**15  # Bytes. A few such blocks, freed together, make glibc shrink its heap.
MOST_KEPT = 3  # A caller often holds the results of one or two earlier steps.
_CACHE_LINE = 64


def allocator(
    shape: tuple[int, ...], dtype: np.dtype, count: int | None = None
) -> Callable[[], np.ndarray]:
    """A function that does what `np.empty(shape, dtype)` does. One thread at a time may call it.

    With a `count`, it gives so many such arrays at once, along a new first axis.
    """
    size = math.prod(shape) * dtype.itemsize
    if size * (count or 1) < _LARGE:
        whole = shape if count is None else (count, *shape)
        return functools.partial(np.empty, whole, dtype)
    # An odd number of lines, so that arrays that are written together fall in different cache sets.
    apart = (-(-size // _CACHE_LINE) | 1) * _CACHE_LINE

    def new() -> np.ndarray:
        memory = np.empty((count or 1) * apart + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        rows = memory[start : start - _CACHE_LINE].reshape(-1, apart)[:, :size].view(dtype)
        return rows.reshape(shape if count is None else (count, *shape))

    return _recycler(new)


def zeroed_allocator(forms: Sequence[tuple[tuple[int, ...], np.dtype]]) -> Callable[[], Arrays]:
    """Gives an array for each (shape, dtype): all zeros, or all as an earlier call's were left."""
    places, size = [], 0
    for shape, dtype in forms:
        places.append((shape, dtype, size))
        size += -(-math.prod(shape) * dtype.itemsize // _CACHE_LINE) * _CACHE_LINE

    def new() -> Arrays:
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        first = -memory.ctypes.data % _CACHE_LINE if size >= _LARGE else 0
        return tuple([np.ndarray(shape, dtype, memory, first + at) for shape, dtype, at in places])

    if size < _LARGE:
        return new
    kept: deque[tuple[Arrays, int]] = deque(maxlen=MOST_KEPT)

    def allocate() -> Arrays:
        """As `_recycler`, for arrays that have one base."""
        for arrays, when_unused in kept:
            if getrefcount(arrays[0].base) == when_unused:
                break
        else:
            arrays = new()
            kept.appendleft((arrays, getrefcount(arrays[0].base)))
        return tuple(map(np.ndarray.view, arrays))

    return allocate


def _recycler(new: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
    kept: deque[tuple[np.ndarray, int]] = deque(maxlen=MOST_KEPT)

    def allocate() -> np.ndarray:
        # Every view of a view refers to the array that owns the memory, and so does every tensor.
        for array, when_unused in kept:
            if getrefcount(array.base) == when_unused:
                return array.view()
        array = new()
        kept.appendleft((array, getrefcount(array.base)))
        return array.view()

    return allocate


def lent(array: np.ndarray) -> np.ndarray:
    """A view of `array` that does not own its memory, and so cannot be resized in place."""
    return np.asarray(_Loan(array))


class _Loan:
    """The base of one array. Every view and tensor made from that array keeps it alive."""

    def __init__(self, memory: np.ndarray) -> None:
        self._memory, self.__array_interface__ = memory, memory.__array_interface__
