"""The stand-ins for dates and times without a zone.

Each is a count of microseconds: since midnight, or since the start of the day before 1 January 1.
"""

import collections
import datetime
import functools
import re
from collections.abc import Callable
from typing import Any

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding, stand_ins
from batchsim.compiler.lib.python.iterators import integer
from batchsim.compiler.lib.python.standard.durations import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Counted,
    Duration,
)
from batchsim.compiler.lib.registry import conversion_of, intrinsic, overload
from batchsim.compiler.values.refs import Instance

_CYCLE = 146_097  # The days in 400 years.
_BEFORE_FIRST = 305  # Days from 1 March 0 to the day whose ordinal is 0.
_LAST = datetime.date.max.toordinal()
_NO_ZONES = "compiled code has only dates and times without a zone"
# For each of strftime's codes: the number, and its width.
_CODES: dict[str, tuple[Callable[[Any], int], int]] = {
    "Y": (lambda x: x.year, 4),
    "y": (lambda x: x.year % 100, 2),
    "m": (lambda x: x.month, 2),
    "d": (lambda x: x.day, 2),
    "j": (lambda x: x._day_of_year, 3),
    "w": (lambda x: x.toordinal() % 7, 1),
    "H": (lambda x: x._count % DAY // HOUR, 2),
    "I": (lambda x: (x._count // HOUR - 1) % 12 + 1, 2),
    "M": (lambda x: x._count % HOUR // MINUTE, 2),
    "S": (lambda x: x._count % MINUTE // SECOND, 2),
    "f": (lambda x: x._count % SECOND, 6),
}
# For those that give a name: a number below 12, and a moment that has the name of that number.
_NAMED: dict[str, tuple[Callable[[Any], int], Callable[[int], datetime.datetime]]] = {
    **dict.fromkeys("aA", (lambda x: x.weekday(), lambda n: datetime.datetime(2001, 1, n + 1))),
    **dict.fromkeys("bB", (lambda x: x.month - 1, lambda n: datetime.datetime(2001, n + 1, 1))),
    "p": (lambda x: x._count % DAY // (2 * HOUR), lambda n: datetime.datetime(2001, 1, 1, 2 * n)),
}


def calendar(ordinal: int) -> tuple[int, int, int]:
    """(year, month, day). Years are counted from March, so that a leap day is their last."""
    cycle, day = divmod(ordinal + _BEFORE_FIRST, _CYCLE)
    year = (day - day // 1460 + day // 36_524 - day // (_CYCLE - 1)) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5
    return 400 * cycle + year + (month >= 10), (month + 2) % 12 + 1, day + 1


def _ordinal(year: int, month: int, day: int) -> int:
    years, months = divmod(12 * year + month - 3, 12)
    leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + (153 * months + 2) // 5 + day - 1 - _BEFORE_FIRST


def _of_date(year: int, month: int, day: int) -> int:
    year, month, day = integer(year), integer(month), integer(day)
    if not (datetime.MINYEAR <= year <= datetime.MAXYEAR and 1 <= month <= 12):
        raise ValueError("the year or the month is out of range")
    if day < 1 or (ordinal := _ordinal(year, month, day)) >= _ordinal(year, month + 1, 1):
        raise ValueError("day is out of range for month")
    return ordinal * DAY


def _of_time(hour: int, minute: int, second: int, microsecond: int, tzinfo: object) -> int:
    if tzinfo is not None:
        raise Unsupported(_NO_ZONES)
    hour, minute, second = integer(hour), integer(minute), integer(second)
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= microsecond < SECOND):
        raise ValueError("a part of the time is out of range")
    return hour * HOUR + minute * MINUTE + second * SECOND + integer(microsecond)


def _in_range(count: int) -> int:
    if not DAY <= count < (_LAST + 1) * DAY:
        raise OverflowError("date value out of range")
    return count


@intrinsic()
def _pieces(format: str, codes: str) -> Any:
    """Each is a text, or a function that gives a number with its width or its names."""

    def coded(code: str) -> object:
        if code not in codes:
            raise Unsupported(f"strftime compiles here only with the codes {', '.join(codes)}")
        if code in _NAMED:
            number, model = _NAMED[code]
            return number, tuple(model(n).strftime(f"%{code}") for n in range(12))
        return _CODES.get(code, code)

    parts = enumerate(re.split("%(.)", format))
    return tuple(coded(part) if place % 2 else part for place, part in parts if part)


class _Written(Counted):
    _CODES = "HIMSfp%"

    def __init__(self, count: int) -> None:
        self._count = count

    def strftime(self, format: str) -> str:
        text = ""
        for piece in _pieces(format, self._CODES):
            if isinstance(piece, str):
                text += piece
            elif isinstance(piece[1], int):
                text += f"{piece[0](self):0{piece[1]}d}"
            else:
                text += piece[1][piece[0](self)]
        return text


class _Clock(_Written):
    tzinfo = None
    hour = property(lambda self: self._count % DAY // HOUR)
    minute = property(lambda self: self._count % HOUR // MINUTE)
    second = property(lambda self: self._count % MINUTE // SECOND)
    microsecond = property(lambda self: self._count % SECOND)

    def _with_time(
        self, hour: Any = None, minute: Any = None, second: Any = None, microsecond: Any = None
    ) -> int:
        return _of_time(
            self.hour if hour is None else hour,
            self.minute if minute is None else minute,
            self.second if second is None else second,
            self.microsecond if microsecond is None else microsecond,
            None,
        )

    def _time_text(self) -> str:
        return self.strftime("%H:%M:%S.%f") if self.microsecond else self.strftime("%H:%M:%S")


class TimeOfDay(_Clock):
    STANDS_FOR = datetime.time

    def replace(self, *args: int, **keywords: int) -> "TimeOfDay":
        return TimeOfDay(self._with_time(*args, **keywords))

    isoformat = _Clock._time_text


class Day(_Written):
    STANDS_FOR: Any = datetime.date
    _CODES = "".join([*_CODES, *_NAMED, "%"])

    year = property(lambda self: calendar(self.toordinal())[0])
    month = property(lambda self: calendar(self.toordinal())[1])
    day = property(lambda self: calendar(self.toordinal())[2])
    _day_of_year = property(lambda self: self.toordinal() - _ordinal(self.year, 1, 0))

    def toordinal(self) -> int:
        return self._count // DAY

    def weekday(self) -> int:
        return (self.toordinal() + 6) % 7

    def isoweekday(self) -> int:
        return self.weekday() + 1

    def isocalendar(self) -> tuple[int, int, int]:
        thursday = Day((self.toordinal() + 3 - self.weekday()) * DAY)
        week = (thursday._day_of_year + 6) // 7
        return tuple.__new__(_Week, (thursday.year, week, self.isoweekday()))

    def timetuple(self) -> tuple[int, ...]:
        clock = Moment(self._count)
        parts = *calendar(self.toordinal()), clock.hour, clock.minute, clock.second
        return tuple.__new__(_Parts, (*parts, self.weekday(), self._day_of_year, -1))

    def isoformat(self) -> str:
        return self.strftime("%Y-%m-%d")

    def replace(self, year: Any = None, month: Any = None, day: Any = None) -> "Day":
        own = calendar(self.toordinal())
        year, month = own[0] if year is None else year, own[1] if month is None else month
        return Day(_of_date(year, month, own[2] if day is None else day))

    def __add__(self, other: Any) -> Any:
        return self._moved(other, 1) if type(other) is datetime.timedelta else NotImplemented

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if self._is_like(other):
            return Duration(self._count - other._count)
        return self._moved(other, -1) if type(other) is datetime.timedelta else NotImplemented

    def _moved(self, by: Any, sign: int) -> "Day":
        return Day(_in_range(self._count + sign * by.days * DAY))


class Moment(Day, _Clock):
    STANDS_FOR = datetime.datetime

    def date(self) -> Day:
        return Day(self.toordinal() * DAY)

    def time(self) -> TimeOfDay:
        return TimeOfDay(self._count % DAY)

    def isoformat(self, sep: str = "T") -> str:
        return Day.isoformat(self) + sep + self._time_text()

    def replace(
        self, year: Any = None, month: Any = None, day: Any = None, *args: int, **keywords: int
    ) -> "Moment":
        start = Day.replace(self, year, month, day)._count
        return Moment(start + self._with_time(*args, **keywords))

    def _moved(self, by: Any, sign: int) -> "Moment":
        return Moment(_in_range(self._count + sign * by._count))


_Week = collections.namedtuple("_Week", "year week weekday")
_Parts = collections.namedtuple(
    "_Parts", "tm_year tm_mon tm_mday tm_hour tm_min tm_sec tm_wday tm_yday tm_isdst"
)


@overload(datetime.time, folds=False)
def _time(
    hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0, tzinfo: object = None
) -> TimeOfDay:
    return TimeOfDay(_of_time(hour, minute, second, microsecond, tzinfo))


@overload(datetime.datetime, folds=False)
def _moment(year: int, month: int, day: int, *args: Any, **keywords: Any) -> Moment:
    return Moment(_of_date(year, month, day) + _time(*args, **keywords)._count)


overload(datetime.date, folds=False)(lambda year, month, day: Day(_of_date(year, month, day)))
overload(datetime.date.fromordinal, folds=False)(lambda n, /: Day(_in_range(integer(n) * DAY)))
overload(datetime.datetime.combine, folds=False)(
    lambda date, time: Moment(date.toordinal() * DAY + time._count)
)


def _parsed(function: Callable[..., object], *texts: object) -> Instance:
    if not folding.is_plain(texts):
        raise Unsupported("compiled code can read a date only from a string that is a constant")
    conversion: Any = conversion_of(type(real := function(*texts)))
    return Instance.of(conversion.stand_in, conversion.attributes_of(real))


def _attributes_of(real: Any) -> dict[str, int]:
    count = real.toordinal() * DAY if isinstance(real, datetime.date) else 0
    if type(real) is datetime.date:
        return {"_count": count}
    if real.tzinfo is not None or real.fold:
        raise Unsupported(_NO_ZONES)
    return {"_count": count + _of_real_time(real)}


def _of_real_time(real: Any) -> int:
    return real.hour * HOUR + real.minute * MINUTE + real.second * SECOND + real.microsecond


def _remade(stand_in: type, held: dict[str, int]) -> object:
    days, rest = divmod(held["_count"], DAY)
    moment = datetime.datetime.fromordinal(days or 1) + datetime.timedelta(microseconds=rest)
    return moment.date() if stand_in is Day else moment.time() if stand_in is TimeOfDay else moment


for _kind in (Day, Moment, TimeOfDay):
    _real = _kind.STANDS_FOR
    stand_ins.register(_real, _kind, _attributes_of, functools.partial(_remade, _kind))
    for _parse in (getattr(_real, x) for x in ("fromisoformat", "strptime") if hasattr(_real, x)):
        intrinsic(_parse, folds=False)(functools.partial(_parsed, _parse))
