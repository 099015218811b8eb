"""From a source to its tables: folders, compression and file types."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from batchsim.prices.loading import frames, limits, text
from batchsim.prices.loading.options import Options
from batchsim.prices.loading.report import Report, listed
from batchsim.prices.loading.table import Table
from batchsim.support.machine import check_memory
from batchsim.support.text import printable

_SUFFIX = re.compile(r"(\.(csv|tsv|txt|parquet|pq))?(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)
_CLUTTER = re.compile(r"\.|~\$|__MACOSX|readme|licen[cs]e", re.IGNORECASE)
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGED = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_WORKBOOK = "is a spreadsheet workbook; save the sheet as CSV"


def tables(source: object, options: Options, report: Report) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame | pd.Series):
        yield frames.from_frame(source, "the DataFrame", "asset")
        return
    for path in _paths(source, report):
        name, stem = printable(path), _SUFFIX.sub("", path.name, count=1) or path.name
        data = _contents(path, name)
        if data.startswith(b"PAR1"):
            yield frames.from_parquet(data, name, stem)
        else:
            yield text.from_bytes(data, name, stem, options.encoding, report)


def _paths(source: object, report: Report) -> list[Path]:
    several = isinstance(source, Iterable) and not isinstance(
        source, str | bytes | dict | io.IOBase
    )
    paths: list[Path] = []
    for item in source if several else [source]:  # type: ignore[attr-defined]
        if not isinstance(item, str | os.PathLike):
            raise TypeError(
                "source must be a path, a list of paths, a folder or a DataFrame, "
                f"not {type(item).__name__}"
            )
        path = Path(item).expanduser()
        if item == "" or not path.exists():
            raise FileNotFoundError(f"no such file or folder: {os.fspath(item)!r}")
        paths += _folder(path, report) if path.is_dir() else [path]
        limits.check("the source", len(paths), limits.MAX_FILES, "files")
    if not paths:
        raise ValueError("source names no files")
    return sorted(set(paths))


def _folder(folder: Path, report: Report) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if not _CLUTTER.match(entry.name))
    files = [path for path in entries if path.is_file() and _SUFFIX.sub("", path.name) != path.name]
    if not files:
        raise ValueError(f"{printable(folder)} holds no .csv, .tsv, .txt or .parquet files")
    if others := sorted(path.name for path in set(entries) - set(files)):
        report.notes.append(f"{printable(folder)}: skipped {listed(others)}")
    return files


def _contents(path: Path, name: str) -> bytes:
    size = path.stat().st_size
    limits.check(name, size, limits.MAX_BYTES, "bytes")
    check_memory(4 * size, name)
    with path.open("rb") as file:
        data = file.read() if path.is_file() else _read(file, name, limits.MAX_BYTES)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{name} {_WORKBOOK}")
    try:
        if (packed := _unpacker(data, name)) is None:
            return data
        with packed:
            return _read(packed, name, limits.unpacked_limit(len(data)))
    except _DAMAGED as error:
        raise ValueError(f"{name} cannot be unpacked: {printable(error)}") from None


def _unpacker(data: bytes, name: str) -> Any:
    """An open stream of what `data` unpacks to, or None if it is not compressed."""
    for magic, unpack in _UNPACKERS.items():
        if data.startswith(magic):
            return unpack(io.BytesIO(data))
    if not data.startswith(b"PK\x03\x04"):
        return None
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = [m for m in archive.namelist() if not m.endswith("/") and not _CLUTTER.match(m)]
    if {"[Content_Types].xml", "mimetype"} & set(members):
        raise ValueError(f"{name} {_WORKBOOK}")
    if len(members) != 1:
        raise ValueError(f"{name} holds {len(members):,} files; unpack it and load the folder")
    return archive.open(members[0])


def _read(stream: Any, name: str, limit: int) -> bytes:
    """A stream of unknown length, given up on as soon as it passes `limit`."""
    data = io.BytesIO()
    while block := stream.read(2**22):
        data.write(block)
        if data.tell() > limit:
            raise ValueError(f"{name} unpacks to more than its limit of {limit:,} bytes")
    check_memory(3 * data.tell(), name)
    return data.getvalue()
