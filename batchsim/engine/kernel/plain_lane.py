"""The uncompiled `lane`: the same attributes as the compiled one, on NumPy arrays."""

from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from batchsim.compiler.frontend.scope import Scope
from batchsim.engine.kernel import lane_fields as fields
from batchsim.engine.kernel.fields.plain import Bindings, PlainField
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.layout import Column, Layout


class LanePlace(NamedTuple):
    """One lane of one call."""

    layout: Layout
    storage: Storage
    scope: Scope
    call: tuple[Any, ...]
    lane: int
    phase: int
    bindings: Bindings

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

    place_: LanePlace
    group_: str

    def __init__(self, place: LanePlace, group: str = "lane") -> None:
        vars(self).update(place_=place, group_=group)

    def __getattr__(self, name: str) -> Any:
        place = self.place_
        if self.group_ == "lane" and not place.layout.find("lane", name):
            return place.phase if name == "phase" else PlainLane(place, name)
        if fields.is_object(place.layout, self.group_, name):
            return getattr(place.storage.holders[place.lane], name)
        column = fields.column_of(place.layout, self.group_, name)
        if column.shape and self.group_ in fields.BINDING:
            return place.bindings.read(column, place.rows)
        value = place.rows(column)[0]
        if column.shape:
            value.flags.writeable &= not fields.why_read_only(self.group_, column)
            return value
        return fields.class_of(column)(value)

    def __setattr__(self, name: str, value: Any) -> None:
        place = self.place_
        if fields.is_object(place.layout, self.group_, name, is_written=True):
            setattr(place.storage.holders[place.lane], name, value)
            return
        column = fields.writable_column(place.layout, self.group_, name)
        PlainField(column, place.rows(column), place.bindings, place.scope.holds).assign(value)

    def __getitem__(self, key: Any) -> NoReturn:
        raise fields.subscript_error(self.group_, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise fields.subscript_error(self.group_, key)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the fields' values, and belongs to no lane."""
        return SimpleNamespace, (), _values(self)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in _values(self).items())
        return f"{fields.group_name(self.group_)}({shown})"


def _values(lane: PlainLane) -> dict[str, Any]:
    """Not a method, which would hide a field of its name."""
    columns = lane.place_.layout.group(fields.group_name(lane.group_))
    return {column.name: getattr(lane, column.name) for column in columns}
