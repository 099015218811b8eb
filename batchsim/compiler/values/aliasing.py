"""Finding where a copy could be told from its original.

Where paths meet with different small arrays, lists or objects, the result is a copy, which LLVM
keeps in registers. That is wrong only if one is then written and the other read, or if its identity
matters. The interpreter logs every such use as an `Event` in a block of the IR, and `review` looks
for these cases. The rule is then compiled again with references there.

A *mutable* is a `Ref`, or the memory of arrays. Like a variable, it holds another of Python's
objects each time that its code runs. This is an analysis of data flow over the IR's blocks: the
*facts* at a point include all that can be so on any path to it, however often its loops go round.
Mutables are set only where they are born or merged, and both cases replace the facts about them.
An address that is stored or passed on leads to `_ANYWHERE`, one mutable that only gains facts, and
which every pointer that no merge has set stands for.
"""

import enum
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from batchsim.compiler.context import Site, trace
from batchsim.compiler.errors import Line
from batchsim.compiler.ir.code import Block, Buffer, Function, Space

if TYPE_CHECKING:
    from batchsim.compiler.values.arrays import ArrayMemory
    from batchsim.compiler.values.refs import Ref
    from batchsim.compiler.values.trace import Findings

Mutable: TypeAlias = "Ref | ArrayMemory"
FIELDS: Site = ((0, 0),)
"""Stands for every assignment to a field of the task. See engine/kernel/fields."""


class Use(enum.StrEnum):
    BORN = enum.auto()
    READ = enum.auto()
    WRITE = enum.auto()
    COMPARE = enum.auto()
    """By `is`, with the other."""
    ESCAPE = enum.auto()
    """Its address is stored or passed on."""
    SEAL = enum.auto()
    """A list in the arena now holds a copy of it, which no write would reach."""
    COPY = enum.auto()
    """It stands for the other from here on."""
    MERGE = enum.auto()
    """All at once, some mutables come to stand for others. It has no subject."""
    BORROW = enum.auto()
    """A field holds it as a copy of the other, which another field may hold."""
    GUESS = enum.auto()
    """As BORROW, but it stands for the other from here on, unless that is one of the `held`."""
    RELEASE = enum.auto()
    """A field has let go of it, so what was borrowed from it may now stand for it."""


@dataclass
class Event:
    use: Use
    subject: "Mutable | None" = None
    other: "Mutable | None" = None
    place: tuple[Site, Line | None] = ((), None)
    """Of a COPY or a MERGE."""
    ways: Sequence[Mapping[Mutable, Collection[Mutable]]] = ()
    """Of a MERGE: for each way that it can go, what each new mutable may stand for."""
    held: Collection[Mutable] = ()
    function: Function = field(default_factory=lambda: trace().function)
    block: Block = field(default_factory=lambda: trace().block)
    line: Line | None = field(default_factory=lambda: trace().line)


class _Fact(enum.IntEnum):
    """Of two mutables, or of one given twice. With each go its causes, one bit for each."""

    SAME = enum.auto()
    """They may be one object in Python. The causes are the copies between them, if any."""
    BORROWED = enum.auto()
    """The first is a field's copy of the second."""
    STALE = enum.auto()
    """It may have missed a write."""
    REARRANGED = enum.auto()
    """It is a copy whose items lie otherwise than the original's."""
    SEALED = enum.auto()
    """A list in the arena may hold a copy of it."""


_Facts = dict[tuple[_Fact, int, int], int]
_ANYWHERE = 0  # Mutables are numbered.
_SEALED, _BY_FIELD = 1, 2  # The causes that are not the sites of copies.
_STARTS = (Use.MERGE, Use.COPY, Use.ESCAPE, Use.SEAL, Use.BORROW, Use.GUESS)  # Of all facts.


def review(
    events: list[Event], findings: "Findings", links: Sequence[tuple[Block, Block]] = ()
) -> list[Line | None]:
    """Add to `findings` what the next attempt must do otherwise, and give the lines concerned.

    Each of the `links` is followed like a jump from its first block to its second.
    """
    analysis, before = _Analysis(events, links), set(findings.by_reference)
    lines: list[Line | None] = []
    has_boxes = bool(findings.boxes)
    for (subject, line), causes in analysis.run().items():
        places = {site: at for site, (bit, at) in analysis.sites.items() if causes & bit}
        # References may do without the arena. Once that is in use, boxes take fewer attempts.
        is_ref, is_new = not isinstance(subject, Buffer), not before.issuperset(places)
        if causes & _BY_FIELD and FIELDS not in before:
            findings.by_reference.add(FIELDS)
        elif is_new and not (is_ref and has_boxes):
            findings.by_reference.update(places)
        elif is_ref:
            findings.boxes.box_later(subject.sites)
        lines += [line] if line or not places else places.values()
    return lines


