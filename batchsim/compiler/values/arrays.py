"""Arrays as views of a lane's memory.

Sizes, strides and offsets count items, and each is an int or a Num. Small arrays are visited item
by item while compiling, and their items are remembered, so that most never reach memory.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from batchsim.compiler.backend.heap import epoch
from batchsim.compiler.backend.runtime import ARENA_LIMIT
from batchsim.compiler.context import Site, trace
from batchsim.compiler.ir.code import NULL, ZERO, Buffer, Node, Space
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.staging.calls import copy_bytes
from batchsim.compiler.staging.flow import Pointer
from batchsim.compiler.staging.values import Value
from batchsim.compiler.values.aliasing import FIELDS, Use
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.base import AbstractValue, Varies, is_constant, is_same
from batchsim.compiler.values.numbers import (
    BOOL,
    FLOAT,
    INT,
    SIZE,
    Flag,
    Num,
    Size,
    address_number,
    convert,
    operand,
    pick,
)
from batchsim.compiler.values.types import AbstractType, GroupType, Heap, Known

if TYPE_CHECKING:
    from batchsim.compiler.frontend.scope import Scope
    from batchsim.compiler.values.merging import Merge

UNROLLED = 24  # The most items that are visited without a loop.
_LARGEST_ON_STACK, _MOST_ON_STACK = 8192, 131_072  # In bytes. A thread may have only 512 KiB.
_LARGEST_IN_RECURSION = 16
_LARGEST_COPY = 48  # In items. Where paths meet with larger arrays, the result is a pointer.
_MOST_ORIGINALS = 2**32
_BYTE = np.dtype(np.uint8)
_BORROWED: Site = ((0, -1),)  # Among the findings, it stands for all memory that `is_borrowed`.

KnownArrays = dict["ArrayMemory", dict[int, Any]]
"""On one path, the items that need not be loaded, by their memory and offset."""
UNCHANGED = -1
"""A key among those offsets. Its value is the constant memory of which this is still a copy."""


@dataclass(eq=False)
class ArrayMemory(Buffer):
    """What one or more arrays are views of."""

    dtype: np.dtype = FLOAT
    born: int = 0
    """The trace's clock when it was made."""
    written: int = 0
    """The trace's clock when it was last written."""
    site: Site = ()
    """Where it was made. The row of a lane's variable has one too."""
    owner: Node | None = None
    """The start of the allocation that it lies in. Of a pointer, that may be null as it runs."""
    contents: Any = None
    """Of constant memory: its items, as a flat NumPy array."""
    is_merged: bool = False
    """Whether it is a copy of others' items, or a pointer to them, made where values met."""
    is_rearranged: bool = False
    """Whether the items of NumPy's array may lie in another order than these, or with gaps."""
    sources: set["ArrayMemory"] = field(default_factory=set)
    """Of a copy or pointer made where paths meet: its originals. A loop adds some at its end."""
    kept_since: float = math.inf
    """Its address is carried round a loop that began at this time."""
    is_compared: bool = False
    """Whether `is` may have to tell its arrays from others that an earlier call made."""
    label: str = ""
    """The name of the task's field that it holds, if any."""
    refuses_changes: str = ""
    """If set, the message for assigning a number that its dtype would round or wrap."""

    @property
    def stored_as(self) -> np.dtype:
        return _BYTE if self.dtype == BOOL else self.dtype

    @property
    def is_borrowed(self) -> bool:
        """Whether it belongs to the caller, who may reuse it after the call."""
        return self.space in (Space.ROW, Space.SHARED, Space.POINTER) and not (
            self.site or self.owner
        )

    def keep(self, since: float) -> None:
        """Have it outlast the rounds of a loop, the next of which would write over the stack.

        Where a lane has variables, what is kept since before the call may outlast the call too.
        """
        if since < self.kept_since:
            self.kept_since, findings = since, trace().findings
            if self.space is Space.STACK and self.born > since:
                findings.in_arena.add(self.site)
            if since < 0 and trace().variables:
                if self.is_borrowed:
                    findings.by_reference.add(_BORROWED)
                elif self.site and (self.space is Space.ROW or self.is_merged):
                    findings.by_reference.add(self.site)  # A later call could tell a copy.
            for source in self.sources if self.space is Space.POINTER else ():
                source.keep(since)

    def keep_identity(self) -> None:
        """A variable's row holds only items, so one that is compared must move to the heap."""
        if not self.is_compared:
            self.is_compared = True
            if self.space is Space.ROW and self.site:
                trace().findings.by_reference.add(self.site)
            for source in self.sources:
                source.keep_identity()

    def add_source(self, source: "ArrayMemory") -> None:
        self.sources.add(source)
        if self.is_compared:
            source.keep_identity()
        if self.space is Space.POINTER:
            source.keep(self.kept_since)


