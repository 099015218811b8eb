"""Cells to numbers: decimal marks, thousands, currency signs and marks for a missing value."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batchsim.prices.loading.options import DECIMALS, hint
from batchsim.prices.loading.table import SAMPLE_ROWS, Column, Table

_MISSING = {"", ".", "-", "--", "---", "–", "—", "na", "n/a", "n.a.", "nd", "n/d", "nan", "null"}
_MISSING |= {"none", "<na>", "#n/a", "#n/a n/a", "#nv", "\\n"}
_SPACES = " \t\u00a0\u202f\u2009"
_SIGNS = "$€£¥₹₩₽₺"
_CURRENCY = rf"(?:(?:US|[RACS]|HK|NZ)?[{_SIGNS}]|USDT?|EUR|GB[Pp]|JPY|CHF|[CH][AK]D|AUD|PLN|zł|kr)"
_GAPS = "'\u2019" + _SPACES
_LOOSE = re.compile(
    rf"[-+−(]?{_CURRENCY}?\s?[-−]?[.,]?[0-9][0-9.,{_GAPS}]*(?:[eE][-+]?[0-9]+)?\s?{_CURRENCY}?\)?"
)


def _grammar(decimal: str) -> str:
    group = f"[{'.' if decimal == ',' else ','}{_GAPS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return rf"^[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


_GRAMMARS = {decimal: _grammar(decimal) for decimal in DECIMALS}
_SWAP = bytes.maketrans(b".,", b",.")
_HEAD = 200


def looks_like_number(cell: str) -> bool:
    return len(cell) <= 60 and _LOOSE.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def find_decimal(columns: Sequence[Column]) -> str:
    """The decimal mark of these columns of one table, from the cells that can have only one."""
    columns = [column for column in columns if column.is_text]
    if not columns:
        return "."
    table = columns[0].table
    heads = _joined([column.cells[:SAMPLE_ROWS] for column in columns[:_HEAD]])
    if decimal := _vote(heads):
        return decimal
    others = [cell.rstrip("%KMB") for cells in table.sample[:_HEAD] for cell in cells]
    marked = [(column, _rows_with(column.cells, "[.,]")) for column in columns]
    doubtful = _joined([column.cells.take(rows) for column, rows in marked])
    if decimal := _vote(doubtful) or _vote(pa.array(others, pa.string())):
        return decimal
    # Only the likes of 1.234 and 1,234 remain. Semicolons hint that a point groups thousands.
    for column, rows in marked:
        cells = _bare(column.cells.take(rows))
        for row in rows[_rows_with(cells, _GRAMMARS[","])[:1]]:
            if table.separator == ";" or "," in column.cells[row].as_py():
                fix = hint("decimal", "'.' or ','")
                raise column.error(row, f"may have decimals or thousands; give {fix}")
    return "."


def to_numbers(column: Column, decimal: str, strict: bool = True) -> np.ndarray:
    """float64, with NaN for a missing value. Unless `strict`, a bad cell counts as missing."""
    if column.is_text:
        values = np.concatenate([_from_text(chunk, decimal) for chunk in column.cells.chunks])
    elif pa.types.is_temporal(column.cells.type):
        values = np.full(len(column.cells), np.inf)
    else:
        values = np.asarray(column.cells).astype(np.float64)
    if not (bad := np.isinf(values)).any():
        return values
    if strict:
        row = int(bad.argmax())
        mark = f" with the decimal mark {decimal!r}" * bool(
            re.search("[.,]", str(column.cells[row]))
        )
        raise column.error(row, f"is not a finite number{mark}")
    return np.where(bad, np.nan, values)


def sample_numbers(table: Table, columns: list[int]) -> np.ndarray:
    """The table's sample, (columns, rows), read as well as it can be; NaN where it cannot."""
    cells = pa.array([c for column in columns for c in table.sample[column]], pa.string())
    values = _from_text(cells, _vote(cells) or ".").reshape(len(columns), -1)
    return np.where(np.isinf(values), np.nan, values)


def _from_text(cells: pa.Array, decimal: str) -> np.ndarray:
    """Infinity marks a bad cell. Each step costs more than the last, and most files stop early."""
    if decimal == ",":
        cells = _swap_marks(cells)
    if (values := _cast(cells)) is not None:
        return values
    cells = pc.utf8_trim(cells, _SPACES)
    marks = pa.array(sorted(_MISSING))
    missing = pc.is_in(pc.ascii_lower(cells), _swap_marks(marks) if decimal == "," else marks)
    cells = pc.utf8_trim(pc.if_else(missing, None, cells), _SPACES + _SIGNS)
    if (values := _cast(cells)) is not None:
        return values
    valid = pc.match_substring_regex(cells, _GRAMMARS["."])
    if not pc.all(valid, min_count=0).as_py():
        cells = _bare(cells)
        valid = pc.match_substring_regex(cells, _GRAMMARS["."])
    cells = pc.replace_substring(pc.if_else(valid, cells, "inf"), ",", "")
    if (values := _cast(cells)) is not None:
        return values
    cells = pc.replace_substring_regex(cells, f"[{_GAPS}]", "")
    return np.asarray(cells.cast(pa.float64()))


def _swap_marks(cells: pa.Array) -> pa.Array:
    """Commas for points and points for commas."""
    valid, offsets, data = cells.buffers()
    swapped = pa.py_buffer(data.to_pybytes().translate(_SWAP))
    return pa.Array.from_buffers(
        cells.type, len(cells), [valid, offsets, swapped], -1, cells.offset
    )


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        if len(cells) > 50 * _HEAD:  # Arrow goes on to the end after a failure, slowly.
            cells[:_HEAD].cast(pa.float64())
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _bare(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without a currency, and with a plain minus for a typeset one or for brackets."""
    cells = pc.replace_substring(pc.utf8_trim(cells, _SPACES), "−", "-")
    cells = pc.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")
    sign = rf"^([-+]?){_CURRENCY}[{_SPACES}]*|[{_SPACES}]*{_CURRENCY}$"
    return pc.replace_substring_regex(cells, sign, r"\1")


def _rows_with(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return np.flatnonzero(np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False)))


def _vote(cells: pa.ChunkedArray) -> str | None:
    cells = _bare(cells)
    point, comma = (len(_rows_with(cells, _GRAMMARS[decimal])) for decimal in DECIMALS)
    return None if point == comma else "." if point > comma else ","
