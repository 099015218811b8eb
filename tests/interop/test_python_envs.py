"""`from_gymnasium`."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from learn.toys import PythonClock, clocks

import batchsim
from batchsim.engine.protocol import MODES
from batchsim.interop.infos import split_infos


@pytest.mark.parametrize("mode", MODES)
def test_steps_like_a_batch_env(mode):
    env = batchsim.from_gymnasium([lambda: gymnasium.make("CartPole-v1")] * 3, autoreset_mode=mode)
    batch = batchsim.make("CartPole-v1", 3, autoreset_mode=mode, exact=True)
    assert isinstance(env, batchsim.BatchSteppable)
    np.testing.assert_array_equal(env.reset_batch(4), batch.reset_batch(4))
    for row, actions in enumerate(np.random.default_rng(0).integers(2, size=(150, 3))):
        step, expected = env.step_batch(actions), batch.step_batch(actions)
        np.testing.assert_equal(step[:5], expected[:5])
        np.testing.assert_equal(step.final_obs, expected.final_obs)
        if row % 50 == 49:
            options = {"reset_mask": np.array([True, False, True])}
            (seen, info), (wanted, batch_info) = (
                env.reset(options=options),
                batch.reset(options=options),
            )
            np.testing.assert_equal((seen, info), (wanted, {"first": batch_info["first"]}))


def test_info_describes_the_step_that_was_executed():
    env = clocks("from_gymnasium", [1, 2], "same_step")
    env.reset_batch()
    step = env.step_batch([0, 0])
    assert step.infos["t"].tolist() == step.final_info["t"].tolist() == [1, 1]


def test_an_exception_names_its_lane():
    env = clocks("from_gymnasium", [3, None, 3])
    env.reset_batch()
    with pytest.raises(RuntimeError, match="lane 1: TypeError"):
        env.step_batch([0, 0, 0])
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step_batch([0, 0, 0])


@pytest.mark.parametrize(("actions", "message"), [([0], "shape"), ([0, 2], "lane 1")])
def test_a_bad_action_steps_no_lane(actions, message):
    env = clocks("from_gymnasium", [3, 3])
    env.reset_batch()
    with pytest.raises(ValueError, match=message):
        env.step_batch(actions)
    assert env.step_batch([0, 0]).observations[:, 0].tolist() == [1, 1]


def test_bad_functions_are_refused():
    shared = PythonClock()
    for functions, error, message in [
        ([], ValueError, "at least one"),
        ([shared], TypeError, "functions"),
        ([lambda: shared] * 2, ValueError, "another lane"),
        ([lambda: gymnasium.Wrapper(shared)] * 2, ValueError, "lane 1: .*another lane"),
        ([PythonClock, lambda: gymnasium.make("CartPole-v1")], ValueError, "lane 1: its obs"),
    ]:
        with pytest.raises(error, match=message):
            batchsim.from_gymnasium(functions)


class Reporter(gymnasium.Env):
    """Reports `said`, and writes over its one observation and its one info."""

    observation_space, action_space = Box(0, 99, (1,)), Discrete(2)

    def __init__(self, said=None, length=2):
        self.said, self.length = said, length
        self.seen, self.info, self.episodes = np.zeros(1, np.float32), {}, 0

    def reset(self, *, seed=None, options=None):
        self.seen[0], self.episodes = 0, self.episodes + 1
        self.info.clear()
        self.info.update(level=self.episodes, phase="reset", options=options)
        return self.seen, self.info

    def step(self, action):
        self.seen += 1
        self.info.clear()
        self.info.update(said=self.said, phase="step", first="mine")
        return self.seen, 0.1, self.seen[0] == self.length, False, self.info


@pytest.mark.parametrize(
    "said",
    [
        (0, 0.5),
        (True, 3),
        (np.float32(1), 0.1),
        (np.int8(1), 300),
        (0.5, 2**60 + 1),
        (1, 2**70),
        (1, None),
        (1.5, "text"),
        ({"a": 1}, {"a": 1.5, 2: "b"}),
        ({"a": 1}, 2),
        ({}, {}),
        ([1, 2], [3, 4]),
        (np.array([1, 2]), np.array([0.5, 1.5])),
        (np.ones(2), np.ones(3)),
        (np.ones(2), 1.0),
        (np.array(["a"]), np.array(["long"])),
        (np.array(["a"]), np.array(["2020-01-31"], "datetime64[D]")),
        (np.zeros(1, [("a", "f4")]), np.zeros(1, [("b", "f4")])),
    ],
    ids=str,
)
def test_no_lanes_info_is_narrowed_to_anothers(said):
    env = batchsim.from_gymnasium([partial(Reporter, each) for each in said])
    env.reset()
    infos = split_infos(env.step([0, 0])[4], 2)
    np.testing.assert_equal([info["said"] for info in infos], list(said))
    assert [info["env_first"] for info in infos] == ["mine"] * 2


def test_a_same_step_reset_loses_neither_side():
    env = batchsim.from_gymnasium([partial(Reporter, 7, 1), Reporter], autoreset_mode="same_step")
    env.reset()
    observations, rewards, _, _, info = env.step([0, 0])
    assert (observations.tolist(), info["final_obs"][0], rewards[0]) == ([[0], [1]], 1, 0.1)
    assert (info["final_info"]["phase"][0], info["reset_info"]["phase"][0]) == ("step", "reset")
    assert (info["said"][0], info["level"][0], info["_level"].tolist()) == (7, 2, [True, False])


def test_masks_belong_to_the_observation_shown():
    def taxi():
        task = max(name for name in gymnasium.registry if name.startswith("Taxi"))
        return gymnasium.make(task, max_episode_steps=2)

    env = batchsim.from_gymnasium([taxi] * 3, autoreset_mode="same_step")
    env.reset(seed=0)
    for _ in range(6):
        observations, *_, info = env.step([0, 1, 2])
        wanted = [env.envs[0].unwrapped.action_mask(state) for state in observations]
        np.testing.assert_array_equal(info["action_mask"], wanted)
        np.testing.assert_array_equal(env.action_masks(), wanted)


def test_attributes_seeds_and_an_empty_mask():
    env = batchsim.from_gymnasium([lambda: gymnasium.make("CartPole-v1")] * 2)
    observations, _ = env.reset(seed=5)
    assert env.np_random.random() == np.random.default_rng(5).random()
    with pytest.raises(AttributeError, match="call set_attr"):
        env.gravity = 1.0
    env.label = "the caller's own"
    env.set_attr("gravity", [1.0, 2.0])
    assert env.get_attr("gravity") == tuple(e.unwrapped.gravity for e in env.envs) == (1, 2)
    np.testing.assert_array_equal(env.reset(options={"reset_mask": [False] * 2})[0], observations)


def test_an_envs_own_key_is_not_read_as_a_mask():
    env = batchsim.from_gymnasium([partial(Reporter, {"x": 5, "_x": 0})])
    env.reset()
    assert split_infos(env.step([0])[4], 1)[0]["said"] == {"x": 5, "env__x": 0}


def test_keys_that_would_meet_are_all_kept():
    said = [{1: 1, "1": 2, "x": 3, "_x": 4, "env__x": 5}, {1: 6, "took": np.timedelta64(7, "ns")}]
    env = batchsim.from_gymnasium([partial(Reporter, each) for each in said])
    env.reset()
    for info, own in zip(split_infos(env.step([0, 0])[4], 2), said, strict=True):
        assert repr(list(info["said"].values())) == repr(list(own.values()))


def test_whole_numbers_of_any_dtype_are_discrete_actions():
    class Narrow(Reporter):
        action_space = gymnasium.spaces.MultiDiscrete([2], np.int8)

        def step(self, action):
            self.said = action
            return super().step(action)

    env = batchsim.from_gymnasium([Narrow] * 2)
    env.reset()
    np.testing.assert_array_equal(
        env.step([[1.0], [0]])[4]["said"], np.int8([[1], [0]]), strict=True
    )
    for wrong in (257, 0.5):
        with pytest.raises(ValueError, match="is not in"):
            env.step([[0], [wrong]])
