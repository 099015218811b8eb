"""Generalised advantage estimation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.jit.compiler import kernel
from batchsim.support import checks
from batchsim.support.tensors import as_array


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    gamma: float = 0.99,
    lam: float = 0.95,
    valid: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Advantages and returns, as float64, from arrays of one shape: (T, B), or (T,).

    `next_values` are those of each row's true successor. A truncated episode is bootstrapped from
    it and a terminated one is not. Rows that are not `valid` give 0, and affect no other row.
    """
    gamma, lam = checks.real("gamma", gamma, 0, 1), checks.real("lam", lam, 0, 1)
    shape = as_array(rewards).shape
    if len(shape) not in (1, 2):
        raise ValueError(f"rewards must have shape (steps, lanes), not {shape}")
    advantages, returns = np.empty(shape), np.empty(shape)
    table = (shape[0], shape[1] if len(shape) == 2 else 1)

    def checked(name: str, given: Any, dtype: type) -> np.ndarray:
        array = as_array(given)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{name} must hold numbers, not {array.dtype}")
        if array.shape not in (shape, (*shape, 1)):
            raise ValueError(f"{name} must have the rewards' shape {shape}, not {array.shape}")
        return np.ascontiguousarray(array, dtype).reshape(table)

    estimate(
        checked("rewards", rewards, np.float64),
        checked("values", values, np.float64),
        checked("next_values", next_values, np.float64),
        checked("terminated", terminated, np.bool_),
        checked("truncated", truncated, np.bool_),
        np.ones(table, np.bool_) if valid is None else checked("valid", valid, np.bool_),
        gamma,
        lam,
        advantages.reshape(table),
        returns.reshape(table),
    )
    return advantages, returns


@kernel(_nrt=False)
def estimate(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    valid: np.ndarray,
    gamma: float,
    lam: float,
    advantages: np.ndarray,
    returns: np.ndarray,
) -> None:
    """`gae` on (T, B) arrays that are known to be right."""
    steps, lanes = rewards.shape
    for step in range(steps - 1, -1, -1):
        for lane in range(lanes):
            advantage = rewards[step, lane] - values[step, lane]
            if not terminated[step, lane]:
                advantage += gamma * next_values[step, lane]
                if step + 1 < steps and not truncated[step, lane]:
                    advantage += gamma * lam * advantages[step + 1, lane]
            advantages[step, lane] = advantage if valid[step, lane] else 0.0
            returns[step, lane] = advantage + values[step, lane] if valid[step, lane] else 0.0
