"""Tables from DataFrames and Parquet files."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from batchsim.support.machine import check_memory
from batchsim.support.text import printable
from batchsim.trading.prices.loading import limits, names
from batchsim.trading.prices.loading.table import SourceTable


def from_frame(frame: pd.DataFrame | pd.Series, source: str, stem: str) -> SourceTable:
    """The frame's columns, followed by the levels of its index."""
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("close" if frame.name is None else frame.name)
    if frame.empty:
        raise ValueError(f"{source} has no rows of prices")
    limits.check(source, frame.shape[1], limits.MAX_COLUMNS, "columns")
    limits.check(source, frame.size, limits.MAX_CELLS, "cells")
    levels = [[str(label).strip() for label in level] for _, level in _levels(frame.columns)]
    levels.sort(key=lambda level: -sum(names.role(name) in names.PRICES for name in level))
    if len(levels) > 2:
        raise ValueError(f"{source} has {len(levels)} levels of columns; keep field and symbol")
    numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    index = [] if numbered else _levels(frame.index)
    labels = [field or owner for field, owner in zip(levels[0], levels[-1], strict=True)]
    labels += ["" if name is None else str(name) for name, _ in index]
    owners = levels[1] + [""] * len(index) if len(levels) == 2 else None
    cells = [_cells(pd.Series(column), source) for _, column in (*frame.items(), *index)]
    return SourceTable(source, stem, labels, owners, cells, np.arange(len(frame)))


def from_parquet(data: bytes, source: str, stem: str) -> SourceTable:
    try:
        metadata = pq.read_metadata(pa.BufferReader(data))
        schema = [metadata.schema.column(i) for i in range(metadata.num_columns)]
        cells = size = 0
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk, column in zip(map(group.column, range(len(schema))), schema, strict=True):
                cells += max(chunk.num_values, group.num_rows)
                size += max(chunk.total_uncompressed_size, chunk.num_values * column.length)
        limits.check("it", len(schema), limits.MAX_COLUMNS, "columns")
        limits.check("it", cells, limits.cell_limit(len(data)), "cells")
        limits.check("it", size, limits.unpacked_limit(len(data)), "bytes when unpacked")
        check_memory(24 * cells + size, "it")
        # As dictionaries, a long text that is repeated in every row is held once.
        texts = [column.path for column in schema if column.physical_type == "BYTE_ARRAY"]
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=texts).read(use_threads=False)
        table.validate(full=True)
        frame = table.to_pandas(date_as_object=False, use_threads=False)
    except Exception as error:  # Arrow, Thrift, JSON and pandas each have errors of their own.
        problem = printable(error)[:200]
        raise ValueError(f"{source} is not a readable Parquet file: {problem}") from None
    return from_frame(frame, source, stem)


def _levels(index: pd.Index) -> list[tuple[object, pd.Index]]:
    return [(name, index.get_level_values(level)) for level, name in enumerate(index.names)]


def _cells(column: pd.Series, source: str) -> pa.ChunkedArray:
    """Numbers and timestamps as they are; anything else as text."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        values, codes = _cells(pd.Series(column.cat.categories), source), column.cat.codes.values
        if pa.types.is_string(values.type):
            size = int(pc.binary_length(values).to_numpy()[codes[codes >= 0]].sum())
            limit = max(limits.UNPACKED_FLOOR, min(limits.MAX_BYTES - 1, 200 * len(codes)))
            limits.check(source, size, limit, "bytes of text in one column")
        return values.take(pa.array(codes, mask=codes < 0))
    is_typed = column.dtype.kind in "iufM"
    if not is_typed and pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object).map(str, na_action="ignore").astype(object)
    return pa.chunked_array(pa.array(column, None if is_typed else pa.string(), from_pandas=True))
