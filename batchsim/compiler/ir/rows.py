"""Transposing: from `width` rows that lie one after another to a vector for each item, and back.

Gathers and scatters would do it, but several times more slowly on most processors.
"""

from collections.abc import Sequence

from batchsim.compiler.ir.code import Buffer, Builder, Node, constant
from batchsim.compiler.ir.types import element_bytes, vector

_LONGEST_INTERLEAVED = 4  # LLVM has good code of its own for rows this short.


class Transposer:
    def __init__(self, code: Builder, first_row: Buffer, width: int) -> None:
        self._code, self._rows, self._width = code, first_row, width
        self._size = first_row.size or 0

    def read(self) -> list[Node]:
        size, width = self._size, self._width
        if not size:
            return []
        if size <= _LONGEST_INTERLEAVED:
            block = self._load(0, size * width)
            return [self._taken(block, range(place, size * width, size)) for place in range(size)]
        items: dict[int, Node] = {}
        side, starts = self._tiles()
        for start in starts:
            rows = [self._load(row * size + start, side) for row in range(width)]
            stacked = [self._joined(side, rows[first::side]) for first in range(side)]
            items = dict(enumerate(self._transposed(stacked), start)) | items
        return [items[place] for place in range(size)]

    def write(self, items: list[Node]) -> None:
        size, width = self._size, self._width
        if 0 < size <= _LONGEST_INTERLEAVED:
            padded = [*items, constant(items[0].type, None)] if size == 3 else items
            order = [place * width + row for row in range(width) for place in range(size)]
            self._store(0, self._taken(self._joined(width, padded), order))
        elif size:
            side, starts = self._tiles()
            tiles = [self._transposed(items[start : start + side]) for start in starts]
            for row in range(width):
                part = range(row // side * side, row // side * side + side)
                for start, stacked in zip(starts, tiles, strict=True):
                    self._store(row * size + start, self._taken(stacked[row % side], part))

    def _tiles(self) -> tuple[int, list[int]]:
        """(the items in a tile, where each tile starts). The last may overlap the one before."""
        size, in_16_bytes = self._size, 16 // element_bytes(self._rows.item)
        side = min(max(in_16_bytes, 4), self._width, 2 ** (size.bit_length() - 1))
        return side, [min(start, size - side) for start in range(0, size, side)]

    def _transposed(self, vectors: list[Node]) -> list[Node]:
        """Of each square of len(vectors) items, by swapping ever larger blocks."""
        vectors, width, block = list(vectors), self._width, 1
        while block < len(vectors):
            low = [width + n - block if n & block else n for n in range(width)]
            high = [width + n if n & block else n + block for n in range(width)]
            for first in (n for n in range(len(vectors)) if not n & block):
                pair = vectors[first], vectors[first + block]
                vectors[first] = self._code.shuffle(*pair, low)
                vectors[first + block] = self._code.shuffle(*pair, high)
            block *= 2
        return vectors

    def _joined(self, length: int, parts: list[Node]) -> Node:
        """Vectors of one `length`, end to end."""
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self._code.shuffle(*pair, range(2 * length)) for pair in pairs]
            length *= 2
        return parts[0]

    def _taken(self, source: Node, order: Sequence[int]) -> Node:
        return self._code.shuffle(source, constant(source.type, None), order)

    def _load(self, offset: int, length: int) -> Node:
        return self._code.load(self._rows, constant("i64", offset), vector(self._rows.item, length))

    def _store(self, offset: int, values: Node) -> None:
        self._code.store(self._rows, constant("i64", offset), values)
