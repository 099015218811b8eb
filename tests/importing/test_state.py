"""State on `self` is whatever Python allows, and each lane has its own."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from importing.envs import Walker, actions_for, assert_equals_python, played

import batchsim
from batchsim.engine.objects import store

both = pytest.mark.parametrize("compiled", [True, False])


class Small(gymnasium.Env):
    """A subclass has `begin`, and `move`, which gives up to six numbers to observe."""

    observation_space, action_space = Box(-np.inf, np.inf, (6,), np.float64), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return np.zeros(6), {}

    def begin(self):
        pass

    def step(self, action):
        self.time += 1
        seen = np.zeros(6)
        numbers = self.move(action)
        seen[: len(numbers)] = numbers
        return seen, 0.0, self.time == 11, False, {}


class Sharing(Small):
    """Two names for one array or list, as a slip often makes them, and a view of an array."""

    def __init__(self):
        self.start, self.state = np.zeros(2), np.zeros(4)
        self.speed, self.homes = self.state[2:], [[0, 0], [5, 5]]

    def begin(self):
        self.position, self.home = self.start, self.homes[self.np_random.integers(2)]
        self.before = self.after = np.ones(2)

    def move(self, action):
        self.position += action
        if action == 2:
            self.position = self.position * 0.5
        self.speed += 1
        self.home[0] += 1
        self.before, self.after = self.after, self.before + self.after
        return [self.start[0], self.position[0], self.state[3], self.homes[0][0], self.before[0]]


class Changing(Small):
    """Attributes that come and go or change type, and a constant that changes only rarely."""

    def __init__(self):
        self.value, self.rare, self.grown = (0, 1), [0], np.zeros(0)

    def begin(self):
        self.narrow = np.float32(0.1)

    def move(self, action):
        self.narrow = self.narrow * np.float32(3.7) * (1 - self.narrow)
        self.value = [np.array(self.value) / 2, (1, 2), np.float32([3, 0.1])][action]
        if hasattr(self, "mark"):
            del self.mark
        elif action:
            self.mark = None if action == 1 else "set"
        self.lives = getattr(self, "lives", 0) + 1
        if self.lives > 33 and self.time == 3:
            self.rare.append(self.lives)
        self.grown = np.append(self.grown, action)[-5:]
        mark = getattr(self, "mark", 0)
        return [
            self.narrow * 1e4,
            self.value[1],
            mark is None,
            mark == "set",
            len(self.rare),
            self.grown.sum(),
        ]


class Seeded(Small):
    """What only a seeded reset sets."""

    level = 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.level, self.own = seed % 3, np.random.RandomState(seed)
        return super().reset(seed=seed)

    def move(self, action):
        return [self.level, self.own.rand(), self.np_random.random()]


@pytest.mark.parametrize("kind", [Sharing, Changing, Seeded])
def test_lanes_equal_python(kind):
    assert_equals_python(kind, steps=50)


class Drawing(Small):
    def __init__(self):
        self.arms = np.random.normal(size=3)  # noqa: NPY002
        self.is_lucky, self.own = random.random() < 0.1, np.random.default_rng()
        self.offset = self.own.random()

    def move(self, action):
        return [
            self.arms[action],
            self.is_lucky,
            self.offset,
            self.own.random(),
            self.action_space.sample(),
        ]


@both
def test_what_a_constructor_draws_differs_between_lanes(compiled):
    def seeded(make):
        np.random.seed(0), random.seed(0)  # noqa: NPY002
        return make()

    wanted = seeded(lambda: [Drawing() for _ in range(40)])
    env = seeded(lambda: batchsim.make(Drawing, 40, compiled=compiled))
    env.reset(seed=0)
    seen = env.step(np.zeros(40, int))[0]
    assert seen[:, 0].tolist() == [each.arms[0] for each in wanted]
    assert seen[:, 1].tolist() == [each.is_lucky for each in wanted]
    assert len(set(seen[:, 2])) == len(set(seen[:, 3])) == 40


def test_an_import_takes_none_of_the_first_lanes_entropy(tmp_path, monkeypatch):
    (tmp_path / "noisy.py").write_text("import numpy as np\nrng = np.random.default_rng()\n")
    monkeypatch.syspath_prepend(tmp_path)

    def build():
        __import__("noisy")
        return Walker(gain=np.random.default_rng().random())

    first, second = (batchsim.make(build, 2, compiled=False).get_attr("gain") for _ in range(2))
    assert first.tolist() == second.tolist()


def test_runs_repeat_though_the_env_seeds_from_entropy():
    runs = []
    for compiled in (True, False):
        env = batchsim.make(Drawing, 3, compiled=compiled)
        for seed in (1, 1, 2):
            env.reset(seed=seed)
            runs.append(played(env, np.zeros((14, 3), int))[..., 2:5])
    for same in (1, 3, 4):
        np.testing.assert_array_equal(runs[same], runs[0])
    assert not np.array_equal(runs[2], runs[0])


class Hoarding(Small):
    def __init__(self):
        self.small, self.hoard = [], []

    def move(self, action):
        self.hoard += [1.0 + action] * 100
        self.small = [action] * self.time
        if action == 2:
            raise KeyError(f"no room at {self.time}")
        return [self.hoard[-1], len(self.hoard), self.small[0]]


def test_state_that_grows_without_bound_is_named(monkeypatch):
    monkeypatch.setattr(store, "heap_limit", lambda lanes: 2**16)
    env = batchsim.make(Hoarding, 2)
    env.reset(seed=0)
    with pytest.raises(MemoryError, match="hoard has grown"):
        played(env, np.zeros((200, 2), int))


def test_a_lane_that_has_raised_can_be_reset():
    for _ in range(2):  # The second env has its kernel, and what its faults mean, from the cache.
        env = batchsim.make(Hoarding, 3)
        env.reset(seed=0)
        env.step([0, 0, 0])
        with pytest.raises(KeyError, match=r"lane 1 of Hoarding.*no room at 2.*test_state.py"):
            env.step([0, 2, 0])
        env.reset()
        assert env.step([1, 1, 1])[0][[0, 2], :3].tolist() == [[2, 300, 1], [2, 200, 1]]


class Pushed(Small):
    action_space = Box(-1, 1, (1,))

    def begin(self):
        self.last = self.total = 0

    def move(self, action):
        before, self.last = self.last, action[0]
        self.total += action[0]
        return [before, self.total]


def test_actions_may_change_their_dtype():
    env, python = batchsim.make(Pushed, 2), Pushed()
    env.reset(seed=0), python.reset(seed=0)
    for dtype in (np.float32, np.float64, np.float32, np.float64):
        seen = env.step(np.full((2, 1), 0.1, dtype))[0]
        assert seen[1].tolist() == python.step(np.full(1, 0.1, dtype))[0].tolist()


def test_threads_change_nothing():
    envs = [batchsim.make(Hoarding, 600, num_threads=count) for count in (1, 2)]
    actions = actions_for(envs[0], 25) % 2
    rows = [(env.reset(seed=0), played(env, actions))[1] for env in envs]
    np.testing.assert_array_equal(*rows)
