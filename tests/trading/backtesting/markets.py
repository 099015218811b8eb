"""Made-up prices and small policies."""

import numpy as np

from batchsim.trading.prices.panel import Prices


def market(days=120, symbols=3, seed=0, dividends=False):
    """A random walk on weekdays, with opens."""
    rng = np.random.default_rng(seed)
    walk = 100 * np.exp(np.cumsum(rng.normal(0, 0.008, (2 * days, symbols)), axis=0))
    paid = (rng.random((days, symbols)) < 0.1) * 0.5 if dividends else None
    return priced(walk[1::2], open=walk[::2], dividends=paid)


def priced(close, symbols=None, **others):
    close = np.asarray(close, float).reshape(len(close), -1)
    dates = np.busday_offset("2020-01-01", np.arange(len(close)))
    return Prices(dates, symbols or [f"S{i}" for i in range(close.shape[1])], close, **others)


def constant(*weights):
    return lambda observations: np.array([weights])


def restless(observations, symbols=3):
    """Long, short and levered, as a function of the observation alone."""
    return np.sin(1000 * observations.sum(dtype=float) + np.arange(symbols))[None]
