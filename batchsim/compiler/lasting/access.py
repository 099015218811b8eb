"""Loading a lane's variables into cells when compiled code starts, and saving them when it ends.

Both make copies. So `aliasing` is told of them as of a loop that runs from every save to every
load, and what must not be copied goes to the lane's heap.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.backend import heap
from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden
from batchsim.compiler.frontend.inspection import variable_key
from batchsim.compiler.ir.code import Block, Node, Space
from batchsim.compiler.lasting import histories
from batchsim.compiler.lasting import schema as at
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.held import NeedsHeap, RowType
from batchsim.compiler.lasting.histories import Access
from batchsim.compiler.lasting.prototype import Prototype
from batchsim.compiler.lasting.schema import LEAF_DTYPES, Schema, Stored, site_of
from batchsim.compiler.staging import Pointer, Value
from batchsim.compiler.values import arrays, control, visiting
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import POISON, UNBOUND, is_same
from batchsim.compiler.values.choices import options_of
from batchsim.compiler.values.numbers import INT, Num, operand, weak
from batchsim.compiler.values.refs import Cell, Ref
from batchsim.compiler.values.types import Known


class StateTooLarge(MemoryError):
    """A lane's heap has passed its limit. The lane is whole."""


class LaneAddress(NamedTuple):
    """All three can be read at the top of the function."""

    words: Num
    """The address of the list that `schema` describes."""
    start: Num
    offset: Num
    """The lane is `start + offset`. Vectorised code has several offsets at once."""


@dataclass(eq=False)
class VariableCell(Cell):
    place: Place = field(init=False)

    def read(self) -> Any:
        now, value = trace(), super().read()
        schema: Any = now.findings
        if self.place not in schema.read and value is not POISON:
            frame = now.frames[-1]
            access = histories.access_at(frame.program.code, frame.offset, self.place.name, value)
            if access is Access.READS:
                schema.read.add(self.place)
            elif access is Access.ADDS_TO_ITEM:
                schema.keyed.add(self.place)
        return value


@dataclass(eq=False)
class _Resting:
    """To `aliasing`: one of a variable's objects or arrays, between two calls."""

    sites: frozenset[Any] = frozenset()


class _Loaded(NamedTuple):
    value: object
    leaves: list[Node]
    copies: list[Any]
    contents: list[tuple[Ref, object]]
    kind: object


