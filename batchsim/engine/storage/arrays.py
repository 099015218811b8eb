"""An env's arrays, and the table through which kernels reach them."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from batchsim.engine.kernel.calling import BLOCK, GRANULE
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.actions import Actions
from batchsim.engine.storage.columns import engine_columns, task_columns
from batchsim.engine.storage.layout import PARAM, PER_LANE, SHARED, Column, Layout, part_column
from batchsim.engine.storage.outputs import Outputs
from batchsim.engine.task import Task, state_objects
from batchsim.support.machine import check_memory

_CACHE_LINE = 64


class Storage:
    """Allocates every column. `arrays` is keyed by "group.name", such as "state.theta"."""

    def __init__(
        self,
        task: Task,
        num_envs: int,
        actions: Actions,
        outputs: Outputs,
        config: Mapping[str, int],
        floats: str,
    ) -> None:
        self.num_envs = num_envs
        declared = [
            *engine_columns(task, actions, outputs, config),
            *task_columns(task, outputs, floats),
        ]
        columns, keys = tuple(c for c, _ in declared), tuple(p.key for p in outputs.frame.parts)
        narrow = tuple(part.key for part in outputs.frame.parts if part.dtype == "float16")
        objects = tuple(state_objects(task))
        self.layout = Layout(columns, keys, task.agents, config["stack"], narrow, objects).placed()
        self.holders: list[Any] = []
        """Where nothing is compiled: for each lane, an object with the fields `layout.objects`."""
        self.frame_size = self.layout.together * sum(part.size for part in outputs.frame.parts)
        self.rings = [f"lane.{part_column('ring', key)}" for key in keys]
        self.columns = {column.key: column for column in self.layout.columns}
        self.arrays: dict[str, np.ndarray] = {}
        self.table = np.zeros(self.layout.table_size, np.int64)
        self.address: int = self.table.ctypes.data

        values = {column.key: value for column, value in declared}
        self.row_shapes = {
            key: value.shape if self.columns[key].shape else () for key, value in values.items()
        }
        frames = [f"lane.{part_column('frame', key)}" for key in keys] * (config["stack"] > 1)
        own = [key for key, column in self.columns.items() if column.storage == PER_LANE]
        # Fresh outputs overlap with those that the caller still holds, so they count twice.
        lane_bytes = sum(map(self.row_bytes, [*own, *frames, "lane.given"]))
        lane_bytes += 2 * outputs.lane_bytes()
        check_memory(num_envs * lane_bytes, f"num_envs={num_envs:,} of {task.name}")
        for key, value in values.items():
            self._allocate(self.columns[key], value)

        self._bind_faults()
        for key in frames:
            self.bind(key, self._zeros(self.columns[key], num_envs))
        if actions.rescaled:  # float64 has room for float32 actions too.
            self.bind("lane.action", np.zeros((num_envs, *actions.row_shape)))

    @property
    def lane_keys(self) -> list[str]:
        """Of the arrays that have rows for lanes."""
        return [key for key in self.arrays if self.columns[key].storage != SHARED]

    def sample(self, lanes: int) -> "Storage":
        """Other storage with the same tables, whose lanes are copies of some of these."""
        other = copy.copy(self)
        other.num_envs, other.arrays, other.table = lanes, dict(self.arrays), self.table.copy()
        other.address = other.table.ctypes.data
        other._bind_faults()
        for key in self.lane_keys:
            other.bind(key, self.arrays[key].take(range(lanes), 0, mode="wrap"))
        return other

    def bind(self, key: str, array: np.ndarray) -> None:
        """Make `array` the column `key`."""
        column = self.columns[key]
        words = self.table[column.slot : column.slot + at.SHAPE + len(column.shape)]
        changed = words.copy()
        changed[at.ADDRESS] = array.ctypes.data
        if column.storage == SHARED:
            changed[at.SHAPE :] = array.shape
        elif column.storage == PARAM:
            changed[at.ROW_MASK] = -1 if len(array) == self.num_envs else 0
        # Python handles Ctrl-C at calls, and this line has none. So the table never points at an
        # array that has been freed.
        words[:], self.arrays[key] = changed, array

    def read(self, key: str) -> np.ndarray:
        """A read-only (B, …) view of a lane's column."""
        array = self.arrays[key]
        rows = array if len(array) == self.num_envs else array[0]
        return np.broadcast_to(rows, (self.num_envs, *self.row_shapes[key]))

    def write(self, key: str, values: np.ndarray) -> None:
        """Set a lane's column from one row, or from one for each lane."""
        column = self.columns[key]
        if column.storage == PARAM:
            rows = self.num_envs if values.ndim else min(self.num_envs, BLOCK)
            if len(self.arrays.get(key, ())) != rows:
                self.bind(key, self._zeros(column, rows))
        self.arrays[key][...] = values

    def row_bytes(self, key: str) -> int:
        return math.prod(self.row_shapes[key]) * np.dtype(self.columns[key].dtype).itemsize

    def take_faults(self) -> list[list[int]]:
        """[the lane + 1, its fault's address] for each fault that is recorded. All are cleared."""
        faults = self.arrays["config.faults"]
        records = faults[faults[:, 0] > 0].tolist()
        faults[:] = 0
        return records

    def _bind_faults(self) -> None:
        self.bind("config.faults", np.zeros((self.num_envs // GRANULE + 1, 2), np.int64))

    def _allocate(self, column: Column, value: np.ndarray) -> None:
        shape = self.row_shapes[column.key]
        words = self.table[column.slot :]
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

    def _zeros(self, column: Column, rows: int) -> np.ndarray:
        return staggered_zeros((rows, *self.row_shapes[column.key]), column.dtype, column.slot)


def staggered_zeros(shape: tuple[int, ...], dtype: DTypeLike, place: int) -> np.ndarray:
    """Aligned, and staggered by `place` so that columns read together fall in other cache sets."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    period = 4096 if size >= 4096 else _CACHE_LINE
    # Unlike np.zeros, this touches the pages, so memory checks count them as in use.
    raw = np.full(size + period, 0, np.uint8)
    start = (place * 5 * _CACHE_LINE - raw.ctypes.data) % period
    return raw[start : start + size].view(dtype).reshape(shape)
