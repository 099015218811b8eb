"""Between a lane's real values and what it stores: a word for each leaf, rows, and its heap.

Each abstract type has a `Coder`, which is built once and then serves thousands of lanes.
"""

import ctypes
import functools
import struct
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.backend import runtime
from batchsim.compiler.backend.heap import Draft
from batchsim.compiler.errors import RuleError, Unsupported
from batchsim.compiler.lasting import graph, histories
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.held import RowType, strides_of
from batchsim.compiler.lasting.prototype import Prototype, Values, blank, offset_in_base
from batchsim.compiler.lasting.schema import Schema
from batchsim.compiler.lib.registry import Conversion, conversion_of
from batchsim.compiler.lib.text import binary, fields
from batchsim.compiler.lib.text.routines import CODE
from batchsim.compiler.lib.text.strings import BuiltType, CharacterType
from batchsim.compiler.precise import PreciseFloat
from batchsim.compiler.values import slots
from batchsim.compiler.values.arrays import ArrayType, constant_identity, constant_with
from batchsim.compiler.values.base import UNBOUND, AbstractValue, with_parts
from batchsim.compiler.values.choices import ChoiceType
from batchsim.compiler.values.composites import Method, Unusable
from batchsim.compiler.values.lists import ArenaListType, KnownItemsType
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import MIXING, NumberType, is_integral, tag_of
from batchsim.compiler.values.refs import AttributesType, RefType
from batchsim.compiler.values.tables.families import FamilyType, key_of
from batchsim.compiler.values.types import AbstractType, GroupType, Known, OpaqueType

Words = list[bytes]
"""Eight bytes for each leaf. A narrower leaf lies in the first of them."""

WORD, ZERO = struct.Struct("q"), bytes(8)
_STORED = Merge(may_copy=False)
_NOTHING = Known(UNBOUND, {})  # The type of slots in which nothing is ever put.
_SPARE = 4  # Slots that a list has beyond its items.
_LARGEST_COPIED = 256  # Bytes of a constant array. A larger one is referred to where it lies.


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
        self.addresses: dict[int, tuple[int, object]] = {}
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
    packer, count = _packer(kind.dtype), len(kind.leaf_types(_STORED))
    # Two of NumPy's classes may have one dtype. A float field's number is Python's float here.
    alike = (x for x in np.ScalarType if np.dtype(x).kind in "biuf" and issubclass(x, np.generic))
    classes = {x: named for x in alike if (named := np.dtype(np.dtype(x).name).type) in kind.kinds}
    classes |= {float: PreciseFloat} if PreciseFloat in kind.kinds else {}
    classes |= {each: each for each in kind.kinds}
    tags = {x: WORD.pack(tag_of(own)) for x, own in classes.items()} if count > 1 else {}
    only = next(iter(kind.kinds))

    def write(value: Any, words: Words, writer: Writer) -> None:
        if (own := type(value)) not in classes:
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


coder_of.register(KnownItemsType, lambda kind, codec: in_turn(kind.items, codec))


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
    coders, (kinds, places) = list(map(codec.coder, kind.alternatives)), kind.layout(_STORED)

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


@coder_of.register
def _attributes(kind: AttributesType, codec: Codec) -> Coder:
    names, members = list(kind.members), in_turn(tuple(kind.members.values()), codec)

    def write(attributes: dict[str, Any], words: Words, writer: Writer) -> None:
        if not attributes.keys() <= kind.members.keys():
            raise Misfit
        members.write([attributes.get(name, UNBOUND) for name in names], words, writer)

    def read(words: Iterator[bytes], reader: Reader) -> dict[str, Any]:
        pairs = zip(names, members.read(words, reader), strict=True)
        return {name: value for name, value in pairs if value is not UNBOUND}

    return Coder(write, read)


class SlotCoder:
    """For values of one type that lie in the heap."""

    def __init__(self, item: AbstractType, codec: Codec) -> None:
        self._coder, self._places = codec.coder(item), slots.word_places(item)
        self._stride, self._pointers = slots.slot_shape(item)
        self._order = sorted(range(self._stride), key=self._places.__getitem__)

    def new(self, count: int, writer: Writer) -> tuple[int, memoryview]:
        return writer.draft.new(8 * self._stride * count, self._stride, self._pointers)

    def write(self, items: Any, target: memoryview, writer: Writer) -> None:
        words: Words = []
        for item in items:
            self._coder.write(item, words, writer)
        if self._pointers:
            starts = range(0, len(words), self._stride)
            words = [words[start + leaf] for start in starts for leaf in self._order]
        target[: 8 * len(words)] = b"".join(words)

    def read(self, address: int, count: int, reader: Reader) -> list[Any]:
        data, size = ctypes.string_at(address, 8 * self._stride * count), 8 * self._stride
        starts = (size * slot + 8 * place for slot in range(count) for place in self._places)
        words = (data[start : start + 8] for start in starts)
        return [self._coder.read(words, reader) for _ in range(count)]


