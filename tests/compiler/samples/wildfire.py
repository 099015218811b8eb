"""A helicopter douses a forest fire that spreads with the wind."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim

SIZE, VIEW = 12, 2
EMPTY, TREE, FIRE, ASH = 0, 1, 2, 3
MOVES = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}
STEPS = np.array(list(MOVES.values()))
DOUSE = len(MOVES)


def shifted(grid, down, right):
    padded = np.pad(grid, 1)
    return padded[1 - down : 1 - down + SIZE, 1 - right : 1 - right + SIZE]


class Wildfire(batchsim.Task):
    observation_space = Box(0, 1, (4, 2 * VIEW + 1, 2 * VIEW + 1))
    action_space = Discrete(len(MOVES) + 1)
    max_episode_steps = 40

    class State:
        forest = np.zeros((SIZE, SIZE), dtype=np.uint8)
        position = np.array([SIZE // 2, SIZE // 2])
        wind = np.zeros(2)
        water: int = 6

    class Params:
        density: float = 0.75
        ignition: float = 0.2

    class Info:
        nearest_fire: float

    def reset(state, params, rng):
        state.forest[rng.random((SIZE, SIZE)) < params.density] = TREE
        rows, columns = np.where(state.forest == TREE)
        lit = rng.choice(len(rows), 2, replace=False)
        state.forest[rows[lit], columns[lit]] = FIRE
        heading = rng.uniform(0, 2 * np.pi)
        state.wind = rng.beta(2, 2) * np.array([np.cos(heading), np.sin(heading)])

    def step(state, params, action, rng, info):
        forest = state.forest
        if action != DOUSE:
            state.position = np.clip(state.position + STEPS[action], 0, SIZE - 1)
        elif state.water > 0:
            state.water -= 1
            rows, columns = np.indices(forest.shape)
            wet = abs(rows - state.position[0]) + abs(columns - state.position[1]) <= 2
            forest[wet & (forest == FIRE)] = ASH

        burning = forest == FIRE
        heat = sum(shifted(burning, *way) * (1 + state.wind @ way) for way in MOVES.values())
        chance = 1 - np.exp(-params.ignition * heat)
        caught = (forest == TREE) & (rng.random(forest.shape) < chance)
        forest[burning] = np.where(rng.random(burning.sum()) < 0.3, ASH, FIRE)
        forest[caught] = FIRE

        fires = np.argwhere(forest == FIRE)
        if len(fires) == 0:
            return np.isin(forest, [TREE]).mean(), True
        info.nearest_fire = np.abs(fires - state.position).sum(axis=1).min()
        return -0.1 * caught.sum(), False

    def observe(state):
        row, column = state.position
        padded = np.pad(state.forest, VIEW, constant_values=EMPTY)
        window = padded[row : row + 2 * VIEW + 1, column : column + 2 * VIEW + 1]
        return np.eye(4, dtype=np.float32)[window].transpose(2, 0, 1)
