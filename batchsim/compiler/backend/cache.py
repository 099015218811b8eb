"""The disk cache of machine code: one checksummed file for each build.

A file that cannot be read, trusted or written only costs a compilation. Numba's own cache would
miss edits in other files, and load damaged object code.
"""

import functools
import hashlib
import importlib.metadata
import os
import sys
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.core import config

from batchsim._version import __version__
from batchsim.support.files import atomic_write

_CHECKSUM_BYTES = 32
_INSTALLED = ("scipy", "gymnasium", "pandas", "pygame", "pygame-ce")

_builds = 0


def cache_folder() -> Path | None:
    if chosen := os.environ.get("BATCHSIM_CACHE_DIR"):
        return Path(chosen)
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    with suppress(RuntimeError):  # No home folder.
        return (Path(root) if root else Path.home() / ".cache") / "batchsim"
    return None


def build_key(*values: object) -> str:
    """A name for what this batchsim and its toolchain compile from `values`, by their `repr`.

    Users' code is not among them, but only its `Scope.digest`.
    """
    versions = __version__, sys.version, numba.__version__, llvmlite.__version__, np.__version__
    installed = tuple(map(_installed_version, _INSTALLED))
    settings = config.BOUNDSCHECK, int(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE
    text = ascii((_OWN_SOURCE, versions, installed, settings, values))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@functools.cache
def _installed_version(package: str) -> str | None:
    """Found without importing the package. None if it is not installed."""
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def _digest_of_package() -> str:
    """A digest of the whole package, so that no edit or move within it leaves a stale kernel."""
    digest, package = hashlib.sha256(), Path(__file__).parents[2]
    for folder, inner, names in os.walk(package):
        inner[:] = sorted(name for name in inner if name != "__pycache__")
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                digest.update(name.encode(errors="replace") + b"\0" + file.read())
    return digest.hexdigest()


# Read at import, since the files may change before this process compiles with the code that it has.
_OWN_SOURCE = _digest_of_package()


def builds() -> int:
    """How many times this process has compiled something that the cache lacked."""
    return _builds


def path_of(name: str, digest: str) -> Path | None:
    folder = cache_folder()
    return folder and folder / f"{name}-{digest}.bin"


def read(path: Path | None) -> bytes | None:
    try:
        if path is None:
            return None
        with open(path, "rb") as stream:
            content = stream.read() if _is_ours(os.fstat(stream.fileno())) else b""
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def write(path: Path | None, payload: bytes) -> None:
    global _builds
    _builds += 1
    if path is not None:
        with suppress(OSError):
            for folder in reversed(path.parents):  # `parents=True` would not give them the mode.
                if not folder.is_dir():
                    folder.mkdir(0o700, exist_ok=True)
            with atomic_write(path, mode=0o644) as stream:
                stream.write(_checksum(path, payload) + payload)


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _is_ours(status: os.stat_result) -> bool:
    """Machine code is run, so a file counts only if none but this user or root can write to it."""
    if not hasattr(os, "getuid"):
        return True
    return status.st_uid in (0, os.getuid()) and not status.st_mode & 0o022
