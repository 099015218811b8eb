"""Twins of the methods of arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchsim.engine.rules.library.registry import twin


class ArrayMethods:
    """Those that NumPy has no like function for."""

    def reshape(self: Any, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any) -> Any:
        return np.ravel(self).copy()

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def sort(self: Any, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, axis)

    def item(self: Any, *index: Any) -> Any:
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return (self[index] if len(index) > 1 else np.ravel(self)[index or 0]).item()

    def tolist(self: Any) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()


class Flat:
    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> Any:
        return self._array.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        items = self._array.reshape(-1)
        items[key] = value
        self._array[...] = items.reshape(self._array.shape)  # Nothing, unless that was a copy.

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self._array.reshape(-1))


@twin(np.put, folds=False)
def _put(a: Any, ind: Any, v: Any) -> None:
    a.flat[ind] = v
