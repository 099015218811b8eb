"""Minesweeper. The mines are laid at the first click, which is always safe."""

import itertools

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim

ROWS, COLUMNS, MINES = 6, 7, 5
AROUND = [step for step in itertools.product((-1, 0, 1), repeat=2) if step != (0, 0)]
REWARDS = {"win": 1.0, "lose": -1.0, "progress": 0.1, "wasted": -0.3}


def neighbours(row, column):
    return [
        (row + down, column + right)
        for down, right in AROUND
        if 0 <= row + down < ROWS and 0 <= column + right < COLUMNS
    ]


def lay_mines(state, rng, safe):
    cells = np.delete(np.arange(ROWS * COLUMNS), safe)
    state.mines.flat[rng.choice(cells, size=MINES, replace=False)] = True
    for row, column in np.argwhere(state.mines):
        state.counts[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] += 1


def reveal(state, start):
    stack = [start]
    while stack:
        cell = stack.pop()
        if state.revealed[cell]:
            continue
        state.revealed[cell] = True
        if state.counts[cell] == 0:
            stack.extend(other for other in neighbours(*cell) if not state.revealed[other])


class Minesweeper(batchsim.Task):
    observation_space = Box(-1, 9, (ROWS, COLUMNS), dtype=np.int8)
    action_space = Discrete(ROWS * COLUMNS)
    max_episode_steps = 60

    class State:
        mines = np.zeros((ROWS, COLUMNS), dtype=bool)
        revealed = np.zeros((ROWS, COLUMNS), dtype=bool)
        counts = np.zeros((ROWS, COLUMNS), dtype=np.int8)

    def action_mask(state):
        return ~state.revealed.flatten()

    def reset(state):
        state.revealed[:] = False

    def step(state, action, rng):
        cell = divmod(action, COLUMNS)
        if not state.mines.any():
            lay_mines(state, rng, action)
        if state.revealed[cell]:
            return REWARDS["wasted"], False
        if state.mines[cell]:
            return REWARDS["lose"], True
        reveal(state, cell)
        won = np.count_nonzero(~state.revealed) == MINES
        return REWARDS["win" if won else "progress"], won

    def observe(state):
        return np.where(state.revealed, state.counts, -1)
