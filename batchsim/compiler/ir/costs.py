"""Whether a function can be vectorised, and whether that pays."""

from collections.abc import Iterator

from batchsim.compiler.errors import Line
from batchsim.compiler.ir.code import OWN_SPACES, Block, Buffer, Function, Node, Space
from batchsim.compiler.ir.flow import Loop
from batchsim.compiler.ir.ops import ACCESSES, ELEMENTWISE, GUARDING, Op
from batchsim.compiler.ir.types import FLOATS, element_bytes, width_of

_LARGEST_ROW, _LARGEST_ARRAY = 64, 256  # In items.
_MOST_STACK_BYTES = 12_000  # For each element of a vector.
# Short code and float32 get wider vectors: one register at a time would wait on itself.
_SHORT, _WIDTHS = 600, (16, 8)
_ROUNDS = 6  # Assumed of any loop.
_VECTORISED = ELEMENTWISE | ACCESSES | GUARDING | {Op.PHI, Op.CHECK}


def obstacles(function: Function) -> Iterator[tuple[Line | None, str]]:
    """(line, cause) for what keeps `function` from being vectorised. An array is named once."""
    buffers, held = set(), 0
    for node, _ in _weighted(function.order()):
        buffer = node.detail
        if node.op is Op.ALLOCATE:
            yield node.line, "it makes a list or array that is large, or whose length varies"
        elif node.op not in _VECTORISED or width_of(node.type):
            yield node.line, "it calls code that takes one lane"
        elif node.op not in ACCESSES or buffer.space not in (*OWN_SPACES, Space.POINTER):
            continue
        elif node.op is Op.ADDRESS or buffer.space is Space.POINTER:
            yield node.line, "it chooses among arrays that are large, or that it also changes"
        elif buffer not in buffers:
            buffers.add(buffer)
            if buffer.size is None:
                yield node.line, "sizes_vary keeps the size of its array from being a constant"
            elif buffer.size > (_LARGEST_ROW if buffer.space is Space.ROW else _LARGEST_ARRAY):
                yield node.line, f"it works on an array of {buffer.size:,} items"
            else:
                before, held = held, held + buffer.size * element_bytes(buffer.item)
                if before <= _MOST_STACK_BYTES < held:
                    yield node.line, "by here the code has made too many arrays"


def slow_lines(function: Function) -> dict[Line, str]:
    """For each line with an obstacle, or with a call for each element, the first cause."""
    calls = (
        (node.line, f"it calls the C library's {node.detail}")
        for node in function.nodes()
        if node.op is Op.LIBRARY and node.args[0].op is Op.CONSTANT and isinstance(node.detail, str)
    )
    return {line: cause for line, cause in reversed([*obstacles(function), *calls]) if line}


def width_for(function: Function) -> int:
    """How many rows to run at a time.

    Floats gain most. Loops over integers gain nothing, since LLVM vectorises those within a row.
    Against that stand turning rows into vectors, and fetching items one by one.
    """
    if any(obstacles(function)):
        return 1
    varying: set[Node] = set()
    rows: set[tuple[Buffer, Op]] = set()
    gain, count, doubles = 0.0, 0, 0
    for node, weight in _weighted(function.order()):
        count += node.op not in GUARDING
        doubles += {"double": 1, "float": -1}.get(node.type, 0)
        buffer = node.detail if node.op in (Op.LOAD, Op.STORE) else None
        is_own = buffer is not None and buffer.space in OWN_SPACES
        if is_own or not varying.isdisjoint(node.args) or (node.op is Op.PHI and weight == 1):
            varying.add(node)
        if node.op in GUARDING:
            continue
        if buffer is None:
            gain += (weight if node.type in FLOATS else 0.25 * (weight == 1)) * (node in varying)
        elif node.args[0] in varying:
            gain -= weight * (1 if element_bytes(buffer.item) > 2 else 3)
        elif buffer.space is Space.ROW and (buffer, node.op) not in rows:
            rows.add((buffer, node.op))
            gain += 1 if buffer.size <= 4 else -buffer.size * (0.7 if buffer.item in FLOATS else 1)
    return _WIDTHS[count > _SHORT and doubles > 0] if gain > 0 else 1


def _weighted(order: list[Block | Loop[Block]], weight: int = 1) -> Iterator[tuple[Node, int]]:
    """Each node, with how often it is taken to run."""
    for part in order:
        if isinstance(part, Loop):
            yield from _weighted([part.header, *part.body], weight * _ROUNDS)
        else:
            yield from ((node, weight) for node in (*part.phis, *part.nodes))
