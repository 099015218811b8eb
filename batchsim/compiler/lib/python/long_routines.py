"""Exact arithmetic on integers too large for one instruction, in functions that are seldom called.

Each is given the usual result, and a flag for where that will not do. Vectors give up there.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Function, builder
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.staging import Value, Variable, constant, repeat_while, routine, where
from batchsim.compiler.staging.calls import define
from batchsim.compiler.staging.values import elementwise
from batchsim.compiler.values.numbers import BOOL, FLOAT, INT, UINT, Flag, Num, operand


def _seldom(*dtypes: np.dtype) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Make staged code a `function(needed, otherwise, *args)`, with a dtype for each number."""

    def decorate(body: Callable[..., Value]) -> Callable[..., Any]:
        @functools.cache
        def defined() -> Function:
            return define(body, *(constant(0, dtype) for dtype in dtypes[1:]), is_inlined=False)

        @functools.wraps(body)
        def emit_call(needed: Flag, *numbers: object) -> Any:
            if not isinstance(needed, Num) and not needed:
                return numbers[0]
            args = operand(needed, BOOL), *map(operand, numbers, dtypes)
            node = trace().emit(Op.LIBRARY, args[1].type, *args, detail=defined())
            return Num(node, dtypes[0], True)

        return emit_call

    return decorate


def _size(x: Value) -> Value:
    return where(x < 0, -x, x).view(UINT)


def _divisor(x: Value) -> Value:
    """Vectorised code may call for lanes that are on another path, so a zero must do no harm."""
    return where(x == 0, 1, _size(x))


@routine
def _multiply_add(a: Value, b: Value, c: Value, modulus: Value) -> Value:
    """A number that leaves the same remainder as `a * b + c`.

    Floats estimate the product's quotient to some fifty bits. What that leaves is exact in 128
    bits, and small enough for a second estimate to finish.
    """
    m = _divisor(modulus)
    a, b, c = (where(x < 0, m - 1 - (-1 - x).view(UINT) % m, x.view(UINT) % m) for x in (a, b, c))

    def high(x: Value, y: Value) -> Value:
        return Value(builder().emit(Op.MULTIPLY_HIGH, "i64", x.node, y.node), UINT)

    unit = m.astype(FLOAT)
    quotient = (a.astype(FLOAT) * b.astype(FLOAT) / unit * 0.5).astype(INT).view(UINT) * 2
    low = (a * b - quotient * m).view(INT)
    upper = high(a, b) - high(quotient, m) - (a * b < quotient * m).astype(UINT)
    left = (upper.view(INT) + (low < 0).astype(INT)).astype(FLOAT) * 2.0**64 + low.astype(FLOAT)
    rest = low - elementwise("rint")(left / unit).astype(INT) * m.view(INT)
    return where(rest < 0, rest, rest - m.view(INT)) + c.view(INT)


@_seldom(INT, INT, INT, INT, INT)
def multiply_add(a: Value, b: Value, c: Value, modulus: Value) -> Value:
    return _multiply_add(a, b, c, modulus)


@_seldom(INT, INT, INT, INT)
def power(x: Value, n: Value, modulus: Value) -> Value:
    """A number that leaves the same remainder as `x ** n`."""
    result, square, left, zero = Variable(1), Variable(x), Variable(n), constant(0, INT)
    for _ in repeat_while(lambda: left.value > 0):
        factor = where(left.value & 1 != 0, square.value, 1)
        result.value = _multiply_add(result.value, factor, zero, modulus)
        square.value = _multiply_add(square.value, square.value, zero, modulus)
        left.value >>= 1
    return result.value


@_seldom(FLOAT, INT, INT)
def quotient(a: Value, b: Value) -> Value:
    """`a / b`, rounded once: by long division to 56 bits, of which the last says if more follow."""
    size, divisor = _size(a), _divisor(b)
    digits, rest = Variable(size // divisor), Variable(size % divisor)
    unit = Variable(where((a ^ b) < 0, -1.0, 1.0))
    for _ in repeat_while(lambda: (digits.value < 2**55) & (rest.value != 0)):
        goes = rest.value * 2 >= divisor
        digits.value = digits.value * 2 + goes.astype(UINT)
        rest.value = rest.value * 2 - where(goes, divisor, 0)
        unit.value *= 0.5
    return (digits.value | (rest.value != 0).astype(UINT)).astype(FLOAT) * unit.value


@_seldom(FLOAT, INT, FLOAT)
def stand_in(whole: Value, other: Value) -> Value:
    """A float that compares with `other` as the integer `whole` does."""
    rounded = whole.astype(FLOAT)
    gap = whole - (rounded * 0.5).astype(INT) * 2  # Above 2**53 a float is even.
    return where((rounded == other) & (gap != 0), gap.astype(FLOAT) * math.inf, rounded)
