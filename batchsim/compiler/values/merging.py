"""Making one value of several. `types` has the words, and each kind of value its own rules."""

import collections
import enum
import functools
import math
import operator
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.ir.code import Block, Node
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import constant_array
from batchsim.compiler.values.base import POISON, UNBOUND, AbstractValue, is_same, parts_of
from batchsim.compiler.values.choices import Choice, ChoiceType
from batchsim.compiler.values.numbers import BOOL, NUMBERS, Num, NumberType, operand
from batchsim.compiler.values.tables.families import FamilyType, OneOf, is_member
from batchsim.compiler.values.types import AbstractType, GroupType, Heap, Known

if TYPE_CHECKING:
    from batchsim.compiler.values.aliasing import Mutable

MOST_OPTIONS = 256  # Each has code of its own wherever the value is used.
_MOST_ALIKE = 4  # Of those, the objects of one class.
_DEEPEST = 7  # Choices within each other. Joining takes twice as long with each.


@dataclass
class Merge:
    """One place where values meet, with what may be copied there and a log of what was."""

    lasting: Container[object] = ()
    """The Refs that exist on every path. Any other is copied."""
    since: float = math.inf
    """Memory made after this time is made anew each time round a loop."""
    may_copy: bool = True
    """Whether small arrays, and lasting Refs that differ between the paths, are copied."""
    promotes: bool = False
    """Whether numbers always take one type, as in an array."""
    is_in_arena: bool = False
    """Whether the type is that of a box, or of the slots of a list."""
    is_logged: bool = False
    """Whether `aliasing` is told what each copy stands for. Otherwise addresses escape."""
    originals: list[set["Mutable"]] = field(default_factory=list)
    """For each copy or pointer in a type, in order: what `flatten` has taken it from."""
    copies: list["Mutable"] = field(default_factory=list)
    """In the same order, those that `build` has made."""

    @classmethod
    def for_slots(cls) -> Self:
        """In a list's slots, arrays are pointers; lists and objects are copied."""
        now = trace()
        # Slots may be passed to a recursive function, which cannot name its caller's memory.
        starts = [-1] if now.findings.recursive else now.loop_starts
        return cls(since=starts[0] if starts else math.inf, may_copy=False)

    @classmethod
    def for_arena(cls) -> Self:
        """For finding the type of a box or of a list's slots."""
        return replace(cls.for_slots(), is_in_arena=True)

    def lasts(self, value: Any) -> bool:
        return isinstance(value, AbstractValue) and value in self.lasting and not _box_of(value)

    def outline(self, value: object, heap: Heap) -> AbstractType | None:
        """`AbstractValue.abstract_type`, for constants too."""
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = constant_array(value)
        if isinstance(value, AbstractValue):
            return value.abstract_type(heap)
        if isinstance(value, NUMBERS):
            # As a plain number, one of a user's class would lose that class.
            has_class = isinstance(value, enum.Enum) or classes.is_users(type(value))
            if (self.promotes or not has_class) and (kind := NumberType.of(value)):
                return kind
        if is_member(value):
            return FamilyType((value,))
        return None if parts_of(value) is None else GroupType.of(value, heap)

    def join(self, first: AbstractType, second: AbstractType) -> AbstractType | None:
        """The type of both, unless they are so unlike that a tag must tell them apart."""
        if isinstance(first, Known) and first == second:
            return first
        for each in (first, second):
            if isinstance(each, Known) and each.value is POISON:
                return each
            if isinstance(each, Known) and not self.may_copy and self.lasts(each.value):
                return None
        return first.opened(self).join(second.opened(self), self)

    def unify(self, first: AbstractType | None, second: AbstractType) -> AbstractType:
        """The type of both, with a tag if need be. None is the type of no value at all."""
        if first is None:
            return second.generalised(self)
        if (joined := self.join(first, second)) is not None:
            return joined
        if isinstance(first, Known) and isinstance(first.value, Choice) and first.value.source:
            first = first.value.source[0]
        if isinstance(first, ChoiceType):
            options, new = list(first.generalised(self).alternatives), second.options(self)
        else:
            options, new = [], (*first.options(self), *second.options(self))
        for option in new:
            if option.is_plain and option in options:
                continue
            joins = [self.join(other, option) for other in options]
            if any(joined == other for joined, other in zip(joins, options, strict=True)):
                continue  # It may not be the first that joins, if a stricter merge made them.
            for place, joined in enumerate(joins):
                if joined is not None:
                    options[place] = joined.generalised(self)
                    break
            else:
                options.append(option.generalised(self))
        if len(options) > _MOST_ALIKE and self._box_crowds(options):
            return functools.reduce(self.unify, (x.generalised(self) for x in options))
        if isinstance(first, ChoiceType) and _are_one(options, first.alternatives):
            return first
        if len(options) > MOST_OPTIONS:
            raise Unsupported(f"a value here is one of over {MOST_OPTIONS} unlike things")
        if len(options) == 1:
            return options[0]
        if (result := ChoiceType(tuple(options))).depth > _DEEPEST:
            raise Unsupported("tuples here are nested ever more deeply: use a list")
        return result

    def _box_crowds(self, options: list[AbstractType]) -> bool:
        """Box the objects of any class of which there are too many here for a branch each."""
        by_class = collections.defaultdict(list)
        for option in options:
            if isinstance(option, Known) and self.lasts(option.value):
                by_class[option.value.kind].append(option.value)
        crowded = [ref for refs in by_class.values() if len(refs) > _MOST_ALIKE for ref in refs]
        for ref in crowded:
            ref.require_box()
        return bool(crowded)

    def common(self, types: Iterable[AbstractType]) -> AbstractType:
        types = list(types)
        result = functools.reduce(self.unify, types)
        # A Ref that two paths share joins unopened, whatever it holds on each. If another has it
        # copied after all, only the first path's content has been seen.
        while len(types) > 2 or result.copy_count(self):
            if (wider := functools.reduce(self.unify, types, result)) == result:
                break
            result = wider
        return result

    def flatten(self, kind: AbstractType, value: object) -> list[Node]:
        """The leaves of a value that has this type."""
        if isinstance(kind, Known):
            if not (is_same(kind.value, value) or kind.value is POISON):
                raise Unsupported(
                    "a value here differs between paths in a way that cannot be compiled"
                )
            return []
        if isinstance(value, Choice) and not isinstance(value, OneOf):
            return self._flatten_choice(kind, value)
        return kind.flatten(value, self)

    def take_originals(self) -> list[set["Mutable"]]:
        originals, self.originals = self.originals, []
        return originals

    def take_copies(self) -> list["Mutable"]:
        copies, self.copies = self.copies, []
        return copies

    def _flatten_choice(self, kind: AbstractType, choice: Choice) -> list[Node]:
        """A branch for each option, whose leaves meet again in phis, unless selects will do."""
        if choice.source and (choice.source[0] is kind or choice.source[0] == kind):
            return list(choice.source[1])
        if kind.is_plain and all(map(_is_flat, choice.options)):
            return _selected(choice.tag, [self.flatten(kind, option) for option in choice.options])
        if trace().findings.boxes:
            self._let_escape(choice, set())
        now, earlier, originals = trace(), self.take_originals(), []
        after, known = Block.taking(kind.leaf_types(self)), now.known
        for tag, option in enumerate(choice.options):
            rest = after
            if tag + 1 < len(choice.options):
                now.block, rest = now.split(operand(equal(choice.tag, tag), BOOL))
            now.known = {memory: dict(items) for memory, items in known.items()}
            now.jump(after, *self.flatten(kind, option))
            originals.append(self.take_originals())
            now.block = rest
        now.known = known
        self.originals = earlier + [set().union(*sets) for sets in zip(*originals, strict=True)]
        return list(after.phis)

    def _let_escape(self, value: Any, seen: set[int]) -> None:
        """Make the boxes that flattening it would, where all that follows can reach them."""
        if id(value) in seen or self.lasts(value):
            return
        seen.add(id(value))
        if _box_of(value):
            value.escape()
        for part in value.parts() if isinstance(value, AbstractValue) else parts_of(value) or ():
            self._let_escape(part, seen)


def _are_one(a: Sequence[object], b: Sequence[object]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))


def _box_of(value: object) -> int:
    """`Ref.box`, for any value."""
    return getattr(value, "box", 0) if isinstance(value, AbstractValue) else 0


def _is_flat(value: object) -> bool:
    """Whether it can be flattened with no harm in the lanes that have another option."""
    if type(value) is tuple:
        return all(map(_is_flat, value))
    if isinstance(value, AbstractValue):
        return type(value) is Num or bool(_box_of(value) and getattr(value, "address", None))
    return value is None or value is UNBOUND or isinstance(value, int | float | str | np.number)


def _selected(tag: Num, rows: list[list[Node]]) -> list[Node]:
    """`rows[tag]`."""
    result = rows[0]
    for number, row in enumerate(rows[1:], 1):
        test = operand(equal(tag, number), BOOL)
        pairs = zip(row, result, strict=True)
        result = [
            old if _is_one(new, old) else trace().select(test, new, old) for new, old in pairs
        ]
    return result


def _is_one(a: Node, b: Node) -> bool:
    return a is b or (a.op is b.op is Op.CONSTANT and repr(a.detail) == repr(b.detail))
