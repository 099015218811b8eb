"""The arrays and heaps in which a batch's variables lie, as one schema lays them out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.compiler.backend.collector import IS_OPEN
from batchsim.compiler.backend.heap import HEADER, Draft, Heaps
from batchsim.compiler.lasting import schema as at
from batchsim.compiler.lasting.codec import Codec, Misfit
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.held import RowType
from batchsim.compiler.lasting.prototype import Values
from batchsim.compiler.lasting.schema import LEAF_DTYPES, Stored
from batchsim.compiler.values.numbers import NumberType
from batchsim.engine.storage.arrays import staggered_zeros
from batchsim.support.machine import check_memory

# A lane's heap may take its share of the first, and at least the second. Bytes.
_ALL_HEAPS, _LEAST_HEAP = 2**32, 2**18
_MOST_MISFITS = 8


class Misfits(Exception):
    """Some lanes' values, and a description of what the schema lacks for them."""

    def __init__(self, found: dict[tuple[object, ...], Values]) -> None:
        self.samples, self.causes = list(found.values()), sorted(map(repr, found))


def heap_limit(lanes: int) -> int:
    return min(max(_ALL_HEAPS // lanes, _LEAST_HEAP), 2**29)


class Store:
    """It starts with nothing in its lanes, which must be written before they are read or run."""

    def __init__(self, codec: Codec, lanes: int) -> None:
        self.codec, self.lanes, self.token = codec, lanes, codec.schema.token
        self.stored = {each.place: each for each in codec.schema.stored()}
        self._leaves = [leaf for each in self.stored.values() for leaf in each.leaves]
        self._rows = {id(kind): n for each in self.stored.values() for kind, n in each.rows}
        forms: dict[int, tuple[tuple[int, ...], np.dtype]] = {
            n: ((), LEAF_DTYPES[kind]) for kind, n in self._leaves if kind != "ptr"
        }
        for each in self.stored.values():
            forms |= {n: (kind.shape, kind.dtype) for kind, n in each.rows}
        needed = sum(int(np.prod(shape)) * dtype.itemsize for shape, dtype in forms.values())
        check_memory(lanes * needed, f"the state of {lanes:,} lanes")
        self.columns = [
            staggered_zeros((lanes, *forms[n][0]), forms[n][1], 3 * n) for n in range(len(forms))
        ]
        self.heaps = Heaps(lanes, at.root_count(self.stored.values()))
        self.borrowed = dict(codec.borrowed)
        """The constant arrays into which its heaps may point."""
        self.words = np.zeros(at.FIRST_COLUMN + len(self.columns), np.int64)
        """What compiled code is given."""
        self.words[at.HEAP_ROWS], self.words[at.MOST_BYTES] = (
            self.heaps.rows.ctypes.data,
            heap_limit(lanes),
        )
        self.words[at.FIRST_COLUMN :] = [column.ctypes.data for column in self.columns]

    def write(self, lanes: Sequence[int], values: Sequence[Values]) -> None:
        """Raises Misfits, before anything has changed, unless the schema holds all of them."""
        draft, written = Draft(), []
        misfits: dict[Any, Any] = {}
        for each in values:
            try:
                written.append(self.codec.write(each, draft))
            except Misfit as misfit:
                misfits.setdefault(misfit.args, each)
                if len(misfits) == _MOST_MISFITS:
                    break
        if misfits:
            raise Misfits(misfits)
        data = b"".join([word for words, _ in written for word in words])
        table = np.frombuffer(data, np.int64).reshape(len(written), len(self._leaves))
        chosen = np.asarray(lanes, np.intp)
        for place, (kind, number) in enumerate(self._leaves):
            if kind != "ptr":
                dtype = LEAF_DTYPES[kind]
                self.columns[number][chosen] = table.view(dtype)[:, place * 8 // dtype.itemsize]
        roots = table[:, [place for place, (kind, _) in enumerate(self._leaves) if kind == "ptr"]]
        for lane, (_, rows), own in zip(lanes, written, roots, strict=True):
            for key, row in rows.items():
                self.columns[self._rows[key]][lane] = row
            if self.heaps.root_count:
                self.heaps.adopt(lane, own)
        self.borrowed |= self.codec.borrowed

    def read(self, lane: int, places: Sequence[Place] | None = None) -> Values:
        """New objects. Of a lane that a fault has torn, those in its heap are left out."""

        def row(kind: RowType) -> np.ndarray:
            return self.columns[self._rows[id(kind)]][lane, ...]

        chosen = (
            self.stored.values()
            if places is None
            else [self.stored[self.codec.schema.aliases.get(x, x)] for x in places]
        )
        if self.heaps.rows[lane, IS_OPEN]:
            chosen = [each for each in chosen if all(kind != "ptr" for kind, _ in each.leaves)]
        return self.codec.read({each.place: self._words(each, lane) for each in chosen}, row)

    def _words(self, stored: Stored, lane: int) -> list[bytes]:
        return [
            self.heaps.rows[lane, HEADER + number].tobytes()
            if kind == "ptr"
            else self.columns[number][lane].tobytes().ljust(8, b"\0")
            for kind, number in stored.leaves
        ]

    def column_of(self, place: Place) -> np.ndarray | None:
        """That of a variable that is always one kind of number, or always an array of its own."""
        schema, stored = self.codec.schema, self.stored.get(place)
        if stored is None or place in schema.forgotten:
            return None
        if isinstance(stored.kind, NumberType) and len(stored.leaves) == 1:
            return self.columns[stored.leaves[0][1]].view(stored.kind.dtype)
        is_shared = place in schema.aliases.values() or any(place in x for x in schema.shared)
        is_own = isinstance(stored.kind, RowType) and not (is_shared or stored.kind.read_only)
        return self.columns[stored.rows[0][1]] if is_own else None

    def taken(self, lanes: np.ndarray) -> "Store":
        """Copies of these lanes."""
        result = Store(self.codec, len(lanes))
        result.assign(np.arange(len(lanes)), self, lanes)
        return result

    def assign(self, lanes: np.ndarray, other: "Store", sources: np.ndarray) -> None:
        """`self[lanes] = other[sources]`, for a store with the same token."""
        self.heaps.assign(lanes, other.heaps, sources)
        for own, theirs in zip(self.columns, other.columns, strict=True):
            own[lanes] = theirs[sources]
        self.borrowed |= other.borrowed
