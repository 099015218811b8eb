"""What is done to functions between their emission and LLVM. LLVM does all the usual optimising."""

from batchsim.compiler import dump
from batchsim.compiler.ir.ahead import note_written_rows
from batchsim.compiler.ir.arrays.joining import join_loops
from batchsim.compiler.ir.arrays.loops import drop_empty_loops, split_off_rare_cases
from batchsim.compiler.ir.arrays.stack_room import give_fixed_room, move_to_stack
from batchsim.compiler.ir.code import ZERO, Buffer, Builder, Function, Node, Space
from batchsim.compiler.ir.ops import ACCESSES, EFFECTS, Op
from batchsim.compiler.ir.printer import function_text
from batchsim.compiler.ir.ranges import drop_idle_guards


def finished(entry: Function) -> list[Function]:
    """`entry` and all that it calls, each with its body defined and every pass run."""
    functions = [entry]
    for function in functions:
        if function.define:
            function.define()
            function.define = None
        prune(function)
        if not function.is_finished:  # Only now, so that the vectoriser has seen none of this.
            promote(function)
            move_to_stack(function)
            split_off_rare_cases(function)
            function.is_finished = True
        callees = (node.detail for each in function.nodes() for node in (each, *each.args))
        for callee in callees:
            if isinstance(callee, Function) and callee not in functions:
                functions.append(callee)
    return functions


def prune(function: Function) -> None:
    """The passes that come before the vectoriser. Chiefly they drop what has no effect.

    Most small arrays are written and never read from memory.
    """
    if function.is_pruned:
        return
    dump.show("ir", function.name, lambda: function_text(function))
    _drop_unused(function, EFFECTS)
    if drop_idle_guards(function):  # The ranges hold only while the other guards are tested.
        _drop_unused(function, EFFECTS | {Op.GUARDED})
    if join_loops(function):
        _drop_unused(function, EFFECTS | {Op.GUARDED})
    drop_empty_loops(function)
    give_fixed_room(function)
    note_written_rows(function)
    function.is_pruned = True
    dump.show("pruned", function.name, lambda: function_text(function))


def _drop_unused(function: Function, effects: frozenset[Op]) -> None:
    blocks = function.blocks()
    # What becomes live once a phi is, or once a buffer of the function's own is read.
    waiting: dict[Node | Buffer, list[Node]] = {}
    work: list[Node] = []
    for block in blocks:
        if len(block.targets) == 1:
            for phi, node in zip(block.targets[0].phis, block.passed, strict=True):
                waiting.setdefault(phi, []).append(node)
        else:
            work += block.passed
        for node in block.nodes:
            if node.op is Op.STORE and node.detail.space in (Space.STACK, Space.ARENA):
                waiting.setdefault(node.detail, []).append(node)
            elif node.op in effects:
                work.append(node)
    live = set()
    while work:
        if (node := work.pop()) not in live:
            live.add(node)
            work += node.args
            work += waiting.pop(node.detail if node.op in (Op.LOAD, Op.ADDRESS) else node, ())
    for block in blocks:
        block.nodes = [node for node in block.nodes if node in live]
        if len(block.targets) == 1:
            pairs = zip(block.targets[0].phis, block.passed, strict=True)
            block.passed = tuple(node for phi, node in pairs if phi in live)
    for block in blocks:
        block.phis = [phi for phi in block.phis if phi in live]


def promote(function: Function) -> None:
    """Read each row that `is_promoted` once at the start, and write it back at each return.

    In between it is a variable, which LLVM keeps in a register.
    """
    variables: dict[Buffer, Buffer] = {}
    written: set[Buffer] = set()
    for node in function.nodes():
        if node.op in ACCESSES and (row := node.detail).is_promoted:
            node.detail = variables.setdefault(row, Buffer(Space.STACK, row.item, 1))
            node.args = node.args[:-1]
            if node.op is Op.STORE:
                written.add(row)
    code = Builder(function)
    for block in function.blocks() if variables else ():
        code.block = block
        for row, variable in variables.items():
            in_memory = Buffer(row.space, row.item, 1, row.base, row.name)
            if block is function.prologue:
                code.store(variable, ZERO, code.load(in_memory))
            elif row in written and block.passed and not block.targets:
                code.store(in_memory, ZERO, code.load(variable))
