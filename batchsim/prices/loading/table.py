"""What every kind of source is turned into: named columns of cells."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from batchsim.prices.loading.report import quoted

SAMPLE_ROWS = 50


@dataclass
class Table:
    source: str  # how messages name it
    stem: str  # the symbol, if the table names none
    names: list[str]  # "" for a column without one
    owners: list[str] | None  # each column's symbol, where the header has a level for that
    sample: list[list[str]]  # each column's first cells, as text
    read: Callable[[list[int]], list[pa.ChunkedArray]]  # whole columns, by position
    place: Callable[[int], str]  # a row that `read` returned, as the user would look for it
    separator: str | None = None
    has_header: bool = True

    def label(self, column: int) -> str:
        name = self.names[column]
        return f"column {column + 1}" + (f" ({quoted(name)})" if name else "")

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.source}: {problem}")


@dataclass
class Column:
    table: Table
    position: int
    cells: pa.Array

    def error(self, row: int, problem: str) -> ValueError:
        """`problem` is the rest of a sentence that starts with the cell."""
        cell = self.cells[int(row)]
        return ValueError(
            f"{self.table.source}, {self.table.place(int(row))}, "
            f"{self.table.label(self.position)}: "
            f"{quoted(cell) if cell.is_valid else 'an empty cell'} {problem}"
        )

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))
