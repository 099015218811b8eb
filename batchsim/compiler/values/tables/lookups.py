"""Reading a number from a table of constants, by the cheapest code that its numbers allow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import constant_array
from batchsim.compiler.values.numbers import (
    BOOL,
    INT,
    Num,
    Size,
    convert,
    instruction,
    pick,
    weak,
)

_LONGEST_CHAIN = 4  # Of selects.
_NARROW = np.iinfo(np.int32)


def looked_up(table: np.ndarray, index: Size) -> Any:
    """`table[index]`, for one axis and an index that is known to be in range."""
    if not isinstance(index, Num):
        return table[index]
    if table.tobytes() == table[:1].tobytes() * len(table):
        return table[0]
    if table.dtype.kind != "f":
        low, high = int(table.min()), int(table.max())
        if _NARROW.min <= low and high <= _NARROW.max:
            return convert(_small_integer(table.astype(INT), index, low, high), table.dtype)
    if len(table) > _LONGEST_CHAIN:
        return constant_array(table).get(index)
    result = table[0]
    for place in range(1, len(table)):
        result = pick(equal(index, place), table[place], result)
    return result


def integer_at(numbers: Sequence[int] | np.ndarray, index: Size) -> Any:
    """`numbers[index]`, as one of Python's integers."""
    return weak(looked_up(np.asarray(numbers, INT), index))


def flag_at(flags: Sequence[bool], index: Size) -> Any:
    """`flags[index]`, as one of Python's booleans."""
    return weak(looked_up(np.asarray(flags, BOOL), index))


def _small_integer(table: np.ndarray, index: Num, low: int, high: int) -> Any:
    """Arithmetic is preferred to a load, which vectorised code makes one lane at a time."""
    first, step = int(table[0]), int(table[1] - table[0])
    if np.all(np.diff(table) == step):
        scaled = index if step == 1 else index * step
        return scaled + first if first else scaled
    bits, (others,) = (high - low).bit_length(), np.nonzero(table != low)
    if len(others) == 1:
        return pick(equal(index, int(others[0])), high, low)
    if bits * len(table) > 64:
        return constant_array(table.astype(np.int32)).get(index)
    packed = sum((int(number) - low) << (bits * place) for place, number in enumerate(table))
    shift = (index * bits if bits > 1 else index) & 63
    field = instruction("lshr", np.uint64(packed), shift, INT) & (2**bits - 1)
    return field + low if low else field
