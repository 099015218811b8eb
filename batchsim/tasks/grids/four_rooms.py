"""MiniGrid-FourRooms: find the goal in one of four rooms that gaps connect."""

from typing import Any

import numpy as np

from batchsim.engine.task import Rng
from batchsim.tasks.grids.minigrid import (
    FLOOR,
    GOAL,
    WALL,
    MiniGrid,
    checked_place,
    free_cell,
    place_agent,
)

SIZE, MIDDLE = 19, 9


class FourRooms(MiniGrid):
    """Find the goal in four rooms.

    agent_pos, goal_pos: (x, y), or None for a random place.
    """

    name = "MiniGrid-FourRooms-v0"

    class Tables:
        start = np.zeros(2, int)
        goal = np.zeros(2, int)

    def __init__(
        self,
        agent_pos: tuple[int, int] | None = None,
        goal_pos: tuple[int, int] | None = None,
        max_steps: int = 100,
        agent_view_size: int = 7,
    ) -> None:
        super().__init__(SIZE, max_steps, agent_view_size)
        self.state.grid[MIDDLE] = self.state.grid[:, MIDDLE] = WALL
        self.tables.start = checked_place("agent_pos", agent_pos, SIZE)
        self.tables.goal = checked_place("goal_pos", goal_pos, SIZE)

    @staticmethod
    def reset(state: Any, tables: Tables, rng: Rng) -> None:
        state.grid[MIDDLE, rng.integers(1, MIDDLE)] = FLOOR
        state.grid[rng.integers(1, MIDDLE), MIDDLE] = FLOOR
        state.grid[rng.integers(MIDDLE + 1, SIZE - 1), MIDDLE] = FLOOR
        state.grid[MIDDLE, rng.integers(MIDDLE + 1, SIZE - 1)] = FLOOR
        if tables.start.any():
            state.x, state.y = tables.start
            state.grid[state.x, state.y] = FLOOR
            state.direction = rng.integers(4)
        else:
            place_agent(state, rng, SIZE)
        if tables.goal.any():
            state.grid[tuple(tables.goal)] = GOAL
        else:
            state.grid[free_cell(state, rng, SIZE, (state.x, state.y))] = GOAL
