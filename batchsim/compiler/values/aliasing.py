"""Finding where a copy could be told from its original.

Where paths meet with different small arrays or lists, the result is a copy, which LLVM keeps in
registers. That is wrong only if one is then written and the other read, or if its identity matters.
This looks for that in the trace's events, and the rule is compiled again with references there.
"""

from collections.abc import Iterator
from typing import Any


def wrong_copies(events: list[tuple[Any, ...]]) -> dict[Any, Any]:
    """The line of each site whose copy shows."""
    tied = {item for event in events if event[0] == "tie" for item in event[1:3]}
    kept = [event for event in events if len(event) == 1 or event[1] in tied]
    peers: dict[Any, dict[Any, Any]] = {item: {} for item in tied}
    stale: dict[Any, set[Any]] = {item: set() for item in tied}
    frozen: dict[Any, set[Any]] = {item: set() for item in tied}
    found: set[Any] = set()
    for kind, item, *rest in _loops_twice(iter(kept)):
        if kind == "born":
            for peer in peers[item]:
                peers[peer].pop(item, None)
            peers[item], stale[item], frozen[item] = {}, set(), set()
        elif kind == "write":
            found |= frozen[item]
            for peer, places in peers[item].items():
                stale[peer] |= places
        elif kind == "read":
            found |= stale[item]
        elif kind == "compare":
            found |= peers[item].get(rest[0], set())
        elif kind == "seal":
            for peer, places in peers[item].items():
                frozen[peer] |= places
        else:
            source, place = rest
            found |= stale[source]
            for peer, places in [(source, frozenset()), *peers[source].items()]:
                if peer is not item:
                    joined = peers[item].get(peer, frozenset()) | places | {place}
                    peers[item][peer] = peers[peer][item] = joined
    return dict(found)


def _loops_twice(events: Iterator[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """In a loop, a write also comes before the reads above it."""
    result: list[tuple[Any, ...]] = []
    for event in events:
        if event[0] == "end":
            break
        result += 2 * _loops_twice(events) if event[0] == "loop" else [event]
    return result
