"""What is asked of any env's results, and the wording of a failure."""

from abc import ABC, abstractmethod
from typing import NoReturn

import numpy as np

from batchsim.checking.playing import Values, mask_parts
from batchsim.compiler.errors import Line
from batchsim.engine.env import BatchEnv

# Tolerances, relative to a value's largest size in any lane, or to 1 if that is more.
ROUNDING = {"float64": 1e-5, "float32": 1e-3}


class Check(ABC):
    """Plays `env` beside others like it. A subclass knows which line a value comes from."""

    def __init__(self, env: BatchEnv, seed: int) -> None:
        self._env, self._seed, self._step = env, seed, 0
        self._actions: np.ndarray | None = None  # Those of the current step; None for the reset.

    @abstractmethod
    def run(self, steps: int) -> None: ...

    @abstractmethod
    def remarks(self) -> list[str]:
        """On what is legal, but slow or surprising."""

    @abstractmethod
    def _line(self, values: Values, name: str, place: tuple[int, ...]) -> Line:
        """The line to blame for one of the `values`."""

    def _line_of_arithmetic(self, lane: int) -> Line | None:
        return None

    def _check_numbers(self, values: Values) -> None:
        spec = self._env.observation_spec
        for name in (*(part.label for part in spec.parts), "reward"):
            if name in values and (place := _first(~np.isfinite(values[name]))):
                line = self._line_of_arithmetic(place[0])
                cause = f"{_label(name, place)} is {values[name][place]}"
                self._fail(place[0], cause, line or self._line(values, name, place))
        for part, bounds in zip(spec.parts, spec.bounds(), strict=True):
            seen = values[part.label]
            low, high = (np.broadcast_to(edge, seen.shape) for edge in bounds)
            if place := _first((seen < low) | (seen > high)):
                cause = (
                    f"{_label(part.label, place)} is {seen[place]!s}, but observation_space allows "
                    f"{low[place]!s} to {high[place]!s}: clip the value, or widen the space"
                )
                self._fail(place[0], cause, self._line(values, part.label, place))

    def _check_masks(self, masks: np.ndarray) -> None:
        for _, legal in mask_parts(self._env, masks):
            stuck = ~legal.any(axis=-1).reshape(len(legal), -1).all(axis=1) & ~self._env.ended
            if place := _first(stuck):
                cause = "action_mask allows no action, but the episode has not ended"
                self._fail(place[0], cause, self._line({}, "info.action_mask", place))

    def _compare(
        self, values: Values, others: Values, words: str, advice: str, rounding: float = 0.0
    ) -> None:
        for name, other in others.items():
            own = values[name]
            differs = (own != other) & ~(np.isnan(own) & np.isnan(other))
            if rounding and own.dtype.kind == "f":
                size = np.abs(own).max(0, where=np.isfinite(own), initial=1)
                differs &= ~(np.abs(own - other) <= max(rounding, np.finfo(own.dtype).eps) * size)
            if place := _first(differs):
                cause = words.format(_label(name, place), str(own[place]), str(other[place]))
                self._fail(place[0], f"{cause}. {advice}", self._line(values, name, place))

    def _fail(self, lane: int, cause: str, line: Line) -> NoReturn:
        when = f"at step {self._step}" if self._step else "after reset"
        raise ValueError(f"lane {lane} of {self._env.task.name}, {when}: {cause} ({line})")


def _first(wrong: np.ndarray) -> tuple[int, ...]:
    return tuple(np.argwhere(wrong)[0].tolist()) if wrong.any() else ()


def _label(name: str, place: tuple[int, ...]) -> str:
    return f"{name}{list(place[1:]) or ''}"
