"""The built-in policy obeys action masks, in acting and in learning."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from learn.nn.reference import learner_for, problem
from numpy.testing import assert_allclose, assert_array_equal

import batchsim
from batchsim.learn.ppo import MEASURES

SEEN = Box(-1, 1, (1,))


def with_logits(action, logits):
    policy = learner_for(SEEN, action, hidden=()).policy
    [(matrix, biases)] = policy.layers()
    matrix[:], biases[:] = 0, logits
    return policy


@pytest.mark.parametrize("masked", range(3))
def test_a_masked_action_is_never_chosen(masked):
    legal = np.arange(3) != masked
    policy = with_logits(Discrete(3, start=4), np.where(legal, 0, 1e9))
    observations, masks = np.zeros((1_000_000, 1), np.float32), np.tile(legal, (1_000_000, 1))
    actions, extras = policy.exploring(0)(observations, action_mask=masks)
    counts = np.bincount(actions - 4, minlength=3)
    assert counts[masked] == 0
    assert_allclose(counts[legal], 500_000, rtol=0.01)
    assert_allclose(extras["log_probs"], np.log(0.5), rtol=1e-6)
    assert policy([0.0], action_mask=legal) == 4 + legal.argmax()
    assert policy([0.0]) == 4 + masked


def test_the_parts_of_a_mask_lie_side_by_side():
    policy = with_logits(MultiDiscrete([2, 3]), [1, 0, 0, -1e9, 2])
    masks = [[0, 1, 1, 1, 1], [1, 1, 0, 1, 0], [1, 0, 1, 1, 0]]
    assert policy(np.zeros((3, 1)), masks).tolist() == [[1, 2], [0, 1], [0, 0]]


def test_a_row_with_no_legal_action_gives_no_nan():
    policy = with_logits(Discrete(3), [0, 1, 0])
    actions, extras = policy.exploring(0)(np.zeros((50, 1)), np.zeros((50, 3), bool))
    assert np.isfinite(extras["log_probs"]).all()
    assert set(actions) == {0, 1, 2}


@pytest.mark.parametrize(
    ("action", "mask", "message"),
    [
        (Box(0, 1, (2,)), [[True, True]], "Box, so it cannot obey"),
        (Discrete(3), [[True, True]], r"shape \(1, 3\), not \(1, 2\)"),
        (Discrete(3), [True] * 3, r"shape \(1, 3\), not \(3,\)"),
        (Discrete(3), [[0, 0, -np.inf]], "True"),
        (Discrete(3), [[0, 1, 2]], "True"),
    ],
)
def test_a_mask_that_cannot_be_obeyed_is_refused(action, mask, message):
    with pytest.raises(ValueError, match=message):
        learner_for(SEEN, action).policy(np.zeros((1, 1)), action_mask=mask)


@pytest.mark.parametrize("legal", [1, 2, 7])
def test_equally_likely_legal_actions_have_an_entropy_of_log_k(legal):
    learner, batch, _, _ = problem(SEEN, Discrete(9), (), 40, True)
    [(matrix, biases)] = learner.policy.layers()
    matrix[:], biases[:] = 0, np.where(np.arange(9) < legal, 3, 5000)
    batch.masks[:], batch.draws[:] = np.arange(9) < legal, 0
    measures = learner.learn(batch.rollout, 0.01)
    assert measures[MEASURES.index("entropy")] == pytest.approx(np.log(legal), abs=1e-6)
    assert all(np.isfinite(array).all() for array in learner.arrays().values())
    assert_array_equal(biases[legal:], 5000)


class Needle(batchsim.Task):
    """Three of 300 actions are legal, and the middle one pays. An illegal one is ruinous."""

    observation_space = Discrete(4)
    action_space = Discrete(300)

    class State:
        place: int

    def reset(state, rng):
        state.place = rng.integers(4)

    def step(state, action):
        offset = action - 70 * state.place
        return (float(offset == 1) if 0 <= offset < 3 else -1e6), True

    def observe(state):
        return state.place

    def action_mask(state):
        offsets = np.arange(300) - 70 * state.place
        return (offsets >= 0) & (offsets < 3)


SMALL = {"num_envs": 16, "rollout_steps": 8, "hidden": (8,), "learning_rate": 0.02}


@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_every_ratio_is_1_before_the_first_step(mode):
    settings = SMALL | {"epochs": 1, "minibatch_size": 128, "autoreset_mode": mode}
    history = batchsim.train_ppo(Needle, total_steps=300, **settings).history
    assert_array_equal(history["kl"], 0)
    assert_array_equal(history["clip_fraction"], 0)
    assert history["entropy"][0] == pytest.approx(np.log(3), abs=1e-3)


@pytest.mark.parametrize("steps", [1500, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_many_actions_with_few_legal_ones_are_learnt_and_reloaded(steps, tmp_path):
    run = batchsim.train_ppo(Needle, total_steps=steps, **SMALL)
    assert (run.history["return"] >= 0).all()
    run.policy.save(tmp_path / "policy")
    policy, env = batchsim.load_policy(tmp_path / "policy"), batchsim.make(Needle, 8)
    assert policy.masked
    assert batchsim.evaluate(policy, env, 32, 0).returns.mean() == 1
