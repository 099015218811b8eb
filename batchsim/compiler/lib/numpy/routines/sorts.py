"""A stable sort that does not branch on the items: the processor would guess half of them wrong."""

from typing import Any

import numpy as np

from batchsim.compiler.staging.calls import copy_bytes, new_list, routine
from batchsim.compiler.staging.flow import Pointer, Variable, loop, repeat_while, when
from batchsim.compiler.staging.values import Value, constant, minimum, where
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import INT, UINT, Num, Number, bitcast, convert, operand, pick

_RUN = 128  # So many items are sorted by comparing every pair. Such runs are then merged.
_BLOCK = 8  # So many are ranked at a time.
_HIGHEST = 2**63 - 1


def fill_order(order: Array, row: Array) -> None:
    """`order[:] = np.argsort(row)`, where `order` has no gaps."""
    size = row.size
    keys = arrays.allocate([size + _BLOCK], INT)
    is_short = arrays.is_static(size) and size <= _RUN
    spare = keys if is_short else arrays.allocate([size], INT)
    for place in range(_BLOCK):
        keys.put([size + place], _HIGHEST)
    visiting.fill(arrays.dense(keys.memory, [size]), _key, row)
    pointers = (Pointer(arrays.address(x, use=Use.READ), INT) for x in (keys, order, spare))
    _sort_indices(Value(operand(size, INT), INT), *pointers)
    arrays.forget(order.memory)


def _key(item: Any) -> Number:
    """An int64 that sorts as the item does: the two zeros are equal, and every NaN comes last."""
    dtype = item.dtype
    if dtype.kind != "f":
        return convert(item, INT) ^ ~_HIGHEST if dtype == UINT else convert(item, INT)
    whole = np.dtype(f"i{dtype.itemsize}")
    bits = bitcast(Num(operand(item, dtype), dtype), whole)
    top, infinity = np.iinfo(whole).max, np.array(np.inf, dtype).view(whole).item()
    size = bits & top
    return pick(size > infinity, top, pick(bits < 0, -size, size))


@routine
def _sort_indices(size: Value, keys: Pointer, order: Pointer, spare: Pointer) -> None:
    """A block of the highest number follows the keys. `spare` is for more than one run."""
    for start in loop(0, size, _RUN, stays_rolled=True):
        length = minimum(size - start, _RUN)
        ranks = _ranks(keys + start, length)
        for index in loop(length, stays_rolled=True):
            order[start + ranks[index]] = start + index
    with when(size > _RUN, is_rare=True):
        width = Variable(_RUN)
        for _ in repeat_while(lambda: width.value < size, stays_rolled=True):
            copy_bytes(spare, order, size * 8)
            for start in loop(0, size, width.value * 2, stays_rolled=True):
                middle, end = (minimum(start + width.value * n, size) for n in (1, 2))
                _merge(keys, spare, order, start, middle, end)
            width.value *= 2


def _ranks(keys: Pointer, size: Value) -> Pointer:
    """For each key, how many are below it, or equal and before it: that is, below it plus 1."""
    ranks, places = new_list(_RUN), np.arange(_BLOCK)
    for first in loop(0, size, _BLOCK, stays_rolled=True):
        own = (keys + first).vectors(_BLOCK)[0]
        # The highest number plus 1 wraps, so the keys before it are counted here instead.
        below = Variable(where(own == _HIGHEST, constant(places, INT) + first, 0))
        for place in range(_BLOCK):
            below.value += (keys[first + place] < own + constant(places > place, INT)).astype(INT)
        for other in loop(0, size - _BLOCK, _BLOCK, stays_rolled=True):
            bound, start = (
                own + (other < first).astype(INT),
                where(other < first, other, other + _BLOCK),
            )
            for place in range(_BLOCK):
                below.value += (keys[start + place] < bound).astype(INT)
        (ranks + first).vectors(_BLOCK)[0] = below.value
    return ranks


def _merge(keys: Pointer, runs: Pointer, order: Pointer, *edges: Value) -> None:
    """The two runs of indices that lie between three edges become one."""
    start, middle, end = edges
    left, right = Variable(start), Variable(middle)
    for place in loop(start, end, stays_rolled=True):
        one, other = (runs[minimum(side.value, end - 1)] for side in (left, right))
        takes_right = (right.value < end) & ((left.value == middle) | (keys[other] < keys[one]))
        order[place] = where(takes_right, other, one)
        left.value += (~takes_right).astype(INT)
        right.value += takes_right.astype(INT)
