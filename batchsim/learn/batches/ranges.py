"""What is read off the lowest and the highest observations: offsets, and the scaling of grids."""

from typing import Any

import numpy as np

from batchsim.learn.nn.encoder.plan import grid_of
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.normalise import LEAST_DEVIATION, LIMIT

_FAR = 1000  # Times its range from 0, a number loses a noticeable part of its digits in float32.
_SAMPLE = 2**20  # Numbers that a median is taken of, about.
_LARGE = 4096  # A number that has not yet varied is far from 0 beyond this.


def _are_wide(inputs: Inputs) -> list[bool]:
    """For each part, whether it has more digits than float32."""
    parts = inputs.spaces.observation.parts
    return [not part.choices and not np.can_cast(part.dtype, np.float32) for part in parts]


def _extremes(array: np.ndarray, size: int) -> np.ndarray:
    """float64 (2, size)"""
    table = array.reshape(-1, size)
    return np.array([table.min(axis=0), table.max(axis=0)], float)


def _offsets_for(inputs: Inputs, observations: Any) -> np.ndarray:
    """For each number that lies far from 0, the lowest of these `observations`. Else 0."""
    spec, places = inputs.spaces.observation, inputs.places
    triples = zip(spec.unpack(observations), spec.parts, _are_wide(inputs), strict=True)
    low, high = np.hstack([_extremes(array, part.size) * wide for array, part, wide in triples])
    low, high = low[places].min(axis=0), high[places].max(axis=0)
    is_far = abs(low) > np.where(high > low, _FAR * (high - low), _LARGE)
    offsets = np.zeros(inputs.spaces.numbers)
    offsets[places] = np.where(is_far, low, 0.0)
    if inputs.present is not None:
        offsets[inputs.present] = 0.0
    # Like items must stay alike, though a number may serve as several of their inputs.
    return offsets * (offsets[places] == offsets[places[0]]).all()


class Ranges:
    """Sets the offsets from the first rollout, and scales each channel of a grid to within ±1.

    A channel's median in that rollout counts as 0. Mostly it is the background, which then costs
    the encoder nothing. The scaling is the same all over the grid, as a convolution needs.
    Without one, each binary number has a median of its own, so that a fixed wall costs nothing.
    """

    def __init__(self, inputs: Inputs, scaling: np.ndarray, offsets: np.ndarray | None) -> None:
        """`offsets` are those of an earlier policy. Once set, they never change."""
        self._inputs, self._spec, self._scaling = inputs, inputs.spaces.observation, scaling
        self.is_set = np.zeros(1)
        """1 once there is a scaling."""
        self._offsets = np.zeros(inputs.spaces.numbers) if offsets is None else offsets.copy()
        self.offsets = self._offsets if offsets is not None or any(_are_wide(inputs)) else None
        self._grids: list[tuple[int, np.ndarray, int, int]] = []
        """The part's index, its places (pixels, channels), its first number and its first input."""
        self._flags: list[tuple[int, slice]] = []
        """The index and the inputs of each binary part that no convolution takes."""
        number = first = 0
        plans = inputs.encoder.parts if inputs.encoder else ()
        convolves = inputs.encoder is not None and inputs.encoder.convolves
        for index, (part, plan) in enumerate(zip(self._spec.parts, plans, strict=False)):
            if plan.axis is not None and not plan.is_binary and not part.choices:
                places = grid_of(part, plan.axis)
                self._grids.append((index, places.reshape(-1, places.shape[2]), number, first))
            elif plan.is_binary and not (convolves and plan.axis is not None):
                self._flags.append((index, slice(first, first + part.size)))
            number, first = number + part.size, first + part.flat_size
        self._ranges = [np.zeros((places.shape[1], 2)) for _, places, *_ in self._grids]
        """For each grid, each channel's median, and the furthest that it has been from that."""

    def state(self) -> dict[str, list[np.ndarray]]:
        """The arrays that a checkpoint keeps."""
        return {
            "ranges": [self.is_set, *(each.ravel() for each in self._ranges)],
            "offsets": [self._offsets],
        }

    def add(self, observations: Any) -> None:
        """Widen the ranges to hold these observations, and set the scaling."""
        is_first, self.is_set[0] = not self.is_set[0], 1
        if is_first and self.offsets is not None:
            self.offsets[:] = _offsets_for(self._inputs, observations)
        parts = self._spec.unpack(observations) if is_first or self._grids else ()
        for index, own in self._flags if is_first else ():
            self._scaling[0, own] = (
                parts[index].reshape(-1, own.stop - own.start).mean(axis=0) > 0.5
            )
        for (index, places, number, first), ranges in zip(self._grids, self._ranges, strict=True):
            table = parts[index].reshape(-1, places.size)
            shift, furthest = ranges.T
            if is_first:
                some = table[:: -(-table.size // _SAMPLE) | 1, places].reshape(-1, len(shift))
                shift[:] = np.quantile(some.astype(float), 0.5, axis=0, method="lower")
            found = abs(_extremes(table, places.size)[:, places] - shift).max(axis=(0, 1))
            np.maximum(furthest, found, out=furthest)
            # A channel that has not yet varied is probably like the others.
            reach = np.where(furthest > 0, furthest, furthest.max() or 1.0).clip(LEAST_DEVIATION)
            self._scaling[0, first + places] = shift - self._offsets[number + places]
            self._scaling[1, first + places] = 1 / reach
            self._scaling[2, first + places] = LIMIT

    def follow_scaling(self) -> None:
        """Take on ranges that would give the present scaling."""
        self.is_set[0] = 1
        for (_, places, number, first), ranges in zip(self._grids, self._ranges, strict=True):
            shift, factor, _ = self._scaling[:, first + places[0]].astype(float)
            ranges[:, 0], ranges[:, 1] = shift + self._offsets[number + places[0]], 1 / factor
