"""What is learnt depends on neither the size nor the offset of observations and rewards."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from learn.toys import assert_same_runs
from numpy.testing import assert_array_equal

import batchsim
from batchsim.learn.ppo import PPO, PPOSettings

CHANGES = [(1, 0), (1e-9, 0), (1e12, 0), (1, 2e9), (1e-3, -2e9), (1e-9, 1)]


class Sign(batchsim.Task):
    """Pays 1 for the sign of what it shows, on average 0.5 by chance. Both may be transformed."""

    action_space = Discrete(2)

    class State:
        x: float
        time: int

    class Params:
        size: float = 1.0
        offset: float = 0.0
        pay: float = 1.0
        wage: float = 0.0
        length: int = 1
        is_fatal: bool = False
        unpaid: int = 0

    def __init__(self, shape=(2,), dtype="float64", bounds=(-np.inf, np.inf)):
        self.observation_space = Box(*bounds, shape, dtype)
        self.tables.pattern = np.eye(1, np.prod(shape), 1).reshape(shape)

    class Tables:
        pattern = np.zeros(0)

    def reset(state, rng):
        state.x, state.time = rng.choice(2) - 0.5, 0

    def step(state, action, params, rng):
        is_right = action == (state.x > 0)
        state.x, state.time = rng.choice(2) - 0.5, state.time + 1
        ends = state.time >= params.length or (params.is_fatal and not is_right)
        return params.wage + params.pay * (is_right and state.time > params.unpaid), ends

    def observe(state, params, tables):
        return params.offset + params.size * state.x * tables.pattern


def share_right(steps=20_000, network=None, start_from=None, learning_rate=3e-3, **options):
    settings = {"network": network, "start_from": start_from, "learning_rate": learning_rate}
    policy = batchsim.train_ppo(Sign, total_steps=steps, hidden=(8,), **settings, **options).policy
    env = batchsim.make(Sign, 50, **options | {"pay": 1, "wage": 0, "length": 1, "unpaid": 0})
    return batchsim.evaluate(policy, env, 100, 0).returns.mean(), policy


@pytest.mark.parametrize(("size", "offset"), CHANGES)
@pytest.mark.parametrize(("network", "shape"), [("mlp", (2,)), ("gru", (2,)), ("cnn", (5, 5))])
def test_observations(network, shape, size, offset, tmp_path):
    share, policy = share_right(40_000, network, shape=shape, size=size, offset=offset)
    assert share == 1
    policy.save(tmp_path / "policy")
    seen = (
        offset
        + size * np.array([-0.5, 0.5]).reshape(2, *[1] * len(shape)) * Sign(shape).tables.pattern
    )
    assert batchsim.load_policy(tmp_path / "policy").predict(seen)[0].tolist() == [0, 1]


def test_float32_whose_mean_it_cannot_hold():
    assert share_right(dtype="float32", size=2, offset=2**24 - 1)[0] == 1


def test_a_faint_number_in_what_may_be_a_grid():
    options = {"shape": (5, 5, 3), "bounds": (0, 1), "size": 1e-4, "offset": 0.5}
    assert share_right(network="mlp", **options)[0] == 1


def test_one_outlier_hardly_changes_a_grids_scaling():
    env = batchsim.make(Sign, 64, shape=(5, 5), size=2, autoreset_mode="same_step")
    learner = PPO(env, PPOSettings(network="cnn", hidden=(4,)), 0)
    for outlier in (1, 1e9):
        rollout = batchsim.collect(env, learner.policy.exploring(0), 32)
        rollout.observations[0, 0, 2, 2] = outlier
        learner.learn(rollout, 0.0)
        np.testing.assert_allclose(learner.policy.scaling[:2].T, [[0, 1]] * 25, rtol=0.01)


@pytest.mark.parametrize("change", [{"size": 1e-3}, {"offset": 100}], ids=str)
def test_a_new_run_adapts_to_other_units(change):
    first = share_right()[1]
    assert share_right(4000, start_from=first, learning_rate=0, **change)[0] == 1


@pytest.mark.parametrize(("pay", "wage"), CHANGES)
@pytest.mark.parametrize(
    "limit", [{}, {"length": 20}, {"length": 99, "max_episode_steps": 20}], ids=str
)
def test_rewards(limit, pay, wage):
    assert share_right(pay=pay, wage=wage, **limit)[0] == 1


def test_rewards_whose_offset_is_all_that_the_first_rollouts_show():
    assert share_right(60_000, wage=2e9, length=100, unpaid=70)[0] == 1


@pytest.mark.parametrize("network", ["mlp", "gru"])
def test_an_input_that_begins_to_vary_changes_no_action_until_it_is_learnt_from(network):
    first = batchsim.train_ppo(Sign, total_steps=1, network=network, hidden=(8,)).policy
    new = batchsim.train_ppo(Sign, total_steps=1, start_from=first, offset=1e-6, learning_rate=0)
    assert first.scaling[1, 0] == 0 < new.policy.scaling[1, 0]
    seen = np.array([[1e-6, -0.5], [1e-6, 0.5]])
    before, after = (
        each.exploring(0)(seen, first=True)[1]["log_probs"] for each in (first, new.policy)
    )
    np.testing.assert_allclose(after, before, atol=1e-4)


@pytest.mark.parametrize(("wage", "share"), [(1000, 1), (-1000, 0)])
def test_an_offset_that_is_a_reason_to_last_or_to_stop_is_kept(wage, share):
    pay = -np.sign(wage)  # On its own, it would ask for the opposite.
    assert share_right(pay=pay, wage=wage, length=20, is_fatal=True)[0] == share


def test_offsets_are_resumed_and_handed_on(tmp_path):
    options = {"offset": 2e9, "wage": 1e6, "length": 7, "hidden": (4,)}
    batchsim.train_ppo(Sign, total_steps=4000, checkpoint=tmp_path / "run", **options)
    resumed = batchsim.train_ppo(Sign, total_steps=8000, resume=tmp_path / "run")
    assert_same_runs(resumed, batchsim.train_ppo(Sign, total_steps=8000, **options))
    new = batchsim.train_ppo(Sign, total_steps=1, start_from=resumed, offset=2e9, learning_rate=0)
    assert_array_equal(new.policy.offsets, [2e9, 2e9 - 0.5])
    np.testing.assert_allclose(new.policy.scaling, resumed.policy.scaling, rtol=0.01)


def test_a_run_that_holds_data_back_resumes_with_its_latest_offsets(tmp_path):
    class HeldBack(Sign):
        @classmethod
        def validation_plan(cls, options):  # No policy beats the first, which has no offsets.
            return batchsim.Validation(options, options, steps=1, score=lambda rewards: 0.0)

    options = {"offset": 2e9, "hidden": (4,)}
    first = batchsim.train_ppo(HeldBack, total_steps=4000, checkpoint=tmp_path / "run", **options)
    assert first.policy.offsets is None
    resumed = batchsim.train_ppo(HeldBack, total_steps=8000, resume=tmp_path / "run")
    assert_same_runs(resumed, batchsim.train_ppo(HeldBack, total_steps=8000, **options))
