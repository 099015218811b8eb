"""No way of stopping a run loses it, and none replaces another."""

import os
import signal
import subprocess
import sys
import tempfile
import warnings

import pytest
from learn.toys import PythonClock, assert_same_runs

import batchsim
from batchsim.learn.ppo import PPO
from batchsim.learn.train import saving
from batchsim.learn.train.checkpoint import Checkpoint, load_checkpoint

SMALL = {"num_envs": 4, "rollout_steps": 8, "hidden": (3,), "total_steps": 320}


def assert_goes_on(path, steps):
    assert load_checkpoint(path, PPO).counters.steps == steps
    resumed = batchsim.train_ppo("CartPole-v1", resume=path)
    assert_same_runs(resumed, batchsim.train_ppo("CartPole-v1", **SMALL))


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit, KeyboardInterrupt])
def test_an_error_in_a_callback(tmp_path, error):
    def fail(run):
        if run.updates == 3:
            raise error

    with pytest.raises(error, match="after 96 steps; resume from"):
        batchsim.train_ppo("CartPole-v1", callback=fail, checkpoint=tmp_path / "run", **SMALL)
    assert_goes_on(tmp_path / "run", 96)


@pytest.mark.parametrize(
    ("pace", "presses", "steps"), [(0, 1, 96), (1e9, 1, 128), (1e9, 2, 32)], ids=str
)
def test_ctrl_c_in_the_middle_of_an_update(tmp_path, monkeypatch, pace, presses, steps):
    """It stops at once if the last update was copied, and else waits for this one."""
    learn, calls = PPO.learn, []

    def interrupted(*arguments):
        calls.append(learn(*arguments))
        for _ in range(presses * (len(calls) == 4)):
            signal.raise_signal(signal.SIGINT)
        return calls[-1]

    monkeypatch.setattr(PPO, "learn", interrupted)
    monkeypatch.setattr(saving, "_TRAINED_PER_COPIED", pace)
    with pytest.raises(KeyboardInterrupt):
        batchsim.train_ppo("CartPole-v1", checkpoint=tmp_path / "run", **SMALL)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_goes_on(tmp_path / "run", steps)


def test_a_run_that_diverges_leaves_its_last_sound_state(tmp_path):
    class Spoiling(PythonClock):
        steps = 0

        def step(self, action):
            self.steps += 1
            seen, reward, *rest = super().step(action)
            return seen, reward if self.steps < 30 else float("nan"), *rest

    env = batchsim.from_gymnasium([Spoiling], autoreset_mode="same_step")
    with pytest.raises(RuntimeError, match="not finite"):
        batchsim.train_ppo(env, rollout_steps=8, checkpoint=tmp_path / "run")
    env = batchsim.from_gymnasium([PythonClock], autoreset_mode="same_step")
    run = batchsim.train_ppo(env, total_steps=40, resume=tmp_path / "run")
    assert run.history["steps"].tolist() == [8, 16, 24, 32, 40]


def test_without_a_checkpoint_ctrl_c_carries_the_run():
    with pytest.raises(KeyboardInterrupt) as caught:
        batchsim.train_ppo(
            "CartPole-v1", callback=lambda _: signal.raise_signal(signal.SIGINT), **SMALL
        )
    resumed = batchsim.train_ppo("CartPole-v1", resume=caught.value.run)
    assert_same_runs(resumed, batchsim.train_ppo("CartPole-v1", **SMALL))


