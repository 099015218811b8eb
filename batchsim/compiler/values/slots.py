"""Values of one abstract type, stored one after another in the arena.

Each leaf takes a word, or its low bytes. A slot starts with its pointers, for the collector.
"""

import functools
from dataclasses import dataclass
from typing import Any

from batchsim.compiler.backend import heap, runtime
from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Buffer, Node, Space
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import element_bytes, width_of
from batchsim.compiler.staging import Pointer, Value
from batchsim.compiler.staging.calls import copy_bytes
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import INT, Size, operand
from batchsim.compiler.values.types import AbstractType


@dataclass
class Slots:
    item: AbstractType
    address: Node

    @classmethod
    def allocate(cls, item: AbstractType, count: Size) -> "Slots":
        stride, pointers = slot_shape(item)
        layout = runtime.layout(0, stride, pointers) if pointers else 0
        return cls(item, trace().allocate(operand(count * (8 * stride), INT), layout))

    def load(self, index: Size, part: AbstractType | None = None, first_leaf: int = 0) -> Any:
        """A slot's value, or only the `part` of it whose leaves start at `first_leaf`."""
        merge, part = Merge.for_slots(), part or self.item
        leaves = [trace().load(*place) for place in self._places(index, part, first_leaf)]
        value = part.build(iter(leaves), merge)
        trace().seal(merge.copies)
        return value

    def store(
        self, index: Size, value: object, part: AbstractType | None = None, first_leaf: int = 0
    ) -> None:
        merge, part = Merge.for_slots(), part or self.item
        leaves = merge.flatten(part, value)
        pointers = [x for x in leaves if x.type == "ptr" and x.op is not Op.CONSTANT]
        if pointers and self._may_be_old:
            heap.before_store(*self._stretch(index, 1), *(Pointer(x, INT) for x in pointers))
        for place, leaf in zip(self._places(index, part, first_leaf), leaves, strict=True):
            trace().store(*place, leaf)
        trace().seal(original for originals in merge.originals for original in originals)

    def copy_from(self, other: "Slots", count: Size, start: Size = 0, source: Size = 0) -> None:
        """`self[start : start + count] = other[source : source + count]`, which may overlap."""
        stride, pointers = self._shape
        if not stride or is_same(count, 0):
            return
        if pointers and self._may_be_old:
            heap.before_store(*self._stretch(start, count))
        size = Value(operand(count * (8 * stride), INT), INT)
        copy_bytes(self._at(start), other._at(source), size, may_overlap=True)

    @functools.cached_property
    def _kinds(self) -> list[str]:
        return leaf_types(self.item)

    @functools.cached_property
    def _words(self) -> list[int]:
        return _word_places(self._kinds)

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self._kinds), self._kinds.count("ptr")

    @property
    def _may_be_old(self) -> bool:
        """Whether they may lie in the lane's heap, where an earlier call left them."""
        return bool(trace().variables) and self.address.op is not Op.ALLOCATE

    def _at(self, index: Size) -> Pointer:
        words = operand(index * len(self._kinds), INT)
        return Pointer(self.address, INT) + Value(words, INT)

    def _stretch(self, start: Size, count: Size) -> tuple[Pointer, Pointer, Value]:
        """The arena, and the address and layout of some of the slots."""
        stride, pointers = self._shape
        layout = operand(count * (8 * stride) + runtime.layout(0, stride, pointers), INT)
        arena = Pointer(trace().function.parameters["arena"], INT)
        return arena, self._at(start), Value(layout, INT)

    def _places(self, index: Size, part: AbstractType, leaf: int) -> list[tuple[Buffer, Node]]:
        """For each leaf of a part of a slot, a buffer of the leaf's type and its index there."""
        places, kinds = self._words, self._kinds if part is self.item else leaf_types(part)
        first = index * len(places)
        return [
            (
                Buffer(Space.LIST, kind, base=self.address, name="lists"),
                operand((first + place) * (8 // element_bytes(kind)), INT),
            )
            for place, kind in zip(places[leaf:], kinds, strict=False)
        ]


def leaf_types(item: AbstractType) -> list[str]:
    """As a slot holds them. This and the next two need no trace."""
    kinds = item.leaf_types(Merge(may_copy=False))
    if any(map(width_of, kinds)) or len(kinds) > runtime.LONGEST_SLOT:
        raise Unsupported("a list whose length varies cannot hold this")
    return kinds


def slot_shape(item: AbstractType) -> tuple[int, int]:
    """The words in a slot, and how many of them are pointers."""
    kinds = leaf_types(item)
    return len(kinds), kinds.count("ptr")


def word_places(item: AbstractType) -> list[int]:
    """For each leaf, the word of a slot that holds it."""
    return _word_places(leaf_types(item))


def _word_places(kinds: list[str]) -> list[int]:
    pointers, others = iter(range(len(kinds))), iter(range(kinds.count("ptr"), len(kinds)))
    return [next(pointers if kind == "ptr" else others) for kind in kinds]
