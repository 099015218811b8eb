"""Running statistics of observations and of discounted returns, over real transitions only.

Moments are a float64 array (3, D): each feature's count, mean and variance.
"""

import numpy as np

from batchsim.jit.compiler import kernel

COUNT, MEAN, VARIANCE = range(3)

_LIMIT = 10.0  # Normalised observations and rewards are clipped to this many standard deviations.
_NO_LIMIT = np.finfo(np.float32).max
_TINY = 1e-8  # Keeps a constant feature finite.


def no_scaling(features: int) -> np.ndarray:
    """The `scaling` of a network's inputs that leaves them as they are."""
    return np.array([[0.0], [1.0], [_NO_LIMIT]], dtype=np.float32).repeat(features, axis=1)


def set_scaling(scaling: np.ndarray, moments: np.ndarray) -> None:
    scaling[0], scaling[1], scaling[2] = moments[MEAN], (moments[VARIANCE] + _TINY) ** -0.5, _LIMIT


def scaled_rewards(rewards: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Rewards in units of the discounted return's spread."""
    scaled = rewards * (moments[VARIANCE, 0] + _TINY) ** -0.5
    return np.minimum(np.maximum(scaled, -_LIMIT, out=scaled), _LIMIT, out=scaled)


@kernel(_nrt=False)
def add_rows(moments: np.ndarray, table: np.ndarray, rows: np.ndarray) -> None:
    """Take these `rows` of `table` (n, D) into `moments`, by Chan's formula for merging."""
    for feature in range(table.shape[1]):
        origin, shift, squares = np.float64(table[rows[0], feature]), 0.0, 0.0
        for row in rows:
            offset = table[np.uintp(row), feature] - origin
            shift += offset
            squares += offset * offset
        shift /= len(rows)
        variance = squares / len(rows) - shift * shift
        moments[COUNT, feature] += len(rows)
        new = len(rows) / moments[COUNT, feature]
        gap = origin + shift - moments[MEAN, feature]
        moments[MEAN, feature] += new * gap
        old = moments[VARIANCE, feature] + new * gap * gap
        moments[VARIANCE, feature] = (1 - new) * old + new * max(variance, 0.0)


@kernel(_nrt=False)
def discount(
    rewards: np.ndarray, first: np.ndarray, gamma: float, running: np.ndarray, out: np.ndarray
) -> None:
    """Each row's discounted sum of its episode's rewards so far. `running` (B,) carries it on."""
    for step in range(len(rewards)):
        for lane in range(len(running)):
            earlier = 0.0 if first[step, lane] else gamma * running[lane]
            out[step, lane] = running[lane] = earlier + rewards[step, lane]
