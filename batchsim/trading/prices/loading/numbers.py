"""Cells to numbers: decimal marks, thousands, currency signs and marks for a missing value."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batchsim.trading.prices.loading.job import DECIMALS, hint
from batchsim.trading.prices.loading.table import SAMPLE_ROWS, SourceColumn

MISSING = {"", ".", "-", "--", "---", "–", "—", "na", "n/a", "n.a.", "nd", "n/d", "nan", "null"}
MISSING |= {"none", "<na>", "#n/a", "#n/a n/a", "#nv", "\\n"}
_SPACES, _SIGNS = " \t\u00a0\u202f\u2009", "$€£¥₹₩₽₺"
_CURRENCY = rf"(?:(?:US|[RACS]|HK|NZ)?[{_SIGNS}]|USDT?|EUR|GB[Pp]|JPY|CHF|[CH][AK]D|AUD|PLN|zł|kr)"
_GAPS = "'\u2019" + _SPACES
_LOOSE = re.compile(
    rf"[-+−(]?{_CURRENCY}?\s?[-−]?[.,]?[0-9][0-9.,{_GAPS}]*(?:[eE][-+]?[0-9]+)?\s?{_CURRENCY}?\)?"
)
_HEAD = 200


def looks_like_number(cell: str) -> bool:
    return len(cell) <= 60 and _LOOSE.fullmatch(cell) is not None


def find_decimal(columns: Sequence[SourceColumn]) -> str:
    """The decimal mark of these columns of one table, from the cells that can have only one."""
    if not (columns := [column for column in columns if column.is_text]):
        return "."
    table = columns[0].table
    if decimal := _vote([column.cells[:SAMPLE_ROWS] for column in columns[:_HEAD]]):
        return decimal
    others = pc.utf8_rtrim(pa.chunked_array(table.sample[:_HEAD], pa.string()), "%KMB")
    marked = [column.cells.filter(_match(column.cells, "[.,]")) for column in columns]
    if decimal := _vote(marked) or _vote([others]):
        return decimal
    # Only the likes of 1.234 and 1,234 remain. Semicolons hint that a point groups thousands.
    for column in columns:
        doubtful = _match(column.cells, "[.,]" if table.separator == ";" else ",")
        doubtful[doubtful] = _match(_bare(column.cells.filter(doubtful)), _grammar(","))
        fix = hint("decimal", "'.' or ','")
        column.refuse(doubtful, f"may have decimals or thousands; give {fix}")
    return "."


def to_numbers(column: SourceColumn, decimal: str, strict: bool = True) -> np.ndarray:
    """float64, with NaN for a missing value. Unless `strict`, a bad cell counts as missing."""
    column.refuse(strict and pa.types.is_temporal(column.cells.type), "is not a number")
    values = _from_text(column.cells, decimal) if column.is_text else np.asarray(column.cells)
    values = values.astype(np.float64, copy=False)
    if (bad := np.isinf(values)).any():
        marked = re.search("[.,]", str(column.cells[int(bad.argmax())]))
        mark = f" with the decimal mark {decimal!r}" if marked else ""
        column.refuse(bad & strict, f"is not a finite number{mark}")
        values = np.where(bad, np.nan, values)
    return values


def sample_numbers(sample: list[list[str]]) -> np.ndarray:
    """(columns, rows), read as well as can be, without the rows that cannot."""
    cells = pa.chunked_array(sample, pa.string())
    values = _from_text(cells, _vote([cells]) or ".").reshape(len(sample), -1)
    complete = np.isfinite(values).all(axis=0)
    return values[:, complete] if complete.any() else np.where(np.isinf(values), np.nan, values)


def _from_text(cells: pa.ChunkedArray, decimal: str) -> np.ndarray:
    """Parse text as float64, with infinity for a bad cell. Cheap readings are tried first."""
    if decimal == "." and (values := cast(cells, pa.float64())) is not None:
        return values
    cells = pc.utf8_trim(cells, _SPACES)
    missing = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING))
    cells = pc.utf8_trim(pc.if_else(missing, None, cells), _SPACES + _SIGNS)
    for old, new in (".\n", ",.", "\n,") if decimal == "," else ():  # Swap points and commas.
        cells = pc.replace_substring(cells, old, new)
    if (values := cast(cells, pa.float64())) is not None:
        return values
    cells = _bare(cells)
    cells = pc.if_else(pc.match_substring_regex(cells, _grammar(".")), cells, "inf")
    return np.asarray(pc.replace_substring_regex(cells, f"[,{_GAPS}]", "").cast(pa.float64()))


def cast(cells: pa.ChunkedArray, kind: pa.DataType) -> np.ndarray | None:
    """The cells as `kind`, if Arrow can read them all."""
    try:
        cells[:25].cast(kind)  # Arrow goes on to the end after a failure, slowly.
        return np.asarray(cells.cast(kind))
    except pa.ArrowInvalid:
        return None


def _grammar(decimal: str) -> str:
    group = f"[{'.' if decimal == ',' else ','}{_GAPS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return rf"^[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


def _bare(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without a currency, and with a plain minus for a typeset one or for brackets."""
    cells = pc.replace_substring(pc.utf8_trim(cells, _SPACES), "−", "-")
    cells = pc.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")
    sign = rf"^([-+]?){_CURRENCY}[{_SPACES}]*|[{_SPACES}]*{_CURRENCY}$"
    return pc.replace_substring_regex(cells, sign, r"\1")


def _match(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(cells, pattern).fill_null(False), bool)


def _vote(parts: list[pa.ChunkedArray]) -> str | None:
    cells = pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())
    # `_bare` is slow, so only where it is needed.
    cells = _bare(cells) if cast(cells, pa.float64()) is None else cells
    point, comma = (_match(cells, _grammar(decimal)).sum() for decimal in DECIMALS)
    return None if point == comma else "." if point > comma else ","
