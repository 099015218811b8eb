"""A policy's network as a PyTorch module. Importing this module imports PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from batchsim.learn.nn.graph import PREFIX, GraphNode, Tensor
from batchsim.learn.policy.network import PolicyNetwork

_MASK = "mask"
# The ONNX operators that the layers' exports use.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "ArgMax": lambda values, axis, keepdims: values.argmax(axis, bool(keepdims)),
    "Cast": lambda values, to: values.to(getattr(torch, np.dtype(to).name)),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Div": torch.div,
    "Equal": torch.eq,
    "Gather": lambda values, index, axis: values[(slice(None),) * axis + (index,)],
    "MatMul": torch.matmul,
    "Max": torch.clamp_min,
    "Min": torch.clamp_max,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "ReduceMax": lambda values, axes: values.amax(axes, keepdim=True),
    "ReduceSum": lambda values, axes: values.sum(axes, keepdim=True),
    "Reshape": torch.reshape,
    "Round": torch.round,
    "Sub": torch.sub,
    "Where": torch.where,
}


class TorchPolicy(torch.nn.Module):
    """The layers' weights and biases are its parameters, frozen until `requires_grad_()`."""

    def __init__(self, network: PolicyNetwork) -> None:
        super().__init__()
        self._network = network.frozen()  # Only its shapes are used.
        self._parts = [f"part{index}" for index in range(len(network.spaces.observation.parts))]
        graph = network.to_graph(self._parts, None)
        graphs = (graph, network.to_graph(self._parts, _MASK))
        self._plain, self._masked = ((each.nodes, each.outputs) for each in graphs)
        self._constants = {tensor: tensor.removeprefix(PREFIX) for tensor in graph.constants}
        for tensor, name in self._constants.items():
            values = torch.from_numpy(graph.constants[tensor])
            if tensor in graph.parameters:
                self.register_parameter(name, torch.nn.Parameter(values, requires_grad=False))
            else:
                self.register_buffer(name, values)

    def forward(self, observations: Any, action_mask: Any = None) -> Any:
        """Greedy actions for raw observations with any leading axes, nested as their spaces are."""
        network, spec = self._network, self._network.spaces.observation
        parts = [self._tensor(part) for part in spec.unpack(observations)]
        leading = spec.leading_shape(spec.pack(parts))
        network.check_mask(action_mask)
        if action_mask is not None:
            action_mask, shape = self._tensor(action_mask), (*leading, network.mask_size())
            if action_mask.shape != shape:
                found = tuple(action_mask.shape)
                raise ValueError(f"action_mask must have shape {shape}, not {found}")
            action_mask = action_mask.reshape(-1, shape[-1]) != 0
        known = {tensor: getattr(self, name) for tensor, name in self._constants.items()}
        known |= {_MASK: action_mask, **dict(zip(self._parts, parts, strict=True))}
        nodes, outputs = self._plain if action_mask is None else self._masked
        _run(nodes, known)
        parts = [known[each].reshape((*leading, *known[each].shape[1:])) for each in outputs]
        return network.spaces.action.nesting.pack(parts)

    def _tensor(self, values: Any) -> torch.Tensor:
        return values if torch.is_tensor(values) else torch.tensor(values, device=self.mean.device)


def _run(nodes: list[GraphNode], known: dict[Tensor, torch.Tensor]) -> None:
    """Add the nodes' results to `known`. A tensor is dropped after its last use, to free it."""
    last_use = {each: node for node in nodes for each in node.operands if isinstance(each, Tensor)}
    for node in nodes:
        operands = [known[each] if isinstance(each, Tensor) else each for each in node.operands]
        known[node.result] = _OPERATORS[node.operator](*operands, **node.attributes)
        for each in node.operands:
            if isinstance(each, Tensor) and last_use[each] is node:
                known.pop(each, None)
