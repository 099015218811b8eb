"""PPO's time to a return beside Stable-Baselines3's, its rate beside peers', and rollouts."""

import statistics

import pytest

import batchsim
from batchsim.bench.learning import TARGETS, median_seconds, rollout_rates, time_to_target
from batchsim.bench.measure import BenchPlan, describe_machine
from batchsim.bench.peers import ALL_PEERS
from batchsim.bench.results import OURS, Results
from batchsim.bench.throughput import RUNS, WORK, add_throughput, training_rates

from .papers.tasks import PAPERS

REJAX_GOALS = {"rejax": 6, "rejax-tuned": None}
# A memory of 64 and then a dense layer of 64, for the actor and again for the critic.
RECURRENT_WORK = WORK | {"network": "gru", "rollout_steps": 64, "minibatch_size": 1024}


def report_rates(figure, name, rates, goals):
    figure(f"{name}: steps a second", rates[OURS] / 1e3, unit="k")
    for peer, goal in goals.items():
        if theirs := rates.get(peer):
            label = f"{name}: against {peer} at {theirs / 1e3:.3g}k"
            figure(label, rates[OURS] / theirs, at_least=goal)


@pytest.fixture
def race_peers(benchmark, figure, quick):
    """Reports our rate, and its ratio to that of each peer in `goals` that is installed."""

    def race(name, task, their_task, work, goals):
        if quick:
            work = work | {"total_steps": work["num_envs"] * work["rollout_steps"]}
        peers = [peer for peer in goals if ALL_PEERS[peer].version]
        rates = benchmark.pedantic(training_rates, (task, their_task, work, peers))
        report_rates(figure, name, rates, goals)

    return race


@pytest.mark.parametrize("task", TARGETS)
def test_time_to_target(task, benchmark, figure, quick):
    attempts = time_to_target(task, range(1 if quick else 10))
    run = benchmark.pedantic(batchsim.train_ppo, (task, 0, TARGETS[task]))
    assert run.steps == attempts[0].steps
    name, reached = f"PPO, {task} to {TARGETS[task]:g}", sum(each.reached for each in attempts)
    figure(f"{name}: median time", 1000 * median_seconds(attempts), unit=" ms")
    figure(f"{name}: seeds that get there", 100 * reached / len(attempts), at_least=90, unit="%")


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_against_stable_baselines3(task, benchmark, figure, quick, seeds):
    pytest.importorskip("stable_baselines3")
    ours = benchmark.pedantic(time_to_target, (task, seeds))
    if quick and task == "Pendulum-v1":
        return
    # A run of theirs that falls short counts as if it had got there when its steps ran out.
    attempts = time_to_target(task, seeds, "stable-baselines3")
    theirs = statistics.median(each.seconds for each in attempts)
    figure(f"Stable-Baselines3, {task}: median time", theirs, unit=" s")
    figure(f"PPO, {task}: against Stable-Baselines3", theirs / median_seconds(ours), at_least=100)


def test_against_rejax(benchmark, figure):
    results, plan = Results(describe_machine(), {}), BenchPlan(["Pendulum-v1"], [])
    benchmark.pedantic(add_throughput, (results, plan, lambda stage: None))
    assert not [note for note in results.notes if "failed" in note]
    for runs in RUNS:
        rates = {entry.trainer: entry.rate for entry in results.throughputs if entry.runs == runs}
        report_rates(figure, f"PPO, Pendulum-v1, {runs} at once", rates, REJAX_GOALS)


@pytest.mark.parametrize("steps", [WORK["total_steps"], 2**19])
def test_breakout_against_rejax(steps, race_peers):
    """Only our time includes making the env, and building and seeding its lanes in Python."""
    pytest.importorskip("minatar")
    task, work = PAPERS["Breakout"].build, WORK | {"network": "mlp", "total_steps": steps}
    race_peers(f"PPO, Breakout, {steps:,} steps", task, "Breakout-MinAtar", work, REJAX_GOALS)


def test_gru_against_recurrent_ppo(race_peers):
    pytest.importorskip("popgym")
    task, goals = "popgym:popgym-PositionOnlyCartPoleEasy-v0", {"sb3-contrib": 30}
    race_peers("PPO with a GRU, PositionOnlyCartPoleEasy", task, task, RECURRENT_WORK, goals)


def test_collect_against_bare_steps(benchmark, figure, seconds):
    rates = benchmark.pedantic(rollout_rates, ("CartPole-v1", 4096, 4 * seconds))
    share = 100 * rates["collect"] / rates["step"]
    figure("collect, 4,096 lanes: share of the bare rate", share, at_least=70, unit="%")


def test_the_compiled_rollout_against_a_pytorch_loop(benchmark, figure, seconds):
    pytest.importorskip("torch")
    rates = benchmark.pedantic(rollout_rates, ("CartPole-v1", 256, 4 * seconds))
    ratio = rates["compiled"] / rates["torch"]
    figure("Compiled rollout, 256 lanes: against a PyTorch loop", ratio, at_least=3)
