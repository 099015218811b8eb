"""Small tasks with structured observations, masks and agents, whose results are easy to foresee."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import batchsim

PARTS = {
    "image": Box(0, 255, (2, 3, 2), np.uint8),
    "vector": Box(0, 1000, (2,), np.float64),
    "number": Box(0, 1000, (), np.float32),
    "choice": Discrete(1000, start=-1),
    "choices": MultiDiscrete([2, 1000]),
    "bits": MultiBinary(3),
}


def parts_at(time):
    """What the clocks show: `time` is 10 × the episode + the steps taken in it."""
    return {
        "image": (np.arange(12).reshape(2, 3, 2) + time) % 256,
        "vector": (time + 0.1, 0.5),
        "number": time + 0.5,
        "choice": time - 1,
        "choices": [time % 2, time],
        "bits": np.arange(3) == time % 3,
    }


def mask_at(time):
    return np.arange(4) != time % 4


class Clocks(batchsim.Task):
    """Shows the time in every kind of space, and ends after `length` steps."""

    observation_space = Dict(PARTS)
    action_space = Discrete(4)
    kept = ("episode",)

    class State:
        episode: int
        ticks: int

    class Params:
        length: int = 3

    def reset(state):
        state.episode += 1

    def step(state, params, action):
        state.ticks += 1
        return action, state.ticks >= params.length

    def observe(state):
        return parts_at(10 * state.episode + state.ticks)

    def action_mask(state):
        return mask_at(10 * state.episode + state.ticks)


def clock_of(key):
    class Clock(Clocks):
        observation_space = PARTS[key]

        def observe(state):
            return parts_at(10 * state.episode + state.ticks)[key]

    return Clock


class Choir(batchsim.Task):
    """Three agents add their notes to their totals together. Each sees its own, and is paid it."""

    agents = batchsim.Agents(3)
    observation_space = Box(0, 1000, (2,))
    action_space = Discrete(3, start=1)
    max_episode_steps = 4

    class State:
        totals = np.zeros(3, np.int64)

    def reset(state, rng):
        state.totals[0] = rng.integers(5)

    def step(state, action):
        state.totals += action
        return state.totals, False

    def observe(state, agent):
        return agent, state.totals[agent]

    def action_mask(state, agent):
        return np.arange(3) != (state.totals[agent] + agent) % 3


class Relay(batchsim.Task):
    """Action 1 passes the turn on. Each agent sees the time, and a secret of its own."""

    agents = batchsim.Agents(3, take_turns=True)
    observation_space = Dict(time=Discrete(100), secret=Box(0, 100, (1,), np.int16))
    action_space = Discrete(3)

    class State:
        time: int
        holder: int

    class Params:
        length: int = 7

    def reset(state, rng):
        state.holder = rng.integers(3)

    def step(state, params, action, agent):
        state.time += 1
        if action == 1:
            state.holder = (agent + 1) % 3
        return np.where(np.arange(3) == agent, 2.0, -1.0), state.time >= params.length

    def next_agent(state):
        return state.holder

    def observe(state, agent):
        return {"time": state.time, "secret": [50 + agent]}

    def action_mask(agent):
        return True, True, agent == 0


class Dice(batchsim.Task):
    """Pays a fresh random number at each step."""

    observation_space = Box(0, np.inf, (1,))
    action_space = Discrete(2)

    class State:
        total: float

    class Params:
        scale: float = 1.0
        weights = np.ones(4)

    class Tables:
        sides = np.arange(6)

    def __init__(self, sides=6):
        self.tables.sides = np.arange(sides)

    def reset(state):
        pass

    def step(state, params, rng):
        roll = params.scale * rng.random()
        state.total += roll
        return roll, state.total > 3

    def observe(state):
        return (state.total,)

    def set_scale(params, scale):
        params.scale = scale

    def double(self):
        self.params.scale *= 2
        self.params.weights[0] *= 2
        return self.params.scale

    def add(state, roll, answer=False):
        state.total += roll
        return state.total if answer else None

    def load(tables):
        tables.sides[0] = 5

    def swap(tables):
        tables.sides = np.ones(6)

    def misspell(state):
        state.totl = 1.0
