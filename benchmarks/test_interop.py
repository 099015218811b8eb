"""`to_sb3` beside Stable-Baselines3's DummyVecEnv, both through the VecEnv's `step`."""

import math
import time

import gymnasium
import numpy as np
import pytest

import batchsim

vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

LANES = 256


def seconds_a_step(env, actions, steps):
    began = time.perf_counter()
    for step in range(steps):
        env.step(actions[step % len(actions)])
    return (time.perf_counter() - began) / steps


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_to_sb3_steps_100_times_as_fast_as_dummy_vec_env(task):
    batch = batchsim.make(task, LANES, autoreset_mode="same_step")
    ours = batchsim.to_sb3(batch)
    # No Monitor, which would slow it down, although to_sb3 does a Monitor's work too.
    theirs = vec_env.DummyVecEnv([lambda: gymnasium.make(task)] * LANES)
    batch.action_space.seed(0)
    actions = list(np.stack([batch.action_space.sample() for _ in range(200)]))
    best = {ours: math.inf, theirs: math.inf}
    for env in best:
        env.seed(0)
        env.reset()
        seconds_a_step(env, actions, 30)  # Until episodes end at their steady rate.
    for _ in range(7):  # In turns of about the same length, so that both meet the same noise.
        for env, steps in ((ours, 4000), (theirs, 40)):
            best[env] = min(best[env], seconds_a_step(env, actions, steps))
    ratio = best[theirs] / best[ours]
    print(f"{task}: {LANES / best[ours]:,.0f} steps/s, {LANES / best[theirs]:,.0f}: {ratio:.0f}×")
    assert ratio >= 100
