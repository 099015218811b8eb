"""Coders for arrays, in rows or in the lane's heap."""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchsim.compiler.backend import runtime
from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.codec.base import (
    WORD,
    Codec,
    Coder,
    Misfit,
    Reader,
    Words,
    Writer,
    coder_of,
    in_turn,
)
from batchsim.compiler.lasting.copying import offset_in_base
from batchsim.compiler.lasting.held import RowType, strides_of
from batchsim.compiler.values.arrays import ArrayType, constant_identity, constant_with

_LARGEST_COPIED = 256  # Bytes of a constant array. A larger one is referred to where it lies.


def _base_in(value: Any, kind: RowType | ArrayType, writer: Writer) -> np.ndarray:
    """The array whose memory `value` has, if `value` has the type's dtype and may be changed."""
    if type(value) is not np.ndarray or value.dtype != kind.dtype:
        raise Misfit
    base = graph.base_of(value)
    if not kind.read_only and (id(base) in writer.constants or id(value) in writer.constants):
        raise Misfit
    return base if base.dtype == value.dtype and base.flags.c_contiguous else value


@coder_of.register
def _row(kind: RowType, codec: Codec) -> Coder:
    def write(value: Any, words: Words, writer: Writer) -> None:
        base = _base_in(value, kind, writer)
        if value.shape != kind.shape:
            raise Misfit
        if id(base) not in writer.constants:
            writer.note_copy(base)
        writer.rows[id(kind)] = value

    return Coder(write, lambda words, reader: reader.rows(kind).copy())


@coder_of.register
def _array(kind: ArrayType, codec: Codec) -> Coder:
    marks, layout = codec.coder(kind.marks), in_turn((kind.shape, kind.strides), codec)
    width = kind.dtype.itemsize

    def write(value: Any, words: Words, writer: Writer) -> None:
        base = _base_in(value, kind, writer)
        items = value if base.flags.c_contiguous else np.ascontiguousarray(value)
        offset = 0 if base is value else offset_in_base(value)
        if id(base) in writer.constants and base.nbytes > _LARGEST_COPIED and items is value:
            frozen = codec.prototype.scope.frozen_of(base)
            codec.borrowed[id(frozen)] = frozen
            owner, offset = 0, frozen.ctypes.data + offset
        elif id(base) in writer.addresses:
            owner = writer.addresses[id(base)][0]
        else:
            owner, target = writer.draft.new(base.nbytes)
            target[:], writer.addresses[id(base)] = base.tobytes(), (owner, (None, base))
        # No array that compiled code makes has the latter identity.
        identity = constant_identity(codec.prototype.scope, value) or (0, id(value))
        marks.write((identity, False), words, writer)
        words += WORD.pack(owner), WORD.pack(offset)
        layout.write((items.shape, strides_of(items)), words, writer)

    def read(words: Iterator[bytes], reader: Reader) -> np.ndarray:
        identity, _ = marks.read(words, reader)
        (owner,), (offset,) = WORD.unpack(next(words)), WORD.unpack(next(words))
        shape, steps = layout.read(words, reader)
        if (key := (identity, owner, offset)) not in reader.arrays:
            array = made(owner, offset, shape, steps, reader)
            constant = constant_with(codec.prototype.scope, identity)
            is_constant = constant is not None and graph.is_equal(constant, array)
            reader.arrays[key] = constant if is_constant else array
        return reader.arrays[key]

    def made(owner: int, offset: int, shape: Any, steps: Any, reader: Reader) -> np.ndarray:
        strides = [step * width for step in steps]
        if not all(shape):
            return np.zeros(shape, kind.dtype)
        if not owner:
            reaches = [(length - 1) * step for length, step in zip(shape, strides, strict=True)]
            low, span = sum(min(x, 0) for x in reaches), sum(map(abs, reaches)) + width
            data = ctypes.string_at(offset + low, span)
            return np.ndarray(shape, kind.dtype, data, -low, strides).copy()
        if owner not in reader.made:
            data = ctypes.string_at(owner, _size_at(owner) // width * width)
            reader.made[owner] = np.frombuffer(data, kind.dtype).copy()
        return np.ndarray(shape, kind.dtype, reader.made[owner], offset, strides)

    return Coder(write, read)


def _size_at(address: int) -> int:
    """The bytes of an object in a heap."""
    packed: Any = ctypes.c_int64.from_address(address + 8 * runtime.LAYOUT).value
    size: Any = runtime.layout_parts(packed)[0]
    return int(size)
