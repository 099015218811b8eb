"""Selecting by a mask eight items at a time. Their flags, as a byte, choose a row of a table."""

import functools
from collections.abc import Callable

import numpy as np

from batchsim.compiler.backend import machine
from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Buffer, Node, Space
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import vector
from batchsim.compiler.staging.values import Value
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import INT, Num, Size, llvm_intrinsic, operand, weak

GROUP = 8
_WORDS = vector("i32", GROUP)  # A register of AVX2.


def can_pack(row_bytes: int) -> bool:
    return row_bytes in (4, 8, 16) and machine.has_avx2()


def pack_items(found: Array, total: Array, flags: Array, items: Array) -> Size:
    """Append the rows of `items` whose flags are set, and count them in `total`.

    No array has gaps. Gives how many flags it has dealt with: all but the last few.
    """
    row = found.strides[0]
    words = row * items.dtype.itemsize // 4

    def write(at: Size, first: Size, bits: Num) -> None:
        given = _load(items, first * row, _WORDS)
        places = _places_for(bits, words, "i32")
        packed = trace().call_llvm("x86.avx2.permd", [], _WORDS, given, places)
        trace().store(found.memory, operand(at * row, INT), packed)

    return _pack(found, total, flags, GROUP // words, write)


def pack_indices(found: Array, total: Array, flags: Array) -> Size:
    """As `pack_items`, for the flags' own indices."""

    def write(at: Size, first: Size, bits: Num) -> None:
        places = Value(_places_for(bits, 1, "i64"), INT) + Value(operand(first, INT), INT)
        last = operand(flags.size - 1, INT)
        bounded = trace().emit(Op.AT_MOST, places.node.type, places.node, last)
        trace().store(found.memory, operand(at, INT), bounded)

    return _pack(found, total, flags, GROUP, write)


def _pack(
    found: Array, total: Array, flags: Array, each: int, write: Callable[[Size, Size, Num], None]
) -> Size:
    """`write(at, first, bits)` appends those of `each` rows whose bits are set, then any others."""
    for group in visiting.count(groups := flags.size // GROUP, 0):
        are_set = Value(_load(flags, group * GROUP, vector("i8", GROUP)), np.uint8) != 0
        byte = Num(are_set.bits().node, INT, True)
        for first in range(0, GROUP, each):
            bits, at = weak(byte >> first & 2**each - 1), weak(total.get())
            write(at, group * GROUP + first, bits)
            total.put((), at + llvm_intrinsic("ctpop", INT, bits))
        arrays.forget(found.memory)
    return groups * GROUP


def _load(array: Array, skipped: Size, kind: str) -> Node:
    arrays.note(Use.READ, array.memory)
    return trace().load(array.memory, operand(array.offset + skipped, INT), kind)


def _places_for(bits: Num, words: int, element: str) -> Node:
    """The places of the selected rows' words among eight, and then zeros."""
    table = Buffer(Space.CONSTANT, "i8", data=_table(words))
    places = trace().load(table, operand(bits * GROUP, INT), vector("i8", GROUP))
    return trace().cast("zext", places, vector(element, GROUP))


@functools.cache
def _table(words: int) -> bytes:
    rows = (
        bytes(place for place in range(GROUP) if bits >> place // words & 1)
        for bits in range(2 ** (GROUP // words))
    )
    return b"".join(row.ljust(GROUP, b"\0") for row in rows)
