"""Strings with a lane's values in them. Python formats them later, if the lane raises."""

import builtins
import functools
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.ir.code import Node
from batchsim.compiler.lib.folding import is_plain
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import POISON, is_constant, with_parts
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Text
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import Num

_LARGEST_SHOWN = 32
_CONVERSIONS: dict[str, Callable[[object], object]] = {
    "s": str,
    "r": repr,
    "a": ascii,
    "": lambda value: value,
}


class _Deferred(NamedTuple):
    """`finish(*parts)`, once the numbers in `parts` are known."""

    finish: Callable[..., object]
    parts: tuple[object, ...] = ()
    dtype: np.dtype | None = None
    """If given, `finish` takes one number of this type, which the failed check has recorded."""


class _Unknown(str):
    """Shown in the place of a value that a failed check cannot record, whatever the format."""

    def __format__(self, spec: str) -> str:
        return "…"

    __repr__ = str.__str__


_UNKNOWN = _Unknown("…")


def formatted(value: object, conversion: str = "", spec: Any = "") -> object:
    """One field of an f-string: a real string for a constant, and otherwise a Text."""
    if value is POISON:
        return value
    if is_plain((value, spec)):
        return format(_CONVERSIONS[conversion](value), spec)
    return Text(((value, conversion, spec),))


def joined(pieces: Sequence[Any]) -> str | Text:
    if is_constant(tuple(pieces)):
        return "".join(pieces)
    return Text(tuple((piece, "", "") for piece in pieces))


intrinsic(str)(lambda value: formatted(value, "s"))
intrinsic(repr)(lambda value: formatted(value, "r"))
intrinsic(builtins.format)(lambda value, spec="": formatted(value, "", spec))


def with_fields(template: str, /, *args: object, **keywords: object) -> str | Text:
    """`str.format`."""
    pieces: list[object] = []
    following = iter(args)
    for text, name, spec, conversion in string.Formatter().parse(template):
        pieces.append(text)
        if name is not None:
            if name.isdigit():
                value = args[int(name)]
            else:
                value = keywords[name] if name else next(following)
            pieces.append(formatted(value, conversion or "", spec))
    return joined(pieces)


def with_percent(template: str, values: object) -> Text:
    """`template % values`."""
    following = iter(values if isinstance(values, tuple) else (values,))
    parts = re.split(r"(%[^a-zA-Z%]*[a-zA-Z])", template)
    # Plain text and specifiers alternate.
    pieces = [(next(following), "%", x) if n % 2 else (x, "", "") for n, x in enumerate(parts)]
    return Text(tuple(pieces))


@functools.singledispatch
def describe(value: object, payload: list[Node]) -> object:
    """A template for `rendered`. The numbers that it needs are added to `payload`."""
    return value if is_constant(value) else _UNKNOWN


@describe.register
def _number(value: Num, payload: list[Node]) -> _Deferred:
    payload.append(value.node)
    return _Deferred(value.python_type, dtype=value.dtype)


@describe.register
def _text(value: Text, payload: list[Node]) -> _Deferred:
    return _defer(lambda *pieces: "".join(_piece(*each) for each in pieces), value.pieces, payload)


@describe.register
def _tuple(value: tuple, payload: list[Node]) -> _Deferred:
    return _defer(lambda *items: with_parts(value, items), value, payload)


@describe.register
def _choice(value: Choice, payload: list[Node]) -> object:
    if any(isinstance(option, Array) for option in value.options):  # Only one of them exists.
        return _UNKNOWN
    return _defer(lambda tag, *options: options[tag], (value.tag, *value.options), payload)


@describe.register
def _list(value: ListRef, payload: list[Node]) -> object:
    items = value.known_items()
    return _UNKNOWN if items is None else _defer(lambda *items: list(items), items, payload)


@describe.register
def _array(value: Array, payload: list[Node]) -> object:
    if not is_static(*value.shape) or value.size > _LARGEST_SHOWN:
        return _UNKNOWN
    items = [value.get(*index) for index in np.ndindex(value.shape)]
    return _defer(lambda *items: np.array(items, value.dtype).reshape(value.shape), items, payload)


def _defer(
    finish: Callable[..., object], parts: Iterable[object], payload: list[Node]
) -> _Deferred:
    return _Deferred(finish, tuple(describe(part, payload) for part in parts))


def rendered(template: object, words: Iterator[bytes]) -> Any:
    """Fill in a template from `describe`, with the `words` that the failed check recorded."""
    if not isinstance(template, _Deferred):
        return template
    if template.dtype is not None:
        number = np.frombuffer(next(words), template.dtype, 1)
        return template.finish((number.view(np.uint8) & 1 if template.dtype == bool else number)[0])
    return template.finish(*[rendered(part, words) for part in template.parts])


def _piece(value: object, conversion: str, spec: str) -> str:
    return spec % (value,) if conversion == "%" else format(_CONVERSIONS[conversion](value), spec)
