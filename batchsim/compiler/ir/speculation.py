"""Running operations whether or not a test holds, so that they take effect only where it does."""

from batchsim.compiler.ir.code import OWN_SPACES, TRUE, ZERO, Buffer, Builder, Node, Space
from batchsim.compiler.ir.ops import SLOW_INSTRUCTIONS, Op
from batchsim.compiler.ir.types import width_of

_COSTS: dict[Op, float] = {
    **dict.fromkeys([Op.BINARY, Op.COMPARE, Op.SELECT, Op.MULTIPLY_HIGH, Op.LOAD], 1),
    **dict.fromkeys([Op.CAST, Op.FREEZE, Op.AT_MOST, Op.FITS, Op.ADDRESS], 0.25),
    **dict.fromkeys([Op.CHECK, Op.GUARD, Op.GUARDED, Op.MATH, Op.STORE], 2),
}
_SLOW_COST, _UNSURE_LOAD_COST = 12, 3
_NOWHERE = Buffer(Space.CONSTANT, "i64", 1, data=bytes(8))


def cost_of(node: Node) -> float | None:
    """In simple operations. None if it must not run in vain."""
    if width_of(node.type) or node.op not in _COSTS:
        return None
    if node.op is Op.STORE and not (node.detail.space in OWN_SPACES and _is_inside(node)):
        return None
    if node.op is Op.LOAD and not _exists(node):
        return _UNSURE_LOAD_COST
    if node.op in (Op.BINARY, Op.MATH) and node.detail in SLOW_INSTRUCTIONS:
        may_trap = node.type[0] == "i" and not _is_positive_constant(node.args[1])
        return None if may_trap else _SLOW_COST
    return _COSTS[node.op]


def emit_under(code: Builder, test: Node, nodes: list[Node]) -> None:
    """Move `nodes`, which all have a cost, to the end of the builder's block.

    Where the test fails their results may be LLVM's poison. Only a `select` keeps that in.
    """
    for node in nodes:
        code.line = node.line
        if node.op in (Op.CHECK, Op.GUARD, Op.GUARDED):
            node.args = (code.select(test, node.args[0], TRUE), *node.args[1:])
        elif node.op is Op.STORE:
            index, value, *base = node.args
            before = code.emit(Op.LOAD, value.type, index, *base, detail=node.detail)
            node.args = (index, code.select(test, value, before), *base)
        elif node.op is Op.LOAD and not _is_inside(node):
            _load_safely(code, test, node)
        code.block.nodes.append(node)


def _load_safely(code: Builder, test: Node, load: Node) -> None:
    """Where the test fails, it reads the buffer's first item, or else some zeros."""
    buffer, index = load.detail, load.args[0]
    if _exists(load):
        load.args = (code.select(test, index, ZERO), *load.args[1:])
        return
    wanted = code.emit(Op.ADDRESS, "ptr", *load.args, detail=buffer)
    address = code.select(test, wanted, code.address(_NOWHERE))
    load.detail = Buffer(buffer.space, buffer.item, base=address, name=buffer.name)
    load.args = (ZERO, address)


def _exists(access: Node) -> bool:
    """Whether its buffer can be read whatever the tests say. The engine's own may be missing."""
    buffer = access.detail
    if not buffer.size or not access.moves_one_item:
        return False
    is_a_rules = access.line is not None and buffer.space in (Space.ROW, Space.SHARED)
    return buffer.base is None or buffer.is_promoted or is_a_rules


def _is_inside(access: Node) -> bool:
    index = access.args[0]
    return _exists(access) and index.op is Op.CONSTANT and 0 <= index.detail < access.detail.size


def _is_positive_constant(node: Node) -> bool:
    return node.op is Op.CONSTANT and 0 < node.detail < 2 ** (int(node.type[1:]) - 1)