@dataclass
class Variables:
    """The loads and saves of one attempt at compiling."""

    prototype: Prototype
    schema: Schema
    _resting: dict[tuple[Place, int], _Resting] = field(default_factory=dict)
    _loads: list[Block] = field(default_factory=list)
    _saves: list[Block] = field(default_factory=list)
    _loaded: dict[Place, _Loaded] = field(default_factory=dict)
    _cells: dict[Place, VariableCell] = field(default_factory=dict)
    _first_event: int = 0

    def load(self, lane: LaneAddress) -> None:
        now, stored = trace(), self.schema.stored()
        with _outside_the_code():
            self._loads.append(_new_block())
            self._first_event = len(now.events)
            self._new_cells()
            columns = _Columns(lane, stored)
            if columns.root_count:
                heap.open_heap(_arena(), columns.heap_row())
            for each in stored:
                merge = self.schema.merge_for(
                    each.place, row_of=functools.partial(columns.row, each)
                )
                leaves = [columns.load(*leaf) for leaf in each.leaves]
                value = control.built(each.kind, iter(leaves), merge)
                now.heap[self._cells[each.place]], copies = value, merge.take_copies()
                contents = [(x, now.heap[x]) for x in copies if isinstance(x, Ref)]
                self._loaded[each.place] = _Loaded(value, leaves, copies, contents, each.kind)
                self._note_load(each.place, copies)
            for alias, place in self.schema.aliases.items():
                now.heap[self._cells[alias]] = now.heap[self._cells[place]]

    def save(self, lane: LaneAddress, may_change: bool = True) -> None:
        now = trace()
        if not may_change:
            self._refuse_changes()
        with _outside_the_code():
            self._check_aliases()
            changed = {x: now.heap[cell] for x, cell in self._cells.items() if self._has_changed(x)}
            kept = {x: self._to_store(x, value) for x, value in changed.items()}
            fitting = {x: value for x, value in kept.items() if self._widen(x, value)}
            stored = self.schema.stored()
            columns, saved = _Columns(lane, stored), [x for x in stored if x.place in fitting]
            flattened = self._flatten(saved, fitting, columns)
            originals = {x: [{c} for c in got.copies] for x, got in self._loaded.items()}
            for each, (leaves, sources) in zip(saved, flattened, strict=True):
                originals[each.place], before = sources, self._loaded.get(each.place)
                is_alike = before is not None and before.kind == each.kind
                for number, (leaf, where) in enumerate(zip(leaves, each.leaves, strict=True)):
                    if not (before and is_alike and leaf is before.leaves[number]):
                        columns.store(*where, leaf)
            for place, sources in originals.items():
                self._note_save(place, sources, changed.get(place))
            if columns.root_count:
                used = heap.close_heap(_arena(), columns.heap_row(), columns.root_count)
                fits = Num(used.node, INT, True) <= columns.word(at.MOST_BYTES)
                now.insist(fits, StateTooLarge, "the lane's state is too large")
            self._saves.append(now.block)
            _new_block()
            for cell in self._cells.values():
                del now.heap[cell]
            now.variables, self._loaded = {}, {}

    def pretend(self, lane: LaneAddress, make: Callable[[], dict[Place, object]]) -> None:
        """Save the values that `make` gives, in code that never runs."""
        with _outside_the_code():
            self._new_cells()
            trace().heap.update({self._cells[place]: value for place, value in make().items()})
        self.save(lane)

    def links(self) -> list[tuple[Block, Block]]:
        return [(save, load) for save in self._saves for load in self._loads]

    def _new_cells(self) -> None:
        now = trace()
        self._cells, self._loaded = {x: VariableCell.holding(POISON) for x in self.schema.types}, {}  # type: ignore[misc]
        now.variables = {}
        for place, cell in self._cells.items():
            cell.place = place
            now.variables[variable_key(self.prototype.owner(place), place.name)] = cell

    def _refuse_changes(self) -> None:
        """Each write since the load that may have reached a variable, or the lane's heap."""
        now, has_heap = trace(), at.root_count(self.schema.stored()) > 0
        names: dict[object, str] = {cell: place.name for place, cell in self._cells.items()}
        names |= {x: place.name for place, got in self._loaded.items() for x in got.copies}
        line = now.line
        for event in (x for x in now.events[self._first_event :] if x.use is Use.WRITE):
            subject = event.subject
            for each in (
                _pointed_to(subject) if isinstance(subject, arrays.ArrayMemory) else [subject]
            ):
                if name := names.get(each, "an object" * (has_heap and _is_loaded(each))):
                    now.line = event.line
                    now.refuse(
                        Forbidden(
                            f"{name} cannot be changed in a rule that also runs between steps"
                        )
                    )
        now.line = line

    def _check_aliases(self) -> None:
        held = trace().heap
        for alias, place in self.schema.aliases.items():
            a, b = held[self._cells[alias]], held[self._cells[place]]
            is_one = isinstance(a, Array) and isinstance(b, Array) and visiting.is_same_view(a, b)
            if not (is_one or is_same(a, b) or a is POISON or b is POISON):
                self.schema.apart.add(alias)

    def _has_changed(self, place: Place) -> bool:
        held, loaded = trace().heap, self._loaded.get(place)
        if place in self.schema.aliases:
            return False
        if loaded is None or held[self._cells[place]] is not loaded.value:
            return True
        return any(held.get(ref) is not content for ref, content in loaded.contents)

    def _to_store(self, place: Place, value: object) -> object:
        if place not in self.schema.forgotten or value is UNBOUND:
            return value

        def emptied(option: object) -> object:
            is_bare = not isinstance(option, Ref) and not histories.is_text(option)
            is_keyed = place in self.schema.keyed
            return None if is_bare else trace().call(histories.emptied, option, is_keyed, place)

        return control.resolved(emptied, value)

    def _widen(self, place: Place, value: object) -> bool:
        """Have the variable's type hold the value. False if this attempt cannot store it."""
        schema, before = self.schema, self.schema.types[place]
        merge = schema.merge_for(place)
        if _has_poison(own := Known(value, trace().heap)):
            return False
        try:
            kind = merge.unify(before, own).generalised(merge)
        except NeedsHeap:
            schema.by_reference.add(site_of(place))
            schema.types[place] = before and before.generalised(schema.merge_for(place))
            return self._widen(place, value)
        if _has_poison(kind):
            return False
        schema.types[place] = kind  # Even if they are equal, it may know of more sites.
        schema.widenings += kind != before
        return True

    def _flatten(
        self, saved: Sequence[Stored], values: dict[Place, object], columns: "_Columns"
    ) -> list[tuple[list[Node], list[set[Any]]]]:
        """The leaves and originals of each variable. Its arrays are copied to their rows."""

        def flatten(writer: _RowWriter) -> list[tuple[list[Node], list[set[Any]]]]:
            result = []
            for each in saved:
                merge = self.schema.merge_for(each.place, put=functools.partial(writer.put, each))
                result.append((merge.flatten(each.kind, values[each.place]), merge.originals))
            return result

        rewind = trace().mark()
        result = flatten(direct := _RowWriter(columns))
        if direct.has_overwritten:
            rewind()
            result = flatten(staged := _RowWriter(columns, saved))
            staged.finish()
        return result

    def _rest(self, place: Place, number: int) -> _Resting:
        return self._resting.setdefault((place, number), _Resting())

    def _is_copied(self, place: Place, mutable: object) -> bool:
        """An array in the heap is not: its address escapes, as if into a list."""
        is_in_heap = site_of(place) in self.schema.by_reference
        return not (is_in_heap and isinstance(mutable, arrays.ArrayMemory))

    def _note_load(self, place: Place, copies: list[Any]) -> None:
        now = trace()
        if place in self.schema.forgotten:  # What it stands for is taken to be added to.
            for each in copies:
                now.note(Use.BORN, each)
            copies = [_Resting()]
        numbers = [n for n, each in enumerate(copies) if self._is_copied(place, each)]
        origins: Any = [{self._rest(place, number)} for number in numbers]
        control.note_merge(now.block, [copies[n] for n in numbers], origins, site=site_of(place))
        if place in self.schema.forgotten:
            now.note(Use.WRITE, copies[0])

    def _note_save(self, place: Place, originals: list[set[Any]], value: object) -> None:
        if place in self.schema.forgotten:
            refs = {x for x in options_of(value) if isinstance(x, Ref)}
            if any(ref.box for ref in refs):
                self.schema.read.add(place)
            originals = [refs | {self._rest(place, 0)}]
        made: Any = [self._rest(place, number) for number in range(len(originals))]
        originals = [{x for x in each if self._is_copied(place, x)} for each in originals]
        control.note_merge(trace().block, made, originals, site=site_of(place))


