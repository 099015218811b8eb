"""`batchsim.sweep`: its runs, its failures, its table and its plot."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading

import numpy as np
import pytest
from learn.toys import Clock, assert_same_runs

import batchsim
from batchsim.learn.ppo import PPO
from batchsim.learn.train.run import state_of
from batchsim.learn.train.sweeps import Sweep, Trial, Trials, running

SMALL = {"num_envs": 4, "rollout_steps": 8, "hidden": (3,), "progress": False}


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(running, "usable_cores", lambda: 4)
    monkeypatch.setattr(running, "allowed_threads", lambda: 8)


def test_each_trial_equals_the_run_made_alone(capsys):
    grid, fixed = {"gamma": [0.9, 0.99], "length": [0.6]}, {"total_steps": 4000}
    trials = batchsim.sweep("CartPole-v1", [4, 5, 6], grid, target_return=600, **fixed)
    order = [(gamma, seed) for gamma in grid["gamma"] for seed in (4, 5, 6)]
    assert [(trial.point["gamma"], trial.seed) for trial in trials] == order
    assert "6 of 6 runs" in capsys.readouterr().err
    for trial in trials:
        run = batchsim.train_ppo("CartPole-v1", trial.seed, 600, **trial.point, **fixed)
        assert_same_runs(trial, run)
        assert trial.evaluations == run.evaluations


def test_an_env_is_copied_for_each_run():
    env = batchsim.make("CartPole-v1", 8, gravity=5.0)
    trials = batchsim.sweep(env, range(3), total_steps=2000, progress=False)
    assert_same_runs(trials[2], batchsim.train_ppo(env, 2, total_steps=2000))


@pytest.mark.parametrize(
    ("seeds", "arguments", "at_once", "each"),
    [
        (8, {}, 4, 1),
        (2, {}, 2, 2),
        (6, {"max_cores": 3}, 3, 1),
        (4, {"num_threads": 2}, 2, 2),
        (2, {"num_threads": 9, "max_cores": 99}, 1, 4),
    ],
)
def test_the_runs_use_the_cores_given_and_no_more(seeds, arguments, at_once, each):
    barrier, seen = threading.Barrier(at_once, timeout=60), set()

    def meet(run):
        barrier.wait()
        seen.add((threading.get_ident(), state_of(run).plan.threads, state_of(run).env.num_threads))

    batchsim.sweep("CartPole-v1", range(seeds), total_steps=1, callback=meet, **arguments, **SMALL)
    assert sorted(threads[1:] for threads in seen) == [(each, each)] * at_once


def test_a_failed_run_does_not_cost_the_others():
    arguments = {"total_steps": 1, "callback": lambda run: 1 / run.seed, **SMALL}
    with pytest.warns(
        UserWarning, match="1 of 3 runs failed, first seed 0 .* ZeroDivision"
    ) as caught:
        trials = batchsim.sweep("CartPole-v1", range(3), **arguments)
    assert caught[0].filename == __file__
    assert [trial.policy is None for trial in trials] == [True, False, False]
    (row,) = trials.table("steps")
    assert (row["runs"], row["failed"], row["mean"]) == (2, 1, 32)
    with pytest.raises(RuntimeError, match="every run failed"):
        batchsim.sweep("CartPole-v1", [0], **arguments)


def test_ctrl_c_keeps_the_finished_runs_and_leaves_no_thread():
    def press(run):
        if run.seed == 2 and run.updates == 1:
            signal.raise_signal(signal.SIGINT)
        return run.seed >= 2

    before = threading.active_count()
    arguments = {"total_steps": 10**12, "callback": press, "max_cores": 1, **SMALL}
    with pytest.warns(UserWarning, match="interrupted: 2 of 9"):
        trials = batchsim.sweep("CartPole-v1", range(9), **arguments)
    assert ([trial.seed for trial in trials], trials.interrupted) == ([0, 1], True)
    with pytest.raises(KeyboardInterrupt):
        batchsim.sweep("CartPole-v1", range(2, 9), **arguments)
    assert threading.active_count() == before


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"seeds": 3}, TypeError, r"such as range\(5\)"),
        ({"seeds": []}, ValueError, "seeds must hold"),
        ({"seeds": range(10**12)}, ValueError, "10,000"),
        ({"seeds": [1, 1]}, ValueError, "listed twice"),
        ({"grid": {"gamma": 0.9}}, TypeError, "gamma"),
        ({"grid": {"gamma": [0.9, 2]}}, ValueError, "gamma must be at most 1"),
        ({"grid": {"gama": [0.9]}}, ValueError, "Did you mean 'gamma'"),
        ({"grid": {"gamma": [0.9]}, "gamma": 0.8}, ValueError, "twice"),
        ({"checkpoint": "run.npz"}, ValueError, "single run"),
        ({"max_cores": 0}, ValueError, "max_cores"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_runs(arguments, error, message):
    with pytest.raises(error, match=message):
        batchsim.sweep("CartPole-v1", **{"seeds": [0], "callback": pytest.fail, **arguments})


@pytest.mark.filterwarnings("ignore:only progress.csv")
def test_each_run_has_its_own_logs(tmp_path):
    grid = {"length": [[2, 3, 4, 5], np.arange(4) + 2], "gamma": [0.5]}
    batchsim.sweep(Clock, [0], grid, total_steps=1, log_dir=tmp_path, **SMALL)
    folders = sorted(path.parent.name for path in tmp_path.glob("*/progress.csv"))
    assert folders == ["length=0_gamma=0.5-seed0", "length=1_gamma=0.5-seed0"]


def made_up(values, label=""):
    steps = np.array([10, 20])
    return [
        Trial(seed, {}, history={"steps": steps, "return": np.array([0, value])}, label=label)
        for seed, value in enumerate(values)
    ]


def test_the_table_agrees_with_scipy():
    stats = pytest.importorskip("scipy.stats")
    values = np.random.default_rng(0).lognormal(size=30)
    table = Trials(made_up(values)).table()
    statistics = {"mean": np.mean, "iqm": lambda x, axis: stats.trim_mean(x, 0.25, axis)}
    for name, statistic in statistics.items():
        theirs = stats.bootstrap([values], statistic, method="percentile", random_state=1)
        assert table[0][name] == pytest.approx(statistic(values, axis=0))
        ours = [table[0][f"{name}_{end}"] for end in ("low", "high")]
        np.testing.assert_allclose(ours, theirs.confidence_interval, rtol=0.03)
    assert f"{values.mean():.4g} [" in str(table)


def test_one_seed_has_no_interval_and_an_unknown_return_is_not_hidden():
    one, unknown = Trials(made_up([3], "a") + made_up([1, 2, 3, np.nan], "b")).table()
    assert (one["mean"], one["iqm"]) == (3, 3)
    assert np.isnan([one["mean_low"], unknown["mean"], unknown["iqm"]]).all()


def test_the_plot_has_a_line_and_a_band_for_each_point(tmp_path):
    pytest.importorskip("matplotlib")
    trials = Trials(made_up([1, 3], "cost=$1$") + made_up([5, 9], "b"))
    (axes,) = trials.plot(tmp_path / "plot.png").axes
    assert [line.get_ydata()[-1] for line in axes.lines] == [2, 7]
    assert [band.get_paths()[0].vertices[:, 1].max() for band in axes.collections] == [3, 9]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


SCRIPT = """
import batchsim
from gymnasium.spaces import Box, Discrete

