"""The head for discrete actions: one softmax for each part of an action.

A part's *draw* is the index of its choice, as a float32. A masked choice's logit is minus infinity.
"""

import math
from collections.abc import Iterator

import numpy as np

from batchsim.compiler.staging import (
    Int,
    Ints,
    Pointer,
    Record,
    Value,
    Variable,
    constant,
    fma,
    loop,
    maximum,
    where,
)
from batchsim.learn.nn import noise
from batchsim.learn.nn.graph import Graph, Tensor
from batchsim.learn.nn.simd import WIDTH, exp, filled, log


class Categorical(Record):
    parts: Int
    entries: Ints  # Each part's place in the action.
    starts: Ints  # The place of its first logit.
    choices: Ints  # How many it has.


def _softmaxes(head: Categorical) -> Iterator[tuple[Value, Value, Value]]:
    """Loop over the parts: each one's entry, the place of its first logit, and how many it has."""
    for part in loop(head.parts):
        yield head.entries[part], head.starts[part], head.choices[part]


def _probability(log_probability: Value) -> Value:
    """Exactly 0 for a masked choice, where `exp` alone would give a tiny number."""
    return where(log_probability > -math.inf, exp(log_probability), 0.0)


def apply_masks(head: Categorical, logits: Pointer, masks: Pointer) -> None:
    """A part with no legal choice, as after an episode's end, is left unmasked."""
    for _, start, count in _softmaxes(head):
        legal = Variable(filled(0.0))
        for unit in loop(start, start + count):
            legal.value += masks[unit]
        for unit in loop(start, start + count):
            logits[unit] = where((masks[unit] == 0) & (legal.value > 0), -math.inf, logits[unit])


def forward(head: Categorical, logits: Pointer) -> None:
    """Turn logits into log probabilities, in place."""
    for _, start, count in _softmaxes(head):
        peak, weight = Variable(logits[start]), Variable(filled(0.0))
        for unit in loop(start + 1, start + count):
            peak.value = maximum(peak.value, logits[unit])
        for unit in loop(start, start + count):
            weight.value += _probability(logits[unit] - peak.value)
        log_weight = log(weight.value)
        for unit in loop(start, start + count):
            logits[unit] = logits[unit] - peak.value - log_weight


def sample(
    head: Categorical, log_probs: Pointer, key: Value, counter: Value, draws: Pointer
) -> None:
    """Draw each part. Slot i uses the random numbers of `key` at `counter + i`."""
    counters = constant(list(range(WIDTH)), np.int64) + counter
    for part, start, count in _softmaxes(head):
        uniform = noise.uniform(noise.branch(noise.branch(key, part), counters))
        # Take the last legal choice whose interval starts below the random number. Unlike the
        # first whose interval ends above it, rounding can never make this a masked one.
        chosen, below = Variable(filled(-1.0)), Variable(filled(0.0))
        for index in loop(count):
            own = _probability(log_probs[start + index])
            takes = (own != 0) & ((below.value < uniform) | (chosen.value < 0))
            chosen.value = where(takes, index.astype(np.float32), chosen.value)
            below.value += own
        draws[part] = maximum(chosen.value, 0.0)


def mode(head: Categorical, logits: Pointer, draws: Pointer) -> None:
    """Draw each part's likeliest choice, or the first of several."""
    for part, start, count in _softmaxes(head):
        chosen, peak = Variable(filled(0.0)), Variable(logits[start])
        for index in loop(1, count):
            logit = logits[start + index]
            chosen.value = where(peak.value < logit, index.astype(np.float32), chosen.value)
            peak.value = maximum(peak.value, logit)
        draws[part] = chosen.value


def log_probability(head: Categorical, log_probs: Pointer, draws: Pointer) -> Value:
    result = Variable(filled(0.0))
    for part, start, count in _softmaxes(head):
        for index in loop(count):
            is_drawn = draws[part] == index.astype(np.float32)
            result.value += where(is_drawn, log_probs[start + index], 0.0)
    return result.value


def backward(
    head: Categorical,
    log_probs: Pointer,
    draws: Pointer,
    by_log_prob: Value,
    bonus: Value,
    deltas: Pointer,
) -> Value:
    """Set the logits' deltas for `by_log_prob * log_probability - bonus * entropy`.

    Returns the entropy.
    """
    entropy = Variable(filled(0.0))
    for part, start, count in _softmaxes(head):
        own = Variable(filled(0.0))
        for unit in loop(start, start + count):
            own.value -= _probability(log_probs[unit]) * _finite(log_probs[unit])
        for index in loop(count):
            log_prob = log_probs[start + index]
            chance, drawn = _probability(log_prob), draws[part] == index.astype(np.float32)
            by_entropy = bonus * chance * (_finite(log_prob) + own.value)
            deltas[start + index] = fma(by_log_prob, drawn.astype(np.float32) - chance, by_entropy)
        entropy.value += own.value
    return entropy.value


def _finite(log_probability: Value) -> Value:
    """So that a masked choice's probability of 0 times this is 0, and not NaN."""
    return maximum(log_probability, -1e30)


def export_logits(
    graph: Graph, choices: np.ndarray, outputs: Tensor, mask: Tensor | None
) -> Tensor:
    """`apply_masks`: from logits and a mask, both (B, choices), to (B, parts, most choices)."""
    counts = choices[:, None]
    choice = np.arange(counts.max())
    # (parts, most choices): the place of each choice's logit. The first choice pads a shorter row.
    places = graph.constant("choices", np.cumsum(counts, 0) - counts + choice * (choice < counts))
    logits = graph("Gather", outputs, places, axis=1)
    if mask is not None:
        legal = graph("Gather", graph("Cast", mask, to=np.float32), places, axis=1)
        counts_as_legal = graph("Equal", legal, graph("ReduceMax", legal, [2]))
        logits = graph("Where", counts_as_legal, logits, -np.inf)
    return logits


def export_softmax(graph: Graph, choices: np.ndarray, logits: Tensor) -> Tensor:
    """From what `export_logits` gives to probabilities, (B, choices)."""
    is_real = np.arange(choices.max()) < choices[:, None]
    logits = graph("Where", graph.constant("is_real", is_real), logits, -np.inf)
    padded = graph("Reshape", graph("Softmax", logits, axis=2), [-1, is_real.size])
    return graph("Gather", padded, graph.constant("real", np.flatnonzero(is_real)), axis=1)
