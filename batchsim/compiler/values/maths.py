"""Elementary functions. The common ones are polynomials without branches, so that they vectorise.

They are within a few units in the last place. A vector loop and its scalar remainder run the same
operations, so they agree to the bit. With `exact`, and for the rest, the C library is called.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from batchsim.compiler.backend.machine import has_fma
from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Function, parameters
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.values.numbers import (
    BOOL,
    FLOAT,
    INT,
    SINGLE,
    Flag,
    Num,
    Number,
    bitcast,
    convert,
    dtype_of,
    llvm_intrinsic,
    operand,
    pick,
)

# NumPy's names, and the C library's.
FUNCTIONS = {
    name: name.replace("arc", "a").replace("power", "pow")
    for name in (
        *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "hypot"),
        *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "nextafter", "fmod"),
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "power"),
        *("erf", "erfc", "lgamma", "tgamma"),
    )
}
_MOST_POLYNOMIALS = 96  # In one function. Any more are called, which is far quicker to compile.
_HALF_PI_TAIL = 6.123233995736766e-17  # π/2 minus the nearest float64.
_ROUNDER = 1.5 * 2**52  # Adding this rounds to a whole number, which is left in the low bits.
_LN2_HEAD, _LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # The head has 32 bits.


class _Precision(NamedTuple):
    """What `_sine` needs to know for one float type."""

    rounder: float
    """As _ROUNDER is for float64."""
    limit: float
    """The largest angle from which quarter turns can be taken off accurately."""
    half_pi: float
    sine: tuple[float, ...]
    cosine: tuple[float, ...]


# The coefficients are Chebyshev fits on ±π/4, with the highest power first.
_PRECISIONS = {
    FLOAT: _Precision(
        _ROUNDER,
        2.0**45,
        math.pi / 2,
        (
            1.5918115263265974e-10,
            -2.505113165023518e-08,
            2.7557316101617874e-06,
            -0.00019841269836756774,
            0.008333333333330948,
            -0.16666666666666666,
        ),
        (
            -1.1367988423294987e-11,
            2.0875886564482672e-09,
            -2.755731556524682e-07,
            2.4801587293690305e-05,
            -0.001388888888888077,
            0.04166666666666664,
            -0.5,
        ),
    ),
    SINGLE: _Precision(
        1.5 * 2**23,
        2.0**20,
        float(np.float32(math.pi / 2)),
        (-0.00019587865702101875, 0.008332748154085032, -0.16666664661714697),
        (2.4463754730095443e-05, -0.0013887588896733915, 0.041666650639724655, -0.5),
    ),
}


def evaluate(name: str, dtype: np.dtype, *xs: Number) -> Num:
    """One of FUNCTIONS, in the float type `dtype`."""
    args = [Num(operand(x, dtype), dtype) for x in xs]
    exact = trace().options.exact
    if name == "fmod" and has_fma():
        return _fmod(*args)
    if exact and name in ("sin", "cos"):  # LLVM makes one call of a pair.
        return llvm_intrinsic(name, dtype, *args)
    if exact or name not in _POLYNOMIALS:
        return or_library(name, True, 0.0, *args)
    now, nodes = trace(), [arg.node for arg in args]
    now.polynomials += 1
    if now.polynomials <= _MOST_POLYNOMIALS:
        return _by_polynomial(name, dtype, args)
    if (name, dtype) not in now.formulas:
        now.formulas[name, dtype] = _formula(name, dtype, [node.type for node in nodes])
    return Num(now.emit(Op.MATH, nodes[0].type, *nodes, detail=now.formulas[name, dtype]), dtype)


def _by_polynomial(name: str, dtype: np.dtype, args: list[Num]) -> Num:
    if name in ("sin", "cos") and has_fma():
        return _POLYNOMIALS[name](*args)
    return convert(_POLYNOMIALS[name](*(convert(x, FLOAT) for x in args)), dtype)


def _formula(name: str, dtype: np.dtype, kinds: list[str]) -> Function:
    now, given = trace(), parameters(**dict(zip("xy", kinds, strict=False)))
    formula = Function(f"{name}.{dtype}", kinds[0], given, is_inlined=False)
    with now.inside(formula), now.uncounted():
        now.give_back(_by_polynomial(name, dtype, [Num(x, dtype) for x in given.values()]).node)
    return formula


def or_library(name: str, needed: Flag, otherwise: Number, *xs: Number) -> Num:
    """The C library's `name(*xs)` if `needed`, or else `otherwise`. Only then is it called."""
    dtype = dtype_of(xs[0])
    symbol = FUNCTIONS[name] + ("f" if dtype == SINGLE else "")
    args = operand(needed, BOOL), operand(otherwise, dtype), *(operand(x, dtype) for x in xs)
    return Num(trace().emit(Op.LIBRARY, args[1].type, *args, detail=symbol), dtype)


