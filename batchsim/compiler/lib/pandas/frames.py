"""The stand-in for a DataFrame."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend.freezing import MISSING
from batchsim.compiler.lib.numpy.layout import in_open_order
from batchsim.compiler.lib.pandas import axes, columns, constants, series, statistics
from batchsim.compiler.lib.pandas.columns import NUMBER, cell, each, for_options, numbers_of, taken
from batchsim.compiler.lib.pandas.labelled import Labelled
from batchsim.compiler.lib.pandas.series import Series
from batchsim.compiler.lib.registry import overload

# Whether one row of some columns has their common dtype, or that of the whole frame.
_NARROWS_ROWS = pd.DataFrame({"a": [0], "b": [0.5]}).loc[0, ["a"]].dtype.kind == "i"


class DataFrame(Labelled):
    STANDS_FOR = pd.DataFrame
    ndim = 2

    def __init__(
        self, names: tuple[Any, ...], kinds: tuple[str, ...], arrays: Any, axis: axes.Labels
    ) -> None:
        """The first three have an item for each column."""
        self._names, self._kinds, self._arrays, self._axis = names, kinds, arrays, axis

    shape = property(lambda self: (len(self), len(self._names)))
    size = property(lambda self: len(self) * len(self._names))
    columns = property(lambda self: axes.Index(axes.naming(self._names)))
    values = property(lambda self: self.to_numpy())

    def __array__(self) -> np.ndarray:
        return self.to_numpy()

    def to_numpy(self, dtype: DTypeLike | None = None, copy: bool = False) -> np.ndarray:
        arrays = self._numbers()
        common = np.result_type(*arrays) if dtype is None else np.dtype(dtype)
        result = np.empty(self.shape, common)
        each(lambda place, x: _set_column(result, place, x), range(len(arrays)), arrays)
        may_be_view = not copy and all(each(lambda x: x.dtype == common, arrays))
        return in_open_order(columns.read_only(result) if may_be_view else result)

    def _numbers(self) -> tuple[np.ndarray, ...]:
        return each(numbers_of, self._kinds, self._arrays)

    def _column(self, place: int) -> Series:
        name = axes.NAMES, self._names[place]
        return Series(self._kinds[place], self._arrays[place], self._axis, name)

    def _some_columns(self, key: Any) -> "DataFrame":
        names, kinds, arrays = each(lambda x: taken(x, key), self._per_column())
        return DataFrame(names, kinds, arrays, self._axis)

    def _per_column(self) -> tuple[Any, Any, Any]:
        return self._names, self._kinds, self._arrays

    def _rows(self, key: Any) -> Any:
        """For a key of an array."""
        numbers = each(lambda x: x[key], self._arrays)
        if not axes.is_single(key):
            return DataFrame(self._names, self._kinds, numbers, axes.part_of(self._axis, key))
        kind, labels, _ = self._axis
        if kind in (axes.RANGE, axes.NAMES):
            name = axes.NAMES, axes.label_at(self._axis, key)
        else:
            name = kind, labels[key]
        flags = sum(each(lambda x: x.dtype == bool, self._arrays))
        if columns.are_numbers(self._kinds) and flags in (0, len(numbers)):
            return Series(NUMBER, np.array(numbers), axes.naming(self._names), name)
        return Series(self._kinds, numbers, axes.naming(self._names), name)

    def _selected(self, key: Any, keys_for: Callable[[Any, axes.Labels], Any]) -> Any:
        if not isinstance(key, tuple):
            return for_options(self._rows, keys_for(key, self._axis))
        rows, chosen = key
        chosen = keys_for(chosen, axes.naming(self._names))
        return for_options(self._part, keys_for(rows, self._axis), chosen)

    def _part(self, rows: Any, chosen: Any) -> Any:
        if axes.is_single(chosen):
            if axes.is_single(rows):
                return cell(self._kinds[chosen], self._arrays[chosen][rows])
            return self._column(chosen)._at(rows)
        if axes.is_single(rows) and not _NARROWS_ROWS:
            return self._rows(rows)._at(chosen)
        return self._some_columns(chosen)._rows(rows)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self.iloc[key] if series.is_of_positions(key) else self.loc[key]
        if isinstance(key, tuple | pd.DataFrame):
            raise Unsupported("compiled code cannot index a DataFrame by this: use loc")
        if isinstance(key, pd.Series | np.ndarray) and key.dtype == bool:
            result = constants.by_pandas(self, ("__getitem__", (key,), {}))
            return self.loc[key] if result is constants.VARIES else result
        chosen = axes.located(key, axes.naming(self._names))
        return self._column(chosen) if axes.is_single(key) else self._some_columns(chosen)

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self._names else MISSING

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[object]:
        return iter(self._names)

    def keys(self) -> axes.Index:
        return self.columns

    def iterrows(self) -> Iterator[tuple[object, Series]]:
        for place in range(len(self)):
            yield (row := self._rows(place)).name, row

    def drop(self, labels: Any = None, *, axis: object = 0, columns: Any = None) -> "DataFrame":
        if columns is None and axis not in (1, "columns"):
            raise Unsupported("compiled code can drop only columns, and the items of a row")
        dropped = labels if columns is None else columns
        return self._some_columns(series.kept_without(axes.naming(self._names), dropped))

    def reset_index(self, *, drop: bool = False) -> "DataFrame":
        if not drop:
            raise Unsupported("in compiled code, reset_index needs drop=True")
        return DataFrame(*self._per_column(), axes.counting(len(self)))

    def _with(self, arrays: tuple[np.ndarray, ...]) -> "DataFrame":
        return DataFrame(self._names, self._kinds, arrays, self._axis)

    def _mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "DataFrame":
        return self._with(each(function, self._numbers()))

    def _combined(self, ufunc: np.ufunc, other: Any, is_reflected: bool) -> "DataFrame":
        if isinstance(other, pd.DataFrame):
            axes.require_same(self._axis, other._axis)
            axes.require_same(axes.naming(self._names), axes.naming(other._names))
            others = other._numbers()
        elif np.isscalar(other):
            others = (other,) * len(self._names)
        else:
            if isinstance(other, pd.Series):
                axes.require_same(axes.naming(self._names), other._axis)
            others = np.broadcast_to(np.asarray(other), self.shape).T
        pair = (others, self._numbers()) if is_reflected else (self._numbers(), others)
        return self._with(each(ufunc, *pair))


def _set_column(table: np.ndarray, place: int, column: np.ndarray) -> None:
    table[:, place] = column


def _reduction(name: str, function: Callable[..., object]) -> Callable[..., object]:
    def method(self: DataFrame, axis: object = 0, **keywords: object) -> object:
        if axis is None:
            if not columns.IS_PANDAS_3 and name in ("sum", "prod", "std", "var"):
                raise Unsupported("before pandas 3, this needs an axis")
            return function(self.values.flatten(), **keywords)
        if axis in (0, "index"):
            results = each(lambda x: function(x, **keywords), self._numbers())
            return Series(NUMBER, np.array(results), axes.naming(self._names), (axes.NAMES, None))
        if axis not in (1, "columns"):
            raise ValueError(f"No axis named {axis} for object type DataFrame")
        results = [function(row, **keywords) for row in self.values]
        return Series(NUMBER, np.array(results), self._axis, (axes.NAMES, None))

    return method


for _name, _function in statistics.REDUCTIONS.items():
    setattr(DataFrame, _name, _reduction(_name, _function))
constants.with_pandas_methods(DataFrame)


@overload(pd.DataFrame, folds=False)
def _new_frame(data: Any, index: Any = None, columns: Any = None) -> DataFrame:
    if isinstance(data, dict) and columns is None:
        names, arrays = tuple(data), each(_new_column, tuple(data.values()))
        length = max(each(lambda x: len(x) if x.ndim else 0, arrays))
        if not all(each(lambda x: x.shape in ((), (length,)), arrays)):
            raise ValueError("All arrays must be of the same length")
        arrays = each(lambda x: x if x.ndim else np.full(length, x), arrays)
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        names = tuple(range(data.shape[1]) if columns is None else columns)
        if len(names) != data.shape[1]:
            raise ValueError("the columns do not match the values in length")
        length, arrays = len(data), each(series.own_copy, data.T)
    else:
        raise Unsupported(
            "compiled code can make a DataFrame only of a dict of columns, or of an array"
        )
    return DataFrame(names, (NUMBER,) * len(names), arrays, series.axis_for(index, length))


def _new_column(data: Any) -> np.ndarray:
    if isinstance(data, pd.Series | dict):
        raise Unsupported(
            "compiled code cannot align the columns of a new DataFrame: use their values"
        )
    return np.array(data)
