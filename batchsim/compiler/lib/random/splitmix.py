"""SplitMix64, a generator whose state is one 64-bit counter."""

from typing import Any

import numpy as np

SPLITMIX_STEP, SPLITMIX_FACTORS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def mixed(state: Any) -> Any:
    """64 random bits from a uint64, which may also be a staged value."""
    z = (state ^ (state >> 30)) * np.uint64(SPLITMIX_FACTORS[0])
    z = (z ^ (z >> 27)) * np.uint64(SPLITMIX_FACTORS[1])
    return z ^ (z >> 31)


def splitmix(state: np.uint64) -> tuple[np.uint64, float]:
    """One draw: the new state, and a number in [0, 1)."""
    state = state + np.uint64(SPLITMIX_STEP)
    return state, int(mixed(state) >> 11) * 2.0**-53
