"""The identity of an object that can change, and its type."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from types import CellType
from typing import Any, Self

from batchsim.compiler.context import Ended, Site, trace
from batchsim.compiler.errors import Forbidden
from batchsim.compiler.frontend import classes
from batchsim.compiler.ir.code import Node, constant
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import AbstractValue, parts_of, type_of
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import Flag, address_number, weak
from batchsim.compiler.values.refs.boxes import origin_of
from batchsim.compiler.values.slots import Slots, leaf_types
from batchsim.compiler.values.types import AbstractType, Heap, Known, OpaqueType

_CHANGES_CACHED = "this would change what a cache or a constant keeps for all lanes: copy it first"
_COST_OF_BOX = 250  # In operations, which are emitted only if it escapes.
_ADDRESS = OpaqueType("ptr")


@dataclass(eq=False)
class InBox(AbstractValue):
    """In a path's heap, for an object that has escaped on that path."""

    address: Node


class RecordType(AbstractType):
    """The type of a content whose parts, in a box, are read and written one at a time."""

    def place_of(self, key: Any) -> int | None:
        """Among its `children`."""
        raise NotImplementedError

    def with_part(self, key: Any, part: AbstractType) -> AbstractType:
        raise NotImplementedError


@dataclass(eq=False)
class Ref(AbstractValue):
    kind: type
    """Its class. That may be the library's stand-in for one of Python's, named in STANDS_FOR."""
    sites: frozenset[Site]
    """Its origin, or those of the objects that it may stand for."""
    is_cached: bool = False
    """Whether it may be one that a cache gives to every lane, so that it must not change."""
    address: Node | None = None
    """Of one that was boxed before it got here. No heap has an entry for it."""
    is_sealed: bool = False
    """Whether the arena holds a copy of it, or it is a copy of what the arena holds."""
    birthplace: int = 0
    """A hash of the site that made it, by which a loop knows it again."""
    _group: int = 0

    @classmethod
    def new(cls, kind: type, content: object, site: Site | None = None) -> Self:
        now, ref = trace(), cls(kind, frozenset([origin_of(kind, site)]))
        now.heap[ref], ref.birthplace = content, hash(now.site if site is None else site)
        now.note(Use.BORN, ref)
        if now.findings.boxes and classes.is_users(kind) and ref.box:
            now.emitted += _COST_OF_BOX
        return ref

    @classmethod
    def blank(cls, kind: type, site: Site) -> Self:
        """One that others may refer to before `fill` gives it its content, as in a cycle."""
        return cls.new(kind, None, site)

    def fill(self, content: object) -> None:
        trace().heap[self] = content

    @property
    def python_type(self) -> type:
        return getattr(self.kind, "STANDS_FOR", self.kind)

    @property
    def box(self) -> int:
        """Its group of boxes, or 0."""
        boxes = trace().findings.boxes
        self._group = boxes.leader(self._group) or boxes.group_of(self.sites)
        return self._group

    def address_in(self, heap: Heap) -> Node | None:
        """That of its box, if it has escaped."""
        if self.address is None and type(content := heap[self]) is InBox:
            return content.address
        return self.address

    def parts(self) -> tuple[object, ...]:
        heap = trace().heap
        return () if self.address_in(heap) else (heap[self],)

    def is_same(self, other: "Ref") -> bool:
        return self.address is not None and (self.address, self.kind) == (other.address, other.kind)

    def abstract_type(self, heap: Heap) -> "RefType":
        if (box := self.box) and not self.address_in(heap):
            trace().findings.boxes.fit(self, heap)
        content = _ADDRESS if box else Known(heap[self], heap)
        return RefType(type(self), self.kind, box, content, self.sites, self.is_cached)

    def require_box(self) -> None:
        trace().findings.boxes.unite(self.sites)

    def escape(self) -> Node:
        """For one that is boxed: the address of its box, which is made now if it has none."""
        now = trace()
        if address := self.address_in(now.heap):
            return address
        content, boxes = now.heap[self], now.findings.boxes
        boxes.widen(self.box, Known(content, now.heap))
        slot = Slots.allocate(self._layout(), 1)
        now.heap[self] = InBox(slot.address)
        slot.store(0, content)
        return slot.address

    def slot(self) -> Slots | None:
        """Where its content lies, if it has escaped."""
        address = self.address_in(trace().heap)
        return None if address is None else Slots(self._layout(), address)

    def _layout(self) -> AbstractType:
        if (layout := trace().findings.content_of(self.box)) is None:
            raise Ended  # There is no such object, unless a later attempt finds one.
        return layout

    def read(self) -> Any:
        if slot := self.slot():
            return slot.load(0)
        now = trace()
        now.note(Use.READ, self)
        return now.heap[self]

    def write(self, content: object) -> None:
        now = trace()
        self.require_changeable()
        if address := self.address_in(now.heap):
            now.findings.boxes.widen(self.box, Known(content, now.heap))
            Slots(self._layout(), address).store(0, content)
            return
        now.heap[self] = content
        if self.is_sealed:  # This attempt is void. With the box, it finds more for the next.
            self.require_box()
            self.escape()

    def require_changeable(self) -> None:
        """Before every change."""
        if self.is_cached:
            raise Forbidden(_CHANGES_CACHED)
        trace().note(Use.WRITE, self)

    def read_part(self, key: object, absent: object = None) -> Any:
        """For one whose `slot` has a RecordType."""
        slot, part, first_leaf = self._part(key)
        return absent if part is None else slot.load(0, part, first_leaf)

    def write_part(self, key: object, value: object) -> bool:
        """Likewise. False if nothing is written, since the layout has lost its parts to fit it."""
        now, boxes = trace(), trace().findings.boxes
        self.require_changeable()
        slot, part, _ = self._part(key)
        if part is None or not boxes.holds(part, value):
            assert isinstance(slot.item, RecordType)
            boxes.widen(self.box, slot.item.with_part(key, Known(value, now.heap)))
        if not isinstance(self._layout(), RecordType):
            return False
        slot, part, first_leaf = self._part(key)
        slot.store(0, value, part, first_leaf)
        return True

    def _part(self, key: object) -> tuple[Slots, AbstractType | None, int]:
        slot = self.slot()
        assert slot is not None
        assert isinstance(slot.item, RecordType)
        if (place := slot.item.place_of(key)) is None:
            return slot, None, 0
        parts = slot.item.children()
        return slot, parts[place], sum(len(leaf_types(part)) for part in parts[:place])

    def is_identical(self, other: "Ref") -> Flag:
        """`self is other`."""
        now = trace()
        if self is other:
            return True
        if not (self.box or other.box):
            now.note(Use.COMPARE, self, other)
            return False
        first, second = self.address_in(now.heap), other.address_in(now.heap)
        if not (first and second and (self.address or other.address)):
            return False  # Each was made as an object of its own, or one has not escaped.
        return weak(equal(address_number(first), address_number(second)))


