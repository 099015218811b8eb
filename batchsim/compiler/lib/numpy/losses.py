"""Raising where a field would not keep a number that it is assigned, as uint8 would not keep 300.

A float may be rounded to a narrower float, but may not become infinite. Any other number must stay
the same. `check` does this for real numbers and arrays, and `require_kept` for a rule's.
"""

import functools
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import both, either, equal, negate
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import (
    FLOAT,
    UINT,
    Flag,
    Num,
    convert,
    llvm_intrinsic,
    pick,
)

_Message = tuple[object, ...]


def check(value: Any, dtype: np.dtype, name: str) -> None:
    """Raise unless the field `name`, of `dtype`, keeps a real number or the items of an array."""
    given = np.asarray(value)
    if given.dtype.kind == "O" and isinstance(value, int):  # It has over 64 bits.
        with np.errstate(over="ignore"):
            is_kept = dtype.kind == "f" and float(dtype.type(value)) == value
        if not is_kept:
            raise OverflowError(_text(_too_large(name, dtype, value)))
    if given.dtype.kind not in "iuf" or not _may_lose(given.dtype, dtype):
        return
    must_be_whole = given.dtype.kind == "f" and dtype.kind != "f"
    given = given.ravel().astype(FLOAT) if must_be_whole else given.ravel()
    is_whole = given == np.floor(given) if must_be_whole else np.ones(given.shape, bool)
    with np.errstate(over="ignore"):
        if dtype.kind != "f":
            lowest, highest = _limits(given.dtype, dtype)
            is_kept = (given >= lowest) & (given <= highest)
        elif given.dtype.kind == "f":
            is_kept = np.isinf(given.astype(dtype)) == np.isinf(given)
        else:
            size = np.where(given < 0, -given.astype(UINT), given.astype(UINT))
            is_kept = _has_few_bits(size, dtype)
    for place in np.flatnonzero(~(is_whole & is_kept))[:1]:
        if not is_whole[place]:
            raise TypeError(_text(_not_whole(name, dtype, given[place])))
        raise OverflowError(_text(_too_large(name, dtype, given[place])))


def require_kept(value: Any, dtype: np.dtype, name: str, applies: Flag = True) -> None:
    """Emit `check` of a number or an Array, for the lanes in which it `applies`."""
    now = trace()
    is_varying = isinstance(value, Array | Num)
    # A trusted task gives up the tests of ranges, but a single fraction is still an easy mistake.
    is_needed = now.options.checks_bounds or not isinstance(value, Array)
    if applies is False or not is_needed or (is_varying and not _may_lose(value.dtype, dtype)):
        return
    if isinstance(value, Num):
        _require_of_number(value, dtype, name, negate(applies))
    elif isinstance(value, Array) and (known := arrays.known_contents(value)) is not None:
        require_kept(known, dtype, name, applies)
    elif isinstance(value, Array):
        (flat,) = visiting.simplified(value)
        for index in visiting.indices(flat.shape):
            require_kept(flat.get(*index), dtype, name, applies)
    else:
        try:
            check(value, dtype, name)
        except (TypeError, OverflowError) as error:
            if now.options.checks_bounds or isinstance(error, TypeError):
                now.require(negate(applies), type(error), str(error))


def _require_of_number(given: Num, dtype: np.dtype, name: str, is_exempt: Flag) -> None:
    now, number = trace(), convert(given, given.dtype)
    if given.dtype.kind == "f" and dtype.kind != "f":
        number = convert(number, FLOAT)
        is_whole = equal(number, llvm_intrinsic("floor", FLOAT, number))
        now.require(either(is_whole, is_exempt), TypeError, *_not_whole(name, dtype, number))
    if not now.options.checks_bounds:
        return
    if dtype.kind != "f":
        lowest, highest = _limits(number.dtype, dtype)
        is_kept = both(number >= lowest, number <= highest)
    elif given.dtype.kind == "f":
        became_infinite = equal(abs(convert(number, dtype)), dtype.type(np.inf))
        is_kept = either(negate(became_infinite), equal(abs(number), np.inf))
    else:
        size = convert(number, UINT)
        is_kept = _has_few_bits(pick(number < 0, -size, size), dtype)
    now.require(either(is_kept, is_exempt), OverflowError, *_too_large(name, dtype, number))


@functools.cache
def _may_lose(given: np.dtype, dtype: np.dtype) -> bool:
    is_rounded = given.kind in "iu" and given.itemsize == 8 and dtype.kind == "f"
    return is_rounded or not np.can_cast(given, dtype)


def _limits(given: np.dtype, dtype: np.dtype) -> tuple[Any, Any]:
    """The lowest and highest whole numbers of the `given` type that `dtype` holds."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if given.kind == "f":
        return np.float64(low), np.nextafter(high + 1.0, 0)
    own = np.iinfo(given)
    return given.type(max(low, own.min)), given.type(min(high, own.max))


def _has_few_bits(size: Any, dtype: np.dtype) -> Any:
    """Whether a float holds all of an unsigned integer, from its highest to its lowest set bit."""
    digits, lowest_bit = np.uint64(np.finfo(dtype).nmant + 1), size & -size
    return size >> digits <= lowest_bit - np.uint64(1)


def _not_whole(name: str, dtype: np.dtype, number: object) -> _Message:
    if dtype.kind == "b":
        return _too_large(name, dtype, number)
    advice = ": use int(), or declare it with floats"
    return f"{name} holds integers, and cannot take ", number, advice


def _too_large(name: str, dtype: np.dtype, number: object) -> _Message:
    if dtype.kind == "b":
        return f"{name} holds True or False, and cannot take ", number, ": use bool(), or != 0"
    advice = ": convert it first, or declare a type that holds it"
    return f"{name} holds {dtype}, and cannot take ", number, advice


def _text(message: _Message) -> str:
    return "".join(map(str, message))
