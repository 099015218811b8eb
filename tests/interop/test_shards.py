"""A rollout cut into shards and joined again is the rollout of one env. No cluster is needed."""

import copy
import pickle
from dataclasses import fields

import cloudpickle
import numpy as np
import pytest
from engine.wide import Choir, Clocks, Relay

import batchsim
from batchsim.interop.shards import ShardedRollout, run_shard

LANES = 11
MARKETS = [batchsim.LaneConfig(1 + i % 3, 8 + i, seed=i, costs="worst_case") for i in range(LANES)]
CASES = {
    "CartPole-v1": {"length": np.linspace(0.3, 0.8, LANES), "gravity": batchsim.Uniform(5, 15)},
    "Pendulum-v1": {"frame_stack": 3, "rescale_action": (0, 1), "max_episode_steps": 9, "g": 7},
    "Trading-v0": {"lanes": MARKETS, "lookback": 3},
}


def sharded(env, policy, steps, count, infos=()):
    split = ShardedRollout(env, policy, steps, infos)
    sent = [cloudpickle.dumps((split.job(), shard)) for shard in split.shards(count)]
    return split.join([run_shard(*pickle.loads(each)) for each in sent])


def arrays_of(rollout):
    return {
        each.name: getattr(rollout, each.name) for each in fields(rollout) if each.name[0] != "_"
    }


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
@pytest.mark.parametrize(("task", "network"), [*((t, None) for t in CASES), ("Pendulum-v1", "gru")])
def test_shards_give_the_whole_envs_rollouts(task, network, mode):
    env = batchsim.make(task, LANES, autoreset_mode=mode, **CASES[task])
    policy = batchsim.train_ppo(copy.deepcopy(env), total_steps=1, network=network).policy
    env.reset(seed=1)
    whole = copy.deepcopy(env)
    ours, theirs = policy.exploring(5), policy.exploring(5)
    for count in (3, LANES, None, 1, 2):  # Episodes, and the policy's noise, span the rollouts.
        got = sharded(env, ours, 13, count) if count else batchsim.collect(env, ours, 13)
        wanted = batchsim.collect(whole, theirs, 13)
        np.testing.assert_equal(arrays_of(got), arrays_of(wanted))
        np.testing.assert_equal(env.snapshot().arrays, whole.snapshot().arrays)
    assert len(wanted.episode_returns)


def test_an_error_names_the_lane_in_the_whole_env_and_moves_nothing():
    env = batchsim.make("CartPole-v1", 8)
    env.reset(seed=0)
    env.set_attr("x", np.arange(8) == 6)
    before = env.snapshot().arrays
    with pytest.raises(ValueError, match="lane 6: the action 2"):
        sharded(env, lambda seen: 2 * (seen[:, 0] > 0.5), 5, 4)
    np.testing.assert_equal(env.snapshot().arrays, before)


def test_a_policy_with_its_own_random_numbers_is_refused():
    generator = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"exploring\(seed\)"):
        sharded(
            batchsim.make("CartPole-v1", 64), lambda x: generator.integers(2, size=len(x)), 5, 2
        )


def last_legal(observations, action_mask):
    return action_mask.shape[-1] - 1 - action_mask[..., ::-1].argmax(-1), {"mask": action_mask}


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
@pytest.mark.parametrize("task", [Clocks, Choir, Relay])
def test_structured_observations_masks_and_agents_are_carried(task, mode):
    env = batchsim.make(task, 5, autoreset_mode=mode, frame_stack=2, compiled=False)
    policy = batchsim.train_ppo(
        copy.deepcopy(env), total_steps=1, rollout_steps=2, eval_episodes=2
    ).policy
    env.reset(seed=1)
    whole = copy.deepcopy(env)
    plain = policy if task is Choir else last_legal
    for ours, theirs in ((policy.exploring(5), policy.exploring(5)), (plain, plain)):
        got, wanted = sharded(env, ours, 9, 3), batchsim.collect(whole, theirs, 9)
        np.testing.assert_equal(arrays_of(got), arrays_of(wanted))
        np.testing.assert_equal(env.snapshot().arrays, whole.snapshot().arrays)
    assert len(wanted.episode_returns)


def test_infos_are_carried():
    env = batchsim.make("Trading-v0", lanes=MARKETS, lookback=3)
    env.reset(seed=1)
    whole, policy = copy.deepcopy(env), lambda seen: np.full((len(seen), 3), 0.2)
    got = sharded(env, policy, 13, 4, ["nav"])
    np.testing.assert_equal(got.infos, batchsim.collect(whole, policy, 13, infos=["nav"]).infos)
    assert got.infos["nav"].shape == (13, LANES)
