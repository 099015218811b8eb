"""Which of a population's indices `choice` takes, in the order that NumPy takes them."""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.lib.random.bits import unit
from batchsim.compiler.lib.random.parameters import refuse, require
from batchsim.compiler.marks import unchecked

UpTo = Callable[[int], int]
"""Draws from 0 to its argument, both included."""


def checked_chances(p: ArrayLike, population: int) -> np.ndarray:
    """`p` as a new array of float64, after the checks that NumPy makes."""
    given = np.asarray(p)
    precision = np.float32 if given.dtype == np.float32 else np.float64
    chances = given.astype(np.float64)
    require(chances.ndim == 1, "p must be 1-dimensional")
    require(len(chances) == population, "a and p must have same size")
    total = chances.sum()
    refuse(np.isnan(total), "Probabilities contain NaN")
    refuse(np.any(chances < 0), "Probabilities are not non-negative")
    refuse(abs(total - 1.0) > np.finfo(precision).eps ** 0.5, "Probabilities do not sum to 1")
    return chances


def need_no_array(items: Any) -> bool:
    """Whether these are strings or objects, which an array would hold as they are."""
    first = items[0]
    if isinstance(first, str):
        return all(isinstance(item, str) and not isinstance(item, enum.Enum) for item in items)
    if isinstance(first, int | float | complex | np.generic):
        return False
    return isinstance(first, enum.Enum | dict | set) or not hasattr(first, "__len__")


def cumulative(chances: np.ndarray) -> np.ndarray:
    sums = np.cumsum(chances)
    return sums / sums[-1]


def weighted(words: np.ndarray, sums: np.ndarray) -> int:
    """Draw one index, given the cumulative chances."""
    return int(np.searchsorted(sums, unit(words), side="right"))


def distinct_weighted(words: np.ndarray, chances: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with different indices, drawn by `chances`, which is overwritten.

    Each round draws as many as are still missing, and drops the repeats.
    """
    refuse(np.count_nonzero(chances) < len(out), "Fewer non-zero entries in p than size")
    found = 0
    while found < len(out):
        sums = cumulative(chances)
        for _ in range(len(out) - found):
            index = weighted(words, sums)
            if chances[index] > 0:
                chances[index] = 0
                out[found] = index
                found += 1


def floyd(up_to: UpTo, population: int, shuffle: bool, taken: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with different indices below `population`. `taken` is an empty hash table."""
    count = len(out)
    for i in range(count):
        last = population - count + i
        index = up_to(last)
        if taken[slot(taken, index)] == index:
            index = last
        taken[slot(taken, index)] = index
        out[i] = index
    if shuffle:
        shuffle_from(up_to, out, 1)


def slot(table: np.ndarray, index: int) -> int:
    """Where `index` is in a hash table, or else the free slot for it. -1 marks a free slot."""
    place = index % len(table)
    while table[place] != -1 and table[place] != index:
        place = (place + 1) % len(table)
    return place


@unchecked
def shuffle_from(up_to: UpTo, items: Any, first: int) -> None:
    """Fisher and Yates's shuffle of a list, or of an array's rows, from its end down to `first`."""
    for i in range(len(items) - 1, first - 1, -1):
        j = up_to(i)
        held = items[j].copy() if isinstance(items, np.ndarray) and items.ndim > 1 else items[j]
        items[j] = items[i]
        items[i] = held