def _has_poison(kind: Any) -> bool:
    return (
        kind.value is POISON if isinstance(kind, Known) else any(map(_has_poison, kind.children()))
    )


def _is_loaded(mutable: object) -> bool:
    """Whether it is known only by an address, which may have come from the lane's heap."""
    if isinstance(mutable, arrays.ArrayMemory):
        return mutable.space is Space.POINTER and not mutable.sources
    return isinstance(mutable, Ref) and mutable.address is not None


def _arena() -> Pointer:
    return Pointer(trace().function.parameters["arena"], np.int64)


def _new_block() -> Block:
    now = trace()
    now.jump(block := Block())
    now.block = block
    return block


@contextmanager
def _outside_the_code() -> Iterator[None]:
    """Here numbers keep their classes as in a user's code, whoever has asked for the work."""
    now = trace()
    before, now.frames, now.is_python_outside = (now.frames, now.is_python_outside), [], True
    try:
        yield
    finally:
        now.frames, now.is_python_outside = before


class _Columns:
    """One lane's part of each column."""

    def __init__(self, lane: LaneAddress, stored: Sequence[Stored]) -> None:
        self._lane, self.root_count = lane, at.root_count(stored)

    def word(self, index: int) -> Any:
        def read() -> Any:
            base = Pointer.at(Value(self._lane.words.node, INT), INT).node
            return weak(arrays.load(arrays.new_memory(Space.SHARED, INT, None, base), index))

        return trace().hoisted(("variables' word", index), read)

    def _base(self, index: int, dtype: np.dtype, size: int) -> Node:
        """The lane's address in the column of which the list has the address at `index`."""
        first = Pointer.at(Value(self.word(index).node, INT), INT).node
        rows = arrays.dense(arrays.new_memory(Space.SHARED, dtype, None, first), ())
        return arrays.address(rows, (self._lane.start + self._lane.offset) * size)

    def _memory(self, column: int, dtype: np.dtype, size: int, place: Place | None) -> Any:
        def locate() -> arrays.ArrayMemory:
            base, name = self._base(at.FIRST_COLUMN + column, dtype, size), f"column {column}"
            memory = arrays.new_memory(Space.ROW, dtype, size, base, name=name, label=name)
            memory.born, memory.site = 0, () if place is None else site_of(place)
            return memory

        self.word(at.FIRST_COLUMN + column)
        return trace().hoisted(("variables' column", column, dtype, size, place), locate)

    def row(self, stored: Stored, kind: RowType) -> Array:
        column = next(column for row, column in stored.rows if row is kind)
        size = int(np.prod(kind.shape))
        return arrays.dense(self._memory(column, kind.dtype, size, stored.place), kind.shape)

    def heap_row(self) -> Pointer:
        return Pointer(self._base(at.HEAP_ROWS, INT, heap.HEADER + self.root_count), INT)

    def load(self, kind: str, number: int) -> Node:
        if kind == "ptr":
            return Pointer.at(self.heap_row()[heap.HEADER + number], INT).node
        dtype = LEAF_DTYPES[kind]
        return operand(arrays.load(self._memory(number, dtype, 1, None), 0), dtype)

    def store(self, kind: str, number: int, leaf: Node) -> None:
        if kind == "ptr":
            self.heap_row()[heap.HEADER + number] = Pointer(leaf, INT).address
        else:
            dtype = LEAF_DTYPES[kind]
            arrays.store(self._memory(number, dtype, 1, None), 0, Num(leaf, dtype))


