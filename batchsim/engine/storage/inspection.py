"""Looking at single lanes from Python: their values, a task's own functions, and frames."""

import copy
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any, overload

import numpy as np

from batchsim.engine.names import GROUPS
from batchsim.engine.rules import function_of
from batchsim.engine.sealing import read_only_values, refuse_if_sealed, sealed
from batchsim.engine.storage import layout as at
from batchsim.engine.task import Task
from batchsim.support.checks import suggestion, unmasked

Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Lane:
    """A copy of what one lane holds. Its `state` and `params` are read-only."""

    index: int
    state: Any
    params: Any
    observation: Any
    elapsed: int
    """Steps since the episode began."""
    terminated: bool
    truncated: bool
    seed: int

    @classmethod
    def of(
        cls,
        groups: Iterable[SimpleNamespace],
        arrays: Values,
        index: int,
        observation: Any,
        seed: int,
    ) -> "Lane":
        state, params = map(sealed, groups)
        elapsed, ended = (int(arrays[key][index]) for key in ("lane.elapsed", "lane.ended"))
        flags = (bool(ended & at.TERMINATED_BIT), bool(ended & at.TRUNCATED_BIT))
        return cls(index, state, params, observation, elapsed, *flags, seed)


def public_fields(task: Task, values: Values, lane: int) -> tuple[SimpleNamespace, SimpleNamespace]:
    """Copies of one lane's (state, params)."""
    names = (
        [name for name in vars(group) if name[0] != "_"] for group in (task.state, task.params)
    )
    state, params = (_row_of(values, each, lane) for each in names)
    return state, params


def lane_indices(name: str, given: Any, num_envs: int) -> np.ndarray:
    """Lane numbers, from one number, several, or a mask."""
    unmasked(name, given)
    lanes = np.atleast_1d(given)
    if lanes.dtype == np.bool_ and lanes.shape == (num_envs,) and np.ndim(given):
        return np.flatnonzero(lanes)
    if lanes.ndim != 1 or (lanes.size and lanes.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be lane numbers or a mask of {num_envs}, not {given!r:.60}")
    if (outside := lanes[(lanes < 0) | (lanes >= num_envs)]).size:
        raise ValueError(f"{name}: there is no lane {outside[0]}, only 0 to {num_envs - 1}")
    return lanes.astype(np.intp)


def _row_of(values: Values, names: Any, lane: int) -> SimpleNamespace:
    def row(column: np.ndarray) -> Any:
        value = column[lane]
        return value if column.dtype == object else value.copy() if value.ndim else value.item()

    return SimpleNamespace(**{name: row(values[name]) for name in names})


def lane_function(task: Task, name: str) -> FunctionType | None:
    """The task's function `name`, if `env.call` may run it: not a hook of Task, reset or step."""
    if name.startswith("_") or name in ("reset", "step") or callable(getattr(Task, name, None)):
        return None
    return function_of(task, name)


def call_on_lanes(
    task: Task, name: str, values: Values, lanes: Sequence[int], args: Any, kwargs: Any
) -> tuple[tuple[Any, ...], dict[str, dict[int, Any]]]:
    """(the results of the task's function `name`; what it set, as {field: {lane: value}})."""
    function: Any = lane_function(task, name)
    results, tables = [], SimpleNamespace(**read_only_values(task.tables))
    changes: dict[str, dict[int, Any]] = {}
    allowed: set[str] = set()  # Attributes that it may set. Finding out is too slow for each lane.
    for lane in lanes:
        view = _view(task, values, lane, tables)
        results.append(_call(function, view, args, kwargs))
        if _identities(view.tables) != _identities(tables):
            raise TypeError(f"{task.name}.{name} sets one of Tables, which are fixed by make")
        for field, value in _assigned(task, view, values, lane) if name != "render" else ():
            changes.setdefault(field, {})[lane] = value
        for attribute, value in vars(view).items():
            is_assigned = attribute not in vars(task) or value is not vars(task)[attribute]
            if is_assigned and attribute not in GROUPS:
                if not (attribute in allowed or _mirrors_field(view, attribute)):
                    refuse_if_sealed(task, attribute)
                    allowed.add(attribute)
                vars(task)[attribute] = value
    return tuple(results), changes


def _mirrors_field(view: Any, name: str) -> bool:
    """Whether the function has set both `self.gain` and `params.gain`."""
    fields = vars(view.state) | vars(view.params)
    return name in fields and np.array_equal(fields[name], vars(view)[name])


def _assigned(task: Task, view: Any, values: Values, lane: int) -> Iterator[tuple[str, Any]]:
    for group in ("state", "params"):
        known = vars(getattr(task, group))
        for field, value in vars(getattr(view, group)).items():
            if field not in known:
                raise AttributeError(f"{group} has no field {field!r}. {suggestion(field, known)}")
            is_number = values[field].dtype != object and np.asarray(value).dtype.kind in "biuf"
            if not (is_number and np.array_equal(value, values[field][lane], equal_nan=True)):
                yield field, value


def _view(task: Task, values: Values, lane: int, tables: Any) -> Any:
    """The task as one lane has it: with copies of that lane's `state` and `params`."""
    view: Any = object.__new__(type(task))
    state, params = (_row_of(values, vars(group), lane) for group in (task.state, task.params))
    vars(view).update(vars(task), state=state, params=params, tables=copy.copy(tables))
    return view


def leading_arguments(function: FunctionType) -> list[str]:
    """Those of `self`, `state`, `params` and `tables` that `function` starts with."""
    names = inspect.signature(function).parameters
    return list(itertools.takewhile(("self", *GROUPS).__contains__, names))


def _call(function: FunctionType, view: Any, args: Any, kwargs: Any) -> Any:
    leading = (view if n == "self" else getattr(view, n) for n in leading_arguments(function))
    return function(*leading, *args, **kwargs)


def _identities(group: Any) -> dict[str, int]:
    return {name: id(value) for name, value in vars(group).items()}


def frames_of(task: Task, values: Values, lanes: np.ndarray) -> "Frames":
    render = lane_function(task, "render")
    if render is None:
        raise TypeError(f"{task.name} has no function render(state, params, tables)")
    kept = {name: array[lanes] for name, array in values.items()}

    def draw(place: int) -> np.ndarray:
        frame = np.asarray(_call(render, _view(task, kept, place, task.tables), (), {}))
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
            raise ValueError(
                f"{task.name}.render must return uint8 of shape (height, width, 3), "
                f"not {frame.dtype} of shape {frame.shape}"
            )
        return frame

    return Frames(len(lanes), draw)


class Frames(Sequence[np.ndarray]):
    """RGB frames of some lanes as they stood, each drawn when it is first asked for."""

    def __init__(self, count: int, draw: Callable[[int], np.ndarray]) -> None:
        self._count, self._draw = count, draw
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
            self._drawn[chosen] = self._draw(chosen)
        return self._drawn[chosen]
