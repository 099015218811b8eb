"""What `state.name = value` means. Compiled and uncompiled lanes both follow `Field.assign`.

As in Python, an array field becomes another name of the array, until the rule ends and it is saved.
But no two fields share an item, and none is a constant: there the field gets a copy. A copy of what
another field has is *borrowed*. If that field is given a new array before the borrower is read, and
the items are still the same, the borrower gets the array itself. So a swap only moves arrays.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from batchsim.compiler.values.base import type_of
from batchsim.engine.kernel.lane_fields import BINDING
from batchsim.engine.storage.layout import Column

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_NOT_ARRAYS = (type(None), str, bytes, dict, set)


def is_watched(column: Column) -> bool:
    """Whether what is assigned to items of this array field is checked, as all of it would be."""
    return column.dtype != "float64"


class Field(ABC):
    """One field of one lane. A subclass works on NumPy's arrays, or on the compiler's."""

    def __init__(self, column: Column) -> None:
        self.column = column

    def assign(self, value: Any) -> None:
        column, kind = self.column, type_of(value)
        bad_shape = f"{column.key} " + (
            "is an array, and must keep its shape"
            + ("" if None in column.shape else f", {column.shape}")
            if column.shape
            else "holds one number, and cannot take an array or anything else"
        )
        if issubclass(kind, _NUMBERS):
            self.require(not column.shape, bad_shape)
            is_float = issubclass(kind, float | np.floating)
        else:
            self.require(not issubclass(kind, _NOT_ARRAYS), bad_shape)
            no_complex = f"{column.key} holds real numbers: keep the two parts of a complex one"
            self.require(not self.is_complex(value), no_complex)
            given = self.as_array(value)
            self.require(given.dtype.kind in "biuf" and self.has_shape_of(given), bad_shape)
            is_float = given.dtype.kind == "f"
        self.require(
            not is_float or np.dtype(column.dtype).kind not in "iu",
            f"{column.key} holds integers, and cannot take a float: "
            "use int(), or declare it with floats",
        )
        if column.group in BINDING:
            self.require_kept(value if issubclass(kind, _NUMBERS) else given)
        if not column.shape:
            self.store(value if issubclass(kind, _NUMBERS) else self.number_in(given))
            return
        array = self.as_array(given, np.dtype(column.dtype))
        if column.group in BINDING:
            self.bind(array)
        else:
            self.store(array)

    @abstractmethod
    def require(self, condition: Any, message: str) -> None:
        """Raise TypeError unless it holds."""

    @abstractmethod
    def require_kept(self, value: Any) -> None:
        """Raise unless the field's dtype keeps this number, or the items of this array."""

    @abstractmethod
    def is_complex(self, value: Any) -> bool: ...

    @abstractmethod
    def as_array(self, value: Any, dtype: np.dtype | None = None) -> Any:
        """`np.asarray`."""

    @abstractmethod
    def has_shape_of(self, array: Any) -> Any: ...

    @abstractmethod
    def number_in(self, array: Any) -> Any:
        """`array[()]`."""

    @abstractmethod
    def store(self, value: Any) -> None:
        """Write a number, or an array of the field's shape, into the lane's own memory."""

    @abstractmethod
    def bind(self, array: Any) -> None:
        """Give the field an array of its own shape and dtype."""
