"""The sum of a row of floats of any length, in NumPy's order."""

from typing import Any

from batchsim.compiler.staging import Pointer, Value
from batchsim.compiler.staging.calls import give_back, new_list, routine
from batchsim.compiler.staging.flow import Variable, loop, repeat_while, when
from batchsim.compiler.staging.values import constant
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import INT, Num, operand

# NumPy's pairwise summation keeps 8 running sums, and halves any row of more than 128 items.
PARTIAL_SUMS, BLOCK = 8, 128


def in_pairs(totals: list[Any]) -> Any:
    while len(totals) > 1:
        totals = [a + b for a, b in zip(totals[::2], totals[1::2], strict=True)]
    return totals[0]


def long_sum(row: Array) -> Num:
    """The sum of any row, by a routine whose size does not grow with the row's."""
    size, step = (Value(operand(x, INT), INT) for x in (row.size, row.strides[0]))
    total = _sum_by_halves(Pointer(arrays.address(row), row.dtype), size, step)
    return Num(total.node, row.dtype)


@routine
def _sum_by_halves(items: Pointer, length: Value, step: Value) -> Value:
    """For each level of halving, a stack has the second half's length, then the first's sum."""
    with when(length <= BLOCK):
        give_back(_block_sum(items, length, step))
    seconds, firsts = new_list(64), Pointer(new_list(64).node, items.dtype)
    start, size, depth = Variable(0), Variable(length), Variable(1)
    seconds[0] = -1  # The bottom.
    total = Variable(constant(0, items.dtype))
    for _ in repeat_while(lambda: size.value > 0):
        for _ in repeat_while(lambda: size.value > BLOCK):
            half = size.value >> 1 & -PARTIAL_SUMS
            seconds[depth.value], size.value = size.value - half, half
            depth.value += 1
        total.value = _block_sum(items + start.value * step, size.value, step)
        start.value += size.value
        for _ in repeat_while(lambda: seconds[depth.value - 1] == 0):
            depth.value -= 1
            total.value = firsts[depth.value] + total.value
        firsts[depth.value - 1], size.value = total.value, seconds[depth.value - 1]
        seconds[depth.value - 1] = 0
    return total.value


def _block_sum(items: Pointer, size: Value, step: Value) -> Value:
    whole, zero = size & -PARTIAL_SUMS, constant(0, items.dtype)
    sums = [Variable(zero) for _ in range(PARTIAL_SUMS)]
    for first in loop(0, whole, PARTIAL_SUMS, stays_rolled=True):
        for place, each in enumerate(sums):
            each.value += items[(first + place) * step]
    total = Variable(in_pairs([each.value for each in sums]))
    for last in loop(whole, size, stays_rolled=True):
        total.value += items[last * step]
    return total.value
