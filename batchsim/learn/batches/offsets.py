"""Which numbers of an observation lie so far from 0 that they must be shifted (nn/sources.py)."""

from typing import Any

import numpy as np

from batchsim.learn.nn.inputs import Inputs

_FAR = 1000  # Times its range from 0, a number or its mean loses too many digits in float32.
_LARGE = 4096  # A number that has not yet varied is far from 0 beyond this.


def are_wide(inputs: Inputs) -> list[bool]:
    """For each part, whether its numbers can lie so far from 0."""
    parts = inputs.spaces.observation.parts
    return [not part.choices and np.dtype(part.dtype).itemsize >= 4 for part in parts]


def _extremes(array: np.ndarray, size: int) -> np.ndarray:
    """float64 (2, size)"""
    table = array.reshape(-1, size)
    return np.array([table.min(axis=0), table.max(axis=0)], float)


def offsets_for(inputs: Inputs, observations: Any) -> np.ndarray:
    """For each number that lies far from 0, the lowest of these `observations`. Else 0."""
    spec, places = inputs.spaces.observation, inputs.places
    triples = zip(spec.unpack(observations), spec.parts, are_wide(inputs), strict=True)
    low, high = np.hstack([_extremes(array, part.size) * wide for array, part, wide in triples])
    low, high = low[places].min(axis=0), high[places].max(axis=0)
    is_far = abs(low) > np.where(high > low, _FAR * (high - low), _LARGE)
    offsets = np.zeros(inputs.spaces.numbers)
    offsets[places] = np.where(is_far, low, 0.0)
    if inputs.present is not None:
        offsets[inputs.present] = 0.0
    # Like items must stay alike, though a number may serve as several of their inputs.
    return offsets * (offsets[places] == offsets[places[0]]).all()
