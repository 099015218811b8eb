"""What the presets of the grid worlds and games learn, scored in the libraries that they port."""

import statistics

import gymnasium
import numpy as np
import pytest

import batchsim
from batchsim.bench.learning import median_seconds, time_to_target

FIRST_SEED = 10**6  # Of the episodes that score a policy.


@pytest.fixture
def episodes(quick):
    return range(FIRST_SEED, FIRST_SEED + (3 if quick else 200))


@pytest.fixture
def train(benchmark, seeds, quick):
    """A run for each seed."""

    def runs(task, **settings):
        settings |= {"total_steps": 4096} if quick else {}
        return benchmark.pedantic(lambda: [batchsim.train_ppo(task, s, **settings) for s in seeds])

    return runs


def gymnasium_return(task, policy, episodes):
    env, total = gymnasium.make(task), 0.0
    for seed in episodes:
        (observation, info), ended = env.reset(seed=seed), False
        while not ended:
            if isinstance(observation, dict):
                del observation["mission"]
            mask = {"action_mask": info["action_mask"] == 1} if "action_mask" in info else {}
            observation, reward, *flags, info = env.step(int(policy(observation, **mask)))
            total, ended = total + reward, any(flags)
    return total / len(episodes)


def share_of_wins(policy, seat, episodes):
    """Against random legal moves."""
    env, wins = pytest.importorskip("pettingzoo.classic.connect_four_v3").env(), 0
    for seed in episodes:
        rng, player = np.random.default_rng(seed), f"player_{seat}"
        env.reset()
        while not env.terminations[player]:
            seen = env.observe(env.agent_selection)
            if env.agent_selection == player:
                env.step(int(policy(seen["observation"], action_mask=seen["action_mask"] == 1)))
            else:
                env.step(rng.choice(np.flatnonzero(seen["action_mask"])))
        wins += env.rewards[player] == 1
    return wins / len(episodes)


def spread_return(policy, episodes):
    """For one agent."""
    env, total = pytest.importorskip("mpe2.simple_spread_v4").parallel_env(), 0.0
    for seed in episodes:
        observations, _ = env.reset(seed=seed)
        while env.agents:
            actions = policy(np.array(list(observations.values())))
            observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
            total += statistics.mean(rewards.values())
    return total / len(episodes)


@pytest.mark.parametrize("task", ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-DoorKey-8x8-v0"])
def test_door_key(task, train, episodes, figure):
    pytest.importorskip("minigrid")
    runs = train(task, target_return=0.9)
    returns = [gymnasium_return(task, run.policy, episodes) for run in runs]
    steps = max(run.steps for run in runs) / 1e6
    figure(f"{task}: worst seed's return in minigrid", min(returns), at_least=0.9, unit="")
    figure(f"{task}: most steps", steps, at_most=10, unit="M")


def test_door_key_against_stable_baselines3(benchmark, seeds, quick, figure):
    pytest.importorskip("minigrid")
    pytest.importorskip("stable_baselines3")
    task = "MiniGrid-DoorKey-5x5-v0"
    ours = median_seconds(benchmark.pedantic(time_to_target, (task, seeds)))
    figure(f"PPO, {task} to 0.9: median time", ours, unit=" s")
    if not quick:
        attempts = time_to_target(task, seeds, "stable-baselines3")
        theirs = statistics.median(each.seconds for each in attempts)
        figure(f"Stable-Baselines3, {task} to 0.9: median time", theirs, unit=" s")
        figure(f"PPO, {task}: against Stable-Baselines3", theirs / ours, at_least=30)


def test_connect_four(train, episodes, figure):
    runs = train("ConnectFour-v3")
    for seat, name in enumerate(["first", "second"]):
        worst = 100 * min(share_of_wins(run.policy, seat, episodes) for run in runs)
        figure(f"ConnectFour-v3: worst seed's wins, moving {name}", worst, at_least=95, unit="%")
    figure("ConnectFour-v3: steps", runs[0].steps / 1e6, at_most=10, unit="M")


def test_simple_spread(train, episodes, figure):
    rng = np.random.default_rng(0)
    random = spread_return(lambda _: rng.integers(5, size=3), episodes)
    still = spread_return(lambda _: [0, 0, 0], episodes)
    worst = min(spread_return(run.policy, episodes) for run in train("SimpleSpread-v4"))
    figure("SimpleSpread-v4: return of random play", random, unit="")
    figure("SimpleSpread-v4: return of standing still", still, unit="")
    figure("SimpleSpread-v4: worst seed's return", worst, at_least=max(random, still), unit="")


@pytest.mark.parametrize("task", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4"])
def test_toy_text(task, train, episodes, figure):
    returns = [gymnasium_return(task, run.policy, episodes) for run in train(task)]
    figure(f"{task}: median return in Gymnasium", statistics.median(returns), unit="")
