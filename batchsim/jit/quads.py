"""A *quad*: four symbols' float64 values, which compiled code treats as one number.

LLVM cannot vectorise a loop over orders by itself, since each one's random draw depends on how many
were filled before it. Uncompiled, a quad is a NumPy array of four, and so is a comparison's mask.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import lower_builtin, models, register_model, type_callable

from batchsim.engine.state.streams import SPLITMIX_FACTORS, SPLITMIX_STEP, splitmix
from batchsim.jit.compiler import primitive

WIDTH = 4

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_FLOATS, _WORDS, _FLAGS = (ir.VectorType(t, WIDTH) for t in (ir.DoubleType(), _WORD, ir.IntType(1)))


class _VectorType(types.Type):
    pass


_QUAD, _MASK = _VectorType("Quad"), _VectorType("QuadMask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _QUAD else _FLAGS)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    """Places from WIDTH on are zeros."""
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INDEX, WIDTH)(order))


def _repeated(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, WIDTH)(None), scalar, _INDEX(0))
    return _shuffled(builder, first, [0] * WIDTH)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that calls `emit(builder, *vectors)`, with numbers repeated to fit."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, _VectorType)
            else _repeated(builder, context.cast(builder, value, kind, types.float64))
            for value, kind in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return codegen


def _operator(function: Any, emit: Callable[..., Any], takes: Any, gives: Any) -> None:
    type_callable(function)(lambda _: lambda a, b: gives if takes in (a, b) else None)
    for kinds in ((takes, takes), (takes, types.Number), (types.Number, takes)):
        lower_builtin(function, *kinds)(_elementwise(emit))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


_operator(operator.add, ir.IRBuilder.fadd, _QUAD, _QUAD)
_operator(operator.sub, ir.IRBuilder.fsub, _QUAD, _QUAD)
_operator(operator.mul, ir.IRBuilder.fmul, _QUAD, _QUAD)
_operator(operator.truediv, ir.IRBuilder.fdiv, _QUAD, _QUAD)
_operator(operator.gt, _comparison(">"), _QUAD, _MASK)
_operator(operator.ge, _comparison(">="), _QUAD, _MASK)
_operator(operator.and_, ir.IRBuilder.and_, _MASK, _MASK)


def _llvm(name: str) -> Callable[..., Any]:
    return _elementwise(lambda builder, *args: _call(builder, f"{name}.v4f64", _FLOATS, *args))


@primitive(np.abs)
def magnitude(_: Any, x: Any) -> Any:
    return _QUAD(x), _llvm("fabs")


@primitive(np.sqrt)
def sqrt(_: Any, x: Any) -> Any:
    return _QUAD(x), _llvm("sqrt")


@primitive(np.copysign)
def copysign(_: Any, x: Any, sign: Any) -> Any:
    return _QUAD(x, sign), _llvm("copysign")


@primitive(np.where)
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _QUAD(mask, chosen, otherwise), _elementwise(ir.IRBuilder.select)


@primitive(np.count_nonzero)
def count(_: Any, mask: Any) -> Any:
    def emit(builder: Any, mask: Any) -> Any:
        return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), _WORD))

    return types.int64(mask), _elementwise(emit)


@primitive(lambda total, x: total + x[0] + x[1] + x[2] + x[3])
def add_up(_: Any, total: Any, x: Any) -> Any:
    """`total` plus each element in turn: sums run in symbol order."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "vector.reduce.fadd.v4f64", args[0].type, *args)

    return types.float64(types.float64, x), codegen


def _plain_draws(stream: np.uint64, mask: np.ndarray) -> tuple[np.uint64, np.ndarray]:
    units = np.zeros(WIDTH)
    for place in np.flatnonzero(mask):
        stream, units[place] = splitmix(stream)
    return stream, units


@primitive(_plain_draws)
def draws(_: Any, stream: Any, mask: Any) -> Any:
    """`splitmix` for each place in `mask`. Its state only counts, so no draw waits for another."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def words(value: int) -> Any:
            return _WORDS([value] * WIDTH)

        steps = builder.select(args[1], words(SPLITMIX_STEP), words(0))
        for earlier in ([4, 0, 1, 2], [4, 4, 0, 1]):  # A running sum.
            steps = builder.add(steps, _shuffled(builder, steps, earlier))
        z = builder.add(_repeated(builder, args[0]), steps)
        for shift, factor in zip((30, 27, 31), (*SPLITMIX_FACTORS, 1), strict=True):
            z = builder.mul(builder.xor(z, builder.lshr(z, words(shift))), words(factor))
        whole = builder.uitofp(builder.lshr(z, words(11)), _FLOATS)
        units = builder.fmul(whole, _FLOATS([2.0**-53] * WIDTH))
        taken = builder.ctpop(builder.zext(builder.bitcast(args[1], ir.IntType(WIDTH)), _WORD))
        stream = builder.add(args[0], builder.mul(taken, _WORD(SPLITMIX_STEP)))
        return context.make_tuple(builder, signature.return_type, [stream, units])

    return types.Tuple((types.uint64, _QUAD))(types.uint64, mask), codegen


def _place(context: Any, builder: Any, kind: Any, array: Any, start: Any, stop: Any) -> Any:
    """(the suffix of LLVM's names for its type, a pointer to four items, those before `stop`)."""
    array = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK:
        for index in (start, builder.sub(stop, _WORD(1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    item = array.data.type.pointee
    pointer = builder.gep(array.data, [start])
    left = _repeated(builder, builder.sub(stop, start))
    inside = builder.icmp_signed("<", _WORDS(list(range(WIDTH))), left)
    vectors = builder.bitcast(pointer, ir.VectorType(item, WIDTH).as_pointer())
    return f"v4{item.intrinsic_name}.p0", vectors, inside


def _plain_load(array: np.ndarray, start: int, stop: int) -> np.ndarray:
    values = array[start : min(start + WIDTH, stop)]
    return np.concatenate([values, np.zeros(WIDTH - len(values))])


@primitive(_plain_load)
def load(_: Any, array: Any, start: Any, stop: Any) -> Any:
    """Four items of a contiguous array, from `start`, with zeros from `stop` on."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, pointer, inside = _place(context, builder, array, *args)
        kind = pointer.type.pointee
        values = _call(builder, f"masked.load.{name}", kind, pointer, _INDEX(1), inside, kind(None))
        if array.dtype == types.float64:
            return values
        return (builder.fpext if array.dtype == types.float32 else builder.sitofp)(values, _FLOATS)

    return _QUAD(array, types.int64, types.int64), codegen


def _plain_store(array: np.ndarray, start: int, stop: int, x: np.ndarray) -> None:
    array[start : min(start + WIDTH, stop)] = x[: stop - start]


@primitive(_plain_store)
def store(_: Any, array: Any, start: Any, stop: Any, x: Any) -> Any:
    """Write those of the four that lie before `stop`, into a contiguous array of floats."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        name, pointer, inside = _place(context, builder, array, *args[:3])
        values = args[3]
        if array.dtype == types.float32:
            values = builder.fptrunc(values, pointer.type.pointee)
        is_whole = builder.icmp_signed("<=", builder.add(args[1], _WORD(WIDTH)), args[2])
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:  # Some CPUs are slow to store through a mask.
                builder.store(values, pointer, align=1)
            with part:
                name = f"masked.store.{name}"
                _call(builder, name, ir.VoidType(), values, pointer, _INDEX(1), inside)

    return types.void(array, types.int64, types.int64, x), codegen
