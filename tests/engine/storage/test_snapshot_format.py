"""Files that format 1 wrote. Every later release must open them, so they are never rewritten."""

from pathlib import Path

import numpy as np
import pytest
from engine import vectors
from stepping import arrays_in, assert_identical, play

import batchsim

FOLDER = Path(__file__).with_name("samples")
SAMPLES = {
    "CartPole-v1": {"frame_stack": 3, "length": batchsim.Uniform(0.3, 0.7), "gravity": [2, 9, 20]},
    "Trading-v0": {"n_symbols": 2, "n_days": 12, "lookback": 3, "delay": 1, "levels": (0, 100)},
}


def make(task):
    return batchsim.make(task, 3, max_episode_steps=5, **SAMPLES[task])


def actions(env, steps):
    turns = np.arange(steps * 3).reshape(steps, 3) % 2
    return turns if env.task.name == "CartPole-v1" else np.float32(turns[..., None] * [0.6, -0.3])


def as_saved(task):
    """Lanes 0 and 2 await their reset, and lane 1 is within an episode."""
    env = make(task)
    env.reset(seed=7)
    play(env, actions(env, 2))
    env.reset(options={"reset_mask": [False, True, False]})
    play(env, actions(env, 3))
    return env


@pytest.mark.parametrize("task", SAMPLES)
def test_a_format_1_file_goes_on_where_it_was_saved(task):
    env = make(task)
    env.restore(batchsim.load_snapshot(FOLDER / f"{task}.format-1.npz"))
    assert env.ended.tolist() == [True, False, True]
    expected = arrays_in(play(as_saved(task), actions(env, 15)))
    for where, array in arrays_in(play(env, actions(env, 15))).items():
        np.testing.assert_allclose(array, expected[where], rtol=1e-6, atol=1e-9, err_msg=where)


def restored(name, compiled=False):
    task, options = vectors.stored(name)
    env = batchsim.make(task, 2, compiled=compiled, **options)
    env.restore(batchsim.load_snapshot(FOLDER / f"{name}.format-1.npz"))
    return env


@pytest.mark.parametrize(
    "name", ["calendar-unstacked", "float16", "bool", "uint64", "together", "turns"]
)
def test_float32_frames_come_back_in_their_declared_dtype(name):
    env, fresh = restored(name), vectors.played(name, compiled=False)
    assert_identical(env.snapshot().arrays, fresh.snapshot().arrays)
    turns = np.zeros((6, *env.action_shape), int)
    assert_identical(play(env, turns), play(fresh, turns))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_rounded_frame_is_made_again_if_newest_and_else_stays_in_its_space(compiled):
    env = restored("calendar", compiled)
    assert_identical(env.step([0, 0])[0][0], np.int64([20240128, 1, 20240125, 2, 20240122, 3]))
    assert restored("calendar", compiled).observations[0, 0] == 20240131


def test_older_float64_frames_keep_the_digits_that_were_stored():
    wanted = np.concatenate([np.float32([2 / 3, 1]), [4 / 3, 5 / 3, 2, 7 / 3]])
    assert_identical(restored("float64").step([0, 0])[0][0], wanted)


def test_what_an_integer_cannot_hold_becomes_the_nearest_that_it_can():
    assert_identical(restored("misfits").observations[0], np.int8([3, 127, 0, -128, 4, 5]))


def test_only_format_1_has_its_frames_converted():
    old = batchsim.load_snapshot(FOLDER / "calendar.format-1.npz")
    with pytest.raises(ValueError, match=r"lane\.ring is float32"):
        restored("calendar").restore(batchsim.Snapshot(old.meta | {"format": 2}, old.arrays))
