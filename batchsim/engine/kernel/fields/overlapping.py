"""Whether two of a rule's arrays have an item in common, as `np.shares_memory` tells."""

from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Space
from batchsim.compiler.values import arrays, control, visiting
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arithmetic import both, either, equal, larger, smaller
from batchsim.compiler.values.arrays import Array, ArrayMemory, is_static
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import BOOL, Flag, Size, address_number, weak


def known_overlap(a: Array, b: Array) -> bool | None:
    """For arrays that may be written. None if it cannot be told while compiling."""
    if a.dtype != b.dtype or is_same(a.size, 0) or is_same(b.size, 0):
        return False
    if a.memory is b.memory:
        if is_whole(a) or is_whole(b) or visiting.is_same_view(a, b):
            return True
        if not all(is_static(x.offset, *x.shape, *x.strides) for x in (a, b)):
            return None
        places: list[Any] = [x.place(np.indices(x.shape)) for x in (a, b)]
        return bool(np.isin(*places).any())
    older, newer = sorted((a.memory, b.memory), key=lambda memory: memory.born)
    if not (newer.is_merged or newer.space is Space.POINTER):
        return False
    first, second = _origins(older), _origins(newer)
    return None if first is None or second is None or first & second else False


def overlap(a: Array, b: Array) -> Flag:
    """As `known_overlap`, but tested when the code runs if need be."""
    if (known := known_overlap(a, b)) is not None:
        return known
    trace().note(Use.COMPARE, a.memory, b.memory)
    if not visiting.overlaps(a, b):
        return False
    if a.memory is not b.memory:
        a, b = _from_address_zero(a), _from_address_zero(b)
    (a_first, a_last), (b_first, b_last) = _ends(a), _ends(b)

    def has_common_item() -> Flag:
        found = visiting.variable(False, BOOL)
        for index in visiting.indices(a.shape, 1):
            for other in visiting.indices(b.shape, 1):
                found.put((), either(found.get(), equal(a.place(index), b.place(other))))
        return weak(found.get())

    return control.branch(
        both(both(a_first <= b_last, b_first <= a_last), both(a.size > 0, b.size > 0)),
        lambda: control.branch(equal(a.offset, b.offset), lambda: True, has_common_item),
        lambda: False,
    )


def is_whole(array: Array) -> bool:
    """Whether an array that may be written has every item of its memory."""
    return is_same(array.size, array.memory.size)


def is_apart_from_rows(array: Array, own: Array) -> bool:
    """Whether a field's array is either its `own` row, or lies in no field's row."""
    if array.memory.space not in (Space.ROW, Space.POINTER):
        return True
    if (origins := _origins(array.memory)) is None:
        return False
    rows = {memory for memory in origins if memory.space is Space.ROW}
    return not rows or (rows == {own.memory} and all(map(is_same, array.strides, own.strides)))


def _origins(memory: ArrayMemory) -> set[ArrayMemory] | None:
    """The memory that it may be in Python, which knows nothing of merges. None if it may be any."""
    starts, seen, work = trace().loop_starts, {memory}, [memory]
    while work:
        each = work.pop()
        may_gain_sources = each.is_merged and starts and each.born > starts[0]
        if may_gain_sources or (each.space is Space.POINTER and not each.sources):
            return None
        work += each.sources - seen
        seen |= each.sources
    return {each for each in seen if not each.is_merged}


def _from_address_zero(array: Array) -> Array:
    """With an offset that can be compared with those in other memory. It must not be read."""
    address = address_number(arrays.address(array, use=Use.READ))
    return Array(array.memory, array.shape, array.strides, address // array.dtype.itemsize)


def _ends(array: Array) -> tuple[Size, Size]:
    """The lowest and the highest offset of its items."""
    spans: list[Any] = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
    lowest = sum((smaller(span, 0) for span in spans), array.offset)
    return lowest, sum((larger(span, 0) for span in spans), array.offset)
