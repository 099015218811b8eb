"""Excel workbooks."""

import datetime as dt

import numpy as np
import openpyxl
import pytest
from trading.prices.downloads import CLOSE, DAYS, DOWNLOADS, FRAMES, OPEN, assert_same

from batchsim.trading.prices.loading import load_prices

ROWS = [list(row) for row in zip(DAYS.tolist(), OPEN.tolist(), CLOSE.tolist(), strict=True)]
HEADER = ["Date", "Open", "Close"]


@pytest.fixture
def save(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()  # Its first sheet stays empty.
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "sample.xlsx")
        return tmp_path / "sample.xlsx"

    return workbook


@pytest.mark.parametrize("kind", ["long", "text", "indexed", "by field", "by ticker"])
def test_what_pandas_saves(tmp_path, kind):
    FRAMES[kind].to_excel(tmp_path / "prices.xlsx")
    assert_same(load_prices(tmp_path), DOWNLOADS["long"])


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_sheet_as_people_lay_it_out(save, decimal):
    table = [["Date", "Open", "Closing\nprice"], *ROWS, [], ["Total", 1, 2]]
    notes = [["Saved", dt.date(2021, 4, 2)], ["Rows", 24]]
    path = save(About=notes, Data=[["My prices"], [], *[[None, *row] for row in table]])
    prices = load_prices(path, decimal=decimal)
    assert_same(prices, DOWNLOADS["plain"])
    assert "'About'" in prices.notes[0]


def test_the_old_format(tmp_path):
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    sheet, day = book.add_sheet("Data"), xlwt.easyxf("", "D-MMM-YY")
    for row, cells in enumerate([HEADER, *ROWS]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell, *[day] * (column == 0))
    book.save(tmp_path / "sample.xls")
    assert_same(load_prices(tmp_path / "sample.xls"), DOWNLOADS["plain"])


def test_each_sheet_is_a_symbol(save):
    doubled = [[day, 2 * first, 2 * last] for day, first, last in ROWS]
    assert_same(load_prices(save(AAA=[HEADER, *ROWS], BBB=[HEADER, *doubled])), DOWNLOADS["long"])


def test_numbers_keep_their_value_and_errors_are_gaps(save):
    rows = [[day, close] for day, close in zip(DAYS.tolist(), [1.234, "#N/A", 2.345], strict=False)]
    prices = load_prices(save(Data=[["Date", "Close"], *rows]))
    np.testing.assert_array_equal(prices.close[:, 0], [1.234, 2.345])


def test_a_bad_cell_is_named_by_sheet_and_row(save):
    with pytest.raises(ValueError, match=r"sheet 'Data', line 5, column 3 \('Close'\): 'x'"):
        load_prices(save(Data=[[], HEADER, *ROWS[:2], [ROWS[2][0], 1, "x"]]))


def test_dates_that_excel_half_converted(save):
    rows = [[dt.date(2021, 11, 3), 1], [dt.date(2021, 12, 3), 2], ["15/03/2021", 3]]
    with pytest.raises(ValueError, match=r"line 4: '15/03/2021' is text among dates"):
        load_prices(save(Data=[["Date", "Close"], *rows]))


def test_a_far_cell_is_not_filled_out_to(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="cells; the limit is"):
        load_prices(tmp_path / "far.xlsx")
