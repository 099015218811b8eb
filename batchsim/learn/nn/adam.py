"""Adam with a clipped gradient, in staged code, on weights that threads share out in slices."""

import math

import numpy as np

from batchsim.compiler.staging import (
    Floats,
    Int,
    Real,
    Record,
    Value,
    Variable,
    fma,
    loop,
    minimum,
    where,
)
from batchsim.learn.nn.dense import Network, network_of, weight_count
from batchsim.learn.nn.products import OVERRUN
from batchsim.learn.nn.simd import WIDTH, aligned_zeros, filled, power, sqrt, total

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-5
_NEGLIGIBLE = 1e-30  # A moment that fades would otherwise turn subnormal, which is very slow.


class Trainable(Record):
    """A network with its optimiser's state. Each array is padded with zeros to `size` vectors."""

    network: Network
    size: Int
    momentum: Floats
    variance: Floats
    gradients: Floats  # One for each shard of a minibatch.
    capped: Int  # This many of the first weights stay at or below the `ceiling`.
    ceiling: Real


def padded_size(layers: np.ndarray) -> int:
    return math.ceil((weight_count(layers) + OVERRUN) / WIDTH)


def untrained(layers: np.ndarray, shards: int, capped: int = 0, ceiling: float = 0.0) -> Trainable:
    size = padded_size(layers)
    return Trainable(
        network=network_of(layers, aligned_zeros(size * WIDTH)),
        size=size,
        momentum=aligned_zeros(size * WIDTH),
        variance=aligned_zeros(size * WIDTH),
        gradients=aligned_zeros(shards, size * WIDTH),
        capped=capped,
        ceiling=ceiling,
    )


def _bounds(trainable: Trainable, index: Value, slices: Value) -> tuple[Value, Value]:
    """Where a slice starts and stops, in vectors."""
    return trainable.size * index // slices, trainable.size * (index + 1) // slices


def add_shards(trainable: Trainable, index: Value, shards: Value) -> Value:
    """Sum slice `index` of all shards' gradients into the first's. Gives its sum of squares."""
    gradients, size, squares = (
        trainable.gradients.vectors(WIDTH),
        trainable.size,
        Variable(filled(0.0)),
    )
    for place in loop(*_bounds(trainable, index, shards)):
        summed = Variable(gradients[place])
        for shard in loop(1, shards):
            summed.value += gradients[shard * size + place]
        gradients[place] = summed.value
        squares.value = fma(summed.value, summed.value, squares.value)
    return total(squares.value)


def take_step(
    trainable: Trainable, index: Value, slices: Value, shrink: Value, rate: Value, count: Value
) -> None:
    """Take Adam's step number `count` for slice `index` of the weights.

    The gradient is the one that `add_shards` left in the first shard, times `shrink`.
    """
    steps = count.astype(np.float64)
    rate = (rate / (1 - power(_BETA_1, steps))).astype(np.float32)
    correction = (1 / (1 - power(_BETA_2, steps))).astype(np.float32)
    arrays = (
        trainable.network.weights,
        trainable.gradients,
        trainable.momentum,
        trainable.variance,
    )
    weights, gradients, momenta, variances = (array.vectors(WIDTH) for array in arrays)
    start, stop = _bounds(trainable, index, slices)
    for place in loop(start, stop):
        gradient = gradients[place] * shrink
        momentum = fma(momenta[place], _BETA_1, gradient * (1 - _BETA_1))
        variance = fma(variances[place], _BETA_2, gradient * gradient * (1 - _BETA_2))
        momenta[place] = where(abs(momentum) < _NEGLIGIBLE, 0.0, momentum)
        variances[place] = where(variance < _NEGLIGIBLE, 0.0, variance)
        weights[place] -= momentum * rate / (sqrt(variance * correction) + _EPSILON)
    for place in loop(start * WIDTH, minimum(stop * WIDTH, trainable.capped)):
        weight = trainable.network.weights + place
        weight[0] = minimum(weight[0], trainable.ceiling.astype(np.float32))
