"""The adapters, around a Gymnasium env that has been compiled."""

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeObservation
from importing.envs import Walker

import batchsim


def test_a_vector_wrapper_does_what_it_does_on_gymnasiums_own_batch():
    results = []
    for batch in (batchsim.make(Walker, 3, exact=True), SyncVectorEnv([Walker] * 3)):
        env = NormalizeObservation(batch)
        env.reset(seed=1)
        results.append([env.step(np.full(3, step % 3))[0] for step in range(20)])
    np.testing.assert_allclose(*results, 1e-4, 1e-5)


@pytest.mark.filterwarnings("ignore")
def test_torchrl_gets_the_envs_own_steps():
    envs, torch = pytest.importorskip("torchrl.envs"), pytest.importorskip("torch")
    batch = batchsim.make(Walker, 2, autoreset_mode="disabled", exact=True, gain=0.1)
    env = envs.GymWrapper(batch, categorical_action_encoding=True)
    env.set_seed(3)
    rollout = env.rollout(4, lambda seen: torch.zeros(2, dtype=torch.long))
    (original := Walker(0.1)).reset(seed=3)
    original.reset()  # TorchRL resets once to seed, and once to start.
    wanted = [original.step(0)[0][:2] for _ in range(4)]
    np.testing.assert_allclose(rollout["next", "observation"][0, :, :2], wanted, 1e-5)


def test_stable_baselines_gets_what_its_own_batch_would_give():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    ours = batchsim.to_sb3(batchsim.make(Walker, 3, autoreset_mode="same_step", exact=True))
    results = []
    for env in (ours, vec_env.DummyVecEnv([Walker] * 3)):
        env.seed(1)
        env.reset()
        env.set_attr("gain", 0.5, [1])
        env.env_method("push", 0.25, indices=[2])
        steps = [env.step(np.full(3, step % 3)) for step in range(20)]
        lasts = [x["terminal_observation"] for s in steps for x in np.array(s[3])[s[2]]]
        results.append(([s[0] for s in steps], [s[1] for s in steps], lasts, env.get_attr("gain")))
    for got, wanted in zip(*results, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-5)
