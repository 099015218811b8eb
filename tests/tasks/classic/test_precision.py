"""The errors that docs/envs.md states for float32 state."""

import numpy as np
import pytest
from stepping import CLASSIC, random_actions

import batchsim


def one_step_errors(task, lanes=2000, steps=200):
    """The most that a float32 step's observation and reward differ from a float64 step's."""
    wide = batchsim.make(task, lanes, autoreset_mode="same_step")
    narrow = batchsim.make(task, lanes, autoreset_mode="disabled", state_dtype="float32")
    wide.reset(seed=0)
    narrow.reset(seed=0)
    worst = np.zeros(2)
    for actions in random_actions(wide, steps):
        narrow.reset(options={"reset_mask": narrow.ended})
        for name in vars(wide.lane(0).state):
            narrow.set_attr(name, wide.get_attr(name))
        expected, actual = wide.step_batch(actions), narrow.step_batch(actions)
        agree = expected.terminated == actual.terminated
        assert agree.mean() > 0.999  # A state may be within rounding of a threshold.
        errors = (expected.final_obs - actual.observations, expected.rewards - actual.rewards)
        worst = np.maximum(worst, [np.abs(error[agree]).max() for error in errors])
    return worst


STEP_ERRORS = {
    "CartPole-v1": (1e-6, 0),
    "Pendulum-v1": (1e-5, 5e-5),
    "Acrobot-v1": (1e-5, 0),
    "MountainCar-v0": (2e-7, 0),
    "MountainCarContinuous-v0": (2e-7, 1e-5),
}


@pytest.mark.slow
@pytest.mark.parametrize("task", CLASSIC)
def test_a_float32_step_is_within_its_stated_error(task):
    assert (one_step_errors(task) <= STEP_ERRORS[task]).all()


@pytest.mark.parametrize("task", CLASSIC)
def test_float32_state_is_float32_and_starts_where_float64_does(task):
    narrow, wide = (batchsim.make(task, 50, state_dtype=kind) for kind in (np.float32, "float64"))
    assert np.abs(narrow.reset(seed=3)[0] - wide.reset(seed=3)[0]).max() < 5e-7
    for name in vars(narrow.lane(0).state):
        assert narrow.get_attr(name).dtype == np.float32
