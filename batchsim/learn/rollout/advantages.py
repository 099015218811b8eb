"""Generalised advantage estimation."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.staging import Bytes, Doubles, Int, Ints, Kernel, Real, loop, when, where
from batchsim.support import checks
from batchsim.support.tensors import as_array

# What lies ahead of an agent: its rewards up to its next move; that move's value and advantage;
# and 1 if those two are known.
_EARNED, _VALUE, _ADVANTAGE, _IS_KNOWN, AHEAD = range(5)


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

    For agents that act together, rewards and values are (T, B, A), and the flags may be (T, B).
    `next_values` are those of each row's next observation. A truncated episode is bootstrapped
    from it and a terminated one is not. Rows that are not `valid` give 0, and affect no other row.
    """
    shape = as_array(rewards).shape
    if len(shape) not in (1, 2, 3):
        raise ValueError(f"rewards must have shape (steps, lanes), not {shape}")
    valid = np.ones(shape, np.bool_) if valid is None else valid
    advantages, returns = np.empty(shape), np.empty(shape)
    estimate(
        *_columns(shape, np.float64, rewards=rewards, values=values, next_values=next_values),
        *_columns(shape, np.bool_, terminated=terminated, truncated=truncated, valid=valid),
        advantages.size,
        math.prod(shape[1:]),
        *_discounts(gamma, lam),
        advantages,
        returns,
    )
    return advantages, returns


def gae_by_turns(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    gamma: float,
    lam: float,
    valid: ArrayLike,
    agents: np.ndarray,
    next_agents: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`gae` along each agent's own moves. `rewards` are (T, B, A), and the rest (T, B).

    A move earns what its agent is paid until its next move, and is bootstrapped from the value of
    that one. Where a time limit or the last row cuts play short, only the agent to move has a next
    observation; for each other agent, the value of its own last move stands in.
    """
    shape, paid = agents.shape, as_array(rewards).shape
    lowest = min(agents.min(initial=0), next_agents.min(initial=0))
    highest = max(agents.max(initial=0), next_agents.max(initial=0))
    if paid[:-1] != shape or lowest < 0 or highest >= paid[-1]:
        raise ValueError(f"rewards must have shape {shape} and an axis of agents, not {paid}")
    advantages, returns = np.empty(shape), np.empty(shape)
    estimate_by_turns(
        *_columns(paid, np.float64, rewards=rewards),
        *_columns(shape, np.float64, values=values, next_values=next_values),
        *_columns(shape, np.bool_, terminated=terminated, truncated=truncated, valid=valid),
        *_columns(shape, np.int64, agents=agents, next_agents=next_agents),
        *paid,
        *_discounts(gamma, lam),
        np.zeros((shape[1], paid[-1], AHEAD)),
        advantages,
        returns,
    )
    return advantages, returns


def _discounts(gamma: float, lam: float) -> tuple[float, float]:
    return checks.real("gamma", gamma, 0, 1), checks.real("lam", lam, 0, 1)


def _columns(shape: tuple[int, ...], dtype: type, **given: Any) -> list[np.ndarray]:
    """The arrays, checked, as staged code takes them. A lane's flag holds for all its agents."""
    columns = []
    for name, each in given.items():
        checks.unmasked(name, each)
        array = as_array(each)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{name} must hold numbers, not {array.dtype}")
        if dtype is np.bool_ and len(shape) == 3 and array.shape == shape[:2]:
            array = np.repeat(array[..., None], shape[2], axis=2)
        if array.shape not in (shape, (*shape, 1)):
            raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
        column: np.ndarray = np.ascontiguousarray(array, dtype)
        columns.append(column.view(np.uint8) if dtype is np.bool_ else column)
    return columns


@Kernel
def estimate(
    rewards: Doubles,
    values: Doubles,
    next_values: Doubles,
    terminated: Bytes,
    truncated: Bytes,
    valid: Bytes,
    size: Int,
    width: Int,
    gamma: Real,
    lam: Real,
    advantages: Doubles,
    returns: Doubles,
) -> None:
    """Backwards through `size` places, of which a step takes `width`."""
    for back in loop(size):
        here = size - 1 - back
        advantages[here] = rewards[here] - values[here]
        with when(terminated[here] == 0):
            advantages[here] += gamma * next_values[here]
            with when((back >= width) & (truncated[here] == 0)):
                advantages[here] += gamma * lam * advantages[here + width]
        returns[here] = where(valid[here] != 0, advantages[here] + values[here], 0.0)
        advantages[here] = where(valid[here] != 0, advantages[here], 0.0)


@Kernel
def estimate_by_turns(
    rewards: Doubles,
    values: Doubles,
    next_values: Doubles,
    terminated: Bytes,
    truncated: Bytes,
    valid: Bytes,
    agents: Ints,
    next_agents: Ints,
    steps: Int,
    lanes: Int,
    count: Int,
    gamma: Real,
    lam: Real,
    ahead: Doubles,
    advantages: Doubles,
    returns: Doubles,
) -> None:
    """`ahead` is room for (B, A, AHEAD) numbers."""
    for back in loop(steps * lanes):
        here = steps * lanes - 1 - back
        advantages[here] = returns[here] = 0.0
        with when(valid[here] != 0):
            ends, lane = terminated[here] != 0, ahead + here % lanes * count * AHEAD
            goes_on = (back >= lanes) & (valid[where(back >= lanes, here + lanes, here)] != 0)
            for agent in loop(count):
                own = lane + agent * AHEAD
                with when(ends | (truncated[here] != 0) | ~goes_on):
                    is_next = ~ends & (agent == next_agents[here])
                    own[_EARNED] = own[_ADVANTAGE] = 0.0
                    own[_VALUE] = where(is_next, next_values[here], 0.0)
                    own[_IS_KNOWN] = where(ends | is_next, 1.0, 0.0)
                own[_EARNED] += rewards[here * count + agent]
            own, value = lane + agents[here] * AHEAD, values[here]
            next_value = where(own[_IS_KNOWN] != 0, own[_VALUE], value)
            advantage = own[_EARNED] + gamma * (next_value + lam * own[_ADVANTAGE]) - value
            own[_EARNED], own[_VALUE], own[_ADVANTAGE], own[_IS_KNOWN] = 0.0, value, advantage, 1.0
            advantages[here], returns[here] = advantage, advantage + value
