"""Branches and loops on a lane's values, and the merging of the paths that they make."""

import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from batchsim.compiler import mistakes
from batchsim.compiler.context import MISTAKES, Ended, Site, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Block, Node
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.values import arrays
from batchsim.compiler.values.aliasing import Event, Mutable, Use
from batchsim.compiler.values.arithmetic import equal, negate
from batchsim.compiler.values.arrays import ArrayMemory, KnownArrays
from batchsim.compiler.values.base import AbstractValue, is_same
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.composites import Raised
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import BOOL, INT, NUMBERS, Flag, Num, Size, operand
from batchsim.compiler.values.refs import InBox, Ref
from batchsim.compiler.values.tables import columns, families
from batchsim.compiler.values.trace import Exit, Path
from batchsim.compiler.values.types import AbstractType, Heap, Known

# A loop is unrolled while that takes no more operations, and no more rounds, than these.
_MOST_OPERATIONS, _MOST_ROUNDS = 600, 128
# One that fills a list may take this many times more, so that the list's length stays a constant.
_LIST_ALLOWANCE = 12
_MOST_ATTEMPTS = 16
_LEAF_TYPES = {llvm_type(dtype): dtype for dtype in map(np.dtype, "?bhiqfd")}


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
        heap = {ref: content for ref, content in heap.items() if ref in path.heap}
    changed = [ref for ref, got in heap.items() if any(p.heap[ref] is not got for p in others)]
    changed = [ref for ref in changed if not any(ref.address_in(path.heap) for path in paths)]
    states = [(value, *(path.heap[ref] for ref in changed)) for path, value in arrivals]
    merge = _merge_here(heap, promotes=promotes)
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


def _escaped_on_all(refs: Collection[Ref], paths: list[Path]) -> list[Ref]:
    """Have those that have lately escaped on any of the paths do so on all, which moves them on."""
    now, first, found = trace(), paths[0].heap, []
    while True:
        unlike = {ref for path in paths[1:] for ref in refs if path.heap[ref] is not first[ref]}
        escaped = [x for x in refs if x in unlike and any(x.address_in(p.heap) for p in paths)]
        if escaped == found:
            return found
        found = escaped
        for place, path in enumerate(paths):
            now.resume(path)
            for ref in found:
                ref.escape()
            paths[place] = now.path


def attempt(label: Hashable, function: Callable[..., object], *args: object) -> None:
    """Run `function` on the current path, and leave for `label` with its result.

    An exception becomes one that the lane raises, unless it is a mistake in the rule.
    """
    try:
        value = function(*args)
    except Ended:
        pass
    except Exception as error:
        if mistakes.is_refusal(error):
            raise
        trace().throw(Raised(type(error), trace().line, error.args))
    else:
        trace().leave(label, value)


def branch(
    condition: object, then: Callable[[], object], otherwise: Callable[[], object] = lambda: None
) -> Any:
    """`then() if condition else otherwise()`. If the condition varies, both are emitted."""
    if not isinstance(condition, Num):
        return then() if condition else otherwise()
    now, label = trace(), object()
    for path, function in zip(now.fork(condition), (then, otherwise), strict=True):
        now.resume(path)
        attempt(label, function)
    return arrive(label)


def leave_if(condition: object, label: Hashable, value: object = None) -> None:
    """Leave for `label` with `value` where `condition` holds, and go on where it does not."""
    now = trace()
    if isinstance(condition, Num):
        leaving, staying = now.fork(condition)
        now.exits.append(Exit(label, leaving, value))
        now.resume(staying)
    elif condition:
        raise now.leave(label, value)


