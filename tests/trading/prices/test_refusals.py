"""A source that is ambiguous, damaged or too large is refused, with the cause."""

import gzip
import io
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from trading.prices.downloads import OHLC, download

from batchsim.trading.prices.loading import limits, load_prices

A, B, C = "2021-03-01", "2021-03-02", "2021-03-03"


@pytest.mark.parametrize(
    ("text", "option", "value", "last_close"),
    [
        ("Date,Close|01/02/2021,1|02/01/2021,2", "dayfirst", True, 1),
        ("Date,Close|01.02.2021,1|02.01.2021,2", "dayfirst", False, 2),
        ("Date,Close|21-03-13,1|21-03-14,2|21-03-15,3", "dayfirst", True, 3),
        (f'Date,Close|{A},"1,234"', "decimal", ".", 1234),
        (f"Date;Close|{A};1.234", "decimal", ",", 1234),
        (f"Date,Close,Last|{A},1,2", "price_column", "last", 2),
        (f"Date,Close,Close|{A},1,2", "price_column", 3, 2),
        (f"Date,Close,Total adjusted close|{A},1,2", "price_column", "Close", 1),
        (f"Date,Bid,Ask|{A},1,2", "price_column", "Ask", 2),
        (f"Date,Open,High,Low,Ende|{A},1,3,1,2", "price_column", "Ende", 2),
        (f"Date,Prev Close,Ende|{A},1,2", "price_column", "Ende", 2),
        (f"{A},1,3,2,2.5", "price_column", "5", 2.5),
        (f"Date,low,aapl|{A},1,2", "symbols", ["aapl", "low"], 2),
        (f"Traded,Settled,Close|{A},{C},1", "date_column", "Traded", 1),
        (f"Date,Ticker,Symbol,Close|{A},X,Y,1", "symbol_column", "Ticker", 1),
        (f"Date,Fund,Close|{A},X,1|{A},Y,2", "symbol_column", "Fund", 1),
        (f"Date,Close|{A},1|{A},2|{A},3", "duplicates", "first", 1),
        (f"Date,Close|{A},1|{A},2|{A},3", "duplicates", "last", 3),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(load, text, option, value, last_close):
    text = text.replace("|", "\n")
    with pytest.raises(ValueError, match=f"sample.csv.*{option}=.*--{option.replace('_', '-')}"):
        load(text)
    assert load(text, **{option: value}).close[-1, 0] == last_close


def test_bars_in_an_unknown_language_are_not_taken_for_four_symbols(load):
    with pytest.raises(ValueError, match="price_column"):
        load(download("Siku,Fungua,Juu,Chini,Funga", "{t:%Y-%m-%d}," + OHLC).text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Title||Date,Close|{A},1|| |,|{B},x", r"line 8, column 2 \('Close'\): 'x' is not"),
        (f"Date,AA,BB|{A},1,#DIV/0!|{B},1,2", r"line 2, column 3 \('BB'\)"),
        (f"Date,Close|{A},inf|{B},1", "line 2, column 2.*not a finite number"),
        (f"Date,Close|{A},about 12|{B},1", "line 2, column 2"),
        (f"Date,Open,Close|{A},1,1|{B},1.2.3,1", r"line 3, column 2 \('Open'\)"),
        (f"Date;Close|{A};1.5|{B};2,5|{C};3.5", "line 3, column 2.*decimal mark"),
        (f"Date,Close|oops,1|{B},2|{C},3", "line 2, column 1.*'oops' is not a date"),
        (f"Date,Close|{A},1|{B},2|2021-02-30,x", "line 4, column 1.*not a date"),
        (f"Date,Close|{A},1|,2|{C},3", "line 3, column 1.*an empty cell"),
        (f"{A},x|{B},2|{C},3", "line 1, column 2"),
        (f"Date,Close|{A} 25:00,1", "line 2, column 1.*time of day"),
        (f"Date,Close|{A} 10:00Z,1|{B} 11:00,1", "line 3, column 1.*no time zone"),
        ("Date,Close|13/01/2021,1|14/01/2021,1|01/15/2021,1", "line 4, column 1.*day first"),
        ("time,close|1614556800,1|7,1|1614729600,1", "line 3, column 1.*not a date"),
        ("time,close|1.61456E+12,1|1.61464E+12,2", "line 2, column 1.*spreadsheet has rounded"),
        (f"date,tic,close|{A},X,1|{A},,2", "line 3, column 2.*not a symbol"),
        (f"Date,Close|{A},1|{B},1|{A},2", "line 4, column 1.*repeats the date of line 2"),
        (f"Date,Close|{A},999|{B},1,000.5|{C},999", "line 3: 3 columns where the table has 2"),
        (f"Date,Close|{A},1,5|{B},2,5", "line 2: 3 columns where the table has 2"),
        (f"Date,Close,Volume|{A},10,5|{B},1", "line 3: 2 columns.*cut short"),
        (f'Date,Close,Note|{A},1,"a|{B},2,b|{C},3,c', "line 2: a quote is opened"),
        (f"Date,AA,AA|{A},1,2", "2 columns are named 'AA'"),
        (f"Date,AA,BB|{A},1,|{B},,2", "share no date.*missing="),
        (f"Date,Close|{A},null", "every price is missing"),
        ("", "is empty"),
        ("Date,Close", "has no rows of prices"),
        ("<!DOCTYPE html>|<p>Too many requests</p>", "web page"),
        ("PAR1 and no more", "not a readable Parquet file"),
        ("abc\0\0\0", "neither text nor Parquet"),
    ],
)
def test_damage_is_named(load, text, message):
    with pytest.raises(ValueError, match=f"sample.csv.*{message}"):
        load(text.replace("|", "\n"))


def test_archives_that_are_not_one_table(load):
    for members, message in ((["a.csv", "b.csv"], "2 files"), (["[Content_Types].xml"], "as CSV")):
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            for member in members:
                archive.writestr(member, "")
        with pytest.raises(ValueError, match=message):
            load(data.getvalue())
    with pytest.raises(ValueError, match="cannot be unpacked"):
        load(gzip.compress(b"Date,Close\n" * 100)[:-12])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"missing": "foward"}, ValueError, "Did you mean 'forward'"),
        ({"dayfirst": "yes"}, TypeError, "dayfirst"),
        ({"decimal": ";"}, ValueError, "decimal"),
        ({"encoding": "hex"}, ValueError, "unknown encoding"),
        ({"price_column": "Clsoe"}, ValueError, "Did you mean 'Close'"),
        ({"price_column": 1.5}, TypeError, "price_column"),
        ({"symbols": [1]}, TypeError, "symbols"),
        ({"symbols": ["sampel"]}, ValueError, "Did you mean 'sample'"),
    ],
)
def test_bad_options(load, options, error, message):
    with pytest.raises(error, match=message):
        load(f"Date,Close\n{A},1\n", **options)


