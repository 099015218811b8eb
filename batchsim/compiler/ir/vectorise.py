"""From a function for one row of its tables to a function for several rows at once.

Each value becomes a vector with an element for each row, unless it is the same in all. A *mask*
says which rows are on the current path: both sides of a branch run, each under its mask, and a
loop runs while any row needs it. Rows are read at the start and written at the end. So where a
check fails nothing has changed yet: the function returns false, and the caller runs those rows
again one by one, which finds the fault.
"""

import functools
from collections.abc import Hashable
from dataclasses import replace

from batchsim.compiler import dump
from batchsim.compiler.ir.code import (
    FALSE,
    OWN_SPACES,
    TRUE,
    ZERO,
    Block,
    Buffer,
    Builder,
    Function,
    Node,
    Space,
    constant,
)
from batchsim.compiler.ir.divergence import Divergence
from batchsim.compiler.ir.flow import Loop
from batchsim.compiler.ir.ops import ACCESSES, Op
from batchsim.compiler.ir.printer import function_text
from batchsim.compiler.ir.rows import Transposer
from batchsim.compiler.ir.types import element_bytes, vector


def vectorised(function: Function, width: int) -> Function:
    """For a pruned function without `obstacles`. Its arguments are those of the first row."""
    wide = _Vectoriser(function, width).run()
    wide.is_pruned = True
    dump.show("vectorised", wide.name, lambda: function_text(wide))
    return wide


