"""Looking at single lanes from Python: their values, a task's own functions, and frames."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any, overload

import numpy as np

from batchsim.engine.task import Task


@dataclass(frozen=True)
class Lane:
    """A copy of what one lane holds."""

    index: int
    state: Any
    params: Any
    observation: np.ndarray
    elapsed: int
    """Steps since the episode began."""
    terminated: bool
    truncated: bool
    seed: int


def lane_indices(name: str, given: Any, num_envs: int) -> np.ndarray:
    """Lane numbers, from one number, several, or a mask."""
    lanes = np.atleast_1d(given)
    if lanes.dtype == np.bool_ and lanes.shape == (num_envs,) and np.ndim(given):
        return np.flatnonzero(lanes)
    if lanes.ndim != 1 or (lanes.size and lanes.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be lane numbers or a mask of {num_envs}, not {given!r:.60}")
    if (outside := lanes[(lanes < 0) | (lanes >= num_envs)]).size:
        raise ValueError(f"{name}: there is no lane {outside[0]}, only 0 to {num_envs - 1}")
    return lanes.astype(np.intp)


def row_of(values: Mapping[str, np.ndarray], names: Any, lane: int) -> SimpleNamespace:
    rows = {name: values[name][lane] for name in names}
    return SimpleNamespace(**{k: v.copy() if v.ndim else v.item() for k, v in rows.items()})


def lane_function(task: Task, name: str) -> FunctionType | None:
    """The task's own function `name`, if it has one that is about a lane."""
    found = inspect.getattr_static(task, name, None)
    function = getattr(found, "__func__", found)
    if name.startswith("_") or name in ("reset", "step") or hasattr(Task, name):
        return None
    return function if isinstance(function, FunctionType) else None


def call_on_lane(
    task: Task,
    function: FunctionType,
    values: Mapping[str, np.ndarray],
    lane: int,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Call `function` with copies of the `self`, `state`, `params` and `tables` it starts with."""
    leading: list[Any] = []
    for name in inspect.signature(function).parameters:
        if name in ("state", "params"):
            leading.append(row_of(values, vars(getattr(task, name)), lane))
        elif name in ("self", "tables"):
            leading.append(task if name == "self" else task.tables)
        else:
            break
    return function(*leading, *args, **kwargs or {})


class Frames(Sequence[np.ndarray]):
    """RGB frames of some lanes as they stood, each drawn when it is first asked for."""

    def __init__(self, task: Task, values: Mapping[str, np.ndarray], lanes: np.ndarray) -> None:
        draw = lane_function(task, "render")
        if draw is None:
            raise TypeError(f"{task.name} has no function render(state, params, tables)")
        self._task, self._draw, self._count = task, draw, len(lanes)
        self._values = {name: array[lanes] for name, array in values.items()}
        self._drawn: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...

    @overload
    def __getitem__(self, index: slice) -> list[np.ndarray]: ...

    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(self._count)[index]
        if isinstance(chosen, range):
            return [self[place] for place in chosen]
        if chosen not in self._drawn:
            frame = np.asarray(call_on_lane(self._task, self._draw, self._values, chosen))
            if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
                raise ValueError(
                    f"{self._task.name}.render must return uint8 of shape (height, width, 3), "
                    f"not {frame.dtype} of shape {frame.shape}"
                )
            self._drawn[chosen] = frame
        return self._drawn[chosen]
