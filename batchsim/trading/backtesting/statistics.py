"""What a series of returns says about skill and luck. Ratios here are for one bar, not a year."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-14  # Returns that vary by less than this do not vary.
_NORMAL = NormalDist()
_Z_95 = _NORMAL.inv_cdf(0.975)


class Sharpe(NamedTuple):
    ratio: float
    standard_error: float

    @classmethod
    def of(cls, returns: np.ndarray) -> "Sharpe":
        """The error is Mertens's: it allows for skew and fat tails, not for serial correlation."""
        deviation = standard_deviation(returns)
        if not deviation > _ROUNDING:
            return cls(math.nan, math.nan)
        mean, count = float(returns.mean()), len(returns)
        scores = (returns - mean) / (deviation * math.sqrt(1 - 1 / count))
        squares, ratio = scores * scores, mean / deviation
        skew, kurtosis = (squares * scores).mean(), (squares * squares).mean()
        variance = (1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2) / (count - 1)
        return cls(ratio, math.sqrt(variance) if variance > 0 else math.nan)

    def interval(self) -> tuple[float, float]:
        """The ends of the ratio's 95% confidence interval."""
        return self.ratio - _Z_95 * self.standard_error, self.ratio + _Z_95 * self.standard_error

    def deflated(self, trials: int) -> float:
        """Bailey and López de Prado's confidence that it beats the best of `trials` by luck.

        The trials are taken to be independent, and to scatter by this one's standard error.
        """
        return _NORMAL.cdf(self.ratio / self.standard_error - expected_maximum(trials))


def standard_deviation(returns: np.ndarray) -> float:
    return float(returns.std(ddof=1)) if len(returns) > 1 else math.nan


def expected_maximum(count: int) -> float:
    """Bailey and López de Prado's estimate of the largest of `count` standard normal draws."""
    if count == 1:
        return 0.0
    near, far = (-_NORMAL.inv_cdf(1 / (count * factor)) for factor in (1, math.e))
    return (1 - np.euler_gamma) * near + np.euler_gamma * far


def regression(returns: np.ndarray, benchmark: np.ndarray) -> tuple[float, float]:
    """Alpha and beta, by least squares. NaN if the benchmark does not vary."""
    if not standard_deviation(benchmark) > _ROUNDING:
        return math.nan, math.nan
    centred = benchmark - benchmark.mean()
    beta = float((centred * returns).sum() / (centred * centred).sum())
    return float(returns.mean() - beta * benchmark.mean()), beta
