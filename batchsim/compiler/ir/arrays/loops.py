"""The loops that go over the items of arrays, and what is done to one of them alone."""

from dataclasses import dataclass, replace

from batchsim.compiler.ir.code import (
    FALSE,
    TRUE,
    ZERO,
    Block,
    Builder,
    Function,
    Node,
    Sources,
    Space,
    sources_of,
    substituted,
)
from batchsim.compiler.ir.flow import Loop, nodes_in
from batchsim.compiler.ir.ops import ACCESSES, ELEMENTWISE, Op
from batchsim.compiler.ir.types import FLOATS

NEXT_ITEM = "add nuw nsw"
"""The instruction that counts such a loop's rounds. Nothing after the loop uses its counter."""

_IN_VECTORS = ELEMENTWISE - {Op.MULTIPLY_HIGH} | {Op.LOAD, Op.STORE}


@dataclass(eq=False)
class ItemLoop:
    """One whose body has no branch."""

    before: list[Block]
    """Those that start it, with the counter at 0."""
    header: Block
    body: Block
    siblings: object
    """Stands for the loop around it."""

    @property
    def counter(self) -> Node:
        return self.header.phis[0]

    def steps(self) -> dict[Node, int | None]:
        """For all that changes in each round, by how much. None if that is not a constant.

        An operand that may be broadcast is taken not to be.
        """
        found: dict[Node, int | None] = {self.counter: 1}
        for node in self.body.nodes:
            if node.op is Op.LOAD or not found.keys().isdisjoint(node.args):
                found[node] = _step(node, [found.get(arg, 0) for arg in node.args])
        return found

    def runs_in_vectors(self) -> bool:
        """Whether LLVM can vectorise it. Other loops would slow down what is joined to them."""
        steps = self.steps()
        for node in self.body.nodes:
            if node.op not in _IN_VECTORS or _always_calls(node):
                return False
            if node.op in ACCESSES:
                step = steps.get(node.args[0], 0)
                is_total = step == 0 and node.detail.item not in FLOATS
                if step is None or (node.op is Op.STORE and step != 1 and not is_total):
                    return False
        return True

    def calls_library(self) -> bool:
        return any(node.op is Op.LIBRARY for node in self.body.nodes)

    def can_run_again(self) -> bool:
        """Whether it certainly writes nothing that it reads."""
        read, written = (
            {node.detail for node in self.body.nodes if node.op is op} for op in (Op.LOAD, Op.STORE)
        )
        are_own = all(buffer.space in (Space.STACK, Space.ARENA) for buffer in written)
        is_plain = all(buffer.space is not Space.POINTER for buffer in read)
        return are_own and is_plain and read.isdisjoint(written)


def _always_calls(node: Node) -> bool:
    return node.is_library_call or (node.op is Op.MATH and isinstance(node.detail, Function))


def _step(node: Node, steps: list[int | None]) -> int | None:
    if node.op is not Op.BINARY or steps[0] is None or steps[1] is None:
        return None
    if node.detail in ("add", "sub", NEXT_ITEM):
        return steps[0] - steps[1] if node.detail == "sub" else steps[0] + steps[1]
    factor = usual(node.args[1])
    is_scaled = node.detail == "mul" and factor.op is Op.CONSTANT
    return steps[0] * factor.detail if is_scaled else None


def usual(stride: Node) -> Node:
    """Without the case that is 0, for an operand of one item which is broadcast."""
    is_choice = stride.op is Op.SELECT and stride.args[2].op is Op.CONSTANT
    return stride.args[1] if is_choice and stride.args[2].detail == 0 else stride


def _item_loops(order: list[Block | Loop[Block]], sources: Sources) -> list[ItemLoop]:
    found = []
    for loop in order:
        if not isinstance(loop, Loop):
            continue
        header, body = loop.header, loop.body[0] if len(loop.body) == 1 else None
        if isinstance(body, Block) and body.passed and body.passed[0].detail == NEXT_ITEM:
            if len(header.phis) == len(header.nodes) == 1:
                before = [block for block in sources[header] if block is not body]
                found.append(ItemLoop(before, header, body, order))
        else:
            found += _item_loops(loop.body, sources)
    return found


def loops_of(function: Function) -> tuple[list[Block], Sources, list[ItemLoop]]:
    order = function.order()
    sources = sources_of(blocks := list(nodes_in(order)))
    return blocks, sources, _item_loops(order, sources)


def copied(nodes: list[Node], made: dict[Node, Node]) -> list[Node]:
    """`made` has what is to stand for some operands, and gains the copies."""
    for node in nodes:
        made[node] = replace(node, args=substituted(node.args, made))
    return [made[node] for node in nodes]


def drop_empty_loops(function: Function) -> None:
    for loop in loops_of(function)[2]:
        if len(loop.body.nodes) == 1:
            header = loop.header
            for block in loop.before:
                block.passed = ()
            header.phis, header.nodes, header.passed = [], [], ()
            header.targets = header.targets[1:]


def split_off_rare_cases(function: Function) -> None:
    """Give a loop a copy that LLVM can vectorise, and keep it only for what that leaves out.

    Where lengths vary, an operand's stride is 0 if it has one item: the copy's strides are
    constants. A sine or the like may need the C library: the copy only notes that, and then the
    loop runs after all.
    """
    for loop in loops_of(function)[2]:
        nodes, steps = loop.body.nodes, loop.steps()
        strides = (node.args[1] for node in nodes if node.detail == "mul" and steps.get(node))
        choices = list(dict.fromkeys(x for x in strides if usual(x) is not x and x not in nodes))
        skips_calls = loop.calls_library() and loop.runs_in_vectors() and loop.can_run_again()
        if choices or skips_calls:
            _split(Builder(function), loop, choices, skips_calls)


def _split(code: Builder, loop: ItemLoop, strides: list[Node], skips_calls: bool) -> None:
    header, body, is_usual, code.block = loop.header, loop.body, TRUE, Block()
    for block in loop.before:
        block.targets, block.passed = (code.block,), ()
    for stride in strides:
        is_usual = code.binary("and", is_usual, stride.args[0])
    code.block, rare = code.split(is_usual)
    rare.targets, rare.passed, rare.is_rare, header.stays_rolled = (header,), (ZERO,), True, True
    code.jump(quick := Block.taking(["i64", "i1"]), ZERO, FALSE)
    counter, was_needed = quick.phis
    made = {loop.counter: counter} | {stride: usual(stride) for stride in strides}
    code.block, quick.nodes = quick, copied(header.nodes, made)
    code.block, done = code.split(*substituted(header.passed, made))
    for node in body.nodes:
        if skips_calls and node.op is Op.LIBRARY:
            needed, made[node] = substituted(node.args[:2], made)
            was_needed = code.binary("or", was_needed, needed)
        else:
            code.block.nodes += copied([node], made)
    code.jump(quick, *substituted(body.passed, made), was_needed)
    done.targets, done.passed = (rare, header.targets[1]), (quick.phis[1],)
