"""Finding the loops that may go on for long."""

import math
from collections.abc import Iterator

from batchsim.compiler.ir.code import Block, Function, Node
from batchsim.compiler.ir.flow import Loop, nodes_in
from batchsim.compiler.ir.ops import ACCESSES, Op

_MOST_ROUNDS = 2**16  # Of a loop that is short, counting those of the short loops inside it.
_ENDS = ("icmp sge", "icmp slt")
_LINEAR = ("add", "sub", "mul")


def long_loops(function: Function) -> list[Block]:
    """The header of each loop that is not known to be short."""
    found: list[Block] = []
    _rounds_in(function.order(), found)
    return found


def _rounds_in(order: list[Block | Loop[Block]], found: list[Block]) -> int:
    """The most rounds that these loops go before one of those `found` starts a round."""
    total = 0
    for loop in order:
        if isinstance(loop, Loop):
            rounds = _rounds(loop) * max(_rounds_in(loop.body, found), 1)
            if rounds > _MOST_ROUNDS:
                found.append(loop.header)
            else:
                total += int(rounds)
    return total


def _rounds(loop: Loop[Block]) -> float:
    """Of a loop that counts up to a limit. One over an array's items is taken to be just short."""
    order: list[Block | Loop[Block]] = [loop]
    header, blocks = loop.header, list(nodes_in(order))
    test = header.passed[0] if len(header.targets) == 2 else None
    if test is None or test.op is not Op.COMPARE or test.detail not in _ENDS:
        return math.inf
    counter, limit = test.args
    leaving = header.targets[_ENDS.index(test.detail)]
    if counter not in header.phis or leaving in blocks:
        return math.inf
    place = header.phis.index(counter)
    again = (block.passed[place] for block in blocks if block.targets == (header,))
    if not all(_is_next(node, counter) for node in again):
        return math.inf
    most = limit.detail if limit.op is Op.CONSTANT else math.inf
    return min(most, _MOST_ROUNDS) if any(_accesses_by(counter, blocks)) else most


def _is_next(node: Node, counter: Node) -> bool:
    if node.op is not Op.BINARY or not node.detail.startswith("add") or node.args[0] is not counter:
        return False
    return node.args[1].op is Op.CONSTANT and node.args[1].detail > 0


def _accesses_by(counter: Node, blocks: list[Block]) -> Iterator[Node]:
    """The loads and stores whose index moves with the counter, and so must soon leave an array."""
    moving = {counter}
    for node in (node for block in blocks for node in block.nodes):
        if node.op in ACCESSES and node.args[0] in moving:
            yield node
        elif _moves_with(node, moving):
            moving.add(node)


def _moves_with(node: Node, moving: set[Node]) -> bool:
    if node.op is Op.SELECT:  # As where a negative index counts from the end.
        return moving.issuperset(node.args[1:])
    is_linear = node.op is Op.BINARY and node.detail.startswith(_LINEAR)
    return is_linear and not moving.isdisjoint(node.args)
