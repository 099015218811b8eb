"""Moving short arrays from the arena to the stack, where making one costs nothing."""

from batchsim.compiler.ir.code import ZERO, Buffer, External, Function, Node, Space
from batchsim.compiler.ir.obstacles import LARGEST_ARRAY
from batchsim.compiler.ir.ops import ACCESSES, Op
from batchsim.compiler.ir.types import element_bytes

_LARGEST, _MOST = 2048, 32_768  # In bytes, for one array and for all of a function's.


def give_fixed_room(function: Function) -> None:
    """Make a plain array of each small allocation that is only loaded from and stored to.

    Unlike what `move_to_stack` leaves, such an array can be vectorised.
    """
    chosen = _small_allocations(function)
    blocks = function.blocks() if chosen else []
    accesses: dict[Node, list[Node]] = {}
    passed_on = {node for block in blocks for node in block.passed}
    for node in (node for block in blocks for node in block.nodes):
        is_plain = node.op in (Op.LOAD, Op.STORE) and node.detail.base in chosen
        if is_plain and node.moves_one_item:
            accesses.setdefault(node.args[-1], []).append(node)
            passed_on.update(node.args[:-1])
        else:
            passed_on.update(node.args)
    room = _MOST
    for block in blocks:
        for node in [node for node in block.nodes if node in accesses and node not in passed_on]:
            item, *others = {access.detail.item for access in accesses[node]}
            size = (chosen[node] + 8) // element_bytes(item)  # With the arena's spare word.
            if not others and size <= LARGEST_ARRAY and (room := room - chosen[node]) >= 0:
                array = Buffer(Space.STACK, item, size, home=block)
                for access in accesses[node]:
                    access.detail, access.args = array, access.args[:-1]
                block.nodes.remove(node)
                del function.bounds[node]


def _small_allocations(function: Function) -> dict[Node, int]:
    """With the most bytes that each may need. A recursive function has too little stack for any."""
    bounds = {} if function.is_recursive else function.bounds
    return {node: most for node, most in bounds.items() if most <= _LARGEST and not node.detail}


def move_to_stack(function: Function) -> None:
    """Each allocation whose size has a small bound, and whose address goes no further."""
    chosen, function.bounds = _small_allocations(function), {}
    if not chosen:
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
