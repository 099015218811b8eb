"""Tables from delimited text."""

import io
import itertools
import re

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv

from batchsim.support.text import counted, printable, quoted
from batchsim.trading.prices.loading import limits
from batchsim.trading.prices.loading.header import find_header, find_separator, is_footer, split
from batchsim.trading.prices.loading.job import LoadJob, hint
from batchsim.trading.prices.loading.table import SAMPLE_ROWS, SourceTable

HEAD_LINES, _FOOTER_LINES, _MAX_LINE, _MAX_BLANKS = 120, 20, 2**22, 100_000
# Likeliest first. charset_normalizer's own choice needs more letters than a price file has: it
# reads £ and ó as Japanese.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "cp932"]
_ENCODINGS += ["latin_1", "utf_16_le", "utf_16_be"]
# A limit on charset_normalizer's `chaos` score. Text full of accents reaches 1.7, and UTF-16 read
# as single bytes 4.
_GARBLED = 2


def to_utf8(data: bytes, source: str, job: LoadJob) -> bytes:
    if encoding := job.encoding:
        try:
            return data.decode(encoding).encode()
        except UnicodeError as error:
            raise ValueError(f"{source} is not {encoding} text: {error}") from None
    fits = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=np.inf)
    match = min(fits, key=lambda fit: (fit.chaos >= _GARBLED, _ENCODINGS.index(fit.encoding)))
    if not match.encoding.startswith(("ascii", "utf")):
        job.note(f"{source}: read as {match.encoding}; else give {hint('encoding')}")
    return data if match.encoding in ("ascii", "utf_8") else str(match).encode()


def from_utf8(data: bytes, source: str, stem: str, job: LoadJob) -> SourceTable:
    if b"\0" in data[:4096]:
        raise ValueError(f"{source} is neither text nor Parquet nor a workbook")
    data = data.removeprefix("\ufeff".encode())
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    if (separator := find_separator(lines := _head(data, source))) is None and b'\n"' in data:
        # A spreadsheet that took each line for one cell saves it in quotes.
        data = re.sub(rb'(?m)^"(.*)"[;,\t]*$', rb"\1", data).replace(b'""', b'"')
        separator = find_separator(lines := _head(data, source))
    if separator and any(f'{separator} "' in line for line in lines):
        data = data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
        lines = _head(data, source)
    rows = [split(line, separator) for line in lines] if separator else []
    if separator is None or (header := find_header(rows)) is None:
        raise _no_table(source, lines)
    if header.unused:
        skipped, first = counted(len(header.unused), "line"), quoted(lines[header.unused[0]])
        job.note(f"{source}: skipped {skipped} above the prices, starting with {first}")

    filled = [row for row in rows[header.anchor :] if any(row)][:SAMPLE_ROWS]
    widths, named = [len(row) for row in filled], len(header.names)
    width = named if named in widths else max(widths, key=widths.count)
    if named and any(header.names[width:] + [any(r[named:]) for r in filled if len(r) == width]):
        raise _ragged(source, header.anchor + 1, width, named)
    names, owners = ((row + [""] * width)[:width] for row in (header.names, header.owners or []))

    begin = sum(len(line.encode()) + 1 for line in lines[: header.start])
    cut = max(begin, data.rfind(b"\n", 0, max(len(data) - _MAX_LINE, 0)))
    body = memoryview(data)[begin : cut + len(_without_footer(data[cut:], separator, source, job))]
    cells, numbers = _read_rows(body, header.start + 1, width, separator, source)
    table = SourceTable(source, stem, names, header.owners and owners, cells, numbers, separator)
    table.has_header = bool(named)
    table.drop_rows_without(range(width))
    return table


def _read_rows(
    body: memoryview, first_line: int, width: int, separator: str, source: str
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """The columns as text, and each row's line. Arrow checks the length of every row."""
    blocks = np.array_split(np.frombuffer(body, np.uint8), len(body) // 2**18 + 1)
    count = 1 + sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)
    # An empty line takes one byte of the file, and a whole row of cells in memory.
    limit = min(limits.MAX_CELLS, max(limits.CELLS_FLOOR, 2 * len(body)))
    limits.check(source, count * width, limit, "cells")
    lines, ragged = np.arange(first_line, first_line + count, dtype=np.uint32), []
    blank: list[int] = []

    def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f' \t"{separator}') or len(blank) == _MAX_BLANKS:
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    types = dict.fromkeys(map(str, range(width)), pa.string())
    size = max(_MAX_LINE, width * 2**14)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            # Only on one thread does Arrow number the rows.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=size, column_names=[*types]),
            pyarrow.csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, invalid_row_handler=on_odd_row
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True
            ),
        )
        if table.num_rows + len(blank) == count:
            return table.columns, np.delete(lines, blank) if blank else lines
        problem = "a quoted cell runs over several lines"
    except pa.ArrowInvalid as error:
        problem = printable(error)[:200]
    # An open quote swallows the lines below it, so it is the cause of whatever follows.
    above = itertools.islice(io.BytesIO(body), ragged[0].number if ragged else None)
    for number, line in enumerate(above, first_line):
        if line.count(b'"') % 2:
            raise ValueError(f"{source}, line {number}: a quote is opened and not closed there")
    if ragged:
        raise _ragged(source, first_line + ragged[0].number - 1, ragged[0].actual_columns, width)
    raise ValueError(f"{source}: {problem}")


def _head(data: bytes, source: str) -> list[str]:
    lines: list[str] = []
    stream = io.BytesIO(data)
    while len(lines) < HEAD_LINES and (line := stream.readline(_MAX_LINE + 1)):
        if len(line) > _MAX_LINE:
            raise ValueError(f"{source}, line {len(lines) + 1}: over the limit of 4 MiB a line")
        columns = max(map(line.count, (b",", b";", b"\t", b"|"))) + 1
        limits.check(source, columns, limits.MAX_COLUMNS, "columns")
        lines.append(line.removesuffix(b"\n").decode())
        if stream.tell() > _MAX_LINE // 4 and len(lines) >= 12:
            break
    return lines


def _without_footer(body: bytes, separator: str, source: str, job: LoadJob) -> bytes:
    """The rows above any blank lines, remarks and totals."""
    for _ in range(_FOOTER_LINES):
        last = len(body.rstrip(b" \t\n\x1a" + separator.encode()))
        start, end = body.rfind(b"\n", 0, last) + 1, body.find(b"\n", last)
        body = body if end < 0 else body[:end]
        if not start or not is_footer(split(line := body[start:].decode(), separator)):
            break
        job.note(f"{source}: skipped {quoted(line)} below the prices")
        body = body[: start - 1]
    return body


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
