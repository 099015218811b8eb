"""ConnectFour-v3: two players drop discs into columns, and four in a line win."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from batchsim.engine.task import Agents, Task
from batchsim.tasks.games import pictures
from batchsim.tasks.ranges import check_range

ROWS, COLUMNS = 6, 7
# A player's discs are the bits of a number. Each column has a byte, from the bottom up, whose spare
# bits keep a line from running on into the next. These are the cells' bits, top row first.
CELLS = 1 << 8 * np.arange(COLUMNS) + np.arange(ROWS)[::-1, None]
COLUMN, FULL = 2**ROWS - 1, CELLS.sum()
LINES = (1, 7, 8, 9)  # How many bits apart neighbours are: in a column, a row and the diagonals.


def has_four(discs: int) -> bool:
    fours = 0
    for apart in LINES:
        pairs = discs & discs >> apart
        fours |= pairs & pairs >> 2 * apart
    return fours != 0


class ConnectFour(Task):
    """Get four discs in a line before the other player does.

    The winner gets 1 and the loser -1. A move into a full column costs the mover alone 1, and ends
    the game with both flags set.
    """

    name = "ConnectFour-v3"
    agents = Agents(2, take_turns=True)
    observation_space = Box(0, 1, (ROWS, COLUMNS, 2), np.int8)
    action_space = Discrete(COLUMNS)
    render_fps = 2
    # Without a large entropy bonus, self-play learns a few lines of play and is lost outside them.
    ppo_preset: Mapping[str, Any] = {
        "total_steps": 4_000_000,
        "network": "mlp",
        "num_envs": 256,
        "epochs": 2,
        "minibatch_size": 512,
        "learning_rate": 2e-3,
        "decay_steps": 1_000_000,
        "gamma": 0.95,
        "lam": 0.8,
        "entropy_coef": 0.4,
    }

    class State:
        discs = np.zeros(2, np.int64)  # Each player's.
        player: int

    @staticmethod
    def reset() -> None:
        pass

    @staticmethod
    def step(state: State, action: int) -> tuple[np.ndarray, bool, bool]:
        mover = np.arange(2) == state.player
        # Adding 1 to a column carries up to its first free cell.
        cell = (state.discs.sum() + (1 << 8 * action)) & COLUMN << 8 * action
        if not cell:
            state.player = 0  # PettingZoo then turns to the first player.
            return np.where(mover, -1.0, 0.0), True, True
        state.discs[state.player] |= cell
        has_won = has_four(state.discs[state.player])
        state.player = 1 - state.player
        if has_won:
            return np.where(mover, 1.0, -1.0), True, False
        return np.zeros(2), state.discs.sum() == FULL, False

    @staticmethod
    def observe(state: State, agent: int) -> np.ndarray:
        own, other = state.discs[agent], state.discs[1 - agent]
        return np.stack([CELLS & own != 0, CELLS & other != 0], axis=-1)

    @staticmethod
    def action_mask(state: State, agent: int) -> np.ndarray:
        return (CELLS[0] & state.discs.sum() == 0) & (agent == state.player)

    @staticmethod
    def next_agent(state: State) -> int:
        return state.player

    def render(self, state: Any) -> np.ndarray:
        return pictures.connect_four(self.observe(state, 0))

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_range(values, 0, 1, "player")
        first, second = values["discs"].T
        both = first | second
        if np.any(first & second | both & ~FULL | both >> 1 & FULL & ~both):
            raise ValueError("discs must be on the board, one to a cell, none above an empty cell")
