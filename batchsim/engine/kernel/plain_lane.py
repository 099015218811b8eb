"""The uncompiled `lane`: the same attributes as the compiled one, on NumPy arrays."""

from typing import Any, NamedTuple

import numpy as np

from batchsim.engine.kernel.lane_type import READ_ONLY
from batchsim.engine.state import layout as at
from batchsim.engine.state.layout import Column, Layout
from batchsim.engine.state.storage import Storage
from batchsim.support.checks import suggestion

# Compiled rules are refused in the same words.
NOT_WRITABLE = "{} is read-only: keep what changes in State"
NEEDS_SHAPE = "{} is an array, and must keep its shape"
NEEDS_NUMBER = "{} holds one number, and cannot take an array or anything else"
NEEDS_INTEGER = "{} holds integers, and cannot take a float: use int(), or declare it with floats"


class Place(NamedTuple):
    """One lane of one call."""

    layout: Layout
    storage: Storage
    call: tuple[Any, ...]
    lane: int
    phase: int

    def rows(self, column: Column) -> np.ndarray:
        """The column from this lane on."""
        array = self.storage.arrays.get(column.key)
        if column.storage == at.SHARED:
            return self.storage.arrays[column.key][None]
        if array is None:
            array = self.call[column.position]
        if column.storage == at.PER_CALL:  # As kernels do, read the memory with the column's type.
            shape = (self.storage.num_envs, *self.storage.row_shapes[column.key])
            array = np.ndarray(shape, column.dtype, array)
        return array[self.lane :] if len(array) == self.storage.num_envs else array


class PlainLane:
    """One group of a lane's fields."""

    place_: Place
    group_: str

    def __init__(self, place: Place, group: str = "lane") -> None:
        vars(self).update(place_=place, group_=group)

    def __getattr__(self, name: str) -> Any:
        if self.group_ == "lane" and not self.place_.layout.find("lane", name):
            return self.place_.phase if name == "phase" else PlainLane(self.place_, name)
        column = self._column(name)
        value = self.place_.rows(column)[0]
        if column.shape:
            value.flags.writeable &= self.group_ not in READ_ONLY and column.position != at.ACTIONS
            return value
        # NumPy floats, as compiled ones do, stay float64 beside a float32 and divide by zero.
        return value if column.dtype in ("float32", "float64", "uint64") else value.item()

    def __setattr__(self, name: str, value: Any) -> None:
        column = self._column(name)
        if self.group_ in READ_ONLY:
            raise AttributeError(NOT_WRITABLE.format(column.key))
        rows = self.place_.rows(column)
        given = np.asarray(value)
        if given.shape != rows.shape[1:] or given.dtype.kind not in "biuf":
            raise ValueError((NEEDS_SHAPE if column.shape else NEEDS_NUMBER).format(column.key))
        if rows.dtype.kind in "iu" and given.dtype.kind == "f":
            raise TypeError(NEEDS_INTEGER.format(column.key))
        rows[0] = value

    def __repr__(self) -> str:
        fields = (column.name for column in self.place_.layout.group(self.group_))
        return f"{self.group_}({', '.join(f'{name}={getattr(self, name)!r}' for name in fields)})"

    def _column(self, name: str) -> Column:
        if column := self.place_.layout.find(self.group_, name):
            return column
        known = [column.name for column in self.place_.layout.group(self.group_)]
        raise AttributeError(f"{self.group_} has no field {name!r}. {suggestion(name, known)}")
