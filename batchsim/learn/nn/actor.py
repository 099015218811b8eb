"""The built-in policy's compiled side: from observations to actions and their probabilities.

A discrete action has a softmax for each of its parts. A Box action is Gaussian, in units where the
box spans -1 to 1, with a learnt spread. A *sample* is the draw in those terms (an index, or a point
that may lie outside the box); the *action* is what the env gets.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from batchsim.jit.compiler import inlined, kernel
from batchsim.jit.simd import WIDTH, at_least, exp, fma, load, log, splat, store, total
from batchsim.learn.nn.network import TARGET, forward, load_inputs, scale_inputs, units_end
from batchsim.learn.nn.noise import branch, normal, uniform

# The rows of `Actor.box`. For a discrete action, CENTRE is the space's `start`.
CENTRE, RADIUS, LOW, HIGH = range(4)

HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


class Actor(NamedTuple):
    layers: np.ndarray
    weights: np.ndarray  # For a Box, the first A are the logarithms of the spreads.
    scaling: np.ndarray  # (3, D), see scale_inputs
    choices: np.ndarray  # (A,) int64: how many values each part has; zeros for a Box
    box: np.ndarray  # (4, A) float64


class Noise(NamedTuple):
    """Row i's draws depend only on `key`, `first_lane + i` and the step."""

    explore: bool = False
    key: np.uint64 = np.uint64(0)
    first_lane: int = 0
    held: int = 1  # Steps that share their random numbers.


@inlined
def tile_rows(actor: Actor) -> int:
    """The rows that `act` needs in `units`: the network, A samples and a log probability."""
    return units_end(actor.layers) + len(actor.choices) + 1


@kernel(_nrt=False)
def act(
    actor: Actor,
    units: np.ndarray,
    observations: np.ndarray,
    noise: Noise,
    step: int,
    actions: np.ndarray,
    samples: np.ndarray,
    log_probs: np.ndarray,
) -> bool:
    """Fill `actions` (n, A) for `observations` (n, D). False if one of those is not finite.

    Exploring also fills `samples` (n, A) and `log_probs` (n,).
    """
    parts, drawn = len(actor.choices), units_end(actor.layers)
    explore, zeros = noise.explore, splat(0.0)
    for row in range(0, len(observations), WIDTH):
        load_inputs(observations, row, units)
        for feature in range(observations.shape[1]):
            zeros = fma(load(units, feature), 0.0, zeros)
        scale_inputs(actor.scaling, units, 0)
        forward(actor.layers, actor.weights, units, 0)
        if explore:
            _draw(
                actor, units, drawn, branch(noise.key, step // noise.held), noise.first_lane + row
            )
            store(units, drawn + parts, log_prob(actor, units, 0, drawn))
        else:
            _choose_best(actor, units, drawn)
        count = min(WIDTH, len(observations) - row)
        for part in range(parts):
            centre, radius = actor.box[CENTRE, part], actor.box[RADIUS, part]
            low, high = actor.box[LOW, part], actor.box[HIGH, part]
            for slot in range(count):
                sample = units[drawn + part, slot]
                actions[row + slot, part] = min(max(centre + radius * sample, low), high)
                if explore:
                    samples[row + slot, part] = sample
                    log_probs[row + slot] = units[drawn + parts, slot]
    return total(zeros) == 0


@inlined
def log_prob(actor: Actor, units: np.ndarray, tile: int, drawn: int) -> Any:
    """Of the samples at row `drawn` of a tile, under its outputs (logits must be normalised)."""
    output, result = tile + actor.layers[-1, TARGET], splat(0.0)
    for part in range(len(actor.choices)):
        sample = load(units, tile + drawn + part)
        if actor.choices[part] == 0:
            log_spread = splat(actor.weights[part])
            distance = (sample - load(units, output + part)) * exp(0.0 - log_spread)
            result += fma(distance, distance * -0.5, -HALF_LOG_TAU - log_spread)
        for index in range(actor.choices[part]):
            result = fma(sample == index, load(units, output + index), result)
        output += actor.choices[part]
    return result


@inlined
def normalise_logits(actor: Actor, units: np.ndarray, tile: int) -> None:
    """Turn a tile's logits into log probabilities, in place."""
    start = tile + actor.layers[-1, TARGET]
    for count in actor.choices:
        if count == 0:
            return
        peak, weight = load(units, start), splat(0.0)
        for unit in range(start + 1, start + count):
            peak = at_least(peak, load(units, unit))
        for unit in range(start, start + count):
            weight += exp(load(units, unit) - peak)
        log_weight = log(weight)
        for unit in range(start, start + count):
            store(units, unit, load(units, unit) - peak - log_weight)
        start += count


@inlined
def _draw(actor: Actor, units: np.ndarray, drawn: int, key: np.uint64, lane: int) -> None:
    normalise_logits(actor, units, 0)
    output = actor.layers[-1, TARGET]
    for part in range(len(actor.choices)):
        count, part_key = actor.choices[part], branch(key, part)
        for slot in range(WIDTH):
            bits = branch(part_key, lane + slot)
            units[drawn + part, slot] = uniform(bits) if count else normal(bits)
        chance = load(units, drawn + part)
        if count == 0:
            sample = fma(chance, exp(splat(actor.weights[part])), load(units, output + part))
        else:
            sample = below = splat(0.0)
            for unit in range(output, output + count - 1):
                below += exp(load(units, unit))
                sample += below < chance
        store(units, drawn + part, sample)
        output += count


@inlined
def _choose_best(actor: Actor, units: np.ndarray, drawn: int) -> None:
    output = actor.layers[-1, TARGET]
    for part in range(len(actor.choices)):
        count = actor.choices[part]
        if count == 0:
            sample = load(units, output + part)
        else:
            sample, peak = splat(0.0), load(units, output)
            for index in range(1, count):
                logit = load(units, output + index)
                sample = at_least(sample, (peak < logit) * index)
                peak = at_least(peak, logit)
        store(units, drawn + part, sample)
        output += count
