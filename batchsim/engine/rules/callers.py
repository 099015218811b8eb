"""Calling a task's three rules from a kernel, each with the arguments that it names."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.cpython.listobj import ListInstance

from batchsim.engine.kernel.lane_type import WORD, LaneCode, LaneType, value_type
from batchsim.engine.kernel.plain_lane import PlainLane
from batchsim.engine.rules.diagnosis import refusal
from batchsim.engine.rules.screening import instructions
from batchsim.engine.rules.sources import Line, RuleError
from batchsim.engine.state.generator import Generator, NumPyGenerator
from batchsim.engine.state.streams import RNG
from batchsim.engine.task import RULE_ARGUMENTS, Task
from batchsim.jit.compiler import primitive
from batchsim.support.checks import suggestion

# Arguments that are a column of the lane. The others, but for `rng`, are groups of fields.
_COLUMNS = {"action": "action", "seed": "seed", "out": "frame"}
_NUMBER = (types.Integer, types.Float, types.Boolean)
_OUTCOME = types.Tuple((types.float64, types.boolean, types.boolean))
_BAD_START = "reset must set the fields of state, and return nothing"
_BAD_OUTCOME = (
    "step must return (reward, terminated) or (reward, terminated, truncated): "
    "one number, then True or False"
)
_BAD_FRAME = "observe must return a tuple of numbers or a flat array, or else fill the array out"
_BAD_WIDTH = "observe must return one number for each entry of observation_space"


class Rules(NamedTuple):
    reset: FunctionType
    step: FunctionType
    observe: FunctionType

    @classmethod
    def of(cls, task: Task) -> "Rules":
        return cls(*(_rule(task, name) for name in cls._fields))


def arguments_of(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def _rule(task: Task, name: str) -> FunctionType:
    function = inspect.getattr_static(task, name, None)
    function = getattr(function, "__func__", function)
    function = getattr(function, "py_func", function)
    allowed = RULE_ARGUMENTS[name]
    if not isinstance(function, FunctionType):
        raise TypeError(f"{task.name} needs a function {name}({', '.join(allowed)})")
    line = Line.of(function.__code__)
    for argument, parameter in inspect.signature(function).parameters.items():
        if argument in ("self", "cls"):
            raise RuleError(
                f"{task.name}.{name} is compiled for one lane and takes no {argument}: "
                "keep what changes in State, and settings in Params",
                line,
            )
        if argument not in allowed or parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            hint = suggestion(argument, allowed)
            raise RuleError(f"{task.name}.{name} cannot take {str(parameter)!r}. {hint}", line)
    if arguments_of(function) != tuple(inspect.signature(function).parameters):
        raise RuleError(f"{task.name}.{name} must be a plain function, with no decorator", line)
    return function


def returning_line(rule: FunctionType) -> Line:
    """The line of the rule's `return` if it has just one, else that of its `def`."""
    lines = {line for step, line in instructions(rule) if step.opname.startswith("RETURN_")}
    return lines.pop() if len(lines) == 1 else Line.of(rule.__code__)


def reset_caller(rule: FunctionType, compiled: Any) -> Any:
    """`reset(lane)`."""

    def check(lane: LaneType, result: Any) -> Any:
        if result != types.none:
            raise refusal(_BAD_START, returning_line(rule))
        return types.void

    def plain(lane: PlainLane, result: Any) -> None:
        if result is not None:
            raise RuleError(_BAD_START, returning_line(rule))

    return _caller(rule, compiled, check, lambda code, kind, value: None, plain)


