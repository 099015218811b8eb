"""A slippery maze, as in docs/tasks.md. Run this file to check it and train on it."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim

MAZE = [
    "...#..",
    ".#.#..",
    ".#....",
    ".####.",
    "......",
    "..#...",
]
SIZE, GOAL = len(MAZE), (0, 5)
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


def is_free(walls, row, column):
    return 0 <= row < SIZE and 0 <= column < SIZE and not walls[row, column]


class GridWorld(batchsim.Task):
    observation_space = Box(0, 1, (SIZE * SIZE,))
    action_space = Discrete(4)
    max_episode_steps = 60
    render_fps = 5

    class State:
        row: int = SIZE - 1
        column: int

    class Params:
        slip: float = 0.1

    class Tables:
        walls = np.array([[cell == "#" for cell in row] for row in MAZE])

    class Info:
        bumped: bool

    def reset(state, rng):
        state.column = rng.integers(2)

    def step(state, params, tables, rng, action, info):
        if rng.random() < params.slip:
            action = rng.integers(4)
        down, right = MOVES[action]
        if is_free(tables.walls, state.row + down, state.column + right):
            state.row += down
            state.column += right
        else:
            info.bumped = True
        return -1.0, (state.row, state.column) == GOAL

    def observe(state, out):
        out[state.row * SIZE + state.column] = 1

    def render(state, tables):
        cells = np.where(tables.walls[..., None], (60, 60, 70), (240, 240, 235))
        cells[GOAL] = (0, 160, 110)
        cells[state.row, state.column] = (230, 160, 0)
        return cells.repeat(32, 0).repeat(32, 1).astype(np.uint8)


if __name__ == "__main__":
    batchsim.check_task(GridWorld)
    run = batchsim.train_ppo(GridWorld, seed=0, target_return=-12, total_steps=500_000)
    print(f"mean return {run.eval_return:.1f} after {run.steps:,} steps")
