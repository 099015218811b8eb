"""Running statistics of observations and of discounted returns, over real transitions only.

Moments are a float64 array (3, n): each number's count, mean and variance.
"""

import numpy as np

from batchsim.jit.staging import Bytes, Doubles, Floats, Int, Ints, Native, Real, loop, where
from batchsim.learn.nn.inputs import Inputs, Reader, numbers_of

COUNT, MEAN, VARIANCE = range(3)

_LIMIT = 10.0  # Normalised observations and rewards are clipped to this many standard deviations.
_NO_LIMIT = np.finfo(np.float32).max
_TINY = 1e-8  # Keeps a constant feature finite.


def first_scaling(inputs: Inputs) -> np.ndarray:
    """The scaling before any statistics: pixels go from 0 to 1, and the rest stays as it is."""
    spec = inputs.spaces.observation
    factors = [
        np.where((part.dtype == "uint8") & (high.ravel() == 255) & (not part.choices), 1 / 255, 1)
        for part, (_, high) in zip(spec.parts, spec.bounds(), strict=True)
    ]
    scaling = np.array([[0.0], [1.0], [_NO_LIMIT]], np.float32).repeat(inputs.features, axis=1)
    scaling[1] = np.concatenate(factors)[inputs.index[0]]
    return scaling


def set_scaling(scaling: np.ndarray, moments: np.ndarray, inputs: Inputs) -> None:
    """One-hot inputs stay as they are: a rare value would otherwise shout."""
    _, mean, variance = moments[:, inputs.sources]
    found = (mean, (variance + _TINY) ** -0.5, np.full(len(mean), _LIMIT))
    np.copyto(scaling, found, "same_kind", np.isnan(inputs.equals))


def scaled_rewards(rewards: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Rewards in units of the discounted return's standard deviation."""
    scaled = rewards * (moments[VARIANCE, 0] + _TINY) ** -0.5
    return np.minimum(np.maximum(scaled, -_LIMIT, out=scaled), _LIMIT, out=scaled)


def add_values(moments: np.ndarray, values: np.ndarray) -> None:
    """Take `values` into the `moments` of one number."""
    mean = values.sum() / values.size
    _merge(moments[:, 0], values.size, mean, np.square(values - mean).sum() / values.size)


def add_samples(
    moments: np.ndarray, reader: Reader, numbers: np.ndarray, samples: np.ndarray
) -> None:
    """Take the numbers that these samples' inputs are made from into `moments`."""
    origin, shift, squares = sums = np.zeros(moments.shape)
    _sum_offsets(reader, numbers, samples, len(samples), sums)
    shift /= len(samples)
    _merge(moments, len(samples), origin + shift, np.maximum(squares / len(samples) - shift**2, 0))


def _merge(moments: np.ndarray, count: int, mean: np.ndarray, variance: np.ndarray) -> None:
    """Chan's formula."""
    moments[COUNT] += count
    new, gap = count / moments[COUNT], mean - moments[MEAN]
    moments[MEAN] += new * gap
    moments[VARIANCE] = (1 - new) * (moments[VARIANCE] + new * gap * gap) + new * variance


@Native
def _sum_offsets(reader: Reader, numbers: Floats, samples: Ints, count: Int, sums: Doubles) -> None:
    """Set the rows of `sums`: the first sample, and the sums of offsets from it and of squares."""
    columns = reader.taken
    row, places = numbers_of(reader, numbers, samples[0])
    for column in loop(columns):
        sums[column] = row[places[column]].astype(np.float64)
    for index in loop(count):
        row, places = numbers_of(reader, numbers, samples[index])
        for column in loop(columns):
            offset = row[places[column]].astype(np.float64) - sums[column]
            sums[columns + column] += offset
            sums[2 * columns + column] += offset * offset


def discounted(
    rewards: np.ndarray, first: np.ndarray, gamma: float, running: np.ndarray
) -> np.ndarray:
    """Each row's discounted sum of its episode's rewards so far. `running` (B, …) carries it on."""
    sums, first = np.array(rewards, np.float64, order="C"), np.ascontiguousarray(first)
    _discount(sums, first.view(np.uint8), *first.shape, running[0].size, gamma, running)
    return sums


@Native
def _discount(
    sums: Doubles, first: Bytes, steps: Int, lanes: Int, each: Int, gamma: Real, running: Doubles
) -> None:
    for step in loop(steps):
        row = sums + step * lanes * each
        for lane in loop(lanes):
            for place in loop(lane * each, (lane + 1) * each):
                row[place] += where(first[step * lanes + lane] != 0, 0.0, gamma * running[place])
                running[place] = row[place]
