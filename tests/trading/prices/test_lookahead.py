import numpy as np
import pandas as pd
import pytest

from batchsim.trading.prices.lookahead import check_lookahead
from batchsim.trading.prices.panel import Prices

_rng = np.random.default_rng(0)
_close = 100 * np.exp(np.cumsum(_rng.normal(0, 0.01, (200, 2)), axis=0))
PRICES = Prices(
    np.datetime64("2020-01-01") + np.arange(200),
    ("X", "Y"),
    _close,
    open=_close * _rng.uniform(0.99, 1.01, _close.shape),
    dividends=0.5 * (np.arange(400).reshape(200, 2) % 130 == 60),
)


def close(prices):
    return pd.Series(prices.close[:, 0], prices.dates)


HONEST = {
    "returns": lambda p: close(p).pct_change(),
    "trailing": lambda p: (close(p) - close(p).rolling(20).mean()) / close(p).rolling(20).std(),
    "expanding": lambda p: close(p) / close(p).expanding().max(),
    "ewm, float32": lambda p: close(p).ewm(span=10).mean().to_numpy(np.float32),
    "today's bar": lambda p: np.stack([p.close / p.open, p.dividends], axis=2),
    "ranks across symbols": lambda p: p.close.argsort(axis=1),
    "calendar": lambda p: close(p).index.day_of_week,
    "long window": lambda p: np.r_[
        np.full(149, np.nan), np.lib.stride_tricks.sliding_window_view(p.close[:, 0], 150).mean(1)
    ],
}
PEEKING = {
    "tomorrow": lambda p: close(p).shift(-1),
    "tomorrow's sign": lambda p: close(p).shift(-1) > close(p),
    "far ahead": lambda p: close(p).shift(-150),
    "wrapped round": lambda p: np.roll(p.close[:, 0], 1),
    "z-score": lambda p: (close(p) - close(p).mean()) / close(p).std(),
    "over the maximum": lambda p: close(p) / close(p).max(),
    "over the minimum": lambda p: close(p) / close(p).min(),
    "rank": lambda p: close(p).rank(),
    "centred": lambda p: close(p).rolling(5, center=True).mean(),
    "backfilled": lambda p: close(p).rolling(3).mean().bfill(),
    "month's mean": lambda p: close(p).groupby(close(p).index.month).transform("mean"),
    "next open": lambda p: pd.Series(p.open[:, 1]).shift(-1),
    "next dividend": lambda p: pd.Series(p.dividends[:, 0]).shift(-1).fillna(0),
    "bars left": lambda p: np.arange(len(p.dates))[::-1],
    "tiny": lambda p: 1e-15 * close(p).shift(-1),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_features_pass(name):
    assert check_lookahead(HONEST[name], PRICES) is None


@pytest.mark.parametrize("name", PEEKING)
def test_peeking_features_are_named(name):
    def build(prices):
        return pd.DataFrame({"fine": prices.close[:, 0], "bad": np.asarray(PEEKING[name](prices))})

    with pytest.raises(ValueError, match=r"column 'bad' at bar \d+ \(2020-") as caught:
        check_lookahead(build, PRICES)
    assert "fine" not in str(caught.value)


def test_the_last_axis_holds_the_columns():
    with pytest.raises(ValueError, match=r"change column 1 at bar 0 \(2020-01-01\)\."):
        check_lookahead(lambda p: np.stack([p.close, p.close[::-1]], axis=2), PRICES)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda p: np.diff(p.close, axis=0), ValueError, "a row for each of the 200 bars"),
        (lambda p: _rng.random(len(p.dates)), ValueError, "seed it"),
        (lambda p: ["a"] * len(p.dates), TypeError, "array of numbers"),
        (np.zeros(200), TypeError, "must be a function"),
    ],
)
def test_builders_that_cannot_be_checked(build, error, message):
    with pytest.raises(error, match=message):
        check_lookahead(build, PRICES)
