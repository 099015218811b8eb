"""Random numbers addressed by counters, in staged code: a draw depends on no earlier draw."""

import math

import numpy as np

from batchsim.compiler.lib.random.splitmix import SPLITMIX_STEP, mixed
from batchsim.compiler.staging import Pointer, Value, loop
from batchsim.learn.nn.simd import scalar_cos, scalar_log, sqrt


def branch(key: Value, counter: Value) -> Value:
    """64 random bits, which also serve as a new key: draw `counter` of SplitMix64 from `key`."""
    return mixed(key.view(np.uint64) + (counter + 1).view(np.uint64) * SPLITMIX_STEP)


def uniform(bits: Value) -> Value:
    """float32 in [0, 1), from the top 24 bits."""
    return (bits >> 40).astype(np.int32).astype(np.float32) * 2.0**-24


def normal(bits: Value) -> Value:
    """A standard normal, by the Box-Muller transform."""
    radius = sqrt(-2.0 * scalar_log(1.0 - uniform(bits)))
    return radius * scalar_cos(2 * math.pi * uniform(bits << 24))


def shuffle(values: Pointer, count: Value, key: Value) -> None:
    """Fisher and Yates's shuffle, in place, of fewer than 2^32 values."""
    for done in loop(1, count):
        last = count - done
        other = ((branch(key, last) >> 32) * (last + 1).view(np.uint64) >> 32).view(np.int64)
        values[last], values[other] = values[other], values[last]
