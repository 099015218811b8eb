"""The `math` module, and `pow` with a modulus."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.lib.python import long_integers, operations
from batchsim.compiler.lib.python.operations import DOMAIN_ERROR, is_finite
from batchsim.compiler.lib.python.scalars import number, to_int
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import maths
from batchsim.compiler.values.arithmetic import apply, both, either, equal, larger, negate, smaller
from batchsim.compiler.values.numbers import (
    FLOAT,
    INT,
    SINGLE,
    Flag,
    Num,
    Number,
    as_index,
    bitcast,
    convert,
    dtype_of,
    is_weak,
    pick,
    precise,
    weak,
)

_LARGEST_ROOT = math.isqrt(2**63 - 1)
_SMALLEST_NORMAL, _LARGEST = sys.float_info.min, sys.float_info.max


def _is_checked() -> bool:
    return trace().is_checked and trace().follows_python


def _on_floats(function: Callable[..., Any], *args: object) -> Any:
    """Call it with float64, or with float32 if the state is kept as that. Gives Python's number."""
    given = [number(arg) for arg in args]
    is_single = (
        trace().options.narrows_floats
        and SINGLE in map(dtype_of, given)
        and all(is_weak(x) or x.dtype == SINGLE for x in given)
    )
    result = function(*[convert(x, SINGLE if is_single else FLOAT) for x in given])
    return precise(result) if is_single and dtype_of(result) == SINGLE else weak(result)


def _elementary(name: str, *xs: Any) -> Number:
    """A function of `math`. Unlike NumPy's, it raises outside its domain and where it overflows."""
    if hasattr(np, name):
        result = apply(getattr(np, name), *xs)
    else:
        result = maths.evaluate({"gamma": "tgamma"}.get(name, name), xs[0].dtype, *xs)
    if _is_checked():
        with trace().uncounted():
            if name in _OUTSIDE_DOMAIN:
                # Vectorised code already makes this test for an angle, so it costs nothing.
                is_angle = name in ("sin", "cos", "tan") and isinstance(xs[0], Num)
                quick = maths.is_ordinary_angle(xs[0]) if is_angle else None
                trace().guard(negate(_OUTSIDE_DOMAIN[name](*xs)), ValueError, DOMAIN_ERROR, quick)
            if name in _OVERFLOWING:
                operations.require_in_range(True, result, *xs)
    return result


def _is_pole(x: Any) -> Flag:
    """Of the gamma function, or -inf."""
    return both(x <= 0, equal(apply(np.floor, x), x))


def _has_no_remainder(x: Any, y: Any) -> Flag:
    are_numbers = negate(either(apply(np.isnan, x), apply(np.isnan, y)))
    return both(either(equal(y, 0), apply(np.isinf, x)), are_numbers)


# Each test is false for NaN, which Python lets through.
_OUTSIDE_DOMAIN: dict[str, Callable[..., Flag]] = {
    **dict.fromkeys(["sin", "cos", "tan"], lambda x: apply(np.isinf, x)),
    "sqrt": lambda x: x < 0,
    **dict.fromkeys(["log", "log2", "log10"], lambda x: x <= 0),
    "log1p": lambda x: x <= -1,
    **dict.fromkeys(["asin", "acos"], lambda x: abs(x) > 1),
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
    "fmod": _has_no_remainder,
    "gamma": _is_pole,
    "lgamma": lambda x: both(_is_pole(x), is_finite(x)),
}
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "gamma", "lgamma")
_NEVER_RAISING = (
    *("atan", "atan2", "tanh", "asinh", "cbrt", "erf", "erfc", "fabs", "copysign", "nextafter"),
    *("radians", "degrees", "isnan", "isinf", "isfinite"),
)
for _name in (*_OUTSIDE_DOMAIN, *_OVERFLOWING, *_NEVER_RAISING):
    intrinsic(getattr(math, _name))(
        functools.partial(_on_floats, functools.partial(_elementary, _name))
    )
intrinsic(math.floor)(lambda x, /: to_int(x, np.floor))
intrinsic(math.ceil)(lambda x, /: to_int(x, np.ceil))
intrinsic(math.trunc)(lambda x, /: to_int(x))


@intrinsic(math.pow)
def _power(x: object, y: object, /) -> Number:
    return _on_floats(functools.partial(operations.power, _is_checked(), is_maths=True), x, y)


@intrinsic(math.log)
def _log(x: object, base: object = None, /) -> Number:
    if isinstance(x, int):  # It may be too large for a float.
        result = math.log(x)
    else:
        result = _on_floats(functools.partial(_elementary, "log"), x)
    return result if base is None else operations.operate(operator.truediv, result, _log(base))


