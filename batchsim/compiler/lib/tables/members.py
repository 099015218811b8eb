"""An operation on a `OneOf`, which is interpreted for each member in turn.

Usually that emits no code and gives a constant. Such members share one path, which looks the result
up. Each of the others has a branch, except that lists or dicts of one layout share theirs.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from batchsim.compiler.context import MISTAKES, Ended, trace
from batchsim.compiler.errors import ChangesConstant, Unsupported
from batchsim.compiler.ir.code import Block
from batchsim.compiler.lib.text.strings import built
from batchsim.compiler.values import control
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Raised
from batchsim.compiler.values.lists import KnownItems, ListRef
from batchsim.compiler.values.merging import MOST_OPTIONS
from batchsim.compiler.values.numbers import BOOL, Num, operand
from batchsim.compiler.values.tables.columns import by_parts, is_row, tabulated
from batchsim.compiler.values.tables.families import OneOf
from batchsim.compiler.values.tables.lookups import integer_at

_MOST_STRINGS = 32  # That may each have a branch.


class _Outcome(NamedTuple):
    """How a member ends without any code: all that have the same `way` share a path."""

    way: object
    """None for a result, the length of a new list, or the class of an exception."""
    row: Any
    """That result, the list's items, or the exception's arguments."""


@control.for_options.register
def _for_members(choice: OneOf, function: Callable[[Any], object], promotes: bool = False) -> Any:
    return _ForMembers(choice, function, promotes).run()


class _ForMembers:
    def __init__(self, choice: OneOf, function: Callable[[Any], object], promotes: bool) -> None:
        self.choice, self.function, self.promotes = choice, function, promotes
        self.start, self.label = trace().path, object()
        self.branches: list[tuple[Block, list[int]]] = []
        """Where each begins, and the tags that lead there."""
        self.results: dict[int, object] = {}
        self.mistakes: list[Exception] = []

    def run(self) -> object:
        now, members = trace(), self.choice.options
        shared: dict[object, dict[int, Any]] = {}
        layouts: dict[object, list[int]] = {}
        for tag, member in enumerate(members):
            layout = _layout_of(member, len(members))
            if not (layout and layouts) and (outcome := self._try(tag, bool(layout))):
                shared.setdefault(outcome.way, {})[tag] = outcome.row
            elif layout:
                layouts.setdefault(layout, []).append(tag)
        for tags in layouts.values():
            with now.variant(tags[0]):
                self._branch(tags, self._for_layout, tags)
        self._refuse_mistakes()
        for way, rows in shared.items():
            self._branch(list(rows), self._look_up, way, rows)
        self._choose_branch()
        result = control.arrive(self.label, self.promotes)
        if isinstance(result, Num) and result.dtype == BOOL:
            tags = list(range(len(members)))
            if_true = [tag for tag in tags if self.results.get(tag) is not False]
            if_false = [tag for tag in tags if self.results.get(tag) is not True]
            now.tests[result.node] = self.choice, if_true, if_false
        return result

    def _try(self, tag: int, may_share: bool) -> _Outcome | None:
        """Interpret the function for one member. Its code is kept, unless it `may_share` some."""
        now, block = trace(), Block()
        now.resume(self.start.copy(block))
        rewind = now.mark() if may_share else None
        logs = len(now.exits), len(now.refusals)
        events, error, result = len(now.events), None, None
        try:
            with now.variant(tag):
                self.results[tag] = result = self.function(self.choice.options[tag])
        except Exception as raised:
            error = raised
        is_idle = not (block.nodes or block.targets) and logs == (len(now.exits), len(now.refusals))
        outcome = self._outcome(result, error) if is_idle else None
        if outcome:
            for event in now.events[events:]:
                event.block = self.start.block if event.block is block else event.block
        elif rewind:
            self.results.pop(tag, None)
            rewind()
            return None
        else:
            self._end_branch(result, error)
            self.branches.append((block, [tag]))
        if isinstance(error, MISTAKES):
            self.mistakes.append(error)
            if isinstance(error, Unsupported) and not isinstance(error, ChangesConstant):
                raise error
        return outcome

    def _outcome(self, result: object, error: Exception | None) -> _Outcome | None:
        before, heap = self.start.heap, trace().heap
        if len(heap) < len(before) or not all(map(operator.is_, before.values(), heap.values())):
            return None
        if error is not None:
            is_shared = not isinstance(error, Ended) and is_row(error.args)
            return _Outcome((type(error), len(error.args)), error.args) if is_shared else None
        is_new = isinstance(result, ListRef) and result.kind is list and result not in before
        if is_new and isinstance(result, ListRef) and not (result.box or result.is_sealed):
            content = heap[result]
            if isinstance(content, KnownItems) and is_row(content.values) and not result.is_cached:
                return _Outcome(len(content.values), content.values)
        return _Outcome(None, result) if is_row(result) else None

    def _end_branch(self, result: object, error: Exception | None) -> None:
        now = trace()
        if error is None:
            now.leave(self.label, result)
            if sum(each.label is self.label for each in now.exits) > MOST_OPTIONS:
                raise Unsupported(f"this needs code for each of over {MOST_OPTIONS} constants")
        elif not isinstance(error, Ended):
            now.throw(Raised(type(error), now.line, error.args))

    def _branch(self, tags: list[int], function: Callable[..., object], *args: object) -> None:
        trace().resume(self.start.copy(block := Block()))
        self.branches.append((block, tags))
        try:
            control.attempt(self.label, function, *args)
        except MISTAKES as error:
            self.mistakes += [error] * len(tags)
            self._end_branch(None, error)

    def _for_layout(self, tags: list[int]) -> object:
        """The function gets one list, dict or string, whose items are looked up."""
        now, members = trace(), [self.choice.options[tag] for tag in tags]
        if len(tags) == 1:
            return self.function(members[0])
        column = self._column(dict(zip(tags, members, strict=True)))
        if isinstance(members[0], str):
            return self.function(built(tabulated(column, self.choice.tag)))
        stand_in = by_parts(column, self.choice.tag)
        refusals = len(now.refusals)

        def name_members(error: BaseException | None) -> None:
            if isinstance(error, ChangesConstant) and any(x is stand_in for x in error.constants):
                error.constants = (*(x for x in error.constants if x is not stand_in), *members)

        try:
            return self.function(stand_in)
        except ChangesConstant as error:
            name_members(error)
            raise
        finally:
            for refusal in now.refusals[refusals:]:
                name_members(refusal.__cause__)

    def _look_up(self, way: Any, rows: dict[int, Any]) -> object:
        now, column = trace(), self._column(rows)
        found = tabulated(column, self.choice.tag, self.promotes and way is None)
        if isinstance(way, tuple):
            raise now.throw(Raised(way[0], now.line, found))
        return found if way is None else ListRef.of(found)

    def _column(self, rows: dict[int, Any]) -> Sequence[Any]:
        """With some row for each other tag too, which no lane reads."""
        filler = next(iter(rows.values()))
        return [rows.get(tag, filler) for tag in range(len(self.choice.options))]

    def _refuse_mistakes(self) -> None:
        """As `for_options` does. A change is refused for all members, not just for the first."""
        trace().resume(self.start)  # No branch is linked yet, and the caller may go on from here.
        if refused := [error for error in self.mistakes if isinstance(error, Unsupported)]:
            for error in dict.fromkeys(refused[:-1]):
                trace().refuse(error)
            raise refused[-1]
        if len(self.mistakes) == len(self.choice.options):
            raise self.mistakes[-1]

    def _choose_branch(self) -> None:
        now, numbers = trace(), [0] * len(self.choice.options)
        now.resume(self.start)
        for number, (_, tags) in enumerate(self.branches):
            for tag in tags:
                numbers[tag] = number
        chosen = integer_at(numbers, self.choice.tag)
        for number, (block, _) in enumerate(self.branches[:-1]):
            now.block, rest = now.split(operand(equal(chosen, number), BOOL))
            now.jump(block)
            now.block = rest
        now.jump(self.branches[-1][0])


def _layout_of(member: object, count: int) -> object:
    """Equal for lists or dicts that differ only in their items, and for any of many strings."""
    if type(member) is dict:
        return dict, tuple((type(key), key) for key in member)
    if type(member) is list:
        return list, len(member)
    return str if type(member) is str and count > _MOST_STRINGS else None


def for_families(value: object, function: Callable[[Any], object]) -> Any:
    """As `control.resolved`, except that a OneOf is passed on whole."""
    if not has_family(value):
        return function(value)
    choice: Any = value
    places = Choice(choice.tag, tuple(range(len(choice.options))))
    return control.for_options(places, lambda place: function(choice.options[place]))


def has_family(value: object) -> bool:
    """Whether it is a Choice with a OneOf among its options."""
    is_plain_choice = isinstance(value, Choice) and not isinstance(value, OneOf)
    return is_plain_choice and any(isinstance(x, OneOf) for x in value.options)  # type: ignore[attr-defined]
