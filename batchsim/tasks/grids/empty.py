"""MiniGrid-Empty: walk to the far corner of a bare room."""

from functools import partialmethod
from typing import Any

import numpy as np

from batchsim.engine.task import Rng
from batchsim.support.checks import integer
from batchsim.tasks.grids.minigrid import GOAL, MiniGrid, checked_place, checked_size, place_agent


class Empty(MiniGrid):
    """Walk to the far corner of a room.

    agent_start_pos: (x, y), or None for a random place and direction.
    """

    name = "MiniGrid-Empty-8x8-v0"

    class Params:
        see_through_walls: bool = True

    class Tables:
        start = np.zeros(2, int)

    def __init__(
        self,
        size: int = 8,
        agent_start_pos: tuple[int, int] | None = (1, 1),
        agent_start_dir: int = 0,
        max_steps: int | None = None,
        agent_view_size: int = 7,
    ) -> None:
        size = checked_size(size, 4)
        super().__init__(size, 4 * size**2 if max_steps is None else max_steps, agent_view_size)
        self.state.grid[-2, -2] = GOAL
        self.state.direction = integer("agent_start_dir", agent_start_dir, 0, 3)
        self.tables.start = checked_place("agent_start_pos", agent_start_pos, size)

    @staticmethod
    def reset(state: Any, tables: Tables, rng: Rng) -> None:
        if tables.start.any():
            state.x, state.y = tables.start
        else:
            place_agent(state, rng, len(state.grid))


class Empty5x5(Empty):
    name = "MiniGrid-Empty-5x5-v0"
    __init__ = partialmethod(Empty.__init__, size=5)


class Empty6x6(Empty):
    name = "MiniGrid-Empty-6x6-v0"
    __init__ = partialmethod(Empty.__init__, size=6)


class Empty16x16(Empty):
    name = "MiniGrid-Empty-16x16-v0"
    __init__ = partialmethod(Empty.__init__, size=16)


class EmptyRandom5x5(Empty):
    name = "MiniGrid-Empty-Random-5x5-v0"
    __init__ = partialmethod(Empty.__init__, size=5, agent_start_pos=None)


class EmptyRandom6x6(Empty):
    name = "MiniGrid-Empty-Random-6x6-v0"
    __init__ = partialmethod(Empty.__init__, size=6, agent_start_pos=None)
