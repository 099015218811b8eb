"""The primitives that need more than 64 bits: quads, and the lanes' random streams."""

import functools
from typing import Any

import numpy as np

from batchsim.compiler.ir import quads as code
from batchsim.compiler.ir.code import Value
from batchsim.compiler.lib import quads
from batchsim.compiler.lib import random as generator
from batchsim.compiler.lib.random.splitmix import SPLITMIX_STEP
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import Opaque
from batchsim.compiler.values.numbers import FLOAT, INT, UINT, Num, convert, llvm_intrinsic, operand
from batchsim.compiler.values.trace import trace

_ARITHMETIC = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "truediv": "fdiv",
    "and": "and",
    "or": "or",
}
_unchanged = functools.partial(intrinsic, folds=False)


def _call(function: tuple[str, str], result: str, *args: Value) -> Value:
    trace().extra[function[1]] = None
    return trace().emit("call", result, *args, detail=function[0])


def _quad(x: Any) -> Value:
    return (
        x.value if isinstance(x, Opaque) else _call(code.repeated(), code.QUAD, operand(x, FLOAT))
    )


def operate(name: str, a: Any, b: Any) -> Opaque:
    args = _quad(a), _quad(b)
    if name in _ARITHMETIC:
        return Opaque(trace().emit("binary", args[0].type, *args, detail=_ARITHMETIC[name]))
    return Opaque(
        trace().emit(
            "compare", code.MASK, *args, detail="fcmp une" if name == "ne" else f"fcmp o{name}"
        )
    )


def _intrinsic(name: str, *xs: Any) -> Opaque:
    return Opaque(trace().emit("intrinsic", code.QUAD, *map(_quad, xs), detail=name))


_unchanged(quads.magnitude)(functools.partial(_intrinsic, "fabs"))
_unchanged(quads.sqrt)(functools.partial(_intrinsic, "sqrt"))
_unchanged(quads.copysign)(functools.partial(_intrinsic, "copysign"))
_unchanged(quads.where)(lambda *xs: Opaque(trace().emit("select", code.QUAD, *map(_quad, xs))))
_unchanged(quads.add_up)(
    lambda total, x: Num(_call(code.add_up(), "double", operand(total, FLOAT), x.value), FLOAT)
)


@_unchanged(quads.count)
def _count(mask: Opaque) -> Num:
    return Num(_call(code.count(), "i64", mask.value), INT, True)


@_unchanged(quads.draws)
def _draws(stream: Any, mask: Opaque) -> tuple[Any, Opaque]:
    units = _call(code.draws(), code.QUAD, operand(stream, UINT), mask.value)
    return stream + convert(_count(mask), UINT) * np.uint64(SPLITMIX_STEP), Opaque(units)


def _place(array: Array, start: Any, stop: Any) -> tuple[Value, Value]:
    return arrays.address(array, start), operand(stop - start, INT)


@_unchanged(quads.load)
def _load(array: Array, start: Any, stop: Any) -> Opaque:
    return Opaque(_call(code.load(array.memory.item), code.QUAD, *_place(array, start, stop)))


@_unchanged(quads.store)
def _store(array: Array, start: Any, stop: Any, x: Any) -> None:
    _call(code.store(array.memory.item), "void", *_place(array, start, stop), _quad(x))
    arrays.forget(array.memory)


@_unchanged(generator.multiply_high)
def _multiply_high(a: Any, b: Any) -> Any:
    return Num(trace().emit("multiply_high", "i64", operand(a, UINT), operand(b, UINT)), UINT)


@_unchanged(generator.next_word)
def _next_word(words: Array) -> Any:
    low, high, step_low, step_high = map(words.get, range(4))
    factor_high, factor_low = map(np.uint64, divmod(generator.MULTIPLIER, 2**64))
    high = _multiply_high(low, factor_low) + low * factor_high + high * factor_low + step_high
    low = low * factor_low + step_low
    high = high + convert(low < step_low, UINT)
    words.put([0], low)
    words.put([1], high)
    return llvm_intrinsic("fshr", UINT, high ^ low, high ^ low, high >> 58)
