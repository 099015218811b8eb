"""What every kind of source is turned into: named columns of cells."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batchsim.support.text import quoted

SAMPLE_ROWS = 50


@dataclass
class SourceTable:
    source: str  # how messages name it
    stem: str  # the symbol, if the table names none
    names: list[str]  # "" for a column without one
    owners: list[str] | None  # each column's symbol, where the header has a level for that
    cells: list[pa.ChunkedArray]
    lines: np.ndarray  # each row's number, as the user would look for it
    separator: str | None = None
    has_header: bool = True

    @functools.cached_property
    def sample(self) -> list[list[str]]:
        """Each column's first cells, as text."""
        heads = (cells[:SAMPLE_ROWS] for cells in self.cells)
        heads = (_as_local_text(h) if pa.types.is_temporal(h.type) else h for h in heads)
        return [["" if c is None else str(c).strip() for c in head.to_pylist()] for head in heads]

    def drop_rows_without(self, columns: Iterable[int]) -> None:
        """Drop the rows in which all of these columns are empty."""
        cells = [self.cells[column] for column in columns]
        if all(column.null_count for column in cells):
            filled = functools.reduce(pc.or_, map(pc.is_valid, cells))
            self.lines = self.lines[np.asarray(filled)]
            self.cells = [column.filter(filled) for column in self.cells]
        if not len(self.lines):
            raise self.error("there are no rows of prices")

    def label(self, column: int) -> str:
        name = self.names[column]
        return f"column {column + 1}" + (f" ({quoted(name)})" if name else "")

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.separator else f"row {self.lines[row]} (from 0)"

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.source}: {problem}")


class SourceColumn:
    def __init__(self, table: SourceTable, position: int) -> None:
        self.table, self.position, self.cells = table, position, table.cells[position]
        self.is_text = pa.types.is_string(self.cells.type)

    def refuse(self, bad: np.ndarray | bool, problem: str) -> None:
        """Raise for the first row that is `bad`. `problem` ends a sentence about its cell."""
        if np.any(bad):
            table, row = self.table, int(np.argmax(bad))
            cell = quoted(self.cells[row]) if self.cells[row].is_valid else "an empty cell"
            where = f"{table.place(row)}, {table.label(self.position)}"
            raise ValueError(f"{table.source}, {where}: {cell} {problem}")


def _as_local_text(times: pa.ChunkedArray) -> pa.ChunkedArray:
    if getattr(times.type, "tz", None):  # On Windows, Arrow may have no database of time zones.
        times = pa.chunked_array([pa.array(times.to_pandas().dt.tz_localize(None))])
    return times.cast(pa.string())  # Arrow can write dates that are beyond Python's range.
