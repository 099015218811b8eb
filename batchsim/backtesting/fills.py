"""Every movement of an account's cash, as a table and as CSV."""

import csv
import io

import numpy as np

from batchsim.backtesting.ledger import Ledger
from batchsim.support.files import PathLike, atomic_write
from batchsim.support.text import printable

_AMOUNTS = ("shares", "price", "fee", "slippage", "cash")


def fill_table(ledger: Ledger, dates: np.ndarray, symbols: tuple[str, ...]) -> np.ndarray:
    """A structured array: each bar's fills in symbol order, then its dividends and financing."""
    moved = np.c_[ledger.shares != 0, ledger.dividends != 0, ledger.financing != 0]
    bars, columns = np.nonzero(moved)
    labels = [("date", dates.dtype), ("event", "U9"), ("symbol", object)]
    table = np.zeros(len(bars), labels + [(name, np.float64) for name in _AMOUNTS])
    table["date"] = dates[bars]
    table["symbol"] = np.array([*symbols, "", ""], object)[columns]

    fills = columns < len(symbols)
    for name in _AMOUNTS[:-1]:
        table[name][fills] = getattr(ledger, name)[bars[fills], columns[fills]]
    table["event"] = np.where(table["shares"] > 0, "buy", "sell")
    table["cash"] = -table["shares"] * table["price"] - table["fee"]
    charges = {"dividend": ledger.dividends, "financing": -ledger.financing}
    for column, (event, cash) in enumerate(charges.items(), len(symbols)):
        rows = columns == column
        table["event"][rows], table["cash"][rows] = event, cash[bars[rows]]
    return table


def write_csv(table: np.ndarray, path: PathLike) -> None:
    cells = {symbol: _as_text(symbol) for symbol in set(table["symbol"])}
    with atomic_write(path) as stream:
        # The byte-order mark tells a spreadsheet how to read symbols that are not ASCII.
        encoding = "utf-8" if all(map(str.isascii, cells.values())) else "utf-8-sig"
        text = io.TextIOWrapper(stream, encoding, newline="")
        writer = csv.writer(text)
        writer.writerow(table.dtype.names or ())
        for block in np.array_split(table, len(table) // 10_000 + 1):
            labels = block["date"].astype(str), block["event"], map(cells.get, block["symbol"])
            amounts = (block[name].tolist() for name in _AMOUNTS)
            writer.writerows(zip(*labels, *amounts, strict=True))
        text.detach()


def _as_text(symbol: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    text = printable(symbol)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
