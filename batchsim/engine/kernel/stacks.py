"""Frame stacks. Each part of an observation has a ring of frames, and each agent a ring of its own.

With turns, a frame goes only into the ring of the agent that it was made for.
"""

from typing import Any

from batchsim.compiler.marks import unchecked
from batchsim.engine.kernel.calling import STEP
from batchsim.engine.kernel.lane_access import copy_items, prefetch, span
from batchsim.engine.storage.layout import IDLE_BIT, Layout, part_column

_A_PAGE_ON = 1024  # In float32 items. The processor's own prefetching stops at the end of a page.


@unchecked
def stacker(layout: Layout) -> Any:
    """`stack(lane)`: put the lane's frame on top of its ring, and show the ring oldest first.

    A step pushes the frame. Any other look replaces the newest, which a change of state outdates.
    """
    takes_turns, depth = layout.takes_turns, layout.stack
    parts = [_part_stacker(layout, key) for key in layout.keys]

    def stack(lane: Any) -> None:
        agent = 0
        if takes_turns:
            agent = lane.agent
            if lane.elapsed == 0:
                lane.newest[:] = -1
        newest = span(lane, "newest", 1)
        slot = newest[agent]
        is_first = (lane.elapsed == 0) | (slot < 0)
        if is_first:
            slot = 0
        elif lane.phase == STEP and not lane.ended & IDLE_BIT:
            slot = _wrapped(slot + 1, depth)
        newest[agent] = slot
        for stack_part in parts:
            stack_part(lane, agent, slot, is_first)

    return stack


@unchecked
def _wrapped(slot: int, depth: int) -> int:
    """Without a branch, which would be guessed wrongly: lanes are at different slots."""
    return slot - (depth & (depth - 1 - slot) >> 63)


@unchecked
def _part_stacker(layout: Layout, key: str | None) -> Any:
    names = [part_column(name, key) for name in ("frame", "ring", "observation")]
    depth, together = layout.stack, layout.together

    def stack_part(lane: Any, first_agent: int, newest: int, is_first: bool) -> None:
        frame, ring, observation = [span(lane, name, 1) for name in names]
        size = len(frame) // together
        prefetch(ring, _A_PAGE_ON)
        prefetch(observation, _A_PAGE_ON)
        for row in range(together):
            start = (first_agent + row) * depth
            if is_first:
                for age in range(1, depth):
                    copy_items(ring, (start + age) * size, frame, row * size, size)
            copy_items(ring, (start + newest) * size, frame, row * size, size)
            for age in range(depth):
                slot = _wrapped(newest + 1 + age, depth)
                copy_items(
                    observation, (row * depth + age) * size, ring, (start + slot) * size, size
                )

    return stack_part
