"""What a dict does with its three lists: of keys, of values, and for the table of `searches`."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from batchsim.compiler.context import trace
from batchsim.compiler.lib.python.containers import records, searches, splices
from batchsim.compiler.lib.python.containers.records import KeyedItems, is_present, only_if, present
from batchsim.compiler.lib.python.containers.watching import Watcher
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import either, negate
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.lists import KnownItems, ListRef
from batchsim.compiler.values.numbers import Flag, Size, pick
from batchsim.compiler.values.refs import Instance
from batchsim.compiler.values.sequences import PAST_ANY_END, Lazy, Take

_MOST_PLACES = 3  # That one key has in a record.
_MOST_OPTIONS = 8  # Of a key that is added to a record, each on a path of its own.


def _is_name(key: object) -> bool:
    return type(key) is str


def _listed(items: ListRef) -> Any:
    """Its content, without a record's gaps."""
    return content.as_list() if isinstance(content := items.read(), KeyedItems) else content


def _item_at(items: ListRef, place: Size) -> object:
    content = items.read()
    has_gaps = isinstance(content, KeyedItems) and content.has_gaps
    return (_listed(items) if has_gaps else items).item_at(place)


@dataclass
class Entries:
    owner: Instance
    keys: ListRef
    values: ListRef
    table: ListRef

    def record(self) -> KeyedItems | None:
        """Its values with their keys, if it is a record or could be one."""
        keys, values = self.keys.read(), self.values.read()
        if not (isinstance(keys, KnownItems) and isinstance(values, KnownItems)):
            return None
        if (
            isinstance(keys, KeyedItems)
            and isinstance(values, KeyedItems)
            and keys.keys == values.keys
        ):
            return values
        has_gaps = any(isinstance(x, KeyedItems) and x.has_gaps for x in (keys, values))
        if has_gaps or len(keys.values) > records.MOST_FIELDS:
            return None
        return KeyedItems(values.values, keys.values) if all(map(_is_name, keys.values)) else None

    def length(self) -> Size:
        return self.keys.length()

    def has(self, key: object) -> Flag:
        if record := self._record_for(key):
            return control.resolved(lambda key: _any_present(_under(record, key)), key)
        return searches.place_of(_listed(self.keys), self.table, key)[1]

    def fetch(self, key: object, otherwise: Callable[[], object]) -> object:
        """The key's value, or else `otherwise()`."""
        if record := self._record_for(key):
            return control.resolved(lambda key: _first(_under(record, key), otherwise), key)
        place, is_found = searches.place_of(keys := _listed(self.keys), self.table, key)

        def found() -> object:
            searches.note_found(keys, key)
            return _item_at(self.values, place)

        return control.branch(is_found, found, otherwise)

    def store(self, key: Any, value: object) -> None:
        record = self.record() if all(map(_is_name, options_of(key))) else None
        if record and isinstance(key, Choice):
            is_new = record.has_gaps or not set(options_of(key)) <= set(record.keys)
            if is_new and len(options_of(key)) <= _MOST_OPTIONS and not trace().loop_starts:
                control.for_options(key, lambda option: self.store(option, value))
                return
        elif record and self._store_field(record, key, value):
            return
        place, is_found = self._place(key := searches.as_kept(key))

        def add() -> None:
            searches.append_key(self.keys, key)
            self.values.append(value)

        control.branch(is_found, lambda: self.values.set_item(place, value), add)
        searches.keep_indexed(self.keys, self.table)

    def pop(self, key: object, otherwise: Callable[[], object]) -> object:
        if _is_name(key) and (record := self.record()):
            held = _under(record, key)
            if held:
                self._count_removals(pick(_any_present(held), 1, 0))
                self._write([(name, x) for name, x in _pairs(record) if name != key])
            return _first(held, otherwise)
        place, is_found = self._place(key)
        return control.branch(is_found, lambda: self.remove(place)[1], otherwise)

    def remove(self, place: Size) -> tuple[object, object]:
        """Gives the key and the value that were at this place."""
        self._close_gaps()
        item = self.keys.item_at(place), self.values.item_at(place)
        splices.delete(self.keys, place)
        splices.delete(self.values, place)
        searches.unindex(self.table, place, keeps_order=True)
        self._count_removals(1)
        return item

    def put_first(self, key: object, value: object) -> None:
        """For a key that it does not have."""
        self._close_gaps()
        splices.insert(self.keys, 0, key)
        splices.insert(self.values, 0, value)
        searches.clear(self.table)

    def clear(self) -> None:
        self._count_removals(self.length())
        for items in (self.keys, self.values):
            items.truncate(0)
        searches.clear(self.table)

    def note_record(self) -> None:
        """From now on it merges as a record, if it could be one."""
        if record := self.record():
            self._write(_pairs(record))

    def place(self, key: object) -> Size:
        return self._place(key)[0]

    def _place(self, key: object) -> tuple[Size, Flag]:
        self._close_gaps()
        return searches.place_of(self.keys.read(), self.table, key)

    def _record_for(self, key: object) -> KeyedItems | None:
        """The record, if a key is to be looked up in that and not in the lists."""
        if not all(map(_is_name, options_of(key))) or not (record := self.record()):
            return None
        return record if record.has_gaps or _is_name(key) else None

    def _store_field(self, record: KeyedItems, key: str, value: object) -> bool:
        """False if it can no longer be a record."""
        pairs = _pairs(record)
        places = [place for place, name in enumerate(record.keys) if name == key]
        was_present = _any_present(_under(record, key))
        most_places = 1 if trace().loop_starts else _MOST_PLACES  # A loop would add ever more.
        if len(places) == 1 and was_present is True:
            pairs[places[0]] = key, value
            if isinstance(self.keys.read(), KeyedItems):
                self.values.write(KeyedItems(tuple(x for _, x in pairs), record.keys))
                return True
        elif places == [len(pairs) - 1]:
            pairs[-1] = key, value
        elif len(pairs) >= records.MOST_FIELDS or len(places) >= most_places:
            return False
        else:  # Where it was absent, it comes last.
            for place in places:
                pairs[place] = key, only_if(is_present(pairs[place][1]), value)
            pairs.append((key, only_if(negate(was_present), value)))
        self._write(pairs)
        return True

    def _write(self, pairs: list[tuple[str, object]]) -> None:
        names = tuple(name for name, _ in pairs)
        self.keys.write(KeyedItems(tuple(only_if(is_present(x), name) for name, x in pairs), names))
        self.values.write(KeyedItems(tuple(x for _, x in pairs), names))

    def _close_gaps(self) -> None:
        for items in (self.keys, self.values):
            if isinstance(content := items.read(), KeyedItems) and content.has_gaps:
                items.write(content.as_list())

    def _count_removals(self, count: Size) -> None:
        if not is_same(count, 0):
            self.owner.set_attribute("_removals", self.owner.attribute("_removals") + count)


