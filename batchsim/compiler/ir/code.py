"""Functions as blocks of operations, and the builder that appends to them.

llvmlite's builder is ten times slower, cannot take code back, and keeps too little to vectorise it.
"""

import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from batchsim.compiler.errors import Line
from batchsim.compiler.ir.flow import Loop, nested_order, nodes_in
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import element_of, intrinsic_name, vector


class Space(enum.StrEnum):
    """Where a buffer lies, which decides what it may overlap."""

    STACK = enum.auto()
    ARENA = enum.auto()
    """In memory that is handed out piece by piece, and freed all at once when the call ends."""
    LIST = enum.auto()
    """In the arena, and overlapping only other lists."""
    ROW = enum.auto()
    """One row of a table. A loop calls the function for each row in turn."""
    SHARED = enum.auto()
    """The same for all rows, and not written while the function runs."""
    CONSTANT = enum.auto()
    """In the machine code."""
    POINTER = enum.auto()
    """Anywhere, so it may overlap any other buffer."""


OWN_SPACES = (Space.STACK, Space.ROW)
"""In vectorised code, each element of a vector has its own copy of a buffer in these."""


@dataclass(eq=False, slots=True)
class Node:
    """An operation, which also stands for its result. `ops` says what `args` and `detail` hold."""

    op: Op
    type: str
    args: tuple["Node", ...] = ()
    detail: Any = None
    line: Line | None = None

    @property
    def moves_one_item(self) -> bool:
        """Of a LOAD or STORE: whether its value has the type of the buffer's items."""
        return (self.args[1] if self.op is Op.STORE else self).type == self.detail.item

    @property
    def is_library_call(self) -> bool:
        """Whether it is a LIBRARY that calls for every argument, and not only for unusual ones."""
        return self.op is Op.LIBRARY and self.args[0].op is Op.CONSTANT


@dataclass(eq=False)
class Buffer:
    """`size` items of the type `item`. One on the stack or in the machine code has no `base`."""

    space: Space
    item: str
    size: int | None = None
    base: Node | None = None
    name: str = ""
    """In the spaces that do not overlap freely, buffers with different names lie apart."""
    data: bytes = b""
    is_promoted: bool = False
    """Of a row of one number: whether `passes.promote` is to keep it in a register."""
    is_setting: bool = False
    """Of a row: whether most rows hold the same, and keep it from call to call."""
    home: "Block | None" = None
    """Where it is made. On the stack, its items do not outlast a round of any loop around that."""


@dataclass(eq=False, slots=True)
class Block:
    nodes: list[Node] = field(default_factory=list)
    phis: list[Node] = field(default_factory=list)
    targets: tuple["Block", ...] = ()
    """None for a return or a failure, one for a jump, two for a branch."""
    passed: tuple[Node, ...] = ()
    """The result, the target's phis or the condition. A failure passes nothing."""
    is_rare: bool = False
    """Whether a branch seldom leads here."""
    stays_rolled: bool = False
    """Of a loop's header: whether LLVM must neither unroll nor vectorise the loop."""
    is_one_test: bool = False
    """Whether LLVM must not split its branch into one for each part of the condition."""

    @classmethod
    def taking(cls, types: Sequence[str]) -> "Block":
        return cls(phis=[Node(Op.PHI, kind) for kind in types])


def substituted(nodes: tuple[Node, ...], made: dict[Node, Node]) -> tuple[Node, ...]:
    return tuple(made.get(node, node) for node in nodes)


Sources = dict[Block, list[Block]]


def sources_of(blocks: list[Block]) -> Sources:
    """For each of a function's blocks, those that lead to it."""
    sources: Sources = {block: [] for block in blocks}
    for block in blocks:
        for target in block.targets:
            sources[target].append(block)
    return sources


def constant(kind: str, number: float | tuple[float, ...] | None) -> Node:
    return Node(Op.CONSTANT, kind, (), number)


TRUE, FALSE, NULL = constant("i1", 1), constant("i1", 0), constant("ptr", 0)
ZERO, NOTHING = constant("i64", 0), constant("void", None)