class Guess(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    def reset(): pass
    def step(action): return float(action), True
    def observe(): return 0.0

print(batchsim.sweep(Guess, range(3), total_steps=20_000, target_return=1).table()[0]["mean"])
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard(tmp_path):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=300)
    assert done.stdout == "1.0\n"


@pytest.mark.parametrize("show", [Trials.table, Trials.plot])
def test_evaluations_that_were_not_made_are_not_shown(show):
    with pytest.raises(ValueError, match="eval_every"):
        show(Trials([Trial(0, {})]), metric="eval_return")


def test_finished_trials_outlast_an_error_of_the_sweep_itself():
    work = Sweep(PPO, "CartPole-v1", [0, 1], None, {"total_steps": 1})

    def execute():
        work.finished[0] = work.jobs[0].attempt(
            lambda: batchsim.train_ppo("CartPole-v1", 0, None, 1)
        )
        raise ConnectionError("the cluster is gone")

    with pytest.warns(UserWarning, match="1 of 2 runs failed"):
        kept, lost = work.gather(execute, progress=False)
    assert (kept.steps, lost.error) == (1024, "ConnectionError: the cluster is gone")


@pytest.mark.filterwarnings("ignore:only progress.csv")
@pytest.mark.skipif(os.name != "posix", reason="an open file cannot be deleted")
def test_a_trial_whose_logs_are_lost_keeps_its_results(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    logs = tmp_path / "logs"
    spoil = {"callback": lambda _: shutil.rmtree(logs) or logs.touch(), "progress": False}
    with pytest.warns(UserWarning, match="logs were not written"):
        trials = batchsim.sweep("CartPole-v1", [0], total_steps=1, log_dir=logs, **spoil)
    assert None not in (trials[0].error, trials[0].policy)
    assert trials.table("steps")[0]["mean"] == 1024
