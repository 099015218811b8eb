"""Cutting a very long function into pieces, each a function that is not inlined.

Many of LLVM's passes take time that grows with the square of a function's length, or of its number
of loops. With pieces of a bounded size, the time grows in proportion to the code.

A piece is a run of blocks with one way in. It gets the values that it uses as arguments. It stores
those that are used after it, and the number of the block to go on with.
"""

import itertools
from collections.abc import Iterator

from batchsim.compiler.ir.code import (
    NULL,
    ZERO,
    Block,
    Buffer,
    Builder,
    Function,
    Node,
    Space,
    constant,
    sources_of,
    substituted,
)
from batchsim.compiler.ir.flow import Loop, nodes_in
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import element_bytes, width_of

# These count operations. A function is cut if it has more than the first.
_LONG, _PIECE, _LEAST_PIECE = 18_000, 2_500, 200
_BRANCH, _LOOP = 15, 70  # So many operations cost LLVM about as much.
_BRANCHING = (Op.CHECK, Op.GUARD, Op.GUARDED, Op.LIBRARY, Op.PROPAGATE, Op.ALLOCATE)
_FREE = (Op.CONSTANT, Op.FUNCTION, Op.GLOBAL)  # Any function may use these.

_Part = Block | Loop[Block]


def cut_if_long(function: Function) -> None:
    """For a function that has been through every other pass."""
    if _size(function.order()) <= _LONG:
        return
    for block in function.blocks():
        _shorten(block)
    cutter = _Cutter(function)
    for run, is_repeated in list(cutter.runs(function.order()[1:], False)):
        cutter.cut(run, is_repeated)
    cutter.rename(function.blocks(), cutter.results)


def _size(parts: list[_Part]) -> int:
    return sum(
        _LOOP + _size([part.header, *part.body])
        if isinstance(part, Loop)
        else sum(map(_cost, part.nodes)) + (_BRANCH if len(part.targets) == 2 else 1)
        for part in parts
    )


def _cost(node: Node) -> int:
    return _BRANCH if node.op in _BRANCHING else 1


def _shorten(block: Block) -> None:
    """Make a block that is long, or that returns, a chain of short ones with empty ends."""
    if _size([block]) <= _PIECE // 4 and (block.targets or not block.nodes):
        return
    nodes, last = block.nodes, Block([], [], block.targets, block.passed)
    block.nodes, size = [], _PIECE
    for node in nodes:
        if size >= _PIECE // 4:
            block.targets, block.passed = (Block(),), ()
            block, size = block.targets[0], 0
        block.nodes.append(node)
        size += _cost(node)
    block.targets, block.passed = (last,), ()


def _used_by(block: Block) -> Iterator[Node | Buffer]:
    """The values, and the buffers on the stack."""
    yield from block.passed
    for node in block.nodes:
        yield from node.args
        if _is_on_stack(node):
            yield node.detail


def _is_on_stack(node: Node) -> bool:
    buffer = node.detail
    return isinstance(buffer, Buffer) and not buffer.base and buffer.space is not Space.CONSTANT


