"""Checking, training and the adapters take a task whose State holds objects."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from tasks.test_object_fields import Job, Shop, started

import batchsim
from batchsim.bench.ceiling import traffic
from batchsim.interop.shards import ShardedRollout, run_shard
from batchsim.interop.single import SingleEnv


def test_check_task_passes_it_and_blames_a_wrong_one():
    class Narrow(Shop):
        observation_space = Box(-1, 2, (7,), np.float64)

    batchsim.check_task(Shop, steps=12)
    with pytest.raises(ValueError, match=r"observation_space allows .*test_object_fields\.py"):
        batchsim.check_task(Narrow, steps=12)


def test_a_resumed_run_goes_on_with_its_objects():
    small = {"num_envs": 8, "rollout_steps": 4}
    whole, half = (batchsim.train_ppo(Shop, total_steps=n, **small) for n in (128, 64))
    resumed = batchsim.train_ppo(Shop, total_steps=128, resume=half)
    np.testing.assert_array_equal(resumed.policy.weights, whole.policy.weights)


def test_shards_carry_the_objects():
    def by_length(seen):
        return seen[:, 0].astype(int) % 3

    whole, env = started(), started()
    batchsim.collect(whole, by_length, 5)
    split = ShardedRollout(env, by_length, 5)
    split.join([run_shard(split.job(), shard) for shard in split.shards(2)])
    assert env.get_attr("queue").tolist() == whole.get_attr("queue").tolist()
    assert traffic(env).moved > 0


def test_a_single_lane_has_them_as_attributes():
    env = SingleEnv(Shop)
    env.reset(seed=0)
    env.queue = [Job(2), Job(5)]
    assert (env.queue, env.phase, env.state.tolist()) == ([Job(2), Job(5)], "idle", [0, 0])
    assert env.step(0)[0][0] == 3
