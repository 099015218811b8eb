"""Training, checking, the adapters and the commands all take a Gymnasium env."""

import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from cli.corridor import Corridor, short

import batchsim
from batchsim.checking import gymnasium_envs as checks
from batchsim.cli.main import main
from batchsim.interop.shards import ShardedRollout, run_shard
from batchsim.interop.single import SingleEnv
from batchsim.tasks import find_task, is_imported

FILE = Path(sys.modules[Corridor.__module__].__file__)
SMALL = {"num_envs": 8, "rollout_steps": 16, "minibatch_size": 64}


@pytest.fixture
def registered():
    gymnasium.register("tests/Corridor-v3", Corridor, max_episode_steps=9)
    yield "tests/Corridor-v3"
    del gymnasium.registry["tests/Corridor-v3"]


def test_an_env_has_many_names(registered):
    for name in (registered, "tests/Corridor", f"gymnasium:{registered}", f"{FILE}:Corridor"):
        assert find_task(name)().env.unwrapped.length == 5
    for name in (short, "cli.corridor:short", f"{FILE}:short"):
        assert find_task(name)().env.length == 3
    assert find_task("CartPole") is find_task("CartPole-v1")
    assert is_imported(find_task("gymnasium:CartPole-v1"))


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("Blakjack-v1", ValueError, "Did you mean 'Blackjack-v1'"),
        ("absent_package:Env-v0", ValueError, "No module named 'absent_package'"),
        ("cli.corridor:Coridor", ValueError, "Did you mean 'Corridor'"),
        (f"{FILE}:Coridor", ValueError, "Did you mean 'Corridor'"),
        (Corridor(), TypeError, "give the env's class"),
    ],
)
def test_a_wrong_name_is_refused(name, error, words):
    with pytest.raises(error, match=words):
        batchsim.make(name)


def test_it_is_learnt():
    assert batchsim.train_ppo(short, seed=1, target_return=0.6, total_steps=50_000, **SMALL).reached


def test_a_run_follows_from_its_seed_also_in_a_sweep_or_resumed(tmp_path):
    options = {"prize": batchsim.Uniform(1, 2), "length": 4, **SMALL}
    whole = batchsim.train_ppo(Corridor, seed=3, total_steps=512, **options)
    batchsim.train_ppo(
        Corridor, seed=3, total_steps=256, checkpoint=tmp_path / "run.npz", **options
    )
    resumed = batchsim.train_ppo(Corridor, total_steps=512, resume=tmp_path / "run.npz")
    trials = batchsim.sweep(Corridor, [2, 3], total_steps=512, progress=False, **options)
    for policy in (resumed.policy, trials[1].policy):
        np.testing.assert_array_equal(policy.weights, whole.policy.weights)
    assert whole.policy.origin.ranges == {"prize": [1, 2]}
    with pytest.raises(ValueError, match="Did you mean 'length'"):
        batchsim.train_ppo(Corridor, lenght=3)


def test_evaluation_follows_what_a_callback_sets():
    env = batchsim.make(Corridor, 8, length=1, autoreset_mode="same_step")

    def enrich(run):
        env.set_attr("prize", 1000.0)

    run = batchsim.train_ppo(env, total_steps=2000, eval_every=500, callback=enrich, **SMALL)
    assert run.eval_return > 900


def test_shards_and_plain_python_collect_the_same_rollout():
    def started(**options):
        env = batchsim.make(find_task(Corridor).seeded(0), 5, length=3, **options)
        env.reset(seed=0)
        return env

    def walk(seen):
        return np.ones(len(seen), int)

    whole, env = batchsim.collect(started(), walk, 9, infos=["steps"]), started()
    split = ShardedRollout(env, walk, 9, ["steps"])
    sharded = split.join([run_shard(split.job(), shard) for shard in split.shards(2)])
    plain = batchsim.collect(started(compiled=False), walk, 9, infos=["steps"])
    for other in (sharded, plain):
        np.testing.assert_array_equal(other.rewards, whole.rewards)
        np.testing.assert_array_equal(other.infos["steps"], whole.infos["steps"])
    assert env.get_attr("place").tolist() == whole.next_observations[-1, :, 0].tolist()


