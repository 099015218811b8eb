"""What keeps a function from being vectorised."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from batchsim.compiler.errors import Line
from batchsim.compiler.ir.code import OWN_SPACES, External, Function, Node, Space
from batchsim.compiler.ir.ops import ACCESSES, ELEMENTWISE, GUARDING, Op
from batchsim.compiler.ir.types import element_bytes, width_of

LARGEST_ROW, LARGEST_ARRAY = 160, 320  # In items.
_MOST_STACK_BYTES = 32_000  # For each element of a vector.
_VECTORISED = ELEMENTWISE | ACCESSES | GUARDING | {Op.PHI, Op.CHECK}


class Cause(enum.IntEnum):
    """One may bring the later ones with it, as a call of LAPACK does an array and its address."""

    RECURSION = enum.auto()
    FOREIGN_CALL = enum.auto()
    CONTAINER = enum.auto()
    VARYING_ARRAY = enum.auto()
    SIZES_VARY = enum.auto()
    LARGE_FIELD = enum.auto()
    LARGE_ARRAY = enum.auto()
    SORT = enum.auto()
    DRAW = enum.auto()
    CHANNEL = enum.auto()
    ROUTINE = enum.auto()
    MANY_ARRAYS = enum.auto()
    POINTER = enum.auto()
    LIBRARY_CALL = enum.auto()
    """No obstacle, but vectorised code makes the call once for each element."""


# By a part of the name of the module that has the routine.
_ROUTINES = {
    "sorts": Cause.SORT,
    "sums": Cause.VARYING_ARRAY,
    "random": Cause.DRAW,
    "visiting": Cause.CHANNEL,
    "containers": Cause.CONTAINER,
    "heap": Cause.CONTAINER,
    "text": Cause.CONTAINER,
}


class Obstacle(NamedTuple):
    cause: Cause
    line: Line | None
    detail: int | str | None = None
    """An array's size, or a C function's name."""


def obstacles(function: Function) -> Iterator[Obstacle]:
    """In the order of the code. An array is named once."""
    nodes, buffers, held = function.nodes(), set(), 0
    accessed = (node.detail for node in nodes if node.op in ACCESSES)
    sizes = {each.base: each.size for each in accessed if each.space is Space.ARENA}
    for node in nodes:
        buffer = node.detail
        if node.op is Op.ALLOCATE and node not in sizes:
            yield Obstacle(Cause.CONTAINER, node.line)
        elif node.op is Op.ALLOCATE:
            yield _of_array(node, sizes[node])
        elif width_of(node.type):
            yield Obstacle(Cause.SORT, node.line)
        elif node.op not in _VECTORISED:
            yield _of_call(node)
        elif node.op not in ACCESSES or buffer.space not in (*OWN_SPACES, Space.POINTER):
            continue
        elif node.op is Op.ADDRESS or buffer.space is Space.POINTER:
            yield Obstacle(Cause.POINTER, node.line)
        elif buffer not in buffers:
            buffers.add(buffer)
            if buffer.size is None:
                yield Obstacle(Cause.SIZES_VARY, node.line)
            elif buffer.space is Space.ROW and buffer.size > LARGEST_ROW:
                yield Obstacle(Cause.LARGE_FIELD, node.line, buffer.size)
            elif buffer.size > LARGEST_ARRAY:
                yield Obstacle(Cause.LARGE_ARRAY, node.line, buffer.size)
            else:
                before, held = held, held + buffer.size * element_bytes(buffer.item)
                if before <= _MOST_STACK_BYTES < held:
                    yield Obstacle(Cause.MANY_ARRAYS, node.line)


def library_calls(function: Function) -> Iterator[Obstacle]:
    """Those that are made for every argument, and not only for unusual ones."""
    for node in function.nodes():
        if node.is_library_call and isinstance(node.detail, str):
            yield Obstacle(Cause.LIBRARY_CALL, node.line, node.detail)


def _of_array(allocation: Node, size: int | None) -> Obstacle:
    if size is None:
        return Obstacle(Cause.VARYING_ARRAY, allocation.line)
    if size > LARGEST_ARRAY:
        return Obstacle(Cause.LARGE_ARRAY, allocation.line, size)
    return Obstacle(Cause.POINTER, allocation.line)  # It outlives the code that makes it.


def _of_call(call: Node) -> Obstacle:
    cause = _cause_of_call(call.detail)
    if cause is Cause.VARYING_ARRAY and (length := call.args[1]).op is Op.CONSTANT:
        return Obstacle(Cause.LARGE_ARRAY, call.line, length.detail)  # Too long to sum in line.
    return Obstacle(cause, call.line)


def _cause_of_call(callee: object) -> Cause:
    if isinstance(callee, Function):
        known = (_ROUTINES[part] for part in callee.module.split(".") if part in _ROUTINES)
        return Cause.RECURSION if callee.is_recursive else next(known, Cause.ROUTINE)
    if isinstance(callee, External) and callee.module:
        return Cause.FOREIGN_CALL
    is_copy = isinstance(callee, External) and callee.symbol.startswith("llvm.mem")
    return Cause.POINTER if is_copy else Cause.ROUTINE
