"""A *quad*: four items' float64 values, which a compiled rule treats as one number.

LLVM cannot vectorise a loop over orders by itself, since each one's random draw depends on how many
were filled before it. Uncompiled, a quad is a NumPy array of four, and so is a comparison's mask.
`vectors` has the compiled side.
"""

import numpy as np

from batchsim.compiler.lib.random.splitmix import splitmix

WIDTH = 4


def magnitude(x: np.ndarray) -> np.ndarray:
    return np.abs(x)


def sqrt(x: np.ndarray) -> np.ndarray:
    return np.sqrt(x)


def copysign(x: np.ndarray | float, sign: np.ndarray | float) -> np.ndarray:
    return np.copysign(x, sign)


def where(
    mask: np.ndarray, chosen: np.ndarray | float, otherwise: np.ndarray | float
) -> np.ndarray:
    return np.where(mask, chosen, otherwise)


def count(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def add_up(total: float, x: np.ndarray) -> float:
    """`total` plus each element in turn: sums run in the items' order."""
    return total + x[0] + x[1] + x[2] + x[3]


def draws(stream: np.uint64, mask: np.ndarray) -> tuple[np.uint64, np.ndarray]:
    """`splitmix` for each place in `mask`. Its state only counts, so no draw waits for another."""
    units = np.zeros(WIDTH)
    for place in np.flatnonzero(mask):
        stream, units[place] = splitmix(stream)
    return stream, units


def load(array: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Four items of a contiguous array, from `start`, with zeros from `stop` on."""
    values = array[start : min(start + WIDTH, stop)]
    return np.concatenate([values, np.zeros(WIDTH - len(values))])


def store(array: np.ndarray, start: int, stop: int, x: np.ndarray) -> None:
    """Write those of the four that lie before `stop`, into a contiguous array of floats."""
    array[start : min(start + WIDTH, stop)] = x[: stop - start]
