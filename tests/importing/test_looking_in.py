"""Python sees a lane as it is, or is told that it cannot; and leaves the process as it was."""

import dataclasses
import enum
import logging
import sys
import threading
from collections import deque

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from importing.envs import assert_equals_python

import batchsim

both = pytest.mark.parametrize("compiled", [True, False])
ONES = np.ones(2, int)


class Pace(enum.Enum):
    SLOW, FAST = 1, 2


@dataclasses.dataclass
class Runner:
    stride: float
    place: float = 0.0


class Race(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}
    observation_space, action_space = Box(-1e6, 1e6, (1,)), Discrete(2)

    def __init__(self, stride=1.0, pace=Pace.SLOW, title="a race"):
        self.runners, self.pace, self.title = [Runner(stride), Runner(2.0)], pace, title
        self.laps, self.times, self.log = [], [], {"places": []}
        self.wins = deque(maxlen=5)

    @property
    def total(self):
        return sum(self.times)

    def last_time(self):
        return self.times[-1]

    def report(self):
        return {"times": self.times}

    def table(self):
        return np.array(self.times)

    def leader(self):
        return self.runners[0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.runners[0].place:
            print(f"{sum(self.times) / len(self.times):.2f}", np.mean(self.times[-9:]))
            logging.info("%d", max(self.log["places"]) + self.last_time())
        self.queue = [1]
        self.log["places"].append(0.0)
        if options:
            seen = self.last_time() if "peek" in options else len(self.laps)
            return np.float32([seen]), {"level": 2.5, "new": 1}
        return np.float32([0]), {"level": 0}

    def step(self, action):
        self.runners[0].place += self.runners[0].stride * self.pace.value
        self.laps.append(1)
        self.wins.append(action)
        self.times.append(0.5)
        self.log["places"].append(self.runners[0].place)
        self.queue.append(int(action))
        return np.float32([sum(self.queue)]), 0.0, False, False, {"level": 1}

    def render(self):
        return np.random.randint(0, 255, (2, 2, 3), np.uint8)  # noqa: NPY002


def raced(steps=3, **options):
    env = batchsim.make(Race, 2, **options)
    env.reset(seed=0)
    for _ in range(steps):
        env.step(ONES)
    return env


@both
def test_helper_objects_have_the_lanes_values(compiled):
    env = raced(compiled=compiled)
    assert [each[0].place for each in env.get_attr("runners")] == [3, 3]
    assert [each.place for each in env.call("leader")] == [3, 3]


def test_a_history_that_is_not_kept_is_never_read_as_empty():
    env = raced()
    for read in (
        lambda: env.get_attr("total"),
        lambda: env.get_attr("times"),
        lambda: print(env.call("last_time")),
        lambda: env.call("report"),
        lambda: env.call("table"),
        lambda: env.reset(options={"peek": True}),
    ):
        with pytest.raises(ValueError, match=r"needs times.*set_attr"):
            read()


def test_it_is_kept_once_it_is_set_as_a_bounded_one_always_is(tmp_path):
    env, other = raced(1), raced(0)
    assert [list(each) for each in env.get_attr("wins")] == [[1], [1]]
    env.set_attr("times", [])
    env.step(ONES)
    env.snapshot().save(tmp_path / "lanes")
    other.restore(batchsim.load_snapshot(tmp_path / "lanes"))
    for each in (env, other):
        each.step(ONES)
        assert each.get_attr("total").tolist() == [1, 1]


def test_but_a_reset_may_print_it_and_add_to_it():
    env = raced()
    assert env.reset(seed=1)[0].tolist() == [[0], [0]]
    assert env.step(ONES)[0].tolist() == [[2], [2]]


@both
def test_a_reset_with_options_has_its_own_history_and_infos(compiled):
    env = raced(compiled=compiled)
    seen, info = env.reset(options={"level": 1, "reset_mask": np.array([True, False])})
    assert seen.tolist() == [[3], [4]]
    assert (info["level"][0], info["new"][0], info["_new"].tolist()) == (2.5, 1, [True, False])
    assert env.step(ONES)[4]["level"].tolist() == [1, 1]


class Filter:
    def __init__(self):
        self.window = []

    def update(self, value):
        self.window.append(value)
        return float(len(self.window))


class Filters(gymnasium.Env):
    observation_space, action_space = Race.observation_space, Race.action_space

    def reset(self, *, seed=None, options=None):
        self.filters = [Filter(), Filter()]
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([self.filters[action].update(1.0)]), 0.0, False, False, {}


def test_a_method_with_the_name_of_a_lists_is_not_taken_for_one():
    assert_equals_python(Filters, steps=9)


@both
def test_a_list_may_be_given_another_length(compiled):
    env = raced(0, compiled=compiled)
    env.set_attr("queue", [5, 6, 7])
    assert env.step(ONES)[0].tolist() == [[19], [19]]
    env.set_attr("queue", [[], [1, 2]])
    assert env.step(ONES)[0].tolist() == [[1], [4]]


@both
def test_render_leaves_the_programs_generators_alone(compiled):
    env, before = raced(compiled=compiled), np.random.get_state()[1:3]  # noqa: NPY002
    assert len(list(env.render())) == 2
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


def test_resets_in_two_threads_leave_printing_and_logging_on():
    before = sys.stdout, logging.root.manager.disable
    envs = [batchsim.make(Race, 200) for _ in range(2)]
    threads = [threading.Thread(target=env.reset, kwargs={"seed": 1}) for env in envs]
    for method in (threading.Thread.start, threading.Thread.join):
        deque(map(method, threads))
    assert (sys.stdout, logging.root.manager.disable) == before


def test_a_snapshot_needs_the_settings_that_matter_and_no_others():
    snapshot = raced(compiled=False).snapshot()
    for name, value in (("stride", 3.0), ("pace", Pace.FAST)):
        with pytest.raises(ValueError, match=name):
            raced(compiled=False, **{name: value}).restore(snapshot)
    (env := raced(0, compiled=False, title="another")).restore(snapshot)
    assert env.step(ONES)[0].tolist() == [[5], [5]]


def test_a_refused_snapshot_from_before_the_first_reset_changes_nothing():
    damaged = dataclasses.replace(batchsim.make(Race, 2).snapshot(), objects=[b"x"] * 2)
    env = raced()
    with pytest.raises(ValueError, match="damaged"):
        env.restore(damaged)
    assert env.step(ONES)[0].tolist() == [[5], [5]]


class Piped(gymnasium.Env):
    """Like an env whose physics is in C, it holds something that cannot be copied."""

    observation_space, action_space = Race.observation_space, Race.action_space

    def reset(self, *, seed=None, options=None):
        self.source = map(float, range(10**9))
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([0]), float(action), next(self.source) == 3, False, {}


def test_an_env_that_cannot_be_copied_trains_and_resumes_with_new_episodes(tmp_path):
    small = {"rollout_steps": 8, "hidden": (4,), "eval_every": 1, "eval_episodes": 2}
    with pytest.raises(TypeError, match="a map"):
        (env := batchsim.make(Piped, 2, compiled=False)).reset(seed=0), env.snapshot()
    batchsim.train_ppo(env, total_steps=16, checkpoint=tmp_path / "run", **small)
    assert batchsim.train_ppo(env, total_steps=64, resume=tmp_path / "run").steps >= 64
