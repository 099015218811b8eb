"""Reading one table's rows as times, symbols and numbers."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchsim.trading.prices.loading.dates import to_times
from batchsim.trading.prices.loading.job import LoadJob, hint
from batchsim.trading.prices.loading.layout import SeriesColumns, find_layout
from batchsim.trading.prices.loading.names import key
from batchsim.trading.prices.loading.numbers import find_decimal, to_numbers
from batchsim.trading.prices.loading.table import SourceColumn, SourceTable
from batchsim.trading.prices.times import DAY, SECOND, without_zones

_ROUNDING = 1e-4  # How far a close may lie outside its bar, as a share of the price.


@dataclass
class Bars:
    """A source table's rows, parsed.

    A wide table gives one of `series` for each symbol, and a long table one for all. Each maps
    "close" and any of "open", "dividends", "left out" (the payouts that the closes include) and
    "splits" to a value for each row. "outside" is 1 where a close is outside low to high, and "raw
    open" is 1 where only the close is adjusted.
    """

    table: SourceTable  # For messages only: its cells have been dropped.
    date_column: int
    stamps: np.ndarray  # microseconds since 1970
    symbols: list[str]
    codes: np.ndarray  # places in `symbols`, broadcast to (series, rows)
    series: list[dict[str, np.ndarray]]
    zone: str  # The time zone of the stamps, if they have times of day.
    hours: list[float]  # the least and most that the source's times are ahead of UTC

    @property
    def size(self) -> int:
        return len(self.stamps) * len(self.series)


def read(table: SourceTable, job: LoadJob) -> Bars:
    layout = find_layout(table, job)
    job.layouts.append((table.source, layout.describe(table)))
    if layout.symbol is None and (wanted := layout.fields.keys() & (job.symbols or ())):
        layout.fields = {name: at for name, at in layout.fields.items() if name in wanted}
    roles = (pair for fields in layout.fields.values() for pair in fields.items())
    used = sorted({at for role, at in roles if role not in ("volume", "quote")})
    keys = [at for at in (layout.date, layout.time, layout.symbol) if at is not None]
    table.drop_rows_without(keys + used)

    clock = None if layout.time is None else SourceColumn(table, layout.time)
    local, offsets = to_times(SourceColumn(table, layout.date), clock, job.dayfirst)
    stamps, zone, hours = local, "UTC", []
    if offsets is None:
        first = table.sample[layout.date if clock is None else clock.position][0]
        region = re.search(r"[A-Za-z]+/[A-Za-z_]+$|\b[A-Z]{1,2}T$", first)
        zone = re.sub("(?<=.)[SD]T$", "T", region[0]) if region else "no stated zone"
    else:
        stamps = without_zones(local, offsets)
        hours = [float(bound(offsets)) / (3600 * SECOND) for bound in (np.min, np.max)]
        if any(hours) and (stamps % DAY).any():
            job.note(f"{table.source}: times are converted to UTC")

    decimal = job.decimal or find_decimal([SourceColumn(table, at) for at in used])
    series = [_series(table, fields, decimal, job) for fields in layout.fields.values()]
    symbols, codes = list(layout.fields), np.arange(len(series))[:, None]
    if layout.symbol is not None:
        symbols, codes = _symbols(SourceColumn(table, layout.symbol))
    table.cells = []
    return Bars(table, layout.date, stamps, symbols, codes, series, zone, hours)


def _symbols(column: SourceColumn) -> tuple[list[str], np.ndarray]:
    """The distinct symbols in sorted order, and each row's place among them."""
    encoded = column.cells.dictionary_encode(null_encoding="encode").combine_chunks()
    names = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string())).fill_null("")
    places, symbols = pd.factorize(names.to_pandas().str.normalize("NFC"), sort=True)
    codes = places[np.asarray(encoded.indices)]
    column.refuse(symbols[0] == "" and codes == 0, "is not a symbol")
    return symbols.tolist(), codes[None]


def _series(
    table: SourceTable, fields: SeriesColumns, decimal: str, job: LoadJob
) -> dict[str, np.ndarray]:
    """Closes, opens and payouts that agree with each other."""

    def numbers(role: str, strict: bool = True) -> np.ndarray:
        return to_numbers(SourceColumn(table, fields[role]), decimal, strict)

    close = numbers("price")
    adjusted = fields["price"] == fields.get("adjusted")
    raw = numbers("close") if adjusted and "close" in fields else close
    if raw is not close and np.isnan(close).all() and job.price_column is None:
        job.warn(f"{table.source}: the adjusted close is empty, so the plain close is used")
        fields = {role: at for role, at in fields.items() if not role.startswith("adjusted")}
        close, adjusted = raw, False
    series = {"close": close}
    with np.errstate(all="ignore"):
        scale = 1.0 if raw is close else np.where(close == raw, 1.0, close / raw)
        if "adjusted open" in fields:
            series["open"] = numbers("adjusted open")
        elif "open" in fields:
            series["open"] = numbers("open") * scale
            if raw is not close:
                job.note(f"{table.source}: opens are scaled by adjusted close / close")
            elif adjusted:
                series["raw open"] = np.ones(len(close))
            if "high" in fields and "low" in fields:
                low, high = numbers("low", strict=False), numbers("high", strict=False)
                slack = np.abs(raw) * _ROUNDING
                if (outside := ((raw + slack < low) | (raw - slack > high)) & (high != 0)).any():
                    series["outside"] = outside.astype(float)
        if "splits" in fields:
            series["splits"] = _splits(SourceColumn(table, fields["splits"]), decimal)
        payouts = [role for role in ("dividends", "gains") if role in fields]
        # yfinance leaves out Adj Close exactly when it has adjusted Close itself.
        yahoo = "splits" in fields and "stocksplits" in key(table.names[fields["splits"]])
        included = yahoo and "adjusted" not in fields
        included = adjusted or (included if job.adjusted is None else job.adjusted)
        paid = sum(np.nan_to_num(numbers(role, strict=not included)) for role in payouts)
        if payouts and included:
            job.note(f"{table.source}: dividends are left out, because the closes include them")
            series["left out"] = np.multiply(paid, scale)
        elif payouts:
            series["dividends"] = np.asarray(paid)
            if job.adjusted is None and "adjusted" not in fields and np.any(paid):
                settle = f"say whether the closes include them with {hint('adjusted')}"
                job.warn(f"{table.source}: dividends are paid on top of the closes; {settle}")
    return series


def _splits(column: SourceColumn, decimal: str) -> np.ndarray:
    """Factors, given as numbers or as 4:1, 4/1 or 4-for-1."""
    factors = to_numbers(column, decimal, strict=False)
    if column.is_text and np.isnan(factors).any():
        ratio = r"(\d+(?:\.\d+)?)[ -]*(?:[:/]|for)[ -]*(\d+(?:\.\d+)?)"
        shares = column.cells.to_pandas().str.extract(ratio).astype(float)
        factors = np.where(np.isnan(factors), shares[0] / shares[1], factors)
    return factors
