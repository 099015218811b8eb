"""A radar can look at one of three drifting targets at a time. A Kalman filter tracks each."""

from dataclasses import dataclass, field

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim

TARGETS = 3


@dataclass
class Sensor:
    dt: float = 0.5
    detection: float = 0.9
    noise: np.ndarray = field(default_factory=lambda: np.array([0.3, 0.02]))


SENSOR = Sensor()


def motion_model(dt, intensity):
    eye, zero = np.eye(2), np.zeros((2, 2))
    F = np.block([[eye, dt * eye], [zero, eye]])
    gain = np.array([dt**2 / 2, dt])
    return F, intensity * np.kron(np.outer(gain, gain), eye) + 1e-6 * np.eye(4)


def measure(x):
    return np.array([np.hypot(x[0], x[1]), np.arctan2(x[1], x[0])])


def jacobian(f, x, eps=1e-3):
    columns = [(f(x + eps * e) - f(x - eps * e)) / (2 * eps) for e in np.eye(len(x))]
    return np.array(columns).T


def correct(mean, P, z):
    H = jacobian(measure, mean)
    S = H @ P @ H.T + np.diag(SENSOR.noise**2)
    K = np.linalg.solve(S, H @ P).T
    P = (np.eye(4) - K @ H) @ P
    return mean + K @ (z - measure(mean)), (P + P.T) / 2


class Radar(batchsim.Task):
    observation_space = Box(-np.inf, np.inf, (TARGETS, 6))
    action_space = Discrete(TARGETS)
    max_episode_steps = 30

    class State:
        truth = np.zeros((TARGETS, 4))
        mean = np.zeros((TARGETS, 4))
        covariance = np.tile(np.eye(4), (TARGETS, 1, 1))
        unseen = np.zeros(TARGETS, dtype=np.int32)

    class Params:
        intensity = np.linspace(0.01, 0.1, TARGETS)

    def reset(state, rng):
        state.truth[:, :2] = rng.uniform([40, -10], [60, 10], size=(TARGETS, 2))
        state.truth[:, 2:] = rng.normal(0, 0.3, (TARGETS, 2))
        state.mean = state.truth + rng.normal(size=state.truth.shape)

    def step(state, params, action, rng):
        for i, intensity in enumerate(params.intensity):
            F, Q = motion_model(SENSOR.dt, intensity)
            state.truth[i] = F @ state.truth[i] + np.linalg.cholesky(Q) @ rng.standard_normal(4)
            state.mean[i] = F @ state.mean[i]
            state.covariance[i] = F @ state.covariance[i] @ F.T + Q

        state.unseen += 1
        if rng.binomial(1, SENSOR.detection):
            z = rng.normal(measure(state.truth[action]), SENSOR.noise)
            mean, P = correct(state.mean[action], state.covariance[action], z)
            state.mean[action], state.covariance[action] = mean, P
            state.unseen[action] = 0

        doubt = [np.trace(P[:2, :2]) for P in state.covariance]
        return -np.log1p(max(doubt)), state.unseen.max() > 12

    def observe(state):
        variances = np.diagonal(state.covariance, axis1=1, axis2=2)
        return np.c_[state.mean / 50, np.log(variances).mean(axis=1), state.unseen]
