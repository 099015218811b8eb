"""Overloads of the methods of arrays."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Number, Operand
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.numbers import Num, bitcast, convert


class ArrayMethods:
    """The methods for which NumPy has no function of the same name and arguments.

    It has no instances: `self` is the array.
    """

    def reshape(self: Any, *shape: Any, order: str = "C") -> np.ndarray:
        lengths = shape[0] if len(shape) == 1 else shape
        if order == "C":
            return np.reshape(self, lengths)
        if order != "F":
            raise Unsupported("rules know only the orders C and F")
        return np.reshape(self.T, lengths[::-1] if np.ndim(lengths) else lengths).T

    def transpose(self: Any, *axes: Any) -> np.ndarray:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any, order: str = "C") -> np.ndarray:
        return ArrayMethods.reshape(self, -1, order=order).copy()

    def compress(self: Any, condition: np.ndarray, axis: int | None = None) -> np.ndarray:
        return np.compress(condition, self, axis)

    def view(self: Any, dtype: DTypeLike | None = None) -> object:
        return self[...] if dtype is None else _reinterpreted(self, np.dtype(dtype))

    def copy(self: Any) -> np.ndarray:
        return np.copy(self, "C")

    def fill(self: Any, value: ArrayLike) -> None:
        self[...] = value

    def sort(self: Any, axis: int = -1, kind: str | None = None) -> None:
        self[...] = np.sort(self, axis)

    def item(self: Any, *index: int) -> float:
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return (self[index] if len(index) > 1 else np.ravel(self)[index or 0]).item()

    def tolist(self: Any) -> object:
        return [row.tolist() for row in self] if self.ndim else self.item()


@intrinsic()
def _reinterpreted(a: object, dtype: np.dtype) -> Operand:
    """`a.view(dtype)`, as a read-only copy, since a block of memory has only one dtype."""
    array = as_array(a)
    if dtype.itemsize != array.dtype.itemsize or dtype.kind == "b":
        raise Unsupported("rules can view an array only as numbers of the same size")

    def item(x: Num | np.generic) -> Number:
        if isinstance(x, Num):
            return convert(x, dtype) if x.dtype.kind == "b" else bitcast(x, dtype)
        return x.view(dtype)

    result = visiting.fill(arrays.allocate(array.shape, dtype), item, array)
    trace().note_copy(result.memory, array.memory)
    if not result.ndim:
        return result.get()
    return replace(result, read_only="a view of another dtype is read-only")


class Flat:
    """The overload of `array.flat`."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __getitem__(self, key: int | slice | np.ndarray) -> ArrayOrScalar:
        return self._array.reshape(-1)[key].copy()

    def __setitem__(self, key: int | slice | np.ndarray, value: ArrayLike) -> None:
        items = self._array.reshape(-1)
        items[key] = value
        self._array[...] = items.reshape(self._array.shape)  # In case `reshape` made a copy.

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[np.generic]:
        return iter(self._array.reshape(-1))


@overload(np.put, folds=False)
def _put(a: np.ndarray, ind: ArrayLike, v: ArrayLike) -> None:
    a.flat[np.ravel(ind)] = np.take(v, np.arange(np.size(ind)), mode="wrap")


@overload(np.putmask, folds=False)
def _putmask(a: np.ndarray, mask: ArrayLike, values: ArrayLike) -> None:
    repeated = np.take(values, np.arange(a.size), mode="wrap").reshape(a.shape)
    a[...] = np.where(np.reshape(mask, a.shape), repeated, a)
