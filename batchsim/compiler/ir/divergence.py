"""Which values of a function may differ between the rows that one vector runs together."""

from batchsim.compiler.ir.code import OWN_SPACES, Block, Function, Node
from batchsim.compiler.ir.flow import Loop, nodes_in
from batchsim.compiler.ir.ops import Op


class Divergence:
    def __init__(self, function: Function) -> None:
        self.order = function.order()
        self.blocks = list(nodes_in(self.order))
        self.loops: dict[Block | Node, tuple[Loop[Block], ...]] = {}
        """Those around each block and node, outermost first."""
        self.sources: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        """The blocks that lead to each."""
        self.escaping: set[Node] = set()
        """The nodes that are used after their loop."""
        self.varying: set[Node] = set()
        self._note_loops(self.order, ())
        for block in self.blocks:
            for target in block.targets:
                self.sources[target].append(block)
        self._find_varying()

    def escapes(self, node: Node, user: Block) -> bool:
        """Whether `user` comes after the node's loop, which each row leaves in its own time."""
        loops = self.loops.get(node, ())
        return self.loops[user][: len(loops)] != loops

    def is_header(self, block: Block) -> bool:
        return bool(loops := self.loops[block]) and loops[-1].header is block

    def is_direct(self, block: Block) -> bool:
        """Whether no edge to it enters, leaves or closes a loop."""
        loops, sources = self.loops[block], self.sources[block]
        return not self.is_header(block) and all(self.loops[other] == loops for other in sources)

    def _note_loops(
        self, order: list[Block | Loop[Block]], around: tuple[Loop[Block], ...]
    ) -> None:
        for part in order:
            if isinstance(part, Loop):
                self._note_loops([part.header, *part.body], (*around, part))
            else:
                self.loops |= dict.fromkeys([part, *part.phis, *part.nodes], around)

    def _find_varying(self) -> None:
        """A value varies if it is read from a row's own memory, or depends on the path taken."""
        varying = self.varying
        uses: list[tuple[Node | None, Block, tuple[Node, ...]]] = []
        for block in self.blocks:
            uses += [(node, block, node.args) for node in block.nodes]
            loads = (node for node in block.nodes if node.op is Op.LOAD)
            varying |= {node for node in loads if node.detail.space in OWN_SPACES}
            if len(block.targets) != 1:
                uses.append((None, block, block.passed))
                continue
            target = block.targets[0]
            uses += [(phi, block, (x,)) for phi, x in zip(target.phis, block.passed, strict=True)]
            # A loop's counter is the same in all rows, if there is one way back to the header.
            if not (self.is_header(target) and len(self.sources[target]) == 2):
                varying |= set(target.phis)
        for user, block, args in uses:
            if escaping := [arg for arg in args if self.escapes(arg, block)]:
                self.escaping.update(escaping)
                varying.update([user] if user else [])
        count = -1
        while count < len(varying):
            count = len(varying)
            for user, _, args in uses:
                if user and not varying.isdisjoint(args):
                    varying.add(user)
