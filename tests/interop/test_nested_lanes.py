"""The adapters, on tasks whose spaces are Tuples and Dicts."""

import numpy as np
import pytest
from engine.nested import Mimic, Picks, assert_same
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import check_env

import batchsim
from batchsim.interop.single import SingleEnv


class Flat(Mimic):
    """Stable-Baselines3 takes no nested observations."""

    observation_space = Picks.observation_space

    def observe(state):
        return state.card, 0


def test_a_single_env_passes_gymnasiums_checks():
    env = SingleEnv(Mimic)
    check_env(env, skip_render_check=True)
    card = env.reset(seed=0)[0][0]
    rest = env.action_space[1].sample()
    assert env.step((card, rest))[4] == {"last card": card, "hits": {0: True}}
    assert env.step((card, rest))[4] == {}


def test_stable_baselines_steps_it_as_its_own_vec_env_would():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

    ours = batchsim.to_sb3(batchsim.make(Flat, 3, autoreset_mode="same_step"))
    theirs = vec_env.DummyVecEnv([lambda: SingleEnv(Flat)] * 3)
    ours.seed(0), theirs.seed(0), ours.action_space.seed(0)
    assert_same(ours.reset(), theirs.reset())
    for _ in range(4):
        actions = [ours.action_space.sample() for _ in range(3)]
        own, other = ours.step(actions), theirs.step(actions)
        assert_same(own[:3], other[:3])
    for info, expected in zip(own[3], other[3], strict=True):
        del info["episode"]
        assert info == expected


def test_stable_baselines_floats_are_rounded_for_an_integer_box():
    pytest.importorskip("stable_baselines3")

    class Orders(Flat):
        action_space = Box(0, 9, (1,), np.int16)

        def step(action):
            return action[0], False

    env = batchsim.to_sb3(batchsim.make(Orders, 2, autoreset_mode="same_step", compiled=False))
    env.reset()
    assert env.step(np.float32([[0.2], [3.7]]))[1].tolist() == [0, 4]


def test_pettingzoo_gets_masks_as_the_space_takes_them():
    tests = pytest.importorskip("pettingzoo.test")
    env = batchsim.to_pettingzoo(Picks)
    seen = env.reset(seed=0)[0]
    assert all(seen[agent] in env.observation_space(agent) for agent in env.agents)
    actions = {a: env.action_space(a).sample(seen[a]["action_mask"]) for a in env.agents}
    assert env.step(actions)[1] == {"agent_0": 1, "agent_1": 1}
    tests.parallel_api_test(env, 10)


def test_torchrl_is_refused_a_tuple_that_it_would_transpose():
    envs = pytest.importorskip("torchrl.envs")

    class Pairs(Flat):
        action_space = Mimic.action_space[0]

    env = batchsim.make(Pairs, 2, autoreset_mode="disabled")
    with pytest.raises(TypeError, match="items of a batched Tuple"):
        envs.GymWrapper(env, categorical_action_encoding=True)