@dataclass
class RefType(AbstractType):
    """Boxed objects are merged as addresses. Others are by making a copy with a merged content."""

    ref_class: type[Ref]
    kind: type
    box: int
    content: AbstractType
    sites: frozenset[Site] = field(compare=False)
    is_cached: bool

    def boxed(self) -> "RefType":
        boxes = trace().findings.boxes
        if not (group := boxes.leader(self.box)):
            boxes.widen(group := boxes.unite(self.sites), self.content)
        return self if group == self.box else replace(self, box=group, content=_ADDRESS)

    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        if not (isinstance(other, RefType) and self.kind is other.kind):
            return None
        is_cached = self.is_cached or other.is_cached
        is_within = is_cached == self.is_cached and other.sites <= self.sites
        if self.box and other.box and is_within:
            return self
        both = replace(self, sites=self.sites | other.sites, is_cached=is_cached)
        if joined := both._copied(merge, lambda: merge.unify(self.content, other.content)):
            return joined
        trace().findings.boxes.unite(both.sites)
        other.boxed()
        return both if both.box else both.boxed()

    def generalised(self, merge: Merge) -> "RefType":
        if self.box:
            return self
        return self._copied(merge, lambda: self.content.generalised(merge)) or self.boxed()

    def _copied(self, merge: Merge, content: Callable[[], AbstractType]) -> "RefType | None":
        """With this content, unless the objects are boxed or prove to need it.

        They do if one lies within another from the same origin, as in a cycle or a linked list,
        whose type would have no end. The arena holds no copies of a user's objects either.
        """
        boxes = trace().findings.boxes
        is_nested = any(not self.sites.isdisjoint(outer) for outer in boxes.enclosing)
        if is_nested or (merge.is_in_arena and classes.is_users(self.kind)):
            boxes.unite(self.sites)
        if boxes.group_of(self.sites):
            return None
        boxes.enclosing.append(self.sites)
        try:
            result = replace(self, content=content())
        finally:
            boxes.enclosing.pop()
        return None if boxes.group_of(self.sites) else result

    def children(self) -> tuple[AbstractType, ...]:
        return (self.content,)

    @property
    def is_plain(self) -> bool:
        return bool(self.box)

    def copy_count(self, merge: Merge) -> int:
        return 0 if self.box else 1 + self.content.copy_count(merge)

    def flatten(self, value: Ref, merge: Merge) -> list[Node]:
        now = trace()
        if self.box:
            if value.box != now.findings.boxes.leader(self.box):
                now.findings.boxes.unite(self.sites | value.sites)
            return [value.escape()]
        now.findings.boxes.note_copy(self)
        if value.address_in(now.heap):  # It was boxed after this type was found: a void attempt.
            now.findings.boxes.unite(self.sites | value.sites)
            merge.originals += [set() for _ in range(self.copy_count(merge))]
            return [constant(kind, 0) for kind in self.leaf_types(merge)]
        now.findings.boxes.note_unboxed(value)
        merge.originals.append({value})
        return self._flatten_children(value.parts(), merge)

    def build(self, leaves: Iterator[Node], merge: Merge) -> Ref:
        if self.box:
            address = next(leaves)
            return self.ref_class(self.kind, self.sites, self.is_cached, address, _group=self.box)
        trace().findings.boxes.note_copy(self)
        merge.copies.append(ref := self.ref_class.new(self.kind, None))
        ref.sites, ref.is_cached = self.sites, self.is_cached
        trace().heap[ref] = self.content.build(leaves, merge)
        return ref


class Cell(Ref):
    """A variable that a closure shares, or that the interpreter keeps across a loop."""

    @classmethod
    def holding(cls, value: object) -> "Cell":
        return cls.new(CellType, value)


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
