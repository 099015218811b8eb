"""The distribution of a tile's actions, in staged code.

A discrete action has a softmax for each of its parts. A Box action is Gaussian, in units where the
box spans -1 to 1, with a learnt standard deviation. A *draw* is in those terms (an index, or a
point that may lie outside the box); the *action* is what the env gets. A masked action's logit is
minus infinity.
"""

import math
from collections.abc import Iterator

import numpy as np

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
    maximum,
    where,
)
from batchsim.compiler.staging.simd import exp, filled, log

HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


class Head(Record):
    """One item's action. Either `softmaxes` or `gaussians` is 0."""

    softmaxes: Int
    choices: Ints  # Of each softmax.
    gaussians: Int
    log_stds: Floats
    outputs: Int


def part_count(head: Head) -> Value:
    return head.softmaxes + head.gaussians


def softmaxes(head: Head) -> Iterator[tuple[Value, Value, Value]]:
    """Loop over the discrete parts: each one's number, its first output and its count of them."""
    start = Variable(0)
    for part in loop(head.softmaxes):
        count = head.choices[part]
        yield part, start.value, count
        start.value += count


def probability(log_probability: Value) -> Value:
    return where(log_probability > -math.inf, exp(log_probability), 0.0)


def apply_masks(head: Head, logits: Pointer, masks: Pointer) -> None:
    """A part with no legal choice, as after an episode's end, is left unmasked."""
    for _, start, count in softmaxes(head):
        legal = Variable(filled(0.0))
        for unit in loop(start, start + count):
            legal.value += masks[unit]
        for unit in loop(start, start + count):
            logits[unit] = where((masks[unit] == 0) & (legal.value > 0), -math.inf, logits[unit])


def normalise_logits(head: Head, logits: Pointer) -> None:
    """Turn logits into log probabilities, in place."""
    for _, start, count in softmaxes(head):
        peak, weight = Variable(logits[start]), Variable(filled(0.0))
        for unit in loop(start + 1, start + count):
            peak.value = maximum(peak.value, logits[unit])
        for unit in loop(start, start + count):
            weight.value += probability(logits[unit] - peak.value)
        log_weight = log(weight.value)
        for unit in loop(start, start + count):
            logits[unit] = logits[unit] - peak.value - log_weight


def standardised(head: Head, part: Value, outputs: Pointer, draws: Pointer) -> tuple[Value, Value]:
    """A Gaussian draw's distance from its mean in standard deviations, and 1 / one of those."""
    precision = exp(-head.log_stds[part])
    return (draws[part] - outputs[part]) * precision, precision


def log_probability(head: Head, outputs: Pointer, draws: Pointer) -> Value:
    """Logits must have been normalised."""
    result = Variable(filled(0.0))
    for part in loop(head.gaussians):
        distance, _ = standardised(head, part, outputs, draws)
        result.value += fma(distance, distance * -0.5, -HALF_LOG_TAU - head.log_stds[part])
    for part, start, count in softmaxes(head):
        for index in loop(count):
            is_drawn = draws[part] == index.astype(np.float32)
            result.value += where(is_drawn, outputs[start + index], 0.0)
    return result.value


def draw(head: Head, outputs: Pointer, draws: Pointer) -> None:
    """Turn noise in `draws`, normal or uniform, into draws. Logits must have been normalised."""
    for part in loop(head.gaussians):
        draws[part] = fma(draws[part], exp(head.log_stds[part]), outputs[part])
    for part, start, count in softmaxes(head):
        # The last legal choice that starts below the noise. Rounding cannot reach a masked one.
        chosen, below = Variable(filled(-1.0)), Variable(filled(0.0))
        for index in loop(count):
            own = probability(outputs[start + index])
            takes = (own != 0) & ((below.value < draws[part]) | (chosen.value < 0))
            chosen.value = where(takes, index.astype(np.float32), chosen.value)
            below.value += own
        draws[part] = maximum(chosen.value, 0.0)


def choose_best(head: Head, outputs: Pointer, draws: Pointer) -> None:
    for part in loop(head.gaussians):
        draws[part] = outputs[part]
    for part, start, count in softmaxes(head):
        chosen, peak = Variable(filled(0.0)), Variable(outputs[start])
        for index in loop(1, count):
            logit = outputs[start + index]
            chosen.value = where(peak.value < logit, index.astype(np.float32), chosen.value)
            peak.value = maximum(peak.value, logit)
        draws[part] = chosen.value
