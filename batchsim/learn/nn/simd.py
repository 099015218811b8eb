"""The networks' vectors of float32, and their maths, for staged code.

The networks put one sample in each element, so a sample's result depends neither on its neighbours
nor on the width.
"""

import math
from collections.abc import Sequence

import numpy as np

from batchsim.compiler.backend.machine import vector_registers
from batchsim.compiler.staging.values import (
    Value,
    constant,
    elementwise,
    fma,
    maximum,
    minimum,
    where,
)

REGISTERS, _REGISTER_BYTES = vector_registers()
REGISTER = _REGISTER_BYTES // 4
"""The float32 values in one of the processor's vector registers."""
WIDTH = 2 * REGISTER
"""Of a vector. With two registers, each weight that is loaded serves two multiplications."""

# `tanh` clips x to this limit, and gives x times one polynomial in x² over another. Exports do too.
TANH_LIMIT = 4.97
TANH_ABOVE, TANH_BELOW = (1.0, 378.0, 17325.0, 135135.0), (28.0, 3150.0, 62370.0, 135135.0)

_CACHE_LINE = 16
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LN2, _SQRT2 = math.log(2), math.sqrt(2)

sqrt, power, scalar_log, scalar_cos = map(elementwise, ("sqrt", "pow", "log", "cos"))


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32, starting on a cache line."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE, np.float32)
    start = -spare.ctypes.data // spare.itemsize % _CACHE_LINE
    return spare[start : start + size].reshape(shape)


def filled(number: float, width: int = WIDTH) -> Value:
    return constant(number, np.float32, width)


def before(count: Value, width: int = WIDTH) -> Value:
    """True in the first `count` elements."""
    return constant(list(range(width)), np.int32) < count.astype(np.int32)


def totals(vectors: Sequence[Value]) -> Value:
    """A vector of the sums of these, whose number is a power of two.

    Folding them together takes far fewer instructions than summing each alone.
    """
    rest, run = list(vectors), vectors[0].width  # Each sum is still spread over `run` elements.
    while run > 1 or len(rest) > 1:
        pairs = list(zip(rest[::2], rest[1::2], strict=True)) if rest[1:] else [(rest[0], None)]
        places = range(rest[0].width * min(len(rest), 2))
        if run == 1:
            rest = [left.shuffled(places, right) for left, right in pairs]
            continue
        low = [place for place in places if place % run < run // 2]
        high = [place + run // 2 for place in low]
        rest = [left.shuffled(low, right) + left.shuffled(high, right) for left, right in pairs]
        run //= 2
    return rest[0]


def total(vector: Value) -> Value:
    return totals([vector])[0]


def transposed(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square whose side is a power of two, and at least 4."""
    side, rows = len(rows), list(rows)
    # Numbers are shuffled within their groups of four, which is cheap, and then whole groups are.
    for _ in range(2):
        rows = [each for at in range(0, side, 4) for each in _riffled(rows[at : at + 4], 1, 4)]
    for _ in range((side // 4).bit_length() - 1):
        for at in range(4):
            rows[at::4] = _riffled(rows[at::4], 4, side)
    return rows


def _riffled(rows: list[Value], piece: int, span: int) -> list[Value]:
    """Interleave the two halves of `rows`, by pieces of so many elements, within each `span`."""
    places = np.arange(2 * rows[0].width).reshape(2, -1, 2, span // piece // 2, piece)
    orders = places.transpose(2, 1, 3, 0, 4).reshape(2, -1).tolist()
    pairs = zip(rows, rows[len(rows) // 2 :], strict=False)
    return [first.shuffled(order, second) for first, second in pairs for order in orders]


def clip(x: Value, low: object, high: object) -> Value:
    return minimum(maximum(x, low), high)


def tanh(x: Value) -> Value:
    """Lambert's continued fraction: within 2e-6 for |x| < 3, and 1e-4 everywhere."""
    (_, a1, a2, a3), (b0, b1, b2, b3) = TANH_ABOVE, TANH_BELOW
    x = clip(x, -TANH_LIMIT, TANH_LIMIT)
    square = x * x
    above = fma(fma(square + a1, square, a2), square, a3)
    below = fma(fma(fma(square, b0, b1), square, b2), square, b3)
    return x * above / below


def exp(x: Value) -> Value:
    """Saturates at |x| = 30, so that no product of results overflows or turns subnormal."""
    x = clip(x, -30.0, 30.0)
    whole = _floor(fma(x, 1 / _LN2, 0.5))
    rest = fma(whole, -_LN2, x)
    series = fma(fma(fma(rest, 1 / 720, 1 / 120), rest, 1 / 24), rest, 1 / 6)
    return fma(fma(fma(series, rest, 0.5), rest, 1.0), rest, 1.0) * _power_of_two(whole)


def log(positive: Value) -> Value:
    exponent = ((positive * _SQRT2).view(np.int32) >> _MANTISSA_BITS) - _EXPONENT_BIAS
    whole = exponent.astype(np.float32)
    near_one = positive * _power_of_two(-whole)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    series = fma(fma(fma(square, 2 / 7, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(whole, _LN2, series * ratio)


def half_to_single(bits: Value) -> Value:
    """float16, given as uint16, as float32. Many processors have no instruction for it."""
    wide = bits.astype(np.uint32)
    size = (wide & 0x7FFF) << 13
    scaled = (size.view(np.float32) * 2.0**112).view(np.uint32)
    special = size | 0x7F80_0000  # Infinity or NaN.
    return (where(size < 0x7C00 << 13, scaled, special) | (wide & 0x8000) << 16).view(np.float32)


def _floor(small: Value) -> Value:
    """By rounding: without SSE4.1, LLVM's own floor is a library call for each element."""
    nearest = (small + 1.5 * 2**_MANTISSA_BITS) - 1.5 * 2**_MANTISSA_BITS
    return where(nearest > small, nearest - 1.0, nearest)


def _power_of_two(whole: Value) -> Value:
    # The sum's low bits hold the biased exponent; unlike a conversion, this is defined for NaN.
    shifted = whole + (2.0**_MANTISSA_BITS + _EXPONENT_BIAS)
    return (shifted.view(np.int32) << _MANTISSA_BITS).view(np.float32)
