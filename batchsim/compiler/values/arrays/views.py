"""An array, its type, and the ways to make one."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from batchsim.compiler.backend.heap import epoch
from batchsim.compiler.backend.runtime import ARENA_LIMIT
from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import NULL, Node, Space
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.staging.calls import copy_bytes
from batchsim.compiler.staging.flow import Pointer
from batchsim.compiler.staging.values import Value
from batchsim.compiler.values.aliasing import FIELDS, Use
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays.identity import new_constant_identity, new_identity
from batchsim.compiler.values.arrays.memory import (
    BORROWED,
    UNCHANGED,
    ArrayMemory,
    arena_memory,
    load,
    new_memory,
    note,
    store,
)
from batchsim.compiler.values.base import AbstractValue, Varies, is_constant, is_same
from batchsim.compiler.values.numbers import (
    INT,
    SIZE,
    Flag,
    Num,
    Size,
    address_number,
    llvm_intrinsic,
    operand,
    pick,
)
from batchsim.compiler.values.types import AbstractType, GroupType, Heap, Known

if TYPE_CHECKING:
    from batchsim.compiler.values.merging import Merge

UNROLLED = 24  # The most items that are visited without a loop.
_LARGEST_ON_STACK, _MOST_ON_STACK = 8192, 131_072  # In bytes. A thread may have only 512 KiB.
_LARGEST_IN_RECURSION = 16
_LARGEST_COPY = 48  # In items. Where paths meet with larger arrays, the result is a pointer.


@dataclass(eq=False)
class Array(AbstractValue):
    """A view of `memory`. The item at an index lies at `offset` plus index times `strides`."""

    python_type, is_sequence = np.ndarray, True
    memory: ArrayMemory
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Size = 0
    read_only: str = ""
    """The message for an attempt to write it. Empty if it may be written."""
    field: str = ""
    is_field: Flag = False
    """Whether the rule has it from that field of the task, which checks what it is assigned."""
    identity: tuple[Size, Size] = dataclasses.field(init=False, default_factory=new_identity)
    """Tells it from other views of the same items, for `is`. `replace` makes another view."""

    def described(self, **changes: Any) -> "Array":
        """The same object of Python's, with other things known about it."""
        array = replace(self, **changes)
        array.identity = self.identity
        return array

    @property
    def dtype(self) -> np.dtype:
        return self.memory.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def place(self, index: Iterable[Size]) -> Size:
        """The offset in memory of an item, or of the first under a shorter index."""
        return sum((i * step for i, step in zip(index, self.strides, strict=False)), self.offset)

    def get(self, *index: Size) -> Any:
        return load(self.memory, self.place(index))

    def put(self, index: Sequence[Size], value: object) -> None:
        store(self.memory, self.place(index), value)

    def abstract_type(self, heap: Heap) -> "ArrayType":
        shape, strides = GroupType.of(self.shape, heap), GroupType.of(self.strides, heap)
        offset, marks = Known(self.offset, heap), GroupType.of((self.identity, self.is_field), heap)
        layout = self.memory, offset, shape, strides
        return ArrayType(self.dtype, self.read_only, self.field, marks, *layout)

    def as_constant(self, settle: Callable[[object], object]) -> np.ndarray:
        if (items := known_contents(self)) is None:
            raise Varies
        items.flags.writeable = False
        return items

    def truth(self) -> Flag:
        message = "The truth value of this array is ambiguous. Use a.any() or a.all()"
        trace().require(equal(self.size, 1), ValueError, message)
        item = self.get()
        return item.truth() if isinstance(item, Num) else bool(item)

    def length(self) -> Size:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def item_at(self, index: Size) -> Any:
        if self.ndim == 1:
            return self.get(index)
        return replace(
            self, shape=self.shape[1:], strides=self.strides[1:], offset=self.place([index])
        )

    def transposed(self, axes: Sequence[int]) -> "Array":
        shape = tuple(self.shape[axis] for axis in axes)
        strides = tuple(self.strides[axis] for axis in axes)
        return replace(self, shape=shape, strides=strides)


