"""Finding the task's own line among the frames of rules that run as plain Python."""

import inspect
import traceback
from pathlib import Path

import numba
import numpy as np

from batchsim import compiler, engine
from batchsim.compiler.errors import Line

_MACHINERY = tuple(
    f"{Path(inspect.getfile(package)).parent / '_'}"[:-1]
    for package in (engine, compiler, np, numba)
)


def is_machinery(file: str) -> bool:
    """Whether it is one of batchsim's, NumPy's or Numba's files, where no user's mistake is."""
    return file.startswith(_MACHINERY)


def raising_line(error: BaseException) -> Line | None:
    """The innermost line of a task in the traceback of `error`."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [Line(frame.f_code.co_filename, number) for frame, number in frames]
    return next((line for line in lines[::-1] if not is_machinery(line.file)), None)
