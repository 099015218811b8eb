"""The `Prices` type and its windows."""

import copy
import dataclasses
import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trading.prices.downloads import CLOSE, DAYS

from batchsim.trading.prices.panel import Prices

PRICES = Prices(DAYS, ["X"], CLOSE)


def test_arrays_are_read_only_copies():
    close = CLOSE.copy()
    prices = Prices(DAYS.astype(str), "X", close)
    close[0] = 0
    for one in (prices, copy.deepcopy(prices), pickle.loads(pickle.dumps(prices))):
        np.testing.assert_array_equal(one.close[:, 0], CLOSE)
        np.testing.assert_array_equal(one.dates, DAYS)
        assert not one.close.flags.writeable
        assert not one.dates.flags.writeable


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"dates": DAYS[::-1]}, ValueError, "strictly increasing"),
        ({"dates": np.arange(24)}, TypeError, "dates must be"),
        ({"dates": []}, ValueError, "at least one day"),
        ({"symbols": ["X", "X"]}, ValueError, "distinct"),
        ({"symbols": [1]}, TypeError, "strings"),
        ({"close": None}, ValueError, "close must have shape"),
        ({"open": np.ones((24, 2))}, ValueError, "open must have shape"),
        ({"close": np.r_[1, np.nan, CLOSE[2:]]}, ValueError, "'X' is nan on 2021-03-02"),
        ({"tradable": np.ones(24)}, TypeError, "tradable must be an array of booleans"),
        ({"tradable": [True, False]}, ValueError, "tradable must have shape"),
        ({"dividends": ["a"] * 24}, TypeError, "dividends"),
    ],
)
def test_bad_panels(change, error, message):
    with pytest.raises(error, match=message):
        Prices(**{"dates": DAYS, "symbols": ["X"], "close": CLOSE} | change)


@pytest.mark.parametrize(
    "date",
    [
        *["2021-03-06", "2021-03-08", "20210308", "2021-03-05T12:00", dt.date(2021, 3, 8)],
        *[np.datetime64("2021-03-08"), pd.Timestamp("2021-03-08", tz="America/New_York")],
    ],
)
def test_split(date):
    assert PRICES.split(date) == ((0, 5), (5, 24))
    assert PRICES.split(date, gap=3) == ((0, 5), (8, 24))


def test_gaps_may_be_given_where_a_symbol_is_not_tradable():
    close = np.array([np.nan, 2, np.nan, 4])
    prices = Prices(DAYS[:4], "X", close, close - 1, tradable=~np.isnan(close))
    for one in (prices, pickle.loads(pickle.dumps(prices))):
        assert one.close[:, 0].tolist() == [0, 2, 2, 4]
        assert one.open[:, 0].tolist() == [0, 1, 2, 3]
        assert one.tradable[:, 0].tolist() == [False, True, False, True]
        assert not one.tradable.flags.writeable


def test_a_panel_can_be_cut_without_naming_its_mask():
    assert dataclasses.replace(PRICES, dates=DAYS[:3], close=CLOSE[:3]).tradable.shape == (3, 1)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/New_York"])
def test_daily_dates_have_no_time_of_day(zone):
    dates = Prices(pd.DatetimeIndex(DAYS).as_unit("ns").tz_localize(zone), "X", CLOSE).dates
    assert dates.astype(str).tolist() == DAYS.astype(str).tolist()


def test_midnight_among_hours_goes_to_utc_with_them():
    hours = pd.date_range("2021-03-01 22:00", periods=24, freq="h", tz="Asia/Tokyo")
    np.testing.assert_array_equal(Prices(hours, "X", CLOSE).dates, hours.tz_convert(None))


def test_windows_that_would_be_empty():
    for date, gap in (("2021-03-01", 0), ("2022", 0), ("2021-03-08", 19)):
        with pytest.raises(ValueError, match="leaves no bars"):
            PRICES.split(date, gap)
    with pytest.raises(ValueError, match="not a date"):
        PRICES.split("03/08/2021")
    with pytest.raises(ValueError, match="25 bars"):
        PRICES.walk_forward(20, 4, gap=1)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.integers(1, 10), st.integers(1, 8), st.integers(0, 6))
def test_walk_forward(train, test, gap):
    folds = PRICES.walk_forward(train, test, gap)
    tested = [bar for _, window in folds for bar in range(*window)]
    assert tested == list(range(train + gap, tested[-1] + 1))
    assert 0 <= 23 - tested[-1] < test
    for (a, b), (c, d) in folds:
        assert (b - a, c - b, d - c) == (train, gap, test)
