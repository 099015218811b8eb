"""Measuring a policy's return."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.engine.storage.seeds import derive_seeds
from batchsim.learn.policy.policy import Policy, notes_of
from batchsim.learn.rollout.collection import Collector, wrappers_watched
from batchsim.learn.rollout.cursor import cursor_of, seeds_for
from batchsim.learn.rollout.matches import Match, policy_named
from batchsim.support import checks
from batchsim.support.machine import check_memory

MAX_STEPS = 1_000_000


@dataclass(frozen=True, eq=False)
class Evaluation:
    """An entry for each of N episodes: every lane's first, then every lane's second, and so on.

    Attributes:
        returns: float64 (N,), or each agent's, (N, A).
        lengths: int64 (N,), in steps of the env.
    """

    returns: np.ndarray
    lengths: np.ndarray


def evaluate(
    policy: Any,
    env: Any,
    episodes: int,
    seed: Any = None,
    *,
    max_steps: int = MAX_STEPS,
    opponent: Any = None,
    seat: int | None = None,
) -> Evaluation:
    """Reset `env`, and play `episodes` episodes.

    Each lane has a fixed share of them, since taking those that end first would favour short ones.

    Args:
        policy: As for `collect`, or "random" for random legal actions.
        env: As for `collect`.
        episodes: How many to play.
        seed: One for each lane, or an integer for `derive_seeds`, so that different integers share
            no episodes.
        max_steps: An episode that is still running after so many is an error.
        opponent: A policy, or "random", that acts for all agents but one. Without it, `policy`
            acts for all.
        seat: The agent that `policy` acts for against `opponent`; by default 0.
    """
    episodes = checks.integer("episodes", episodes)
    max_steps = checks.integer("max_steps", max_steps)
    totals = cursor_of(env).totals
    check_memory((8 + totals.returns[0].nbytes) * episodes, f"recording {episodes:,} episodes")
    checks.unmasked("seed", seed)
    if isinstance(seed, np.ndarray) and seed.ndim == 0:
        seed = seed.item()
    if isinstance(seed, numbers.Number):
        seed = seeds_for(env, derive_seeds(checks.integer("seed", seed, 0), env.num_envs))
    if opponent is not None:
        players = Match(env, policy, opponent, 0 if seat is None else seat, seed)
    elif seat is None:
        players = policy_named(env, policy, seed, 0)
    else:
        raise ValueError('seat needs an opponent for the other seats: a policy, or "random"')
    collector = Collector(env, players)
    if isinstance(policy, Policy):
        notes_of(env).check_evaluation(policy.notes)
    with wrappers_watched(env, policy, opponent):
        return play(collector, episodes, seed, max_steps)


def play(collector: Collector, episodes: int, seed: Any, max_steps: int = MAX_STEPS) -> Evaluation:
    """`evaluate`, with arguments that are known to be right. `seed` goes to `reset` as it is."""
    cursor = collector.cursor
    cursor.restart(collector.env, seed)
    lanes, *agents = cursor.spec.earners
    result = Evaluation(np.empty((episodes, *agents)), np.empty(episodes, np.int64))
    slots = np.arange(lanes)  # Where each lane's next episode goes; past the end, nowhere.
    missing = episodes
    while missing:
        lengths = np.where(slots < episodes, cursor.totals.lengths, 0)
        if (steps_left := max_steps - int(lengths.max())) <= 0:
            raise RuntimeError(
                f"lane {lengths.argmax()}'s episode has not ended after {max_steps:,} steps: "
                "give the env a time limit, or raise max_steps"
            )
        ended = collector.play_on(steps_left, missing)
        if len(ended["episode_lanes"]):
            missing -= _store(ended, slots, result)
    return result


def _store(ended: Mapping[str, np.ndarray], slots: np.ndarray, result: Evaluation) -> int:
    """Put each episode that ended in its lane's next slot, and count those that found one."""
    order = ended["episode_lanes"].argsort(kind="stable")
    lanes = ended["episode_lanes"][order]
    earlier = np.arange(len(lanes)) - lanes.searchsorted(lanes)  # In the same lane.
    places = slots[lanes] + earlier * len(slots)
    is_wanted = places < len(result.lengths)
    places, order = places[is_wanted], order[is_wanted]
    result.returns[places] = ended["episode_returns"][order]
    result.lengths[places] = ended["episode_lengths"][order]
    slots += np.bincount(lanes, minlength=len(slots)) * len(slots)
    return len(places)
