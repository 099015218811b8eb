"""Every movement of an account's cash, as a table and as CSV."""

import csv
import io
from typing import NamedTuple

import numpy as np

from batchsim.support.files import PathLike, atomic_write
from batchsim.support.text import printable
from batchsim.trading.backtesting.ledger import Ledger

_AMOUNTS = ("shares", "price", "fee", "slippage", "cash")


class Market(NamedTuple):
    """The bars of a backtest."""

    dates: np.ndarray
    symbols: tuple[str, ...]
    quotes: np.ndarray  # (bars, symbols), the prices that orders fill at, before slippage
    tradable: np.ndarray


def fill_table(ledger: Ledger | None, market: Market) -> np.ndarray:
    """A structured array: each bar's fills in symbol order, then what its holdings paid or cost."""
    labels = [("date", market.dates.dtype), ("event", "U9"), ("symbol", object)]
    dtype = labels + [(name, np.float64) for name in _AMOUNTS]
    if ledger is None or ledger.fills is None:
        return np.zeros(0, dtype)
    fills, flows = ledger.fills(), np.c_[ledger.dividends, ledger.interest, -ledger.financing]
    bars, columns = np.nonzero(np.c_[fills[0] != 0, flows != 0])
    table = np.zeros(len(bars), dtype)
    table["date"] = market.dates[bars]
    table["symbol"] = np.array([*market.symbols, "", "", ""], object)[columns]

    is_fill = columns < len(market.symbols)
    at, symbols = bars[is_fill], columns[is_fill]
    shares, price, fee = (part[at, symbols] for part in fills)
    is_order = market.tradable[at, symbols]
    fee = fee * is_order  # A payout is free.
    slippage = shares * (price - market.quotes[at, symbols]) * is_order
    amounts = (shares, price, fee, slippage, -shares * price - fee)
    for name, values in zip(_AMOUNTS, amounts, strict=True):
        table[name][is_fill] = values
    table["event"][is_fill] = np.array(["sell", "buy", "delisting"])[
        np.where(is_order, shares > 0, 2)
    ]
    kinds = columns[~is_fill] - len(market.symbols)
    table["event"][~is_fill] = np.array(["dividend", "interest", "financing"])[kinds]
    table["cash"][~is_fill] = flows[bars[~is_fill], kinds]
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
