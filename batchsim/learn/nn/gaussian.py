"""The head for Box actions: a Gaussian for each part, whose standard deviation is a weight.

A *draw* is in units where the box spans -1 to 1, and may lie outside it. The network's outputs are
the means, so the forward pass and the export have nothing to do.
"""

import math

from batchsim.compiler.staging import (
    Floats,
    Int,
    Ints,
    Pointer,
    Record,
    Value,
    Variable,
    fma,
    loop,
    where,
)
from batchsim.learn.nn import noise
from batchsim.learn.nn.simd import exp, filled, total

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


class Gaussian(Record):
    parts: Int
    entries: Ints  # Each part's place in the action.
    units: Ints  # The place of its mean among the network's outputs.
    log_stds: Floats


def sample(
    head: Gaussian, means: Pointer, key: Value, counter: Value, slots: Value, draws: Pointer
) -> None:
    """Draw each part. Slot i of the first `slots` uses the numbers of `key` at `counter + i`."""
    for part in loop(head.parts):
        entry = head.entries[part]
        part_key, normals = noise.branch(key, entry), (draws + entry).scalars()
        for slot in loop(slots):
            normals[slot] = noise.normal(noise.branch(part_key, counter + slot))
    for part in loop(head.parts):
        entry = head.entries[part]
        draws[entry] = fma(draws[entry], exp(head.log_stds[part]), means[head.units[part]])


def mode(head: Gaussian, means: Pointer, draws: Pointer) -> None:
    for part in loop(head.parts):
        draws[head.entries[part]] = means[head.units[part]]


def _standardised(
    head: Gaussian, part: Value, means: Pointer, draws: Pointer
) -> tuple[Value, Value]:
    """(draw - mean) / std, and 1 / std."""
    inverse = exp(-head.log_stds[part])
    return (draws[head.entries[part]] - means[head.units[part]]) * inverse, inverse


def log_probability(head: Gaussian, means: Pointer, draws: Pointer) -> Value:
    result = Variable(filled(0.0))
    for part in loop(head.parts):
        distance, _ = _standardised(head, part, means, draws)
        result.value += fma(distance, distance * -0.5, -_HALF_LOG_TAU - head.log_stds[part])
    return result.value


def backward(
    head: Gaussian,
    means: Pointer,
    draws: Pointer,
    by_log_prob: Value,
    bonus: Value,
    used: Value,
    deltas: Pointer,
    gradient: Pointer,
) -> Value:
    """Set the means' deltas for `by_log_prob * log_probability - bonus * entropy`.

    Adds to the `gradient` of the log_stds from the slots that are `used`. Returns the entropy.
    """
    entropy = Variable(filled(0.0))
    for part in loop(head.parts):
        distance, inverse = _standardised(head, part, means, draws)
        deltas[head.units[part]] = where(used, by_log_prob * distance * inverse, 0.0)
        by_log_std = by_log_prob * fma(distance, distance, -1.0) - bonus
        gradient[part] += total(where(used, by_log_std, 0.0))
        entropy.value += head.log_stds[part] + (_HALF_LOG_TAU + 0.5)
    return entropy.value
