"""What keeps a function from being vectorised."""

from collections.abc import Iterator

from batchsim.compiler.errors import Line
from batchsim.compiler.ir.code import OWN_SPACES, Function, Space
from batchsim.compiler.ir.ops import ACCESSES, ELEMENTWISE, GUARDING, Op
from batchsim.compiler.ir.types import element_bytes, width_of

_LARGEST_ROW, _LARGEST_ARRAY = 160, 320  # In items.
_MOST_STACK_BYTES = 32_000  # For each element of a vector.
_VECTORISED = ELEMENTWISE | ACCESSES | GUARDING | {Op.PHI, Op.CHECK}


def obstacles(function: Function) -> Iterator[tuple[Line | None, str]]:
    """(line, cause) for what keeps `function` from being vectorised. An array is named once."""
    buffers, held = set(), 0
    for node in function.nodes():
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
