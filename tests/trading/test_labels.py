"""Dates and symbols in what the caller hands over are followed, and no feature looks ahead."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from trading.backtesting.markets import market, priced

import batchsim

PRICES = market(30, 3)
INDEX = pd.DatetimeIndex(PRICES.dates, name="Date")
VALUES = np.arange(90.0).reshape(30, 3)
FRAME = pd.DataFrame(VALUES, INDEX, PRICES.symbols)


def seen(features, prices=PRICES, **options):
    """The features in each bar's observation."""
    env = batchsim.make("Trading-v0", prices=prices, features=features, lookback=1, **options)
    rows = [env.reset(seed=0)[0]]
    rows += [
        env.step(np.zeros((1, 3)))[0] for _ in range(np.ptp(options.get("window", (0, 30))) - 1)
    ]
    return np.concatenate(rows)[:, 7:]


SAME = {
    "newest first": lambda: FRAME[::-1],
    "shuffled": lambda: FRAME.sample(frac=1, random_state=0),
    "symbols in another order": lambda: FRAME[["S2", "S0", "S1"]],
    "more dates": lambda: FRAME.reindex(pd.date_range("2019-12-01", "2020-03-01"), fill_value=-1),
    "in a zone": lambda: FRAME[::-1].tz_localize("Asia/Tokyo"),
    "dates as text": lambda: FRAME.set_axis(INDEX.astype(str))[::-1],
    "dates as numbers": lambda: FRAME.set_axis(INDEX.strftime("%Y%m%d").astype(int))[::-1],
    "periods": lambda: FRAME.to_period("D")[::-1],
    "a column of dates": lambda: FRAME[::-1].reset_index(),
    "long": lambda: FRAME.stack()[::-1],
    "long, by symbol": lambda: FRAME.unstack()[::-1].to_frame("x"),
    "from a function": lambda: lambda p: FRAME[::-1],
    "no labels": lambda: pd.DataFrame(VALUES),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAME)
def test_features_go_to_their_dates_and_symbols(name):
    assert_array_equal(seen(SAME[name]()), VALUES)


def test_two_levels_of_columns_keep_their_order_but_for_the_symbols():
    frame = pd.concat({"b": FRAME[["S2", "S0", "S1"]], "a": -FRAME}, axis=1)
    assert_array_equal(seen(frame), np.c_[VALUES, -VALUES])


def test_features_need_dates_only_in_the_window():
    assert_array_equal(seen(FRAME[5:], window=(5, 30)), VALUES[5:])


@pytest.mark.parametrize(
    ("features", "prices", "words"),
    [
        (FRAME.drop(INDEX[7]), PRICES, r"nan at bar 7 \(2020-01-10\)"),
        (FRAME.shift(1, "YS"), PRICES, "more than one row"),
        (FRAME.shift(365, "D"), PRICES, "none of the prices' dates"),
        (FRAME.set_axis([f"row {n}" for n in range(30)]), PRICES, "labelled by date"),
        (FRAME[::-1], PRICES.close, "from the oldest to the newest"),
        (None, FRAME[::-1], "from the oldest to the newest"),
    ],
)
def test_what_cannot_be_aligned_is_refused(features, prices, words):
    with pytest.raises(ValueError, match=words):
        seen(features, prices)


def test_a_symbols_own_features_may_be_missing_while_it_does_not_trade():
    tradable = VALUES != 4
    features = np.where(tradable, VALUES, np.nan)[..., None]
    assert_array_equal(seen(features, priced(PRICES.close, tradable=tradable)), VALUES * tradable)


@pytest.mark.parametrize(
    "weights",
    [
        pd.Series({"UP": 1.0, "DOWN": 0.0}),
        pd.DataFrame({"UP": [1.0], "DOWN": [0.0]}),
        pd.Series({"UP": 1.0}),
        {"UP": 1},
        pd.Series([0.0, 1.0]),
    ],
)
def test_weights_go_to_their_symbols(weights):
    prices = priced([[100, 100], [90, 110], [80, 120]], ["DOWN", "UP"])
    report = batchsim.backtest(prices, lambda _: weights, costs="none")
    assert_allclose(report.nav["policy"], [1, 1.1, 1.2])


def test_a_weight_for_an_unknown_symbol_is_refused():
    with pytest.raises(ValueError, match="name 'S3', which the prices do not have"):
        batchsim.backtest(PRICES, lambda _: {"S3": 1.0})


def closes(prices):
    return pd.DataFrame(prices.close, pd.DatetimeIndex(prices.dates))


