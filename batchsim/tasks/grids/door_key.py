"""MiniGrid-DoorKey: fetch the key, unlock the door, and walk to the goal behind it."""

from functools import partialmethod
from typing import Any

from batchsim.engine.task import Rng
from batchsim.tasks.grids.minigrid import (
    GOAL,
    KEY,
    LOCKED_DOOR,
    WALL,
    MiniGrid,
    checked_size,
    free_cell,
    place_agent,
)


class DoorKey(MiniGrid):
    """Unlock a door to reach the goal."""

    name = "MiniGrid-DoorKey-8x8-v0"
    ppo_preset = {**MiniGrid.ppo_preset, "total_steps": 8_000_000}

    def __init__(
        self, size: int = 8, max_steps: int | None = None, agent_view_size: int = 7
    ) -> None:
        size = checked_size(size, 5)
        super().__init__(size, 10 * size**2 if max_steps is None else max_steps, agent_view_size)
        self.state.grid[-2, -2] = GOAL

    @staticmethod
    def reset(state: Any, rng: Rng) -> None:
        size = len(state.grid)
        wall = rng.integers(2, size - 2)
        state.grid[wall] = WALL
        place_agent(state, rng, wall)
        state.grid[wall, rng.integers(1, size - 2)] = LOCKED_DOOR
        state.grid[free_cell(state, rng, wall, (state.x, state.y))] = KEY


class DoorKey5x5(DoorKey):
    name = "MiniGrid-DoorKey-5x5-v0"
    ppo_preset = {
        "total_steps": 300_000,
        "network": "mlp",
        "num_envs": 32,
        "epochs": 3,
        "minibatch_size": 128,
        "hidden": (32, 32),
        "decay_steps": 200_000,
        "gamma": 0.95,
        "entropy_coef": 0.05,
        "eval_episodes": 256,
    }
    __init__ = partialmethod(DoorKey.__init__, size=5)


class DoorKey6x6(DoorKey):
    name = "MiniGrid-DoorKey-6x6-v0"
    __init__ = partialmethod(DoorKey.__init__, size=6)


class DoorKey16x16(DoorKey):
    name = "MiniGrid-DoorKey-16x16-v0"
    __init__ = partialmethod(DoorKey.__init__, size=16)
