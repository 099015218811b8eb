"""`train_ppo` with structured observations, masks and several agents."""

import numpy as np
import pytest
from engine.wide import PARTS, Choir, Clocks, Relay, clock_of
from gymnasium.spaces import Discrete
from learn.toys import assert_same_runs

import batchsim
from batchsim.cli.main import main
from batchsim.engine.protocol import MODES

SMALL = {"num_envs": 8, "rollout_steps": 16, "hidden": (8,), "learning_rate": 0.02}


class Nim(batchsim.Task):
    """Take one to three of ten stones; the last one wins. So leave a multiple of four."""

    agents = batchsim.Agents(2, take_turns=True)
    observation_space, action_space = Discrete(11), Discrete(3, start=1)
    ppo_preset = SMALL | {"num_envs": 16, "eval_episodes": 32}

    class State:
        stones: int = 10
        mover: int

    def reset():
        pass

    def step(state, action):
        if action > state.stones:
            raise ValueError("an illegal move")
        state.stones -= action
        won = 1.0 if state.stones == 0 else 0.0
        rewards = (won, -won) if state.mover == 0 else (-won, won)
        state.mover = 1 - state.mover
        return rewards, state.stones == 0

    def next_agent(state):
        return state.mover

    def observe(state):
        return state.stones

    def action_mask(state):
        return state.stones >= 1, state.stones >= 2, state.stones >= 3

    def render(state):
        return np.full((4, 4, 3), 20 * state.stones, np.uint8)


@pytest.mark.slow
def test_self_play_finds_the_winning_moves_and_is_judged_against_random_ones():
    run = batchsim.train_ppo(Nim, total_steps=6000)
    stones = np.array([1, 2, 3, 5, 6, 7, 10])
    assert run.policy(stones, stones[:, None] > np.arange(3)).tolist() == (stones % 4).tolist()
    assert run.history["return"][-1] > 0.5  # The first agent's, who can always win.
    assert 0.7 < run.eval_return <= 1
    with_itself = {"total_steps": 256, "eval_opponent": "self"}
    assert batchsim.train_ppo(Nim, **with_itself).eval_return == 0


def test_both_seats_count_equally():
    class Unfair(Nim):
        def step():
            return (3.0, -1.0), True

    run = batchsim.train_ppo(Unfair, total_steps=1, eval_episodes=5, compiled=False)
    assert run.eval_return == 1


@pytest.mark.slow
def test_agents_who_act_together_share_a_policy_and_a_mean_return():
    arguments = {"eval_every": 10**6, "eval_episodes": 32, **SMALL}
    run = batchsim.train_ppo(Choir, total_steps=1280, **arguments)
    assert run.steps == 1280
    returns = batchsim.evaluate(run.policy, batchsim.make(Choir, 32), 32, 0).returns
    assert run.eval_return == pytest.approx(returns.mean(), abs=1)
    assert run.history["return"][-1] > run.history["return"][0]


@pytest.mark.slow
@pytest.mark.parametrize("key", PARTS)
def test_every_kind_of_observation(key):
    run = batchsim.train_ppo(clock_of(key), total_steps=128, frame_stack=2, compiled=False, **SMALL)
    assert run.policy.masked
    assert np.isfinite(run.history["value_loss"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", [Clocks, Choir, Relay])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, task, mode):
    options = {"autoreset_mode": mode, "frame_stack": 2, "compiled": False, "eval_episodes": 2}
    options |= SMALL | {"num_envs": 3, "rollout_steps": 5}
    batchsim.train_ppo(task, total_steps=20, checkpoint=tmp_path / "run", **options)
    resumed = batchsim.train_ppo(task, total_steps=60, resume=tmp_path / "run")
    assert_same_runs(resumed, batchsim.train_ppo(task, total_steps=60, **options))


@pytest.mark.slow
def test_the_commands_make_only_legal_moves(tmp_path, monkeypatch, capsys):
    pytest.importorskip("PIL")
    monkeypatch.chdir(tmp_path)
    task = f"{__file__}:Nim"
    assert main(["train", task, "--steps", "1", "--best"]) == 0
    assert "greedy return" in capsys.readouterr().out
    for words in ([task], ["Nim.best.npz", task]):
        assert main(["render", *words, "--lanes", "9"]) == 0
