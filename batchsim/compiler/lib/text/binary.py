"""An array's `tobytes()`, which envs use as a key. It can be compared, hashed and kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Node
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.lib.text import routines
from batchsim.compiler.lib.text.routines import CODE
from batchsim.compiler.lib.text.strings import Span, copied, room_for, staged, unstaged
from batchsim.compiler.staging import Pointer, Value
from batchsim.compiler.values import control, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, constant_array
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import INT, Flag, Num, Size, operand, weak
from batchsim.compiler.values.tables.families import FamilyType, OneOf, WiderThanFamily
from batchsim.compiler.values.types import AbstractType, Heap


@dataclass(eq=False)
class Packed(AbstractValue):
    """Bytes at the start of an allocation. Zeros follow them, up to a whole number of codes."""

    python_type = bytes
    address: Node
    size: Size

    def abstract_type(self, heap: Heap) -> "PackedType":
        return PackedType()

    def truth(self) -> Flag:
        return self.size > 0

    def length(self) -> Size:
        return self.size

    def span(self) -> Span:
        return Span(Pointer(self.address, CODE), _codes_for(self.size))


@dataclass
class PackedType(WiderThanFamily):
    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        are_bytes = isinstance(other, FamilyType) and all(type(x) is bytes for x in other.members)
        return self if are_bytes or isinstance(other, PackedType) else None

    def leaf_types(self, merge: Merge) -> list[str]:
        return ["ptr", "i64"]

    def flatten(self, value: object, merge: Merge) -> list[Node]:
        packed = _packed(value)
        return [packed.address, operand(packed.size, INT)]

    def build(self, leaves: Iterator[Node], merge: Merge) -> Packed:
        return Packed(next(leaves), Num(next(leaves), INT, True))


def _codes_for(size: Size) -> Size:
    return (size + 3) >> 2


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % CODE.itemsize)


def _packed(value: Any) -> Packed:
    if isinstance(value, OneOf):
        return control.for_options(value, _packed)
    if isinstance(value, Packed):
        return value
    memory = constant_array(np.frombuffer(padded(value), CODE)).memory
    span = Span(Pointer(trace().address(memory), CODE), _codes_for(len(value)))
    return Packed(copied(span).address, len(value))


@intrinsic()
def to_bytes(array: object, order: str = "C") -> Packed:
    if not isinstance(array, Array) or order != "C":
        raise Unsupported("compiled code can take the bytes only of an array, in the order C")
    dtype, size = array.memory.stored_as, array.size * array.dtype.itemsize
    out = room_for(_codes_for(size) + 1)
    out[staged(size >> 2)] = 0
    for index in visiting.indices(array.shape):
        place: Size = 0
        for length, part in zip(array.shape, index, strict=True):
            place = place * length + part
        Pointer(out.node, dtype)[staged(place)] = Value(operand(array.get(*index), dtype), dtype)
    return Packed(out.node, size)


def are_equal(a: object, b: object) -> Flag:
    """`a == b`, where one is Packed, and neither is a Choice."""
    if not all(isinstance(x, Packed | bytes) for x in (a, b)):
        return False
    first, second = _packed(a), _packed(b)
    order = routines.compare(*first.span().arguments(), *second.span().arguments())
    return weak(equal(unstaged(order) | (first.size ^ second.size), 0))


def hash_of(data: Packed | bytes) -> Size:
    if isinstance(data, Packed):
        return unstaged(routines.hashed(*data.span().arguments()))
    return routines.hash_of_codes(np.frombuffer(padded(data), CODE).tolist())
