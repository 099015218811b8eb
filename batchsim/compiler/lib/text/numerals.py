"""Between numbers and their digits: `int` and `float` of a string, `bin` and its kin."""

import operator
import re
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import RuleError, Unsupported
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.lib.text import methods
from batchsim.compiler.lib.text.formatting import Formatted
from batchsim.compiler.lib.text.strings import Character
from batchsim.compiler.values import control
from batchsim.compiler.values.numbers import FLOAT, Mixed, Num


def _prefixed(letter: str, number: int, /) -> str:
    number = operator.index(number)
    return f"{'-' if number < 0 else ''}0{letter}{abs(number):{letter}}"


overload(bin)(lambda number, /: _prefixed("b", number))
overload(oct)(lambda number, /: _prefixed("o", number))
overload(hex)(lambda number, /: _prefixed("x", number))

_PREFIXES = {2: "bB", 8: "oO", 16: "xX"}


@intrinsic()
def _digit(character: Character) -> int:
    """Its value, or 36 if it is no digit."""
    return control.for_options(
        methods.latin(character), lambda x: int(x, 36) if x.isascii() and x.isalnum() else 36
    )


def parsed(text: Any, base: int = 10) -> int:
    """The interpreter runs this for `int(text, base)`."""
    if not 2 <= base <= 36:
        raise RuleError("compiled code takes only the bases from 2 to 36")
    text = methods.settled(text)
    place, end = 0, len(text)
    while place < end and text[place].isspace():
        place += 1
    while place < end and text[end - 1].isspace():
        end -= 1
    sign = -1 if place < end and text[place] == "-" else 1
    place += place < end and text[place] in "+-"
    may_skip = False  # Whether an underscore may come next.
    if base in _PREFIXES and place + 1 < end and text[place] == "0":
        may_skip = text[place + 1] in _PREFIXES[base]
        place += 2 * may_skip
    result, is_whole = 0, False
    for index in range(place, end):
        digit = _digit(character := text[index])
        is_whole = digit < base
        if is_whole:
            result = _appended(result, base, sign * digit)
        elif not (may_skip and character == "_"):
            break
        may_skip = is_whole
    if not is_whole:
        raise ValueError(f"invalid literal for int() with base {base}")
    return result


@intrinsic()
def _appended(number: Any, base: Any, digit: Any) -> int:
    fits = abs(number * 1.0) * base < 9e18
    trace().insist(fits, OverflowError, "this integer is too large for compiled code")
    return number * base + digit


def as_float(text: object) -> object:
    """`float(text)`, for the text of one number. `float(f"{x:.2f}")` is a way to round."""
    now = trace()
    if isinstance(text, Formatted) and len(text.pieces) == 1:
        number, conversion, spec = text.pieces[0]
        places = re.fullmatch(r"%?\.(\d+)f", spec) if conversion in ("", "%") else None
        if isinstance(number, Num) and places:
            return now.call(round, now.call(float, number), int(places[1]))
        is_whole = isinstance(number, Num) and (number.dtype == FLOAT or number.dtype.kind == "i")
        if is_whole and conversion in ("", "s") and not spec and not isinstance(number, Mixed):
            return now.call(float, number)
    raise Unsupported("compiled code can turn a string into a float only if it is one of a few")


@overload(np.binary_repr)
def _binary_repr(num: int, width: int | None = None) -> str:
    number = operator.index(num)
    if width is None:
        return f"{number:b}"
    if number >> width > 0 or number >> max(width - 1, 0) < -1:
        raise ValueError("Insufficient bit width provided for this number")
    return f"{number + (1 << width) if number < 0 else number:b}".zfill(width)
