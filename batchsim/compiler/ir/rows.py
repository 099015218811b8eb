"""Turning several lanes' rows into one vector for each item, and back.

Gathers and scatters would do it, but several times more slowly on most processors.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from batchsim.compiler.backend.llvm import Printer, aliasing, alignment

_LONGEST_INTERLEAVED = 4  # LLVM has good code of its own for rows this short.


def numbers(kind: str, values: Iterable[int]) -> str:
    return f"<{', '.join(f'{kind} {value}' for value in values)}>"


class Rows:
    def __init__(self, printer: Printer, width: int) -> None:
        self._printer, self._width = printer, width

    def read(self, column: Any, base: str) -> list[str]:
        size, width, item = column.size, self._width, column.item
        if size <= _LONGEST_INTERLEAVED:
            block = size and self._load(column, base, 0, size * width)
            orders = (range(place, size * width, size) for place in range(size))
            return [self._shuffle(item, size * width, block, "poison", order) for order in orders]
        items: dict[int, str] = {}
        side, starts = self._tiles(column)
        for start in starts:
            rows = [self._load(column, base, lane * size + start, side) for lane in range(width)]
            stacked = [self._joined(item, side, rows[first::side]) for first in range(side)]
            items = dict(enumerate(self._transposed(item, stacked), start)) | items
        return [items[place] for place in range(size)]

    def write(self, column: Any, base: str, items: list[str]) -> None:
        size, width, item = column.size, self._width, column.item
        if 0 < size <= _LONGEST_INTERLEAVED:
            padded = [*items, "poison"] if size == 3 else items
            order = [place * width + lane for lane in range(width) for place in range(size)]
            joined = self._joined(item, width, padded)
            rows = self._shuffle(item, len(padded) * width, joined, "poison", order)
            self._store(column, base, 0, size * width, rows)
        elif size:
            side, starts = self._tiles(column)
            tiles = [self._transposed(item, items[start : start + side]) for start in starts]
            for lane in range(width):
                part = range(lane // side * side, lane // side * side + side)
                for start, stacked in zip(starts, tiles, strict=True):
                    row = self._shuffle(item, width, stacked[lane % side], "poison", part)
                    self._store(column, base, lane * size + start, side, row)

    def _tiles(self, column: Any) -> tuple[int, list[int]]:
        """(the items in a tile, where each tile starts). The last may overlap the one before."""
        side = min(
            max(16 // alignment(column.item), 4), self._width, 2 ** (column.size.bit_length() - 1)
        )
        return side, [min(start, column.size - side) for start in range(0, column.size, side)]

    def _transposed(self, item: str, vectors: list[str]) -> list[str]:
        """Of each square of len(vectors) items, by swapping ever larger blocks."""
        vectors, width, block = list(vectors), self._width, 1
        while block < len(vectors):
            low = [width + n - block if n & block else n for n in range(width)]
            high = [width + n if n & block else n + block for n in range(width)]
            for first in (n for n in range(len(vectors)) if not n & block):
                pair = vectors[first], vectors[first + block]
                vectors[first] = self._shuffle(item, width, *pair, low)
                vectors[first + block] = self._shuffle(item, width, *pair, high)
            block *= 2
        return vectors

    def _joined(self, item: str, length: int, parts: list[str]) -> str:
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self._shuffle(item, length, *pair, range(2 * length)) for pair in pairs]
            length *= 2
        return parts[0]

    def _shuffle(self, item: str, length: int, a: str, b: str, order: Sequence[int]) -> str:
        kind, places = f"<{length} x {item}>", f"<{len(order)} x i32> {numbers('i32', order)}"
        return self._printer.let(f"shufflevector {kind} {a}, {kind} {b}, {places}")

    def _place(self, column: Any, base: str, offset: int) -> str:
        address = self._printer.let(f"getelementptr {column.item}, ptr {base}, i64 {offset}")
        return f"ptr {address}, align 1{aliasing(column)}"

    def _load(self, column: Any, base: str, offset: int, length: int) -> str:
        return self._printer.let(
            f"load <{length} x {column.item}>, {self._place(column, base, offset)}"
        )

    def _store(self, column: Any, base: str, offset: int, length: int, values: str) -> None:
        place = self._place(column, base, offset)
        self._printer.lines.append(f"store <{length} x {column.item}> {values}, {place}")


def strided_store(item: str, stride: int) -> tuple[str, str, int]:
    """(name, definition, n) of a function that copies n items to every `stride`th of a row.

    As in `image[..., 0] = mask`, which LLVM would store one at a time. It also rewrites the items
    between them, and those after the last.
    """
    count = 32 // alignment(item)
    span = count * stride
    name, part, whole = f"strided.{item}.{stride}", f"<{count} x {item}>", f"<{span} x {item}>"
    wider = numbers("i32", (n // stride for n in range(span)))
    chosen = numbers("i32", (n if n % stride else span + n for n in range(span)))
    definition = f"""define internal void @{name}(ptr %target, ptr %source) alwaysinline nounwind {{
    %items = load {part}, ptr %source, align 1
    %old = load {whole}, ptr %target, align 1
    %wide = shufflevector {part} %items, {part} poison, <{span} x i32> {wider}
    %new = shufflevector {whole} %old, {whole} %wide, <{span} x i32> {chosen}
    store {whole} %new, ptr %target, align 1
    ret void
}}"""
    return name, definition, count
