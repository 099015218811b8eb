"""Gymnasium's spaces and wrappers, compiled as part of an env, against the originals."""

import contextlib
import copy
import os
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector.utils import concatenate, create_empty_array

import batchsim

STEPS = 30


def flat(value):
    if isinstance(value, dict):
        return np.concatenate([flat(value[key]) for key in sorted(value)])
    if isinstance(value, tuple):
        return np.concatenate([flat(part) for part in value])
    return np.ravel(value).astype(float)


def lane_of(value, lane):
    if isinstance(value, dict):
        return {key: lane_of(part, lane) for key, part in value.items()}
    return tuple(lane_of(part, lane) for part in value) if isinstance(value, tuple) else value[lane]


def assert_plays_as_in_python(build, lanes=3):
    """Gives the compiled env, and its infos."""
    env, infos = batchsim.make(build, lanes, autoreset_mode="same_step", exact=True), []
    alone = [build() for _ in range(lanes)]
    first = env.reset(seed=5)[0]
    for lane, each in enumerate(alone):
        np.testing.assert_array_equal(
            flat(lane_of(first, lane)), flat(each.reset(seed=5 + lane)[0])
        )
    env.action_space.seed(0)
    for _ in range(STEPS):
        *got, info = env.step(actions := env.action_space.sample())
        infos.append(copy.deepcopy(info))
        for lane, each in enumerate(alone):
            seen, *rest, _ = each.step(actions[lane])
            wanted = (each.reset()[0] if any(rest[1:]) else seen, *rest)
            np.testing.assert_allclose(flat(lane_of(tuple(got), lane)), flat(wanted), 1e-6, 1e-7)
    return env, infos


class Walker(gymnasium.Env):
    def __init__(self):
        self.action_space = spaces.Box(-2, 2, (2,))
        place, count = spaces.Box(-99, 99, (2,)), spaces.Discrete(9)
        self.observation_space = spaces.Dict(place=place, count=count, unused=place)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.count = self.np_random.normal(size=2).astype(np.float32), 0
        return self._seen(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} ({type(action)}) is invalid"
        self.place, self.count = self.place + action, (self.count + 1) % 9
        return self._seen(), float(self.place[0]), bool(self.place[1] > 2), False, {}

    def _seen(self):
        return {"place": self.place, "count": self.count, "unused": -self.place}


def filtered():
    return wrappers.FilterObservation(wrappers.OrderEnforcing(Walker()), ["place", "count"])


def of_actions_and_rewards():
    env = wrappers.RescaleAction(wrappers.TimeLimit(filtered(), 6), -1.0, 1.0)
    env = wrappers.TransformAction(wrappers.ClipAction(env), lambda x: 2 * x, env.action_space)
    env = wrappers.TransformReward(wrappers.StickyAction(env, 0.5), lambda reward: reward - 1)
    env = wrappers.NormalizeReward(wrappers.ClipReward(env, -2, 1))
    return wrappers.FrameStackObservation(wrappers.TimeAwareObservation(env, flatten=False), 3)


def of_observations():
    env = wrappers.FlattenObservation(wrappers.DelayObservation(filtered(), 2))
    env = wrappers.TransformObservation(env, lambda x: x[1:], spaces.Box(-99, 99, (10,), float))
    env = wrappers.ReshapeObservation(wrappers.DtypeObservation(env, np.float32), (2, 5))
    env = wrappers.MaxAndSkipObservation(wrappers.RescaleObservation(env, -1.0, 1.0), 2)
    env = wrappers.NormalizeObservation(wrappers.TimeLimit(env, 4))
    return wrappers.FrameStackObservation(env, 2, padding_type="zero")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("build", [of_actions_and_rewards, of_observations])
def test_wrappers(build):
    assert_plays_as_in_python(build)


def test_episode_statistics_read_the_real_clock():
    start = time.perf_counter()
    _, infos = assert_plays_as_in_python(
        lambda: wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(Walker(), 1))
    )
    seconds = np.array([info["final_info"]["episode"]["t"] for info in infos])
    assert seconds.min() >= 0
    assert 0 < seconds[:, 0].sum() <= time.perf_counter() - start + 1e-4


