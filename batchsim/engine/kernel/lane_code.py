"""Compiling a kernel: its entry, and what the primitives of `lane_access` compile to."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from batchsim.compiler import pipeline
from batchsim.compiler.context import Ended, trace
from batchsim.compiler.ir import ahead
from batchsim.compiler.ir.code import NULL, Function, Space, parameters
from batchsim.compiler.lasting import inference
from batchsim.compiler.lasting.access import LaneAddress
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.staging import Pointer, Value, loop, minimum, when
from batchsim.compiler.staging.calls import copy_bytes, inlined_routine
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import INT, Num, dtype_of, operand
from batchsim.compiler.values.trace import Options
from batchsim.compiler.values.types import Opaque
from batchsim.engine.kernel import lane_access, loops
from batchsim.engine.kernel.calling import GRANULE
from batchsim.engine.kernel.compiled_lane import CompiledLane
from batchsim.engine.kernel.fields import compiled
from batchsim.engine.kernel.program import Recipe
from batchsim.engine.storage.layout import Layout

_LONG_RUN = 2048  # Bytes.
_LONG_RULE = 600  # Operations.


def translate_kernel(
    run_lanes: Callable[..., int], recipe: Recipe, work: inference.Inference | None
) -> pipeline.Translation:
    def new_entry() -> Function:
        words = dict.fromkeys(("start", "stop", "phase"), "i64")
        return Function("kernel", "ptr", parameters(table="ptr", call="ptr", **words))

    def emit() -> None:
        now = trace()
        table, call, *numbers = now.function.parameters.values()
        words = (Num(number, INT, True) for number in numbers)
        code = now.call(run_lanes, Opaque(table), Opaque(call), *words)
        if not now.refusals:  # A function with checks returns an address, so the code is one too.
            now.give_back(now.cast("inttoptr", operand(code, INT), "ptr"))

    process = recipe.lasting and recipe.lasting.process
    options = Options(recipe.exact, recipe.floats == "float32", recipe.check_bounds, process)
    return pipeline.translate(new_entry, emit, recipe.scope, options, work)


intrinsic(lane_access.is_compiled, folds=False)(lambda: True)


@intrinsic(lane_access.open_block, folds=False)
def _open_block(layout: Layout, table: Any, call: Any, start: Any, phase: Any) -> CompiledLane:
    return CompiledLane(layout, start=start)


@intrinsic(lane_access.each_lane, folds=False)
def _each_lane(block: CompiledLane, count: Any, rule: Any, only_first: bool = False) -> Any:
    now, lane = trace(), CompiledLane(block.layout)
    function, emitted = loops.lane_function(rule.__name__), now.emitted
    with now.inside(function), suppress(Ended):
        compiled.open_fields(lane.array_fields())
        now.call(rule, lane)
        now.give_back(NULL)
    looping = loops.loop_over(function, only_first)
    now.long_rules[rule] = looping if now.emitted - emitted > _LONG_RULE else None
    return _call_loop(looping, block, block.start, count)


def _call_loop(looping: Function, lane: CompiledLane, start: Any, count: Any) -> Any:
    """Gives whether a lane has raised."""
    now, own = trace(), trace().function.parameters
    faults, flags = (
        arrays.address(lane.row(lane.layout.column(key))) for key in ("config.faults", "lane.first")
    )
    args = own["table"], own["call"], operand(start, INT), own["phase"], operand(count, INT)
    return Num(now.call_function(looping, *args, faults, flags), INT, True) > 0  # type: ignore[operator]


@intrinsic(lane_access.is_long, folds=False)
def _is_long(rule: Any) -> bool:
    return trace().long_rules.get(rule) is not None


@intrinsic(lane_access.run_again, folds=False)
def _run_again(lane: CompiledLane, rule: Any) -> None:
    """The loop runs for this one lane. A fault that it records is passed on."""
    now, number = trace(), lane.parameter("start") + lane.parameter("lane")
    looping = now.long_rules[rule]
    assert looping is not None
    failing, passing = now.fork(_call_loop(looping, lane, number, 1))
    now.resume(failing)
    faults = arrays.address(lane.row(lane.layout.column("config.faults")))
    record = Pointer(faults, np.int64) + Value(operand(number, INT), INT) // GRANULE * 2
    now.give_back(Pointer.at(record[1], np.int64).node)
    now.resume(passing)


@intrinsic(lane_access.save, folds=False)
def _save(lane: CompiledLane) -> None:
    compiled.save(lane.array_fields())


@intrinsic(lane_access.load_objects, folds=False)
def _load_objects(lane: CompiledLane) -> None:
    inference.variables().load(_objects_of(lane))


@intrinsic(lane_access.save_objects, folds=False)
def _save_objects(lane: CompiledLane, may_change: bool = True) -> None:
    inference.variables().save(_objects_of(lane), may_change)


intrinsic(lane_access.holder_of, folds=False)(CompiledLane.holder)


@intrinsic(lane_access.for_each, folds=False, resolves=False)
def _for_each(items: Any, function: Any, *args: Any) -> None:
    for item in items:
        trace().call(function, *args, *item)


def _objects_of(lane: CompiledLane) -> LaneAddress:
    config = CompiledLane(lane.layout, "config")
    words = trace().hoisted("objects", lambda: config.attribute("objects"))
    return LaneAddress(words, lane.parameter("start"), lane.parameter("lane"))


@intrinsic(lane_access.span, folds=False)
def _span(lane: CompiledLane, name: str, count: Any) -> Array:
    row = lane.row(lane.layout.column(f"lane.{name}"))
    return arrays.dense(row.memory, [row.size if is_same(count, 1) else row.size * count])


@intrinsic(lane_access.lossless, folds=False)
def _lossless(array: Array, message: str) -> Array:
    array.memory.refuses_changes = message
    return array


@intrinsic(lane_access.set_param, folds=False)
def _set_param(lane: CompiledLane, slot: Any, value: Any) -> None:
    memory = arrays.new_memory(Space.POINTER, dtype_of(value), None, lane.pointer(lane.word(slot)))
    arrays.store(memory, lane.parameter("start") + lane.parameter("lane"), value)


@intrinsic(lane_access.prefetch, folds=False)
def _prefetch(array: Array, index: Any) -> None:
    ahead.prefetch(arrays.address(array, index))


@intrinsic(lane_access.fill_row, folds=False)
def _fill_row(row: Array, array: object) -> None:
    visiting.copy_into(row, as_array(array))


@intrinsic(lane_access.copy_items, folds=False)
def _copy_items(target: Array, target_at: Any, source: Array, source_at: Any, count: Any) -> None:
    size = operand(count * target.dtype.itemsize, INT)
    places = arrays.address(target, target_at), arrays.address(source, source_at)
    _copy_run(*(Pointer(place, np.uint8) for place in places), Value(size, INT))
    arrays.forget(target.memory)


@inlined_routine
def _copy_run(target: Pointer, source: Pointer, size: Value) -> None:
    """32 to 128 bytes move as four vectors, which may overlap: calling memcpy would cost more.

    Kilobytes move in a loop. On some of AMD's processors memcpy is then six times slower if the two
    start almost alike in their pages, as large arrays do.
    """
    last = size - 32
    is_short = last.view(np.uint64) <= 96
    with when(is_short):
        for start in (minimum(last, offset) for offset in range(0, 128, 32)):
            copy_bytes(target + start, source + start, 32)
    with when(~is_short & (size < _LONG_RUN)):
        copy_bytes(target, source, size)
    with when(size >= _LONG_RUN):
        for start in loop(0, size - 128, 128, stays_rolled=True):
            copy_bytes(target + start, source + start, 128)
        copy_bytes(target + (size - 128), source + (size - 128), 128)
