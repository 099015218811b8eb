"""Policy and checkpoint files: what they keep, what they refuse, and saves that are cut short."""

import copy
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from learn.toys import assert_same_runs, clocks

import batchsim
from batchsim.engine.protocol import MODES
from batchsim.support.files import load_archive, save_archive

SAMPLES = Path(__file__).parent / "samples"
SMALL = {"num_envs": 4, "rollout_steps": 8, "hidden": (3,)}


def in_new_process(code, *arguments):
    command = [sys.executable, "-c", f"import sys, batchsim, numpy as np\n{code}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_a_policy_acts_the_same_for_one_lane_in_a_new_process(tmp_path):
    policy = batchsim.train_ppo("Pendulum-v1", total_steps=10_000, num_envs=64).policy
    policy.save(tmp_path / "policy")
    expected = policy(batchsim.make("Pendulum-v1", 64).reset_batch(0))[5]
    code = "observations = batchsim.make('Pendulum-v1').reset_batch(5)\n"
    code += "print(batchsim.load_policy(sys.argv[1])(observations).item())"
    assert float(in_new_process(code, tmp_path / "policy").stdout) == expected.item()


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("MountainCarContinuous-v0", {}, "task"),
        ("Pendulum-v1", {"frame_stack": 2}, "frame_stack"),
        ("Pendulum-v1", {"rescale_action": (0, 1)}, "rescale_action"),
    ],
)
def test_a_policy_refuses_an_env_that_differs(tmp_path, task, options, message):
    batchsim.train_ppo("Pendulum-v1", total_steps=1).policy.save(tmp_path / "policy")
    with pytest.raises(ValueError, match=message):
        batchsim.evaluate(
            batchsim.load_policy(tmp_path / "policy"), batchsim.make(task, **options), 1
        )


def test_a_trading_policy_knows_its_symbols_and_dates(tmp_path):
    dates = np.datetime64("2020-01-01") + np.arange(80)
    closes = 100 + np.random.default_rng(0).random((80, 2))
    prices, others = (
        batchsim.Prices(dates, symbols, closes) for symbols in (["A", "B"], ["A", "C"])
    )
    options = {"prices": prices, "window": (0, 40)}
    batchsim.train_ppo("Trading-v0", total_steps=1, checkpoint=tmp_path / "run", **options)
    policy = batchsim.load_policy(tmp_path / "run")

    with warnings.catch_warnings(action="error"):
        batchsim.evaluate(policy, batchsim.make("Trading-v0", prices=prices, window=(40, 80)), 1)
    with pytest.warns(UserWarning, match="2020-02-09 is in sample"):
        batchsim.evaluate(policy, batchsim.make("Trading-v0", prices=prices, window=(39, 80)), 1)
    with pytest.raises(ValueError, match="symbols"):
        batchsim.evaluate(policy, batchsim.make("Trading-v0", prices=others), 1)
    with pytest.raises(ValueError, match="observation="):
        batchsim.evaluate(policy, batchsim.make("Trading-v0", prices=prices, observation="raw"), 1)
    resumed = batchsim.train_ppo("Trading-v0", total_steps=5000, resume=tmp_path / "run", **options)
    assert_same_runs(resumed, batchsim.train_ppo("Trading-v0", total_steps=5000, **options))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("task", "target"), [("CartPole-v1", 475), ("Pendulum-v1", None)])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, task, target, mode):
    options = {"seed": 3, "autoreset_mode": mode, "frame_stack": 2, "epochs": 3}
    whole = batchsim.train_ppo(task, target_return=target, total_steps=40_000, **options)
    part = batchsim.train_ppo(task, target_return=target, total_steps=3000, **options)
    part.save(tmp_path / "run")
    for resume in (tmp_path / "run", part):
        assert_same_runs(whole, batchsim.train_ppo(task, None, target, 40_000, resume=resume))


def test_a_run_on_python_envs_resumes_with_new_episodes(tmp_path):
    first = batchsim.train_ppo(clocks("sync", [3] * 4), total_steps=1, checkpoint=tmp_path / "run")
    run = batchsim.train_ppo(clocks("sync", [3] * 4), total_steps=3000, resume=tmp_path / "run")
    assert run.history["steps"].tolist() == [first.steps, run.steps]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"seed": 4}, "seed"), ({"hidden": (4,)}, "hidden"), ({"frame_stack": 2}, "frame_stack")],
)
def test_resuming_another_run_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        batchsim.train_ppo("CartPole-v1", resume=SAMPLES / "checkpoint-1.npz", **arguments)


