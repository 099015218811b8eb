"""What a set does with its list of members, and with the table that gives their order.

While all of it is constant, a real set does the work.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend.freezing import MISSING
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.python.containers import hash_tables, hashes, real_sets, searches
from batchsim.compiler.lib.python.containers.hashes import HashKind
from batchsim.compiler.lib.python.containers.real_sets import FILL, HEADER, MASK
from batchsim.compiler.lib.python.containers.watching import Watcher
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.base import is_constant, is_same
from batchsim.compiler.values.lists import ArenaList, KnownItems, ListRef
from batchsim.compiler.values.numbers import Flag, Size, pick
from batchsim.compiler.values.refs import Instance
from batchsim.compiler.values.sequences import Lazy

_MOST_KNOWN, _LONGEST_KNOWN_TABLE = 64, real_sets.words_for(128)
_NO_ORDER = "compiled code cannot go through this set in Python's order: use sorted()"


@dataclass
class Members:
    owner: Instance
    items: ListRef
    table: ListRef

    def length(self) -> Size:
        return self.items.length()

    def has(self, item: object) -> Flag:
        return searches.place_of(self.items.read(), self.table, item)[1]

    def add(self, item: object) -> None:
        if not searches.has_none(self.table) and self.fold(set.add, item):
            return
        item = searches.as_kept(item)

        def append() -> None:
            searches.append_key(self.items, item)
            searches.keep_indexed(self.items, self.table)

        control.branch(self.has(item), lambda: None, append)

    def discard(self, item: object) -> Flag:
        """Whether it was there."""
        place, is_found = searches.place_of(self.items.read(), self.table, item)
        if is_found is True and self.fold(set.discard, item):
            self._count_removals(1)
        else:
            control.branch(is_found, lambda: self._remove(place))
        return is_found

    def pop(self) -> object:
        trace().require(self.length() > 0, KeyError, "pop from an empty set")
        self._require_order()
        if self._has_pythons_order() and (real := self._real()) is not None:
            item = real.pop()
            self.become(real)
            self._count_removals(1)
            return item
        place = self.length() - 1
        if self._has_pythons_order():
            table = self._indexed()
            slot = hash_tables.next_used(table, self.owner.attribute("_finger"))
            self.owner.set_attribute("_finger", slot + 1)
            place = table.item_at(slot + HEADER)
        item = self.items.item_at(place)
        self._remove(place, is_indexed=True)
        return item

    def clear(self) -> None:
        self._count_removals(self.length())
        self.items.truncate(0)
        searches.clear(self.table)

    def is_unused(self) -> Flag:
        """Whether its table has neither members nor dummies."""
        table = self.table.read()
        return control.branch(
            table.length() > 0,
            lambda: equal(table.item_at(FILL), 0),
            lambda: equal(self.length(), 0),
        )

    def reserve(self, more: Size) -> None:
        """Make room for so many members at once, as is done for those of a set or a dict."""
        if self.items.is_always_empty() or self._has_pythons_order():
            table = self._indexed()
            self.table.write(searches.resized(table, hash_tables.size_for_more(table, more)))

    def tidy(self) -> None:
        """Drop the table's dummies, if there are many."""
        if not searches.has_none(self.table) and not self.fold(set.difference_update, ()):
            table = hash_tables.in_memory(self.table.read())
            self.table.write(searches.resized(table, hash_tables.size_to_tidy(table)))

    def copy_from(self, other: "Members") -> None:
        """For one that `is_unused`."""
        if other._has_pythons_order():
            own = self._indexed_as_empty()
            size = hash_tables.size_for_more(own, other.length())
            source = searches.indexed(other.items, other.table.read())
            self.table.write(
                hash_tables.rebuilt(source, pick(size > 0, size, own.item_at(MASK) + 1))
            )
        else:
            self.table.write(other.table.read().copy())
        self.items.write(other.items.read().copy())

    def take_over(self, other: "Members") -> None:
        """The members and the table of a set that is not used again."""
        self._count_removals(self.length() - other.length())
        self.items.write(other.items.read())
        self.table.write(other.table.read())

    def fold(self, method: Callable[..., object], *args: object) -> bool:
        """Have a real set make the change. False, with nothing done, if anything varies."""
        if not folding.is_plain(args) or (real := self._real()) is None:
            return False
        method(real, *args)
        self.become(real)
        return True

    def become(self, real: set | frozenset) -> None:
        """Take the members and the table of a constant."""
        table, items = real_sets.table_of(real, hashes.uses_own_strings()), tuple(real)
        if not table:
            items = in_one_order(real, self.items.known_items() or ())
        elif real_sets.is_as_if_added(real):
            table = []
        if len(items) > _MOST_KNOWN:
            self.items.truncate(0)
            self.items.write(self.items.read().fitting(items[0]))
            sequences.for_each(items, self.items.append)
        else:
            self.items.write(KnownItems(items))
        is_long = len(table) > _LONGEST_KNOWN_TABLE or (table and len(items) > _MOST_KNOWN)
        if table and not searches.can_index(self.items):
            table, is_long = [], False
        self.table.write(hash_tables.from_constant(table) if is_long else KnownItems(tuple(table)))
        if len(items) > _MOST_KNOWN and not table:
            searches.keep_indexed(self.items, self.table)
        if finger := real_sets.finger_of(real):
            self.owner.set_attribute("_finger", finger)

    def iterator(self, is_exact: bool) -> Lazy:
        """Unless it `is_exact`, it may have another order than Python's where that is unknown."""
        if is_exact:
            self._require_order()
        places: Any = None
        if self._has_pythons_order() and not self._has_only_one():
            if (real := self._real()) is not None:
                places = tuple(map((self.items.known_items() or ()).index, real))
            else:
                table = searches.indexed(self.items, self.table.read())
                places = ListRef.new(tuple, hash_tables.places_in_order(table, self.length()))
        return Lazy.at(_AtMember(None, self.owner, _stamp(self.owner), 0, places))

    def _real(self) -> Any:
        """An equal set, with an equal table. None unless all of it is constant."""
        items, table = self.items.known_items(), self.table.known_items()
        finger = self.owner.attribute("_finger")
        if items is None or table is None or not is_constant((table, finger)):
            return None
        return real_sets.remade(set, items, table, finger) if folding.is_plain(items) else None

    def _has_only_one(self) -> bool:
        return isinstance(size := self.length(), int) and size <= 1

    def _has_pythons_order(self) -> bool:
        """Whether it may have an order that is the same in every process, which its table gives."""
        hashed = hashes.sample_hash(self.items)
        return hashed.value is not None and HashKind.FIXED in hashed.kinds

    def _require_order(self) -> None:
        """Objects hash by their addresses, so that no order is Python's. An env may have any."""
        now, hashed = trace(), hashes.sample_hash(self.items)
        is_known = hashed.value is not None and not hashed.kinds & ~HashKind.FIXED
        if is_known or self._has_only_one():
            return
        if not hashes.uses_own_strings() and hashed.kinds is not HashKind.IDENTITY:
            hashes.use_own_strings()
        elif now.options.process is None or HashKind.UNORDERED in hashed.kinds:
            raise Unsupported(_NO_ORDER)
        else:
            now.scope.is_order_open = True

    def _indexed(self) -> ArenaList:
        self.table.write(table := searches.indexed(self.items, self.table.read()))
        return table

    def _indexed_as_empty(self) -> ArenaList:
        table = hash_tables.in_memory(self.table.read())
        return searches.resized(table, hash_tables.size_to_grow(table))

    def _remove(self, place: Size, is_indexed: bool = False) -> None:
        """The last member takes its place."""
        if not is_indexed and self._has_pythons_order():  # It leaves a dummy.
            self._indexed()
        searches.unindex(self.table, place, keeps_order=False)
        last = self.length() - 1
        if not is_same(place, last):
            self.items.set_item(place, self.items.item_at(last))
        self.items.truncate(last)
        self._count_removals(1)

    def _count_removals(self, count: Size) -> None:
        if not is_same(count, 0):
            self.owner.set_attribute("_removals", self.owner.attribute("_removals") + count)


