"""Moving short arrays from the arena to the stack, where making one costs nothing."""

from batchsim.compiler.ir.code import ZERO, Buffer, External, Function, Node, Space
from batchsim.compiler.ir.ops import ACCESSES, Op

_LARGEST, _MOST = 2048, 32_768  # In bytes, for one array and for all of a function's.


def move_to_stack(function: Function) -> None:
    """Each allocation whose size has a small bound, and whose address goes no further."""
    chosen = {x: most for x, most in function.bounds.items() if most <= _LARGEST and not x.detail}
    function.bounds = {}
    if not chosen or function.is_recursive:  # That has little stack.
        return
    local = _local(function, set(chosen))
    room = _MOST
    for node, most in chosen.items():
        if node in local and (room := room - most) >= 0:
            # A spare word, as the arena has.
            node.op, node.args, node.detail = (
                Op.ADDRESS,
                (ZERO,),
                Buffer(Space.STACK, "i64", most // 8 + 2),
            )


def _local(function: Function, allocations: set[Node]) -> set[Node]:
    """Those that are not stored, returned, given to code that may keep them, or kept by a loop."""
    blocks = function.blocks()
    place = {block: number for number, block in enumerate(blocks)}
    origins: dict[Node, set[Node]] = {}
    lost: set[Node] = set()
    for block in blocks:
        for node in block.nodes:
            if node in allocations:
                origins[node] = {node}
            for number, arg in enumerate(node.args):
                if arg not in origins:
                    continue
                is_base = node.op in ACCESSES and node.detail.base and number == len(node.args) - 1
                if node.op is Op.SELECT or (is_base and node.op is Op.ADDRESS):
                    origins.setdefault(node, set()).update(origins[arg])
                elif not (is_base or _only_borrows(node)):
                    lost |= origins[arg]
        goes_on = len(block.targets) == 1 and place[block.targets[0]] > place[block]
        for number, node in enumerate(block.passed):
            if node in origins and goes_on:
                origins.setdefault(block.targets[0].phis[number], set()).update(origins[node])
            elif node in origins:
                lost |= origins[node]
    return (allocations & origins.keys()) - lost


def _only_borrows(node: Node) -> bool:
    """Whether it calls a function that cannot keep an address, as a sum or a sort does."""
    callee = node.detail if node.op is Op.CALL else None
    if isinstance(callee, External):
        return callee.symbol.startswith("llvm.mem")
    if not isinstance(callee, Function) or callee.define or callee.returns == "ptr":
        return False
    return all(
        each.op in (Op.LOAD, Op.ADDRESS)
        or all(arg.type != "ptr" for arg in (each.args[:2] if each.op is Op.STORE else each.args))
        or (isinstance(each.detail, External) and _only_borrows(each))
        for each in callee.nodes()
    )
