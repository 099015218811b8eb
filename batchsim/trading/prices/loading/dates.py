"""Columns to dates. A column's spelling is settled once, for all of its cells."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchsim.trading.prices.loading.job import hint
from batchsim.trading.prices.loading.numbers import cast, looks_like_number, to_numbers
from batchsim.trading.prices.loading.spelling import read_clock, read_day
from batchsim.trading.prices.loading.table import SourceColumn
from batchsim.trading.prices.times import DAY, SECOND

# Local times in microseconds since 1970, and how far each is ahead of UTC, if the source says.
Times = tuple[np.ndarray, np.ndarray | None]

_EARLIEST, _LATEST = np.array(["1700", "2200"], "datetime64[us]").astype(np.int64)
_SERIALS, _SERIAL_OF_1970 = (10_000, 80_000), 25_569  # Spreadsheets count days from 1900.
_UNIT_ENDS = (1e10, 1e13, 1e16)  # Of times since 1970 in seconds, milliseconds and microseconds.
_COMPACT = r"^((?:18|19|20)\d{6})[ T]?(\d\d)(\d\d)(\d\d)?$"
_BARE_HOUR = r" (\d\d?)[- ]?([AP]M)$"  # 2020-03-13 08-PM
_DAY_AND_CLOCK = r"(?s)^(?P<day>[^:]*?)(?P<clock>(?:[^:]{2}:.*|:.*)?)$"
_NOT_A_DATE = "is not a date"


def looks_like_date(cell: str, serials: bool = False) -> bool:
    """Spreadsheet `serials` cannot be told from prices, so they count only on request."""
    if not 5 <= len(cell) <= 60:
        return False
    if number := re.fullmatch(r"-?([0-9]+)([.,][0-9]+)?", cell):
        digits, whole = len(number[1]), not (number[2] or "").strip(".,0")
        if digits == 5:
            return serials and _SERIALS[0] <= int(number[1]) < _SERIALS[1]
        if digits == 8:
            return whole and cell[:2] in ("18", "19", "20") and read_day(number[1])[0] is not None
        return digits in (9, 10, 12, 13, 14, 15, 16, 18, 19) and (whole or digits == 10)
    if re.fullmatch(_COMPACT, cell) or re.fullmatch(r"1\.[0-9]+[eE]\+(09|12|15|18)", cell):
        return True
    return _is_spelt(re.split(f"{_BARE_HOUR}|..:", cell)[0])


def to_times(column: SourceColumn, clock: SourceColumn | None, dayfirst: bool | None) -> Times:
    column.refuse(np.asarray(column.cells.is_null()), _NOT_A_DATE)
    local, offsets = _local_times(column, dayfirst)
    column.refuse((local < _EARLIEST) | (local >= _LATEST), "is not a date from 1700 to 2199")
    if clock is None or (local % DAY).any():
        return local, offsets
    clock.refuse(np.asarray(clock.cells.is_null()), "is not a time")
    cells = pc.utf8_trim_whitespace(clock.cells.cast(pa.string()))
    if pc.all(pc.utf8_is_digit(cells)).as_py():  # 093000 or 0930, perhaps without its zeros
        cells = pc.utf8_lpad(cells, 6 if pc.max(pc.utf8_length(cells)).as_py() > 4 else 4, "0")
        cells = pc.utf8_rtrim(pc.replace_substring_regex(cells, r"(\d\d)", r"\1:"), ":")
    times, offsets = _clocks(clock, cells)
    return local + times, offsets


def _local_times(column: SourceColumn, dayfirst: bool | None) -> Times:
    cells = column.cells
    if pa.types.is_temporal(cells.type):
        stamps = pd.DatetimeIndex(cells.to_pandas(date_as_object=False))
        both = stamps.tz_localize(None), stamps.tz_convert(None) if stamps.tz else stamps
        local, utc = (np.asarray(times, "datetime64[us]").view(np.int64) for times in both)
        return local, local - utc if stamps.tz else None
    if not column.is_text:
        return _from_numbers(column, dayfirst)
    head = column.table.sample[column.position][:25]
    if any(re.search(_BARE_HOUR, cell) for cell in head):
        cells = pc.replace_substring_regex(cells, _BARE_HOUR, r" \1:00 \2")
    if 2 * sum(re.fullmatch(_COMPACT, cell) is not None for cell in head) > len(head):
        return _from_text(column, _with_colons(cells), dayfirst)
    if 2 * sum(looks_like_number(cell) and not _is_spelt(cell) for cell in head) > len(head):
        rounded = all(re.fullmatch(r"\d(\.\d{1,5})?E\+\d+", cell) for cell in head)
        column.refuse(rounded, "is a time that a spreadsheet has rounded; use the original file")
        return _from_numbers(column, dayfirst)
    iso = cast(cells, pa.timestamp("us"))
    return _from_text(column, cells, dayfirst) if iso is None else (iso.view(np.int64), None)


def _is_spelt(cell: str) -> bool:
    return any(day is not None for day in read_day(cell))


def _with_colons(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), _COMPACT, r"\1 \2:\3:\4")
    return pc.utf8_rtrim(cells, ":")


def _from_numbers(column: SourceColumn, dayfirst: bool | None) -> Times:
    commas = any("," in cell for cell in column.table.sample[column.position])
    values = to_numbers(column, "," if commas else ".", strict=False)
    column.refuse(~(np.abs(values) < 9e18), _NOT_A_DATE)
    size = float(np.median(np.abs(values[:: len(values) // 1000 + 1])))
    if 1.7e7 < size < 2.2e7 or 1.9e13 < size < 2.1e13 or 1.99e11 < size < 2.1e11:
        digits = pa.chunked_array([values.astype(np.int64)]).cast(pa.string())
        return _from_text(column, _with_colons(digits), dayfirst)
    if _SERIALS[0] <= size < _SERIALS[1]:
        column.refuse((values < 61) | (values >= _SERIALS[1]), _NOT_A_DATE)
        return np.rint((values - _SERIAL_OF_1970) * 86_400).astype(np.int64) * SECOND, None
    column.refuse(size < 1e8, f"{_NOT_A_DATE}; if they are elsewhere, give {hint('date_column')}")
    # Seconds, milliseconds, microseconds or nanoseconds since 1970. Exchanges have changed the
    # unit in the middle of a series, which can be followed for times since 2001.
    unit: Any = 1000.0 ** np.searchsorted(_UNIT_ENDS, size)
    if not (values.min() >= 1e8 * unit and values.max() < 1e10 * unit):
        units = 1000.0 ** np.searchsorted(_UNIT_ENDS, values)
        unit = units if ((values >= 1e9 * units) & (values < 4e9 * units)).all() else unit
        seconds = np.abs(values / unit)
        column.refuse(((seconds < 1e8) & (seconds % 1800 != 0)) | (seconds > 1e10), _NOT_A_DATE)
    return np.rint(values * (SECOND / unit)).astype(np.int64), np.zeros(1, np.int64)


def _from_text(column: SourceColumn, cells: pa.ChunkedArray, dayfirst: bool | None) -> Times:
    """Days and times of day repeat, so each distinct one is read once."""
    clocks = None
    if pc.any(pc.match_substring(cells, ":")).as_py():
        cells, clocks = pc.extract_regex(cells, _DAY_AND_CLOCK).flatten()
    codes, texts = pd.factorize(pd.arrays.ArrowExtensionArray(cells))
    readings = np.array([read_day(text) for text in texts], dtype=np.float64).T
    day_first, month_first, year_first = readings  # NaN is no date.
    given, failures = dayfirst is not None, np.isnan(readings).sum(axis=1)
    dayfirst = bool(dayfirst if given else failures[0] <= failures[1])
    days, other = (day_first, month_first) if dayfirst else (month_first, day_first)
    if (bad := np.isnan(days)).any():
        order = f" with the {'day' if dayfirst else 'month'} first"
        why = "" if np.isnan(other[bad][0]) else order + ("" if given else ", as the others are")
        column.refuse(bad[codes], _NOT_A_DATE + why)
    if not given:
        fix = f"give {hint('dayfirst')}"
        either = (days != other)[codes] & ~failures[:2].any()
        column.refuse(either, f"may have the day or the month first; {fix}")
        by_year = not failures[2] and np.ptp(year_first) < np.ptp(days)
        column.refuse(by_year, f"may have the year first; use four digits, or {fix}")
    times, offsets = (0, None) if clocks is None else _clocks(column, clocks)
    return (days.astype(np.int64) * DAY)[codes] + times, offsets


def _clocks(column: SourceColumn, cells: pa.ChunkedArray) -> Times:
    codes, texts = pd.factorize(pd.arrays.ArrowExtensionArray(cells))
    times, offsets = np.array([read_clock(text) or (None, None) for text in texts], np.float64).T
    column.refuse(np.isnan(times)[codes], "has no valid time of day")
    if (unzoned := np.isnan(offsets)).any():
        mixed = times.any() and not unzoned.all()
        column.refuse(unzoned[codes] & mixed, "has no time zone, and other rows have one")
    return times.astype(np.int64)[codes], None if unzoned.any() else offsets.astype(np.int64)[codes]
