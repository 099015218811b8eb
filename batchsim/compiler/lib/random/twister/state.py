"""MT19937. A stream's words are 32 bits wide: the 624 of its key, and then those named below.

The whole key is renewed at once, with vector instructions. Between times a draw reads only its own
word and the position, which matters where thousands of lanes do not fit the processor's cache.
"""

import numpy as np

from batchsim.compiler.lib.random.outlining import outlined

KEY = 624
POSITION = 624
"""Of the next word of the key to be used."""
HAS_SPARE, SPARE = 625, 626
"""Normal variables come in pairs. The one that is left over takes two words."""
IS_UNSEEDED = 628
LENGTH = 629
HALF = 2**32 - 1
_LAG = 397


def next_32(words: np.ndarray) -> int:
    position = int(words[POSITION])
    if position >= KEY:
        _twist(words)
        position = 0
    words[POSITION] = position + 1
    y = int(words[position])
    y ^= y >> 11
    y ^= y << 7 & 0x9D2C5680
    y ^= y << 15 & 0xEFC60000
    return y ^ y >> 18


half_word = outlined(next_32)


@outlined
def unit(words: np.ndarray) -> float:
    high = next_32(words) >> 5
    return (high << 26 | next_32(words) >> 6) * 2.0**-53


@outlined
def _twist(words: np.ndarray) -> None:
    for i in range(KEY - _LAG):
        words[i] = words[i + _LAG] ^ _twisted(words[i], words[i + 1])
    for i in range(KEY - _LAG, KEY - 1):
        words[i] = words[i + _LAG - KEY] ^ _twisted(words[i], words[i + 1])
    words[KEY - 1] = words[_LAG - 1] ^ _twisted(words[KEY - 1], words[0])


def _twisted(word: np.uint32, following: np.uint32) -> np.uint32:
    joined = word & np.uint32(2**31) | following & np.uint32(2**31 - 1)
    return joined >> np.uint32(1) ^ (following & np.uint32(1)) * np.uint32(0x9908B0DF)


@outlined
def seed_with_number(words: np.ndarray, seed: int) -> None:
    for i in range(KEY):
        words[i] = seed
        seed = (1812433253 * (seed ^ seed >> 30) + i + 1) & HALF
    words[POSITION] = KEY


@outlined
def seed_with_array(words: np.ndarray, seeds: np.ndarray, length: int) -> None:
    """From the first `length` of `seeds`."""
    seed_with_number(words, 19650218)
    stirs, i = max(KEY, length), 1
    for turn in range(stirs + KEY - 1):
        before = int(words[i - 1]) ^ int(words[i - 1]) >> 30
        if turn < stirs:
            j = turn % length
            words[i] = ((int(words[i]) ^ before * 1664525) + int(seeds[j]) + j) & HALF
        else:
            words[i] = ((int(words[i]) ^ before * 1566083941) - i) & HALF
        i += 1
        if i == KEY:
            words[0], i = words[KEY - 1], 1
    words[0] = 2**31


def keep_spare(words: np.ndarray, x: float) -> None:
    bits = bits_of(x)
    words[HAS_SPARE] = 1
    words[SPARE], words[SPARE + 1] = bits & np.uint64(HALF), bits >> np.uint64(32)


def spare(words: np.ndarray) -> float:
    """Zero if there is none."""
    return float_of(np.uint64(words[SPARE + 1]) << np.uint64(32) | np.uint64(words[SPARE]))


def take_spare(words: np.ndarray) -> float:
    x = spare(words)
    words[HAS_SPARE] = words[SPARE] = words[SPARE + 1] = 0
    return x


def bits_of(x: float) -> np.uint64:
    return np.float64(x).view(np.uint64)


def float_of(bits: np.uint64) -> float:
    return float(bits.view(np.float64))
