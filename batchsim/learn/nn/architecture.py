"""The layers of one network: any encoder, then the dense stack."""

import numpy as np

from batchsim.learn.nn import dense, heads
from batchsim.learn.nn.encoder import convolution, gru
from batchsim.learn.nn.encoder.layout import EncoderLayout
from batchsim.learn.nn.encoder.plan import grid_of
from batchsim.learn.nn.graph import Graph, Tensor
from batchsim.learn.nn.inputs import Inputs


class Architecture:
    """Its weights are the head's own, then the dense stack's, then the encoder's."""

    def __init__(self, inputs: Inputs, hidden: tuple[int, ...], outputs: int, start: int) -> None:
        plan = inputs.encoder
        if plan is not None and not hidden:
            raise ValueError("an encoder needs a width in hidden")
        sizes = (inputs.features, *hidden) if plan is None else hidden[plan.depth(hidden) - 1 :]
        self.layers = dense.lay_out((*sizes, outputs), start)
        self.weight_count = self.work = dense.weight_count(self.layers)
        self.encoder: EncoderLayout | None = None
        if plan is not None:
            self.encoder = EncoderLayout(inputs.spaces, plan, hidden, self.weight_count)
            self.weight_count, self.work = self.encoder.weight_count, self.work + self.encoder.work

    @classmethod
    def of_actor(cls, inputs: Inputs, hidden: tuple[int, ...]) -> "Architecture":
        choices = inputs.choices
        return cls(inputs, hidden, heads.output_count(choices), heads.weight_count(choices))

    @classmethod
    def of_critic(cls, inputs: Inputs, hidden: tuple[int, ...]) -> "Architecture":
        return cls(inputs, hidden, 1, 0)

    def network(self, weights: np.ndarray) -> dense.Network:
        return dense.network_of(self.layers, weights, self.encoder is not None)

    def linears(self, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The (outputs, inputs) matrix and the biases of each layer that has such, in order."""
        first = self.encoder.linears(weights) if self.encoder else []
        return first + dense.matrices(self.layers, weights)

    def disconnect(self, weights: np.ndarray, inputs: np.ndarray) -> None:
        """Set the weights of these inputs, which are not of a grid, to 0."""
        if self.encoder is None:
            dense.matrices(self.layers, weights)[0][0][:, inputs] = 0.0
        else:
            starts = self.encoder.tables()[1].view(np.int32)[2 * inputs]
            weights[starts[:, None] + np.arange(self.encoder.joining_rows[1])] = 0.0

    def export(
        self, graph: Graph, weights: np.ndarray, units: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """From inputs (B, items, features) and any state, to the outputs and the next state."""
        layout, linears = self.encoder, list(enumerate(self.linears(weights)))
        if layout is not None and layout.plan.convolves:
            units = _export_convolutions(graph, layout, weights, units)
            if state is None or len(layout.widths) > 1:  # Else the joining layer feeds the GRU.
                units, linears = graph("Relu", dense.export(graph, linears[:1], units)), linears[1:]
        if layout is None or state is None:
            return dense.export(graph, linears, units), None
        gates = graph(
            "Reshape", dense.export(graph, linears[:1], units), [-1, 3 * layout.widths[-1]]
        )
        state = gru.export(graph, layout.recurrent(weights), gates, state)
        return dense.export(graph, linears[1:], state), state


def _export_convolutions(
    graph: Graph, layout: EncoderLayout, weights: np.ndarray, inputs: Tensor
) -> Tensor:
    """The joining layer's inputs."""
    pieces, first = [], 0
    for index, (part, (_, axis)) in enumerate(zip(layout.parts, layout.plan.parts, strict=True)):
        places = (
            np.arange(part.flat_size) if axis is None else grid_of(part, axis).transpose(2, 0, 1)
        )
        units = graph("Gather", inputs, graph.constant(f"part{index}", first + places), axis=2)
        units, first = graph("Reshape", units, [-1, *places.shape]), first + part.flat_size
        layers = zip(layout.convolutions[index], layout.kernels(weights, index), strict=True)
        for (layer, number, _), kernel in layers:
            units = convolution.export(graph, layer, f"convolution{number}", kernel, units)
        if axis is not None:
            units = graph("Transpose", units, perm=[0, 2, 3, 1])
            units = graph("Reshape", units, [-1, layer.outputs().size])
        pieces.append(units)
    return graph("Concat", *pieces, axis=1)
