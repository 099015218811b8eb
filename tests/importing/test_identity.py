"""Objects that last from step to step keep their identity, however they are linked.

`BATCHSIM_FUZZ=1000 pytest -m '' -k many tests/importing/test_identity.py` tries that many envs.
"""

import os

import gymnasium
import numpy as np
import pytest
from importing.envs import actions_for, assert_equals_python, played
from random_rules.objects import generate
from tasks.cells import run_cell


class Station:
    def __init__(self, number, stations):
        self.stations, self.visits, self.lines = stations, 0, []
        stations[number] = self


class Railway(gymnasium.Env):
    """A ring far longer than Python's stack, in a dict to which every station leads back."""

    observation_space = gymnasium.spaces.Box(0, 1000, (3,), float)
    action_space = gymnasium.spaces.Discrete(3)
    SIZE = 150

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.all, self.time = {}, 0
        for number in range(self.SIZE):
            Station(number, self.all)
        for number, station in self.all.items():
            station.lines += [self.all[(number + step) % self.SIZE] for step in (1, -1)]
        self.here = self.all[0]
        return np.zeros(3), {}

    def step(self, action):
        self.here = self.here.lines[action] if action < 2 else self.here.stations[1]
        self.here.visits += 1
        self.time += 1
        seen = self.here.visits, self.all[1].visits, self.here.stations is self.all
        return np.array(seen, float), 0.0, self.time > 9, False, {}


def test_a_large_cycle_goes_to_python_and_back():
    env = assert_equals_python(Railway, lanes=2, steps=15)
    stations, here = env.get_attr("all")[0], env.get_attr("here")[0]
    assert len(stations) == len(here.stations) == Railway.SIZE
    assert all(station.stations is stations for station in stations.values())
    snapshot, actions = env.snapshot(), actions_for(env, 4)
    expected = played(env, actions)
    env.restore(snapshot)
    env.set_attr("time", env.get_attr("time"))
    np.testing.assert_array_equal(played(env, actions), expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_generated_envs(seed):
    assert_equals_python(run_cell(generate(seed), "Pets"), lanes=6, steps=30)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3, 3 + int(os.environ.get("BATCHSIM_FUZZ", "20"))))
def test_many_generated_envs(seed):
    assert_equals_python(run_cell(generate(seed), "Pets"), lanes=6, steps=30)
