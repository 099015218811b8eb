"""ConnectFour-v3: two players drop discs into columns, and four in a line win."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from batchsim.engine.task import Agents, Task
from batchsim.rendering import games
from batchsim.tasks.ranges import check_range

ROWS, COLUMNS = 6, 7
# A bit for each cell. One is left out after each row, so that no line wraps round the edge.
BITS = 1 << np.arange(ROWS * 8, dtype=np.int64).reshape(ROWS, 8)[:, :COLUMNS]
LINES = (1, 7, 8, 9)  # How many bits apart neighbours are: in a row, a column and the diagonals.


def has_four(discs: np.ndarray) -> bool:
    bits, fours = (BITS * discs).sum(), 0
    for apart in LINES:
        pairs = bits & bits >> apart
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
    render = games.connect_four
    # Without a large entropy bonus, self-play learns a few lines of play and is lost outside them.
    ppo_preset: Mapping[str, Any] = {
        "total_steps": 4_000_000,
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
        board = np.zeros((ROWS, COLUMNS), np.int8)  # Top row first. Player p's discs are p + 1.
        player: int

    @staticmethod
    def reset() -> None:
        pass

    @staticmethod
    def step(state: State, action: int) -> tuple[np.ndarray, bool, bool]:
        mover = np.arange(2) == state.player
        free = np.count_nonzero(state.board[:, action] == 0)
        if free == 0:
            state.player = 0  # PettingZoo then turns to the first player.
            return np.where(mover, -1.0, 0.0), True, True
        disc = np.int8(state.player + 1)
        state.board[free - 1, action] = disc
        state.player = 1 - state.player
        if has_four(state.board == disc):
            return np.where(mover, 1.0, -1.0), True, False
        return np.zeros(2), bool(state.board[0].all()), False

    @staticmethod
    def observe(state: State, agent: int) -> np.ndarray:
        """The agent's own discs, then the other's."""
        own, other = np.int8(1 + agent), np.int8(2 - agent)
        return np.stack([state.board == own, state.board == other], axis=-1)

    @staticmethod
    def action_mask(state: State, agent: int) -> np.ndarray:
        return (state.board[0] == 0) & (agent == state.player)

    @staticmethod
    def next_agent(state: State) -> int:
        return state.player

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_range(values, 0, 2, "board")
        check_range(values, 0, 1, "player")
        if np.any((values["board"][:, :-1] != 0) & (values["board"][:, 1:] == 0)):
            raise ValueError("board has a disc above an empty cell; its first row is the top")
