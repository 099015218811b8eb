"""Coders for tuples, functions and choices."""

from collections.abc import Iterator
from types import CellType, MethodType
from typing import Any

from batchsim.compiler import marks
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lasting import closures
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
from batchsim.compiler.values.composites import Closure, Method
from batchsim.compiler.values.types import GroupType


@coder_of.register
def _group(kind: GroupType, codec: Codec) -> Coder:
    key: Any = kind.key
    if key[0] is Closure:
        return _closure(kind, codec)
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


def _closure(kind: GroupType, codec: Codec) -> Coder:
    model: Any = kind.assemble([None] * len(kind.parts))
    if not marks.is_users(model.code):
        raise Unsupported("a function that a library makes while the code runs")
    cells, defaults, named = kind.parts
    keywords: Any = named if isinstance(named, GroupType) else GroupType.of({}, {})
    names = keywords.key[1]
    try:
        parts = in_turn((cells, defaults, *keywords.parts), codec)
    except Unsupported as error:
        raise Unsupported(f"{closures.label_of(model.code)}, which holds {error}") from None

    def write(value: Any, words: Words, writer: Writer) -> None:
        if not closures.is_made_in(value, model.code, model.outer):
            raise Misfit
        cells, defaults, keywords = closures.parts_of(value)
        if tuple(keywords or ()) != names:
            raise Misfit
        parts.write((cells, defaults, *(keywords or {}).values()), words, writer)

    def read(words: Iterator[bytes], reader: Reader) -> Any:
        cells, defaults, *values = parts.read(words, reader)
        # A constant function passes on its own cells, which the scope has frozen.
        cells = (x if type(x) is CellType else CellType(codec.real(x.value)) for x in cells)
        keywords = dict(zip(names, values, strict=True)) or None
        return closures.made(model.code, model.outer, cells, defaults, keywords)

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
