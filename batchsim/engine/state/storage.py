"""An env's arrays, and the table through which kernels reach them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from batchsim.engine.state import layout as at
from batchsim.engine.state.actions import Actions
from batchsim.engine.state.generator import generator_of
from batchsim.engine.state.layout import PARAM, PER_CALL, PER_LANE, SHARED, Column, Layout
from batchsim.engine.task import Task, declared_fields
from batchsim.jit.entries import GRANULE, MAX_ADDRESSES
from batchsim.support.checks import known_names
from batchsim.support.machine import check_memory

_CACHE_LINE = 64


class Storage:
    """Allocates every column. `arrays` is keyed by "group.name", such as "state.theta"."""

    def __init__(
        self, task: Task, num_envs: int, actions: Actions, config: Mapping[str, int], floats: str
    ) -> None:
        self.num_envs = num_envs
        declared = [*_engine_columns(task, actions, config), *_task_columns(task, floats)]
        known_names("kept field", task.kept, vars(task.state))
        self.layout = Layout.of([column for column, _ in declared])
        self.columns = {column.key: column for column in self.layout.columns}
        self.arrays: dict[str, np.ndarray] = {}
        self.table = np.zeros(self.layout.table_size, np.int64)
        self.address: int = self.table.ctypes.data

        values = {column.key: value for column, value in declared}
        self.row_shapes = {
            key: value.shape if self.columns[key].shape else () for key, value in values.items()
        }
        # Fresh outputs overlap with those that the caller still holds, so they count twice.
        lane_bytes = sum(
            (2 if column.storage == PER_CALL else 1) * self._row_bytes(column)
            for column in self.layout.columns
            if column.storage in (PER_LANE, PER_CALL) and column.name not in ("frame", "action")
        )
        check_memory(num_envs * lane_bytes, f"num_envs={num_envs:,} of {task.name}")
        for key, value in values.items():
            self._allocate(self.columns[key], value)

        self.bind("config.faults", np.zeros((num_envs // GRANULE + 1, 2), np.int64))
        if config["stack"] > 1:
            self.bind("lane.frame", self._zeros(self.columns["lane.frame"], num_envs))
        if actions.rescaled:  # Wide enough for either float type.
            self.bind("lane.action", np.zeros((num_envs, *actions.row_shape)))

    def bind(self, key: str, array: np.ndarray) -> None:
        """Make `array` the column `key`."""
        column = self.columns[key]
        self.arrays[key] = array
        words = self.table[column.slot :]
        words[at.ADDRESS] = array.ctypes.data
        if column.storage == SHARED:
            words[at.SHAPE : at.SHAPE + array.ndim] = array.shape
        elif column.storage == PARAM:
            words[at.ROW_MASK] = -1 if len(array) == self.num_envs else 0

    def read(self, key: str) -> np.ndarray:
        """A read-only (B, …) view of a lane's column."""
        array = self.arrays[key]
        rows = array if len(array) == self.num_envs else array[0]
        return np.broadcast_to(rows, (self.num_envs, *self.row_shapes[key]))

    def write(self, key: str, values: np.ndarray) -> None:
        """Set a lane's column from one row, or from one for each lane."""
        column = self.columns[key]
        if column.storage == PARAM:
            rows = self.num_envs if values.ndim else min(self.num_envs, at.BLOCK)
            if len(self.arrays.get(key, ())) != rows:
                self.bind(key, self._zeros(column, rows))
        self.arrays[key][...] = values

    def replace_newest_frames(self) -> None:
        """Put each lane's frame on top of its ring; at an episode's start, in all of the ring."""
        ring, frames = self.arrays["lane.ring"], self.arrays["lane.frame"]
        ring[np.arange(self.num_envs), self.arrays["lane.newest"]] = frames
        starting = self.arrays["lane.elapsed"] == 0
        ring[starting] = frames[starting, None]

    def _allocate(self, column: Column, value: np.ndarray) -> None:
        shape = self.row_shapes[column.key]
        words = self.table[column.slot :]
        words[at.ROWS] = self.num_envs
        words[at.SHAPE : at.SHAPE + len(shape)] = shape
        if column.storage == SHARED and not column.shape:
            self.arrays[column.key] = np.ndarray((), column.dtype, words[at.NUMBER :])
            self.arrays[column.key][...] = value
        elif column.storage == SHARED:
            self.bind(column.key, np.array(value, column.dtype, order="C"))
        elif column.storage == PARAM:
            self.write(column.key, value)
        elif column.storage == PER_LANE:
            self.bind(column.key, self._zeros(column, self.num_envs))
            if value.any():
                self.write(column.key, value)

    def _row_bytes(self, column: Column) -> int:
        return math.prod(self.row_shapes[column.key]) * np.dtype(column.dtype).itemsize

    def _zeros(self, column: Column, rows: int) -> np.ndarray:
        """Aligned, and staggered so that columns read together fall in different cache sets."""
        size = rows * self._row_bytes(column)
        period = 4096 if size >= 4096 else _CACHE_LINE
        raw = np.zeros(size + period, np.uint8)
        start = (column.slot * 5 * _CACHE_LINE - raw.ctypes.data) % period
        shape = (rows, *self.row_shapes[column.key])
        return raw[start : start + size].view(column.dtype).reshape(shape)


