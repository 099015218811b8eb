"""The errors that docs/envs.md states for the vector sine and for float32 state."""

import math

import numpy as np
import pytest
from stepping import CLASSIC, random_actions

import batchsim
from batchsim.jit import vector_math
from batchsim.jit.compiler import kernel


@kernel
def _sine_and_cosine(angles, out):
    for index in range(len(angles)):
        out[0, index] = vector_math.sin(angles[index])
        out[1, index] = vector_math.cos(angles[index])


def sine_and_cosine(angles):
    out = np.empty((2, len(angles)), angles.dtype)
    _sine_and_cosine(angles, out)
    return out


@pytest.mark.parametrize(
    ("dtype", "reach", "error"), [(np.float64, 1e12, 2.3e-16), (np.float32, 1e5, 1.2e-7)]
)
def test_vector_sine_and_cosine_are_the_c_librarys_within_rounding(dtype, reach, error):
    rng = np.random.default_rng(0)
    spread = [rng.uniform(-scale, scale, 5000) for scale in np.geomspace(1e-3, reach, 16)]
    edges = np.arange(-400, 400) * math.pi / 4
    angles = np.concatenate([*spread, edges, np.nextafter(edges, 0)]).astype(dtype)
    expected = [[function(angle) for angle in angles.tolist()] for function in (math.sin, math.cos)]
    assert np.abs(sine_and_cosine(angles) - expected).max() <= error


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tiny_angles_keep_their_precision_and_hopeless_ones_give_nan(dtype):
    tiny = np.array([0, 1e-30, -1e-12], dtype)
    assert sine_and_cosine(tiny).tolist() == [tiny.tolist(), [1, 1, 1]]
    assert np.isnan(sine_and_cosine(np.array([np.nan, np.inf, -np.inf, 1e30], dtype))).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_vector_loop_and_its_remainder_agree_to_the_bit(dtype):
    angles = np.random.default_rng(0).uniform(-9, 9, 200).astype(dtype)
    singly = np.hstack([sine_and_cosine(angle) for angle in angles[:, None]])
    assert sine_and_cosine(angles).tobytes() == singly.tobytes()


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


@pytest.mark.parametrize("task", CLASSIC)
def test_a_float32_step_is_within_its_stated_error(task):
    assert (one_step_errors(task) <= STEP_ERRORS[task]).all()


@pytest.mark.parametrize("task", CLASSIC)
def test_float32_state_is_float32_and_starts_where_float64_does(task):
    narrow, wide = (batchsim.make(task, 50, state_dtype=kind) for kind in (np.float32, "float64"))
    assert np.abs(narrow.reset(seed=3)[0] - wide.reset(seed=3)[0]).max() < 5e-7
    for name in vars(narrow.lane(0).state):
        assert narrow.get_attr(name).dtype == np.float32
