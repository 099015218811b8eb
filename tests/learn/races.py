"""Envs whose `info` at an episode's end follows from its return, behind every kind of batching."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from learn.toys import Protocol

import batchsim
from batchsim.engine.protocol import MODES

KINDS = ("task", "wrapped", "protocol", "imported", "uncompiled", "from_gymnasium", "sync")


class Race(batchsim.Task):
    """Pays 1 a step for 1 to 4 steps, or from `least` on. An even number is a success."""

    observation_space, action_space = Box(0, 99, (1,)), Discrete(2)

    class State:
        time: int
        length: int

    class Options:
        least: int = 1

    class Info:
        time: int
        success: bool
        pair = np.zeros(2)

    def reset(state, rng, options):
        state.time, state.length = 0, options.least + rng.integers(4)

    def step(state, info):
        state.time += 1
        info.time, info.success = state.time, state.time == state.length and state.time % 2 == 0
        info.pair[0], info.pair[1] = state.time, 3 * state.time
        return 1.0, state.time == state.length

    def observe(state):
        return (state.time,)


class PythonRace(gymnasium.Env):
    """Only a success has that key, and a reset has values that no step gives."""

    metadata: ClassVar = {"render_modes": []}
    observation_space, action_space = Race.observation_space, Race.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        least = (options or {}).get("least", 1)
        self.time, self.length = 0, least + int(self.np_random.integers(4))
        return np.float32([0]), {"time": -1, "success": np.True_}

    def step(self, action):
        self.time += 1
        info = {"time": self.time, "pair": np.array([1.0, 3.0]) * self.time, "word": "go"}
        if self.time == self.length and self.time % 2 == 0:
            info["success"] = np.True_
        return np.float32([self.time]), 1.0, self.time == self.length, False, info


def races(kind, lanes, mode="next_step"):
    if kind == "from_gymnasium":
        return batchsim.from_gymnasium([PythonRace] * lanes, autoreset_mode=mode)
    if kind == "sync":
        return SyncVectorEnv([PythonRace] * lanes, autoreset_mode=MODES[mode])
    if kind in ("imported", "uncompiled"):
        return batchsim.make(PythonRace, lanes, autoreset_mode=mode, compiled=kind == "imported")
    env = batchsim.make(Race, lanes, autoreset_mode=mode)
    return {"wrapped": RecordEpisodeStatistics, "protocol": Protocol}.get(kind, lambda x: x)(env)
