"""Each lane's random stream: NumPy's PCG64, seeded as `default_rng(seed)` seeds it."""

import inspect
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, overload_method, register_model

from batchsim.engine.state.generator.bits import MULTIPLIER, unit
from batchsim.jit.compiler import inlined, kernel, primitive

_WORD, _WIDE = ir.IntType(64), ir.IntType(128)
_U32, _U64 = np.uint32, np.uint64
SPLITMIX_STEP, SPLITMIX_FACTORS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_SPLITMIX = tuple(map(_U64, (SPLITMIX_STEP, *SPLITMIX_FACTORS)))


class RngType(types.Type):
    """The compiled `rng`: a pointer to a stream's words (state low, high; increment low, high)."""


RNG = RngType("rng")


@register_model(RngType)
class _RngModel(models.PrimitiveModel):
    def __init__(self, manager: Any, rng_type: RngType) -> None:
        super().__init__(manager, rng_type, _WORD.as_pointer())


@primitive(lambda rng: unit(rng.words))
def _unit(typing_context: Any, rng: Any) -> Any:
    """Advance the stream, and return its next number in [0, 1)."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = [builder.gep(args[0], [_WORD(index)]) for index in range(4)]
        parts = [builder.zext(builder.load(word), _WIDE) for word in words]
        state, step = (builder.or_(parts[i], builder.shl(parts[i + 1], _WIDE(64))) for i in (0, 2))
        state = builder.add(builder.mul(state, _WIDE(MULTIPLIER)), step)
        low, high = (builder.trunc(half, _WORD) for half in (state, builder.lshr(state, _WIDE(64))))
        builder.store(low, words[0])
        builder.store(high, words[1])
        rotate = builder.module.declare_intrinsic(
            "llvm.fshr", [_WORD], ir.FunctionType(_WORD, [_WORD] * 3)
        )
        mixed = builder.xor(high, low)
        bits = builder.call(rotate, [mixed, mixed, builder.lshr(high, _WORD(58))])
        whole = builder.sitofp(builder.lshr(bits, _WORD(11)), ir.DoubleType())
        return builder.fmul(whole, ir.DoubleType()(2.0**-53))

    return types.float64(RNG), codegen


class PlainRng:
    """The methods of RngType."""

    def __init__(self, words: np.ndarray) -> None:
        self.words = words

    def random(self) -> float:
        return _unit(self)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return np.float64(low) + (np.float64(high) - np.float64(low)) * _unit(self)

    def integers(self, low: int, high: int | None = None) -> int:
        """From `low` up to `high`, which is excluded; or from 0 up to `low`."""
        if high is None:
            return int(_unit(self) * low)
        return low + int(_unit(self) * (high - low))

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        radius = math.sqrt(-2.0 * math.log(1.0 - _unit(self)))
        return loc + scale * radius * math.cos(2.0 * math.pi * _unit(self))


def _compile_as_method(method: Any) -> None:
    def choose(*args: Any, **kwargs: Any) -> Any:
        return method

    choose.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    options = {"forceinline": True, "error_model": "numpy"}
    overload_method(RngType, method.__name__, jit_options=options)(choose)


for _method in (PlainRng.random, PlainRng.uniform, PlainRng.integers, PlainRng.normal):
    _compile_as_method(_method)


@primitive(lambda streams, lane: PlainRng(streams[lane]))
def _rng_of(typing_context: Any, streams: Any, lane: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(streams)(context, builder, args[0]).data
        return builder.gep(data, [builder.mul(args[1], _WORD(4))])

    return RNG(streams, types.int64), codegen


@inlined
def splitmix(state: np.uint64) -> tuple[np.uint64, float]:
    """One draw of SplitMix64: the new state, and a number in [0, 1)."""
    state = state + _SPLITMIX[0]
    z = (state ^ (state >> _U64(30))) * _SPLITMIX[1]
    z = (z ^ (z >> _U64(27))) * _SPLITMIX[2]
    return state, np.int64((z ^ (z >> _U64(31))) >> _U64(11)) * 2.0**-53


def _powers(first: int, ratio: int, count: int) -> np.ndarray:
    return np.array([first * ratio**n % 2**32 for n in range(count)], np.uint32)


# The successive hash constants of NumPy's SeedSequence: for mixing its pool, and for its output.
_MIXING = _powers(0x43B0D7E5, 0x931E8875, 17)
_OUTPUT = _powers(0x8B51F9DD, 0x58F38DED, 9)


@inlined
def _hashed(value: np.uint32, constants: np.ndarray, turn: int) -> np.uint32:
    product = _U32((value ^ constants[turn]) * constants[turn + 1])
    return _U32(product ^ (product >> _U32(16)))


@kernel
def seed_streams(pools: np.ndarray, streams: np.ndarray) -> None:
    """Fill `streams`, uint64 (n, 4), from seeds given as `pools`, uint32 (n, 4), low word first.

    `pools` is overwritten.
    """
    for lane in range(len(pools)):
        for word in range(4):
            pools[lane, word] = _hashed(pools[lane, word], _MIXING, word)
        for turn in range(12):  # Each word is mixed into the three others.
            source = turn // 3
            target = turn % 3 + (turn % 3 >= source)
            other = _hashed(pools[lane, source], _MIXING, 4 + turn)
            mixed = _U32(_U32(0xCA01F9DD) * pools[lane, target] - _U32(0x4973F715) * other)
            pools[lane, target] = mixed ^ (mixed >> _U32(16))
        for word in range(4):  # NumPy gives each 128-bit number high word first.
            low = _hashed(pools[lane, 2 * word % 4], _OUTPUT, 2 * word)
            high = _hashed(pools[lane, (2 * word + 1) % 4], _OUTPUT, 2 * word + 1)
            streams[lane, word ^ 1] = _U64(high) << _U64(32) | _U64(low)
        # increment = 2·sequence + 1; state = increment + start; then one step.
        step_low = streams[lane, 2] << _U64(1) | _U64(1)
        step_high = streams[lane, 3] << _U64(1) | streams[lane, 2] >> _U64(63)
        state_low = streams[lane, 0] + step_low
        streams[lane, 0] = state_low
        streams[lane, 1] += step_high + _U64(state_low < step_low)
        streams[lane, 2] = step_low
        streams[lane, 3] = step_high
        _unit(_rng_of(streams, lane))
