"""Writing functions of the IR as LLVM's text. No other code does."""

import struct
from collections.abc import Callable, Iterable

from batchsim.compiler.backend import runtime
from batchsim.compiler.backend.machine import Source
from batchsim.compiler.ir import passes
from batchsim.compiler.ir.code import Block, Buffer, External, Function, Node, Space
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import (
    FLOATS,
    element_bytes,
    element_of,
    intrinsic_name,
    vector,
    width_of,
)

_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'
_READABLE = f"align 8 dereferenceable({2**24})"  # Lets LLVM take each load out of its loop.
# `nobuiltin` keeps pow(x, 2) from becoming x * x, which may differ in the last bit.
_PURE_LIBRARY = "nobuiltin nounwind willreturn memory(none)"
_RARELY = ('!{!"branch_weights", i32 1, i32 2000}', '!{!"branch_weights", i32 2000, i32 1}')
_UNPREDICTABLE = "!unpredictable !{}"  # Or LLVM makes branches of selects and conditions.
_ROLLED = '!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}, !{!"llvm.loop.isvectorized", i32 1}}'
# A rule's loop whose rounds vary is mostly short. Copies of its body would only slow it down.
_COMPACT = (
    '!1 = distinct !{!1, !{!"llvm.loop.unroll.runtime.disable"}, '
    '!{!"llvm.loop.interleave.count", i32 1}}'
)


def source_of(entry: Function, symbol: str, is_keyed: bool = True) -> Source:
    """A module with `entry`, named `symbol`, and all that it calls."""
    module = _Module(entry, symbol)
    passes.finished(entry)
    definitions = []
    while module.unwritten:
        definitions.append(_FunctionWriter(module.unwritten.pop(), module).text())
    text = "\n".join([*definitions, *module.lines, _ROLLED, _COMPACT])
    return Source(text, module.linked, is_keyed)


class _Module:
    """What the functions of one module share."""

    def __init__(self, entry: Function, symbol: str) -> None:
        self.entry, self.unwritten = entry, [entry]
        self.lines: dict[str, None] = {}
        self.linked: list[object] = []
        self._names: dict[Function | bytes, str] = {entry: f"@{symbol}"}

    def function(self, function: Function) -> str:
        if function not in self._names:
            name, count = f'@"{function.name}"', 0
            while name in self._names.values():
                name = f'@"{function.name}.{(count := count + 1)}"'
            self._names[function] = name
            self.unwritten.append(function)
        return self._names[function]

    def external(self, callee: External, result: str, kinds: list[str], attributes: str) -> str:
        if callee.symbol.startswith("llvm."):  # LLVM knows their types.
            return f"@{callee.symbol}"
        line = f'declare {result} @"{callee.symbol}"({", ".join(kinds)}) {attributes}'
        if callee.module and line not in self.lines:
            self.linked.append(callee.module)
        self.lines[line] = None
        return f'@"{callee.symbol}"'

    def constant(self, data: bytes) -> str:
        if data not in self._names:
            name = self._names[data] = f"@constant.{len(self._names)}"
            padded = data + bytes(8)  # Masked code reads item 0, of an empty array too.
            text = "\\" + padded.hex("\\")
            self.lines[f'{name} = private constant [{len(padded)} x i8] c"{text}", align 64'] = None
        return self._names[data]


