"""What may differ between the rows that one vector runs together: their values and their paths."""

from collections.abc import Iterator

from batchsim.compiler.ir.code import Block, Buffer, Function, Node, Space
from batchsim.compiler.ir.flow import Loop
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.vectors.dominance import Dominance, Part, phis_of

_Held = Node | Buffer
"""A value, or an array on the stack."""


class Divergence:
    """Everything counts as *uniform*, or the same in all rows, until it is found to vary."""

    def __init__(self, function: Function) -> None:
        self.tree = tree = Dominance(function)
        self.blocks = [part for part in tree.parts if isinstance(part, Block)]
        self.varying: set[_Held] = set()
        """The nodes that vary, and the buffers of which each row has its own."""
        self.escaping: set[_Held] = set()
        """What is used after its loop, which each row leaves in its own time."""
        self.leaders: dict[Part, Part] = {}
        """For each part, the first that has the same rows whenever it runs."""
        self.steady = set(self._with_one_exit())
        """The loops that all rows leave together, by a uniform test in the header."""
        self._homes: dict[_Held, Block] = {}
        for block in self.blocks:
            self._homes |= dict.fromkeys([*block.phis, *block.nodes], block)
        self._find_arrays()
        self._crossings = list(self._uses_after_loops())
        before = None
        while before != (before := (len(self.varying), len(self.steady))):
            self._spread()

    def escapes(self, held: _Held, user: Block) -> bool:
        return held in self.escaping and not self._left(held, user) <= self.steady

    def is_uniform(self, node: Node, user: Block) -> bool:
        return node not in self.varying and not self.escapes(node, user)

    def is_decided(self, part: Part) -> bool:
        """Whether it is one side of a branch that all rows take alike."""
        sources = self.tree.sources[part]
        if sources != [self.tree.parents.get(part)] or part in self.tree.rejoined:
            return False
        return self.is_uniform(sources[0].passed[0], sources[0])

    def is_unanimous(self, part: Part) -> bool:
        """Whether all the rows that come to it come by the same edge."""
        return len({self.leaders[source] for source in self.tree.sources[part]}) == 1

    def is_private(self, buffer: Buffer, user: Block) -> bool:
        """Whether the rows that are not at `user` will never read what the buffer holds now."""
        home = self._homes.get(buffer)
        if home is None or buffer in self.escaping or not self.tree.is_under(user, home):
            return False
        return self.leaders[home] is self.leaders[user]

    def _with_one_exit(self) -> Iterator[Loop[Block]]:
        """The loops that are left only from the header, whose other side starts the body."""
        tree = self.tree
        exits: dict[Loop[Block], list[Block]] = {loop: [] for loop in tree.headed.values()}
        for target, sources in tree.sources.items():
            for source in sources:
                for loop in tree.loops[source][len(tree.loops[target]) :]:
                    exits[loop].append(source)
        for loop, sources in exits.items():
            if sources == [loop.header] and loop.header not in loop.header.targets:
                yield loop

    def _find_arrays(self) -> None:
        for block in self.blocks:
            for buffer in (node.detail for node in block.nodes if node.op in (Op.LOAD, Op.STORE)):
                if buffer.space is Space.STACK and buffer.home in self.tree.loops:
                    self._homes[buffer] = buffer.home
                elif buffer.space in (Space.STACK, Space.ROW):
                    self.varying.add(buffer)

    def _left(self, held: _Held, user: Block) -> set[Loop[Block]]:
        """The loops in which it is made, and that `user` lies outside."""
        loops = self.tree.loops
        return set(loops[self._homes[held]]).difference(loops[user])

    def _uses_after_loops(self) -> Iterator[tuple[_Held, set[Loop[Block]]]]:
        loops = self.tree.loops
        looped = {held for held, home in self._homes.items() if loops[home]}
        for block in self.blocks if looped else ():
            used: set[_Held] = {*block.passed, *(arg for node in block.nodes for arg in node.args)}
            used |= {node.detail for node in block.nodes if node.op in (Op.LOAD, Op.STORE)}
            for held in used & looped:
                if loops[self._homes[held]] != loops[block] and (left := self._left(held, block)):
                    yield held, left

    def _spread(self) -> None:
        """One pass over the function, which draws the consequences of what is known to vary."""
        tree = self.tree
        self.escaping.update(held for held, left in self._crossings if not left <= self.steady)
        for part, opens in tree.walk:
            if opens != (part in tree.headed):  # All its sources have been passed.
                self._spread_to_phis(part)
            if not opens:
                continue
            if part in tree.headed:
                follows = tree.headed[part] in self.steady
            else:
                follows = part in tree.rejoined or self.is_decided(part)
            self.leaders[part] = self.leaders[tree.parents[part]] if follows else part
            if isinstance(part, Block):
                self._spread_in(part)
        self.steady = {x for x in self.steady if self.is_uniform(x.header.passed[0], x.header)}

    def _are_uniform(self, nodes: tuple[Node, ...], user: Block) -> bool:
        if self.escaping.isdisjoint(nodes):
            return self.varying.isdisjoint(nodes)
        return all(self.is_uniform(node, user) for node in nodes)

    def _spread_in(self, block: Block) -> None:
        varying = self.varying
        for node in block.nodes:
            buffer = node.detail if node.op in (Op.LOAD, Op.STORE) else None
            if buffer in varying or not self._are_uniform(node.args, block):
                varying.add(node)
            if node.op is Op.STORE and (node in varying or not self.is_private(node.detail, block)):
                varying.update((node, node.detail))

    def _spread_to_phis(self, part: Part) -> None:
        if not (phis := phis_of(part)):
            return
        if not self.is_unanimous(part):
            self.varying.update(phis)
        for source in self.tree.sources[part]:
            pairs = zip(phis, source.passed, strict=True)
            self.varying.update(phi for phi, node in pairs if not self.is_uniform(node, source))