class _Cutter:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._sources = sources_of(blocks := function.blocks())
        self._users: dict[Node | Buffer, set[Block]] = {}
        for block in blocks:
            for used in _used_by(block):
                self._users.setdefault(used, set()).add(block)
        self._pointed_to = function.pointed_to()
        self.results: dict[Node, Node] = {}
        """For a value that a piece makes, the load by which the function gets it."""

    def runs(self, parts: list[_Part], is_repeated: bool) -> Iterator[tuple[list[Block], bool]]:
        """The blocks of each piece, and whether it lies in a loop."""
        run: dict[Block, None] = {}
        size = 0
        for part in parts:
            blocks, own = dict.fromkeys(nodes_in([part])), _size([part])
            head = next(iter(blocks))
            stays = own > _PIECE or (bool(head.passed) and not head.targets)
            follows = all(source in run or source in blocks for source in self._sources[head])
            if stays or not follows or size + own > _PIECE:
                yield from [(list(run), is_repeated)] * (size >= _LEAST_PIECE)
                run, size = {}, 0
            if not stays:
                run, size = run | blocks, size + own
            elif isinstance(part, Loop):
                yield from self.runs(part.body, True)
        yield from [(list(run), is_repeated)] * (size >= _LEAST_PIECE)

    def cut(self, run: list[Block], is_repeated: bool) -> None:
        """Move the blocks to a new function, and leave a call of that in their place."""
        inside, piece = set(run), Function(f"{self._function.name}.piece", "ptr", {}, False)
        piece.is_pruned = piece.is_finished = True
        piece.readable = self._function.readable
        made = [node for block in run for node in (*block.phis, *block.nodes)]
        wanted = [node for node in made if not inside.issuperset(self._users.get(node, ()))]
        exits = list(dict.fromkeys(x for block in run for x in block.targets if x not in inside))

        caller = Builder(self._function)
        caller.block = self._in_place_of(run[0], inside)
        piece.start.targets, piece.start.passed = (run[0],), tuple(caller.block.phis)
        landings = {target: Block.taking([phi.type for phi in target.phis]) for target in exits}
        mail = _Mail([*wanted, *(phi for each in landings.values() for phi in each.phis)])
        for number, (target, landing) in enumerate(landings.items()):
            landing.is_rare, landing.passed = target.is_rare, (NULL,)
            landing.nodes.append(mail.storing(constant("i64", number), ZERO))
        for block in (*run, *landings.values()):
            block.targets = tuple(landings.get(target, target) for target in block.targets)
            mail.add_stores(block)

        # In a loop, an array may have to last from one call to the next.
        for node in (node for block in piece.blocks() for node in block.nodes):
            if _is_on_stack(node) and (
                is_repeated
                or node.detail in self._pointed_to
                or not inside.issuperset(self._users.get(node.detail, [caller.block]))
            ):
                node.detail = mail.lent(node.detail, node.detail in self._pointed_to, caller)
                node.args = (*node.args, node.detail.base)
        fault = caller.call_function(piece, *self._arguments(piece))
        if self._function.returns == "ptr":
            caller.emit(Op.PROPAGATE, "void", fault)
        self.results |= {node: mail.load(node, caller) for node in wanted}
        self._go_on(caller, mail, landings)

    def _in_place_of(self, head: Block, inside: set[Block]) -> Block:
        """A new block, to which all that led to `head` from outside now leads."""
        block = Block.taking([phi.type for phi in head.phis])
        block.is_rare, head.is_rare = head.is_rare, False
        for source in set(self._sources[head]) - inside:
            source.targets = tuple(block if each is head else each for each in source.targets)
        return block

    def _arguments(self, piece: Function) -> list[Node]:
        """Give the piece a parameter for each value that it uses and does not make."""
        blocks = piece.blocks()
        own = {node for block in blocks for node in (*block.phis, *block.nodes)}
        used = (each for block in blocks for each in _used_by(block) if isinstance(each, Node))
        given = dict.fromkeys(self._function.parameters.values())
        given |= dict.fromkeys(node for node in used if node not in own and node.op not in _FREE)
        more = (f"given{number}" for number in itertools.count(len(self._function.parameters)))
        for node, name in zip(
            given, itertools.chain(self._function.parameters, more), strict=False
        ):
            piece.parameters[name] = Node(Op.PARAMETER, node.type, (), name)
        self.rename(blocks, dict(zip(given, piece.parameters.values(), strict=True)))
        return list(given)

    def _go_on(self, caller: Builder, mail: "_Mail", landings: dict[Block, Block]) -> None:
        """Jump to the block that the piece has chosen."""
        chosen = caller.load(mail.buffer)
        for number, (target, landing) in enumerate(landings.items()):
            rest = caller.block
            if number + 1 < len(landings):
                args = chosen, constant("i64", number)
                test = caller.emit(Op.COMPARE, "i1", *args, detail="icmp eq")
                caller.block, rest = caller.split(test)
                caller.block.is_rare = target.is_rare
            caller.jump(target, *(mail.load(phi, caller) for phi in landing.phis))
            self._sources[target].append(caller.block)
            caller.block = rest

    @staticmethod
    def rename(blocks: list[Block], new: dict[Node, Node]) -> None:
        for block in blocks:
            block.passed = substituted(block.passed, new)
            for node in block.nodes:
                node.args = substituted(node.args, new)


class _Mail:
    """The caller's memory that a piece uses. Its first word is for the number of the exit."""

    def __init__(self, values: list[Node]) -> None:
        self._places: dict[Node, Node] = {}
        self._lent: dict[Buffer, Buffer] = {}
        words = 1
        for node in values:
            self._places[node] = constant("i64", words)
            words += -(-element_bytes(node.type) * (width_of(node.type) or 1) // 8)
        self.buffer = Buffer(Space.STACK, "i64", words)

    def storing(self, value: Node, place: Node) -> Node:
        return Node(Op.STORE, "void", (place, value), self.buffer)

    def add_stores(self, block: Block) -> None:
        """Store each value as soon as it is made."""
        nodes = [self.storing(phi, self._places[phi]) for phi in block.phis if phi in self._places]
        for node in block.nodes:
            nodes.append(node)
            if node in self._places:
                nodes.append(self.storing(node, self._places[node]))
        block.nodes = nodes

    def load(self, value: Node, caller: Builder) -> Node:
        return caller.load(self.buffer, self._places[value], value.type)

    def lent(self, buffer: Buffer, is_pointed_to: bool, caller: Builder) -> Buffer:
        """One on the caller's stack, as the piece sees it. Its name keeps it apart from others."""
        if buffer not in self._lent:
            name, base = f"lent{len(self._lent)}", caller.address(buffer)
            space = Space.POINTER if is_pointed_to else Space.ARENA
            self._lent[buffer] = Buffer(space, buffer.item, buffer.size, base, name)
        return self._lent[buffer]
