"""Columns to dates. A column's spelling is settled once, for all of its cells."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchsim.prices.loading.numbers import looks_like_number, to_numbers
from batchsim.prices.loading.options import hint
from batchsim.prices.loading.spelling import DAY, SECOND, read_clock, read_day
from batchsim.prices.loading.table import Column

_EARLIEST, _LATEST = np.array(["1700", "2200"], "datetime64[us]").astype(np.int64)
_SERIALS, _SERIAL_OF_1970 = (10_000, 80_000), 25_569  # Spreadsheets count days from 1900.
_COMPACT = r"^((?:18|19|20)\d{6})[ T]?(\d\d)(\d\d)(\d\d)?$"
_BARE_HOUR = r" (\d\d?)[- ]?([AP]M)$"  # 2020-03-13 08-PM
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
    cell = re.sub(_BARE_HOUR, "", cell)
    cut = cell.find(":") - 2 if ":" in cell else len(cell)
    return any(day is not None for day in read_day(cell[:cut]))


def looks_like_time(cell: str) -> bool:
    return bool(cell) and read_clock(cell) is not None


def to_dates(
    column: Column, clock: Column | None, dayfirst: bool | None
) -> tuple[np.ndarray, bool]:
    """Microseconds since 1970, and whether a time zone was converted to UTC.

    Bars that are all at one local time of day are daily bars, and keep their own date.
    """
    _refuse(column, np.asarray(column.cells.is_null()), _NOT_A_DATE)
    local, offsets = _local_times(column, dayfirst)
    _refuse(column, (local < _EARLIEST) | (local >= _LATEST), "is not a date from 1700 to 2199")
    if clock is not None and not (local % DAY).any():
        times, offsets = _clock_column(clock)
        local = local + times
    if offsets is None:
        return local, False
    times = local % DAY
    if not times.any() or (offsets.any() and np.ptp(times) == 0 < np.ptp(local)):
        return local - times, False
    return local - offsets, True


def _refuse(column: Column, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise column.error(int(bad.argmax()), problem)


def _local_times(column: Column, dayfirst: bool | None) -> tuple[np.ndarray, np.ndarray | None]:
    cells = column.cells
    if pa.types.is_temporal(cells.type):
        stamps = pd.DatetimeIndex(cells.to_pandas(date_as_object=False))
        in_utc = stamps.tz_convert(None) if stamps.tz else stamps
        local, utc = (np.asarray(s, "datetime64[us]") for s in (stamps.tz_localize(None), in_utc))
        return local.view(np.int64), (local - utc).view(np.int64) if stamps.tz else None
    if not column.is_text:
        return _from_numbers(column, dayfirst)
    head = [cell.strip() for cell in cells[:25].to_pylist()]
    if any(re.search(_BARE_HOUR, cell) for cell in head):
        cells = pc.replace_substring_regex(cells, _BARE_HOUR, r" \1:00 \2")
    if 2 * sum(re.fullmatch(_COMPACT, cell) is not None for cell in head) > len(head):
        return _from_text(column, _with_colons(cells), dayfirst)
    if 2 * sum(looks_like_number(cell) and not _is_spelt(cell) for cell in head) > len(head):
        if all(re.fullmatch(r"\d(\.\d{1,5})?E\+\d+", cell) for cell in head):
            raise column.error(0, "is a time that a spreadsheet has rounded; use the original file")
        return _from_numbers(column, dayfirst)
    try:
        cells[:25].cast(pa.timestamp("us"))  # Arrow goes on to the end after a failure, slowly.
        return np.asarray(cells.cast(pa.timestamp("us"))).view(np.int64), None
    except pa.ArrowInvalid:
        return _from_text(column, cells, dayfirst)


def _is_spelt(cell: str) -> bool:
    return any(day is not None for day in read_day(cell))


def _with_colons(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), _COMPACT, r"\1 \2:\3:\4")
    return pc.utf8_rtrim(cells, ":")


def _from_numbers(column: Column, dayfirst: bool | None) -> tuple[np.ndarray, np.ndarray | None]:
    commas = column.is_text and pc.any(pc.match_substring(column.cells[:1000], ",")).as_py()
    values = to_numbers(column, "," if commas else ".", strict=False)
    _refuse(column, ~((values > -9e18) & (values < 9e18)), _NOT_A_DATE)
    size = float(np.median(np.abs(values[:: len(values) // 1000 + 1])))
    if 1.7e7 < size < 2.2e7 or 1.9e13 < size < 2.1e13 or 1.99e11 < size < 2.1e11:
        digits = pa.chunked_array([values.astype(np.int64)]).cast(pa.string())
        return _from_text(column, _with_colons(digits), dayfirst)
    if _SERIALS[0] <= size < _SERIALS[1]:
        _refuse(column, (values < 61) | (values >= _SERIALS[1]), _NOT_A_DATE)
        return np.rint((values - _SERIAL_OF_1970) * 86_400).astype(np.int64) * SECOND, None
    if size < 1e8:
        raise column.error(
            0, f"{_NOT_A_DATE}; if the dates are elsewhere, give {hint('date_column')}"
        )
    # Seconds, milliseconds, microseconds or nanoseconds since 1970. Exchanges have changed the
    # unit in the middle of a series, which can be followed for times since 2001.
    unit = _epoch_unit(np.array([size]))
    if not (values.min() >= 1e8 * unit and values.max() < 1e10 * unit):
        units = _epoch_unit(values)
        unit = units if ((values >= 1e9 * units) & (values < 4e9 * units)).all() else unit
        seconds = np.abs(values / unit)
        _refuse(column, ((seconds < 1e8) & (seconds % 1800 != 0)) | (seconds > 1e10), _NOT_A_DATE)
    values *= SECOND / unit
    return np.rint(values, out=values).astype(np.int64), None


def _epoch_unit(values: np.ndarray) -> np.ndarray:
    """Ticks in a second."""
    return 1000.0 ** np.searchsorted([1e10, 1e13, 1e16], values)


def _from_text(
    column: Column, cells: pa.ChunkedArray, dayfirst: bool | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Days and times of day repeat, so each distinct one is read once."""
    clocks = None
    if any(b":" in chunk.buffers()[2].to_pybytes() for chunk in cells.chunks):
        cells, clocks = map(
            pa.chunked_array, zip(*map(_cut_before_clock, cells.chunks), strict=True)
        )
    texts, codes = _distinct(cells)
    readings = np.array([read_day(text) for text in texts], dtype=np.float64).T
    chosen = _choose_order(column, readings, codes, dayfirst)
    times, offsets = (0, None) if clocks is None else _clocks(column, clocks)
    return (chosen.astype(np.int64) * DAY)[codes] + times, offsets


