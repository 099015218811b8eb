"""A function's blocks as a tree, in which each lies under the last that every path to it passes.

A loop is a part of the tree too. Under it lie its header, with the whole body, and then what
follows its exits. Blocks that can only fail are left out.
"""

from collections.abc import Iterator

from batchsim.compiler.ir.code import Block, Function, Node
from batchsim.compiler.ir.flow import Loop, nodes_in

Part = Block | Loop[Block]


def phis_of(part: Part) -> list[Node]:
    return (part.header if isinstance(part, Loop) else part).phis


class Dominance:
    def __init__(self, function: Function) -> None:
        order, self.root = function.order(), function.prologue
        self.failing: set[Block] = set()
        for block in reversed([*nodes_in(order)][1:]):
            if self.failing.issuperset(block.targets) and (block.targets or not block.passed):
                self.failing.add(block)
        self.loops: dict[Part, tuple[Loop[Block], ...]] = {}
        """Those around each part, outermost first."""
        self.headed: dict[Part, Loop[Block]] = {}
        """The loop of each header."""
        self._note_loops(order, ())
        self.sources: dict[Part, list[Block]] = {part: [] for part in self.loops}
        """The blocks that lead to each part. Those of a header are at the ends of its rounds."""
        self.parents: dict[Part, Part] = {}
        self._depths: dict[Part, int] = {self.root: 0}
        self._children: dict[Part, list[Part]] = {part: [] for part in self.loops}
        for part in self.loops:
            self._attach(part)
        self.walk = list(self._walk())
        """Each part with True, then all that is under it, then itself again with False."""
        self.parts = [part for part, opens in self.walk if opens]
        """Each comes after all that lead to it, but for the ends of a loop's rounds."""
        self._places = {step: place for place, step in enumerate(self.walk)}
        self.rejoined = set(self._rejoined())
        """The parts to which every path from their parent leads, within one round of a loop."""

    def targets(self, block: Block) -> list[Part | None]:
        """The parts that it leads to, with None for one that fails."""
        return [self._entered(block, target) for target in block.targets]

    def is_under(self, part: Part, top: Part) -> bool:
        """Every part is under itself."""
        places = self._places
        return places[top, True] <= places[part, True] < places[top, False]

    def _entered(self, source: Block, target: Block) -> Part | None:
        if (loop := self.headed.get(target)) and loop not in self.loops[source]:
            return loop
        return None if target in self.failing else target

    def _note_loops(self, order: list[Part], around: tuple[Loop[Block], ...]) -> None:
        for part in order:
            if part not in self.failing:
                self.loops[part] = around
            if isinstance(part, Loop):
                self.headed[part.header] = part
                self._note_loops([part.header, *part.body], (*around, part))

    def _attach(self, part: Part) -> None:
        if part is not self.root:
            parent = self.parents[part] = self.headed.get(part) or self._above_sources(part)
            self._depths[part] = self._depths[parent] + 1
            self._children[parent].append(part)
        if isinstance(part, Block):
            for target in filter(None, self.targets(part)):
                self.sources[target].append(part)

    def _above_sources(self, part: Part) -> Part:
        common: Part = self.sources[part][0]
        other: Part
        for other in self.sources[part]:
            while other is not common:
                if self._depths[other] > self._depths[common]:
                    other = self.parents[other]
                else:
                    common = self.parents[common]
        left = self.loops[common][len(self.loops[part]) :]
        return left[0] if left else common

    def _walk(self) -> Iterator[tuple[Part, bool]]:
        """Without recursion, since a long chain of branches makes a deep tree."""
        work: list[tuple[Part, bool]] = [(self.root, True)]
        while work:
            yield (step := work.pop())
            part, opens = step
            if opens:
                work += [(part, False), *((child, True) for child in self._children[part][::-1])]

    def _rejoined(self) -> Iterator[Part]:
        """At such a part, no more edges are waiting for their target than were at its parent."""
        waiting, before = 0, dict[Part, int]()
        for part, opens in self.walk:
            if opens != (part in self.headed):
                waiting -= len(self.sources[part])
            if not opens:
                continue
            before[part] = waiting
            is_first = part is self.root or part in self.headed
            if not is_first and waiting == before[self.parents[part]]:
                yield part
            if isinstance(part, Block):  # One that returns leaves an edge that waits for good.
                waiting += len([*filter(None, self.targets(part))]) if part.targets else 1
