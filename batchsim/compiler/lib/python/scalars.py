"""Python's and NumPy's number types, and the `math` module."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.lib.numpy.construction import array, as_array, is_array
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import maths, sequences
from batchsim.compiler.values.arithmetic import apply, both, either, equal, negate
from batchsim.compiler.values.base import misuse, type_of
from batchsim.compiler.values.numbers import (
    FLOAT,
    INT,
    NUMBERS,
    SINGLE,
    Flag,
    Num,
    Number,
    Size,
    as_index,
    convert,
    dtype_of,
    is_weak,
    require_fits,
    weak,
)

_SPLITTER = 2.0**27 + 1
_LARGEST_FACTOR = math.isqrt(2**63 - 1)  # The product of two such integers does not wrap.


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


@intrinsic(int, math.trunc)
def _int(value: object) -> Size:
    if isinstance(value := number(value), Num) and value.dtype.kind == "f":
        require_fits(value, INT)
    return weak(convert(value, INT)) if isinstance(value, Num) else int(value)


intrinsic(float)(lambda value: weak(convert(number(value), FLOAT)))
intrinsic(operator.index)(lambda value: as_index(number(value)))


def _construct(dtype: np.dtype, value: Any = 0) -> object:
    """A call of one of NumPy's number types, such as `np.int32(value)`."""
    if sequences.is_sequence(value):
        return array(value, dtype)
    if not isinstance(value := number(value), Num):
        return dtype.type(value)
    if dtype.kind in "iu" and is_weak(value) and dtype != np.uint64:
        require_fits(value, dtype)
    return convert(value, dtype)


for _code in "?bhilqBHILQfd":
    intrinsic(np.dtype(_code).type)(functools.partial(_construct, np.dtype(_code)))


@intrinsic(round)
def _round(value: object, ndigits: object = None) -> object:
    if ndigits is None:
        return _round_to_int(np.rint, value)
    if not is_weak(value) or dtype_of(value).kind != "f":
        rounded = trace().call(np.round, value, ndigits)
        return weak(rounded) if is_weak(value) else rounded
    return trace().call(_round_decimal, value, ndigits)


def _round_decimal(value: float, digits: int) -> float:
    """`round(value, digits)` for a Python float. The interpreter runs this.

    Python rounds the exact value. So where `value * 10**digits` looks like a tie, the rounding
    error of that product decides.
    """
    if digits < 0:
        return float(np.round(value, digits))
    scale = float(10**digits)
    scaled = value * scale
    if not abs(scaled) < 2.0**52:
        return value
    # Dekker's product: split each factor into halves whose products are exact.
    a, b = [x * _SPLITTER - (x * _SPLITTER - x) for x in (value, scale)]
    a_rest, b_rest = value - a, scale - b
    error = a * b - scaled + a * b_rest + a_rest * b + a_rest * b_rest
    is_tie = abs(scaled - np.rint(scaled)) == 0.5
    whole = scaled + math.copysign(0.5, error) if is_tie and error else np.rint(scaled)
    return float(whole) / scale


def _math_function(name: str, is_allowed: Callable[..., Flag] | None, *args: object) -> Number:
    """A function of `math`, by NumPy's name or else the C library's.

    Unlike NumPy's, it raises where it overflows, and where `is_allowed` of its arguments is false.
    """
    now, given = trace(), [number(arg) for arg in args]
    is_single = (
        now.options.narrows_floats
        and SINGLE in map(dtype_of, given)
        and all(is_weak(x) or x.dtype == SINGLE for x in given)
    )
    xs = [convert(x, SINGLE if is_single else FLOAT) for x in given]
    if hasattr(np, name):
        result = apply(getattr(np, name), *xs)
    else:
        result = maths.evaluate(name, xs[0].dtype, *xs)
    if now.is_checked:
        if is_allowed:
            now.require(is_allowed(*xs), ValueError, "math domain error")
        if name in ("exp", "exp2", "expm1", "sinh", "cosh"):
            is_in_range = either(negate(apply(np.isinf, result)), apply(np.isinf, xs[0]))
            now.require(is_in_range, OverflowError, "math range error")
    return result if is_single and dtype_of(result) == SINGLE else weak(result)


