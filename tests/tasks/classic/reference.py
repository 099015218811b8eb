"""Gymnasium's sync vector env, stepped beside a BatchEnv."""

from collections import Counter

import gymnasium
import numpy as np

import batchsim


def make_pair(task, lanes, mode="next_step", options=None, **settings):
    """(ours, Gymnasium's). `options` go to both, and `settings` to ours."""
    options = options or {}
    ours = batchsim.make(task, lanes, autoreset_mode=mode, **options, **settings)
    theirs = gymnasium.make_vec(
        task,
        lanes,
        vectorization_mode="sync",
        vector_kwargs={"autoreset_mode": ours.autoreset_mode},
        **options,
    )
    return ours, theirs


def compare(ours, theirs, steps, policy, *, tolerance=1e-5, seed=0, options=None):
    """Give both `policy(step, observations)`, and assert that they agree. Counts the endings."""

    def assert_close(actual, expected, what):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
        assert np.abs(actual - expected).max(initial=0) <= tolerance, what

    observations = theirs.reset(seed=seed, options=options)[0]
    assert_close(ours.reset(seed=seed, options=options)[0], observations, "the first observations")
    endings = Counter()
    for step in range(steps):
        actions = policy(step, observations)
        observations, rewards, terminated, truncated, info = theirs.step(actions)
        result = ours.step(actions)
        assert_close(result[0], observations, f"observations of step {step}")
        assert_close(result[1], rewards, f"rewards of step {step}")
        assert result[2].tolist() == terminated.tolist(), step
        assert result[3].tolist() == truncated.tolist(), step

        ended = terminated | truncated
        endings.update(terminated=terminated.sum(), truncated=truncated.sum())
        if ended.any() and ours.autoreset_mode.value == "SameStep":
            assert result[4]["_final_obs"].tolist() == info["_final_obs"].tolist()
            finals = np.stack(info["final_obs"][ended])
            assert_close(result[4]["final_obs"][ended], finals, f"final_obs of step {step}")
        if ended.any() and ours.autoreset_mode.value == "Disabled":
            observations = theirs.reset(options={"reset_mask": ended})[0]
            restarted = ours.reset(options={"reset_mask": ended})[0]
            assert_close(restarted, observations, f"the reset after step {step}")
    return endings


def replay(actions):
    return lambda step, observations: actions[step]
