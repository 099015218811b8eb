"""Dynamics written with small arrays: six rotors hold a rigid body at the origin."""

import numpy as np
from gymnasium.spaces import Box

import batchsim

DOWN = np.array([0.0, 0.0, -9.81])
BEARINGS = np.arange(6) * np.pi / 3
# From the rotors' thrusts to the torques about the body's axes.
MIXER = np.array([0.2 * np.sin(BEARINGS), -0.2 * np.cos(BEARINGS), 0.015 * (-1) ** np.arange(6)])


def rotated(attitude, vector):
    """By a unit quaternion whose real part is last."""
    axis = attitude[:3]
    twice = 2 * np.cross(axis, vector)
    return vector + attitude[3] * twice + np.cross(axis, twice)


def derivative(body, thrusts, params):
    velocity, attitude, spin = body[3:6], body[6:10], body[10:]
    lift = rotated(attitude, np.array([0.0, 0.0, np.sum(thrusts)]))
    acceleration = DOWN + (lift - params.drag * velocity) / params.mass
    turning = np.append(attitude[3] * spin + np.cross(attitude[:3], spin), -attitude[:3] @ spin) / 2
    torque = MIXER @ thrusts - np.cross(spin, params.inertia @ spin)
    return np.hstack([velocity, acceleration, turning, np.linalg.solve(params.inertia, torque)])


def runge_kutta(slope_at, start, dt):
    slopes = [slope_at(start)]
    for share in (0.5, 0.5, 1.0):
        slopes.append(slope_at(start + share * dt * slopes[-1]))
    return start + dt * np.array([1, 2, 2, 1]) @ np.stack(slopes) / 6


class Hexacopter(batchsim.Task):
    observation_space = Box(-np.inf, np.inf, (13,))
    action_space = Box(-1, 1, (6,))
    max_episode_steps = 300

    class State:
        body = np.eye(13)[9]  # Position, velocity, attitude and spin.

    class Params:
        mass: float = 1.5
        drag: float = 0.15
        dt: float = 0.02
        inertia = np.array([[0.03, 0.001, 0.0], [0.001, 0.03, 0.0], [0.0, 0.0, 0.05]])

    def reset(state, rng):
        state.body[:6] = rng.uniform(-0.5, 0.5, size=6)

    def step(state, params, action):
        thrusts = params.mass * 9.81 / 6 * (1 + 0.4 * np.clip(action, -1, 1))
        body = runge_kutta(lambda at: derivative(at, thrusts, params), state.body, params.dt)
        body[6:10] = body[6:10] / np.linalg.norm(body[6:10])
        state.body = body
        offset = np.linalg.norm(body[:3])
        return np.exp(-offset) - 0.02 * np.mean(action * action), offset > 4

    def observe(state):
        return state.body
