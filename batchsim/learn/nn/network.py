"""Small tanh networks, forwards and backwards, on tiles of WIDTH samples.

All weights lie in one flat float32 array. A tile has one Vec for each unit: the inputs first, then
every layer's outputs. Tiles follow each other in `units`, an array of shape (n, WIDTH), and
`deltas`, the loss's slope at each unit, has the same layout. A `layers` table locates them.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from batchsim.jit.compiler import inlined
from batchsim.jit.simd import WIDTH, add_totals, clip, fma, item, load, splat, store, tanh

# The columns of a `layers` table. WEIGHTS starts an (outputs, inputs) matrix; its biases follow it.
INPUTS, OUTPUTS, WEIGHTS, SOURCE, TARGET = range(5)


def lay_out(sizes: Sequence[int], first_weight: int = 0, first_unit: int = 0) -> np.ndarray:
    """The `layers` table of a network. A second one on the same inputs starts where one ends."""
    rows, source, target = [], 0, max(first_unit, sizes[0])
    for inputs, outputs in pairwise(sizes):
        rows.append((inputs, outputs, first_weight, source, target))
        first_weight += (inputs + 1) * outputs
        source, target = target, target + outputs
    return np.array(rows, dtype=np.int64)


def weights_end(layers: np.ndarray) -> int:
    inputs, outputs, start = layers[-1, : WEIGHTS + 1].tolist()
    return start + (inputs + 1) * outputs


@inlined
def units_end(layers: np.ndarray) -> int:
    return layers[-1, TARGET] + layers[-1, OUTPUTS]


def vectors(count: int) -> np.ndarray:
    """Zeros of shape (count, WIDTH), with each row in one cache line."""
    spare = np.zeros((count + 1) * WIDTH, dtype=np.float32)
    start = -spare.ctypes.data // spare.itemsize % WIDTH
    return spare[start : start + count * WIDTH].reshape(count, WIDTH)


def initialise(
    layers: np.ndarray, weights: np.ndarray, output_gain: float, random: np.random.Generator
) -> None:
    """Draw weights that keep a signal's variance; the biases stay as they are."""
    for index, (inputs, outputs, start, _, _) in enumerate(layers.tolist()):
        gain = output_gain if index == len(layers) - 1 else 1.0
        count = inputs * outputs
        weights[start : start + count] = random.normal(0.0, gain / inputs**0.5, count)


@inlined
def load_inputs(observations: np.ndarray, row: int, units: np.ndarray) -> None:
    """Fill the first tile from `row` on; past the last row, that one is repeated."""
    features, last = observations.shape[1], len(observations) - 1
    for slot in range(WIDTH):
        start = min(row + slot, last) * features
        for feature in range(features):
            units[feature, slot] = item(observations, start + feature)


@inlined
def scale_inputs(scaling: np.ndarray, units: np.ndarray, tile: int) -> None:
    """`scaling` is (3, D): each feature's mean, the reciprocal of its spread, and a limit."""
    for feature in range(scaling.shape[1]):
        scaled = (load(units, tile + feature) - scaling[0, feature]) * scaling[1, feature]
        limit = scaling[2, feature]
        store(units, tile + feature, clip(scaled, -limit, limit))


@inlined
def forward(layers: np.ndarray, weights: np.ndarray, units: np.ndarray, tile: int) -> None:
    """Compute every layer of the tile that starts at row `tile` of `units`."""
    for layer in range(len(layers)):
        inputs, outputs = layers[layer, INPUTS], layers[layer, OUTPUTS]
        matrix = layers[layer, WEIGHTS]
        source, target = tile + layers[layer, SOURCE], tile + layers[layer, TARGET]
        _multiply(weights, matrix, inputs, 1, units, source, inputs, target, outputs)
        biases, hidden = matrix + inputs * outputs, layer < len(layers) - 1
        for unit in range(outputs):
            value = load(units, target + unit) + item(weights, biases + unit)
            store(units, target + unit, tanh(value) if hidden else value)