# Each test lets NaN through, as Python does.
_DOMAINS: dict[str, Callable[..., Flag]] = {
    "sqrt": lambda x: negate(x < 0),
    **dict.fromkeys(["log", "log2", "log10"], lambda x: negate(x <= 0)),
    "log1p": lambda x: negate(x <= -1),
    **dict.fromkeys(["asin", "acos"], lambda x: negate(abs(x) > 1)),
    "acosh": lambda x: negate(x < 1),
    "atanh": lambda x: negate(abs(x) >= 1),
    "fmod": lambda x, y: negate(equal(y, 0)),
    "pow": lambda x, y: negate(
        either(both(x < 0, apply(np.floor, y) < y), both(equal(x, 0), y < 0))
    ),
}
_WITHOUT_DOMAIN = (
    *("sin", "cos", "tan", "atan", "atan2", "sinh", "cosh", "tanh", "asinh"),
    *("exp", "exp2", "expm1", "cbrt", "erf", "erfc", "lgamma", "gamma"),
    *("fabs", "copysign", "nextafter", "radians", "degrees", "isnan", "isinf", "isfinite"),
)
for _name in (*_DOMAINS, *_WITHOUT_DOMAIN):
    _ufunc = {"pow": "power", "gamma": "tgamma"}.get(_name, _name)
    intrinsic(getattr(math, _name))(functools.partial(_math_function, _ufunc, _DOMAINS.get(_name)))


def _round_to_int(rounding: np.ufunc, x: object) -> Size:
    return _int(apply(rounding, x) if dtype_of(x := number(x)).kind == "f" else x)


intrinsic(math.floor)(functools.partial(_round_to_int, np.floor))
intrinsic(math.ceil)(functools.partial(_round_to_int, np.ceil))


@intrinsic(math.log)
def _log(x: object, base: object = None) -> Number:
    result = _math_function("log", _DOMAINS["log"], x)
    return result if base is None else result / _log(base)


@overload(math.hypot)
def _hypot(*coordinates: float) -> float:
    if len(coordinates) == 2:
        return float(np.hypot(float(coordinates[0]), float(coordinates[1])))
    return math.sqrt(sum([float(x) * float(x) for x in coordinates]))


@overload(math.isclose)
def _isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    gap = abs(float(a) - float(b))
    return bool(a == b or (gap < math.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))


@overload(math.prod)
def _prod(iterable: Iterable[float], *, start: float = 1) -> float:
    for item in iterable:
        start = start * item
    return start


@overload(math.gcd)
def _gcd(a: int, b: int) -> int:
    a, b = abs(operator.index(a)), abs(operator.index(b))
    while b:
        a, b = b, a % b
    return a


@overload(math.perm)
def _perm(n: int, k: int | None = None) -> int:
    if n < 0 or (k is not None and k < 0):
        raise ValueError("the arguments must not be negative")
    factors = range(n - (n if k is None else k) + 1, n + 1)
    return 0 if k is not None and k > n else math.prod(factors)


