"""Strings with a lane's values in them. Python formats them later, if the lane raises."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Node
from batchsim.compiler.lib.text import fields, formatting
from batchsim.compiler.lib.text.strings import Character
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import is_constant, with_parts
from batchsim.compiler.values.choices import Choice, as_choice
from batchsim.compiler.values.composites import Raised, Text
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import Mixed, Num

_LARGEST_SHOWN = 32


class _Deferred(NamedTuple):
    """`finish(*parts)`, once the numbers in `parts` are known."""

    finish: Callable[..., object]
    parts: tuple[object, ...] = ()
    dtype: np.dtype | None = None
    """If given, `finish` takes one number of this type, which the failed check has recorded."""


class Keywords(NamedTuple):
    """The last of an exception's arguments, if its class was given some by name."""

    pairs: tuple[tuple[str, object], ...]


class _Unknown(str):
    """Shown in the place of a value that a failed check cannot record, whatever the format."""

    def __format__(self, spec: str) -> str:
        return "…"

    __repr__ = str.__str__


_UNKNOWN = _Unknown("…")


@functools.singledispatch
def describe(value: object, payload: list[Node]) -> object:
    """A template for `rendered`. The numbers that it needs are added to `payload`."""
    return value if is_constant(value) else _UNKNOWN


@describe.register
def _number(value: Num, payload: list[Node]) -> object:
    if isinstance(value, Mixed) and trace().follows_python:  # So that 0 is not shown as 0.0.
        return _choice(as_choice(value), payload)
    payload.append(value.node)
    return _Deferred(value.python_type, dtype=value.dtype)


@describe.register
def _text(value: Text, payload: list[Node]) -> _Deferred:
    return _defer(lambda *pieces: "".join(_piece(*each) for each in pieces), value.pieces, payload)


@describe.register
def _character(value: Character, payload: list[Node]) -> _Deferred:
    return _defer(lambda code: chr(code % 0x110000), [value.code], payload)


describe.register(formatting.Unread, lambda unread, payload: describe(unread.value, payload))


@describe.register
def _tuple(value: tuple, payload: list[Node]) -> _Deferred:
    return _defer(lambda *items: with_parts(value, items), value, payload)


@describe.register
def _choice(value: Choice, payload: list[Node]) -> object:
    if any(isinstance(option, Array) for option in value.options):  # Only one of them exists.
        return _UNKNOWN
    # As an option that is not taken, it has any tag.
    parts = value.tag, *value.options
    return _defer(lambda tag, *options: options[tag % len(options)], parts, payload)


@describe.register
def _exception(value: Raised, payload: list[Node]) -> _Deferred:
    return _defer(lambda *args: exception(value.kind, args), value.args, payload)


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
    try:
        return fields.shown(value, conversion, spec)
    except (TypeError, ValueError):  # A value is unknown.
        return _UNKNOWN


def exception(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    """Make the exception that a lane has raised, from its `rendered` arguments."""
    keywords = dict(args[-1].pairs) if args and isinstance(args[-1], Keywords) else {}
    args = args[: len(args) - bool(keywords)]
    try:
        return kind(*args, **keywords)
    except Exception:  # Its `__init__` needs more of an argument than a failed check records.
        return kind.__new__(kind, *args)
