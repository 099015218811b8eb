"""Values of one abstract type, stored one after another in the arena. Each leaf takes a word."""

from dataclasses import dataclass
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Buffer, Node, Space
from batchsim.compiler.ir.types import element_bytes, width_of
from batchsim.compiler.staging import Pointer, Value
from batchsim.compiler.staging.calls import copy_bytes
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import INT, Size, operand
from batchsim.compiler.values.types import AbstractType


@dataclass
class Slots:
    item: AbstractType
    address: Node

    @classmethod
    def allocate(cls, item: AbstractType, count: Size) -> "Slots":
        return cls(item, trace().allocate(_bytes(item, count)))

    def load(self, index: Size) -> Any:
        merge = Merge.for_slots()
        leaves = [trace().load(*place) for place in self._places(index)]
        value = self.item.build(iter(leaves), merge)
        trace().seal(merge.copies)
        return value

    def store(self, index: Size, value: object) -> None:
        merge = Merge.for_slots()
        leaves = merge.flatten(self.item, value)
        for place, leaf in zip(self._places(index), leaves, strict=True):
            trace().store(*place, leaf)
        trace().seal(original for originals in merge.originals for original in originals)

    def copy_from(self, other: "Slots", count: Size) -> None:
        """The first `count` of other slots of the same type."""
        target, source = (Pointer(each.address, "uint8") for each in (self, other))
        copy_bytes(target, source, Value(_bytes(self.item, count), INT))

    def _places(self, index: Size) -> list[tuple[Buffer, Node]]:
        """For each leaf of a slot, a buffer of the leaf's type and its index there."""
        kinds = self.item.leaf_types(Merge.for_slots())
        if any(map(width_of, kinds)):
            raise Unsupported("a list whose length varies cannot hold this")
        return [
            (
                Buffer(Space.LIST, kind, base=self.address, name="lists"),
                operand((index * len(kinds) + place) * (8 // element_bytes(kind)), INT),
            )
            for place, kind in enumerate(kinds)
        ]


def _bytes(item: AbstractType, count: Size) -> Node:
    return operand(count * (8 * len(item.leaf_types(Merge.for_slots()))), INT)
