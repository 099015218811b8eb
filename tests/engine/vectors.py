"""Tasks that observe a one-dimensional Box of any dtype, and the stored snapshots of some."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim


def edges(dtype):
    """The lowest and the highest value of an integer type, or two that only this float holds."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.array([-np.finfo(dtype).max, 1 + np.finfo(dtype).eps], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


class Reel(batchsim.Task):
    """Shows row t of `frames` at step t, as a vector of `dtype`."""

    action_space = Discrete(2)

    class State:
        time: int

    class Tables:
        frames = np.zeros((1, 1))

    def __init__(self, frames, dtype, agents=None):
        frames, dtype = np.asarray(frames), np.dtype(dtype)
        self.tables.frames = frames.astype(float) if frames.dtype == np.float16 else frames
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else map(int, edges(dtype))
        self.observation_space = Box(low, high, frames.shape[1:], dtype)
        self.agents = agents

    def reset():
        pass

    def step(state, tables):
        state.time += 1
        return 0.0, state.time == len(tables.frames) - 1

    def observe(state, tables):
        return tables.frames[state.time]


class TurnReel(Reel):
    def next_agent(state):
        return state.time % 2


class Calendar(batchsim.Task):
    """Days that float32 would round: 20240131 to 20240132, which is above the space."""

    observation_space = Box(0, 20240131, (2,), np.int64)
    action_space = Discrete(2)

    class State:
        time: int

    def reset():
        pass

    def step(state):
        state.time += 1
        return 0.0, state.time == 5

    def observe(state):
        return 20240131 - 3 * state.time, state.time


COUNTS = np.arange(12).reshape(6, 2)
# The task and options of each snapshot in storage/samples, all stored in format 1 by `played`.
STORED = {
    "calendar": (Calendar, {"frame_stack": 3}),
    "calendar-unstacked": (Calendar, {}),
    "float64": (Reel, {"frames": COUNTS / 3, "dtype": "float64", "frame_stack": 3}),
    "float16": (Reel, {"frames": COUNTS / 3, "dtype": "float16", "frame_stack": 3}),
    "bool": (Reel, {"frames": COUNTS % 3 == 0, "dtype": "bool", "frame_stack": 3}),
    "uint64": (Reel, {"frames": [edges("uint64")] * 6, "dtype": "uint64", "frame_stack": 3}),
    "misfits": (
        Reel,
        {"frames": [[2.7, 300], [np.nan, -np.inf], *COUNTS[2:]], "dtype": "int8", "frame_stack": 3},
    ),
}
AGENTS = {"together": (Reel, False), "turns": (TurnReel, True)}


def stored(name):
    if name not in AGENTS:
        return STORED[name]
    task, take_turns = AGENTS[name]
    agents = batchsim.Agents(2, take_turns)
    return task, {"frames": COUNTS, "dtype": "int16", "frame_stack": 3, "agents": agents}


def played(name, **more):
    """Two lanes, two steps into their episodes."""
    task, options = stored(name)
    env = batchsim.make(task, 2, **options, **more)
    env.reset(seed=0)
    for _ in range(2):
        env.step(np.zeros(env.action_space.shape, int))
    return env
