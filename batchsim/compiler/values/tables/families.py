"""One of several constants, known by its place among them.

These *members* of a *family* are strings, or else any objects but numbers, tuples and arrays of
numbers, which merge by their parts. An operation is worked out for all members while compiling.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from batchsim.compiler.ir.code import Node
from batchsim.compiler.values.base import FrozenCell, is_constant
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.numbers import INT, Num, Size, operand
from batchsim.compiler.values.tables.lookups import integer_at
from batchsim.compiler.values.types import AbstractType, Heap

if TYPE_CHECKING:
    from batchsim.compiler.values.merging import Merge

# The compiler looks for these among a Choice's own options.
_MARKERS = {type(None), type(...), type(NotImplemented), type(dataclasses.MISSING), object}
_BY_VALUE = {str, bytes, np.str_, np.bytes_, range, int}
_FEW, _MOST_COMBINATIONS = 4, 2**14


def is_member(value: object) -> bool:
    """Whether it can be in a family. Numbers must have been ruled out."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in "biuf"
    if type(value) in _MARKERS or isinstance(value, tuple | slice | FrozenCell):
        return False
    return is_constant(value)


def is_string(value: object) -> bool:
    """Of a constant. A subclass of the user's, such as an enum, does not count."""
    return type(value) is str or type(value) is np.str_


def key_of(constant: object) -> object:
    """Equal only for constants that cannot be told apart. It holds while they are alive."""
    if (kind := type(constant)) in _BY_VALUE:
        return kind, constant
    if isinstance(constant, complex | np.complexfloating | np.dtype | np.datetime64):
        return kind, repr(constant)
    if isinstance(constant, np.ndarray | np.void):  # A view is made anew each time it is read.
        layout = constant.__array_interface__
        return kind, layout["data"][0], layout["shape"], layout["strides"], constant.dtype
    return id(constant)


def _places(members: Iterable[object]) -> dict[object, int]:
    return {key_of(member): place for place, member in enumerate(members)}


@dataclass(eq=False)
class OneOf(Choice):
    """A Choice among the members of a family, all different. It may be an option of another."""

    @functools.cached_property
    def classes(self) -> frozenset[type]:
        return frozenset(map(type, self.options))

    @property
    def python_type(self) -> type:  # type: ignore[override]
        return next(iter(self.classes)) if len(self.classes) == 1 else object

    @property
    def has_strings(self) -> bool:
        return is_string(self.options[0])

    @property
    def shares_methods(self) -> bool:
        """Whether a method is better interpreted once for all members than once for each."""
        is_uniform = len(self.classes) == 1 and not issubclass(self.python_type, type)
        return self.has_strings or (is_uniform and len(self.options) > _FEW)

    def parts(self) -> tuple[object, ...]:
        return ()

    def is_same(self, other: "OneOf") -> bool:
        return self.tag.node is other.tag.node and self.options is other.options

    def abstract_type(self, heap: Heap) -> "FamilyType":  # type: ignore[override]
        return FamilyType(self.options)

    def place_among(self, others: Sequence[object]) -> Size:
        """Its index in other members, or -1."""
        if others is self.options:
            return self.tag
        places = _places(others)
        return integer_at([places.get(key_of(member), -1) for member in self.options], self.tag)

    def narrowed(self, tags: Sequence[int]) -> object:
        """What it is where its tag is known to be one of these."""
        kept = tuple(self.options[tag] for tag in tags)
        if len(kept) == 1:
            return kept[0]
        places = np.zeros(len(self.options), INT)
        places[list(tags)] = range(len(tags))
        return OneOf(integer_at(places, self.tag), kept)


def one_of(constants: Sequence[object], index: Size) -> Any:
    """`constants[index]`, for members that are all strings, or of which none is."""
    keys = list(map(key_of, constants))
    members = dict(zip(keys, constants, strict=True))
    if len(members) == 1 or not isinstance(index, Num):
        return constants[0 if isinstance(index, Num) else index]
    places = {key: place for place, key in enumerate(members)}
    return OneOf(integer_at([places[key] for key in keys], index), tuple(members.values()))


def jointly(values: tuple[object, ...]) -> OneOf | None:
    """If several are OneOfs: one whose options are these values, with a member for each of those.

    Lists and dicts are left as they are, since those of one layout can share their code.
    """
    choices = {id(x): x for x in values if isinstance(x, OneOf) and not x.classes & {list, dict}}
    if sum(id(x) in choices for x in values) < 2:
        return None
    if math.prod(len(choice.options) for choice in choices.values()) > _MOST_COMBINATIONS:
        return None
    tag: Any = 0
    for choice in choices.values():
        tag = tag * len(choice.options) + choice.tag
    combinations = itertools.product(*(choice.options for choice in choices.values()))
    picks = (dict(zip(choices, members, strict=True)) for members in combinations)
    return OneOf(tag, tuple(tuple(picked.get(id(x), x) for x in values) for picked in picks))


class WiderThanFamily(AbstractType):
    """A type that may hold a family's members too, as that of any string does."""


@dataclass(eq=False)
class FamilyType(AbstractType):
    """Its one leaf is a place among the `members`."""

    members: tuple[Any, ...]

    @functools.cached_property
    def _places(self) -> dict[object, int]:
        return _places(self.members)

    def __reduce__(self) -> tuple[object, ...]:
        return FamilyType, (self.members,)  # The keys would not hold in another process.

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FamilyType):
            return False
        return self.members is other.members or self._places == other._places

    def place_of(self, constant: object) -> int | None:
        return self._places.get(key_of(constant))

    def join(self, other: AbstractType, merge: "Merge") -> AbstractType | None:
        if not isinstance(other, FamilyType):
            return other.join(self, merge) if isinstance(other, WiderThanFamily) else None
        if (has_strings := is_string(self.members[0])) != is_string(other.members[0]):
            return None
        if self.members is other.members:
            return self
        if not (new := tuple(x for x in other.members if self.place_of(x) is None)):
            return self
        if len(self.members) + len(new) == len(other.members):
            return other
        # In one order, equal sets of strings have equal leaves.
        members = self.members + new
        return FamilyType(tuple(sorted(members)) if has_strings else members)

    def leaf_types(self, merge: "Merge") -> list[str]:
        return ["i64"]

    def flatten(self, value: object, merge: "Merge") -> list[Node]:
        is_varying = isinstance(value, OneOf)
        place = value.place_among(self.members) if is_varying else self.place_of(value)  # type: ignore[attr-defined]
        return [operand(place, INT)]

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Any:
        tag = Num(next(leaves), INT, True)
        return OneOf(tag, self.members) if len(self.members) > 1 else self.members[0]
