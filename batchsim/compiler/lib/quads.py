"""A *quad*: four items' float64 values, which a compiled rule treats as one number.

LLVM cannot vectorise a loop over orders by itself, since each one's random draw depends on how many
were filled before it. Uncompiled, a quad is a NumPy array of four, and so is a comparison's mask.
`ir.quads` has the compiled side.
"""

from typing import Any

import numpy as np

from batchsim.compiler.lib.random.splitmix import splitmix

WIDTH = 4


def magnitude(x: Any) -> Any:
    return np.abs(x)


def sqrt(x: Any) -> Any:
    return np.sqrt(x)


def copysign(x: Any, sign: Any) -> Any:
    return np.copysign(x, sign)


def where(mask: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(mask, chosen, otherwise)


def count(mask: Any) -> int:
    return int(np.count_nonzero(mask))


def add_up(total: Any, x: Any) -> Any:
    """`total` plus each element in turn: sums run in the items' order."""
    return total + x[0] + x[1] + x[2] + x[3]


def draws(stream: np.uint64, mask: Any) -> tuple[np.uint64, Any]:
    """`splitmix` for each place in `mask`. Its state only counts, so no draw waits for another."""
    units = np.zeros(WIDTH)
    for place in np.flatnonzero(mask):
        stream, units[place] = splitmix(stream)
    return stream, units


def load(array: np.ndarray, start: int, stop: int) -> Any:
    """Four items of a contiguous array, from `start`, with zeros from `stop` on."""
    values = array[start : min(start + WIDTH, stop)]
    return np.concatenate([values, np.zeros(WIDTH - len(values))])


def store(array: np.ndarray, start: int, stop: int, x: Any) -> None:
    """Write those of the four that lie before `stop`, into a contiguous array of floats."""
    array[start : min(start + WIDTH, stop)] = x[: stop - start]
