"""What the built-in policy needs to know of an env's spaces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batchsim.engine.storage.observations import ObservationSpec
from batchsim.support.actions import ActionForm, ActionSpec
from batchsim.support.machine import check_memory
from batchsim.support.spaces import is_bounded_by

_MAX_OUTPUTS = 65_536
_MOST_BOX_CHOICES = 32  # An entry of an integer Box with more values is a rounded Gaussian.
_EXACT = 2**24  # float32 holds every integer up to this.


@dataclass(frozen=True, eq=False)
class Spaces:
    """`low` and `high` have the shape and dtype of one flat action."""

    observation: ObservationSpec
    action: ActionForm
    low: np.ndarray
    high: np.ndarray
    rounded: np.ndarray
    """For each entry of an action, whether it is an integer that is drawn as a real number."""

    def __post_init__(self) -> None:
        low, high, action = self.low, self.high, self.action
        kinds = {(each.dtype, each.shape) for each in (low, high, action)}
        if low.dtype.kind not in "biuf" or len(kinds) > 1:
            raise ValueError("the bounds of an action must be numbers of one shape and type")
        if not (low.size and ((low <= high) & (low < np.inf) & (high > -np.inf)).all()):
            raise ValueError("the action space is empty")
        if (self.rounded.dtype, self.rounded.shape) != (bool, (low.size,)):
            raise ValueError("each entry of an action must be rounded or not")
        if not _counts(low, high)[self._is_choice].sum() <= _MAX_OUTPUTS:
            raise ValueError(f"an action may have at most {_MAX_OUTPUTS:,} discrete choices")
        check_memory(64 * self.observation.flat_size, "a network's inputs for these observations")
        counts, starts = self.categories
        if max(-starts.min(), (starts + counts).max()) > _EXACT:
            raise ValueError(f"a Discrete observation's values must lie within ±{_EXACT:,}")

    @classmethod
    def of(cls, env: Any) -> "Spaces":
        seen, action = ObservationSpec.of_env(env), ActionSpec(env.single_action_space)
        is_wide = _counts(action.low, action.high) > _MOST_BOX_CHOICES
        rounded = action.is_box & action.is_whole & is_wide
        return cls(seen, ActionForm(action.parts), action.low, action.high, rounded)

    @cached_property
    def discrete(self) -> bool:
        """Whether every entry of an action is a choice, with a logit for each value."""
        return bool(self._is_choice.all())

    @property
    def _is_choice(self) -> np.ndarray:
        return self.action.is_whole & ~self.rounded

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

    def choices(self) -> np.ndarray:
        """How many values each entry of an action has; 0 where it is drawn from a Gaussian."""
        return np.where(self._is_choice, _counts(self.low, self.high), 0).astype(np.int64)

    def box(self) -> np.ndarray:
        """(4, parts): centre, radius, low and high. An action is centre + radius * draw.

        A dimension without two useful bounds is centred near 0, with radius 1.
        """
        low, high = self.low.ravel().astype(float), self.high.ravel().astype(float)
        bounded = is_bounded_by(low, high, self.rounded)
        near = np.clip(0.0, low, high)
        bottom, top = np.where(bounded, low, near - 1), np.where(bounded, high, near + 1)
        centre = np.where(self._is_choice, low, (bottom + top) / 2)
        return np.array([centre, np.where(self._is_choice, 1, (top - bottom) / 2), low, high])

    def matches(self, other: "Spaces") -> bool:
        """Dtypes may differ, since the network takes every number as float32."""
        own, others = ([p._replace(dtype="") for p in s.observation.parts] for s in (self, other))
        acts, other_acts = ([p[:2] for p in s.action.parts] for s in (self, other))
        return (
            (own, acts) == (others, other_acts)
            and np.array_equal(self.action.is_whole, other.action.is_whole)
            and np.array_equal(self.low, other.low)
            and np.array_equal(self.high, other.high)
        )

    def __str__(self) -> str:
        kind = "discrete actions" if self.discrete else "actions"
        kind += f" {self.action}" if self.action.is_nested else ""
        shapes = [
            f"{p.shape} of {list(p.choices)}" if p.choices else p.shape
            for p in self.observation.parts
        ]
        seen = self.observation.pack(shapes)
        return f"observations {seen} and {kind} from {self.low} to {self.high}"


def _counts(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """For each entry, how many integers lie within its bounds. Floats, which cannot wrap."""
    with np.errstate(over="ignore"):
        return np.ravel(high).astype(float) - np.ravel(low) + 1
