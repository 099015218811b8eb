"""A planar arm of four links reaches for a target among round obstacles."""

import math
from collections import namedtuple
from functools import reduce

import numpy as np
from gymnasium.spaces import Box

import batchsim

Circle = namedtuple("Circle", "centre radius")

LINKS = (0.4, 0.3, 0.2, 0.1)
LIMITS = np.deg2rad([180, 140, 140, 120])
OBSTACLES = [Circle((0.1, 0.6), 0.15), Circle((0.3, -0.55), 0.1)]


def transform(angle, length):
    c, s = math.cos(angle), math.sin(angle)
    return np.array([[c, -s, length * c], [s, c, length * s], [0, 0, 1]])


def end_pose(angles):
    return reduce(np.matmul, map(transform, angles, LINKS))


def joints(angles):
    headings = np.cumsum(angles)
    links = np.stack([np.cos(headings), np.sin(headings)], axis=1) * np.array(LINKS)[:, None]
    return np.vstack([np.zeros(2), links.cumsum(axis=0)])


def clearance(points):
    def gap(start, end, circle):
        along = end - start
        share = np.clip((circle.centre - start) @ along / (along @ along), 0, 1)
        return math.dist(start + share * along, circle.centre) - circle.radius

    segments = list(zip(points[:-1], points[1:], strict=True))  # noqa: RUF007
    return min(gap(*segment, circle) for segment in segments for circle in OBSTACLES)


def wrap(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


class Arm(batchsim.Task):
    observation_space = Box(-np.inf, np.inf, (12,))
    action_space = Box(-1, 1, (2,))  # The velocity wanted of the hand.
    max_episode_steps = 50

    class State:
        angles = np.zeros(4)
        target = np.zeros(2)

    class Params:
        damping: float = 0.05
        dt: float = 0.1

    def reset(state, rng):
        state.angles = rng.normal(scale=0.2, size=4)
        while True:
            state.target = rng.uniform(-0.9, 0.9, size=2)
            inside = [np.linalg.norm(state.target - centre) < size for centre, size in OBSTACLES]
            if np.linalg.norm(state.target) < 0.9 and not any(inside):
                break

    def step(state, params, action):
        points = joints(state.angles)
        jacobian = ((points[-1] - points[:-1])[:, ::-1] * [-1, 1]).T
        gram = jacobian @ jacobian.T
        rates = jacobian.T @ np.linalg.inv(gram + params.damping * np.identity(2)) @ action
        state.angles = (state.angles + params.dt * np.tanh(rates)).clip(-LIMITS, LIMITS)

        points = joints(state.angles)
        if clearance(points) < 0:
            return -5.0, True
        distance = np.linalg.norm(points[-1] - state.target)
        return 0.1 * np.sqrt(abs(np.linalg.det(gram))) - distance, distance < 0.05

    def observe(state):
        pose = end_pose(state.angles)
        dx, dy = error = state.target - pose[:2, 2]
        bearing = wrap(np.arctan2(dy, dx) - np.arctan2(pose[1, 0], pose[0, 0]))
        return np.r_[np.cos(state.angles), np.sin(state.angles), error, math.hypot(dx, dy), bearing]
