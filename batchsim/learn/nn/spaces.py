"""What the built-in policy needs to know of an env's spaces."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

_MAX_OUTPUTS = 65_536


@dataclass(frozen=True, eq=False)
class Spaces:
    """`low` and `high` have one action's shape and dtype. Integers make it discrete."""

    observation_shape: tuple[int, ...]
    low: np.ndarray
    high: np.ndarray

    def __post_init__(self) -> None:
        low, high = self.low, self.high
        if low.dtype.kind not in "iuf" or (low.dtype, low.shape) != (high.dtype, high.shape):
            raise ValueError("the bounds of an action must be numbers of one shape and type")
        if not (low.size and ((low <= high) & (low < np.inf) & (high > -np.inf)).all()):
            raise ValueError("the action space is empty")
        if self.discrete and (high.astype(float) - low + 1).sum() > _MAX_OUTPUTS:
            raise ValueError(f"an action may have at most {_MAX_OUTPUTS:,} discrete choices")

    @classmethod
    def of(cls, env: Any) -> "Spaces":
        seen, action = env.single_observation_space, env.single_action_space
        if not isinstance(seen, spaces.Box | spaces.MultiBinary):
            raise TypeError(
                f"the built-in policy needs Box observations, not {seen}: "
                "wrap the env in Gymnasium's FlattenObservation"
            )
        low: Any
        high: Any
        if isinstance(action, spaces.Box):
            low, high = action.low, action.high
        elif isinstance(action, spaces.Discrete):
            low, high = action.start, np.add(action.start, action.n) - 1
        elif isinstance(action, spaces.MultiDiscrete):
            low, high = action.start, np.add(action.start, action.nvec) - 1
        elif isinstance(action, spaces.MultiBinary):
            low, high = np.zeros(action.shape), np.ones(action.shape)
        else:
            raise TypeError(f"actions must be Discrete, MultiDiscrete or a Box, not {action}")
        return cls(seen.shape, np.array(low, action.dtype), np.array(high, action.dtype))

    @property
    def discrete(self) -> bool:
        return self.low.dtype.kind != "f"

    @property
    def features(self) -> int:
        return math.prod(self.observation_shape)

    @property
    def outputs(self) -> int:
        return int(self.choices().sum()) or self.low.size

    @property
    def spreads(self) -> int:
        """How many learnt spreads come before the network's weights."""
        return 0 if self.discrete else self.low.size

    def choices(self) -> np.ndarray:
        """`Actor.choices`."""
        if not self.discrete:
            return np.zeros(self.low.size, np.int64)
        return self.high.ravel().astype(np.int64) - self.low.ravel().astype(np.int64) + 1

    def box(self) -> np.ndarray:
        """`Actor.box`. A dimension without two useful bounds is centred near 0, with radius 1."""
        low, high = self.low.ravel().astype(float), self.high.ravel().astype(float)
        if self.discrete:
            return np.array([low, np.ones_like(low), low, high])
        bounded = np.maximum(-low, high) < 1e30  # Some envs write the largest float for "none".
        near = np.clip(0.0, low, high)
        bottom, top = np.where(bounded, low, near - 1), np.where(bounded, high, near + 1)
        return np.array([(bottom + top) / 2, (top - bottom) / 2, low, high])

    def matches(self, other: "Spaces") -> bool:
        return (
            (self.observation_shape, self.discrete) == (other.observation_shape, other.discrete)
            and np.array_equal(self.low, other.low)
            and np.array_equal(self.high, other.high)
        )

    def __str__(self) -> str:
        kind = "discrete actions" if self.discrete else "actions"
        return f"observations {self.observation_shape} and {kind} from {self.low} to {self.high}"
