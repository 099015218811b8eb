"""The uncompiled `lane`: the same attributes as the compiled one, on NumPy arrays.

Each group of fields gets a class, with a property for each, so that using a field costs little.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from batchsim.compiler.frontend.scope import Scope
from batchsim.engine.kernel import lane_fields as fields
from batchsim.engine.kernel.fields.plain import Bindings, PlainField, surely_keeps
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.layout import Column, Layout

_GROUPS = (
    *("state", fields.VIEWED_STATE, "params", "tables", "options", "info", "config"),
    *("initial_state", "initial_info"),
)
_READ_ONLY = "read-only "  # Before a key, it asks for such a view.
_Setter = Callable[["LanePlace", Any], None]


class PlainCall(dict[str, np.ndarray]):
    """One call of a kernel. By "group.name", it has each column with a row for every lane."""

    def __init__(
        self, layout: Layout, storage: Storage, scope: Scope, given: tuple[Any, ...], phase: int
    ) -> None:
        self.layout, self.storage, self.scope, self.phase = layout, storage, scope, phase
        self._given, self._lane_class = given, _lane_class(layout)

    def __missing__(self, key: str) -> np.ndarray:
        if key.startswith(_READ_ONLY):
            self[key] = self[key.removeprefix(_READ_ONLY)].view()
            self[key].flags.writeable = False
            return self[key]
        storage, column = self.storage, self.layout.column(key)
        array, lanes = storage.arrays.get(key), storage.num_envs
        if array is None:
            array = self._given[column.position]
        if column.storage == at.PER_CALL:  # As kernels do, read the memory with the column's type.
            array = np.ndarray((lanes, *storage.row_shapes[key]), column.dtype, array)
        elif column.storage == at.SHARED or len(array) != lanes:
            row = array if column.storage == at.SHARED else array[:1].reshape(())
            array = np.ndarray((lanes, *row.shape), row.dtype, row, 0, (0, *row.strides))
        self[key] = array
        return array

    def lane(self, number: int) -> Any:
        _set_place(lane := _new(self._lane_class), LanePlace(self, number))
        return lane


class LanePlace:
    """One lane of one call."""

    __slots__ = ("bindings", "call", "lane")

    def __init__(self, call: PlainCall, lane: int) -> None:
        self.call, self.lane = call, lane
        self.bindings: Bindings | None = None

    def bound(self) -> Bindings:
        if self.bindings is None:
            self.bindings = Bindings()
        return self.bindings


class PlainLane:
    """One group of a lane's fields."""

    __slots__ = ("place_",)
    place_: LanePlace
    group_: str
    setters_: dict[str, _Setter]

    def __getattr__(self, name: str) -> Any:
        """For a name that has no property."""
        call = self.place_.call
        if not fields.is_object(call.layout, self.group_, name):
            fields.column_of(call.layout, self.group_, name)  # It raises.
        return getattr(call.storage.holders[self.place_.lane], name)

    def __setattr__(self, name: str, value: Any) -> None:
        place = self.place_
        if setter := self.setters_.get(name):
            return setter(place, value)
        if not fields.is_object(place.call.layout, self.group_, name, is_written=True):
            fields.writable_column(place.call.layout, self.group_, name)  # It raises.
        setattr(place.call.storage.holders[place.lane], name, value)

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


# These are quicker than an `__init__`, which would have to get past `__setattr__`.
_new: Callable[[type], Any] = object.__new__
_set_place = vars(PlainLane)["place_"].__set__


def _values(lane: PlainLane) -> dict[str, Any]:
    """Not a method, which would hide a field of its name."""
    columns = lane.place_.call.layout.group(fields.group_name(lane.group_))
    return {column.name: getattr(lane, column.name) for column in columns}


@functools.lru_cache(64)
def _lane_class(layout: Layout) -> type:
    def opener(kind: type) -> property:
        def opened(lane: PlainLane) -> Any:
            _set_place(group := _new(kind), lane.place_)
            return group

        return property(opened)

    groups = {group: opener(_group_class(layout, group)) for group in _GROUPS}
    return _group_class(layout, "lane", phase=property(lambda x: x.place_.call.phase), **groups)


def _group_class(layout: Layout, group: str, **more: property) -> type:
    columns = list(layout.group(fields.group_name(group)))
    setters = {
        column.name: (_array_setter if column.shape else _number_setter)(column)
        for column in columns
        if not fields.why_read_only(group, column)
    }
    readers = {column.name: property(_reader(group, column)) for column in columns}
    own = {"__slots__": (), "group_": group, "setters_": setters}
    return type(PlainLane.__name__, (PlainLane,), readers | more | own)


def _reader(group: str, column: Column) -> Callable[[PlainLane], Any]:
    key = _READ_ONLY * bool(column.shape and fields.why_read_only(group, column)) + column.key
    kind = fields.class_of(column)

    def item(lane: PlainLane) -> Any:
        place = lane.place_
        return place.call[key][place.lane]

    def pythons_number(lane: PlainLane) -> Any:
        place = lane.place_
        return place.call[key].item(place.lane)

    def other_number(lane: PlainLane) -> Any:
        place = lane.place_
        return kind(place.call[key].item(place.lane))

    def bound_array(lane: PlainLane) -> Any:
        place = lane.place_
        return (place.bindings or place.bound()).read(column, key, place.call[key], place.lane)

    if column.shape:
        return bound_array if group in fields.BINDING else item
    is_numpys = kind is np.dtype(column.dtype).type
    return item if is_numpys else pythons_number if kind in (int, bool) else other_number


def _assign(column: Column, place: LanePlace, value: Any) -> None:
    rows = place.call[column.key][place.lane :]
    PlainField(column, rows, place.bound(), place.call.scope.holds).assign(value)


def _number_setter(column: Column) -> _Setter:
    key, keeps = column.key, surely_keeps(np.dtype(column.dtype))

    def set_number(place: LanePlace, value: Any) -> None:
        if keeps(value):
            place.call[key][place.lane] = value
        else:
            _assign(column, place, value)

    return set_number


def _array_setter(column: Column) -> _Setter:
    """An array that is just like the field's own passes all that `Field.assign` checks."""
    key, dtype, binds = column.key, np.dtype(column.dtype), column.group in fields.BINDING

    def set_array(place: LanePlace, value: Any) -> None:
        bindings = place.bindings or place.bound()
        if bindings.is_bound_to(key, value):  # As after `+=`.
            return
        is_alike = type(value) is np.ndarray and value.dtype == dtype
        if binds and is_alike and value.shape == place.call.storage.row_shapes[key]:
            bindings.bind(column, value, place.call.scope.holds)
        else:
            _assign(column, place, value)

    return set_array
