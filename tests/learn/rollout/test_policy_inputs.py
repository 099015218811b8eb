"""A policy gets the masks that it takes or needs, and a rollout the infos that were asked for."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from learn.rollout.test_contract import TAXI
from learn.toys import PythonClock, clocks, zeros

import batchsim


@pytest.fixture(scope="module")
def masked():
    return batchsim.train_ppo("Taxi-v4", total_steps=1).policy


class Unmasked(gymnasium.Wrapper):
    def reset(self, **arguments):
        return self.env.reset(**arguments)[0], {}

    def step(self, action):
        return *self.env.step(action)[:4], {}


def test_a_policy_that_was_trained_with_masks_needs_them(masked):
    seen, info = (env := batchsim.make("Taxi-v4", 4)).reset(seed=0)
    hiding = SyncVectorEnv([lambda: Unmasked(gymnasium.make(TAXI))])
    for call in (
        lambda: masked(seen),
        lambda: masked.exploring(0)(seen),
        lambda: batchsim.collect(env, lambda seen: masked(seen), 1),
        lambda: batchsim.collect(hiding, masked, 1),
        lambda: batchsim.evaluate(masked, hiding, 1),
    ):
        with pytest.raises(ValueError, match="trained with action masks"):
            call()
    anything = np.ones_like(info["action_mask"])
    np.testing.assert_array_equal(masked.ignoring("masks")(seen), masked(seen, anything))


def test_so_does_its_module(masked):
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match="trained with action masks"):
        masked.to_torch()(np.arange(3))


@pytest.mark.parametrize("name", ["action_mask", "action_masks"])
def test_masks_are_given_also_after_the_caller_s_reset(name):
    env, given = gymnasium.make_vec(TAXI, 2, "sync"), []
    policy = {
        "action_mask": lambda seen, action_mask=None: given.append(action_mask) or zeros(seen),
        "action_masks": lambda seen, action_masks=None: given.append(action_masks) or zeros(seen),
    }[name]
    env.reset(seed=0)
    rollout = batchsim.collect(env, policy, 3)
    mask_of = np.vectorize(env.envs[0].unwrapped.action_mask, signature="()->(n)")
    np.testing.assert_array_equal(given, mask_of(rollout.observations))


def test_an_env_without_masks_is_not_reset_for_them():
    env = gymnasium.make_vec("CartPole-v1", 2, "sync")
    start, _ = env.reset(seed=0)
    rollout = batchsim.collect(env, lambda seen, action_mask=None, mask=None: zeros(seen), 1)
    np.testing.assert_array_equal(rollout.observations[0], start)


def test_masks_that_a_reset_lacks_are_refused():
    class Late(Unmasked):
        step = gymnasium.Wrapper.step

    env = SyncVectorEnv([lambda: Late(gymnasium.make(TAXI))])
    with pytest.raises(ValueError, match="its reset does not"):
        batchsim.collect(env, lambda seen, action_mask=None: zeros(seen), 2)


@pytest.mark.parametrize(
    "policy",
    [
        lambda seen, mask=None: zeros(seen),
        lambda seen, *, legal_actions=None: zeros(seen),
        lambda seen, actionMask: zeros(seen),
        lambda seen, episode_start=None: zeros(seen),
    ],
)
def test_a_near_miss_of_a_parameter_s_name_is_refused(policy):
    for env in (batchsim.make("Taxi-v4", 2), gymnasium.make_vec(TAXI, 2, "sync")):
        env.reset(seed=0)
        with pytest.raises(TypeError, match="would be given nothing"):
            batchsim.collect(env, policy, 1)


def test_a_default_that_binds_a_variable_is_no_near_miss():
    rollout = batchsim.collect(batchsim.make("Taxi-v4", 2), lambda s, mask=1: zeros(s) + mask, 1)
    assert rollout.actions.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    "kind", ["vector_entry_point", pytest.param("async", marks=pytest.mark.slow)]
)
def test_an_env_that_hides_its_observations_is_never_acted_on_by_stale_ones(kind):
    env = gymnasium.make_vec("CartPole-v1", 3, kind)
    assert isinstance(env, AsyncVectorEnv) == (kind == "async")
    rollouts = [batchsim.collect(env, zeros, 2) for _ in range(2)]
    env.reset(seed=0)
    rollouts.append(batchsim.collect(env, zeros, 2))
    env.close()
    assert [each.first[0].all() for each in rollouts] == [True, False, True]


class Rare(PythonClock):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"won": 5} if outcome[2] else {}


def test_an_info_that_is_seldom_there():
    env = SyncVectorEnv([lambda: Rare(2), lambda: Rare(9)])
    assert batchsim.collect(env, zeros, 1, infos={"won": -1}).infos["won"].tolist() == [[-1, -1]]
    assert batchsim.collect(env, zeros, 1, infos={"won": -1}).infos["won"].tolist() == [[5, -1]]
    assert batchsim.collect(env, zeros, 1, infos=["won"]).infos["won"].tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="Did you mean 't'"):
        batchsim.collect(clocks("from_gymnasium", [2]), zeros, 1, infos="T")