class _FunctionWriter:
    """Each operation has a method of its name, which writes it and gives the name of its result."""

    def __init__(self, function: Function, module: _Module) -> None:
        self.function, self.module = function, module
        self.names: dict[Node | Block | Buffer, str] = {
            node: f"%{name}" for name, node in function.parameters.items()
        }
        self.variables: list[str] = []
        self.lines: list[str] = []
        self.label, self.count = "", 0
        self.pointed_to = function.pointed_to()
        self.failures: dict[tuple[str, ...], tuple[str, list[list[str]]]] = {}
        """By the types of a fault's words: the label that records it, and those of each check."""

    def text(self) -> str:
        blocks = self.function.blocks()
        writers: dict[Op, Callable[[Node], str]] = {
            op: getattr(self, f"_{op}") for op in Op if hasattr(self, f"_{op}")
        }
        for block in blocks:
            self.names[block] = self.fresh()
            self.names |= {phi: self.fresh() for phi in block.phis}
        self.lines.append(f"br label {self.names[self.function.prologue]}")
        incoming: dict[Node, list[str]] = {}
        places, written = {}, set()
        for block in blocks:
            self.begin(self.names[block])
            written.add(block)
            for phi in block.phis:  # Filled in once every jump to the block is known.
                places[phi] = len(self.lines)
                self.lines.append("")
            for node in block.nodes:
                self.names[node] = writers[node.op](node)
            if len(block.targets) == 1:
                for phi, node in zip(block.targets[0].phis, block.passed, strict=True):
                    incoming.setdefault(phi, []).append(f"[{self.name(node)}, {self.label}]")
            self.end(block, is_back_edge=not written.isdisjoint(block.targets))
        self.record_faults()
        for phi, place in places.items():
            self.lines[place] = f"{self.names[phi]} = phi {phi.type} {', '.join(incoming[phi])}"
        return "\n".join([self.heading(), *self.variables, *self.lines, "}"])

    def heading(self) -> str:
        function = self.function
        parameters = ", ".join(
            f"{node.type} {_READABLE * (name in function.readable)} %{name}"
            for name, node in function.parameters.items()
        )
        before = "" if function is self.module.entry else "internal "
        after = "alwaysinline" if function.is_inlined else "noinline"
        return (
            f"define {before}{'noalias ' * function.allocates}{function.returns} "
            f"{self.module.function(function)}({parameters}) "
            f"{after}{' cold' * function.is_cold} {_ATTRIBUTES} {{"
        )

    def end(self, block: Block, is_back_edge: bool) -> None:
        labels = [f"label {self.names[target]}" for target in block.targets]
        if len(labels) == 2:
            rare = [_RARELY[n] for n, target in enumerate(block.targets) if target.is_rare]
            labels = [self.typed(block.passed[0]), *labels, *(f"!prof {x}" for x in rare[:1])]
            labels += [_UNPREDICTABLE] * block.is_one_test
        elif is_back_edge and block.targets[0].stays_rolled:
            labels.append("!llvm.loop !0")
        elif is_back_edge and "arena" in self.function.parameters and _varies(block.targets[0]):
            labels.append("!llvm.loop !1")
        if labels:
            self.lines.append(f"br {', '.join(labels)}")
        elif block.passed:
            is_void = self.function.returns == "void"
            self.lines.append("ret void" if is_void else f"ret {self.typed(block.passed[0])}")
        else:  # LLVM drops this after a failed check. Elsewhere it must not assume anything.
            self.fail_unless("false", runtime.ABANDONED, ())
            self.lines.append("unreachable")

    def fresh(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def let(self, text: str) -> str:
        self.lines.append(f"{(name := self.fresh())} = {text}")
        return name

    def begin(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label[1:]}:")

    def name(self, node: Node) -> str:
        if node.op is Op.CONSTANT:
            return _literal(node.type, node.detail)
        if node.op is Op.GLOBAL:
            self.module.lines[f"@{node.detail} = external global i8"] = None
            return f"@{node.detail}"
        return self.module.function(node.detail) if node.op is Op.FUNCTION else self.names[node]

    def typed(self, node: Node) -> str:
        return f"{node.type} {self.name(node)}"

    def listed(self, nodes: Iterable[Node]) -> str:
        return ", ".join(map(self.typed, nodes))

    def call(self, result: str, callee: str, arguments: str) -> str:
        if result != "void":
            return self.let(f"call {result} {callee}({arguments})")
        self.lines.append(f"call void {callee}({arguments})")
        return ""

    def rarely(self, condition: str, holds: bool = True) -> str:
        """Start the rare block in which `condition` is `holds`, and give the label after it."""
        rare, after = self.fresh(), self.fresh()
        condition = condition if holds else self.let(f"xor i1 {condition}, true")
        self.lines.append(f"br i1 {condition}, label {rare}, label {after}, !prof {_RARELY[0]}")
        self.begin(rare)
        return after

    def fail_unless(self, condition: str, number: int, payload: tuple[Node, ...]) -> None:
        """Checks whose values have the same types share the block that records their fault."""
        kinds, after = ("i64", *(word.type for word in payload)), self.fresh()
        if kinds not in self.failures:
            self.failures[kinds] = self.fresh(), []
        failing, arrivals = self.failures[kinds]
        arrivals.append([f"[{x}, {self.label}]" for x in (number, *map(self.name, payload))])
        self.lines.append(f"br i1 {condition}, label {after}, label {failing}, !prof {_RARELY[1]}")
        self.begin(after)

    def record_faults(self) -> None:
        for kinds, (label, arrivals) in self.failures.items():
            self.begin(label)
            columns = zip(kinds, zip(*arrivals, strict=True), strict=True)
            number, *values = (self.let(f"phi {kind} {', '.join(each)}") for kind, each in columns)
            new_fault = self.module.function(runtime.new_fault())
            fault = self.call("ptr", new_fault, f"i64 {number}, i64 {len(values)}")
            for place, value in enumerate(values, 1):
                address = self.let(f"getelementptr i64, ptr {fault}, i64 {place}")
                self.lines.append(f"store {kinds[place]} {value}, ptr {address}")
            self.lines.append(f"ret ptr {fault}")

    def place(self, node: Node) -> str:
        """The operands of a load or store that follow its value."""
        buffer = node.detail
        aliasing = _aliasing(buffer, buffer in self.pointed_to)
        return f"ptr {self._address(node)}, align {element_bytes(buffer.item)}{aliasing}"

    def _binary(self, node: Node) -> str:
        return self.let(f"{node.detail} {self.typed(node.args[0])}, {self.name(node.args[1])}")

    _compare = _binary

    def _cast(self, node: Node) -> str:
        return self.let(f"{node.detail} {self.typed(node.args[0])} to {node.type}")

    def _select(self, node: Node) -> str:
        return self.let(f"select {self.listed(node.args)}, {_UNPREDICTABLE}")

    def _freeze(self, node: Node) -> str:
        return self.let(f"freeze {self.listed(node.args)}")

    def _at_most(self, node: Node) -> str:
        return self.name(node.args[0])

    def _multiply_high(self, node: Node) -> str:
        a, b = (self.let(f"zext {self.typed(arg)} to i128") for arg in node.args)
        high = self.let(f"lshr i128 {self.let(f'mul i128 {a}, {b}')}, 64")
        return self.let(f"trunc i128 {high} to i64")

    def _math(self, node: Node) -> str:
        callee = f"@{intrinsic_name(node.detail, node.type)}"
        return self.call(node.type, callee, self.listed(node.args))

    def _library(self, node: Node) -> str:
        needed, otherwise, *args = node.args
        kinds = [arg.type for arg in args]
        if isinstance(node.detail, Function):
            callee = self.module.function(node.detail)
        else:
            callee = self.module.external(External(node.detail), node.type, kinds, _PURE_LIBRARY)
        before, after = self.label, self.rarely(self.name(needed))
        result = self.call(node.type, callee, self.listed(args))
        choices = f"[{result}, {self.label}], [{self.name(otherwise)}, {before}]"
        self.lines.append(f"br label {after}")
        self.begin(after)
        return self.let(f"phi {node.type} {choices}")

    def _fits(self, node: Node) -> str:
        callee = f"@llvm.s{node.detail}.with.overflow.i64"
        pair = self.call("{i64, i1}", callee, self.listed(node.args))
        return self.let(f"xor i1 {self.let(f'extractvalue {{i64, i1}} {pair}, 1')}, true")

    def _splat(self, node: Node) -> str:
        kind, order = node.type, vector("i32", width_of(node.type))
        first = self.let(f"insertelement {kind} poison, {self.listed(node.args)}, i32 0")
        return self.let(f"shufflevector {kind} {first}, {kind} poison, {order} zeroinitializer")

    def _extract(self, node: Node) -> str:
        return self.let(f"extractelement {self.listed(node.args)}, i32 {node.detail}")

    def _shuffle(self, node: Node) -> str:
        order = vector("i32", len(node.detail))
        places = f"{order} {_literal(order, node.detail)}"
        return self.let(f"shufflevector {self.listed(node.args)}, {places}")

    def _address(self, node: Node) -> str:
        buffer = node.detail
        if buffer.base:
            base = self.name(node.args[-1])
        elif buffer.space is Space.CONSTANT:
            base = self.module.constant(buffer.data)
        elif not (base := self.names.get(buffer, "")):
            base = self.names[buffer] = self.fresh()
            self.variables.append(f"{base} = alloca [{buffer.size or 1} x {buffer.item}], align 64")
        return self.let(f"getelementptr {buffer.item}, ptr {base}, {self.typed(node.args[0])}")

    def _load(self, node: Node) -> str:
        return self.let(f"load {node.type}, {self.place(node)}")

    def _store(self, node: Node) -> str:
        self.lines.append(f"store {self.typed(node.args[1])}, {self.place(node)}")
        return ""

    def _atomic(self, node: Node) -> str:
        if node.detail == "load":
            return self.let(f"load atomic i64, {self.listed(node.args)} acquire, align 8")
        return self.let(f"atomicrmw {node.detail} {self.listed(node.args)} acq_rel")

    def _allocate(self, node: Node) -> str:
        callee = self.module.function(runtime.allocate_slots(node.args[1].op is Op.CONSTANT))
        address = self.call("ptr", callee, f"{self.listed(node.args)}, i64 {node.detail}")
        self.fail_unless(self.let(f"icmp ne ptr {address}, null"), runtime.OUT_OF_MEMORY, ())
        return address

    def _call(self, node: Node) -> str:
        callee, args = node.detail, node.args
        if callee is None:
            return self.call(node.type, self.name(args[0]), self.listed(args[1:]))
        if isinstance(callee, Function):
            return self.call(node.type, self.module.function(callee), self.listed(args))
        name = self.module.external(callee, node.type, [arg.type for arg in args], "nounwind")
        return self.call(node.type, name, self.listed(args))

    def _check(self, node: Node) -> str:
        self.fail_unless(self.name(node.args[0]), node.detail, node.args[1:])
        return ""

    def _guard(self, node: Node) -> str:
        self.fail_unless(self.name(node.args[0]), node.detail, ())
        return self.name(node.args[1])

    _guarded = _guard

    def _propagate(self, node: Node) -> str:
        fault = self.typed(node.args[0])
        after = self.rarely(self.let(f"icmp ne {fault}, null"))
        self.lines.append(f"ret {fault}")
        self.begin(after)
        return ""


def _varies(header: Block) -> bool:
    """Whether a loop does anything but count up to a constant."""
    test = header.passed[0] if len(header.targets) == 2 else None
    return not (test and test.op is Op.COMPARE and test.args[1].op is Op.CONSTANT)


def _literal(kind: str, number: float | tuple[float, ...] | None) -> str:
    if number is None:
        return "poison"
    element = element_of(kind)
    if isinstance(number, tuple):
        return f"<{', '.join(f'{element} {_literal(element, each)}' for each in number)}>"
    if element != kind:
        return f"splat ({element} {_literal(element, number)})"
    if kind in FLOATS:
        return "0x" + struct.pack(">d", number).hex()
    if not number:
        return "zeroinitializer"
    bits = int(kind[1:])
    return "true" if bits == 1 else str((int(number) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1))


def _aliasing(buffer: Buffer, is_pointed_to: bool) -> str:
    """Tells LLVM which buffers never overlap; it would otherwise test each pair at run time."""
    if buffer.space in (Space.SHARED, Space.CONSTANT):
        return ", !invariant.load !{}"
    is_own_array = buffer.space is Space.STACK and (buffer.size or 0) > 1 and not is_pointed_to
    if not is_own_array and buffer.space not in (Space.ROW, Space.ARENA, Space.LIST):
        return ""
    kind = f'!{{!"{(buffer.name or buffer.space).encode().hex()}", !{{!"buffers"}}, i64 0}}'
    return f", !tbaa !{{{kind}, {kind}, i64 0}}"