def _fma(a: Num, b: Number, c: Number) -> Num:
    """`a * b + c`, fused only if the processor can: otherwise that is a slow library call."""
    return llvm_intrinsic("fma", a.dtype, a, b, c) if has_fma() else a * b + c


def _with_sign_of(x: Num, result: Number) -> Num:
    """A sum of zeros loses the sign of -0.0."""
    return llvm_intrinsic("copysign", x.dtype, result, x)


def _polynomial(z: Num, coefficients: Sequence[float]) -> Number:
    """Its value at `z`, by Horner's rule. The highest power comes first."""
    total: Number = coefficients[0]
    for coefficient in coefficients[1:]:
        total = _fma(z, total, coefficient)
    return total


def is_ordinary_angle(x: Num) -> Num:
    """Whether its sine needs no call of the C library, given fused multiply-add. NaN does not."""
    return ~(abs(x) > _PRECISIONS[x.dtype].limit)


def _sine(x: Num, quarter_turns: int) -> Num:
    """sin(x + quarter_turns·π/2). LLVM merges the work that a sine and a cosine share."""
    precision, whole = _PRECISIONS[x.dtype], np.dtype(f"i{x.dtype.itemsize}")
    rounded = _fma(x, 2 / math.pi, precision.rounder)
    turns, limit = rounded - precision.rounder, precision.limit
    parts = [precision.half_pi, math.pi / 2 - precision.half_pi + _HALF_PI_TAIL]
    if not has_fma():  # Parts so short that their products are exact.
        head = math.floor(parts[0] * 2**26) / 2**26
        parts, limit = [head, parts[0] - head, parts[1]], 2.0**25
    r = x
    for part in parts:
        r = _fma(turns, -part, r)
    z = r * r
    # The 0.0 turns a cube of -0.0 into 0.0, which makes the sine of -0.0 keep its sign.
    sine = _fma(_fma(r, z, 0.0), _polynomial(z, precision.sine), r)
    cosine = _fma(z, _polynomial(z, precision.cosine), 1.0)

    quadrant = bitcast(rounded, whole)
    bits = 8 * whole.itemsize
    value = pick(quadrant << (bits - 1) < 0, *((sine, cosine) if quarter_turns else (cosine, sine)))
    sign = (quadrant + quarter_turns) << (bits - 2) & -(2 ** (bits - 1))
    result = bitcast(sign ^ bitcast(value, whole), x.dtype)
    return or_library("cos" if quarter_turns else "sin", abs(x) > limit, result, x)


def _split_exp(x: Num) -> tuple[Num, Num]:
    """(k, p) with exp(x) = 2**k · (1 + p)."""
    rounded = _fma(x, 1 / math.log(2), _ROUNDER)
    k = rounded - _ROUNDER
    r = _fma(k, -_LN2_TAIL, _fma(k, -_LN2_HEAD, x))
    series = _polynomial(r, [1 / math.factorial(n) for n in range(13, 1, -1)])
    return bitcast(rounded, INT) - np.float64(_ROUNDER).view(INT), _fma(r * r, series, r)


def two_to(k: Num) -> Num:
    """2.0**k, by writing `k` into a float's exponent."""
    return bitcast((k + 1023) << 52, FLOAT)


def _exp(x: Num) -> Num:
    """Subnormal results are left to the C library: making one stalls a whole vector."""
    k, p = _split_exp(pick(x > 710.0, 710.0, pick(x < -708.0, 0.0, x)))
    result = (1.0 + p) * two_to(k >> 1) * two_to(k - (k >> 1))  # Either half is in range.
    return or_library("exp", (x < -708.0) & (x > -746.0), pick(x < -708.0, 0.0, result), x)


def _expm1_in_range(x: Num) -> Num:
    """exp(x) - 1, for x from -40 to 700."""
    k, p = _split_exp(x)
    return _fma(p, two_to(k), two_to(k) - 1.0)


def _expm1(x: Num) -> Num:
    result = _with_sign_of(x, _expm1_in_range(pick(x < -40.0, -40.0, x)))
    return or_library("expm1", x > 700.0, result, x)


