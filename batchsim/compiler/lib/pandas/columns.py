"""A column of any dtype as an array of numbers, and its *kind*: a string that says what they mean.

Numbers stand for themselves. A date is a count of its unit since 1970, on its zone's clocks. Any
other value is a place in a *vocabulary*, which the kind spells out for the kernel's key.
"""

import functools
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.pandas import vocabularies
from batchsim.compiler.lib.pandas.dates import Timestamp, count_for, ticks_for
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.lib.text import strings
from batchsim.compiler.values import sequences
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.composites import Unusable

NUMBER, DATE, _CODED = "number", "date ", "coded "
IS_PANDAS_3 = int(pd.__version__.partition(".")[0]) >= 3
READ_ONLY = "compiled code cannot change a DataFrame or a Series: copy its values into an array"
_PLAIN = (str, bool, int, float, type(None), np.number, np.bool_)
_MOST_VOCABULARIES = 64
_MOST_WORDS = 1000  # Of more, a lane copies its own. Otherwise Python works out each use for all.
# The latest ones, by their kind. A part of a frame gets that of the whole, as it does in rules.
_vocabularies: OrderedDict[str, dict[Any, int]] = OrderedDict()


def encoded(values: Any) -> tuple[str, np.ndarray]:
    """(kind, numbers) for a real Series or Index."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype != np.float16:
        return NUMBER, np.array(values)
    if dtype.kind == "M" and (local := _on_the_clocks(values)) is not None:
        return f"{DATE}{dtype}", np.array(local.asi8)
    return coded(list(values.array), dtype)


def _on_the_clocks(values: Any) -> Any:
    """The dates without their zone, if that loses nothing and a `Timestamp` can hold each."""
    if not isinstance(values.dtype, np.dtype | pd.DatetimeTZDtype) or values.hasnans:
        return None
    dates, zone = values.array, _unit_and_zone(str(values.dtype))[1]
    if dates.unit == "ns" and (dates.asi8 % 1000).any():
        return None
    local = dates.tz_localize(None)
    with suppress(KeyError, ValueError):  # The zone has no name that pandas can read.
        return local if zone is None or (local.tz_localize(zone, "NaT") == dates).all() else None
    return None


def coded(items: list[Any], dtype: object = None) -> tuple[str, np.ndarray]:
    """Without a dtype, any vocabulary that has these items will do."""
    keys = [x if type(x) is str else (vocabularies.text_of(x),) for x in items]
    for kind, places in _vocabularies.items():
        if (dtype is None or dtype == _vocabulary(kind)[1]) and all(map(places.__contains__, keys)):
            break
    else:
        words = dict(zip(keys, items, strict=True))
        kind = _CODED + vocabularies.text_of((tuple(words.values()), dtype or np.dtype(object)))
        places = _vocabularies[kind] = {key: place for place, key in enumerate(words)}
        if len(_vocabularies) > _MOST_VOCABULARIES:
            _vocabularies.popitem(last=False)
    return kind, np.array([places[key] for key in keys], np.int64)


def _vocabulary(kind: str) -> tuple[tuple[object, ...], Any]:
    """(the values, the column's dtype)"""
    return vocabularies.read(kind.removeprefix(_CODED))


def decoded(kind: str, numbers: np.ndarray) -> Any:
    """The real values, as an Index. That keeps its dtype in a Series or a frame."""
    if kind == NUMBER:
        return pd.Index(numbers, copy=True)
    if kind.startswith(DATE):
        unit, zone = _unit_and_zone(kind)
        return pd.DatetimeIndex(np.array(numbers).view(f"M8[{unit}]")).tz_localize(zone)
    words, dtype = _vocabulary(kind)
    return pd.Index([words[place] for place in numbers], dtype, tupleize_cols=False)


def _unit_and_zone(kind: str) -> tuple[str, str | None]:
    unit, _, zone = kind.partition("[")[2].removesuffix("]").partition(", ")
    return unit, zone or None


@intrinsic()
def cell(kind: str, number: Any, is_numpys: bool = False) -> Any:
    """The value that one of a column's numbers stands for, in pandas or else in its `values`."""
    if kind == NUMBER:
        return number
    if kind.startswith(DATE):
        if is_numpys:
            return Unusable(
                "compiled code can read dates from the values only of a whole constant column"
            )
        return trace().call(_timestamp, number, *_unit_and_zone(kind))
    if not _is_plain(kind):
        return Unusable("compiled code can read only numbers, strings and dates from a DataFrame")
    words = _vocabulary(kind)[0]
    word = sequences.item_at(words, trace().call(int, number))
    is_long = len(words) > _MOST_WORDS and not isinstance(word, str) and strings.is_text(word)
    return strings.built(word) if is_long else word


def _timestamp(ticks: int, unit: str, zone: str | None) -> Timestamp:
    return Timestamp(count_for(int(ticks), unit), unit, zone)


def _ticks(date: Timestamp, unit: str, zone: str | None) -> int:
    date._require_zone(zone)
    ticks, is_exact = ticks_for(date._count, unit)
    insist(is_exact, "compiled code cannot look for a date that is finer than its column's unit")
    return ticks


@functools.lru_cache(_MOST_VOCABULARIES)
def _is_plain(kind: str) -> bool:
    return all(isinstance(word, _PLAIN) for word in _vocabulary(kind)[0])


@intrinsic()
def number_for(kind: str, value: Any) -> Any:
    """What a column of this kind holds for the value. For one that it cannot hold, None."""
    if kind.startswith(DATE):
        if not issubclass(trace().call(type, value), pd.Timestamp):
            raise Unsupported("compiled code can compare a date only with a Timestamp")
        return trace().call(_ticks, value, *_unit_and_zone(kind))
    is_text = issubclass(trace().call(type, value), str)
    if kind == NUMBER:
        return None if is_text else value
    if not is_text or not _is_plain(kind):
        raise Unsupported("compiled code can compare this column only with a string")
    return trace().call(_place_in, _vocabulary(kind)[0], value)


def _place_in(words: tuple[object, ...], word: object) -> int:
    return words.index(word) if word in words else -1


def numbers_of(kind: object, numbers: np.ndarray) -> np.ndarray:
    if kind != NUMBER:
        raise Unsupported("compiled code can do this only with columns of numbers")
    return numbers


@intrinsic()
def read_only(array: Any) -> Any:
    return replace(array, read_only=READ_ONLY) if isinstance(array, Array) else array


@intrinsic(resolves=False)
def each(function: Callable[..., object], *rows: Any) -> Any:
    """`tuple(map(function, *rows))`, which is unrolled however long they are."""
    known = [sequences.known_items(row) for row in rows]
    if None in known:
        raise Unsupported("the number of columns must not depend on the lane")
    return tuple(trace().call(function, *items) for items in zip(*known, strict=True))  # type: ignore[misc]


@intrinsic()
def for_options(function: Callable[..., object], *args: object) -> Any:
    """`function(*args)`, with code of its own for each column that a lane's string may name."""
    return trace().call(function, *args)


@intrinsic()
def insist(condition: object, message: str) -> None:
    """Where pandas would go on and compiled code cannot."""
    trace().insist(condition, ValueError, message)


class CodedValues:
    """The `values` of a column that does not hold numbers, or of a row of several kinds."""

    STANDS_FOR, COMPARES_ITEMS = np.ndarray, True

    def __init__(self, kind: Any, numbers: Any, is_numpys: bool = True) -> None:
        self._kind, self._numbers, self._is_numpys = kind, numbers, is_numpys

    def tolist(self) -> list[object]:
        return list(self)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, key: Any) -> Any:
        is_row = isinstance(self._kind, tuple)
        kind = taken(self._kind, key) if is_row else self._kind
        if isinstance(key, slice) or np.ndim(key):
            return values_of(kind, taken(self._numbers, key))
        return cell(kind, self._numbers[key], self._is_numpys and not is_row)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> Any:
        if isinstance(self._kind, tuple):
            raise Unsupported("compiled code cannot compare a row of several kinds")
        return self._numbers == number_for(self._kind, other)

    def __ne__(self, other: object) -> Any:
        return ~self.__eq__(other)


def values_of(kind: Any, numbers: Any) -> Any:
    """A row of unlike numbers gives an array of their common dtype, where pandas has objects."""
    if isinstance(kind, tuple):
        return np.array(numbers) if are_numbers(kind) else CodedValues(kind, numbers)
    return read_only(numbers) if kind == NUMBER else _coded_values(kind, numbers)


@intrinsic()
def _coded_values(kind: str, numbers: object) -> Any:
    """Constant dates are NumPy's own, which a lane can keep."""
    if not (kind.startswith(DATE) and isinstance(numbers, np.ndarray)):
        return trace().call(CodedValues, kind, numbers)
    (dates := np.array(decoded(kind, numbers).values)).flags.writeable = False
    return dates


def are_numbers(kinds: tuple[str, ...]) -> bool:
    return kinds == (NUMBER,) * len(kinds)


def taken(items: Any, key: Any) -> Any:
    """`items[key]` as for an array, though they may be a tuple."""
    if not isinstance(items, tuple) or isinstance(key, slice) or not np.ndim(key):
        return items[key]
    return each(lambda place: items[place], np.arange(len(items))[key])
