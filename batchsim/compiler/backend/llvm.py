"""A function as LLVM's text, for one lane at a time."""

import struct
from typing import Any

from batchsim.compiler.ir.code import (
    ARENA,
    COLUMN,
    CONSTANT,
    LIST,
    SHARED,
    STACK,
    Block,
    Buffer,
    Function,
    Value,
)
from batchsim.compiler.ir.flow import nodes_in

# The sites of two faults: a failed allocation, and a path whose code was never finished.
OUT_OF_MEMORY, ABANDONED = 0, 1
ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'
_SUFFIXES = {"double": "f64", "float": "f32", "ptr": "p0"}
_UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 2000}'


class Globals:
    """What the functions of one module share: declarations, constants and alias tags."""

    def __init__(self) -> None:
        self.lines: dict[str, None] = {}
        self._constants: dict[bytes, str] = {}

    def declare(self, result: str, name: str, kinds: list[str], attributes: str = "") -> None:
        self.lines[f"declare {result} @{name}({', '.join(kinds)}) {attributes}"] = None

    def constant(self, data: bytes) -> str:
        if data not in self._constants:
            name = self._constants[data] = f"@constant.{len(self._constants)}"
            padded = data + bytes(8)  # An idle lane reads item 0, of an empty array too.
            text = "\\" + padded.hex("\\")
            self.lines[f'{name} = private constant [{len(padded)} x i8] c"{text}", align 64'] = None
        return self._constants[data]


def literal(value: Value) -> str:
    kind, number = value.type, value.detail
    if kind in ("double", "float"):
        return "0x" + struct.pack(">d", number).hex()
    if not number:
        return "zeroinitializer"
    bits = int(kind[1:])
    return "true" if bits == 1 else str((int(number) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1))


def suffix(kind: str) -> str:
    """How an intrinsic's name spells a type."""
    if kind.startswith("<"):
        count, item = kind[1:-1].split(" x ")
        return f"v{count}{suffix(item)}"
    return _SUFFIXES.get(kind, kind)


def alignment(item: str) -> int:
    return {"double": 8, "float": 4, "i64": 8, "i32": 4, "i16": 2}.get(item, 1)


def aliasing(buffer: Buffer) -> str:
    """Tells LLVM that columns never overlap; it would otherwise test each pair at run time."""
    if buffer.kind in (SHARED, CONSTANT):
        return ", !invariant.load !{}"
    if buffer.kind not in (COLUMN, ARENA, LIST):
        return ""
    kind = f'!{{!"{buffer.name.encode().hex()}", !{{!"buffers"}}, i64 0}}'
    return f", !tbaa !{{{kind}, {kind}, i64 0}}"


