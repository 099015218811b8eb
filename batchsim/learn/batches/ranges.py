"""The scaling of an encoder's grids and flags, which moves their usual value to 0.

That is their median in the first rollout. Mostly it is a background or a wall, which then costs the
encoder nothing. A convolution needs all cells alike, so there each channel has one median.

A grid is then divided by its usual *reach*: how far an observation that differs from the median at
all gets from it. That leaves 0 and 1 as they are. A geometric mean lets no outlier decide it.
"""

from collections.abc import Sequence

import numpy as np

from batchsim.learn.nn.encoder.plan import FLAGS, GRID, grid_of
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.normalise import LEAST_DEVIATION, LIMIT

# About so many numbers of a rollout are read, or so many observations.
_SAMPLE, _FEWEST = 2**17, 32
_MEDIAN, _COUNT, _LOG_REACH = range(3)


class Ranges:
    """It sets the `scaling` of those parts, for numbers that have had `offsets` subtracted.

    Observations come as a table for each part, with a row for each.
    """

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
                channels = places.shape[2] if plan.convolves else places.size
                self._grids.append((index, places.reshape(-1, channels), number, first))
            elif kind == FLAGS:
                self._flags.append((index, slice(first, first + part.size)))
            number, first = number + part.size, first + part.flat_size
        self.ranges = [np.zeros((3, places.shape[1])) for _, places, *_ in self._grids]
        """For each grid, each channel's median, its count of reaches, and their mean logarithm."""

    def start(self, parts: Sequence[np.ndarray]) -> None:
        """Take the medians of these observations, and `add` them."""
        for index, own in self._flags:
            self._scaling[0, own] = parts[index].mean(axis=0) > 0.5
        for (index, places, *_), ranges in zip(self._grids, self.ranges, strict=True):
            some = _some(parts[index], places).reshape(-1, places.shape[1])
            ranges[_MEDIAN] = np.quantile(some, 0.5, axis=0, method="lower")
        self.add(parts)

    def add(self, parts: Sequence[np.ndarray]) -> None:
        """Count these observations' reaches, and scale the grids."""
        for (index, places, number, first), ranges in zip(self._grids, self.ranges, strict=True):
            median, count, log_reach = ranges
            found = abs(_some(parts[index], places) - median).max(axis=1)
            logs = np.log(found, where=found > 0, out=np.tile(log_reach, (len(found), 1)))
            count += np.count_nonzero(found, axis=0)
            log_reach += (logs - log_reach).sum(axis=0) / np.maximum(count, 1)
            # A channel that has not yet varied is probably like the others.
            usual = log_reach[count > 0].max() if count.any() else 0.0
            reach = np.exp(np.where(count > 0, log_reach, usual)).clip(LEAST_DEVIATION)
            self._scaling[0, first + places] = median - self._offsets[number + places]
            self._scaling[1, first + places] = 1 / reach
            self._scaling[2, first + places] = LIMIT

    def follow_scaling(self, count: int) -> None:
        """Take on the ranges of so many observations that would give the present scaling."""
        for (_, places, number, first), ranges in zip(self._grids, self.ranges, strict=True):
            shift, factor, _ = self._scaling[:, first + places[0]].astype(float)
            ranges[_MEDIAN] = shift + self._offsets[number + places[0]]
            ranges[_COUNT], ranges[_LOG_REACH] = count, -np.log(factor)


def _some(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """float64 (rows, pixels, channels), from all over a table. An odd stride meets every lane."""
    stride = len(table) // max(_SAMPLE // places.size, _FEWEST) | 1
    return table[::stride][:, places].astype(float)
