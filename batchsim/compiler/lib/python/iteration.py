"""Overloads of the functions that go through an iterable, and give one result."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from batchsim.compiler.frontend import versions
from batchsim.compiler.lib.numpy.sorting import order_of
from batchsim.compiler.lib.python.containers.lists import compared
from batchsim.compiler.lib.python.containers.sets import in_any_order, in_order_for_floats
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values.base import type_of
from batchsim.compiler.values.numbers import Mixed, by_kind

_T = TypeVar("_T")
_NO_DEFAULT = ...
_MAY_LACK_ORDER = (float, np.floating, set, frozenset)
_UNORDERED = "NaN has no place in a sorted list, nor have sets of which neither holds the other"


@overload(sum)
def _sum(iterable: Iterable[Any], /, start: Any = 0) -> object:
    """Rounds exactly as CPython's `sum` does.

    That has a fast loop for a total that is an int, then one for a float, and in newer versions one
    for a complex number. It leaves each for good at the first item that does not suit it, such as
    one of NumPy's numbers. The last two keep what rounding loses, and add that as they end.
    """
    total, lost, lost_imag = start, 0.0, 0.0
    has_more = versions.SUM_COMPENSATES_MORE
    is_fast = versions.SUM_COMPENSATES_FLOATS and _is_exactly(start, int, float, complex)
    for item in in_order_for_floats(iterable):
        if is_fast and _is_exactly(total, float) and _is_exactly(item, float):
            total, lost = _compensated(total, lost, item)
        elif is_fast and _is_exactly(total, float) and isinstance(item, int):
            if has_more:
                total, lost = _compensated(total, lost, float(item))
            else:
                total += item
        elif has_more and is_fast and _is_exactly(total, complex) and _suits_complex(item):
            real, lost = _compensated(total.real, lost, float(item.real))
            imag = total.imag
            if _is_exactly(item, complex):
                imag, lost_imag = _compensated(imag, lost_imag, item.imag)
            total = complex(real, imag)
        elif not versions.SUM_COMPENSATES_FLOATS:
            total = total + item
        else:
            was_int = is_fast and _is_exactly(total, int)
            was_real = has_more and is_fast and _is_exactly(total, int, float)
            total, lost, lost_imag = _corrected(total, lost, lost_imag) + item, 0.0, 0.0
            is_fast = was_int and (_is_exactly(item, int, bool) or _is_exactly(total, float))
            is_fast = is_fast or (was_real and _is_exactly(total, complex))
    return _corrected(total, lost, lost_imag) if versions.SUM_COMPENSATES_FLOATS else total


def _suits_complex(item: object) -> bool:
    return _is_exactly(item, complex) or isinstance(item, int | float)


@intrinsic()
def _is_exactly(value: object, *kinds: type) -> bool:
    """`type(value) in kinds`, as one test, so that a branch on it knows the type of `value`."""
    if isinstance(value, Mixed):
        return by_kind(kinds.__contains__, value)
    return type_of(value) in kinds


def _compensated(total: float, lost: float, item: float) -> tuple[float, float]:
    """One step of Neumaier's summation."""
    after = total + item
    larger, smaller = (total, item) if abs(total) >= abs(item) else (item, total)
    return after, lost + ((larger - after) + smaller)


def _corrected(total: Any, lost: float, lost_imag: float = 0.0) -> Any:
    if versions.SUM_COMPENSATES_MORE and _is_exactly(total, complex):
        return complex(_corrected(total.real, lost), _corrected(total.imag, lost_imag))
    # Adding 0 would lose the sign of -0.0, and after an overflow `lost` means nothing.
    return total + lost if _is_exactly(total, float) and lost and math.isfinite(lost) else total


@overload(any)
def _any(iterable: Iterable[object]) -> bool:
    for item in in_any_order(iterable):  # noqa: SIM110
        if item:
            return True
    return False


@overload(all)
def _all(iterable: Iterable[object]) -> bool:
    for item in in_any_order(iterable):  # noqa: SIM110
        if not item:
            return False
    return True


def _extreme(is_max: bool, args: Any, key: Callable[..., Any] | None, default: object) -> object:
    """`max` or `min`. The first of several equal items wins, as in Python."""
    if not args or (len(args) > 1 and default is not _NO_DEFAULT):
        raise TypeError("min() and max() take an iterable, or several items and no default")
    items = args if len(args) > 1 else in_any_order(args[0]) if key is None else args[0]
    if isinstance(items, tuple | np.ndarray) or (key is None and isinstance(items, list)):
        # The same as below, but with no first round to tell apart, which makes simpler code.
        if len(items):
            best = items[0]
            score = best if key is None else key(best)
            for item in items[1:]:
                other = item if key is None else key(item)
                if other > score if is_max else other < score:
                    best, score = item, other
            return best
    else:
        leader = None  # (item, key), or only the item if that is its own key.
        for item in items:
            rival = (item,) if key is None else (item, key(item))
            if leader is None or (rival[-1] > leader[-1] if is_max else rival[-1] < leader[-1]):
                leader = rival
        if leader is not None:
            return leader[0]
    if default is _NO_DEFAULT:
        raise ValueError(f"{'max' if is_max else 'min'}() iterable argument is empty")
    return default


@overload(min)
def _min(
    *args: Any, key: Callable[..., object] | None = None, default: object = _NO_DEFAULT
) -> object:
    if len(args) == 2 and key is None and default is _NO_DEFAULT:
        return args[1] if args[1] < args[0] else args[0]
    return _extreme(False, args, key, default)


@overload(max)
def _max(
    *args: Any, key: Callable[..., object] | None = None, default: object = _NO_DEFAULT
) -> object:
    if len(args) == 2 and key is None and default is _NO_DEFAULT:
        return args[1] if args[1] > args[0] else args[0]
    return _extreme(True, args, key, default)


@overload(sorted)
def _sorted(
    iterable: Iterable[Any], /, *, key: Callable[..., Any] | None = None, reverse: bool = False
) -> list[object]:
    items = list(in_any_order(iterable) if key is None else iterable)
    keys = items if key is None else [key(item) for item in items]
    # Where keys have no order, Python's result depends on the very steps that its sort takes.
    for each in keys:
        if isinstance(each, float | np.floating) and each != each and len(keys) > 1:
            raise ValueError(_UNORDERED)

    def precedes(i: int, j: int) -> Any:
        a, b = (keys[j], keys[i]) if reverse else (keys[i], keys[j])
        return _is_less(a, b) if isinstance(a, tuple | list | set | frozenset) else a < b

    return [items[index] for index in order_of(len(items), precedes)]


def _is_less(a: Any, b: Any) -> Any:
    """`a < b`, which raises if what decides it has no order."""
    if _compares_by_item(a, b):
        return compared(a, b, _is_less)
    if (isinstance(a, _MAY_LACK_ORDER) or isinstance(b, _MAY_LACK_ORDER)) and not (a <= b or b < a):
        raise ValueError(_UNORDERED)
    return a < b


@intrinsic()
def _compares_by_item(a: object, b: object) -> bool:
    return {type_of(a).__lt__, type_of(b).__lt__} in ({tuple.__lt__}, {list.__lt__})


@overload(functools.reduce)
def _reduce(
    function: Callable[[_T, _T], _T], iterable: Iterable[_T], /, initial: Any = _NO_DEFAULT
) -> _T:
    total = None if initial is _NO_DEFAULT else (initial,)
    for item in iterable:
        total = (item,) if total is None else (function(total[0], item),)
    if total is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total[0]
