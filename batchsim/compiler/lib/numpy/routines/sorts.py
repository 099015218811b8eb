"""A stable sort that does not branch on the items: the processor would guess half of them wrong."""

from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import ZERO
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import vector
from batchsim.compiler.staging.calls import copy_bytes, new_list, routine
from batchsim.compiler.staging.flow import Pointer, Variable, loop, repeat_while, when
from batchsim.compiler.staging.values import Value, constant, minimum, where
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import (
    INT,
    UINT,
    Num,
    Number,
    bitcast,
    convert,
    operand,
    pick,
    weak,
)

_RUN = 128  # So many items are sorted by comparing every pair. Such runs are then merged.
_BLOCK = 8  # So many are ranked at a time.
_MOST_IN_LINE = 16  # So few are ranked in one vector, without a call.
_HIGHEST = 2**63 - 1


def fill_order(order: Array, row: Array) -> Array | None:
    """`order[:] = np.argsort(row)`, where `order` has no gaps. May give the items' ranks too."""
    size = row.size
    keys = arrays.allocate([size + _BLOCK], INT)
    visiting.fill(replace(keys, shape=(_BLOCK,), offset=size), lambda: _HIGHEST)
    visiting.fill(replace(keys, shape=(size,)), _key, row)
    if arrays.is_static(size) and size <= _MOST_IN_LINE:
        ranks = _few_ranks(keys, size)
        for index in range(size):
            order.put([weak(ranks.get(index))], index)
        return ranks
    spare = keys if arrays.is_static(size) and size <= _RUN else arrays.allocate([size], INT)
    pointers = (Pointer(arrays.address(x, use=Use.READ), INT) for x in (keys, order, spare))
    _sort_indices(Value(operand(size, INT), INT), *pointers)
    arrays.forget(order.memory)
    return None


def _few_ranks(keys: Array, size: int) -> Array:
    now, width = trace(), -(-size // 4) * 4
    own = Value(now.load(keys.memory, ZERO, vector("i64", width)), INT)
    below = _among_themselves(own, [Value(operand(keys.get(n), INT), INT) for n in range(size)], 0)
    bounded = now.emit(Op.AT_MOST, own.node.type, below.node, operand(size - 1, INT))
    now.store((ranks := arrays.allocate([width], INT)).memory, ZERO, bounded)
    arrays.forget(ranks.memory)
    return replace(ranks, shape=(size,))


def _among_themselves(own: Value, keys: list[Value], first: Value | int) -> Value:
    """For each of a vector's keys, how many are below it, or equal and before it.

    That is to be below it plus 1. For the highest number this wraps, so there all that come
    before are counted instead: the vector's own, and the `first` that precede those.
    """
    places = np.arange(own.width)
    below = where(own == _HIGHEST, constant(places, INT) + first, 0)
    for place, key in enumerate(keys):
        below += (key < own + constant(places > place, INT)).astype(INT)
    return below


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
    ranks = new_list(_RUN)
    for first in loop(0, size, _BLOCK, stays_rolled=True):
        own = (keys + first).vectors(_BLOCK)[0]
        below = Variable(_among_themselves(own, [keys[first + n] for n in range(_BLOCK)], first))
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
