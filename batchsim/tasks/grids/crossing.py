"""MiniGrid-LavaCrossing and -SimpleCrossing: cross rivers of lava or wall at their gaps."""

from functools import partialmethod
from typing import Any

import numpy as np

from batchsim.engine.task import Rng
from batchsim.support.checks import choice, integer
from batchsim.tasks.grids.minigrid import FLOOR, GOAL, LAVA, WALL, MiniGrid, checked_size

OBSTACLES = {"lava": LAVA, "wall": WALL}


class Crossing(MiniGrid):
    """Find the gaps in rivers of lava.

    num_crossings: how many rivers there are.
    obstacle_type: "lava" or "wall".
    """

    name = "MiniGrid-LavaCrossingS9N1-v0"

    class Tables:
        rivers: int
        obstacle: np.uint8

    def __init__(
        self,
        size: int = 9,
        num_crossings: int = 1,
        obstacle_type: str = "lava",
        max_steps: int | None = None,
        agent_view_size: int = 7,
    ) -> None:
        size = checked_size(size, 5)
        if size % 2 == 0:
            raise ValueError(f"size must be odd, not {size}")
        super().__init__(size, 4 * size**2 if max_steps is None else max_steps, agent_view_size)
        self.state.grid[-2, -2] = GOAL
        self.tables.rivers = min(integer("num_crossings", num_crossings, 0), size - 3)
        self.tables.obstacle = OBSTACLES[choice("obstacle_type", obstacle_type, OBSTACLES)]

    @staticmethod
    def reset(state: Any, tables: Tables, rng: Rng) -> None:
        # A river may run along any even column or row.
        size = len(state.grid)
        places = (size - 3) // 2
        is_river = np.zeros(2 * places, np.bool_)
        is_river[rng.permutation(2 * places)[: tables.rivers]] = True
        columns = [2 * i + 2 for i in range(places) if is_river[i]]
        rows = [2 * i + 2 for i in range(places) if is_river[places + i]]
        for x in columns:
            state.grid[x, 1:-1] = tables.obstacle
        for y in rows:
            state.grid[1:-1, y] = tables.obstacle

        # Open one way from room to room, rightwards and downwards.
        xs, ys, i, j = [0, *columns, size - 1], [0, *rows, size - 1], 0, 0
        for river in rng.permutation(tables.rivers):
            if river < len(columns):
                i += 1
                state.grid[xs[i], rng.integers(ys[j] + 1, ys[j + 1])] = FLOOR
            else:
                j += 1
                state.grid[rng.integers(xs[i] + 1, xs[i + 1]), ys[j]] = FLOOR


class LavaS9N2(Crossing):
    name = "MiniGrid-LavaCrossingS9N2-v0"
    __init__ = partialmethod(Crossing.__init__, num_crossings=2)


class LavaS9N3(Crossing):
    name = "MiniGrid-LavaCrossingS9N3-v0"
    __init__ = partialmethod(Crossing.__init__, num_crossings=3)


class LavaS11N5(Crossing):
    name = "MiniGrid-LavaCrossingS11N5-v0"
    __init__ = partialmethod(Crossing.__init__, size=11, num_crossings=5)


class Simple(Crossing):
    """Find the gaps in walls."""

    name = "MiniGrid-SimpleCrossingS9N1-v0"
    __init__ = partialmethod(Crossing.__init__, obstacle_type="wall")


class SimpleS9N2(Simple):
    name = "MiniGrid-SimpleCrossingS9N2-v0"
    __init__ = partialmethod(Simple.__init__, num_crossings=2)


class SimpleS9N3(Simple):
    name = "MiniGrid-SimpleCrossingS9N3-v0"
    __init__ = partialmethod(Simple.__init__, num_crossings=3)


class SimpleS11N5(Simple):
    name = "MiniGrid-SimpleCrossingS11N5-v0"
    __init__ = partialmethod(Simple.__init__, size=11, num_crossings=5)
