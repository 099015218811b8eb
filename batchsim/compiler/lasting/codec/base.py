"""What the coders of all types share."""

import functools
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.backend.heap import Draft
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lasting import histories
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.held import RowType
from batchsim.compiler.lasting.prototype import Prototype, Values
from batchsim.compiler.lasting.schema import Schema
from batchsim.compiler.lib.registry import Conversion
from batchsim.compiler.values.base import UNBOUND, with_parts
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.types import AbstractType

Words = list[bytes]
"""Eight bytes for each leaf. A narrower leaf lies in the first of them."""

WORD, ZERO = struct.Struct("q"), bytes(8)
STORED = Merge(may_copy=False)


class Misfit(Exception):
    """A value does not have the type that its lane can store."""


class Coder(NamedTuple):
    write: Callable[[Any, Words, "Writer"], None]
    """Appends the value's words, or raises Misfit."""
    read: Callable[[Iterator[bytes], "Reader"], Any]


class Writer:
    """What one lane's values share while they are written."""

    def __init__(self, codec: "Codec", draft: Draft) -> None:
        self.constants, self.draft, self._shared = codec.constants, draft, codec.schema.shared
        self.place = Place((), "")
        self.rows: dict[int, np.ndarray] = {}
        """By the id of each RowType."""
        self.addresses: dict[int, tuple[int, tuple[object, object]]] = {}
        """By their ids, the objects that have been put in the heap."""
        self.copied: dict[int, tuple[Place, object]] = {}
        """Likewise those that have been stored as copies."""
        self.waiting: dict[int, Callable[[], None]] = {}
        """Each fills a box. Links between objects may lead deeper than calls can."""
        self._converted: dict[int, tuple[dict[str, Any], object]] = {}

    def converted(self, value: object, conversion: Conversion) -> dict[str, Any]:
        """Its stand-in's attributes. Under each of its names it has the same lists and arrays."""
        if id(value) not in self._converted:
            self._converted[id(value)] = conversion.attributes_of(value), value
        return self._converted[id(value)][0]

    def note_copy(self, value: object) -> None:
        """Two copies of one object are safe only where compiling has seen them."""
        if id(value) not in self.copied:
            self.copied[id(value)] = self.place, value
        elif (self.copied[id(value)][0], self.place) not in self._shared:
            raise Misfit


class Reader:
    def __init__(self, rows: Callable[[RowType], np.ndarray]) -> None:
        self.rows = rows
        self.made: dict[int, Any] = {}
        """By its address, each object that has been read from the heap."""
        self.arrays: dict[object, Any] = {}
        """Likewise each array, by its identity, since several may be views of one object."""
        self.begun: set[int] = set()
        self.waiting: list[Callable[[], None]] = []
        """Each gives an object its attributes, once any collections that hold it are whole."""
        self._remade: dict[object, tuple[object, object]] = {}

    def remade(self, attributes: dict[str, Any], conversion: Conversion) -> object:
        """Stand-ins that have the same lists and arrays are copies of one object's."""
        own = [
            x.ctypes.data if isinstance(x, np.ndarray) else id(x)
            for x in attributes.values()
            if isinstance(x, list) or (isinstance(x, np.ndarray) and x.flags.writeable and x.size)
        ]
        if not own:
            return conversion.remade(attributes)
        if (key := (conversion.stand_in, *own)) not in self._remade:
            self._remade[key] = conversion.remade(attributes), attributes
        return self._remade[key][0]


class Codec:
    """The coders for a schema. Building one raises Unsupported for what cannot be stored."""

    def __init__(self, prototype: Prototype, schema: Schema) -> None:
        self.prototype, self.schema = prototype, schema
        self.constants = prototype.constants(schema.types)
        self.borrowed: dict[int, np.ndarray] = {}
        """The constant arrays into which lanes that it has written may point."""
        self.boxes: dict[object, list[Any]] = {}

    def coder(self, kind: AbstractType) -> Coder:
        return coder_of(kind, self)

    @functools.cached_property
    def _variables(self) -> dict[Place, Coder]:
        return {each.place: self.coder(each.kind) for each in self.schema.stored()}

    def write(self, values: Values, draft: Draft) -> tuple[Words, dict[int, np.ndarray]]:
        """The words of all variables, and their rows. A Misfit names the variable."""
        words: Words = []
        writer, schema = Writer(self, draft), self.schema
        for place, coder in self._variables.items():
            value = values[place] if place in values else self.prototype.as_built(place)
            if place in schema.forgotten and value is not UNBOUND:
                value = histories.emptied(value, place in schema.keyed)
            writer.place = place
            try:
                coder.write(value, words, writer)
                while writer.waiting:
                    writer.waiting.popitem()[1]()
            except Misfit:
                raise Misfit(place, type(value).__name__) from None
        for alias, place in schema.aliases.items():
            if len(set(map(id, self.prototype.completed(values, (alias, place)).values()))) > 1:
                raise Misfit(alias, "another object")
        return words, writer.rows

    def read(self, words: dict[Place, Words], rows: Callable[[RowType], np.ndarray]) -> Values:
        reader = Reader(rows)
        values = {x: self._variables[x].read(iter(own), reader) for x, own in words.items()}
        for fill in reader.waiting:
            fill()
        return values | {
            x: values[first] for x, first in self.schema.aliases.items() if first in values
        }

    def real(self, constant: Any) -> Any:
        """The user's own object, for one that compiled code has."""
        original = self.prototype.scope.original_of(constant)
        if isinstance(original, tuple) and original is constant:
            return with_parts(constant, map(self.real, constant))
        return original


@functools.singledispatch
def coder_of(kind: AbstractType, codec: Codec) -> Coder:
    """Other kinds of abstract value register their types here."""
    raise Unsupported("a value that exists only while a step runs, such as an iterator")


def in_turn(kinds: tuple[AbstractType, ...], codec: Codec) -> Coder:
    """For a sequence with one item of each type. It is read as a list."""
    coders = [codec.coder(kind) for kind in kinds]
    writes, reads = [x.write for x in coders], [x.read for x in coders]

    def write(items: Any, words: Words, writer: Writer) -> None:
        if len(items) != len(writes):
            raise Misfit
        for write_one, item in zip(writes, items, strict=False):
            write_one(item, words, writer)

    return Coder(write, lambda words, reader: [read(words, reader) for read in reads])
