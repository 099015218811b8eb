"""Reading one table into arrays of dates × symbols."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchsim.prices.loading import limits
from batchsim.prices.loading.adjust import Adjuster, Series
from batchsim.prices.loading.dates import to_dates
from batchsim.prices.loading.layout import Layout, find_layout
from batchsim.prices.loading.numbers import find_decimal, to_numbers
from batchsim.prices.loading.options import Options, hint
from batchsim.prices.loading.report import Report, counted
from batchsim.prices.loading.table import Column, Table

ARRAYS = ("close", "open", "dividends")
KEEP_ONE = "keep one with " + hint("duplicates", "'first' or 'last'")
_STRAY_CLOSES = 0.05  # The share of a symbol's closes that may lie outside their bars by mistake.


@dataclass
class Bars:
    source: str
    dates: np.ndarray  # microseconds since 1970, increasing
    symbols: list[str]
    arrays: dict[str, np.ndarray]  # those of ARRAYS that there are: (dates, symbols), NaN for a gap
    open_problems: dict[str, str]  # by symbol


def read(table: Table, options: Options, report: Report) -> Bars:
    layout = find_layout(table, options, report)
    report.layouts.append((table.source, layout.describe(table)))
    if layout.symbol is None and (wanted := layout.fields.keys() & (options.symbols or ())):
        layout.fields = {name: at for name, at in layout.fields.items() if name in wanted}
    columns = _columns(table, layout)
    clock = None if layout.time is None else columns[layout.time]
    stamps, converted = to_dates(columns[layout.date], clock, options.dayfirst)
    if converted:
        report.notes.append(f"{table.source}: times are converted to UTC")
    series = _series(layout, columns, options, report)

    dates, slots = _sorted_codes(stamps)
    symbols, codes = list(layout.fields), np.zeros(len(stamps), np.int8)
    if layout.symbol is not None:
        symbols, codes = _symbols(columns[layout.symbol])
        limits.check_panel(table.source, len(dates), len(symbols), len(stamps))
        slots = slots * len(symbols) + codes
    # A slot holds one row: a date of a wide table, or a date and symbol of a long one.
    size = len(dates) * len(symbols) // len(series)
    repeats = (
        np.flatnonzero(np.bincount(slots)[slots] > 1) if len(slots) > len(dates) else slots[:0]
    )
    arrays = {}
    for name in ARRAYS:
        if (values := _stack(series, name)) is None:
            continue
        if dates is stamps and layout.symbol is None:
            arrays[name] = values
        else:
            grid = np.full((size, len(series)), np.nan)
            grid[slots] = values
            if len(repeats):
                groups = pd.DataFrame(values[repeats]).groupby(slots[repeats])
                if options.duplicates == "error":
                    _check_repeats(groups, repeats, columns[layout.date], layout)
                kept = groups.last() if options.duplicates == "last" else groups.first()
                grid[kept.index] = kept.to_numpy()
            arrays[name] = grid.reshape(len(dates), len(symbols))
    if len(repeats):
        extra = counted(len(repeats) - len(np.unique(slots[repeats])), "row")
        report.notes.append(f"{table.source}: dropped {extra} with a repeated date")
    return Bars(table.source, dates, symbols, arrays, _open_problems(series, symbols, codes))


def _columns(table: Table, layout: Layout) -> dict[int, Column]:
    used = {layout.date, layout.time, layout.symbol}
    for fields in layout.fields.values():
        used.update(at for role, at in fields.items() if role not in ("volume", "quote"))
    positions = sorted(at for at in used if at is not None)
    cells = table.read(positions)
    if not len(cells[0]):
        raise table.error("there are no rows of prices")
    return {at: Column(table, at, column) for at, column in zip(positions, cells, strict=True)}


def _series(
    layout: Layout, columns: dict[int, Column], options: Options, report: Report
) -> list[Series]:
    table = columns[layout.date].table
    keys = (layout.date, layout.time, layout.symbol)
    decimal = options.decimal or find_decimal([c for at, c in columns.items() if at not in keys])
    notes: dict[str, bool] = {}
    adjuster = Adjuster(
        table,
        options,
        lambda at, strict: to_numbers(columns[at], decimal, strict),
        notes.__setitem__,
    )
    series = [adjuster.series(fields) for fields in layout.fields.values()]
    for note, warn in notes.items():
        (report.warn if warn else report.notes.append)(f"{table.source}: {note}")
    return series


def _sorted_codes(stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct stamps in order, and each row's place among them."""
    if (stamps[1:] > stamps[:-1]).all():
        return stamps, np.arange(len(stamps))
    if (stamps[1:] < stamps[:-1]).all():
        return stamps[::-1], np.arange(len(stamps))[::-1]
    codes, dates = pd.factorize(stamps, sort=True)
    return dates, codes


def _symbols(column: Column) -> tuple[list[str], np.ndarray]:
    """The distinct symbols in sorted order, and each row's place among them."""
    encoded = column.cells.dictionary_encode(null_encoding="encode").combine_chunks()
    names = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string())).fill_null("")
    places, symbols = pd.factorize(names.to_pandas().str.normalize("NFC"), sort=True)
    codes = places[np.asarray(encoded.indices)]
    if symbols[0] == "":
        raise column.error(int((codes == 0).argmax()), "is not a symbol")
    return symbols.tolist(), codes


def _stack(series: list[Series], name: str) -> np.ndarray | None:
    """(rows, series), or None if none of them has this array."""
    arrays = [getattr(one, name) for one in series]
    if all(array is None for array in arrays):
        return None
    gap = np.broadcast_to(np.nan, series[0].close.shape)
    arrays = [gap if array is None else array for array in arrays]
    return np.stack(arrays).T if len(arrays) > 1 else arrays[0][:, None]


def _check_repeats(
    groups: "pd.api.typing.DataFrameGroupBy", rows: np.ndarray, dates: Column, layout: Layout
) -> None:
    differs = (groups.min() < groups.max()).any(axis=1)
    if not differs.any():
        return
    first, *_, last = rows[groups.indices[differs.idxmax()]]
    long = f", or name a column of symbols with {hint('symbol_column')}"
    raise dates.error(
        last,
        f"repeats the date of {dates.table.place(first)} with different prices; "
        f"{KEEP_ONE}{long if layout.symbol is None else ''}",
    )


def _open_problems(series: list[Series], symbols: list[str], codes: np.ndarray) -> dict[str, str]:
    problems: dict[str, str] = {}
    for position, one in enumerate(series):
        own = symbols if len(series) == 1 else [symbols[position]]
        if one.open_problem:
            problems |= dict.fromkeys(own, one.open_problem)
        elif one.outside is not None and one.outside.any():
            outside = np.bincount(codes, one.outside).astype(int)
            bars = np.bincount(codes, ~np.isnan(one.close)).astype(int)
            for code in np.flatnonzero(outside > _STRAY_CLOSES * bars):
                problems[own[code]] = (
                    f"{outside[code]:,} of {bars[code]:,} closes lie outside low to high, "
                    "so the closes seem to be adjusted but the opens are not"
                )
    return problems
