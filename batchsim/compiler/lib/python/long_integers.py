"""Python's operators on its integers: the exact result, or an error where that needs over 64 bits.

A result is a `Long`, which raises only if its value is used. So `(a * b + c) & mask` and
`(a * b + c) % m`, which do without that, are exact however large the product is.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.lib.python import long_routines
from batchsim.compiler.values import arithmetic, maths
from batchsim.compiler.values.arithmetic import both, either, equal, larger, negate
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import (
    BOOL,
    FLOAT,
    INT,
    UINT,
    Flag,
    Long,
    Num,
    Size,
    Terms,
    convert,
    dtype_of,
    is_long,
    operand,
    weak,
)

TOO_LARGE = "this integer needs more than the 64 bits that integers have when compiled"
ZERO_DIVISOR, ZERO_BASE = "division by zero", "zero cannot be raised to a negative power"
_NEGATIVE_POWER = "an integer to a negative power is a float: make the base a float"
_INSTRUCTIONS = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
BITWISE = (operator.and_, operator.or_, operator.xor)
_MOST_TERMS = 32  # Each is emitted again for a remainder.


def operate(function: Callable[..., Any], is_checked: Flag, *xs: Any) -> Any:
    """One of `OPERATORS` but a comparison or `/`. Unless `is_checked`, it acts as on int64."""
    are_flags = all(dtype_of(x) == BOOL for x in xs)
    if is_checked is False or (are_flags and function in BITWISE):
        return arithmetic.operate(function, *(_bits(x) if is_long(x) else x for x in xs))
    if not any(isinstance(x, Num) for x in xs) and is_checked is True:
        return function(*xs)
    return _OPERATIONS[function](is_checked, *(x if isinstance(x, Long) else _int(x) for x in xs))


def from_unsigned(x: Num) -> Long:
    """`int(x)`, for a uint64."""
    result = _long(True, weak(x), weak(x) >= 0)
    result.is_unsigned = True
    return result


def require_span(start: Size, stop: Size) -> None:
    """Raise if the length of a range would wrap, which would end a loop over it too soon."""
    now = trace()
    if now.is_checked and now.follows_python and not is_same(start, 0):
        now.insist(_fits(operator.sub, stop, start), OverflowError, TOO_LARGE)


def comparable(x: Size, other: Size) -> Size:
    """`x`, for a comparison with the integer `other`."""
    if isinstance(x, Long) and x.is_unsigned:
        return Num(x.bits, UINT)
    if isinstance(x, Long) and is_long(other):  # The answer is a constant, if `x` does not raise.
        trace().insist(arithmetic.operate(operator.eq, x, x), OverflowError, TOO_LARGE)
    return x


def unless(is_checked: Flag, condition: Flag) -> Flag:
    """What must hold where `condition` must, if `is_checked`."""
    return either(condition, negate(is_checked))


def _int(x: Any) -> Size:
    return Num(operand(x, INT), INT, True) if isinstance(x, Num) else int(x)


def _bits(x: Size) -> Num:
    """Its lowest 64, which raise nothing."""
    if isinstance(x, Num):
        return Num(x.bits, INT, True) if isinstance(x, Long) else x
    return Num(operand((x + 2**63) % 2**64 - 2**63, INT), INT, True)


def _value(x: Size) -> Size:
    """As an int64, which raises if it is used and does not fit."""
    return _long(True, _bits(x), False) if is_long(x) else x


def _long(is_checked: Flag, bits: Size, fits: Flag, terms: Terms | None = None) -> Long:
    now, node = trace(), operand(bits, INT)
    with now.uncounted():
        guarded = now.guarded(node, unless(is_checked, fits), OverflowError, TOO_LARGE)
    return Long(guarded, node, terms)


def _fits(function: Callable[..., Any], a: Size, b: Size) -> Flag:
    with trace().uncounted():
        if function is operator.mul and (is_long(a) or is_long(b)):
            return equal(_value(b if is_long(a) else a), 0)
        args = operand(_value(a), INT), operand(_value(b), INT)
        return Num(trace().emit(Op.FITS, "i1", *args, detail=_INSTRUCTIONS[function]), BOOL, True)


def _terms(function: Callable[..., Any], a: Size, b: Size) -> Terms | None:
    size = 1 + sum(x.terms.size for x in (a, b) if isinstance(x, Long) and x.terms)
    is_risky = function is operator.mul or _is_risky(a) or _is_risky(b)
    return Terms(function, a, b, size, is_risky) if size <= _MOST_TERMS else None


def _is_risky(x: Size) -> bool:
    if isinstance(x, Long):
        return x.is_unsigned or (x.terms is not None and x.terms.is_risky)
    return is_long(x)


def _is_unsigned(x: Size) -> bool:
    return isinstance(x, Long) and x.is_unsigned if isinstance(x, Num) else 0 <= x < 2**64


def _arithmetic(function: Callable[..., Any], is_checked: Flag, a: Size, b: Size) -> Size:
    """`+`, `-` or `*`."""
    for known, other in ((b, a), (a, b))[: 1 if function is operator.sub else 2]:
        if not isinstance(known, Num) and known == (function is operator.mul):  # + 0, or * 1.
            return other
    bits = function(_bits(a), _bits(b))
    return _long(is_checked, bits, _fits(function, a, b), _terms(function, a, b))


def _bitwise(function: Callable[..., Any], is_checked: Flag, a: Size, b: Size) -> Size:
    bits, has_mask = function(_bits(a), _bits(b)), function is operator.and_
    if not any(isinstance(x, Long) or is_long(x) for x in (a, b)):
        return bits
    if has_mask and any(not isinstance(x, Num) and 0 <= x < 2**63 for x in (a, b)):
        return bits
    with trace().uncounted():
        if (any if has_mask else all)(map(_is_unsigned, (a, b))):
            return from_unsigned(bits)
        if has_mask and (_is_risky(a) or _is_risky(b)):
            x, mask = (a, b) if _is_risky(a) else (b, a)
            return _long(is_checked, bits, either(_value(mask) >= 0, _all_fit(x)))
        value = function(_value(a), _value(b))
    return Long(operand(value, INT), bits.node, _terms(function, a, b))


def _all_fit(x: Size) -> Flag:
    """Whether `x` equals its bits. That raises nothing, as far as its terms are known."""
    if not isinstance(x, Long):
        return not is_long(x)
    if x.is_unsigned:
        return _bits(x) >= 0
    if not x.terms:
        return arithmetic.operate(operator.eq, x, x)
    function, a, b, *_, fits = x.terms
    fits = _fits(function, _bits(a), _bits(b)) if function in _INSTRUCTIONS else fits
    return both(fits, both(_all_fit(a), _all_fit(b)))


def _shift_count(is_checked: Flag, count: Size) -> Size:
    count = _value(count)
    with trace().uncounted():
        trace().guard(unless(is_checked, count >= 0), ValueError, "negative shift count")
    return count


def _left_shift(is_checked: Flag, x: Size, count: Size) -> Size:
    count = _shift_count(is_checked, count)
    if not isinstance(count, Num) and 0 <= count <= 64:
        return _arithmetic(operator.mul, is_checked, x, 1 << count)
    bits = _bits(x) << count
    with trace().uncounted():
        if not isinstance(x, Num) and x > 0:
            return _long(is_checked, bits, count < 64 - x.bit_length())
        return _long(is_checked, bits, equal(bits >> count, _value(x)))


def _right_shift(is_checked: Flag, x: Size, count: Size) -> Size:
    count = _shift_count(is_checked, count)
    if _is_unsigned(x) and _is_risky(x):
        return from_unsigned(convert(_bits(x), UINT) >> convert(count, UINT))
    return _varying(_value(x)) >> count


def _varying(x: Size) -> Num:
    """As a Num, so that Python itself does not compute with it."""
    return Num(operand(x, INT), INT, True)


def _divisor(is_checked: Flag, b: Size) -> Size:
    b = _value(b)
    with trace().uncounted():
        trace().guard(unless(is_checked, negate(equal(b, 0))), ZeroDivisionError, ZERO_DIVISOR)
    return b


def _is_power_of_two(x: Size) -> bool:
    return not isinstance(x, Num) and 0 < x <= 2**64 and x.bit_count() == 1


def _floor_divide(is_checked: Flag, a: Size, b: Any) -> Size:
    if _is_power_of_two(b):
        return _right_shift(is_checked, a, b.bit_length() - 1)
    a, b = _value(a), _divisor(is_checked, b)
    with trace().uncounted():
        overflows = both(equal(b, -1), equal(a, -(2**63)))
    return _long(is_checked, _varying(a) // b, negate(overflows))


def _remainder(is_checked: Flag, a: Size, b: Size) -> Size:
    if _is_power_of_two(b):
        return _bitwise(operator.and_, is_checked, a, b - 1)
    b = _divisor(is_checked, b)
    with trace().uncounted():
        a = _congruent(a, b) if _is_risky(a) else a
    return _varying(a) % b


def _congruent(x: Size, modulus: Size) -> Size:
    """An int64 that leaves the same remainder as `x`. It is `x` itself, if that fits."""

    def multiply_add(fits: Flag, result: Size, a: Size, b: Size, c: Size) -> Num:
        return long_routines.multiply_add(negate(fits), result, a, b, c, modulus)

    if not isinstance(x, Num) and is_long(x):
        if not isinstance(modulus, Num):
            return x % modulus
        return multiply_add(False, 0, _congruent(x >> 62, modulus), 2**62, x % 2**62)
    if isinstance(x, Long) and x.is_unsigned:
        bits = _bits(x)
        return multiply_add(bits >= 0, bits, weak(convert(bits, UINT) >> 1), 2, bits & 1)
    if not (isinstance(x, Long) and x.terms) or x.terms.function in BITWISE:
        return x
    function, a, b, *_, fits = x.terms
    if function is operator.pow:
        return long_routines.power(negate(fits), _bits(x), a, b, modulus)
    a, b = _congruent(a, modulus), _congruent(b, modulus)
    factors = {operator.add: (a, 1, b), operator.sub: (b, -1, a), operator.mul: (a, b, 0)}
    return multiply_add(_fits(function, a, b), function(_varying(a), b), *factors[function])


def _power(is_checked: Flag, x: Size, n: Size) -> Size:
    if not isinstance(n, Num) and 0 <= n <= _MOST_TERMS // 2:
        result: Size = 1
        for bit in range(n.bit_length()):
            x = _arithmetic(operator.mul, is_checked, x, x) if bit else x
            result = _arithmetic(operator.mul, is_checked, result, x) if n >> bit & 1 else result
        return result
    now, x, n = trace(), _value(x), _varying(_value(n))
    bits = arithmetic.operate(operator.pow, x, larger(n, 0))
    with now.uncounted():
        is_defined = either(negate(equal(x, 0)), n >= 0)
        now.guard(unless(is_checked, is_defined), ZeroDivisionError, ZERO_BASE)
        base, rounded = convert(x, FLOAT), convert(bits, FLOAT)
        if isinstance(x, Num):  # What wraps is off by 2**64, and what is rounded by far less.
            fits = abs(arithmetic.power_by_loop(FLOAT, base, n) - rounded) < 2.0**62
        else:
            fits = abs(x) < 2 or n <= max(k for k in range(64) if not is_long(x**k))
        whole = now.guarded(bits.node, unless(is_checked, n >= 0), ValueError, _NEGATIVE_POWER)
        result = _long(is_checked, Num(whole, INT), fits, Terms(operator.pow, x, n, 1, True, fits))
        result.is_whole = n >= 0
        real = maths.or_library("power", negate(both(n >= 0, fits)), rounded, base, n)
        result.real = now.guarded(real.node, abs(real) < float("inf"), OverflowError, TOO_LARGE)
    return result


def _absolute(is_checked: Flag, x: Any) -> Size:
    if _is_unsigned(x):
        return x
    return _long(is_checked, abs(x), x > -(2**63))


_OPERATIONS: dict[Callable[..., Any], Callable[..., Size]] = {
    **{function: functools.partial(_arithmetic, function) for function in _INSTRUCTIONS},
    **{function: functools.partial(_bitwise, function) for function in BITWISE},
    operator.lshift: _left_shift,
    operator.rshift: _right_shift,
    operator.floordiv: _floor_divide,
    operator.mod: _remainder,
    operator.pow: _power,
    operator.abs: _absolute,
    operator.neg: lambda is_checked, x: _arithmetic(operator.sub, is_checked, 0, x),
    operator.pos: lambda is_checked, x: x,
    operator.invert: lambda is_checked, x: _bitwise(operator.xor, is_checked, x, -1),
}
