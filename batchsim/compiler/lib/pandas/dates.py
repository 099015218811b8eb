"""Stand-ins for one date."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.registry import intrinsic

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY, _CYCLE = 86_400, 146_097  # In seconds; and the days in 400 years.
# For each of strftime's codes: the attribute, and its width.
_CODES = {"Y": ("year", 4), "m": ("month", 2), "d": ("day", 2), "j": ("dayofyear", 3)}
_CODES |= {"H": ("hour", 2), "M": ("minute", 2), "S": ("second", 2), "y": ("_short_year", 2)}


def _calendar(days: int) -> tuple[int, int, int]:
    """(year, month, day). Years are counted from March, so that a leap day is their last."""
    cycle, day = divmod(days + 719_468, _CYCLE)
    year = (day - day // 1460 + day // 36_524 - day // (_CYCLE - 1)) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return (
        400 * cycle + year + (month >= 10),
        (month + 2) % 12 + 1,
        day - (153 * month + 2) // 5 + 1,
    )


@intrinsic()
def _parsed(format: str) -> Any:
    """Each piece is a text, or a pair from _CODES."""
    pieces = re.split("%(.)", format)
    if any(code not in _CODES for code in pieces[1::2]):
        raise Unsupported(f"strftime compiles only with the codes {', '.join(_CODES)}")
    return tuple(_CODES[piece] if n % 2 else piece for n, piece in enumerate(pieces) if piece)


class _Moment:
    """A count of `unit`s since 1970."""

    def __init__(self, count: int, unit: str, zone: str | None) -> None:
        self._count, self._unit, self._zone = int(count), unit, zone

    def _counted_in(self, unit: str, zone: str | None) -> int:
        if (zone is None) != (self._zone is None):
            raise Unsupported("rules cannot compare a date that has a zone with one that has none")
        ours, theirs = _PER_SECOND[self._unit], _PER_SECOND[unit]
        if ours > theirs and self._count % (ours // theirs):
            raise ValueError("rules cannot compare a column of dates with a date of a finer unit")
        return self._count * (theirs // ours) if theirs >= ours else self._count // (ours // theirs)

    def _pair(self, other: Any) -> tuple[int, int]:
        if type(other) is not type(self):
            raise Unsupported("rules can compare a date only with another of its class")
        finer = self if _PER_SECOND[self._unit] > _PER_SECOND[other._unit] else other
        return self._counted_in(finer._unit, other._zone), other._counted_in(
            finer._unit, self._zone
        )

    def __eq__(self, other: Any) -> bool:
        return other is not None and self._order(other) == 0

    def __lt__(self, other: object) -> bool:
        return self._order(other) < 0

    def __le__(self, other: object) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: object) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: object) -> bool:
        return self._order(other) >= 0

    def _order(self, other: object) -> int:
        ours, theirs = self._pair(other)
        return int(ours > theirs) - int(ours < theirs)


class Datetime64(_Moment):
    STANDS_FOR = np.datetime64


class _Date(_Moment):
    STANDS_FOR: type = datetime.date

    @property
    def _seconds(self) -> int:
        if self._zone is not None and self._zone != "UTC":
            raise Unsupported("rules cannot read the parts of a date whose zone is not UTC")
        return self._count // _PER_SECOND[self._unit]

    year = property(lambda self: _calendar(self._seconds // _DAY)[0])
    month = property(lambda self: _calendar(self._seconds // _DAY)[1])
    day = property(lambda self: _calendar(self._seconds // _DAY)[2])
    hour = property(lambda self: self._seconds // 3600 % 24)
    minute = property(lambda self: self._seconds // 60 % 60)
    second = property(lambda self: self._seconds % 60)
    _short_year = property(lambda self: self.year % 100)

    @property
    def dayofyear(self) -> int:
        year, month, day = _calendar(self._seconds // _DAY)
        is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
        return (367 * month - 362) // 12 + day - (2 - is_leap) * (month > 2)

    def weekday(self) -> int:
        return (self._seconds // _DAY + 3) % 7

    def isoweekday(self) -> int:
        return self.weekday() + 1

    def strftime(self, format: str) -> str:
        text = ""
        for piece in _parsed(format):
            text += piece if isinstance(piece, str) else f"{getattr(self, piece[0]):0{piece[1]}d}"
        return text

    def isoformat(self) -> str:
        return self.strftime("%Y-%m-%d")


class Timestamp(_Date):
    STANDS_FOR = pd.Timestamp

    dayofweek = day_of_week = property(_Date.weekday)
    day_of_year = _Date.dayofyear
    quarter = property(lambda self: (self.month + 2) // 3)
    value = property(lambda self: self._counted_in("ns", self._zone))

    def date(self) -> _Date:
        return _Date(self._seconds // _DAY * _DAY, "s", None)

    def timestamp(self) -> float:
        return round(self._count / _PER_SECOND[self._unit], 6)

    def isoformat(self) -> str:
        text = self.strftime("%Y-%m-%dT%H:%M:%S")
        if fraction := self.value % 10**9:
            text += f".{fraction:09d}" if fraction % 1000 else f".{fraction // 1000:06d}"
        return text if self._zone is None else text + "+00:00"
