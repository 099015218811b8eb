"""A stack of dense layers with a tanh between two: forward, backward and export.

A network's weights lie in one flat float32 array. A tile has one vector for each unit: the inputs
first, then every layer's outputs. `deltas`, the loss's gradient at each unit, has the same layout.
A `layers` table locates both.
"""

from collections.abc import Sequence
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
    fma,
    loop,
    routine,
    when,
    where,
)
from batchsim.learn.nn.graph import Graph, Operand, Tensor
from batchsim.learn.nn.products import (
    Tiles,
    add_outer_products,
    blocks,
    weighted_sum,
    weighted_sums,
)
from batchsim.learn.nn.simd import TANH_ABOVE, TANH_BELOW, TANH_LIMIT, WIDTH, tanh

# The columns of a `layers` table. WEIGHTS starts an (outputs, inputs) matrix; its biases follow it.
INPUTS, OUTPUTS, WEIGHTS, SOURCE, TARGET = _COLUMNS = range(5)

_TANHS_AT_ONCE = 2  # Vectors. Each step of one waits for the last, so their steps take turns.


class Network(Record):
    layers: Ints
    depth: Int
    weights: Floats
    outputs_at: Int  # The place of the first output in a tile.
    outputs: Int
    is_encoded: Int  # 1 if the inputs are an encoder's outputs, which need their deltas.


def lay_out(sizes: Sequence[int], first_weight: int = 0) -> np.ndarray:
    """The `layers` table of a network with this many inputs, hidden units and outputs."""
    rows, source = [], 0
    for inputs, outputs in pairwise(sizes):
        rows.append((inputs, outputs, first_weight, source, source + inputs))
        first_weight += (inputs + 1) * outputs
        source += inputs
    return np.array(rows, dtype=np.int64)


def network_of(layers: np.ndarray, weights: np.ndarray, is_encoded: bool = False) -> Network:
    start, count = layers[-1, [TARGET, OUTPUTS]].tolist()
    return Network(
        layers=layers,
        depth=len(layers),
        weights=weights,
        outputs_at=start,
        outputs=count,
        is_encoded=is_encoded,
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
    for index in loop(network.depth):
        layer = _DenseLayer(network, index)
        biases, source = layer.matrix + layer.biases_at, units + layer.source
        target = units + layer.target
        is_narrow = layer.outputs <= 2
        for unit in loop(where(is_narrow, layer.outputs, 0)):
            row = layer.matrix + unit * layer.inputs
            target[unit] = weighted_sum(row, source, layer.inputs) + biases[unit]
        for chosen in blocks(where(is_narrow, 0, layer.outputs)):
            rows = [layer.matrix + unit * layer.inputs for unit in chosen]
            sums = weighted_sums(rows, ((i, source[i]) for i in loop(layer.inputs)))
            for unit, value in zip(chosen, sums, strict=True):
                target[unit] = value + biases[unit]
        with when(index < network.depth - 1):
            _apply_tanh(target, layer.outputs)


def _apply_tanh(units: Pointer, count: Value) -> None:
    """In a loop of its own, where the constants can stay in registers."""
    groups, several = count // _TANHS_AT_ONCE, units.vectors(_TANHS_AT_ONCE * WIDTH)
    for group in loop(groups):
        several[group] = tanh(several[group])
    for unit in loop(groups * _TANHS_AT_ONCE, count):
        units[unit] = tanh(units[unit])


@routine
def backward(network: Network, units: Pointer, deltas: Pointer) -> None:
    """Carry a tile's `deltas` from the outputs back to the first hidden layer or the encoder."""
    for later in loop(1, network.depth + network.is_encoded):
        layer = _DenseLayer(network, network.depth - later)
        values, source, target = units + layer.source, deltas + layer.target, deltas + layer.source
        bend = where(later < network.depth, -1.0, 0.0).astype(np.float32)  # The inputs had no tanh.
        for chosen in blocks(layer.inputs):
            terms = ((j * layer.inputs, source[j]) for j in loop(layer.outputs))
            sums = weighted_sums([layer.matrix + unit for unit in chosen], terms)
            for unit, value in zip(chosen, sums, strict=True):
                target[unit] = value * fma(values[unit], values[unit] * bend, 1.0)


@routine
def add_gradient(
    network: Network, units: Pointer, deltas: Pointer, end: Value, room: Pointer, gradient: Pointer
) -> None:
    """Add the weights' gradient over the tiles before `end`. `room` is for `add_outer_products`."""
    stride = unit_count(network)
    for index in loop(network.depth):
        layer = _DenseLayer(network, index)
        inputs = Tiles(units + layer.source, layer.inputs, stride, end)
        outputs = Tiles(deltas + layer.target, layer.outputs, stride, end)
        add_outer_products(outputs, inputs, gradient + layer.start, room)


def export(
    graph: Graph, layers: Sequence[tuple[int, tuple[np.ndarray, np.ndarray]]], units: Tensor
) -> Tensor:
    """`forward` along the last axis of `units`. `layers` are numbered, and as `matrices` gives."""
    for place, (number, (matrix, biases)) in enumerate(layers):
        units = export_tanh(graph, units) if place else units
        units = graph("MatMul", units, graph.parameter(f"weights{number}", matrix.T))
        units = graph("Add", units, graph.parameter(f"biases{number}", biases))
    return units


def export_tanh(graph: Graph, values: Tensor) -> Tensor:
    """The approximation that the network was trained with, so that both choose alike."""
    values = graph.clip(values, -TANH_LIMIT, TANH_LIMIT)
    square = graph("Mul", values, values)

    def polynomial(first: float, *rest: float) -> Operand:
        total: Operand = float(first)
        for coefficient in rest:
            total = graph("Add", graph("Mul", square, total), float(coefficient))
        return total

    return graph("Div", graph("Mul", values, polynomial(*TANH_ABOVE)), polynomial(*TANH_BELOW))