def _new_identity() -> tuple[Size, Size]:
    """Where an array is made, and in which round of the loops around that place."""
    now = trace()
    return now.tick(), 0 if now.block is now.function.prologue else _rounds()[-1]


def _rounds() -> list[Size]:
    """A number for this call of the function, then for the present round of each open loop."""
    now = trace()
    return now.hoisted("rounds", lambda: [_new_round() if now.is_recursive else 0])


def _new_round() -> Size:
    """A number that no other round has. Like all that is not used, it usually leaves no code."""
    now = trace()
    if now.is_recursive:
        return address_number(now.allocate(operand(1, INT)))

    def new_counter() -> Buffer:
        now.store(counter := Buffer(Space.STACK, "i64", 1), ZERO, ZERO)
        return counter

    counter = now.hoisted("round", new_counter)
    now.store(counter, ZERO, number := now.binary("add", now.load(counter), operand(1, INT)))
    return Num(number, INT, True)


@contextmanager
def in_round() -> Iterator[None]:
    """Around a loop's body, so that the arrays of one round are not taken for those of another."""
    (rounds := _rounds()).append(_new_round())
    try:
        yield
    finally:
        rounds.pop()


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
    identity: tuple[Size, Size] = dataclasses.field(init=False, default_factory=_new_identity)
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
        if array.memory.is_borrowed and (outlasts or _BORROWED in trace().findings.by_reference):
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
    memory = _arena_memory(array.dtype, size, needed)
    source = Pointer(address(array, low, Use.READ), INT)
    copy_bytes(Pointer(trace().address(memory), INT), source, Value(needed, INT))
    trace().note_copy(memory, array.memory)
    return array.described(memory=memory, offset=-low)


def _arena_memory(dtype: np.dtype, size: Size, needed: Node) -> ArrayMemory:
    now = trace()
    start, name = now.allocate(needed), f"arena {now.clock}"
    return new_memory(Space.ARENA, dtype, size, start, name=name, site=now.site, owner=start)


def is_static(*sizes: object) -> bool:
    """Whether all of these numbers are known while compiling."""
    return not any(isinstance(size, Num) for size in sizes)


