"""Starting from a policy, a callback's schedules, and a policy as the opponent."""

import copy
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers.vector import NormalizeObservation
from learn.rollout import games
from learn.rollout.games import Herd, Nim, last_legal
from learn.toys import assert_same_runs, zeros

import batchsim
from batchsim.cli.main import main

POLE, SMALL = "CartPole-v1", {"num_envs": 4, "rollout_steps": 16}
GAME = SMALL | {"hidden": (4,), "eval_episodes": 8, "eval_every": 64}


@pytest.fixture(scope="module")
def first():
    return batchsim.train_ppo(POLE, total_steps=256, hidden=(5,), **SMALL)


def test_a_new_run_begins_with_a_policy_s_weights(first, tmp_path):
    first.policy.save(tmp_path / "policy.npz")
    first.save(tmp_path / "run.npz")
    weights = first.policy.weights.copy()
    given = SMALL | {"seed": 3, "total_steps": 64, "gravity": 5.0}
    still = batchsim.train_ppo(POLE, start_from=first.policy, learning_rate=0, **given)
    np.testing.assert_array_equal(still.policy.weights, weights)
    assert (still.updates, still.seed, still.settings.hidden) == (1, 3, (5,))
    sources = (first.policy, first, tmp_path / "policy.npz", str(tmp_path / "run.npz"))
    runs = [batchsim.train_ppo(POLE, start_from=each, **given) for each in sources]
    for run in runs[1:]:
        assert_same_runs(run, runs[0])
    np.testing.assert_array_equal(first.policy.weights, weights)
    given.pop("seed")
    for trial in batchsim.sweep(POLE, [3], {"start_from": sources}, progress=False, **given):
        assert_same_runs(trial, runs[0])


def test_a_script_that_is_run_again_resumes(first, tmp_path):
    given, path = SMALL | {"start_from": first}, tmp_path / "run.npz"
    batchsim.train_ppo(POLE, total_steps=64, checkpoint=path, **given)
    batchsim.train_ppo(POLE, total_steps=128, checkpoint=path, resume=path)
    resumed = batchsim.train_ppo(POLE, total_steps=192, resume=path, **given)
    assert_same_runs(copy.deepcopy(resumed), batchsim.train_ppo(POLE, total_steps=192, **given))
    with pytest.raises(ValueError, match="did not start from this policy"):
        batchsim.train_ppo(POLE, resume=path, start_from=resumed)


def test_an_unfit_start_is_refused(first):
    with pytest.raises(ValueError, match=r"policy to start from has hidden=\(5,\)"):
        batchsim.train_ppo(POLE, start_from=first, hidden=(6,))
    with pytest.raises(ValueError, match="policy to start from has network='mlp'"):
        batchsim.train_ppo(POLE, start_from=first, network="gru")
    with pytest.raises(ValueError, match="policy to start from was trained on observations"):
        batchsim.sweep(POLE, [0], start_from=first, frame_stack=2)
    with pytest.raises(TypeError, match="start_from must be a trained policy"):
        batchsim.train_ppo(POLE, start_from=zeros)


def test_a_start_needs_the_policy_s_wrappers_and_gives_them_its_statistics():
    envs = [NormalizeObservation(batchsim.make(POLE, 4)) for _ in range(2)]
    run = batchsim.train_ppo(envs[0], total_steps=640, rollout_steps=16)
    batchsim.train_ppo(envs[1], total_steps=1, rollout_steps=16, start_from=run)
    assert envs[1].obs_rms.count > envs[0].obs_rms.count
    with pytest.raises(ValueError, match="trained through NormalizeObservation"):
        batchsim.train_ppo(POLE, start_from=run)


def test_the_command_starts_from_a_file_and_keeps_it(first, tmp_path, capsys):
    start, out = str(tmp_path / "start.npz"), str(tmp_path / "out.npz")
    first.policy.save(start)
    line = ["train", POLE, "--steps=1", "--start-from", start, "--set=learning_rate=0"]
    assert main([*line, "--out", out]) == main([*line, "--out", out, "--resume"]) == 0
    np.testing.assert_array_equal(batchsim.load_policy(out).weights, first.policy.weights)
    assert main([*line, "--out", start]) == 1
    assert "is an input" in capsys.readouterr().err


def test_a_rate_decays_until_it_is_set():
    rates, weights = [], []

    def callback(run):
        if run.updates == 2:
            run.learning_rate *= 0.5
        if run.updates == 4:
            run.learning_rate = 0
        rates.append(run.learning_rate)
        weights.append(run.policy.weights.tobytes())

    given = SMALL | {"learning_rate": 0.03, "decay_steps": 64}
    batchsim.train_ppo(POLE, total_steps=320, callback=callback, **given)
    assert rates == pytest.approx([0.015, 0.005, 0.005, 0, 0])
    assert weights[2] != weights[3] == weights[4]


def test_a_checkpoint_keeps_a_callback_s_changes(tmp_path):
    def callback(run):
        if run.updates == 1:
            run.learning_rate, run.entropy_coef = 0.02, 0.5

    given = SMALL | {"learning_rate": 0.001, "entropy_coef": 0.0, "callback": callback}
    path, whole = tmp_path / "run.npz", batchsim.train_ppo(POLE, total_steps=256, **given)
    part = batchsim.train_ppo(POLE, total_steps=64, checkpoint=path, **given)
    for again in (given, {}):
        resumed = batchsim.train_ppo(POLE, total_steps=256, resume=path, **again)
        assert_same_runs(resumed, whole)
        assert (resumed.learning_rate, resumed.settings.entropy_coef) == (0.02, 0.5)
    assert copy.deepcopy(part).entropy_coef == 0.5
    other = batchsim.train_ppo(POLE, total_steps=256, resume=path, entropy_coef=0.1)
    assert (other.learning_rate, other.entropy_coef) == (0.02, 0.1)
    assert not np.array_equal(other.policy.weights, whole.policy.weights)


