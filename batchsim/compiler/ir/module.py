"""A whole kernel as LLVM's text: its entry, its loops over lanes, and what they call."""

from batchsim.compiler.backend.llvm import ATTRIBUTES, Globals, Printer
from batchsim.compiler.ir.code import Function
from batchsim.compiler.ir.costs import width_for
from batchsim.compiler.ir.flow import nodes_in
from batchsim.compiler.ir.vectorise import WidePrinter
from batchsim.engine.kernel.calling import BLOCK, FAULT, GRANULE

ARENA_LIMIT = 2**30  # Bytes for one lane in one call.
_FIRST_CHUNK = 32_768
_READABLE = f"dereferenceable({2**24})"  # Lets LLVM take each load from a table out of the loop.

_RUNTIME = f"""
declare ptr @PyMem_RawMalloc(i64) nounwind
declare void @PyMem_RawFree(ptr) nounwind

define internal ptr @new_fault(i64 %site, i64 %words) cold noinline nounwind {{
  %payload = mul i64 %words, 8
  %bytes = add i64 %payload, 8
  %fault = call ptr @PyMem_RawMalloc(i64 %bytes)
  store i64 %site, ptr %fault
  ret ptr %fault
}}

; An arena is four words: its next free byte, the bytes left there, its latest chunk from the
; heap (which starts with the address of the one before), and the bytes that those chunks hold.
define internal noalias ptr @allocate(ptr %arena, i64 %wanted) noinline nounwind {{
  %padded = add i64 %wanted, 23
  %size = and i64 %padded, -16
  %left.at = getelementptr i64, ptr %arena, i64 1
  %left = load i64, ptr %left.at
  %fits = icmp ule i64 %size, %left
  br i1 %fits, label %take, label %grow
take:
  %next = load ptr, ptr %arena
  %after = getelementptr i8, ptr %next, i64 %size
  store ptr %after, ptr %arena
  %rest = sub i64 %left, %size
  store i64 %rest, ptr %left.at
  ret ptr %next
grow:
  %grown = call ptr @grow(ptr %arena, i64 %size)
  ret ptr %grown
}}

define internal ptr @grow(ptr %arena, i64 %size) cold noinline nounwind {{
  %left.at = getelementptr i64, ptr %arena, i64 1
  %chunk.at = getelementptr i64, ptr %arena, i64 2
  %held.at = getelementptr i64, ptr %arena, i64 3
  %held = load i64, ptr %held.at
  %bytes = add i64 %size, {2 * _FIRST_CHUNK + 16}
  %total = add i64 %held, %bytes
  %larger = or i64 %total, %size
  %allowed = icmp ult i64 %larger, {ARENA_LIMIT}
  br i1 %allowed, label %ask, label %refuse
ask:
  %chunk = call ptr @PyMem_RawMalloc(i64 %bytes)
  %given = icmp ne ptr %chunk, null
  br i1 %given, label %link, label %refuse
link:
  %before = load ptr, ptr %chunk.at
  store ptr %before, ptr %chunk
  store ptr %chunk, ptr %chunk.at
  store i64 %total, ptr %held.at
  store i64 {2 * _FIRST_CHUNK}, ptr %left.at
  %start = getelementptr i8, ptr %chunk, i64 16
  %after = getelementptr i8, ptr %start, i64 %size
  store ptr %after, ptr %arena
  ret ptr %start
refuse:
  ret ptr null
}}

define internal void @open_arena(ptr %arena) alwaysinline nounwind {{
  store [4 x i64] [i64 0, i64 {_FIRST_CHUNK}, i64 0, i64 0], ptr %arena
  %first = getelementptr i64, ptr %arena, i64 8
  store ptr %first, ptr %arena
  ret void
}}

define internal void @close_arena(ptr %arena) alwaysinline nounwind {{
entry:
  %chunk.at = getelementptr i64, ptr %arena, i64 2
  %latest = load ptr, ptr %chunk.at
  br label %test
test:
  %chunk = phi ptr [%latest, %entry], [%before, %free]
  %none = icmp eq ptr %chunk, null
  br i1 %none, label %done, label %free
free:
  %before = load ptr, ptr %chunk
  call void @PyMem_RawFree(ptr %chunk)
  br label %test
done:
  ret void
}}

; A short run moves as four vectors, which may overlap: calling memcpy would cost more.
define internal void @copy_bytes(ptr %target, ptr %source, i64 %size) alwaysinline {ATTRIBUTES} {{
  %last = sub i64 %size, 32
  %is_short = icmp ule i64 %last, 96
  br i1 %is_short, label %short, label %other
short:
{
    "".join(
        f'''  %over{n} = icmp slt i64 %last, {n}
  %at{n} = select i1 %over{n}, i64 %last, i64 {n}
  %to{n} = getelementptr i8, ptr %target, i64 %at{n}
  %from{n} = getelementptr i8, ptr %source, i64 %at{n}
  call void @llvm.memcpy.p0.p0.i64(ptr %to{n}, ptr %from{n}, i64 32, i1 false)
'''
        for n in range(0, 128, 32)
    )
}  ret void
other:
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %size, i1 false)
  ret void
}}

define internal void @move(ptr %target, ptr %source, i64 %size) alwaysinline nounwind {{
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %size, i1 false)
  ret void
}}

define internal void @prefetch(ptr %address) alwaysinline nounwind {{
  call void @llvm.prefetch.p0(ptr %address, i32 0, i32 3, i32 1)
  ret void
}}
"""

