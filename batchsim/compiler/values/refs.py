"""Objects that a rule can change. A `Ref` is the identity, and each path's heap has the content.

So an object usually costs nothing when the code runs. But a list in the arena holds copies of its
items. If one of those is then changed, the rule is compiled again with all objects from that site
*boxed*: their content lies in the arena too, and the heap has only its address.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import CellType
from typing import Any, Self

import numpy as np

from batchsim.compiler.context import Site, trace
from batchsim.compiler.errors import Forbidden
from batchsim.compiler.ir.code import Node
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import UNBOUND, AbstractValue, parts_of, type_of
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import SIZE, Flag, address_number, weak
from batchsim.compiler.values.slots import Slots
from batchsim.compiler.values.types import AbstractType, Heap, Known, Opaque

_CHANGES_CACHED = "this would change what a cache or a constant keeps for all lanes: copy it first"


@dataclass(eq=False)
class Ref(AbstractValue):
    kind: type
    """Its class. That may be the library's stand-in for one of Python's, named in STANDS_FOR."""
    sites: frozenset[Site]
    """Where it, or what it is a copy of, was made."""
    box: Site | None = None
    """If it is boxed, the site that made it. All boxes from one site have one abstract type."""
    is_cached: bool = False
    """Whether it may be one that a cache gives to every lane, so that it must not change."""

    @classmethod
    def new(cls, kind: type, content: object, site: Site | None = None) -> Self:
        now = trace()
        now.heap[ref := cls(kind, frozenset([now.site if site is None else site]))] = content
        now.note(Use.BORN, ref)
        return ref

    @classmethod
    def blank(cls, kind: type, site: Site) -> Self:
        """One that others may refer to before `fill` gives it its content, as in a cycle."""
        now, ref = trace(), cls.new(kind, None, site)
        if site in now.findings.boxes:
            content = now.findings.content_of(site) or SIZE  # Otherwise `fill` voids the attempt.
            ref.box, now.heap[ref] = site, Opaque(Slots.allocate(content, 1).address)
        return ref

    def fill(self, content: object) -> None:
        if self.box:
            self.write(content)
        else:
            trace().heap[self] = content

    @property
    def python_type(self) -> type:
        return getattr(self.kind, "STANDS_FOR", self.kind)

    def parts(self) -> tuple[object, ...]:
        return (trace().heap[self],)

    def abstract_type(self, heap: Heap) -> "RefType":
        content = Known(heap[self], heap)
        return RefType(type(self), self.kind, self.box, content, self.sites, self.is_cached)

    def boxed_if_needed(self) -> Self:
        """For one that has just been made: box it if an earlier attempt found that it must be."""
        now = trace()
        if not self.box and (site := min(self.sites)) in now.findings.boxes:
            self.box = site
            now.heap[self] = Opaque(self._store(self.box, now.heap[self], None))
        return self

    def read(self) -> Any:
        now = trace()
        if self.box:
            content = now.findings.boxes[self.box]
            assert content is not None  # It was stored as the object was made.
            return Slots(content, now.heap[self].node).load(0)
        now.note(Use.READ, self)
        return now.heap[self]

    def write(self, content: object) -> None:
        now = trace()
        if self.is_cached:
            raise Forbidden(_CHANGES_CACHED)
        if self.box:
            self._store(self.box, content, now.heap[self].node)
            return
        now.note(Use.WRITE, self)
        now.heap[self] = content

    def is_identical(self, other: "Ref") -> Flag:
        """`self is other`."""
        now = trace()
        if self is other:
            return True
        if self.box and other.box:
            return weak(equal(*(address_number(now.heap[ref].node) for ref in (self, other))))
        now.note(Use.COMPARE, self, other)
        return False

    def _storable(self, content: Any) -> object:
        """The content, as a box is to hold it."""
        return content

    def _store(self, box: Site, content: object, address: Node | None) -> Node:
        """If the boxes' type must widen for this content, the rule is compiled again."""
        now, merge = trace(), Merge(since=-1, may_copy=False)
        before, content = now.findings.boxes[box], self._storable(content)
        kind = merge.unify(before, Known(content, now.heap)).generalised(merge)
        if kind != before:
            now.findings.boxes[box] = kind
            now.findings.widenings += 1
        slots = Slots(kind, address) if address else Slots.allocate(kind, 1)
        slots.store(0, content)
        return slots.address


