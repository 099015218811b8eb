"""One network shared by a task's agents, or by its like items."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from learn.toys import assert_same_runs
from numpy.testing import assert_allclose, assert_array_equal

import batchsim

SMALL = {"num_envs": 16, "rollout_steps": 8, "minibatch_size": 32, "hidden": (16,)}
SMALL |= {"learning_rate": 0.01}


class Echo(batchsim.Task):
    """Each agent is paid for naming its own card, and fined for what the next agent is paid."""

    agents = batchsim.Agents(3)
    observation_space = Discrete(3)
    action_space = Discrete(3)
    max_episode_steps = 2

    class State:
        cards = np.zeros(3, np.int64)

    def reset(state, rng):
        state.cards[:] = rng.integers(3, size=3)

    def step(state, action):
        right = (action == state.cards) * 1.0
        return right - np.roll(right, 1), False

    def observe(state, agent):
        return state.cards[agent]


def test_agents_who_act_together_each_learn_from_their_own_reward():
    run = batchsim.train_ppo(Echo, total_steps=1000, **SMALL)
    assert run.policy([[0, 1, 2], [2, 2, 0]]).tolist() == [[0, 1, 2], [2, 2, 0]]


class Nim(batchsim.Task):
    """Take one stone or two. Whoever takes the last wins, so leave a multiple of three."""

    agents = batchsim.Agents(2, take_turns=True)
    observation_space = Discrete(9)
    action_space = Discrete(2, start=1)

    class State:
        stones: int
        mover: int

    def reset(state, rng):
        state.stones, state.mover = rng.integers(1, 9), rng.integers(2)

    def step(state, action, agent):
        state.stones, state.mover = state.stones - action, 1 - agent
        return np.where(np.arange(2) == agent, 1.0, -1.0) * (state.stones == 0), state.stones == 0

    def next_agent(state):
        return state.mover

    def observe(state):
        return state.stones

    def action_mask(state):
        return True, state.stones > 1


@pytest.mark.slow
def test_self_play_finds_the_winning_moves():
    policy = batchsim.train_ppo(Nim, total_steps=3000, **SMALL).policy
    assert policy([2, 4, 5, 7, 8], np.ones((5, 2), bool)).tolist() == [2, 1, 2, 1, 2]


class Dials(batchsim.Task):
    """Each of 6 dials pays its setting times its signal times a sign that all share."""

    observation_space = Dict(on=Box(0, 1, (6,)), sign=Discrete(2), signal=Box(-1, 1, (6,)))
    action_space = Box(-1, 1, (6,))
    described = {"inputs": np.arange(7, 13)[:, None], "shared": [6], "present": np.arange(6)}

    class State:
        on = np.zeros(6)
        signal = np.zeros(6)
        sign: int

    def __init__(self, **changes):
        self.changes = changes

    def like_items(self):
        return batchsim.Items(**self.described | self.changes)

    def reset(state, rng):
        state.on[:], state.sign = rng.random(6) < 0.8, rng.integers(2)
        state.signal[:] = rng.uniform(-1, 1, 6)

    def step(state, action):
        return (action * state.signal).sum() * (2 * state.sign - 1), True

    def observe(state):
        return {"on": state.on, "sign": state.sign, "signal": state.signal}


def own_rewards(observations, next_observations, actions, rewards):
    own = actions * observations[:, 7:] * (2 * observations[:, 6:7] - 1)
    assert_allclose(own.sum(axis=1), rewards, atol=1e-5)
    return own


def dials(count=200, **options):
    return batchsim.make(Dials, count, **options).reset(seed=1)[0]


@pytest.mark.slow
@pytest.mark.parametrize(("rewards", "steps"), [(None, 2500), (own_rewards, 1000)])
def test_one_network_learns_for_all_items(rewards, steps):
    policy = batchsim.train_ppo(Dials(rewards=rewards), total_steps=steps, **SMALL).policy
    seen, order = dials(), [3, 0, 5, 1, 2, 4]
    actions, wanted = policy(seen), np.sign(seen["signal"]) * (2 * seen["sign"][:, None] - 1)
    assert policy.network == "per_item"
    assert [matrix.shape for matrix, _ in policy.layers()] == [(16, 3), (1, 16)]
    assert (np.sign(actions) == wanted)[
        (seen["on"] == 1) & (abs(seen["signal"]) > 0.3)
    ].mean() > 0.95
    assert_array_equal(actions[seen["on"] == 0], 0)
    shuffled = seen | {key: seen[key][:, order] for key in ("on", "signal")}
    assert_array_equal(policy(shuffled), actions[:, order])


def test_the_budget_holds_in_exploring_and_in_the_file(tmp_path):
    task = Dials(budget=0.05, scale=0.5, rewards=own_rewards)
    batchsim.train_ppo(task, total_steps=256, **SMALL).policy.save(tmp_path / "policy")
    policy = batchsim.load_policy(tmp_path / "policy")
    for actions in (policy(dials()), policy.exploring(0)(dials())[0]):
        assert 0.0499 < np.abs(actions).sum(axis=1).max() <= 0.05


def test_an_untrained_item_takes_the_action_nearest_to_0():
    class LongOnly(Dials):
        action_space = Box(0, 1, (6,))

    policy = batchsim.train_ppo(LongOnly(), total_steps=1, **SMALL | {"learning_rate": 0}).policy
    assert_array_equal(policy(dials()), 0)


def test_a_stack_gives_an_item_its_own_inputs_from_each_frame():
    policy = batchsim.train_ppo(Dials(), total_steps=1, frame_stack=2, **SMALL).policy
    assert policy.inputs.places[1].tolist() == [15, 12, 21, 13]  # on (2, 6), sign (2,), signal
    assert policy.inputs.present.tolist() == list(range(6, 12))


def test_items_may_have_masked_choices():
    class Switches(Dials):
        action_space = MultiDiscrete([3] * 6, start=[-1] * 6)

        def action_mask(state):
            return np.arange(18) != 5

    run = batchsim.train_ppo(Switches(rewards=own_rewards), total_steps=1000, **SMALL)
    seen = {"on": np.ones(6), "sign": 1, "signal": [0.9, 0.9, -0.9, -0.9, 0.9, 0.9]}
    assert run.policy.ignoring("masks")(seen).tolist() == [1, 1, -1, -1, 1, 1]
    assert run.policy(seen, np.arange(18) != 5)[1] != 1


@pytest.mark.parametrize("network", [None, "mlp"])
def test_a_resumed_run_keeps_its_network(network, tmp_path):
    def train(steps, **more):
        task = Dials(rewards=own_rewards)
        return batchsim.train_ppo(task, total_steps=steps, **SMALL, **more)

    train(128, network=network).save(tmp_path / "run")
    resumed = train(256, resume=tmp_path / "run")
    assert resumed.settings.network == resumed.policy.network == (network or "per_item")
    assert_same_runs(resumed, train(256, network=network))
    with pytest.raises(ValueError, match="network is"):
        train(256, resume=tmp_path / "run", network="mlp" if network is None else "per_item")


def test_a_run_does_not_resume_on_other_items(tmp_path):
    batchsim.train_ppo(Dials(budget=1), total_steps=1, **SMALL).save(tmp_path / "run")
    with pytest.raises(ValueError, match="items"):
        batchsim.train_ppo(Dials(budget=2), total_steps=200, resume=tmp_path / "run", **SMALL)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"inputs": np.arange(5)[:, None], "present": None}, {}, "first axis must be the 5 items"),
        ({"inputs": np.arange(6)}, {}, r"inputs must hold indices, with \(items, n\)"),
        ({"shared": [-1]}, {}, "shared must hold indices"),
        ({"shared": [13]}, {}, "beyond the observation's 13 numbers"),
        ({"inputs": np.arange(1, 7)[:, None]}, {}, "must be alike"),
        ({"present": [0]}, {}, "for each item"),
        ({"budget": 0}, {}, "budget must be above 0"),
        ({"rewards": lambda *given: given[-1]}, {}, r"must give shape \(128, 6\)"),
        ({"rewards": lambda *given: given[2] * np.nan}, {}, "Items.rewards gave NaN"),
        ({}, {"network": "lstm"}, "Choose from: mlp, .*, per_item"),
        ({}, {"network": "per_item", "rescale_action": (0, 1)}, "rescale_action has changed"),
    ],
)
def test_items_that_do_not_fit_are_refused(changes, settings, message):
    with pytest.raises(ValueError, match=message):
        batchsim.train_ppo(Dials(**changes), total_steps=1, **SMALL, **settings)