class Printer:
    """`text()` is the function's definition. One that fails returns the address of its fault."""

    def __init__(self, function: Function, shared: Globals) -> None:
        self.function, self.shared = function, shared
        self.order = function.order()
        self.blocks: list[Block] = list(nodes_in(self.order))
        self.names: dict[Any, str] = {v: f"%{name}" for name, v in function.parameters.items()}
        self.head: list[str] = []
        self.lines: list[str] = []
        self.label, self._count = "", 0
        values = [value for block in self.blocks for value in block.values]
        self.accesses = [value for value in values if value.op in ("load", "store", "address")]
        self.written = {value.detail for value in self.accesses if value.op == "store"}

    def text(self) -> str:
        drafts = list(dict.fromkeys(v.detail for v in self.accesses if v.detail.is_drafted))
        for block in self.blocks:
            self.names[block] = self.fresh()
            self.names |= {phi: self.fresh() for phi in block.phis}
        self.lines.append(f"br label {self.names[self.function.prologue]}")
        incoming: dict[Value, list[str]] = {}
        places = {}
        for block in self.blocks:
            self.begin(self.names[block])
            for phi in block.phis:
                places[phi] = len(self.lines)
                self.lines.append("")
            for value in block.values:
                self.names[value] = getattr(self, f"_{value.op}", self.pure)(value)
            if block is self.function.prologue:
                self._move(drafts, inward=True)
            if len(block.targets) == 1:
                for phi, value in zip(block.targets[0].phis, block.passed, strict=True):
                    incoming.setdefault(phi, []).append(f"[{self.name(value)}, {self.label}]")
            self._end(block, [draft for draft in drafts if draft in self.written])
        for phi, place in places.items():
            self.lines[place] = f"{self.names[phi]} = phi {phi.type} {', '.join(incoming[phi])}"
        return self.definition(self.function.name, self.function.returns)

    def definition(self, name: str, returns: str) -> str:
        parameters = ", ".join(map(self.typed, self.function.parameters.values()))
        top = f"define internal {returns} @{name}({parameters}) alwaysinline {ATTRIBUTES} {{"
        return "\n".join([top, *self.head, *self.lines, "}"])

    def fresh(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def let(self, text: str) -> str:
        self.lines.append(f"{(name := self.fresh())} = {text}")
        return name

    def begin(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label[1:]}:")

    def variable(self, kind: str) -> str:
        self.head.append(f"{(name := self.fresh())} = alloca {kind}, align 64")
        return name

    def name(self, value: Value) -> str:
        if value.op == "symbol":
            return f"@{value.detail}"
        return literal(value) if value.op == "constant" else self.names[value]

    def typed(self, value: Value) -> str:
        return f"{value.type} {self.name(value)}"

    def call(
        self, result: str, name: str, args: list[tuple[str, str]], attributes: str = ""
    ) -> str:
        if not name.startswith("llvm."):
            self.shared.declare(result, name, [kind for kind, _ in args], attributes)
        text = f"call {result} @{name}({', '.join(' '.join(arg) for arg in args)})"
        if result == "void":
            self.lines.append(text)
            return ""
        return self.let(text)

    def pure(self, value: Value) -> str:
        return self.compute(value, value.type, [(arg.type, self.name(arg)) for arg in value.args])

    def compute(self, value: Value, result: str, args: list[tuple[str, str]]) -> str:
        op, typed = value.op, [" ".join(arg) for arg in args]
        if op in ("binary", "compare"):
            return self.let(f"{value.detail} {typed[0]}, {args[1][1]}")
        if op == "cast":
            return self.let(f"{value.detail} {typed[0]} to {result}")
        if op == "multiply_high":
            return self._upper_half(result, *(name for _, name in args))
        if op == "intrinsic":
            return self.call(result, f"llvm.{value.detail}.{suffix(result)}", args)
        return self.let(f"{op} {', '.join(typed)}")

    def _upper_half(self, kind: str, a: str, b: str) -> str:
        if kind == "i64":
            a, b = (self.let(f"zext i64 {x} to i128") for x in (a, b))
            high = self.let(f"lshr i128 {self.let(f'mul i128 {a}, {b}')}, 64")
            return self.let(f"trunc i128 {high} to i64")

        def do(how: str, x: str, y: str) -> str:
            return self.let(f"{how} {kind} {x}, {y}")

        def halves(x: str) -> tuple[str, str]:  # Vectors multiply 32 bits by 32.
            return do("and", x, f"splat (i64 {2**32 - 1})"), do("lshr", x, "splat (i64 32)")

        (a0, a1), (b0, b1) = halves(a), halves(b)
        middle, carry = halves(do("add", do("mul", a1, b0), halves(do("mul", a0, b0))[1]))
        more = halves(do("add", do("mul", a0, b1), middle))[1]
        return do("add", do("add", do("mul", a1, b1), carry), more)

    def base(self, buffer: Buffer) -> str:
        if buffer.kind == CONSTANT:
            return self.shared.constant(buffer.data)
        if buffer.kind != STACK and not buffer.is_drafted:
            return self.name(buffer.base)  # type: ignore[arg-type]
        if buffer not in self.names:
            self.names[buffer] = self.variable(f"[{buffer.size or 1} x {buffer.item}]")
        return self.names[buffer]

    def unlikely(self, condition: str, holds: bool = True) -> str:
        """Start the rare block in which `condition` is `holds`, and give the label after it."""
        rare, after = self.fresh(), self.fresh()
        condition = condition if holds else self.let(f"xor i1 {condition}, true")
        self.lines.append(f"br i1 {condition}, label {rare}, label {after}, {_UNLIKELY}")
        self.begin(rare)
        return after

    def _address(self, value: Value) -> str:
        buffer = value.detail
        return self.let(
            f"getelementptr {buffer.item}, ptr {self.base(buffer)}, {self.typed(value.args[0])}"
        )

    def _access(self, value: Value) -> str:
        tags = "" if value.detail.is_drafted else aliasing(value.detail)
        return f"ptr {self._address(value)}, align {alignment(value.detail.item)}{tags}"

    def _load(self, value: Value) -> str:
        return self.let(f"load {value.type}, {self._access(value)}")

    def _store(self, value: Value) -> str:
        self.lines.append(f"store {self.typed(value.args[1])}, {self._access(value)}")
        return ""

    def _call(self, value: Value) -> str:
        text = f"call {value.type} @{value.detail}({', '.join(map(self.typed, value.args))})"
        if value.type != "void":
            return self.let(text)
        self.lines.append(text)
        return ""

    def _library(self, value: Value) -> str:
        needed, otherwise, *args = value.args
        before, after = self.label, self.unlikely(self.name(needed))
        result = self.library_call(value, [self.name(arg) for arg in args])
        choices = f"[{result}, {self.label}], [{self.name(otherwise)}, {before}]"
        self.lines.append(f"br label {after}")
        self.begin(after)
        return self.let(f"phi {value.type} {choices}")

    def library_call(self, value: Value, args: list[str]) -> str:
        """`nobuiltin` keeps pow(x, 2) from becoming x * x, which may differ in the last bit."""
        attributes = "nobuiltin nounwind willreturn memory(none)"
        return self.call(value.type, value.detail, [(value.type, arg) for arg in args], attributes)

    def _allocate(self, value: Value) -> str:
        address = self.let(f"call ptr @allocate(ptr %arena, {self.typed(value.args[0])})")
        self._fail_unless(self.let(f"icmp ne ptr {address}, null"), OUT_OF_MEMORY, ())
        return address

    def _check(self, value: Value) -> str:
        self._fail_unless(self.name(value.args[0]), value.detail, value.args[1:])
        return ""

    def _propagate(self, value: Value) -> str:
        fault = self.typed(value.args[0])
        after = self.unlikely(self.let(f"icmp ne {fault}, null"))
        self.lines.append(f"ret {fault}")
        self.begin(after)
        return ""

    def _fail_unless(self, condition: str, site: int, payload: tuple[Value, ...]) -> None:
        after = self.unlikely(condition, holds=False)
        fault = self.let(f"call ptr @new_fault(i64 {site}, i64 {len(payload)})")
        for place, word in enumerate(payload, 1):
            address = self.let(f"getelementptr i64, ptr {fault}, i64 {place}")
            self.lines.append(f"store {self.typed(word)}, ptr {address}")
        self.lines.append(f"ret ptr {fault}")
        self.begin(after)

    def _move(self, drafts: list[Buffer], inward: bool) -> None:
        for draft in drafts:
            places = [f"ptr {self.name(draft.base)}{aliasing(draft)}", f"ptr {self.base(draft)}"]  # type: ignore[arg-type]
            source, target = places if inward else places[::-1]
            self.lines.append(
                f"store {draft.item} {self.let(f'load {draft.item}, {source}')}, {target}"
            )

    def _end(self, block: Block, changed: list[Buffer]) -> None:
        labels = [f"label {self.names[target]}" for target in block.targets]
        if len(labels) == 2:
            labels.insert(0, self.typed(block.passed[0]))
        if labels:
            self.lines.append(f"br {', '.join(labels)}")
        elif block.passed:
            self._move(changed, inward=False)
            self.lines.append(f"ret {self.typed(block.passed[0])}")
        else:  # LLVM drops this after a failed check. Elsewhere it must not assume anything.
            self._fail_unless("false", ABANDONED, ())
            self.lines.append("unreachable")
