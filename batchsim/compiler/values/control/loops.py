"""Loops, which are unrolled if they are short."""

from collections.abc import Callable
from typing import Any

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.ir.code import Block, Node
from batchsim.compiler.values import arrays
from batchsim.compiler.values.base import AbstractValue, is_same
from batchsim.compiler.values.control.paths import built, merge_here, note_merge
from batchsim.compiler.values.control.recall import Recollection
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import SIZE, Num, Size
from batchsim.compiler.values.refs import InBox, Ref
from batchsim.compiler.values.types import AbstractType, Heap, Known

# A loop is unrolled while that takes no more operations, and no more rounds, than these.
_MOST_OPERATIONS, _MOST_ROUNDS = 600, 128
# One that fills a list may take this many times more, so that the list's length stays a constant.
_LIST_ALLOWANCE = 12
_MOST_BOXES = 8  # But a list of more boxed objects would go to the arena all the same.
_MOST_ATTEMPTS = 16


def repeat(
    body: Callable[[], None],
    rounds: Size | None = None,
    must_unroll: bool = False,
    counter: Ref | None = None,
) -> None:
    """Emit a loop that runs `body` until every path has left it, unrolled if it is short.

    `body` must keep whatever it changes in the heap. `rounds` is how often it is expected to run,
    if that is known. `counter` is a cell whose int is another in each round.
    """
    now = trace()
    rewind, refusals = now.mark(), len(now.refusals)
    key = (now.site, None if isinstance(rounds, Num) else rounds)
    if not isinstance(rounds, Num) and (must_unroll or key not in now.findings.rolled):
        entry = dict(now.heap)
        if _unroll(body, rounds, is_forced=must_unroll):
            return
        if len(now.refusals) == refusals and not (earlier := Recollection(entry)):
            # These rounds have shown much of what the first pass would.
            earlier.keep(*_widened({}, entry, entry, merge_here(entry)))
        rewind()
        now.findings.rolled.add(key)
    try:
        _roll(body, counter)
    except Unsupported as error:
        now.refuse(error)
    found = now.refusals[refusals:]
    if not isinstance(rounds, int) or rounds > _MOST_ROUNDS:
        return
    if not all(isinstance(each.__cause__, Forbidden) for each in found):
        # What was refused may need the counter as a constant, which it is once unrolled.
        rewind()
        if not _unroll(body, rounds, is_forced=True):
            now.refusals += found


def _unroll(body: Callable[[], None], rounds: int | None, is_forced: bool) -> bool:
    """Emit `body` once for each round. False if that was given up: the caller must then rewind."""
    now = trace()
    start, exits, refusals, before = now.emitted, len(now.exits), len(now.refusals), dict(now.heap)
    allowance, done = 1, 0
    while True:
        try:
            with now.variant(done):
                body()
        except Ended:
            return True
        done += 1
        if done == 1 and (
            grown := [x for x, got in before.items() if _has_grown(got, now.heap[x])]
        ):
            is_few = rounds is not None and rounds <= _MOST_BOXES
            allowance = _LIST_ALLOWANCE if is_few or not all(map(_ends_in_box, grown)) else 1
        is_counted = rounds is not None and done <= rounds
        expected = rounds if rounds is not None and is_counted else done
        if is_forced and is_counted:
            if len(now.refusals) > refusals:
                return False
            continue
        operations = (now.emitted - start) * expected / done  # By the end, at the rate so far.
        is_long = expected > 1 and operations > _MOST_OPERATIONS * allowance
        has_varying_end = not is_counted and len(now.exits) > exits
        if is_long or has_varying_end or expected > _MOST_ROUNDS * allowance:
            return False


def _has_grown(before: object, after: object) -> bool:
    return isinstance(after, AbstractValue) and after.has_grown_from(before)


def _ends_in_box(value: object, depth: int = 3) -> bool:
    """Whether a list's last item is boxed, or in turn the last item of that."""
    if not isinstance(value, Ref) or not depth:
        return False
    if value.box and not value.is_sequence:
        return True
    contents: Any = value.parts() if value.is_sequence else ()
    items = [item for content in contents for item in content.parts()]
    return bool(items) and _ends_in_box(items[-1], depth - 1)


def _roll(body: Callable[[], None], counter: Ref | None) -> None:
    """Emit one copy of `body`, with phis for all in the heap that it changes.

    That is not known beforehand. So the body is emitted again and again, each time with types that
    are wide enough for what the last attempt changed, until they stay the same.
    """
    now, entry = trace(), dict(trace().heap)
    rewind, merge = now.mark(), merge_here(entry, since=now.tick())
    # What would escape in a round must do so before the first.
    types, escaping = (earlier := Recollection(entry)).guess(merge)
    types |= {counter: SIZE} if counter else {}

    def leaves_of(heap: Heap) -> list[Node]:
        return [leaf for ref, kind in types.items() for leaf in merge.flatten(kind, heap[ref])]

    for _ in range(_MOST_ATTEMPTS):
        for ref in escaping:
            ref.escape()
        header = Block.taking([leaf for kind in types.values() for leaf in kind.leaf_types(merge)])
        now.jump(header, *leaves_of(entry))
        outside = {ref: got for ref in entry if type(got := now.heap[ref]) is InBox}
        above, now.block, now.known, phis = now.block, header, {}, iter(header.phis)
        top = entry | {ref: built(kind, phis, merge) for ref, kind in types.items()} | outside
        now.heap.update(top)
        note_merge(above, copies := merge.take_copies(), merge.take_originals())
        now.loop_starts.append(int(merge.since))
        try:
            with arrays.in_round(), now.variant(0):
                body()
            wider, escaping = _widened(types, entry, top, merge)
            if wider == types:
                leaves, originals = leaves_of(now.heap), merge.take_originals()
                escaping = _escaped(entry)
            earlier.keep(wider, escaping)
            if wider == types and all(ref in outside and ref not in types for ref in escaping):
                now.jump(header, *leaves)
                note_merge(now.block, copies, originals)
                return
        except Ended:
            return
        finally:
            now.loop_starts.pop()
        types = {ref: kind for ref, kind in wider.items() if ref not in escaping}
        refusals = list(now.refusals)
        rewind()
        now.refusals[:] = refusals  # The next attempt would meet only their POISON.
    raise Unsupported("a value in this loop gets a new type or shape each time round")


def _widened(
    types: dict[Ref, AbstractType], entry: Heap, top: Heap, merge: Merge
) -> tuple[dict[Ref, AbstractType], list[Ref]]:
    """After a round that began with the heap `top`: the types so far, and what has escaped."""
    heap, wider = trace().heap, dict(types)
    for ref, content in entry.items():
        if type(heap[ref]) is InBox:
            wider.pop(ref, None)
        elif ref in types or not _is_unchanged(top[ref], heap[ref]):
            before = types.get(ref) or Known(content, entry)
            wider[ref] = merge.unify(before, Known(heap[ref], heap))
    return wider, _escaped(entry)


def _escaped(entry: Heap) -> list[Ref]:
    heap = trace().heap
    return [
        ref for ref, got in entry.items() if type(heap[ref]) is InBox and type(got) is not InBox
    ]


def _is_unchanged(before: object, after: object) -> bool:
    """A frame's state is a new tuple after each round, whether or not anything in it is new."""
    if before is not after and type(before) is tuple and type(after) is tuple:
        return len(before) == len(after) and all(map(is_same, before, after))
    return is_same(before, after)
