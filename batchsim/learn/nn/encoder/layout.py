"""Where an encoder's weights and units lie, as tables for staged code, and as PyTorch has them.

Each grid goes through its convolutions. Their outputs and the other parts meet in the *joining*
layer, a sparse one. In "cnn+gru" a second sparse layer follows. The last layer's outputs get a
tanh (a ReLU if the policy has convolutions), or feed the GRU.

A pass is a list of *stages*. Each lists some entries, and adds their share to one layer's outputs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from batchsim.learn.nn.encoder.convolution import Convolution, Window, convolutions_for
from batchsim.learn.nn.encoder.plan import EncoderPlan, grid_of
from batchsim.learn.nn.encoder.sparse import padded
from batchsim.learn.nn.spaces import Spaces

CHOICES, BINARY, NUMBERS, UNITS = range(4)
"""What a stage lists: one of three kinds of part, or what the ReLU leaves of a layer's outputs."""

_LONGEST_MEMORY = 32  # Steps, before any training.

Weights = tuple[np.ndarray, np.ndarray]


class EncoderStage(NamedTuple):
    kind: Any
    first: Any  # The index of its first input.
    rows: Any  # Units lie in so many rows of `run`, which start `stride` apart.
    run: Any
    stride: Any
    part: Any
    number: Any  # The part's first.
    layer: Any


class EncoderLayer(NamedTuple):
    units: Any  # The index of its first output.
    count: Any  # Of its outputs, with any margin.
    biases: Any  # Where they start among the weights.
    width: Any  # How many there are.
    window_rows: Any  # 0 for a sparse layer. This and the next two are a convolution's Window.
    window_run: Any
    window_stride: Any

    @property
    def window(self) -> Window:
        return Window(self.window_rows, self.window_run, self.window_stride)


class _Matrix(NamedTuple):
    """A sparse layer's. Its outputs are `gates` blocks of `size`, each of which is padded."""

    layer: int
    start: int
    inputs: int
    gates: int
    size: int


