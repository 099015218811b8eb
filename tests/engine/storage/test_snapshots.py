"""Snapshots that do not fit, snapshot files, and copies. test_contract.py replays them."""

import copy
import pickle
import sys

import gymnasium
import numpy as np
import pytest
from engine.toys import Walk
from processes import run_python
from stepping import assert_identical, play, random_actions, unchanged

import batchsim


def running(task="CartPole-v1", num_envs=3, seed=0, **options):
    env = batchsim.make(task, num_envs, **{"frame_stack": 3} | options)
    env.reset(seed=seed)
    play(env, random_actions(env, 4))
    return env


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"task": "Acrobot-v1"}, "task='Acrobot-v1'"),
        ({"num_envs": 4}, "num_envs=4"),
        ({"frame_stack": 1}, "frame_stack=1"),
        ({"autoreset_mode": "disabled"}, "autoreset_mode"),
        ({"max_episode_steps": 9}, "max_episode_steps=9"),
        ({"state_dtype": "float32"}, "state_dtype"),
    ],
)
def test_a_snapshot_of_another_env_is_refused(other, words):
    env, snapshot = running(), running(seed=9, **other).snapshot()
    with unchanged(env), pytest.raises(ValueError, match=words):
        env.restore(snapshot)


PRICES = np.linspace([10, 20], [15, 18], 30)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ({"prices": PRICES}, {"prices": PRICES + 1}),
        ({}, {"n_symbols": 5}),
        ({}, {"n_days": 60}),
        ({}, {"lookback": 3}),
        ({}, {"delay": 1}),
    ],
)
def test_a_snapshot_of_another_market_is_refused(own, other):
    env, snapshot = running("Trading-v0", **own), running("Trading-v0", **other).snapshot()
    with unchanged(env), pytest.raises(ValueError, match="the snapshot"):
        env.restore(snapshot)


@pytest.mark.parametrize(
    "damage",
    [
        lambda meta, arrays: meta.clear(),
        lambda meta, arrays: meta.pop("started"),
        lambda meta, arrays: meta.update(tables=3),
        lambda meta, arrays: meta.update(redrawn={"x": [0, 1]}),
        lambda meta, arrays: meta.update(redrawn={"gravity": [2, 1]}),
        lambda meta, arrays: meta.update(redrawn={"nothing": [0, 1]}),
        lambda meta, arrays: arrays.pop("state.x"),
        lambda meta, arrays: arrays.update(extra=np.zeros(3)),
        lambda meta, arrays: arrays.update({"state.x": np.zeros(2)}),
        lambda meta, arrays: arrays.update({"state.x": np.zeros(3, np.float32)}),
        lambda meta, arrays: arrays["lane.elapsed"].fill(-1),
        lambda meta, arrays: arrays["lane.ended"].fill(200),
        lambda meta, arrays: arrays["params.length"].fill(0),
    ],
)
def test_a_damaged_snapshot_is_refused(damage):
    env, snapshot = running(), running(seed=9).snapshot()
    damage(snapshot.meta, snapshot.arrays)
    with unchanged(env), pytest.raises(ValueError, match="the snapshot"):
        env.restore(snapshot)


def test_restore_says_how_to_read_a_file():
    with pytest.raises(TypeError, match="load_snapshot"):
        running().restore("lanes.npz")


@pytest.mark.parametrize("lanes", [3, 300])
@pytest.mark.parametrize("wind", [0.1, "each", batchsim.Uniform(0, 1)])
def test_parameters_are_restored_too(lanes, wind):
    env = running(Walk, lanes, wind=np.linspace(0, 1, lanes) if wind == "each" else wind)
    actions = random_actions(env, 20)
    snapshot, expected = env.snapshot(), play(env, actions)
    for other in (0.7, np.linspace(1, 2, lanes), batchsim.Uniform(3, 4)):
        env.set_attr("wind", other)
        env.restore(snapshot)
        assert_identical(play(env, actions), expected)


def test_a_snapshot_from_before_the_first_reset_needs_a_reset():
    env = running()
    env.restore(batchsim.make("CartPole-v1", 3, frame_stack=3).snapshot())
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0, 0])
    assert len(np.unique(env.reset()[0][:, 0])) == 3


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
def test_a_copy_is_independent_and_keeps_the_envs_stage(clone):
    env = running(copy=False)
    with unchanged(env):
        other = clone(env)
        play(other, random_actions(other, 5))
        other.set_attr("gravity", 1)
        other.close()
    assert clone(other).closed
    with pytest.raises(gymnasium.error.ResetNeeded):
        clone(batchsim.make("CartPole-v1")).step([0])


def test_a_copy_ignores_later_changes_to_the_arguments_of_make():
    high, wind = np.array([10.0, 10.0]), np.array([0.1, 0.2, 0.3])
    env = running(Walk, rescale_action=(0, high), wind=wind)
    high[:] = wind[:] = 5
    other, actions = copy.deepcopy(env), random_actions(env, 5)
    assert_identical(play(other, actions), play(env, actions))


def test_a_pickle_carries_its_task_to_another_process(tmp_path):
    class Local(Walk):
        max_episode_steps = 4

    env = running(Local, wind=batchsim.Uniform(0, 1))
    (tmp_path / "env").write_bytes(pickle.dumps(env))
    code = """
        import pathlib, pickle
        from stepping import play, random_actions
        env = pickle.loads(pathlib.Path("env").read_bytes())
        pathlib.Path("steps").write_bytes(pickle.dumps(play(env, random_actions(env, 20))))
    """
    run_python(code, cwd=tmp_path)
    steps = pickle.loads((tmp_path / "steps").read_bytes())
    assert_identical(steps, play(env, random_actions(env, 20)))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_fuzzed_files_are_refused_or_read_within_caps(tmp_path):
    code = "from engine.snapshot_fuzz import fuzz; print(*fuzz(1200))"
    refused, restored = map(int, run_python(code, cwd=tmp_path).split())
    assert refused > 500
    assert restored > 100
