"""The callers of callers.py in Numba, for a task that observes one vector and has one agent."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba import types
from numba.core import cgutils
from numba.cpython.listobj import ListInstance

from batchsim.engine.kernel.lane_type import WORD, LaneCode, LaneType, value_type
from batchsim.engine.rules.callers import (
    BAD_FRAME,
    BAD_OUTCOME,
    BAD_START,
    BAD_WIDTH,
    arguments_of,
    returning_line,
)
from batchsim.engine.rules.diagnosis import refusal
from batchsim.engine.state.streams import RNG
from batchsim.jit.compiler import primitive

# Arguments that are a column of the lane. The others, but for `rng`, are groups of fields.
_COLUMNS = {
    "action": "lane.action",
    "seed": "lane.seed",
    "out": "lane.frame",
    "max_episode_steps": "config.limit",
}
_NUMBER = (types.Integer, types.Float, types.Boolean)
_OUTCOME = types.Tuple((types.float64, types.boolean, types.boolean))


def reset_caller(rule: FunctionType, compiled: Any, plain: Any) -> Any:
    """`reset(lane)`."""

    def check(lane: LaneType, result: Any) -> Any:
        if result != types.none:
            raise refusal(BAD_START, returning_line(rule))
        return types.void

    return _caller(rule, compiled, check, lambda code, kind, value: None, plain)


def step_caller(rule: FunctionType, compiled: Any, plain: Any) -> Any:
    """`step(lane)`, which gives (reward, terminated, truncated)."""

    def check(lane: LaneType, result: Any) -> Any:
        is_outcome = _is_numbers(result) and len(result) in (2, 3)
        if not is_outcome or any(flag in types.real_domain for flag in result.types[1:]):
            raise refusal(BAD_OUTCOME, returning_line(rule))
        return _OUTCOME

    def emit(code: LaneCode, kind: Any, value: Any) -> Any:
        items = zip(cgutils.unpack_tuple(code.builder, value), kind, _OUTCOME, strict=False)
        outcome = [code.context.cast(code.builder, *item) for item in items]
        return code.context.make_tuple(code.builder, _OUTCOME, [*outcome, cgutils.false_bit][:3])

    return _caller(rule, compiled, check, emit, plain)


def observe_caller(rule: FunctionType, compiled: Any, plain: Any) -> Any:
    """`observe(lane)`, which fills `lane.frame`."""
    fills_out = "out" in arguments_of(rule)
    line = returning_line(rule)

    def check(lane: LaneType, result: Any) -> Any:
        if fills_out:
            if result != types.none:
                raise refusal(BAD_FRAME, line)
        elif _is_numbers(result) or isinstance(result, _NUMBER):
            (size,), count = lane.layout.column("lane.frame").shape, getattr(result, "count", 1)
            if size not in (None, count):
                raise refusal(f"{BAD_WIDTH}: {size}, not {count}", line)
        elif not (_is_flat(result) and isinstance(result.dtype, _NUMBER)):
            raise refusal(BAD_FRAME, line)
        return types.void

    def emit(code: LaneCode, kind: Any, value: Any) -> None:
        if not fills_out:
            _emit_frame(code, kind, value, f"{BAD_WIDTH} ({line})")
        code.context.nrt.decref(code.builder, kind, value)

    return _caller(rule, compiled, check, emit, plain)


def _emit_frame(code: LaneCode, kind: Any, value: Any, bad_width: str) -> None:
    context, builder = code.context, code.builder
    column = code.layout.column("lane.frame")

    def write(index: Any, item: Any, item_type: Any) -> None:
        pointer = builder.gep(code.row(column), [index], inbounds=True)
        code.write(column, pointer, context.cast(builder, item, item_type, types.float32))

    if isinstance(kind, types.List):
        items = ListInstance(context, builder, kind, value)
        code.require(builder.icmp_signed("==", items.size, code.size(column)), bad_width)
        with cgutils.for_range(builder, items.size) as loop:
            write(loop.index, items.getitem(loop.index), kind.dtype)
        return
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        code.require(builder.icmp_signed("==", array.nitems, code.size(column)), bad_width)
        with cgutils.for_range(builder, array.nitems) as loop:
            pointer = cgutils.get_item_pointer(context, builder, kind, array, [loop.index])
            write(loop.index, context.unpack_value(builder, kind.dtype, pointer), kind.dtype)
        return
    is_number = isinstance(kind, _NUMBER)
    items = [value] if is_number else cgutils.unpack_tuple(builder, value)
    code.require(builder.icmp_signed("==", WORD(len(items)), code.size(column)), bad_width)
    for index, item in enumerate(items):
        write(WORD(index), item, kind if is_number else kind[index])


def _is_numbers(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple) and all(isinstance(item, _NUMBER) for item in kind)


def _is_flat(kind: Any) -> bool:
    return isinstance(kind, types.List) or (isinstance(kind, types.Array) and kind.ndim == 1)


def _caller(
    rule: FunctionType,
    compiled: Any,
    check: Callable[[LaneType, Any], Any],
    emit: Callable[[LaneCode, Any, Any], Any],
    plain: Callable[..., Any],
) -> Any:
    """Call `compiled`, or from Python `plain`; `check` and `emit` handle the result."""
    names = arguments_of(rule)
    # A task that is trusted with its indices is also trusted to write all of `out`.
    clears_out = "out" in names and compiled.targetoptions["boundscheck"]

    @primitive(plain)
    def call(typing_context: Any, lane: Any) -> Any:
        kinds = tuple(_argument_type(lane, name) for name in names)
        compiled.compile(kinds)
        build = compiled.overloads[kinds]
        result_type = build.signature.return_type

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            code = LaneCode(context, builder, lane, args[0])
            if clears_out:
                frame = lane.layout.column("lane.frame")
                cgutils.memset(builder, code.row(frame), builder.mul(code.size(frame), WORD(4)), 0)
            values = [_argument(code, name, args[0]) for name in names]
            context.add_linking_libs([build.library])
            result = context.call_internal(builder, build.fndesc, build.signature, values)
            return emit(code, result_type, result)

        return check(lane, result_type)(lane), codegen

    return call


def _argument_type(lane: LaneType, name: str) -> Any:
    if name in _COLUMNS:
        return value_type(lane.layout.column(_COLUMNS[name]))
    return RNG if name == "rng" else lane.through(name)


def _argument(code: LaneCode, name: str, lane: Any) -> Any:
    if name in _COLUMNS:
        return code.get(code.layout.column(_COLUMNS[name]))
    return code.row(code.layout.column("lane.stream")) if name == "rng" else lane
