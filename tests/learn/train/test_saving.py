"""No way of stopping a run loses it, and none is replaced without a word."""

import os
import signal
import subprocess
import sys
import warnings

import pytest
from learn.toys import PythonClock, assert_same_runs

import batchsim
from batchsim.learn.ppo import PPO
from batchsim.learn.train import saving
from batchsim.learn.train.checkpoint import load_checkpoint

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


def test_only_a_run_s_own_past_is_replaced_without_a_word(tmp_path):
    def train(steps, **arguments):
        arguments = SMALL | {"total_steps": steps, "checkpoint": tmp_path / "run"} | arguments
        return batchsim.train_ppo("CartPole-v1", **arguments)

    with warnings.catch_warnings(action="error"):
        early, other = train(32), train(32, checkpoint=None)
        train(64, resume=early)
        train(96, resume=tmp_path / "run")
    for resume in (early, other, None):
        with pytest.warns(UserWarning, match="replaces"):
            train(128, resume=resume)


def test_without_a_checkpoint_an_error_carries_the_run():
    def fail(run):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full") as caught:
        batchsim.train_ppo("CartPole-v1", total_steps=10_000, callback=fail)
    assert caught.value.run.steps > 0
