"""Transposing: from `width` rows that lie one after another to a vector for each item, and back.

Gathers and scatters would do it, but several times more slowly on most processors.
"""

from collections.abc import Iterator, Sequence

from batchsim.compiler.ir.code import ZERO, Block, Buffer, Builder, Node, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import element_bytes, vector

_LONGEST_INTERLEAVED = 4  # LLVM has good code of its own for rows this short.
_LONGEST_UNROLLED = 32


class Transposer:
    def __init__(self, code: Builder, first_row: Buffer, width: int) -> None:
        self._code, self._rows, self._width = code, first_row, width
        self._size = first_row.size or 0

    def read(self, vectors: Buffer) -> None:
        """Into `vectors`, which has room for all the rows."""
        size, width = self._size, self._width
        if 0 < size <= _LONGEST_INTERLEAVED:
            block = self._load(ZERO, 0, size * width)
            for place in range(size):
                item = self._taken(block, range(place, size * width, size))
                self._code.store(vectors, constant("i64", place * width), item)
        elif size:
            side = self._side()
            for start in self._tiles(side):
                rows = [self._load(start, row * size, side) for row in range(width)]
                stacked = [self._joined(side, rows[first::side]) for first in range(side)]
                for place, item in enumerate(self._transposed(stacked)):
                    self._code.store(vectors, self._index(start, width, place * width), item)

    def write(self, vectors: Buffer) -> None:
        size, width = self._size, self._width
        if 0 < size <= _LONGEST_INTERLEAVED:
            items = self._items(vectors, ZERO, size)
            padded = [*items, constant(items[0].type, None)] if size == 3 else items
            order = [place * width + row for row in range(width) for place in range(size)]
            self._store(ZERO, 0, self._taken(self._joined(width, padded), order))
        elif size:
            side = self._side()
            for start in self._tiles(side):
                stacked = self._transposed(self._items(vectors, start, side))
                for row in range(width):
                    part = range(row // side * side, row // side * side + side)
                    self._store(start, row * size, self._taken(stacked[row % side], part))

    def _side(self) -> int:
        """The items in a tile."""
        in_16_bytes = 16 // element_bytes(self._rows.item)
        return min(max(in_16_bytes, 4), self._width, 2 ** (self._size.bit_length() - 1))

    def _tiles(self, side: int) -> Iterator[Node]:
        """Where each starts. The last may overlap the one before. For a long row it is a loop."""
        code, last = self._code, self._size - side
        if self._size <= _LONGEST_UNROLLED:
            yield from (constant("i64", start) for start in range(0, last, side))
        else:
            code.jump(top := Block.taking(["i64"]), ZERO)
            code.block, top.stays_rolled = top, True
            yield (start := top.phis[0])
            following = code.binary("add", start, constant("i64", side))
            has_more = code.emit(
                Op.COMPARE, "i1", following, constant("i64", last), detail="icmp slt"
            )
            repeating, code.block = code.split(has_more)
            repeating.targets, repeating.passed = (top,), (following,)
        yield constant("i64", last)

    def _items(self, vectors: Buffer, start: Node, count: int) -> list[Node]:
        width, kind = self._width, vector(self._rows.item, self._width)
        places = (self._index(start, width, place * width) for place in range(count))
        return [self._code.load(vectors, place, kind) for place in places]

    def _index(self, start: Node, factor: int, offset: int) -> Node:
        """`start * factor + offset`."""
        if start.op is Op.CONSTANT:
            return constant("i64", start.detail * factor + offset)
        product = self._code.binary("mul", start, constant("i64", factor))
        return self._code.binary("add", product, constant("i64", offset))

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

    def _load(self, start: Node, offset: int, length: int) -> Node:
        kind = vector(self._rows.item, length)
        return self._code.load(self._rows, self._index(start, 1, offset), kind)

    def _store(self, start: Node, offset: int, values: Node) -> None:
        self._code.store(self._rows, self._index(start, 1, offset), values)
