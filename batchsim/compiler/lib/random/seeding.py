"""Seeding PCG64 streams as NumPy's `default_rng(seed)` does."""

import numpy as np

from batchsim.compiler.functions import compiled
from batchsim.compiler.lib.random.bits import next_word


def _powers(first: int, ratio: int, count: int) -> np.ndarray:
    return np.array([first * ratio**n % 2**32 for n in range(count)], np.uint32)


# The successive hash constants of NumPy's SeedSequence: for mixing its pool, and for its output.
_MIXING = _powers(0x43B0D7E5, 0x931E8875, 17)
_OUTPUT = _powers(0x8B51F9DD, 0x58F38DED, 9)


@compiled
def seed_streams(seeds: np.ndarray, streams: np.ndarray) -> None:
    """Fill `streams`, uint64 (n, 4), from `seeds`, uint32 (n, 4), given low word first."""
    for row in range(len(seeds)):
        pool = [_hashed(seeds[row, word], _MIXING, word) for word in range(4)]
        for turn in range(12):  # Each word is mixed into the three others.
            source = turn // 3
            target = turn % 3 + (turn % 3 >= source)
            other = _hashed(pool[source], _MIXING, 4 + turn)
            mixed = np.uint32(0xCA01F9DD) * pool[target] - np.uint32(0x4973F715) * other
            pool[target] = mixed ^ (mixed >> 16)
        halves = [np.uint64(_hashed(pool[word % 4], _OUTPUT, word)) for word in range(8)]
        # NumPy gives each 128-bit number high word first.
        start_high, start_low, high, low = [halves[n + 1] << 32 | halves[n] for n in (0, 2, 4, 6)]
        # increment = 2·sequence + 1; state = increment + start; then one step.
        step_low, step_high = low << 1 | 1, high << 1 | low >> 63
        state_low = start_low + step_low
        state_high = start_high + step_high + np.uint64(state_low < step_low)
        words = np.array([state_low, state_high, step_low, step_high])
        next_word(words)
        streams[row, :4] = words


def _hashed(value: np.uint32, constants: np.ndarray, turn: int) -> np.uint32:
    """SeedSequence's hash of one word, with the constants that it has reached by this turn."""
    product = (value ^ constants[turn]) * constants[turn + 1]
    return product ^ (product >> 16)
