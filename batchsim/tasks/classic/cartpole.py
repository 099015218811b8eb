"""CartPole-v1: push a cart left or right to keep its pole upright."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from batchsim.engine.task import Rng, Task
from batchsim.tasks.classic import pictures
from batchsim.tasks.classic.common import check_positive, check_start

TRACK = 2.4
TILT = 12 * 2 * math.pi / 360
_BOUNDS = np.array([2 * TRACK, np.inf, 2 * TILT, np.inf], np.float32)


class CartPole(Task):
    """Balance a pole on a cart."""

    name = "CartPole-v1"
    observation_space = Box(-_BOUNDS, _BOUNDS)
    action_space = Discrete(2)
    max_episode_steps = 500
    render_fps = 50
    render = pictures.cartpole
    ppo_preset = {
        "total_steps": 200_000,
        "num_envs": 32,
        "minibatch_size": 64,
        "hidden": (8, 8),
        "learning_rate": 8e-3,
        "decay_steps": 25_000,
        "lam": 0.96,
        "clip_range": 0.3,
        "value_coef": 0.4,
        "entropy_coef": 0.0,
        "max_grad_norm": 0.25,
    }

    class State:
        x: float
        x_dot: float
        theta: float
        theta_dot: float

    class Params:
        gravity: float = 9.8
        masscart: float = 1.0
        masspole: float = 0.1
        length: float = 0.5  # Half of the pole.
        force_mag: float = 10.0
        tau: float = 0.02  # Seconds a step.
        sutton_barto_reward: bool = False

    class Options:
        low: float = -0.05
        high: float = 0.05

    @staticmethod
    def reset(state: State, rng: Rng, options: Options) -> None:
        state.x = rng.uniform(options.low, options.high)
        state.x_dot = rng.uniform(options.low, options.high)
        state.theta = rng.uniform(options.low, options.high)
        state.theta_dot = rng.uniform(options.low, options.high)

    @staticmethod
    def step(state: State, params: Params, action: int) -> tuple[float, bool]:
        # The order of operations is Gymnasium's, so that exact=True agrees with it to the bit.
        mass, moment = params.masspole + params.masscart, params.masspole * params.length
        # NumPy's numbers, as there, so no divisor is tested: `validate` keeps them all above zero.
        sin, cos = np.sin(state.theta), np.cos(state.theta)
        force = params.force_mag if action == 1 else -params.force_mag
        shove = (force + moment * (state.theta_dot * state.theta_dot) * sin) / mass
        inertia = params.length * (4.0 / 3.0 - params.masspole * (cos * cos) / mass)
        theta_acc = (params.gravity * sin - cos * shove) / inertia
        x_acc = shove - moment * theta_acc * cos / mass

        state.x += params.tau * state.x_dot
        state.x_dot += params.tau * x_acc
        state.theta += params.tau * state.theta_dot
        state.theta_dot += params.tau * theta_acc
        fallen = abs(state.x) > TRACK or abs(state.theta) > TILT
        if params.sutton_barto_reward:
            return -1.0 if fallen else 0.0, fallen
        return 1.0, fallen

    @staticmethod
    def observe(state: State) -> tuple[float, ...]:
        return state.x, state.x_dot, state.theta, state.theta_dot

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_positive(values, "masscart", "masspole", "length", "tau")

    def validate_options(self, options: Mapping[str, Any]) -> None:
        check_start(options)
