"""Proximal policy optimisation (Schulman et al., 2017), to be read from top to bottom.

An update turns a rollout into targets (advantages and returns), then fits the actor to the clipped
objective and the critic to the returns. All but `PPOSettings` and `PPO` is staged code: it runs
once, and leaves the machine code of `update`. The run around it is in train/.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batchsim.compiler.staging import (
    Int,
    Kernel,
    Member,
    Pointer,
    Real,
    Record,
    Team,
    Value,
    loop,
    minimum,
    run_together,
    when,
    where,
)
from batchsim.learn.nn import heads, minibatches
from batchsim.learn.nn.actor_critic import ActorCritic
from batchsim.learn.nn.heads import Head
from batchsim.learn.nn.minibatches import Losses, Networks, Schedule, Tile
from batchsim.learn.nn.normalise import standardise
from batchsim.learn.nn.simd import clip, exp
from batchsim.learn.policy import Policy
from batchsim.learn.policy.choosing import inputs_for
from batchsim.learn.rollout import Rollout
from batchsim.learn.rollout.advantages import estimate, estimate_by_turns
from batchsim.learn.rollout.batch import Batch, BatchBuilder, list_samples
from batchsim.learn.rollout.statistics import RunningStatistics, add_observations, scale_rewards
from batchsim.learn.train.learner import Learner
from batchsim.learn.train.settings import RunSettings, above_zero, checked_by, integer, real
from batchsim.support.checks import flag

MEASURES = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")
_SAMPLES_IN_A_JOB = 128  # When threads share out the critic's predictions.


# Settings.


@dataclass(frozen=True)
class PPOSettings(RunSettings):
    """The defaults favour learning an unknown task over speed. docs/learning.md explains each."""

    epochs: int = checked_by(integer(1, 1000), default=4)
    gamma: float = checked_by(real(0, 1), default=0.99)
    lam: float = checked_by(real(0, 1), default=0.95)
    clip_range: float = checked_by(above_zero, default=0.2)
    value_coef: float = checked_by(real(0), default=0.5)
    entropy_coef: float = checked_by(real(0), default=0.01)
    max_grad_norm: float = checked_by(above_zero, default=0.5)
    action_noise: float = checked_by(above_zero, default=1.0)
    normalize_observations: bool = checked_by(flag, default=True)
    normalize_rewards: bool = checked_by(flag, default=True)


class Objective(Record):
    """The settings that the targets and the losses read."""

    gamma: Real
    lam: Real
    clip_range: Real
    value_coef: Real
    entropy_coef: Real


# Targets.


def find_targets(
    member: Member,
    networks: Networks,
    objective: Objective,
    seen: RunningStatistics,
    batch: Batch,
    scratch: Pointer,
) -> None:
    """Fill in each sample's advantage, and the return that the critic is to predict."""
    for job in member.share(2 + _jobs(batch.counts[0]) + _jobs(batch.counts[1])):
        with when(job == 0):
            add_observations(seen, networks.reader, batch)
        with when(job == 1):
            scale_rewards(seen, batch)
        with when(job > 1):
            _predict_values(networks, batch, job - 2, scratch)
    for _ in member.share(1):
        _estimate_advantages(objective, batch)
        standardise(batch.advantages, batch.samples, batch.counts[0])


def _jobs(samples: Any) -> Any:
    """How many it takes to predict their values. It serves both Python and staged code."""
    return (samples + (_SAMPLES_IN_A_JOB - 1)) // _SAMPLES_IN_A_JOB


def _predict_values(networks: Networks, batch: Batch, job: Value, scratch: Pointer) -> None:
    """The first jobs fill `values` for `batch.samples`, the rest `next_values` for `batch.cut`."""
    first_jobs = _jobs(batch.counts[0])
    is_first = job < first_jobs

    def chosen(first: Pointer, second: Pointer) -> Pointer:
        return Pointer.at(where(is_first, first.address, second.address), first.dtype)

    start = where(is_first, job, job - first_jobs) * _SAMPLES_IN_A_JOB
    left = where(is_first, batch.counts[0], batch.counts[1]) - start
    numbers = chosen(batch.numbers, batch.next_numbers)
    samples, count = chosen(batch.samples, batch.cut) + start, minimum(left, _SAMPLES_IN_A_JOB)
    values = chosen(batch.values, batch.next_values)
    minibatches.predict(networks, numbers, samples, count, values, scratch)


def _estimate_advantages(objective: Objective, batch: Batch) -> None:
    """Generalised advantage estimation, along each agent's own moves where agents take turns."""
    size = batch.steps * batch.columns
    # Unless a time limit or the rollout's end cuts it off, the next value is the following row's.
    for sample in loop(size - batch.columns):
        following, is_cut = batch.values[sample + batch.columns], batch.truncated[sample] != 0
        batch.next_values[sample] = where(is_cut, batch.next_values[sample], following)
    given = (batch.scaled_rewards, batch.values, batch.next_values)
    flags = (batch.terminated, batch.truncated, batch.valid)
    discounts, targets = (objective.gamma, objective.lam), (batch.advantages, batch.returns)
    with when(batch.agents.address == 0):
        estimate.inline(*given, *flags, size, batch.columns, *discounts, *targets)
    with when(batch.agents.address != 0):
        turns = (batch.agents, batch.next_agents, batch.steps, batch.columns, batch.earners)
        estimate_by_turns.inline(*given, *flags, *turns, *discounts, batch.ahead, *targets)


