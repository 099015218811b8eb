"""Tables from delimited text."""

import bisect
import codecs
import io
import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from batchsim.prices.loading import limits
from batchsim.prices.loading.dates import looks_like_date
from batchsim.prices.loading.header import find_header, find_separator, split
from batchsim.prices.loading.numbers import looks_like_number
from batchsim.prices.loading.options import hint
from batchsim.prices.loading.report import Report, counted, quoted
from batchsim.prices.loading.table import SAMPLE_ROWS, Table
from batchsim.support.text import printable

_HEAD_LINES, _FOOTER_LINES, _MAX_LINE, _MAX_BLANKS = 120, 20, 2**22, 100_000
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean)\b", re.IGNORECASE)


def from_bytes(data: bytes, source: str, stem: str, encoding: str | None, report: Report) -> Table:
    data = _as_utf8(data, source, encoding, report)
    lines = _head(data, source)
    if (separator := find_separator(lines)) is None and b'\n"' in data:
        # A spreadsheet that took each line for one cell saves it in quotes.
        data = re.sub(rb'(?m)^"(.*)"[;,\t]*$', rb"\1", data).replace(b'""', b'"')
        separator = find_separator(lines := _head(data, source))
    if separator is None:
        raise _no_table(source, lines)
    if any(f'{separator} "' in line for line in lines):
        data = data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
        lines = _head(data, source)
    rows = [split(line, separator) for line in lines]
    if (header := find_header(rows)) is None:
        raise _no_table(source, lines)
    if header.unused:
        report.notes.append(
            f"{source}: skipped {counted(len(header.unused), 'line')} above the prices, "
            f"starting with {quoted(lines[header.unused[0]])}"
        )

    filled = [row for row in rows[header.anchor :] if any(row)][:SAMPLE_ROWS]
    widths = [len(row) for row in filled]
    width = len(header.names) if len(header.names) in widths else max(widths, key=widths.count)
    sample = [[row[column] for row in filled if len(row) == width] for column in range(width)]
    if header.names and any(header.names[width:] + [any(c) for c in sample[len(header.names) :]]):
        raise _ragged(source, header.anchor + 1, width, len(header.names))

    begin = sum(len(line.encode()) + 1 for line in lines[: header.start])
    end = _footer_start(data, begin, separator, source, report)
    body = _Body(data, begin, end, header.start + 1, width, separator, source)
    names, owners = ((row + [""] * width)[:width] for row in (header.names, header.owners or []))
    return Table(
        source,
        stem,
        names,
        owners if header.owners else None,
        sample,
        body.read,
        body.place,
        separator,
        bool(header.names),
    )


