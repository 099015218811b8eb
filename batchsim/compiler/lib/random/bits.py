"""Random bits from a stream, whose state is an array of words. That array's type tells its kind.

PCG64 has four uint64: its state (low, high) and its increment (low, high). NumPy splits a word
between two 32-bit draws, so its streams have a fifth, with the unused half plus 2³², or else zero.
A Mersenne Twister has uint32.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.lib.random.outlining import sampler
from batchsim.compiler.lib.random.twister import state as twister
from batchsim.compiler.lib.random.twister.state import HALF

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


def signed(n: np.uint64) -> np.int64:
    """The reverse of `wrapped`."""
    return n.astype(np.int64)


def is_twister(words: np.ndarray) -> bool:
    """If so, samplers keep to the older algorithms of `np.random.RandomState`."""
    return words.itemsize == 4


def unit(words: np.ndarray) -> float:
    """A number in [0, 1)."""
    if is_twister(words):
        return twister.unit(words)
    return int(next_word(words) >> np.uint64(11)) * 2.0**-53


def half_word(words: np.ndarray) -> int:
    """32 bits."""
    if is_twister(words):
        return twister.half_word(words)
    if len(words) == 4:
        return int(next_word(words) >> np.uint64(32))
    kept = int(words[4])
    if kept:
        words[4] = 0
        return kept & HALF
    word = next_word(words)
    words[4] = word >> np.uint64(32) | np.uint64(2**32)
    return int(word & np.uint64(HALF))


def pieces(words: np.ndarray, bits: int) -> Callable[[], int]:
    """Draws of fewer than 32 bits. NumPy cuts them from half words, afresh in each call."""
    # The bits that are left, below a leading 1 that marks how many there are.
    unused = np.ones(1, np.int64)

    def piece() -> int:
        held = int(unused[0]) if unused[0] > 1 else half_word(words) | 2**32
        unused[0] = held >> bits
        return held & (2**bits - 1)

    return piece


def masked(draw: Callable[[], Any], top: Any) -> Any:
    """From 0 to `top`: a draw is masked to its width, and rejected if it is still too large."""
    mask = top
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    while True:
        drawn = draw() & mask
        if drawn <= top:
            return drawn


@sampler
def masked_index(words: np.ndarray, top: int) -> int:
    """`masked`, for a `top` below 2³². Nothing is drawn if that is zero."""
    draw = twister.next_32 if is_twister(words) else half_word
    return masked(lambda: draw(words), top) if top else 0
