"""Rollouts and sweeps on a cluster of two nodes, which talk over loopback alone."""

import copy
import os
import re
import secrets
import shutil
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import batchsim
from batchsim.interop.ray import collect, sweep

ray = pytest.importorskip("ray")

from ray.cluster_utils import Cluster  # noqa: E402

LOOPBACK = "127.0.0.1"
PATIENCE = 120  # Seconds.
ARRAYS = ("observations", "next_observations", "actions", "rewards", "valid", "episode_returns")


@pytest.fixture(scope="module")
def cluster():
    folder = tempfile.mkdtemp(prefix="ray")  # pytest's folders are too long for a socket's path.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # Or Ray leaves one in the home folder.
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Otherwise Ray swaps loopback for the address that leads to the internet.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)
        # Even with the dashboard and usage statistics off, the dashboard's process would start
        # and ask cloud providers' metadata services where it is.
        patch.setattr(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        node = {"num_cpus": 1, "node_ip_address": LOOPBACK, "include_dashboard": False}
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        nodes = Cluster()
        try:
            nodes.add_node(**node, no_monitor=True, _system_config=quick)
            nodes.add_node(**node)
            ray.init(address=nodes.address, _node_ip_address=LOOPBACK, log_to_driver=False)
            assert [each["NodeManagerAddress"] for each in ray.nodes()] == [LOOPBACK] * 2
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()
            shutil.rmtree(folder, ignore_errors=True)


def equal_envs(lanes=37):
    env = batchsim.make("CartPole-v1", lanes)
    env.reset(seed=0)
    return env, copy.deepcopy(env)


def assert_same(got, wanted):
    for name in (*ARRAYS, "extras"):
        np.testing.assert_equal(getattr(got, name), getattr(wanted, name), err_msg=name)


def killer(marker):
    """A function that kills the first process to call it."""

    def kill_once():
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    return kill_once


def test_without_a_cluster_the_error_says_how_to_join_one(monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)  # Whichever tests ran before.
    with pytest.raises(RuntimeError, match=r"ray\.init"):
        collect(equal_envs()[0], np.sign, 5)


def test_a_bad_sweep_is_refused_before_anything_runs():
    with pytest.raises(ValueError, match="gamma must be at most 1"):
        sweep("CartPole-v1", [0], {"gamma": [0.9, 2]})


def test_sharded_rollouts_equal_one_process(cluster):
    (env, whole), policy = equal_envs(), batchsim.train_ppo("CartPole-v1", total_steps=1).policy
    ours, theirs = policy.exploring(3), policy.exploring(3)
    for shards in (None, 5):
        assert_same(collect(env, ours, 30, shards=shards), batchsim.collect(whole, theirs, 30))
    with pytest.raises(ValueError, match="lane 0: the action 2"):
        collect(env, lambda seen: np.full(len(seen), 2), 5, shards=1)
    assert_same(collect(env, policy, 30), batchsim.collect(whole, policy, 30))


def test_a_gymnasium_env_shards_and_sweeps_as_in_one_process(cluster):
    env, small = batchsim.make("Blackjack-v1", 37), {"total_steps": 512, "num_envs": 8}
    env.reset(seed=0)
    whole, (trial,) = copy.deepcopy(env), sweep("Blackjack-v1", [1], **small)
    policy = batchsim.train_ppo("Blackjack-v1", 1, **small).policy
    assert trial.policy.weights.tobytes() == policy.weights.tobytes()
    for _ in range(2):  # The second starts from the lanes that the workers sent back.
        assert_same(collect(env, policy, 10), batchsim.collect(whole, policy, 10))


def test_a_worker_killed_mid_rollout_changes_nothing(cluster, tmp_path):
    (env, whole), kill_once, driver = equal_envs(), killer(tmp_path / "killed"), os.getpid()

    def push(seen):
        if os.getpid() != driver and (seen[:, 1] > 1).any():  # Some steps into an episode.
            kill_once()
        return np.ones(len(seen), int)

    assert_same(collect(env, push, 30), batchsim.collect(whole, push, 30))
    assert (tmp_path / "killed").exists()


def test_a_sweep_equals_one_process_though_a_worker_is_killed(cluster, tmp_path):
    kill_once = killer(tmp_path / "killed")
    grid, fixed = {"gamma": [0.9, 0.99], "length": [0.6]}, {"total_steps": 6000}
    trials = sweep(
        "CartPole-v1", [4, 5], grid, callback=lambda run: run.steps < 3000 or kill_once(), **fixed
    )
    assert (tmp_path / "killed").exists()
    assert [(t.point["gamma"], t.seed) for t in trials] == [
        (0.9, 4),
        (0.9, 5),
        (0.99, 4),
        (0.99, 5),
    ]
    for trial in trials:
        run = batchsim.train_ppo("CartPole-v1", trial.seed, **trial.point, **fixed)
        timeless = {"steps_per_second": None}
        np.testing.assert_equal(trial.history | timeless, run.history | timeless)
        assert trial.policy.weights.tobytes() == run.policy.weights.tobytes()
        assert trial.policy([0, 0, 0.1, 0]) == run.policy([0, 0, 0.1, 0])


def test_a_game_sweeps_and_shards_as_in_one_process(cluster):
    arguments = {"total_steps": 1, "num_envs": 4, "eval_episodes": 2, "num_threads": 64}
    trials = sweep("ConnectFour-v3", [0, 1], **arguments)
    assert trials.table() == batchsim.sweep("ConnectFour-v3", [0, 1], **arguments).table()
    env = batchsim.make("ConnectFour-v3", 5)
    env.reset(seed=0)
    whole, policy = copy.deepcopy(env), trials[0].policy
    got, wanted = (
        collect(env, policy.exploring(0), 30),
        batchsim.collect(whole, policy.exploring(0), 30),
    )
    assert_same(got, wanted)
    np.testing.assert_equal([got.agents, got.action_masks], [wanted.agents, wanted.action_masks])


def test_a_failed_run_does_not_cost_the_others(cluster):
    with pytest.warns(UserWarning, match="1 of 2 runs failed, first seed 0 .* ZeroDivisionError"):
        bad, good = sweep("CartPole-v1", [0, 1], total_steps=1, callback=lambda run: 1 / run.seed)
    assert (bad.policy, good.error) == (None, None)
    assert good.steps > 0


@pytest.mark.slow
def test_nor_does_a_run_that_kills_every_worker(cluster, monkeypatch):
    monkeypatch.setattr("batchsim.interop.ray._RETRIES", 1)
    with pytest.warns(UserWarning, match="1 of 2 runs failed, first seed 0 .* WorkerCrashedError"):
        lost, good = sweep(
            "CartPole-v1", [0, 1], total_steps=1, callback=lambda run: run.seed or os._exit(1)
        )
    assert (lost.policy, good.error, good.steps) == (None, None, 1024)


WALK = """
import batchsim
from gymnasium.spaces import Box, Discrete

class Walk(batchsim.Task):
    observation_space, action_space, max_episode_steps = Box(-99, 99, (1,)), Discrete(2), 9
    class State:
        x: float
    def reset(state, rng):
        state.x = rng.normal()
    def step(state, action, rng):
        state.x += action - rng.random()
        return -abs(state.x), False
    def observe(state):
        return (state.x,)
"""


def test_a_task_travels_to_workers_that_lack_its_file(cluster, tmp_path):
    (path := tmp_path / "walk.py").write_text(WALK)
    env = batchsim.make(f"{path}:Walk", 5)
    path.unlink()
    (trial,) = sweep(env.task, [0], total_steps=1)
    env.reset(seed=0)
    whole = copy.deepcopy(env)
    assert_same(collect(env, trial.policy, 20), batchsim.collect(whole, trial.policy, 20))


def test_the_manuals_examples_run(cluster, tmp_path, monkeypatch):
    """They need a cluster, so they are marked `py` and run here, not with the other pages'."""
    page = (Path(__file__).parents[2] / "docs" / "trainers.md").read_text()
    _joining, *blocks = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks), {})
    assert batchsim.load_policy("first.npz").signature["task"] == "CartPole-v1"


def test_a_node_lost_mid_rollout_changes_nothing(cluster, tmp_path):
    """This one comes last: it leaves the cluster a node short."""
    (env, whole), (doomed,), marker = equal_envs(), cluster.worker_nodes, tmp_path / "reached"
    doomed_id = doomed.node_id

    def wait_for_marker():
        deadline = time.monotonic() + PATIENCE
        while not marker.exists():
            assert time.monotonic() < deadline, "no shard ran on the second node"
            time.sleep(0.05)

    def push(seen):
        if (seen[:, 1] > 1).any():
            if ray.get_runtime_context().get_node_id() == doomed_id:
                marker.touch()
                time.sleep(PATIENCE)
            wait_for_marker()  # The first node stays busy, so the other shard goes to the second.
        return np.ones(len(seen), int)

    def remove_node():
        wait_for_marker()
        cluster.remove_node(doomed, allow_graceful=False)

    with ThreadPoolExecutor(1) as threads:
        removal = threads.submit(remove_node)
        rollout = collect(env, push, 30)
        removal.result()
    assert_same(rollout, batchsim.collect(whole, push, 30))
