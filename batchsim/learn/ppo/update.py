"""PPO's update, compiled: the clipped loss, its gradient, and epochs of Adam."""

import math
from typing import Any, NamedTuple

import numpy as np

from batchsim.jit.compiler import inlined, kernel
from batchsim.jit.simd import (
    WIDTH,
    at_most,
    clip,
    exp,
    fma,
    item,
    load,
    splat,
    sqrt,
    store,
    total,
)
from batchsim.learn.nn import noise
from batchsim.learn.nn.actor import HALF_LOG_TAU, Actor, log_prob, normalise_logits
from batchsim.learn.nn.network import (
    TARGET,
    add_gradient,
    backward,
    forward,
    load_inputs,
    scale_inputs,
    units_end,
)

# A batch is a float32 table with a row for each transition: its D observations, its A samples, then
# these columns. A tile holds the columns after the observations below the networks' units.
OLD_LOG_PROB, ADVANTAGE, RETURN, TAIL = range(4)

MEASURES = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")
_POLICY_LOSS, _VALUE_LOSS, _ENTROPY, _KL, _CLIP_FRACTION = range(len(MEASURES))

_TILES = (
    8  # Worked on together: enough to pay for the gradient's sums, few enough to stay in cache.
)
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-5


class Model(NamedTuple):
    """Both networks, and room to work. `actor.weights` holds the critic's too, padded to WIDTH."""

    actor: Actor
    critic: np.ndarray  # Its `layers` table.
    units: np.ndarray  # (work_rows, WIDTH)
    deltas: np.ndarray
    gradient: np.ndarray  # Shaped like the weights, as are Adam's two moments.
    momentum: np.ndarray
    variance: np.ndarray
    sums: np.ndarray  # (len(MEASURES), WIDTH): each measure, summed over the rows visited.


class Objective(NamedTuple):
    clip_range: float
    value_coef: float
    entropy_coef: float
    # Noise beyond the box is clipped away and costs nothing, so a bonus would widen it for ever.
    max_log_spread: float = math.inf


def work_rows(critic: np.ndarray, parts: int) -> int:
    return _TILES * _stride(critic, parts)


@inlined
def _stride(critic: np.ndarray, parts: int) -> int:
    """Rows in a tile: the units, the samples, the tail, and a mask of the slots in use."""
    return units_end(critic) + parts + TAIL + 1


@kernel(_nrt=False)
def predict_values(model: Model, observations: np.ndarray, values: np.ndarray) -> None:
    """The critic's `values` (n,) of raw `observations` (n, D)."""
    for row in range(0, len(observations), WIDTH):
        load_inputs(observations, row, model.units)
        scale_inputs(model.actor.scaling, model.units, 0)
        forward(model.critic, model.actor.weights, model.units, 0)
        for slot in range(min(WIDTH, len(observations) - row)):
            values[row + slot] = model.units[model.critic[-1, TARGET], slot]


