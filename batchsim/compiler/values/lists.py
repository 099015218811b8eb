"""Lists. While a list's length is a constant its items are known one by one, and cost nothing.
Once its length varies, or a long one is written at a varying index, they move to the arena."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from batchsim.compiler.backend.runtime import ARENA_LIMIT
from batchsim.compiler.context import Ended, trace
from batchsim.compiler.ir.code import Block, Node
from batchsim.compiler.values import control
from batchsim.compiler.values.arithmetic import both, negate
from batchsim.compiler.values.base import AbstractValue, Varies, is_constant, is_same
from batchsim.compiler.values.choices import options_of
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import BOOL, INT, SIZE, Num, Size, operand, pick
from batchsim.compiler.values.refs import RecordType, Ref, RefType
from batchsim.compiler.values.slots import Slots, slot_shape
from batchsim.compiler.values.types import AbstractType, Heap, Known, Opaque, OpaqueType, known
from batchsim.compiler.values.visiting import count

_LONGEST_SELECTED = 16  # A longer list moves to the arena once it is written at a varying index.
_MOST_BOXES_SELECTED = 4  # And so does one with boxed objects, even to be read.
_MOST_INLINE = 8  # Items that vary, in a list that is stored as one value.
_LONGEST_RUN = 8
_LEAST_WORDS, _LEAST_SLOTS = 16, 4  # The room that a list has at first.
_NO_ITEM = Known(None, {})  # Takes no room, for the slots of a list that is always empty.


class ListRef(Ref):
    """A list; or with the `kind` tuple, a tuple whose length varies."""

    is_sequence = True

    @classmethod
    def of(cls, items: Iterable[object] = ()) -> "ListRef":
        return cls.new(list, KnownItems(tuple(items)))

    def read(self) -> "KnownItems | ArenaList":
        return super().read()

    def known_items(self) -> tuple[Any, ...] | None:
        """Its items, unless they lie in the arena."""
        content = self.read()
        return content.values if isinstance(content, KnownItems) else None

    def is_always_empty(self) -> bool:
        """Whether no item is ever put in it, whatever is known of its length."""
        content = self.read()
        return not content.values if isinstance(content, KnownItems) else content.item is None

    def as_constant(self, settle: Callable[[object], object]) -> object:
        if (items := self.known_items()) is None:
            raise Varies
        return self.kind(map(settle, items))

    def length(self) -> Size:
        record = self._record()
        return len(record.items) if record else self.read().length()

    def item_at(self, index: Size) -> Any:
        if not isinstance(index, Num):
            return self.read_part(index) if self._record() else self.read().item_at(index)
        content = self.read()
        if (
            isinstance(content, KnownItems)
            and not self.slot()
            and _is_slow_to_select(content.values)
        ):
            trace().heap[self] = content = content.fitting()  # No other name could tell.
        return content.item_at(index)

    def _record(self) -> "KnownItemsType | None":
        """The layout of its box, if it is in one that holds the items themselves."""
        slot = self.slot()
        return slot.item if slot and isinstance(slot.item, KnownItemsType) else None

    def append(self, item: object) -> None:
        self.write(self.read().appended(item))

    def extend(self, more: "ListRef | tuple[Any, ...]") -> None:
        content = more.read() if isinstance(more, ListRef) else KnownItems(tuple(more))
        self.write(self.read().extended(content))

    def set_item(self, index: Size, item: object) -> None:
        """For an index that is known to be in range, and not negative."""
        if not isinstance(index, Num) and self._record() and self.write_part(index, item):
            return
        self.require_changeable()
        before = self.read()
        if (after := before.with_item(index, item)) is not before or not self.slot():
            self.write(after)

    def truncate(self, size: Size) -> None:
        """Keep the first `size` items."""
        self.write(self.read().truncated(size))

    def copy(self) -> "ListRef":
        return ListRef.new(list, self.read().copy())

    def as_tuple(self) -> "tuple[Any, ...] | ListRef":
        """For a list that nothing else refers to."""
        content = self.read()
        return content.values if isinstance(content, KnownItems) else ListRef.new(tuple, content)


@dataclass(eq=False)
class KnownItems(AbstractValue):
    values: tuple[Any, ...]

    def parts(self) -> tuple[object, ...]:
        return self.values

    def abstract_type(self, heap: Heap) -> "KnownItemsType":
        return KnownItemsType(known(self.values, heap))

    def has_grown_from(self, before: object) -> bool:
        return isinstance(before, KnownItems) and len(self.values) > len(before.values)

    def length(self) -> int:
        return len(self.values)

    def item_at(self, index: Size) -> Any:
        return control.select(self.values, index)

    def appended(self, item: object) -> "KnownItems":
        return KnownItems((*self.values, item))

    def extended(self, more: "KnownItems | ArenaList") -> "KnownItems | ArenaList":
        if isinstance(more, KnownItems):
            return KnownItems(self.values + more.values)
        if not self.values:
            return more.copy()
        return self.stored_as(_widened(more.item, self.values)).extended(more)

    def with_item(self, index: Size, item: object) -> "KnownItems | ArenaList":
        if not isinstance(index, Num):
            return KnownItems((*self.values[:index], item, *self.values[index + 1 :]))
        if len(self.values) > _LONGEST_SELECTED or _is_slow_to_select((*self.values[1:], item)):
            return self.fitting(item).with_item(index, item)
        choices = ((old, pick(negate(index ^ n), 1, 0)) for n, old in enumerate(self.values))
        return KnownItems(tuple(control.select((old, item), is_new) for old, is_new in choices))

    def truncated(self, size: Size) -> "KnownItems | ArenaList":
        if isinstance(size, Num):
            return self.fitting().truncated(size)
        return KnownItems(self.values[:size])

    def copy(self) -> "KnownItems":
        return KnownItems(self.values)

    def fitting(self, *items: object) -> "ArenaList":
        """In the arena, in slots that would hold these `items` too."""
        return self.stored_as(_widened(None, (*self.values, *items)))

    def stored_as(self, item: AbstractType | None) -> "ArenaList":
        result = ArenaList.allocate(item, len(self.values), _first_room(item, len(self.values)))
        _store_all(result.slots, 0, self.values)
        return result


@dataclass(eq=False)
class ArenaList(AbstractValue):
    item: AbstractType | None
    """The type of every slot. None if nothing is ever put in one."""
    size: Size
    capacity: Size
    address: Opaque

    @classmethod
    def allocate(cls, item: AbstractType | None, size: Size, capacity: Size) -> "ArenaList":
        address = Slots.allocate(item or _NO_ITEM, capacity).address
        return cls(item, size, capacity, Opaque(address))

    @functools.cached_property
    def slots(self) -> Slots:
        return Slots(self.item or _NO_ITEM, self.address.node)

    def abstract_type(self, heap: Heap) -> "ArenaListType":
        return ArenaListType(self.item, *known((self.size, self.capacity, self.address), heap))

    def length(self) -> Size:
        return self.size

    def item_at(self, index: Size) -> Any:
        if self.item is None:
            raise Ended
        return self.slots.load(index)

    def appended(self, item: object) -> "ArenaList":
        roomy = self.fitting(item).with_room(1)
        roomy.slots.store(roomy.size, item)
        return replace(roomy, size=roomy.size + 1)

    def extended(self, more: "KnownItems | ArenaList") -> "ArenaList":
        if isinstance(more, KnownItems):
            roomy = self.fitting(*more.values).with_room(len(more.values))
            _store_all(roomy.slots, self.size, more.values)
        elif more.item is None:
            return self
        else:
            roomy = self.stored_as(_slot_type(self.item, [more.item])).with_room(more.size)
            more._copy_to(roomy, self.size)
        return replace(roomy, size=self.size + more.length())

    def with_room(self, more: Size) -> "ArenaList":
        """With at least so many free slots."""
        now, needed = trace(), self.size + more
        if not isinstance(is_full := needed > self.capacity, Num):
            return self._moved(self.item, needed + self.size + 4) if is_full else self
        after, capacity = Block.taking(["ptr", "i64"]), operand(self.capacity, INT)
        growing, now.block = now.split(operand(is_full, BOOL))
        now.jump(after, self.address.node, capacity)
        now.block, growing.is_rare = growing, True
        grown = self._moved(self.item, needed + self.size + 4)
        now.jump(after, grown.address.node, operand(grown.capacity, INT))
        now.block, (address, capacity) = after, after.phis
        return replace(self, capacity=Num(capacity, INT, True), address=Opaque(address))

    def sliced(self, start: Size, step: Size, length: Size) -> "ArenaList":
        result = ArenaList.allocate(self.item, length, length + 4)
        if is_same(step, 1):
            result.slots.copy_from(self.slots, length, 0, start)
        else:
            for index in count(length, 0):
                result.slots.copy_from(self.slots, 1, index, start + index * step)
        return result

    def repeated(self, times: Size) -> "ArenaList":
        times = pick(both(times > 0, self.size > 0), times, 0)
        trace().insist(times < ARENA_LIMIT, MemoryError, "this list would be too long")
        result = ArenaList.allocate(self.item, size := self.size * times, size + 4)
        for turn in count(times, 0):
            result.slots.copy_from(self.slots, self.size, turn * self.size)
        return result

    def with_item(self, index: Size, item: object) -> "ArenaList":
        (fitted := self.fitting(item)).slots.store(index, item)
        return fitted

    def truncated(self, size: Size) -> "ArenaList":
        return replace(self, size=size)

    def copy(self) -> "ArenaList":
        return self._moved(self.item, self.size + 4)

    def fitting(self, *items: object) -> "ArenaList":
        """In slots that would hold these `items` too."""
        return self.stored_as(_widened(self.item, items))

    def stored_as(self, item: AbstractType | None) -> "ArenaList":
        return self if item == self.item else self._moved(item, self.size + _LEAST_SLOTS)

    def _moved(self, item: AbstractType | None, capacity: Size) -> "ArenaList":
        result = ArenaList.allocate(item, self.size, capacity)
        self._copy_to(result, 0)
        return result

    def _copy_to(self, other: "ArenaList", start: Size) -> None:
        if other.item == self.item:
            other.slots.copy_from(self.slots, self.size, start)
        elif self.item is not None:
            for index in count(self.size, 0):
                other.slots.store(start + index, self.slots.load(index))


def _first_room(item: AbstractType | None, size: int) -> int:
    """A list that starts long seldom grows, and its spare slots would fill a lane's heap."""
    return max(size, _LEAST_WORDS // max(slot_shape(item or _NO_ITEM)[0], 1), _LEAST_SLOTS)


def _store_all(slots: Slots, start: Size, values: tuple[object, ...]) -> None:
    """A long run of one value, as in `[None] * 64`, is copied from its first slot by a loop."""
    for _, run in itertools.groupby(values, id):
        first, *rest = run
        slots.store(start, first)
        for index in count(len(rest), _LONGEST_RUN):
            slots.copy_from(slots, 1, start + 1 + index, start)
        start += 1 + len(rest)


def _is_slow_to_select(values: tuple[object, ...]) -> bool:
    """Whether an item at a varying index is better loaded from slots than chosen among these."""
    if len(values) <= _MOST_BOXES_SELECTED:
        return False
    if any(isinstance(x, Ref) and x.box for value in values for x in options_of(value)):
        return True
    return len(values) > 2 * _LONGEST_SELECTED and not is_constant(values)


def _has_objects(kind: AbstractType) -> bool:
    return isinstance(kind, RefType) or any(map(_has_objects, kind.children()))


def _widened(item: AbstractType | None, values: Iterable[object]) -> AbstractType | None:
    """The type of slots that hold what `item` does, and these values."""
    distinct = {id(value): value for value in values}
    return _slot_type(item, known(tuple(distinct.values()), trace().heap))


def _slot_type(item: AbstractType | None, more: Iterable[AbstractType]) -> AbstractType | None:
    return functools.reduce(Merge.for_arena().unify, more, item)


@dataclass
class KnownItemsType(RecordType):
    items: tuple[AbstractType, ...]

    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        if isinstance(other, KnownItemsType) and len(self.items) == len(other.items):
            return KnownItemsType(tuple(map(merge.unify, self.items, other.items)))._compact(merge)
        return _in_arena(self, other, merge)

    def generalised(self, merge: Merge) -> AbstractType:
        return KnownItemsType(tuple(item.generalised(merge) for item in self.items))._compact(merge)

    def _compact(self, merge: Merge) -> AbstractType:
        """Many objects, or in the arena many of anything, are better in slots of their own."""
        if merge.may_copy or len(self.items) <= _MOST_INLINE:
            return self
        varying = [item for item in self.items if not isinstance(item, Known)]
        if not merge.is_in_arena:
            varying = [item for item in varying if _has_objects(item)]
        return (len(varying) > _MOST_INLINE and _in_arena(self, self, merge)) or self

    def place_of(self, key: int) -> int:
        return key

    def with_part(self, key: int, part: AbstractType) -> "KnownItemsType":
        return KnownItemsType((*self.items[:key], part, *self.items[key + 1 :]))

    def children(self) -> tuple[AbstractType, ...]:
        return self.items

    @property
    def size(self) -> AbstractType:
        return Known(len(self.items), {})

    def flatten(self, value: KnownItems, merge: Merge) -> list[Node]:
        return self._flatten_children(value.values, merge)

    def build(self, leaves: Iterator[Node], merge: Merge) -> KnownItems:
        return KnownItems(tuple(self._build_children(leaves, merge)))


@dataclass
class ArenaListType(AbstractType):
    """The items stay where they are. Only the length, capacity and address are leaves."""

    item: AbstractType | None
    size: AbstractType
    capacity: AbstractType
    address: AbstractType

    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        return _in_arena(self, other, merge)

    def generalised(self, merge: Merge) -> "ArenaListType":
        return ArenaListType(self.item, *(child.generalised(merge) for child in self.children()))

    def children(self) -> tuple[AbstractType, ...]:
        return self.size, self.capacity, self.address

    def inner_types(self) -> tuple[AbstractType, ...]:
        return *self.children(), *self.items

    @property
    def items(self) -> tuple[AbstractType, ...]:
        return () if self.item is None else (self.item,)

    def flatten(self, value: KnownItems | ArenaList, merge: Merge) -> list[Node]:
        stored = value.stored_as(self.item)
        return self._flatten_children((stored.size, stored.capacity, stored.address), merge)

    def build(self, leaves: Iterator[Node], merge: Merge) -> ArenaList:
        return ArenaList(self.item, *self._build_children(leaves, merge))


def _in_arena(
    first: KnownItemsType | ArenaListType, second: AbstractType, merge: Merge
) -> AbstractType | None:
    """The type of two lists whose lengths may differ."""
    if not isinstance(second, KnownItemsType | ArenaListType):
        joined = second.join(first, merge)  # Another form of list, such as a dict's, may know how.
        # The options of a Choice keep the order that `first` has, or no type would ever settle.
        is_list = isinstance(joined, KnownItemsType | ArenaListType)
        return first.join(joined, merge) if joined and is_list else joined
    item = _slot_type(None, (*first.items, *second.items))
    return ArenaListType(item, merge.unify(first.size, second.size), SIZE, OpaqueType("ptr"))