def dense(memory: ArrayMemory, shape: Sequence[Size], read_only: str = "") -> Array:
    """A view of all of `memory`, in C's order."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Array(memory, tuple(shape), strides, 0, read_only)


def new_memory(
    space: Space, dtype: np.dtype, size: Size | None, base: Node | None = None, **more: Any
) -> ArrayMemory:
    item = "i8" if dtype == BOOL else llvm_type(dtype)
    count = None if isinstance(size, Num) else size
    return ArrayMemory(space, item, count, base, dtype=dtype, born=trace().tick(), **more)


def allocate(shape: Sequence[Size], dtype: np.dtype) -> Array:
    """An array whose items are yet to be written: on the stack if it fits, or else in the arena."""
    now = trace()
    size: Any = math.prod(shape)
    needed = size * dtype.itemsize
    largest = _LARGEST_IN_RECURSION if now.is_recursive else _LARGEST_ON_STACK
    if (
        is_static(size)
        and needed <= min(largest, _MOST_ON_STACK - now.function.stack_bytes)
        and not (now.findings.in_arena and now.site in now.findings.in_arena)
    ):
        now.function.stack_bytes += needed if size > UNROLLED else 0  # Others end up in registers.
        memory = new_memory(Space.STACK, dtype, size, site=now.site)
    else:
        rough = math.prod(convert(length, FLOAT) for length in shape)  # The product may wrap.
        needed = pick(rough < ARENA_LIMIT, needed, ARENA_LIMIT)
        memory = _arena_memory(dtype, size, operand(needed, INT))
    now.note(Use.BORN, memory)
    return dense(memory, shape)


def constant_array(array: np.ndarray) -> Array:
    """A read-only Array whose items lie in the machine code. Each is stored only once."""
    made = trace().constants
    if id(array) not in made:
        flat = np.ravel(array).astype(array.dtype.newbyteorder("="), copy=False)
        memory = new_memory(
            Space.CONSTANT, flat.dtype, flat.size, data=flat.tobytes(), contents=flat
        )
        memory.born, memory.is_rearranged = 0, not array.flags.c_contiguous
        reason = "a constant array is read-only: copy it, or keep what changes in State"
        made[id(array)] = array, (result := dense(memory, array.shape, reason))
        scope = trace().scope
        unnamed = -_MOST_ORIGINALS - result.identity[0], 0
        result.identity = constant_identity(scope, scope.original_of(array)) or unnamed
    return made[id(array)][1]


def constant_identity(scope: "Scope", original: np.ndarray) -> tuple[int, int] | None:
    """That of an array which the scope has frozen. It is the same in every compilation."""
    places = (place for place, each in enumerate(scope.originals) if each is original)
    place = next(places, None) if scope.has_visited(original) else None
    return None if place is None else (-1 - place, 0)


def constant_with(scope: "Scope", identity: tuple[int, int]) -> np.ndarray | None:
    """The inverse of `constant_identity`."""
    place = -1 - identity[0]
    original = scope.originals[place] if 0 <= place < len(scope.originals) else None
    return original if isinstance(original, np.ndarray) else None


def constants_behind(array: Array) -> list[np.ndarray]:
    """The constant arrays that it may be a view of, on any path."""
    memories = [array.memory]
    for memory in memories:
        memories += memory.sources.difference(memories)
    return [real for real, made in trace().constants.values() if made.memory in memories]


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


def load(memory: ArrayMemory, offset: Size) -> Any:
    """The item at `offset`. No code is emitted if it is already known on this path."""
    now = trace()
    note(Use.READ, memory)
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


def store(memory: ArrayMemory, offset: Size, item: object) -> None:
    """Write an item, converted as by `astype`, and remember it if `offset` is a constant."""
    now, item = trace(), convert(item, memory.dtype)
    value = operand(item, memory.stored_as)
    now.store(memory, operand(offset, INT), value)
    forget(memory, isinstance(offset, Num))
    if not isinstance(offset, Num) and memory.space != Space.POINTER:
        known = now.known.setdefault(memory, {})
        known.pop(UNCHANGED, None)
        known[offset] = item


def forget(memory: ArrayMemory, everything: bool = True) -> None:
    """Note that `memory` has been written, and drop the known items that may now be stale.

    Without `everything` its own are kept, and the caller updates the one that it wrote. A write
    through a pointer may have changed any memory.
    """
    now = trace()
    note(Use.WRITE, memory)
    memory.written = now.tick()
    if memory.space == Space.POINTER:
        now.known.clear()
        now.wrote_anywhere = memory.written
    elif everything:
        now.known.pop(memory, None)


def address(array: Array, skipped: Size = 0, use: Use = Use.ESCAPE) -> Node:
    """Of the array's first item, or of the one `skipped` places later in memory."""
    note(use, array.memory)
    return trace().address(array.memory, operand(array.offset + skipped, INT))


def note(use: Use, memory: ArrayMemory) -> None:
    """Log a use of `memory` for `aliasing` to check, unless it only repeats the last."""
    now = trace()
    last = now.events[-1] if now.events else None
    if not (last and last.subject is memory and last.use is use and last.block is now.block):
        now.note(use, memory)
