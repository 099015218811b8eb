"""How Gymnasium's toy tasks turn one uniform draw into an outcome."""

import numpy as np

from batchsim.engine.task import Rng


def equal_shares(count: int) -> np.ndarray:
    """Where each of `count` equally likely outcomes ends, but the last."""
    return np.cumsum(np.full(count - 1, 1 / count))


def draw(rng: Rng, shares: np.ndarray) -> int:
    return int(np.searchsorted(shares, rng.random(), side="right"))


def one_of_three(draw: float, first: float, second: float) -> int:
    """0, 1 or 2, given the chances of the first two."""
    return int(draw >= first) + int(draw >= first + second)
