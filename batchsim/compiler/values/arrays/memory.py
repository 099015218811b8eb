"""The memory that arrays are views of, with what is known of its items on each path."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batchsim.compiler.context import Site, trace
from batchsim.compiler.ir.code import Buffer, Node, Space
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.numbers import (
    BOOL,
    FLOAT,
    INT,
    Num,
    Size,
    convert,
    operand,
)

_BYTE = np.dtype(np.uint8)
BORROWED: Site = ((0, -1),)  # Among the findings, it stands for all memory that `is_borrowed`.


KnownArrays = dict["ArrayMemory", dict[int, Any]]
"""On one path, the items that need not be loaded, by their memory and offset."""
UNCHANGED = -1
"""A key among those offsets. Its value is the constant memory of which this is still a copy."""
_FACT = -2  # Another. Its value is what `remember` was given.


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
                    findings.by_reference.add(BORROWED)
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


def new_memory(
    space: Space, dtype: np.dtype, size: Size | None, base: Node | None = None, **more: Any
) -> ArrayMemory:
    item = "i8" if dtype == BOOL else llvm_type(dtype)
    count = None if isinstance(size, Num) else size
    now = trace()
    return ArrayMemory(
        space, item, count, base, home=now.block, dtype=dtype, born=now.tick(), **more
    )


def arena_memory(dtype: np.dtype, size: Size, needed: Node) -> ArrayMemory:
    now = trace()
    start, name = now.allocate(needed), f"arena {now.clock}"
    return new_memory(Space.ARENA, dtype, size, start, name=name, site=now.site, owner=start)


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
        known.pop(_FACT, None)
        known[offset] = item


def remember(memory: ArrayMemory, fact: object) -> None:
    """Keep one fact about the items on this path, until any of them is written."""
    if memory.space != Space.POINTER:
        trace().known.setdefault(memory, {})[_FACT] = fact


def recalled(memory: ArrayMemory) -> object:
    """The fact that still holds, or None."""
    return trace().known.get(memory, {}).get(_FACT)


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


def note(use: Use, memory: ArrayMemory) -> None:
    """Log a use of `memory` for `aliasing` to check, unless it only repeats the last."""
    now = trace()
    last = now.events[-1] if now.events else None
    if not (last and last.subject is memory and last.use is use and last.block is now.block):
        now.note(use, memory)
