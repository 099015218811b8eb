"""Dicts whose keys are constant strings, of which some may be there only on some paths.

After `if done: info["score"] = score`, such a *record* still has its entries one by one, and costs
nothing. The value of one that may be absent is a Choice with the option UNBOUND. Both of the dict's
lists then hold `KeyedItems`, which merge key by key. In memory they are ordinary lists again.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Node
from batchsim.compiler.values import control
from batchsim.compiler.values.arithmetic import equal, negate
from batchsim.compiler.values.base import UNBOUND
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.lists import ArenaList, KnownItems, KnownItemsType
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import Flag, Size, pick
from batchsim.compiler.values.tables.families import OneOf
from batchsim.compiler.values.types import AbstractType, Heap, Known, known

MOST_FIELDS = 96
_ABSENT = Known(UNBOUND, {})


def _absent_tag(value: object) -> int | None:
    is_choice = isinstance(value, Choice) and not isinstance(value, OneOf)
    options = value.options if is_choice else (value,)  # type: ignore[attr-defined]
    return next((tag for tag, x in enumerate(options) if x is UNBOUND), None)


def is_present(value: Any) -> Flag:
    if (tag := _absent_tag(value)) is None or value is UNBOUND:
        return tag is None
    return negate(equal(value.tag, tag))


def present(value: Any) -> object:
    """What it is on a path where it `is_present`."""
    if (tag := _absent_tag(value)) is None:
        return value
    rest = value.options[:tag] + value.options[tag + 1 :]
    return Choice(pick(value.tag > tag, value.tag - 1, value.tag), rest) if rest[1:] else rest[0]


def only_if(condition: Flag, value: object) -> object:
    return control.select((UNBOUND, value), pick(condition, 1, 0))


@dataclass(eq=False)
class KeyedItems(KnownItems):
    """A key may occur again, for another place in the order. Only one of those is ever present."""

    keys: tuple[str, ...] = ()

    @functools.cached_property
    def has_gaps(self) -> bool:
        return any(_absent_tag(value) is not None for value in self.values)

    def abstract_type(self, heap: Heap) -> Any:
        return KeyedItemsType(self.keys, known(self.values, heap))

    def length(self) -> Any:
        if not self.has_gaps:
            return len(self.values)
        return sum(pick(is_present(value), 1, 0) for value in self.values)

    def copy(self) -> "KeyedItems":
        return KeyedItems(self.values, self.keys)

    def as_list(self) -> KnownItems | ArenaList:
        """Just the values that are present."""
        return self.fitting() if self.has_gaps else self

    def fitting(self, *items: object) -> ArenaList:
        if not self.has_gaps:
            return super().fitting(*items)
        kinds = known((*self.values, *items), trace().heap)
        return self.stored_as(_list_type(kinds, Merge.for_arena()).item)

    def stored_as(self, item: AbstractType | None) -> ArenaList:
        if not self.has_gaps:
            return super().stored_as(item)
        result = ArenaList.allocate(item, 0, len(self.values) + 1)
        size: Size = 0
        for value in self.values:
            flag = is_present(value)
            control.branch(flag, lambda x=value, n=size: result.slots.store(n, present(x)))  # type: ignore[misc]
            size += pick(flag, 1, 0)
        return result.truncated(size)


def _list_type(items: Sequence[AbstractType], merge: Merge) -> Any:
    """That of a list in the arena, with any of these items."""
    options = (x for item in items for x in item.options(merge) if x != _ABSENT)
    return merge.unify(KnownItemsType(tuple(options)), KnownItemsType(()))


def _places(keys: Iterable[str], among: Sequence[str]) -> list[int] | None:
    """Those of the keys, if they occur in this order."""
    rest = iter(enumerate(among))
    places = [next((place for place, other in rest if other == key), -1) for key in keys]
    return None if -1 in places else places


def _spread(keys: Sequence[str], items: Sequence[Any], among: Sequence[str], gap: Any) -> Any:
    """The items of some keys, with a `gap` for each of the others."""
    if keys == among:
        return items
    placed = dict(zip(_places(keys, among) or (), items, strict=True))
    return tuple(placed.get(place, gap) for place in range(len(among)))


def _both_orders(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...] | None:
    """Keys among which each of these occurs in its own order. None if that takes too many."""
    keys, place = list(first), 0
    for key in second:
        if key in keys[place:]:
            place = keys.index(key, place)
        elif key in keys and trace().loop_starts:  # Each attempt at the loop could add another.
            return None
        else:
            keys.insert(place, key)
        place += 1
    return tuple(keys) if len(keys) <= MOST_FIELDS else None


@dataclass
class KeyedItemsType(AbstractType):
    keys: tuple[str, ...]
    items: tuple[AbstractType, ...]

    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        if isinstance(other, KnownItemsType) and not other.items:
            other = KeyedItemsType((), ())
        if not isinstance(other, KeyedItemsType):
            return merge.join(self._as_list(merge), other)
        # Only the merges of branches and loops are logged. The rest are for memory.
        if not merge.is_logged or (keys := _both_orders(self.keys, other.keys)) is None:
            return merge.join(self._as_list(merge), other._as_list(merge))
        columns = (_spread(each.keys, each.items, keys, _ABSENT) for each in (self, other))
        return KeyedItemsType(keys, tuple(map(merge.unify, *columns)))

    def generalised(self, merge: Merge) -> AbstractType:
        if not merge.is_logged:
            return self._as_list(merge).generalised(merge)
        return KeyedItemsType(self.keys, tuple(item.generalised(merge) for item in self.items))

    def children(self) -> tuple[AbstractType, ...]:
        return self.items

    def flatten(self, value: KnownItems, merge: Merge) -> list[Node]:
        keys = value.keys if isinstance(value, KeyedItems) else ()
        return self._flatten_children(_spread(keys, value.values, self.keys, UNBOUND), merge)

    def build(self, leaves: Iterator[Node], merge: Merge) -> KeyedItems:
        return KeyedItems(tuple(self._build_children(leaves, merge)), self.keys)

    def _as_list(self, merge: Merge) -> AbstractType:
        has_gaps = any(_ABSENT in item.options(merge) for item in self.items)
        return _list_type(self.items, merge) if has_gaps else KnownItemsType(self.items)