@dataclass
class ArrayType(AbstractType):
    """The type of arrays with one dtype and one number of axes.

    If they are all views of one `memory`, only their layouts are merged. Otherwise `memory` is
    None: small arrays are then merged by copying their items, and others through a pointer. Its
    leaves are the `owner` and the first item's address. Where they are stored, the second counts
    bytes from the first instead, so that the collector can move the owner.
    """

    dtype: np.dtype
    read_only: str
    field: str
    marks: AbstractType
    """Of their `identity` and `is_field`. These are the first leaves."""
    memory: ArrayMemory | None
    offset: AbstractType
    shape: GroupType
    strides: GroupType

    def join(self, other: AbstractType, merge: "Merge") -> "ArrayType | None":
        if not isinstance(other, ArrayType) or self.dtype != other.dtype:
            return None
        is_mixed = bool(self.read_only) != bool(other.read_only)
        if is_mixed and FIELDS in trace().findings.by_reference:
            return None  # A field takes a copy of just one of them.
        shape = self.shape.join(other.shape, merge)
        strides = self.strides.join(other.strides, merge)
        if shape is None or strides is None:
            return None
        memory = self.memory if self.memory is other.memory else None
        read_only = self.read_only or other.read_only
        offset = merge.unify(self.offset, other.offset)
        name, marks = self.field or other.field, merge.unify(self.marks, other.marks)
        joined = ArrayType(self.dtype, read_only, name, marks, memory, offset, shape, strides)
        return joined.generalised(merge) if _outlasts_call(merge) else joined

    def generalised(self, merge: "Merge") -> "ArrayType":
        memory = self.memory
        if memory and (memory.space in (Space.ARENA, Space.POINTER) or memory.born > merge.since):
            memory = None  # Its address is not the same on every path, or in every round.
        offset = self.offset.generalised(merge)
        shape, strides = self.shape.generalised(merge), self.strides.generalised(merge)
        marks = self.marks.generalised(merge)
        if _outlasts_call(merge):  # Nothing in the type may depend on this attempt at compiling.
            is_field = marks.children()[1]
            identity = replace(GroupType.of((0, 0), {}), parts=(SIZE, SIZE))
            marks = replace(GroupType.of((0, 0), {}), parts=(identity, is_field))
            memory, offset = None, SIZE
        layout = marks, memory, offset, shape, strides
        return ArrayType(self.dtype, self.read_only, self.field, *layout)

    def children(self) -> tuple[AbstractType, ...]:
        if self.memory:
            return self.offset, self.shape, self.strides
        return self.shape, self.strides

    def leaf_types(self, merge: "Merge") -> list[str]:
        marks = self.marks.leaf_types(merge)
        if (shape := self._copied_shape(merge)) is not None:
            return marks + [llvm_type(self.dtype)] * math.prod(shape)
        pointer = ["ptr", "i64" if _is_stored(merge) else "ptr"]
        return marks + ([] if self.memory else pointer) + super().leaf_types(merge)

    def copy_count(self, merge: "Merge") -> int:
        return int(not self.memory)

    def flatten(self, value: Array | np.ndarray, merge: "Merge") -> list[Node]:
        array = constant_array(value) if isinstance(value, np.ndarray) else value
        marks = merge.flatten(self.marks, (self._dated(array.identity, 1, merge), array.is_field))
        return marks + self._flatten_items(array, merge)

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Array:
        identity, is_field = self.marks.build(leaves, merge)
        items = self._build_items(leaves, merge)
        array = replace(items, read_only=self.read_only, field=self.field, is_field=is_field)
        array.identity = self._dated(identity, -1, merge)
        return array

    def _dated(self, identity: tuple[Size, Size], sign: int, merge: "Merge") -> tuple[Size, Size]:
        """Every call counts its rounds alike, so a stored round also tells which call it was in."""
        if self.memory or not _outlasts_call(merge):
            return identity
        place, round_ = identity
        now = Num(epoch(Pointer(trace().function.parameters["arena"], INT)).node, INT, True)
        return place, round_ + pick(place < 0, 0, sign * now)  # A constant is the same in all.

    def _flatten_items(self, array: Array, merge: "Merge") -> list[Node]:
        if self.memory:
            return self._flatten_children((array.offset, array.shape, array.strides), merge)
        if (shape := self._copied_shape(merge)) is not None:
            merge.originals.append({array.memory})
            return [operand(array.get(*index), self.dtype) for index in np.ndindex(shape)]
        outlasts = _outlasts_call(merge)
        if array.memory.is_borrowed and (outlasts or BORROWED in trace().findings.by_reference):
            array = _copy_in_arena(array)
        merge.originals.append({array.memory})
        array.memory.keep(-1 if outlasts else merge.since)
        owner = array.memory.owner or NULL
        first = address(array, use=Use.READ if merge.is_logged else Use.ESCAPE)
        if _is_stored(merge):
            first = operand(address_number(first) - address_number(owner), INT)
        return [owner, first, *self._flatten_children((array.shape, array.strides), merge)]

    def _build_items(self, leaves: Iterator[Node], merge: "Merge") -> Array:
        if (shape := self._copied_shape(merge)) is not None:
            array = self._blank_copy(shape)
            merge.copies.append(array.memory)
            for index in np.ndindex(shape):
                array.put(index, Num(next(leaves), self.dtype))
            return array
        if self.memory:
            offset, lengths, strides = self._build_children(leaves, merge)
            return Array(self.memory, lengths, strides, offset)
        owner, first = next(leaves), next(leaves)
        if _is_stored(merge):
            first = Pointer.at(Pointer(owner, INT).address + Value(first, INT), INT).node
        memory = new_memory(Space.POINTER, self.dtype, None, first, is_merged=True, owner=owner)
        merge.copies.append(memory)
        lengths, strides = self._build_children(leaves, merge)
        memory.size = math.prod(lengths) if is_static(*lengths) else None
        return Array(memory, lengths, strides)

    def _blank_copy(self, shape: tuple[int, ...]) -> Array:
        """In the originals' order, which decides whether `ravel` and its like give a view."""
        given = [part.value if isinstance(part, Known) else None for part in self.strides.parts]

        def is_like(strides: Sequence[Size]) -> bool:
            axes = zip(shape, strides, given, strict=True)
            return all(length == 1 or is_same(a, b) for length, a, b in axes)

        array = allocate(shape, self.dtype)
        turned = dense(array.memory, shape[::-1]).transposed(range(len(shape))[::-1])
        array = turned if is_like(turned.strides) and not is_like(array.strides) else array
        array.memory.is_merged, array.memory.is_rearranged = True, not is_like(array.strides)
        return array

    def _copied_shape(self, merge: "Merge") -> tuple[int, ...] | None:
        """The shape if these arrays are merged by copying their items, and otherwise None."""
        if self.memory or not merge.may_copy:
            return None
        lengths = [
            n.value for n in self.shape.parts if isinstance(n, Known) and is_constant(n.value)
        ]
        is_small = len(lengths) == len(self.shape.parts) and math.prod(lengths) <= _LARGEST_COPY
        return tuple(lengths) if is_small else None