@pytest.mark.parametrize("name", ["learning_rate", "entropy_coef"])
@pytest.mark.parametrize("value", [-1, np.nan, "0.1", None])
def test_a_bad_change_is_refused(first, name, value):
    before = getattr(first, name)
    with pytest.raises((TypeError, ValueError), match=f"{name} must be"):
        setattr(first, name, value)
    assert getattr(first, name) == before


class Gifts(batchsim.Task):
    """Each of two agents moves once, and the other is paid that move."""

    observation_space, action_space = Discrete(3), Discrete(9)
    agents = batchsim.Agents(2, take_turns=True)

    class State:
        moves: int

    class Info:
        moves: int

    def reset(state):
        state.moves = 0

    def step(state, action, info):
        info.moves = state.moves = state.moves + 1
        return 1.0 * action * (np.arange(2) == state.moves % 2), state.moves == 2

    def observe(state):
        return state.moves

    def next_agent(state):
        return state.moves % 2


def test_the_opponent_may_be_a_function_which_a_resumed_run_needs_again(tmp_path):
    given, path = GAME | {"eval_opponent": lambda seen: zeros(seen) + 7}, tmp_path / "run.npz"
    run = batchsim.train_ppo(Gifts, total_steps=128, checkpoint=path, infos="moves", **given)
    assert run.evaluations == [(64, 7), (128, 7)]
    assert run.eval_infos == {"moves": [(64, 2), (128, 2)]}
    with pytest.raises(ValueError, match="give it again as eval_opponent"):
        batchsim.train_ppo(Gifts, resume=path)
    assert batchsim.train_ppo(Gifts, total_steps=192, resume=path, **given).eval_return == 7
    assert batchsim.train_ppo(Gifts, total_steps=192, resume=run).eval_return == 7
    assert batchsim.train_ppo(Gifts, resume=run, eval_opponent=zeros).evaluations[-1] == (128, 0)
    assert batchsim.sweep(Gifts, [0], total_steps=1, progress=False, **given)[0].eval_return == 7


def test_a_checkpoint_keeps_a_trained_opponent(tmp_path, capsys):
    rival, path, file = batchsim.train_ppo(Nim, 5, total_steps=1), tmp_path / "run", tmp_path / "r"
    rival.policy.save(file)
    whole = batchsim.train_ppo(Nim, total_steps=256, eval_opponent=rival.policy, **GAME)
    assert whole.evaluations != batchsim.train_ppo(Nim, total_steps=256, **GAME).evaluations
    batchsim.train_ppo(Nim, total_steps=128, eval_opponent=file, checkpoint=path, **GAME)
    assert batchsim.train_ppo(Nim, total_steps=256, resume=path).evaluations == whole.evaluations

    line = ["train", f"{Path(games.__file__)}:Nim", "--steps=1", f"--set=eval_opponent={file}"]
    assert main([*line, "--out", str(tmp_path / "out.npz")]) == 0
    assert "greedy return" in capsys.readouterr().out
    assert main([*line, "--out", str(file)]) == 1
    assert "is an input" in capsys.readouterr().err


def test_agents_that_act_together_meet_an_opponent_in_each_seat():
    calls, legal = [], last_legal(batchsim.make(Herd))

    def opponent(observations, action_mask):
        calls.append(None)
        return legal(observations, action_mask)

    run = batchsim.train_ppo(Herd, total_steps=1, eval_opponent=opponent, **SMALL)
    assert len(run.evaluations) == 1 < len(calls)


def test_an_unfit_opponent_is_refused(first):
    for task, opponent, message in (
        (POLE, zeros, "several agents"),
        (Nim, first, "eval_opponent does not suit this env: this policy was trained with"),
        (Nim, "randon", "Did you mean 'random'"),
    ):
        with pytest.raises(ValueError, match=message):
            batchsim.train_ppo(task, eval_opponent=opponent)
    with pytest.raises(TypeError, match="or a policy"):
        batchsim.train_ppo(Nim, eval_opponent=3)


def test_a_run_inherits_the_dates_that_its_first_weights_were_trained_on(tmp_path):
    closes = 100 + np.arange(120).reshape(60, 2) % 7
    prices = batchsim.Prices(np.datetime64("2020-01-01") + np.arange(60), ("A", "B"), closes)
    small = {"prices": prices, "num_envs": 2, "rollout_steps": 4, "validation": False}
    first = batchsim.train_ppo("Trading-v0", total_steps=1, window=(30, 60), **small)
    small |= {"window": (0, 20), "checkpoint": tmp_path / "run"}
    new = batchsim.train_ppo("Trading-v0", total_steps=1, start_from=first, **small)
    resumed = batchsim.train_ppo("Trading-v0", total_steps=20, resume=tmp_path / "run", **small)
    assert new.policy.dates == resumed.policy.dates == ("2020-01-01", "2020-02-29")
    with pytest.warns(UserWarning, match="in sample"):
        batchsim.backtest(prices, resumed.policy, window=(40, 60))
