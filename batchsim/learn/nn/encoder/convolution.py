"""A convolution with a ReLU: its shapes, forward, backward and export.

Each entry adds its weights to the window of outputs that see it. The outputs lie as (rows, columns,
filters), inside a margin that nothing reads, so that a window never has to be cut at an edge.

With a stride, the input is taken in *cells* of so many pixels, and the kernel spans whole cells.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.staging import Pointer, Value, Variable, constant, fma, loop, when
from batchsim.learn.nn.encoder.entries import Entries
from batchsim.learn.nn.graph import Graph, Tensor
from batchsim.learn.nn.simd import filled, total

FILTERS = 16
"""Of a first convolution, and the floats in a vector here. Later ones have twice as many."""
_LONGEST_SIDE = 12  # Longer ones are shrunk by a stride.
_FAR_TOO_LONG = 64  # A side that a first convolution shrinks by 4, not 2.

Pair = tuple[int, int]


@dataclass(frozen=True)
class Convolution:
    """`sides` are the input's, in pixels. `taps` is the size of the kernel, in cells."""

    sides: Pair
    channels: int
    strides: Pair
    taps: Pair
    filters: int

    @property
    def cells(self) -> Pair:
        """The input is filled up with zeros to whole cells."""
        return _pair(
            -(-side // stride) for side, stride in zip(self.sides, self.strides, strict=True)
        )

    @property
    def output_sides(self) -> Pair:
        return _pair(cells - taps + 1 for cells, taps in zip(self.cells, self.taps, strict=True))

    @property
    def units_shape(self) -> tuple[int, int, int]:
        """Of the outputs with their margin."""
        rows, columns = (
            cells + taps - 1 for cells, taps in zip(self.cells, self.taps, strict=True)
        )
        return rows, columns, self.filters

    @property
    def weights_shape(self) -> tuple[int, ...]:
        """For each place in a cell and each channel, a window: the kernel, back to front."""
        return (*self.strides, self.channels, *self.taps, self.filters)

    def outputs(self) -> np.ndarray:
        """(rows, columns, filters): the place of each output among the units with their margin."""
        (top, left), (rows, columns) = self.taps, self.cells
        units = np.arange(math.prod(self.units_shape)).reshape(self.units_shape)
        return units[top - 1 : rows, left - 1 : columns]

    def windows(self) -> tuple[np.ndarray, np.ndarray]:
        """For each input, (rows, columns, channels): where its weights start, and its outputs."""
        row, column, channel = np.indices((*self.sides, self.channels))
        (row, down), (column, across) = (
            divmod(row, self.strides[0]),
            divmod(column, self.strides[1]),
        )
        weights = np.ravel_multi_index((down, across, channel, 0, 0, 0), self.weights_shape)
        return weights, np.ravel_multi_index((row, column, 0), self.units_shape)

    def kernel(self, weights: np.ndarray) -> np.ndarray:
        """Its weights as PyTorch has them: (filters, channels, rows, columns)."""
        turned = weights.reshape(self.weights_shape)[:, :, :, ::-1, ::-1].transpose(
            5, 2, 3, 0, 4, 1
        )
        return turned.reshape(self.filters, self.channels, self.taps[0] * self.strides[0], -1)


def _pair(both: Iterator[int]) -> Pair:
    return next(both), next(both)


def convolutions_for(sides: Pair, channels: int) -> list[Convolution]:
    """One of 3 × 3 for a small grid. A larger one is shrunk until it is small."""
    found: list[Convolution] = []
    while not found or max(sides) > _LONGEST_SIDE:
        most = 2 if found else 4
        strides = _pair(
            1 if side <= _LONGEST_SIDE else most if side >= _FAR_TOO_LONG else 2 for side in sides
        )
        taps = _pair(2 if side > _LONGEST_SIDE else min(3, side) for side in sides)
        found.append(Convolution(sides, channels, strides, taps, FILTERS * (2 if found else 1)))
        sides, channels = found[-1].output_sides, found[-1].filters
    return found


class Window(NamedTuple):
    """The outputs that one input reaches, in staged code. Sizes that are ints are unrolled."""

    rows: Any
    run: Any  # The floats in a row.
    stride: Any  # From one row of outputs to the next.

    def vectors(self, units: Pointer) -> Iterator[tuple[Value, Pointer]]:
        """Loop over them: how far each one's weights lie from the first, and where it lies."""
        each: Any = range if isinstance(self.rows, int) else loop
        for row in each(self.rows):
            for place in each(0, self.run, FILTERS):
                yield row * self.run + place, (units + (row * self.stride + place)).vectors(FILTERS)

    def cases(self, *sizes: Pair) -> Iterator["Window"]:
        """Branch on whether it has one of these (rows, run), or any other."""
        is_other = constant(True, bool)
        for rows, run in sizes:
            with when(is_case := (self.rows == rows) & (self.run == run)):
                yield Window(rows, run, self.stride)
            is_other &= ~is_case
        with when(is_other):
            yield self


_SMALL, _STRIDED = (3, 3 * FILTERS), ((2, 2 * FILTERS), (2, 4 * FILTERS))


def forward(entries: Entries, window: Window, weights: Pointer, units: Pointer) -> None:
    """Add each entry's share to its window of outputs."""
    for own in window.cases(_SMALL, *_STRIDED):
        if isinstance(own.rows, int) and own[:2] in _STRIDED:
            _forward_by_cells(entries, own, weights, units)
            continue
        for _, value, start, target in entries():
            for place, output in own.vectors(units + target):
                output[0] = fma((weights + start + place).vectors(FILTERS)[0], value, output[0])


def _forward_by_cells(entries: Entries, window: Window, weights: Pointer, units: Pointer) -> None:
    """Entries in a row often lie in one cell. Meanwhile their sums stay in registers."""
    sums = [Variable(filled(0.0, FILTERS)) for _ in range(window.rows * window.run // FILTERS)]
    cell = Variable(-1)

    def write() -> None:
        with when(cell.value >= 0):
            for own, (_, output) in zip(sums, window.vectors(units + cell.value), strict=True):
                output[0], own.value = output[0] + own.value, 0.0

    for _, value, start, target in entries():
        with when(target != cell.value):
            write()
            cell.value = target
        for place, own in enumerate(sums):
            own.value = fma((weights + start).vectors(FILTERS)[place], value, own.value)
    write()


def add_gradient(entries: Entries, window: Window, deltas: Pointer, gradient: Pointer) -> None:
    """Add each entry's share to the gradient of its weights."""
    for own in window.cases(_SMALL, *_STRIDED):
        for _, value, start, target in entries():
            for place, delta in own.vectors(deltas + target):
                sums = (gradient + start + place).vectors(FILTERS)
                sums[0] = fma(delta[0], value, sums[0])


def backward(entries: Entries, window: Window, weights: Pointer, deltas: Pointer) -> None:
    """Set the deltas of the units that the entries came from."""
    for own in window.cases(_STRIDED[1]):
        for unit, _, start, target in entries():
            sums = Variable(filled(0.0, FILTERS))
            for place, delta in own.vectors(deltas + target):
                sums.value = fma(
                    (weights + start + place).vectors(FILTERS)[0], delta[0], sums.value
                )
            deltas[unit] = total(sums.value)


def export(
    graph: Graph, layer: Convolution, name: str, weights: tuple[np.ndarray, np.ndarray], x: Tensor
) -> Tensor:
    """`forward` and the ReLU, on (B, channels, rows, columns). `weights` end with the biases."""
    sizes = zip(layer.cells, layer.strides, layer.sides, strict=True)
    pads = [0, 0, *(cells * stride - side for cells, stride, side in sizes)]
    kernel, biases = map(graph.parameter, (f"{name}_weights", f"{name}_biases"), weights)
    return graph("Relu", graph("Conv", x, kernel, biases, strides=list(layer.strides), pads=pads))
