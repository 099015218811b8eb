"""Calling a task's three rules from a kernel, each with the arguments that it names."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from batchsim.engine.compiler import primitive
from batchsim.engine.lane_type import WORD, LaneCode, LaneType, value_type
from batchsim.engine.plain_lane import PlainLane
from batchsim.engine.streams import RNG, PlainRng
from batchsim.engine.task import RULE_ARGUMENTS, Task
from batchsim.support.checks import suggestion

# Arguments that are a column of the lane. The others, but for `rng`, are groups of fields.
_COLUMNS = {"action": "action", "seed": "seed", "out": "frame"}
_NUMBER = (types.Integer, types.Float, types.Boolean)
_OUTCOME = types.Tuple((types.float64, types.boolean, types.boolean))
_BAD_OUTCOME = "step must return (reward, terminated) or (reward, terminated, truncated)"
_BAD_FRAME = "observe must return one number for each entry of observation_space"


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
    for argument, parameter in inspect.signature(function).parameters.items():
        if argument in ("self", "cls"):
            raise TypeError(
                f"{task.name}.{name} is compiled for one lane and takes no {argument}: "
                "keep what changes in State, and settings in Params"
            )
        if argument not in allowed or parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            hint = suggestion(argument, allowed)
            raise TypeError(f"{task.name}.{name} cannot take {str(parameter)!r}. {hint}")
    return function


def reset_caller(rule: FunctionType, compiled: Any) -> Any:
    """`reset(lane)`."""

    def check(lane: LaneType, result: Any) -> Any:
        if result != types.none:
            raise TypingError("reset must set the fields of state, and return nothing")
        return types.void

    def plain(lane: PlainLane, result: Any) -> None:
        if result is not None:
            raise TypeError("reset must set the fields of state, and return nothing")

    return _caller(rule, compiled, check, lambda code, kind, value: None, plain)


def step_caller(rule: FunctionType, compiled: Any) -> Any:
    """`step(lane)`, which gives (reward, terminated, truncated)."""

    def check(lane: LaneType, result: Any) -> Any:
        if not (_is_numbers(result) and len(result) in (2, 3)):
            raise TypingError(f"{_BAD_OUTCOME}, not {result}")
        return _OUTCOME

    def emit(code: LaneCode, kind: Any, value: Any) -> Any:
        items = zip(cgutils.unpack_tuple(code.builder, value), kind, _OUTCOME, strict=False)
        outcome = [code.context.cast(code.builder, *item) for item in items]
        return code.context.make_tuple(code.builder, _OUTCOME, [*outcome, cgutils.false_bit][:3])

    def plain(lane: PlainLane, result: Any) -> tuple[float, bool, bool]:
        if not (isinstance(result, tuple) and len(result) in (2, 3)) or any(map(np.ndim, result)):
            raise TypeError(f"{_BAD_OUTCOME}, not {result!r}")
        return float(result[0]), bool(result[1]), len(result) == 3 and bool(result[2])

    return _caller(rule, compiled, check, emit, plain)


def observe_caller(rule: FunctionType, compiled: Any) -> Any:
    """`observe(lane)`, which fills `lane.frame`."""
    fills_out = "out" in arguments_of(rule)

    def check(lane: LaneType, result: Any) -> Any:
        is_array = isinstance(result, types.Array) and result.ndim == 1
        if not (fills_out or is_array or _is_numbers(result) or isinstance(result, _NUMBER)):
            raise TypingError(
                f"observe must return a tuple of numbers or a flat array, not {result}"
            )
        return types.void

    def emit(code: LaneCode, kind: Any, value: Any) -> None:
        if not fills_out:
            _emit_frame(code, kind, value)
        code.context.nrt.decref(code.builder, kind, value)

    def plain(lane: PlainLane, result: Any) -> None:
        if not fills_out:
            if result is None or np.atleast_1d(result).shape != lane.frame.shape:
                raise ValueError(_BAD_FRAME)
            lane.frame[:] = result

    return _caller(rule, compiled, check, emit, plain)


def _emit_frame(code: LaneCode, kind: Any, value: Any) -> None:
    context, builder = code.context, code.builder
    column = code.layout.column("lane.frame")

    def write(index: Any, item: Any, item_type: Any) -> None:
        pointer = builder.gep(code.row(column), [index], inbounds=True)
        code.write(column, pointer, context.cast(builder, item, item_type, types.float32))

    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        code.require(builder.icmp_signed("==", array.nitems, code.size(column)), _BAD_FRAME)
        with cgutils.for_range(builder, array.nitems) as loop:
            pointer = cgutils.get_item_pointer(context, builder, kind, array, [loop.index])
            write(loop.index, context.unpack_value(builder, kind.dtype, pointer), kind.dtype)
        return
    is_number = isinstance(kind, _NUMBER)
    items = [value] if is_number else cgutils.unpack_tuple(builder, value)
    code.require(builder.icmp_signed("==", WORD(len(items)), code.size(column)), _BAD_FRAME)
    for index, item in enumerate(items):
        write(WORD(index), item, kind if is_number else kind[index])


def _is_numbers(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple) and all(isinstance(item, _NUMBER) for item in kind)


def _caller(
    rule: FunctionType,
    compiled: Any,
    check: Callable[[LaneType, Any], Any],
    emit: Callable[[LaneCode, Any, Any], Any],
    plain: Callable[[PlainLane, Any], Any],
) -> Any:
    """Call `compiled`, or from Python `rule`; `check`, `emit` and `plain` handle the result."""
    names = arguments_of(rule)

    def plain_call(lane: PlainLane) -> Any:
        arguments = (
            PlainRng(lane.stream) if name == "rng" else getattr(lane, _COLUMNS.get(name, name))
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
