"""FrozenLake-v1: cross slippery ice to the goal, and fall into no hole."""

from collections.abc import Mapping, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.spaces import Discrete

from batchsim.engine.task import Rng, Task
from batchsim.support.checks import choice, integer, real
from batchsim.tasks.grids import pictures, toy_text
from batchsim.tasks.ranges import check_range

# S is a start, F frozen, H a hole and G a goal.
MAPS = {
    "4x4": "SFFF FHFH FFFH HFFG",
    "8x8": "SFFFFFFF FFFFFFFF FFFHFFFF FFFFFHFF FFFHFFFF FHHFFFHF FHFFHFHF FFFHFFFG",
}
MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # Left, down, right, up.


class FrozenLake(Task):
    """Cross slippery ice without falling in.

    desc: the map's rows, instead of `map_name`, which is "4x4", "8x8" or None for a random map.
    map_seed: the seed of that random map.
    reward_schedule: for reaching a goal, a hole and any other cell.
    """

    name = "FrozenLake-v1"
    action_space = Discrete(4)
    max_episode_steps = 100
    render_fps = 4
    render = pictures.frozen_lake
    # Luck decides much, so batches are large; the safe way is slow, so the horizon is long.
    ppo_preset: Mapping[str, Any] = {
        "total_steps": 1_000_000,
        "num_envs": 256,
        "epochs": 2,
        "minibatch_size": 1024,
        "hidden": (32, 32),
        "decay_steps": 1_000_000,
        "gamma": 0.997,
        "lam": 0.9,
        "entropy_coef": 0.03,
    }

    class State:
        cell: np.int32  # Row by row.

    class Params:
        is_slippery: bool = True
        success_rate: float = 1 / 3

    class Tables:
        starts = np.zeros(1, np.int32)
        start_shares = np.zeros(0)
        ends = np.zeros(0, bool)
        # By cell and direction.
        reached = np.zeros((0, 4), np.int32)
        rewards = np.zeros((0, 4))

    class Info:
        prob: float = 1.0

    def __init__(
        self,
        desc: Sequence[str] | np.ndarray | None = None,
        map_name: str | None = "4x4",
        reward_schedule: Sequence[float] = (1, 0, 0),
        map_seed: int = 0,
    ) -> None:
        if desc is None and map_name is None:
            desc = generate_random_map(seed=integer("map_seed", map_seed, 0))
        elif desc is None:
            desc = MAPS[choice("map_name", map_name, MAPS)].split()
        if np.shape(reward_schedule) != (3,):
            raise ValueError("reward_schedule must be three numbers: for a goal, a hole and ice")
        goal, hole, ice = (real("reward_schedule", reward) for reward in reward_schedule)
        self.map = _letters(desc)
        letters, cells = self.map.ravel(), np.arange(self.map.size)[:, None]
        moved = np.add(np.unravel_index(cells, self.map.shape), MOVES.T[:, None])
        reached = np.ravel_multi_index(tuple(moved), self.map.shape, mode="clip")
        pays = np.select([letters == "G", letters == "H"], [goal, hole], ice)

        self.observation_space = Discrete(self.map.size)
        tables = self.tables
        tables.starts = np.flatnonzero(letters == "S").astype(np.int32)
        tables.start_shares = toy_text.equal_shares(len(tables.starts))
        tables.ends = np.isin(letters, ["G", "H"])
        tables.reached = np.where(tables.ends[:, None], cells, reached).astype(np.int32)
        tables.rewards = np.where(tables.ends[:, None], 0.0, pays[reached])

    @staticmethod
    def reset(state: State, tables: Tables, rng: Rng) -> None:
        state.cell = tables.starts[toy_text.draw(rng, tables.start_shares)]

    @staticmethod
    def step(
        state: State, params: Params, tables: Tables, rng: Rng, action: int, info: Info
    ) -> tuple[float, bool]:
        draw = rng.random()  # Gymnasium draws on firm ice too.
        if params.is_slippery:
            sideways = (1 - params.success_rate) / 2
            turn = toy_text.one_of_three(draw, sideways, params.success_rate) - 1
            info.prob = sideways if turn else params.success_rate
            action = (action + turn) % 4
        reward = tables.rewards[state.cell, action]
        state.cell = tables.reached[state.cell, action]
        return reward, tables.ends[state.cell]

    @staticmethod
    def observe(state: State) -> np.int32:
        return state.cell

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_range(values, 0, 1, "success_rate")
        check_range(values, 0, self.map.size - 1, "cell")


class FrozenLake8x8(FrozenLake):
    """Cross a larger lake."""

    name = "FrozenLake8x8-v1"
    max_episode_steps = 200
    ppo_preset = {**FrozenLake.ppo_preset, "total_steps": 2_000_000}
    __init__ = partialmethod(FrozenLake.__init__, map_name="8x8")


def _letters(desc: Sequence[str] | np.ndarray) -> np.ndarray:
    wanted = "desc must be rows of equal length, made of S, F, H and G, with at least one S"
    try:
        letters = np.asarray(desc, dtype="c").astype(str)
    except (TypeError, ValueError):
        raise ValueError(wanted) from None
    if letters.ndim != 2 or "S" not in letters or not np.isin(letters, list("SFHG")).all():
        raise ValueError(wanted)
    return letters
