"""The update's advantages and statistics against the public `gae` and plain NumPy."""

import numpy as np
import pytest
from engine.wide import Choir, Relay
from learn.nn.reference import through
from learn.toys import assert_same_runs
from numpy.testing import assert_allclose

import batchsim
from batchsim.learn.nn.architecture import Architecture
from batchsim.learn.ppo import PPO, PPOSettings


def values_of(learner, observations):
    spec, weights = learner.policy.spaces.observation, learner.arrays()["weights"]
    critic = weights[len(learner.policy.frozen().weights) :]
    layers = Architecture.of_critic(learner.policy.inputs, (4,)).linears(critic)
    return through(layers, spec.flat(observations))[..., 0]


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize("task", ["CartPole-v1", Choir, Relay])
def test_targets_are_those_of_gae_on_scaled_rewards(task, mode):
    options = {"autoreset_mode": mode, "max_episode_steps": 9 if task == "CartPole-v1" else 5}
    env = batchsim.make(task, 5, **options)
    env.reset(seed=0)
    settings = PPOSettings(hidden=(4,), gamma=0.9, lam=0.8, normalize_observations=False)
    learner = PPO(env, settings, 0)
    rollout = batchsim.collect(env, learner.policy.exploring(0), 23)
    learner.learn(rollout, 0.0)
    batch, valid = learner._batches.batch_of(rollout), rollout.valid

    sums = rollout.rewards.copy()
    for step in range(1, 23):
        sums[step] += (0.9 * sums[step - 1].T * ~rollout.first[step]).T
    rewards = np.clip(rollout.rewards / sums[valid].std(), -10, 10)
    values = [
        values_of(learner, each) for each in (rollout.observations, rollout.next_observations)
    ]
    advantages, returns = (each[valid] for each in rollout.gae(*values, 0.9, 0.8, rewards=rewards))
    advantages = (advantages - advantages.mean()) / advantages.std()

    samples = np.sort(batch.samples[: batch.counts[0]])
    assert_allclose(batch.returns[samples], returns.ravel(), atol=5e-4)
    assert_allclose(batch.advantages[samples], advantages.ravel(), atol=1e-3)


def test_running_moments_equal_numpys_far_from_zero():
    env = batchsim.make("Pendulum-v1", 3, autoreset_mode="same_step")
    learner, random, tables = PPO(env, PPOSettings(), 0), np.random.default_rng(0), []
    for steps in (1, 40, 1, 70):
        rollout = batchsim.collect(env, learner.policy.exploring(0), steps)
        rollout.observations[:] = random.normal(1e6, 3, rollout.observations.shape)
        tables.append(rollout.observations.reshape(-1, 3).astype(float))
        learner.learn(rollout, 0.0)
    table = np.vstack(tables)
    expected = [[len(table)] * 3, (table - learner.policy.offsets).mean(axis=0), table.var(axis=0)]
    assert_allclose(learner.arrays()["observation_moments"], expected, rtol=1e-9)


def test_one_seed_gives_one_run_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr("batchsim.compiler.backend.pool.allowed_threads", lambda: 8)
    sizes = {"num_envs": 128, "minibatch_size": 600, "hidden": (48, 48), "total_steps": 12_000}
    one, *others = (batchsim.train_ppo("Pendulum-v1", num_threads=n, **sizes) for n in (1, 2, 5))
    for other in others:
        assert_same_runs(one, other)
