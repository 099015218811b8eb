"""Random numbers addressed by counters: a draw depends on its address, and on no earlier draw."""

import math

import numpy as np

from batchsim.engine.state.streams import SPLITMIX_FACTORS, SPLITMIX_STEP
from batchsim.jit.compiler import inlined

_GOLDEN = np.uint64(SPLITMIX_STEP)
_MIX_1, _MIX_2 = map(np.uint64, SPLITMIX_FACTORS)
_UNIT = np.float32(2.0**-24)
_TURN = np.float32(2 * math.pi)


@inlined
def branch(key: np.uint64, counter: int) -> np.uint64:
    """64 random bits, which also serve as a new key: draw `counter` of SplitMix64 from `key`."""
    z = np.uint64(key) + np.uint64(counter + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return z ^ (z >> np.uint64(31))


@inlined
def uniform(bits: np.uint64) -> np.float32:
    """In [0, 1), from the top 24 bits."""
    return np.float32(np.int32(bits >> np.uint64(40))) * _UNIT


@inlined
def normal(bits: np.uint64) -> float:
    """A standard normal, by the Box-Muller transform."""
    radius = math.sqrt(np.float32(-2) * math.log(np.float32(1) - uniform(bits)))
    return radius * math.cos(_TURN * uniform(bits << np.uint64(24)))


@inlined
def shuffle(values: np.ndarray, key: np.uint64) -> None:
    """Fisher and Yates's shuffle, in place, of fewer than 2^32 values."""
    for last in range(len(values) - 1, 0, -1):
        other = (branch(key, last) >> np.uint64(32)) * np.uint64(last + 1) >> np.uint64(32)
        values[last], values[other] = values[other], values[last]
