"""A value whose type depends on the path taken, as that of `None if done else position` does."""

import functools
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
    source: "tuple[ChoiceType, list[Node]] | None" = None
    """The plain type and the leaves from which it was built, so that it is cheap to pass on."""

    def parts(self) -> tuple[object, ...]:
        return self.options

    def abstract_type(self, heap: Heap) -> "ChoiceType":
        return self.source[0] if self.source else ChoiceType(known(self.options, heap))


def options_of(value: object) -> tuple[Any, ...]:
    """All that a value may be, whether or not it is a Choice."""
    if not isinstance(value, Choice):
        return (value,)
    return tuple(each for option in value.options for each in options_of(option))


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
    """Its leaves are the tag, then some that the options share. Those not in use have zeros."""

    alternatives: tuple[AbstractType, ...]

    def options(self, merge: "Merge") -> tuple[AbstractType, ...]:
        return self.alternatives

    def generalised(self, merge: "Merge") -> "ChoiceType":
        if self.is_plain:
            return self
        return ChoiceType(tuple(option.generalised(merge) for option in self.alternatives))

    @functools.cached_property
    def is_plain(self) -> bool:
        return all(option.is_plain for option in self.alternatives)

    def children(self) -> tuple[AbstractType, ...]:
        return SIZE, *self.alternatives

    @functools.cached_property
    def depth(self) -> int:
        """How many Choices lie one within another, from this one on."""
        return 1 + max(map(_depth, self.alternatives))

    def layout(self, merge: "Merge") -> tuple[list[str], list[list[int]]]:
        """The types of its leaves, and for each option the places of its own among them."""
        return self._plain_layout if self.is_plain else self._laid_out(merge)

    @functools.cached_property
    def _plain_layout(self) -> tuple[list[str], list[list[int]]]:
        return self._laid_out(None)

    def _laid_out(self, merge: Any) -> tuple[list[str], list[list[int]]]:
        kinds, places = ["i64"], []
        shared: dict[str, list[int]] = {}
        for option in self.alternatives:
            free = {kind: iter(tuple(taken)) for kind, taken in shared.items()}
            own = []
            for kind in option.leaf_types(merge):
                if (place := next(free.get(kind, iter(())), None)) is None:
                    shared.setdefault(kind, []).append(place := len(kinds))
                    kinds.append(kind)
                own.append(place)
            places.append(own)
        return kinds, places

    def leaf_types(self, merge: "Merge") -> list[str]:
        return list(self.layout(merge)[0])

    def flatten(self, value: object, merge: "Merge") -> list[Node]:
        own, options = Known(value, trace().heap), self.alternatives
        fitting = (n for n, option in enumerate(options) if merge.join(option, own) == option)
        if (tag := next(fitting, None)) is None:
            tag = self._outgrown_by(own, merge)
        kinds, places = self.layout(merge)
        leaves = [constant("i64", tag), *(constant(kind, 0) for kind in kinds[1:])]
        for number, option in enumerate(options):
            if number == tag:
                for place, leaf in zip(places[tag], merge.flatten(option, value), strict=True):
                    leaves[place] = leaf
            else:
                merge.originals += [set() for _ in range(option.copy_count(merge))]
        return leaves

    def _outgrown_by(self, own: Known, merge: "Merge") -> int:
        """Where no option fits, one copies an object that has since been boxed."""
        if trace().findings.boxes:
            for tag, option in enumerate(self.alternatives):
                if merge.join(option, own) is not None:
                    trace().findings.boxes.void()
                    return tag
        raise Unsupported("the values that meet here are too unlike to be merged")

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Choice:
        kinds, places = self.layout(merge)
        own = [next(leaves) for _ in kinds]
        pairs = zip(self.alternatives, places, strict=True)
        options = (option.build((own[n] for n in at), merge) for option, at in pairs)
        return Choice(
            Num(own[0], INT, True), tuple(options), (self, own) if self.is_plain else None
        )


def _depth(kind: AbstractType) -> int:
    if isinstance(kind, ChoiceType):
        return kind.depth
    return max(map(_depth, kind.inner_types()), default=0)
