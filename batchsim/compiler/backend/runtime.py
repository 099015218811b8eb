"""What compiled rules need as they run: an arena for their lists and arrays, and fault records."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from batchsim.compiler.ir.code import NULL, Buffer, Function, Space, builder
from batchsim.compiler.staging.calls import call_c, clear_bytes, define, give_back, new_list
from batchsim.compiler.staging.flow import Pointer, Variable, repeat_while, when, word
from batchsim.compiler.staging.values import Value

# The numbers of two faults: a failed allocation, and a path whose code was never finished.
OUT_OF_MEMORY, ABANDONED = 0, 1
ARENA_LIMIT = 2**30  # Bytes.

# An arena starts with these words: its next free byte, the end of that room, its latest chunk from
# the heap (which starts with the address of the one before), and the bytes in those chunks.
_NEXT, _END, _CHUNK, _HELD = range(4)
FOR_POLLING, FOR_HEAP = 4, 8  # The rest of the header, which starts as zeros.
_HEADER_WORDS, _ON_STACK, _SPARE = 12, 32_768, 65_536

# Two words lie before each allocation: its layout, and a link that is zero outside the collector.
LAYOUT, LINK, OVERHEAD = -2, -1, 16
SLACK = 8  # Bytes after the last allocation, for code that reads a word past an array's end.
LONGEST_SLOT = 2**15 - 1  # In words.

free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
"""For the address of a fault, once it has been read."""


def layout(size: Any, stride: int = 0, pointers: int = 0) -> Any:
    """One word for `size` bytes of slots, each of `stride` words that start with `pointers`."""
    return size | stride << 32 | pointers << 48


def layout_parts(packed: Value) -> tuple[Value, Value, Value]:
    return packed & 2**32 - 1, packed >> 32 & LONGEST_SLOT, packed >> 48


def fault_number(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


@contextmanager
def arena_for(function: Function) -> Iterator[Pointer]:
    """In staged code, an empty arena for one call of `function`, if that uses one."""
    if not any(function.parameters["arena"] in node.args for node in function.nodes()):
        yield Pointer(NULL, np.int64)
        return
    arena = new_list(_HEADER_WORDS + (_ON_STACK + SLACK) // 8)
    start = (arena + _HEADER_WORDS).address
    arena[_NEXT], arena[_END] = start, start + _ON_STACK
    for place in range(_CHUNK, _HEADER_WORDS):
        arena[place] = 0
    yield arena
    chunk = Variable(arena[_CHUNK])
    for _ in repeat_while(lambda: chunk.value != 0):
        latest = Pointer.at(chunk.value, np.int64)
        chunk.value = latest[0]
        call_c("PyMem_RawFree", "void", latest)


class Bookkeeping(Pointer):
    """To words that no list or array overlaps, so that LLVM need not read those again."""

    def _buffer(self, space: Space = Space.LIST) -> Buffer:
        return Buffer(space, "i64", base=self.node, name="bookkeeping")


@functools.cache
def allocate() -> Function:
    """`allocate(arena, bytes)`, which gives an address, or null if the arena is full."""

    def allocate(arena: Pointer, wanted: Value) -> Pointer:
        return _take(arena, wanted, word(0))

    return define(allocate, Pointer(NULL, np.int64), word(0), is_inlined=False, allocates=True)


@functools.cache
def allocate_slots(is_inlined: bool) -> Function:
    """As `allocate`, with a `layout` as well. Slots that hold pointers start as zeros."""

    def allocate_slots(arena: Pointer, wanted: Value, slots: Value) -> Pointer:
        start = _take(arena, wanted, slots)
        with when(slots != 0):
            clear_bytes(start, wanted)
        return start

    like = Pointer(NULL, np.int64), word(0), word(0)
    return define(allocate_slots, *like, is_inlined=is_inlined, allocates=not is_inlined)


def _take(arena: Pointer, wanted: Value, slots: Value) -> Pointer:
    size, own = (wanted + 7) & -8, Bookkeeping(arena.node, np.int64)
    needed, free = size + OVERHEAD, Variable(own[_NEXT])
    with when(needed.view(np.uint64) > (own[_END] - free.value).view(np.uint64), is_rare=True):
        free.value = Value(builder().call_function(_grow(), arena.node, needed.node), np.int64)
        with when(free.value == 0):
            give_back(Pointer(NULL, np.int64))
    own[_NEXT] = free.value + needed
    start = Bookkeeping(Pointer.at(free.value + OVERHEAD, np.int64).node, np.int64)
    start[LAYOUT], start[LINK] = size | slots, 0
    return start


@functools.cache
def _grow() -> Function:
    def grow(arena: Pointer, needed: Value) -> Value:
        """The first free byte of a new chunk, or 0 if there is no memory for one."""
        room = needed + _SPARE
        total = arena[_HELD] + room
        with when((total | needed).view(np.uint64) >= ARENA_LIMIT):
            give_back(word(0))
        chunk = malloc(room + (16 + SLACK))
        with when(chunk.address == 0):
            give_back(word(0))
        chunk[0], start = arena[_CHUNK], chunk.address + 16
        arena[_END], arena[_CHUNK], arena[_HELD] = start + room, chunk.address, total
        return start

    return define(grow, Pointer(NULL, np.int64), word(0), is_inlined=False, is_cold=True)


@functools.cache
def new_fault() -> Function:
    """`new_fault(number, words)`, which leaves room for so many words after the number."""

    def new_fault(number: Value, words: Value) -> Pointer:
        fault = malloc(8 * words + 8)
        fault[0] = number
        return fault

    return define(new_fault, word(0), word(0), is_inlined=False, is_cold=True)


def malloc(size: Value) -> Pointer:
    return Pointer(call_c("PyMem_RawMalloc", "ptr", size), np.int64)
