"""Small envs whose right results can be worked out by hand, behind every kind of batching."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import batchsim
from batchsim.engine.protocol import MODES

KINDS = ("batchsim", "uncompiled", "from_gymnasium", "sync", "wrapped", "protocol")
ROLLOUT_FIELDS = (
    *("observations", "next_observations", "actions", "rewards", "terminated", "truncated"),
    *("first", "valid", "episode_returns", "episode_lengths", "episode_lanes"),
    *("action_masks", "agents", "next_agents", "extras", "infos", "memory"),
)


class Clock(batchsim.Task):
    """Pays 1 a step for `length` steps, and shows the time and a constant."""

    observation_space = Box(0, 1000, (2,))
    action_space = Discrete(2)

    class State:
        time: int

    class Params:
        length: int = 3

    def reset(state):
        state.time = 0

    def step(state, params):
        state.time += 1
        return 1.0, state.time >= params.length

    def observe(state):
        return state.time, 7.0


class PythonClock(gymnasium.Env):
    metadata: ClassVar = {"render_modes": []}
    observation_space, action_space = Clock.observation_space, Clock.action_space

    def __init__(self, length=3):
        self.length, self.seeds = length, []

    def reset(self, *, seed=None, options=None):
        self.time = 0
        self.seeds += [] if seed is None else [seed]
        return np.float32([0, 7]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time, 7]), 1.0, self.time >= self.length, False, {"t": self.time}


class Protocol:
    """No more than BatchSteppable asks for."""

    def __init__(self, env):
        self.num_envs, self.autoreset_mode = env.num_envs, env.autoreset_mode
        self.single_observation_space = env.single_observation_space
        self.single_action_space = env.single_action_space
        self.reset_batch, self.step_batch = env.reset_batch, env.step_batch


def clocks(kind, lengths, mode="next_step"):
    makers = [lambda length=length: PythonClock(length) for length in lengths]
    if kind == "from_gymnasium":
        return batchsim.from_gymnasium(makers, autoreset_mode=mode)
    if kind == "sync":
        return SyncVectorEnv(makers, autoreset_mode=MODES[mode])
    options = {"autoreset_mode": mode, "compiled": kind != "uncompiled", "length": list(lengths)}
    env = batchsim.make(Clock, len(lengths), **options)
    return {"wrapped": RecordEpisodeStatistics, "protocol": Protocol}.get(kind, lambda x: x)(env)


class Maze(batchsim.Task):
    """From anywhere on a 7 x 7 grid to its far corner, round a wall. Only the goal pays."""

    observation_space = Box(0, 6, (2,))
    action_space = MultiDiscrete([3, 3], start=[-1, -1])
    max_episode_steps = 40

    class State:
        x: int
        y: int

    def reset(state, rng):
        state.x, state.y = rng.integers(3), rng.integers(7)

    def step(state, action):
        x, y = min(max(state.x + action[0], 0), 6), min(max(state.y + action[1], 0), 6)
        if x != 3 or y < 2:
            state.x, state.y = x, y
        won = state.x == 6 and state.y == 6
        return 1.0 * won, won

    def observe(state):
        return state.x, state.y


def zeros(observations):
    return np.zeros(len(observations), np.int64)


def assert_same_rollouts(one, other):
    for name in ROLLOUT_FIELDS:
        np.testing.assert_equal(getattr(one, name), getattr(other, name), name)


def assert_same_runs(one, other):
    np.testing.assert_array_equal(one.policy.weights, other.policy.weights)
    np.testing.assert_array_equal(one.policy.scaling, other.policy.scaling)
    untimed = [run.history | {"steps_per_second": None} for run in (one, other)]
    np.testing.assert_equal(*untimed)
    assert (one.steps, one.reached) == (other.steps, other.reached)
