"""Whether a lane's function can run several lanes at a time, and whether that pays."""

from collections.abc import Iterator
from typing import Any

from batchsim.compiler.backend.llvm import alignment
from batchsim.compiler.ir.code import (
    ARENA,
    COLUMN,
    CONSTANT,
    LIST,
    SHARED,
    STACK,
    Block,
    Function,
    Value,
)
from batchsim.compiler.ir.flow import Loop

_LARGEST_COLUMN, _LARGEST_ARRAY = 64, 256  # In items.
_MOST_STACK_BYTES = 12_000  # For each lane.
# Short code and float32 get more lanes in flight: one vector at a time would wait on itself.
_SHORT, _WIDTHS = 600, (16, 8)
_FLOATS = ("float", "double")
_ROUNDS = 6  # Assumed of any loop.
_ALLOCATES = "it makes a list or array that is large, or whose length varies"


def obstacles(function: Function) -> Iterator[tuple[Any, str]]:
    """(line, cause) for what keeps `function` to one lane at a time. An array is named once."""
    buffers, held = set(), 0
    for value, _ in _values(function.order()):
        buffer = value.detail
        if value.op == "allocate":
            yield value.line, _ALLOCATES
        elif value.op == "call":
            yield value.line, "it calls code that takes one lane"
        elif value.op not in ("load", "store", "address") or buffer.kind in (
            SHARED,
            CONSTANT,
            ARENA,
            LIST,
        ):
            continue
        elif value.op == "address" or buffer.kind not in (STACK, COLUMN):
            yield value.line, "it chooses among arrays that are large, or that it also changes"
        elif buffer not in buffers:
            buffers.add(buffer)
            if buffer.size is None:
                yield value.line, "sizes_vary keeps the size of its array from being a constant"
            elif buffer.size > (_LARGEST_COLUMN if buffer.kind == COLUMN else _LARGEST_ARRAY):
                yield value.line, f"it works on an array of {buffer.size:,} items"
            elif held <= _MOST_STACK_BYTES < (held := held + buffer.size * alignment(buffer.item)):
                yield value.line, "by here the rule has made too many arrays"


def library_calls(function: Function) -> Iterator[tuple[Any, str]]:
    for value, _ in _values(function.order()):
        if value.op == "library" and value.args[0].op == "constant":
            yield value.line, f"it calls the C library's {value.detail}"


def width_for(function: Function) -> int:
    """How many lanes to run at a time.

    Floats gain most. Loops over integers gain nothing, since LLVM vectorises those within a lane.
    Against that stand turning rows into vectors, and fetching items one by one.
    """
    if any(obstacles(function)):
        return 1
    varying: set[Value] = set()
    gain, count, doubles, rows = 0.0, 0, 0, set()
    for value, weight in _values(function.order()):
        count += 1
        doubles += {"double": 1, "float": -1}.get(value.type, 0)
        buffer = value.detail if value.op in ("load", "store") else None
        is_own = buffer is not None and buffer.kind in (STACK, COLUMN)
        if is_own or not varying.isdisjoint(value.args) or (value.op == "phi" and weight == 1):
            varying.add(value)
        if buffer is None:
            is_float = value.type in _FLOATS
            gain += (weight if is_float else 0.25 * (weight == 1)) * (value in varying)
        elif value.args[0] in varying:
            gain -= weight * (1 if alignment(buffer.item) > 2 else 3)
        elif buffer.kind == COLUMN and (buffer, value.op) not in rows:
            rows.add((buffer, value.op))
            gain += 1 if buffer.size <= 4 else -buffer.size * (0.7 if buffer.item in _FLOATS else 1)
    return _WIDTHS[count > _SHORT and doubles > 0] if gain > 0 else 1


def _values(order: list[Block | Loop], weight: int = 1) -> Iterator[tuple[Value, int]]:
    """Each with how often it is taken to run."""
    for node in order:
        if isinstance(node, Loop):
            yield from _values([node.header, *node.body], weight * _ROUNDS)
        else:
            yield from ((value, weight) for value in (*node.phis, *node.values))
