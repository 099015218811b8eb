"""Each kind of download gives its prices with no options, however it was saved again."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest
from trading.prices.downloads import CLOSE, DAYS, DOWNLOADS, assert_same, download

from batchsim.trading.prices.loading import load_prices


def rewritten(text, delimiter=",", pad=0, **style):
    first = text.splitlines()[-1]
    rows = csv.reader(io.StringIO(text), delimiter=next(s for s in "\t;," if s in first))
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **style).writerows([*row, *[""] * pad] for row in rows)
    return out.getvalue()


def zipped(data):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("prices.csv", data)
    return out.getvalue()


UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
SAVES = {
    "as it is": lambda text: text,
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": lambda text: rewritten(text, "\t").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").rstrip(),
    "doubled returns": lambda text: text.replace("\n", "\r\r\n"),
    "semicolons, spare columns": lambda text: rewritten(text, ";", pad=2) + ";;;;\n;;;;\n",
    "all quoted": lambda text: rewritten(text, quoting=csv.QUOTE_ALL),
    "one cell a line": lambda text: (
        rewritten(text, quoting=csv.QUOTE_ALL).replace('"', '""').replace("\r\n", '"\n"').join('""')
    ),
    "title and footer": lambda text: f"My prices\nSaved,2021-04-02\n\n{text}\nSource: a broker\n",
}


@pytest.mark.parametrize("kind", DOWNLOADS)
def test_download(load, kind):
    for name, save in SAVES.items():
        try:
            assert_same(load(save(DOWNLOADS[kind].text)), DOWNLOADS[kind])
        except (AssertionError, ValueError) as error:
            error.add_note(f"saved as: {name}")
            raise


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compressed(write, pack):
    plain = DOWNLOADS["plain"]
    assert_same(load_prices(write(pack(plain.text.encode()), "sample.CSV.gz")), plain)


@pytest.mark.parametrize("rows", [3, 400])
@pytest.mark.parametrize(
    ("encoding", "header", "cell", "symbol"),
    [
        ("cp1252", "Datum;Eröffnung;Schlusskurs", "1;{}", "sample"),
        ("cp1252", "Date;Close", "£{}", "sample"),
        ("cp1252", "Date;Close", "{} €", "sample"),
        ("cp1252", "Date;Telefónica", "{}", "Telefónica"),
        ("cp1252", "Date;Ticker;Close", "Päivämäärä;{}", "Päivämäärä"),
        ("utf-8", "Date;Ticker;Close", "Päivämäärä;{}", "Päivämäärä"),
        ("cp1251", "Date;Remark;Close", "Сбербанк;{}", "sample"),
        ("cp932", "日付;銘柄;Ticker;終値", "x;トヨタ;{}", "トヨタ"),
        ("cp932", "日付;ソニー", "{}", "ソニー"),
        *[(name, "Päivämäärä;Ørsted", "{}\u00a0€", "Ørsted") for name in UNICODE],
    ],
)
def test_the_encoding_is_found(load, rows, encoding, header, cell, symbol):
    days = np.datetime64("2021-03-01") + np.arange(rows)
    text = header + "".join(f"\n{day};{cell.format(500 + n)}" for n, day in enumerate(days))
    prices = load(text.encode(encoding))
    assert prices.symbols == (symbol,)
    np.testing.assert_array_equal(prices.close[:, 0], 500 + np.arange(rows))


def test_encodings(load):
    japanese = DOWNLOADS["investing japanese"]
    assert_same(load(japanese.text.encode("shift_jis")), japanese)
    german, russian = DOWNLOADS["investing german"], DOWNLOADS["investing russian"]
    assert_same(load(german.text.encode("cp1252")), german)
    assert_same(load(german.text.encode("utf-16-be")), german)
    assert_same(load(russian.text.encode("cp1251"), encoding="cp1251"), russian)
    with pytest.raises(ValueError, match="price_column"):
        load(russian.text.encode("cp1251"))


@pytest.mark.parametrize(
    "spelling",
    [
        *["%d/%m/%Y", "%m/%d/%y", "%Y/%m/%d", "%Y%m%d", "%d %B %Y", "%d%b%Y", "%d. %m. %Y"],
        *["%A, %B %d, %Y", "%Y-%m-%dT00:00:00+0900", "%m/%d/%Y 12:00:00\u202fAM"],
        "%Y-%m-%d 10:00:00+11:00",
    ],
)
def test_date_spellings(load, spelling):
    prices = load(download("Date;Close", f"{{t:{spelling}}};{{c}}").text)
    np.testing.assert_array_equal(prices.dates, DAYS)
    assert prices.dates.dtype == "datetime64[D]"


def test_the_repeated_hour_of_autumn_is_two_bars_in_utc(load):
    prices = load("Date,Close\n2021-11-07 01:30-04:00,1\n2021-11-07 01:30-05:00,2\n")
    assert prices.dates.astype(str).tolist() == ["2021-11-07T05:30:00", "2021-11-07T06:30:00"]
    assert "UTC" in prices.notes[0]


def test_epoch_times(load):
    changed_unit = load("time,close\n1735689540000,1\n1735689600000000,2\n").dates
    assert changed_unit.astype(str).tolist() == ["2024-12-31T23:59:00", "2025-01-01T00:00:00"]
    around_1970 = load("time,close\n-86400000,1\n864000000,2\n" + "946684800000,3\n" * 3).dates
    assert around_1970.astype(str).tolist() == ["1969-12-31", "1970-01-11", "2000-01-01"]


@pytest.mark.parametrize(
    "cell",
    ["$1,234.5", "1.234,5 zł", "1'234.50", "USD 1234.5", "1.2345E+03", "1\u202f234,5", "R$ 1234,5"],
)
def test_number_spellings(load, cell):
    assert load(f"Date;Close\n2021-03-01;{cell}\n").close[0, 0] == 1234.5


@pytest.mark.parametrize("cell", ["-2.5", "−2.5", "(2.5)", "-$2.5", "$-2.5"])
def test_a_negative_price_loads_with_a_warning(load, cell):
    with pytest.warns(UserWarning, match="at or below zero.*-2.5 for 'sample' on 2021-03-02"):
        prices = load(f"Date,Close\n2021-03-01,1\n2021-03-02,{cell}\n")
    assert prices.close[1, 0] == -2.5


@pytest.mark.parametrize("mark", ["", ".", "-", "null", "N/A", "#N/A", "NaN", " ", "n.a."])
@pytest.mark.parametrize("decimal", ".,")
def test_missing_marks(load, mark, decimal):
    prices = load(f"Date;Close\n2021-03-01;1{decimal}5\n2021-03-02;{mark}\n2021-03-03;3\n")
    assert prices.close[:, 0].tolist() == [1.5, 3]
    assert "dropped 1 of 3 dates (2021-03-02)" in prices.notes[0]


def test_another_column_can_settle_the_decimal_mark(load):
    assert load('Date,Price,Change %\n2021-03-01,"12.855","0,41%"\n').close[0, 0] == 12855
    assert load('Date,Price,Change %\n2021-03-01,"71,000","0.41%"\n').close[0, 0] == 71000


def test_numbers_are_read_to_the_last_bit(load):
    values = np.random.default_rng(0).uniform(100, 1000, len(DAYS)).tolist()
    text = "".join(f"{day},{value!r}\n" for day, value in zip(DAYS, values, strict=True))
    assert load("Date,Close\n" + text).close[:, 0].tolist() == values


def test_a_totals_row_is_skipped_and_reported(load):
    prices = load(DOWNLOADS["plain"].text + "Total,1,2,3,4,5\n")
    np.testing.assert_array_equal(prices.close[:, 0], CLOSE)
    assert "Total" in prices.notes[0]


def test_a_file_of_many_blocks(load):
    rows = 150_000
    stamps = np.datetime64("2021-01-13T00:00") + np.arange(rows)
    lines = [
        f"{t[8:10]}.{t[5:7]}.{t[:4]} {t[11:]};AAA;{row},25;{'x' * 20}\n"
        for row, t in enumerate(stamps.astype(str).tolist())
    ]
    text = "Date;Symbol;Close;Remark\n" + "".join(lines)
    prices = load(text)
    np.testing.assert_array_equal(prices.dates, stamps)
    np.testing.assert_array_equal(prices.close[:, 0], np.arange(rows) + 0.25)
    with pytest.raises(ValueError, match=f"line {rows + 3}, column 3"):
        load(text + " \n01.01.2022 00:00;AAA;oops;\n")
