"""Coders for lists and objects, as copies or in boxes."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from types import CellType
from typing import Any

from batchsim.compiler.errors import RuleError, Unsupported
from batchsim.compiler.frontend.freezing import cell_content
from batchsim.compiler.lasting import closures, graph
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
from batchsim.compiler.lasting.copying import blank
from batchsim.compiler.lib.registry import conversion_for, conversion_of
from batchsim.compiler.values import slots
from batchsim.compiler.values.base import UNBOUND
from batchsim.compiler.values.lists import ArenaListType, KnownItemsType
from batchsim.compiler.values.refs import AttributesType, RefType
from batchsim.compiler.values.types import AbstractType, Known

_NOTHING = Known(UNBOUND, {})  # The type of slots in which nothing is ever put.
_SPARE = 4  # Slots that a list has beyond its items.


coder_of.register(KnownItemsType, lambda kind, codec: in_turn(kind.items, codec))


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
    """A list, a tuple whose length varies, an object, or a closure's cell."""
    own, conversion = kind.kind, conversion_of(kind.kind)
    is_sequence = own in (list, tuple)
    if not (is_sequence or own is CellType or conversion or graph.has_attributes(own)):
        raise Unsupported(f"a {getattr(own, 'STANDS_FOR', own).__name__}")

    def content_of(value: Any, writer: Writer) -> Any:
        found = conversion_for(value) if conversion else None
        if (found.stand_in if found else type(value)) is not own:
            raise Misfit
        if id(value) in writer.constants and own is not tuple:
            raise Misfit
        if is_sequence:
            return lambda: value
        if own is CellType:
            return lambda: cell_content(value)
        return lambda: writer.converted(value, found) if found else graph.attributes_of(value)

    def made(content: Callable[[], Any], keep: Callable[[Any], Any], reader: Reader) -> Any:
        """`keep` gets the object as soon as there is one, since its content may lead back to it."""
        if conversion or own is tuple:
            return keep(reader.remade(content(), conversion) if conversion else tuple(content()))
        if own is list:
            keep(items := [])
            items += content()
            return items
        if own is CellType:
            return closures.fill(keep(CellType()), content())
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
        if kind.kind is not tuple and not graph.is_unchanging(value):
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
