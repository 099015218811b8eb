"""Chosen fields of `info` in a run's history, evaluations, files and sweeps."""

import copy
import csv
from pathlib import Path

import numpy as np
import pytest
from learn import races as module
from learn.races import KINDS, Race, races
from learn.toys import assert_same_runs

import batchsim
from batchsim.cli.main import main
from batchsim.engine.protocol import MODES

SMALL = {"rollout_steps": 16, "hidden": (4,), "eval_episodes": 8}
TASK = SMALL | {"num_envs": 4}


@pytest.mark.parametrize(
    ("kind", "mode"),
    [*((kind, "same_step") for kind in KINDS), *(("task", mode) for mode in MODES)],
)
def test_a_field_is_averaged_over_the_same_episodes_as_the_return(kind, mode):
    given = SMALL | {"total_steps": 600, "eval_every": 200}
    run = batchsim.train_ppo(races(kind, 4, mode), infos=["time", "pair", "success"], **given)
    history = run.history
    np.testing.assert_allclose(history["time"], history["return"])
    np.testing.assert_allclose(history["pair"], 2 * history["return"])
    assert 0.3 < history["success"][-1] < 0.7
    assert run.eval_infos["time"] == run.evaluations != []
    plain = batchsim.train_ppo(races(kind, 4, mode), **given)
    np.testing.assert_array_equal(run.policy.weights, plain.policy.weights)
    assert (plain.eval_infos, plain.evaluations) == ({}, run.evaluations)


def test_nan_is_left_out_of_a_mean():
    run = batchsim.train_ppo(races("sync", 4), total_steps=99, infos={"success": np.nan}, **SMALL)
    assert set(run.history["success"]) == {1}


def test_a_resumed_run_keeps_its_fields_and_logs(tmp_path):
    given, path = TASK | {"eval_every": 128, "infos": ["success", "time"]}, tmp_path / "run.npz"
    batchsim.train_ppo(Race, total_steps=320, checkpoint=path, log_dir=tmp_path, **given)
    resumed = batchsim.train_ppo(Race, total_steps=640, resume=path, log_dir=tmp_path)
    whole = batchsim.train_ppo(Race, total_steps=640, **given)
    assert_same_runs(copy.deepcopy(resumed), whole)
    assert resumed.eval_infos == whole.eval_infos
    rows = list(csv.DictReader((tmp_path / "progress.csv").read_text().splitlines()))
    assert [float(row["success"]) for row in rows] == whole.history["success"].tolist()
    logged = [(int(r["steps"]), float(r["eval_time"])) for r in rows if r["eval_time"] != "nan"]
    assert logged == whole.evaluations

    other = batchsim.train_ppo(Race, total_steps=704, resume=resumed, infos="pair").history
    assert np.isnan(other["pair"]).tolist() == [True] * 10 + [False]
    np.testing.assert_array_equal(other["time"], [*whole.history["time"], np.nan])


def test_tensorboard_gets_a_field(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    given = TASK | {"eval_every": 64, "log_dir": tmp_path}
    run = batchsim.train_ppo(Race, total_steps=128, infos="time", **given)
    found = events.EventAccumulator(str(tmp_path)).Reload()
    assert [each.value for each in found.Scalars("time")] == pytest.approx(run.history["time"])
    assert [(each.step, each.value) for each in found.Scalars("eval_time")] == run.evaluations


@pytest.mark.parametrize("infos", ["kl", "return", "eval_return", ["time", "eval_time"]])
def test_the_name_of_a_column_is_refused(infos):
    with pytest.raises(ValueError, match="names another column"):
        batchsim.train_ppo(races("sync", 2), infos=infos)


@pytest.mark.parametrize("steps", [20, 10**9])
def test_an_unknown_field_is_refused(steps):
    with pytest.raises(ValueError, match="Did you mean 'time'"):
        batchsim.sweep(Race, [0], infos=["tine"])
    with pytest.raises(ValueError, match="Did you mean 'time'") as raised:
        batchsim.train_ppo(races("sync", 4), total_steps=steps, infos=["tine"], **SMALL)
    assert raised.value.run.steps < 500


def test_a_sweep_s_table_and_plot_have_the_fields():
    given = TASK | {"total_steps": 128, "infos": ["time", "success"], "progress": False}
    trials = batchsim.sweep(Race, range(3), {"gamma": [0.9]}, eval_every=64, **given)
    (row,) = table = trials.table()
    assert row["success"] == np.mean([trial.history["success"][-1] for trial in trials])
    assert row["success"] == trials.table("success")[0]["mean"]
    assert (row["eval_time"], row["eval_time_low"]) == (row["mean"], row["mean_low"])
    assert trials.table("eval_time")[0]["iqm"] == row["iqm"]
    assert str(table).splitlines()[0].split()[-3:] == ["success", "eval_time", "eval_success"]
    unevaluated = batchsim.sweep(Race, [0], **given)
    assert "eval_time" not in unevaluated.table()[0]
    with pytest.raises(ValueError, match="no run was evaluated"):
        unevaluated.table("eval_time")
    pytest.importorskip("matplotlib")
    solid, dotted = trials.plot(metric="time").axes[0].lines
    assert (solid.get_ydata()[-1], dotted.get_ydata()[-1]) == (row["time"], row["eval_time"])


def test_the_commands_report_a_field(tmp_path, capsys):
    task, path = f"{Path(module.__file__)}:Race", str(tmp_path / "race.npz")
    assert main(["train", task, "--steps=1", "--out", path, "--info=time,success"]) == 0
    history = batchsim.train_ppo(Race, total_steps=1, infos="success").history
    assert f"success {history['success'][-1]:.4g}; saved" in capsys.readouterr().out
    assert main(["eval", path, task, "--info", "time"]) == 0
    lines = {line[:13].strip(): line[13:] for line in capsys.readouterr().out.splitlines()}
    assert lines["time"] == lines["mean return"]
