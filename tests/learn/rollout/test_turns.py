"""Advantages of several agents, against each agent's own record worked out slowly."""

import numpy as np
import pytest
from learn.rollout.games import Herd, Nim, last_legal

import batchsim
from batchsim.engine.protocol import MODES
from batchsim.learn import Rollout


def slow_advantages(rollout, values, next_values, gamma, lam):
    """Cut each lane into stretches of play, and follow each agent through its moves in one."""
    expected = np.zeros(values.shape)
    for lane in range(values.shape[1]):
        rows = np.flatnonzero(rollout.valid[:, lane])
        ends = (rollout.terminated | rollout.truncated)[rows, lane]
        for stretch in filter(len, np.split(rows, np.flatnonzero(ends) + 1)):
            last = stretch[-1]
            for agent in range(rollout.rewards.shape[2]):
                moves = [row for row in stretch if rollout.agents[row, lane] == agent]
                if not moves:
                    continue
                if rollout.terminated[last, lane]:
                    final = 0.0
                elif rollout.next_agents[last, lane] == agent:
                    final = next_values[last, lane]
                else:
                    final = values[moves[-1], lane]
                own = np.array([*values[moves, lane], final])
                spans = zip(moves, [*moves[1:], last + 1], strict=True)
                earned = [rollout.rewards[start:stop, lane, agent].sum() for start, stop in spans]
                errors = earned + gamma * own[1:] - own[:-1]
                for index, row in enumerate(moves):
                    weights = (gamma * lam) ** np.arange(len(moves) - index)
                    expected[row, lane] = weights @ errors[index:]
    return expected


@pytest.mark.parametrize("seed", range(20))
def test_random_games_equal_the_slow_twin(seed):
    random = np.random.default_rng(seed)
    shape, count, (gamma, lam) = random.integers(1, 25, 2), random.integers(1, 5), random.random(2)
    terminated, truncated = random.random((2, *shape)) < 0.1
    valid = np.ones(shape, bool)
    for row in range(1, shape[0] if seed % 2 else 0):  # As in next-step mode.
        valid[row] = ~(valid[row - 1] & (terminated | truncated)[row - 1])
    agents, next_agents = random.integers(count, size=(2, *shape))
    rewards = np.where(valid[..., None], random.normal(size=(*shape, count)), np.nan)
    rollout = Rollout(
        *(None, None, None, rewards, terminated, truncated, None, valid),
        agents=agents,
        next_agents=next_agents,
    )
    values, next_values = np.where(valid, random.normal(size=(2, *shape)), np.nan)
    expected = slow_advantages(rollout, values, next_values, gamma, lam)
    advantages, returns = rollout.gae(values, next_values, gamma, lam)
    np.testing.assert_allclose(advantages, expected, atol=1e-12)
    np.testing.assert_allclose(returns, np.where(valid, expected + values, 0), atol=1e-12)


def play(actions, mode, **options):
    env = batchsim.make(Nim, 1, autoreset_mode=mode, compiled=False, **options)
    env.reset(seed=0)
    env.set_attr("stones", 7)
    moves = iter(actions)
    return batchsim.collect(env, lambda _: np.array([next(moves)]), len(actions))


@pytest.mark.parametrize("mode", MODES)
def test_winner_and_loser_are_each_paid_once(mode):
    rollout = play([1, 0, 0, 2, 0], mode, toll=0.25)  # The first player takes 2, 1 and the last 3.
    assert rollout.agents[:4, 0].tolist() == [0, 0, 1, 0]
    nothing = np.zeros((5, 1))
    assert rollout.gae(nothing, nothing, 1, 0)[0][:, 0].tolist() == [-0.25, 0, -1, 1, 0]
    assert rollout.gae(nothing, nothing, 1, 1)[0][:, 0].tolist() == [0.75, 1, -1, 1, 0]
    assert rollout.episode_returns.tolist() == [[0.75, -0.75]]


@pytest.mark.parametrize("mode", MODES)
def test_a_time_limit_is_no_defeat_for_any_agent(mode):
    rollout = play([0, 0, 0], mode, max_episode_steps=3)
    values, next_values = np.array([[2.0], [4], [6]]), np.array([[99.0], [99], [10]])
    # The second player is to move at the limit. The first has only its own last value to go by.
    assert rollout.gae(values, next_values, 0.5, 0)[1][:, 0].tolist() == [3, 5, 3]


def test_agents_that_act_together_each_have_their_own_advantages():
    env = batchsim.make(Herd, 4, compiled=False)
    rollout = batchsim.collect(env, last_legal(env), 12)
    values, next_values = np.random.default_rng(0).normal(size=(2, 12, 4, 3))
    found, flags = rollout.gae(values, next_values)[0], (rollout.terminated, rollout.truncated)
    for agent in range(3):
        own = (each[..., agent] for each in (rollout.rewards, values, next_values))
        expected = batchsim.gae(*own, *flags, valid=rollout.valid)[0]
        np.testing.assert_array_equal(found[..., agent], expected)
    with pytest.raises(ValueError, match="values must have shape"):
        rollout.gae(values[..., 0], next_values)
