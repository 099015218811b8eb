"""Reaching memory by its address, for code that the engine's drivers call with integers alone."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from batchsim.jit.compiler import kernel

_MOST_WORDS = 256


class Pinned:
    """A tuple of numbers and arrays in compiled code's own layout, at `address`."""

    def __init__(self, value: tuple[Any, ...]) -> None:
        self._value, self._words = value, np.empty(_MOST_WORDS, np.int64)
        self.address: int = self._words.ctypes.data
        _pin(value, self.address)


@kernel(_nrt=False)
def _pin(value: Any, address: int) -> None:
    _write(value, address)


@intrinsic
def _write(_: Any, value: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        layout = context.get_data_type(value)
        if context.get_abi_sizeof(layout) > 8 * _MOST_WORDS:
            raise TypeError(f"{value} is too large to pin")
        context.pack_value(builder, value, args[0], builder.inttoptr(args[1], layout.as_pointer()))

    return types.none(value, types.int64), generate


@intrinsic
def read(_: Any, kind: Any, address: Any) -> Any:
    """The value at `address`. `kind` is its Numba type."""
    value = kind.instance_type

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[1], context.get_data_type(value).as_pointer())
        return context.unpack_value(builder, value, pointer)

    return value(kind, types.int64), generate


@intrinsic
def copy_rows(_: Any, target: Any, source: Any, start: Any, stop: Any, row_bytes: Any) -> Any:
    """Copy the rows from `start` to `stop` between the arrays at two addresses."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        offset, byte = builder.mul(args[2], args[4]), ir.IntType(8).as_pointer()
        pointers = (builder.inttoptr(builder.add(array, offset), byte) for array in args[:2])
        cgutils.raw_memcpy(builder, *pointers, builder.sub(args[3], args[2]), args[4])

    return types.none(*[types.int64] * 5), generate