@inlined
def backward(
    layers: np.ndarray, weights: np.ndarray, units: np.ndarray, deltas: np.ndarray, tile: int
) -> None:
    """Carry a tile's `deltas` from the outputs back to the first hidden layer."""
    for layer in range(len(layers) - 1, 0, -1):
        inputs, outputs = layers[layer, INPUTS], layers[layer, OUTPUTS]
        matrix = layers[layer, WEIGHTS]
        source, target = tile + layers[layer, SOURCE], tile + layers[layer, TARGET]
        _multiply(weights, matrix, 1, inputs, deltas, target, outputs, source, inputs)
        for unit in range(source, source + inputs):
            value = load(units, unit)
            store(deltas, unit, load(deltas, unit) * (1.0 - value * value))


@inlined
def add_gradient(
    layers: np.ndarray,
    units: np.ndarray,
    deltas: np.ndarray,
    tiles: int,
    stride: int,
    gradient: np.ndarray,
) -> None:
    """Add the weights' gradient over `tiles` tiles, which lie `stride` rows apart."""
    for layer in range(len(layers)):
        inputs, outputs = layers[layer, INPUTS], layers[layer, OUTPUTS]
        matrix, source, target = (
            layers[layer, WEIGHTS],
            layers[layer, SOURCE],
            layers[layer, TARGET],
        )
        # Blocks of 2 x 4 weights. At a ragged edge the last unit is repeated, and added once.
        for j in range(0, outputs, 2):
            j1 = min(j + 1, outputs - 1)
            for i in range(0, inputs, 4):
                i1, i2, i3 = _next_three(i, inputs)
                a = b = c = d = e = f = g = h = splat(0.0)
                for index in range(tiles):
                    left, right = index * stride + target, index * stride + source
                    upper, lower = load(deltas, left + j), load(deltas, left + j1)
                    w, x = load(units, right + i), load(units, right + i1)
                    y, z = load(units, right + i2), load(units, right + i3)
                    a, b, c, d = (
                        fma(upper, w, a),
                        fma(upper, x, b),
                        fma(upper, y, c),
                        fma(upper, z, d),
                    )
                    e, f, g, h = (
                        fma(lower, w, e),
                        fma(lower, x, f),
                        fma(lower, y, g),
                        fma(lower, z, h),
                    )
                add_totals(gradient, matrix + j * inputs + i, inputs - i, a, b, c, d)
                if j1 > j:
                    add_totals(gradient, matrix + j1 * inputs + i, inputs - i, e, f, g, h)
        for j in range(0, outputs, 4):
            j1, j2, j3 = _next_three(j, outputs)
            a = b = c = d = splat(0.0)
            for index in range(tiles):
                left = index * stride + target
                a, b = a + load(deltas, left + j), b + load(deltas, left + j1)
                c, d = c + load(deltas, left + j2), d + load(deltas, left + j3)
            add_totals(gradient, matrix + inputs * outputs + j, outputs - j, a, b, c, d)


@inlined
def _next_three(index: int, count: int) -> tuple[int, int, int]:
    return min(index + 1, count - 1), min(index + 2, count - 1), min(index + 3, count - 1)


@inlined
def _multiply(
    weights: np.ndarray,
    matrix: int,
    row_step: int,
    column_step: int,
    data: np.ndarray,
    source: int,
    inputs: int,
    target: int,
    outputs: int,
) -> None:
    """data[target + j] = the sum over i of matrix[j, i] * data[source + i].

    Eight sums at a time hide the latency of a multiply-add. At a ragged edge the last output is
    computed more than once.
    """
    for j in range(0, outputs, 8):
        j4 = min(j + 4, outputs - 1)
        (j1, j2, j3), (j5, j6, j7) = _next_three(j, outputs), _next_three(j4, outputs)
        a = b = c = d = e = f = g = h = splat(0.0)
        for i in range(inputs):
            x, column = load(data, source + i), matrix + i * column_step
            a = fma(x, item(weights, column + j * row_step), a)
            b = fma(x, item(weights, column + j1 * row_step), b)
            c = fma(x, item(weights, column + j2 * row_step), c)
            d = fma(x, item(weights, column + j3 * row_step), d)
            e = fma(x, item(weights, column + j4 * row_step), e)
            f = fma(x, item(weights, column + j5 * row_step), f)
            g = fma(x, item(weights, column + j6 * row_step), g)
            h = fma(x, item(weights, column + j7 * row_step), h)
        store(data, target + j, a)
        store(data, target + j1, b)
        store(data, target + j2, c)
        store(data, target + j3, d)
        store(data, target + j4, e)
        store(data, target + j5, f)
        store(data, target + j6, g)
        store(data, target + j7, h)
