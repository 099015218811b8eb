"""Objects of classes that are written in Python."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Node
from batchsim.compiler.values.base import UNBOUND, AbstractValue
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.refs.ref import RecordType, Ref
from batchsim.compiler.values.types import AbstractType, Heap, Known


@dataclass(eq=False)
class Attributes(AbstractValue):
    """The content of an Instance. An attribute that only some paths have is UNBOUND on the rest."""

    values: dict[str, Any]

    def parts(self) -> tuple[object, ...]:
        return tuple(self.values.values())

    def abstract_type(self, heap: Heap) -> "AttributesType":
        return AttributesType({name: Known(got, heap) for name, got in sorted(self.values.items())})


@dataclass
class AttributesType(RecordType):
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

    def place_of(self, key: str) -> int | None:
        return list(self.members).index(key) if key in self.members else None

    def with_part(self, key: str, part: AbstractType) -> "AttributesType":
        return AttributesType(self.members | {key: part})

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
        values = self.read().values
        return {name: got for name, got in values.items() if got is not UNBOUND}

    def attribute(self, name: str) -> Any:
        """UNBOUND where it has none."""
        if self.address_in(trace().heap):
            return self.read_part(name, UNBOUND)
        return self.read().values.get(name, UNBOUND)

    def set_attribute(self, name: str, value: object) -> None:
        if self.address_in(trace().heap):
            self.write_part(name, value)
        else:
            self.write(Attributes(self.read().values | {name: value}))
