"""Meeting PyTorch without importing it."""

import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np


def as_array(value: Any) -> np.ndarray:
    """`value` as an array, also where it is a tensor with a gradient or on another device."""
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
    return np.asarray(value)


def policy_caller(policy: Any) -> Callable[[np.ndarray, np.ndarray, int], Any]:
    """One way to call any policy: with observations, a table of `first` flags, and its row.

    A torch module gets tensors, and records no gradient. Only a policy with a parameter named
    `first` is given the flags.
    """
    if not callable(policy):
        raise TypeError(f"policy must be callable, not {type(policy).__name__}")
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(policy, torch.nn.Module):
        if _takes_first(policy):
            return lambda observations, first, row: policy(observations, first=first[row].copy())
        return lambda observations, first, row: policy(observations)

    takes_first = _takes_first(policy.forward)
    like = next(policy.parameters(), torch.empty(0))

    def call(observations: np.ndarray, first: np.ndarray, row: int) -> Any:
        dtype = like.dtype if observations.dtype.kind == "f" else None
        flags = {"first": torch.tensor(first[row], device=like.device)} if takes_first else {}
        with torch.no_grad():
            return policy(torch.as_tensor(observations, dtype=dtype, device=like.device), **flags)

    return call


def _takes_first(function: Any) -> bool:
    if type(function) is FunctionType and not vars(function):  # Ten times as quick as a signature.
        code = function.__code__
        return "first" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    try:
        return "first" in inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False