def in_one_order(real: set | frozenset, earlier: tuple[object, ...] = ()) -> tuple[object, ...]:
    """A constant's members, in an order that is the same in every process if that can be."""
    is_fixed = hashes.uses_own_strings() or all(map(real_sets.has_fixed_hash, real))
    if is_fixed or not folding.is_plain(real):
        return trace().scope.items_of(real)
    places = {id(item): place for place, item in enumerate(earlier)}
    return tuple(sorted(real, key=lambda x: (places.get(id(x), len(places)), repr(x))))


def as_frozen(constant: set | frozenset) -> set | frozenset:
    """A constant with the table that it had when it was frozen."""
    scope = trace().scope
    if (table := scope.member(constant, real_sets.TABLE)) is MISSING or not table:
        return constant
    return real_sets.remade(set, scope.items_of(constant), table)


def with_members(owner: Any, function: Callable[..., object], *args: object) -> Any:
    """`function(members, *args)`, for a set."""

    def run(owner: Instance) -> object:
        lists = owner.attribute("_members"), owner.attribute("_table")
        return control.resolved(lambda *lists: function(Members(owner, *lists), *args), *lists)

    return control.resolved(run, owner)


def on_members(function: Callable[..., object]) -> Callable[..., Any]:
    """Make a function of `Members` one that overloads can call for a set."""
    return intrinsic(resolves=False)(lambda owner, *args: with_members(owner, function, *args))


def on_both(function: Callable[[Members, Members], object]) -> Callable[..., Any]:
    """Likewise, for two sets."""
    return on_members(lambda own, other: with_members(other, lambda theirs: function(own, theirs)))


def _stamp(owner: Instance) -> tuple[Size, Size]:
    return with_members(owner, Members.length), owner.attribute("_removals")


@dataclass(eq=False)
class _AtMember(Watcher):
    COMPLAINT = "Set changed during iteration"
    places: Any = None
    """Those of the members, in order; or None for the order of their list."""

    def stamp_now(self) -> tuple[Size, Size]:
        return _stamp(self.owner)

    def item(self) -> object:
        def read(places: object) -> object:
            place = self.index if places is None else sequences.item_at(places, self.index)
            return with_members(self.owner, lambda held: held.items.item_at(place))

        return control.resolved(read, self.places)

    def has_unlike_items(self) -> bool:
        is_known = not isinstance(self.places, ListRef)
        return is_known and sequences.has_unlike_items(self.owner.attribute("_members"))


def update_by_python(own: Members, other: object) -> bool:
    """`update` with a set or a dict, if both are constant. Otherwise False, with nothing done."""
    if isinstance(other, set | frozenset):
        return own.fold(set.update, as_frozen(other))
    if isinstance(other, Instance) and other.python_type is dict:
        keys = sequences.listed_items(other.attribute("_keys"))
        return (
            folding.is_plain(keys)
            and keys is not None
            and own.fold(set.update, dict.fromkeys(keys))
        )
    if isinstance(other, Instance):
        held = Members(other, other.attribute("_members"), other.attribute("_table"))
        is_listed = isinstance(held.items, ListRef) and isinstance(held.table, ListRef)
        return is_listed and (real := held._real()) is not None and own.fold(set.update, real)
    return isinstance(other, dict) and own.fold(set.update, dict.fromkeys(other))
