"""What compiling has found out about a prototype's variables, and so what each lane stores."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.context import Site
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.lasting import keeping
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.held import RowMerge, RowType, rows_in
from batchsim.compiler.lasting.prototype import Prototype
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.trace import Findings
from batchsim.compiler.values.types import AbstractType

LEAF_DTYPES = {llvm_type(dtype): dtype for dtype in map(np.dtype, "?bhiqfd")}
# Compiled code gets a list of words. These come first, and the address of each column follows.
HEAP_ROWS, MOST_BYTES, FIRST_COLUMN = range(3)


def site_of(*names: object) -> Site:
    """A site for what no line of code makes, such as a variable: equal names give equal sites."""
    return ((zlib.crc32(repr(names).encode(errors="replace")), -2),)


class Stored(NamedTuple):
    """Where one variable lies."""

    place: Place
    kind: AbstractType
    leaves: list[tuple[str, int]]
    """The type of each, and its column. A pointer has a place among the heap's roots instead."""
    rows: list[tuple[RowType, int]]


@dataclass
class Schema(Findings):
    types: dict[Place, AbstractType | None] = field(default_factory=dict)
    """Of every variable. None until a value has been seen."""
    read: set[Place] = field(default_factory=set)
    """The variables that are more than added to."""
    kept_names: frozenset[str] = frozenset()
    """Variables of these names are stored if they can be, even if only Python reads them."""
    keyed: set[Place] = field(default_factory=set)
    """Those whose items are added to, as in `self.log["reward"].append(x)`."""
    forgotten: set[Place] = field(default_factory=set)
    """Those that are emptied before they are stored."""
    aliases: dict[Place, Place] = field(default_factory=dict)
    """Each variable that always holds the very same object as another, which is stored for both."""
    apart: set[Place] = field(default_factory=set)
    """Those that have proved not to be aliases."""
    shared: set[tuple[Place, Place]] = field(default_factory=set)
    """The pairs that have been seen to share an object, and so are known to be safe as copies."""
    notes: dict[Any, Any] = field(default_factory=dict)
    """Whatever the compiler's caller wants to remember of the code."""
    basis: object = None
    """The decisions on which the types rest. If those change, the types are found anew."""
    token: str = ""
    """Lanes whose schemas have one token are stored alike."""

    def merge_for(self, place: Place, **more: Any) -> Merge:
        if site_of(place) in self.by_reference:
            return Merge(since=-1, may_copy=False)
        return RowMerge(since=-1, may_copy=False, **more)

    def stored(self) -> list[Stored]:
        result, columns, roots = [], _numbers(), _numbers()
        for place, kind in self.types.items():
            if kind is not None:
                kinds = kind.leaf_types(self.merge_for(place))
                leaves = [(x, next(roots if x == "ptr" else columns)) for x in kinds]
                result.append(
                    Stored(place, kind, leaves, [(x, next(columns)) for x in rows_in(kind)])
                )
        return result

    def copy(self, prototype: Prototype) -> "Schema":
        """With types of its own, since compiling may correct them in place."""
        return keeping.copy_of(self, prototype)

    def is_like(self, other: "Schema") -> bool:
        """Whether they store alike, and a kernel for one does for the other."""
        ours, theirs = (
            (len(x), x.types, x.shared, x.notes, x.boxes.__getstate__()["_layouts"])
            for x in (self, other)
        )
        return ours == theirs


def _numbers() -> Iterator[int]:
    return iter(range(2**31))


def root_count(stored: Iterable[Stored]) -> int:
    return sum(kind == "ptr" for each in stored for kind, _ in each.leaves)
