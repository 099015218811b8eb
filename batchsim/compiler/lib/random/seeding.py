"""Each lane's random stream: NumPy's PCG64, seeded as `default_rng(seed)` seeds it."""

import numpy as np

from batchsim.compiler.backend.compiler import inlined, kernel
from batchsim.compiler.lib.random.bits import MULTIPLIER

_U32, _U64 = np.uint32, np.uint64
_FACTOR_HIGH, _FACTOR_LOW = map(_U64, divmod(MULTIPLIER, 2**64))
_HALF, _LOW_HALF = _U64(32), _U64(2**32 - 1)


def _powers(first: int, ratio: int, count: int) -> np.ndarray:
    return np.array([first * ratio**n % 2**32 for n in range(count)], np.uint32)


# The successive hash constants of NumPy's SeedSequence: for mixing its pool, and for its output.
_MIXING = _powers(0x43B0D7E5, 0x931E8875, 17)
_OUTPUT = _powers(0x8B51F9DD, 0x58F38DED, 9)


@inlined
def _hashed(value: np.uint32, constants: np.ndarray, turn: int) -> np.uint32:
    product = _U32((value ^ constants[turn]) * constants[turn + 1])
    return _U32(product ^ (product >> _U32(16)))


@inlined
def _upper_half(word: np.uint64) -> np.uint64:
    """Of its 128-bit product with the multiplier's low word."""
    low, high = word & _LOW_HALF, word >> _HALF
    middle = high * (_FACTOR_LOW & _LOW_HALF) + (low * (_FACTOR_LOW & _LOW_HALF) >> _HALF)
    other = low * (_FACTOR_LOW >> _HALF) + (middle & _LOW_HALF)
    return high * (_FACTOR_LOW >> _HALF) + (middle >> _HALF) + (other >> _HALF)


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
        state_high = streams[lane, 1] + step_high + _U64(state_low < step_low)
        low = state_low * _FACTOR_LOW + step_low
        high = _upper_half(state_low) + state_low * _FACTOR_HIGH + state_high * _FACTOR_LOW
        streams[lane, 0], streams[lane, 1] = low, high + step_high + _U64(low < step_low)
        streams[lane, 2], streams[lane, 3] = step_low, step_high
