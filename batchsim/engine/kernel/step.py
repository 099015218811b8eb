"""The step, written once for all tasks: checks, rescaling, time limits, stacks and autoreset.

`build` closes these functions over one task's rules. They are compiled with the rules, or else
called as they are.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.lib.random.splitmix import splitmix
from batchsim.compiler.marks import unchecked
from batchsim.engine.kernel.calling import (
    BAD_ACTION,
    BLOCK,
    CHECK,
    FAULT,
    GRANULE,
    OK,
    RESET_ALL,
    STEP,
)
from batchsim.engine.kernel.lane_access import (
    copy_items,
    each_lane,
    is_compiled,
    is_long,
    open_block,
    prefetch,
    run_again,
    save,
    set_param,
    span,
)
from batchsim.engine.kernel.plain.stepping import advance_block
from batchsim.engine.kernel.stacks import stacker
from batchsim.engine.storage.layout import (
    ALWAYS,
    FILLED,
    IDLE_BIT,
    NEXT_STEP,
    PER_CALL,
    PER_LANE,
    SAME_STEP,
    TERMINATED_BIT,
    TRUNCATED_BIT,
    ZEROS,
    Layout,
    part_column,
)

_BLOCK_BYTES = 2**17  # Half of a small second-level cache.
_CHUNK = 48


@unchecked
def build(layout: Layout, floats: Any, reset: Any, step: Any, observe: Any) -> Callable[..., int]:
    """`run_lanes(table, call, start, stop, phase)`, for a task whose parameters are `floats`."""
    is_rescaled, is_stacked = layout.find("config", "gain") is not None, layout.stack > 1
    is_allowed = next(check for name, check in _CHECKS if layout.find("config", name))
    no_reward = np.zeros(layout.agents.count) if layout.agents else 0.0
    stack = stacker(layout)
    infos = _names(layout, "info")
    mirrors = in_chunks([name for name in infos if layout.find("state", name)])
    others = in_chunks([name for name in infos if not layout.find("state", name)])
    states, block_size = in_chunks(_names(layout, "initial_state")), _block_size(layout)
    finals = [(part_column("observation", key), part_column("final", key)) for key in layout.keys]
    finals += [(n, f"final_{n}") for n in ("action_mask", "agent") if layout.find("lane", n)]
    is_sparse = layout.find("lane", "final_rows") is not None

    def advance(lane: Any) -> None:
        # Narrow numbers fit more lanes in a vector.
        mode, elapsed, ended = lane.config.mode, np.int32(lane.elapsed), np.uint8(lane.ended)
        idle, reward = ended != 0, no_reward
        copy_fields(lane.info, lane.initial_info, others)
        if idle:
            ended |= IDLE_BIT
        else:
            reward, terminated, truncated = step(lane)
            save(lane)
            elapsed += 1
            truncated |= elapsed >= np.int32(lane.config.limit)
            ended = np.uint8(terminated) * TERMINATED_BIT | np.uint8(truncated) * TRUNCATED_BIT
        mirror(lane)
        lane.elapsed, lane.ended, lane.reward = elapsed, ended, reward
        lane.terminated, lane.truncated, lane.first = _flags(mode, idle, ended)

    def mirror(lane: Any) -> None:
        copy_fields(lane.info, lane.state, mirrors)

    def redraw(lane: Any) -> None:
        """Draw the `Uniform` parameters of a lane that is about to start an episode."""
        # `reset` needs the stream next, and in a large batch that has left the processor's cache.
        prefetch(lane.stream, 0)
        config = lane.config
        for index in range(len(config.redraw_slots)):
            lane.redraw_stream, unit = splitmix(lane.redraw_stream)
            low, high = config.redraw_bounds[index, 0], config.redraw_bounds[index, 1]
            set_param(lane, config.redraw_slots[index], floats(low + (high - low) * unit))

    def restart(lane: Any) -> None:
        copy_fields(lane.state, lane.initial_state, states)
        reset(lane)
        save(lane)
        lane.elapsed, lane.ended = 0, 0
        if not is_long(observe):
            observe(lane)
            show_start(lane)

    def observe_again(lane: Any) -> None:
        run_again(lane, observe)

    def show_start(lane: Any) -> None:
        if is_stacked:
            stack(lane)
        if infos and lane.config.mode == NEXT_STEP:
            describe(lane)

    def describe(lane: Any) -> None:
        copy_fields(lane.info, lane.initial_info, others)
        mirror(lane)

    def copy_finals(lane: Any, count: int) -> None:
        for shown, final in finals:
            kept = span(lane, final, count)
            copy_items(kept, 0, span(lane, shown, count), 0, len(kept))

    def keep_final(lane: Any) -> None:
        """Where no episode has ended it is zeros, and seldom needs writing."""
        before = lane.final_rows
        if lane.first | (before == ALWAYS):
            copy_finals(lane, 1)
            lane.final_rows = max(before, FILLED)
            return
        for _, final in finals:
            row = span(lane, final, 1)
            if (before == FILLED) | row[:1].any():  # A caller may have scaled it in place.
                row[:] = 0
        lane.final_rows = ZEROS

    def run_block(block: Any, count: int, phase: int) -> bool:
        """Gives whether a rule raised."""
        if phase == STEP:
            if is_rescaled:
                _rescale(block, count)
            if not is_compiled():
                advance_block(block, count, step, mirror if mirrors else None, _flags)
            elif each_lane(block, count, advance):
                return True
        if phase != RESET_ALL:
            if each_lane(block, count, observe):
                return True
            if is_stacked:
                each_lane(block, count, stack)
        if phase == STEP and block.config.mode == SAME_STEP:
            if is_sparse:
                each_lane(block, count, keep_final)
            else:
                copy_finals(block, count)
        each_lane(block, count, redraw, only_first=True)
        if each_lane(block, count, restart, only_first=True):
            return True
        if is_long(observe):  # So that it is compiled only once.
            if each_lane(block, count, observe_again, only_first=True):
                return True
            if is_stacked or infos:
                each_lane(block, count, show_start, only_first=True)
        return bool(infos) and phase != STEP and each_lane(block, count, describe)

    def run_lanes(table: Any, call: Any, start: int, stop: int, phase: int) -> int:
        if phase == CHECK:
            allowed = is_allowed(open_block(layout, table, call, start, phase), stop - start)
            return OK if allowed else BAD_ACTION
        for first in range(start, stop, block_size):
            block = open_block(layout, table, call, first, phase)
            if run_block(block, min(block_size, stop - first), phase):
                return FAULT
        return OK

    return run_lanes


@unchecked
def _flags(mode: int, idle: Any, ended: Any) -> tuple[Any, Any, Any]:
    """(terminated, truncated, first), of one lane or of arrays of them."""
    restarts = idle & (mode == NEXT_STEP)
    return (
        (ended & TERMINATED_BIT != 0) & ~restarts,
        (ended & TRUNCATED_BIT != 0) & ~restarts,
        restarts | (ended != 0) & (mode == SAME_STEP),
    )


def _block_size(layout: Layout) -> int:
    """Fewer lanes where each is large. A size that the kernel reads from the table counts as 1."""
    lane_bytes = sum(
        math.prod(1 if n is None else n for n in column.shape) * np.dtype(column.dtype).itemsize
        for column in layout.columns
        if column.storage in (PER_LANE, PER_CALL)
    )
    return min(max(_BLOCK_BYTES // lane_bytes // GRANULE, 1) * GRANULE, BLOCK)


def _names(layout: Layout, group: str) -> list[str]:
    return [column.name for column in layout.group(group)]


def in_chunks(items: list[Any]) -> list[list[Any]]:
    """For a loop that must be unrolled, however many items it has: only short loops are."""
    return [items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK)]


@unchecked
def copy_fields(target: Any, source: Any, names: list[list[str]]) -> None:
    for chunk in names:
        for name in chunk:
            value = getattr(source, name)
            if isinstance(value, np.ndarray):
                getattr(target, name)[...] = value
            else:
                setattr(target, name, value)


@unchecked
def _rescale(block: Any, count: int) -> None:
    given, action, size = (
        span(block, "given", count),
        span(block, "action", count),
        len(span(block, "given", 1)),
    )
    for entry in range(size):
        offset, gain = block.config.offset[entry], block.config.gain[entry]
        for row in range(count):
            index = row * size + entry
            action[index] = (given[index] - offset) / gain


# The checks run to the end rather than stop at a bad action, so that they vectorise.


@unchecked
def _is_finite(block: Any, count: int) -> bool:
    given, infinite, missing = span(block, "given", count), False, False
    if not is_compiled() and np.isfinite(given).all():
        return True
    for index in range(len(given)):
        infinite |= math.isinf(given[index])
        missing |= math.isnan(given[index])
    return not infinite and (block.config.allows_nan or not missing)


@unchecked
def _is_choice(block: Any, count: int) -> bool:
    given, signs = span(block, "given", count), 0
    lowest = block.config.lowest[0]
    highest = lowest + block.config.choices[0] - 1
    if not is_compiled():
        return bool(lowest <= given.min() and given.max() <= highest)
    for index in range(len(given)):
        signs |= (given[index] - lowest) | (highest - given[index])
    return signs >= 0


@unchecked
def _is_in_range(block: Any, count: int) -> bool:
    given, is_bad = span(block, "given", count), False
    lowest, highest, size = block.config.lowest, block.config.highest, len(span(block, "given", 1))
    for row in range(count):
        for entry in range(size):
            value = given[row * size + entry]
            is_bad |= (value < lowest[entry]) | (value > highest[entry])
    return not is_bad


@unchecked
def _is_mixed_in_range(block: Any, count: int) -> bool:
    """For floats, some of which stand for integers."""
    given, config, is_bad = span(block, "given", count), block.config, False
    size = len(span(block, "given", 1))
    for row in range(count):
        for entry in range(size):
            value = given[row * size + entry]
            if config.is_whole[entry]:
                is_bad |= value != np.floor(value)
            elif not config.allows_nan:
                is_bad |= math.isnan(value)
    return not is_bad and _is_in_range(block, count)


# The first whose setting the env has is the check for its actions.
_CHECKS = (
    ("choices", _is_choice),
    ("is_whole", _is_mixed_in_range),
    ("highest", _is_in_range),
    ("allows_nan", _is_finite),
)
