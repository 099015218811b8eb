"""What the primitives of `lane_access` compile to."""

from contextlib import suppress
from types import CellType
from typing import Any

from batchsim.compiler.ir.code import NULL, POINTER
from batchsim.compiler.ir.module import lane_function
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays, maths, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import FLOAT, INT, Num, dtype_of, operand
from batchsim.compiler.values.trace import Ended, trace
from batchsim.engine.kernel import lane_access
from batchsim.engine.kernel.compiled_lane import BINDING, CompiledLane
from batchsim.engine.storage.layout import Layout


@intrinsic(lane_access.open_block, folds=False)
def _open_block(layout: Layout, table: Any, call: Any, start: Any, phase: Any) -> CompiledLane:
    return CompiledLane(layout, start=start)


@intrinsic(lane_access.each_lane, folds=False)
def _each_lane(block: CompiledLane, count: Any, rule: Any, only_first: bool = False) -> Any:
    now, lane = trace(), CompiledLane(block.layout)
    function = lane_function(f"lanes.{now.tick()}")
    with now.inside(function), suppress(Ended):
        now.functions.append((function, only_first))
        fields = [c for c in block.layout.columns if c.group in BINDING and c.shape]
        now.fields = {column.key: now.new(CellType, lane.row(column)) for column in fields}
        now.call(rule, lane)
        now.block.passed = (NULL,)
    faults, flags = (
        arrays.address(block.row(block.layout.column(key)))
        for key in ("config.faults", "lane.first")
    )
    table, call, *_, phase = now.function.parameters.values()
    args = table, call, operand(block.start, INT), phase, operand(count, INT), faults, flags
    code = now.emit("call", "i64", *args, detail=f"{function.name}.loop")
    return Num(code, INT, True) > 0  # type: ignore[operator]


@intrinsic(lane_access.save, folds=False)
def _save(lane: CompiledLane) -> None:
    now = trace()
    for key, cell in now.fields.items():
        row, array = lane.row(lane.layout.column(key)), now.heap[cell]
        if isinstance(array, Array):  # It is the row itself, or else lies apart from it.
            arrays.note("read", array.memory)
            logged = len(now.events)
            visiting.copy_into(row, array)
            del now.events[logged:]  # The rule has ended, so none of its names can tell.
        now.heap[cell] = row


@intrinsic(lane_access.span, folds=False)
def _span(lane: CompiledLane, name: str, count: Any) -> Array:
    row = lane.row(lane.layout.column(f"lane.{name}"))
    return arrays.dense(row.memory, [row.size if is_same(count, 1) else row.size * count])


@intrinsic(lane_access.set_param, folds=False)
def _set_param(lane: CompiledLane, slot: Any, value: Any) -> None:
    memory = arrays.new_memory(POINTER, dtype_of(value), None, lane.pointer(lane.word(slot)))
    arrays.store(memory, lane.parameter("start") + lane.parameter("lane"), value)


@intrinsic(lane_access.prefetch, folds=False)
def _prefetch(array: Array, index: Any) -> None:
    trace().emit("call", "void", arrays.address(array, index), detail="prefetch")


@intrinsic(lane_access.exact_log)
def _exact_log(x: Any) -> Num:
    return maths.evaluate("log", FLOAT, x, exact=True)


@intrinsic(lane_access.copy_items, folds=False)
def _copy_items(target: Array, target_at: Any, source: Array, source_at: Any, count: Any) -> None:
    size = operand(count * target.dtype.itemsize, INT)
    places = arrays.address(target, target_at), arrays.address(source, source_at)
    trace().emit("call", "void", *places, size, detail="copy_bytes")
    arrays.forget(target.memory)
