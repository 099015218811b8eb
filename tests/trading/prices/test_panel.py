"""Frames, folders, gaps, opens and dividends."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trading.prices.downloads import CLOSE, DAYS, DOWNLOADS, FRAMES, assert_same, download

from batchsim.trading.prices.loading import load_prices, load_table

A, B, C, D = map(str, DAYS[:4])


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_and_parquet(tmp_path, kind):
    frame = FRAMES[kind].copy()
    assert_same(load_prices(frame), DOWNLOADS["long"])
    pd.testing.assert_frame_equal(frame, FRAMES[kind])
    frame.to_parquet(tmp_path / "prices.parquet")
    assert_same(load_prices(tmp_path / "prices.parquet"), DOWNLOADS["long"])


def test_a_bad_cell_of_a_frame_is_named():
    with pytest.raises(ValueError, match=r"DataFrame, row 1 .*'close'.*'x' is not"):
        load_prices(pd.DataFrame({"close": [1, "x"]}, DAYS[:2]))


def test_files_load_in_sorted_order_under_their_stems(write, tmp_path):
    paths = [
        write(f"Date,Close\n{B},5\n{C},6\n{D},7\n", "BRK.B.csv"),
        write(f"Date;Kurs\n{C};3,5\n{B};2,5\n{A};1,5\n", "AAA.txt"),
    ]
    write("", "chart.png"), write("", ".hidden.csv"), write("About", "README.txt")
    for source in (paths, tmp_path):
        prices = load_prices(source)
        assert prices.symbols == ("AAA", "BRK.B")
        assert prices.close.tolist() == [[2.5, 5], [3.5, 6]]
    assert "skipped 'chart.png'" in prices.notes[0]


def test_files_that_continue_a_symbol(write):
    paths = [write(f"Date,X\n{A},1\n{B},2\n", "1.csv"), write(f"Date,X\n{B},2\n{C},3\n", "2.csv")]
    assert load_prices(paths).close[:, 0].tolist() == [1, 2, 3]
    write(f"Date,X\n{B},9\n{C},3\n", "2.csv")
    with pytest.raises(ValueError, match=f"2.csv.*different prices on {B}.*duplicates="):
        load_prices(paths)
    assert load_prices(paths, duplicates="first").close[1, 0] == 2
    assert load_prices(paths, duplicates="last").close[1, 0] == 9


def test_daily_closes_are_not_spread_over_their_own_day(write):
    paths = [write(DOWNLOADS[kind].text, f"{kind}.csv") for kind in ("plain", "metatrader 4")]
    with pytest.raises(ValueError, match="has times of day"):
        load_prices(paths, "forward")


@pytest.mark.filterwarnings("ignore:dropped", "ignore:.*jump")
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.booleans()] * 3), min_size=1, max_size=11), st.integers(0, 11))
def test_gaps_agree_with_pandas(gaps, complete):
    gaps.insert(complete, (False,) * 3)
    values = np.arange(1.0, 1 + 3 * len(gaps)).reshape(-1, 3)
    wide = pd.DataFrame(np.where(gaps, np.nan, values), DAYS[: len(gaps)], ["X", "Y", "Z"])
    long = wide.rename_axis("date").reset_index().melt("date", None, "symbol", "close")
    ways = {"drop": wide.dropna(), "forward": wide.ffill().dropna(), "mask": wide.ffill().fillna(0)}
    for missing, expected in ways.items():
        for source in (wide, long):
            prices = load_prices(source, missing)
            np.testing.assert_array_equal(prices.close, expected)
            np.testing.assert_array_equal(prices.dates, expected.index)
            np.testing.assert_array_equal(prices.tradable, wide.notna().loc[expected.index])
            assert bool(prices.notes) == np.any(gaps)


def test_a_filled_bar_opens_at_the_last_close(load):
    prices = load(f"Date,Open,Close\n{A},1,2\n{B},,\n{C},3,4\n", missing="forward")
    assert prices.open[:, 0].tolist() == [1, 2, 3]
    assert "filled 1 gap" in prices.notes[0]


def test_large_losses_warn(load):
    with pytest.warns(UserWarning, match="dropped 2 of 3 dates.*'Y'"):
        load(f"Date,X,Y\n{A},1,\n{B},1,\n{C},1,1\n")
    with pytest.warns(UserWarning, match="without any price: 'Y'"):
        assert load(f"Date,X,Y\n{A},1,\n").symbols == ("X",)


def test_symbols_are_chosen_before_dates_are_dropped(load):
    prices = load(f"Date,X,Y,Z\n{A},1,,3\n{B},1,2,3\n", symbols=["Z", "X"])
    assert prices.close.tolist() == [[3, 1], [3, 1]]


def test_a_dividend_is_counted_once(load):
    text = f"Date,Close,Adj Close,Dividends\n{A},10,9,0\n{B},9,9,1\n"
    adjusted, plain = load(text), load(text, price_column="Close")
    assert (adjusted.close[0, 0], adjusted.dividends) == (9, None)
    assert (plain.close[0, 0], plain.dividends[:, 0].tolist()) == (10, [0, 1])


def test_dividends_beside_a_close_of_unknown_kind(load):
    text = f"Date,Close,Dividend\n{A},10,\n{B},,0.5\n{C},9,0.25\n"
    with pytest.warns(UserWarning, match="adjusted=True or False"):
        load(text)
    assert load(text, adjusted=True).dividends is None
    assert load(text, adjusted=False).dividends[:, 0].tolist() == [0, 0.75]
    assert load(text, missing="forward", adjusted=False).dividends[:, 0].tolist() == [0, 0.5, 0.25]


def test_a_late_listing_keeps_its_opens(load):
    rows = f"{A},X,1,2\n{B},X,2,3\n{B},Y,5,6\n{C},Y,6,7\n"
    prices = load("date,tic,open,close\n" + rows, missing="mask")
    assert prices.open.tolist() == [[1, 0], [2, 5], [3, 6]]
    assert prices.open_problem is None


def test_a_table_of_other_numbers_keeps_its_gaps(write):
    table = load_table(write(f"Date;X;Y\n{B};-0,5;\n{A};0,25;0\n"))
    assert (list(table), table.index.strftime("%F").tolist()) == (["X", "Y"], [A, B])
    np.testing.assert_array_equal(table, [[0.25, 0], [-0.5, np.nan]])


def test_an_empty_adjusted_close_gives_way(load):
    with pytest.warns(UserWarning, match="adjusted close is empty"):
        assert load(f"Date,Open,Close,Adj Close\n{A},1,2,\n").close[0, 0] == 2


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("Open,High,Low,Close", "{O},{H},{L},{c}", "24 of 24 closes lie outside low to high"),
        ("Open,Adj Close", "{O},{c}", "the closes are adjusted but the opens are not"),
        ("Open,Close", "0,{c}", "24 bars without an open"),
        ("Open,Close", ",{c}", "24 bars without an open"),
    ],
)
def test_opens_that_must_not_be_traded(load, header, row, cause):
    prices = load(download("Date," + header, "{t:%Y-%m-%d}," + row).text)
    np.testing.assert_array_equal(prices.close[:, 0], CLOSE)
    assert cause in prices.open_problem
