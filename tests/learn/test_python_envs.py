"""`from_gymnasium`."""

import gymnasium
import numpy as np
import pytest
from learn.toys import PythonClock, clocks

import batchsim
from batchsim.engine.protocol import MODES


@pytest.mark.parametrize("mode", MODES)
def test_steps_like_a_batch_env(mode):
    env = batchsim.from_gymnasium([lambda: gymnasium.make("CartPole-v1")] * 3, autoreset_mode=mode)
    twin = batchsim.make("CartPole-v1", 3, autoreset_mode=mode, exact=True)
    assert isinstance(env, batchsim.BatchSteppable)
    np.testing.assert_array_equal(env.reset_batch(4), twin.reset_batch(4))
    for row, actions in enumerate(np.random.default_rng(0).integers(2, size=(150, 3))):
        step, expected = env.step_batch(actions), twin.step_batch(actions)
        np.testing.assert_equal(step[:5], expected[:5])
        np.testing.assert_equal(step.final_obs, expected.final_obs)
        if row % 50 == 49:
            options = {"reset_mask": np.array([True, False, True])}
            (seen, info), (wanted, twins) = env.reset(options=options), twin.reset(options=options)
            np.testing.assert_equal((seen, info), (wanted, {"first": twins["first"]}))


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
        ([PythonClock, lambda: gymnasium.make("CartPole-v1")], ValueError, "lane 1: its obs"),
    ]:
        with pytest.raises(error, match=message):
            batchsim.from_gymnasium(functions)
