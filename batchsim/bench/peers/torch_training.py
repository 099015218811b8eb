"""sb3-contrib's RecurrentPPO, on a Gymnasium env's own Python."""

import statistics
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium

from batchsim.bench.timing import NamedLoops, TimedLoop, race
from batchsim.support.machine import usable_cores


def recurrent_ppo(task: str, runs: int, work: Mapping[str, Any]) -> NamedLoops:
    """Whole runs, on one thread or on every core: whichever is faster on a single update."""

    def loop(threads: int, steps: int) -> TimedLoop:
        train = partial(_train, task, {**work, "total_steps": steps}, threads)
        return TimedLoop(lambda seeds: list(map(train, seeds)), [range(runs)], runs * steps)

    update = work["num_envs"] * work["rollout_steps"]
    rates = race({threads: loop(threads, update) for threads in (1, usable_cores())}, 0)
    best = max(rates, key=lambda threads: statistics.median(rates[threads]))
    yield f"threads={best}", loop(best, work["total_steps"])


def _train(task: str, work: Mapping[str, Any], threads: int, seed: int) -> Any:
    """The actor and the critic each have an LSTM of the first width, then dense layers."""
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(threads)
    memory, *dense = work["hidden"]
    build = partial(gymnasium.make, task, disable_env_checker=True)
    model = RecurrentPPO(
        "MlpLstmPolicy",
        DummyVecEnv([build] * work["num_envs"]),
        n_steps=work["rollout_steps"],
        n_epochs=work["epochs"],
        batch_size=work["minibatch_size"],
        policy_kwargs={"lstm_hidden_size": memory, "net_arch": dense},
        seed=seed,
        device="cpu",
    )
    return model.learn(work["total_steps"])
