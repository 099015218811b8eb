"""Measuring a policy's return."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batchsim.engine.storage.seeds import derive_seeds
from batchsim.learn.policy.policy import Policy, notes_of
from batchsim.learn.rollout.collection import Collector, wrappers_watched
from batchsim.learn.rollout.cursor import cursor_of
from batchsim.learn.rollout.endings import Endings
from batchsim.learn.rollout.matches import Match
from batchsim.learn.rollout.random_play import generator_from, policy_named
from batchsim.learn.rollout.resetting import seeds_for
from batchsim.support import checks
from batchsim.support.machine import check_memory

MAX_STEPS = 1_000_000
_LATER_SEEDS = 2  # The stream of `generator_from` after those of two random players.


@dataclass(frozen=True, eq=False)
class Evaluation:
    """An entry for each of N episodes: every lane's first, then every lane's second, and so on.

    Attributes:
        returns: float64 (N,), or each agent's, (N, A).
        lengths: int64 (N,), in steps of the env.
        infos: The fields of `info` that were asked for, each (N, ...), at each episode's last step.
    """

    returns: np.ndarray
    lengths: np.ndarray
    infos: dict[str, np.ndarray] = field(default_factory=dict)


def evaluate(
    policy: Any,
    env: Any,
    episodes: int,
    seed: Any = None,
    *,
    max_steps: int = MAX_STEPS,
    opponent: Any = None,
    seat: int | None = None,
    infos: str | Iterable[str] = (),
    options: Mapping[str, Any] | None = None,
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
        infos: As for `collect`, but the fields must hold numbers.
        options: For the `reset` that starts each episode.
    """
    episodes = checks.integer("episodes", episodes)
    max_steps = checks.integer("max_steps", max_steps)
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must be a dict or None, not {type(options).__name__}")
    if "reset_mask" in (options or ()):
        raise ValueError("evaluate resets every lane, so options cannot hold a reset_mask")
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
    endings = Endings(env, infos)
    collector = Collector(env, players, endings)
    if isinstance(policy, Policy):
        notes_of(env).check_evaluation(policy.notes)
    with wrappers_watched(env, policy, opponent):
        result = play(collector, episodes, seed, max_steps, options)
    endings.require(endings.names)
    return result


def play(
    collector: Collector,
    episodes: int,
    seed: Any,
    max_steps: int = MAX_STEPS,
    options: Mapping[str, Any] | None = None,
) -> Evaluation:
    """`evaluate`, with arguments that are known to be right. `seed` goes to `reset` as it is.

    The collector's `infos` are `Endings`. An autoreset takes no options, so with those the lanes
    play in rounds of one episode, and are all reset for each.
    """
    env, cursor, endings = collector.env, collector.cursor, collector.infos
    assert isinstance(endings, Endings)
    lanes, *agents = cursor.spec.earners
    result = Evaluation(np.empty((episodes, *agents)), np.empty(episodes, np.int64))
    in_a_round = lanes if options else episodes
    for first in range(0, episodes, in_a_round):
        if first and seed is not None:  # Or it would matter how far lanes played on meanwhile.
            seed = seeds_for(env, generator_from(seed, _LATER_SEEDS).integers(2**63, size=lanes))
        cursor.restart(env, seed, options)
        wanted = range(first, min(first + in_a_round, episodes))
        _play_round(collector, wanted, max_steps, endings, result)
    result.infos.update(endings.take(episodes))
    return result


def _play_round(
    collector: Collector, wanted: range, max_steps: int, endings: Endings, result: Evaluation
) -> None:
    """Fill the `wanted` places in `result`."""
    cursor, missing = collector.cursor, len(wanted)
    slots = wanted.start + np.arange(cursor.spec.lanes)  # Where each lane's next episode goes.
    while missing:
        lengths = np.where(slots < wanted.stop, cursor.totals.lengths, 0)
        if (steps_left := max_steps - int(lengths.max())) <= 0:
            raise RuntimeError(
                f"lane {lengths.argmax()}'s episode has not ended after {max_steps:,} steps: "
                "give the env a time limit, or raise max_steps"
            )
        buffer = collector.play_on(steps_left, missing)
        if len(lanes := buffer.episodes["episode_lanes"]):
            chosen, places = _placed(lanes, slots, wanted.stop)
            result.returns[places] = buffer.episodes["episode_returns"][chosen]
            result.lengths[places] = buffer.episodes["episode_lengths"][chosen]
            endings.gather(buffer, chosen, places)
            missing -= len(places)


def _placed(lanes: np.ndarray, slots: np.ndarray, end: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the episodes of these `lanes` their lanes' next slots: (those before `end`, theirs)."""
    order = lanes.argsort(kind="stable")
    lanes = lanes[order]
    earlier = np.arange(len(lanes)) - lanes.searchsorted(lanes)  # In the same lane.
    places = slots[lanes] + earlier * len(slots)
    slots += np.bincount(lanes, minlength=len(slots)) * len(slots)
    return order[places < end], places[places < end]
