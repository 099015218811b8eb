"""Why a rule is not compiled, and at which of the user's lines."""

from collections import deque
from types import CodeType
from typing import NamedTuple

import numpy as np

from batchsim.support.text import printable

OFFER_OF_PLAIN_PYTHON = "With compiled=False it runs as plain Python, which is far slower."


class Line(NamedTuple):
    file: str
    number: int

    @classmethod
    def of(cls, code: CodeType) -> "Line":
        return cls(code.co_filename, code.co_firstlineno)

    def __str__(self) -> str:
        return f"{printable(self.file)}, line {self.number}"


class RuleError(TypeError):
    """What users get: a task's rules cannot be run as they are written."""

    def __init__(self, cause: str, line: Line | None = None) -> None:
        super().__init__(f"{cause} ({line})" if line else cause)


class Unsupported(TypeError):
    """Python would run this, but it cannot be compiled. The refusal offers `compiled=False`."""


class Forbidden(Unsupported):
    """Python would run this, but lanes would then share a variable or a random stream."""


class ChangesShared(Forbidden):
    """The code would change what all lanes share. A task's refusal goes on with this `ADVICE`."""

    ADVICE = "keep what changes in State"


class ChangesConstant(ChangesShared):
    """The code would change these `constants` in place, or with a `name`, set that on the one.

    Where they belong to an env, the change is made possible by giving each lane its own.
    """

    def __init__(self, message: str, *constants: object, name: str | None = None) -> None:
        super().__init__(message)
        self.constants, self.name = constants, name


def list_hint(kind: type, name: str | None) -> str:
    """The end of the message for a missing attribute, where an array was taken for a list."""
    if not issubclass(kind, np.ndarray) or not hasattr(deque, name or ""):
        return ""
    return ". A field is an array of fixed size, even if declared as a list: keep a count beside it"


class Unsavable(TypeError):
    """Lasting objects hold something that no copy or file can."""
