"""Cutting a rollout into pieces that run anywhere, and joining them again.

A piece holds all that its lanes need and gives back all that they become. So it may be run twice,
and the env that it was cut from stays the only lasting copy.
"""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from batchsim.engine.declarations import declared_fields
from batchsim.engine.env import BatchEnv
from batchsim.engine.settings import Settings
from batchsim.engine.storage.snapshots import Snapshot
from batchsim.engine.task import Task
from batchsim.learn.policy import Player, Policy
from batchsim.learn.rollout import Collector, Rollout
from batchsim.learn.rollout.collection import ask_now
from batchsim.support.nesting import leaves
from batchsim.support.tensors import as_array
from batchsim.tasks import is_imported


class RolloutJob(NamedTuple):
    """What all the pieces of one rollout share."""

    task: Task
    frozen_rules: Any
    settings: Settings
    policy: Any
    steps: int
    infos: Sequence[str]


class Shard(NamedTuple):
    first_lane: int
    snapshot: Snapshot
    memory: np.ndarray | None
    """A recurrent policy's, with a row for each lane."""


class Piece(NamedTuple):
    """A shard's rows of the rollout, and where its lanes then stand."""

    rollout: Rollout
    snapshot: Snapshot
    memory: np.ndarray


@dataclass
class ShardedRollout:
    """One rollout of `env`, from its cutting to its joining. Only `join` moves the env."""

    env: BatchEnv
    policy: Any
    steps: int
    infos: Sequence[str] = ()

    def __post_init__(self) -> None:
        self._collector = Collector(self.env, self.policy, self.infos)
        self._collector.catch_up()
        self._buffer = self._collector.buffer_for(self.steps)
        self._buffer.memory = copy.copy(self._collector.memory())
        self._before = self.env.snapshot()

    def job(self) -> RolloutJob:
        settings = replace(self.env.settings, num_threads=1)
        task, rules = self.env.task, self.env.frozen_rules
        task = task if is_imported(task) else _of_any_size(task)
        return RolloutJob(task, rules, settings, self.policy, self.steps, self.infos)

    def shards(self, count: int) -> list[Shard]:
        edges = [self.env.num_envs * index // count for index in range(count + 1)]
        # Drop the hashes of the data: they cover per-lane parameters, which the job's task lacks.
        meta, arrays = {**self._before.meta, "tables": {}}, self._before.arrays
        objects, memory = self._before.objects, self._buffer.memory
        return [
            Shard(
                start,
                Snapshot(
                    {**meta, "num_envs": stop - start},
                    {key: each[start:stop] if each.ndim else each for key, each in arrays.items()},
                    None if objects is None else objects[start:stop],
                ),
                None if memory is None else memory[start:stop],
            )
            for start, stop in pairwise(edges)
        ]

    def join(self, pieces: Sequence[Piece]) -> Rollout:
        arrays = {  # A single value is a parameter that all lanes share, and no step changes.
            key: np.concatenate([p.snapshot.arrays[key] for p in pieces]) if each.ndim else each
            for key, each in self._before.arrays.items()
        }
        objects = [lane for piece in pieces for lane in piece.snapshot.objects or ()]
        self.env.restore(Snapshot(self._before.meta, arrays, objects or None))
        if self._buffer.memory is not None:
            self._collector.cursor.memory.states[:] = np.concatenate([p.memory for p in pieces])
        if isinstance(self.policy, Player):
            self.policy.step += self.steps
        return self._collector.join([piece.rollout for piece in pieces], self._buffer)


def run_shard(job: RolloutJob, shard: Shard) -> Piece:
    settings = replace(job.settings, num_envs=shard.snapshot.meta["num_envs"])
    env = BatchEnv(job.task, settings, {}, job.frozen_rules)
    env.restore(shard.snapshot)
    policy = job.policy
    if isinstance(policy, Player):
        lane = policy.noise.first_lane + shard.first_lane
        policy = replace(policy, noise=policy.noise._replace(first_lane=lane))
    try:
        if not isinstance(policy, Player | Policy):
            _refuse_if_unrepeatable(env, policy)
        collector = Collector(env, policy, job.infos)
        collector.catch_up()
        if (memory := collector.memory()) is not None:
            memory[:] = shard.memory
        rollout = collector.take(job.steps, None)
    except Exception as error:
        _count_lanes_from(shard.first_lane, error)
        raise
    return Piece(rollout, env.snapshot(), collector.cursor.memory.states)


def _of_any_size(task: Task) -> Task:
    """A copy of `task` that fits any number of lanes. A snapshot restores their parameters."""
    declared, resizable = declared_fields(task.Params), copy.copy(task)
    params = {
        name: value[0] if np.ndim(value) and not declared[name].ndim else value
        for name, value in vars(task.params).items()
    }
    # An env's own task refuses ordinary assignments, and so does its shallow copy.
    vars(resizable).update(num_lanes=None, params=SimpleNamespace(**params))
    return resizable


def _refuse_if_unrepeatable(env: BatchEnv, policy: Any) -> None:
    """Each shard has a fresh copy of the policy, so a generator in it would repeat its numbers."""
    once, again = (_bytes_of(ask_now(policy, env)) for _ in range(2))
    if once != again:
        raise ValueError(
            "this policy gave two answers for the same observations, and its random numbers or "
            "memory would be lost with each shard: give one whose actions depend on the "
            "observations alone, or a trained policy's exploring(seed)"
        )


def _bytes_of(answer: Any) -> list[bytes]:
    return [as_array(each).tobytes() for _, each in leaves(answer)]


def _count_lanes_from(first_lane: int, error: Exception) -> None:
    """Make a message that names a lane of the shard name that lane of the whole env."""
    if len(error.args) == 1 and isinstance(message := error.args[0], str):
        error.args = (re.sub(r"^lane (\d+)", lambda m: f"lane {first_lane + int(m[1])}", message),)
