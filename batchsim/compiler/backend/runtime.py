"""What compiled rules need as they run: an arena for their lists and arrays, and fault records."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from batchsim.compiler.ir.code import NULL, Function
from batchsim.compiler.staging.calls import call_c, define, give_back, new_list
from batchsim.compiler.staging.flow import Pointer, Variable, repeat_while, when, word
from batchsim.compiler.staging.values import Value

# The numbers of two faults: a failed allocation, and a path whose code was never finished.
OUT_OF_MEMORY, ABANDONED = 0, 1
ARENA_LIMIT = 2**30  # Bytes.

# An arena starts with these words: its next free byte, the bytes left there, its latest chunk from
# the heap (which starts with the address of the one before), and the bytes in those chunks.
_NEXT, _LEFT, _CHUNK, _HELD = range(4)
FOR_POLLING = 4  # The rest of the header, which starts as zeros.
_HEADER_WORDS, _ON_STACK, _SPARE = 8, 32_768, 65_536

free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
"""For the address of a fault, once it has been read."""


def fault_number(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


@contextmanager
def arena_for(function: Function) -> Iterator[Pointer]:
    """In staged code, an empty arena for one call of `function`, if that uses one."""
    if not any(function.parameters["arena"] in node.args for node in function.nodes()):
        yield Pointer(NULL, np.int64)
        return
    arena = new_list(_HEADER_WORDS + _ON_STACK // 8)
    arena[_NEXT], arena[_LEFT] = (arena + _HEADER_WORDS).address, _ON_STACK
    for place in range(_CHUNK, _HEADER_WORDS):
        arena[place] = 0
    yield arena
    chunk = Variable(arena[_CHUNK])
    for _ in repeat_while(lambda: chunk.value != 0):
        latest = Pointer.at(chunk.value, np.int64)
        chunk.value = latest[0]
        call_c("PyMem_RawFree", "void", latest)


@functools.cache
def allocate() -> Function:
    """`allocate(arena, bytes)`, which gives an address, or null if the arena is full."""

    def allocate(arena: Pointer, wanted: Value) -> Pointer:
        size = (wanted + 23) & -16  # With room for code that reads a word past the end.
        with when(size.view(np.uint64) > arena[_LEFT].view(np.uint64), is_rare=True):
            give_back(_grow(arena, size))
        start = arena[_NEXT]
        arena[_NEXT], arena[_LEFT] = start + size, arena[_LEFT] - size
        return Pointer.at(start, np.uint8)

    return define(allocate, Pointer(NULL, np.int64), word(0), is_inlined=False, allocates=True)


def _grow(arena: Pointer, size: Value) -> Pointer:
    """Allocate from a new chunk."""
    needed, nothing = size + (_SPARE + 16), Pointer(NULL, np.uint8)
    total = arena[_HELD] + needed
    with when((total | size).view(np.uint64) >= ARENA_LIMIT):
        give_back(nothing)
    chunk = _malloc(needed)
    with when(chunk.address == 0):
        give_back(nothing)
    chunk[0], start = arena[_CHUNK], chunk.address + 16
    arena[_NEXT], arena[_LEFT] = start + size, _SPARE
    arena[_CHUNK], arena[_HELD] = chunk.address, total
    return Pointer.at(start, np.uint8)


@functools.cache
def new_fault() -> Function:
    """`new_fault(number, words)`, which leaves room for so many words after the number."""

    def new_fault(number: Value, words: Value) -> Pointer:
        fault = _malloc(8 * words + 8)
        fault[0] = number
        return fault

    return define(new_fault, word(0), word(0), is_inlined=False, is_cold=True)


def _malloc(size: Value) -> Pointer:
    return Pointer(call_c("PyMem_RawMalloc", "ptr", size), np.int64)
