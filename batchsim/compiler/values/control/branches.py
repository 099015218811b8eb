"""Branches: on a condition, on the options of a Choice, and on an index."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from batchsim.compiler import mistakes
from batchsim.compiler.context import MISTAKES, Ended, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Node
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arithmetic import equal, negate
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.composites import Raised
from batchsim.compiler.values.control.paths import arrive, built, merge_here, note_merge
from batchsim.compiler.values.numbers import BOOL, INT, NUMBERS, Flag, Num, Size, operand
from batchsim.compiler.values.refs import Ref
from batchsim.compiler.values.tables import columns, families
from batchsim.compiler.values.trace import Exit
from batchsim.compiler.values.types import Known

_LEAF_TYPES = {llvm_type(dtype): dtype for dtype in map(np.dtype, "?bhiqfd")}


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
            with now.variant(tag):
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
    merge = merge_here(now.heap, promotes=promotes)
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