# Losses. Each sets the gradient at a network's outputs, for one tile of samples.


def policy_loss(head: Head, objective: Objective, batch: Batch, tile: Tile) -> None:
    """-min(ratio * advantage, clip(ratio) * advantage) - entropy_coef * entropy"""
    draws = tile.read(batch.draws, head.parts)
    old_log_prob, advantage = tile.read(batch.log_probs)[0], tile.read(batch.advantages)[0]
    with when(batch.masks.address != 0):
        heads.apply_masks(head, tile.outputs, tile.read(batch.masks, head.outputs))
    heads.forward(head, tile.outputs)

    log_ratio = heads.log_probability(head, tile.outputs, draws) - old_log_prob
    ratio, margin = exp(log_ratio), objective.clip_range.astype(np.float32)
    clipped = clip(ratio, 1 - margin, 1 + margin)
    gain, clipped_gain = ratio * advantage, clipped * advantage

    # The derivative of `gain` by the log probability is `gain` itself; that of a clipped one is 0.
    by_log_prob = tile.only_used(where(clipped_gain < gain, 0.0, gain * -tile.share))
    bonus = tile.only_used(objective.entropy_coef.astype(np.float32) * tile.share)
    entropy = heads.backward(
        head, tile.outputs, draws, by_log_prob, bonus, tile.used, tile.deltas, tile.gradient
    )
    tile.measure(
        policy_loss=-minimum(gain, clipped_gain),
        entropy=entropy,
        kl=ratio - 1.0 - log_ratio,
        clip_fraction=(clipped != ratio).astype(np.float32),
    )


def value_loss(objective: Objective, batch: Batch, tile: Tile) -> None:
    """value_coef * (value - return) ** 2"""
    error = tile.outputs[0] - tile.read(batch.returns)[0]
    by_error = 2 * objective.value_coef.astype(np.float32) * tile.share
    tile.deltas[0] = tile.only_used(error * by_error)
    tile.measure(value_loss=error * error)


# The update.


@Kernel
def update(
    team: Team,
    thread: Int,
    networks: Networks,
    schedule: Schedule,
    objective: Objective,
    seen: RunningStatistics,
    batch: Batch,
) -> None:
    """Learn from one batch. Every thread of the team runs this, and takes a share of each phase."""
    member, scratch = Member(team, thread), minibatches.scratch_of(networks, thread)
    losses = Losses(
        actor=partial(policy_loss, networks.head, objective, batch),
        critic=partial(value_loss, objective, batch),
        measures=MEASURES,
    )
    for _ in member.share(1):
        list_samples(batch)
    with when(batch.counts[0] > 0):
        find_targets(member, networks, objective, seen, batch, scratch)
        samples = (batch.numbers, batch.samples, batch.counts[0])
        minibatches.fit(member, networks, schedule, losses, *samples, scratch)


class PPO(Learner):
    """The networks and statistics that PPO learns, and the call of `update`."""

    name, settings_class, measures = "PPO", PPOSettings, MEASURES
    settings: PPOSettings

    def __init__(
        self,
        env: Any,
        settings: PPOSettings,
        seed: int,
        threads: int | None = None,
        earlier: Policy | None = None,
    ) -> None:
        inputs, items = inputs_for(env, settings.network, earlier and earlier.spaces)
        self._model = model = ActorCritic(
            inputs,
            items,
            hidden=settings.hidden,
            action_noise=settings.action_noise,
            epochs=settings.epochs,
            minibatch_size=settings.minibatch_size,
            max_grad_norm=settings.max_grad_norm,
            measure_count=len(MEASURES),
            seed=seed,
            threads=threads,
        )
        self._objective = Objective(**{name: getattr(settings, name) for name in Objective.fields})
        self._batches = BatchBuilder(env, inputs, items.rewards if items else None)
        self._seen = RunningStatistics.empty(
            model.networks.reader,
            self._batches.columns * self._batches.earners,
            settings.gamma,
            settings.normalize_observations,
            settings.normalize_rewards,
        )
        self.settings = replace(settings, network=inputs.name)
        self.policy = Policy(inputs, settings.hidden, model.weights, model.scaling)

    def start_from(self, policy: Policy) -> None:
        self._model.weights[: len(policy.weights)] = policy.weights
        self._model.scaling[:] = policy.scaling

    def learn(self, rollout: Rollout, learning_rate: float) -> list[float]:
        self._objective.entropy_coef = self.settings.entropy_coef
        model, seen, batch = self._model, self._seen, self._batches.batch_of(rollout)
        networks, schedule, size = model.networks, model.schedule, len(batch.samples)
        schedule.learning_rate, schedule.adam_steps[:] = learning_rate, self.adam_steps
        most_jobs = max(2 * networks.shards, 2 + 2 * _jobs(size))
        arguments = (networks, schedule, self._objective, seen, batch)
        run_together(update, model.threads_for(size), most_jobs, *arguments)
        self.adam_steps = int(schedule.adam_steps[1])

        moments = seen.observation_moments if seen.normalize_observations else None
        if (means := model.finish(batch.counts.item(0), moments)) is not None:
            return means
        if cause := self._batches.what_is_not_finite(rollout):
            raise RuntimeError(f"training diverged: {cause} is not finite")
        raise RuntimeError(
            "training diverged: the weights or the loss grew without bound. "
            "Lower learning_rate, and keep normalize_observations and normalize_rewards on"
        )

    def state(self) -> dict[str, list[np.ndarray]]:
        return self._model.state() | self._seen.state()
