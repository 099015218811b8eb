"""The step, written once for all tasks: checks, rescaling, time limits, stacks and autoreset.

`build` closes these functions over one task's rules. Called from Python they run uncompiled.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.engine.kernel.lane_access import (
    block_opener,
    clear_info,
    clear_state,
    copy_items,
    load,
    prefetch,
    report,
    save,
    set_param,
    span,
)
from batchsim.engine.kernel.lane_loops import each_first_lane, each_lane
from batchsim.engine.kernel.stacks import in_turn, stacker
from batchsim.engine.state.layout import (
    BLOCK,
    IDLE_BIT,
    NEXT_STEP,
    SAME_STEP,
    TERMINATED_BIT,
    TRUNCATED_BIT,
    Layout,
    part_column,
)
from batchsim.engine.state.streams import splitmix
from batchsim.jit.compiler import inlined
from batchsim.jit.entries import BAD_ACTION, CHECK, OK, RESET, RESET_ALL, STEP

# Lanes in flight in a vector loop. One AVX2 vector at a time would wait on its own results.
_WIDTH = 16

_given, _action = span("given"), span("action")


def build(layout: Layout, floats: Any, reset: Any, step: Any, observe: Any) -> Callable[..., int]:
    """`run_lanes(table, call, start, stop, phase)`, for a task whose parameters are `floats`."""
    is_box = layout.column("lane.given").dtype != "int64"
    # Numba drops a branch on one of these lone constants before it compiles what is in it.
    has_info, is_stacked = any(layout.group("info")), layout.stack > 1
    is_rescaled = layout.find("config", "gain") is not None
    is_choice = len(layout.column("lane.given").shape) == len(layout.agent_axis)
    is_allowed = _is_finite if is_box else _is_choice if is_choice else _is_in_range
    no_reward = np.zeros(layout.agents.count) if layout.agents else 0.0
    stack, keep_finals = stacker(layout), _finals_keeper(layout)

    @inlined
    def advance(lane: Any) -> None:
        mode, elapsed, ended = lane.config.mode, lane.elapsed, lane.ended
        idle, reward = ended != 0, no_reward
        load(lane)
        clear_info(lane)
        if idle:
            ended = np.uint8(ended | IDLE_BIT)
        else:
            reward, terminated, truncated = step(lane)
            elapsed = np.int32(elapsed + 1)  # Narrow numbers fit more lanes in a vector.
            truncated |= elapsed >= np.int32(lane.config.limit)
            ended = np.uint8(TERMINATED_BIT * terminated | TRUNCATED_BIT * truncated)
        save(lane)
        report(lane)
        restarts = idle & (mode == NEXT_STEP)
        lane.elapsed, lane.ended, lane.reward = elapsed, ended, reward
        lane.terminated = (ended & TERMINATED_BIT != 0) & (not restarts)
        lane.truncated = (ended & TRUNCATED_BIT != 0) & (not restarts)
        lane.first = restarts | (ended != 0) & (mode == SAME_STEP)

    @inlined
    def look(lane: Any) -> None:
        load(lane)
        observe(lane)

    @inlined
    def restart(lane: Any) -> None:
        config = lane.config
        for index in range(len(config.redraw_slots)):
            lane.redraw_stream, unit = splitmix(lane.redraw_stream)
            low, high = config.redraw_bounds[index, 0], config.redraw_bounds[index, 1]
            set_param(lane, config.redraw_slots[index], floats(low + (high - low) * unit))
        load(lane)
        clear_state(lane)
        reset(lane)
        save(lane)
        lane.elapsed, lane.ended = 0, 0
        observe(lane)
        if is_stacked:
            stack(lane)
        if has_info:
            _describe_reset_row(lane)

    open_block = block_opener(layout)
    advance_all, look_all = each_lane(advance, _WIDTH), each_lane(look, _WIDTH)
    stack_all, describe_all = each_lane(stack), each_lane(_describe)
    fetch_streams, restart_first = each_first_lane(_fetch_stream), each_first_lane(restart)

    def run_lanes(table: Any, call: Any, start: int, stop: int, phase: int) -> int:
        if phase == CHECK:
            allowed = is_allowed(open_block(table, call, start, phase), stop - start)
            return OK if allowed else BAD_ACTION
        for first in range(start, stop, BLOCK):
            block, count = open_block(table, call, first, phase), min(BLOCK, stop - first)
            if phase == STEP:
                if is_rescaled:
                    _rescale(block, count)
                advance_all(block, count)
                fetch_streams(block, count)
            if phase != RESET_ALL:
                look_all(block, count)
                if is_stacked:
                    stack_all(block, count)
            if phase == STEP and block.config.mode == SAME_STEP:
                keep_finals(block, count)
            restart_first(block, count)
            if has_info:  # noqa: SIM102
                if phase in (RESET, RESET_ALL):
                    describe_all(block, count)
        return OK

    return run_lanes


@inlined
def _fetch_stream(lane: Any) -> None:
    """In a large batch a stream has left the cache since its last reset. Wait for all at once."""
    prefetch(lane.stream, 0)


def _finals_keeper(layout: Layout) -> Any:
    """`keep_finals(block, count)`: copy all that the lanes show, before a reset replaces it."""

    def keeper(shown: Any, final: Any) -> Any:
        @inlined
        def keep(block: Any, count: int) -> None:
            finals = final(block, count)
            copy_items(finals, 0, shown(block, count), 0, len(finals))

        return keep

    pairs = [(part_column("observation", key), part_column("final", key)) for key in layout.keys]
    pairs += [(n, f"final_{n}") for n in ("action_mask", "agent") if layout.find("lane", n)]
    return in_turn([keeper(span(shown), span(final)) for shown, final in pairs])


@inlined
def _describe_reset_row(lane: Any) -> None:
    if lane.config.mode == NEXT_STEP:
        clear_info(lane)
        report(lane)


@inlined
def _describe(lane: Any) -> None:
    load(lane)
    clear_info(lane)
    report(lane)


@inlined
def _rescale(block: Any, count: int) -> None:
    given, action, size = _given(block, count), _action(block, count), len(_given(block, 1))
    for entry in range(size):
        offset, gain = block.config.offset[entry], block.config.gain[entry]
        for row in range(count):
            index = np.uint64(row * size + entry)
            action[index] = (given[index] - offset) / gain


# The checks run to the end rather than stop at a bad action, so that they vectorise.


@inlined
def _is_finite(block: Any, count: int) -> bool:
    given, infinite, missing = _given(block, count), False, False
    for index in range(len(given)):
        infinite |= math.isinf(given[index])
        missing |= math.isnan(given[index])
    return not infinite and (block.config.allows_nan or not missing)


@inlined
def _is_choice(block: Any, count: int) -> bool:
    given, signs = _given(block, count), 0
    lowest = block.config.lowest[0]
    highest = lowest + block.config.choices[0] - 1
    for index in range(len(given)):
        signs |= (given[index] - lowest) | (highest - given[index])
    return signs >= 0


@inlined
def _is_in_range(block: Any, count: int) -> bool:
    given, signs = _given(block, count), 0
    lowest, choices, size = block.config.lowest, block.config.choices, len(_given(block, 1))
    for row in range(count):
        for entry in range(size):
            above = given[np.uint64(row * size + entry)] - lowest[entry]
            signs |= above | (choices[entry] - 1 - above)
    return signs >= 0
