"""The `Prices` type and its windows."""

import copy
import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prices.downloads import CLOSE, DAYS

from batchsim.prices.panel import Prices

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
