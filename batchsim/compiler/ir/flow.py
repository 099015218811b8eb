"""The order in which to visit a graph of jumps: each node after those before it, loops together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Loop:
    header: Any
    body: list[Any]
    """The other nodes and the inner loops, in order."""


def nested_order(entry: Any, successors: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """The nodes that `entry` reaches, with each loop's in a `Loop`. A loop has one way in."""
    finished, seen = [], {entry}
    sources: dict[Any, list[Any]] = {entry: []}
    path = [(entry, list(successors(entry)))]
    while path:
        node, left = path[-1]
        if not left:
            finished.append(path.pop()[0])
            continue
        sources.setdefault(target := left.pop(), []).append(node)
        if target not in seen:
            seen.add(target)
            path.append((target, list(successors(target))))
    order = finished[::-1]
    rank = {node: place for place, node in enumerate(order)}

    def nested(nodes: list[Any]) -> list[Any]:
        result, taken = [], set()
        for node in nodes:
            if node in taken:
                continue
            work = [source for source in sources[node] if rank[source] >= rank[node]]
            if not work:
                result.append(node)
                continue
            inside = {node}
            while work:
                if (member := work.pop()) not in inside:
                    inside.add(member)
                    work += sources[member]
            taken |= inside
            result.append(Loop(node, nested(sorted(inside - {node}, key=rank.__getitem__))))
        return result

    return nested(order)


def nodes_in(order: list[Any]) -> Iterator[Any]:
    for node in order:
        if isinstance(node, Loop):
            yield node.header
            yield from nodes_in(node.body)
        else:
            yield node
