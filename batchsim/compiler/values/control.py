"""Branches and loops on a lane's values, and the merging of the paths that they make."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Block, Node
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arithmetic import equal, negate
from batchsim.compiler.values.base import Choice, KnownItems, Raised, Ref, is_same
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import BOOL, NUMBERS, Num, as_index, operand
from batchsim.compiler.values.trace import MISTAKES, Ended, Path
from batchsim.compiler.values.types import Same

# A loop is unrolled while that takes no more operations, and no more rounds, than these.
_OPERATIONS, _ROUNDS = 600, 128
_FOR_A_LIST = 12  # Times as many, to keep the length of a list that it fills a constant.
_MOST_ATTEMPTS = 16
_LEAF_TYPES = {llvm_type(dtype): dtype for dtype in map(np.dtype, "?bhiqfd")}


def arrive(label: Any, promotes: bool = False) -> Any:
    """Go on with all the paths that left for `label`, and give the value that they brought."""
    now = trace()
    arrivals = [(path, value) for key, path, value in now.exits if key == label]
    if not arrivals:
        raise Ended
    now.exits[:] = [entry for entry in now.exits if entry[0] != label]
    if len(arrivals) == 1:
        now.resume(arrivals[0][0])
        return arrivals[0][1]
    first, *others = paths = [path for path, _ in arrivals]
    heap = dict(first.heap)
    for path in others:
        heap = {ref: content for ref, content in heap.items() if ref in path.heap}
    changed = [ref for ref, got in heap.items() if any(p.heap[ref] is not got for p in others)]
    states = [(value, *(path.heap[ref] for ref in changed)) for path, value in arrivals]
    merge = Merge(heap, copies=now.site not in now.findings.by_reference, promotes=promotes)
    form = merge.common([Same(state, path.heap) for state, path in zip(states, paths, strict=True)])

    after, known, copied = _header(merge, form), _common_items(paths), []
    for path, state in zip(paths, states, strict=True):
        now.resume(path)
        now.jump(after, *merge.flatten(form, state))
        copied.append(merge.taken())
    now.resume(Path(after, heap, known))
    value, *contents = merge.build(form, iter(after.phis))
    heap.update(zip(changed, contents, strict=True))
    _tie(merge.taken(), *copied)
    return value


def attempt(label: Any, function: Callable[..., Any], *args: Any) -> None:
    """Run `function` on the current path, and leave for `label` with its result."""
    try:
        value = function(*args)
    except Ended:
        pass
    except MISTAKES:
        raise
    except Exception as error:
        trace().throw(Raised(type(error), trace().line, error.args))
    else:
        trace().leave(label, value)


def branch(
    condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None
) -> Any:
    if not isinstance(condition, Num):
        return then() if condition else otherwise()
    now, label = trace(), object()
    for path, function in zip(now.fork(condition), (then, otherwise), strict=True):
        now.resume(path)
        attempt(label, function)
    return arrive(label)


def leave_if(condition: Any, label: Any, value: Any = None) -> None:
    now = trace()
    if isinstance(condition, Num):
        leaving, staying = now.fork(condition)
        now.exits.append((label, leaving, value))
        now.resume(staying)
    elif condition:
        raise now.leave(label, value)


def for_options(choice: Choice, function: Callable[[Any], Any], promotes: bool = False) -> Any:
    """`function` of whichever option the lane has. If only some cannot take it, those raise."""
    now, label, errors, results = trace(), object(), [], {}

    def run(tag: int) -> Any:
        results[tag] = function(choice.options[tag])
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
        sides = ([tag for tag, got in results.items() if got is not no] for no in (False, True))
        now.tests[result.node] = choice, *sides
    return result


def narrowed(value: Any, test: Num, holds: bool) -> Any:
    """`value`, without the options that `test` rules out, as `x is None` does."""
    choice, if_true, if_false = trace().tests.get(test.node, (None, (), ()))
    tags = if_true if holds else if_false
    if value is not choice or len(tags) in (0, len(getattr(value, "options", ()))):
        return value
    if len(tags) == 1:
        return choice.options[tags[0]]
    tag = sum(choice.tag >= old for old in tags[1:])
    return Choice(as_index(tag), tuple(choice.options[old] for old in tags))


def negated(test: Any) -> Any:
    result, tests = negate(test), trace().tests
    if isinstance(test, Num) and test.node in tests:
        choice, if_true, if_false = tests[test.node]
        tests[result.node] = choice, if_false, if_true
    return result


def resolved(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, with an option in the place of each Choice."""
    place = next((n for n, arg in enumerate(args) if isinstance(arg, Choice)), None)
    if place is None:
        return function(*args)
    before, after = args[:place], args[place + 1 :]
    return for_options(args[place], lambda option: resolved(function, *before, option, *after))


def promoted(value: Any) -> Any:
    """A Choice among numbers, as one number of the widest type."""
    if isinstance(value, Choice) and all(isinstance(x, NUMBERS) for x in value.options):
        return for_options(value, lambda option: option, promotes=True)
    return value