class _Body:
    """The rows of data. Arrow splits them: it is fast, and it checks every row's length."""

    def __init__(
        self, data: bytes, begin: int, end: int, line: int, width: int, separator: str, source: str
    ) -> None:
        self.text = memoryview(data)[begin:end]
        blocks = np.array_split(np.frombuffer(self.text, np.uint8), len(self.text) // 2**18 + 1)
        self.lines = 1 + sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)
        self.first_line, self.width, self.separator, self.source = line, width, separator, source
        self.skipped: list[int] = []  # For each blank line, the number of rows above it.
        self.kept: np.ndarray | None = None
        # An empty line takes one byte of the file, and a whole row of cells in memory.
        limit = min(limits.MAX_CELLS, max(limits.CELLS_FLOOR, 2 * len(data)))
        limits.check(source, self.lines * width, limit, "cells")

    def read(self, positions: list[int]) -> list[pa.ChunkedArray]:
        wanted = [str(position) for position in positions]
        ragged = []

        def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f' \t"{self.separator}') or len(self.skipped) == _MAX_BLANKS:
                ragged.append(row)
                return "error"
            self.skipped.append(row.number - 1 - len(self.skipped))
            return "skip"

        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(self.text)),
                pyarrow.csv.ReadOptions(
                    column_names=[str(position) for position in range(self.width)],
                    use_threads=False,  # Only then does Arrow number the rows.
                    block_size=max(_MAX_LINE, self.width * 2**14),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_odd_row,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    include_columns=wanted,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            self._check_quotes(ragged[0].number if ragged else self.lines)
            if not ragged:
                raise ValueError(f"{self.source}: {printable(error)[:200]}") from None
            line = self.first_line + ragged[0].number - 1
            raise _ragged(self.source, line, ragged[0].actual_columns, self.width) from None
        if table.num_rows + len(self.skipped) != self.lines:
            self._check_quotes(self.lines)
            raise ValueError(f"{self.source}: a quoted cell runs over several lines")

        columns = table.columns
        if all(column.null_count for column in columns):
            filled = pc.is_valid(columns[0])
            for column in columns[1:]:
                filled = pc.or_(filled, pc.is_valid(column))
            self.kept = np.flatnonzero(np.asarray(filled))
            columns = [column.filter(filled) for column in columns]
        return columns

    def place(self, row: int) -> str:
        row = row if self.kept is None else int(self.kept[row])
        return f"line {self.first_line + row + bisect.bisect_right(self.skipped, row)}"

    def _check_quotes(self, lines: int) -> None:
        """An open quote swallows the lines below it, so it is the cause of whatever follows."""
        for number, line in enumerate(itertools.islice(io.BytesIO(self.text), lines)):
            if line.count(b'"') % 2:
                where = f"{self.source}, line {self.first_line + number}"
                raise ValueError(f"{where}: a quote is opened and not closed on that line")


def _as_utf8(data: bytes, source: str, encoding: str | None, report: Report) -> bytes:
    """UTF-8 with plain line ends."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), encoding)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    if encoding or not data.isascii():
        try:
            data = data.decode(encoding or "utf-8").encode()
        except UnicodeError as error:
            if encoding:
                raise ValueError(f"{source} is not {encoding} text: {error}") from None
            data = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace").encode()
            report.notes.append(f"{source}: read as Windows-1252; else give {hint('encoding')}")
    if b"\0" in data[:4096]:
        raise ValueError(f"{source} is neither text nor Parquet")
    data = data.removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _head(data: bytes, source: str) -> list[str]:
    lines: list[str] = []
    stream = io.BytesIO(data)
    while len(lines) < _HEAD_LINES and (line := stream.readline(_MAX_LINE + 1)):
        if len(line) > _MAX_LINE:
            raise ValueError(f"{source}, line {len(lines) + 1}: over the limit of 4 MiB a line")
        columns = max(map(line.count, (b",", b";", b"\t", b"|"))) + 1
        limits.check(source, columns, limits.MAX_COLUMNS, "columns")
        lines.append(line.removesuffix(b"\n").decode())
        if stream.tell() > _MAX_LINE // 4 and len(lines) >= 12:
            break
    return lines


def _footer_start(data: bytes, begin: int, separator: str, source: str, report: Report) -> int:
    """Where the data ends, above any blank lines, remarks and totals."""
    end, blank = len(data), b" \t\n\x1a" + separator.encode()
    for _ in range(_FOOTER_LINES):
        while end > begin and not (tail := data[max(begin, end - 4096) : end].rstrip(blank)):
            end = max(begin, end - 4096)
        if end == begin:
            break
        last = max(begin, end - 4096) + len(tail)
        start = data.rfind(b"\n", 0, last) + 1
        end = newline if (newline := data.find(b"\n", last)) >= 0 else len(data)
        line = data[start:end].decode()
        if start <= begin or not _is_footer([cell for cell in split(line, separator) if cell]):
            break
        report.notes.append(f"{source}: skipped {quoted(line)} below the prices")
        end = start - 1
    return end


def _is_footer(cells: list[str]) -> bool:
    if cells and _SUMMARY.match(cells[0]):
        return not any(looks_like_date(cell) and not looks_like_number(cell) for cell in cells)
    return not any(
        cell[0].isdigit() or looks_like_number(cell) or looks_like_date(cell) for cell in cells
    )


def _ragged(source: str, line: int, found: int, expected: int) -> ValueError:
    cause = "a separator inside a cell needs quotes" if found > expected else "is it cut short?"
    return ValueError(
        f"{source}, line {line}: {counted(found, 'column')} where the table has {expected}; {cause}"
    )


def _no_table(source: str, lines: list[str]) -> ValueError:
    first = next((line.strip() for line in lines if line.strip()), None)
    if first is None:
        return ValueError(f"{source} is empty")
    if re.match(r"<(!doctype|html|\?xml)|[{\[]", first, re.IGNORECASE):
        return ValueError(f"{source} is a web page or JSON, not a table: {quoted(first)}")
    return ValueError(
        f"{source} has no rows of prices: no line near its top holds a date and a number, "
        f"separated by a comma, semicolon, tab or bar. It starts {quoted(first)}"
    )
