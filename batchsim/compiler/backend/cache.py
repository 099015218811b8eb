"""The disk cache of machine code: one checksummed file for each build.

It stands in for Numba's, which misses edits in other files, ignores compile flags, needs a
writable folder and a source file, and loads damaged object code. Here a file that cannot be read,
trusted or written only costs a compilation.
"""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite.binding import address_of_symbol
from numba.core import compiler, config, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys

from batchsim._version import __version__
from batchsim.compiler.frontend.inspection import fingerprint, source_digest
from batchsim.support.files import atomic_write

_CHECKSUM_BYTES = 32

_builds = 0


def cache_folder() -> Path | None:
    if chosen := os.environ.get("BATCHSIM_CACHE_DIR"):
        return Path(chosen)
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    with suppress(RuntimeError):  # No home folder.
        return (Path(root) if root else Path.home() / ".cache") / "batchsim"
    return None


def build_key(*values: object) -> str:
    """A name for the code compiled from `values` by this toolchain with these settings."""
    toolchain = (
        source_digest(__file__),
        __version__,
        sys.version,
        numba.__version__,
        np.__version__,
    )
    settings = (config.BOUNDSCHECK, int(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE)
    return fingerprint(toolchain, settings, values)


def builds() -> int:
    """How many times this process has compiled something that the cache lacked."""
    return _builds


def path_of(name: str, digest: str) -> Path | None:
    folder = cache_folder()
    return folder and folder / f"{name}-{digest}.bin"


def read(path: Path | None) -> bytes | None:
    try:
        if path is None or not _is_ours(path):
            return None
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def write(path: Path | None, payload: bytes) -> None:
    global _builds
    _builds += 1
    if path is not None:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with atomic_write(path) as stream:
                stream.write(_checksum(path, payload) + payload)


class CodeCache(NullCache):
    """The cache of one dispatcher, with the interface that Numba calls."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._key = ""

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not (payload := read(self._path(signature, context.codegen()))):
            return None
        needed, build = pickle.loads(payload)
        provide(needed, context)
        return compiler.CompileResult._rebuild(context, *build)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.lifted and not result.library.has_dynamic_globals:
            stored = symbols_needed(result.library._final_module), result._reduce()
            write(self._path(signature, result.codegen), serialize.dumps(stored))

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        function = self._dispatcher.py_func
        self._key = self._key or build_key(self._dispatcher)
        # Symbols are global to a process and named after the function, so two builds of one
        # function, loaded from different runs, would otherwise take each other's place.
        function.__qualname__ = f"{function.__name__}_{self._key[:12]}"
        digest = fingerprint(self._key, str(signature), codegen.magic_tuple())
        return path_of(function.__name__, digest)


def symbols_needed(module: Any) -> list[str]:
    names = (v.name for v in (*module.functions, *module.global_variables) if v.is_declaration)
    return [name for name in names if not name.startswith("llvm.")]


def provide(symbols: list[str], context: Any) -> None:
    """Load no more of Numba than defines `symbols`: all of it takes as long as importing it."""
    if any(symbol.startswith("NRT_") for symbol in symbols):
        rtsys.initialize(context)
    if not all(symbol.startswith("NRT_") or address_of_symbol(symbol) for symbol in symbols):
        context.refresh()


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _is_ours(path: Path) -> bool:
    """Machine code is run, so in a shared folder only this user's or root's files count."""
    return not hasattr(os, "getuid") or path.stat().st_uid in (0, os.getuid())
