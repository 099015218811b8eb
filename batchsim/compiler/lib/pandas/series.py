"""The stand-in for a Series: a column, or a row."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend.freezing import MISSING
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.pandas import axes, columns, constants, statistics
from batchsim.compiler.lib.pandas.columns import IS_PANDAS_3, NUMBER, cell, each, taken
from batchsim.compiler.lib.pandas.labelled import Labelled
from batchsim.compiler.lib.registry import intrinsic, overload

_UNNAMED = (axes.NAMES, None)


class Series(Labelled):
    """A row whose columns have unlike dtypes has a tuple of kinds, and a tuple of numbers."""

    STANDS_FOR = pd.Series
    ndim = 1

    def __init__(self, kind: Any, numbers: Any, axis: axes.Labels, name: tuple[str, Any]) -> None:
        """The `name` is (kind, number), as few rules read it. With NAMES, it is as it stands."""
        self._kind, self._numbers, self._axis, self._name = kind, numbers, axis, name

    size = property(lambda self: len(self))
    shape = property(lambda self: (len(self),))
    values = property(lambda self: columns.values_of(self._kind, self._numbers))
    dtype = property(lambda self: columns.numbers_of(self._kind, self._numbers).dtype)
    name = property(
        lambda self: self._name[1] if self._name[0] == axes.NAMES else cell(*self._name)
    )

    def __array__(self) -> np.ndarray:
        is_row = isinstance(self._kind, tuple) and columns.are_numbers(self._kind)
        return columns.numbers_of(NUMBER if is_row else self._kind, self.values)

    def to_numpy(self, dtype: DTypeLike | None = None, copy: bool = False) -> np.ndarray:
        if dtype is None and not copy:
            return self.values
        return np.array(self.__array__(), dtype, copy=True if copy else None)

    def _at(self, key: Any) -> Any:
        """For a key of an array."""
        kind = taken(self._kind, key) if isinstance(self._kind, tuple) else self._kind
        if axes.is_single(key):
            return cell(kind, self._numbers[key])
        return Series(kind, taken(self._numbers, key), axes.part_of(self._axis, key), self._name)

    def _selected(self, key: Any, keys_for: Callable[[Any, axes.Labels], Any]) -> Any:
        if isinstance(key, tuple):
            raise Unsupported("a Series takes one key")
        return columns.for_options(self._at, keys_for(key, self._axis))

    def __getitem__(self, key: Any) -> Any:
        return self._selected(key, axes.positions if self._takes_as_position(key) else axes.located)

    def _takes_as_position(self, key: Any) -> bool:
        if isinstance(key, slice):
            return is_of_positions(key)
        kind, labels, _ = self._axis
        if IS_PANDAS_3 or kind in (axes.RANGE, NUMBER):
            return False
        first = key if axes.is_single(key) else next(iter(key))
        has_numbers = kind == axes.NAMES and not all(each(lambda x: isinstance(x, str), labels))
        return isinstance(first, int | np.integer) and not has_numbers

    def __getattr__(self, name: str) -> Any:
        if self._axis[0] != axes.NAMES or name not in self._axis[1]:
            return MISSING
        return self[name]

    def __contains__(self, label: object) -> bool:
        return axes.found(self._axis, label) >= 0

    def get(self, key: object, default: object = None) -> Any:
        if not axes.is_single(key) or self._takes_as_position(key) or axes.RUNS in self._axis[2]:
            raise Unsupported("in compiled code, get takes one label")
        place = axes.found(self._axis, key)
        return self._at(place) if place >= 0 else default

    def tolist(self) -> list[Any]:
        if isinstance(self._kind, tuple):
            return list(each(cell, self._kind, self._numbers))
        if self._kind == NUMBER:
            return self._numbers.tolist()
        return [cell(self._kind, number) for number in self._numbers]

    to_list = tolist

    def __iter__(self) -> Iterator[object]:
        return iter(self.tolist())

    def keys(self) -> axes.Index:
        return self.index

    def items(self) -> Iterator[tuple[object, object]]:
        return zip(self.index, self, strict=True)

    def to_dict(self) -> dict[object, object]:
        return {label: x.item() if isinstance(x, np.generic) else x for label, x in self.items()}

    def item(self) -> object:
        (only,) = self.tolist()
        return only

    def drop(self, labels: Any) -> "Series":
        return self._at(kept_without(self._axis, labels))

    def dropna(self) -> "Series":
        return self._at(~np.isnan(self.__array__()))

    def reset_index(self, *, drop: bool = False) -> "Series":
        if not drop:
            raise Unsupported("in compiled code, reset_index needs drop=True")
        return Series(self._kind, self._numbers, axes.counting(len(self)), self._name)

    def unique(self) -> Any:
        """In the order in which they first appear."""
        if isinstance(self._kind, tuple):
            raise Unsupported("compiled code cannot call unique on a row of several kinds")
        found, count = self._numbers.copy(), 0
        for x in self._numbers:
            if not ((found[:count] == x) | (x != x) & (found[:count] != found[:count])).any():
                found[count], count = x, count + 1
        if self._kind == NUMBER:
            return found[:count]
        return columns.CodedValues(self._kind, found[:count], is_numpys=False)

    def argmax(self) -> Any:
        return np.nanargmax(self.__array__())

    def argmin(self) -> Any:
        return np.nanargmin(self.__array__())

    def idxmax(self) -> Any:
        return axes.label_at(self._axis, self.argmax())

    def idxmin(self) -> Any:
        return axes.label_at(self._axis, self.argmin())

    def _mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Series":
        return Series(NUMBER, function(self.__array__()), self._axis, self._name)

    def _combined(self, ufunc: np.ufunc, other: Any, is_reflected: bool) -> "Series":
        name = self._name
        if isinstance(other, pd.Series):
            axes.require_same(self._axis, other._axis)
            name, other = name if name == other._name else _UNNAMED, other.__array__()
        if isinstance(other, str | pd.Timestamp) and isinstance(self._kind, str):
            is_ordered = self._kind.startswith(columns.DATE) and ufunc.__name__[0] in "lg"
            if self._kind == NUMBER or not (is_ordered or ufunc in (np.equal, np.not_equal)):
                raise Unsupported(
                    "compiled code can only compare this column with a value of its kind"
                )
            ours, other = self._numbers, columns.number_for(self._kind, other)
        else:
            ours = self.__array__()
            if np.ndim(other) and np.shape(other) != ours.shape:
                raise ValueError("the lengths must match")
        return Series(
            NUMBER, ufunc(other, ours) if is_reflected else ufunc(ours, other), self._axis, name
        )


@intrinsic()
def _class_of_result(name: str, dtype: np.dtype) -> Any:
    """It depends on pandas' version whether that is one of Python's or of NumPy's."""
    return type(getattr(pd.Series([0, 1], dtype=dtype), name)())


