"""An arcade game with lists of entities and an image. Its twin is twins/invaders.c."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim

SIZE, ALIENS, MOST_SHOTS, MOST_BOMBS = 10, 12, 3, 6
MOVES = {1: -1, 2: 1}
FIRE = 3
CANNON, ALIEN, SHOT, BOMB = range(4)


def move_shots(state, action):
    shots = [(x, y - 1) for x, y in state.shots[: state.n_shots] if y > 0]
    if action == FIRE and len(shots) < MOST_SHOTS:
        shots.append((state.x, SIZE - 2))
    kills, state.n_shots = 0, 0
    for shot in shots:
        for index, (x, y) in enumerate(state.aliens):
            if state.alive[index] and (x, y) == shot:
                state.alive[index] = False
                kills += 1
                break
        else:
            state.shots[state.n_shots] = shot
            state.n_shots += 1
    return kills


def march(state):
    columns = state.aliens[state.alive, 0] + state.heading
    if columns.min() < 0 or columns.max() >= SIZE:
        state.heading = -state.heading
        state.aliens[:, 1] += 1
    else:
        state.aliens[:, 0] += state.heading


def move_bombs(state, rng):
    """Gives whether one has hit the cannon."""
    bombs = [(x, y + 1) for x, y in state.bombs[: state.n_bombs] if y < SIZE - 1]
    if rng.random() < 0.3 and len(bombs) < MOST_BOMBS:
        living = np.flatnonzero(state.alive)
        x, y = state.aliens[living[int(rng.random() * len(living))]]
        bombs.append((x, y))
    state.n_bombs = len(bombs)
    for index, bomb in enumerate(bombs):
        state.bombs[index] = bomb
    return (state.x, SIZE - 1) in bombs


class Invaders(batchsim.Task):
    observation_space = Box(0, 1, (SIZE, SIZE, 4), bool)
    action_space = Discrete(4)
    max_episode_steps = 500

    class State:
        x: int = SIZE // 2
        aliens = np.array([(2 + n % 6, n // 6) for n in range(ALIENS)])
        alive = np.ones(ALIENS, bool)
        heading: int = 1
        shots = np.zeros((MOST_SHOTS, 2), int)
        n_shots: int
        bombs = np.zeros((MOST_BOMBS, 2), int)
        n_bombs: int
        timer: int

    def reset(state):
        pass

    def step(state, action, rng):
        state.x = min(max(state.x + MOVES.get(action, 0), 0), SIZE - 1)
        kills = move_shots(state, action)
        if not state.alive.any():
            return kills, True
        state.timer += 1
        if state.timer >= 2 + state.alive.sum() // 4:
            state.timer = 0
            march(state)
        is_hit = move_bombs(state, rng)
        return kills, is_hit or (state.aliens[state.alive, 1] >= SIZE - 1).any()

    def observe(state, out):
        out[SIZE - 1, state.x, CANNON] = True
        for x, y in state.aliens[state.alive]:
            out[y, x, ALIEN] = True
        for x, y in state.shots[: state.n_shots]:
            out[y, x, SHOT] = True
        for x, y in state.bombs[: state.n_bombs]:
            out[y, x, BOMB] = True