class _Analysis:
    def __init__(self, events: list[Event], links: Sequence[tuple[Block, Block]]) -> None:
        self._links: dict[Block, list[Block]] = {}
        for source, target in links:
            self._links.setdefault(source, []).append(target)
        self.sites: dict[Site, tuple[int, Line | None]] = {}
        """The bit and the line of each place where copies are made."""
        self._found: dict[tuple[Any, Line | None], int] = {}
        self._merged = {new for event in events for way in event.ways for new in way}
        starts = [event for event in events if event.use in _STARTS]
        self._numbers: dict[object, int] = {None: _ANYWHERE}
        for mutable in (each for event in starts for each in (*_used(event), *_set(event))):
            if not self._is_anywhere(mutable):
                self._numbers.setdefault(mutable, len(self._numbers))
        # The engine reads these after the rule, which no event shows.
        self._outputs = {n: each for each, n in self._numbers.items() if _is_output(each)}
        self._events: dict[Block, list[Event]] = {}
        for event in self._with_calls(events) if starts else ():
            if self._number(event.subject) >= 0 or event.use is Use.COMPARE:
                self._events.setdefault(event.block, []).append(event)

    def run(self) -> dict[tuple[Any, Line | None], int]:
        """For each mutable and line where a copy shows, the causes."""
        functions = dict.fromkeys(events[0].function for events in self._events.values())
        blocks = [block for function in functions for block in function.blocks()]
        live = self._liveness(blocks)
        arriving: dict[Block, _Facts] = {block: {} for block in blocks}
        pending = self._events.keys() & blocks
        while pending:
            for block in filter(pending.__contains__, blocks):
                pending.remove(block)
                facts = dict(arriving[block])
                for event in self._events.get(block, ()):
                    facts = self._after(event, facts, live.get(id(event), -1))
                targets = (x for x in self._targets(block) if x in arriving)
                pending.update(x for x in targets if _widen(arriving[x], facts))
        return self._found

    def _targets(self, block: Block) -> Sequence[Block]:
        return [*block.targets, *self._links[block]] if block in self._links else block.targets

    def _with_calls(self, events: list[Event]) -> Iterator[Event]:
        """After what may be a recursive call, all that such calls do to their callers' objects.

        They copy none of these, and reach arrays only by way of `_ANYWHERE`.
        """
        inside = [event for event in events if event.function.is_recursive]
        own = {mutable for event in inside for mutable in _set(event)}
        uses = {
            (x.use, x.subject, x.other): x
            for x in inside
            if not (x.subject is None or isinstance(x.subject, Buffer) or x.subject in own)
        }
        effects = sorted(uses.values(), key=lambda x: (x.use is not Use.SEAL, x.use is Use.READ))
        for event in events:
            yield event
            if effects and event.use is Use.WRITE and self._is_anywhere(event.subject):
                yield from (replace(x, function=event.function, block=event.block) for x in effects)

    def _is_anywhere(self, mutable: object) -> bool:
        return _is_pointer(mutable) and mutable not in self._merged

    def _number(self, mutable: object) -> int:
        return _ANYWHERE if self._is_anywhere(mutable) else self._numbers.get(mutable, -1)

    def _bits(self, mutables: Iterator[Mutable]) -> int:
        return sum(1 << n for n in set(map(self._number, mutables)) if n > _ANYWHERE)

    def _liveness(self, blocks: list[Block]) -> dict[int, int]:
        """By the id of each merge, a bit for each mutable that is still used after it.

        Facts about the others are dropped there, or a chain of merges would pile them up.
        """
        always = sum(1 << n for n in (_ANYWHERE, *self._outputs))
        effects = {
            block: [(x, self._bits(_used(x)), self._bits(_set(x))) for x in reversed(events)]
            for block, events in self._events.items()
        }
        at_top, after, has_changed = dict.fromkeys(blocks, 0), {}, True
        while has_changed:
            has_changed = False
            for block in reversed(blocks):
                live = always
                for target in self._targets(block):
                    live |= at_top.get(target, 0)
                for event, used, replaced in effects.get(block, ()):
                    if event.ways:
                        after[id(event)] = live
                    live = live & ~replaced | used
                has_changed |= live != at_top[block]
                at_top[block] = live
        return after

    def _after(self, event: Event, facts: _Facts, live: int) -> _Facts:
        """The facts after an event. Those before it may be changed."""
        use, subject = event.use, self._number(event.subject)
        if use in (Use.MERGE, Use.COPY):
            return self._after_merge(event, facts, live)
        if use is Use.BORN:
            return {fact: causes for fact, causes in facts.items() if subject not in fact[1:]}
        if use is Use.WRITE:
            self._write(event, facts)
        elif use is Use.COMPARE:
            other = self._number(event.other)
            self._show(event, facts.get((_Fact.SAME, subject, other), 0))
            if all((_Fact.SEALED, n, n) in facts for n in (subject, other)):
                self._show(event, facts[_Fact.SEALED, subject, subject] & _SEALED)
        elif use in (Use.BORROW, Use.GUESS):
            _widen(facts, self._borrowed(event, facts))
        elif use is Use.RELEASE:
            loans = [fact[1:] for fact in facts if fact[0] is _Fact.BORROWED]
            for copy, original in (loan for loan in loans if (loan[0], subject) in loans):
                for alias in _aliases(facts, original):
                    _widen(facts, _same(copy, alias, _BY_FIELD))
        else:
            self._show(event, facts.get((_Fact.STALE, subject, subject), 0))
        if use is Use.SEAL:
            aliases = _aliases(facts, subject)
            _widen(facts, {(_Fact.SEALED, n, n): _SEALED | causes for n, causes in aliases.items()})
        elif use is Use.ESCAPE and subject != _ANYWHERE:
            _widen(facts, _renamed(facts, {subject: [(subject, 0), (_ANYWHERE, 0)]}, live))
        return facts

    def _after_merge(self, event: Event, facts: _Facts, live: int) -> _Facts:
        site, line = event.place
        bit = self.sites.setdefault(site, (4 << len(self.sites), line))[0]
        result: _Facts = {}
        ways: Sequence[Mapping[Any, Any]] = event.ways or [{event.subject: [event.other]}]
        for way in ways:
            heirs: dict[int, list[tuple[int, int]]] = {self._number(new): [] for new in way}
            for new, originals in way.items():
                heir = self._number(new)
                for number in map(self._number, originals):
                    cause = 0 if _is_pointer(new) else bit
                    if event.use is Use.COPY:  # With the original's order, it might be a view.
                        cause |= facts.get((_Fact.REARRANGED, number, number), 0)
                    heirs.setdefault(number, [(number, 0)]).append((heir, cause))
                if event.use is Use.MERGE and getattr(new, "is_rearranged", False):
                    _widen(result, {(_Fact.REARRANGED, heir, heir): bit})
            _widen(result, _renamed(facts, heirs, live))
        return result

    def _write(self, event: Event, facts: _Facts) -> None:
        subject = self._number(event.subject)
        self._show(event, facts.get((_Fact.SEALED, subject, subject), 0))
        for alias, causes in _aliases(facts, subject).items():
            if causes:
                _widen(facts, {(_Fact.STALE, alias, alias): causes})
                if alias in self._outputs:
                    self._show(event, causes)
        if subject == _ANYWHERE:  # It may be a call, which also reads.
            self._show(event, facts.get((_Fact.STALE, subject, subject), 0))

    def _borrowed(self, event: Event, facts: _Facts) -> _Facts:
        copy, held = self._number(event.subject), set(map(self._number, event.held))
        result: _Facts = {}
        for original in _aliases(facts, self._number(event.other)):
            result[_Fact.BORROWED, copy, original] = _BY_FIELD
            if event.use is Use.GUESS and original not in held - {_ANYWHERE}:
                result |= _same(copy, original, _BY_FIELD)
        return result

    def _show(self, event: Event, causes: int) -> None:
        if causes:
            key = event.subject, event.line
            self._found[key] = self._found.get(key, 0) | causes


