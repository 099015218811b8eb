"""PPO's losses on one tile, and their gradients at the networks' outputs, in staged code."""

import numpy as np

from batchsim.compiler.staging import (
    Pointer,
    Real,
    Record,
    Value,
    Variable,
    fma,
    loop,
    maximum,
    minimum,
    when,
    where,
)
from batchsim.compiler.staging.simd import before, clip, exp, filled, total
from batchsim.learn.nn import distribution
from batchsim.learn.nn.distribution import HALF_LOG_TAU, Head, part_count, probability, softmaxes
from batchsim.learn.nn.inputs import read_columns
from batchsim.learn.ppo.experience import Batch

MEASURES = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")


class Objective(Record):
    clip_range: Real
    value_coef: Real
    entropy_coef: Real


class Tile:
    """`count` samples, each of which has this `share` of the loss. `spare` is room to work."""

    def __init__(
        self, samples: Pointer, count: Value, share: Value, spare: Pointer, measures: Pointer
    ) -> None:
        self._samples, self._count, self._spare, self._measures = samples, count, spare, measures
        self._used = before(count)
        self.share = share

    def read(self, table: Pointer, columns: Value | int = 1) -> Pointer:
        target, self._spare = self._spare, self._spare + columns
        read_columns(table, columns, self._samples, self._count, target)
        return target

    def only_used(self, values: Value) -> Value:
        return where(self._used, values, 0.0)

    def measure(self, **measures: Value) -> None:
        for name, values in measures.items():
            self._measures[MEASURES.index(name)] += self.only_used(values)


def spare_vectors(head: Head) -> int:
    """What a `Tile` needs."""
    return part_count(head) + 2 + head.outputs


def policy_loss(
    head: Head,
    objective: Objective,
    batch: Batch,
    tile: Tile,
    outputs: Pointer,
    deltas: Pointer,
    gradient: Pointer,
) -> None:
    """The clipped objective, less the entropy bonus. `gradient` starts with the log_stds'."""
    draws = tile.read(batch.draws, part_count(head))
    old_log_prob, advantage = tile.read(batch.log_probs)[0], tile.read(batch.advantages)[0]
    with when(batch.masks.address != 0):
        distribution.apply_masks(head, outputs, tile.read(batch.masks, head.outputs))
    distribution.normalise_logits(head, outputs)

    log_ratio = distribution.log_probability(head, outputs, draws) - old_log_prob
    ratio, margin = exp(log_ratio), objective.clip_range.astype(np.float32)
    clipped = clip(ratio, 1 - margin, 1 + margin)
    gain, clipped_gain = ratio * advantage, clipped * advantage
    by_log_prob = tile.only_used(where(clipped_gain < gain, 0.0, gain * -tile.share))
    bonus = tile.only_used(objective.entropy_coef.astype(np.float32) * tile.share)

    entropy = Variable(filled(0.0))
    for part in loop(head.gaussians):
        distance, precision = distribution.standardised(head, part, outputs, draws)
        deltas[part] = tile.only_used(by_log_prob * distance * precision)
        gradient[part] += total(tile.only_used(by_log_prob * fma(distance, distance, -1.0) - bonus))
        entropy.value += head.log_stds[part] + (HALF_LOG_TAU + 0.5)
    for part, start, count in softmaxes(head):
        own = Variable(filled(0.0))
        for unit in loop(start, start + count):
            own.value -= probability(outputs[unit]) * _finite(outputs[unit])
        for index in loop(count):
            log_prob = outputs[start + index]
            chance, drawn = probability(log_prob), draws[part] == index.astype(np.float32)
            by_entropy = bonus * chance * (_finite(log_prob) + own.value)
            deltas[start + index] = fma(by_log_prob, drawn.astype(np.float32) - chance, by_entropy)
        entropy.value += own.value

    tile.measure(
        policy_loss=-minimum(gain, clipped_gain),
        entropy=entropy.value,
        kl=ratio - 1.0 - log_ratio,
        clip_fraction=(clipped != ratio).astype(np.float32),
    )


def _finite(log_probability: Value) -> Value:
    """So that a masked action's probability of 0 times this is 0."""
    return maximum(log_probability, -1e30)


def value_loss(
    objective: Objective, batch: Batch, tile: Tile, outputs: Pointer, deltas: Pointer
) -> None:
    """The squared error."""
    error = outputs[0] - tile.read(batch.returns)[0]
    deltas[0] = tile.only_used(error * (2 * objective.value_coef.astype(np.float32) * tile.share))
    tile.measure(value_loss=error * error)
