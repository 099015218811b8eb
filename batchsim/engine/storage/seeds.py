"""From what callers pass as `seed` to each lane's stream."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.compiler.lib.random.seeding import seed_streams
from batchsim.engine.storage.arrays import Storage
from batchsim.support.checks import integer, unmasked
from batchsim.support.machine import check_memory

_MAX_SEED = 2**128 - 1
_WORD_MASK = 2**64 - 1


def derive_seeds(master: int, n: int) -> np.ndarray:
    """`n` unrelated lane seeds, int64, for `reset(seed=)`. A larger `n` only adds to the end.

    `reset(seed=s)` gives lane i the seed s + i, so neighbouring seeds share nearly all their lanes.
    Those derived from neighbouring masters share none.
    """
    master, n = integer("master", master, 0), integer("n", n, 0)
    check_memory(16 * n, f"n={n:,}")
    return _seeds_from(np.random.SeedSequence(master, spawn_key=(0x5EED,)), n)


def lane_seeds(seed: Any, num_envs: int, fresh: bool) -> tuple[np.ndarray, np.ndarray]:
    """(seeds as uint64 (B, 2), low word first; which lanes got one). `fresh` ones all get one."""
    unmasked("seed", seed)
    words = np.zeros((num_envs, 2), np.uint64)
    given = np.full(num_envs, seed is not None)
    if isinstance(seed, np.ndarray) and seed.ndim == 0:
        seed = seed.item()
    if isinstance(seed, numbers.Number):
        high, low = divmod(integer("seed", seed, 0, _MAX_SEED - num_envs), 2**64)
        words[:, 0] = np.arange(num_envs, dtype=np.uint64) + np.uint64(low)
        words[:, 1] = (words[:, 0] < np.uint64(low)) + np.uint64(high)
    elif isinstance(seed, np.ndarray | Sequence) and not isinstance(seed, str | bytes):
        _read_list(seed, words, given)
    elif seed is not None:
        raise TypeError(f"seed must be an integer, one for each lane, or None, not {seed!r}")
    if fresh and not given.all():
        words[~given, 0] = _seeds_from(np.random.SeedSequence(), num_envs)[~given]
        given[:] = True
    return words, given


def given_seeds(seed: Any, num_envs: int) -> list[int | None]:
    """Each lane's, as Python's number. None where it has been given none."""
    if seed is None:
        return [None] * num_envs
    words, given = lane_seeds(seed, num_envs, False)
    pairs = zip(words.tolist(), given.tolist(), strict=True)
    return [high << 64 | low if is_given else None for (low, high), is_given in pairs]


def seed_lanes(storage: Storage, words: np.ndarray, chosen: np.ndarray) -> None:
    """Start the streams of the `chosen` lanes again from their seeds."""
    lanes = slice(None) if chosen.all() else np.flatnonzero(chosen)
    seeds = words[lanes]
    streams = np.empty((len(seeds), 4), np.uint64)
    seed_streams(seeds.astype("<u8").view("<u4"), streams)
    storage.arrays["lane.stream"][lanes, :4] = streams
    # With numpy_streams, a 32-bit draw keeps the other half of its word there for the next one.
    storage.arrays["lane.stream"][lanes, 4:] = 0
    storage.arrays["lane.seed"][lanes] = seeds[:, 0]
    # Parameters are drawn from a stream apart, so that drawing them changes no episode's start.
    storage.arrays["lane.redraw_stream"][lanes] = streams[:, 3]


def _seeds_from(sequence: np.random.SeedSequence, n: int) -> np.ndarray:
    return (np.random.PCG64(sequence).random_raw(n) >> np.uint64(1)).astype(np.int64)


def _read_list(seeds: Any, words: np.ndarray, given: np.ndarray) -> None:
    if len(seeds) != len(words):
        raise ValueError(f"seed must have {len(words):,} entries, one a lane, not {len(seeds):,}")
    if isinstance(seeds, np.ndarray) or set(map(type, seeds)) == {int}:
        array = np.asarray(seeds)
        if array.ndim != 1:
            raise ValueError(f"seed must have shape ({len(words)},), not {array.shape}")
        if array.dtype.kind in "iu" and array.min() >= 0:
            words[:, 0] = array
            return
    for lane, seed in enumerate(seeds):  # Only with None, huge or bad seeds among them.
        given[lane] = seed is not None
        if seed is not None:
            number = integer(f"the seed of lane {lane}", seed, 0, _MAX_SEED)
            words[lane] = number & _WORD_MASK, number >> 64
