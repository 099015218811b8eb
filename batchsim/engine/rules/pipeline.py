"""Numba's compiler, adapted to rules: every error gets its line, and stores are checked."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types
from numba.core import callconv, compiler, cpu, ir, lowering
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import ConstantInferenceError, ForceLiteralArg
from numba.core.ir_utils import build_definitions
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import IRProcessing

from batchsim.engine.kernel.lane_type import READ_ONLY, LaneType
from batchsim.engine.kernel.plain_lane import NEEDS_INTEGER, NEEDS_NUMBER, NEEDS_SHAPE, NOT_WRITABLE
from batchsim.engine.rules.diagnosis import diagnosed, refusal, refusal_of_print
from batchsim.engine.rules.sources import Line
from batchsim.jit.inline_library import InlineCompiler

_TAKES_DTYPE = {"array", "asarray", "astype", "arange", "eye"} | {
    name + suffix for name in ("zeros", "ones", "full", "empty") for suffix in ("", "_like")
}
_SEQUENCES = (types.Array, types.BaseTuple, types.List)


class RuleCompiler(InlineCompiler):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Idioms, IRProcessing)
        passes.passes = [
            (_RuleLowering if kind is NativeLowering else kind, summary)
            for kind, summary in passes.passes
        ]
        passes.finalize()
        return [passes]

    def compile_extra(self, func: Any) -> Any:
        try:
            return super().compile_extra(func)
        except ForceLiteralArg:  # A request to compile again, rather than a failure.
            raise
        except Exception as error:
            raise diagnosed(error, func.__code__) from error


@register_pass(mutates_CFG=False, analysis_only=False)
class _Idioms(FunctionPass):
    """Rewrites what Numba would refuse, or allocate memory for.

    `[a, b]` or `np.array([a, b])`, stored in a field or returned by observe, becomes a tuple; and
    `int` as a dtype becomes `np.int64`.
    """

    _name = "batchsim_idioms"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = build_definitions(function.blocks)
        returns = sum(isinstance(b.terminator, ir.Return) for b in function.blocks.values())
        is_frame = returns == 1 and state.func_id.func.__name__ == "observe"
        for block in function.blocks.values():
            temporaries = {
                s.target.name: s for s in block.find_insts(ir.Assign) if s.target.is_temp
            }
            for call in block.find_exprs("call"):
                _name_dtypes(temporaries, call)
            for statement in block.body:
                if isinstance(statement, ir.SetAttr):
                    _make_tuple(function, temporaries, statement.value)
                elif isinstance(statement, ir.Return) and is_frame:
                    _make_tuple(
                        function, temporaries, temporaries[statement.value.name].value.value
                    )
        function._definitions = build_definitions(function.blocks)
        return True


def _name_dtypes(temporaries: dict[str, Any], call: Any) -> None:
    callee: Any = temporaries.get(call.func.name)
    if _operation(callee) == "getattr" and callee.value.attr in _TAKES_DTYPE:
        for variable in (*call.args, *dict(call.kws).values()):
            source: Any = temporaries.get(variable.name)
            is_global = source and isinstance(source.value, ir.Global)
            if is_global and any(source.value.value is kind for kind in (int, float, bool)):
                dtype = np.dtype(source.value.value)
                source.value = ir.Global(dtype.name, dtype.type, source.loc)


def _make_tuple(function: Any, temporaries: dict[str, Any], variable: Any) -> None:
    assignment: Any = temporaries.get(variable.name)
    literal: Any = assignment
    if _operation(assignment) == "call" and _is_plain_array(function, assignment.value):
        literal = temporaries.get(assignment.value.args[0].name)
    if _operation(literal) == "build_list" and literal.value.items:
        items = literal.value.items
        if all(_operation(temporaries.get(item.name)) != "build_list" for item in items):
            literal.value = assignment.value = ir.Expr.build_tuple(items, literal.loc)


def _operation(assignment: Any) -> str | None:
    return assignment.value.op if assignment and isinstance(assignment.value, ir.Expr) else None


def _is_plain_array(function: Any, call: Any) -> bool:
    """Whether this is `np.array(values)`, with no dtype but one of floats."""
    try:
        others = [*call.args[1:], *dict(call.kws).values()]
        return (
            function.infer_constant(call.func) is np.array
            and bool(call.args)
            and all(function.infer_constant(v) in (np.float32, np.float64) for v in others)
        )
    except ConstantInferenceError:
        return False


class _LocatedErrors(callconv.CPUCallConv):
    """Gives an exception of Numba's own, such as IndexError, the line that is being compiled."""

    def return_user_exc(
        self, builder: Any, exc: Any, exc_args: Any = None, loc: Any = None, func_name: Any = None
    ) -> None:
        lower = self.context.rule_lower
        if builder is lower.builder:  # Else it is a subroutine, which other lines share.
            loc, func_name = lower.loc, lower.func_ir.func_id.func.__name__
        super().return_user_exc(builder, exc, exc_args, loc, func_name)


