"""A policy's network as a PyTorch module. Importing this module imports PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from batchsim.learn.nn.graph import PREFIX, GraphNode, Tensor
from batchsim.learn.policy.network import PolicyNetwork
from batchsim.learn.policy.player import check_first, check_shape

_MASK, _STATE = "mask", "state"
# The ONNX operators that the layers' exports use.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "ArgMax": lambda values, axis, keepdims: values.argmax(axis, bool(keepdims)),
    "Cast": lambda values, to: values.to(getattr(torch, np.dtype(to).name)),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": lambda values, kernel, biases, strides, pads: functional.conv2d(
        functional.pad(values, (pads[1], pads[3], pads[0], pads[2])), kernel, biases, strides
    ),
    "Div": torch.div,
    "Equal": torch.eq,
    "Gather": lambda values, index, axis: values[(slice(None),) * axis + (index,)],
    "Identity": lambda values: values,
    "MatMul": torch.matmul,
    "Max": torch.clamp_min,
    "Min": torch.clamp_max,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "ReduceMax": lambda values, axes: values.amax(axes, keepdim=True),
    "ReduceSum": lambda values, axes: values.sum(axes, keepdim=True),
    "Relu": torch.relu,
    "Reshape": torch.reshape,
    "Round": torch.round,
    "Softmax": lambda values, axis: values.softmax(axis),
    "Sub": torch.sub,
    "Transpose": lambda values, perm: values.permute(perm),
    "Where": torch.where,
}


class TorchPolicy(torch.nn.Module):
    """The layers' weights and biases are its parameters, frozen until `requires_grad_()`."""

    def __init__(self, network: PolicyNetwork, probabilities: bool) -> None:
        super().__init__()
        self._network = network.frozen()  # Only its shapes are used.
        self._parts = [f"part{index}" for index in range(len(network.spaces.observation.parts))]
        graphs = [network.to_graph(self._parts, m, _STATE, probabilities) for m in (None, _MASK)]
        graph = graphs[0]
        self._plain, self._masked = ((each.nodes, each.outputs) for each in graphs)
        self._constants = {tensor: tensor.removeprefix(PREFIX) for tensor in graph.constants}
        for tensor, name in self._constants.items():
            values = torch.from_numpy(graph.constants[tensor])
            if tensor in graph.parameters:
                self.register_parameter(name, torch.nn.Parameter(values, requires_grad=False))
            else:
                self.register_buffer(name, values)

    def forward(self, observations: Any, action_mask: Any = None) -> Any:
        """Greedy actions for raw observations with any leading axes, nested as their spaces are.

        A module that gives probabilities returns (actions, probabilities).
        """
        actions, *rest = self._act(observations, action_mask)
        return (actions, *rest) if rest else actions

    def _act(
        self, observations: Any, action_mask: Any, state: Any = None, first: Any = None
    ) -> Any:
        network, spec = self._network, self._network.spaces.observation
        parts = [self._tensor(part) for part in spec.unpack(observations)]
        leading = spec.leading_shape(spec.pack(parts))
        network.check_mask(action_mask)
        if action_mask is not None:
            action_mask, shape = self._tensor(action_mask), (*leading, network.mask_size())
            check_shape("action_mask", action_mask.shape, shape)
            action_mask = action_mask.reshape(-1, shape[-1]) != 0
        known = {tensor: getattr(self, name) for tensor, name in self._constants.items()}
        known |= {_MASK: action_mask, **dict(zip(self._parts, parts, strict=True))}
        if network.state_size:
            known[_STATE] = self._state((*leading, network.state_size), state, first)
        nodes, outputs = self._plain if action_mask is None else self._masked
        _run(nodes, known)
        parts = [known[each].reshape((*leading, *known[each].shape[1:])) for each in outputs]
        count = len(network.spaces.action.parts)
        return network.spaces.action.nesting.pack(parts[:count]), *parts[count:]

    def _state(self, shape: tuple[int, ...], state: Any, first: Any) -> torch.Tensor:
        state = self.mean.new_zeros(shape) if state is None else self._tensor(state)
        check_shape("state", state.shape, shape)
        if first is not None:
            first = self._tensor(first) != 0
            check_first(first.shape, shape[:-1])
            state = state.masked_fill(first[(..., *[None] * (len(shape) - first.ndim))], 0.0)
        return state.to(self.mean.dtype).reshape(-1, shape[-1])

    def _tensor(self, values: Any) -> torch.Tensor:
        return values if torch.is_tensor(values) else torch.tensor(values, device=self.mean.device)


class RecurrentTorchPolicy(TorchPolicy):
    def forward(  # type: ignore[override]
        self, observations: Any, state: Any = None, first: Any = None, action_mask: Any = None
    ) -> Any:
        """As `Policy.predict`: (actions, state), and then any probabilities."""
        return self._act(observations, action_mask, state, first)


def _run(nodes: list[GraphNode], known: dict[Tensor, torch.Tensor]) -> None:
    """Add the nodes' results to `known`. A tensor is dropped after its last use, to free it."""
    last_use = {each: node for node in nodes for each in node.operands if isinstance(each, Tensor)}
    for node in nodes:
        operands = [known[each] if isinstance(each, Tensor) else each for each in node.operands]
        known[node.result] = _OPERATORS[node.operator](*operands, **node.attributes)
        for each in node.operands:
            if isinstance(each, Tensor) and last_use[each] is node:
                known.pop(each, None)