LEAKS = {
    "tomorrow": lambda p: closes(p).pct_change().shift(-1).fillna(0),
    "whole sample": lambda p: p.close / p.close.mean(axis=0),
    "the week's close, from Monday": lambda p: closes(p).resample("W").transform("last")[::-1],
    "survivors": lambda p: np.tile(p.tradable[-1], (len(p.dates), 1)),
}


@pytest.mark.parametrize("name", LEAKS)
@pytest.mark.parametrize("call", ["make", "backtest", "train_ppo"])
def test_a_function_that_looks_ahead_is_refused(name, call):
    prices = priced(PRICES.close, tradable=VALUES != 89)
    first = {"policy": None} if call == "backtest" else {}
    with pytest.raises(ValueError, match="look-ahead"):
        getattr(batchsim, call)(
            *([] if first else ["Trading-v0"]), prices=prices, features=LEAKS[name], **first
        )


def test_so_it_is_on_prices_without_dates():
    assert_allclose(seen(lambda close: close / close[0], PRICES.close)[0], 1)
    with pytest.raises(ValueError, match="look-ahead"):
        seen(lambda close: close / close[-1], PRICES.close)


def test_a_function_that_cannot_be_checked_warns():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="could not be checked for look-ahead"):
        seen(lambda p: rng.random(p.close.shape))


def test_an_env_and_a_rollout_follow_the_labels_too():
    weights = pd.DataFrame({"S2": [0.5, 0.1], "S0": [0.2, 0.3]})
    env = batchsim.make("Trading-v0", 2, prices=PRICES, costs="none")
    env.reset(seed=0)
    env.step(weights)
    expected = [[0.2, 0, 0.5], [0.3, 0, 0.1]]
    assert_allclose(env.get_attr("shares") * PRICES.close[0], expected)
    assert_allclose(batchsim.collect(env, lambda _: weights, 1).actions[0], expected, rtol=1e-6)


CLOSES = pd.DataFrame(PRICES.close, INDEX, PRICES.symbols)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAME)
def test_features_follow_the_labels_of_a_frame_of_closes(name):
    assert_array_equal(seen(SAME[name](), CLOSES), VALUES)


def test_features_of_other_dates_than_a_frame_of_closes_are_refused():
    with pytest.raises(ValueError, match="features must be finite"):
        seen(FRAME.shift(1, "B"), CLOSES)


def test_features_that_miss_a_symbol_warn():
    with pytest.warns(UserWarning, match="no column for 'S1'"):
        seen(FRAME[["S2", "S0"]].stack())


@pytest.mark.parametrize("prices", [PRICES, CLOSES], ids=["Prices", "frame"])
@pytest.mark.parametrize("container", [pd.DataFrame, list, lambda rows: list(map(pd.Series, rows))])
def test_each_lanes_weights_go_to_their_symbols(prices, container):
    env = batchsim.make("Trading-v0", 2, prices=prices, costs="none")
    env.reset(seed=0)
    env.step(container([{"S2": 0.5, "S1": 0, "S0": 0.1}, {"S1": 0.3, "S0": 0, "S2": 0}]))
    assert_allclose(env.get_attr("shares") * PRICES.close[0], [[0.1, 0, 0.5], [0, 0.3, 0]])


def test_a_close_filled_in_before_a_listing_is_neither_seen_nor_budgeted_for():
    close = np.tile([10.0, 20.0], (4, 1))
    prices = priced(close, tradable=np.array([[True, False]] * 2 + [[True, True]] * 2))
    options = {"observation": "raw", "lookback": 1, "max_gross": 1, "costs": "none"}
    env = batchsim.make("Trading-v0", prices=prices, **options)
    assert_array_equal(env.reset(seed=0)[0][0, :2], [10, 0])
    env.step(np.ones((1, 2)))
    assert_allclose(env.get_attr("shares"), [[0.1, 0]])


@pytest.mark.parametrize(
    ("close", "words"),
    [(1 + CLOSES.pct_change()[1:], "like returns"), ([1.5, 1.6, 160.0], "1.6 to 160 on bar 2")],
)
def test_an_array_that_holds_no_prices_warns(close, words):
    with pytest.warns(UserWarning, match=words):
        batchsim.make("Trading-v0", prices=close)


def test_a_borrow_rate_in_percent_warns():
    with pytest.warns(UserWarning, match="borrow_rate reaches 300%"):
        batchsim.make("Trading-v0", prices=PRICES, borrow_rate=3)