def select(items: Sequence[Any], index: Any) -> Any:
    """`items[index]`, for an index that is known to be in range."""
    if not isinstance(index, Num):
        return items[index]
    now, items = trace(), list(items)
    is_copied = now.site not in now.findings.by_reference and not any(
        isinstance(x, Ref) for x in items
    )
    merge = Merge(now.heap, copies=is_copied)
    form, rows, copied = merge.common([Same(item, now.heap) for item in items]), [], []
    for item in items:
        rows.append(merge.flatten(form, item))
        copied.append(merge.taken())
    value = merge.build(
        form, iter([_select_leaf(leaves, index) for leaves in zip(*rows, strict=True)])
    )
    _tie(merge.taken(), *copied)
    return value


def _select_leaf(leaves: tuple[Node, ...], index: Num) -> Node:
    kind = leaves[0].type
    if len(leaves) > 4 and kind in _LEAF_TYPES and all(leaf.op is Op.CONSTANT for leaf in leaves):
        dtype, numbers = _LEAF_TYPES[kind], [leaf.detail for leaf in leaves]
        table = np.array(numbers if dtype.kind == "f" else [np.uint64(n % 2**64) for n in numbers])
        return operand(arrays.constant_array(table.astype(dtype)).get(index), dtype)
    result = leaves[0]
    for place, leaf in enumerate(leaves[1:], 1):
        result = trace().emit(Op.SELECT, kind, operand(equal(index, place), BOOL), leaf, result)
    return result


def repeat(body: Callable[[], None], rounds: Any = None, must_unroll: bool = False) -> None:
    """Run `body` until every path has left it. What it changes, it keeps in the heap.

    `rounds` is how often it is expected to run, if that is known.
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
    if len(now.refusals) > refusals and isinstance(rounds, int) and rounds <= _ROUNDS:
        found = now.refusals[refusals:]
        rewind()
        if not _unroll(body, rounds, is_forced=True):
            now.refusals += found


def _unroll(body: Callable[[], None], rounds: int | None, is_forced: bool) -> bool:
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
            allowance = _FOR_A_LIST
        is_counted = rounds is not None and done <= rounds
        expected = rounds if rounds is not None and is_counted else done
        if is_forced and is_counted:
            if len(now.refusals) > refusals:
                return False
            continue
        is_long = (now.emitted - start) * expected > _OPERATIONS * allowance * done and expected > 1
        if is_long or expected > _ROUNDS * allowance or (not is_counted and len(now.exits) > exits):
            return False


def _has_grown(before: Any, after: Any) -> bool:
    return (
        isinstance(before, KnownItems)
        and isinstance(after, KnownItems)
        and len(after.values) > len(before.values)
    )


def _roll(body: Callable[[], None]) -> None:
    """Emit one copy of `body`. Each attempt learns more of what differs between rounds."""
    now, entry = trace(), dict(trace().heap)
    rewind, site = now.mark(), now.site
    merge = Merge(entry, now.tick(), copies=site not in now.findings.by_reference)
    forms: dict[Ref, Any] = {}
    sealed = len(now.sealed)
    for _ in range(_MOST_ATTEMPTS):
        header = Block.taking([kind for f in forms.values() for kind in merge.types(f)])
        now.jump(header, *(x for ref, f in forms.items() for x in merge.flatten(f, entry[ref])))
        copied, leaves = merge.taken(), iter(header.phis)
        now.block, now.known = header, {}
        top = entry | {ref: merge.build(form, leaves) for ref, form in forms.items()}
        now.heap.update(top)
        _tie(made := merge.taken(), copied)
        now.events.append(("loop",))
        now.loop_starts.append(int(merge.since))
        try:
            body()
        except Ended:
            now.events.append(("end",))
            return
        finally:
            now.loop_starts.pop()
        wider = forms | {
            ref: merge.unify(
                forms.get(ref) or Same(entry[ref], entry), Same(now.heap[ref], now.heap)
            )
            for ref in entry
            if now.heap[ref] is not top[ref]
        }
        if wider == forms:
            for ref in [ref for ref in now.sealed[sealed:] if ref in forms]:
                now.write(ref, now.heap[ref])  # As the next round does.
            now.jump(
                header, *(x for ref, f in forms.items() for x in merge.flatten(f, now.heap[ref]))
            )
            _tie(made, merge.taken())
            now.events.append(("end",))
            return
        forms, refusals = wider, list(now.refusals)
        rewind()
        now.refusals[:] = refusals  # The next attempt would meet only their POISON.
    raise Unsupported("a value in this loop gets a new type or shape each time round")


def _header(merge: Merge, form: Any) -> Block:
    return Block.taking(merge.types(form))


def _common_items(paths: list[Path]) -> dict[Any, dict[int, Any]]:
    known = dict(paths[0].known)
    for path in paths[1:]:
        for memory, items in list(known.items()):
            theirs = path.known.get(memory, {})
            known[memory] = {at: x for at, x in items.items() if is_same(x, theirs.get(at))}
    return {memory: items for memory, items in known.items() if items}


def _tie(made: list[Any], *copied: list[set[Any]]) -> None:
    now = trace()
    for sources in copied:
        for copy, originals in zip(made, sources, strict=True):
            now.sealed += [copy] * any(original in now.sealed for original in originals)
            now.events += [("tie", copy, original, (now.site, now.line)) for original in originals]
