"""The copying collector, which moves what a lane still needs from the arena into the lane's block.

A lane has a row of words: those named below, and then its roots. Objects in its block are *old*,
and all others are *young*. Every pointer is null or the start of an object, whose layout says where
that object's own pointers are.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from batchsim.compiler.backend import runtime
from batchsim.compiler.backend.runtime import LAYOUT, LINK, OVERHEAD, SLACK, layout_parts
from batchsim.compiler.ir.code import NULL, Function
from batchsim.compiler.staging.calls import call_c, copy_bytes, define, give_back, new_list
from batchsim.compiler.staging.flow import Pointer, Variable, loop, repeat_while, when, word
from batchsim.compiler.staging.values import Value, constant, where

BLOCK, USED, CAPACITY, IS_OPEN, CALLS, HEADER = range(6)

# A stretch of slots is a record of three words. Those that may hold young pointers form a chain.
FOLLOWING, FIRST, SLOTS, STRETCH_WORDS = range(4)
FORGOTTEN = -1
"""In the place of such a chain, if it is not complete."""
# In bytes. A small heap is then not collected whole after every call, and blocks come in few sizes,
# so that the C library can give one lane's to the next.
_HEADROOM = 256
_LARGEST_WITHOUT_CALL = 128


def is_in(address: Value, block: Value, capacity: Value) -> Value:
    """The end counts too, since an empty object may lie there."""
    return (address - block).view(np.uint64) <= capacity.view(np.uint64)


def is_outside(address: Value, block: Value, capacity: Value) -> Value:
    return (address != 0) & ~is_in(address, block, capacity)


def pointers_in(first: Value, layout: Value) -> Iterator[Pointer]:
    """A loop over the words that hold pointers, in the slots at `first`."""
    size, stride, pointers = layout_parts(layout)
    with when(pointers != 0):
        for slot in loop(first, first + size, 8 * stride, stays_rolled=True):
            for place in loop(pointers, stays_rolled=True):
                yield _words(slot) + place


@functools.cache
def collect() -> Function:
    """`collect(row, roots, remembered)`, which tells whether there was memory enough.

    The young objects that can be reached are appended to the block if they fit. Otherwise all that
    can be reached moves to a new block, with as much room again, so each byte moves seldom.
    """

    def collect(row: Pointer, roots: Value, remembered: Value) -> Value:
        start = new_list(STRETCH_WORDS)
        start[FIRST], start[SLOTS] = (row + HEADER).address, runtime.layout(8 * roots, 1, 1)
        is_whole = Variable((remembered == FORGOTTEN) | (row[BLOCK] == 0))
        for _ in repeat_while(lambda: constant(True, bool), stays_rolled=True):
            whole = is_whole.value
            start[FOLLOWING] = where(whole, 0, remembered)
            kept = where(whole, 0, row[BLOCK]), where(whole, 0, row[CAPACITY])
            head, size = _mark(start, *kept)
            with when(whole | (row[USED] + size <= row[CAPACITY])):
                give_back(_move(row, start, head, size, whole, kept))
            for each in _marked(head):
                each[LINK] = 0
            is_whole.value = True
        return constant(False, bool)

    return define(collect, Pointer(NULL, np.int64), word(0), word(0), is_inlined=False)


def _mark(start: Pointer, block: Value, capacity: Value) -> tuple[Pointer, Value]:
    """Chain the objects outside a block that the stretches from `start` lead to, breadth first.

    Gives an object of no size that begins and ends the chain, and the bytes that the others take.
    """
    head = new_list(OVERHEAD // 8) + OVERHEAD // 8
    head[LINK], last, size = head.address, Variable(head.address), Variable(0)

    def visit(place: Pointer) -> None:
        found = _words(place[0])
        with when(is_outside(found.address, block, capacity)), when(found[LINK] == 0):
            _words(last.value)[LINK], found[LINK] = found.address, head.address
            last.value = found.address
            size.value += _size(found) + OVERHEAD

    _in_stretches(start, visit)
    current = Variable(head[LINK])
    for _ in repeat_while(lambda: current.value != head.address, stays_rolled=True):
        for place in pointers_in(current.value, _words(current.value)[LAYOUT]):
            visit(place)
        current.value = _words(current.value)[LINK]
    return head, size.value


def _marked(head: Pointer) -> Iterator[Pointer]:
    """A loop over a chain of objects, whose body may change their links."""
    following = Variable(head[LINK])
    for _ in repeat_while(lambda: following.value != head.address, stays_rolled=True):
        each = _words(following.value)
        following.value = each[LINK]
        yield each


def _move(
    row: Pointer, start: Pointer, head: Pointer, size: Value, whole: Value, kept: tuple[Value, ...]
) -> Value:
    """Copy the marked objects to the end of the block, or with `whole` to a new one."""
    before = row[BLOCK]
    with when(whole):
        with when(size >= runtime.ARENA_LIMIT):
            give_back(constant(False, bool))
        _new_block(row, (2 * size + 2 * _HEADROOM - 1) & -_HEADROOM, constant(False, bool))
    first = row[BLOCK] + row[USED]
    free = Variable(first)
    for each in _marked(head):
        copy = _words(free.value + OVERHEAD)
        copy[LAYOUT], copy[LINK], each[LINK] = each[LAYOUT], 0, copy.address
        _copy(copy, each, _size(each))
        free.value = copy.address + _size(each)
    row[USED] += size

    def forward(place: Pointer) -> None:
        with when(is_outside(place[0], *kept)):
            place[0] = _words(place[0])[LINK]

    _in_stretches(start, forward)
    _in_objects(first, free.value, forward)
    with when(whole):
        call_c("PyMem_RawFree", "void", _words(before))
    return constant(True, bool)


def copy_lane(target: Pointer, source: Pointer, roots: Value, failure: Value) -> None:
    """Make one row's heap a copy of another's. Without memory, the function returns `failure`."""
    block, used, before = source[BLOCK], source[USED], target[BLOCK]
    with when((block != 0) & ((before == 0) | (target[CAPACITY] < used))):
        _new_block(target, source[CAPACITY], failure)
        call_c("PyMem_RawFree", "void", _words(before))
    target[USED], target[IS_OPEN], target[CALLS] = used, source[IS_OPEN], source[CALLS]
    copy_bytes(target + HEADER, source + HEADER, 8 * roots)

    def relocate(place: Pointer) -> None:
        with when(is_in(place[0], block, used)):
            place[0] += target[BLOCK] - block

    with when(block != 0):
        copy_bytes(target[BLOCK], block, used)
        for place in loop(roots):
            relocate(target + HEADER + place)
        _in_objects(target[BLOCK], target[BLOCK] + used, relocate)


def _copy(target: Pointer, source: Pointer, size: Value) -> None:
    """It may copy a word more, into what is not yet in use."""
    with when(size <= _LARGEST_WITHOUT_CALL):
        for place in loop(0, size >> 3, 2, stays_rolled=True):
            copy_bytes(target + place, source + place, 16)
    with when(size > _LARGEST_WITHOUT_CALL):
        copy_bytes(target, source, size)


def _new_block(row: Pointer, capacity: Value, failure: Value) -> None:
    block = runtime.malloc(capacity + SLACK).address
    with when(block == 0):
        give_back(failure)
    row[BLOCK], row[USED], row[CAPACITY] = block, 0, capacity


def _in_stretches(start: Pointer, visit: Callable[[Pointer], None]) -> None:
    current = Variable(start.address)
    for _ in repeat_while(lambda: current.value != 0, stays_rolled=True):
        stretch = _words(current.value)
        for place in pointers_in(stretch[FIRST], stretch[SLOTS]):
            visit(place)
        current.value = stretch[FOLLOWING]


def _in_objects(start: Value, stop: Value, visit: Callable[[Pointer], None]) -> None:
    """For each pointer in the objects that lie one after another in a block."""
    current = Variable(start)
    for _ in repeat_while(lambda: current.value < stop, stays_rolled=True):
        each = _words(current.value + OVERHEAD)
        for place in pointers_in(each.address, each[LAYOUT]):
            visit(place)
        current.value = each.address + _size(each)


def _size(start: Pointer) -> Value:
    return layout_parts(start[LAYOUT])[0]


def _words(address: Value) -> Pointer:
    return Pointer.at(address, np.int64)
