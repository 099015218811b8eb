"""The loops that go over the items of arrays: joining them, and copying them for the usual case.

`a * b + c` is emitted as two loops, with an array between them. Where that array has one reader,
the reader can work out each item as it needs it, and the first loop and the array go.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from batchsim.compiler.ir.code import Block, Buffer, Builder, Function, Node, Space
from batchsim.compiler.ir.flow import Loop, nodes_in
from batchsim.compiler.ir.ops import ACCESSES, ELEMENTWISE, Op
from batchsim.compiler.ir.types import FLOATS

NEXT_ITEM = "add nuw nsw"
"""The instruction that counts such a loop's rounds. Nothing after the loop uses its counter."""

_IN_VECTORS = ELEMENTWISE - {Op.LIBRARY, Op.MULTIPLY_HIGH} | {Op.LOAD, Op.STORE}
_MAY_WRITE = (Op.STORE, Op.CALL, Op.ATOMIC)
_MOST_NODES, _MOST_BETWEEN = 400, 2000  # In a joined loop, and between two that are to be joined.
_MOST_REPEATED = 6  # Operations, where a reader takes several items in each round.


@dataclass(eq=False)
class _ItemLoop:
    """One whose body has no branch."""

    before: Block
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
            if node.op not in _IN_VECTORS:
                return False
            if node.op in ACCESSES:
                step = steps.get(node.args[0], 0)
                is_total = step == 0 and node.detail.item not in FLOATS
                if step is None or (node.op is Op.STORE and step != 1 and not is_total):
                    return False
        return True


def _step(node: Node, steps: list[int | None]) -> int | None:
    if node.op is not Op.BINARY or steps[0] is None or steps[1] is None:
        return None
    if node.detail in ("add", "sub", NEXT_ITEM):
        return steps[0] - steps[1] if node.detail == "sub" else steps[0] + steps[1]
    factor = _usual(node.args[1])
    is_scaled = node.detail == "mul" and factor.op is Op.CONSTANT
    return steps[0] * factor.detail if is_scaled else None


def _usual(stride: Node) -> Node:
    """Without the case that is 0, for an operand of one item which is broadcast."""
    is_choice = stride.op is Op.SELECT and stride.args[2].op is Op.CONSTANT
    return stride.args[1] if is_choice and stride.args[2].detail == 0 else stride


def _item_loops(order: list[Block | Loop[Block]], sources: "_Sources") -> list[_ItemLoop]:
    found = []
    for loop in order:
        if not isinstance(loop, Loop):
            continue
        header, body = loop.header, loop.body[0] if len(loop.body) == 1 else None
        if isinstance(body, Block) and body.passed and body.passed[0].detail == NEXT_ITEM:
            if len(header.phis) == len(header.nodes) == 1:
                (before,) = (block for block in sources[header] if block is not body)
                found.append(_ItemLoop(before, header, body, order))
        else:
            found += _item_loops(loop.body, sources)
    return found


class _Sources(dict[Block, list[Block]]):
    """For each block, those that lead to it."""

    def __init__(self, blocks: list[Block]) -> None:
        super().__init__((block, []) for block in blocks)
        for block in blocks:
            for target in block.targets:
                self[target].append(block)


def _loops_of(function: Function) -> tuple[list[Block], _Sources, list[_ItemLoop]]:
    order = function.order()
    sources = _Sources(blocks := list(nodes_in(order)))
    return blocks, sources, _item_loops(order, sources)


def join_loops(function: Function) -> bool:
    """Gives whether any were joined. That leaves unused code."""
    blocks, sources, loops = _loops_of(function)
    if len(loops) < 2:
        return False
    by_body, has_joined = {loop.body: loop for loop in loops}, False
    uses = _BufferUses(blocks)
    for writer in reversed(loops):
        stores = [node for node in writer.body.nodes if node.op is Op.STORE]
        if len(stores) != 1 or stores[0].args[0] is not writer.counter:
            continue
        store, array = stores[0], stores[0].detail
        others = {node: block for node, block in uses.accesses[array].items() if node is not store}
        readers = {by_body.get(block) for block in others.values()}
        if len(readers) != 1 or (reader := readers.pop()) in (None, writer):
            continue
        assert reader is not None
        if not uses.is_private(array) or any(node.op is not Op.LOAD for node in others):
            continue
        if _pays(writer, reader, others) and _is_safe(writer, reader, others, sources, uses):
            _join(writer, store, reader, uses)
            has_joined = True
    return has_joined


class _BufferUses:
    """Where each buffer is used."""

    def __init__(self, blocks: list[Block]) -> None:
        self.accesses: dict[Buffer, dict[Node, Block]] = {}
        self._passed_on: set[Node | Buffer] = set()
        for block in blocks:
            self._passed_on.update(block.passed)
            for node in block.nodes:
                is_access = node.op in ACCESSES
                if is_access:
                    self.accesses.setdefault(node.detail, {})[node] = block
                if node.op is Op.ADDRESS:
                    self._passed_on.add(node.detail)
                self._passed_on.update(
                    node.args[:-1] if is_access and node.detail.base else node.args
                )

    def is_private(self, buffer: Buffer) -> bool:
        """Whether no pointer can lead to it."""
        is_own = buffer.space in (Space.STACK, Space.ARENA)
        return is_own and self._passed_on.isdisjoint((buffer, buffer.base))

    def may_change(self, node: Node, buffer: Buffer) -> bool:
        if node.op is Op.STORE and node.detail is buffer:
            return True
        if buffer.space in (Space.CONSTANT, Space.SHARED) or self.is_private(buffer):
            return False
        if node.op is not Op.STORE:
            return True
        other = node.detail
        if Space.POINTER in (buffer.space, other.space):
            return not self.is_private(other)
        is_alike = (other.space, other.name) == (buffer.space, buffer.name)
        return is_alike and other.space is not Space.STACK