def _tanh(x: Num) -> Num:
    excess = _expm1_in_range(2.0 * pick(abs(x) > 20.0, 20.0, abs(x)))
    return llvm_intrinsic("copysign", FLOAT, excess / (excess + 2.0), x)


def _logarithm(name: str, x: Num) -> Num:
    """log, log2 or log1p: with x = 2**k · (1 + f), by the series of atanh(f / (2 + f))."""
    low, given = np.float64(math.sqrt(0.5)).view(INT), x
    x = 1.0 + given if name == "log1p" else given
    shifted = bitcast(x, INT) - low
    k = bitcast((shifted >> 52) + np.float64(_ROUNDER).view(INT), FLOAT) - _ROUNDER
    f = bitcast((shifted & (2**52 - 1)) + low, FLOAT) - 1.0
    s, half_square = f / (2.0 + f), 0.5 * f * f
    rest = s * (half_square + s * s * _polynomial(s * s, [2 / n for n in range(23, 1, -2)]))
    if name == "log2":
        result = k + (f - (half_square - rest)) * (1 / math.log(2))
    else:
        lost = (given - (x - 1.0)) / x if name == "log1p" else 0.0
        result = k * _LN2_HEAD - ((half_square - (rest + (k * _LN2_TAIL + lost))) - f)
    result = _with_sign_of(given, result) if name == "log1p" else result
    return or_library(name, ~((x >= 2.0**-1022) & (x < np.inf)), result, given)


def _hypot(x: Num, y: Num) -> Num:
    squares, sizes = _fma(x, x, y * y), abs(x) + abs(y)
    is_safe = (sizes < 1e150) & ((sizes > 1e-150) | (sizes <= 0.0))
    return or_library("hypot", ~is_safe, llvm_intrinsic("sqrt", FLOAT, squares), x, y)


def _arctan2(y: Num, x: Num) -> Num:
    """By a series for an angle within π/8 of zero, which is then reflected into its octant."""
    is_steep = abs(y) > abs(x)
    low, high = pick(is_steep, abs(x), abs(y)), pick(is_steep, abs(y), abs(x))
    is_turned = low > high * math.tan(math.pi / 8)  # Measured from the diagonal instead.
    t = pick(is_turned, low - high, low) / pick(is_turned, low + high, pick(high <= 0.0, 1.0, high))
    series = _polynomial(t * t, [(-1) ** n / (2 * n + 1) for n in range(20, 0, -1)])
    angle = _fma(t * t * t, series, t)
    angle = pick(is_turned, math.pi / 4 + (angle + _HALF_PI_TAIL / 2), angle)
    angle = pick(is_steep, math.pi / 2 - (angle - _HALF_PI_TAIL), angle)
    angle = pick(bitcast(x, INT) < 0, math.pi - (angle - 2 * _HALF_PI_TAIL), angle)
    return or_library(
        "arctan2", high > 2.0**1022, llvm_intrinsic("copysign", FLOAT, angle, y), y, x
    )


def _fmod(a: Num, b: Num) -> Num:
    """This is exact: the quotient is at most one too large, and a float holds any remainder."""
    quotient = llvm_intrinsic("trunc", a.dtype, abs(a) / abs(b))
    rest = _fma(-quotient, abs(b), abs(a))
    rest = llvm_intrinsic("copysign", a.dtype, pick(rest < 0, rest + abs(b), rest), a)
    is_safe = (quotient < 2.0 ** np.finfo(a.dtype).nmant) & (abs(b) < np.inf)
    return or_library("fmod", ~is_safe, rest, a, b)


_POLYNOMIALS: dict[str, Callable[..., Num]] = {
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 1),
    "tan": lambda x: _sine(x, 0) / _sine(x, 1),
    "exp": _exp,
    "tanh": _tanh,
    "expm1": _expm1,
    "hypot": _hypot,
    **{name: functools.partial(_logarithm, name) for name in ("log", "log2", "log1p")},
    "arctan2": _arctan2,
    "arctan": lambda x: _arctan2(x, Num(operand(1.0, FLOAT), FLOAT)),
    "arcsin": lambda x: _arctan2(x, llvm_intrinsic("sqrt", FLOAT, (1.0 - x) * (1.0 + x))),
    "arccos": lambda x: _arctan2(llvm_intrinsic("sqrt", FLOAT, (1.0 - x) * (1.0 + x)), x),
}
