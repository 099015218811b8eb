"""Tables from spreadsheet workbooks. A sheet is read as the text that it would be saved as."""

import datetime
import io
import zipfile
from collections.abc import Iterator

import pandas as pd

from batchsim.support.text import listed, printable, quoted
from batchsim.trading.prices.loading import limits, text
from batchsim.trading.prices.loading.dates import looks_like_date
from batchsim.trading.prices.loading.header import holds_prices
from batchsim.trading.prices.loading.job import LoadJob
from batchsim.trading.prices.loading.table import SourceTable


def from_workbook(data: bytes, source: str, stem: str, job: LoadJob) -> Iterator[SourceTable]:
    """Each sheet that holds prices. Among several, a sheet's name is its default symbol."""
    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).filelist if data.startswith(b"PK") else []
        size = sum(part.file_size for part in parts)
        limits.check("it", size, limits.unpacked_limit(len(data)), "bytes when unpacked")
        is_xlsx = any(part.filename == "xl/workbook.xml" for part in parts)
        with pd.ExcelFile(io.BytesIO(data), "openpyxl" if is_xlsx else "calamine") as book:
            for sheet in getattr(book.book, "worksheets", ()):  # pandas fills a sparse sheet out.
                cells = (sheet.max_row or 0) * (sheet.max_column or 0)
                limits.check("a sheet", cells, limits.cell_limit(len(data)), "cells")
            sheets = pd.read_excel(book, None, header=None, dtype=object, na_filter=False)
    except Exception as error:  # Each reader has errors of its own.
        problem = printable(error)[:200]
        raise ValueError(f"{source} is not a readable workbook ({problem}); save as CSV") from None
    spelt = {name: sheet.map(_spell, decimal=job.decimal) for name, sheet in sheets.items()}
    heads = {name: sheet.head(text.HEAD_LINES).to_numpy().tolist() for name, sheet in spelt.items()}
    kept = [name for name in heads if holds_prices(heads[name])] or [*heads][:1]
    if skipped := [name for name in heads if heads[name] and name not in kept]:
        job.note(f"{source}: no prices in the sheets {listed(skipped)}")
    for name in kept:
        where = f"{source}, sheet {quoted(name)}"
        for _, column in sheets[name].items():
            _check_dates(column, where)
        saved = spelt[name].to_csv(sep="\t", header=False, index=False).encode()
        yield text.from_utf8(saved, where, stem if len(kept) == 1 else name, job)


def _spell(cell: object, decimal: str | None) -> str:
    spelt = " ".join(str(cell).split())
    return spelt.replace(".", decimal) if decimal and type(cell) is float else spelt


def _check_dates(column: pd.Series, where: str) -> None:
    """Excel makes 01/02 the 2nd of January and leaves 13/02 as text, in one column."""
    days = [cell.day for cell in column if isinstance(cell, datetime.date)]
    for row, cell in column.items() if len(days) > 1 and max(days) <= 12 else ():
        if isinstance(cell, str) and looks_like_date(cell):
            raise ValueError(
                f"{where}, line {row + 1}: {quoted(cell)} is text among dates, whose days and "
                "months the spreadsheet may have swapped; use the original file"
            )
