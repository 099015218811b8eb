"""Asking for memory that a later call of a function will need, while this one runs.

The processor does that unasked for rows that are read in order. It cannot where an address comes
from the row itself, as that of a lane's heap does.
"""

from batchsim.compiler.ir.code import Builder, Function, Node, Space, builder, constant
from batchsim.compiler.ir.ops import Op

_PURE = (Op.BINARY, Op.CAST, Op.COMPARE, Op.SELECT, Op.ADDRESS)


def prefetch(address: Node) -> None:
    """Any address will do: one that cannot be read is passed over."""
    to_read, into_every_level, as_data = (constant("i32", number) for number in (0, 3, 1))
    builder().call_llvm("prefetch", ["ptr"], "void", address, to_read, into_every_level, as_data)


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
