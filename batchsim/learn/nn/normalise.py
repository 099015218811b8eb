"""Running statistics of observations and of discounted returns, in staged code.

Moments are a float64 array (3, n): each number's count, mean and variance.
"""

import numpy as np

from batchsim.compiler.staging import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    maximum,
    routine,
    when,
    where,
)
from batchsim.learn.nn.inputs import InputReader, Inputs, numbers_of
from batchsim.learn.nn.simd import clip, sqrt

COUNT, MEAN, VARIANCE = range(3)

LIMIT = 10.0  # Normalised observations and rewards are clipped to this many standard deviations.
_NO_LIMIT = np.finfo(np.float32).max
LEAST_DEVIATION = 1e-36  # So that a factor fits in float32.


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


def _factor(variance: Value) -> Value:
    """What scales to a variance of 1. It is 0 for a constant, from which nothing can be learnt."""
    return where(variance == 0.0, 0.0, 1 / maximum(sqrt(variance), LEAST_DEVIATION))


def moments_behind(reader: InputReader, count: int) -> np.ndarray:
    """Moments of so many observations that would give the scaling that `reader` has."""
    moments, own = np.zeros((3, reader.taken)), np.isnan(reader.equals)
    mean, factor = reader.scaling[0, own], reader.scaling[1, own].astype(float)
    deviation = np.divide(reader.emphasis[own], factor, np.zeros_like(factor), where=factor != 0)
    moments[:, reader.sources[own]] = np.broadcast_arrays(count, mean, deviation**2)
    return moments


@routine
def set_scaling(reader: InputReader, moments: Pointer) -> None:
    """Scale each input by the moments of its number.

    One-hot inputs stay as they are, since a rare value would otherwise drown the rest.
    """
    for feature in loop(reader.features):
        with when(reader.equals[feature] != reader.equals[feature]):
            own = moments + reader.sources[feature]
            mean, variance = own[MEAN * reader.taken], own[VARIANCE * reader.taken]
            emphasis = reader.emphasis[feature].astype(np.float64)
            found = (mean, emphasis * _factor(variance), emphasis * LIMIT)
            for row, value in enumerate(found):
                reader.scaling[row * reader.features + feature] = value.astype(np.float32)


def scale_rewards(rewards: Pointer, count: Value, moments: Pointer) -> None:
    """Divide the rewards, in place, by the standard deviation in `moments`, and clip them."""
    factor = _factor(moments[VARIANCE])
    for place in loop(count):
        rewards[place] = clip(rewards[place] * factor, -LIMIT, LIMIT)


class Sums:
    """Accumulates moments. Offsets from an `origin` near the values keep the variance precise."""

    def __init__(self, origin: Value) -> None:
        self._origin = origin
        self._count, self._sum, self._squares = (Variable(constant(0, float)) for _ in range(3))

    def add(self, value: Value) -> None:
        offset = value - self._origin
        self._count.value += 1
        self._sum.value += offset
        self._squares.value += offset * offset

    def moments(self) -> tuple[Value, Value, Value]:
        return _moments(self._origin, self._count.value, self._sum.value, self._squares.value)


def _moments(
    origin: Value, count: Value, sum_: Value, squares: Value
) -> tuple[Value, Value, Value]:
    shift = sum_ / count
    return count, origin + shift, maximum(squares / count - shift * shift, 0.0)


def merge(moments: Pointer, step: Value | int, count: Value, mean: Value, variance: Value) -> None:
    """Merge a batch's moments into one number's running ones, by Chan's formula.

    That number's count, mean and variance lie `step` apart in `moments`.
    """
    moments[COUNT * step] += count
    new, gap = count / moments[COUNT * step], mean - moments[MEAN * step]
    moments[MEAN * step] += new * gap
    old = moments[VARIANCE * step] + new * gap * gap
    moments[VARIANCE * step] = (1 - new) * old + new * variance


@routine
def add_observations(
    moments: Pointer,
    reader: InputReader,
    numbers: Pointer,
    samples: Pointer,
    count: Value,
    room: Pointer,
) -> None:
    """Take the numbers of these samples' inputs into `moments`. `room` is scratch of that size."""
    columns = reader.taken
    origins, sums, squares = room, room + columns, room + 2 * columns
    row, places = numbers_of(reader, numbers, samples[0])
    for column in loop(columns):
        origins[column] = row[places[column]].astype(np.float64)
        sums[column] = squares[column] = 0.0
    for index in loop(count):
        row, places = numbers_of(reader, numbers, samples[index])
        for column in loop(columns):
            offset = row[places[column]].astype(np.float64) - origins[column]
            sums[column] += offset
            squares[column] += offset * offset
    for column in loop(columns):
        found = _moments(origins[column], count.astype(np.float64), sums[column], squares[column])
        merge(moments + column, columns, *found)


def standardise(values: Pointer, places: Pointer, count: Value) -> None:
    """Give the values at `count` of the `places` a mean of 0 and a standard deviation of 1."""
    sums = Sums(values[places[0]])
    for index in loop(count):
        sums.add(values[places[index]])
    _, mean, variance = sums.moments()
    factor = 1 / (sqrt(variance) + 1e-8)
    for index in loop(count):
        values[places[index]] = (values[places[index]] - mean) * factor
