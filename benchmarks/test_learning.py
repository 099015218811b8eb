"""PPO's time to a return beside Stable-Baselines3's, and the rates of rollouts."""

import statistics

import pytest

from batchsim.bench.learning import TARGETS, TRAINERS, median_seconds, rollout_rates, time_to_target


@pytest.mark.parametrize("task", TARGETS)
def test_nine_seeds_of_ten_reach_the_target(task):
    assert sum(attempt.reached for attempt in time_to_target(task, range(10))) >= 9


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_ppo_gets_there_100_times_sooner_than_stable_baselines3(task):
    pytest.importorskip("stable_baselines3")
    ours = median_seconds(time_to_target(task, range(5)))
    # A run of theirs that falls short counts as if it had got there when its steps ran out.
    theirs = statistics.median(run.seconds for run in time_to_target(task, range(5), TRAINERS[1]))
    print(f"{task}: {ours:.4f} s against {theirs:.2f} s, {theirs / ours:.0f}×")
    assert theirs >= 100 * ours


def test_collect_keeps_70_percent_of_the_bare_rate():
    rates = rollout_rates("CartPole-v1", 4096, seconds=3)
    print(f"collect keeps {rates['collect'] / rates['step']:.0%} of {rates['step']:,.0f} steps/s")
    assert rates["collect"] >= 0.7 * rates["step"]


def test_the_compiled_rollout_is_3_times_a_pytorch_loop():
    pytest.importorskip("torch")
    rates = rollout_rates("CartPole-v1", 256, seconds=2)
    print(f"{rates['compiled']:,.0f} steps/s, {rates['compiled'] / rates['torch']:.1f}× PyTorch")
    assert rates["compiled"] >= 3 * rates["torch"]
