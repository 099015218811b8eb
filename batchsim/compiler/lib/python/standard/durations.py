"""The stand-in for `datetime.timedelta`."""

import datetime
import math
from typing import Any

import numpy as np

from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.python.standard import exact
from batchsim.compiler.lib.registry import overload

SECOND = 10**6
"""Times are counted in microseconds."""
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
_UNITS = (1, 1000, SECOND, MINUTE, HOUR, DAY, 7 * DAY)
_LARGEST_EXACT = 2**52


class Counted:
    """Objects of one class are ordered by their `_count`."""

    STANDS_FOR: Any
    _count: int

    def _is_like(self, other: object) -> bool:
        return type(other) is type(self)

    def __eq__(self, other: Any) -> Any:
        return self._count == other._count if self._is_like(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return self._count < other._count if self._is_like(other) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return self._count <= other._count if self._is_like(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return self._count > other._count if self._is_like(other) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return self._count >= other._count if self._is_like(other) else NotImplemented


def _nearest(whole: float, lost: float) -> int:
    """The integer nearest to the sum of a pair, or the even one of two."""
    if abs(whole) >= _LARGEST_EXACT:
        raise OverflowError("compiled code scales a timedelta by a float only up to 142 years")
    rounded = round(whole)
    is_other = abs(whole - rounded) == 0.5 and lost * (whole - rounded) > 0
    return rounded + (1 if lost > 0 else -1) if is_other else rounded


class Duration(Counted):
    STANDS_FOR = datetime.timedelta

    def __init__(self, count: int) -> None:
        self._count = count

    days = property(lambda self: self._count // DAY)
    seconds = property(lambda self: self._count % DAY // SECOND)
    microseconds = property(lambda self: self._count % SECOND)

    def total_seconds(self) -> float:
        return self._count / SECOND

    def __bool__(self) -> bool:
        return self._count != 0

    def __neg__(self) -> "Duration":
        return Duration(-self._count)

    def __pos__(self) -> "Duration":
        return Duration(self._count)

    def __abs__(self) -> "Duration":
        return Duration(abs(self._count))

    def __add__(self, other: Any) -> Any:
        return Duration(self._count + other._count) if self._is_like(other) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return Duration(self._count - other._count) if self._is_like(other) else NotImplemented

    def __mod__(self, other: Any) -> Any:
        return Duration(self._count % other._count) if self._is_like(other) else NotImplemented

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, np.integer | np.float32):  # NumPy makes it one of Python's numbers.
            return self * other.item()
        if isinstance(other, float):
            return Duration(_nearest(*exact.product_of(float(self._count), float(other))))
        return Duration(self._count * other) if isinstance(other, int) else NotImplemented

    __rmul__ = __mul__

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, int | np.integer):
            return Duration(self._count // int(other))
        return self._count // other._count if self._is_like(other) else NotImplemented

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, int | float | np.integer | np.float32):
            return Duration(_nearest(*exact.divided((float(self._count), 0.0), float(other))))
        return self._count / other._count if self._is_like(other) else NotImplemented


@overload(datetime.timedelta, folds=False)
def _duration(
    days: float = 0,
    seconds: float = 0,
    microseconds: float = 0,
    milliseconds: float = 0,
    minutes: float = 0,
    hours: float = 0,
    weeks: float = 0,
) -> Duration:
    """Fractions of a microsecond are added up in CPython's order, and rounded to an even total."""
    amounts = (microseconds, milliseconds, seconds, minutes, hours, days, weeks)
    count, rest = 0, 0.0
    for amount, unit in zip(amounts, _UNITS, strict=True):
        if isinstance(amount, int):
            count += amount * unit
        elif isinstance(amount, float):
            fraction = (float(amount) - (whole := int(amount))) * unit
            count += whole * unit + int(fraction)
            rest += fraction - int(fraction)
        else:
            raise TypeError("a timedelta takes only Python's own int and float")
    if rest:
        is_tie = abs(rest - math.trunc(rest)) == 0.5
        count += round(rest + count % 2) - count % 2 if is_tie else round(rest)
    return Duration(count)


stand_ins.register(
    datetime.timedelta,
    Duration,
    lambda real: {"_count": real // datetime.timedelta.resolution},
    lambda held: datetime.timedelta(microseconds=held["_count"]),
)
