"""Dynamics written with small arrays: a chain of three pendulums is swung up by its joints."""

import numpy as np
from gymnasium.spaces import Box

import batchsim

LINKS = 3
BELOW = np.triu(np.ones((LINKS, LINKS)))  # Link i carries mass j.


def accelerations(angles, rates, torques, params):
    load = BELOW @ params.masses
    carried = np.minimum(load[:, None], load)
    coupling = carried * np.outer(params.lengths, params.lengths)
    between = angles[:, None] - angles[None, :]
    weight = 9.81 * load * params.lengths * np.sin(angles)
    forces = torques - weight - (coupling * np.sin(between)) @ rates**2 - params.damping * rates
    return np.linalg.solve(coupling * np.cos(between), forces)


class Chain(batchsim.Task):
    observation_space = Box(-np.inf, np.inf, (3 * LINKS,))
    action_space = Box(-1, 1, (LINKS,))
    max_episode_steps = 200

    class State:
        angles = np.zeros(LINKS)
        rates = np.zeros(LINKS)

    class Params:
        masses = np.array([1.0, 0.7, 0.4])
        lengths = np.array([0.5, 0.4, 0.3])
        damping: float = 0.05
        dt: float = 0.01

    def reset(state, rng):
        state.angles = rng.normal(0, 0.2, LINKS)

    def step(state, params, action):
        for _ in range(2):
            state.rates += params.dt * accelerations(state.angles, state.rates, action, params)
            state.angles += params.dt * state.rates
        height = -params.lengths @ np.cos(state.angles)
        return height - 0.01 * np.sum(state.rates**2), False

    def observe(state):
        return np.concatenate([np.cos(state.angles), np.sin(state.angles), state.rates])
