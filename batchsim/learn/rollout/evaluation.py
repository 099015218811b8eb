"""Measuring a policy's return."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.jit.compiler import kernel
from batchsim.learn.nn.policy import Policy
from batchsim.learn.rollout.collection import Collector
from batchsim.support import checks
from batchsim.support.machine import check_memory

MAX_STEPS = 1_000_000


@dataclass(frozen=True, eq=False)
class Evaluation:
    """An entry for each episode: every lane's first, then every lane's second, and so on."""

    returns: np.ndarray
    lengths: np.ndarray


def evaluate(
    policy: Any, env: Any, episodes: int, seed: Any = None, *, max_steps: int = MAX_STEPS
) -> Evaluation:
    """Reset `env` with `seed`, and play `episodes` episodes.

    Each lane has a fixed share of them, since taking those that end first would favour short ones.
    An episode still running after `max_steps` is an error.
    """
    episodes = checks.integer("episodes", episodes)
    max_steps = checks.integer("max_steps", max_steps)
    check_memory(16 * episodes, f"recording {episodes:,} episodes")
    collector = Collector(env, policy)
    if isinstance(policy, Policy):
        policy.warn_if_in_sample(env)
    return play(collector, episodes, seed, max_steps)


def play(collector: Collector, episodes: int, seed: Any, max_steps: int = MAX_STEPS) -> Evaluation:
    cursor = collector.cursor
    cursor.restart(collector.env, seed)
    lanes = len(cursor.first)
    result = Evaluation(np.empty(episodes), np.empty(episodes, np.int64))
    slots = np.arange(lanes)  # Where each lane's next episode goes; past the end, nowhere.
    # A compiled step costs less than a return to Python, so it pays to overshoot a little.
    steps = max(1, min(250, 16_384 // lanes)) if collector.compiled else 1
    rollout = collector.allocate(steps)
    while (waiting := slots < episodes).any():
        if (endless := waiting & (cursor.tally.lengths >= max_steps)).any():
            raise RuntimeError(
                f"lane {endless.argmax()}'s episode has not ended after {max_steps:,} steps: "
                "give the env a time limit, or raise max_steps"
            )
        collector.fill(rollout)
        _file(
            rollout.episode_lanes,
            rollout.episode_returns,
            rollout.episode_lengths,
            slots,
            result.returns,
            result.lengths,
        )
    return result


@kernel(_nrt=False)
def _file(
    lanes: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
    slots: np.ndarray,
    kept_returns: np.ndarray,
    kept_lengths: np.ndarray,
) -> None:
    for episode in range(len(lanes)):
        slot = slots[lanes[episode]]
        if slot < len(kept_returns):
            kept_returns[slot], kept_lengths[slot] = returns[episode], lengths[episode]
            slots[lanes[episode]] += len(slots)
