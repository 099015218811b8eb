"""The loops that call a lane's function for the lanes of a block, and record its faults."""

from collections.abc import Callable

import numpy as np

from batchsim.compiler.backend import polling, runtime
from batchsim.compiler.ir import ahead, costs, passes
from batchsim.compiler.ir.code import NULL, Builder, Function, builder, building, parameters
from batchsim.compiler.ir.flattening import flatten
from batchsim.compiler.ir.vectorise import vectorised
from batchsim.compiler.slow_lines import slowness_in
from batchsim.compiler.staging import (
    Pointer,
    Value,
    Variable,
    loop,
    minimum,
    set_bits,
    when,
)
from batchsim.compiler.staging.calls import copy_bytes, give_back, new_list
from batchsim.compiler.staging.flow import word
from batchsim.engine.kernel.calling import BLOCK, FAULT, GRANULE, OK

_CONTEXT = {"table": "ptr", "call": "ptr", "start": "i64", "phase": "i64"}
_SCANNED = 64  # Flags at a time.
_AHEAD = 2  # How many lanes before its turn a lane's memory is asked for.


def lane_function(name: str) -> Function:
    """Runs the lane `start + lane`, and gives null or the address of a fault."""
    return Function(name, "ptr", parameters(**_CONTEXT, lane="i64", arena="ptr"))


def loop_over(function: Function, only_flagged: bool) -> Function:
    """`loop(table, call, start, phase, count, faults, flags)`, for `count` lanes from `start`.

    It gives OK, or FAULT after writing (the lane + 1, its fault) into the lane's row of `faults`.
    """
    own = parameters(**_CONTEXT, count="i64", faults="ptr", flags="ptr")
    result = Function(f"{function.name}.loop", "i64", own, False, readable=("table", "call"))
    context, count = [own[name] for name in _CONTEXT], Value(own["count"], np.int64)

    def run_one(lane: Value) -> None:
        with runtime.arena_for(function) as arena:
            node = builder().call_function(function, *context, lane.node, arena.node)
        fault = Pointer(node, np.int64).address
        with when(fault != 0, is_rare=True):
            number = Value(own["start"], np.int64) + lane
            record = Pointer(own["faults"], np.int64) + number // GRANULE * 2
            record[0], record[1] = number + 1, fault
            give_back(word(FAULT))

    def run_in_turn(lane: Value) -> None:
        later = minimum(lane + _AHEAD, count - 1).node
        ahead.fetch_ahead(function, {name: own[name] for name in _CONTEXT} | {"lane": later})
        run_one(lane)

    def run_wide(wide: Function, first: Value) -> Value:
        return Value(builder().call_function(wide, *context, first.node, NULL), bool)

    def define() -> None:
        passes.prune(function)
        if not only_flagged:
            function.slowness = slowness_in(function)
        width = 1 if only_flagged else costs.width_for(function)
        wide = vectorised(function, width) if width > 1 else None
        polling.add_polls(function, wide)
        flatten(function)
        with building(Builder(result)):
            if only_flagged:
                _each_flagged(Pointer(own["flags"], np.uint8), count, run_one)
            elif wide:
                _in_groups(count, width, lambda first: run_wide(wide, first), run_one)
            else:
                _one_by_one(word(0), count, run_in_turn)
            give_back(word(OK))

    result.define = define
    return result


def _one_by_one(start: Value, stop: Value, run_one: Callable[[Value], None]) -> None:
    for lane in loop(start, stop, stays_rolled=True):
        run_one(lane)


def _in_groups(
    count: Value, width: int, run_wide: Callable[[Value], Value], run_one: Callable[[Value], None]
) -> None:
    """A group runs one by one if it is not full, or if the vectorised code gives up."""
    for first in loop(0, count, width):
        is_done = Variable(first + width <= count)
        with when(is_done.value):
            is_done.value = run_wide(first)
        with when(~is_done.value, is_rare=True):
            _one_by_one(first, minimum(first + width, count), run_one)


def _each_flagged(flags: Pointer, count: Value, run_one: Callable[[Value], None]) -> None:
    """Flagged lanes are few, so many flags are scanned at once, in a copy padded with zeros."""
    copy = Pointer(new_list((BLOCK + _SCANNED) // 8).node, np.uint8)
    (copy + count).vectors(_SCANNED)[0] = 0
    copy_bytes(copy, flags, count)
    for first in loop(0, count, _SCANNED):
        for place in set_bits(((copy + first).vectors(_SCANNED)[0] != 0).bits()):
            run_one(first + place)
