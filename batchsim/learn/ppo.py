"""Proximal policy optimisation (Schulman et al., 2017), to be read from top to bottom.

An update turns a rollout into targets (advantages and returns), then fits the actor to the clipped
objective and the critic to the returns. All but `PPOSettings` and `PPO` is staged code: it runs
once, and leaves the machine code of `update`. The run around it is in train/.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from batchsim.compiler.staging import (
    Int,
    Kernel,
    Member,
    Real,
    Record,
    Team,
    loop,
    minimum,
    run_together,
    when,
    where,
)
from batchsim.learn.batches.batch import Batch, BatchBuilder, list_samples, sequences_of
from batchsim.learn.batches.predicting import most_predictions, predict_values
from batchsim.learn.batches.scaler import Scaler
from batchsim.learn.batches.sequences import Memories, steps_in_a_sequence
from batchsim.learn.batches.statistics import (
    RunningStatistics,
    add_observations,
    scale_first,
    scale_rewards,
)
from batchsim.learn.nn import heads, minibatches
from batchsim.learn.nn.actor_critic import ActorCritic
from batchsim.learn.nn.heads import Head
from batchsim.learn.nn.minibatches import Losses, Networks, Schedule, Scratch, Tile
from batchsim.learn.nn.normalise import standardise
from batchsim.learn.nn.simd import clip, exp
from batchsim.learn.policy import Policy
from batchsim.learn.policy.choosing import inputs_for
from batchsim.learn.rollout import Rollout, RolloutSpec
from batchsim.learn.rollout.advantages import estimate, estimate_by_turns
from batchsim.learn.train.learner import Learner
from batchsim.learn.train.settings import RunSettings, above_zero, checked_by, integer, real
from batchsim.support.checks import flag

MEASURES = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")


# Settings.

# These networks go on learning for longer. Memory needs long sequences. A convolution costs more,
# and soon becomes so sure of its first success that it stops exploring.
_OF_GRU = {"decay_steps": 2_000_000, "rollout_steps": 128, "minibatch_size": 1024}
_OF_CNN: dict[str, Any] = {"decay_steps": 2_000_000, "rollout_steps": 64, "minibatch_size": 512}
_OF_CNN |= {"epochs": 2, "entropy_coef": 0.05}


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

    of_network: ClassVar = {"cnn": _OF_CNN, "gru": _OF_GRU, "cnn+gru": _OF_CNN}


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
    scratch: Scratch,
) -> None:
    """Fill in each sample's advantage, and the return that the critic is to predict."""
    for job in predict_values(member, networks, batch, scratch, other_jobs=2):
        with when((job == 0) & (seen.scales_first == 0)):
            add_observations(seen, networks.reader, batch)
        with when(job == 1):
            scale_rewards(seen, batch)
    for _ in member.share(1):
        _estimate_advantages(objective, batch)
        standardise(batch.advantages, batch.samples, batch.counts[0])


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
        scale_first(seen, networks.reader, batch)
    with when(batch.counts[0] > 0):
        find_targets(member, networks, objective, seen, batch, scratch)
        samples = (batch.observed, *sequences_of(batch), batch.counts[0])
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
        inputs, items = inputs_for(env, settings.network, settings.hidden, earlier)
        self._model = model = ActorCritic(
            inputs,
            items,
            hidden=settings.hidden,
            action_noise=settings.action_noise,
            epochs=settings.epochs,
            minibatch_size=settings.minibatch_size,
            sequence_steps=steps_in_a_sequence(settings.rollout_steps, settings.minibatch_size),
            max_grad_norm=settings.max_grad_norm,
            measure_count=len(MEASURES),
            seed=seed,
            threads=threads,
        )
        self._objective = Objective(**{name: getattr(settings, name) for name in Objective.fields})
        reader, spec = model.networks.reader, RolloutSpec.of(env)
        columns = math.prod(spec.deciders) * inputs.items
        flags = (settings.normalize_observations, settings.normalize_rewards)
        seen = RunningStatistics.empty(reader, columns * spec.seats, settings.gamma, *flags)
        self._scaler = scaler = Scaler(inputs, reader, seen, earlier)
        self._batches = BatchBuilder(spec, inputs, scaler.offsets, items.rewards if items else None)
        self._memories = Memories(model.networks, columns, spec.seats) if inputs.remembers else None
        self.settings = replace(settings, network=inputs.network)
        self.policy = Policy(inputs, settings.hidden, model.weights, model.scaling, scaler.offsets)

    def start_from(self, policy: Policy) -> None:
        self._model.weights[: len(policy.weights)] = policy.weights
        self._scaler.start_from(policy)

    def learn(self, rollout: Rollout, learning_rate: float) -> list[float]:
        model, scaler, memories = self._model, self._scaler, self._memories
        scaler.before_update(rollout)
        batch = self._batches.batch_of(rollout)
        if memories:
            memories.prepare(batch, rollout.memory)
        networks, schedule, size = model.networks, model.schedule, len(batch.samples)
        schedule.learning_rate, schedule.adam_steps[:] = learning_rate, self.adam_steps
        self._objective.entropy_coef = self.settings.entropy_coef
        most_jobs = max(2 * networks.shards, 2 + most_predictions(networks, size))
        arguments = (networks, schedule, self._objective, scaler.seen, batch)
        run_together(update, model.threads_for(size), most_jobs, *arguments)
        self.adam_steps = int(schedule.adam_steps[1])
        if memories:
            memories.carry_over()

        if (means := model.finish(batch.counts.item(0), scaler.moments)) is not None:
            scaler.after_update(rollout)
            return means
        if cause := self._batches.what_is_not_finite(rollout):
            raise RuntimeError(f"training diverged: {cause} is not finite")
        raise RuntimeError(
            "training diverged: the weights or the loss grew without bound. "
            "Lower learning_rate, and keep normalize_observations and normalize_rewards on"
        )

    def state(self) -> dict[str, list[np.ndarray]]:
        memory = {"critic_memory": [self._memories.of_critic]} if self._memories else {}
        return self._model.state() | self._scaler.state() | memory
