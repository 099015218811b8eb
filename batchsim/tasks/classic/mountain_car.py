"""MountainCar-v0: rock an underpowered car out of a valley."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from batchsim.engine.task import Rng, Task
from batchsim.tasks.classic import pictures
from batchsim.tasks.classic.common import SMALL_PRESET, check_start, clip

LEFT_WALL, RIGHT_WALL = -1.2, 0.6
MAX_SPEED = 0.07


class MountainCar(Task):
    """Drive out of a valley: push left, coast, or push right."""

    name = "MountainCar-v0"
    observation_space = Box(
        np.array([LEFT_WALL, -MAX_SPEED], np.float32), np.array([RIGHT_WALL, MAX_SPEED], np.float32)
    )
    action_space = Discrete(3)
    max_episode_steps = 200
    render = pictures.mountain_car
    # Fresh noise at each step cancels out, and the car never leaves the valley.
    ppo_preset = SMALL_PRESET | {"noise_steps": 16}

    class State:
        position: float
        velocity: float

    class Params:
        force: float = 0.001
        gravity: float = 0.0025
        goal_position: float = 0.5
        goal_velocity: float = 0.0

    class Options:
        low: float = -0.6
        high: float = -0.4

    @staticmethod
    def reset(state: State, rng: Rng, options: Options) -> None:
        state.position = rng.uniform(options.low, options.high)

    @staticmethod
    def step(state: State, params: Params, action: int) -> tuple[float, bool]:
        push = -params.force if action == 0 else 0.0 if action == 1 else params.force
        velocity = state.velocity + (push - math.cos(3.0 * state.position) * params.gravity)
        state.velocity = clip(velocity, -MAX_SPEED, MAX_SPEED)
        state.position = clip(state.position + state.velocity, LEFT_WALL, RIGHT_WALL)
        if state.position == LEFT_WALL and state.velocity < 0.0:
            state.velocity = 0.0
        arrived = state.position >= params.goal_position and state.velocity >= params.goal_velocity
        return -1.0, arrived

    @staticmethod
    def observe(state: State) -> tuple[float, ...]:
        return state.position, state.velocity

    def validate_options(self, options: Mapping[str, Any]) -> None:
        check_start(options)
