"""Asking for memory that a later call of a function will need, while this one runs.

The processor does that unasked for rows that are read in order. It cannot where an address comes
from the row itself, as that of a lane's heap does.
"""

import functools

from batchsim.compiler.ir.code import Buffer, Builder, Function, Node, Space, builder, constant
from batchsim.compiler.ir.flow import Loop, nodes_in
from batchsim.compiler.ir.ops import ACCESSES, Op
from batchsim.compiler.ir.types import element_bytes

_PURE = (Op.BINARY, Op.CAST, Op.COMPARE, Op.SELECT, Op.ADDRESS)
_CACHE_LINE, _LONGEST_FETCHED = 64, 1024  # In bytes.


def prefetch(address: Node) -> None:
    """Any address will do: one that cannot be read is passed over."""
    to_read, into_every_level, as_data = (constant("i32", number) for number in (0, 3, 1))
    builder().call_llvm("prefetch", ["ptr"], "void", address, to_read, into_every_level, as_data)


def note_written_rows(function: Function) -> None:
    """Ask ahead for each short row of which the function only writes an item here or there.

    The processor cannot foresee that, and all later stores would queue behind the one that waits.
    """
    ways: dict[Buffer, list[bool]] = {}
    for part in function.order():
        for node in (node for block in nodes_in([part]) for node in block.nodes):
            if node.op in ACCESSES and node.detail.space is Space.ROW:
                is_single = node.op is Op.STORE and not isinstance(part, Loop)
                ways.setdefault(node.detail, []).append(
                    is_single and node.args[0].op is not Op.CONSTANT
                )
    for row, are_single in ways.items():
        size = (row.size or 0) * element_bytes(row.item)
        if row.base and all(are_single) and _CACHE_LINE < size <= _LONGEST_FETCHED:
            function.ahead[row] = row.base, functools.partial(_fetch_row, size)


def _fetch_row(size: int, start: Node) -> None:
    for place in range(0, size, _CACHE_LINE):
        prefetch(builder().address(Buffer(Space.POINTER, "i8", base=start), constant("i64", place)))


def fetch_ahead(function: Function, arguments: dict[str, Node]) -> None:
    """Emit what is in `function.ahead`, for a call of it that will have these arguments."""
    made: dict[Node, Node | None] = {function.parameters[x]: arguments[x] for x in arguments}
    for address, fetch in function.ahead.values():
        if (repeated := _repeated(builder(), address, made)) is not None:
            fetch(repeated)


def _repeated(code: Builder, node: Node, made: dict[Node, Node | None]) -> Node | None:
    """The same computation here. None unless it depends only on what has been `made`."""
    if node.op is Op.CONSTANT:
        return node
    if node not in made:
        made[node] = None
        if node.op in _PURE or (node.op is Op.LOAD and node.detail.space is Space.SHARED):
            args = [got for arg in node.args if (got := _repeated(code, arg, made))]
            if len(args) == len(node.args):
                made[node] = code.emit(node.op, node.type, *args, detail=node.detail)
    return made[node]
