"""Writing one field of an f-string, a string or a number, as code points.

Compiled code formats strings and integers. For a float or an array it writes a *note* of the value
and its format, which Python fills in as the string leaves the lane. Such a string is not *legible*.
"""

import ast
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.lib.text import routines
from batchsim.compiler.lib.text.routines import CODE
from batchsim.compiler.lib.text.strings import (
    Character,
    codes_of,
    is_legible,
    is_text,
    span_of,
    staged,
    unstaged,
)
from batchsim.compiler.staging import Pointer, Value
from batchsim.compiler.values import visiting
from batchsim.compiler.values.arithmetic import larger
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import (
    FLOAT,
    INT,
    UINT,
    Num,
    Size,
    bitcast,
    convert,
    operand,
    pick,
)

CONVERSIONS: dict[str, Callable[[object], object]] = {
    "s": str,
    "r": repr,
    "a": ascii,
    "": lambda value: value,
}
_SPEC = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>=^]))?(?P<sign>[-+ ])?(?P<zero>0)?"
    r"(?P<width>[1-9]\d*)?(?P<kind>.?)",
    re.DOTALL,
)
_BASES = {"": 10, "d": 10, "b": 2, "o": 8, "x": 16, "X": 16}
_MOST_DIGITS = 64
_NOTE = 2**32 - 1  # No character has this code. It is followed by a heading, then by words.


class Writing(NamedTuple):
    most: Size
    """How many codes it may take."""
    write: Callable[[Pointer], Size]
    """Gives how many it took."""


def shown(value: object, conversion: str, spec: str) -> str:
    """What Python makes of a field. With the conversion "%", `spec` is a template for `%`."""
    return spec % value if conversion == "%" else format(CONVERSIONS[conversion](value), spec)


def is_formatted_here(value: object, conversion: str, spec: str) -> bool:
    """Whether the field is written legibly."""
    if not (parts := _SPEC.fullmatch(spec)) or conversion == "%":
        return False
    if isinstance(value, Num):
        is_bare = not conversion or (not spec and (conversion == "s" or value.is_weak))
        return value.dtype.kind in "iu" and is_bare and parts["kind"] in _BASES
    has_sign = parts["sign"] or parts["align"] == "="
    is_usual = conversion in ("", "s") and parts["kind"] in ("", "s") and not has_sign
    return is_text(value) and is_usual and is_legible(value)


def writing(value: Any, conversion: str, spec: str) -> Writing:
    """For a string, a number of one class, or an array."""
    is_copied = is_text(value) and conversion in ("", "s") and not spec
    if not (is_copied or is_formatted_here(value, conversion, spec)):
        return _note(value, conversion, spec)
    parts: Any = _SPEC.fullmatch(spec)
    if isinstance(value, Num):
        return _integer(value, parts)
    if isinstance(value, Character):
        plain = Writing(1, lambda out: _put(out, 0, value.code))
    else:
        span = span_of(value, is_read=False)
        plain = Writing(span.size, span.copy_to)
    return _padded(plain, parts, "<", 0)


def _put(out: Pointer, place: Size, code: object) -> Size:
    out[staged(place)] = Value(operand(code, CODE), CODE)
    return place + 1


def _integer(number: Num, parts: re.Match[str]) -> Writing:
    is_negative = number < 0 if number.dtype.kind == "i" else False
    signs = 1 if parts["sign"] in ("+", " ") else pick(is_negative, 1, 0)
    write_digits = routines.digit_writer(_BASES[parts["kind"]], parts["kind"] == "X")

    def write(out: Pointer) -> Size:
        _put(out, 0, pick(is_negative, ord("-"), ord(parts["sign"] or "-")))
        whole = convert(number, INT)
        size = Value(operand(pick(is_negative, -whole, whole), UINT), UINT)
        return signs + unstaged(write_digits(out + staged(signs), size))

    most = 1 + (_MOST_DIGITS if parts["kind"] == "b" else 22)
    return _padded(Writing(most, write), parts, "=" if parts["zero"] else ">", signs)


def _padded(plain: Writing, parts: re.Match[str], default: str, signs: Size) -> Writing:
    """With the alignment "=", the first `signs` codes stay in front."""
    if not parts["width"]:
        return plain
    width, align = int(parts["width"]), parts["align"] or default
    fill = ord(parts["fill"] or ("0" if parts["zero"] else " "))

    def write(out: Pointer) -> Size:
        size, kept = plain.write(out), signs if align == "=" else 0
        spare = larger(width - size, 0)
        before = 0 if align == "<" else spare >> 1 if align == "^" else spare
        routines.pad(out + staged(kept), *map(staged, (size - kept, before, spare - before, fill)))
        return size + spare

    return Writing(plain.most + width, write)


def _note(value: Any, conversion: str, spec: str) -> Writing:
    """Its words are an array's lengths and then its items, or a string's length and its codes."""
    shape: tuple[Size, ...]
    if is_text(value):
        span = span_of(value, is_read=False)
        kind, shape = "text", (span.size,)
    elif isinstance(value, Array):
        kind, shape = "array", value.shape
    else:
        kind, shape = "python" if value.is_weak else "numpy", ()
    dtype = CODE if kind == "text" else value.dtype
    heading = repr((kind, dtype.str, len(shape), conversion, spec))
    count = span.size if kind == "text" else 2 * value.size if kind == "array" else 2

    def write(out: Pointer) -> Size:
        _put(out, _put(out, 0, np.uint32(_NOTE)), len(heading))
        start = 2 + span_of(heading).copy_to(out + 2)
        for length in shape:
            start = _put(out, start, length)
        if kind == "text":
            span.copy_to(out + staged(start))
        elif kind == "array":
            for index in visiting.indices(shape, 4):
                place: Size = 0
                for length, part in zip(shape, index, strict=True):
                    place = place * length + part
                _put_word(out, start + 2 * place, value.get(*index))
        else:
            _put_word(out, start, value)
        return start + count

    return Writing(2 + len(heading) + len(shape) + count, write)


def _put_word(out: Pointer, place: Size, number: Any) -> None:
    wide = convert(number, FLOAT if number.dtype.kind == "f" else INT)
    if wide.dtype == FLOAT:
        wide = bitcast(wide, INT) if isinstance(wide, Num) else wide.view(INT)
    _put(out, _put(out, place, wide), wide >> 32)


def decoded(codes: np.ndarray) -> str:
    """The string for which a lane has these codes, with its notes formatted."""
    pieces = []
    while len(starts := np.flatnonzero(codes == _NOTE)):
        pieces.append(_characters(codes[: starts[0]]))
        size, codes = int(codes[starts[0] + 1]), codes[starts[0] + 2 :]
        kind, letters, ndim, conversion, spec = ast.literal_eval(_characters(codes[:size]))
        shape, codes = codes[size : size + ndim].tolist(), codes[size + ndim :]
        count, dtype = int(np.prod(shape)) * (1 if kind == "text" else 2), np.dtype(letters)
        value: Any
        if kind == "text":
            value = decoded(codes[:count])
        else:
            wide = np.frombuffer(codes[:count].tobytes(), FLOAT if dtype.kind == "f" else INT)
            value = wide.astype(dtype).reshape(shape)
            value = value if kind == "array" else value.item() if kind == "python" else value[()]
        pieces.append(shown(value, conversion, spec))
        codes = codes[count:]
    return "".join([*pieces, _characters(codes)])


def _characters(codes: np.ndarray) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def encoded(text: str) -> bytes:
    return codes_of(text).tobytes()
