"""Overloads of the methods of arrays."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Number
from batchsim.compiler.lib.numpy.construction import as_array, to_store
from batchsim.compiler.lib.numpy.views import reshape
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import Num, bitcast, convert


class ArrayMethods:
    """The methods for which NumPy has no function of the same name and arguments.

    It has no instances: `self` is the array.
    """

    def reshape(self: Any, *shape: Any, order: Any = "C", copy: bool | None = None) -> Any:
        return reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self: Any, *axes: Any) -> np.ndarray:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any, order: Any = "C") -> np.ndarray:
        return _flattened(self, order)

    def compress(self: Any, condition: Any, axis: int | None = None, out: Any = None) -> np.ndarray:
        return np.compress(condition, self, axis, out)

    def choose(self: Any, choices: Any, *more: Any, out: Any = None, mode: Any = "raise") -> Any:
        if more:
            raise Unsupported("give choose its choices as one list, and the rest by name")
        return np.choose(self, choices, out, mode)

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, out, **options)

    def any(self: Any, axis: Any = None, dtype: Any = None, *args: Any, **options: Any) -> Any:
        return np.logical_or.reduce(self, axis, dtype, *args, **options)

    def all(self: Any, axis: Any = None, dtype: Any = None, *args: Any, **options: Any) -> Any:
        return np.logical_and.reduce(self, axis, dtype, *args, **options)

    def conjugate(self: Any) -> ArrayOrScalar:
        return self

    conj = conjugate

    def astype(
        self: Any,
        dtype: DTypeLike,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> ArrayOrScalar:
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"cannot cast {self.dtype} to {np.dtype(dtype)} by the rule {casting}")
        if order == "K" or np.isscalar(self):
            return np.astype(self, dtype) if copy else np.astype(self, dtype, copy=False)
        return np.array(self, dtype, copy=True if copy else None, order=order)

    def view(self: Any, dtype: DTypeLike | None = None, type: object = np.ndarray) -> object:
        if type is not np.ndarray:
            raise Unsupported("compiled code cannot view an array as another class")
        if dtype is None or np.dtype(dtype) == self.dtype:
            return self if np.isscalar(self) else self[...]
        result = _reinterpreted(self, np.dtype(dtype))
        return result[()] if np.isscalar(self) else result

    def copy(self: Any, order: Any = "C") -> Any:
        return self if np.isscalar(self) else np.copy(self, order)

    def fill(self: Any, value: ArrayLike) -> None:
        if np.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def sort(self: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        self[...] = np.sort(self, operator.index(axis), *args, **options)

    def partition(self: Any, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        self[...] = np.partition(self, kth, operator.index(axis), *args, **options)

    def item(self: Any, *args: Any) -> float:
        index = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        if len(index) > 1 and len(index) != self.ndim:
            raise ValueError("incorrect number of indices for array")
        if len(index) > 1:
            return self[index].item()
        return self.flat[index[0] if index else 0].item()

    def tolist(self: Any) -> object:
        return [row.tolist() for row in self] if self.ndim else self.item()


intrinsic()(reshape)


@intrinsic()
def _flattened(a: object, order: str) -> Any:
    array = as_array(a)
    rows = array if layout.letter(order, array) == "C" else layout.turned(array)
    return layout.flat_copy(rows, [array.size])


@intrinsic()
def _reinterpreted(a: object, dtype: np.dtype) -> Any:
    """`a.view(dtype)`, as a read-only copy, since a block of memory has only one dtype."""
    array = as_array(a)
    if dtype.itemsize != array.dtype.itemsize or dtype.kind == "b":
        raise Unsupported("compiled code can view an array only as numbers of the same size")

    def item(x: Num | np.generic) -> Number:
        if isinstance(x, Num):
            return convert(x, dtype) if x.dtype.kind == "b" else bitcast(x, dtype)
        return x.view(dtype)

    result = visiting.fill(layout.allocate(array.shape, dtype, None), item, array)
    trace().note_copy(result.memory, array.memory)
    if layout.is_contiguous(array) is True and not layout.is_open(array):
        layout.ordered_like(result)
    else:
        layout.in_open_order(result)
    return replace(result, read_only="a view of another dtype is read-only")


class Flat:
    """The overload of `array.flat`."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = _simplified(array)

    def __getitem__(self, key: Any) -> ArrayOrScalar:
        return layout.ordered_like(self._array[self._index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        """The values are repeated as often as needed."""
        index = self._index(key)
        if not np.ndim(value):
            self._array[index] = value
        elif not np.ndim(index[0]):
            raise ValueError("Error setting single item of array.")
        elif np.size(value):
            places = np.arange(index[0].size).reshape(index[0].shape)
            self._array[index] = to_store(value, self._array).take(places, mode="wrap")

    def _index(self, key: Any) -> tuple[Any, ...]:
        """The subscript of the array itself."""
        if isinstance(key, tuple):
            raise Unsupported("flat takes one index")
        if isinstance(key, slice) or np.ndim(key):
            if not isinstance(key, slice) and np.asarray(key).dtype == bool and np.ndim(key) > 1:
                raise IndexError("too many indices for flat iterator")
            return np.unravel_index(np.arange(len(self))[key], self._array.shape)
        if np.asarray(key).dtype.kind not in "iu":
            raise Unsupported("an index into flat must be an integer")
        if not -len(self) <= key < len(self):
            raise IndexError(f"index {key} is out of bounds for size {len(self)}")
        return np.unravel_index(int(key) + len(self) * bool(key < 0), self._array.shape)

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[np.generic]:
        return iter(_live_row(self._array))


@intrinsic()
def _simplified(a: object) -> Any:
    """A view of the same items in the same order, with few axes but at least one."""
    (flat,) = visiting.simplified(as_array(a))
    return flat if flat.ndim else replace(flat, shape=(1,), strides=(1,))


@intrinsic()
def _live_row(array: Array) -> Any:
    """All the items on one axis. If that takes a copy, a change that it would miss is refused."""
    return array if array.ndim == 1 else layout.doubtful_copy(array, [array.size])
