"""A stack of dense layers with a tanh between two: forward, backward and export.

A network's weights lie in one flat float32 array. A tile has one vector for each unit: the inputs
first, then every layer's outputs. `deltas`, the loss's gradient at each unit, has the same layout.
A `layers` table locates both.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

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
    minimum,
    routine,
    when,
    where,
)
from batchsim.learn.nn.graph import Graph, Operand, Tensor
from batchsim.learn.nn.simd import (
    REGISTER,
    REGISTERS,
    TANH_ABOVE,
    TANH_BELOW,
    TANH_LIMIT,
    WIDTH,
    before,
    filled,
    tanh,
    totals,
)

# The columns of a `layers` table. WEIGHTS starts an (outputs, inputs) matrix; its biases follow it.
INPUTS, OUTPUTS, WEIGHTS, SOURCE, TARGET = _COLUMNS = range(5)

# Half of the registers hold sums: enough to hide the latency of a multiply-add, and few loads.
_UNITS_AT_ONCE = REGISTERS // 4
_BLOCK = (REGISTERS // 8, 4)  # The rows and columns of a matrix's gradient that are summed at once.
OVERRUN = _BLOCK[1] - 1
"""`add_gradient` adds zeros to this many places past the last weight."""


class Network(Record):
    layers: Ints
    depth: Int
    weights: Floats
    outputs_at: Int  # The place of the first output in a tile.
    outputs: Int


def lay_out(sizes: Sequence[int], first_weight: int = 0) -> np.ndarray:
    """The `layers` table of a network with this many inputs, hidden units and outputs."""
    rows, source = [], 0
    for inputs, outputs in pairwise(sizes):
        rows.append((inputs, outputs, first_weight, source, source + inputs))
        first_weight += (inputs + 1) * outputs
        source += inputs
    return np.array(rows, dtype=np.int64)


def network_of(layers: np.ndarray, weights: np.ndarray) -> Network:
    start, count = layers[-1, [TARGET, OUTPUTS]].tolist()
    return Network(
        layers=layers, depth=len(layers), weights=weights, outputs_at=start, outputs=count
    )


def weight_count(layers: np.ndarray) -> int:
    inputs, outputs, start = layers[-1, : WEIGHTS + 1].tolist()
    return start + (inputs + 1) * outputs


def unit_count(network: Network) -> Any:
    """The vectors in a tile: an int in Python, and a Value in staged code."""
    return network.outputs_at + network.outputs


def matrices(layers: np.ndarray, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of each layer's (outputs, inputs) matrix and its biases."""
    found = []
    for inputs, outputs, start, _, _ in layers.tolist():
        end = start + inputs * outputs
        found.append((weights[start:end].reshape(outputs, inputs), weights[end : end + outputs]))
    return found


def initialise(network: Network, output_gain: float, random: np.random.Generator) -> None:
    """Draw weights that keep a signal's variance; the biases stay as they are."""
    for index, (matrix, _) in enumerate(matrices(network.layers, network.weights)):
        gain = output_gain if index == network.depth - 1 else 1.0
        matrix[:] = random.normal(0.0, gain / matrix.shape[1] ** 0.5, matrix.shape)


class _DenseLayer:
    def __init__(self, network: Network, index: Value) -> None:
        row = network.layers + index * len(_COLUMNS)
        self.inputs, self.outputs, self.start, self.source, self.target = (row[c] for c in _COLUMNS)
        self.matrix = network.weights + self.start
        self.biases_at = self.inputs * self.outputs


@routine
def forward(network: Network, units: Pointer) -> None:
    """Compute a tile's layers from its inputs."""

    def compute(index: Value, at_once: int, activation: Callable[[Value], Value]) -> None:
        layer = _DenseLayer(network, index)
        biases, target = layer.matrix + layer.biases_at, units + layer.target
        for first in loop(0, layer.outputs, at_once):
            chosen = _following(first, at_once, layer.outputs)
            rows = [layer.matrix + unit * layer.inputs for unit in chosen]
            sums = _products(rows, 1, units + layer.source, layer.inputs)
            for unit, value in zip(chosen, sums, strict=True):
                target[unit] = activation(value + biases[unit])

    for index in loop(network.depth - 1):
        compute(index, _UNITS_AT_ONCE, tanh)
    compute(network.depth - 1, 4, lambda value: value)  # Outputs are often few.


