"""Tables from DataFrames and Parquet files."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from batchsim.prices.loading import limits, names
from batchsim.prices.loading.table import SAMPLE_ROWS, Table
from batchsim.support.machine import check_memory
from batchsim.support.text import printable


def from_frame(frame: pd.DataFrame | pd.Series, source: str, stem: str) -> Table:
    """The frame's columns, followed by the levels of its index."""
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("close" if frame.name is None else frame.name)
    if frame.empty:
        raise ValueError(f"{source} has no rows of prices")
    limits.check(source, frame.shape[1], limits.MAX_COLUMNS, "columns")
    limits.check(source, frame.size, limits.MAX_CELLS, "cells")
    labels, owners = _header(frame.columns, source)
    columns = [column for _, column in frame.items()]
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None:
        for level, name in enumerate(frame.index.names):
            columns.append(pd.Series(frame.index.get_level_values(level)))
            labels.append("" if name is None else str(name))
            if owners:
                owners.append("")

    def read(positions: list[int]) -> list[pa.ChunkedArray]:
        return [_cells(columns[position], source) for position in positions]

    sample = [_sample(column) for column in columns]
    return Table(source, stem, labels, owners, sample, read, lambda row: f"row {row} (from 0)")


def from_parquet(data: bytes, source: str, stem: str) -> Table:
    try:
        metadata = pq.read_metadata(pa.BufferReader(data))
        schema = [metadata.schema.column(i) for i in range(metadata.num_columns)]
        cells = size = 0
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for position, column in enumerate(schema):
                chunk = group.column(position)
                cells += max(chunk.num_values, group.num_rows)
                size += max(chunk.total_uncompressed_size, chunk.num_values * column.length)
    except Exception as error:
        raise _damaged(source, error) from None
    limits.check(source, len(schema), limits.MAX_COLUMNS, "columns")
    limits.check(source, cells, limits.cell_limit(len(data)), "cells")
    limits.check(source, size, limits.unpacked_limit(len(data)), "bytes when unpacked")
    check_memory(24 * cells + size, source)
    try:
        # As dictionaries, a long text that is repeated in every row is held once.
        texts = [column.path for column in schema if column.physical_type == "BYTE_ARRAY"]
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=texts).read(use_threads=False)
        table.validate(full=True)
        frame = table.to_pandas(date_as_object=False, use_threads=False)
    except Exception as error:
        raise _damaged(source, error) from None
    return from_frame(frame, source, stem)


def _damaged(source: str, error: Exception) -> ValueError:
    """Damage shows as errors of many types, from Arrow, Thrift, JSON and pandas."""
    return ValueError(f"{source} is not a readable Parquet file: {printable(error)[:200]}")


def _header(columns: pd.Index, source: str) -> tuple[list[str], list[str] | None]:
    levels = [
        [str(label).strip() for label in columns.get_level_values(level)]
        for level in range(columns.nlevels)
    ]
    if len(levels) == 1:
        return levels[0], None
    levels.sort(key=lambda level: -sum(names.role(name) in names.PRICES for name in level))
    if len(levels) > 2:
        raise ValueError(f"{source} has {len(levels)} levels of columns; keep field and symbol")
    fields, owners = levels
    return [field or owner for field, owner in zip(fields, owners, strict=True)], owners


def _sample(column: pd.Series) -> list[str]:
    head = column.iloc[:SAMPLE_ROWS]
    try:
        cells = head.tolist()
    except (OverflowError, ValueError, NotImplementedError):  # Dates beyond Python's range.
        return []
    gaps = head.isna().tolist()
    return ["" if gap else str(cell).strip() for cell, gap in zip(cells, gaps, strict=True)]


def _cells(column: pd.Series, source: str) -> pa.ChunkedArray:
    """Numbers and timestamps as they are; anything else as text."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        values, codes = (
            _cells(pd.Series(column.cat.categories), source),
            column.cat.codes.to_numpy(),
        )
        if pa.types.is_string(values.type):
            size = int(pc.binary_length(values).to_numpy()[codes[codes >= 0]].sum())
            limit = max(limits.UNPACKED_FLOOR, min(limits.MAX_BYTES - 1, 200 * len(codes)))
            limits.check(source, size, limit, "bytes of text in one column")
        return values.take(pa.array(codes, mask=codes < 0))
    if column.dtype.kind in "iufM":
        cells = pa.array(column, from_pandas=True)
    else:
        if pd.api.types.infer_dtype(column) != "string":
            column = column.astype(object).map(str, na_action="ignore").astype(object)
        cells = pa.array(column, pa.string(), from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