@functools.singledispatch
def for_options(choice: Choice, function: Callable[[Any], object], promotes: bool = False) -> Any:
    """Emit a branch for each option, which calls `function` on it, and merge the results.

    A mistake such as a TypeError is refused only if every option makes it. Otherwise it is raised
    at run time, in the lanes that have such an option.
    """
    now, label, errors, results = trace(), object(), [], {}

    def run(tag: int) -> object:
        is_nested = isinstance(option := choice.options[tag], Choice)
        results[tag] = for_options(option, function, promotes) if is_nested else function(option)
        return results[tag]

    for tag in range(len(choice.options)):
        rest = now.path
        if tag + 1 < len(choice.options):
            chosen, rest = now.fork(equal(choice.tag, tag))
            now.resume(chosen)
        try:
            attempt(label, run, tag)
        except MISTAKES as error:
            errors.append(error)
            if isinstance(error, Unsupported) or len(errors) == len(choice.options):
                raise
            now.throw(Raised(type(error), now.line, error.args))
        now.resume(rest)
    if isinstance(result := arrive(label, promotes), Num) and result.dtype == BOOL:
        # Record which options can give each answer, for `narrowed`.
        if_true = [tag for tag, got in results.items() if got is not False]
        if_false = [tag for tag, got in results.items() if got is not True]
        now.tests[result.node] = choice, if_true, if_false
    return result


def narrowed(value: object, test: Num, holds: bool) -> object:
    """`value`, without the options that are ruled out on the path where `test` is `holds`.

    After `if x is None: return`, for example, `x` is no longer a Choice that may be None.
    """
    if test.node not in trace().tests:
        return value
    choice, if_true, if_false = trace().tests[test.node]
    tags = if_true if holds else if_false
    if value is not choice or len(tags) in (0, len(choice.options)):
        return value
    if isinstance(choice, families.OneOf):
        return choice.narrowed(tags)
    if len(tags) == 1:
        return choice.options[tags[0]]
    tag = sum((choice.tag >= old for old in tags[2:]), choice.tag >= tags[1])
    return Choice(Num(operand(tag, INT), INT, True), tuple(choice.options[old] for old in tags))


def negated(test: object) -> Flag:
    """`not test`, keeping what `narrowed` knows about the test."""
    result, tests = negate(test), trace().tests
    if isinstance(test, Num) and isinstance(result, Num) and test.node in tests:
        choice, if_true, if_false = tests[test.node]
        tests[result.node] = choice, if_false, if_true
    return result


def resolved(function: Callable[..., object], *args: Any) -> Any:
    """`function(*args)`, with an option in the place of each Choice."""
    place = next((n for n, arg in enumerate(args) if isinstance(arg, Choice)), None)
    if place is None:
        return function(*args)
    if joint := families.jointly(args):
        return for_options(joint, lambda options: resolved(function, *options))
    before, after = args[:place], args[place + 1 :]
    return for_options(args[place], lambda option: resolved(function, *before, option, *after))


def promoted(value: object) -> Any:
    """A Choice among numbers, as one number of the widest type."""
    if isinstance(value, Choice) and all(isinstance(x, NUMBERS) for x in options_of(value)):
        return for_options(value, lambda option: option, promotes=True)
    return value


def select(items: Sequence[object], index: Size) -> Any:
    """`items[index]`, for an index that is known to be in range."""
    if isinstance(index, Num) and all(map(columns.is_row, items := list(items))):
        return columns.tabulated(items, index)
    return merged_item(items, index)


def merged_item(items: Sequence[object], index: Size, promotes: bool = False) -> Any:
    """As `select`, with code for each of the items."""
    if not isinstance(index, Num):
        return items[index]
    now = trace()
    has_refs = any(isinstance(item, Ref) for item in items)
    merge = _merge_here(now.heap, promotes=promotes)
    merge.may_copy &= not has_refs
    common, rows, copied = merge.common([Known(item, now.heap) for item in items]), [], []
    for item in items:
        rows.append(merge.flatten(common, item))
        copied.append(merge.take_originals())
    selected = [_select_leaf(leaves, index) for leaves in zip(*rows, strict=True)]
    value = built(common, iter(selected), merge)
    note_merge(now.block, merge.copies, *copied)
    return value


