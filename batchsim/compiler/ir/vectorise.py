"""A lane's function as LLVM's text for several lanes at once.

Each value becomes a vector, unless it is the same in all lanes. Both sides of a branch run, under
masks, and a loop runs while any lane needs it. Columns are read at the start and written at the
end. So where a check fails nothing has changed yet: the function returns false, and the lanes are
run again one by one, which finds the fault.
"""

import functools
from typing import Any

from batchsim.compiler.backend.llvm import Globals, Printer, aliasing, alignment, literal, suffix
from batchsim.compiler.ir.code import COLUMN, CONSTANT, STACK, Block, Buffer, Function, Value
from batchsim.compiler.ir.flow import Loop
from batchsim.compiler.ir.rows import Rows, numbers


class WidePrinter(Printer):
    """For a function without `costs.obstacles`. Its `lane` parameter is the first of `width`."""

    def __init__(self, function: Function, shared: Globals, width: int) -> None:
        super().__init__(function, shared)
        self.width, self.flags = width, f"<{width} x i1>"
        self.all = self.mask = "splat (i1 true)"
        self._rows = Rows(self, width)
        self._loops: dict[Any, tuple[Loop, ...]] = {}
        self._note_loops(self.order, ())
        self._sources: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for target in block.targets:
                self._sources[target].append(block)
        self._kept: dict[Value, str] = {}
        self._varying = self._find_varying()
        self._slots: dict[Any, str] = {}
        self._edges: dict[Block, list[tuple[str, list[str]]]] = {}
        self._narrowed: dict[str, tuple[str, str]] = {}
        self._pending: set[tuple[Block, Block]] = set()
        self._masks: dict[Any, str] = {(frozenset(), ()): self.all}
        self._failing = {b for b in self.blocks if not b.targets and not b.passed}
        self._columns = list(
            dict.fromkeys(v.detail for v in self.accesses if v.detail.kind == COLUMN)
        )

    def text(self) -> str:
        self.lines.append("br label %begin")
        self.begin("%begin")
        self._run(self.order)
        for column in self._columns:
            if column in self.written:
                self._write_column(column)
        self.lines += ["ret i1 true", "bail:", "ret i1 false"]
        return self.definition(f"{self.function.name}.wide", "i1")

    def _note_loops(self, order: list[Any], around: tuple[Loop, ...]) -> None:
        for node in order:
            if isinstance(node, Loop):
                self._note_loops([node.header, *node.body], (*around, node))
            else:
                self._loops |= dict.fromkeys([node, *node.phis, *node.values], around)

    def _outlives(self, value: Value, user: Any) -> bool:
        """Whether it is used after its loop, which each lane leaves in its own time."""
        loops = self._loops.get(value, ())
        return self._loops[user][: len(loops)] != loops

    def _find_varying(self) -> set[Value]:
        varying: set[Value] = set()
        uses: list[tuple[Value | None, Any, tuple[Value, ...]]] = []
        for block in self.blocks:
            uses += [(value, block, value.args) for value in block.values]
            varying |= {
                v for v in block.values if v.op == "load" and v.detail.kind in (STACK, COLUMN)
            }
            if len(block.targets) != 1:
                uses.append((None, block, block.passed))
                continue
            target = block.targets[0]
            uses += [(phi, block, (v,)) for phi, v in zip(target.phis, block.passed, strict=True)]
            loops = self._loops[target]
            if not (loops and loops[-1].header is target and len(self._sources[target]) == 2):
                varying |= set(target.phis)
        for value, block, args in uses:
            for arg in args:
                if self._outlives(arg, block):
                    self._kept[arg] = self._kept.get(arg) or self._cleared(self._vector(arg.type))
                    varying.add(value)  # type: ignore[arg-type]
        count = -1
        while count < len(varying):
            count = len(varying)
            for value, _, args in uses:
                if value and not varying.isdisjoint(args):
                    varying.add(value)
        return varying

    def _vector(self, kind: str) -> str:
        return f"<{self.width} x {kind}>"

    def _cleared(self, kind: str) -> str:
        name = self.variable(kind)
        self.head.append(f"store {kind} zeroinitializer, ptr {name}")
        return name

    def _slot(self, key: Any, kind: str) -> str:
        """A variable for a phi or for an edge's mask. LLVM turns these back into registers."""
        self._slots[key] = self._slots.get(key) or self._cleared(kind)
        return self._slots[key]

    def _is_uniform(self, value: Value) -> bool:
        return value not in self._varying and not self._outlives(value, self._block)

    def _wide(self, value: Value) -> str:
        kind = self._vector(value.type)
        if value.op == "constant":
            return f"splat ({value.type} {literal(value)})"
        if self._outlives(value, self._block):
            return self.let(f"load {kind}, ptr {self._kept[value]}")
        if value in self._varying:
            return self.names[value]
        first = self.let(f"insertelement {kind} poison, {self.typed(value)}, i32 0")
        order = f"{self._vector('i32')} zeroinitializer"
        return self.let(f"shufflevector {kind} {first}, {kind} poison, {order}")

    def _masked(self, flags: str) -> str:
        if self.mask == self.all:
            return flags
        both = f"{self.flags} {self.mask}, {self.flags} {flags}"
        return self.let(f"select {both}, {self.flags} zeroinitializer")

    def _not(self, flags: str) -> str:
        return self.let(f"xor {self.flags} {flags}, {self.all}")

    def _any(self, flags: str) -> str:
        return self.call("i1", f"llvm.vector.reduce.or.v{self.width}i1", [(self.flags, flags)])

    def _blend(self, kind: str, new: str, address: str) -> None:
        if self.mask != self.all:
            old = self.let(f"load {kind}, ptr {address}, align 1")
            new = self.let(f"select {self.flags} {self.mask}, {kind} {new}, {kind} {old}")
        self.lines.append(f"store {kind} {new}, ptr {address}, align 1")

    def _run(self, order: list[Any]) -> None:
        for node in order:
            if not isinstance(node, Loop):
                if node not in self._failing:
                    self._visit(node)
                continue
            top, after = self.fresh(), self.fresh()
            self.lines.append(f"br label {top}")
            self.begin(top)
            self._run([node.header, *node.body])
            again = self.let(f"load {self.flags}, ptr {self._slot(node.header, self.flags)}")
            self.lines.append(f"br i1 {self._any(again)}, label {top}, label {after}")
            self.begin(after)
            self._pending = {edge for edge in self._pending if edge[1] is not node.header}

    def _is_direct(self, block: Block) -> bool:
        """Whether no edge to it enters, leaves or closes a loop, so that it needs no variables."""
        loops = self._loops[block]
        is_header = loops and loops[-1].header is block
        return not is_header and all(self._loops[other] == loops for other in self._sources[block])

    def _visit(self, block: Block) -> None:
        self._block = block
        self._pending = {edge for edge in self._pending if edge[1] is not block}
        edges = self._edges.pop(block, [])
        if edges:
            mask = functools.reduce(self._either, (mask for mask, _ in edges))
        else:
            mask = self.let(f"load {self.flags}, ptr {self._slot(block, self.flags)}")
            self.lines.append(f"store {self.flags} zeroinitializer, ptr {self._slots[block]}")
        # While the same lanes wait elsewhere, the same lanes are here.
        self.mask = self._masks.setdefault((frozenset(self._pending), self._loops[block]), mask)
        tests = [self._relative(mask) for mask, _ in edges[1:]] if block.phis else []
        for place, phi in enumerate(block.phis):
            kind = self._vector(phi.type) if phi in self._varying else phi.type
            name = (
                edges[0][1][place]
                if edges
                else self.let(f"load {kind}, ptr {self._slot(phi, kind)}")
            )
            for test, (_, passed) in zip(tests, edges[1:], strict=True):
                name = self.let(
                    f"select {self.flags} {test}, {kind} {passed[place]}, {kind} {name}"
                )
            self.names[phi] = name
        for value in (*block.phis, *block.values):
            if value.op != "phi":
                self.names[value] = self._value(value)
            if value in self._kept:
                self._blend(self._vector(value.type), self._wide(value), self._kept[value])
        if block is self.function.prologue:
            for column in self._columns:
                self._read_column(column)
        self._leave(block)

    def _either(self, a: str, b: str) -> str:
        return self.let(f"or {self.flags} {a}, {b}")

    def _relative(self, mask: str) -> str:
        """Flags that equal `mask` in the lanes that are here. Often one comparison will do."""
        parent, flags = self._narrowed.get(mask, (None, mask))
        return flags if parent == self.mask else mask

    def _leave(self, block: Block) -> None:
        masks, passed = [self.mask] * len(block.targets), []
        if len(block.targets) == 2:
            sides = [flags := self._wide(block.passed[0]), self._not(flags)]
            masks = [self._masked(side) for side in sides]
            self._narrowed |= {
                mask: (self.mask, side)
                for mask, side in zip(masks, sides, strict=True)
                if mask != side
            }
        elif block.targets and self._is_direct(block.targets[0]):
            passed = [self._wide(value) for value in block.passed]
        elif block.targets:
            for phi, value in zip(block.targets[0].phis, block.passed, strict=True):
                if phi in self._varying:
                    kind = self._vector(phi.type)
                    self._blend(kind, self._wide(value), self._slot(phi, kind))
                else:
                    self.lines.append(f"store {self.typed(value)}, ptr {self._slot(phi, phi.type)}")
        for target, mask in zip(block.targets, masks, strict=True):
            if target in self._failing:
                self._bail_if(mask)
                continue
            self._pending.add((block, target))
            if self._is_direct(target):
                self._edges.setdefault(target, []).append((mask, passed))
                continue
            slot = self._slot(target, self.flags)
            joined = self._either(self.let(f"load {self.flags}, ptr {slot}"), mask)
            self.lines.append(f"store {self.flags} {joined}, ptr {slot}")
        if not block.targets:  # These lanes have returned.
            self._pending.add((block, self.function.prologue))

    def _bail_if(self, flags: str) -> None:
        after = self.unlikely(self._any(flags))
        self.lines.append("br label %bail")
        self.begin(after)

    def _value(self, value: Value) -> str:
        if value.op == "check":
            self._bail_if(self._masked(self._not(self._wide(value.args[0]))))
            return ""
        if value.op in ("load", "store"):
            return self._memory(value)
        if value.op == "address":
            return self._address(value)
        if value not in self._varying:
            return self._library(value) if value.op == "library" else self.pure(value)
        if value.op == "library" and value.args[0].op == "constant":
            return self._library_by_lane(value)
        if value.op == "library":  # For an unusual argument.
            self._bail_if(self._masked(self._wide(value.args[0])))
            return self._wide(value.args[1])
        args = [(self._vector(arg.type), self._wide(arg)) for arg in value.args]
        return self.compute(value, self._vector(value.type), args)

    def _library_by_lane(self, value: Value) -> str:
        needed, otherwise, *args = map(self._wide, value.args)
        kind, needed = self._vector(value.type), self._masked(needed)
        before, after = self.label, self.unlikely(self._any(needed))
        places = [self.variable(kind) for _ in range(len(args) + 1)]
        for place, given in zip(places, (otherwise, *args), strict=True):
            self.lines.append(f"store {kind} {given}, ptr {place}")
        word, first, top, done, left, rest = (
            f"i{self.width}",
            self.label,
            *(self.fresh() for _ in range(4)),
        )
        bits = self.let(f"bitcast {self.flags} {needed} to {word}")
        self.lines.append(f"br label {top}")
        self.begin(top)
        self.lines.append(f"{left} = phi {word} [{bits}, {first}], [{rest}, {top}]")
        lane = self.call(word, f"llvm.cttz.{word}", [(word, left), ("i1", "true")])
        result, *items = (
            self.let(f"getelementptr {value.type}, ptr {p}, {word} {lane}") for p in places
        )
        got = self.library_call(
            value, [self.let(f"load {value.type}, ptr {item}") for item in items]
        )
        self.lines.append(f"store {value.type} {got}, ptr {result}")
        self.lines.append(f"{rest} = and {word} {left}, {self.let(f'sub {word} {left}, 1')}")
        self.lines.append(
            f"br i1 {self.let(f'icmp ne {word} {rest}, 0')}, label {top}, label {done}"
        )
        self.begin(done)
        results = self.let(f"load {kind}, ptr {places[0]}")
        self.lines.append(f"br label {after}")
        self.begin(after)
        return self.let(f"phi {kind} [{results}, {done}], [{otherwise}, {before}]")

    def _draft(self, buffer: Buffer) -> str:
        if buffer not in self._slots:
            self._slots[buffer] = self.variable(
                f"[{buffer.size or 1} x {self._vector(buffer.item)}]"
            )
        return self._slots[buffer]

    def _item(self, buffer: Buffer, index: Any) -> str:
        return self.let(
            f"getelementptr {self._vector(buffer.item)}, ptr {self._draft(buffer)}, i64 {index}"
        )

    def _memory(self, value: Value) -> str:
        buffer, index = value.detail, value.args[0]
        kind, is_own = self._vector(buffer.item), buffer.kind in (STACK, COLUMN)
        new = self._wide(value.args[1]) if value.op == "store" else None
        if not self._is_uniform(index):
            words, places = self._vector("i64"), self._wide(index)
            if is_own:
                places = self.let(f"mul {words} {places}, splat (i64 {self.width})")
                places = self.let(f"add {words} {places}, {numbers('i64', range(self.width))}")
            return self._scattered(
                buffer, self._draft(buffer) if is_own else self.base(buffer), places, new
            )
        place = self.name(index)
        is_inside = index.op == "constant" and (is_own or buffer.kind == CONSTANT)
        if self.mask != self.all and not is_inside:  # Unchecked if no lane is here.
            place = self.let(f"select i1 {self._any(self.mask)}, i64 {place}, i64 0")
        if not is_own:
            address = self.let(f"getelementptr {buffer.item}, ptr {self.base(buffer)}, i64 {place}")
            return self.let(f"load {buffer.item}, ptr {address}, align 1{aliasing(buffer)}")
        if new is None:
            loaded = self.let(f"load {kind}, ptr {self._item(buffer, place)}, align 1")
            return self.let(f"freeze {kind} {loaded}") if buffer.kind == STACK else loaded
        self._blend(kind, new, self._item(buffer, place))
        return ""

    def _scattered(self, buffer: Buffer, base: str, places: str, new: str | None) -> str:
        kind, pointers = self._vector(buffer.item), self._vector("ptr")
        addresses = self.let(
            f"getelementptr {buffer.item}, ptr {base}, {self._vector('i64')} {places}"
        )
        args = [
            (pointers, addresses),
            ("i32", str(alignment(buffer.item))),
            (self.flags, self.mask),
        ]
        name = f"{suffix(kind)}.{suffix(pointers)}"
        if new is None:
            return self.call(kind, f"llvm.masked.gather.{name}", [*args, (kind, "zeroinitializer")])
        return self.call("void", f"llvm.masked.scatter.{name}", [(kind, new), *args])

    def _read_column(self, column: Any) -> None:
        for item, values in enumerate(self._rows.read(column, self.name(column.base))):
            kind, place = self._vector(column.item), self._item(column, item)
            self.lines.append(f"store {kind} {values}, ptr {place}, align 1")

    def _write_column(self, column: Any) -> None:
        kind = self._vector(column.item)
        places = [self._item(column, item) for item in range(column.size)]
        items = [self.let(f"load {kind}, ptr {place}, align 1") for place in places]
        self._rows.write(column, self.name(column.base), items)
