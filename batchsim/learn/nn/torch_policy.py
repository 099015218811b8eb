"""A policy as a PyTorch module. Only `Policy.to_torch` imports this."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from batchsim.learn.nn.export import compute, constants_of
from batchsim.learn.nn.policy import Policy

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
    "Sub": torch.sub,
    "Where": torch.where,
}


class TorchPolicy(torch.nn.Module):
    """The layers' weights and biases are its parameters, frozen until `requires_grad_()`."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy = policy.frozen()  # For its shapes.
        constants = constants_of(policy)
        self._names = list(constants)
        for name, array in constants.items():
            tensor = torch.from_numpy(array)
            if name.startswith(("weights", "biases")):
                self.register_parameter(name, torch.nn.Parameter(tensor, requires_grad=False))
            else:
                self.register_buffer(name, tensor)

    def forward(self, observations: Any, action_mask: Any = None) -> torch.Tensor:
        """Greedy actions for raw observations (a dict, for a Dict) with any leading axes."""
        policy, spec = self._policy, self._policy.spaces.observation
        parts = [self._tensor(part) for part in spec.unpack(observations)]
        leading = spec.leading_shape(spec.pack(parts))
        if action_mask is not None:
            action_mask, shape = self._tensor(action_mask), (*leading, policy.mask_size())
            if action_mask.shape != shape:
                found = tuple(action_mask.shape)
                raise ValueError(f"action_mask must have shape {shape}, not {found}")
            action_mask = action_mask.reshape(-1, shape[-1]) != 0
        known = {name: getattr(self, name) for name in self._names}
        actions = compute(_apply, policy, known, parts, action_mask)
        return actions.reshape((*leading, *policy.spaces.low.shape))

    def _tensor(self, values: Any) -> torch.Tensor:
        return values if torch.is_tensor(values) else torch.tensor(values, device=self.mean.device)


def _apply(name: str, *operands: Any, **attributes: Any) -> torch.Tensor:
    return _OPERATORS[name](*operands, **attributes)
