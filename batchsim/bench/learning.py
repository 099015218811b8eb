"""How fast rollouts are collected, and how soon PPO reaches a return beside Stable-Baselines3."""

import importlib.util
import itertools
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from batchsim.bench.stepping import env_loop
from batchsim.bench.timing import Sampler, race
from batchsim.bench.zoo import ZOO
from batchsim.learn import collect, train_ppo
from batchsim.support import checks
from batchsim.support.extras import require
from batchsim.tasks import make

# Gymnasium's own thresholds. It has none for Pendulum or MiniGrid, which get the usual ones.
TARGETS = {
    "CartPole-v1": 475.0,
    "Pendulum-v1": -200.0,
    "Acrobot-v1": -100.0,
    "MountainCar-v0": -110.0,
    "MountainCarContinuous-v0": 90.0,
    "MiniGrid-DoorKey-5x5-v0": 0.9,
}
TRAINERS = ("batchsim", "stable-baselines3")
HIDDEN = (64, 64)

_STEPS = 64  # In a rollout.


@dataclass(frozen=True)
class Attempt:
    """One seed's run. Where it did not reach the target, it used up its budget of steps."""

    seed: int
    seconds: float
    steps: int
    reached: bool


def time_to_target(task: str, seeds: Iterable[int], trainer: str = "batchsim") -> list[Attempt]:
    """Train once for each seed, until the greedy policy earns TARGETS[task] on unseen seeds.

    Both trainers face the same test. batchsim's time is the whole `train_ppo` call, its tests
    included, once compiled. Stable-Baselines3 runs in a process of its own with ZOO[task], on
    Gymnasium's env; it is tested after every update, and the tests are left out of its time.
    """
    target, seeds = TARGETS[checks.choice("task", task, TARGETS)], list(seeds)
    if checks.choice("trainer", trainer, TRAINERS) == "stable-baselines3":
        return _in_own_process(checks.choice("task", task, ZOO), target, seeds)
    train_ppo(task, target_return=target, total_steps=1)
    attempts = []
    for seed in seeds:
        began = time.perf_counter()
        run = train_ppo(task, seed, target)
        attempts.append(Attempt(seed, time.perf_counter() - began, run.steps, run.reached))
    return attempts


def median_seconds(attempts: Sequence[Attempt]) -> float:
    """A run that never reached the target counts as endless."""
    return statistics.median(run.seconds if run.reached else math.inf for run in attempts)


def rollout_rates(task: str, lanes: int, seconds: float = 1.0) -> dict[str, float]:
    """Real transitions a second, by each way of stepping. They take turns for about `seconds`.

    "step" is a bare loop over `env.step`; "collect" records the same ready-made random actions.
    "compiled" explores with the built-in policy. "torch" is a PyTorch loop that does as much with
    a network of the same shape, HIDDEN; it is there only if PyTorch is installed, and for one
    agent with a vector of observations. A task with masks has neither "collect" nor "torch".
    """
    policy = train_ppo(task, total_steps=1, hidden=HIDDEN).policy
    env = make(task, lanes)
    loop = env_loop(env)
    ways: dict[str, Sampler] = {"step": loop}
    if not env.has_action_mask:
        ready = itertools.cycle(loop.pool).__next__
        ways["collect"] = _collecting(_started(task, lanes), lambda _: ready())
    ways["compiled"] = _collecting(_started(task, lanes), policy.exploring(0))
    if _suits_the_torch_loop(env) and importlib.util.find_spec("torch"):
        ways["torch"] = _torch_loop(_started(task, lanes))
    return {name: statistics.median(rates) for name, rates in race(ways, seconds / 4).items()}


def _started(task: str, lanes: int) -> Any:
    env = make(task, lanes)
    env.reset(seed=0)
    return env


def _suits_the_torch_loop(env: Any) -> bool:
    seen, actions = env.single_observation_space, env.single_action_space
    is_vector = isinstance(seen, Box) and len(seen.shape) == 1 and seen.dtype == np.float32
    is_plain = isinstance(actions, Box) or (isinstance(actions, Discrete) and actions.start == 0)
    return bool(is_vector and is_plain and not env.has_action_mask and not env.agents)


