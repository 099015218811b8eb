"""`log_dir`: progress.csv and TensorBoard's events hold each update once."""

import shutil
import sys
import tempfile
import warnings

import numpy as np
import pytest

import batchsim

SMALL = {"num_envs": 4, "rollout_steps": 8, "hidden": (3,), "eval_every": 64, "eval_episodes": 2}


def table(folder):
    return np.genfromtxt(
        folder / "progress.csv", delimiter=",", names=True, excludelist=[]
    ).tolist()


def rows_of(run):
    evaluations = [dict(run.evaluations).get(steps, np.nan) for steps in run.history["steps"]]
    return list(zip(*run.history.values(), evaluations, strict=True))


def test_a_run_killed_after_its_checkpoint_logs_each_update_once(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    logs, path, early = tmp_path / "a/b", tmp_path / "a/b/run", tmp_path / "early"

    def save_early(run):
        np.testing.assert_equal(np.atleast_2d(table(logs)), rows_of(run))
        if run.updates == 3:
            run.save(early)

    with warnings.catch_warnings(action="error", category=UserWarning):
        arguments = {"log_dir": logs, "checkpoint": path, **SMALL}
        batchsim.train_ppo("CartPole-v1", total_steps=200, callback=save_early, **arguments)
        shutil.copy(early, path)
        run = batchsim.train_ppo("CartPole-v1", total_steps=320, resume=path, **arguments)
    np.testing.assert_equal(table(logs), rows_of(run))
    header = (logs / "progress.csv").read_text().splitlines()[0]
    assert header.split(",") == [*run.history, "eval_return"]

    events = reader.EventAccumulator(str(logs), purge_orphaned_data=False).Reload()
    assert [each.step for each in events.Scalars("kl")] == list(range(32, 321, 32))
    np.testing.assert_allclose(
        [each.value for each in events.Scalars("kl")], run.history["kl"], 1e-6
    )
    assert [(each.step, each.value) for each in events.Scalars("eval_return")] == run.evaluations


@pytest.mark.filterwarnings("ignore:only progress.csv")
def test_another_run_s_logs_are_kept(tmp_path):
    other = batchsim.train_ppo("CartPole-v1", total_steps=1, **SMALL)
    batchsim.train_ppo("CartPole-v1", total_steps=1, log_dir=tmp_path, **SMALL)
    for folder, resume in (("old1", None), ("old2", other)):
        before = {p.name: p.read_bytes() for p in tmp_path.glob("*.*") if p.stat().st_size}
        with pytest.warns(UserWarning, match=f"kept as {folder}/progress.csv"):
            run = batchsim.train_ppo(
                "CartPole-v1", 0, None, 64, resume=resume, log_dir=tmp_path, **SMALL
            )
        assert {p.name: p.read_bytes() for p in (tmp_path / folder).iterdir()} == before
        np.testing.assert_equal(table(tmp_path), rows_of(run))


@pytest.mark.filterwarnings("ignore:earlier results")
@pytest.mark.parametrize("module", ["event_accumulator", "plugin_event_accumulator"])
def test_a_tensorboard_that_is_watching_shows_each_update_once(tmp_path, module):
    reader = pytest.importorskip(f"tensorboard.backend.event_processing.{module}")

    def train(steps, resume):
        arguments = {"log_dir": tmp_path, "resume": resume, **SMALL}
        return batchsim.train_ppo("CartPole-v1", total_steps=steps, **arguments)

    early, watcher = train(64, None), reader.EventAccumulator(str(tmp_path))
    read = watcher.Tensors if module.startswith("plugin") else watcher.Scalars
    watcher.Reload()
    for steps, resume in ((192, early), (128, early), (96, None)):
        run = train(steps, resume)
        watcher.Reload()
        assert [each.step for each in read("kl")] == run.history["steps"].tolist()
    assert len(table(tmp_path / "old1")) == 192 // 32


@pytest.mark.filterwarnings("ignore:only progress.csv")
@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted")
def test_logs_that_go_missing_are_written_again_or_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    logs = tmp_path / "logs"

    def train(spoil):
        arguments = {"callback": lambda run: run.updates != 2 or spoil(), **SMALL}
        return batchsim.train_ppo("CartPole-v1", total_steps=128, log_dir=logs, **arguments)

    run = train(lambda: shutil.rmtree(logs))
    np.testing.assert_equal(table(logs), rows_of(run))
    shutil.rmtree(logs)
    with pytest.raises(OSError, match="the logs were not written") as caught:
        train(lambda: shutil.rmtree(logs) or logs.touch())
    (rescued,) = tmp_path.glob("batchsim-*/*")
    assert caught.value.run.steps == batchsim.train_ppo("CartPole-v1", resume=rescued).steps == 128


def test_without_tensorboard_the_table_is_still_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.warns(UserWarning, match=r"only progress.csv.*\[logs\]"):
        run = batchsim.train_ppo("CartPole-v1", total_steps=64, log_dir=tmp_path, **SMALL)
    np.testing.assert_equal(table(tmp_path), rows_of(run))


def test_a_file_is_no_log_dir():
    with pytest.raises(NotADirectoryError, match="is a file"):
        batchsim.train_ppo("CartPole-v1", log_dir=f"{__file__}/logs")