@dataclass(eq=False)
class Function:
    name: str
    returns: str
    parameters: dict[str, Node]
    is_inlined: bool = True
    """Into every caller. Otherwise it never is."""
    is_cold: bool = False
    allocates: bool = False
    """Whether the address that it returns overlaps nothing else."""
    readable: tuple[str, ...] = ()
    """Parameters that point to words which may be read ahead of any test."""
    define: Callable[[], None] | None = None
    """Emits the body, if that is put off until the function is known to be called."""
    module: str = ""
    """Of a routine of batchsim's own: where it is written, which tells what it is for."""
    slowness: list[Any] = field(default_factory=list)
    """Of a function for one row: what `slow_lines` found before the passes changed it."""
    is_pruned: bool = False
    is_finished: bool = False

    def __post_init__(self) -> None:
        self.clear()

    @property
    def is_recursive(self) -> bool:
        return "depth" in self.parameters

    def clear(self) -> None:
        """Leave it with no code."""
        self.start, self.stack_bytes = Block(), 0
        self.prologue = Block(targets=(self.start,))
        self.bounds: dict[Node, int] = {}
        """The most bytes that each allocation can ask for, as `ranges` has found them."""
        self.ahead: dict[Hashable, tuple[Node, Callable[[Node], None]]] = {}
        """Addresses of rows, each with what emits the prefetches for it. See `ahead`."""

    def order(self) -> list[Block | Loop[Block]]:
        return nested_order(self.prologue, lambda block: block.targets)

    def blocks(self) -> list[Block]:
        return list(nodes_in(self.order()))

    def nodes(self) -> list[Node]:
        return [node for block in self.blocks() for node in block.nodes]

    def pointed_to(self) -> set[Buffer]:
        """The buffers whose address it takes."""
        return {node.detail for node in self.nodes() if node.op is Op.ADDRESS}


def parameters(**types: str) -> dict[str, Node]:
    return {name: Node(Op.PARAMETER, kind, (), name) for name, kind in types.items()}


class External(NamedTuple):
    """A function that is not written in the IR: the C library's, Python's, LLVM's or Numba's."""

    symbol: str
    module: Any = None
    """LLVM's module with its definition, unless the process has one."""


class Builder:
    """Appends to `block`, which is in `function`."""

    line: Line | None = None
    """Kept with each operation, to say which line is slow."""

    def __init__(self, function: Function) -> None:
        self.function, self.block = function, function.start
        self.emitted = 0
        """A measure of how long the code will take to compile."""

    def emit(self, op: Op, kind: str, *args: Node, detail: Any = None) -> Node:
        node = Node(op, kind, args, detail, self.line)
        self.block.nodes.append(node)
        self.emitted += 100 if op is Op.ALLOCATE else 1
        return node

    def binary(self, instruction: str, a: Node, b: Node) -> Node:
        return self.emit(Op.BINARY, a.type, a, b, detail=instruction)

    def cast(self, conversion: str, node: Node, kind: str) -> Node:
        return self.emit(Op.CAST, kind, node, detail=conversion)

    def select(self, condition: Node, chosen: Node, otherwise: Node) -> Node:
        return self.emit(Op.SELECT, chosen.type, condition, chosen, otherwise)

    def shuffle(self, first: Node, second: Node, order: Sequence[int]) -> Node:
        kind = vector(element_of(first.type), len(order))
        return self.emit(Op.SHUFFLE, kind, first, second, detail=tuple(order))

    def load(self, buffer: Buffer, index: Node = ZERO, kind: str | None = None) -> Node:
        """The item at `index`, or a value of another `kind` that starts there."""
        return self._access(Op.LOAD, kind or buffer.item, buffer, index)

    def store(self, buffer: Buffer, index: Node, value: Node) -> None:
        self._access(Op.STORE, "void", buffer, index, value)

    def address(self, buffer: Buffer, index: Node = ZERO, kind: str = "ptr") -> Node:
        return self._access(Op.ADDRESS, kind, buffer, index)

    def allocate(self, size: Node, slots: int = 0) -> Node:
        """So many bytes, from the function's parameter `arena`."""
        return self.emit(Op.ALLOCATE, "ptr", self.function.parameters["arena"], size, detail=slots)

    def call_function(self, callee: Function, *args: Node) -> Node:
        return self.emit(Op.CALL, callee.returns, *args, detail=callee)

    def call_llvm(self, name: str, spelt: Sequence[str], kind: str, *args: Node) -> Node:
        """Call one of LLVM's intrinsics, whose full name includes the types `spelt`."""
        return self.emit(Op.CALL, kind, *args, detail=External(intrinsic_name(name, *spelt)))

    def jump(self, target: Block, *passed: Node) -> None:
        self.block.targets, self.block.passed = (target,), passed

    def split(self, condition: Node) -> tuple[Block, Block]:
        """End the block with a branch, and give where it goes if true and if false."""
        targets = Block(), Block()
        self.block.targets, self.block.passed = targets, (condition,)
        return targets

    def give_back(self, result: Node) -> None:
        """End the block with a return."""
        self.block.targets, self.block.passed = (), (result,)

    @contextmanager
    def in_prologue(self) -> Iterator[None]:
        """What is emitted here may be used anywhere in the function."""
        block, self.block = self.block, self.function.prologue
        try:
            yield
        finally:
            self.block = block

    def _access(self, op: Op, kind: str, buffer: Buffer, *args: Node) -> Node:
        return self.emit(op, kind, *args, *([buffer.base] if buffer.base else []), detail=buffer)


_builders: list[Builder] = []


def builder() -> Builder:
    """The builder in use. Only one thread compiles at a time."""
    return _builders[-1]


@contextmanager
def building(chosen: Builder) -> Iterator[None]:
    _builders.append(chosen)
    try:
        yield
    finally:
        _builders.pop()