@routine
def backward(network: Network, units: Pointer, deltas: Pointer) -> None:
    """Carry a tile's `deltas` from the outputs back to the first hidden layer."""
    for later in loop(1, network.depth):
        layer = _DenseLayer(network, network.depth - later)
        values, target = units + layer.source, deltas + layer.source
        for first in loop(0, layer.inputs, _UNITS_AT_ONCE):
            chosen = _following(first, _UNITS_AT_ONCE, layer.inputs)
            columns = [layer.matrix + unit for unit in chosen]
            sums = _products(columns, layer.inputs, deltas + layer.target, layer.outputs)
            for unit, value in zip(chosen, sums, strict=True):
                target[unit] = value * fma(values[unit], values[unit] * -1.0, 1.0)


def _following(first: Value, count: int, stop: Value) -> list[Value]:
    """`count` indices from `first`. At a ragged edge the last is repeated."""
    return [first, *(minimum(first + step, stop - 1) for step in range(1, count))]


def _products(
    rows: list[Pointer], step: Value | int, vectors: Pointer, count: Value
) -> list[Value]:
    """For each row of weights, the sum in order of row[i * step] * vectors[i]."""
    sums = [Variable(filled(0.0)) for _ in rows]
    for index in loop(count):
        vector, place = vectors[index], index * step
        for total, row in zip(sums, rows, strict=True):
            total.value = fma(vector, row[place], total.value)
    return [total.value for total in sums]


@routine
def add_gradient(
    network: Network, units: Pointer, deltas: Pointer, end: Value, stride: Value, gradient: Pointer
) -> None:
    """Add the weights' gradient over the tiles that start `stride` vectors apart, before `end`."""
    height, width = _BLOCK
    for index in loop(network.depth):
        layer = _DenseLayer(network, index)
        matrix = gradient + layer.start
        for j in loop(0, layer.outputs, height):
            rows = _following(j, height, layer.outputs)
            left = [deltas + (layer.target + row) for row in rows]
            for i in loop(0, layer.inputs, width):
                right = [units + (layer.source + k) for k in _following(i, width, layer.inputs)]
                sums = _dot_products(left, right, end, stride)
                for step, row in enumerate(rows):
                    with when(j + step < layer.outputs):
                        part = sums.shuffled(range(step * width, (step + 1) * width))
                        _add_first(layer.inputs - i, part, matrix + (row * layer.inputs + i))
        for j in loop(0, layer.outputs, width):
            left = [deltas + (layer.target + row) for row in _following(j, width, layer.outputs)]
            sums = _dot_products(left, [None], end, stride)
            _add_first(layer.outputs - j, sums, matrix + (layer.biases_at + j))


def _dot_products(
    left: list[Pointer], right: Sequence[Pointer | None], end: Value, stride: Value
) -> Value:
    """Of each unit in `left` with each in `right`, over the tiles' samples. None is all ones."""
    sums = [[Variable(filled(0.0, REGISTER)) for _ in right] for _ in left]
    for tile in loop(0, end, stride):
        for register in range(WIDTH // REGISTER):
            xs = [1.0 if x is None else (x + tile).vectors(REGISTER)[register] for x in right]
            for row, unit in zip(sums, left, strict=True):
                delta = (unit + tile).vectors(REGISTER)[register]
                for total, x in zip(row, xs, strict=True):
                    total.value = fma(delta, x, total.value)
    return totals([total.value for row in sums for total in row])


def _add_first(count: Value, values: Value, target: Pointer) -> None:
    """Add the first `count` entries of a vector to those at `target`."""
    target.vectors(values.width)[0] += where(before(count, values.width), values, 0.0)


def export(graph: Graph, layers: Sequence[tuple[np.ndarray, np.ndarray]], units: Tensor) -> Tensor:
    """`forward` along the last axis of `units`. `layers` are as `matrices` gives them."""
    for index, (matrix, biases) in enumerate(layers):
        units = _export_tanh(graph, units) if index else units
        units = graph("MatMul", units, graph.parameter(f"weights{index}", matrix.T))
        units = graph("Add", units, graph.parameter(f"biases{index}", biases))
    return units


def _export_tanh(graph: Graph, values: Tensor) -> Tensor:
    """The approximation that the network was trained with, so that both choose alike."""
    values = graph.clip(values, -TANH_LIMIT, TANH_LIMIT)
    square = graph("Mul", values, values)

    def polynomial(first: float, *rest: float) -> Operand:
        total: Operand = float(first)
        for coefficient in rest:
            total = graph("Add", graph("Mul", square, total), float(coefficient))
        return total

    return graph("Div", graph("Mul", values, polynomial(*TANH_ABOVE)), polynomial(*TANH_BELOW))
