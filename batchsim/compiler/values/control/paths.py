"""Making one path of several, and one value of those that they bring."""

import operator
from collections.abc import Collection, Hashable, Iterator
from itertools import compress
from typing import Any

from batchsim.compiler.context import Ended, Site, trace
from batchsim.compiler.ir.code import Block, Node
from batchsim.compiler.values.aliasing import Event, Mutable, Use
from batchsim.compiler.values.arrays import ArrayMemory, KnownArrays
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.refs import InBox, Ref
from batchsim.compiler.values.trace import Path
from batchsim.compiler.values.types import AbstractType, Heap, Known


def arrive(label: Hashable, promotes: bool = False) -> Any:
    """Merge the paths that left for `label`, go on from there, and give the value they brought.

    With `promotes`, numbers of unlike types become one number, and not a Choice.
    """
    now = trace()
    arrivals = [(path, value) for key, path, value in now.exits if key == label]
    if not arrivals:
        raise Ended
    now.exits[:] = [entry for entry in now.exits if entry.label != label]
    if len(arrivals) == 1:
        now.resume(arrivals[0][0])
        return arrivals[0][1]
    first, *others = paths = [path for path, _ in arrivals]
    heap = dict(first.heap)
    for path in others:
        for ref in heap.keys() - path.heap.keys():
            del heap[ref]
    changed = [ref for ref in _unlike(heap, paths) if not _has_escaped(ref, paths)]
    states = [(value, *(path.heap[ref] for ref in changed)) for path, value in arrivals]
    merge = merge_here(heap, promotes=promotes)
    common = merge.common(
        [Known(state, path.heap) for state, path in zip(states, paths, strict=True)]
    )

    known, rows, ways = _common_items(paths), [], []
    for place, state in enumerate(states):
        now.resume(paths[place])
        rows.append(merge.flatten(common, state))
        ways.append(merge.take_originals())
        paths[place] = now.path
    escaped = _escaped_on_all(heap, paths) if now.findings.boxes else []
    after = Block.taking(common.leaf_types(merge) + ["ptr"] * len(escaped))
    for path, leaves in zip(paths, rows, strict=True):
        now.resume(path)
        now.jump(after, *leaves, *(path.heap[ref].address for ref in escaped))
    now.resume(Path(after, heap, known))
    value, *contents = built(common, phis := iter(after.phis), merge)
    heap.update(zip(changed, contents, strict=True))
    heap.update(zip(escaped, map(InBox, phis), strict=True))
    for path, originals in zip(paths, ways, strict=True):
        note_merge(path.block, merge.copies, originals)
    return value


def _unlike(refs: Collection[Ref], paths: list[Path]) -> list[Ref]:
    """Those whose contents differ between the paths. Few do, so the rest must cost little."""
    first, found = list(map(paths[0].heap.__getitem__, refs)), set[Ref]()
    for path in paths[1:]:
        found.update(compress(refs, map(operator.is_not, first, map(path.heap.__getitem__, refs))))
    return list(filter(found.__contains__, refs) if len(found) > 1 else found)


def _has_escaped(ref: Ref, paths: list[Path]) -> bool:
    return any(ref.address_in(path.heap) for path in paths)


def _escaped_on_all(refs: Collection[Ref], paths: list[Path]) -> list[Ref]:
    """Have those that have lately escaped on any of the paths do so on all, which moves them on."""
    now = trace()
    found: list[Ref] = []
    while True:
        escaped = [ref for ref in _unlike(refs, paths) if _has_escaped(ref, paths)]
        if escaped == found:
            return found
        found = escaped
        for place, path in enumerate(paths):
            now.resume(path)
            for ref in found:
                ref.escape()
            paths[place] = now.path


def _common_items(paths: list[Path]) -> KnownArrays:
    """The array items that are known, and the same, on all of these paths."""
    known = dict(paths[0].known)
    for path in paths[1:]:
        for memory, items in list(known.items()):
            theirs = path.known.get(memory, {})
            known[memory] = {at: x for at, x in items.items() if is_same(x, theirs.get(at))}
    return {memory: items for memory, items in known.items() if items}


def merge_here(heap: Heap, **more: Any) -> Merge:
    now = trace()
    # In a recursive function, two references may lead to one array or object unseen.
    may_copy = now.site not in now.findings.by_reference and not now.is_recursive
    return Merge(heap, may_copy=may_copy, is_logged=True, **more)


def built(kind: AbstractType, leaves: Iterator[Node], merge: Merge) -> Any:
    """`kind.build`, whose copies are not logged as born or written, but by `note_merge`."""
    events = trace().events
    logged, value = len(events), kind.build(leaves, merge)
    del events[logged:]
    return value


def note_merge(
    block: Block, made: list[Mutable], *ways: list[set[Mutable]], site: Site | None = None
) -> None:
    """Tell `aliasing` what the copies and pointers of a merge stand for, from the end of `block`.

    Each of the `ways` in which it can go has the originals of each.
    """
    now, pairs = trace(), [dict(zip(made, originals, strict=True)) for originals in ways]
    for new, originals in (pair for way in pairs for pair in way.items()):
        for original in originals:
            if isinstance(new, ArrayMemory) and isinstance(original, ArrayMemory):
                new.add_source(original)
    if made:
        place = now.site if site is None else site, now.line
        now.events.append(Event(Use.MERGE, place=place, ways=pairs, block=block))