def _pairs(record: KeyedItems) -> list[tuple[str, object]]:
    return list(zip(record.keys, record.values, strict=True))


def _under(record: KeyedItems, key: object) -> list[object]:
    return [value for name, value in _pairs(record) if name == key]


def _any_present(values: Iterable[object]) -> Flag:
    found: Flag = False
    for value in values:
        found = either(found, is_present(value))
    return found


def _first(values: list[object], otherwise: Callable[[], object]) -> object:
    """The one that is present."""
    if not values:
        return otherwise()
    first, *rest = values
    return control.branch(
        is_present(first), lambda: present(first), lambda: _first(rest, otherwise)
    )


def with_entries(owner: Any, function: Callable[..., object], *args: object) -> Any:
    """`function(entries, *args)`, for a dict."""

    def run(owner: Instance) -> object:
        held = owner.attributes()
        lists = held["_keys"], held["_values"], held["_table"]
        return control.resolved(lambda *lists: function(Entries(owner, *lists), *args), *lists)

    return control.resolved(run, owner)


def on_entries(function: Callable[..., object]) -> Callable[..., Any]:
    """Make a function of `Entries` one that overloads can call for a dict."""
    return intrinsic(resolves=False)(lambda owner, *args: with_entries(owner, function, *args))


class Walk(NamedTuple):
    gives_keys: bool
    gives_values: bool
    is_reversed: bool = False
    looks_at_end: bool = True

    def item(self, key: Callable[[], object], value: Callable[[], object]) -> object:
        if self.gives_keys and self.gives_values:
            return key(), value()
        return key() if self.gives_keys else value()


@dataclass(eq=False)
class _AtEntry(Watcher):
    COMPLAINT = "dictionary keys changed during iteration"

    def stamp_now(self) -> tuple[Size, Size]:
        return _stamp(self.owner)

    def looks_at_end(self) -> bool:
        return self.way.looks_at_end

    def item(self) -> object:
        place = self.stamp[0] - 1 - self.index if self.way.is_reversed else self.index

        def read(held: Entries) -> object:
            parts = (lambda x=x: _item_at(x, place) for x in (held.keys, held.values))
            return self.way.item(*parts)

        return with_entries(self.owner, read)

    def has_unlike_items(self) -> bool:
        held = self.owner.attributes()
        return any(sequences.has_unlike_items(held[name]) for name in ("_keys", "_values"))

    def for_each(self, iterator: Lazy, take: Take) -> object:
        """A record with gaps has a branch for each entry, in which its key is a constant."""
        keys = None if isinstance(self.owner, Choice) else self.owner.attribute("_keys")
        record = keys.read() if isinstance(keys, ListRef) else None
        if not (isinstance(record, KeyedItems) and record.has_gaps and is_same(self.index, 0)):
            return super().for_each(iterator, take)
        place = self

        def visit(key: str) -> None:
            place.require_unchanged()
            iterator.write(replace(place, index=place.index + 1))
            take(self.way.item(lambda: key, lambda: with_entries(self.owner, _value_of, key)))

        for key, marked in _pairs(record)[:: -1 if self.way.is_reversed else 1]:
            control.branch(flag := is_present(marked), functools.partial(visit, key))
            place = replace(place, index=place.index + pick(flag, 1, 0))
        place.require_unchanged()
        iterator.write(replace(self, index=PAST_ANY_END))
        return None


def _value_of(held: Entries, key: object) -> object:
    return held.fetch(key, lambda: trace().require(False, KeyError, key))


def _stamp(owner: Instance) -> tuple[Size, Size]:
    return with_entries(owner, Entries.length), owner.attribute("_removals")


@intrinsic()
def walked(owner: Any, *way: bool) -> Any:
    """An iterator over a dict, given the fields of a `Walk`."""
    return Lazy.at(_AtEntry(Walk(*way), owner, _stamp(owner)))