def _engine_columns(
    task: Task, actions: Actions, config: Mapping[str, int]
) -> Iterator[tuple[Column, np.ndarray]]:
    """The engine's own columns, each with a row of initial values."""
    size, stack = task.observation_space.shape[0], config["stack"]
    frame, ring = None if task.sizes_vary else size, stack if stack > 1 else 0
    action_dims = tuple(None if task.sizes_vary else n for n in actions.row_shape)
    words = generator_of(task).WORDS
    after_infos = at.INFOS + len(declared_fields(task.Info))
    if taken := {"first", "final_obs", "final_info"} & declared_fields(task.Info).keys():
        raise ValueError(f"Info cannot have a field {min(taken)}: the env reports that itself")
    if after_infos >= MAX_ADDRESSES:
        raise ValueError(f"Info may have at most {MAX_ADDRESSES - at.INFOS - 1} fields")
    lane: list[tuple[str, Any, tuple[int | None, ...], tuple[int, ...], int]] = [
        # name, dtype, the shape as compiled, the shape, its place in a call
        ("elapsed", np.int32, (), (), -1),
        ("ended", np.uint8, (), (), -1),
        ("seed", np.uint64, (), (), -1),
        ("stream", np.uint64, (words,), (words,), -1),
        ("redraw_stream", np.uint64, (), (), -1),
        ("ring", np.float32, (ring, frame), (ring, size), -1),
        ("newest", np.int32, (), (), -1),
        ("given", actions.dtype, action_dims, actions.row_shape, at.ACTIONS),
        ("action", actions.dtype, action_dims, actions.row_shape, at.ACTIONS),
        ("frame", np.float32, (frame,), (size,), at.OBSERVATIONS),
        ("observation", np.float32, (stack, frame), (stack, size), at.OBSERVATIONS),
        ("reward", np.float64, (), (), at.REWARDS),
        ("terminated", np.bool_, (), (), at.TERMINATED),
        ("truncated", np.bool_, (), (), at.TRUNCATED),
        ("first", np.bool_, (), (), at.FIRST),
        ("final", np.float32, (stack, frame), (stack, size), after_infos),
    ]
    for name, dtype, dims, shape, position in lane:
        storage = PER_LANE if position < 0 else PER_CALL
        column = Column("lane", name, np.dtype(dtype).name, dims, storage, position)
        yield column, np.broadcast_to(np.zeros((), dtype), shape)
    shared = {
        **config,
        **actions.config,
        "redraw_slots": np.zeros(0, np.int64),
        "redraw_bounds": np.zeros((0, 2)),
        "faults": np.zeros((0, 2), np.int64),
    }
    for name, setting in shared.items():
        value = np.asarray(setting)
        yield Column("config", name, value.dtype.name, (None,) * value.ndim, SHARED), value


def _task_columns(task: Task, floats: str) -> Iterator[tuple[Column, np.ndarray]]:
    groups: list[tuple[str, type, dict[str, Any], str]] = [
        ("state", task.State, vars(task.state), PER_LANE),
        ("params", task.Params, vars(task.params), PARAM),
        ("tables", task.Tables, vars(task.tables), SHARED),
        ("options", task.Options, {}, SHARED),
        ("info", task.Info, {}, PER_CALL),
    ]
    for group, holder, replaced, storage in groups:
        fields = declared_fields(holder)
        known_names(f"{holder.__name__} field", replaced, fields)
        for index, (name, declared) in enumerate(fields.items()):
            is_number = declared.ndim == 0
            value = np.asarray(replaced.get(name, declared), declared.dtype if is_number else None)
            if is_number and value.ndim and group != "params":
                raise TypeError(f"{holder.__name__}.{name} is declared as a number, not an array")
            vary = task.sizes_vary or group == "tables"
            dims = () if is_number else tuple(None if vary else n for n in value.shape)
            narrowed = group in ("state", "params") and value.dtype == np.float64
            dtype = floats if narrowed else value.dtype.name
            kind = PER_LANE if storage == PARAM and dims else storage
            position = at.INFOS + index if group == "info" else -1
            yield Column(group, name, dtype, dims, kind, position), value
            if group in ("state", "info") and not (group == "state" and name in task.kept):
                yield Column(f"initial_{group}", name, dtype, dims, SHARED), value
