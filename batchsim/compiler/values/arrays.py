"""Arrays as views of a lane's memory.

Sizes, strides and offsets count items, and each is an int or a Num. Small arrays are visited item
by item while compiling, and their items are remembered, so that most never reach memory.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from batchsim.compiler.backend.runtime import ARENA_LIMIT
from batchsim.compiler.ir.code import Buffer, Node, Space
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.numbers import BOOL, FLOAT, INT, Num, convert, operand, pick

UNROLLED = 24  # The most items that are visited without a loop.
_LARGEST_ON_STACK, _MOST_ON_STACK = 8192, 131_072  # In bytes. A thread may have only 512 KiB.
_LARGEST_IN_RECURSION = 16
UNCHANGED = -1  # In `known`: the constant of which the memory is still a copy.
_BYTE = np.dtype(np.uint8)


@dataclass(eq=False)
class ArrayMemory(Buffer):
    dtype: np.dtype = FLOAT
    born: int = 0
    written: int = 0
    site: Any = None
    contents: Any = None
    """Of a constant, as a flat array."""
    sources: frozenset["ArrayMemory"] = field(default_factory=frozenset)
    """Those into which a pointer may point."""
    label: str = ""
    """The field that it holds, if any."""

    @property
    def stored_as(self) -> np.dtype:
        return _BYTE if self.dtype == BOOL else self.dtype


@dataclass(eq=False)
class Array(AbstractValue):
    python_type = np.ndarray
    memory: ArrayMemory
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any = 0
    read_only: str = ""
    """Why it cannot be written."""

    @property
    def dtype(self) -> np.dtype:
        return self.memory.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def place(self, index: Sequence[Any]) -> Any:
        return sum((i * step for i, step in zip(index, self.strides, strict=False)), self.offset)

    def get(self, *index: Any) -> Any:
        return load(self.memory, self.place(index))

    def put(self, index: Sequence[Any], value: Any) -> None:
        store(self.memory, self.place(index), value)

    def row(self, index: Any) -> Any:
        """`self[index]`, for an index that is known to be in range."""
        if self.ndim == 1:
            return self.get(index)
        return replace(
            self, shape=self.shape[1:], strides=self.strides[1:], offset=self.place([index])
        )

    def transposed(self, axes: Sequence[int]) -> "Array":
        shape, strides = (
            tuple(sizes[axis] for axis in axes) for sizes in (self.shape, self.strides)
        )
        return replace(self, shape=shape, strides=strides)


def is_static(*sizes: Any) -> bool:
    return not any(isinstance(size, Num) for size in sizes)


def dense(memory: ArrayMemory, shape: Sequence[Any], read_only: str = "") -> Array:
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Array(memory, tuple(shape), strides, 0, read_only)


def new_memory(
    space: Space, dtype: np.dtype, size: Any, base: Node | None = None, **more: Any
) -> ArrayMemory:
    item = "i8" if dtype == BOOL else llvm_type(dtype)
    size = size if is_static(size) else None
    return ArrayMemory(space, item, size, base, dtype=dtype, born=trace().tick(), **more)


def allocate(shape: Sequence[Any], dtype: np.dtype) -> Array:
    """An array whose items are yet to be written."""
    now, size = trace(), math.prod(shape)
    needed = size * dtype.itemsize
    largest = _LARGEST_IN_RECURSION if now.is_recursive else _LARGEST_ON_STACK
    if (
        is_static(size)
        and needed <= min(largest, _MOST_ON_STACK - now.function.stack_bytes)
        and not (now.findings.in_arena and now.site in now.findings.in_arena)
    ):
        now.function.stack_bytes += needed * (size > UNROLLED)
        memory = new_memory(Space.STACK, dtype, size, site=now.site)
    else:
        rough = math.prod(convert(length, FLOAT) for length in shape)  # The product may wrap.
        needed = pick(rough < ARENA_LIMIT, needed, ARENA_LIMIT)
        address = now.allocate(operand(needed, INT))
        memory = new_memory(Space.ARENA, dtype, size, address, name=f"arena {now.clock}")
    now.events.append(("born", memory))
    return dense(memory, shape)


def allocate_like(models: Sequence[Array], shape: Sequence[Any], dtype: np.dtype) -> Array:
    """As NumPy does, in Fortran's order where all the `models` of several axes are in it."""
    orders = [model.strides for model in models if model.ndim > 1]
    if orders and all(is_static(*order) and 0 < abs(order[0]) < abs(order[-1]) for order in orders):
        return allocate(shape[::-1], dtype).transposed(range(len(shape))[::-1])
    return allocate(shape, dtype)