def _select_leaf(leaves: tuple[Node, ...], index: Num) -> Node:
    """`leaves[index]`: from a table if they are many constants, or else by a chain of selects."""
    kind = leaves[0].type
    if len(leaves) > 4 and kind in _LEAF_TYPES and all(leaf.op is Op.CONSTANT for leaf in leaves):
        dtype, numbers = _LEAF_TYPES[kind], [leaf.detail for leaf in leaves]
        table = np.array(numbers if dtype.kind == "f" else [np.uint64(n % 2**64) for n in numbers])
        return operand(arrays.constant_array(table.astype(dtype)).get(index), dtype)
    result = leaves[0]
    for place, leaf in enumerate(leaves[1:], 1):
        result = trace().select(operand(equal(index, place), BOOL), leaf, result)
    return result


def repeat(body: Callable[[], None], rounds: Size | None = None, must_unroll: bool = False) -> None:
    """Emit a loop that runs `body` until every path has left it, unrolled if it is short.

    `body` must keep whatever it changes in the heap. `rounds` is how often it is expected to run,
    if that is known.
    """
    now = trace()
    rewind, refusals = now.mark(), len(now.refusals)
    key = (now.site, None if isinstance(rounds, Num) else rounds)
    if not isinstance(rounds, Num) and (must_unroll or key not in now.rolled):
        if _unroll(body, rounds, is_forced=must_unroll):
            return
        rewind()
        now.rolled.add(key)
    try:
        _roll(body)
    except Unsupported as error:
        now.refuse(error)
    if len(now.refusals) > refusals and isinstance(rounds, int) and rounds <= _MOST_ROUNDS:
        # What was refused may need the counter as a constant, which it is once unrolled.
        found = now.refusals[refusals:]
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
            body()
        except Ended:
            return True
        done += 1
        if done == 1 and any(_has_grown(content, now.heap[ref]) for ref, content in before.items()):
            allowance = _LIST_ALLOWANCE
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


def _roll(body: Callable[[], None]) -> None:
    """Emit one copy of `body`, with phis for all in the heap that it changes.

    That is not known beforehand. So the body is emitted again and again, each time with types that
    are wide enough for what the last attempt changed, until they stay the same.
    """
    now, entry = trace(), dict(trace().heap)
    rewind, merge = now.mark(), _merge_here(entry, since=now.tick())
    types: dict[Ref, AbstractType] = {}
    escaping: dict[Ref, None] = {}  # Those that would do so in a round, and so must before.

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
            with arrays.in_round():
                body()
            wider = dict(types)
            for ref in (ref for ref in entry if now.heap[ref] is not top[ref]):
                if ref.address_in(now.heap):
                    continue
                before = types.get(ref) or Known(entry[ref], entry)
                wider[ref] = merge.unify(before, Known(now.heap[ref], now.heap))
            is_done = wider == types and not any(ref.address_in(now.heap) for ref in types)
            leaves = leaves_of(now.heap) if is_done else []
            originals = merge.take_originals()
            escaped = [ref for ref in entry if ref.address_in(now.heap)]
            if is_done and len(escaped) == len(outside):
                now.jump(header, *leaves)
                note_merge(now.block, copies, originals)
                return
            escaping |= dict.fromkeys(escaped)
            wider = {ref: kind for ref, kind in wider.items() if ref not in escaping}
        except Ended:
            return
        finally:
            now.loop_starts.pop()
        types, refusals = wider, list(now.refusals)
        rewind()
        now.refusals[:] = refusals  # The next attempt would meet only their POISON.
    raise Unsupported("a value in this loop gets a new type or shape each time round")


def _common_items(paths: list[Path]) -> KnownArrays:
    """The array items that are known, and the same, on all of these paths."""
    known = dict(paths[0].known)
    for path in paths[1:]:
        for memory, items in list(known.items()):
            theirs = path.known.get(memory, {})
            known[memory] = {at: x for at, x in items.items() if is_same(x, theirs.get(at))}
    return {memory: items for memory, items in known.items() if items}


def _merge_here(heap: Heap, **more: Any) -> Merge:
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
