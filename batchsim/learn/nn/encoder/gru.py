"""A gated recurrent unit, as PyTorch's GRUCell defines it: forward, backward and export.

    r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
    n = tanh(x_n + r * h_n)
    state = (1 - z) * n + z * previous

The x are the outputs of the layer before, and the h are this layer's (size, 3 * size) matrix times
the previous state, plus the biases that follow it. Its columns are in the order n, r, z.

Each sample has a *record* of seven vectors of `size`, laid out so that both the h and the x lie
side by side: h_n, r, z, n, the previous state, the state, and the state's delta. The first four
start as the x, become the gates, and end as the deltas of the h and the x.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.staging import Pointer, Value, Variable, fma, loop, minimum
from batchsim.learn.nn.dense import export_tanh
from batchsim.learn.nn.graph import Graph, Tensor
from batchsim.learn.nn.products import weighted_sums
from batchsim.learn.nn.simd import REGISTER, REGISTERS, WIDTH, filled, tanh, transposed

H_N, R, Z, N, PREVIOUS, STATE, DELTA, FIELDS = range(8)
SEQUENCES = 8
"""Samples whose steps are taken together, so that each weight that is loaded serves them all."""
_ROWS = SEQUENCES if REGISTERS > 16 else SEQUENCES // 2  # Whose sums fit in registers.
_GRADIENT_CHUNK = 64  # Records that stay in the nearest cache.


class Records(NamedTuple):
    first: Pointer
    stride: Any
    size: Any

    def field(self, slot: Any, field: int) -> Pointer:
        return self.first + (slot * self.stride + field * self.size)


def _vector(pointer: Pointer, place: Value) -> Pointer:
    return (pointer + place).vectors(WIDTH)


def _add_products(
    records: Records, slot: Value, source: int, target: int, matrix: Pointer, shape: tuple[Any, Any]
) -> None:
    """In SEQUENCES records, add the fields from `source` on, times a matrix, to `target`."""
    inputs, outputs = shape
    for column in loop(0, outputs, WIDTH):
        for first in loop(slot, slot + SEQUENCES, _ROWS):
            rows = [records.field(first + row, source) for row in range(_ROWS)]
            terms = ((i, _vector(matrix, i * outputs + column)[0]) for i in loop(inputs))
            for row, value in enumerate(weighted_sums(rows, terms)):
                _vector(records.field(first + row, target), column)[0] += value


def _cells(records: Records, slot: Value) -> Iterator[tuple[Value, list[Pointer]]]:
    """Loop over the units of SEQUENCES records, a vector at a time, in each field."""
    for own in loop(slot, slot + SEQUENCES):
        for unit in loop(0, records.size, WIDTH):
            yield unit, [_vector(records.field(own, field), unit) for field in range(FIELDS)]


def _sigmoid(x: Value) -> Value:
    return fma(tanh(x * 0.5), 0.5, 0.5)


def forward(records: Records, slot: Value, weights: Pointer) -> None:
    """Take a step in the SEQUENCES records from `slot` on, given their x and previous states."""
    size = records.size
    biases = weights + 3 * size * size
    for unit, fields in _cells(records, slot):
        fields[H_N][0] = _vector(biases, unit)[0]
        fields[DELTA][0] = 0.0
    _add_products(records, slot, PREVIOUS, H_N, weights, (size, 3 * size))
    # Each step of a tanh waits for the last. In short loops, those of many vectors overlap.
    for unit, fields in _cells(records, slot):
        for gate in (R, Z):
            fields[gate][0] = _sigmoid(fields[gate][0] + _vector(biases, gate * size + unit)[0])
    for _, fields in _cells(records, slot):
        fields[N][0] = n = tanh(fma(fields[R][0], fields[H_N][0], fields[N][0]))
        fields[STATE][0] = fma(fields[Z][0], fields[PREVIOUS][0] - n, n)


def transpose(size: Value, weights: Pointer, turned: Pointer) -> None:
    """Set `turned` to the matrix as `backward` takes it."""
    for row in loop(0, size, REGISTER):
        for column in loop(0, 3 * size, REGISTER):
            source, target = weights + (row * 3 * size + column), turned + (column * size + row)
            square = [(source + step * 3 * size).vectors(REGISTER)[0] for step in range(REGISTER)]
            for step, vector in enumerate(transposed(square)):
                (target + step * size).vectors(REGISTER)[0] = vector


def backward(records: Records, slot: Value, turned: Pointer) -> None:
    """Undo `forward`. Each record's DELTA, which was its state's, becomes its previous state's."""
    for _, fields in _cells(records, slot):
        h_n, r, z, n, previous, _, delta = (field[0] for field in fields)
        fields[N][0] = by_n = delta * (1.0 - z) * fma(n, -n, 1.0)
        fields[Z][0] = delta * (previous - n) * z * (1.0 - z)
        fields[R][0] = by_n * h_n * r * (1.0 - r)
        fields[H_N][0], fields[DELTA][0] = by_n * r, delta * z
    _add_products(records, slot, H_N, DELTA, turned, (3 * records.size, records.size))


def add_gradient(records: Records, slots: Value, gradient: Pointer) -> None:
    """Add the weights' gradient over so many records, after their `backward`."""
    size, stride = records.size, records.stride
    for chunk in loop(0, slots, _GRADIENT_CHUNK):
        end = minimum(slots - chunk, _GRADIENT_CHUNK) * stride
        for column in loop(0, 3 * size, WIDTH):
            deltas, target = records.field(chunk, H_N) + column, gradient + column
            for first in loop(0, size, _ROWS):
                rows = [records.field(chunk, PREVIOUS) + (first + row) for row in range(_ROWS)]
                terms = ((at, _vector(deltas, at)[0]) for at in loop(0, end, stride))
                for row, value in enumerate(weighted_sums(rows, terms)):
                    _vector(target, (first + row) * 3 * size)[0] += value
            sums = Variable(filled(0.0))
            for at in loop(0, end, stride):
                sums.value += _vector(deltas, at)[0]
            _vector(target, 3 * size * size)[0] += sums.value


def export(
    graph: Graph, weights: tuple[np.ndarray, np.ndarray], x: Tensor, state: Tensor
) -> Tensor:
    """`forward`, on (B, 3 * size) and (B, size). `weights` are as PyTorch has them."""
    matrix, biases = weights
    h = graph("MatMul", state, graph.parameter("gru_weights", matrix.T))
    h = graph("Add", h, graph.parameter("gru_biases", biases))
    places = map(graph.constant, ("r", "z", "n"), np.arange(len(biases)).reshape(3, -1))
    (x_r, h_r), (x_z, h_z), (x_n, h_n) = (
        [graph("Gather", each, gate, axis=1) for each in (x, h)] for gate in places
    )

    def sigmoid(first: Tensor, second: Tensor) -> Tensor:
        half = graph("Mul", graph("Add", first, second), 0.5)
        return graph("Add", graph("Mul", export_tanh(graph, half), 0.5), 0.5)

    n = export_tanh(graph, graph("Add", graph("Mul", sigmoid(x_r, h_r), h_n), x_n))
    return graph("Add", graph("Mul", sigmoid(x_z, h_z), graph("Sub", state, n)), n)
