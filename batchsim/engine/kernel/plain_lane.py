"""The uncompiled `lane`: the same attributes as the compiled one, on NumPy arrays."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from batchsim.compiler.frontend.scope import Scope
from batchsim.engine.kernel import lane_fields as fields
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.layout import Column, Layout


class Place(NamedTuple):
    """One lane of one call."""

    layout: Layout
    storage: Storage
    scope: Scope
    call: tuple[Any, ...]
    lane: int
    phase: int
    bound: dict[Column, np.ndarray]
    """The arrays that the running rule has assigned to fields."""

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
        place = self.place_
        if self.group_ == "lane" and not place.layout.find("lane", name):
            return place.phase if name == "phase" else PlainLane(place, name)
        column = fields.column_of(place.layout, self.group_, name)
        if column in place.bound:
            return place.bound[column]
        value = place.rows(column)[0]
        if column.shape:
            value.flags.writeable &= not fields.is_read_only(column)
            return value
        return value if column.dtype in fields.NUMPY_TYPES else value.item()

    def __setattr__(self, name: str, value: Any) -> None:
        column = fields.writable_column(self.place_.layout, self.group_, name)
        rows = self.place_.rows(column)
        given = np.asarray(value)
        fields.check_assigned(column, given.dtype, given.shape == rows.shape[1:])
        if column.shape and column.group in fields.BINDING:
            self._bind(column, np.asarray(value, rows.dtype))
        else:
            rows[0] = value

    def __getitem__(self, key: Any) -> NoReturn:
        raise fields.subscript_error(self.group_, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise fields.subscript_error(self.group_, key)

    def __repr__(self) -> str:
        names = (column.name for column in self.place_.layout.group(self.group_))
        return f"{self.group_}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def _bind(self, column: Column, array: np.ndarray) -> None:
        """As in Python, the field becomes another name of the array, unless that is shared."""
        place = self.place_
        if array.__array_interface__ == getattr(self, column.name).__array_interface__:
            return
        others = [*place.storage.arrays.values(), *place.call]
        others += [bound for other, bound in place.bound.items() if other != column]
        is_shared = place.scope.holds(array) or any(np.may_share_memory(array, x) for x in others)
        place.bound[column] = array.copy() if is_shared or not array.flags.writeable else array
