"""Which entries of an env's `info` a batch can carry: numbers, and arrays of one shape.

Each is noted wherever the env gives an info: in a trial, and while compiling. The notes only grow.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.marks import internal
from batchsim.compiler.values import control
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import is_constant, type_of
from batchsim.compiler.values.numbers import NUMBERS, dtype_of, is_long

Notes = dict[tuple[str, tuple[Any, ...]], Any]
"""By (one of the words below, an entry's keys)."""
_FORM, _ABSENT, _OTHER = "form", "absent", "other"
_VARIES = "varies"  # In the place of a form.
_DEEPEST, _MOST_ENTRIES = 4, 400


class Entry(NamedTuple):
    path: tuple[Any, ...]
    dtype: str
    shape: tuple[int, ...]
    comes_and_goes: bool


def entries_in(notes: Notes) -> tuple[Entry, ...]:
    forms = {path: form for (word, path), form in notes.items() if word == _FORM}
    inner = {path[:depth] for path in forms for depth in range(len(path))}
    paths = sorted((x for x in forms if forms[x] != _VARIES and x not in inner), key=repr)
    return tuple(
        Entry(x, forms[x][0], forms[x][1], (_ABSENT, x) in notes) for x in paths[:_MOST_ENTRIES]
    )


def left_out(notes: Notes) -> dict[tuple[Any, ...], str]:
    """The entries that a batch cannot carry, each with the cause."""
    carried = {entry.path for entry in entries_in(notes)}
    too_many = f"a batch carries at most {_MOST_ENTRIES} entries"
    inner = {path[:depth] for _, path in notes for depth in range(len(path))}
    causes = {
        path: "its shape varies" if form == _VARIES or path in inner else too_many
        for (word, path), form in notes.items()
        if word == _FORM
    }
    causes |= {path: f"it is a {kind}" for (word, path), kind in notes.items() if word == _OTHER}
    return {path: cause for path, cause in causes.items() if path not in carried}


def joined(first: Notes, second: Notes) -> Notes:
    result = dict(first)
    for (word, path), note in second.items():
        _add(result, word, path, note)
    return result


def _add(notes: Notes, word: str, path: tuple[Any, ...], note: Any) -> None:
    known: Any = notes.setdefault((word, path), note)
    if word == _FORM and known != note:
        is_alike = _VARIES not in (known, note) and known[1] == note[1]
        notes[word, path] = (
            (np.promote_types(known[0], note[0]).name, note[1]) if is_alike else _VARIES
        )


def note_all(notes: Notes, infos: list[Any]) -> None:
    """Of real infos."""
    for info in infos:
        _note_items(info, (), lambda path, value: _note(notes, path, value))
    for entry in entries_in(notes):
        if any(look_up(info, entry) is None for info in infos):
            _add(notes, _ABSENT, entry.path, True)


def _note(notes: Notes, path: tuple[Any, ...], value: object) -> None:
    if not all(isinstance(key, str | int) and is_constant(key) for key in path):
        return
    if form := _form_of(value):
        _add(notes, _FORM, path, form)
    else:
        _add(notes, _OTHER, path, type_of(value).__name__)


def _form_of(value: Any) -> Any:
    """(dtype, shape), of a real value or an abstract one. None if no array can hold it."""
    if isinstance(value, Array | np.ndarray):
        if value.dtype.kind not in "biuf":
            return None
        return (
            (_held_as(value.dtype), tuple(map(int, value.shape)))
            if is_static(*value.shape)
            else _VARIES
        )
    numbers = value if isinstance(value, tuple) else (value,)
    if not numbers or not all(isinstance(x, NUMBERS) and not is_long(x) for x in numbers):
        return None
    return _held_as(np.result_type(*map(dtype_of, numbers))), (
        len(value),
    ) if value is numbers else ()


def _held_as(dtype: np.dtype) -> str:
    return "float32" if dtype == np.float16 else dtype.name


@internal
def _note_items(info: Any, path: tuple[Any, ...], note: Any) -> None:
    for key, value in info.items():
        if isinstance(value, dict) and len(path) < _DEEPEST:
            _note_items(value, (*path, key), note)
        else:
            note((*path, key), value)


@internal
def look_up(info: Any, entry: Entry) -> Any:
    """The entry's value, or None if this info has none that fits."""
    for key in entry.path:
        if not isinstance(info, dict) or key not in info:
            return None
        info = info[key]
    return info if _has_shape(info, entry.shape) else None


@intrinsic()
def _has_shape(value: object, shape: tuple[int, ...]) -> bool:
    form = _form_of(value)
    return form is not None and form != _VARIES and form[1] == shape


def observed(info: Mapping[Any, Any]) -> None:
    """While compiling, note an info's entries. Otherwise do nothing."""


def missed(path: tuple[Any, ...]) -> None:
    """While compiling, note that an info may lack this entry."""


@intrinsic(observed, folds=False)
def _observed(info: object) -> None:
    now = trace()
    rewind = now.mark()
    with suppress(Ended):
        now.call(_note_items, info, (), _note_compiled)
    rewind()


@intrinsic(missed, folds=False)
def _missed(path: tuple[Any, ...]) -> None:
    _add(_compiled_notes(), _ABSENT, path, True)


@intrinsic()
def _note_compiled(path: tuple[Any, ...], value: object) -> None:
    control.resolved(lambda *keys: _note(_compiled_notes(), keys, value), *path)


def _compiled_notes() -> Notes:
    schema: Any = trace().findings
    return schema.notes


def copy_of(info: Any) -> Any:
    """Of an info's dicts and arrays, which the env may go on to change."""
    if isinstance(info, dict):
        return {key: copy_of(value) for key, value in info.items()}
    return info.copy() if isinstance(info, np.ndarray) else info
