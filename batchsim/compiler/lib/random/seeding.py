"""NumPy's SeedSequence, which hashes a seed into a pool, and that into a generator's state."""

import operator
import secrets
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.functions import compiled
from batchsim.compiler.lib.random.bits import next_word, wrapped
from batchsim.compiler.lib.random.outlining import call_outlined
from batchsim.compiler.lib.random.twister.state import HALF

POOL = 4
# The first constant of each hash, and the factor from one to the next.
_MIXING, _OUTPUT = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED)


def drawn_seed() -> int:
    """For a generator that was given none. Compiled code takes it from the lane's entropy."""
    return secrets.randbits(63)


@compiled
def seed_streams(seeds: np.ndarray, streams: np.ndarray) -> None:
    """Fill `streams`, uint64 (n, 4), from `seeds`, uint32 (n, 4), given low word first."""
    for row in range(len(seeds)):
        words = np.empty(4, np.uint64)
        _start_stream(words, seeds[row], POOL)
        streams[row, :4] = words


class Seeds:
    STANDS_FOR = np.random.SeedSequence

    def __init__(
        self,
        entropy: Any = None,
        *,
        spawn_key: Any = (),
        pool_size: int = POOL,
        n_children_spawned: int = 0,
    ) -> None:
        if pool_size != POOL:
            raise Unsupported("rules cannot set the pool_size of a SeedSequence")
        self.is_unseeded = entropy is None
        self.entropy = drawn_seed() if entropy is None else entropy
        self.spawn_key, self.n_children_spawned = tuple(spawn_key), n_children_spawned

    @property
    def pool(self) -> np.ndarray:
        return np.array(_pool(*self._words()), np.uint32)

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> np.ndarray:
        if np.dtype(dtype) != np.uint32 and np.dtype(dtype) != np.uint64:
            raise ValueError("only support uint32 or uint64")
        halves = np.empty(n_words * (np.dtype(dtype).itemsize // 4), np.uint32)
        call_outlined(_fill, halves, *self._words())
        if np.dtype(dtype) == np.uint32:
            return halves
        return halves[1::2].astype(np.uint64) << np.uint64(32) | halves[::2]

    def spawn(self, n_children: int) -> list["Seeds"]:
        first = self.n_children_spawned
        self.n_children_spawned += n_children
        return [self._child(first + place) for place in range(n_children)]

    def stream(self) -> np.ndarray:
        """The words of the NumPyGenerator that it seeds."""
        words = np.zeros(5, np.uint64)
        call_outlined(_start_stream, words, *self._words())
        return words

    def _child(self, number: int) -> "Seeds":
        child = Seeds(self.entropy, spawn_key=(*self.spawn_key, number))
        child.is_unseeded = self.is_unseeded
        return child

    def _words(self) -> tuple[np.ndarray, int]:
        is_number = isinstance(self.entropy, int | np.integer)
        numbers = (self.entropy,) if is_number else self.entropy
        words = np.zeros(POOL + WIDEST * (len(numbers) + len(self.spawn_key)), np.uint32)
        length = max(append_words(words, 0, numbers), POOL)
        return words, append_words(words, length, self.spawn_key)


WIDEST = 4
"""The most words that one number in a seed may have."""


def append_words(words: np.ndarray, length: int, numbers: Any) -> int:
    """Put each number's words after the first `length`, low word first. Gives the new length."""
    for given in numbers:
        number = given if isinstance(given, np.uint64) else operator.index(given)
        if number < 0:
            raise ValueError("expected non-negative integer")
        if is_long(number):
            if number.bit_length() > 32 * WIDEST:
                raise Unsupported("a seed in compiled code must be less than 2**128")
            for shift in range(0, number.bit_length(), 32):
                words[length] = number >> shift & HALF
                length += 1
            continue
        bits = wrapped(number)
        words[length], words[length + 1] = bits & np.uint64(HALF), bits >> np.uint64(32)
        length += 1 + int(bits > HALF)
    return length


def is_long(number: Any) -> bool:
    """In compiled code only a constant can be."""
    return number >= 2**63 and isinstance(number, int)


def _pool(seed: np.ndarray, length: int) -> list[int]:
    """From the first `length` words of `seed`, which are at least as many as the pool's."""
    constant, factor = _MIXING
    pool = [0] * POOL
    for place in range(POOL):
        pool[place], constant = _hashed(int(seed[place]), constant, factor)
    for turn in range(12):  # Each word is mixed into the three others.
        source = turn // 3
        target = turn % 3 + (turn % 3 >= source)
        other, constant = _hashed(pool[source], constant, factor)
        pool[target] = _mixed(pool[target], other)
    for source in range(POOL, length):
        for target in range(POOL):
            other, constant = _hashed(int(seed[source]), constant, factor)
            pool[target] = _mixed(pool[target], other)
    return pool


def _fill(out: np.ndarray, seed: np.ndarray, length: int) -> None:
    pool, (constant, factor) = np.array(_pool(seed, length)), _OUTPUT
    for place in range(len(out)):
        out[place], constant = _hashed(int(pool[place & POOL - 1]), constant, factor)


def _start_stream(words: np.ndarray, seed: np.ndarray, length: int) -> None:
    """Set the four words of PCG64."""
    halves = np.empty(8, np.uint64)
    _fill(halves, seed, length)
    # NumPy gives each 128-bit number high word first.
    start_high, start_low, high, low = [halves[n + 1] << 32 | halves[n] for n in (0, 2, 4, 6)]
    # increment = 2·sequence + 1; state = increment + start; then one step.
    step_low, step_high = low << 1 | 1, high << 1 | low >> 63
    state_low = np.add(start_low, step_low)  # Unlike `+`, this wraps without a warning.
    state_high = np.add(np.add(start_high, step_high), np.uint64(state_low < step_low))
    words[0], words[1], words[2], words[3] = state_low, state_high, step_low, step_high
    next_word(words)


def _hashed(word: int, constant: int, factor: int) -> tuple[int, int]:
    """(the hash, the next constant)"""
    following = constant * factor & HALF
    product = (word ^ constant) * following & HALF
    return product ^ product >> 16, following


def _mixed(word: int, other: int) -> int:
    difference = (0xCA01F9DD * word - 0x4973F715 * other) & HALF
    return difference ^ difference >> 16