def test_the_monitor_of_stable_baselines():
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    assert_plays_as_in_python(lambda: monitor.Monitor(wrappers.TimeLimit(Walker(), 3)))


TOTAL = 0


class Meddler(Walker):
    """Changes a global and its class, calls itself, tries a move on a copy, and may raise."""

    resets = 0

    @contextlib.contextmanager
    def nudged(self):
        before, self.place = self.place, self.place + 1
        try:
            yield self.place
        finally:
            self.place = before

    def halvings(self, x):
        return 0 if x < 0.01 else 1 + self.halvings(x / 2)

    def reset(self, *, seed=None, options=None):
        global TOTAL
        TOTAL, type(self).resets = 0, 0 if seed is not None else type(self).resets + 1
        return super().reset(seed=seed)

    def step(self, action):
        global TOTAL
        if action[0] == 2:
            raise gymnasium.error.InvalidAction(f"{os.getpid()} cannot take {action}")
        if action[1] > 1:
            self.best = float(action[1])
        elif action[1] < -1 and hasattr(self, "best"):
            del self.best
        ahead = Walker.step(copy.deepcopy(self), action)[1]
        with self.nudged() as place:
            TOTAL += place[int(action[0] > 0)]
        try:
            bonus = len(self.count if action[0] > 0 else [1, 2]) + self.best
        except (TypeError, AttributeError):
            bonus = -1
        print(f"{self.spec} {TOTAL} in {os.sep}", self.np_random.random())
        seen, reward, *rest = super().step(action)
        bonus += self.halvings(abs(reward))
        return seen, reward + ahead + bonus + TOTAL + self.resets + self.np_random.random(), *rest


def test_an_env_that_meddles():
    env = assert_plays_as_in_python(Meddler, lanes=1)[0]
    with pytest.raises(gymnasium.error.InvalidAction, match=r"compiled=False.*line"):
        env.step([[2, 0]])


class Sampler(gymnasium.Env):
    action_space = spaces.Discrete(4, start=-1)

    def __init__(self):
        low, high = np.array([-np.inf, 0, -np.inf, 1]), np.array([np.inf, np.inf, 0, 2])
        pair = spaces.Tuple((spaces.Discrete(3, start=1), spaces.MultiBinary(2)))
        self.inner = spaces.Dict(
            real=spaces.Box(low, high, dtype=float),
            whole=spaces.Box(-2, 5, (2,), np.int8),
            many=spaces.MultiDiscrete([2, 3], start=[1, 0]),
            pair=pair,
        )
        self.observation_space = spaces.Box(-np.inf, np.inf, self._seen(0).shape, float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.inner.seed(seed)
        return np.zeros(self.observation_space.shape), {}

    def step(self, action):
        return self._seen(action), 0.0, False, False, {}

    def _seen(self, action):
        inner, mask = self.inner, (np.arange(3) != action).astype(np.int8)
        drawn, (choice, bits) = inner.sample(), inner["pair"]
        row = spaces.flatten(inner, drawn)
        back = spaces.unflatten(inner, row)
        masked = (
            choice.sample(mask),
            *inner["many"].sample((mask[:2], mask)),
            *bits.sample(mask[1:]),
        )
        twice = concatenate(inner, [drawn, back], create_empty_array(inner, 2))
        tests = [
            drawn in inner,
            inner.contains(back | {"many": back["many"] + action}),
            action in choice,
            int(action) in choice,
            float(action) in choice,
            [action, 1] in bits,
            drawn["real"] - action in inner["real"],
            (action, 1) in inner["whole"],
        ]
        sizes = spaces.flatdim(inner), choice.n, len(inner), len(inner.keys()), *bits.shape
        return np.concatenate([row, masked, twice["many"][1], tests, sizes])


@pytest.mark.filterwarnings("ignore")
def test_spaces():
    assert_plays_as_in_python(Sampler)
