"""The two loops over a block's lanes: every lane, and only the flagged ones.

They are emitted as LLVM code for what Numba's `range` cannot do: ask for a vector width, scan 64
flags at once, and catch a rule's exception together with its lane. An exception must not leave a
`prange` body, where it would be lost.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from batchsim.engine.kernel.lane_type import WORD, LaneCode, LaneType
from batchsim.engine.kernel.plain_lane import PlainLane
from batchsim.engine.state import layout as at
from batchsim.jit.compiler import primitive
from batchsim.jit.entries import FAULT, GRANULE

_BYTE = ir.IntType(8)
_SCAN = 64


def each_lane(rule: Any, width: int = 0) -> Any:
    """`each_lane(rule)(block, count)` calls `rule(lane)` on every lane, `width` to a vector."""

    def emit(code: LaneCode, count: Any, visit: Callable[[Any], None]) -> None:
        builder = code.builder
        before = builder.block
        body, after = builder.append_basic_block("lane"), builder.append_basic_block("lanes.end")
        builder.cbranch(builder.icmp_signed(">", count, WORD(0)), body, after)
        builder.position_at_end(body)
        offset = builder.phi(WORD)
        visit(offset)
        following = builder.add(offset, WORD(1), flags=["nuw", "nsw"])
        offset.add_incoming(WORD(0), before)
        offset.add_incoming(following, builder.block)
        latch = builder.cbranch(builder.icmp_signed("<", following, count), body, after)
        if width:
            latch.set_metadata("llvm.loop", _loop_hints(builder.module, width))
        builder.position_at_end(after)

    return _loop(rule, emit, lambda lane: True)


def each_first_lane(rule: Any) -> Any:
    """Like `each_lane`, on the lanes whose `first` is set. They are few, so skipping is the job."""

    def emit(code: LaneCode, count: Any, visit: Callable[[Any], None]) -> None:
        builder = code.builder
        # A padded copy, so that the last scan reads nothing beyond the caller's array.
        flags = cgutils.alloca_once(builder, _BYTE, size=at.BLOCK + _SCAN)
        cgutils.memset(builder, builder.gep(flags, [count]), WORD(_SCAN), 0)
        cgutils.raw_memcpy(builder, flags, code.row(code.layout.column("lane.first")), count, 1)
        scan = ir.VectorType(_BYTE, _SCAN)
        remaining = cgutils.alloca_once(builder, WORD)
        with cgutils.for_range_slice(builder, WORD(0), count, WORD(_SCAN)) as (base, _):
            pointer = builder.bitcast(builder.gep(flags, [base]), scan.as_pointer())
            is_set = builder.icmp_unsigned("!=", builder.load(pointer, align=1), scan(None))
            bits = builder.bitcast(is_set, WORD)
            builder.store(bits, remaining)
            with cgutils.for_range(builder, builder.ctpop(bits)):
                left = builder.load(remaining)
                builder.store(builder.and_(left, builder.sub(left, WORD(1))), remaining)
                visit(builder.add(base, builder.cttz(left, cgutils.true_bit)))

    return _loop(rule, emit, lambda lane: lane.first)


def _loop(rule: Any, emit: Callable[..., None], is_chosen: Callable[[PlainLane], bool]) -> Any:
    """A loop that returns FAULT from the kernel around it as soon as `rule` raises."""

    def plain(block: PlainLane, count: int) -> None:
        for index in range(block.place_.lane, block.place_.lane + count):
            lane = PlainLane(block.place_._replace(lane=index))
            try:
                if is_chosen(lane):
                    rule(lane)
            except Exception:
                block.place_.storage.arrays["config.faults"][index // GRANULE, 0] = index + 1
                raise

    @primitive(plain)
    def loop(typing_context: Any, block: Any, count: Any) -> Any:
        rule_type = types.Dispatcher(rule)
        rule_signature = rule_type.get_call_type(typing_context, (block,), {})

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
            code = LaneCode(context, builder, block, args[0])
            draft = cgutils.alloca_once(builder, code.draft_type)
            compiled = rule.overloads[rule_signature.args]
            context.add_linking_libs([compiled.library])

            def visit(offset: Any) -> None:
                lane = LaneCode(context, builder, block, args[0])
                lane.handle.offset = offset
                lane.handle.draft = builder.bitcast(draft, cgutils.voidptr_t)
                status, _ = context.call_internal_no_propagate(
                    builder, compiled.fndesc, rule_signature, [lane.handle._getvalue()]
                )
                with builder.if_then(status.is_error, likely=False):
                    _emit_fault(lane, status)

            emit(code, args[1], visit)

        return (types.void(block, types.int64), codegen) if isinstance(block, LaneType) else None

    return loop


def _emit_fault(code: LaneCode, status: Any) -> None:
    """Record (lane + 1, the exception's address) for the lane's granule, and leave the kernel."""
    builder = code.builder
    lane = builder.add(code.handle.start, code.handle.offset)
    faults = code.row(code.layout.column("config.faults"))
    record = builder.gep(faults, [builder.mul(builder.udiv(lane, WORD(GRANULE)), WORD(2))])
    exception = builder.ptrtoint(status.excinfoptr, WORD)
    builder.store(builder.add(lane, WORD(1)), record)
    builder.store(
        builder.select(status.is_user_exc, exception, WORD(0)), builder.gep(record, [WORD(1)])
    )
    code.context.call_conv.return_value(builder, WORD(FAULT))


def _loop_hints(module: Any, width: int) -> Any:
    """A hint, not a demand: a loop that cannot be vectorised stays scalar without a warning."""
    hint = module.add_metadata(["llvm.loop.vectorize.width", ir.IntType(32)(width)])
    node = module.add_metadata([f"loop {len(module.metadata)}", hint])
    node.operands = (node, hint)  # A loop's node names itself first.
    return node