# Each loop gives 0, or FAULT after it has recorded (lane + 1, the fault) for the lane's granule.
_LOOP = """
define internal i64 @{name}.loop(ptr {readable} %table, ptr {readable} %call, i64 %start,
    i64 %phase, i64 %count, ptr %faults, ptr %flags) noinline {attributes} {{
entry:
  %arena = alloca [{arena} x i8], align 64
  {choose}
one:
  call void @open_arena(ptr %arena)
  %fault = call ptr @{name}(ptr %table, ptr %call, i64 %start, i64 %phase, i64 %lane, ptr %arena)
  call void @close_arena(ptr %arena)
  %failed = icmp ne ptr %fault, null
  br i1 %failed, label %record, label %next
record:
  %number = add i64 %start, %lane
  %granule = udiv i64 %number, {granule}
  %record.at = getelementptr [2 x i64], ptr %faults, i64 %granule
  %fault.at = getelementptr i64, ptr %record.at, i64 1
  %mark = add i64 %number, 1
  store i64 %mark, ptr %record.at
  store ptr %fault, ptr %fault.at
  ret i64 {fault}
done:
  ret i64 0
}}
"""
_EVERY = """br label %test
test:
  %lane = phi i64 [0, %entry], [%following, %next]
  %more = icmp slt i64 %lane, %count
  br i1 %more, label %one, label %done
next:
  %following = add nuw nsw i64 %lane, 1
  br label %test, !llvm.loop !0"""
_WIDE = """br label %group
group:
  %first = phi i64 [0, %entry], [%end, %wide], [%end, %test]
  %end = add nuw nsw i64 %first, {width}
  %is_full = icmp sle i64 %end, %count
  br i1 %is_full, label %wide, label %test
wide:
  %ran = call i1 @{name}.wide(ptr %table, ptr %call, i64 %start, i64 %phase, i64 %first, ptr null)
  br i1 %ran, label %group, label %test, !prof !{{!"branch_weights", i32 2000, i32 1}}
test:
  %lane = phi i64 [%first, %group], [%first, %wide], [%following, %next]
  %inside = icmp slt i64 %lane, %end
  br i1 %inside, label %last, label %group
last:
  %more = icmp slt i64 %lane, %count
  br i1 %more, label %one, label %done
next:
  %following = add nuw nsw i64 %lane, 1
  br label %test, !llvm.loop !0"""
# Flagged lanes are few, so 64 flags are scanned at once, in a copy that is padded with zeros.
_FLAGGED = f"""%copy = alloca [{BLOCK + 64} x i8], align 64
  %padding = getelementptr i8, ptr %copy, i64 %count
  store <64 x i8> zeroinitializer, ptr %padding, align 1
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %flags, i64 %count, i1 false)
  br label %group
group:
  %first = phi i64 [0, %entry], [%end, %test]
  %end = add i64 %first, 64
  %more = icmp slt i64 %first, %count
  br i1 %more, label %scan, label %done
scan:
  %bytes.at = getelementptr i8, ptr %copy, i64 %first
  %bytes = load <64 x i8>, ptr %bytes.at, align 1
  %set = icmp ne <64 x i8> %bytes, zeroinitializer
  %bits = bitcast <64 x i1> %set to i64
  br label %test
test:
  %left = phi i64 [%bits, %scan], [%rest, %next]
  %skipped = call i64 @llvm.cttz.i64(i64 %left, i1 false)
  %lane = add i64 %first, %skipped
  %any = icmp ne i64 %left, 0
  br i1 %any, label %one, label %group
next:
  %below = sub i64 %left, 1
  %rest = and i64 %left, %below
  br label %test"""
_ENTRY = """
define ptr @{symbol}(ptr %table, ptr %call, i64 %start, i64 %stop, i64 %phase) {attributes} {{
  %code = call ptr @{name}(ptr %table, ptr %call, i64 %start, i64 %stop, i64 %phase)
  ret ptr %code
}}
!0 = distinct !{{!0, !{{!"llvm.loop.unroll.disable"}}, !{{!"llvm.loop.isvectorized", i32 1}}}}
"""


def entry_function() -> Function:
    return Function("kernel", "ptr", table="ptr", call="ptr", start="i64", stop="i64", phase="i64")


def lane_function(name: str, **more: str) -> Function:
    """Runs the lane `start + lane`. `name.loop` calls it."""
    return Function(
        name,
        "ptr",
        table="ptr",
        call="ptr",
        start="i64",
        phase="i64",
        lane="i64",
        arena="ptr",
        **more,
    )


def module_text(
    symbol: str, entry: Function, lanes: list[tuple[Function, bool | None]], extra: list[str]
) -> str:
    """`lanes` says of each function whether its loop is over flagged lanes; None has no loop."""
    shared = Globals()
    parts = [_RUNTIME, *extra, Printer(entry, shared).text()]
    for function, is_flagged in lanes:
        parts.append(Printer(function, shared).text())
        if is_flagged is None:
            continue
        values = [value for block in nodes_in(function.order()) for value in block.values]
        choose = _FLAGGED if is_flagged else _EVERY
        if not is_flagged and (width := width_for(function)) > 1:
            parts.append(WidePrinter(function, shared, width).text())
            choose = _WIDE.format(name=function.name, width=width)
        allocates = any(value.op in ("allocate", "call") for value in values)
        loop = {
            "arena": 64 + _FIRST_CHUNK * allocates,
            "granule": GRANULE,
            "fault": FAULT,
            "readable": _READABLE,
        }
        parts.append(_LOOP.format(name=function.name, choose=choose, attributes=ATTRIBUTES, **loop))
    parts.append(_ENTRY.format(symbol=symbol, name=entry.name, attributes=ATTRIBUTES))
    return "\n".join([*parts, *shared.lines])