class _RowWriter:
    """Copies arrays to their rows: at once, or for the `staged` variables by way of a copy."""

    def __init__(self, columns: _Columns, staged: Sequence[Stored] = ()) -> None:
        self._columns, self._written = columns, set[object]()
        self.has_overwritten = False
        """Whether an array may have been read from a row that had already been written."""
        self._staged = {
            id(kind): (columns.row(each, kind), arrays.allocate(kind.shape, kind.dtype))
            for each in staged
            for kind, _ in each.rows
        }

    def put(self, stored: Stored, kind: RowType, array: Array) -> None:
        if self._staged:
            visiting.copy_into(self._staged[id(kind)][1], array)
            return
        row, source = self._columns.row(stored, kind), array.memory
        if not visiting.is_same_view(array, row):
            others = self._written - {row.memory}
            self.has_overwritten |= source in others or bool(others & _pointed_to(source))
            visiting.assign(row, array)
            self._written.add(row.memory)

    def finish(self) -> None:
        logged = len(trace().events)
        for row, copy in self._staged.values():
            visiting.copy_into(row, copy)
        del trace().events[logged:]


def _pointed_to(memory: arrays.ArrayMemory) -> set[object]:
    """Those that a pointer may lead to. One that was stored leads to no row."""
    found = [memory]
    for each in found:
        found += each.sources.difference(found) if each.space is Space.POINTER else ()
    return set(found)
