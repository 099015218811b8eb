"""The kernel's `advance` for a whole block: Python runs only the rule, and NumPy does the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.engine.kernel.lane_access import call_in_lanes, save, span
from batchsim.engine.storage.layout import IDLE_BIT, TERMINATED_BIT, TRUNCATED_BIT


def advance_block(
    block: Any,
    count: int,
    step: Callable[[Any], tuple[Any, bool, bool]],
    mirror: Callable[[Any], None] | None,
    flags_of: Callable[..., tuple[Any, Any, Any]],
) -> None:
    """`mirror(lane)` copies the fields of State that Info has too, if there are any."""
    call, start = block.place_.call, block.place_.lane
    own = slice(start, start + count)
    elapsed, ended = span(block, "elapsed", count), span(block, "ended", count)
    idle, outcomes = ended != 0, []
    (live,) = np.nonzero(~idle)
    for column in call.layout.group("info"):
        call[column.key][own] = call[f"initial_{column.key}"][own]

    def advance(lane: Any) -> None:
        outcomes.append(step(lane))
        save(lane)

    call_in_lanes(call, (live + start).tolist(), advance)
    if mirror:
        call_in_lanes(call, range(start, start + count), mirror)

    ended |= IDLE_BIT  # Those that have stepped are written again.
    rewards = call["lane.reward"][own]
    rewards[...] = 0
    if outcomes:
        rewards[live], terminated, truncated = zip(*outcomes, strict=True)
        elapsed[live] = counts = elapsed[live] + 1
        is_cut = np.array(truncated) | (counts >= np.int32(block.config.limit))
        ended[live] = np.array(terminated) * TERMINATED_BIT | is_cut * TRUNCATED_BIT
    flags = flags_of(block.config.mode, idle, ended)
    for name, values in zip(("terminated", "truncated", "first"), flags, strict=True):
        call[f"lane.{name}"][own] = values