@coder_of.register
def _arena_list(kind: ArenaListType, codec: Codec) -> Coder:
    head = in_turn(kind.children(), codec)
    items = SlotCoder(kind.item or _NOTHING, codec)

    def write(value: Any, words: Words, writer: Writer) -> None:
        room = kind.capacity.value if isinstance(kind.capacity, Known) else len(value) + _SPARE
        if room < len(value):
            raise Misfit
        address, target = items.new(room, writer)
        head.write((len(value), room, address), words, writer)
        items.write(value, target, writer)

    def read(words: Iterator[bytes], reader: Reader) -> list[Any]:
        size, _, address = head.read(words, reader)
        return items.read(address, size, reader)

    return Coder(write, read)


@coder_of.register
def _ref(kind: RefType, codec: Codec) -> Coder:
    """A list, a tuple whose length varies, or an object."""
    own, conversion = kind.kind, conversion_of(kind.kind)
    is_sequence = own in (list, tuple)
    if not (is_sequence or conversion or graph.has_attributes(own)):
        raise Unsupported(f"a {getattr(own, 'STANDS_FOR', own).__name__}")

    def content_of(value: Any, writer: Writer) -> Any:
        found = conversion_of(type(value)) if conversion else None
        if (found.stand_in if found else type(value)) is not own:
            raise Misfit
        if id(value) in writer.constants and own is not tuple:
            raise Misfit
        if is_sequence:
            return lambda: value
        return lambda: writer.converted(value, found) if found else graph.attributes_of(value)

    def made(content: Callable[[], Any], keep: Callable[[Any], Any], reader: Reader) -> Any:
        """`keep` gets the object as soon as there is one, since its content may lead back to it."""
        if conversion or own is tuple:
            return keep(reader.remade(content(), conversion) if conversion else tuple(content()))
        if own is list:
            keep(items := [])
            items += content()
            return items
        keep(result := blank(own))

        def fill() -> None:
            for name, value in content().items():
                graph.put_attribute(result, name, value)

        if kind.box and own.__hash__ in (None, object.__hash__):  # As a key it needs none yet.
            reader.waiting.append(fill)
        else:
            fill()
        return result

    return (_boxed if kind.box else _copied)(kind, codec, content_of, made)


def _copied(kind: RefType, codec: Codec, content_of: Any, made: Any) -> Coder:
    content = codec.coder(kind.content)

    def write(value: Any, words: Words, writer: Writer) -> None:
        held = content_of(value, writer)()
        if kind.kind is not tuple:
            writer.note_copy(value)
        content.write(held, words, writer)

    return Coder(
        write, lambda words, reader: made(lambda: content.read(words, reader), lambda x: x, reader)
    )


def _boxed(kind: RefType, codec: Codec, content_of: Any, made: Any) -> Coder:
    group = codec.schema.boxes.leader(kind.box)
    if (later := codec.boxes.get(group)) is None:  # Its type may refer to itself.
        later = codec.boxes[group] = []
        try:
            later.append(SlotCoder(codec.schema.content_of(group) or _NOTHING, codec))
        except Unsupported:
            del codec.boxes[group]
            raise

    def write(value: Any, words: Words, writer: Writer) -> None:
        held = content_of(value, writer)
        if id(value) not in writer.addresses:
            address, target = later[0].new(1, writer)
            writer.addresses[id(value)] = address, (group, value)
            writer.waiting[address] = lambda: later[0].write([held()], target, writer)
        address, (box, _) = writer.addresses[id(value)]
        if box != group:
            raise Misfit
        words.append(WORD.pack(address))

    def read(words: Iterator[bytes], reader: Reader) -> Any:
        (address,) = WORD.unpack(next(words))
        if address not in reader.made:
            if address in reader.begun:
                raise RuleError("a dict, set or deque that holds itself cannot leave compiled code")
            reader.begun.add(address)
            keep = functools.partial(reader.made.setdefault, address)
            made(lambda: later[0].read(address, 1, reader)[0], keep, reader)
        return reader.made[address]

    return Coder(write, read)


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
    return int(runtime.layout_parts(packed)[0])
