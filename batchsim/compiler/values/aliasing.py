"""Finding where a copy could be told from its original.

Where paths meet with different small arrays or lists, the result is a copy, which LLVM keeps in
registers. That is wrong only if one is then written and the other read, or if its identity matters.
This looks for that in the trace's events, and the rule is compiled again with references there.
"""

import enum
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from batchsim.compiler.context import Site
from batchsim.compiler.errors import Line

if TYPE_CHECKING:
    from batchsim.compiler.values.arrays import ArrayMemory
    from batchsim.compiler.values.refs import Ref
    from batchsim.compiler.values.trace import Findings

Mutable: TypeAlias = "Ref | ArrayMemory"
_Places = frozenset[tuple[Site, Line | None]]
"""Where the copies were made that link two mutables."""


class Use(enum.StrEnum):
    BORN = enum.auto()
    READ = enum.auto()
    WRITE = enum.auto()
    COMPARE = enum.auto()
    """By `is`, with the other."""
    SEAL = enum.auto()
    """A list in the arena now holds a copy of it, which no write would reach."""
    COPY = enum.auto()
    """It stands for the other from here on."""
    LOOP = enum.auto()
    """The events up to the matching END are a loop's body. Neither has a subject."""
    END = enum.auto()


class Event(NamedTuple):
    use: Use
    subject: "Mutable | None" = None
    other: "Mutable | None" = None
    place: tuple[Site, Line | None] = ((), None)
    """Of a COPY."""


def review(events: list[Event], findings: "Findings") -> list[Line | None]:
    """Add to `findings` what the next attempt must do otherwise, and give the lines concerned."""
    conflicts = wrong_copies(events)
    findings.by_reference.update(conflicts)
    return list(conflicts.values())


def wrong_copies(events: list[Event]) -> dict[Site, Line | None]:
    """The line of each site whose copy shows."""
    copied = {each for x in events if x.use is Use.COPY for each in (x.subject, x.other)}
    kept = [event for event in events if event.subject is None or event.subject in copied]
    # For each mutable: those that are one object with it in Python; the copies that have made it
    # miss a write; and those that would make a sealed one miss a write to it.
    aliases: dict[Mutable | None, dict[Mutable | None, _Places]] = {each: {} for each in copied}
    stale: dict[Mutable | None, _Places] = dict.fromkeys(copied, frozenset())
    frozen = dict(stale)
    found: set[tuple[Site, Line | None]] = set()
    for use, subject, other, place in _loops_twice(iter(kept)):
        if use is Use.BORN:
            for alias in aliases[subject]:
                aliases[alias].pop(subject, None)
            aliases[subject], stale[subject], frozen[subject] = {}, frozenset(), frozenset()
        elif use is Use.WRITE:
            found |= frozen[subject]
            for alias, places in aliases[subject].items():
                stale[alias] |= places
        elif use is Use.READ:
            found |= stale[subject]
        elif use is Use.COMPARE:
            found |= aliases[subject].get(other, frozenset())
        elif use is Use.SEAL:
            for alias, places in aliases[subject].items():
                frozen[alias] |= places
        else:
            found |= stale[other]
            for alias, places in [(other, frozenset()), *aliases[other].items()]:
                if alias is not subject:
                    joined = aliases[subject].get(alias, frozenset()) | places | {place}
                    aliases[subject][alias] = aliases[alias][subject] = joined
    return dict(found)


def _loops_twice(events: Iterator[Event]) -> list[Event]:
    """In a loop, a write also comes before the reads above it."""
    result: list[Event] = []
    for event in events:
        if event.use is Use.END:
            break
        result += 2 * _loops_twice(events) if event.use is Use.LOOP else [event]
    return result