def _is_pointer(mutable: object) -> bool:
    return isinstance(mutable, Buffer) and mutable.space is Space.POINTER


def _is_output(mutable: Any) -> bool:
    """A field's row is none: the engine reads the array that the field has by then."""
    return getattr(mutable, "space", None) is Space.ROW and not mutable.label


def _set(event: Event) -> Iterator[Mutable]:
    """The mutables that hold another object after the event."""
    if event.use in (Use.BORN, Use.COPY) and event.subject is not None:
        yield event.subject
    for way in event.ways[:1]:
        yield from way


def _used(event: Event) -> Iterator[Mutable]:
    if event.use not in (Use.BORN, Use.COPY) and event.subject is not None:
        yield event.subject
    if event.other is not None:
        yield event.other
    yield from (each for way in event.ways for originals in way.values() for each in originals)


def _same(a: int, b: int, causes: int) -> _Facts:
    facts = {(_Fact.SAME, a, b): causes, (_Fact.SAME, b, a): causes}
    return {} if a == b != _ANYWHERE else facts


def _aliases(facts: _Facts, subject: int) -> dict[int, int]:
    """Those that may be one object with `subject`, itself included, with the copies between."""
    own = _Fact.SAME, subject
    return {subject: 0} | {fact[2]: causes for fact, causes in facts.items() if fact[:2] == own}


def _widen(facts: _Facts, more: _Facts) -> bool:
    """Add `more` to `facts`, and tell whether any of it was new."""
    is_new = False
    for fact, causes in more.items():
        if (known := facts.get(fact)) is None or causes & ~known:
            facts[fact], is_new = causes | (known or 0), True
    return is_new


def _renamed(facts: _Facts, heirs: dict[int, list[tuple[int, int]]], live: int) -> _Facts:
    """The facts once each key of `heirs` has handed its own on to these (mutable, cause) pairs."""
    result: _Facts = {}
    itself = {(_Fact.SAME, number, number): 0 for number in heirs}
    for (kind, a, b), causes in (itself | facts).items():
        for first, cause in heirs.get(a, [(a, 0)]):
            is_pair = kind in (_Fact.SAME, _Fact.BORROWED)
            for second, other_cause in heirs.get(b, [(b, 0)]) if is_pair else [(first, 0)]:
                is_empty = is_pair and first == second != _ANYWHERE
                if live >> first & live >> second & 1 and not is_empty:
                    fact, added = (kind, first, second), cause | other_cause
                    result[fact] = result.get(fact, 0) | causes | added * (kind is _Fact.SAME)
    return result
