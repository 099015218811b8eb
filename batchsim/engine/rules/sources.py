"""Pointing at a line of a user's code."""

import inspect
import traceback
from collections import deque
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import numba
import numpy as np

from batchsim.support.text import printable


def _folder(path: Path) -> str:
    return f"{path / '_'}"[:-1]


_PACKAGE = Path(__file__).parents[2]
# The engine's, NumPy's and Numba's frames are never where a user's mistake is.
_MACHINERY = (
    *(_folder(_PACKAGE / name) for name in ("engine", "jit")),
    *(_folder(Path(inspect.getfile(module)).parent) for module in (np, numba)),
)
_OURS, _KERNEL = _folder(_PACKAGE), _folder(_PACKAGE / "engine" / "kernel")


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


def list_hint(kind: type, name: str | None) -> str:
    """The end of the message for a missing attribute, where an array was taken for a list."""
    if kind is not np.ndarray or not hasattr(deque, name or ""):
        return ""
    return ". A field is an array of fixed size, even if declared as a list: keep a count beside it"


class PythonOnly(Exception):
    """Nothing is wrong with the rules, but only Python can run the lines that this names."""


def is_machinery(file: str) -> bool:
    return file.startswith(_MACHINERY)


def is_kernel(file: str) -> bool:
    return file.startswith(_KERNEL)


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def raising_line(error: BaseException) -> Line | None:
    """The innermost line of a task in the traceback of `error`."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [Line(frame.f_code.co_filename, number) for frame, number in frames]
    return next((line for line in lines[::-1] if not is_machinery(line.file)), None)