def _is_stored(merge: "Merge") -> bool:
    """Whether the leaves go to memory, and not just from one block to another."""
    return not (merge.may_copy or merge.is_logged)


def _outlasts_call(merge: "Merge") -> bool:
    return _is_stored(merge) and bool(trace().variables)


def _copy_in_arena(array: Array) -> Array:
    """The same array, with the same strides, in a copy of the stretch of memory that it spans."""
    reaches = [(length - 1) * step for length, step in zip(array.shape, array.strides, strict=True)]
    low = sum(pick(reach < 0, reach, 0) for reach in reaches)
    size = pick(equal(array.size, 0), 0, sum(reaches) - 2 * low + 1)
    needed = operand(size * array.dtype.itemsize, INT)
    memory = arena_memory(array.dtype, size, needed)
    source = Pointer(address(array, low, Use.READ), INT)
    copy_bytes(Pointer(trace().address(memory), INT), source, Value(needed, INT))
    trace().note_copy(memory, array.memory)
    return array.described(memory=memory, offset=-low)


def is_static(*sizes: object) -> bool:
    """Whether all of these numbers are known while compiling."""
    return not any(isinstance(size, Num) for size in sizes)


def dense(memory: ArrayMemory, shape: Sequence[Size], read_only: str = "") -> Array:
    """A view of all of `memory`, in C's order."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Array(memory, tuple(shape), strides, 0, read_only)


def allocate(shape: Sequence[Size], dtype: np.dtype) -> Array:
    """An array whose items are yet to be written: on the stack if it fits, or else in the arena."""
    now = trace()
    size: Any = math.prod(shape)
    needed = size * dtype.itemsize if is_static(size) else 0
    largest = _LARGEST_IN_RECURSION if now.is_recursive else _LARGEST_ON_STACK
    if (
        is_static(size)
        and needed <= min(largest, _MOST_ON_STACK - now.function.stack_bytes)
        and not (now.findings.in_arena and now.site in now.findings.in_arena)
    ):
        now.function.stack_bytes += needed if size > UNROLLED else 0  # Others end up in registers.
        memory = new_memory(Space.STACK, dtype, size, site=now.site)
    else:
        memory = arena_memory(dtype, size, operand(_bytes_to_ask(shape, dtype), INT))
    now.note(Use.BORN, memory)
    return dense(memory, shape)


def _bytes_to_ask(shape: Sequence[Size], dtype: np.dtype) -> Size:
    """Those of an array, or else too many for the arena. The plain product may wrap."""
    each = math.prod(length for length in shape if not isinstance(length, Num)) * dtype.itemsize

    def capped(count: Size) -> Size:  # `ir.ranges` can follow this.
        return llvm_intrinsic("umin", INT, count, ARENA_LIMIT)

    varying = [capped(length) for length in shape if isinstance(length, Num)]
    return functools.reduce(lambda a, b: capped(a * b), varying or [1]) * min(each, ARENA_LIMIT)


def constant_array(array: np.ndarray) -> Array:
    """A read-only Array whose items lie in the machine code. Each is stored only once."""
    made = trace().constants
    if id(array) not in made:
        flat = np.ravel(array).astype(array.dtype.newbyteorder("="), copy=False)
        memory = new_memory(
            Space.CONSTANT, flat.dtype, flat.size, data=flat.tobytes(), contents=flat
        )
        memory.born, memory.is_rearranged = 0, not array.flags.c_contiguous
        reason = "a constant array is read-only: copy it"
        made[id(array)] = array, (result := dense(memory, array.shape, reason))
        result.identity = new_constant_identity(array)
    return made[id(array)][1]


def constants_behind(array: Array) -> list[np.ndarray]:
    """The constant arrays that it may be a view of, on any path."""
    memories = [array.memory]
    for memory in memories:
        memories += memory.sources.difference(memories)
    constants: Iterable[tuple[Any, Array]] = trace().constants.values()
    return [real for real, made in constants if made.memory in memories]


def known_contents(array: Array) -> np.ndarray | None:
    """The array's items, if they do not depend on the lane."""
    memory, known = array.memory, trace().known.get(array.memory, {})
    if not is_static(array.offset, *array.shape, *array.strides):
        return None
    flat = known.get(UNCHANGED, memory).contents
    if flat is None and array.size > len(known):
        return None
    grids: Any = np.indices(array.shape, sparse=True)  # In the place of one index, all at once.
    places = np.asarray(array.place(grids))
    places = np.broadcast_to(places, array.shape)
    if flat is not None:
        note(Use.READ, memory)
        return np.asarray(flat[places])
    items = [known.get(place) for place in places.ravel().tolist()]
    if not all(isinstance(item, np.generic) for item in items):
        return None
    note(Use.READ, memory)
    return np.array(items, array.dtype).reshape(array.shape)


def address(array: Array, skipped: Size = 0, use: Use = Use.ESCAPE) -> Node:
    """Of the array's first item, or of the one `skipped` places later in memory."""
    note(use, array.memory)
    return trace().address(array.memory, operand(array.offset + skipped, INT))
