"""Strings with a lane's values in them. Python formats them later, if the lane raises."""

import builtins
import re
import string
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.ir.code import Node
from batchsim.compiler.lib.folding import is_plain
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import sequences
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import POISON, Choice, KnownItems, Text, is_constant, type_of
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.numbers import Num

_LARGEST_SHOWN = 32
_CONVERSIONS: dict[str, Any] = {"s": str, "r": repr, "a": ascii, "": lambda value: value}


class _Later(NamedTuple):
    """`finish(*parts)`, once the numbers in `parts` are known."""

    finish: Any
    parts: tuple[Any, ...] = ()
    dtype: Any = None


class _Unknown(str):
    def __format__(self, spec: str) -> str:
        return "…"

    __repr__ = str.__str__


def formatted(value: Any, conversion: str = "", spec: Any = "") -> Any:
    if value is POISON:
        return value
    if is_plain((value, spec)):
        return format(_CONVERSIONS[conversion](value), spec)
    return Text(((value, conversion, spec),))


def joined(pieces: Any) -> Any:
    return (
        "".join(pieces) if is_constant(tuple(pieces)) else Text(tuple((x, "", "") for x in pieces))
    )


intrinsic(str)(lambda value: formatted(value, "s"))
intrinsic(repr)(lambda value: formatted(value, "r"))
intrinsic(builtins.format)(lambda value, spec="": formatted(value, "", spec))


def with_fields(template: str, /, *args: Any, **keywords: Any) -> Any:
    """`str.format`."""
    pieces, following = [], iter(args)
    for text, name, spec, conversion in string.Formatter().parse(template):
        pieces.append(text)
        if name is not None:
            value = (
                args[int(name)] if name.isdigit() else keywords[name] if name else next(following)
            )
            pieces.append(formatted(value, conversion or "", spec))
    return joined(pieces)


def with_percent(template: str, values: Any) -> Any:
    following = iter(values if isinstance(values, tuple) else (values,))
    parts = re.split(r"(%[^a-zA-Z%]*[a-zA-Z])", template)
    return Text(
        tuple(
            (next(following), "%", part) if n % 2 else (part, "", "")
            for n, part in enumerate(parts)
        )
    )


def describe(value: Any, payload: list[Node]) -> Any:
    """A template for `rendered`. The numbers that it needs are added to `payload`."""

    def later(finish: Any, parts: Any) -> _Later:
        return _Later(finish, tuple(describe(part, payload) for part in parts))

    if isinstance(value, Num):
        payload.append(value.node)
        return _Later(type_of(value), dtype=value.dtype)
    if isinstance(value, Text):
        return later(lambda *pieces: "".join(_piece(*piece) for piece in pieces), value.pieces)
    if isinstance(value, tuple):
        return later(lambda *items: tuple.__new__(type(value), items), value)
    if isinstance(value, Choice) and not any(isinstance(x, Array) for x in value.options):
        return later(lambda tag, *options: options[tag], (value.tag, *value.options))
    if sequences.is_list(value) and isinstance(content := trace().read(value), KnownItems):
        return later(lambda *items: list(items), content.values)
    is_small = isinstance(value, Array) and is_static(*value.shape) and value.size <= _LARGEST_SHOWN
    if is_small:
        items = [value.get(*index) for index in np.ndindex(value.shape)]
        return later(lambda *items: np.array(items, value.dtype).reshape(value.shape), items)
    return value if is_constant(value) else _Unknown("…")


def rendered(template: Any, words: Iterator[bytes]) -> Any:
    if not isinstance(template, _Later):
        return template
    if template.dtype is not None:
        number = np.frombuffer(next(words), template.dtype, 1)
        return template.finish((number.view(np.uint8) & 1 if template.dtype == bool else number)[0])
    return template.finish(*[rendered(part, words) for part in template.parts])


def _piece(value: Any, conversion: str, spec: str) -> str:
    return spec % (value,) if conversion == "%" else format(_CONVERSIONS[conversion](value), spec)
