"""Calling policies and reading tensors, without importing PyTorch."""

import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

REQUIRED = inspect.Parameter.empty


def as_array(value: Any) -> np.ndarray:
    """`value` as an array, also where it is a tensor with a gradient or on another device."""
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
    return np.asarray(value)


def policy_caller(policy: Any) -> Callable[..., Any]:
    """One way to call any policy: `call(observations, first, row, masks=None, agents=None)`.

    `first`, `masks` and `agents` are tables. Their `row` goes only to a policy that has the
    parameter `first`, `action_mask` or `agent`. A torch module gets tensors, and records no
    gradient.
    """
    if not callable(policy):
        raise TypeError(f"policy must be callable, not {type(policy).__name__}")
    torch = sys.modules.get("torch")
    is_module = torch is not None and isinstance(policy, torch.nn.Module)
    defaults = parameters_of(policy)
    run = _on_tensors(torch, policy) if is_module else policy
    takes_first, takes_mask = "first" in defaults, "action_mask" in defaults
    # An `agent` with another default just binds a variable: `lambda seen, agent=agent:
    # agent(seen)`.
    takes_agent = any(defaults.get("agent", 0) is each for each in (None, REQUIRED))
    if not (takes_first or takes_mask or takes_agent):
        return lambda observations, first, row, masks=None, agents=None: run(observations)

    def call(observations: Any, first: Any, row: int, masks: Any = None, agents: Any = None) -> Any:
        given = {"first": first[row].copy()} if takes_first else {}
        if takes_mask and masks is not None:
            given["action_mask"] = masks[row].copy()
        elif defaults.get("action_mask") is REQUIRED:
            raise TypeError("the policy needs an action_mask, and this env has shown none")
        if takes_agent and agents is not None:
            given["agent"] = agents[row].copy()
        return run(observations, **given)

    return call


def parameters_of(policy: Any) -> dict[str, Any]:
    """Each parameter's default, or REQUIRED. Those of a torch module are its `forward`'s."""
    torch = sys.modules.get("torch")
    function = policy.forward if torch and isinstance(policy, torch.nn.Module) else policy
    if type(function) is FunctionType and not vars(function):  # Ten times as quick as a signature.
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = function.__defaults__ or ()
        given = dict(zip(names[code.co_argcount - len(defaults) :], defaults, strict=False))
        return dict.fromkeys(names, REQUIRED) | given | (function.__kwdefaults__ or {})
    try:
        return {name: each.default for name, each in inspect.signature(function).parameters.items()}
    except ValueError:  # Some built-in functions have no signature.
        return {}


def _on_tensors(torch: Any, module: Any) -> Callable[..., Any]:
    like = next(module.parameters(), torch.empty(0))

    def tensor(array: Any) -> Any:
        if isinstance(array, dict):
            return {key: tensor(each) for key, each in array.items()}
        dtype = like.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=like.device)

    def run(observations: Any, **given: np.ndarray) -> Any:
        with torch.no_grad():
            return module(tensor(observations), **tensor(given))

    return run
