"""Numbers that are not prices, and closes that would be seen early."""

import numpy as np
import pandas as pd
import pytest

from batchsim.trading.prices.loading import load_prices

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DAYS = pd.bdate_range("2020-01-06", periods=300, name="Date")
BAR = np.arange(len(DAYS))
WALK = pd.Series(100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 300).cumsum()), DAYS)


@pytest.fixture
def files(tmp_path):
    def load(*series, **options):
        for name, closes in zip("AB", series, strict=False):
            closes.rename("Close").rename_axis("Date").to_csv(tmp_path / f"{name}.csv")
        return load_prices(tmp_path, **options)

    return load


@pytest.mark.parametrize(
    ("column", "none", "listed", "factor", "day"),
    [
        ("Stock Splits", 0, 4, 4, 150),
        ("splitFactor", 1, 0.1, 0.1, 150),
        ("Split Ratio", 1, 0.5, 2, 150),
        ("Split", "", "3:2", 1.5, 150),
        ("Stock Splits", 0, 4, 4, 149),
        ("Stock Splits", 0, 100, 100, 151),
    ],
)
def test_a_listed_split_is_applied_once(column, none, listed, factor, day):
    splits = [listed if bar == day else none for bar in BAR]
    scale = np.where(BAR < 150, factor, 1)
    table = pd.DataFrame({"Open": WALK - 1, "Close": WALK, "Dividend": 1.0 * (BAR == 20)})
    with pytest.warns(UserWarning, match="applied the listed splits of 'asset'"):
        raw = load_prices(table.mul(scale, axis=0).assign(**{column: splits})[::-1], adjusted=False)
    for prices in (raw, load_prices(table.assign(**{column: splits}), adjusted=False)):
        np.testing.assert_allclose(np.c_[prices.open, prices.close, prices.dividends], table)


def test_a_split_belongs_to_its_own_symbol_also_across_a_gap():
    split = pd.DataFrame({"tic": "X", "close": WALK / (1 + (BAR > 9)), "splits": 2 * (BAR == 10)})
    split.iloc[10, 1] = np.nan
    with pytest.warns(UserWarning, match="splits of 'X' to"):
        prices = load_prices(pd.concat([split, pd.DataFrame({"tic": "Y", "close": WALK})]))
    np.testing.assert_allclose(prices.close, np.outer(WALK.drop(DAYS[10]), [0.5, 1]))


def test_a_split_too_small_to_be_sure_of_warns():
    table = pd.DataFrame({"Close": WALK / np.where(BAR < 9, 1, 1.1), "Stock Splits": 0.0})
    table.iloc[9, 1] = 1.1
    with pytest.warns(UserWarning, match="may not be adjusted for the listed splits"):
        np.testing.assert_array_equal(load_prices(table).close[:, 0], table["Close"])


@pytest.mark.parametrize("column", ["Dividends", "Capital Gains"])
def test_a_payout_that_the_closes_do_not_include(column):
    paid = 0.1 * WALK.iloc[99] * (BAR == 100)
    table = pd.DataFrame({"Close": WALK, "Dividends": 0.0, "Stock Splits": 0.0} | {column: paid})
    assert load_prices(table).dividends is None
    table["Close"] *= np.where(BAR < 100, 1, 0.9)
    with pytest.warns(UserWarning, match="fall by their dividends.*adjusted=False"):
        load_prices(table)
    np.testing.assert_array_equal(load_prices(table, adjusted=False).dividends[:, 0], paid)


@pytest.mark.parametrize("scale", [np.where(BAR < 50, 100, 1), np.where(BAR == 50, 100, 1)])
def test_pence_for_pounds(scale):
    with pytest.warns(UserWarning, match=f"jumps? of 20 times.*'Y'.* on {DAYS[50]:%F}"):
        load_prices(pd.DataFrame({"X": WALK, "Y": WALK * scale}))


@pytest.mark.parametrize(("scale", "base"), [(1, 0), (100, 0), (1, 1)])
def test_returns_are_named_as_such(scale, base):
    with pytest.warns(UserWarning, match="like returns|below zero") as caught:
        load_prices(pd.DataFrame({"X": WALK / 100, "Y": base + scale * WALK.pct_change()}))
    assert "of 'Y' look like returns" in str(caught[0].message)


@pytest.mark.parametrize("live", [0, 3, -1])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_a_live_row_moves_no_date(files, zone, live):
    closes = WALK.tz_localize(zone)[:20]
    late = closes.index.where(BAR[:20] != BAR[:20][live or -1], closes.index + pd.Timedelta("15h"))
    quoted = closes.set_axis(late)
    prices = files(quoted if live else pd.concat([closes, quoted[-1:]]))
    np.testing.assert_array_equal(prices.dates, DAYS[:20].to_numpy("datetime64[D]"))


@pytest.mark.parametrize("missing", ["drop", "forward", "mask"])
@pytest.mark.parametrize(
    ("rule", "kind"), [("W-MON", "weekly"), ("W", "weekly"), ("MS", "monthly")]
)
def test_long_bars_dated_by_their_start(files, rule, kind, missing):
    long = WALK.resample(rule, label="left", closed="left").last()
    with pytest.raises(ValueError, match=f"'B' has {kind} bars.*before it was known"):
        files(WALK, long, missing=missing)
    with pytest.raises(ValueError, match=f"'B' has {kind} bars"):
        files(WALK.resample("W-FRI").last(), long, missing=missing)
    with pytest.warns(UserWarning, match=f"'B' has {kind} bars"):
        load_prices(pd.DataFrame({"A": WALK, "B": long}), "mask")
    assert files(long, long, missing=missing).close.shape == (len(long), 2)


@pytest.mark.parametrize("rule", ["W-FRI", "BME"])
def test_long_bars_dated_by_their_end_show_nothing_early(files, rule):
    prices = files(WALK, WALK.resample(rule).last(), missing="mask")
    both = prices.tradable.all(axis=1)
    np.testing.assert_array_equal(prices.close[both, 0], prices.close[both, 1])


def test_hours_beside_minutes(files):
    minutes = WALK.set_axis(pd.date_range("2020-01-06 09:00", periods=300, freq="min"))
    with pytest.raises(ValueError, match="'A' has bars of 1 min and 'B' has bars of 60 min"):
        files(minutes, minutes.resample("h").last())
    for dense in (minutes, WALK):
        thin = dense.sample(frac=0.3, random_state=0)
        assert files(dense, thin, missing="mask").tradable.sum(axis=0).tolist() == [300, 90]


def test_markets_that_close_hours_apart(files):
    with pytest.warns(UserWarning, match=r"time zones UTC-5 to UTC\+9"):
        files(WALK.tz_localize("Asia/Tokyo"), WALK.tz_localize("America/New_York"))
    assert not files(WALK.tz_localize("Europe/London"), WALK.tz_localize("Europe/Paris")).notes


def test_times_with_and_without_a_zone(files):
    hours = WALK.set_axis(pd.date_range("2020-01-06", periods=300, freq="h"))
    with pytest.warns(UserWarning, match="'UTC', 'no stated zone' are taken as one"):
        files(hours, hours.tz_localize("America/New_York"))
    prices = files(*(hours.tz_localize("UTC").tz_convert(z) for z in ("Asia/Tokyo", "EST")))
    np.testing.assert_array_equal(prices.close, np.c_[WALK, WALK])
