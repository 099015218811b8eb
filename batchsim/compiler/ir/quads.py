"""The compiled side of `jit.quads`: each function gives (a name, its definition in LLVM's text)."""

from batchsim.compiler.backend.llvm import suffix
from batchsim.compiler.lib.random.splitmix import SPLITMIX_FACTORS, SPLITMIX_STEP

QUAD, MASK, _WORDS = "<4 x double>", "<4 x i1>", "<4 x i64>"
_ORDER = "<4 x i32> <i32 {}, i32 {}, i32 {}, i32 {}>"


def _defined(name: str, result: str, parameters: str, body: str) -> tuple[str, str]:
    top = f"define internal {result} @quad.{name}({parameters}) alwaysinline nounwind"
    return f"quad.{name}", f"{top} {{\n{body}\n}}"


def _repeat(name: str, item: str) -> str:
    """Makes `%names` of `%name`."""
    kind = f"<4 x {item}>"
    return f"""%{name}.first = insertelement {kind} poison, {item} %{name}, i32 0
    %{name}s = shufflevector {kind} %{name}.first, {kind} poison, <4 x i32> zeroinitializer"""


_INSIDE = f"""{_repeat("left", "i64")}
    %inside = icmp slt {_WORDS} <i64 0, i64 1, i64 2, i64 3>, %lefts"""
_COUNT = f"""%bits = bitcast {MASK} %mask to i4
    %word = zext i4 %bits to i64
    %count = call i64 @llvm.ctpop.i64(i64 %word)"""


def repeated() -> tuple[str, str]:
    return _defined("repeated", QUAD, "double %x", f"{_repeat('x', 'double')}\nret {QUAD} %xs")


def count() -> tuple[str, str]:
    return _defined("count", "i64", f"{MASK} %mask", f"{_COUNT}\nret i64 %count")


def add_up() -> tuple[str, str]:
    call = f"call double @llvm.vector.reduce.fadd.v4f64(double %total, {QUAD} %x)"
    return _defined(
        "add_up", "double", f"double %total, {QUAD} %x", f"%sum = {call}\nret double %sum"
    )


def load(item: str) -> tuple[str, str]:
    kind = f"<4 x {item}>"
    how = {"double": "bitcast", "float": "fpext", "i8": "uitofp"}.get(item, "sitofp")
    body = f"""{_INSIDE}
    %items = call {kind} @llvm.masked.load.{suffix(kind)}.p0(ptr %at, i32 1, {MASK} %inside,
                                                             {kind} zeroinitializer)
    %quad = {how} {kind} %items to {QUAD}
    ret {QUAD} %quad"""
    return _defined(f"load.{item}", QUAD, "ptr %at, i64 %left", body)


def store(item: str) -> tuple[str, str]:
    """Some processors are slow to store through a mask."""
    kind = f"<4 x {item}>"
    body = f"""%items = {"bitcast" if item == "double" else "fptrunc"} {QUAD} %x to {kind}
    %is_whole = icmp sge i64 %left, 4
    br i1 %is_whole, label %whole, label %part, !prof !{{!"branch_weights", i32 99, i32 1}}
whole:
    store {kind} %items, ptr %at, align 1
    ret void
part:
    {_INSIDE}
    call void @llvm.masked.store.{suffix(kind)}.p0({kind} %items, ptr %at, i32 1, {MASK} %inside)
    ret void"""
    return _defined(f"store.{item}", "void", f"ptr %at, i64 %left, {QUAD} %x", body)


def draws() -> tuple[str, str]:
    """The running sum of the steps that the mask takes, mixed."""
    lines = [
        f"%s0 = select {MASK} %mask, {_WORDS} splat (i64 {SPLITMIX_STEP}), {_WORDS} zeroinitializer"
    ]
    for n, order in enumerate(([4, 0, 1, 2], [4, 4, 0, 1])):
        earlier = f"{_WORDS} %s{n}, {_WORDS} zeroinitializer, {_ORDER.format(*order)}"
        lines += [f"%e{n} = shufflevector {earlier}", f"%s{n + 1} = add {_WORDS} %s{n}, %e{n}"]
    lines += [_repeat("stream", "i64"), f"%z0 = add {_WORDS} %streams, %s2"]
    for n, (shift, factor) in enumerate(zip((30, 27, 31), (*SPLITMIX_FACTORS, 1), strict=True)):
        lines.append(f"""%high{n} = lshr {_WORDS} %z{n}, splat (i64 {shift})
        %mixed{n} = xor {_WORDS} %z{n}, %high{n}
        %z{n + 1} = mul {_WORDS} %mixed{n}, splat (i64 {factor})""")
    lines.append(f"""%top = lshr {_WORDS} %z3, splat (i64 11)
    %whole = uitofp {_WORDS} %top to {QUAD}
    %units = fmul {QUAD} %whole, splat (double 0x3CA0000000000000)
    ret {QUAD} %units""")
    return _defined("draws", QUAD, f"i64 %stream, {MASK} %mask", "\n".join(lines))