@kernel(_nrt=False)
def optimise(
    model: Model,
    objective: Objective,
    batch: np.ndarray,
    rows: np.ndarray,
    epochs: int,
    minibatch_size: int,
    learning_rate: float,
    max_grad_norm: float,
    key: np.uint64,
    adam_steps: int,
) -> int:
    """Learn from these `rows` of `batch`. Returns the new count of Adam's steps.

    The minibatches are of equal size, as near `minibatch_size` as that allows.
    """
    minibatches = max(1, (len(rows) + minibatch_size // 2) // minibatch_size)
    for _ in range(epochs):
        noise.shuffle(rows, noise.branch(key, adam_steps))
        for index in range(minibatches):
            start, stop = index * len(rows) // minibatches, (index + 1) * len(rows) // minibatches
            _find_gradient(model, objective, batch, rows[start:stop])
            adam_steps += 1
            _adam_step(model, learning_rate, max_grad_norm, adam_steps)
            for part, count in enumerate(model.actor.choices):
                if count == 0 and model.actor.weights[part] > objective.max_log_spread:
                    model.actor.weights[part] = objective.max_log_spread
    return adam_steps


@inlined
def _find_gradient(model: Model, objective: Objective, batch: np.ndarray, rows: np.ndarray) -> None:
    """Set `model.gradient` to that of the mean loss over `rows`, and add to `model.sums`."""
    actor, units, deltas = model.actor, model.units, model.deltas
    stride = _stride(model.critic, len(actor.choices))
    for index in range(len(model.gradient) // WIDTH):
        store(model.gradient, index, splat(0.0))
    for start in range(0, len(rows), _TILES * WIDTH):
        tiles = min(_TILES, (len(rows) - start + WIDTH - 1) // WIDTH)
        for index in range(tiles):
            _gather(model, batch, rows, start + index * WIDTH, index * stride)
        for layers in (actor.layers, model.critic):
            for tile in range(0, tiles * stride, stride):
                forward(layers, actor.weights, units, tile)
                if layers[-1, TARGET] == model.critic[-1, TARGET]:
                    _value_loss(model, objective, tile, 1 / len(rows))
                else:
                    _policy_loss(model, objective, tile, 1 / len(rows))
                backward(layers, actor.weights, units, deltas, tile)
            add_gradient(layers, units, deltas, tiles, stride, model.gradient)


@inlined
def _gather(model: Model, batch: np.ndarray, rows: np.ndarray, start: int, tile: int) -> None:
    """Fill a tile from rows[start:]. Spare slots repeat the last row, and are masked out."""
    features, columns = model.actor.scaling.shape[1], batch.shape[1]
    rest = tile + units_end(model.critic) - features
    for slot in range(WIDTH):
        row = rows[min(start + slot, len(rows) - 1)] * columns
        for column in range(columns):
            unit = column + (tile if column < features else rest)
            model.units[np.uintp(unit), slot] = item(batch, row + column)
        model.units[rest + columns, slot] = start + slot < len(rows)
    scale_inputs(model.actor.scaling, model.units, tile)


@inlined
def _policy_loss(model: Model, objective: Objective, tile: int, share: float) -> None:
    """Set the actor's output deltas for the clipped objective, less the entropy bonus."""
    actor, units = model.actor, model.units
    drawn = units_end(model.critic)
    tail = tile + drawn + len(actor.choices)
    advantage, used = load(units, tail + ADVANTAGE), load(units, tail + TAIL)

    normalise_logits(actor, units, tile)
    log_ratio = log_prob(actor, units, tile, drawn) - load(units, tail + OLD_LOG_PROB)
    ratio = exp(log_ratio)
    clipped = clip(ratio, 1 - objective.clip_range, 1 + objective.clip_range)
    gain, clipped_gain = ratio * advantage, clipped * advantage
    slope = ((clipped_gain < gain) - 1.0) * gain * used * share  # Of the loss, by log probability.
    bonus = used * (objective.entropy_coef * share)

    output, entropy = tile + actor.layers[-1, TARGET], splat(0.0)
    for part in range(len(actor.choices)):
        sample, count = load(units, tile + drawn + part), actor.choices[part]
        if count == 0:
            sharpness = exp(splat(-actor.weights[part]))
            distance = (sample - load(units, output + part)) * sharpness
            store(model.deltas, output + part, slope * distance * sharpness)
            model.gradient[part] += total(slope * fma(distance, distance, -1.0) - bonus)
            entropy += splat(actor.weights[part] + HALF_LOG_TAU + 0.5)
        own_entropy = splat(0.0)
        for unit in range(output, output + count):
            own_entropy = own_entropy - exp(load(units, unit)) * load(units, unit)
        for index in range(count):
            log_chance = load(units, output + index)
            chance = exp(log_chance)
            delta = slope * ((sample == index) - chance) + bonus * chance * (
                log_chance + own_entropy
            )
            store(model.deltas, output + index, delta)
        entropy += own_entropy
        output += count

    _measure(model.sums, _POLICY_LOSS, 0.0 - at_most(gain, clipped_gain), used)
    _measure(model.sums, _ENTROPY, entropy, used)
    _measure(model.sums, _KL, ratio - 1.0 - log_ratio, used)
    _measure(model.sums, _CLIP_FRACTION, 1.0 - (clipped == ratio), used)


@inlined
def _value_loss(model: Model, objective: Objective, tile: int, share: float) -> None:
    """Set the critic's output delta for the squared error."""
    output = tile + model.critic[-1, TARGET]
    tail = tile + units_end(model.critic) + len(model.actor.choices)
    error = load(model.units, output) - load(model.units, tail + RETURN)
    used = load(model.units, tail + TAIL)
    store(model.deltas, output, error * used * (2 * objective.value_coef * share))
    _measure(model.sums, _VALUE_LOSS, error * error, used)


@inlined
def _measure(sums: np.ndarray, measure: int, values: Any, used: Any) -> None:
    store(sums, measure, fma(values, used, load(sums, measure)))


@inlined
def _adam_step(model: Model, learning_rate: float, max_grad_norm: float, count: int) -> None:
    """Clip the gradient's norm, then take step number `count`."""
    blocks, squares = len(model.gradient) // WIDTH, splat(0.0)
    for index in range(blocks):
        slope = load(model.gradient, index)
        squares = fma(slope, slope, squares)
    shrink = min(max_grad_norm / (math.sqrt(total(squares)) + 1e-6), 1.0)
    rate = learning_rate / (1 - math.pow(_BETA_1, float(count)))
    correction = 1 / (1 - math.pow(_BETA_2, float(count)))
    for index in range(blocks):
        slope = load(model.gradient, index) * shrink
        momentum = fma(load(model.momentum, index), _BETA_1, slope * (1 - _BETA_1))
        variance = fma(load(model.variance, index), _BETA_2, slope * slope * (1 - _BETA_2))
        store(model.momentum, index, momentum)
        store(model.variance, index, variance)
        change = momentum * rate / (sqrt(variance * correction) + _EPSILON)
        store(model.actor.weights, index, load(model.actor.weights, index) - change)
