"""Loading prices from files and data frames.

`files`, `text`, `workbooks` and `frames` turn a source into a `SourceTable`; `layout` says what its
columns mean; `bars` reads them, with `dates` and `numbers`; `grid` puts all rows on common dates;
`panel` deals with splits and gaps.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.support.extras import require
from batchsim.trading.prices.loading.job import LoadJob, LoadOptions
from batchsim.trading.prices.panel import Prices

__all__ = ["load_and_report", "load_prices", "load_table"]


def load_prices(
    source: object,
    missing: str = "drop",
    *,
    symbols: Sequence[str] | None = None,
    price_column: str | int | None = None,
    date_column: str | int | None = None,
    symbol_column: str | int | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    duplicates: str = "error",
    adjusted: bool | None = None,
    encoding: str | None = None,
) -> Prices:
    """Load a CSV, Parquet or Excel file, several, a folder or a DataFrame, long or wide.

    missing: "drop" keeps the dates that all symbols share; "forward" repeats the last price
        once all have started; "mask" keeps every date. `tradable` is false in each gap.
    symbols: load only these, in this order.

    The rest settle what a source leaves open; the error for such a source names the one to use.

    price_column, date_column, symbol_column: a column's name, or its number from 1.
    dayfirst: whether 01/02/2024 is in February.
    decimal: "." or ",".
    duplicates: "first" or "last" picks among rows that give one date different prices.
    adjusted: whether the closes already include the source's dividends.
    encoding: of text files that are not Unicode, Windows-1252 or Shift-JIS.
    """
    columns = (price_column, date_column, symbol_column)
    options = LoadOptions(
        missing, symbols, *columns, dayfirst, decimal, duplicates, adjusted, encoding
    )
    return load_and_report(source, options)[0]


def load_and_report(source: object, options: LoadOptions) -> tuple[Prices, LoadJob]:
    pieces = _read(source, job := LoadJob(**vars(options)))
    from batchsim.trading.prices.loading import panel

    prices = panel.join(pieces, job)
    for warning in filter(job.notes.get, job.notes):
        warnings.warn(warning, stacklevel=3)
    return prices, job


def load_table(source: object, **given: Any) -> Any:
    """Numbers other than prices, as a DataFrame of dates × symbols.

    An empty cell is NaN. Where a long table has no row for a date and symbol, the number is 0.
    """
    pieces = _read(source, job := LoadJob(**given))
    import pandas as pd

    from batchsim.trading.prices.loading.grid import arrange

    for piece in pieces:
        for series in piece.series:
            series["row"] = np.ones(len(piece.stamps))
    grid = arrange(pieces, job)
    table = pd.DataFrame(grid.arrays["close"], grid.dates, grid.symbols)
    return table.where(grid.arrays["row"] == 1, 0.0)


def _read(source: object, job: LoadJob) -> list[Any]:
    for module in ("pandas", "pyarrow", "charset_normalizer"):
        require(module, "data", "Loading prices")
    from batchsim.trading.prices.loading import bars, files

    return [bars.read(table, job) for table in files.tables(source, job)]
