"""A variable's arrays of fixed shape. Each has a row in a column, where the code uses it in place.

If any array of a variable varies in shape, or is shared and changed, all of its arrays lie in the
lane's heap instead.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Node
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arrays import Array, ArrayType
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import SIZE
from batchsim.compiler.values.types import AbstractType, GroupType, Heap, Known


class NeedsHeap(Exception):
    """The variable's arrays cannot have rows."""


@dataclass
class RowMerge(Merge):
    """Where a variable is loaded or saved, if its arrays have rows."""

    row_of: Callable[["RowType"], Array] = field(default=cast(Any, None))
    put: Callable[["RowType", Array], None] = field(default=cast(Any, None))

    def outline(self, value: object, heap: Heap) -> AbstractType | None:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = arrays.constant_array(value)
        if not isinstance(value, Array):
            return super().outline(value, heap)
        if not arrays.is_static(*value.shape):
            raise NeedsHeap
        constants = tuple(arrays.constants_behind(value)) if value.read_only else ()
        return RowType(value.dtype, tuple(map(int, value.shape)), value.read_only, constants)


@dataclass
class RowType(AbstractType):
    """It has no leaves. Each place in a variable's type has an object of its own."""

    dtype: np.dtype
    shape: tuple[int, ...]
    read_only: str
    constants: tuple[np.ndarray, ...] = field(compare=False)
    """Those that it may be a copy of, which a write would change in Python."""

    def opened(self, merge: Merge) -> AbstractType:
        """The type of a pointer, once the variable, or the list that holds it, is in the heap."""
        if isinstance(merge, RowMerge):
            return self
        identity = replace(GroupType.of((0, 0), {}), parts=(SIZE, SIZE))
        marks = replace(GroupType.of((0, 0), {}), parts=(identity, Known(False, {})))
        strides = _dense_strides(self.shape)
        layout = GroupType.of(self.shape, {}), GroupType.of(strides, {})
        return ArrayType(self.dtype, self.read_only, "", marks, None, SIZE, *layout)

    generalised = opened

    def join(self, other: AbstractType, merge: Merge) -> "RowType | None":
        if not isinstance(other, RowType) or self.dtype != other.dtype:
            return None
        if len(self.shape) != len(other.shape):
            return None
        if self.shape != other.shape:
            raise NeedsHeap
        constants = {id(each): each for each in (*self.constants, *other.constants)}
        read_only = self.read_only or other.read_only
        return replace(self, read_only=read_only, constants=tuple(constants.values()))

    @property
    def is_plain(self) -> bool:
        return False

    def copy_count(self, merge: Merge) -> int:
        return 1

    def flatten(self, value: Array | np.ndarray, merge: Any) -> list[Node]:
        array = arrays.constant_array(value) if isinstance(value, np.ndarray) else value
        merge.originals.append({array.memory})
        logged = len(trace().events)
        merge.put(self, array)
        del trace().events[logged:]  # The code has ended, so this write cannot reveal a copy.
        return []

    def build(self, leaves: Iterator[Node], merge: Any) -> Array:
        row = merge.row_of(self)
        merge.copies.append(row.memory)
        row.memory.sources |= {arrays.constant_array(each).memory for each in self.constants}
        return replace(row, read_only=self.read_only)


def strides_of(array: np.ndarray) -> tuple[int, ...]:
    """In items. NumPy may give any stride to an axis along which there is no second item."""
    if array.flags.c_contiguous:
        return _dense_strides(array.shape)
    return tuple(step // array.itemsize for step in array.strides)


def _dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def rows_in(kind: AbstractType) -> list[RowType]:
    if isinstance(kind, RowType):
        return [kind]
    return [row for child in kind.children() for row in rows_in(child)]
