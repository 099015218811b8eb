"""`to_pettingzoo` against PettingZoo's own tests and envs."""

import copy

import gymnasium
import numpy as np
import pytest
from engine.wide import Choir, Relay
from gymnasium.spaces import MultiDiscrete
from modes import COMPILED

import batchsim

checks = pytest.importorskip("pettingzoo.test")

# Those tests also advise on style.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Chords(Choir):
    action_space = MultiDiscrete([2, 3])

    def step(state, action):
        state.totals += action.sum(axis=1)
        return state.totals, False

    def action_mask(agent):
        return np.arange(5) != agent


@pytest.mark.parametrize("compiled", COMPILED)
@pytest.mark.parametrize("options", [{}, {"frame_stack": 2, "max_episode_steps": 5}])
@pytest.mark.parametrize("task", [Relay, pytest.param("ConnectFour-v3", marks=pytest.mark.slow)])
def test_turns_pass_api_test(task, options, compiled):
    checks.api_test(batchsim.to_pettingzoo(task, compiled=compiled, **options), num_cycles=50)


@pytest.mark.parametrize("compiled", COMPILED)
@pytest.mark.parametrize(
    "task", [Choir, Chords, pytest.param("SimpleSpread-v4", marks=pytest.mark.slow)]
)
def test_agents_together_pass_parallel_api_test(task, compiled):
    from pettingzoo.utils import parallel_to_aec

    def make():
        return batchsim.to_pettingzoo(task, compiled=compiled)

    checks.parallel_api_test(make(), num_cycles=50)
    checks.api_test(parallel_to_aec(make()), num_cycles=50)


def test_connect_four_is_pettingzoos():
    original = pytest.importorskip("pettingzoo.classic.connect_four.connect_four").env()
    ours, rng = batchsim.to_pettingzoo("ConnectFour-v3", compiled=False), np.random.default_rng(0)
    assert ours.observation_space("player_1") == original.observation_space("player_1")
    for _ in range(5):
        ours.reset(), original.reset()
        for agent in original.agent_iter():
            assert (ours.agent_selection, ours.agents) == (agent, original.agents)
            assert ours.last()[1:] == original.last()[1:]
            seen, _, terminated, _, _ = ours.last()
            for other in ours.agents:
                got, wanted = ours.observe(other), original.observe(other)
                for key in ["observation"] if terminated else wanted:
                    np.testing.assert_array_equal(got[key], wanted[key], strict=True)
            action = None if terminated else rng.choice(np.flatnonzero(seen["action_mask"]))
            ours.step(action), original.step(action)
        assert not ours.agents


def test_simple_spread_is_mpes():
    original = pytest.importorskip("mpe2.simple_spread_v4").parallel_env()
    ours, rng = batchsim.to_pettingzoo("SimpleSpread-v4", compiled=False), np.random.default_rng(0)
    ours.reset(seed=3), original.reset(seed=3)
    assert ours.state_space == original.state_space
    while original.agents:
        np.testing.assert_allclose(ours.state(), original.state(), atol=1e-5)
        actions = {agent: rng.integers(5) for agent in reversed(original.agents)}
        for got, wanted in zip(ours.step(actions)[:4], original.step(actions)[:4], strict=True):
            assert got.keys() == wanted.keys()
            np.testing.assert_allclose([*got.values()], [wanted[a] for a in got], atol=1e-5)
        assert ours.agents == original.agents


def test_rewards_gather_until_an_agents_next_turn():
    env = batchsim.to_pettingzoo(Relay, compiled=False)
    env.reset(seed=0)
    rewards = []
    for action in (0, 1, 1, 1, 0):
        rewards.append(env.last()[1])
        env.step(action)
    assert rewards == [0, 2, -2, -3, 0]


def test_mistakes_are_named_and_change_nothing():
    with pytest.raises(TypeError, match="has no Agents"):
        batchsim.to_pettingzoo("CartPole-v1", compiled=False)
    with pytest.raises(ValueError, match="num_envs is for batches"):
        batchsim.to_pettingzoo(Choir, num_envs=2)
    env = batchsim.to_pettingzoo(Choir, compiled=False)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step({})
    env.reset(seed=0)
    before, actions = env.state(), dict.fromkeys(env.agents, 1)
    for wrong, message in [
        ({"agent_0": 1}, "an action for each"),
        (actions | {"agent_1": None}, "agent_1"),
        (actions | {"agent_2": 9}, "9"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.step(wrong)
    with pytest.raises(ValueError, match="unknown reset option"):
        env.reset(options={"lwo": 1})
    np.testing.assert_array_equal(env.state(), before)


def test_a_parameter_is_an_attribute():
    env = batchsim.to_pettingzoo("SimpleSpread-v4", compiled=False)
    env.local_ratio = 0.25
    assert env.local_ratio == env.batch.get_attr("local_ratio")[0] == 0.25
    assert not hasattr(env, "global_ratio")


def test_what_would_be_ignored_or_misread_is_refused():
    env = batchsim.to_pettingzoo("SimpleSpread-v4", compiled=False)
    env.reset(seed=0)
    with pytest.raises(AttributeError, match="N would change nothing"):
        env.N = 2
    with pytest.raises(AttributeError, match="max_steps would change nothing"):
        env.max_steps = 3
    with pytest.raises(ValueError, match="no masked entries"):
        env.step(dict.fromkeys(env.agents, np.ma.array(1, mask=True)))


@pytest.mark.parametrize(("before", "cycles", "length"), [(0, 3, 3), (2, 30, 30), (4, 2, 5)])
def test_max_cycles_is_the_limit_as_in_mpe(before, cycles, length):
    original = pytest.importorskip("mpe2.simple_spread_v4").parallel_env()
    for env in (batchsim.to_pettingzoo("SimpleSpread-v4", compiled=False), original):
        assert env.unwrapped.max_cycles == 25
        env.reset(seed=0)
        for step in range(length):
            if step == before:
                env.unwrapped.max_cycles = cycles
                env = env if env is original else copy.deepcopy(env)
            env.step(dict.fromkeys(env.agents, 0))
            assert bool(env.agents) == (step < length - 1)


def test_with_turns_a_cycle_is_a_move_of_each_agent():
    env = batchsim.to_pettingzoo("ConnectFour-v3", compiled=False)
    env.max_cycles = 2
    env.reset(seed=0)
    for move in range(4):
        assert not env.last()[3]
        env.step(move)
    assert (env.last()[3], env.max_cycles) == (True, 2)
