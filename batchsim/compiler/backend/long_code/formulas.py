"""Calls of formulas: functions of numbers, without branches, that a long rule uses many times.

Until now such a call has been a MATH operation, so that it could be vectorised like any other.
"""

import functools

from batchsim.compiler.ir.code import Block, Buffer, Builder, Function, Node, Space, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import vector, width_of


def call_formulas(functions: list[Function]) -> None:
    widened = functools.cache(_widened)
    for node in (node for function in functions for node in function.nodes()):
        if node.op is Op.MATH and isinstance(node.detail, Function):
            width = width_of(node.type)
            node.op, node.detail = Op.CALL, widened(node.detail, width) if width else node.detail


def _widened(formula: Function, width: int) -> Function:
    """The same operations on vectors. If any element needs the C library, all go one by one."""
    made = {
        node: Node(Op.PARAMETER, vector(node.type, width), (), name)
        for name, node in formula.parameters.items()
    }
    given = dict(zip(formula.parameters, made.values(), strict=True))
    wide = Function(f"{formula.name}.wide", vector(formula.returns, width), given, False)
    code, one_by_one = Builder(wide), Block(is_rare=True)

    def of(node: Node) -> Node:
        return made.get(node) or constant(vector(node.type, width), node.detail)

    for node in formula.nodes():
        args = [of(arg) for arg in node.args]
        if node.op is Op.LIBRARY:
            is_needed = code.call_llvm("vector.reduce.or", [args[0].type], "i1", args[0])
            code.block.targets, code.block.passed = (one_by_one, after := Block()), (is_needed,)
            code.block, made[node] = after, args[1]
        else:
            made[node] = code.emit(node.op, vector(node.type, width), *args, detail=node.detail)
    code.give_back(of(formula.blocks()[-1].passed[0]))

    code.block, results = one_by_one, Buffer(Space.STACK, formula.returns, width)
    for place in range(width):
        numbers = [
            code.emit(Op.EXTRACT, node.type, made[node], detail=place)
            for node in formula.parameters.values()
        ]
        code.store(results, constant("i64", place), code.call_function(formula, *numbers))
    code.give_back(code.load(results, kind=wide.returns))
    wide.is_pruned = wide.is_finished = True
    return wide
