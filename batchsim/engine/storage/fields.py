"""Reading and writing the state and parameters of an env's lanes, by name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.engine.declarations import declared_fields, is_built_in
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.task import Task, run_check
from batchsim.support import checks
from batchsim.support.checks import as_array, real, suggestion


@dataclass(frozen=True)
class Uniform:
    """As a parameter's value: each lane draws it again, from `low` to `high`, at every reset."""

    low: float
    high: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", real("Uniform's low", self.low))
        object.__setattr__(self, "high", real("Uniform's high", self.high, self.low))
        real("Uniform's width", self.high - self.low)


class UnknownField(AttributeError, ValueError):
    """Trainers probe for attributes and expect the first; a misspelt name is the second."""


class Fields:
    """Every change is checked, by type and by the task, before it is made."""

    def __init__(self, task: Task, storage: Storage) -> None:
        self._task, self._storage = task, storage
        columns = [c for c in storage.layout.columns if c.group in ("state", "params")]
        self._keys = {column.name: column.key for column in columns}
        if len(self._keys) < len(columns):
            raise TypeError(f"{task.name} has a field of one name in both State and Params")
        self.public = [name for name in self._keys if not name.startswith("_")]
        self.lane_keys = [
            column.key
            for column in storage.layout.columns
            if column.storage in (at.PER_LANE, at.PARAM)
        ]
        """The columns that together are all that a lane is."""
        self.redrawn: dict[str, Uniform] = {}

    def key(self, name: str, alternatives: Iterable[str] = ()) -> str:
        """The column of a public field. `alternatives` are other names to suggest."""
        if name not in self.public:
            raise UnknownField(
                f"{self._task.name} has no state field or parameter {name!r}. "
                f"{suggestion(name, [*self.public, *alternatives])}"
            )
        return self._keys[name]

    def values(self) -> dict[str, np.ndarray]:
        """Read-only (B, …) views of all state fields and parameters, private ones too."""
        return {name: self._storage.read(key) for name, key in self._keys.items()}

    def set(self, changes: Mapping[str, Any]) -> None:
        arrays, redrawn = {}, dict(self.redrawn)
        for name, value in changes.items():
            key = self.key(name)
            redrawn.pop(name, None)
            if isinstance(value, Uniform):
                redrawn[name] = value
            else:
                arrays[key] = self._converted(name, key, value)
        self.replace(arrays, redrawn)

    def set_rows(self, changes: Mapping[str, Mapping[int, Any]]) -> None:
        """Change some lanes, as {field: {lane: value}}. The task's private fields may be named."""
        arrays = {}
        for name, rows in changes.items():
            key = self._keys[name]
            if name in self.redrawn and len(rows) < self._storage.num_envs:
                raise ValueError(
                    f"{name} is drawn again at each reset: set it in all lanes or none"
                )
            arrays[key] = array = self._storage.read(key).copy()
            if wrong := [
                row for row in rows.values() if np.shape(row) not in ((), array.shape[1:])
            ]:
                raise ValueError(f"{name} has shape {array.shape[1:]}, not {np.shape(wrong[0])}")
            for lane, row in rows.items():
                array[lane] = self._converted(name, key, row)
        self.replace(arrays, {k: v for k, v in self.redrawn.items() if k not in changes})

    def check(
        self, arrays: Mapping[str, np.ndarray], redrawn: Mapping[str, Uniform]
    ) -> dict[str, np.ndarray]:
        """Raises where `replace` would. Gives the values that the fields would then have."""
        storage, values = self._storage, self.values()
        for name, key in self._keys.items():
            if key in arrays:
                values[name] = np.broadcast_to(arrays[key], values[name].shape)
        run_check(self._task, "validate", values)
        for name, bounds in redrawn.items():
            column = storage.columns[self.key(name)]
            if column.storage != at.PARAM or not column.dtype.startswith("float"):
                raise TypeError(f"only a float parameter can be drawn at each reset, not {name}")
            for edge in (bounds.low, bounds.high):
                drawn = self._converted(name, column.key, edge)
                at_edge = values | {name: np.broadcast_to(drawn, values[name].shape)}
                run_check(self._task, "validate", at_edge)
        return values

    def replace(self, arrays: Mapping[str, np.ndarray], redrawn: Mapping[str, Uniform]) -> None:
        """Write columns, each given as one row or one for each lane, and say which are redrawn."""
        storage, values = self._storage, self.check(arrays, redrawn)
        # Stop redrawing first: a redrawn column may be about to shrink to one shared value.
        storage.bind("config.redraw_slots", np.zeros(0, np.int64))
        for key, array in arrays.items():
            storage.write(key, array)
        self.redrawn = {name: redrawn[name] for name in self._keys if name in redrawn}
        for name in self.redrawn:  # Each lane now needs a row of its own.
            storage.write(self._keys[name], values[name].copy())
        slots = [storage.columns[self._keys[name]].slot for name in self.redrawn]
        edges = [(bounds.low, bounds.high) for bounds in self.redrawn.values()]
        storage.bind("config.redraw_bounds", np.array(edges, np.float64).reshape(-1, 2))
        storage.bind("config.redraw_slots", np.array(slots, np.int64))

    def forget_kept(self, lanes: np.ndarray) -> None:
        for name in self._keys.keys() & self._task.kept:
            self._storage.arrays[self._keys[name]][lanes] = getattr(self._task.state, name)

    def _converted(self, name: str, key: str, value: Any) -> np.ndarray:
        lanes, row = self._storage.num_envs, self._storage.row_shapes[key]
        given = as_array(name, value)
        if given.dtype.kind not in "biuf":
            raise TypeError(f"{name} must be given as numbers, not {value!r:.60}")
        if given.shape == (lanes,) and row not in ((), given.shape):
            given = given.reshape(lanes, *[1] * len(row))
        elif given.shape not in ((), row, (lanes, *row)):
            raise ValueError(
                f"{name} takes one value of shape {row}, or one for each lane, {(lanes, *row)}; "
                f"not {given.shape}"
            )
        with np.errstate(all="ignore"):
            array = given.astype(self._storage.columns[key].dtype)
        if array.dtype.kind != "f":
            good = checks.kept_by_cast(array, given)
        else:  # A field that is declared infinite, as a limit that never binds, may be so again.
            holder = self._task.Params if key.startswith("params") else self._task.State
            may_be_infinite = np.isinf(declared_fields(holder)[name]).any()
            good = np.isfinite(array) | np.isinf(given) & may_be_infinite
        if not good.all():
            place = np.argwhere(~np.atleast_1d(good))[0]
            lane = f"lane {place[0]}: " if given.ndim > len(row) else ""
            bad = np.atleast_1d(given)[tuple(place)]
            is_fraction = array.dtype.kind in "iu" and np.isfinite(bad) and bad % 1
            is_own = is_fraction and not is_built_in(type(self._task))
            hint = ". For fractions, declare it with floats: 1.0, not 1" if is_own else ""
            raise ValueError(f"{lane}{name} holds {array.dtype} and cannot be {bad}{hint}")
        return array