class EncoderLayout:
    """The layers of `plan`, with the first widths in `hidden` and the weights from `start` on."""

    def __init__(
        self, spaces: Spaces, plan: EncoderPlan, hidden: tuple[int, ...], start: int
    ) -> None:
        self.plan, self.parts = plan, spaces.observation.parts
        self.widths = hidden[: plan.depth(hidden)]
        self.size = padded(self.widths[-1])
        """Of its outputs, and of any state."""
        self.weight_count, self.unit_count = padded(start), padded(spaces.observation.flat_size)
        self.layers: list[EncoderLayer] = []
        self.convolutions: list[list[tuple[Convolution, int, int]]] = []
        """For each part: each one, its layer, and where its weights start."""
        inputs = 0
        for part, (_, axis) in zip(self.parts, plan.parts, strict=True):
            found = []
            if plan.convolves and axis is not None:
                rows, columns = part.shape[axis : axis + 2]
                found = convolutions_for((rows, columns), part.flat_size // (rows * columns))
            self.convolutions.append([self._add_convolution(each) for each in found])
            inputs += (
                math.prod(found[-1].output_sides) * found[-1].filters if found else part.flat_size
            )
        self.gru = self._reserve((self.size + 1) * 3 * self.size * plan.remembers)
        gates = [1] * (len(self.widths) - 1) + [3 if plan.remembers else 1]
        layers = [
            self._add_layer(n * padded(size)) for n, size in zip(gates, self.widths, strict=True)
        ]
        # The joining layer's matrix comes last, since Adam visits only the rows that were used.
        sizes = list(zip(layers, (inputs, *self.widths), gates, self.widths, strict=False))
        self.matrices = [self._add_matrix(*each) for each in reversed(sizes)][::-1]

    def _reserve(self, count: int) -> int:
        start = self.weight_count
        self.weight_count += padded(count)
        return start

    def _add_layer(self, width: int, count: int = 0, window: tuple[int, ...] = (0, 0, 0)) -> int:
        count = count or width
        self.layers.append(
            EncoderLayer(self.unit_count, count, self._reserve(width), width, *window)
        )
        self.unit_count += padded(count)
        return len(self.layers) - 1

    def _add_convolution(self, own: Convolution) -> tuple[Convolution, int, int]:
        window = (own.taps[0], own.taps[1] * own.filters, own.units_shape[1] * own.filters)
        layer = self._add_layer(own.filters, math.prod(own.units_shape), window)
        return own, layer, self._reserve(math.prod(own.weights_shape))

    def _add_matrix(self, layer: int, inputs: int, gates: int, size: int) -> _Matrix:
        return _Matrix(layer, self._reserve(inputs * self.layers[layer].width), inputs, gates, size)

    @property
    def joining_rows(self) -> tuple[int, int]:
        """The shape of the joining layer's matrix, with which the weights end."""
        joining = self.matrices[0]
        return joining.inputs, self.layers[joining.layer].width

    @property
    def most_entries(self) -> int:
        """Of one sample."""
        return sum(part.size for part in self.parts) + sum(each.count for each in self.layers[:-1])

    @property
    def work(self) -> int:
        """About as long as a sample takes, in a dense layer's multiplications."""
        entries = sum(p.size if p.choices else p.size // 4 + 1 for p in self.parts)
        entries += sum(each.count for each in self.layers[:-1]) // 4
        return 4 * entries * self.joining_rows[1] + 3 * self.size**2 * self.plan.remembers

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The stages, and for each unit its `places`: two words of 32 bits.

        The first is where its weights start. The second is the start of its window among the units,
        or for a sparse layer the row to mark as touched. Row -1 marks nothing.
        """
        stages, places = [], np.zeros((self.unit_count, 2), np.int32)
        joining, first, number, row = self.matrices[0], 0, 0, 0

        def feed(matrix: _Matrix, units: np.ndarray, row: int) -> None:
            rows = row + np.arange(units.size)
            places[units.ravel(), 0] = matrix.start + rows * self.layers[matrix.layer].width
            places[units.ravel(), 1] = rows if matrix is joining else -1

        for index, (part, plan) in enumerate(zip(self.parts, self.plan.parts, strict=True)):
            kind = CHOICES if part.choices else BINARY if plan.is_binary else NUMBERS
            stage = EncoderStage(kind, first, 1, part.size, 0, index, number, joining.layer)
            units = first + np.arange(part.flat_size)
            if self.convolutions[index]:
                units = first + grid_of(part, plan.axis or 0)
            for own, layer, start in self.convolutions[index]:
                stages.append(stage._replace(layer=layer))
                (weights, window), outputs = own.windows(), self.layers[layer]
                places[units] = np.stack([start + weights, outputs.units + window], axis=-1)
                units = outputs.units + own.outputs()
                rows = (len(units), units[0].size, outputs.window_stride)
                stage = EncoderStage(UNITS, units.min(), *rows, 0, 0, joining.layer)
            stages.append(stage)
            feed(joining, units, row)
            first, number, row = first + part.flat_size, number + part.size, row + units.size
        for matrix in self.matrices[1:]:
            first = self.layers[joining.layer].units
            stages.append(EncoderStage(UNITS, first, 1, matrix.inputs, 0, 0, 0, matrix.layer))
            feed(matrix, first + np.arange(matrix.inputs), 0)
        return np.array(stages, np.int64), places.view(np.int64).ravel()

    # The weights.

    def _biases(self, weights: np.ndarray, layer: int) -> np.ndarray:
        return weights[self.layers[layer].biases :][: self.layers[layer].width]

    def _blocks(self, weights: np.ndarray, matrix: _Matrix) -> Weights:
        """Views without the padding: (inputs, gates, size) and (gates, size)."""
        shape = (matrix.inputs, matrix.gates, padded(matrix.size))
        own = weights[matrix.start :][: math.prod(shape)].reshape(shape)
        biases = self._biases(weights, matrix.layer).reshape(shape[1:])
        return own[..., : matrix.size], biases[:, : matrix.size]

    def _gru_blocks(self, weights: np.ndarray) -> Weights:
        size, width = self.size, self.widths[-1]
        own = weights[self.gru :][: (size + 1) * 3 * size].reshape(size + 1, 3, size)
        return own[:width, :, :width], own[size, :, :width]

    def kernels(self, weights: np.ndarray, part: int) -> list[Weights]:
        """Of that part's convolutions, with their biases."""
        return [
            (
                own.kernel(weights[start:][: math.prod(own.weights_shape)]),
                self._biases(weights, layer),
            )
            for own, layer, start in self.convolutions[part]
        ]

    def linears(self, weights: np.ndarray) -> list[Weights]:
        """Each sparse layer's (outputs, inputs) matrix and its biases."""
        blocks = (self._blocks(weights, matrix) for matrix in self.matrices)
        return [(own.reshape(len(own), -1).T, biases.reshape(-1)) for own, biases in blocks]

    def recurrent(self, weights: np.ndarray) -> Weights:
        """The GRU's (outputs, inputs) matrix and its biases, for the gates r, z and n."""
        own, biases = (np.roll(each, -1, axis=-2) for each in self._gru_blocks(weights))
        return own.reshape(len(own), -1).T, biases.reshape(-1)

    def initialise(self, weights: np.ndarray, random: np.random.Generator) -> None:
        """Draw weights that keep a signal's variance."""
        for layer, _, start in (each for part in self.convolutions for each in part):
            count = math.prod(layer.weights_shape)
            weights[start:][:count] = random.normal(0, (2 * layer.filters / count) ** 0.5, count)
        for matrix in self.matrices:
            own, _ = self._blocks(weights, matrix)
            active = matrix.inputs
            if self.plan.remembers and not self.plan.convolves:
                # A category sets just one input, and must stand out beside the state.
                active = sum(part.size for part in self.parts)
            own[:] = random.normal(0, active**-0.5, own.shape)
        if self.plan.remembers:
            own, biases = self._gru_blocks(weights)
            own[:] = random.normal(0, len(own) ** -0.5, own.shape)
            # An update gate's bias sets how long its unit remembers (Tallec and Ollivier, 2018).
            biases[2] = np.log(np.geomspace(1, _LONGEST_MEMORY, len(own)))