@overload(math.comb)
def _comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    result = int(k <= n)
    for step in range(min(k, n - k)):
        shared = math.gcd(result, step + 1)  # Dividing first keeps the product from wrapping.
        result = (result // shared) * ((n - step) // ((step + 1) // shared))
    return result


@overload(math.isqrt)
def _isqrt(n: int) -> int:
    root = int(math.sqrt(operator.index(n)))
    return root - int(root * root > n)


@overload(pow)
def _pow(base: Any, exp: Any, mod: int | None = None) -> object:
    if mod is None:
        return base**exp
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = abs(operator.index(mod))
    result, base = 1, operator.index(base) % size
    if exp < 0:
        base, exp = _inverse_modulo(base, size), -exp
    while exp:
        if exp & 1:
            result = _product_modulo(result, base, size)
        base, exp = _product_modulo(base, base, size), exp >> 1
    return result % mod


def _product_modulo(a: int, b: int, mod: int) -> int:
    """`a * b % mod` without wrapping, for factors from 0 to `mod`. The interpreter runs this."""
    if mod <= _LARGEST_FACTOR:
        return a * b % mod
    result = 0
    while b:  # Long multiplication in binary. Taking `mod` away first keeps each sum small.
        if b & 1:
            result = (result - mod + a) % mod
        a, b = (a - mod + a) % mod, b >> 1
    return result


def _inverse_modulo(a: int, mod: int) -> int:
    """`pow(a, -1, mod)`, by the extended Euclidean algorithm. The interpreter runs this."""
    b, inverse, following = mod, 1, 0
    while b:
        a, b, inverse, following = b, a % b, following, inverse - a // b * following
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return inverse % mod


@overload(math.fsum)
def _fsum(seq: Iterable[float]) -> float:
    """The exact sum, rounded once. This is Shewchuk's algorithm, as CPython has it."""
    parts: list[float] = []  # Their sum is exact. They grow in size, and share no binary digit.
    not_finite = infinite = 0.0
    for item in seq:
        x = float(item)
        if math.isfinite(x):
            _add_exactly(parts, x)
        else:
            not_finite += x
            infinite += x if math.isinf(x) else 0.0
            parts.clear()
    if math.isnan(infinite):
        raise ValueError("-inf + inf in fsum")
    return _rounded_sum(parts) if not_finite == 0 else not_finite


def _add_exactly(parts: list[float], x: float) -> None:
    """Add `x` to each of `parts` in turn, and keep the rounding errors as the new parts."""
    kept = 0
    for place in range(len(parts)):
        large, small = (parts[place], x) if abs(x) < abs(parts[place]) else (x, parts[place])
        x = large + small
        if error := small - (x - large):
            parts[kept] = error
            kept += 1
    if not math.isfinite(x):
        raise OverflowError("intermediate overflow in fsum")
    while len(parts) > kept:
        parts.pop()
    if x:
        parts.append(x)


def _rounded_sum(parts: list[float]) -> float:
    """The float nearest to the sum of what `_add_exactly` has left."""
    total = error = 0.0
    while parts and not error:
        before, part = total, parts.pop()
        total = before + part
        error = part - (total - before)
    # If that rounding was a tie, a smaller part on the side of its error breaks it.
    if parts and (error < 0) == (parts[-1] < 0) and (total + 2 * error) - total == 2 * error:
        total += 2 * error
    return total


@overload(math.modf)
def _modf(x: float) -> tuple[float, float]:
    whole = float(np.trunc(float(x)))
    return math.copysign(0.0 if math.isinf(x) else float(x) - whole, float(x)), whole


@overload(math.remainder)
def _remainder(x: float, y: float) -> float:
    """`x` less the nearest multiple of `y`, or the even one at a tie. Every step is exact."""
    size, unit = abs(float(x)), abs(float(y))
    if (math.isinf(size) or unit == 0) and not (math.isnan(size) or math.isnan(unit)):
        raise ValueError("math domain error")
    over = float(np.fmod(size, unit))
    under = unit - over
    goes_up = over > under or (over == under and np.fmod(size, 2 * unit) > unit)
    return math.copysign(1.0, float(x)) * (-under if goes_up else over)


overload(math.factorial)(lambda n: math.perm(n))
overload(math.lcm)(lambda a, b: abs(a // max(math.gcd(a, b), 1) * b))
overload(math.dist)(
    lambda p, q: math.hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)])
)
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
def _item(value: object) -> object:
    return weak(value)