def step_caller(rule: FunctionType, compiled: Any) -> Any:
    """`step(lane)`, which gives (reward, terminated, truncated)."""

    def check(lane: LaneType, result: Any) -> Any:
        is_outcome = _is_numbers(result) and len(result) in (2, 3)
        if not is_outcome or any(flag in types.real_domain for flag in result.types[1:]):
            raise refusal(_BAD_OUTCOME, returning_line(rule))
        return _OUTCOME

    def emit(code: LaneCode, kind: Any, value: Any) -> Any:
        items = zip(cgutils.unpack_tuple(code.builder, value), kind, _OUTCOME, strict=False)
        outcome = [code.context.cast(code.builder, *item) for item in items]
        return code.context.make_tuple(code.builder, _OUTCOME, [*outcome, cgutils.false_bit][:3])

    def plain(lane: PlainLane, result: Any) -> tuple[float, bool, bool]:
        is_outcome = isinstance(result, tuple) and len(result) in (2, 3) and _are_numbers(result)
        if not is_outcome or any(isinstance(flag, float | np.floating) for flag in result[1:]):
            raise RuleError(f"{_BAD_OUTCOME}, not {result!r:.80}", returning_line(rule))
        return float(result[0]), bool(result[1]), len(result) == 3 and bool(result[2])

    return _caller(rule, compiled, check, emit, plain)


def observe_caller(rule: FunctionType, compiled: Any) -> Any:
    """`observe(lane)`, which fills `lane.frame`."""
    fills_out = "out" in arguments_of(rule)
    for step, line in instructions(rule):
        if step.opname == "STORE_ATTR":  # It also runs when no step has been taken.
            raise RuleError(f"observe only reads: set {step.argval} in step or reset", line)
    line = returning_line(rule)

    def check(lane: LaneType, result: Any) -> Any:
        if fills_out:
            if result != types.none:
                raise refusal(_BAD_FRAME, line)
        elif _is_numbers(result) or isinstance(result, _NUMBER):
            (size,), count = lane.layout.column("lane.frame").shape, getattr(result, "count", 1)
            if size not in (None, count):
                raise refusal(f"{_BAD_WIDTH}: {size}, not {count}", line)
        elif not (_is_flat(result) and isinstance(result.dtype, _NUMBER)):
            raise refusal(_BAD_FRAME, line)
        return types.void

    def emit(code: LaneCode, kind: Any, value: Any) -> None:
        if not fills_out:
            _emit_frame(code, kind, value, f"{_BAD_WIDTH} ({line})")
        code.context.nrt.decref(code.builder, kind, value)

    def plain(lane: PlainLane, result: Any) -> None:
        if fills_out and result is None:
            return
        numbers = result if isinstance(result, tuple | list) else np.atleast_1d(result)
        if fills_out or not _are_numbers(numbers):
            raise RuleError(_BAD_FRAME, line)
        if len(numbers) != len(lane.frame):
            raise RuleError(f"{_BAD_WIDTH}: {len(lane.frame)}, not {len(numbers)}", line)
        lane.frame[:] = numbers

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


def _are_numbers(values: Any) -> bool:
    return all(isinstance(value, int | float | np.number | np.bool_) for value in values)


def _caller(
    rule: FunctionType,
    compiled: Any,
    check: Callable[[LaneType, Any], Any],
    emit: Callable[[LaneCode, Any, Any], Any],
    plain: Callable[[PlainLane, Any], Any],
) -> Any:
    """Call `compiled`, or from Python `rule`; `check`, `emit` and `plain` handle the result."""
    names = arguments_of(rule)
    # A task that is trusted with its indices is also trusted to write all of `out`.
    clears_out = "out" in names and compiled.targetoptions["boundscheck"]

    def plain_call(lane: PlainLane) -> Any:
        if clears_out:
            lane.frame[:] = 0
        generator = NumPyGenerator if len(lane.stream) == NumPyGenerator.WORDS else Generator
        arguments = (
            generator(lane.stream) if name == "rng" else getattr(lane, _COLUMNS.get(name, name))
            for name in names
        )
        return plain(lane, rule(*arguments))

    @primitive(plain_call)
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
        return value_type(lane.layout.column(f"lane.{_COLUMNS[name]}"))
    return RNG if name == "rng" else lane.through(name)


def _argument(code: LaneCode, name: str, lane: Any) -> Any:
    if name in _COLUMNS:
        return code.get(code.layout.column(f"lane.{_COLUMNS[name]}"))
    return code.row(code.layout.column("lane.stream")) if name == "rng" else lane
