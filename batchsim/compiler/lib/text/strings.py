"""Strings that are not one of a few: a `Character`, or a `Built` string in the arena."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Node
from batchsim.compiler.lib.text.routines import CODE
from batchsim.compiler.staging import Pointer, Value
from batchsim.compiler.staging.calls import copy_bytes
from batchsim.compiler.values import control
from batchsim.compiler.values.arrays import constant_array
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.composites import Text
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import INT, Flag, Num, Size, operand, weak
from batchsim.compiler.values.tables.families import FamilyType, OneOf, WiderThanFamily, is_string
from batchsim.compiler.values.tables.lookups import integer_at
from batchsim.compiler.values.types import AbstractType, Heap, Known

_SEVERAL = 4
ILLEGIBLE = (
    "a string with a float or an array in it can be kept, but not looked at: use the numbers"
)


class Span(NamedTuple):
    """Code points in memory, for the length of one operation."""

    start: Pointer
    size: Size

    def code_at(self, index: Size) -> Num:
        return weak(Num(self.start[staged(index)].node, CODE))

    def part(self, start: Size, size: Size) -> "Span":
        return Span(self.start + staged(start), size)

    def copy_to(self, out: Pointer) -> Size:
        copy_bytes(out, self.start, staged(self.size * CODE.itemsize))
        return self.size

    def arguments(self) -> tuple[Pointer, Value]:
        return self.start, staged(self.size)


def staged(number: object) -> Value:
    return Value(operand(number, INT), INT)


def unstaged(number: Value) -> Num:
    return Num(number.node, INT, True)


def codes_of(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), CODE)


def room_for(size: Size) -> Pointer:
    return Pointer(trace().allocate(operand(size * CODE.itemsize, INT)), CODE)


@dataclass(eq=False)
class Character(AbstractValue):
    """A string of one character, as `chr` gives."""

    python_type = str
    code: Num

    def abstract_type(self, heap: Heap) -> "CharacterType":
        return CharacterType()

    def is_same(self, other: "Character") -> bool:
        return self.code.node is other.code.node

    def truth(self) -> bool:
        return True


@dataclass(eq=False)
class Built(AbstractValue):
    """A string whose code points start an allocation, and never change."""

    python_type = str
    address: Node
    size: Size
    is_legible: bool = True
    """Whether it is free of the numbers that `fields` leaves for Python to format."""

    def abstract_type(self, heap: Heap) -> "BuiltType":
        return BuiltType(self.is_legible)

    def is_same(self, other: "Built") -> bool:
        return self.address is other.address and self.size is other.size

    def truth(self) -> Flag:
        return self.size > 0


def is_varying(value: object) -> bool:
    """Whether it is a string that is not one of a few."""
    return isinstance(value, Character | Built | Text)


def is_text(value: object) -> bool:
    """Whether it is a string of any kind, in every lane."""
    if isinstance(value, Choice) and not isinstance(value, OneOf):
        return all(map(is_text, value.options))
    if isinstance(value, OneOf):
        return value.has_strings or all(issubclass(kind, str) for kind in value.classes)
    return isinstance(value, str) or is_varying(value)


def is_legible(value: object) -> bool:
    return all(getattr(x, "is_legible", True) for x in options_of(value) if is_varying(x))


def character_code(value: Any) -> Size | None:
    """`ord(value)`, if it is a string of one character in every lane."""
    if isinstance(value, Character):
        return value.code
    members = value.options if isinstance(value, OneOf) else (value,)
    if not all(isinstance(member, str) and len(member) == 1 for member in members):
        return None
    return integer_at(list(map(ord, members)), value.tag if isinstance(value, OneOf) else 0)


def character(code: Size) -> Any:
    return Character(weak(code)) if isinstance(code, Num) else chr(code)


def span_of(value: Any, is_read: bool = True) -> Span:
    """Of any string. Unless it `is_read`, it is only to be copied."""
    if isinstance(value, str | OneOf):
        members, tag = (value.options, value.tag) if isinstance(value, OneOf) else ((value,), 0)
        memory, sizes = constant_array(codes_of("".join(members))).memory, list(map(len, members))
        offset = operand(integer_at(np.cumsum([0, *sizes[:-1]]), tag), INT)
        return Span(Pointer(trace().address(memory, offset), CODE), integer_at(sizes, tag))
    if not (value := built(value)).is_legible and is_read:
        raise Unsupported(ILLEGIBLE)
    return Span(Pointer(value.address, CODE), value.size)


def built(value: Any) -> Built:
    """Any string, in the arena."""
    if isinstance(value, Built):
        return value
    if isinstance(value, Text):
        return value.built()
    if isinstance(value, Character):
        (out := room_for(1))[0] = Value(operand(value.code, CODE), CODE)
        return Built(out.node, 1)
    if not is_text(value):
        raise TypeError(f"a string is needed here, not {type(options_of(value)[0]).__name__}")
    if isinstance(value, str | OneOf):
        return copied(span_of(value))
    return control.for_options(value, built)


def copied(span: Span) -> Built:
    return Built((out := room_for(span.size)).node, span.copy_to(out))


class StringType(WiderThanFamily):
    """Any two of these join to a BuiltType, unless they have something narrower in common."""

    is_legible = True

    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        if isinstance(other, StringType):
            return BuiltType(self.is_legible and other.is_legible)
        return BuiltType(self.is_legible) if _all_members(other, lambda text: True) else None


def _all_members(kind: AbstractType, test: Callable[[str], bool]) -> bool:
    """Whether it is a family of Python's own strings, which all pass the test."""
    return isinstance(kind, FamilyType) and all(type(x) is str and test(x) for x in kind.members)


def outgrows(text: str, kind: AbstractType) -> bool:
    """Whether a type has several strings in one place, and yet nowhere has this one."""
    constants: list[object] = []
    kinds, has_several = [kind], False
    for each in kinds:
        kinds += {id(x): x for x in (*each.children(), *getattr(each, "items", ()))}.values()
        if isinstance(each, FamilyType) and is_string(each.members[0]):
            constants += each.members
            has_several |= len(each.members) >= _SEVERAL
        elif isinstance(each, Known):
            constants += each.value if isinstance(each.value, tuple) else [each.value]
    return has_several and text not in filter(is_string, constants)


@dataclass
class CharacterType(StringType):
    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        if isinstance(other, CharacterType) or _all_members(other, lambda text: len(text) == 1):
            return self
        # It needs no arena to be told from other constants, such as "".
        return None if isinstance(other, FamilyType) else super().join(other, merge)

    def leaf_types(self, merge: Merge) -> list[str]:
        return ["i64"]

    def flatten(self, value: object, merge: Merge) -> list[Node]:
        return [operand(character_code(value), INT)]

    def build(self, leaves: Iterator[Node], merge: Merge) -> Character:
        return Character(Num(next(leaves), INT, True))


@dataclass
class BuiltType(StringType):
    is_legible: bool = True

    def leaf_types(self, merge: Merge) -> list[str]:
        return ["ptr", "i64"]

    def flatten(self, value: object, merge: Merge) -> list[Node]:
        string = built(value)
        return [string.address, operand(string.size, INT)]

    def build(self, leaves: Iterator[Node], merge: Merge) -> Built:
        return Built(next(leaves), Num(next(leaves), INT, True), self.is_legible)
