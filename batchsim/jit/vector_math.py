"""A sine and cosine that vectorise. A call to the C library's would keep a lane loop scalar.

The argument is reduced by multiples of π/2, and two polynomials (Chebyshev fits on ±π/4) are
swapped and negated by quadrant. Every rounding is an explicit fused multiply-add, so a vector loop
and its scalar remainder agree to the bit.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from batchsim.jit.compiler import primitive

_HALF_PI_TAIL = 6.123233995736766e-17  # π/2 minus the nearest float64.


class _Precision(NamedTuple):
    rounder: float
    """Adding this rounds to a whole number, which is left in the low bits."""
    limit: float
    """Beyond this the reduction would be wrong, and the result is NaN."""
    half_pi: float
    sine: tuple[float, ...]
    cosine: tuple[float, ...]


_PRECISIONS = {
    64: _Precision(
        1.5 * 2**52,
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
    32: _Precision(
        1.5 * 2**23,
        2.0**20,
        float(np.float32(math.pi / 2)),
        (-0.00019587865702101875, 0.008332748154085032, -0.16666664661714697),
        (2.4463754730095443e-05, -0.0013887588896733915, 0.041666650639724655, -0.5),
    ),
}


def _emit_sine(builder: Any, x: Any, bits: int, quarter_turns: int) -> Any:
    """sin(x + quarter_turns·π/2). LLVM merges the work that a sine and a cosine share."""
    precision, real, whole = _PRECISIONS[bits], x.type, ir.IntType(bits)
    fused = builder.module.declare_intrinsic("llvm.fma", [real], ir.FunctionType(real, [real] * 3))

    def fma(*values: Any) -> Any:
        return builder.call(fused, [real(v) if isinstance(v, float) else v for v in values])

    def polynomial(z: Any, coefficients: tuple[float, ...]) -> Any:
        total = real(coefficients[0])
        for coefficient in coefficients[1:]:
            total = fma(total, z, coefficient)
        return total

    rounded = fma(x, 2 / math.pi, precision.rounder)
    turns = builder.fsub(rounded, real(precision.rounder))
    tail = math.pi / 2 - precision.half_pi + _HALF_PI_TAIL
    r = fma(turns, -tail, fma(turns, -precision.half_pi, x))
    size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [real]), [x])
    too_large = builder.fcmp_ordered(">", size, real(precision.limit))
    nan_bits = builder.sext(too_large, whole)
    z = builder.bitcast(builder.or_(builder.bitcast(builder.fmul(r, r), whole), nan_bits), real)
    sine = fma(builder.fmul(r, z), polynomial(z, precision.sine), r)
    cosine = fma(z, polynomial(z, precision.cosine), 1.0)

    quadrant = builder.bitcast(rounded, whole)
    odd = builder.icmp_signed("<", builder.shl(quadrant, whole(bits - 1)), whole(0))
    value = builder.select(odd, *((sine, cosine) if quarter_turns else (cosine, sine)))
    half_turn = builder.shl(builder.add(quadrant, whole(quarter_turns)), whole(bits - 2))
    sign = builder.and_(half_turn, whole(-(2 ** (bits - 1))))
    return builder.bitcast(builder.xor(builder.bitcast(value, whole), sign), real)


def _shifted_sine(argument: Any, quarter_turns: int) -> Any:
    if not isinstance(argument, types.Float | types.Integer):
        return None
    real = argument if isinstance(argument, types.Float) else types.float64

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_sine(builder, args[0], real.bitwidth, quarter_turns)

    return real(real), codegen


@primitive(math.sin)
def sin(typing_context: Any, x: Any) -> Any:
    return _shifted_sine(x, 0)


@primitive(math.cos)
def cos(typing_context: Any, x: Any) -> Any:
    return _shifted_sine(x, 1)
