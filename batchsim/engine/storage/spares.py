"""The outputs of a small batch's earlier step, to be returned again once the caller has let go.

Making half a dozen arrays takes as long as stepping a hundred lanes. Machine code can tell in a
fraction of that time that nothing refers to the old ones or to their memory, and that none has been
given another shape or other flags.
"""

import functools
from collections.abc import Callable

import numpy as np

from batchsim.compiler.staging import Pointer, Value, Variable, loop, when
from batchsim.compiler.staging.cpython import (
    ARRAY_WORDS,
    HEADER_WORDS,
    array_words,
    builtin,
    tuple_items,
)
from batchsim.engine.storage.recycling import MOST_KEPT, Arrays

SMALL = 2**22
"""The most bytes of outputs for which this pays."""
_PAUSE = 1024  # Steps, before trying again with a caller that has kept its results.


class Spares:
    """`new()` gives outputs to which nothing else refers. One thread at a time may use this."""

    _are_same: Callable[..., int]

    def __init__(self, new: Callable[[], Arrays] | None) -> None:
        self._new, self._wait = new, 0 if new else -1
        self._kept: list[tuple[Arrays, tuple[int, int], np.ndarray]] = []
        """Outputs, the arguments for `same_words`, and the memory for its record."""

    def take(self) -> Arrays | None:
        """None if the caller is to make the outputs itself."""
        if self._wait:
            self._wait -= 1
            return None
        for entry in self._kept:
            if self._are_same(*entry[1]):
                return entry[0]
        if len(self._kept) == MOST_KEPT:
            self._kept, self._wait = [], _PAUSE
            return None
        self._are_same, entry = _comparer(), _entry(self._new())  # type: ignore[misc]
        self._are_same(*entry[1], True)
        self._kept.append(entry)
        return entry[0]


def _entry(outputs: Arrays) -> tuple[Arrays, tuple[int, int], np.ndarray]:
    size = sum(ARRAY_WORDS + HEADER_WORDS + 2 * array.ndim for array in outputs)
    record = np.zeros(HEADER_WORDS + size, np.int64)
    return outputs, (id(outputs), record.ctypes.data), record


@functools.cache
def _comparer() -> Callable[..., int]:
    return builtin(same_words)


def same_words(argument: Callable[[int], Value], count: Value) -> Value:
    """(id(outputs), record): whether they are as recorded. With one more argument, it records them.

    The record has the objects' own words, among which are their counts of references.
    """
    outputs, place, is_same = argument(0), Variable(argument(1)), Variable(1)

    def compare(words: Pointer, length: Value | int) -> None:
        with when(is_same.value != 0):  # So an array that has gained axes is not followed.
            record, differences = Pointer.at(place.value, np.int64), Variable(0)
            with when(count > 2, is_rare=True):
                for index in loop(0, length, stays_rolled=True):
                    record[index] = words[index]
            for index in loop(0, length, stays_rolled=not isinstance(length, int)):
                differences.value |= record[index] ^ words[index]
            place.value += 8 * length
            is_same.value = (differences.value == 0).astype(np.int64)

    compare(Pointer.at(outputs, np.int64), HEADER_WORDS)
    arrays, length = tuple_items(outputs)
    for number in loop(length):
        own, axes, shape, strides, base = array_words(arrays[number])
        compare(own, ARRAY_WORDS)
        compare(shape, axes)
        compare(strides, axes)
        with when(base.address != 0):  # Views of the array refer to this instead.
            compare(base, HEADER_WORDS)
    return is_same.value
