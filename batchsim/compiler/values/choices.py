"""A value whose type depends on the path taken, as that of `None if done else position` does."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Node, constant
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.numbers import INT, SIZE, Long, Mixed, Num, as_kind, by_kind, tag_of
from batchsim.compiler.values.types import AbstractType, Heap, Known, known

if TYPE_CHECKING:
    from batchsim.compiler.values.merging import Merge


@dataclass(eq=False)
class Choice(AbstractValue):
    """`options[tag]`. An operation on it has a branch for each option: see `control.resolved`."""

    python_type = object
    tag: Num
    options: tuple[Any, ...]

    def parts(self) -> tuple[object, ...]:
        return self.options

    def abstract_type(self, heap: Heap) -> "ChoiceType":
        return ChoiceType(known(self.options, heap))


def options_of(value: object) -> tuple[Any, ...]:
    """All that a value may be, whether or not it is a Choice."""
    return value.options if isinstance(value, Choice) else (value,)


def as_choice(value: Any) -> Any:
    """A number whose class varies as a Choice, for an operation that can tell the classes apart."""
    if not isinstance(value, Mixed | Long) or not trace().follows_python:
        return value
    if isinstance(value, Long):
        if not isinstance(value.is_whole, Num):
            return value
        return Choice(
            as_kind(int, value.is_whole), (as_kind(float, value), Num(value.node, INT, True))
        )
    return Choice(by_kind(sorted(value.kinds, key=tag_of).index, value), tuple(value.options()))


@dataclass
class ChoiceType(AbstractType):
    """Its leaves are the tag, then those of every option. The options not taken have zeros."""

    alternatives: tuple[AbstractType, ...]

    def options(self, merge: "Merge") -> tuple[AbstractType, ...]:
        return self.alternatives

    def generalised(self, merge: "Merge") -> "ChoiceType":
        return ChoiceType(tuple(option.generalised(merge) for option in self.alternatives))

    def children(self) -> tuple[AbstractType, ...]:
        return SIZE, *self.alternatives

    def flatten(self, value: object, merge: "Merge") -> list[Node]:
        own, options = Known(value, trace().heap), self.alternatives
        fitting = (n for n, option in enumerate(options) if merge.join(option, own) == option)
        if (tag := next(fitting, None)) is None:
            raise Unsupported("the values that meet here are too unlike to be merged")
        leaves = [constant("i64", tag)]
        for place, option in enumerate(options):
            if place == tag:
                leaves += merge.flatten(option, value)
            else:
                leaves += [constant(kind, 0) for kind in option.leaf_types(merge)]
                merge.originals += [set() for _ in range(option.copy_count(merge))]
        return leaves

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Choice:
        tag, *options = self._build_children(leaves, merge)
        return Choice(tag, tuple(options))