class _RuleContext(cpu.CPUContext):
    call_conv = property(_LocatedErrors)

    def get_env_manager(self, builder: Any, return_pyobject: bool = False) -> Any:
        """An exception's values become objects with constants from the code itself.

        Numba would keep those in an environment, which only functions called by Python have.
        """
        api = self.get_python_api(builder)
        return SimpleNamespace(add_const=api.serialize_object, read_const=api.unserialize)


class _RuleLower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self.context.__class__, self.context.rule_lower = _RuleContext, self  # It is our own copy.

    def lower_inst(self, inst: Any) -> None:
        line = Line(inst.loc.filename, inst.loc.line)
        if isinstance(inst, ir.Print):
            raise refusal_of_print(line)
        if isinstance(inst, ir.SetItem | ir.StaticSetItem):
            target, value = self.typeof(inst.target.name), self.typeof(inst.value.name)
            if isinstance(target, types.Array) and _would_truncate(target, value):
                raise refusal(NEEDS_INTEGER.format("this array"), line)
        if isinstance(inst, ir.SetAttr) and isinstance(self.typeof(inst.target.name), LaneType):
            self._store_field(inst, line)
        else:
            super().lower_inst(inst)

    def _store_field(self, inst: Any, line: Line) -> None:
        lane, field = self.fndesc.calltypes[inst].args
        value, key = self.typeof(inst.value.name), f"{lane.group}.{inst.attr}"
        is_array = isinstance(field, types.Array)
        if lane.group in READ_ONLY:
            raise refusal(NOT_WRITABLE.format(key), line)
        if not isinstance(value, _SEQUENCES if is_array else types.Number | types.Boolean):
            raise refusal((NEEDS_SHAPE if is_array else NEEDS_NUMBER).format(key), line)
        if _would_truncate(field, value):
            raise refusal(NEEDS_INTEGER.format(key), line)
        if not is_array or value == field:
            super().lower_inst(inst)
            return
        context, builder, source = self.context, self.builder, self.loadvar(inst.value.name)
        getter = context.get_getattr(lane, inst.attr)
        target = getter(context, builder, lane, self.loadvar(inst.target.name), inst.attr)
        if isinstance(value, types.BaseTuple) and field.ndim == 1:
            floats = types.UniTuple(field.dtype, len(value))
            source, value, fill = context.cast(builder, source, value, floats), floats, _fill_flat
        else:
            fill = _fill
        fits = context.compile_internal(
            builder, fill, types.boolean(field, value), [target, source]
        )
        with builder.if_then(builder.not_(fits), likely=False):
            self.call_conv.return_user_exc(builder, ValueError, (NEEDS_SHAPE.format(key),))


def _fill_flat(target: np.ndarray, source: Any) -> bool:
    if len(target) == len(source):
        for index in range(len(source)):
            target[index] = source[index]
    return len(target) == len(source)


def _fill(target: np.ndarray, source: Any) -> bool:
    array = np.asarray(source).copy()  # It may be a view of the target.
    if array.shape == target.shape:
        for index in range(array.size):
            target.flat[index] = array.flat[index]
    return array.shape == target.shape


def _would_truncate(target: Any, value: Any) -> bool:
    return isinstance(getattr(target, "dtype", target), types.Integer) and _holds_float(value)


def _holds_float(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_holds_float, kind))
    return _holds_float(kind.dtype) if isinstance(kind, _SEQUENCES) else kind in types.real_domain


@register_pass(mutates_CFG=True, analysis_only=False)
class _RuleLowering(NativeLowering):
    _name = "batchsim_rule_lowering"
    lowering_class = _RuleLower
