"""The scaling of an encoder's grids and flags, which moves their usual value to 0.

That is their median in the first rollout. Mostly it is a background or a wall, which then costs the
encoder nothing. A grid has one for each channel, since a convolution needs all its cells alike, and
is scaled to within ±1.
"""

from collections.abc import Sequence

import numpy as np

from batchsim.learn.batches.offsets import extremes
from batchsim.learn.nn.encoder.plan import FLAGS, GRID, grid_of
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.normalise import LEAST_DEVIATION, LIMIT

_SAMPLE = 2**20  # Numbers that a median is taken of, about.


class Ranges:
    """It sets the `scaling` of those parts, for numbers that have had `offsets` subtracted."""

    def __init__(self, inputs: Inputs, scaling: np.ndarray, offsets: np.ndarray) -> None:
        self._scaling, self._offsets = scaling, offsets
        self._grids: list[tuple[int, np.ndarray, int, int]] = []
        """The part's index, its places (pixels, channels), its first number and its first input."""
        self._flags: list[tuple[int, slice]] = []
        """The part's index, and its inputs."""
        parts, plan, number, first = inputs.spaces.observation.parts, inputs.encoder, 0, 0
        for index, kind in enumerate(plan.scalings(parts) if plan else ()):
            part = parts[index]
            if plan and kind == GRID:
                places = grid_of(part, plan.parts[index].axis or 0)
                self._grids.append((index, places.reshape(-1, places.shape[2]), number, first))
            elif kind == FLAGS:
                self._flags.append((index, slice(first, first + part.size)))
            number, first = number + part.size, first + part.flat_size
        self.ranges = [np.zeros((places.shape[1], 2)) for _, places, *_ in self._grids]
        """For each grid, each channel's median, and the furthest that it has been from that."""

    def start(self, parts: Sequence[np.ndarray]) -> None:
        """Take the medians of these observations, and `widen`."""
        for index, own in self._flags:
            table = parts[index].reshape(-1, own.stop - own.start)
            self._scaling[0, own] = table.mean(axis=0) > 0.5
        for (index, places, *_), ranges in zip(self._grids, self.ranges, strict=True):
            table = parts[index].reshape(-1, places.size)
            # An odd stride meets every lane.
            some = table[:: -(-table.size // _SAMPLE) | 1, places].reshape(-1, len(ranges))
            ranges[:, 0] = np.quantile(some.astype(float), 0.5, axis=0, method="lower")
        self.widen(parts)

    def widen(self, parts: Sequence[np.ndarray]) -> None:
        """Scale the grids so that these observations fit too."""
        for (index, places, number, first), ranges in zip(self._grids, self.ranges, strict=True):
            shift, furthest = ranges.T
            found = abs(extremes(parts[index], places.size)[:, places] - shift).max(axis=(0, 1))
            np.maximum(furthest, found, out=furthest)
            # A channel that has not yet varied is probably like the others.
            reach = np.where(furthest > 0, furthest, furthest.max() or 1.0).clip(LEAST_DEVIATION)
            self._scaling[0, first + places] = shift - self._offsets[number + places]
            self._scaling[1, first + places] = 1 / reach
            self._scaling[2, first + places] = LIMIT

    def follow_scaling(self) -> None:
        """Take on ranges that would give the present scaling."""
        for (_, places, number, first), ranges in zip(self._grids, self.ranges, strict=True):
            shift, factor, _ = self._scaling[:, first + places[0]].astype(float)
            ranges[:, 0], ranges[:, 1] = shift + self._offsets[number + places[0]], 1 / factor
