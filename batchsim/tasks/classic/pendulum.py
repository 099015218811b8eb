"""Pendulum-v1: swing a pendulum up with a weak motor, and hold it there."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from batchsim.engine.task import Rng, Task
from batchsim.tasks.classic import pictures
from batchsim.tasks.classic.common import check_positive, check_start, clip, wrapped

MAX_SPEED = 8.0
MAX_TORQUE = 2.0
_BOUNDS = np.array([1.0, 1.0, MAX_SPEED], np.float32)


class Pendulum(Task):
    """Swing a pendulum up and hold it."""

    name = "Pendulum-v1"
    observation_space = Box(-_BOUNDS, _BOUNDS)
    action_space = Box(-MAX_TORQUE, MAX_TORQUE, (1,))
    max_episode_steps = 200
    render = pictures.pendulum
    # Wide, lasting noise swings the pole up; the entropy bonus keeps it from shrinking too soon.
    ppo_preset = {
        "total_steps": 500_000,
        "num_envs": 96,
        "epochs": 3,
        "minibatch_size": 128,
        "hidden": (24, 24),
        "learning_rate": 8e-3,
        "decay_steps": 30_000,
        "gamma": 0.97,
        "lam": 0.9,
        "value_coef": 0.3,
        "entropy_coef": 0.1,
        "max_grad_norm": 0.4,
        "action_noise": 1.5,
        "noise_steps": 10,
    }

    class State:
        theta: float  # From upright. It is never wrapped.
        theta_dot: float

    class Params:
        g: float = 10.0
        m: float = 1.0
        l: float = 1.0  # noqa: E741 (Gymnasium's name for the length.)
        dt: float = 0.05

    class Options:
        x_init: float = math.pi
        y_init: float = 1.0

    @staticmethod
    def reset(state: State, rng: Rng, options: Options) -> None:
        state.theta = rng.uniform(-options.x_init, options.x_init)
        state.theta_dot = rng.uniform(-options.y_init, options.y_init)

    @staticmethod
    def step(state: State, params: Params, action: np.ndarray) -> tuple[float, bool]:
        real = type(action[0])  # In Gymnasium, products with a float32 torque are float32.
        torque = clip(action[0], real(-MAX_TORQUE), real(MAX_TORQUE))
        angle, speed = wrapped(state.theta), state.theta_dot
        cost = angle * angle + 0.1 * (speed * speed) + real(0.001) * (torque * torque)
        fall = 3.0 * params.g / (2.0 * params.l) * np.sin(state.theta)
        drive = real(3.0 / (params.m * (params.l * params.l))) * torque
        state.theta_dot = clip(speed + (fall + drive) * params.dt, -MAX_SPEED, MAX_SPEED)
        state.theta += state.theta_dot * params.dt
        return -cost, False

    @staticmethod
    def observe(state: State) -> tuple[float, ...]:
        return np.cos(state.theta), np.sin(state.theta), state.theta_dot

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_positive(values, "m", "l", "dt")

    def validate_options(self, options: Mapping[str, Any]) -> None:
        check_start(options)
        for name, half_width in options.items():
            if half_width < 0:
                raise ValueError(f"the reset option {name} must not be negative: {half_width}")
