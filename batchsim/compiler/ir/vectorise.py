"""From a function for one row of its tables to a function for several rows at once.

Each value becomes a vector with an element for each row, unless it is the same in all. `masking`
has what becomes of branches and loops. Rows are read at the start and written at the end. So where
a check fails nothing has changed yet: the function returns false, and the caller runs those rows
again one by one, which finds the fault.
"""

import functools
from dataclasses import replace

from batchsim.compiler import dump
from batchsim.compiler.ir.code import (
    OWN_SPACES,
    TRUE,
    ZERO,
    Block,
    Buffer,
    Function,
    Node,
    Space,
    constant,
)
from batchsim.compiler.ir.ops import ACCESSES, INTEGER_DIVISIONS, Op
from batchsim.compiler.ir.printer import function_text
from batchsim.compiler.ir.types import element_bytes
from batchsim.compiler.ir.vectors.divergence import Divergence
from batchsim.compiler.ir.vectors.masking import MaskedBuilder
from batchsim.compiler.ir.vectors.rows import Transposer


def vectorised(function: Function, width: int) -> Function:
    """For a pruned function without `obstacles`. Its arguments are those of the first row."""
    wide = _Vectoriser(function, width).run()
    wide.is_pruned = True
    dump.show("vectorised", wide.name, lambda: function_text(wide))
    return wide


class _Vectoriser(MaskedBuilder):
    def __init__(self, scalar: Function, width: int) -> None:
        wide = Function(f"{scalar.name}.wide", "i1", scalar.parameters)
        super().__init__(wide, Divergence(scalar), width)
        self._arrays: dict[Buffer, Buffer] = {}
        accesses = [x for block in self.flow.blocks for x in block.nodes if x.op in ACCESSES]
        self._rows = list(dict.fromkeys(x.detail for x in accesses if x.detail.space is Space.ROW))
        self._written = {node.detail for node in accesses if node.op is Op.STORE}

    def run(self) -> Function:
        self.visit_all()
        for row in self._rows:
            if row in self._written:
                self._transposer(row).write(self._array(row))
        self.give_back(TRUE)
        return self.function

    def fill(self, block: Block) -> None:
        for node in block.nodes:
            self.line = node.line
            if made := self._operation(node):
                self.made[node] = made
        self.line = None
        if block is self.flow.tree.root:
            for row in self._rows:
                self._transposer(row).read(self._array(row))

    # Operations.

    def _operation(self, node: Node) -> Node | None:
        if node.op in (Op.CHECK, Op.GUARD, Op.GUARDED):
            passes = node.args[1 if node.op is Op.GUARD else 0]
            if self.is_occupied and self.is_uniform(passes):
                self.bail_if(self.uniform(passes), holds=False)
            else:
                self.bail_if(self.any(self.masked(self.negated(self.wide(passes)))))
            if node.op is not Op.GUARDED:
                return None
            return (self.wide if node in self.flow.varying else self.uniform)(node.args[1])
        if node.op in (Op.LOAD, Op.STORE):
            return self._load_or_store(node)
        if node.detail in INTEGER_DIVISIONS and node.args[1].op is not Op.CONSTANT:
            return self._divide(node)
        if node not in self.flow.varying:
            return self.emit(node.op, node.type, *map(self.uniform, node.args), detail=node.detail)
        if node.is_library_call:
            return self._call_for_each(node)
        if node.op is Op.LIBRARY:  # It is needed only for an unusual argument.
            self.bail_if(self.any(self.masked(self.wide(node.args[0]))))
            return self.wide(node.args[1])
        args = [self.wide(arg) for arg in node.args]
        if node.op is Op.MULTIPLY_HIGH:
            return self._multiply_high(*args)
        if node.op is Op.FITS:
            return self._fits(node.detail, *args)
        return self.emit(node.op, self.vector(node.type), *args, detail=node.detail)

    def _divide(self, node: Node) -> Node:
        """A row that is not on the path may hold any divisor, and some would end the process."""
        if node in self.flow.varying:
            (a, b), is_here = map(self.wide, node.args), self.mask
        else:
            (a, b), is_here = map(self.uniform, node.args), self.any(self.mask)
        return self.binary(node.detail, a, self.select(is_here, b, constant(b.type, 1)))

    def _fits(self, instruction: str, a: Node, b: Node) -> Node:
        """Vectors have no flag for overflow, and LLVM would test their elements one by one."""

        def compare(test: str, x: Node, bound: float) -> Node:
            return self.emit(Op.COMPARE, self.flags, x, constant(x.type, bound), detail=test)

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
            kind = self.vector("double")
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
        needed, otherwise, *args = map(self.wide, node.args)
        word, needed = f"i{self.width}", self.masked(needed)
        results, *operands = spilt = [
            Buffer(Space.STACK, node.type, self.width) for _ in (otherwise, *args)
        ]
        top, after = Block.taking([word]), Block.taking([otherwise.type])
        self.block, skipping = self.split(self.any(needed))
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
        """Where all rows' copies of a row or a stack array are kept.

        It has a vector for each item, unless all rows have the same items.
        """
        size = (buffer.size or 1) * (self.width if buffer in self.flow.varying else 1)
        return self._arrays.setdefault(buffer, Buffer(Space.STACK, buffer.item, size))

    def _start_of(self, item: int) -> Node:
        return constant("i64", item * self.width)

    def _rebased(self, buffer: Buffer) -> Buffer:
        return replace(buffer, base=buffer.base and self.uniform(buffer.base), is_promoted=False)

    def _transposer(self, row: Buffer) -> Transposer:
        return Transposer(self, self._rebased(row), self.width)

    def _load_or_store(self, node: Node) -> Node | None:
        buffer, index = node.detail, node.args[0]
        is_own = buffer in self.flow.varying
        target = self._array(buffer) if buffer.space in OWN_SPACES else self._rebased(buffer)
        new = None
        if node.op is Op.STORE:
            new = (self.wide if is_own else self.uniform)(node.args[1])
        if not self.is_uniform(index):
            places = self.wide(index)
            if is_own:
                places = self.binary("mul", places, constant(places.type, self.width))
                places = self.binary("add", places, constant(places.type, (*range(self.width),)))
            return self._gather_or_scatter(target, places, new)
        place = self.uniform(index)
        is_in_range = index.op is Op.CONSTANT and (is_own or buffer.base is None)
        if not (self.is_occupied or is_in_range):  # No row may be here to check it.
            place = self.select(self.any(self.mask), place, ZERO)
        if is_own and place.op is Op.CONSTANT:
            place = self._start_of(place.detail)
        elif is_own:
            place = self.binary("mul", place, self._start_of(1))
        if new:
            is_private = self.flow.is_private(buffer, self.source)
            (self.store if is_private else self.blend)(target, place, new)
            return None
        loaded = self.load(target, place, self.vector(buffer.item) if is_own else None)
        # A row that is not on this path may not have written the item.
        return self.emit(Op.FREEZE, loaded.type, loaded) if buffer.space is Space.STACK else loaded

    def _gather_or_scatter(self, buffer: Buffer, places: Node, new: Node | None) -> Node:
        kind, addresses = (
            self.vector(buffer.item),
            self.address(buffer, places, self.vector("ptr")),
        )
        spelt = kind, addresses.type
        args = addresses, constant("i32", element_bytes(kind)), self.mask
        if new is None:
            return self.call_llvm("masked.gather", spelt, kind, *args, constant(kind, 0))
        return self.call_llvm("masked.scatter", spelt, "void", new, *args)
