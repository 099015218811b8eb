"""What the built-in policy needs to know of an env's spaces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from batchsim.engine.storage.observations import ObservationSpec
from batchsim.support.machine import check_memory

_MAX_OUTPUTS = 65_536
_EXACT = 2**24  # float32 holds every integer up to this.


@dataclass(frozen=True, eq=False)
class Spaces:
    """`low` and `high` have one action's shape and dtype. Integers make it discrete."""

    observation: ObservationSpec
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
        check_memory(64 * self.observation.flat_size, "a network's inputs for these observations")
        counts, starts = self.categories
        if max(-starts.min(), (starts + counts).max()) > _EXACT:
            raise ValueError(f"a Discrete observation's values must lie within ±{_EXACT:,}")

    @classmethod
    def of(cls, env: Any) -> "Spaces":
        seen = ObservationSpec.of_env(env)
        action = env.single_action_space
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
        return cls(seen, np.array(low, action.dtype), np.array(high, action.dtype))

    @cached_property
    def discrete(self) -> bool:
        return self.low.dtype.kind != "f"

    @cached_property
    def numbers(self) -> int:
        """The entries of an observation, over all its parts."""
        return sum(part.size for part in self.observation.parts)

    @cached_property
    def categories(self) -> np.ndarray:
        """(2, numbers): how many values each number can take (0 for a quantity), and the first."""
        parts = self.observation.parts
        tables = [[p.choices, p.starts] if p.choices else np.zeros((2, p.size)) for p in parts]
        return np.hstack(tables).astype(np.int64)

    def allowed(self) -> np.ndarray:
        """float32 (2, numbers): the lowest and the highest that the network can take."""
        counts, starts = self.categories
        finite = np.finfo(np.float32).max * np.array([[-1], [1]])
        return np.where(counts, [starts, starts + counts - 1], finite).astype(np.float32)

    def to_numbers(self, observations: Any, rows: int) -> np.ndarray:
        """Observations with any leading axes as float32 (rows, numbers). It may be a view."""
        pairs = zip(self.observation.unpack(observations), self.observation.parts, strict=True)
        tables = [array.reshape(rows, part.size) for array, part in pairs]
        if len(tables) == 1:
            return np.ascontiguousarray(tables[0], np.float32)
        return np.concatenate(tables, axis=1, dtype=np.float32)

    def choices(self) -> np.ndarray:
        """How many values each part of an action has; zeros for a Box."""
        if not self.discrete:
            return np.zeros(self.low.size, np.int64)
        return self.high.ravel().astype(np.int64) - self.low.ravel().astype(np.int64) + 1

    def box(self) -> np.ndarray:
        """(4, parts): centre, radius, low and high. An action is centre + radius * draw.

        A dimension without two useful bounds is centred near 0, with radius 1.
        """
        low, high = self.low.ravel().astype(float), self.high.ravel().astype(float)
        if self.discrete:
            return np.array([low, np.ones_like(low), low, high])
        bounded = np.maximum(-low, high) < 1e30  # Some envs write the largest float for "none".
        near = np.clip(0.0, low, high)
        bottom, top = np.where(bounded, low, near - 1), np.where(bounded, high, near + 1)
        return np.array([(bottom + top) / 2, (top - bottom) / 2, low, high])

    def matches(self, other: "Spaces") -> bool:
        """Dtypes may differ, since the network takes every number as float32."""
        own, others = ([p._replace(dtype="") for p in s.observation.parts] for s in (self, other))
        return (
            (own, self.discrete) == (others, other.discrete)
            and np.array_equal(self.low, other.low)
            and np.array_equal(self.high, other.high)
        )

    def __str__(self) -> str:
        kind = "discrete actions" if self.discrete else "actions"
        shapes = [
            f"{p.shape} of {list(p.choices)}" if p.choices else p.shape
            for p in self.observation.parts
        ]
        seen = self.observation.pack(shapes)
        return f"observations {seen} and {kind} from {self.low} to {self.high}"
