"""Simple rules that a policy should beat. Each gives target weights for a bar; NaN holds."""

import math
from collections.abc import Callable

import numpy as np

MOMENTUM_LOOKBACK, MOMENTUM_HOLD = 60, 20  # bars

Rule = Callable[[int], np.ndarray]


def baselines(close: np.ndarray, start: int, max_participation: float) -> dict[str, Rule]:
    """The rules for a test that begins at bar `start`."""
    symbols = close.shape[1]
    equal = np.full(symbols, 1 / symbols)
    # Where orders are capped, buying takes several bars; and none fills at a price of zero.
    orders = max(1, math.ceil(1 / max(symbols * max_participation, 1e-9)))
    buying = np.cumsum(close[start:] > 0, axis=0) <= orders

    def momentum(bar: int) -> np.ndarray:
        chosen_at = bar - (bar - start) % MOMENTUM_HOLD
        risen = close[chosen_at] > close[max(chosen_at - MOMENTUM_LOOKBACK, 0)]
        return risen / max(risen.sum(), 1)

    return {
        "cash": lambda bar: np.zeros(symbols),
        "buy_and_hold": lambda bar: np.where(buying[bar - start], equal, np.nan),
        "equal_weights": lambda bar: equal,
        "momentum": momentum,
    }
