"""`get_attr` and `set_attr`, for the attributes of an imported env."""

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from batchsim.compiler.lasting.graph import Place
from batchsim.engine.importing import forgotten
from batchsim.engine.importing.building import ENV, wrappers_of
from batchsim.engine.importing.rules import EXTRAS
from batchsim.engine.objects.lanes import Roots
from batchsim.engine.storage.fields import Uniform, UnknownField
from batchsim.support.checks import suggestion

if TYPE_CHECKING:
    from batchsim.engine.importing.stepper import ImportedStepper

_NUMBERS = (int, float, np.number, np.bool_)
_FIXED = ("observation_space", "action_space")


def place_of(stepper: "ImportedStepper", name: str) -> tuple[int, Place]:
    """How many wrappers lie around the env that has the attribute, and its place there."""
    task, variables = stepper.task, stepper.objects.variables
    layers, known = list(enumerate(wrappers_of(task.env))), set()
    for depth, layer in (layers[-1], *layers[:-1]):
        place = Place(task.prototype.graph.found[id(layer)].path, name)
        names = {*dir(layer), *(x.name for x in variables if x.owner == place.owner)}
        if name in names:
            return depth, place
        known |= {each for each in names if not each.startswith("_")}
    raise UnknownField(f"{task.name} has no attribute {name!r}. {suggestion(name, sorted(known))}")


def _layer(env: Any, depth: int) -> Any:
    return list(wrappers_of(env))[depth]


def values_of(stepper: "ImportedStepper", name: str, lanes: Sequence[int]) -> list[Any]:
    (depth, place), objects = place_of(stepper, name), stepper.objects
    if place in objects.forgotten:
        raise forgotten.complaint(f"get_attr({name!r})", name)
    if (values := objects.data_at(place, lanes)) is not None:
        return values
    return stepper.in_python(lanes, lambda env: getattr(_layer(env, depth), name), keeps=False)


def read(stepper: "ImportedStepper", name: str) -> np.ndarray:
    """Numbers, and arrays of one shape, as a (B, …) array. Anything else as B objects."""
    if (column := _column(stepper, name)) is not None:
        return column.copy()
    values = values_of(stepper, name, range(stepper.lanes))
    shapes = {_shape_of(value) for value in {id(each): each for each in values}.values()}
    if len(shapes) == 1 and None not in shapes:
        return np.array(values)
    return np.fromiter(values, object, len(values))


def _column(stepper: "ImportedStepper", name: str) -> np.ndarray | None:
    return stepper.objects.column_of(place_of(stepper, name)[1])


def _shape_of(value: object) -> tuple[int, ...] | None:
    """None for what is not a number or an array of numbers."""
    if isinstance(value, tuple | list):
        inner = set(map(_shape_of, value))
        return (
            (len(value), *shape) if len(inner) == 1 and (shape := inner.pop()) is not None else None
        )
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return np.shape(value) if is_array or isinstance(value, _NUMBERS) else None  # type: ignore[call-overload]


def write(stepper: "ImportedStepper", changes: Mapping[str, Any]) -> None:
    """All change, or none."""
    depths, values, ranges = {}, {}, dict(stepper.drawn_ranges())
    before = dict(ranges)
    for name, given in changes.items():
        if name in _FIXED:
            raise AttributeError(f"{name} cannot be changed: make another env")
        depths[name], _ = place_of(stepper, name)
        current = _present(stepper, name)
        ranges.pop(name, None)
        if not isinstance(given, Uniform):
            values[name] = _for_each_lane(name, given, current, stepper.lanes)
        elif (
            isinstance(current, _NUMBERS)
            and depths[name] == len(list(wrappers_of(stepper.task.env))) - 1
        ):
            ranges[name] = given
        else:
            raise TypeError(
                f"only a number of the unwrapped env can be drawn at each reset, not {name}"
            )
    columns = {name: _column(stepper, name) for name in values}
    if ranges == before and all(_holds(columns[name], values[name]) for name in values):
        for name, column in columns.items():
            column[...] = values[name]  # type: ignore[index]
        return
    streams = stepper.storage.arrays["lane.redraw_stream"]

    def change(lane: int, roots: Roots) -> None:
        for name, each in values.items():
            setattr(_layer(roots[ENV], depths[name]), name, each[lane])
        if ranges != before:
            extras = roots[EXTRAS]
            extras.stream = extras.stream if before else streams[lane]
            extras.ranges = tuple((name, x.low, x.high) for name, x in sorted(ranges.items()))

    stepper.run(range(stepper.lanes), change, keeps=True)


def _present(stepper: "ImportedStepper", name: str) -> Any:
    """The first lane's value, or None if it has none yet."""
    try:
        return values_of(stepper, name, [0])[0]
    except (AttributeError, ValueError):
        return None


def _holds(column: np.ndarray | None, values: list[Any]) -> bool:
    if column is None or _shape_of(values[0]) != column.shape[1:]:
        return False
    return np.asarray(values[0]).dtype == column.dtype and not isinstance(values[0], tuple | list)


def _for_each_lane(name: str, given: Any, current: Any, lanes: int) -> list[Any]:
    """Numbers take the attribute's own class, where that loses nothing."""
    row = _shape_of(current)
    fits = row is not None and _shape_of(given) in ((), row, (lanes,), (lanes, *row))
    if isinstance(current, list) and not fits:  # A list may change its length.
        items = given if isinstance(given, list | tuple | np.ndarray) else ()
        has_lists = len(items) == lanes and all(isinstance(x, list) for x in items)
        is_each = has_lists and not any(isinstance(x, list) for x in current)
        return [copy.deepcopy(each) for each in (given if is_each else [given] * lanes)]
    if row is None:
        is_row = isinstance(given, np.ndarray) and given.ndim == 1
        items = given.tolist() if is_row else given
        is_several = isinstance(items, list | tuple) or np.ndim(items) > 0
        if is_several and len(items) == lanes and not isinstance(current, list | tuple):
            return list(map(copy.deepcopy, items))
        return [copy.deepcopy(given) for _ in range(lanes)]
    array, dtype = np.asarray(given), np.asarray(current).dtype
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise TypeError(f"{name} must be given as numbers, not {given!r:.60}")
    if array.shape == (lanes,) and row not in ((), array.shape):
        array = array.reshape(lanes, *[1] * len(row))
    elif array.shape not in ((), row, (lanes, *row)):
        raise ValueError(
            f"{name} takes one value of shape {row}, or one for each lane, {(lanes, *row)}; "
            f"not {array.shape}"
        )
    with np.errstate(all="ignore"):
        if dtype.kind == "f" or (array.astype(dtype) == array).all():
            array = array.astype(dtype)
    rows = np.broadcast_to(array, (lanes, *row))
    if isinstance(current, np.ndarray | np.generic):
        return [each.copy() for each in rows]
    return [_like(each, current) for each in rows.tolist()]


def _like(value: Any, model: Any) -> Any:
    """Nested lists, with tuples wherever the model has them."""
    if not isinstance(model, tuple | list):
        return value
    items = map(_like, value, model)
    return tuple.__new__(type(model), items) if isinstance(model, tuple) else list(items)
