"""Atomic writes, and the versioned archive that snapshots, policies and checkpoints share.

An archive is an uncompressed .npz: one member for each array, and `header.json` with the kind,
the format version, the names of the arrays and the caller's metadata. It holds no pickle.
"""

import functools
import json
import math
import os
import secrets
import sys
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from batchsim.support.machine import check_memory

PathLike = str | os.PathLike[str]
_Result = TypeVar("_Result")

_HEADER = "header.json"
_MAX_HEADER_BYTES = 16 * 2**20
# Windows cannot replace a file that anyone has open, nor open one that is being replaced. A reader,
# a writer or a virus scanner soon lets go.
_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1.0, 1.0) if sys.platform == "win32" else ()
_FORMATS = (
    *(".npz", ".zip", ".npy", ".onnx", ".pt", ".pt2", ".pth", ".safetensors", ".h5", ".hdf5"),
    *(".keras", ".pb", ".tflite", ".msgpack", ".pkl", ".pickle", ".joblib", ".mat", ".gz", ".tar"),
    *(".txt", ".json", ".yaml", ".yml", ".toml", ".xml", ".html", ".md", ".py", ".ipynb"),
    *(".csv", ".tsv", ".parquet", ".feather", ".xls", ".xlsx"),
    *(".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".mp4"),
)
ARCHIVE = (".npz", ".zip")


def check_ending(path: PathLike, what: str, endings: Sequence[str]) -> None:
    """Refuse a name that promises another format than that of `what`, which has these `endings`."""
    ending = Path(path).suffix.lower()
    if ending in _FORMATS and ending not in endings:
        is_model = ending in (".onnx", ".pt", ".pt2", ".pth") and endings == ARCHIVE
        advice = ". `batchsim export`, to_onnx and to_torch convert a policy" * is_model
        raise ValueError(
            f"{os.fspath(path)} would hold {what}, which is no {ending} file: "
            f"end its name in {endings[0]}{advice}"
        )


def check_writable(path: PathLike) -> None:
    """Refuse now a path that would otherwise fail only once the work is done."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {os.fspath(path)}: it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: its folder does not exist")
    if not os.access(target if target.is_char_device() else target.parent, os.W_OK):
        raise PermissionError(f"cannot write {os.fspath(path)}: its folder is read-only")


@contextmanager
def atomic_write(path: PathLike, mode: int = 0o777) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only once it is whole and on disk.

    It never has a permission that `mode` lacks, whatever the umask.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        with open(path, "wb") as stream:  # A device or pipe must not be replaced; a folder raises.
            yield stream
        return
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb", opener=functools.partial(os.open, mode=mode & 0o666)) as stream:
            with suppress(OSError):  # A private file stays private.
                partial.chmod(target.stat().st_mode & mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _retried(lambda: os.replace(partial, target))
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _retried(action: Callable[[], _Result]) -> _Result:
    for seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            return action()
        time.sleep(seconds)
    return action()


def save_archive(
    path: PathLike,
    kind: str,
    version: int,
    meta: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    make_room: Callable[[], None] = lambda: None,
) -> None:
    """Write `meta` (JSON values) and `arrays` as a file of this kind and format version.

    `make_room` may move an old file away. It is called only once the new one is written.
    """
    check_ending(path, f"a batchsim {kind}", ARCHIVE)
    header = {"kind": kind, "format_version": version, "arrays": list(arrays), "meta": meta}
    with atomic_write(path) as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), (1, 0), allow_pickle=False)
        stream.flush()
        make_room()


def kind_of_archive(path: PathLike) -> str | None:
    """Such as "policy". None for a file that is no archive of batchsim's."""
    with suppress(ValueError), _damage_reported("", ""), zipfile.ZipFile(path) as archive:
        return str(_read_header(archive, os.path.getsize(path))["kind"])
    return None


def load_archive(
    path: PathLike, kind: str, newest: int
) -> tuple[int, dict[str, Any], dict[str, np.ndarray]]:
    """Read (format version, meta, arrays). Anything but a whole file of `kind` is a ValueError.

    Members are checksummed, and none may claim more bytes than the file has, so that time and
    memory follow the file's size. What `meta` and `arrays` mean is for the caller to check.
    """
    name = os.fspath(path)
    with _retried(lambda: open(name, "rb")) as stream:
        size = os.fstat(stream.fileno()).st_size
        check_memory(size, f"reading {name}")
        with _damage_reported(name, kind):
            if not size:  # Also a pipe or a device, which might never end.
                raise ValueError("it is empty")
            archive = zipfile.ZipFile(stream)
            header = _read_header(archive, size)
            found, version = str(header["kind"]), int(header["format_version"])
        if found != kind:
            raise ValueError(f"{name} is a batchsim {found[:40]!r} file, not a {kind}")
        if not 1 <= version <= newest:
            raise ValueError(
                f"{name} has {kind} format {version}, and this batchsim reads up to format "
                f"{newest}: upgrade batchsim"
            )
        with _damage_reported(name, kind):
            arrays = {key: _read_array(archive, key) for key in dict.fromkeys(header["arrays"])}
            return version, dict(header["meta"]), arrays


@contextmanager
def _damage_reported(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile, json and NumPy raise a dozen types on bad bytes.
        raise ValueError(f"{name} is damaged, or is not a batchsim {kind}: {error}") from error


def _read_header(archive: zipfile.ZipFile, size: int) -> dict[str, Any]:
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it is compressed")
    if sum(member.file_size for member in members) > size:
        raise ValueError("it is shorter than its contents")
    if archive.getinfo(_HEADER).file_size > _MAX_HEADER_BYTES:
        raise ValueError(f"its header is over {_MAX_HEADER_BYTES:,} bytes")
    return dict(json.loads(archive.read(_HEADER)))


def _read_array(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    entry = archive.getinfo(f"{key}.npy")
    with archive.open(entry) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if member.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError(f"the array {key!r} has the wrong length")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
