"""Strings and chosen constants as an imported env's state."""

import random

import gymnasium
import numpy as np
from importing.envs import actions_for, assert_equals_python, played

import batchsim

COLOURS = ["red", "grün", "blue"]
ROUTES = [[1, 2], [3], [0, 2, 1], []]


class Diary(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (6,), np.float64)
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self):
        self.typed, self.log, self.visits, self.colour = "", None, {}, "none"
        self.stock = [{"left": n} for n in range(4)]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.typed, self.route, self.place = "", ROUTES[0], np.zeros(2, np.int8)
        self.mission = f"find {self.np_random.choice(COLOURS)}"
        self.letter = chr(97 + self.np_random.integers(26))
        return self.observe(), {}

    def observe(self):
        texts = self.typed.count("b"), len(self.typed), self.mission.endswith(self.colour)
        return np.array([*texts, len(self.visits), sum(self.route), ord(self.letter)], float)

    def step(self, action):
        self.typed += "ab"[action % 2]
        self.colour, self.route = COLOURS[action % 3], ROUTES[action]
        self.place[action % 2] += 1
        for key in (self.place.tobytes(), f"at {self.place[0]}"):
            self.visits[key] = self.visits.get(key, 0) + 1
        self.stock[action]["left"] += 1
        reward = self.stock[action]["left"] / self.visits[self.place.tobytes()]
        self.log = f"{self.colour!r:>8} {reward:.3f} {self.place} {self.route} {self.letter!r}"
        self.log += " %5.1f%%" % np.float32(reward)  # noqa: UP031
        return self.observe(), reward, len(self.typed) > 6, False, {}


class Named(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(20)

    def __init__(self):
        self.name = f"run {random.getrandbits(40)}"

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return self.name.count("1"), 0.0, False, False, {}


def test_strings_that_last_equal_pythons():
    assert_equals_python(Diary)


def test_python_gets_the_very_strings():
    env, plain = (batchsim.make(Diary, 4, exact=True, compiled=flag) for flag in (True, False))
    actions = actions_for(env, 10)
    for each in (env, plain):
        each.reset(seed=1)
        played(each, actions)
    for name in ("typed", "log", "mission", "letter", "colour", "route", "visits"):
        assert list(env.get_attr(name)) == list(plain.get_attr(name))


def test_a_string_can_be_set():
    env = batchsim.make(Diary, 4, exact=True)
    env.reset(seed=2)
    env.set_attr("typed", "bb✓b")
    observations = env.step(np.ones(env.num_envs, int))[0]
    assert observations[:, :2].tolist() == [[4, 5]] * env.num_envs


def test_each_lane_may_have_a_string_of_its_own():
    env = batchsim.make(Named, 40)
    env.reset(seed=0)
    counts = env.step(np.zeros(40, int))[0]
    assert counts.tolist() == [name.count("1") for name in env.get_attr("name")]
    assert len(set(env.get_attr("name"))) == 40


def test_a_table_of_transitions_equals_gymnasiums():
    assert_equals_python(lambda: gymnasium.make("FrozenLake-v1"), lanes=4)
