"""Argument checks. A bad type is a TypeError, a bad value a ValueError; both name the argument."""

import difflib
import math
import numbers
import sys
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np


def suggestion(name: object, known: Iterable[str]) -> str:
    """The sentence that follows a misspelt name: the nearest known one, or else all of them."""
    by_lower = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.55)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There are none."


def known_names(kind: str, names: Iterable[object], known: Collection[str]) -> None:
    """Refuse the first of `names` that is not in `known`."""
    for name in names:
        if name not in known:
            raise ValueError(f"unknown {kind} {name!r}. {suggestion(name, known)}")


def choice(name: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be one of {', '.join(known)}, not {type(value).__name__}")
    known_names(name, [value], known)
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def unmasked(name: str, value: object) -> None:
    """Refuse a masked array with gaps, also within lists: NumPy would read what they hide."""
    masks = sys.modules.get("numpy.ma")  # Nothing can be masked until this is imported.
    if masks and isinstance(value, masks.MaskedArray) and masks.is_masked(value):
        raise ValueError(f"{name} must have no masked entries: give them values with .filled(...)")
    if masks and isinstance(value, list | tuple):
        kinds = set(map(type, value))
        if any(issubclass(kind, list | tuple | masks.MaskedArray) for kind in kinds):
            for item in value:
                unmasked(name, item)


def as_array(name: str, value: Any) -> np.ndarray:
    """`np.asarray`, but never of other numbers than were given."""
    unmasked(name, value)
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"the values for {name} are ragged") from None
    if array.dtype.kind == "f" and isinstance(value, list | tuple) and (array >= 2**63).any():
        items = np.asarray(value, object)  # NumPy rounds integers that are not all of one type.
        if all(isinstance(item, numbers.Integral) and int(item) >= 0 for item in items.flat):
            return items.astype(np.uint64)
    return array


def integer(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    """An integer from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = int(value)
    if number < low:
        raise ValueError(f"{name} must be at least {low:,}, not {number:,}")
    if high is not None and number > high:
        raise ValueError(f"{name} must be at most {high:,}, not {number:,}")
    return number


def real(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    if number < low:
        raise ValueError(f"{name} must be at least {low:g}, not {number:g}")
    if number > high:
        raise ValueError(f"{name} must be at most {high:g}, not {number:g}")
    return number


def kept_by_cast(cast: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Where `cast`, which is `given` as integers or booleans, has the same value."""
    same = cast == given
    if cast.dtype.kind in "iu" and given.dtype.kind == "f":
        # Arm casts 2.0**63 to the largest int64, which as a float is 2.0**63 again.
        same = same & (given < np.float64(np.iinfo(cast.dtype).max + 1))
    return np.asarray(same)