def test_ctrl_c_leaves_a_checkpoint_that_goes_on(tmp_path):
    def press(run):
        if len(run.history["steps"]) == 2:
            signal.raise_signal(signal.SIGINT)

    path, arguments = tmp_path / "run", {"total_steps": 500, **SMALL}
    with pytest.raises(KeyboardInterrupt, match="resume from"):
        batchsim.train_ppo("CartPole-v1", callback=press, checkpoint=path, **arguments)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert batchsim.load_policy(path).hidden == (3,)
    resumed = batchsim.train_ppo("CartPole-v1", resume=path)
    assert_same_runs(resumed, batchsim.train_ppo("CartPole-v1", **arguments))


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
@pytest.mark.parametrize("ending", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_save_that_is_cut_short_leaves_the_old_file(tmp_path, ending):
    path = tmp_path / "run"
    path.write_bytes(old := (SAMPLES / "checkpoint-1.npz").read_bytes())
    code = f"""
import resource, signal
run = batchsim.train_ppo("CartPole-v1", total_steps=1)
signal.signal(signal.SIGXFSZ, signal.{ending})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
run.save(sys.argv[1])
"""
    result = in_new_process(code, path)
    assert path.read_bytes() == old
    if ending == "SIG_IGN":
        assert f"File too large: '{path}'" in result.stderr
        assert list(tmp_path.iterdir()) == [path]
    else:
        assert result.returncode == -signal.SIGXFSZ


def test_files_of_the_first_format_still_open():
    policy = batchsim.load_policy(SAMPLES / "policy-1.npz")
    assert policy([[0, 0, 0.1, 0.5], [0, 0, -0.1, -0.5]]).tolist() == [1, 0]
    run = batchsim.train_ppo("CartPole-v1", total_steps=100, resume=SAMPLES / "checkpoint-1.npz")
    assert run.history["steps"].tolist() == [32, 64, 96, 128]


def test_files_of_the_second_format_still_open():
    policy = batchsim.load_policy(SAMPLES / "policy-2.npz")
    assert policy.masked
    assert policy.hidden == (2,)
    assert policy([328, 17, 499], ~np.eye(3, 6, 1, bool)).tolist() == [2, 1, 2]
    run = batchsim.train_ppo("Taxi-v4", total_steps=100, resume=SAMPLES / "checkpoint-2.npz")
    assert run.history["steps"].tolist() == [32, 64, 96, 128]


def use(kind, path):
    if kind == "policy":
        return batchsim.evaluate(
            batchsim.load_policy(path), batchsim.make("CartPole-v1"), 1
        ).returns
    return batchsim.train_ppo("CartPole-v1", total_steps=65, resume=path).policy.weights


@pytest.mark.parametrize("kind", ["policy", "checkpoint"])
def test_damaged_bytes_are_refused_or_harmless(tmp_path, kind):
    sample, path = SAMPLES / f"{kind}-1.npz", tmp_path / "damaged"
    content, expected, random = sample.read_bytes(), use(kind, sample), np.random.default_rng(0)
    refused = 0
    for trial in range(300):
        damaged = bytearray(content)
        for place in random.integers(len(content), size=random.integers(1, 4)):
            damaged[place] = random.integers(256)
        path.write_bytes(damaged if trial % 4 else content[: random.integers(len(content))])
        try:
            np.testing.assert_array_equal(use(kind, path), expected)
        except ValueError as error:
            refused += str(path) in str(error)
    assert refused > 200


def variants(value):
    """Copies of a JSON value, each wrong in one place."""
    yield from (None, -1, 0, 10**30, 1e308, float("nan"), "x", [], [2**40] * 3, {"a": 1}, True)
    for key in value if isinstance(value, dict) else ():
        yield {name: item for name, item in value.items() if name != key}
        yield from (copy.deepcopy(value) | {key: wrong} for wrong in variants(value[key]))


@pytest.mark.parametrize("kind", ["policy", "checkpoint"])
def test_whole_files_with_wrong_contents_get_a_clear_error_or_run(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    _, meta, arrays = load_archive(SAMPLES / f"{kind}-1.npz", kind, 1)
    cases = [(wrong, arrays) for wrong in variants(meta) if isinstance(wrong, dict)]
    for name, array in arrays.items():
        flat = array.ravel()
        wrongs = [flat[:-1], flat[:0], np.tile(flat, 2), array.astype("U3"), array[None]]
        wrongs += [
            np.full_like(array, 127),
            np.full(array.shape, np.nan, np.float32),
            ~(array != 0),
        ]
        cases += [(meta, arrays | {name: wrong}) for wrong in wrongs]
        cases.append((meta, {key: arrays[key] for key in arrays if key != name}))
    worked = unclear = 0
    cases = cases[:: len(cases) // 250 + 1]
    for case in cases:
        save_archive(tmp_path / "wrong", kind, 1, *case)
        try:
            assert np.isfinite(use(kind, tmp_path / "wrong")).all()
            worked += 1
        except (ValueError, RuntimeError) as error:
            unclear += isinstance(error, RuntimeError) and "diverged" not in str(error)
    assert not unclear
    assert 0 < worked < len(cases) / 2
