"""The rule for a file that is in the way: what nobody asked to replace is kept under a new name.

The new file takes the usual name, so that a script which is run twice reads its latest results.
"""

import itertools
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from batchsim.support.files import PathLike, kind_of_archive


def has_contents(path: PathLike) -> bool:
    """Whether writing to `path` would lose anything."""
    return os.path.isfile(path) and os.path.getsize(path) > 0


def set_aside(paths: Iterable[PathLike], in_folder: bool = False, quietly: bool = False) -> None:
    """Rename these files from NAME to old1-NAME, or `in_folder` to old1/NAME.

    They all get the first number that is free for each. Any that is missing or empty is left out.
    """
    old = list(dict.fromkeys(Path(os.path.realpath(each)) for each in paths if has_contents(each)))
    for number in itertools.count(1):
        prefix = f"old{number}{'/' if in_folder else '-'}"
        new = [each.parent / (prefix + each.name) for each in old]
        if not any(os.path.lexists(each.parent if in_folder else each) for each in new):
            break
    for source, target in zip(old, new, strict=True):
        target.parent.mkdir(exist_ok=True)
        source.rename(target)
    if old and not quietly:
        names = " and ".join(prefix + each.name for each in old)
        warnings.warn(f"earlier results in {old[0].parent} are kept as {names}", stacklevel=2)


def set_aside_other_kind(path: PathLike, kind: str) -> None:
    """A policy may replace a policy, but not a checkpoint or a snapshot; and likewise for those."""
    if has_contents(path) and kind_of_archive(path) not in (kind, None):
        set_aside([path])


@contextmanager
def claimed(path: PathLike) -> Iterator[None]:
    """Refuse `path` to anyone else who claims it, until this block or its process ends."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # Anyone may write to a device.
        yield
        return
    try:
        lock = _lock(name := target.with_name(f".{target.name[:200]}.lock"))
    except (BlockingIOError, FileExistsError):
        raise FileExistsError(
            f"a run that is still going writes {os.fspath(path)}: give each run its own"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            name.unlink()
        os.close(lock)


if sys.platform == "win32":

    def _lock(name: Path) -> int:
        return os.open(name, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)

else:
    import fcntl

    def _lock(name: Path) -> int:
        while True:
            lock = os.open(name, os.O_CREAT | os.O_RDWR, 0o666)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(lock)
                raise
            except OSError:  # Some network file systems have no locks.
                return lock
            if os.fstat(lock).st_nlink:  # Or its last holder deleted it as we opened it.
                return lock
            os.close(lock)
