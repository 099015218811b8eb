"""Times Stable-Baselines3's PPO. It runs as a program, so that PyTorch has a process to itself."""

import json
import sys
import time
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from batchsim.bench.zoo import ZOO
from batchsim.engine.storage.seeds import derive_seeds
from batchsim.learn import ppo
from batchsim.learn.train.evaluation import SCREEN_EPISODES, Evaluator
from batchsim.learn.train.presets import preset_of
from batchsim.tasks import make


def train(task: str, target: float, seed: int) -> tuple[int, float, int, bool]:
    """Train one seed to the target, and return the fields of a `learning.Attempt`."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    settings = {name: _scheduled(value) for name, value in ZOO[task].items()}
    is_grid, budget = task.startswith("MiniGrid"), settings.pop("n_timesteps")
    env = make_vec_env(partial(_minigrid, task) if is_grid else task, settings.pop("n_envs"), seed)
    if normalized := settings.pop("normalize", False):
        env = VecNormalize(env, gamma=settings["gamma"])
    model = PPO("MlpPolicy", env, seed=seed, device="cpu", **settings)

    def act(observations: Any, deterministic: bool) -> Any:
        if is_grid:
            observations = observations["image"].reshape(SCREEN_EPISODES, -1)
        inputs = env.normalize_obs(observations) if normalized else observations
        return model.predict(inputs, deterministic=deterministic)[0]

    # The Zoo samples MiniGrid's actions, as a greedy agent can go round in circles. Either counts.
    policies = [partial(act, deterministic=each) for each in (True, False)[: 1 + is_grid]]

    evaluator = Evaluator(make(task, SCREEN_EPISODES, num_threads=1), preset_of(ppo.PPO, task)[0])

    class Referee(BaseCallback):
        testing, reached, steps = 0.0, False, 0

        def _on_rollout_start(self) -> None:
            began, self.steps = time.perf_counter(), model.num_timesteps
            seeds = derive_seeds(self.steps << 32 | seed, 2 * SCREEN_EPISODES)
            self.reached = any(evaluator.score(each, target, seeds).reached for each in policies)
            self.testing += time.perf_counter() - began

        def _on_step(self) -> bool:
            return not self.reached

    referee, began = Referee(), time.perf_counter()
    model.learn(budget, referee)
    if not referee.reached:
        referee._on_rollout_start()  # Evaluate after the last update too.
    return seed, time.perf_counter() - began - referee.testing, referee.steps, referee.reached


def _minigrid(task: str) -> gymnasium.Env:
    from minigrid.wrappers import ImgObsWrapper

    flat = gymnasium.wrappers.FlattenObservation(ImgObsWrapper(gymnasium.make(task)))
    # Its rollouts have the space's dtype, and uint8 would ruin the normalised observations.
    return gymnasium.wrappers.DtypeObservation(flat, np.float32)


def _scheduled(value: Any) -> Any:
    if isinstance(value, str):
        return lambda remaining: remaining * float(value.removeprefix("lin_"))
    return value


def main(request: str) -> None:
    import torch

    torch.set_num_threads(1)  # Its faster setting, with networks this small.
    task, target, seeds = json.loads(request)
    print(json.dumps([train(task, target, seed) for seed in seeds]))


if __name__ == "__main__":
    main(sys.argv[1])