def test_bad_sources(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        load_prices(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match=r"holds no \.csv"):
        load_prices(tmp_path)
    with pytest.raises(ValueError, match="no files"):
        load_prices([])
    with pytest.raises(TypeError, match="source must be"):
        load_prices(5)


def test_without_pandas_the_error_names_the_extra(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"\[data\]"):
        load("")


def test_a_small_file_may_not_pivot_to_a_huge_panel(load):
    days = np.datetime64("1950-01-01") + np.arange(12_000)
    text = "date,tic,close\n" + "".join(f"{day},S{n},1\n" for n, day in enumerate(days))
    with pytest.raises(ValueError, match=r"12,000 dates × 12,000 symbols.*the limit is"):
        load(text)


def test_bombs(load):
    with pytest.raises(ValueError, match="unpacks to more than its limit"):
        load(gzip.compress(b"0" * 2**24) * 100)
    header = "Date," + ",".join(f"S{n}" for n in range(5_000))
    row = f"\n{A}" + ",1" * 5_000
    with pytest.raises(ValueError, match="cells; the limit is"):
        load(header + row + "\n" * 40_000 + row)
    with pytest.raises(ValueError, match="columns; the limit is"):
        load("Date" + ",x" * limits.MAX_COLUMNS)
    with pytest.raises(ValueError, match="limit of 4 MiB a line"):
        load("x" * 2**23)


def test_parquet_bombs(tmp_path):
    path = tmp_path / "bomb.parquet"
    pq.write_table(pa.table({"close": np.zeros(11_000_000, np.int8)}), path)
    with pytest.raises(ValueError, match="cells; the limit is"):
        load_prices(path)
    dates = pd.date_range("2021", periods=5_000)
    names = pd.Categorical.from_codes([0] * 5_000, ["x" * 2**20])
    pd.DataFrame({"date": dates, "symbol": names, "close": 1.0}).to_parquet(path)
    with pytest.raises(ValueError, match="bytes of text in one column; the limit is"):
        load_prices(path)


def test_a_file_over_the_limit_is_not_read(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="bytes; the limit is 10"):
        load(f"Date,Close\n{A},1\n")