@dataclass
class RefType(AbstractType):
    """A Ref is merged by making a new one, whose content is merged from theirs."""

    ref_class: type[Ref]
    kind: type
    box: Site | None
    content: AbstractType
    sites: frozenset[Site] = field(compare=False)
    is_cached: bool

    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        if not (isinstance(other, RefType) and self.kind is other.kind and self.box == other.box):
            return None
        content = merge.unify(self.content, other.content)
        is_cached = self.is_cached or other.is_cached
        return replace(self, content=content, sites=self.sites | other.sites, is_cached=is_cached)

    def generalised(self, merge: Merge) -> "RefType":
        return replace(self, content=self.content.generalised(merge))

    def children(self) -> tuple[AbstractType, ...]:
        return (self.content,)

    def copy_count(self, merge: Merge) -> int:
        return 1 + self.content.copy_count(merge)

    def flatten(self, value: Ref, merge: Merge) -> list[Node]:
        merge.originals.append({value})
        return self._flatten_children(value.parts(), merge)

    def build(self, leaves: Iterator[Node], merge: Merge) -> Ref:
        merge.copies.append(ref := self.ref_class.new(self.kind, None))
        ref.sites, ref.box, ref.is_cached = self.sites, self.box, self.is_cached
        trace().heap[ref] = self.content.build(leaves, merge)
        return ref


class Cell(Ref):
    """A variable that a closure shares, or that the interpreter keeps across a loop."""

    @classmethod
    def holding(cls, value: object) -> "Cell":
        return cls.new(CellType, value)


@dataclass(eq=False)
class Attributes(AbstractValue):
    """The content of an Instance. An attribute that only some paths have is UNBOUND on the rest."""

    values: dict[str, Any]

    def parts(self) -> tuple[object, ...]:
        return tuple(self.values.values())

    def abstract_type(self, heap: Heap) -> "AttributesType":
        return AttributesType({name: Known(got, heap) for name, got in sorted(self.values.items())})


@dataclass
class AttributesType(AbstractType):
    members: dict[str, AbstractType]
    """In the order of the names."""

    def join(self, other: AbstractType, merge: Merge) -> "AttributesType | None":
        if not isinstance(other, AttributesType):
            return None
        absent = Known(UNBOUND, {})
        return AttributesType(
            {
                name: merge.unify(self.members.get(name, absent), other.members.get(name, absent))
                for name in sorted(self.members | other.members)
            }
        )

    def generalised(self, merge: Merge) -> "AttributesType":
        return AttributesType({name: got.generalised(merge) for name, got in self.members.items()})

    def children(self) -> tuple[AbstractType, ...]:
        return tuple(self.members.values())

    def flatten(self, value: Attributes, merge: Merge) -> list[Node]:
        values = tuple(value.values.get(name, UNBOUND) for name in self.members)
        return self._flatten_children(values, merge)

    def build(self, leaves: Iterator[Node], merge: Merge) -> Attributes:
        return Attributes(dict(zip(self.members, self._build_children(leaves, merge), strict=True)))


class Instance(Ref):
    """An object of a class that is written in Python."""

    @classmethod
    def of(cls, kind: type, attributes: dict[str, Any]) -> "Instance":
        return cls.new(kind, Attributes(attributes))

    @property
    def is_partly_known(self) -> bool:
        return super().is_partly_known or self.python_type is np.ndarray  # A complex array.

    def attributes(self) -> dict[str, Any]:
        return self.read().values

    def attribute(self, name: str) -> Any:
        """UNBOUND where it has none."""
        return self.attributes().get(name, UNBOUND)

    def set_attribute(self, name: str, value: object) -> None:
        self.write(Attributes(self.attributes() | {name: value}))


def class_of(value: object) -> type:
    """The class that has its methods. For a rule's dict, say, that is the library's overload."""
    return value.kind if isinstance(value, Ref) else type_of(value)


def share(value: object, seen: set[int] | None = None) -> None:
    """Refuse any later change to the lists, objects and arrays in `value`: a cache has them."""
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, Ref):
        value.is_cached = True
    elif isinstance(value, Array):
        value.read_only = value.read_only or _CHANGES_CACHED
    for part in value.parts() if isinstance(value, AbstractValue) else parts_of(value) or ():
        share(part, seen)
