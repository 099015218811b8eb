"""Functions as blocks of operations, and the builder that appends to them.

llvmlite's builder is ten times slower, cannot take code back, and keeps too little to widen it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from batchsim.compiler.ir.flow import nested_order, nodes_in

# Where a buffer lies. The first two last for one lane.
STACK, ARENA = "stack", "arena"
COLUMN = "column"  # One lane's row; the next lane's follows it.
SHARED = "shared"  # The same for all lanes, and not written while the kernel runs.
CONSTANT = "constant"  # In the machine code.
LIST = "list"  # In the arena, and overlapping only other lists.
POINTER = "pointer"  # Anywhere, so it may overlap any other buffer.


@dataclass(eq=False, slots=True)
class Value:
    op: str
    type: str
    args: tuple["Value", ...] = ()
    detail: Any = None
    line: Any = None


@dataclass(eq=False)
class Buffer:
    kind: str
    item: str
    size: int | None = None
    base: Value | None = None
    name: str = ""
    data: bytes = b""
    is_drafted: bool = False
    """Of a column of single numbers: held in a register, and written back when the lane ends."""


@dataclass(eq=False, slots=True)
class Block:
    values: list[Value] = field(default_factory=list)
    phis: list[Value] = field(default_factory=list)
    targets: tuple["Block", ...] = ()
    """None for a return or a failure, one for a jump, two for a branch."""
    passed: tuple[Value, ...] = ()
    """The result, the target's phis or the condition. A failure passes nothing."""


def constant(kind: str, number: Any) -> Value:
    return Value("constant", kind, (), number)


TRUE, FALSE, NULL = constant("i1", 1), constant("i1", 0), constant("ptr", 0)


class Function:
    def __init__(self, name: str, returns: str, **parameters: str) -> None:
        self.name, self.returns = name, returns
        self.parameters = {
            name: Value("parameter", kind, (), name) for name, kind in parameters.items()
        }
        self.start = Block()
        self.prologue = Block(targets=(self.start,))
        self.stack_bytes = 0

    def order(self) -> list[Any]:
        return nested_order(self.prologue, lambda block: block.targets)

    def prune(self) -> None:
        """Drop what has no effect. Most small arrays are written and never read from memory."""
        blocks: list[Block] = list(nodes_in(self.order()))
        waiting: dict[Any, list[Value]] = {}
        work: list[Value] = []
        for block in blocks:
            if len(block.targets) == 1:
                for phi, value in zip(block.targets[0].phis, block.passed, strict=True):
                    waiting.setdefault(phi, []).append(value)
            else:
                work += block.passed
            for value in block.values:
                if value.op == "store" and value.detail.kind in (STACK, ARENA):
                    waiting.setdefault(value.detail, []).append(value)
                elif value.op in ("store", "call", "check", "propagate"):
                    work.append(value)
        live = set()
        while work:
            if (value := work.pop()) not in live:
                live.add(value)
                work += value.args
                work += waiting.pop(value.detail if value.op in ("load", "address") else value, ())
        for block in blocks:
            block.values = [value for value in block.values if value in live]
            if len(block.targets) == 1:
                pairs = zip(block.targets[0].phis, block.passed, strict=True)
                block.passed = tuple(value for phi, value in pairs if phi in live)
        for block in blocks:
            block.phis = [phi for phi in block.phis if phi in live]


class Builder:
    """Appends to `block`. A subclass says what a failed requirement does."""

    function: Function
    block: Block
    emitted = 0
    """A measure of how long the code will take to compile."""
    line: Any = None
    """Kept with each operation, to say which line is slow."""
    is_checked = True
    """Whether indices and the ranges of numbers are tested."""
    exact = False
    """Whether to call the C library for all but arithmetic."""

    def require(self, condition: Any, kind: type[Exception], *message: Any) -> None:
        raise NotImplementedError

    def emit(self, op: str, kind: str, *args: Value, detail: Any = None) -> Value:
        value = Value(op, kind, args, detail, self.line)
        self.block.values.append(value)
        self.emitted += 100 if op == "allocate" else 1
        return value

    def access(self, op: str, kind: str, buffer: Buffer, *args: Value) -> Value:
        """A load, store or address. `args` starts with the item's index."""
        return self.emit(op, kind, *args, *([buffer.base] if buffer.base else []), detail=buffer)

    def jump(self, target: Block, *passed: Value) -> None:
        self.block.targets, self.block.passed = (target,), passed

    def split(self, condition: Value) -> tuple[Block, Block]:
        """End the block with a branch, and give where it goes if true and if false."""
        targets = Block(), Block()
        self.block.targets, self.block.passed = targets, (condition,)
        return targets

    @contextmanager
    def in_prologue(self) -> Iterator[None]:
        """What is emitted here may be used anywhere in the function."""
        block, self.block = self.block, self.function.prologue
        try:
            yield
        finally:
            self.block = block


_builders: list[Any] = []


def builder() -> Any:
    """The builder in use. Only one thread compiles at a time."""
    return _builders[-1]


@contextmanager
def building(chosen: Builder) -> Iterator[None]:
    _builders.append(chosen)
    try:
        yield
    finally:
        _builders.pop()
