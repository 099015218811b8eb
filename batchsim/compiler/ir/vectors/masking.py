"""The branches and loops of vectorised code.

A *mask* says which rows are on the current path. Both sides of a branch run, each under its mask,
and a loop runs while any row needs it. But a test that is the same in all rows stays a real branch,
and long code is jumped over when its mask is empty.
"""

import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from batchsim.compiler.ir.code import (
    FALSE,
    ZERO,
    Block,
    Buffer,
    Builder,
    Function,
    Node,
    Space,
    constant,
)
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import vector
from batchsim.compiler.ir.vectors.divergence import Divergence
from batchsim.compiler.ir.vectors.dominance import Part, phis_of

_WORTH_SKIPPING = 40  # Operations.


@dataclass
class _Region:
    """Code that may run any number of times. What it makes can leave it only in variables."""

    top: Part
    """It has all that is under this."""
    after: Block = field(default_factory=Block)
    start: Block | None = None
    """Of a loop: where each round starts."""


class MaskedBuilder(Builder):
    """Follows the paths of `scalar` for `width` rows. A subclass emits each block's operations."""

    def __init__(self, wide: Function, flow: Divergence, width: int) -> None:
        super().__init__(wide)
        self.flow, self.width, self._tree = flow, width, flow.tree
        self.flags = vector("i1", width)
        self.all = self.mask = constant(self.flags, 1)
        self._none = constant(self.flags, 0)
        self.source = self._tree.root
        """The scalar block that is being visited."""
        self.made: dict[Node, Node] = {}
        """The vector for each scalar node that varies, and a plain copy of each that does not."""
        self._variables: dict[Hashable, Buffer] = {}
        self._masks: dict[Part, Node] = {self._tree.root: self.all}
        """By the leader of the parts that have it."""
        self._occupied = {self.all}
        """The masks that cannot be empty."""
        self._narrowed: dict[Node, tuple[Node, Node]] = {}
        """For a mask that a branch made: the mask before it, and the branch's condition."""
        self._edges: dict[Part, list[tuple[Node, list[Node]]]] = {}
        """The mask and the phis' values of each edge to a part, unless it leaves a region."""
        self._awaited: set[Part] = set()
        """The parts to which some edge out of a region leads."""
        self._regions: list[_Region] = []
        self._bail = Block(passed=(FALSE,), is_rare=True)

    def fill(self, block: Block) -> None:
        """Emit the operations of a scalar block, whose phis have been made."""
        raise NotImplementedError

    def visit_all(self) -> None:
        flow, long = self.flow, self._long_parts()
        for part, opens in self._tree.walk:
            if not opens:
                if self._regions and self._regions[-1].top is part:
                    self._close(self._regions[-1])
                continue
            if part not in self._tree.headed:
                self._enter(part)
                if flow.is_decided(part):
                    self._enter_side(part)
                elif part in long and flow.leaders[part] is part:
                    self._skip_unless(part, self.any(self.mask))
                    self._occupied.add(self.mask)
            if isinstance(part, Block):
                self._visit(part)

    # Values.

    def vector(self, kind: str) -> str:
        return vector(kind, self.width)

    def is_uniform(self, node: Node) -> bool:
        return self.flow.is_uniform(node, self.source)

    def uniform(self, node: Node) -> Node:
        return self.made.get(node, node)  # Constants and parameters stand for themselves.

    def wide(self, node: Node) -> Node:
        kind = self.vector(node.type)
        if node.op is Op.CONSTANT:
            return constant(kind, node.detail)
        if self.flow.escapes(node, self.source):
            return self.load(self._variable(("last", node), kind))
        if node in self.flow.varying:
            return self.made[node]
        return self.emit(Op.SPLAT, kind, self.uniform(node))

    def _variable(self, key: Hashable, kind: str) -> Buffer:
        """It starts as zero, and LLVM keeps it in a register."""
        if key not in self._variables:
            self._variables[key] = Buffer(Space.STACK, kind, 1)
            with self.in_prologue():
                self.store(self._variables[key], ZERO, constant(kind, 0))
        return self._variables[key]

    def _taken(self, key: Hashable, kind: str) -> Node:
        """A variable's value. It is zero again afterwards, and so needs no register."""
        value = self.load(variable := self._variable(key, kind))
        self.store(variable, ZERO, constant(kind, 0))
        return value

    # Masks.

    @property
    def is_occupied(self) -> bool:
        """Whether some row is sure to be on the current path."""
        return self.mask in self._occupied

    def masked(self, flags: Node) -> Node:
        return flags if self.mask is self.all else self.select(self.mask, flags, self._none)

    def negated(self, flags: Node) -> Node:
        return self.binary("xor", flags, self.all)

    def any(self, flags: Node) -> Node:
        return self.call_llvm("vector.reduce.or", [self.flags], "i1", flags)

    def blend(self, buffer: Buffer, index: Node, new: Node) -> None:
        """Store only in the rows that are on the current path."""
        if self.mask is not self.all:
            new = self.select(self.mask, new, self.load(buffer, index, new.type))
        self.store(buffer, index, new)

    def bail_if(self, condition: Node, holds: bool = True) -> None:
        """Give up if a scalar `condition` is `holds`."""
        after = Block()
        self.block.targets = (self._bail, after) if holds else (after, self._bail)
        self.block.passed, self.block = (condition,), after

    def _relative(self, mask: Node) -> Node:
        """Flags that equal `mask` in the rows that are here. Often one comparison will do."""
        parent, flags = self._narrowed.get(mask, (None, mask))
        return flags if parent is self.mask else mask

    # Regions.

    def _long_parts(self) -> set[Part]:
        """Those worth jumping over, and those with a loop: no loop may start without a row.

        A side of one of the outermost branches is seldom without rows, so its length is not enough.
        """
        tree, leaders = self._tree, self.flow.leaders
        sizes = dict.fromkeys(tree.parts, 0.0)
        for part in tree.parts[:0:-1]:
            sizes[part] += len(part.nodes) if isinstance(part, Block) else math.inf
            sizes[tree.parents[part]] += sizes[part]
        return {
            part
            for part, parent in tree.parents.items()
            if sizes[part] >= (math.inf if leaders[parent] is tree.root else _WORTH_SKIPPING)
        }

    def _skip_unless(self, part: Part, condition: Node, holds: bool = True) -> None:
        self._regions.append(region := _Region(part))
        self.block = self._fork(condition, holds, region.after)

    def _fork(self, condition: Node, holds: bool, otherwise: Block) -> Block:
        """Gives the block that follows where `condition` is `holds`."""
        targets = Block(), otherwise
        self.block.targets, self.block.passed = targets if holds else targets[::-1], (condition,)
        return targets[0]

    def _enter_side(self, part: Part) -> None:
        (branch,) = self._tree.sources[part]
        holds = self._tree.targets(branch)[0] is part
        test = self.uniform(branch.passed[0])
        test = test if self.is_occupied else self.emit(Op.FREEZE, "i1", test)
        if self._is_steady_header(branch):
            self.block = self._fork(test, holds, self._regions[-1].after)
        else:
            self._skip_unless(part, test, holds)

    def _is_steady_header(self, block: Block) -> bool:
        return self._tree.headed.get(block) in self.flow.steady

    def _start_round(self, header: Block) -> None:
        """The phis have their first values. A loop that is not steady has its mask as one more."""
        carried = [self.made[phi] for phi in header.phis]
        carried += [] if self._is_steady_header(header) else [self.mask]
        start = Block.taking([value.type for value in carried])
        self.jump(start, *carried)
        self.block = start
        self._regions.append(_Region(header, start=start))
        self.made.update(zip(header.phis, start.phis, strict=False))
        if not self._is_steady_header(header):
            self.mask = self._masks[header] = start.phis[-1]
            self._occupied.add(self.mask)

    def _close(self, region: _Region) -> None:
        header = region.top
        if region.start is None or not isinstance(header, Block):
            self.jump(region.after)
        elif self._is_steady_header(header):
            self.mask = self._masks[self.flow.leaders[header]]
            self.jump(region.start, *self._arrived_values(header))
        else:
            self.mask = self._arrived_rows(header)
            carried = self._arrived_values(header)
            self.block = self._fork(self.any(self.mask), True, region.after)
            self.jump(region.start, *carried, self.mask)
        self.block = self._regions.pop().after
        if isinstance(header, Block) and self._is_steady_header(header):
            for target in filter(None, self._tree.targets(header)):
                if not self._tree.is_under(target, header):
                    self._hand(target, self.mask, ())

    # Edges.

    def _visit(self, block: Block) -> None:
        self.source = block
        if block in self._tree.headed:
            self._start_round(block)
        self.fill(block)
        for node in (*block.phis, *block.nodes):
            if node in self.flow.escaping:
                last = self._variable(("last", node), self.vector(node.type))
                self.blend(last, ZERO, self.wide(node))
        self._leave(block)

    def _enter(self, part: Part) -> None:
        """Work out its mask, and its phis."""
        leader = self.flow.leaders[part]
        if leader not in self._masks:
            self._masks[leader] = self._arrived_rows(part)
        self.mask = self._masks[leader]
        self.made.update(zip(phis_of(part), self._arrived_values(part), strict=True))

    def _arrived_rows(self, part: Part) -> Node:
        masks = [mask for mask, _ in self._edges.get(part, ())]
        masks += [self._taken(part, self.flags)] if part in self._awaited else []
        return functools.reduce(functools.partial(self.binary, "or"), masks)

    def _arrived_values(self, part: Part) -> list[Node]:
        edges = self._edges.pop(part, [])
        if part in self._awaited:
            values = [self._taken((part, phi), self._type_of(phi)) for phi in phis_of(part)]
        else:
            values = edges.pop(0)[1] if edges else []
        for mask, passed in edges if values else ():
            test = self._relative(mask)
            values = [self.select(test, *pair) for pair in zip(passed, values, strict=True)]
        return values

    def _type_of(self, phi: Node) -> str:
        return self.vector(phi.type) if phi in self.flow.varying else phi.type

    def _leave(self, block: Block) -> None:
        """Hand the rows that are here, and their values for phis, to the block's targets."""
        if self._is_steady_header(block):  # Its exit follows the last round.
            return
        targets = self._tree.targets(block)
        for place, target in enumerate(targets):
            if target is not None and self.flow.is_decided(target):
                continue
            mask = self.mask
            if len(targets) == 2:
                flags = self.wide(block.passed[0])
                mask = self.masked(flags := self.negated(flags) if place else flags)
                if mask is not flags:
                    self._narrowed[mask] = self.mask, flags
            if target is None:
                self.bail_if(self.any(mask))
            else:
                self._hand(target, mask, block.passed if len(targets) == 1 else ())

    def _hand(self, target: Part, mask: Node, passed: tuple[Node, ...]) -> None:
        phis = phis_of(target)
        values = [
            (self.wide if phi in self.flow.varying else self.uniform)(node)
            for phi, node in zip(phis, passed, strict=True)
        ]
        if not self._regions or self._tree.is_under(target, self._regions[-1].top):
            self._edges.setdefault(target, []).append((mask, values))
            return
        is_alone = target not in self._awaited or self.flow.is_unanimous(target)
        for phi, value in zip(phis, values, strict=True):
            variable = self._variable((target, phi), value.type)
            (self.store if is_alone else self.blend)(variable, ZERO, value)
        self._awaited.add(target)
        if self.flow.leaders[target] is target:
            arrivals = self._variable(target, self.flags)
            self.store(arrivals, ZERO, self.binary("or", self.load(arrivals), mask))
