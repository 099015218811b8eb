"""Python's and NumPy's number types, their methods, and rounding."""

import functools
import math
import operator
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.lib.numpy.construction import array, as_array, is_array
from batchsim.compiler.lib.python import long_integers
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.lib.text import numerals
from batchsim.compiler.lib.text.strings import is_text
from batchsim.compiler.precise import PRECISE, is_pythons
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import apply, negate
from batchsim.compiler.values.base import misuse, type_of
from batchsim.compiler.values.choices import Choice, as_choice
from batchsim.compiler.values.numbers import (
    FLOAT,
    INT,
    NUMBERS,
    UINT,
    Long,
    Mixed,
    Num,
    Size,
    as_index,
    by_kind,
    convert,
    dtype_of,
    is_integral,
    is_weak,
    pick,
    precise,
    require_fits,
    weak,
    whole_part,
)

_SPLITTER = 2.0**27 + 1


def number(value: Any) -> Any:
    """The number that `value` is, or that an array of no axes holds. Raises for anything else."""
    if is_array(value):
        if value.ndim:
            message = "only 0-dimensional arrays can be converted to Python scalars: index it"
            raise TypeError(message)
        return as_array(value).get()
    if not isinstance(value, NUMBERS):
        raise misuse(f"a number is needed here, not {type_of(value).__name__}", value)
    return value


def to_int(value: object, rounding: np.ufunc = np.trunc) -> Size:
    """`int(rounding(value))`."""
    if not isinstance(x := number(value), Num):
        return int(rounding(x) if dtype_of(x).kind == "f" else x)
    if isinstance(x, Long):
        return x
    if x.dtype.kind != "f":
        return _item(x) if x.dtype == UINT and trace().follows_python else weak(convert(x, INT))
    rounded = convert(x, x.dtype) if rounding is np.trunc else apply(rounding, x)
    if not isinstance(x, Mixed):
        return _truncated(rounded)
    is_whole = by_kind(is_integral, x)
    return pick(is_whole, whole_part(x), _truncated(pick(is_whole, 0.0, rounded)))


def _truncated(x: Num) -> Num:
    """`int(x)`, for a float."""
    now, result = trace(), weak(convert(x, INT))
    if not now.is_checked:
        return result
    with now.uncounted():
        now.guard(negate(apply(np.isnan, x)), ValueError, "cannot convert float NaN to integer")
        is_finite = negate(apply(np.isinf, x))
        now.guard(is_finite, OverflowError, "cannot convert float infinity to integer")
        fits = (x >= -(2.0**63)) & (x < 2.0**63)
        return Num(
            now.guarded(result.node, fits, OverflowError, long_integers.TOO_LARGE), INT, True
        )


@intrinsic(int)
def _int(value: object, /, base: object = None) -> Size:
    if is_text(value):
        return trace().call(numerals.parsed, value, 10 if base is None else as_index(base))
    if base is not None:
        raise TypeError("int() can't convert non-string with explicit base")
    return to_int(value)


@intrinsic(float)
def _float(value: object) -> object:
    return numerals.as_float(value) if is_text(value) else weak(convert(number(value), FLOAT))


@intrinsic(operator.index)
def _index(value: object) -> Size:
    return to_int(x) if dtype_of(x := number(value)) == UINT else as_index(x)


def _construct(dtype: np.dtype, value: Any = 0) -> object:
    """A call of one of NumPy's number types, such as `np.int32(value)`."""
    if sequences.is_sequence(value):
        result = array(value, dtype, copy=not is_array(value) or None)
        return result if result.ndim else result.get()
    if not isinstance(value := number(value), Num):
        return dtype.type(value)
    if dtype.kind in "iu" and is_weak(value) and (dtype != UINT or trace().follows_python):
        require_fits(value, dtype)
    return convert(value, dtype)


for _code in "?bhilqBHILQfd":
    intrinsic(np.dtype(_code).type)(functools.partial(_construct, np.dtype(_code)))
for _dtype, _kind in PRECISE.items():
    intrinsic(_kind)(lambda value, dtype=_dtype: precise(convert(number(value), dtype)))


@intrinsic(round)
def _round(number: object, ndigits: object = None) -> object:
    if ndigits is None:
        return to_int(number, np.rint)
    if isinstance(options := as_choice(number), Choice):
        return control.resolved(_round, options, ndigits)
    if not isinstance(number, NUMBERS) or not is_pythons(type_of(number)):
        return trace().call(np.round, number, ndigits)
    if dtype_of(number).kind != "f":
        return trace().call(_round_integer, to_int(number), as_index(ndigits))
    rounded = trace().call(_round_float, weak(number), as_index(ndigits))
    return rounded if is_weak(number) else precise(convert(rounded, dtype_of(number)))


def _round_integer(value: int, digits: int) -> int:
    """The interpreter runs this."""
    if digits >= 0 or (digits < -18 and (digits < -19 or abs(value) <= 5 * 10**18)):
        return value if digits >= 0 else 0
    unit = 10 ** abs(digits)
    count, rest = divmod(value, unit)
    return (count + (rest + count % 2 > unit // 2)) * unit


def _round_float(value: float, digits: int) -> float:
    """The interpreter runs this."""
    if digits > 323:
        return value
    if digits > 290:  # The power of ten would be too large for `_round_decimal`.
        return _round_decimal(value * 1e40, digits - 40) / 1e40 if abs(value) < 1e-270 else value
    if digits >= 0:
        return _round_decimal(value, digits)
    if not math.isfinite(value):
        return value
    rounded = 0.0 if digits < -308 else value - math.remainder(value, 10.0**-digits)
    if math.isinf(rounded):
        raise OverflowError("rounded value too large to represent")
    return math.copysign(rounded, value)


def _round_decimal(value: float, digits: int) -> float:
    """`round(value, digits)`, for digits after the point.

    Python rounds the exact value. So where `value * 10**digits` looks like a tie, the rounding
    error of that product decides.
    """
    scale = 10.0**digits
    scaled = value * scale
    if not abs(scaled) < 2.0**52:
        return value
    # Dekker's product: split each factor into halves whose products are exact.
    a, b = [x * _SPLITTER - (x * _SPLITTER - x) for x in (value, scale)]
    a_rest, b_rest = value - a, scale - b
    error = a * b - scaled + a * b_rest + a_rest * b + a_rest * b_rest
    is_tie = abs(scaled - np.rint(scaled)) == 0.5
    whole = scaled + math.copysign(0.5, error) if is_tie and error else np.rint(scaled)
    return math.copysign(float(whole) / scale, value)


overload(divmod)(lambda a, b: (a // b, a % b))


class NumberMethods:
    """Overloads of the methods of numbers. `self` is a number, never one of this class."""

    def item(self: object) -> object:
        return _item(self)

    def is_integer(self: Any) -> bool:
        return bool(self % 1 == 0)

    def bit_count(self: Any) -> int:
        return int(np.bitwise_count(self))

    def bit_length(self: Any) -> int:
        return sum(abs(self) >> shift != 0 for shift in range(64))

    def copy(self: object) -> object:
        return self

    tolist, conjugate = item, copy


@intrinsic()
def _item(value: object) -> Any:
    if isinstance(value, Num) and value.dtype == UINT and trace().is_checked:
        return long_integers.from_unsigned(value)
    return weak(value)
