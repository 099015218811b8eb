"""Adam with a clipped gradient, in staged code, on weights that threads share out in slices.

An encoder's weights end with a *lazy* matrix, of which a minibatch may use few rows. As in
PyTorch's SparseAdam, only those rows take a step, and the others keep their moments.
"""

import math
from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from batchsim.compiler.staging import (
    Bytes,
    Floats,
    Int,
    Pointer,
    Real,
    Record,
    Value,
    Variable,
    fma,
    loop,
    minimum,
    set_bits,
    where,
)
from batchsim.learn.nn.architecture import Architecture
from batchsim.learn.nn.dense import Network
from batchsim.learn.nn.encoder.records import Encoder
from batchsim.learn.nn.products import OVERRUN
from batchsim.learn.nn.simd import WIDTH, aligned_zeros, filled, power, sqrt, total

# Adam moves each weight about equally far. A convolution's outputs are many and all positive, so
# beyond this count their steps would add up, and switch off the units that they feed for good.
_MANY_INPUTS = 256
_BLOCK = 64  # Rows whose marks are read at once.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-5
_NEGLIGIBLE = 1e-30  # A moment that fades would otherwise turn subnormal, which is very slow.


class Trainable(Record):
    """A network with its optimiser's state. Each array is padded with zeros to `size` vectors."""

    network: Network
    encoder: Encoder  # Or None.
    size: Int
    eager: Int  # The vectors before the lazy matrix.
    row_size: Int  # The vectors in one of its rows.
    lazy_rate: Real  # A factor on its learning rate.
    blocks: Int  # Of its rows.
    touched: Bytes  # (shards, 1 + blocks, _BLOCK): a mark for each row, after a spare block.
    momentum: Floats
    variance: Floats
    gradients: Floats  # One for each shard of a minibatch.
    capped: Int  # This many of the first weights stay at or below the `ceiling`.
    ceiling: Real


def padded_size(architecture: Architecture) -> int:
    return math.ceil((architecture.weight_count + OVERRUN * (not architecture.encoder)) / WIDTH)


def untrained(
    architecture: Architecture, shards: int, capped: int = 0, ceiling: float = 0.0
) -> Trainable:
    size, layout = padded_size(architecture), architecture.encoder
    rows, width = layout.joining_rows if layout else (0, 0)
    blocks = math.ceil(rows / _BLOCK)
    return Trainable(
        network=architecture.network(aligned_zeros(size * WIDTH)),
        encoder=cast(Encoder, None),
        size=size,
        eager=size - rows * width // WIDTH,
        row_size=width // WIDTH,
        blocks=blocks,
        lazy_rate=min(1.0, _MANY_INPUTS / rows) if layout and layout.plan.convolves else 1.0,
        touched=np.zeros((shards, 1 + blocks, _BLOCK), np.uint8),
        momentum=aligned_zeros(size * WIDTH),
        variance=aligned_zeros(size * WIDTH),
        gradients=aligned_zeros(shards, size * WIDTH),
        capped=capped,
        ceiling=ceiling,
    )


def marks_of(trainable: Trainable, shard: Value | int) -> Pointer:
    return trainable.touched + (shard * (1 + trainable.blocks) + 1) * _BLOCK


def _bounds(count: Value, index: Value | int, slices: Value | int) -> tuple[Value, Value]:
    return count * index // slices, count * (index + 1) // slices


def _places(
    trainable: Trainable, index: Value | int, slices: Value | int, marks: Callable[[Value], Value]
) -> Iterator[Value]:
    """Loop over a slice's vectors, but for lazy rows that their block's `marks` leave out."""
    yield from loop(*_bounds(trainable.eager, index, slices))
    for block in loop(*_bounds(trainable.blocks, index, slices)):
        for bit in set_bits((marks(block) != 0).bits()):
            start = trainable.eager + (block * _BLOCK + bit) * trainable.row_size
            yield from loop(start, start + trainable.row_size)


def clear(trainable: Trainable, shard: Value) -> Pointer:
    """Set a shard's gradient to 0, and give it."""
    gradient = trainable.gradients.vectors(WIDTH) + shard * trainable.size
    marks = marks_of(trainable, shard).vectors(_BLOCK)

    def taken(block: Value) -> Value:
        own, marks[block] = marks[block], 0
        return own

    for place in _places(trainable, 0, 1, taken):
        gradient[place] = filled(0.0)
    return gradient.scalars()


def add_shards(trainable: Trainable, index: Value, shards: Value) -> Value:
    """Sum slice `index` of all shards' gradients into the first's. Gives its sum of squares."""
    gradients, size = trainable.gradients.vectors(WIDTH), trainable.size
    marks, squares = marks_of(trainable, 0).vectors(_BLOCK), Variable(filled(0.0))

    def joined(block: Value) -> Value:
        for shard in loop(1, shards):
            marks[block] |= marks_of(trainable, shard).vectors(_BLOCK)[block]
        return marks[block]

    for place in _places(trainable, index, shards, joined):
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
    lazy_rate = rate * trainable.lazy_rate.astype(np.float32)
    correction = (1 / (1 - power(_BETA_2, steps))).astype(np.float32)
    arrays = (
        trainable.network.weights,
        trainable.gradients,
        trainable.momentum,
        trainable.variance,
    )
    weights, gradients, momenta, variances = (array.vectors(WIDTH) for array in arrays)
    marks = marks_of(trainable, 0).vectors(_BLOCK)
    for place in _places(trainable, index, slices, lambda block: marks[block]):
        gradient = gradients[place] * shrink
        momentum = fma(momenta[place], _BETA_1, gradient * (1 - _BETA_1))
        variance = fma(variances[place], _BETA_2, gradient * gradient * (1 - _BETA_2))
        momenta[place] = where(abs(momentum) < _NEGLIGIBLE, 0.0, momentum)
        variances[place] = where(variance < _NEGLIGIBLE, 0.0, variance)
        own_rate = where(place < trainable.eager, rate, lazy_rate)
        weights[place] -= momentum * own_rate / (sqrt(variance * correction) + _EPSILON)
    start, stop = _bounds(trainable.eager, index, slices)
    for place in loop(start * WIDTH, minimum(stop * WIDTH, trainable.capped)):
        weight = trainable.network.weights + place
        weight[0] = minimum(weight[0], trainable.ceiling.astype(np.float32))
