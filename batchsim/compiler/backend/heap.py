"""A heap for each lane, which keeps the lists, objects and arrays that outlast a call.

Compiled code allocates only in the arena. Between `open_heap` and `close_heap` it may also use and
change what the lane's roots lead to. Closing has the `collector` move the survivors.
"""

import ctypes
import functools
import operator
import struct
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.backend import collector, runtime
from batchsim.compiler.backend.collector import BLOCK, CALLS, CAPACITY, HEADER, IS_OPEN, USED
from batchsim.compiler.ir.ahead import prefetch
from batchsim.compiler.ir.code import NULL, Function, Node, builder
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.staging.calls import define, give_back, inlined_routine
from batchsim.compiler.staging.flow import Pointer, Variable, loop, when, word
from batchsim.compiler.staging.kernels import Kernel
from batchsim.compiler.staging.records import Int, Ints
from batchsim.compiler.staging.values import Value, where

__all__ = ["HEADER", "Draft", "Heaps", "before_store", "close_heap", "epoch", "open_heap"]

# The arena's words for an open heap. Those remembered are the old slots with young pointers.
_OLD, _OLD_BYTES, _REMEMBERED, _EPOCH = range(runtime.FOR_HEAP, runtime.FOR_HEAP + 4)
_EPOCH_STEP = 0x5851F42D4C957F2D  # Its multiples lie far from each other, and from zero.
_MOST_UNROLLED = 16  # Roots that are tested without a loop.
_DRAFT_CHUNK, _PREFETCHED = 2048, 512  # Bytes.
_HEADING = struct.Struct("q")


def open_heap(arena: Pointer, row: Pointer) -> None:
    """Before a lane's roots are read. If no `close_heap` follows, the lane is left torn."""
    calls = row[CALLS] + 1
    row[IS_OPEN], row[CALLS] = 1, calls
    arena[_OLD], arena[_OLD_BYTES] = row[BLOCK], row[CAPACITY]
    arena[_REMEMBERED], arena[_EPOCH] = 0, calls * _EPOCH_STEP
    builder().function.ahead[_prefetch_block] = row.node, _prefetch_block


def _prefetch_block(address: Node) -> None:
    block = Pointer.at(Pointer(address, np.int64)[BLOCK], np.uint8)
    for place in range(0, _PREFETCHED, 64):
        prefetch((block + place).node)


def close_heap(arena: Pointer, row: Pointer, root_count: int) -> Value:
    """After the roots are stored. Gives the bytes in use. Every other pointer is stale now."""
    old, remembered = (row[BLOCK], row[CAPACITY]), arena[_REMEMBERED]
    has_young = Variable(remembered != 0)
    for root in range(root_count) if root_count <= _MOST_UNROLLED else loop(root_count):
        has_young.value |= collector.is_outside((row + HEADER)[root], *old)
    with when(has_young.value):
        has_fitted = _collect(row, word(root_count), remembered)
        builder().emit(Op.CHECK, "void", has_fitted.node, detail=runtime.OUT_OF_MEMORY)
    row[IS_OPEN] = 0
    return row[USED]


def epoch(arena: Pointer) -> Value:
    """A number that is another each time a lane's heap is opened."""
    return runtime.Bookkeeping(arena.node, np.int64)[_EPOCH]


@inlined_routine
def before_store(arena: Pointer, first: Pointer, layout: Value, *pointers: Pointer) -> None:
    """The write barrier, for slots that are about to get these `pointers`, or else unknown ones."""
    own = runtime.Bookkeeping(arena.node, np.int64)
    old = own[_OLD], own[_OLD_BYTES]
    is_needed = collector.is_in(first.address, *old)
    if pointers:
        are_young = (collector.is_outside(each.address, *old) for each in pointers)
        is_needed &= functools.reduce(operator.or_, are_young)
    with when(is_needed):
        builder().call_function(_remember(), arena.node, first.node, layout.node)


@functools.cache
def _remember() -> Function:
    def remember(arena: Pointer, first: Pointer, layout: Value) -> None:
        size, stride, _ = runtime.layout_parts(layout)
        with when(arena[_REMEMBERED] == collector.FORGOTTEN):
            give_back()
        with when(size == 8 * stride):  # A slot that has a young pointer is remembered already.
            for place in collector.pointers_in(first.address, layout):
                with when(collector.is_outside(place[0], arena[_OLD], arena[_OLD_BYTES])):
                    give_back()
        wanted = word(8 * collector.STRETCH_WORDS).node
        stretch = Pointer(builder().call_function(runtime.allocate(), arena.node, wanted), np.int64)
        with when(stretch.address != 0):
            stretch[collector.FOLLOWING] = arena[_REMEMBERED]
            stretch[collector.FIRST], stretch[collector.SLOTS] = first.address, layout
        arena[_REMEMBERED] = where(stretch.address != 0, stretch.address, collector.FORGOTTEN)

    pointer = Pointer(NULL, np.int64)
    return define(remember, pointer, pointer, word(0), is_inlined=False)


