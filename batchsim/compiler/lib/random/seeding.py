"""NumPy's SeedSequence, which hashes a seed into a pool, and that into a generator's state.

A *lineage* is all that it needs of a seed, as six uint32: the pool, the constant that the hash has
reached, and how many children have been spawned. With a constant of zero there can be none.
"""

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
CONSTANT, SPAWNED, LINEAGE = 4, 5, 6
WIDEST = 4
"""The most words that one number in a seed may have."""
# The first constant of each hash, and the factor from one to the next.
_MIXING, _OUTPUT = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED)


def drawn_seed() -> int:
    """For a generator that was given none. Compiled code takes it from the lane's entropy."""
    return secrets.randbits(63)


@compiled
def seed_streams(seeds: np.ndarray, streams: np.ndarray) -> None:
    """Fill `streams`, uint64 (n, 4), from `seeds`, uint32 (n, 4), given low word first."""
    for row in range(len(seeds)):
        words, lineage = np.empty(4, np.uint64), np.empty(LINEAGE, np.uint32)
        _begin(lineage, seeds[row], POOL)
        _start_stream(words, lineage)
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
            raise Unsupported("compiled code cannot set the pool_size of a SeedSequence")
        self.is_unseeded = entropy is None
        self.entropy = drawn_seed() if entropy is None else entropy
        self.spawn_key, self.n_children_spawned = tuple(spawn_key), n_children_spawned

    @property
    def pool(self) -> np.ndarray:
        return self.lineage()[:POOL]

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> np.ndarray:
        return generated(self.lineage(), n_words, dtype)

    def spawn(self, n_children: int) -> list["Seeds"]:
        note_spawner("SeedSequence")
        first = self.n_children_spawned
        self.n_children_spawned += n_children
        return [self._child(first + place) for place in range(n_children)]

    def lineage(self) -> np.ndarray:
        lineage = np.empty(LINEAGE, np.uint32)
        call_outlined(_begin, lineage, *self._words())
        lineage[SPAWNED] = self.n_children_spawned
        return lineage

    def _child(self, number: int) -> "Seeds":
        child = Seeds(self.entropy, spawn_key=(*self.spawn_key, number))
        child.is_unseeded = self.is_unseeded
        return child

    def _words(self) -> tuple[np.ndarray, int]:
        is_number = isinstance(self.entropy, int | np.integer)
        numbers: Any = (self.entropy,) if is_number else self.entropy
        words = np.zeros(POOL + WIDEST * (len(numbers) + len(self.spawn_key)), np.uint32)
        length = max(append_words(words, 0, numbers), POOL)
        return words, append_words(words, length, self.spawn_key)


def note_spawner(kind: str) -> None:
    """A generator counts its children with its SeedSequence, but their stand-ins count apart."""


def stream_of(lineage: np.ndarray) -> np.ndarray:
    """The words of the NumPyGenerator that it seeds."""
    words = np.zeros(5, np.uint64)
    call_outlined(_start_stream, words, lineage)
    return words


def generated(lineage: np.ndarray, n_words: int, dtype: DTypeLike) -> np.ndarray:
    if np.dtype(dtype) != np.uint32 and np.dtype(dtype) != np.uint64:
        raise ValueError("only support uint32 or uint64")
    halves = np.empty(n_words * (np.dtype(dtype).itemsize // 4), np.uint32)
    call_outlined(_fill, halves, lineage)
    if np.dtype(dtype) == np.uint32:
        return halves
    return halves[1::2].astype(np.uint64) << np.uint64(32) | halves[::2]


def next_child(lineage: np.ndarray) -> np.ndarray:
    if not lineage[CONSTANT]:
        raise TypeError("The underlying SeedSequence does not implement spawning.")
    child = lineage.copy()
    call_outlined(_absorb, child, int(lineage[SPAWNED]))
    child[SPAWNED] = 0
    lineage[SPAWNED] += 1
    return child


def lineage_of(seeds: Any) -> np.ndarray:
    """Of a real SeedSequence."""
    if type(seeds) is not np.random.SeedSequence or seeds.pool_size != POOL:
        return np.zeros(LINEAGE, np.uint32)
    absorbed = max(_word_count(seeds.entropy), POOL) + _word_count(seeds.spawn_key)
    constant = _MIXING[0] * pow(_MIXING[1], POOL * absorbed, 2**32) & HALF
    return np.array([*seeds.pool.tolist(), constant, seeds.n_children_spawned], np.uint32)


def _word_count(seed: Any) -> int:
    if isinstance(seed, str):
        return _word_count(int(seed, 16 if seed.startswith("0x") else 10))
    if isinstance(seed, int | np.integer):
        return max(-(-int(seed).bit_length() // 32), 1)
    return sum(map(_word_count, seed))


def append_words(words: np.ndarray, length: int, numbers: Any) -> int:
    """Put each number's words after the first `length`, low word first. Gives the new length."""
    for given in numbers:
        number: Any = given if isinstance(given, np.uint64) else operator.index(given)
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


def _begin(lineage: np.ndarray, seed: np.ndarray, length: int) -> None:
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
    for place, word in enumerate([*pool, constant, 0]):
        lineage[place] = word
    for source in range(POOL, length):
        _absorb(lineage, int(seed[source]))


def _absorb(lineage: np.ndarray, word: int) -> None:
    constant = int(lineage[CONSTANT])
    for target in range(POOL):
        other, constant = _hashed(word, constant, _MIXING[1])
        lineage[target] = _mixed(int(lineage[target]), other)
    lineage[CONSTANT] = constant


def _fill(out: np.ndarray, lineage: np.ndarray) -> None:
    constant, factor = _OUTPUT
    for place in range(len(out)):
        out[place], constant = _hashed(int(lineage[place & POOL - 1]), constant, factor)


def _start_stream(words: np.ndarray, lineage: np.ndarray) -> None:
    """Set the four words of PCG64."""
    halves = np.empty(8, np.uint64)
    _fill(halves, lineage)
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
