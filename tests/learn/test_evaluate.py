"""`evaluate`: fixed quotas, seeds, and episodes that never end."""

import gymnasium
import numpy as np
import pytest
from learn.toys import KINDS, clocks, zeros

import batchsim
from batchsim.engine.protocol import MODES


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", MODES)
def test_short_episodes_are_not_favoured(kind, mode):
    result = batchsim.evaluate(zeros, clocks(kind, [2, 20], mode), 4)
    assert result.lengths.tolist() == result.returns.tolist() == [2, 20, 2, 20]


@pytest.mark.parametrize("episodes", [1, 2, 7])
def test_gives_exactly_the_episodes_asked_for(episodes):
    result = batchsim.evaluate(zeros, clocks("batchsim", [4, 1, 2]), episodes)
    assert result.lengths.tolist() == ([4, 1, 2] * 3)[:episodes]


def test_a_seed_gives_gymnasium_s_episodes_and_changes_no_statistic():
    policy = batchsim.train_ppo("CartPole-v1", total_steps=1).policy
    scaling, seeds = policy.scaling.copy(), batchsim.derive_seeds(5, 3)
    env = batchsim.make("CartPole-v1", 3, exact=True)
    reference = gymnasium.make_vec("CartPole-v1", 3, "sync")
    results = [batchsim.evaluate(policy, each, 8, seeds) for each in (env, env, reference)]
    assert results[0].returns.tolist() == results[1].returns.tolist() == results[2].returns.tolist()
    np.testing.assert_array_equal(policy.scaling, scaling)


def test_an_endless_episode_is_an_error():
    with pytest.raises(RuntimeError, match="lane 1's episode has not ended"):
        batchsim.evaluate(zeros, clocks("batchsim", [2, 900]), 2, max_steps=50)
