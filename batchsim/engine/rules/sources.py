"""Pointing at a line of a user's code."""

import traceback
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import numpy as np
from numba import types

from batchsim.jit import compiler
from batchsim.support.text import printable

# The engine's, NumPy's and Numba's frames are never where a user's mistake is.
_MACHINERY = tuple(
    f"{Path(file).parents[up] / '_'}"[:-1]
    for file, up in ((__file__, 1), (compiler.__file__, 0), (np.__file__, 0), (types.__file__, 2))
)


class Line(NamedTuple):
    file: str
    number: int

    @classmethod
    def of(cls, code: CodeType) -> "Line":
        return cls(code.co_filename, code.co_firstlineno)

    def __str__(self) -> str:
        return f"{printable(self.file)}, line {self.number}"


class RuleError(TypeError):
    """A task's rules cannot be run as they are written."""

    def __init__(self, cause: str, line: Line | None = None) -> None:
        super().__init__(f"{cause} ({line})" if line else cause)


def is_machinery(file: str) -> bool:
    return file.startswith(_MACHINERY)


def raising_line(error: BaseException) -> Line | None:
    """The innermost line of a task in the traceback of `error`."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [Line(frame.f_code.co_filename, number) for frame, number in frames]
    return next((line for line in lines[::-1] if not is_machinery(line.file)), None)
