"""The rule that every command obeys: it can save its files, and saves none over what it reads."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from batchsim.cli.options import task_file
from batchsim.support.files import atomic_write, check_writable
from batchsim.support.keeping import has_contents, set_aside

_NEVER_PRICES = (".npz", ".onnx", ".png", ".svg", ".pdf")


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[str | Path | None],
    tasks: Iterable[str | None] = (),
    *options: Mapping[str, Any],
) -> None:
    """Call this before any work. None stands for a flag that was not given.

    An input is a file, or a folder of prices. The files that `options` name are inputs too, and so
    is all that a "file.py:Task" among `tasks` imports or reads when made with any set of them.
    """
    targets = [path for path in outputs if path]
    named = [Path(os.path.expanduser(name)) for name in inputs if name]
    folders = [path for path in named if path.is_dir()]
    read: list[Any] = [
        *named,
        *(value for each in options for value in each.values() if isinstance(value, str)),
    ]
    read += [each for f in folders for each in f.iterdir() if _may_be_prices(each)]
    if any(path.is_file() for path in targets):
        read += [name for task in tasks if task_file(task) for name in _read_by(task, options)]
    sources = {key for name in read for key in _identities(name)}
    written: set[object] = set()
    for path in targets:
        check_writable(path)
        keys, target = set(_identities(path)), path.resolve()
        if keys & written:
            raise ValueError(f"{path} is named twice, and saving would overwrite it")
        if path.is_file() and (keys & sources or target.suffix == ".py"):
            raise ValueError(f"{path} is an input, and this would overwrite it; save it elsewhere")
        in_prices = any(f.samefile(each.parent) for f in folders for each in (path, target))
        if in_prices and _may_be_prices(path):
            raise ValueError(f"{path} would be read as prices next time; save it elsewhere")
        written |= keys


@contextmanager
def default_kept(path: Path, is_default: bool) -> Iterator[Path]:
    """Gives where to write an output. Under a name that the user did not give, it replaces nothing.

    What was there is set aside once the new file is whole, unless they are the same.
    """
    if not (is_default and has_contents(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (new := Path(folder, path.name))
        if (contents := new.read_bytes()) != path.read_bytes():
            set_aside([path])
            with atomic_write(path) as stream:
                stream.write(contents)


def _may_be_prices(path: Path) -> bool:
    return path.suffix.lower() not in _NEVER_PRICES


def _identities(name: str | Path) -> Iterator[object]:
    """Keys for a file. Any two names of it share one, whatever their links or letter case."""
    with suppress(OSError, ValueError):
        yield os.path.normcase(os.path.realpath(name))
        if (status := os.stat(name)).st_ino:
            yield status.st_dev, status.st_ino


def _read_by(task: str | None, options: Iterable[Mapping[str, Any]]) -> list[str]:
    """The files that a task opens.

    They are found in another process, since an audit hook cannot be removed and slows every step.
    """
    command = [sys.executable, "-m", "batchsim.cli.opened_files"]
    done = subprocess.run(
        command, input=pickle.dumps((task, [*options] or [{}])), capture_output=True
    )
    return [str(task_file(task)), *json.loads(done.stdout or "[]")]