def _choose_order(
    column: Column, readings: np.ndarray, codes: np.ndarray, dayfirst: bool | None
) -> np.ndarray:
    """One of the three `readings` of each distinct day; NaN is no date."""
    day_first, month_first, year_first = readings
    given = dayfirst is not None
    failures = np.isnan(readings).sum(axis=1)
    dayfirst = bool(dayfirst if given else failures[0] <= failures[1])
    chosen, other = (day_first, month_first) if dayfirst else (month_first, day_first)
    if (bad := np.isnan(chosen)).any():
        order = f" with the {'day' if dayfirst else 'month'} first"
        why = "" if np.isnan(other[bad][0]) else order + ("" if given else ", as the others are")
        _refuse(column, bad[codes], _NOT_A_DATE + why)
    if not given and not failures[:2].any():
        doubt = f"may have the day or the month first; give {hint('dayfirst')}"
        _refuse(column, (chosen != other)[codes], doubt)
    if not given and not failures[2] and np.ptp(year_first) < np.ptp(chosen):
        raise column.error(
            0, f"may have the year first; use four digits, or give {hint('dayfirst')}"
        )
    return chosen


def _cut_before_clock(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell's bytes up to two before its first colon, and the rest."""
    colons = np.asarray(pc.find_substring(cells, ":"))
    _, offsets, data = cells.buffers()
    edges = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    halves = np.repeat(edges, 2)[:-1]
    halves[1::2] = np.where(colons >= 2, edges[:-1] + colons - 2, edges[1:])
    both = pa.Array.from_buffers(pa.binary(), 2 * len(cells), [None, pa.py_buffer(halves), data])
    rows = np.arange(0, len(both), 2)
    return both.take(rows), both.take(rows + 1)


def _distinct(cells: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    encoded = cells.cast(pa.binary()).dictionary_encode().combine_chunks()
    texts = [text.decode(errors="replace") for text in encoded.dictionary.to_pylist()]
    return texts, np.asarray(encoded.indices)


def _clock_column(column: Column) -> tuple[np.ndarray, np.ndarray | None]:
    _refuse(column, np.asarray(column.cells.is_null()), "is not a time")
    cells = pc.utf8_trim_whitespace(column.cells.cast(pa.string()))
    if pc.all(pc.utf8_is_digit(cells)).as_py():  # 093000 or 0930, perhaps without its zeros
        long = pc.max(pc.utf8_length(cells)).as_py() > 4
        cells = pc.utf8_lpad(cells, 6 if long else 4, "0")
        cells = pc.utf8_rtrim(pc.replace_substring_regex(cells, r"(\d\d)", r"\1:"), ":")
    return _clocks(column, cells)


def _clocks(column: Column, cells: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray | None]:
    texts, codes = _distinct(cells)
    clocks = [read_clock(text) or (None, None) for text in texts]
    times, offsets = np.array(clocks, dtype=np.float64).T
    _refuse(column, np.isnan(times)[codes], "has no valid time of day")
    zoned = ~np.isnan(offsets)
    if not zoned.any() or not times.any():
        return times.astype(np.int64)[codes], None
    _refuse(column, ~zoned[codes], "has no time zone, and other rows have one")
    return times.astype(np.int64)[codes], offsets.astype(np.int64)[codes]
