"""The kernel's primitives, as they run uncompiled. `lane_code` has what each compiles to."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from batchsim.compiler.marks import internal, unchecked
from batchsim.engine.kernel.calling import GRANULE, STEP
from batchsim.engine.kernel.fields.plain import WatchedView, surely_keeps
from batchsim.engine.kernel.plain.lane import PlainCall
from batchsim.engine.storage.layout import SAME_STEP, Layout
from batchsim.support.checks import kept_by_cast


@unchecked
def is_compiled() -> bool:
    """Where it is not, NumPy is quicker than a loop over the lanes."""
    return False


@unchecked
def open_block(layout: Layout, table: Any, call: Any, start: int, phase: int) -> Any:
    """The lane at `start`, where a block's loops begin. Here `table` is (storage, scope)."""
    storage, scope = table
    return PlainCall(layout, storage, scope, call, phase).lane(start)


@unchecked
def each_lane(
    block: Any, count: int, rule: Callable[[Any], None], only_first: bool = False
) -> bool:
    """Call `rule` with each lane, or with each whose `first` is set. Gives whether one raised."""
    start = block.place_.lane
    numbers: Iterable[int] = range(start, start + count)
    if only_first:
        numbers = itertools.compress(numbers, span(block, "first", count).tolist())
    call_in_lanes(block.place_.call, numbers, rule)
    return False


@unchecked
def is_long(rule: Callable[[Any], None]) -> bool:
    """Whether `each_lane` has compiled it to so much code that a second copy would not pay."""
    return False


@unchecked
def run_again(lane: Any, rule: Callable[[Any], None]) -> None:
    """Run the code that `each_lane` has for a long `rule`. It must be the caller's only work."""
    rule(lane)


def call_in_lanes(call: PlainCall, numbers: Iterable[int], rule: Callable[[Any], None]) -> None:
    for number in numbers:
        try:
            rule(call.lane(number))
        except Exception:
            call.storage.arrays["config.faults"][number // GRANULE, 0] = number + 1
            raise


@unchecked
def save(lane: Any) -> None:
    """Copy the arrays that a rule has assigned to fields into the lane's own memory."""
    place = lane.place_
    bindings, place.bindings = place.bindings, None
    if bindings and bindings.assigned:
        copies = {key: np.array(bindings.arrays[key]) for key in bindings.assigned}
        for key, array in copies.items():  # One may have lain in another's row.
            place.call[key][place.lane] = array


@unchecked
def load_objects(lane: Any) -> None:
    """Give the prototype's variables this lane's values. Uncompiled, a lane has its own objects."""


@unchecked
def save_objects(lane: Any, may_change: bool = True) -> None:
    """Store the variables. They cannot be used again until they are loaded."""


@internal
def reading_objects(rule: Callable[[Any], None]) -> Callable[[Any], None]:
    """The same function of a lane, which may read the lane's objects but not change them."""

    def reading(lane: Any) -> None:
        load_objects(lane)
        rule(lane)
        save_objects(lane, False)

    return reading


@unchecked
def holder_of(lane: Any) -> Any:
    """The object whose attributes are those fields of State that are no numbers."""
    return lane.place_.call.storage.holders[lane.place_.lane]


@unchecked
def for_each(items: tuple[tuple[Any, ...], ...], function: Callable[..., None], *args: Any) -> None:
    """A loop that is always unrolled when compiled, since its items name fields of unlike types."""
    for item in items:
        function(*args, *item)


def lane_number(lane: Any) -> int:
    """For rules that are never compiled, as is the next."""
    return lane.place_.lane


def is_same_step_reset(lane: Any) -> bool:
    call = lane.place_.call
    return call.phase == STEP and call.storage.arrays["config.mode"] == SAME_STEP


@unchecked
def span(lane: Any, name: str, count: int) -> np.ndarray:
    """The rows of `count` lanes in one of the engine's columns, as a flat array."""
    place = lane.place_
    return place.call[f"lane.{name}"][place.lane : place.lane + count].reshape(-1)


@unchecked
def lossless(array: np.ndarray, message: str) -> np.ndarray:
    """A view that raises ValueError if it is assigned a number that its dtype would change."""

    keeps = surely_keeps(array.dtype)

    def check(value: Any) -> None:
        if keeps(value):
            return
        given = np.asarray(value)
        with np.errstate(invalid="ignore"):
            if not kept_by_cast(given.astype(array.dtype), given).all():
                raise ValueError(message)

    return WatchedView.of(array, check)


@unchecked
def set_param(lane: Any, slot: int, value: Any) -> None:
    """Write a parameter chosen at run time. It has a row for each lane, and `value`'s type."""
    call = lane.place_.call
    column = next(column for column in call.layout.columns if column.slot == slot)
    call[column.key][lane.place_.lane] = value


@unchecked
def prefetch(array: np.ndarray, index: int) -> None:
    """Start to bring the item at a flat `index` into the cache. Any index is harmless."""


@unchecked
def fill_row(row: np.ndarray, array: np.ndarray) -> None:
    """For a row out of the rules' reach. An assignment would allow for the array lying in it."""
    row[...] = array


@unchecked
def copy_items(target: Any, target_at: int, source: Any, source_at: int, count: int) -> None:
    """Copy `count` items between contiguous arrays of one dtype, at flat offsets."""
    values = source.reshape(-1)[source_at : source_at + count]
    target.reshape(-1)[target_at : target_at + count] = values