class _Vectoriser(Builder):
    def __init__(self, scalar: Function, width: int) -> None:
        super().__init__(Function(f"{scalar.name}.wide", "i1", scalar.parameters))
        self._scalar, self._width, self._flow = scalar, width, Divergence(scalar)
        self._flags = vector("i1", width)
        self._all = self._mask = constant(self._flags, 1)
        self._none = constant(self._flags, 0)
        self._source = scalar.prologue
        """The scalar block that is being visited."""
        self._made: dict[Node, Node] = {}
        """The vector for each scalar node that varies, and a plain copy of each that does not."""
        self._variables: dict[Hashable, Buffer] = {}
        self._arrays: dict[Buffer, Buffer] = {}
        self._edges: dict[Block, list[tuple[Node, list[Node]]]] = {}
        """For each direct block, the mask and the phis' values of the edges that lead to it."""
        self._narrowed: dict[Node, tuple[Node, Node]] = {}
        """For a mask that a branch made: the mask before it, and the branch's condition."""
        self._waiting: set[tuple[Block, Block]] = set()
        """The edges on which rows wait for their target's turn."""
        self._masks: dict[Hashable, Node] = {(frozenset(), ()): self._all}
        self._bail = Block(passed=(FALSE,), is_rare=True)
        accesses = [node for node in scalar.nodes() if node.op in ACCESSES]
        self._rows = list(dict.fromkeys(x.detail for x in accesses if x.detail.space is Space.ROW))
        self._written = {node.detail for node in accesses if node.op is Op.STORE}

    def run(self) -> Function:
        self._visit_all(self._flow.order)
        for row in self._rows:
            if row in self._written:
                kind, places = self._vector(row.item), range(row.size or 0)
                items = [self.load(self._array(row), self._start_of(n), kind) for n in places]
                self._transposer(row).write(items)
        self.give_back(TRUE)
        return self.function

    # Values.

    def _vector(self, kind: str) -> str:
        return vector(kind, self._width)

    def _is_uniform(self, node: Node) -> bool:
        return node not in self._flow.varying and not self._flow.escapes(node, self._source)

    def _uniform(self, node: Node) -> Node:
        return self._made.get(node, node)  # Constants and parameters stand for themselves.

    def _wide(self, node: Node) -> Node:
        kind = self._vector(node.type)
        if node.op is Op.CONSTANT:
            return constant(kind, node.detail)
        if self._flow.escapes(node, self._source):
            return self.load(self._variable(("last", node), kind))
        if node in self._flow.varying:
            return self._made[node]
        return self.emit(Op.SPLAT, kind, self._uniform(node))

    def _variable(self, key: Hashable, kind: str) -> Buffer:
        """For what crosses a loop's edge. It starts as zero, and LLVM keeps it in a register."""
        if key not in self._variables:
            self._variables[key] = Buffer(Space.STACK, kind, 1)
            with self.in_prologue():
                self.store(self._variables[key], ZERO, constant(kind, 0))
        return self._variables[key]

    # Masks.

    def _masked(self, flags: Node) -> Node:
        return flags if self._mask is self._all else self.select(self._mask, flags, self._none)

    def _not(self, flags: Node) -> Node:
        return self.binary("xor", flags, self._all)

    def _any(self, flags: Node) -> Node:
        return self.call_llvm("vector.reduce.or", [self._flags], "i1", flags)

    def _blend(self, buffer: Buffer, index: Node, new: Node) -> None:
        """Store only in the rows that are on the current path."""
        if self._mask is not self._all:
            new = self.select(self._mask, new, self.load(buffer, index, new.type))
        self.store(buffer, index, new)

    def _relative(self, mask: Node) -> Node:
        """Flags that equal `mask` in the rows that are here. Often one comparison will do."""
        parent, flags = self._narrowed.get(mask, (None, mask))
        return flags if parent is self._mask else mask

    def _bail_if(self, flags: Node) -> None:
        condition, after = self._any(flags), Block()
        self.block.targets, self.block.passed = (self._bail, after), (condition,)
        self.block = after

    # Control flow.

    def _visit_all(self, order: list[Block | Loop[Block]]) -> None:
        for part in order:
            if not isinstance(part, Loop):
                if not _fails(part):
                    self._visit(part)
                continue
            self.jump(top := Block())
            self.block = top
            self._visit_all([part.header, *part.body])
            again = self._any(self.load(self._variable(part.header, self._flags)))
            repeating, after = self.split(again)
            repeating.targets, self.block = (top,), after
            self._waiting = {edge for edge in self._waiting if edge[1] is not part.header}

    def _visit(self, block: Block) -> None:
        self._source = block
        self._enter(block)
        for node in (*block.phis, *block.nodes):
            self.line = node.line
            if node.op is not Op.PHI and (made := self._operation(node)):
                self._made[node] = made
            if node in self._flow.escaping:
                last = self._variable(("last", node), self._vector(node.type))
                self._blend(last, ZERO, self._wide(node))
        self.line = None
        if block is self._scalar.prologue:
            for row in self._rows:
                for place, item in enumerate(self._transposer(row).read()):
                    self.store(self._array(row), self._start_of(place), item)
        self._leave(block)

    def _enter(self, block: Block) -> None:
        """Work out the block's mask, and its phis."""
        self._waiting = {edge for edge in self._waiting if edge[1] is not block}
        if edges := self._edges.pop(block, []):
            mask = functools.reduce(functools.partial(self.binary, "or"), (m for m, _ in edges))
        else:
            mask = self.load(arrivals := self._variable(block, self._flags))
            self.store(arrivals, ZERO, self._none)
        # While the same rows wait elsewhere, the same rows are here.
        situation = frozenset(self._waiting), self._flow.loops[block]
        self._mask = self._masks.setdefault(situation, mask)
        tests = [self._relative(mask) for mask, _ in edges[1:]] if block.phis else []
        for place, phi in enumerate(block.phis):
            value = edges[0][1][place] if edges else self.load(self._phi_variable(phi))
            for test, (_, passed) in zip(tests, edges[1:], strict=True):
                value = self.select(test, passed[place], value)
            self._made[phi] = value

    def _phi_variable(self, phi: Node) -> Buffer:
        return self._variable(
            phi, self._vector(phi.type) if phi in self._flow.varying else phi.type
        )

    def _leave(self, block: Block) -> None:
        """Hand the rows that are here, and their values for phis, to the block's targets."""
        masks, passed = [self._mask] * len(block.targets), []
        if len(block.targets) == 2:
            sides = [flags := self._wide(block.passed[0]), self._not(flags)]
            masks = [self._masked(side) for side in sides]
            for mask, side in zip(masks, sides, strict=True):
                if mask is not side:
                    self._narrowed[mask] = self._mask, side
        elif block.targets and self._flow.is_direct(block.targets[0]):
            passed = [self._wide(node) for node in block.passed]
        elif block.targets:
            for phi, node in zip(block.targets[0].phis, block.passed, strict=True):
                if phi in self._flow.varying:
                    self._blend(self._phi_variable(phi), ZERO, self._wide(node))
                else:
                    self.store(self._phi_variable(phi), ZERO, self._uniform(node))
        for target, mask in zip(block.targets, masks, strict=True):
            if _fails(target):
                self._bail_if(mask)
                continue
            self._waiting.add((block, target))
            if self._flow.is_direct(target):
                self._edges.setdefault(target, []).append((mask, passed))
            else:
                arrivals = self._variable(target, self._flags)
                self.store(arrivals, ZERO, self.binary("or", self.load(arrivals), mask))
        if not block.targets:  # These rows have returned, and wait for good.
            self._waiting.add((block, self._scalar.prologue))

    # Operations.

    def _operation(self, node: Node) -> Node | None:
        if node.op in (Op.CHECK, Op.GUARD, Op.GUARDED):
            passes = node.args[1 if node.op is Op.GUARD else 0]
            self._bail_if(self._masked(self._not(self._wide(passes))))
            if node.op is not Op.GUARDED:
                return None
            return (self._wide if node in self._flow.varying else self._uniform)(node.args[1])
        if node.op in (Op.LOAD, Op.STORE):
            return self._load_or_store(node)
        if node not in self._flow.varying:
            return self.emit(node.op, node.type, *map(self._uniform, node.args), detail=node.detail)
        if node.op is Op.LIBRARY and node.args[0].op is Op.CONSTANT:
            return self._call_for_each(node)
        if node.op is Op.LIBRARY:  # It is needed only for an unusual argument.
            self._bail_if(self._masked(self._wide(node.args[0])))
            return self._wide(node.args[1])
        args = [self._wide(arg) for arg in node.args]
        if node.op is Op.MULTIPLY_HIGH:
            return self._multiply_high(*args)
        if node.op is Op.FITS:
            return self._fits(node.detail, *args)
        return self.emit(node.op, self._vector(node.type), *args, detail=node.detail)

    def _fits(self, instruction: str, a: Node, b: Node) -> Node:
        """Vectors have no flag for overflow, and LLVM would test their elements one by one."""

        def compare(test: str, x: Node, bound: float) -> Node:
            return self.emit(Op.COMPARE, self._flags, x, constant(x.type, bound), detail=test)

        if a.op is Op.CONSTANT and instruction != "sub":
            a, b = b, a
        if b.op is Op.CONSTANT and instruction == "mul":
            most = (2**63 - 1) // max(abs(b.detail), 1)
            return compare("icmp ule", self.binary("add", a, constant(a.type, most)), 2 * most)
        if b.op is Op.CONSTANT:
            added = b.detail if instruction == "add" else -b.detail
            if added > 0:
                return compare("icmp slt", a, 2**63 - added)
            return compare("icmp sge", a, -(2**63) - added)
        if instruction == "mul":
            kind = self._vector("double")
            product = self.binary("fmul", *(self.cast("sitofp", x, kind) for x in (a, b)))
            size = self.emit(Op.MATH, kind, product, detail="fabs")
            return compare("fcmp olt", size, 2.0**63 - 2.0**13)
        # A sum has wrapped if its sign is that of neither term. `a` is the sum of `a - b` and b.
        result = self.binary(instruction, a, b)
        total, terms = (result, (a, b)) if instruction == "add" else (a, (result, b))
        signs = self.binary("and", *(self.binary("xor", total, term) for term in terms))
        return compare("icmp sge", signs, 0)

    def _multiply_high(self, a: Node, b: Node) -> Node:
        """By long multiplication, since vectors multiply only 32 bits by 32."""
        add, multiply = (functools.partial(self.binary, name) for name in ("add", "mul"))

        def halves(x: Node) -> tuple[Node, Node]:
            low = self.binary("and", x, constant(x.type, 2**32 - 1))
            return low, self.binary("lshr", x, constant(x.type, 32))

        (a0, a1), (b0, b1) = halves(a), halves(b)
        middle, carry = halves(add(multiply(a1, b0), halves(multiply(a0, b0))[1]))
        more = halves(add(multiply(a0, b1), middle))[1]
        return add(add(multiply(a1, b1), carry), more)

    def _call_for_each(self, node: Node) -> Node:
        """A call of the C library for each row on the path: a loop over the bits of the mask."""
        needed, otherwise, *args = map(self._wide, node.args)
        word, needed = f"i{self._width}", self._masked(needed)
        results, *operands = spilt = [
            Buffer(Space.STACK, node.type, self._width) for _ in (otherwise, *args)
        ]
        top, after = Block.taking([word]), Block.taking([otherwise.type])
        self.block, skipping = self.split(self._any(needed))
        self.block.is_rare, skipping.targets, skipping.passed = True, (after,), (otherwise,)
        for buffer, given in zip(spilt, (otherwise, *args), strict=True):
            self.store(buffer, ZERO, given)
        self.jump(top, self.cast("bitcast", needed, word))

        self.block, (left,) = top, top.phis
        place = self.cast("zext", self.call_llvm("cttz", [word], word, left, TRUE), "i64")
        items = [self.load(buffer, place) for buffer in operands]
        result = self.emit(Op.LIBRARY, node.type, TRUE, items[0], *items, detail=node.detail)
        self.store(results, place, result)
        rest = self.binary("and", left, self.binary("sub", left, constant(word, 1)))
        has_more = self.emit(Op.COMPARE, "i1", rest, constant(word, 0), detail="icmp ne")
        repeating, self.block = self.split(has_more)
        repeating.targets, repeating.passed = (top,), (rest,)
        self.jump(after, self.load(results, ZERO, otherwise.type))
        self.block = after
        return after.phis[0]

    # Memory.

    def _array(self, buffer: Buffer) -> Buffer:
        """Where all rows' copies of a row or a stack array are kept: a vector for each item."""
        size = (buffer.size or 1) * self._width
        return self._arrays.setdefault(buffer, Buffer(Space.STACK, buffer.item, size))

    def _start_of(self, item: int) -> Node:
        return constant("i64", item * self._width)

    def _rebased(self, buffer: Buffer) -> Buffer:
        return replace(buffer, base=buffer.base and self._uniform(buffer.base), is_promoted=False)

    def _transposer(self, row: Buffer) -> Transposer:
        return Transposer(self, self._rebased(row), self._width)

    def _load_or_store(self, node: Node) -> Node | None:
        buffer, index = node.detail, node.args[0]
        is_own = buffer.space in OWN_SPACES
        target = self._array(buffer) if is_own else self._rebased(buffer)
        new = self._wide(node.args[1]) if node.op is Op.STORE else None
        if not self._is_uniform(index):
            places = self._wide(index)
            if is_own:
                places = self.binary("mul", places, constant(places.type, self._width))
                places = self.binary("add", places, constant(places.type, (*range(self._width),)))
            return self._gather_or_scatter(target, places, new)
        place = self._uniform(index)
        is_in_range = index.op is Op.CONSTANT and (is_own or buffer.space is Space.CONSTANT)
        if self._mask is not self._all and not is_in_range:  # No row may be here to check it.
            place = self.select(self._any(self._mask), place, ZERO)
        if not is_own:
            return self.load(target, place)
        if place.op is Op.CONSTANT:
            place = self._start_of(place.detail)
        else:
            place = self.binary("mul", place, self._start_of(1))
        if new:
            self._blend(target, place, new)
            return None
        loaded = self.load(target, place, self._vector(buffer.item))
        # A row that is not on this path may not have written the item.
        return self.emit(Op.FREEZE, loaded.type, loaded) if buffer.space is Space.STACK else loaded

    def _gather_or_scatter(self, buffer: Buffer, places: Node, new: Node | None) -> Node:
        kind, addresses = (
            self._vector(buffer.item),
            self.address(buffer, places, self._vector("ptr")),
        )
        spelt = kind, addresses.type
        args = addresses, constant("i32", element_bytes(kind)), self._mask
        if new is None:
            return self.call_llvm("masked.gather", spelt, kind, *args, constant(kind, 0))
        return self.call_llvm("masked.scatter", spelt, "void", new, *args)


def _fails(block: Block) -> bool:
    return not block.targets and not block.passed