def _pays(writer: _ItemLoop, reader: _ItemLoop, loads: Iterable[Node]) -> bool:
    indices, steps = {load.args[0] for load in loads}, reader.steps()
    if reader.siblings is not writer.siblings or not all(steps.get(index) for index in indices):
        return False
    if len(reader.body.nodes) + len(writer.body.nodes) * len(indices) > _MOST_NODES:
        return False
    own = writer.steps()
    work = sum(
        8 if node.detail in ("fdiv", "sqrt", "sdiv", "srem", "udiv", "urem") else 1
        for node in writer.body.nodes
        if node.op not in ACCESSES and own.get(node, 0) is None
    )
    items = {_unbroadcast(index) for index in indices}
    if work * (len(items) - 1) > _MOST_REPEATED:
        return False
    return writer.runs_in_vectors() and (not work or reader.runs_in_vectors())


def _unbroadcast(index: Node) -> Node:
    while index.detail == "mul" and _usual(index.args[1]).detail == 1:
        index = index.args[0]
    return index


def _is_safe(
    writer: _ItemLoop,
    reader: _ItemLoop,
    loads: Iterable[Node],
    sources: _Sources,
    uses: _BufferUses,
) -> bool:
    """Whether every way to the reader passes the writer, and leaves what that read as it was."""
    between, seen, count = [reader.before], {writer.header, reader.before}, 0
    for block in between:
        if not sources[block] or (count := count + len(block.nodes) + 1) > _MOST_BETWEEN:
            return False
        between += (earlier := [each for each in sources[block] if each not in seen])
        seen.update(earlier)
    inputs = [node for node in writer.body.nodes if node.op is Op.LOAD]
    for node in (node for block in (*between, reader.body) for node in block.nodes):
        for read in inputs if node.op in _MAY_WRITE else ():
            if uses.may_change(node, read.detail):
                # As in `x += x * 2`, a round may replace the very item that it has read.
                is_last = node in reader.body.nodes[-2:] and node.detail is read.detail
                indices = {node.args[0], *(load.args[0] for load in loads)} if is_last else None
                if indices != {reader.counter} or read.args[0] is not writer.counter:
                    return False
    return True


def _join(writer: _ItemLoop, store: Node, reader: _ItemLoop, uses: _BufferUses) -> None:
    recipe = [node for node in writer.body.nodes if node not in (store, *writer.body.passed)]
    items: dict[Node, Node] = {}
    replaced: dict[Node, Node] = {}
    nodes = []
    for node in reader.body.nodes:
        node.args = _replaced(node.args, replaced)
        if node.op is not Op.LOAD or node.detail is not store.detail:
            nodes.append(node)
            continue
        if (index := node.args[0]) not in items:
            made = {writer.counter: index}
            nodes += (copies := _copied(recipe, made))
            (items[index],) = _replaced(store.args[1:2], made)
            for copy in (copy for copy in copies if copy.op is Op.LOAD):
                uses.accesses[copy.detail][copy] = reader.body
        replaced[node] = items[index]
    for node in (node for node in recipe if node.op is Op.LOAD):
        del uses.accesses[node.detail][node]
    reader.body.nodes, writer.body.nodes = nodes, list(writer.body.passed)


def _replaced(nodes: tuple[Node, ...], made: dict[Node, Node]) -> tuple[Node, ...]:
    return tuple(made.get(node, node) for node in nodes)


def _copied(nodes: list[Node], made: dict[Node, Node]) -> list[Node]:
    """`made` has what is to stand for some operands, and gains the copies."""
    for node in nodes:
        made[node] = replace(node, args=_replaced(node.args, made))
    return [made[node] for node in nodes]


def drop_empty_loops(function: Function) -> None:
    for loop in _loops_of(function)[2]:
        if len(loop.body.nodes) == 1:
            header, loop.before.passed = loop.header, ()
            header.phis, header.nodes, header.passed = [], [], ()
            header.targets = header.targets[1:]


def split_off_broadcasting(function: Function) -> None:
    """Where lengths vary, an operand's stride is 0 if it has one item. That is rare.

    So the loop gets a copy for all other cases, with constant strides, which LLVM can vectorise.
    """
    code = Builder(function)
    for loop in _loops_of(function)[2]:
        header, body, inside = loop.header, loop.body, loop.steps()
        strides = [node.args[1] for node in body.nodes if node.detail == "mul" and inside.get(node)]
        made = {x: _usual(x) for x in strides if _usual(x) is not x and x not in body.nodes}
        if not made or header.stays_rolled:
            continue
        start, code.block = loop.before.passed, loop.before
        is_usual, *others = (stride.args[0] for stride in made)
        for condition in others:
            is_usual = code.binary("and", is_usual, condition)
        usual, rare = code.split(is_usual)
        quick = Block.taking([loop.counter.type])
        made[loop.counter] = quick.phis[0]
        quick.nodes = _copied(header.nodes, made)
        again = Block(_copied(body.nodes, made), [], (quick,), _replaced(body.passed, made))
        quick.targets, quick.passed = (again, header.targets[1]), _replaced(header.passed, made)
        usual.targets, usual.passed, rare.targets, rare.passed = (quick,), start, (header,), start
        rare.is_rare = header.stays_rolled = True
