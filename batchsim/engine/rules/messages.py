"""The message of an exception that a rule raises, f-strings included.

Numba cannot format a float, and compiles strings slowly. So an f-string is compiled as a tuple of
its pieces, `f"x is {x:.2f}"` as `("x is ", (x, ".2f"))`, which Python joins once it is raised.
"""

import dis
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from batchsim.engine.rules.sources import raising_line

_NO_LINE = " (compiled=False shows the line)"  # Of an error inside one of Numba's functions.
_HAS_SPEC = 4  # The flag of FORMAT_VALUE, which Python 3.13 splits into the three others.
_FIELD_SIZES = {"FORMAT_SIMPLE": 1, "FORMAT_WITH_SPEC": 2}


def without_formatting(code: CodeType) -> CodeType:
    """Each instruction is replaced by one of the same size, so no jump and no line moves."""
    raw, build = bytearray(code.co_code), dis.opmap["BUILD_TUPLE"]
    for step in dis.get_instructions(code):
        at = step.offset
        if step.opname == "BUILD_STRING":
            raw[at] = build
        elif step.opname == "FORMAT_VALUE":
            raw[at : at + 2] = build, 2 if raw[at + 1] & _HAS_SPEC else 1
        elif step.opname in _FIELD_SIZES:
            raw[at : at + 2] = build, _FIELD_SIZES[step.opname]
        elif step.opname == "CONVERT_VALUE":
            raw[at : at + 2] = dis.opmap["NOP"], 0
    return code.replace(co_code=bytes(raw))


def name_lane(error: Exception, where: str, rules: tuple[FunctionType | None, ...]) -> None:
    """Make `error`, which one of `rules` raised, start with `where` and end with its line."""
    with suppress(TypeError, ValueError):  # A tuple that was no f-string.
        if len(error.args) == 1 and isinstance(error.args[0], tuple):
            error.args = (_joined(error.args[0]),)
    _restore_class(error, rules)
    line = raising_line(error)
    suffix = f" ({line})" if line else _NO_LINE
    error.args = (f"{where}: {str(error) or type(error).__name__}{suffix}",)
    if where not in str(error):  # The class words its own message.
        error.add_note(f"Raised in {where}.")


def _joined(pieces: Any) -> str:
    if isinstance(pieces, str):
        return pieces
    if len(pieces) > 1 and all(isinstance(piece, str | tuple) for piece in pieces):
        return "".join(map(_joined, pieces))
    return format(pieces[0], *map(_joined, pieces[1:]))


def _restore_class(error: Exception, rules: tuple[FunctionType | None, ...]) -> None:
    """Code from the cache raises a copy of a script's class, which `except` would not match."""
    for rule in filter(None, rules):
        own = rule.__globals__.get(type(error).__name__)
        if isinstance(own, type) and own.__module__ == type(error).__module__:
            with suppress(TypeError):
                error.__class__ = own
