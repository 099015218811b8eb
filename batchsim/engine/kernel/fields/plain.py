"""Fields that are NumPy's arrays, for rules that run uncompiled."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.lib.numpy import losses
from batchsim.compiler.precise import PreciseFloat, PreciseSingle
from batchsim.engine.kernel.fields.assignment import Field, is_watched
from batchsim.engine.storage.layout import Column


class WatchedView(np.ndarray):
    """A view that checks what its items are assigned. NumPy's copies of it check nothing."""

    _check: Callable[[Any], None] | None = None

    @classmethod
    def of(cls, array: np.ndarray, check: Callable[[Any], None]) -> "WatchedView":
        view = array.view(cls)
        view._check = check
        return view

    def __array_finalize__(self, parent: Any) -> None:
        if self.base is not None and isinstance(parent, WatchedView) and parent._check:
            self._check = parent._check if np.may_share_memory(self, parent) else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.check(value)
        super().__setitem__(key, value)

    def check(self, value: Any) -> None:
        if self._check:
            self._check(value)

    def fill(self, value: Any) -> None:
        self.check(value)
        super().fill(value)

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:  # type: ignore[override]
        self.check(values)
        super().put(indices, values, mode)

    @property
    def flat(self) -> Any:
        return _WatchedItems(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value


class _WatchedItems:
    """`flat` of a WatchedView, since NumPy's own class cannot be extended."""

    def __init__(self, view: WatchedView) -> None:
        self._view, self._items = view, np.asarray(view).flat

    def __getattr__(self, name: str) -> Any:
        return getattr(self._items, name)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Any:
        return self._items

    def __next__(self) -> Any:
        return next(self._items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._view.check(value)
        self._items[key] = value


@functools.cache
def surely_keeps(dtype: np.dtype) -> Callable[[Any], bool]:
    """A quick test, which most of the numbers pass that an item of `dtype` may be assigned."""
    safe: set[type] = {bool, np.bool_, dtype.type}
    ranges: dict[type, tuple[Any, Any]] = {}
    if dtype.kind == "f":
        safe |= {np.float32, PreciseSingle} if dtype.itemsize >= 4 else set()
        safe |= {float, PreciseFloat} if dtype.itemsize == 8 else set()
        exact, most = 2 ** (np.finfo(dtype).nmant + 1), float(np.finfo(dtype).max)
        ranges = dict.fromkeys((int, np.int64), (-exact, exact))
        ranges |= dict.fromkeys((float, np.float64), (-most, most))
    elif dtype.kind in "iu":
        ranges = dict.fromkeys((int, np.int64), (np.iinfo(dtype).min, np.iinfo(dtype).max))

    def keeps(value: Any) -> bool:
        kind = type(value)
        return kind in safe or (kind in ranges and ranges[kind][0] <= value <= ranges[kind][1])

    return keeps


class Bindings:
    """The arrays of the fields that the running rule has used, by their columns' keys."""

    __slots__ = ("arrays", "assigned", "loans")

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.assigned: tuple[str, ...] = ()
        """The fields whose arrays may not be the lane's own rows."""
        self.loans: dict[Column, np.ndarray] = {}
        """For a field that has borrowed an array, and has not been read since: that array."""

    def read(self, column: Column, key: str, rows: np.ndarray, lane: int) -> np.ndarray:
        if self.loans:
            self.loans.pop(column, None)
        if key not in self.arrays:
            self._give(column, key, rows[lane])
        return self.arrays[key]

    def is_bound_to(self, key: str, value: Any) -> bool:
        """Whether assigning `value` would change nothing."""
        return self.arrays.get(key, self) is value and not self.loans

    def bind(self, column: Column, array: np.ndarray, holds: Callable[..., bool]) -> None:
        """`holds(array)` tells whether it is among the rules' constants."""
        key, is_constant = column.key, not array.flags.writeable or holds(array)
        self.assigned += () if key in self.assigned else (key,)
        self.loans.pop(column, None)
        if is_borrowed := not is_constant and self._is_taken(array, key):
            self.loans[column] = array
        self._give(column, key, array.copy() if is_constant or is_borrowed else array)
        for borrower in sorted(self.loans, key=lambda each: each.slot):
            if not self._is_taken(self.loans[borrower], borrower.key):
                original = self.loans.pop(borrower)
                if original.tobytes() == self.arrays[borrower.key].tobytes():
                    self._give(borrower, borrower.key, original)

    def _is_taken(self, array: np.ndarray, taker: str) -> bool:
        others = (held for key, held in self.arrays.items() if key != taker)
        return any(np.shares_memory(array, held) for held in others)

    def _give(self, column: Column, key: str, array: np.ndarray) -> None:
        if is_watched(column) and not getattr(array, "_check", None):
            array = WatchedView.of(array, _loss_check(array.dtype, key))
        self.arrays[key] = array


@functools.lru_cache(1024)
def _loss_check(dtype: np.dtype, key: str) -> Callable[[Any], None]:
    keeps = surely_keeps(dtype)
    return lambda value: None if keeps(value) else losses.check(value, dtype, key)


class PlainField(Field):
    def __init__(
        self, column: Column, rows: np.ndarray, bindings: Bindings, is_constant: Callable[..., bool]
    ) -> None:
        super().__init__(column)
        self._rows, self._bindings, self._is_constant = rows, bindings, is_constant

    def require(self, condition: bool, message: str) -> None:
        if not condition:
            raise TypeError(message)

    def require_kept(self, value: Any) -> None:
        losses.check(value, self._rows.dtype, self.column.key)

    def is_complex(self, value: Any) -> bool:
        return np.iscomplexobj(value)

    def as_array(self, value: Any, dtype: np.dtype | None = None) -> np.ndarray:
        return (np.asanyarray if type(value) is WatchedView else np.asarray)(value, dtype)

    def has_shape_of(self, array: np.ndarray) -> bool:
        return array.shape == self._rows.shape[1:]

    def number_in(self, array: np.ndarray) -> Any:
        return array[()]

    def store(self, value: Any) -> None:
        self._rows[0] = value

    def bind(self, array: np.ndarray) -> None:
        self._bindings.bind(self.column, array, self._is_constant)
