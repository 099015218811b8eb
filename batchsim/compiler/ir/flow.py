"""The order in which to visit a graph of jumps: each node after those before it, loops together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

_N = TypeVar("_N")


@dataclass(eq=False)
class Loop(Generic[_N]):
    header: _N
    body: "list[_N | Loop[_N]]"
    """The other nodes and the inner loops, in order."""


def nested_order(entry: _N, successors: Callable[[_N], Iterable[_N]]) -> list[_N | Loop[_N]]:
    """The nodes that `entry` reaches, with each loop's in a `Loop`. A loop has one way in."""
    finished, seen = [], {entry}
    sources: dict[_N, list[_N]] = {entry: []}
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

    def nested(nodes: list[_N]) -> list[_N | Loop[_N]]:
        result: list[_N | Loop[_N]] = []
        taken: set[_N] = set()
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


def nodes_in(order: list[_N | Loop[_N]]) -> Iterator[_N]:
    for node in order:
        if isinstance(node, Loop):
            yield node.header
            yield from nodes_in(cast("list[_N | Loop[_N]]", node.body))
        else:
            yield node
