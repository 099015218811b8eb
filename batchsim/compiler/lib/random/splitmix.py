"""SplitMix64, a generator whose state is one word that only counts."""

import numpy as np

from batchsim.compiler.backend.compiler import inlined

SPLITMIX_STEP, SPLITMIX_FACTORS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_U64 = np.uint64
_SPLITMIX = tuple(map(_U64, (SPLITMIX_STEP, *SPLITMIX_FACTORS)))


@inlined
def splitmix(state: np.uint64) -> tuple[np.uint64, float]:
    """One draw: the new state, and a number in [0, 1)."""
    state = state + _SPLITMIX[0]
    z = (state ^ (state >> _U64(30))) * _SPLITMIX[1]
    z = (z ^ (z >> _U64(27))) * _SPLITMIX[2]
    return state, np.int64((z ^ (z >> _U64(31))) >> _U64(11)) * 2.0**-53
