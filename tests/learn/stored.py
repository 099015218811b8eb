"""The runs behind some files in samples/. To write them, run this file with a release:

PYTHONPATH=<that release> python tests/learn/stored.py <its checkpoint format> [names]
"""

import contextlib
import functools
import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim
from batchsim.cli.main import main

SAMPLES = Path(__file__).parent / "samples"
SMALL = {"num_envs": 4, "rollout_steps": 8, "hidden": (3,)}
STORED_AT, RESUMED_TO = 64, 160  # Steps.
TRAIN_ON_PRICES = (
    "train Trading-v0 --prices prices.csv --out p.npz --set num_envs=2 --set rollout_steps=8 "
    "--set hidden=2 --option lookback=2"
)


class Dice(batchsim.Task):
    """Pays for telling whether the die that it shows is high. The other entry is the time."""

    action_space = Discrete(2)

    class State:
        die: int
        time: int

    def __init__(self, dtype="float32", network=None):
        self.observation_space, self.network = Box(0, 255, (2,), dtype), network

    def reset(state, rng):
        state.die = rng.integers(6)

    def step(state, action, rng):
        reward = 1.0 if (action == 1) == (state.die > 2) else 0.0
        state.die, state.time = rng.integers(6), state.time + 1
        return reward, state.time == 5

    def observe(state):
        return 40 * state.die, state.time


class Bids(gymnasium.Env):
    """Up to format 2, a policy had a logit for each value of an integer Box, however wide."""

    observation_space, action_space = Box(0, 1, (1,)), Box(0, 40, (1,), np.int64)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -abs(float(action[0]) - 7), True, False, {}


def train_bids(**arguments):
    return batchsim.train_ppo(gymnasium.vector.SyncVectorEnv([Bids] * 4), **arguments)


# The options of each run. Up to format 2, observations came out in float32 whatever their Box
# said, and a keyword `network` went to a task that took it.
RUNS = {
    "float64": {"dtype": "float64", "frame_stack": 3},
    "int64": {"dtype": "int64"},
    "uint8": {"dtype": "uint8", "frame_stack": 2, "network": "star"},
}


def settings_of(name):
    """Without normalising, a policy keeps its first scaling, which depends on the dtype."""
    return SMALL | {"normalize_observations": name != "uint8"}


def behaviour(policy, name):
    """Its actions and their probabilities in a few steps, and its returns."""
    env = batchsim.make(Dice, 3, **RUNS[name])
    env.reset(seed=0)
    rollout = batchsim.collect(env, policy.exploring(0), 6)
    return {
        "actions": rollout.actions.tolist(),
        "log_probs": rollout.extras["log_probs"].astype(float).round(6).tolist(),
        "returns": batchsim.evaluate(policy, env, 6, seed=[0, 1, 2]).returns.tolist(),
    }


def write_prices():
    """prices.csv. Only --dayfirst can tell that its dates are the first 12 days of five months."""
    dates = [f"{day:02}/{month:02}/2020" for month in range(1, 6) for day in range(1, 13)]
    rows = [f"{date},{100 + i % 7},{50 + i % 3}\n" for i, date in enumerate(dates)]
    Path("prices.csv").write_text("".join(["Date,A,B\n", *rows]))


def write_dice(name, version):
    options = {"task_options": RUNS[name]} if version > 2 else RUNS[name]
    run = batchsim.train_ppo(Dice, total_steps=STORED_AT, **options, **settings_of(name))
    run.save(path := SAMPLES / f"dice/{name}-checkpoint-{version}.npz")
    run.policy.save(SAMPLES / f"dice/{name}-policy-{version}.npz")
    expected = behaviour(run.policy, name)
    if version > 1:  # The first release's policies did not show their weights.
        resumed = batchsim.train_ppo(Dice, total_steps=RESUMED_TO, resume=path).policy
        expected["resumed_weights"] = resumed.weights.astype(float).round(6).tolist()
    (SAMPLES / f"dice/{name}-{version}.json").write_text(json.dumps(expected) + "\n")


def write_priced(version):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_prices()
        assert not main(f"{TRAIN_ON_PRICES} --steps 1 --dayfirst --gap 3".split())
        shutil.copyfile("p.checkpoint.npz", SAMPLES / f"priced-checkpoint-{version}.npz")


def write_bids(version):
    path = SAMPLES / f"bids-checkpoint-{version}.npz"
    train_bids(total_steps=STORED_AT, rollout_steps=8, hidden=(3,)).save(path)
    weights = train_bids(total_steps=RESUMED_TO, resume=path).policy.weights
    (SAMPLES / f"bids-{version}.json").write_text(f"{weights.astype(float).round(6).tolist()}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    writers = {name: functools.partial(write_dice, name) for name in RUNS}
    writers |= {"priced": write_priced, "bids": write_bids}
    for name in sys.argv[2:] or writers:
        writers[name](int(sys.argv[1]))
