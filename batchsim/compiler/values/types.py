"""Abstract types: what several values have in common, so that one value can stand for any of them.

Where paths meet, at the top of a loop and in a list's slots, the values' types are *joined*. Each
value is then *flattened* into its *leaves*, the machine words in which the values may differ, and
one value is *built* from the words that arrive. For example, `(1.5, "up")` and `(x, "up")` join to
a tuple of a float and the known string "up", which has one leaf.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from batchsim.compiler.ir.code import Node
from batchsim.compiler.values.base import (
    UNBOUND,
    AbstractValue,
    is_constant,
    is_same,
    parts_of,
    with_parts,
)

if TYPE_CHECKING:
    from batchsim.compiler.values.merging import Merge
    from batchsim.compiler.values.refs import Ref

Heap = dict["Ref", Any]
"""What each list, object and cell holds, on one path."""


class AbstractType:
    """Two are equal if they flatten and build alike. `merge` says what may be copied."""

    def opened(self, merge: "Merge") -> "AbstractType":
        """A type that shows this one's outermost level, so that it can be joined."""
        return self

    def options(self, merge: "Merge") -> tuple["AbstractType", ...]:
        """Those that a tag chooses among, or just this one."""
        return (self,)

    def join(self, other: "AbstractType", merge: "Merge") -> "AbstractType | None":
        """Of two opened types. None if they are so unlike that a tag must tell them apart."""
        return None

    def generalised(self, merge: "Merge") -> "AbstractType":
        """With nothing left in it that only one path has computed."""
        return self

    def children(self) -> tuple["AbstractType", ...]:
        """The types whose leaves, in order, are this one's."""
        return ()

    def inner_types(self) -> tuple["AbstractType", ...]:
        """Its `children`, and the types of what lies elsewhere."""
        return self.children()

    @property
    def is_plain(self) -> bool:
        """Whether its values are no more than their leaves, on any path and for any merge."""
        return not self.children()

    def leaf_types(self, merge: "Merge") -> list[str]:
        return [kind for child in self.children() for kind in child.leaf_types(merge)]

    def copy_count(self, merge: "Merge") -> int:
        """How many arrays, lists and objects `build` makes as copies."""
        return sum(child.copy_count(merge) for child in self.children())

    def flatten(self, value: Any, merge: "Merge") -> list[Node]:
        """Call this through `Merge.flatten`, which also takes a Choice."""
        raise NotImplementedError

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Any:
        raise NotImplementedError

    def _flatten_children(self, values: tuple[object, ...], merge: "Merge") -> list[Node]:
        pairs = zip(self.children(), values, strict=True)
        return [leaf for child, value in pairs for leaf in merge.flatten(child, value)]

    def _build_children(self, leaves: Iterator[Node], merge: "Merge") -> list[Any]:
        return [child.build(leaves, merge) for child in self.children()]


@dataclass(eq=False)
class Known(AbstractType):
    """The type of just one value, which has no leaves."""

    value: Any
    heap: Heap
    """That of the value's path."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and is_same(self.value, other.value)

    def __reduce__(self) -> tuple[object, ...]:
        return Known, (self.value, {})  # Only a constant is pickled, and that needs no heap.

    @property
    def is_plain(self) -> bool:
        return self.value is UNBOUND or is_constant(self.value)

    def opened(self, merge: "Merge") -> AbstractType:
        return merge.outline(self.value, self.heap) or self

    def options(self, merge: "Merge") -> tuple[AbstractType, ...]:
        if not isinstance(self.value, AbstractValue):
            return (self,)
        opened = self.opened(merge)
        options = () if opened is self else opened.options(merge)
        return options if len(options) > 1 else (self,)

    def generalised(self, merge: "Merge") -> AbstractType:
        if is_constant(self.value) or merge.lasts(self.value):
            return self
        opened = self.opened(merge)
        return self if opened is self else opened.generalised(merge)

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Any:
        return self.value


@dataclass
class GroupType(AbstractType):
    """Of a tuple, or any other fixed group of values. Two with equal keys join part by part."""

    key: object
    parts: tuple[AbstractType, ...]
    assemble: Callable[[list[Any]], object] = field(compare=False)

    @classmethod
    def of(cls, group: Any, heap: Heap) -> "GroupType":
        """Of a real tuple, list, slice or dict."""
        parts = parts_of(group) or ()
        key = type(group), tuple(group) if isinstance(group, dict) else len(parts)
        model = with_parts(group, [None] * len(parts))
        return cls(key, known(parts, heap), functools.partial(with_parts, model))

    def join(self, other: AbstractType, merge: "Merge") -> "GroupType | None":
        if not (isinstance(other, GroupType) and self.key == other.key):
            return None
        return replace(self, parts=tuple(map(merge.unify, self.parts, other.parts)))

    def generalised(self, merge: "Merge") -> "GroupType":
        return replace(self, parts=tuple(part.generalised(merge) for part in self.parts))

    def children(self) -> tuple[AbstractType, ...]:
        return self.parts

    @property
    def is_plain(self) -> bool:
        return all(part.is_plain for part in self.parts)

    def flatten(self, value: Any, merge: "Merge") -> list[Node]:
        parts = value.parts() if isinstance(value, AbstractValue) else parts_of(value) or ()
        return self._flatten_children(parts, merge)

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Any:
        return self.assemble(self._build_children(leaves, merge))


def known(values: tuple[object, ...], heap: Heap) -> tuple[AbstractType, ...]:
    return tuple(Known(value, heap) for value in values)


@dataclass(eq=False)
class Opaque(AbstractValue):
    """A value that is only passed on, such as an address or a vector."""

    node: Node

    def abstract_type(self, heap: Heap) -> AbstractType:
        return OpaqueType(self.node.type)

    def is_same(self, other: "Opaque") -> bool:
        return self.node is other.node


@dataclass
class OpaqueType(AbstractType):
    leaf: str

    def join(self, other: AbstractType, merge: "Merge") -> AbstractType | None:
        return self if self == other else None

    def leaf_types(self, merge: "Merge") -> list[str]:
        return [self.leaf]

    def flatten(self, value: Opaque, merge: "Merge") -> list[Node]:
        return [value.node]

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Opaque:
        return Opaque(next(leaves))
