"""Calling policies and reading tensors, without importing PyTorch."""

import inspect
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.support.nesting import mapped

REQUIRED = inspect.Parameter.empty
_MASK_NAMES = ("action_mask", "action_masks")  # The second is sb3-contrib's.
# Names that read as if they would be given the same.
_NEAR_MISSES = {
    "action_mask": re.compile(r"ma(sk|ks)|legal|avail(able)?_actions|valid_actions", re.IGNORECASE),
    "first": re.compile(r"^(firsts|frist|is_first|episode_starts?)$"),
    "agent": re.compile(r"^(agents|agent_ids?|agent_index|(current_)?player)$"),
}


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
    takes_first = "first" in defaults
    mask_name = next((name for name in _MASK_NAMES if name in defaults), "")
    takes_agent = _awaits_a_value(defaults.get("agent", 0))
    missed = _near_misses(defaults)
    if not (takes_first or mask_name or takes_agent or missed):
        return lambda observations, first, row, masks=None, agents=None: run(observations)

    def call(observations: Any, first: Any, row: int, masks: Any = None, agents: Any = None) -> Any:
        for meant, name in missed.items():
            if {"first": first, "action_mask": masks, "agent": agents}[meant] is not None:
                raise TypeError(
                    f"the policy's parameter {name} would be given nothing. To get the env's "
                    f"{meant}, name it so; or else pass a function without it"
                )
        given = {"first": first[row].copy()} if takes_first else {}
        if mask_name and masks is not None:
            given[mask_name] = masks[row].copy()
        elif defaults.get(mask_name) is REQUIRED:
            raise TypeError("the policy needs an action_mask, and this env has shown none")
        if takes_agent and agents is not None:
            given["agent"] = agents[row].copy()
        return run(observations, **given)

    return call


def wants_masks(policy: Any) -> bool:
    """Whether it has a parameter for them, or one that seems to be."""
    defaults = parameters_of(policy)
    return any(name in defaults for name in _MASK_NAMES) or "action_mask" in _near_misses(defaults)


def _awaits_a_value(default: Any) -> bool:
    """Any other default just binds a variable: `lambda seen, agent=agent: agent(seen)`."""
    return default is None or default is REQUIRED


def _near_misses(defaults: dict[str, Any]) -> dict[str, str]:
    """For each keyword that the policy lacks, any parameter that was probably meant for it."""
    taken = {"action_mask" if name in _MASK_NAMES else name for name in defaults}
    return {
        meant: name
        for name in list(defaults)[1:]
        for meant, pattern in _NEAR_MISSES.items()
        if meant not in taken and _awaits_a_value(defaults[name]) and pattern.search(name)
    }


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
        dtype = like.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=like.device)

    def run(observations: Any, **given: np.ndarray) -> Any:
        with torch.no_grad():
            return module(mapped(tensor, observations), **mapped(tensor, given))

    return run
