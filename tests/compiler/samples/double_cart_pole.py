"""Two poles, one on top of the other, balanced on a cart. The equations are in matrix form."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

import batchsim


@dataclass(frozen=True)
class Pole:
    mass: float
    length: float

    @property
    def inertia(self):
        return self.mass * self.length**2


LOWER, UPPER = Pole(mass=0.5, length=0.6), Pole(mass=0.3, length=0.5)
GRAVITY, SUBSTEPS, TRACK = 9.81, 4, 2.4
WEIGHTS = np.diag([0.1, 1.0, 1.0])


def accelerations(q, dq, force, cart_mass, friction):
    _, a, b = q
    first = (LOWER.mass + UPPER.mass) * LOWER.length
    second = UPPER.mass * UPPER.length
    both = second * LOWER.length

    M = np.diag([cart_mass + LOWER.mass + UPPER.mass, first * LOWER.length, UPPER.inertia])
    M[0, 1:] = M[1:, 0] = [first * np.cos(a), second * np.cos(b)]
    M[1, 2] = M[2, 1] = both * np.cos(a - b)

    C = np.zeros((3, 3))
    C[0, 1:] = -np.array([first, second]) * np.sin(q[1:]) * dq[1:]
    C[1, 2] = both * np.sin(a - b) * dq[2]
    C[2, 1] = -both * np.sin(a - b) * dq[1]

    g = -GRAVITY * np.array([0, first * np.sin(a), second * np.sin(b)])
    return np.linalg.solve(M, np.eye(3)[0] * force - C.dot(dq) - g - friction * dq)


def tip(q):
    lengths = [pole.length for pole in (LOWER, UPPER)]
    return q[0] + np.dot(lengths, np.sin(q[1:])), np.dot(lengths, np.cos(q[1:]))


class DoubleCartPole(batchsim.Task):
    observation_space = Box(-np.inf, np.inf, (8,))
    action_space = Box(-1, 1, (1,))
    max_episode_steps = 200

    class State:
        q = np.zeros(3)
        dq = np.zeros(3)

    class Params:
        cart_mass: float = 1.5
        max_force: float = 20.0
        dt: float = 0.02
        friction = np.array([0.1, 0.002, 0.002])

    def reset(state, rng):
        state.q, state.dq = rng.uniform(-0.05, 0.05, size=(2, 3))

    def step(state, params, action):
        force = params.max_force * float(np.clip(action[0], -1, 1))
        h = params.dt / SUBSTEPS
        for _ in range(SUBSTEPS):
            ddq = accelerations(state.q, state.dq, force, params.cart_mass, params.friction)
            state.dq += h * ddq
            state.q += h * state.dq
        x, height = tip(state.q)
        cost = state.q.T @ WEIGHTS @ state.q + 1e-3 * np.square(state.dq).sum() + 0.01 * x**2
        return 1 - cost, bool(height < 0.7 or abs(state.q[0]) > TRACK)

    def observe(state):
        angles = state.q[1:]
        parts = [state.q[0], np.sin(angles), np.cos(angles), np.clip(state.dq, -10, 10)]
        return np.hstack(parts).astype(np.float32)
