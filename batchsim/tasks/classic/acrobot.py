"""Acrobot-v1: swing the tip of two hanging links above the bar, with a motor at their joint."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from batchsim.engine.task import Rng, Task
from batchsim.tasks.classic import pictures
from batchsim.tasks.classic.common import SMALL_PRESET, check_positive, check_start, clip, wrapped

MAX_SPEED_1 = 4 * math.pi
MAX_SPEED_2 = 9 * math.pi
_BOUNDS = np.array([1.0, 1.0, 1.0, 1.0, MAX_SPEED_1, MAX_SPEED_2], np.float32)

Point = tuple[float, float, float, float]  # Both angles, then both speeds; or their rates.


def rates(point: Point, torque: float, params: Any) -> Point:
    """The equations of motion in Sutton and Barto's book."""
    theta1, theta2, speed1, speed2 = point
    m1, m2, l1 = params.link_mass_1, params.link_mass_2, params.link_length_1
    c1, c2, moi, g = params.link_com_pos_1, params.link_com_pos_2, params.link_moi, params.gravity
    sin2, cos2 = math.sin(theta2), math.cos(theta2)
    whole = m1 * (c1 * c1) + m2 * (l1 * l1 + c2 * c2 + 2.0 * l1 * c2 * cos2) + moi + moi
    shared = m2 * (c2 * c2 + l1 * c2 * cos2) + moi
    coupling = m2 * l1 * c2
    pull2 = m2 * c2 * g * math.cos(theta1 + theta2 - math.pi / 2.0)
    # With exact=True, math.pow rounds as Gymnasium's squares do. Otherwise it is a product.
    whirl = -coupling * math.pow(speed2, 2.0) * sin2 - 2.0 * coupling * speed2 * speed1 * sin2
    pull1 = whirl + (m1 * c1 + m2 * l1) * g * math.cos(theta1 - math.pi / 2.0) + pull2
    turning = torque + shared / whole * pull1 - coupling * math.pow(speed1, 2.0) * sin2 - pull2
    acceleration2 = turning / (m2 * (c2 * c2) + moi - math.pow(shared, 2.0) / whole)
    return speed1, speed2, -(shared * acceleration2 + pull1) / whole, acceleration2


def moved(point: Point, rate: Point, time: float) -> Point:
    return (
        point[0] + time * rate[0],
        point[1] + time * rate[1],
        point[2] + time * rate[2],
        point[3] + time * rate[3],
    )


class Acrobot(Task):
    """Swing two links up over a bar."""

    name = "Acrobot-v1"
    observation_space = Box(-_BOUNDS, _BOUNDS)
    action_space = Discrete(3)
    max_episode_steps = 500
    render_fps = 15
    render = pictures.acrobot
    ppo_preset = SMALL_PRESET | {"total_steps": 500_000, "entropy_coef": 0.0}

    class State:
        theta1: float  # From hanging straight down.
        theta2: float  # From the line of the first link.
        theta1_dot: float
        theta2_dot: float

    class Params:
        gravity: float = 9.8
        link_length_1: float = 1.0
        link_mass_1: float = 1.0
        link_mass_2: float = 1.0
        link_com_pos_1: float = 0.5
        link_com_pos_2: float = 0.5
        link_moi: float = 1.0
        dt: float = 0.2

    class Options:
        low: float = -0.1
        high: float = 0.1

    @staticmethod
    def reset(state: Any, rng: Rng, options: Options) -> None:
        # Gymnasium rounds the start, and only the start, to float32.
        state.theta1 = np.float32(rng.uniform(options.low, options.high))
        state.theta2 = np.float32(rng.uniform(options.low, options.high))
        state.theta1_dot = np.float32(rng.uniform(options.low, options.high))
        state.theta2_dot = np.float32(rng.uniform(options.low, options.high))

    @staticmethod
    def step(state: State, params: Params, action: int) -> tuple[float, bool]:
        torque = -1.0 if action == 0 else 0.0 if action == 1 else 1.0
        # One Runge-Kutta step.
        start, dt = (state.theta1, state.theta2, state.theta1_dot, state.theta2_dot), params.dt
        k1 = rates(start, torque, params)
        k2 = rates(moved(start, k1, dt / 2.0), torque, params)
        k3 = rates(moved(start, k2, dt / 2.0), torque, params)
        k4 = rates(moved(start, k3, dt), torque, params)
        end = moved(start, moved(moved(moved(k1, k2, 2.0), k3, 2.0), k4, 1.0), dt / 6.0)

        state.theta1, state.theta2 = wrapped(end[0]), wrapped(end[1])
        state.theta1_dot = clip(end[2], -MAX_SPEED_1, MAX_SPEED_1)
        state.theta2_dot = clip(end[3], -MAX_SPEED_2, MAX_SPEED_2)
        is_up = -math.cos(state.theta1) - math.cos(state.theta2 + state.theta1) > 1.0
        return 0.0 if is_up else -1.0, is_up

    @staticmethod
    def observe(state: State) -> tuple[float, ...]:
        return (
            math.cos(state.theta1),
            math.sin(state.theta1),
            math.cos(state.theta2),
            math.sin(state.theta2),
            state.theta1_dot,
            state.theta2_dot,
        )

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_positive(values, "link_length_1", "link_mass_1", "link_mass_2", "link_moi", "dt")

    def validate_options(self, options: Mapping[str, Any]) -> None:
        check_start(options)
