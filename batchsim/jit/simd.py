"""`Vec`: 16 float32 values that compiled code treats as one number.

LLVM maps it to whatever registers the CPU has (two with AVX2, four with NEON). The networks put one
sample in each element, so a sample's result never depends on its neighbours. Vecs live in arrays of
shape (n, WIDTH). Operators mix them with scalars, and a comparison gives 0 or 1.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from batchsim.jit.compiler import inlined

WIDTH = 16

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LN2, _SQRT2 = math.log(2), math.sqrt(2)


class _VecType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vec")


_VEC = _VecType()


@register_model(_VecType)
class _VecModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _shuffle(builder: Any, vector: Any, order: list[int], second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, second or vector, mask)


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VEC:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * WIDTH)


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that calls `emit(builder, *vectors)`, with scalar arguments widened."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_widened(context, builder, *pair) for pair in pairs))

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, vectors)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(symbol, a, b), _FLOATS([1.0] * WIDTH), _FLOATS([0.0] * WIDTH)
    )


def _define(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a, b: _VEC if _VEC in (a, b) else None)
    for kinds in ((_VEC, _VEC), (_VEC, types.Number), (types.Number, _VEC)):
        lower_builtin(function, *kinds)(_elementwise(emit))


for _function, _emit in {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
    operator.lt: _comparison("<"),
    operator.eq: _comparison("=="),
}.items():
    _define(_function, _emit)


@intrinsic
def splat(_: Any, x: Any) -> Any:
    return _VEC(x), _elementwise(lambda builder, x: x)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, as one instruction where the CPU has it."""
    return _VEC(a, b, c), _elementwise(_llvm("fmuladd"))


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _VEC(x), _elementwise(_llvm("sqrt"))


@intrinsic
def _floor(_: Any, x: Any) -> Any:
    return _VEC(x), _elementwise(_llvm("floor"))


@intrinsic
def at_least(_: Any, x: Any, low: Any) -> Any:
    """The larger of the two. NaN in `x` stays NaN."""
    return _VEC(x, low), _elementwise(lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))


@intrinsic
def at_most(_: Any, x: Any, high: Any) -> Any:
    """The smaller of the two. NaN in `x` stays NaN."""
    return _VEC(x, high), _elementwise(lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x))


@intrinsic
def _power_of_two(_: Any, whole: Any) -> Any:
    def emit(builder: Any, whole: Any) -> Any:
        # The sum's low bits hold the biased exponent; unlike a conversion, this is defined for NaN.
        shifted = builder.fadd(whole, _FLOATS([2.0**_MANTISSA_BITS + _EXPONENT_BIAS] * WIDTH))
        bits = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS([_MANTISSA_BITS] * WIDTH))
        return builder.bitcast(bits, _FLOATS)

    return _VEC(whole), _elementwise(emit)


@intrinsic
def _binary_exponent(_: Any, positive: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        biased = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS([_MANTISSA_BITS] * WIDTH))
        return builder.sitofp(builder.sub(biased, _INTEGERS([_EXPONENT_BIAS] * WIDTH)), _FLOATS)

    return _VEC(positive), _elementwise(emit)


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the elements, in a fixed order."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = builder.fadd(_shuffle(builder, vector, low), _shuffle(builder, vector, high))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float32(x), generate


def _address(context: Any, builder: Any, signature: Any, args: Any, unit: Any) -> Any:
    """A pointer to item args[1] of the array args[0], seen as a flat run of `unit`s."""
    kind = signature.args[0]
    if kind.dtype != types.float32 or kind.layout != "C":
        raise TypeError(f"a contiguous float32 array is needed, not {kind}")
    # These loops are short and already wide. Unrolling them slows both compiling and running.
    builder.function.attributes.add("optsize")
    array = context.make_array(kind)(context, builder, args[0])
    if context.enable_boundscheck:
        count = builder.udiv(array.nitems, array.nitems.type(getattr(unit, "count", 1)))
        cgutils.do_boundscheck(context, builder, args[1], count)
    return builder.gep(builder.bitcast(array.data, unit.as_pointer()), [args[1]], inbounds=True)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

    return _VEC(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _FLOATS), align=4)

    return types.none(array, types.intp, _VEC), generate


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """array.flat[index], without the test for a negative index that slows an inner loop."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _FLOATS.element))

    return types.float32(array, types.intp), generate


@intrinsic
def add_totals(_: Any, array: Any, index: Any, count: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Add the totals of the first `count` of four Vecs to array[index:], which must hold four.

    Folding them together takes a third of the instructions that four `total`s would.
    """

    def fold(builder: Any, left: Any, right: Any, run: int) -> Any:
        """Halve each run of `run` elements in the two, by adding its halves."""
        size = left.type.count * (1 if right is None else 2)
        low = [place for place in range(size) if place % run < run // 2]
        halves = (low, [place + run // 2 for place in low])
        return builder.fadd(*(_shuffle(builder, left, half, right) for half in halves))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sums = fold(
            builder, fold(builder, args[3], args[4], 16), fold(builder, args[5], args[6], 16), 8
        )
        sums = fold(builder, fold(builder, sums, None, 4), None, 2)
        places = ir.VectorType(ir.IntType(32), 4)
        limit = builder.trunc(args[2], places.element)
        limits = _shuffle(
            builder, builder.insert_element(places(None), limit, limit.type(0)), [0] * 4
        )
        wanted = builder.icmp_signed("<", places([0, 1, 2, 3]), limits)
        first = _address(context, builder, signature, args, _FLOATS.element)
        target = builder.bitcast(first, sums.type.as_pointer())
        before = builder.load(target, align=4)
        builder.store(builder.select(wanted, builder.fadd(before, sums), before), target, align=4)

    return types.none(array, types.intp, types.intp, *[_VEC] * 4), generate


@inlined
def clip(x: Any, low: Any, high: Any) -> Any:
    return at_most(at_least(x, low), high)


@inlined
def tanh(x: Any) -> Any:
    """Lambert's continued fraction: within 2e-6 for |x| < 3, and 1e-4 everywhere."""
    x = clip(x, -4.97, 4.97)
    square = x * x
    above = fma(fma(square + 378.0, square, 17325.0), square, 135135.0)
    below = fma(fma(fma(square, 28.0, 3150.0), square, 62370.0), square, 135135.0)
    return x * above / below


@inlined
def exp(x: Any) -> Any:
    """Saturates at |x| = 30, so that no product of results overflows or turns subnormal."""
    x = clip(x, -30.0, 30.0)
    whole = _floor(fma(x, 1 / _LN2, 0.5))
    rest = fma(whole, -_LN2, x)
    series = fma(fma(fma(rest, 1 / 720, 1 / 120), rest, 1 / 24), rest, 1 / 6)
    return fma(fma(fma(series, rest, 0.5), rest, 1.0), rest, 1.0) * _power_of_two(whole)


@inlined
def log(positive: Any) -> Any:
    whole = _binary_exponent(positive * _SQRT2)
    near_one = positive * _power_of_two(0.0 - whole)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    series = fma(fma(fma(square, 2 / 7, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(whole, _LN2, series * ratio)
