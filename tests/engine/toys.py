"""Two small tasks whose right results are easy to work out."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim


class Clock(batchsim.Task):
    """Pays 1 a step for `length` steps. It shows 1, 2, 3, …; then 100, 101, …; then 200, …"""

    observation_space = Box(0, np.inf, (1,))
    action_space = Discrete(2, start=-1)
    kept = ("episodes",)

    class State:
        episodes: int
        ticks: int

    class Params:
        length: int = 3
        broken: bool = False

    class Info:
        ticks: int

    def reset(state):
        state.episodes += 1

    def step(state, params):
        if params.broken:
            raise ArithmeticError("the spring broke")
        state.ticks += 1
        return 1.0, state.ticks >= params.length

    def observe(state):
        return (max(1, 100 * (state.episodes - 1)) + state.ticks,)


class Walk(batchsim.Task):
    """Walks in a gusty wind until it is out of reach."""

    observation_space = Box(-np.inf, np.inf, (3,))
    action_space = Box(-1, 1, (2,))

    class State:
        position = np.zeros(2)
        stamina: int = 9

    class Params:
        wind: float = 0.25
        reach: float = 1.5

    class Options:
        spread: float = 0.5

    class Info:
        gust: float

    def reset(state, rng, options):
        for axis in range(2):
            state.position[axis] = rng.uniform(-options.spread, options.spread)

    def step(state, params, action, rng, info):
        info.gust = params.wind * rng.random()
        for axis in range(2):
            state.position[axis] += action[axis] + info.gust
        state.stamina -= 1
        return state.position[1], abs(state.position[0]) > params.reach, state.stamina <= 0

    def observe(state):
        return state.position[0], state.position[1], state.stamina
