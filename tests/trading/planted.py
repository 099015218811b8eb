"""Prices with a known signal, and how much of it a default run finds."""

import numpy as np

import batchsim

TRAIN, TEST = (0, 2500), (2500, 5500)


def second(features, returns):
    return features[:, 1]


# Each is standard, or nearly: (symbols, its correlation with the next return, the signal).
SIGNALS = {
    "the second feature": (25, 0.05, second),
    "weak": (25, 0.03, second),
    "strong": (25, 0.15, second),
    "negative": (25, 0.05, lambda features, returns: -features[:, 0]),
    "one symbol": (1, 0.2, second),
    "five symbols": (5, 0.1, second),
    "a hundred symbols": (100, 0.025, second),
    "a square": (25, 0.05, lambda features, returns: (features[:, 1] ** 2 - 1) / 2**0.5),
    "a product": (25, 0.05, lambda features, returns: features[:, 0] * features[:, 2]),
    "reversal": (25, 0.05, lambda features, returns: -returns[-1] / 0.015),
    "momentum": (25, 0.05, lambda features, returns: returns[-20:].sum(axis=0) / 0.015 / 20**0.5),
}


def planted(seed, symbols, strength, signal, days=TEST[1]):
    """(prices, their three features for each symbol, the signal at each bar)."""
    rng = np.random.default_rng(seed)
    features, signals = rng.normal(size=(days, symbols, 3)), np.zeros((days, symbols))
    returns = 0.015 * (1 - strength**2) ** 0.5 * rng.normal(size=(days, symbols))
    for day in range(days - 1):
        signals[day] = signal(features[day], returns[: day + 1])
        returns[day + 1] += 0.015 * strength * signals[day]
    dates, names = np.busday_offset("2000-01-03", np.arange(days)), map(str, range(symbols))
    return batchsim.Prices(dates, list(names), 100 * np.cumprod(1 + returns, 0)), features, signals


def out_of_sample(seed, prices, train=TRAIN, test=TEST, **options):
    run = batchsim.train_ppo("Trading-v0", seed, prices=prices, window=train, **options)
    return batchsim.backtest(prices, run.policy, test, **options).metrics["policy"]


def share_found(seed, *signal, **options):
    """A default run's Sharpe ratio out of sample, over that of weights that follow the signal."""
    prices, features, signals = planted(seed, *signal)
    weights = signals / (10 * signals.shape[1])
    rule = batchsim.backtest(prices, weights, TEST, costs="none", **options).metrics["policy"]
    found = out_of_sample(seed, prices, features=features, costs="none", **options)
    return np.nan_to_num(found["sharpe"]) / rule["sharpe"]