def _collect(row: Pointer, roots: Value, remembered: Value) -> Value:
    nodes = row.node, roots.node, remembered.node
    return Value(builder().call_function(collector.collect(), *nodes), bool)


@Kernel
def _collect_whole(address: Int, roots: Int) -> Value:
    row = Pointer.at(address, np.int64)
    has_fitted = _collect(row, roots, word(collector.FORGOTTEN))
    row[IS_OPEN] = (~has_fitted).astype(np.int64)
    return has_fitted.astype(np.int64)


@Kernel
def _copy_lanes(targets: Ints, sources: Ints, count: Int, roots: Int) -> Value:
    """Between the rows at these addresses."""
    for pair in loop(count):
        target, source = (Pointer.at(each[pair], np.int64) for each in (targets, sources))
        collector.copy_lane(target, source, roots, failure=word(0))
    return word(1)


class Draft:
    """Objects that Python writes, for `Heaps.adopt`. Each can be adopted by one lane, once."""

    def __init__(self) -> None:
        self._chunks: list[memoryview] = []
        self._address = self._used = self._room = 0

    def new(self, nbytes: int, stride: int = 0, pointers: int = 0) -> tuple[int, memoryview]:
        """An object's address, and its bytes, which are zeros. See `runtime.layout`."""
        size = nbytes + 7 & -8
        if self._used + runtime.OVERHEAD + size + runtime.SLACK > self._room:
            if size >= runtime.ARENA_LIMIT:
                raise MemoryError("a lane's lists and arrays are too large")
            self._used, self._room = 0, size + _DRAFT_CHUNK
            self._chunks.append(memoryview(chunk := bytearray(self._room)))
            self._address = ctypes.addressof(ctypes.c_char.from_buffer(chunk))
        view, start = self._chunks[-1], self._used + runtime.OVERHEAD
        _HEADING.pack_into(view, self._used, runtime.layout(size, stride, pointers))
        self._used = start + size
        return self._address + start, view[start : start + nbytes]


class Heaps:
    """The heaps of some lanes, which are freed with this object."""

    def __init__(self, lanes: int, root_count: int) -> None:
        self.root_count = root_count
        self.rows = np.zeros((lanes, HEADER + root_count), np.int64)
        """For each lane, HEADER words and then its roots."""
        self._address, self._row_bytes = self.rows.ctypes.data, 8 * (HEADER + root_count)
        weakref.finalize(self, _free_blocks, self.rows).atexit = False

    def __deepcopy__(self, memo: dict[int, Any]) -> "Heaps":
        return self.taken(slice(None))

    def __reduce__(self) -> NoReturn:
        raise TypeError("the heaps of lanes hold addresses, which no other process could use")

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + int(self.rows[:, CAPACITY].sum())

    def torn(self) -> np.ndarray:
        """For each lane, whether a fault has left it unusable until `assign` or `adopt`."""
        return self.rows[:, IS_OPEN] != 0

    def taken(self, lanes: ArrayLike | slice) -> "Heaps":
        """Copies of these lanes."""
        result = Heaps(len(self._addresses(lanes)), self.root_count)
        result.assign(slice(None), self, lanes)
        return result

    def assign(self, lanes: ArrayLike | slice, other: "Heaps", sources: ArrayLike | slice) -> None:
        """`self[lanes] = other[sources]`, with copies. One source may serve all."""
        if other.root_count != self.root_count:
            raise ValueError("these heaps have unlike roots")
        if other is self:
            other, sources = self.taken(sources), slice(None)
        targets = self._addresses(lanes)
        origins = np.empty_like(targets)
        origins[:] = other._addresses(sources)
        if self.root_count and not _copy_lanes(targets, origins, len(targets), self.root_count):
            raise MemoryError("the lanes' lists and arrays are too large")

    def adopt(self, lane: int, roots: Sequence[int]) -> None:
        """Give a lane new roots, and a copy of all that they lead to in a `Draft`."""
        lane = range(len(self.rows))[lane]
        self.rows[lane, HEADER:] = roots
        row = self._address + lane * self._row_bytes
        if self.root_count and not _collect_whole(row, self.root_count):
            raise MemoryError("a lane's lists and arrays are too large")

    def _addresses(self, lanes: Any) -> np.ndarray:
        """Of their rows."""
        chosen = np.arange(len(self.rows), dtype=np.int64)[lanes]
        return np.ravel(chosen) * self._row_bytes + self._address


def _free_blocks(rows: np.ndarray) -> None:
    blocks = rows[:, BLOCK]
    for block in blocks[blocks != 0].tolist():
        runtime.free(block)
    rows[:] = 0
