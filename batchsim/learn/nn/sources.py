"""Reading an observation's parts, of any dtype, as float32 numbers.

float32 would round away the signal in a number that lies far from 0, such as a time, or its mean.
So a policy may have `offsets`, one for each number, which are subtracted first.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.staging import (
    Doubles,
    Floats,
    Int,
    Kernel,
    Pointer,
    Value,
    call_address,
    in_vectors,
    loop,
    minimum,
    row_of,
    when,
    where,
)
from batchsim.compiler.staging.calls import prefetch
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.learn.nn.simd import half_to_single

_LINE, _AHEAD = 64, 1024  # Bytes.


class PartSource(NamedTuple):
    """A row of a `sources` table: where one part lies, with a row for each decision."""

    converter: Any  # The address of a kernel.
    address: Any
    stride: Any  # The bytes in a row.
    size: Any  # The numbers in a row.
    offsets: Any  # The address of this part's, or 0.
    is_signed: Any


def table_of(
    spec: ObservationSpec, arrays: Sequence[np.ndarray], offsets: np.ndarray | None
) -> np.ndarray:
    """The `sources` table for contiguous arrays, one for each part. It does not keep them alive."""
    rows, first = [], 0
    for array, part in zip(arrays, spec.parts, strict=True):
        own = 0 if offsets is None else offsets[first:].ctypes.data
        where_ = (array.ctypes.data, array.itemsize * part.size, part.size, own)
        rows.append(PartSource(_converter(array.dtype).entry, *where_, array.dtype.kind == "i"))
        first += part.size
    return np.array(rows, np.int64)


def source_of(sources: Pointer, part: Value) -> PartSource:
    return row_of(PartSource, sources, part)


def convert(source: PartSource, decision: Value, count: Any, target: Pointer, step: Any) -> None:
    """Fill rows of `target`, `step` apart, with the numbers of `count` decisions from that one."""
    start = source.address + decision * source.stride
    call_address(source.converter, start, source.size, count, target, step, source.offsets)


@functools.cache
def _converter(dtype: np.dtype) -> Kernel:
    return Kernel(_to_numbers, dtype.name)


def _to_numbers(
    dtype: str, source: Int, size: Int, count: Int, target: Floats, step: Int, offsets: Doubles
) -> None:
    stored = {"bool": "uint8", "float16": "uint16"}.get(dtype, dtype)
    widened = half_to_single if dtype == "float16" else lambda entries: entries
    for row in loop(count):
        entries, numbers = Pointer.at(source, stored) + row * size, target + row * step
        for at in in_vectors(0, where(offsets.address == 0, size, 0), 8):
            at(numbers)[0] = widened(at(entries)[0]).astype(np.float32)
        with when(offsets.address != 0):
            for at in in_vectors(0, size, 8):
                exact = widened(at(entries)[0]).astype(np.float64)
                at(numbers)[0] = (exact - at(offsets)[0]).astype(np.float32)


def fetch_ahead(source: PartSource, decision: Value) -> None:
    """Shuffled rows are far from the cache. The processor goes on by itself along a long one."""
    start = source.address + decision * source.stride
    for address in loop(start, start + minimum(source.stride + _LINE - 1, _AHEAD), _LINE):
        prefetch(address)