class _RolloutSampler:
    """`work()` fills a rollout. `transitions()` then counts its real ones, off the clock."""

    def __init__(self, work: Callable[[], object], transitions: Callable[[], Any]) -> None:
        self._work, self._transitions = work, transitions

    def sample(self, seconds: float) -> float:
        self._work()
        spent = transitions = 0.0
        while spent <= seconds:
            began = time.perf_counter()
            self._work()
            spent += time.perf_counter() - began
            transitions += self._transitions()
        return float(transitions / spent)


def _collecting(env: Any, policy: Any) -> Sampler:
    rollout = collect(env, policy, _STEPS)
    return _RolloutSampler(
        lambda: collect(env, policy, _STEPS, out=rollout), lambda: np.count_nonzero(rollout.valid)
    )


def _torch_loop(env: Any) -> Sampler:
    """Draws with plain tensor operations, which is several times as fast as torch.distributions."""
    torch = require("torch", "sb3", "The PyTorch loop")
    space, lanes = env.single_action_space, env.num_envs
    discrete = not space.shape
    sizes = (
        env.single_observation_space.shape[0],
        *HIDDEN,
        space.n if discrete else space.shape[0],
    )
    layers = [(torch.nn.Linear(*pair), torch.nn.Tanh()) for pair in itertools.pairwise(sizes)]
    network = torch.nn.Sequential(*itertools.chain(*layers))[:-1]
    seen, rewards = np.empty((_STEPS, lanes, sizes[0]), np.float32), np.empty((_STEPS, lanes))
    flags, log_probs = np.empty((_STEPS, 2, lanes), np.bool_), torch.empty(_STEPS, lanes)
    taken = np.empty((_STEPS, lanes, *space.shape), space.dtype)

    def draw(outputs: Any) -> tuple[Any, Any]:
        if not discrete:
            noise = torch.randn_like(outputs)
            return outputs + noise, -0.5 * noise.square().sum(1)
        logits = outputs.log_softmax(1)
        choice = (logits.exp().cumsum(1)[:, :-1] < torch.rand(lanes, 1)).sum(1)
        return choice, logits.gather(1, choice[:, None])[:, 0]

    @torch.inference_mode()
    def work() -> None:
        observations = env.observations
        for row in range(_STEPS):
            actions, log_probs[row] = draw(network(torch.from_numpy(observations)))
            seen[row], taken[row] = observations, actions.numpy()
            observations, rewards[row], flags[row, 0], flags[row, 1], _ = env.step(taken[row])

    # The row after an episode's end only resets its lane, and is not a transition.
    return _BestThreads(torch, _RolloutSampler(work, lambda: np.count_nonzero(~flags.any(axis=1))))


class _BestThreads:
    """PyTorch gets whichever is faster: its own choice of threads, or one."""

    def __init__(self, torch: Any, sampler: Sampler) -> None:
        self._torch, self._sampler = torch, sampler

    def sample(self, seconds: float) -> float:
        own, rates = self._torch.get_num_threads(), []
        try:
            for threads in sorted({own, 1}, reverse=True):
                self._torch.set_num_threads(threads)
                rates.append(self._sampler.sample(seconds / 2))
        finally:
            self._torch.set_num_threads(own)
        return max(rates)


def _in_own_process(task: str, target: float, seeds: list[int]) -> list[Attempt]:
    if not importlib.util.find_spec("stable_baselines3"):
        require("stable_baselines3", "sb3", "Timing Stable-Baselines3")
    command = [
        sys.executable,
        "-m",
        "batchsim.bench.sb3_training",
        json.dumps([task, target, seeds]),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"Stable-Baselines3 failed: {done.stderr.strip()[-500:]}")
    return [Attempt(*entry) for entry in json.loads(done.stdout.splitlines()[-1])]
