"""A task whose observations, actions and infos are all nested."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

import batchsim
from batchsim.support.infos import InfoEntry
from batchsim.support.nesting import leaves


class Mimic(batchsim.Task):
    """Each of four parts of the action earns up to 1 for matching what is shown."""

    observation_space = Tuple([Discrete(3), Dict(level=Box(-1, 1, (1,)), lamps=MultiBinary(2))])
    action_space = Tuple(
        [
            Discrete(3),
            Dict(level=Box(-1, 1, (1,)), lamps=MultiBinary(2), count=Box(0, 100, (), np.int16)),
        ]
    )
    max_episode_steps = 4

    class State:
        card: int
        level: float
        lamps = np.zeros(2, np.int8)

    class Info:
        _card: int
        _hit: bool

    def info_entries(self):
        return {
            "_card": InfoEntry(("last card",), "_hit"),
            "_hit": InfoEntry(("hits", 0), "_hit"),
        }

    def reset(state, rng):
        state.card, state.level = rng.integers(3), rng.uniform(-1, 1)
        state.lamps[:] = rng.integers(2, size=2)

    def step(state, action, info):
        card, rest = action
        info._hit = card == state.card
        info._card = card if info._hit else 0
        lamps = np.mean(rest["lamps"] == state.lamps)
        misses = abs(rest["level"][0] - state.level) + abs(rest["count"] - 30 * state.card) / 100
        state.card = (state.card + 1) % 3
        return info._hit + lamps + 2 - misses, False

    def observe(state):
        return state.card, {"level": (state.level,), "lamps": state.lamps}


class Picks(batchsim.Task):
    """Two agents choose from nested choices, of which the first are masked."""

    observation_space = Tuple([Discrete(9), Discrete(9)])
    action_space = Dict(a=Discrete(3, start=1), b=Tuple([MultiBinary(1)]))
    agents, max_episode_steps = batchsim.Agents(2), 3

    class State:
        picks = np.zeros(2, np.int64)

    def reset(state):
        pass

    def step(state, action):
        state.picks = action["a"] + action["b"][0][:, 0]
        return 1.0 * ((action["a"] > 1) & (action["b"][0][:, 0] > 0)), False

    def observe(state, agent):
        return state.picks[agent], agent

    def action_mask(state):
        return [False, True, True, False, True]


def assert_same(ours, theirs):
    """Nested alike, in one order, with equal arrays of equal dtypes."""
    assert type(ours) is type(theirs)
    for (path, own), (other_path, other) in zip(leaves(ours), leaves(theirs), strict=True):
        assert path == other_path
        np.testing.assert_array_equal(own, other, strict=True)
