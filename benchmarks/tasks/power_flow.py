"""Holding the voltages of a small grid, solved by Newton's method. Its twin is twins/power_flow.c.

Bus 0 is the substation. The others have loads that drift, and inverters that the action sets.
"""

import numpy as np
from gymnasium.spaces import Box

import batchsim

BUSES, LOADS = 4, 3
LINES = [(0, 1, 0.02, 0.06), (1, 2, 0.04, 0.10), (2, 3, 0.03, 0.09), (0, 3, 0.06, 0.18)]
USUAL_LOAD = np.array([0.6, 0.4, 0.5])

ADMITTANCE = np.zeros((BUSES, BUSES), complex)
for a, b, resistance, reactance in LINES:
    ADMITTANCE[[a, b], [a, b]] += 1 / complex(resistance, reactance)
    ADMITTANCE[[a, b], [b, a]] -= 1 / complex(resistance, reactance)
G, B = ADMITTANCE.real.copy(), ADMITTANCE.imag.copy()


def flows(size, angle):
    """The active and the reactive power that each bus sends to each."""
    between = angle[:, None] - angle
    cos, sin, sizes = np.cos(between), np.sin(between), np.outer(size, size)
    return sizes * (G * cos + B * sin), sizes * (G * sin - B * cos)


def solve(size, angle, wanted):
    """Updates the voltages in place. Gives the power lost in the lines, or None."""
    for _ in range(10):
        active, reactive = flows(size, angle)
        p, q = active.sum(axis=1), reactive.sum(axis=1)
        error = wanted - np.concatenate([p[1:], q[1:]])
        if np.abs(error).max() < 1e-9:
            return p.sum()
        jacobian = np.block(
            [
                [(reactive - np.diag(q))[1:, 1:], (active + np.diag(p))[1:, 1:]],
                [(np.diag(p) - active)[1:, 1:], (reactive + np.diag(q))[1:, 1:]],
            ]
        )
        change = np.linalg.solve(jacobian, error)
        angle[1:] += change[:LOADS]
        size[1:] *= 1 + change[LOADS:]
    return None


class PowerFlow(batchsim.Task):
    observation_space = Box(-np.inf, np.inf, (3 * LOADS,))
    action_space = Box(-1, 1, (LOADS,))
    max_episode_steps = 96

    class State:
        size = np.ones(BUSES)
        angle = np.zeros(BUSES)
        load = np.zeros(LOADS)

    def reset(state, rng):
        state.load = USUAL_LOAD * (0.5 + rng.random(LOADS))

    def step(state, action, rng):
        state.load += 0.1 * (USUAL_LOAD - state.load) + 0.2 * (rng.random(LOADS) - 0.5)
        support = 0.5 * np.clip(action, -1, 1)
        wanted = np.concatenate([-state.load, support - 0.4 * state.load])
        lost = solve(state.size, state.angle, wanted)
        if lost is None:
            return -100.0, True
        return -lost - 10 * np.abs(state.size - 1).max(), False

    def observe(state):
        return np.concatenate([state.size[1:], state.angle[1:], state.load])