def constant_array(array: np.ndarray) -> Array:
    made = trace().constants
    if id(array) not in made:
        flat = np.ravel(array).astype(array.dtype.newbyteorder("="), copy=False)
        memory = new_memory(
            Space.CONSTANT, flat.dtype, flat.size, data=flat.tobytes(), contents=flat
        )
        memory.born = 0
        reason = "a constant array is read-only: copy it, or keep what changes in State"
        made[id(array)] = array, dense(memory, array.shape, reason)
    return made[id(array)][1]


def known_contents(array: Array) -> np.ndarray | None:
    """The array's items, if they do not depend on the lane."""
    memory, known = array.memory, trace().known.get(array.memory, {})
    if not is_static(array.offset, *array.shape, *array.strides):
        return None
    flat = known.get(UNCHANGED, memory).contents
    if flat is None and array.size > len(known):
        return None
    places = np.asarray(array.place(np.indices(array.shape, sparse=True)))
    places = np.broadcast_to(places, array.shape)
    if flat is not None:
        note("read", memory)
        return np.asarray(flat[places])
    items = [known.get(place) for place in places.ravel().tolist()]
    if not all(isinstance(item, np.generic) for item in items):
        return None
    note("read", memory)
    return np.array(items, array.dtype).reshape(array.shape)


def load(memory: ArrayMemory, offset: Any) -> Any:
    now = trace()
    note("read", memory)
    known = now.known.get(memory, {})
    if not isinstance(offset, Num):
        if memory.contents is not None and memory.size:
            return memory.contents[offset]
        if offset in known:
            return known[offset]
    if UNCHANGED in known:
        return load(known[UNCHANGED], offset)
    value = now.load(memory, operand(offset, INT), memory.item)
    item = convert(Num(value, _BYTE), BOOL) if memory.dtype == BOOL else Num(value, memory.dtype)
    if not isinstance(offset, Num) and memory.space != Space.POINTER:
        now.known.setdefault(memory, {})[offset] = item
    return item


def store(memory: ArrayMemory, offset: Any, item: Any) -> None:
    """Converts as `astype` does."""
    now, item = trace(), convert(item, memory.dtype)
    value = operand(item, memory.stored_as)
    now.store(memory, operand(offset, INT), value)
    forget(memory, isinstance(offset, Num))
    if not isinstance(offset, Num) and memory.space != Space.POINTER:
        known = now.known.setdefault(memory, {})
        known.pop(UNCHANGED, None)
        known[offset] = item


def forget(memory: ArrayMemory, everything: bool = True) -> None:
    """Note that `memory` has been written."""
    now = trace()
    note("write", memory)
    memory.written = now.tick()
    if memory.space == Space.POINTER:
        now.known.clear()
        now.wrote_anywhere = memory.written
    elif everything:
        now.known.pop(memory, None)


def address(array: Array, skipped: Any = 0) -> Node:
    note("read", array.memory)
    return trace().address(array.memory, operand(array.offset + skipped, INT))


def note(kind: str, memory: ArrayMemory) -> None:
    events = trace().events
    if not events or events[-1] != (kind, memory):
        events += [(kind, source) for source in (*memory.sources, memory)]
