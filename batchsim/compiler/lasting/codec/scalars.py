"""Coders for constants, strings and numbers."""

import ctypes
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.codec.base import (
    STORED,
    WORD,
    ZERO,
    Codec,
    Coder,
    Misfit,
    Reader,
    Words,
    Writer,
    coder_of,
)
from batchsim.compiler.lib.text import binary, fields
from batchsim.compiler.lib.text.routines import CODE
from batchsim.compiler.lib.text.strings import BuiltType, CharacterType
from batchsim.compiler.precise import PreciseFloat
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.composites import Unusable
from batchsim.compiler.values.numbers import MIXING, NumberType, is_integral, tag_of
from batchsim.compiler.values.tables.families import FamilyType, key_of
from batchsim.compiler.values.types import AbstractType, Known, OpaqueType


@coder_of.register
def _known(kind: Known, codec: Codec) -> Coder:
    if isinstance(kind.value, Unusable):
        raise Unsupported(kind.value.reason)
    if isinstance(kind.value, AbstractValue):
        return coder_of.dispatch(AbstractType)(kind, codec)
    constant = codec.real(kind.value)
    is_by_value = id(constant) not in codec.constants or isinstance(constant, tuple)

    def write(value: Any, words: Words, writer: Writer) -> None:
        if value is not constant and not (is_by_value and graph.is_equal(value, constant)):
            raise Misfit

    return Coder(write, lambda words, reader: constant)


@coder_of.register
def _family(kind: FamilyType, codec: Codec) -> Coder:
    members = list(map(codec.real, kind.members))
    places = {key_of(member): WORD.pack(place) for place, member in enumerate(members)}

    def write(value: Any, words: Words, writer: Writer) -> None:
        if (word := places.get(key_of(value))) is None:
            raise Misfit
        words.append(word)

    return Coder(write, lambda words, reader: members[WORD.unpack(next(words))[0]])


@coder_of.register
def _character(kind: CharacterType, codec: Codec) -> Coder:
    def write(value: Any, words: Words, writer: Writer) -> None:
        if type(value) is not str or len(value) != 1:
            raise Misfit
        words.append(WORD.pack(ord(value)))

    return Coder(write, lambda words, reader: chr(WORD.unpack(next(words))[0]))


@coder_of.register
def _string(kind: BuiltType, codec: Codec) -> Coder:
    def write(value: Any, words: Words, writer: Writer) -> None:
        if type(value) is not str:
            raise Misfit
        address, target = writer.draft.new(len(data := fields.encoded(value)))
        target[:] = data
        words += WORD.pack(address), WORD.pack(len(value))

    def read(words: Iterator[bytes], reader: Reader) -> str:
        (address,), (size,) = WORD.unpack(next(words)), WORD.unpack(next(words))
        return fields.decoded(np.frombuffer(ctypes.string_at(address, size * CODE.itemsize), CODE))

    return Coder(write, read)


@coder_of.register
def _bytes(kind: binary.PackedType, codec: Codec) -> Coder:
    def write(value: Any, words: Words, writer: Writer) -> None:
        if type(value) is not bytes:
            raise Misfit
        address, target = writer.draft.new(len(data := binary.padded(value)))
        target[:] = data
        words += WORD.pack(address), WORD.pack(len(value))

    def read(words: Iterator[bytes], reader: Reader) -> bytes:
        (address,), (size,) = WORD.unpack(next(words)), WORD.unpack(next(words))
        return ctypes.string_at(address, size)

    return Coder(write, read)


def _packer(dtype: np.dtype) -> struct.Struct:
    letters = {"b": "?", "f": " ef d", "i": "bhi q", "u": "BHI Q"}[dtype.kind]
    return struct.Struct(f"={letters[dtype.itemsize // 2]}{8 - dtype.itemsize}x")


@coder_of.register
def _number(kind: NumberType, codec: Codec) -> Coder:
    packer, count = _packer(kind.dtype), len(kind.leaf_types(STORED))
    # Two of NumPy's classes may have one dtype. A float field's number is Python's float here.
    alike = (x for x in np.ScalarType if np.dtype(x).kind in "biuf" and issubclass(x, np.generic))
    classes: dict[type, type] = {
        x: named for x in alike if (named := np.dtype(np.dtype(x).name).type) in kind.kinds
    }
    classes |= {float: PreciseFloat} if PreciseFloat in kind.kinds else {}
    classes |= {each: each for each in kind.kinds}
    tags = {x: WORD.pack(tag_of(own)) for x, own in classes.items()} if count > 1 else {}
    only = next(iter(kind.kinds))

    def write(value: Any, words: Words, writer: Writer) -> None:
        own: type = type(value)
        if own not in classes:
            raise Misfit
        try:
            words.append(packer.pack(int(value) if own is np.bool_ else value))
            if count > 1:
                words.append(tags[own])
            if count > 2:
                words.append(WORD.pack(int(value)) if is_integral(own) else ZERO)
        except struct.error:
            raise Misfit from None

    def read(words: Iterator[bytes], reader: Reader) -> Any:
        (number,), own = packer.unpack(next(words)), only
        if count > 1:
            own = MIXING[next(words)[0]]
        if count > 2:
            (whole,) = WORD.unpack(next(words))
            number = whole if is_integral(own) else number
        return own(number)

    return Coder(write, read)


@coder_of.register
def _opaque(kind: OpaqueType, codec: Codec) -> Coder:
    """Its value is an address."""
    return Coder(
        lambda address, words, writer: words.append(WORD.pack(address)),
        lambda words, reader: WORD.unpack(next(words))[0],
    )
