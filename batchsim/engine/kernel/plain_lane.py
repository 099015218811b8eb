"""The uncompiled `lane`: the same attributes as the compiled one, on NumPy arrays."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from batchsim.compiler.frontend.scope import Scope
from batchsim.engine.kernel import lane_fields as fields
from batchsim.engine.kernel.assignment import Field
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.layout import Column, Layout
from batchsim.support.checks import kept_by_cast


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
            value.flags.writeable &= not fields.why_read_only(self.group_, column)
            return value
        return value if column.dtype in fields.NUMPY_TYPES else value.item()

    def __setattr__(self, name: str, value: Any) -> None:
        column = fields.writable_column(self.place_.layout, self.group_, name)
        _PlainField(self.place_, column).assign(value)

    def __getitem__(self, key: Any) -> NoReturn:
        raise fields.subscript_error(self.group_, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise fields.subscript_error(self.group_, key)

    def __repr__(self) -> str:
        group = fields.group_name(self.group_)
        names = (column.name for column in self.place_.layout.group(group))
        return f"{group}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


class LosslessView(np.ndarray):
    """See `lane_access.lossless`. NumPy gives copies this class too, but they check nothing."""

    original: np.ndarray
    message: str

    def __array_finalize__(self, parent: Any) -> None:
        vars(self).update(getattr(parent, "__dict__", {}))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __setitem__(self, key: Any, value: Any) -> None:
        if np.may_share_memory(self, self.original):
            given = np.asarray(value)
            with np.errstate(invalid="ignore"):
                if not kept_by_cast(given.astype(self.dtype), given).all():
                    raise ValueError(self.message)
        super().__setitem__(key, value)


class _PlainField(Field):
    def __init__(self, place: Place, column: Column) -> None:
        super().__init__(column)
        self._place, self._rows = place, place.rows(column)

    def require(self, condition: bool, message: str) -> None:
        if not condition:
            raise TypeError(message)

    def is_complex(self, value: Any) -> bool:
        return np.iscomplexobj(value)

    def as_array(self, value: Any, dtype: np.dtype | None = None) -> np.ndarray:
        return np.asarray(value, dtype)

    def has_shape_of(self, array: np.ndarray) -> bool:
        return array.shape == self._rows.shape[1:]

    def number_in(self, array: np.ndarray) -> Any:
        return array[()]

    def store(self, value: Any) -> None:
        self._rows[0] = value

    def is_bound_to(self, array: np.ndarray) -> bool:
        current = self._place.bound.get(self.column, self._rows[0])
        return array.__array_interface__ == current.__array_interface__

    def is_shared(self, array: np.ndarray) -> bool:
        place = self._place
        others = [*place.storage.arrays.values(), *place.call]
        others += [bound for column, bound in place.bound.items() if column != self.column]
        overlaps = any(np.may_share_memory(array, other) for other in others)
        return overlaps or not array.flags.writeable or place.scope.holds(array)

    def bind(self, array: np.ndarray, as_copy: bool) -> None:
        self._place.bound[self.column] = array.copy() if as_copy else array