def test_a_program_s_own_handler_is_still_called(tmp_path):
    def handler(*_):
        sys.exit(3)

    before = signal.signal(signal.SIGTERM, handler)
    arguments = {"callback": lambda _: signal.raise_signal(signal.SIGTERM), **SMALL}
    try:
        with pytest.raises(SystemExit) as caught:
            batchsim.train_ppo("CartPole-v1", checkpoint=tmp_path / "run", **arguments)
    finally:
        assert signal.signal(signal.SIGTERM, before) is handler
    assert caught.value.code == 3
    assert_goes_on(tmp_path / "run", 32)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals that kill")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_that_kills_still_does(tmp_path, name):
    code = f"""
import batchsim, signal, sys
signal.signal(signal.{name}, signal.SIG_DFL)
stop = lambda run: run.updates < 3 or signal.raise_signal(signal.{name})
batchsim.train_ppo("CartPole-v1", callback=stop, checkpoint=sys.argv[1], **{SMALL})
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "run"], timeout=300)
    assert done.returncode == -getattr(signal, name)
    assert_goes_on(tmp_path / "run", 96)


def train(path, steps=32, **arguments):
    arguments = SMALL | {"total_steps": steps, "checkpoint": path} | arguments
    return batchsim.train_ppo("CartPole-v1", **arguments)


def test_only_a_run_s_own_past_is_replaced(tmp_path):
    path = tmp_path / "run"
    with warnings.catch_warnings(action="error"):
        early, other = train(path), train(None)
        train(path, 64, resume=early)
        train(path, 96, resume=path)
    assert os.listdir(tmp_path) == ["run"]
    for number, resume in enumerate((early, other, None), 1):
        before = path.read_bytes()
        with pytest.warns(UserWarning, match=f"kept as old{number}-run"):
            run = train(path, 128, resume=resume)
        assert (tmp_path / f"old{number}-run").read_bytes() == before
        assert_same_runs(batchsim.train_ppo("CartPole-v1", resume=path), run)


def test_a_file_of_another_kind_stays_where_it_is(tmp_path):
    (path := tmp_path / "data").write_text("measurements")
    with pytest.raises(FileExistsError, match="something other than"):
        train(path)
    assert (os.listdir(tmp_path), path.read_text()) == (["data"], "measurements")


@pytest.mark.filterwarnings("ignore:only progress.csv")
@pytest.mark.parametrize("name", ["checkpoint", "log_dir"])
def test_two_runs_cannot_write_to_one_place_at_once(tmp_path, name):
    place = {name: tmp_path / "place"}

    def intrude(run):
        with pytest.raises(FileExistsError, match="still going"):
            train(None, **place)

    train(None, 64, resume=train(None, callback=intrude, **place), **place)
    assert not [path for path in tmp_path.rglob("*") if path.name.startswith(("old", "."))]


def test_what_is_saved_there_during_a_run_is_kept_too(tmp_path):
    other = train(None, seed=1)
    with pytest.warns(UserWarning, match="old1-run"):
        train(tmp_path / "run", callback=lambda _: other.save(tmp_path / "run"))
    seeds = [load_checkpoint(tmp_path / name, PPO).counters.seed for name in ("run", "old1-run")]
    assert seeds == [0, 1]


@pytest.fixture
def full_disk(tmp_path, monkeypatch):
    """No checkpoint named "run" can be saved. Gives the folder of temporary files."""
    save = Checkpoint.save

    def fail(checkpoint, path):
        if os.path.basename(path) == "run":
            raise OSError("No space left")
        save(checkpoint, path)

    monkeypatch.setattr(Checkpoint, "save", fail)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_a_run_outlives_a_disk_that_fills(full_disk, monkeypatch):
    monkeypatch.setattr(saving, "_SECONDS_BETWEEN_SAVES", 0)
    with pytest.warns(UserWarning, match="tries again"), pytest.raises(saving.NotWritten) as caught:
        train(full_disk / "run", 320)
    (rescued,) = full_disk.glob("batchsim-*/*")
    assert f"No space left. The run is this error's .run, and is saved as {rescued}" in str(
        caught.value
    )
    assert caught.value.run.steps == 320
    assert_goes_on(rescued, 320)


def test_also_if_an_error_stops_it(full_disk):
    with pytest.warns(UserWarning, match="not saved"), pytest.raises(ZeroDivisionError) as caught:
        train(full_disk / "run", 320, callback=lambda run: 1 / (3 - run.updates))
    assert caught.value.run.steps == 96
    assert_goes_on(*full_disk.glob("batchsim-*/*"), 96)


def test_a_name_never_promises_another_format(tmp_path):
    run = train(None)
    env = batchsim.make("CartPole-v1")
    for save, name in (
        *((run.policy.save, name) for name in ("p.pt", "p.PKL", "p.safetensors", "p.json")),
        *((save, "p.onnx") for save in (run.save, train, env.snapshot().save)),
        (run.policy.to_onnx, "p.npz"),
    ):
        with pytest.raises(ValueError, match="end its name in"):
            save(tmp_path / name)
    assert not os.listdir(tmp_path)
    run.policy.save(tmp_path / "lr0.003")
    onnx = pytest.importorskip("onnx")
    run.policy.save(tmp_path / "p.onnx")
    assert onnx.load(tmp_path / "p.onnx").graph.output[0].name == "actions"


def test_without_a_checkpoint_an_error_carries_the_run():
    def fail(run):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full") as caught:
        batchsim.train_ppo("CartPole-v1", total_steps=10_000, callback=fail)
    assert caught.value.run.steps > 0
