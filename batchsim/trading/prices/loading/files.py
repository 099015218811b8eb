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
from typing import IO, Any

import pandas as pd

from batchsim.support.machine import check_memory
from batchsim.support.text import listed, printable
from batchsim.trading.prices.loading import frames, limits, text, workbooks
from batchsim.trading.prices.loading.job import LoadJob
from batchsim.trading.prices.loading.table import SourceTable

_SUFFIX = re.compile(r"(\.(csv|tsv|txt|parquet|pq))?(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)
_WORKBOOK = re.compile(r"\.(xls[xmb]?|ods)$", re.IGNORECASE)
_CLUTTER = re.compile(r"\.|~\$|__MACOSX|readme|licen[cs]e", re.IGNORECASE)
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGED = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def tables(source: object, job: LoadJob) -> Iterator[SourceTable]:
    if isinstance(source, pd.DataFrame | pd.Series):
        yield frames.from_frame(source, "the DataFrame", "asset")
        return
    for path in _paths(source, job):
        name, stem = printable(path), _WORKBOOK.sub("", _SUFFIX.sub("", path.name)) or path.name
        limits.check(name, path.stat().st_size, limits.MAX_BYTES, "bytes")
        check_memory(4 * path.stat().st_size, name)
        is_file = path.is_file()  # A pipe has no size to check.
        data = path.read_bytes() if is_file else _read(path.open("rb"), name, limits.MAX_BYTES)
        data = _unpacked(data, name)
        if data.startswith(b"PAR1"):
            yield frames.from_parquet(data, name, stem)
        elif data.startswith((_ZIP, _XLS)):
            yield from workbooks.from_workbook(data, name, stem, job)
        else:
            data = text.to_utf8(data, name, job)
            yield text.from_utf8(data, name, stem, job)


def _paths(source: Any, job: LoadJob) -> list[Path]:
    one = isinstance(source, str | bytes | dict | io.IOBase) or not isinstance(source, Iterable)
    paths: list[Path] = []
    for item in [source] if one else source:
        if not isinstance(item, str | os.PathLike):
            kinds = "a path, a list of paths, a folder or a DataFrame"
            raise TypeError(f"source must be {kinds}, not {type(item).__name__}")
        path = Path(item).expanduser()
        if item == "" or not path.exists():
            raise FileNotFoundError(f"no such file or folder: {os.fspath(item)!r}")
        paths += _folder(path, job) if path.is_dir() else [path]
        limits.check("the source", len(paths), limits.MAX_FILES, "files")
    if not paths:
        raise ValueError("source names no files")
    return sorted(set(paths))


def _folder(folder: Path, job: LoadJob) -> list[Path]:
    """A folder's data files, or else its workbooks. A workbook beside data is mostly a copy."""
    entries = sorted(entry for entry in folder.iterdir() if not _CLUTTER.match(entry.name))
    files = [path for path in entries if path.is_file() and _SUFFIX.sub("", path.name) != path.name]
    files = files or [path for path in entries if path.is_file() and _WORKBOOK.search(path.name)]
    if not files:
        raise ValueError(f"{printable(folder)} holds no .csv, .tsv, .txt, .parquet or .xlsx files")
    if others := sorted(path.name for path in set(entries) - set(files)):
        say = job.warn if any(map(_WORKBOOK.search, others)) else job.note
        say(f"{printable(folder)}: skipped {listed(others)}")
    return files


def _unpacked(data: bytes, name: str) -> bytes:
    limit = limits.unpacked_limit(len(data))
    try:
        for magic, unpack in _UNPACKERS.items():
            if data.startswith(magic):
                return _read(unpack(io.BytesIO(data)), name, limit)
        if not data.startswith(_ZIP):
            return data
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = [m for m in archive.namelist() if not m.endswith("/") and not _CLUTTER.match(m)]
        if {"[Content_Types].xml", "mimetype"} & set(members):  # A workbook.
            return data
        if len(members) != 1:
            raise ValueError(f"{name} holds {len(members):,} files; unpack it and load the folder")
        return _read(archive.open(members[0]), name, limit)
    except _DAMAGED as error:
        raise ValueError(f"{name} cannot be unpacked: {printable(error)}") from None


def _read(stream: IO[bytes], name: str, limit: int) -> bytes:
    """A stream of unknown length, given up on as soon as it passes `limit`."""
    data = io.BytesIO()
    with stream:
        while block := stream.read(2**22):
            if data.write(block) and data.tell() > limit:
                raise ValueError(f"{name} unpacks to more than its limit of {limit:,} bytes")
    check_memory(3 * data.tell(), name)
    return data.getvalue()