def _reduction(name: str, function: Callable[..., object]) -> Callable[..., object]:
    def method(self: Series, axis: int | None = 0, **keywords: object) -> object:
        if axis is not None and axis != 0:
            raise ValueError(f"No axis named {axis} for object type Series")
        numbers = self.__array__()
        return _class_of_result(name, numbers.dtype)(function(numbers, **keywords))

    return method


for _name, _function in statistics.REDUCTIONS.items():
    setattr(Series, _name, _reduction(_name, _function))
constants.with_pandas_methods(Series)


def is_of_positions(key: slice) -> bool:
    """Whether a slice in plain brackets counts rows, and does not name them."""
    return all(each(lambda x: x is None or isinstance(x, int | np.integer), (key.start, key.stop)))


def kept_without(axis: axes.Labels, labels: Any) -> np.ndarray:
    """The positions that `drop` keeps."""
    if axis[0] != axes.NAMES:
        raise Unsupported("compiled code can drop only columns, and the items of a row")
    return np.delete(np.arange(len(axis[1])), axes.located(labels, axis))


@intrinsic()
def own_copy(array: Any) -> Any:
    """Before version 3, pandas shares an array that it is given. Rules cannot show whether."""
    source = as_array(array)
    return layout.copy(source, None) if IS_PANDAS_3 else layout.doubtful_copy(source, source.shape)


def axis_for(labels: Any, length: int) -> axes.Labels:
    """From a constructor's `index` or `columns`."""
    if labels is None:
        return axes.counting(length)
    if len(labels) != length:
        raise ValueError("the labels do not match the values in length")
    if isinstance(labels, pd.Index):
        return labels._axis
    if not all(each(lambda label: isinstance(label, str), labels)):
        raise Unsupported("in compiled code, labels must be strings or an existing index")
    return axes.naming(tuple(labels))


@overload(pd.Series, folds=False)
def _new_series(
    data: Any, index: Any = None, dtype: DTypeLike | None = None, name: object = None
) -> Series:
    if isinstance(data, dict) and index is None:
        data, index = list(data.values()), tuple(data)
    if isinstance(data, dict | pd.Series) or np.ndim(data) != 1:
        raise Unsupported(
            "compiled code can make a Series only of a list, array or dict of numbers"
        )
    numbers = own_copy(np.asarray(data, dtype))
    return Series(NUMBER, numbers, axis_for(index, len(numbers)), (axes.NAMES, name))


def _is_missing(value: Any) -> Any:
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.isna()
    if value is None or isinstance(value, str | pd.Timestamp):
        return value is None
    return bool(value != value) if np.isscalar(value) else np.isnan(value)


overload(pd.isna, folds=False)(_is_missing)
overload(pd.notna, folds=False)(
    lambda obj: not found if isinstance(found := _is_missing(obj), bool) else ~found
)
