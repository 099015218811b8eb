"""PCG64. A stream's words are its state (low, high) and its increment (low, high)."""

from typing import Any

import numpy as np

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


def next_word(words: np.ndarray) -> np.uint64:
    """Advance the stream, and return its next 64 bits."""
    low, high, step_low, step_high = words[:4].tolist()
    state = ((high << 64 | low) * MULTIPLIER + (step_high << 64 | step_low)) % 2**128
    high, low = divmod(state, 2**64)
    words[0], words[1] = low, high
    mixed, turn = high ^ low, high >> 58
    return np.uint64((mixed >> turn | mixed << (64 - turn)) % 2**64)


def multiply_high(a: np.uint64, b: np.uint64) -> np.uint64:
    """The upper half of the 128-bit product."""
    return np.uint64(int(a) * int(b) >> 64)


def wrapped(n: Any) -> Any:
    """An integer of 64 bits or fewer, or an array of them, as uint64 in two's complement."""
    return np.asarray(n).astype(np.uint64)[()]


def unit(words: np.ndarray) -> float:
    """A number in [0, 1)."""
    return int(next_word(words) >> np.uint64(11)) * 2.0**-53
