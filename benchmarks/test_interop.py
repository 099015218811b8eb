"""`to_sb3` beside Stable-Baselines3's DummyVecEnv, both through the VecEnv's `step`."""

import itertools
import math
import time

import gymnasium
import pytest

import batchsim

vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

LANES = 256


def seconds_a_step(env, actions, steps):
    began = time.perf_counter()
    for _ in range(steps):
        env.step(next(actions))
    return (time.perf_counter() - began) / steps


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_to_sb3_against_dummy_vec_env(task, benchmark, figure):
    batch = batchsim.make(task, LANES, autoreset_mode="same_step")
    ours = batchsim.to_sb3(batch)
    # No Monitor, which would slow it down, although to_sb3 does a Monitor's work too.
    theirs = vec_env.DummyVecEnv([lambda: gymnasium.make(task)] * LANES)
    batch.action_space.seed(0)
    actions = itertools.cycle([batch.action_space.sample() for _ in range(1001)])
    best = {ours: math.inf, theirs: math.inf}
    for env in best:
        env.seed(0)
        env.reset()
        seconds_a_step(env, actions, 30)  # Until episodes end at their steady rate.
    for _ in range(200):  # In short turns of about one length, so that both meet the same noise.
        for env, steps in ((ours, 200), (theirs, 2)):
            best[env] = min(best[env], seconds_a_step(env, actions, steps))
    benchmark.pedantic(lambda: ours.step(next(actions)), rounds=10, iterations=200)
    ratio = best[theirs] / best[ours]
    figure(f"to_sb3, {task}, {LANES} lanes, against DummyVecEnv", ratio, at_least=100)
