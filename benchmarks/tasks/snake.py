"""Snake on an image, twice: as it comes to mind, and tuned by hand. Both play the same games."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim

SIDE, FIRST_LENGTH = 10, 3
COMPASS = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]])


def drop_apple(state, rng):
    empty = np.argwhere(state.lifetime == 0)
    state.apple = empty[rng.choice(len(empty))]


class Snake(batchsim.Task):
    observation_space = Box(0, 1, (SIDE, SIDE, 3), np.uint8)
    action_space = Discrete(4)
    max_episode_steps = 500

    class State:
        lifetime = np.zeros((SIDE, SIDE), np.int32)  # How many more moves a cell stays taken.
        mouth = np.zeros(2, int)
        apple = np.zeros(2, int)
        size: int = FIRST_LENGTH
        facing: int = 1

    def reset(state, rng):
        state.mouth = rng.integers(2, SIDE - 2, 2)
        state.lifetime[tuple(state.mouth)] = FIRST_LENGTH
        drop_apple(state, rng)

    def step(state, action, rng):
        state.facing = state.facing if abs(action - state.facing) == 2 else action
        ahead = state.mouth + COMPASS[state.facing]
        if not np.all((ahead >= 0) & (ahead < SIDE)) or state.lifetime[tuple(ahead)] > 1:
            return -1.0, True
        fed = np.all(ahead == state.apple)
        state.size += int(fed)
        if not fed:
            state.lifetime = np.maximum(state.lifetime - 1, 0)
        state.mouth, state.lifetime[tuple(ahead)] = ahead, state.size
        is_full = state.size == SIDE**2
        if fed and not is_full:
            drop_apple(state, rng)
        return float(fed), is_full

    def observe(state):
        image = np.zeros((SIDE, SIDE, 3), np.uint8)
        image[:, :, 0] = state.lifetime != 0
        for channel, (row, column) in enumerate([state.mouth, state.apple], 1):
            image[row, column, channel] = 1
        return image


RING = 128


def cell_back(state, moves):
    """Where the mouth was this many moves ago."""
    return int(state.trail[(state.moves - moves) & (RING - 1)])


def drop_apple_by_rank(state, rng):
    taken = min(state.moves + 1, state.size)
    rank = rng.choice(SIDE * SIDE - taken)
    cell, previous = rank, -1
    while cell != previous:
        cell, previous = rank, cell
        for moves in range(taken):
            cell += cell_back(state, moves) <= previous
    state.apple = cell


class TunedSnake(Snake):
    """The body is a ring of cells, so a step's work follows its length and not the board's size."""

    check_bounds = False

    class State:
        trail = np.zeros(RING, np.uint8)
        moves: int
        row: int
        column: int
        apple: int
        size: int = FIRST_LENGTH
        facing: int = 1

    def reset(state, rng):
        state.row = rng.integers(2, SIDE - 2)
        state.column = rng.integers(2, SIDE - 2)
        state.trail[0] = state.row * SIDE + state.column
        drop_apple_by_rank(state, rng)

    def step(state, action, rng):
        state.facing = state.facing if action ^ state.facing == 2 else action
        row = state.row + (state.facing == 2) - (state.facing == 0)
        column = state.column + (state.facing == 1) - (state.facing == 3)
        if not (0 <= row < SIDE and 0 <= column < SIDE):
            return -1.0, True
        cell = row * SIDE + column
        for moves in range(3, min(state.moves + 1, state.size - 1)):  # No nearer one is in reach.
            if cell_back(state, moves) == cell:
                return -1.0, True
        state.row, state.column, state.moves = row, column, state.moves + 1
        state.trail[state.moves & (RING - 1)] = cell
        if cell != state.apple:
            return 0.0, False
        state.size += 1
        if state.size == SIDE * SIDE:
            return 1.0, True
        drop_apple_by_rank(state, rng)
        return 1.0, False

    def observe(state, out):
        flat = out.reshape(-1)
        flat[:] = 0
        for moves in range(min(state.moves + 1, state.size)):
            flat[3 * cell_back(state, moves)] = 1
        flat[3 * (state.row * SIDE + state.column) + 1] = 1
        flat[3 * state.apple + 2] = 1
