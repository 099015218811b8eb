"""Coders for tuples and choices."""

from collections.abc import Iterator
from types import MethodType
from typing import Any

from batchsim.compiler.errors import Unsupported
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
    in_turn,
)
from batchsim.compiler.values.choices import ChoiceType
from batchsim.compiler.values.composites import Method
from batchsim.compiler.values.types import GroupType


@coder_of.register
def _group(kind: GroupType, codec: Codec) -> Coder:
    key: Any = kind.key
    if key[0] is not Method and not issubclass(key[0], tuple):
        name = getattr(key[0], "python_type", key[0]).__name__
        raise Unsupported(f"a {name} that is made while the code runs")
    parts, own = in_turn(kind.parts, codec), MethodType if key[0] is Method else key[0]

    def write(value: Any, words: Words, writer: Writer) -> None:
        if type(value) is not own:
            raise Misfit
        parts.write((value.__func__, value.__self__) if own is MethodType else value, words, writer)

    def read(words: Iterator[bytes], reader: Reader) -> Any:
        items = parts.read(words, reader)
        return MethodType(*items) if own is MethodType else tuple.__new__(own, items)

    return Coder(write, read)


@coder_of.register
def _choice(kind: ChoiceType, codec: Codec) -> Coder:
    coders, (kinds, places) = list(map(codec.coder, kind.alternatives)), kind.layout(STORED)

    def write(value: Any, words: Words, writer: Writer) -> None:
        for tag, coder in enumerate(coders):
            own: Words = []
            logs: Any = writer.copied, writer.addresses, writer.waiting
            counts = list(map(len, logs))
            try:
                coder.write(value, own, writer)
            except Misfit:
                for notes, count in zip(logs, counts, strict=True):
                    while len(notes) > count:
                        notes.popitem()
                continue
            leaves = [WORD.pack(tag), *[ZERO] * (len(kinds) - 1)]
            for place, word in zip(places[tag], own, strict=True):
                leaves[place] = word
            words += leaves
            return
        raise Misfit

    def read(words: Iterator[bytes], reader: Reader) -> Any:
        leaves = [next(words) for _ in kinds]
        (tag,) = WORD.unpack(leaves[0])
        return coders[tag].read(map(leaves.__getitem__, places[tag]), reader)

    return Coder(write, read)
