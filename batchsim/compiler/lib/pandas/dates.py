"""The stand-ins for `Timestamp` and `Timedelta`, which hold whole microseconds."""

import datetime
from typing import Any, NoReturn

import pandas as pd

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.python.standard.dates import Moment
from batchsim.compiler.lib.python.standard.durations import DAY, SECOND, Duration

_EPOCH = datetime.date(1970, 1, 1).toordinal() * DAY
_MICROSECONDS = {"s": SECOND, "ms": 1000, "us": 1}
_DAYS = tuple(pd.Timestamp(2001, 1, day).day_name() for day in range(1, 8))


def count_for(ticks: int, unit: str) -> int:
    """A Moment's count, for one of so many units since 1970."""
    return _EPOCH + (ticks // 1000 if unit == "ns" else ticks * _MICROSECONDS[unit])


def ticks_for(count: int, unit: str) -> tuple[int, bool]:
    """The reverse, and whether that is exact."""
    if unit == "ns":
        return (count - _EPOCH) * 1000, True
    ticks, rest = divmod(count - _EPOCH, _MICROSECONDS[unit])
    return ticks, rest == 0


class Timedelta(Duration):
    STANDS_FOR = pd.Timedelta  # type: ignore[assignment]

    def _is_like(self, other: object) -> bool:
        return isinstance(other, datetime.timedelta)


class Timestamp(Moment):
    """It counts the time on its zone's clocks, which is never one that they show twice."""

    STANDS_FOR = pd.Timestamp

    def __init__(self, count: int, unit: str, zone: str | None) -> None:
        self._count, self._unit, self._zone = count, unit, zone

    dayofweek = day_of_week = property(Moment.weekday)
    dayofyear = day_of_year = Moment._day_of_year
    quarter = property(lambda self: (self.month + 2) // 3)
    tzinfo = property(lambda self: self._require_zone(None))  # type: ignore[assignment]

    def _require_zone(self, zone: str | None) -> None:
        if zone != self._zone:
            raise Unsupported("compiled code cannot do this with a date that has a time zone")

    def _require_steady_clocks(self) -> None:
        self._require_zone(None if self._zone is None else "UTC")

    def _is_like(self, other: Any) -> bool:
        if isinstance(other, datetime.datetime):
            self._require_zone(other._zone if isinstance(other, pd.Timestamp) else None)
        return isinstance(other, datetime.datetime)

    def day_name(self) -> str:
        return _DAYS[self.weekday()]

    def normalize(self) -> "Timestamp":
        return Timestamp(self._count // DAY * DAY, self._unit, self._zone)

    def timestamp(self) -> float:
        self._require_steady_clocks()
        return (self._count - _EPOCH) / SECOND

    def isoformat(self, sep: str = "T") -> str:
        self._require_steady_clocks()
        return Moment.isoformat(self, sep) + ("" if self._zone is None else "+00:00")

    def replace(self, *args: object, **keywords: object) -> NoReturn:
        raise Unsupported("compiled code cannot use Timestamp.replace")

    def __add__(self, other: Any) -> Any:
        return self._moved(other, 1) if isinstance(other, datetime.timedelta) else NotImplemented

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if not self._is_like(other):
            return self._moved(other, -1)
        self._require_steady_clocks()
        return Timedelta(self._count - other._count)

    def _moved(self, by: Any, sign: int) -> "Timestamp":
        self._require_steady_clocks()
        unit = "ns" if self._unit == "ns" else "us"
        return Timestamp(self._count + sign * by._count, unit, self._zone)
