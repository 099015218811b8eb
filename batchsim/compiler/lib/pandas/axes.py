"""The labels of rows or columns. An *axis* is the tuple (kind, labels, order).

Besides a column's kinds there are RANGE, whose labels are (start, length), and NAMES, whose labels
are a tuple of constants. The order says how a label can be found.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.pandas import columns, constants
from batchsim.compiler.lib.pandas.columns import DATE, NUMBER, cell, each, insist, number_for
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values.arrays import is_static

RANGE, NAMES = "range", "names"
RISING, DISTINCT, REPEATING = "rising", "distinct", "repeating"
RUNS = "runs of "
"""The labels rise, but repeat. If each does so equally often, that number follows."""
Labels = tuple[str, Any, str]


def counting(length: int) -> Labels:
    return RANGE, (0, length), RISING


def naming(names: tuple[object, ...]) -> Labels:
    return NAMES, names, DISTINCT


def length_of(axis: Labels) -> int:
    return axis[1][1] if axis[0] == RANGE else len(axis[1])


def is_single(key: object) -> bool:
    """Whether it selects one item, and not several."""
    return not isinstance(key, slice | list | tuple | range | np.ndarray | pd.Series | pd.Index)


def positions(key: Any, axis: Labels) -> Any:
    """A key of `iloc` as one for an array."""
    if isinstance(key, slice) or is_single(key):
        return key
    if isinstance(key, pd.Series) and key.dtype == bool:
        require_same(axis, key._axis)
    return np.asarray(key) if len(key) else np.zeros(0, int)


def part_of(axis: Labels, key: Any) -> Labels:
    """For a slice, or an array of positions or flags."""
    kind, labels, order = axis
    is_run = isinstance(key, slice) and key.step is None
    if kind == RANGE and is_run:
        first = 0 if key.start is None else key.start
        first = max(first + labels[1], 0) if first < 0 else min(first, labels[1])
        return RANGE, (labels[0] + int(first), len(np.broadcast_to(0, labels[1])[key])), RISING
    if kind == RANGE:
        kind, labels = NUMBER, _spelt_out(axis)
    if order.startswith(RUNS):
        order = RUNS if is_run else REPEATING
    if not is_run and (isinstance(key, slice) or key.dtype != bool) and kind != NAMES:
        order = DISTINCT if isinstance(key, slice) and order != REPEATING else REPEATING
    return kind, columns.taken(labels, key), order


def label_at(axis: Labels, position: int) -> Any:
    kind, labels, _ = axis
    if kind == RANGE:
        return range(labels[0], labels[0] + labels[1])[position]
    return labels[position] if kind == NAMES else cell(kind, labels[position])


def found(axis: Labels, label: Any) -> int:
    """The position of a label, or -1."""
    kind, labels, order = axis
    if kind == NAMES:
        return labels.index(label) if label in labels else -1
    if order == REPEATING:
        raise Unsupported(
            "compiled code cannot look for a label where one may be there twice: use iloc"
        )
    if (number := number_for(NUMBER if kind == RANGE else kind, label)) is None:
        return -1
    if kind == RANGE:
        is_there = labels[0] <= number < labels[0] + labels[1] and number == int(number)
        return int(number) - labels[0] if is_there else -1
    if order != DISTINCT:
        place = int(np.searchsorted(labels, number))
        return place if place < len(labels) and labels[place] == number else -1
    for place in range(len(labels)):
        if labels[place] == number:
            return place
    return -1


def position_of(axis: Labels, label: object) -> int:
    if (place := found(axis, label)) < 0:
        raise KeyError(label)
    return place


def located(key: Any, axis: Labels) -> Any:
    """A key of `loc` as one for an array."""
    if axis[2].startswith(RUNS) and is_single(key):
        return _run_of(axis, key)
    if is_single(key):
        return position_of(axis, key)
    if isinstance(key, slice):
        if key.step is not None:
            raise Unsupported("compiled code cannot give a slice of labels a step: use iloc")
        start = None if key.start is None else _edge(axis, key.start, False)
        return slice(start, None if key.stop is None else _edge(axis, key.stop, True))
    if len(key) and isinstance(next(iter(key)), bool | np.bool_):
        return positions(key, axis)
    if axis[2].startswith(RUNS):
        raise Unsupported("where labels repeat, compiled code can look for only one at a time")
    if axis[0] == NAMES:
        return np.array(each(lambda label: position_of(axis, label), key), int)
    return np.array([position_of(axis, label) for label in key], int)


def _run_of(axis: Labels, label: object) -> Any:
    """The positions of a label that may repeat. One that does not gives a single row."""
    start = position_of(axis, label)
    if count := axis[2].removeprefix(RUNS):
        return start + np.arange(int(count))
    stop = _edge(axis, label, True)
    return start if stop == start + 1 else slice(start, stop)


def _edge(axis: Labels, label: Any, is_end: bool) -> int:
    """A slice of labels includes both of its ends. Where they rise, these need not be there."""
    kind, labels, order = axis
    if order in (DISTINCT, REPEATING):
        return position_of(axis, label) + is_end
    if kind == RANGE:
        return max(int(np.floor(label) + 1 if is_end else np.ceil(label)) - labels[0], 0)
    return int(np.searchsorted(labels, number_for(kind, label), "right" if is_end else "left"))


def require_same(first: Labels, second: Labels) -> None:
    """pandas would align two axes that differ."""
    if first[0] == second[0] and first[0] in (RANGE, NAMES):
        is_same = first[1] == second[1]
    elif first[0] == second[0] or {first[0], second[0]} == {RANGE, NUMBER}:
        is_same = np.array_equal(_spelt_out(first), _spelt_out(second))
    else:
        raise Unsupported("compiled code cannot align these labels: use the values")
    insist(is_same, "compiled code cannot align labels that differ: use the values")


@intrinsic()
def _spelt_out(axis: Labels) -> Any:
    """The labels as an array. A constant range gives a constant, which costs a lane nothing."""
    kind, labels, _ = axis
    if kind != RANGE:
        return labels
    if not is_static(*labels):
        return trace().call(np.arange, labels[0], labels[0] + labels[1])
    (numbers := np.arange(labels[0], labels[0] + labels[1])).flags.writeable = False
    return numbers


def index_of(axis: Labels) -> "Index":
    if axis[0] == RANGE:
        return RangeIndex(axis)
    return DatetimeIndex(axis) if axis[0].startswith(DATE) else Index(axis)


@constants.with_pandas_methods
class Index:
    STANDS_FOR, COMPARES_ITEMS = pd.Index, True

    def __init__(self, axis: Labels) -> None:
        self._axis = axis

    size = property(lambda self: len(self))
    shape = property(lambda self: (len(self),))

    @property
    def values(self) -> Any:
        kind, labels, _ = self._axis
        if kind == RANGE:
            return columns.read_only(_spelt_out(self._axis))
        return np.array(labels, object) if kind == NAMES else columns.values_of(kind, labels)

    def __array__(self) -> np.ndarray:
        kind = self._axis[0]
        return columns.numbers_of(NUMBER if kind == RANGE else kind, _spelt_out(self._axis))

    def __len__(self) -> int:
        return length_of(self._axis)

    def __bool__(self) -> bool:
        raise ValueError("The truth value of an Index is ambiguous")

    def __getitem__(self, key: Any) -> Any:
        if is_single(key):
            return label_at(self._axis, key)
        return index_of(part_of(self._axis, positions(key, self._axis)))

    def __iter__(self) -> Iterator[object]:
        return iter(self.tolist())

    def __contains__(self, label: object) -> bool:
        return found(self._axis, label) >= 0

    def __eq__(self, other: object) -> Any:
        raise Unsupported("compiled code cannot compare an Index: use its values, or get_loc")

    __ne__ = __eq__

    def get_loc(self, key: object) -> int:
        if self._axis[2].startswith(RUNS):
            raise Unsupported("compiled code cannot use get_loc where labels repeat")
        return position_of(self._axis, key)

    def tolist(self) -> list[object]:
        kind, labels, _ = self._axis
        if kind in (RANGE, NUMBER):
            return _spelt_out(self._axis).tolist()
        return list(labels) if kind == NAMES else [cell(kind, number) for number in labels]

    to_list = tolist


class RangeIndex(Index):
    STANDS_FOR = pd.RangeIndex


class DatetimeIndex(Index):
    STANDS_FOR = pd.DatetimeIndex


def _part_of_dates(name: str) -> property:
    def get(self: Index) -> object:
        if (result := constants.by_pandas(self, (name, None, {}))) is constants.VARIES:
            raise Unsupported(
                "compiled code can read this only of a whole constant index, or of one date"
            )
        return result

    return property(get)


for _name in "year quarter month day hour minute weekday dayofweek dayofyear".split():  # noqa: SIM905
    setattr(DatetimeIndex, _name, _part_of_dates(_name))