def test_a_rollout_uses_the_kernel_that_set_attr_has_brought():
    env = batchsim.make(Corridor, 2, length=1, autoreset_mode="same_step")
    rollout = batchsim.collect(env, lambda seen: np.ones(2, int), 2)
    env.set_attr("weights", [[50.0, 0.0]] * 2)
    assert batchsim.collect(env, lambda seen: np.ones(2, int), 2, out=rollout).rewards.min() > 49


def test_check_task_lists_what_compiling_leaves_out(capsys):
    batchsim.check_task(Corridor, steps=30)
    printed = capsys.readouterr().out
    assert "corridor.py" in printed.partition("does nothing once compiled")[0]
    assert "info['mood'] is left out: it is a str" in printed
    assert "log is not kept" in printed
    assert "arrived" not in printed


def test_check_task_finds_an_env_that_differs_from_its_python(monkeypatch):
    def make(task, lanes, **options):
        return batchsim.make(
            task, lanes, length=5 if options.get("compiled", True) else 4, **options
        )

    monkeypatch.setattr(checks, "make", make)
    with pytest.raises(ValueError, match=r"reward is .* compiled, and .* in Python.*corridor\.py"):
        batchsim.check_task(Corridor, steps=30)


def test_a_single_lane_has_the_envs_attributes():
    env = SingleEnv(Corridor)
    place = env.reset(seed=0)[0][0]
    env.length = 7
    env.weights[0] = 3
    assert (env.place, env.distance(), env.weights.tolist()) == (place, 7 - place, [3, 1])
    env.place = 6
    assert env.step(1)[1:] == (3 - env.toll, True, False, {"steps": 1})


def test_stable_baselines_reaches_the_envs_attributes():
    pytest.importorskip("stable_baselines3")
    env = batchsim.to_sb3(batchsim.make(Corridor, 2, autoreset_mode="same_step"))
    env.reset()
    env.set_attr("place", 4, [1])
    assert env.env_method("distance", indices=1) == [1]
    assert env.get_attr("length") == [5, 5]
    infos = env.step(np.ones(2, int))[3]
    assert ("steps" in infos[0], infos[1]["steps"], infos[1]["terminal_observation"]) == (0, 1, 5)


def test_the_commands_take_an_id_or_a_file(registered, tmp_path, monkeypatch, capsys):
    pytest.importorskip("PIL")
    monkeypatch.chdir(tmp_path)
    small = ["--steps", "256", "--set", "num_envs=8", "--set", "rollout_steps=16"]
    assert main(["train", registered, *small, "--option", "length=3"]) == 0
    assert main(["eval", "tests-Corridor-v3.npz", "--episodes", "4"]) == 0
    assert main(["train", f"{FILE}:short", *small]) == 0
    assert main(["eval", "short.npz"]) == 1  # A policy's file never names code to run.
    assert "It was trained on Corridor" in capsys.readouterr().err
    assert main(["eval", "short.npz", f"{FILE}:short", "--episodes", "4"]) == 0
    assert main(["render", "cli.corridor:short", "--steps", "3"]) == 0


def test_bench_times_it_beside_its_own_python_and_its_port(tmp_path):
    flags = ["--lanes", "4", "--seconds", "0.01", "--peers", "gymnasium-sync"]
    assert main(["bench", "gymnasium:CartPole-v1", *flags, "--json", str(tmp_path / "b.json")]) == 0
    speeds = json.loads((tmp_path / "b.json").read_text())["speeds"]
    assert [each["simulator"] for each in speeds] == ["batchsim", "built-in port", "gymnasium-sync"]
