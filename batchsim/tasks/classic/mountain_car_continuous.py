"""MountainCarContinuous-v0: the mountain car with a throttle, which costs fuel.

Gymnasium keeps this state in float64 after a reset and in float32 after any step, and NumPy's
promotion rules then decide the precision of each operation. The car's swing amplifies the
difference, so `step` rounds wherever Gymnasium does.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from batchsim.engine.task import Rng, Task
from batchsim.tasks.classic import pictures
from batchsim.tasks.classic.common import SMALL_PRESET, check_start, clip
from batchsim.tasks.classic.mountain_car import LEFT_WALL, MAX_SPEED, RIGHT_WALL, MountainCar


def rounded(value: Any, narrow: bool) -> Any:
    """`value`, to float32 precision if `narrow`."""
    return type(value)(np.float32(value)) if narrow else value


class MountainCarContinuous(Task):
    """Drive out of a valley with a throttle, on little fuel."""

    name = "MountainCarContinuous-v0"
    observation_space = MountainCar.observation_space
    action_space = Box(-1.0, 1.0, (1,))
    max_episode_steps = 999
    render = pictures.mountain_car
    ppo_preset = SMALL_PRESET | {
        "total_steps": 500_000,
        "noise_steps": 16,
        "entropy_coef": 0.05,
        "action_noise": 2.0,
        "gamma": 0.997,
        "lam": 0.98,
    }

    class State:
        position: float
        velocity: float
        _stepped: bool

    class Params:
        power: float = 0.0015
        gravity: float = 0.0025
        goal_position: float = 0.45
        goal_velocity: float = 0.0

    class Options:
        low: float = -0.6
        high: float = -0.4

    @staticmethod
    def reset(state: State, rng: Rng, options: Options) -> None:
        state.position = rng.uniform(options.low, options.high)

    @staticmethod
    def step(state: State, params: Params, action: np.ndarray) -> tuple[float, bool]:
        throttle = type(state.position)(action[0])
        # In Gymnasium a clipped throttle is a Python float, which leaves float32 values float32.
        clipped = abs(throttle) > 1.0
        single = action.itemsize == 4 and not clipped
        push = rounded(clip(throttle, -1.0, 1.0) * rounded(params.power, single), single)
        hill = params.gravity * math.cos(rounded(3.0 * state.position, state._stepped))
        push = rounded(push - rounded(hill, single), single)

        narrow = state._stepped and (single or clipped)
        velocity = rounded(state.velocity + rounded(push, narrow), narrow)
        narrow = narrow or (state._stepped and abs(velocity) > MAX_SPEED)
        velocity = clip(velocity, -rounded(MAX_SPEED, narrow), rounded(MAX_SPEED, narrow))
        left, right = rounded(LEFT_WALL, narrow), rounded(RIGHT_WALL, narrow)
        position = clip(rounded(state.position + velocity, narrow), left, right)
        if position == left and velocity < 0.0:
            velocity = 0.0
        is_there = position >= rounded(params.goal_position, narrow)
        arrived = is_there and velocity >= rounded(params.goal_velocity, narrow)

        state.position, state.velocity = rounded(position, True), rounded(velocity, True)
        state._stepped = True
        return (100.0 if arrived else 0.0) - throttle * throttle * 0.1, arrived

    @staticmethod
    def observe(state: State) -> tuple[float, ...]:
        return state.position, state.velocity

    def validate_options(self, options: Mapping[str, Any]) -> None:
        check_start(options)
