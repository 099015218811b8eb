"""A network as a list of ONNX operators, which needs neither ONNX nor PyTorch to be built."""

from typing import NamedTuple

import numpy as np

PREFIX = "batchsim/"
"""Starts every name that a graph makes up, to keep those apart from the names of its inputs."""

Tensor = str
"""The name of an input, a constant or a node's result."""
Operand = Tensor | float | list[int]
"""A list is a shape or some axes, and a float stands for a float32."""


class GraphNode(NamedTuple):
    operator: str
    operands: tuple[Operand, ...]
    attributes: dict[str, object]
    result: Tensor


class Graph:
    """`nodes` are in the order of computing. No node takes one of the `outputs`."""

    def __init__(self) -> None:
        self.nodes: list[GraphNode] = []
        self.constants: dict[Tensor, np.ndarray] = {}
        self.outputs: list[Tensor] = []
        self.parameters: set[Tensor] = set()

    def __call__(self, operator: str, *operands: Operand, **attributes: object) -> Tensor:
        """Add a node."""
        result = f"{PREFIX}{operator}{len(self.nodes)}"
        self.nodes.append(GraphNode(operator, operands, attributes, result))
        return result

    def constant(self, name: str, array: np.ndarray, floats: type = np.float32) -> Tensor:
        """Add a copy of `array`. Any floats get that type."""
        dtype = floats if array.dtype.kind == "f" else None
        with np.errstate(over="ignore"):
            self.constants[PREFIX + name] = np.array(array, dtype, order="C")
        return PREFIX + name

    def parameter(self, name: str, array: np.ndarray) -> Tensor:
        """Add a constant that PyTorch may train further."""
        self.parameters.add(tensor := self.constant(name, array))
        return tensor

    def clip(self, values: Tensor, low: Operand, high: Operand) -> Tensor:
        """ONNX's own Clip takes only scalars for bounds."""
        return self("Min", self("Max", values, low), high)