@intrinsic(math.hypot)
def _hypot(*coordinates: object) -> Number:
    """Where their squares could leave a float's range, they are first scaled by a power of two."""
    xs = [convert(number(x), FLOAT) for x in coordinates]
    if len(xs) == 2:
        return weak(apply(np.hypot, *xs))
    top = functools.reduce(functools.partial(apply, np.fmax), map(abs, xs))
    scale = pick(top > 2.0**500, 2.0**-600, pick(top < 2.0**-500, 2.0**600, 1.0))
    scaled = [x * scale for x in xs]
    length = apply(np.sqrt, functools.reduce(operator.add, [x * x for x in scaled])) / scale
    return weak(pick(equal(top, math.inf), top, length))


@overload(math.dist)
def _dist(p: Iterable[float], q: Iterable[float], /) -> float:
    return math.hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)])


@intrinsic(math.frexp)
def _frexp(x: Any, /) -> tuple[Number, Number]:
    x = convert(number(x), FLOAT)
    is_subnormal, is_ordinary = abs(x) < _SMALLEST_NORMAL, both(abs(x) > 0, is_finite(x))
    bits = bitcast(pick(is_subnormal, x * 2.0**64, x), INT)
    exponent = (bits >> 52 & 0x7FF) - pick(is_subnormal, 1022 + 64, 1022)
    fraction = bitcast(bits & ~(0x7FF << 52) | 1022 << 52, FLOAT)
    return weak(pick(is_ordinary, fraction, x)), weak(pick(is_ordinary, exponent, 0))


@intrinsic(math.ldexp)
def _ldexp(x: Any, i: Any, /) -> Number:
    """In up to three steps, of which only the last can round."""
    if not is_weak(i := number(i)) or dtype_of(i) == FLOAT:
        raise TypeError("Expected an int as second argument to ldexp.")
    result = x = convert(number(x), FLOAT)
    left = larger(smaller(as_index(i), 3000), -3000)
    for _ in range(2):
        step = pick(left > 1023, 1023, pick(left < -1022, 53 - 1022, 0))
        result, left = result * _two_to(step), left - step
    result = result * _two_to(larger(smaller(left, 1023), -1022))
    if _is_checked():
        operations.require_in_range(True, result, x)
    return weak(result)


def _two_to(n: Any) -> Number:
    return maths.two_to(n) if isinstance(n, Num) else 2.0**n


@overload(math.ulp)
def _ulp(x: float, /) -> float:
    size = abs(float(x))
    if size == _LARGEST:
        return size - math.nextafter(size, 0.0)
    return size if math.isinf(size) else math.nextafter(size, math.inf) - size


@overload(math.isclose)
def _isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    gap, allowed = abs(a - b), float(rel_tol) * max(abs(a), abs(b))
    is_near = (gap <= allowed) | (gap <= float(abs_tol))
    return (a == b) | (math.isfinite(a) & math.isfinite(b) & is_near)


@overload(math.prod)
def _prod(iterable: Iterable[float], *, start: float = 1) -> float:
    for item in iterable:
        start = start * item
    return start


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
        raise ValueError(DOMAIN_ERROR)
    over = float(np.fmod(size, unit))
    under = unit - over
    goes_up = over > under or (over == under and np.fmod(size, 2 * unit) > unit)
    return math.copysign(1.0, float(x)) * (-under if goes_up else over)


# Integers.


@overload(math.gcd)
def _gcd(*integers: int) -> int:
    a = 0
    for each in integers:
        a, b = abs(operator.index(each)), a
        while b:
            a, b = b, a % b
    return a


@overload(math.lcm)
def _lcm(*integers: int) -> int:
    result = 1
    for each in integers:
        result = abs(result // max(math.gcd(result, each), 1) * operator.index(each))
    return result


@overload(math.perm)
def _perm(n: int, k: int | None = None, /) -> int:
    n, k = operator.index(n), operator.index(n if k is None else k)
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    result = int(k <= n)
    for step in range(k * result):
        result *= n - step
    return result


overload(math.factorial)(lambda n, /: math.perm(n))


@overload(math.comb)
def _comb(n: int, k: int, /) -> int:
    n, k = operator.index(n), operator.index(k)
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    result = int(k <= n)
    for step in range(min(k, n - k)):
        shared = math.gcd(result, step + 1)  # Dividing first keeps the product within 64 bits.
        result = (result // shared) * ((n - step) // ((step + 1) // shared))
    return result


@overload(math.isqrt)
def _isqrt(n: int, /) -> int:
    if (n := operator.index(n)) < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = min(int(math.sqrt(n)), _LARGEST_ROOT)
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


@intrinsic()
def _product_modulo(a: int, b: int, mod: int) -> int:
    """`a * b % mod`, which is exact with `check_bounds = False` too."""
    product = long_integers.operate(operator.mul, True, a, b)
    return long_integers.operate(operator.mod, True, product, mod)


def _inverse_modulo(a: int, mod: int) -> int:
    """`pow(a, -1, mod)`, by the extended Euclidean algorithm. The interpreter runs this."""
    b, inverse, following = mod, 1, 0
    while b:
        a, b, inverse, following = b, a % b, following, inverse - a // b * following
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return inverse % mod
