"""Files that format 1 wrote. Every later release must open them, so they are never rewritten."""

from pathlib import Path

import numpy as np
import pytest
from stepping import arrays_in, play

import batchsim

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
    env.restore(batchsim.load_snapshot(Path(__file__).with_name(f"{task}.format-1.npz")))
    assert env.ended.tolist() == [True, False, True]
    expected = arrays_in(play(as_saved(task), actions(env, 15)))
    for where, array in arrays_in(play(env, actions(env, 15))).items():
        np.testing.assert_allclose(array, expected[where], rtol=1e-6, atol=1e-9, err_msg=where)
