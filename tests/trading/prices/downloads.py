"""One made-up series, written the way that each kind of price source writes it."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import pandas as pd

DAYS = np.busday_offset("2021-03-01", np.arange(24))  # spans a change of US daylight saving
_walk = np.round(1000 * np.exp(np.cumsum(np.random.default_rng(5).normal(0, 0.01, 48))), 2)
OPEN, CLOSE = _walk[::2], _walk[1::2]
HIGH, LOW = np.round(np.maximum(OPEN, CLOSE) + 2, 2), np.round(np.minimum(OPEN, CLOSE) - 2, 2)
HOURS = np.datetime64("2021-03-01T00", "s") + np.arange(24) * np.timedelta64(1, "h")


@dataclass
class Download:
    text: str
    dates: np.ndarray
    close: np.ndarray
    open: np.ndarray | None
    symbols: tuple[str, ...]


def download(header, row, *, dates=DAYS, symbols=("sample",), step=1, swap="", opens=True):
    """`row` is a format string. A second symbol's prices (O, C) are twice the first's."""
    lines = []
    for i in range(len(dates))[::step]:
        when = dates[i].astype("datetime64[s]").item()
        seconds = int(when.replace(tzinfo=dt.UTC).timestamp())
        line = row.format(
            i=i,
            t=when,
            s=seconds,
            serial=seconds / 86_400 + 25_569,
            zone="-05:00" if when < dt.datetime(2021, 3, 14) else "-04:00",
            **dict(zip("ohlc", (OPEN[i], HIGH[i], LOW[i], CLOSE[i]), strict=True)),
            **dict(zip("OHLC", (2 * OPEN[i], 2 * HIGH[i], 2 * LOW[i], 2 * CLOSE[i]), strict=True)),
        )
        lines.append(line.translate(str.maketrans(swap[::2], swap[1::2])))
    scale = np.arange(1, len(symbols) + 1)
    text = "\n".join([header, *lines]).lstrip("\n") + "\n"
    return Download(
        text, dates, np.outer(CLOSE, scale), np.outer(OPEN, scale) if opens else None, symbols
    )


def investing(header, date, marks=""):
    """With `marks`, the row is written with | for a comma and ~ for a point, and then mapped."""
    row = f'"{{t:{date}}}"|"{{c:,.2f}}"|"{{o:,.2f}}"|"{{h:,.2f}}"|"{{l:,.2f}}"|"1.25M"|"0.41%"'
    header = ",".join(f'"{name}"' for name in header.split("|"))
    return download(header, row, step=-1, swap="|,~." + marks)


DAY, OHLC, BOTH = "{t:%Y-%m-%d}", "{o},{h},{l},{c}", ("AAA", "BBB")
EUROPEAN = ".,,."
DOWNLOADS = {
    "plain": download("Date,Open,High,Low,Close,Volume", f"{DAY},{OHLC},1200"),
    "yahoo": download(
        "Date,Open,High,Low,Close,Adj Close,Volume", DAY + ",{O},{H},{L},{C},{c},1200"
    ),
    "yahoo page": download(
        "Date\tOpen\tHigh\tLow\tClose*\tAdj Close**\tVolume",
        "{t:%b %d, %Y}\t{O:,.2f}\t{H:,.2f}\t{L:,.2f}\t{C:,.2f}\t{c:,.2f}\t1,200",
        step=-1,
    ),
    "yfinance history": download(
        "Date,Open,High,Low,Close,Volume,Dividends,Stock Splits",
        f"{DAY} 00:00:00{{zone}},{OHLC},1200,0.1,0.0",
    ),
    "yfinance by field": download(
        "Price,Close,Close,Open,Open\nTicker,AAA,BBB,AAA,BBB\nDate,,,,",
        DAY + ",{c},{C},{o},{O}",
        symbols=BOTH,
    ),
    "yfinance by ticker": download(
        "Ticker,AAA,AAA,BBB,BBB\nPrice,Open,Close,Open,Close\nDate,,,,",
        DAY + ",{o},{c},{O},{C}",
        symbols=BOTH,
    ),
    "yfinance one ticker": download(
        "Price,Close,Open\nTicker,AAA,AAA\nDate,,", DAY + ",{c},{o}", symbols=("AAA",)
    ),
    "yfinance unlabelled": download(
        ",Close,Close,Open,Open\n,AAA,BBB,AAA,BBB\nDate,,,,",
        DAY + ",{c},{C},{o},{O}",
        symbols=BOTH,
    ),
    "yfinance numbered": download(
        "Price,Date,Close,Close\nTicker,,7203,9984",
        "{i}," + DAY + ",{c},{C}",
        symbols=("7203", "9984"),
        opens=False,
    ),
    "merged cells": download(
        ",AAA,,BBB,\nDate,Open,Close,Open,Close", DAY + ",{o},{c},{O},{C}", symbols=BOTH
    ),
    "joined names": download(
        "Date,AAA_Open,AAA_Close,AAA_Adj Close,BBB_Open,BBB_Close",
        DAY + ",{O},{C},{c},{O},{C}",
        symbols=BOTH,
    ),
    "alpha vantage": download(
        "timestamp,open,high,low,close,adjusted_close,volume,dividend_amount,split_coefficient",
        DAY + ",{O},{H},{L},{C},{c},1200,0.5,1.0",
        step=-1,
    ),
    "alpha vantage numbered": download(
        "date,1. open,2. high,3. low,4. close,5. volume", f"{DAY},{OHLC},1200", step=-1
    ),
    "tiingo": download(
        "date,close,high,low,open,volume,adjClose,adjHigh,adjLow,adjOpen,divCash,splitFactor",
        DAY + "T00:00:00.000Z,{C},{H},{L},{O},1200,{c},{h},{l},{o},0.5,1.0",
    ),
    "nasdaq": download(
        "Date, Close/Last, Volume, Open, High, Low",
        "{t:%m/%d/%Y}, ${c}, 1200, ${o}, ${h}, ${l}",
        step=-1,
    ),
    "investing english": investing("Date|Price|Open|High|Low|Vol.|Change %", "%b %d, %Y"),
    "investing german": investing(
        "Datum|Zuletzt|Eröffn.|Hoch|Tief|Vol.|+/- %", "%d~%m~%Y", EUROPEAN
    ),
    "investing french": investing(
        "Date|Dernier|Ouv.| Plus Haut|Plus Bas|Vol.|Variation %", "%d/%m/%Y", ".,,\u00a0"
    ),
    "investing turkish": investing(
        "Tarih|Şimdi|Aç\u0131l\u0131ş|Yüksek|Düşük|Hac.|Fark %", "%d~%m~%Y", EUROPEAN
    ),
    "investing russian": investing("Дата|Цена|Откр.|Макс.|Мин.|Объём|Изм. %", "%d~%m~%Y", EUROPEAN),
    "investing japanese": investing("日付け|終値|始値|高値|安値|出来高|変化率 %", "%Y年%m月%d日"),
    "stooq polish": download(
        "Data;Otwarcie;Najwyższy;Najniższy;Zamknięcie", f"{DAY},{OHLC}", swap=",;"
    ),
    "stooq archive": download(
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>",
        f"AAA.US,60,{{t:%Y%m%d,%H%M%S}},{OHLC},1200,0",
        dates=HOURS,
        symbols=("AAA.US",),
    ),
    "metatrader 4": download("", f"{{t:%Y.%m.%d,%H:%M}},{OHLC},1200", dates=HOURS),
    "metatrader 5": download(
        "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>",
        f"{{t:%Y.%m.%d,%H:%M:%S}},{OHLC},1200",
        dates=HOURS,
        swap=",\t",
    ),
    "histdata": download("", f"{{t:%Y%m%d %H%M%S}},{OHLC},0", dates=HOURS, swap=",;"),
    "dukascopy": download(
        "Gmt time,Open,High,Low,Close,Volume",
        f"{{t:%Y.%m.%d %H:%M:%S}}.000 GMT+0000,{OHLC},1200",
        dates=HOURS,
    ),
    "binance microseconds": download(
        "", f"{{s}}000000,{OHLC},7.5,{{s}}999999,9.5,15,3.5,4.5,0", dates=HOURS
    ),
    "binance with header": download(
        "open_time,open,high,low,close,volume,close_time,quote_volume,count",
        f"{{s}}000,{OHLC},7.5,{{s}}999,9.5,15",
        dates=HOURS,
    ),
    "crypto archive": download(
        "https://example.com\nunix,date,symbol,open,high,low,close,Volume BTC",
        f"{{s}},{{t:%Y-%m-%d %I:%M %p}},BTC/USD,{OHLC},7.5",
        dates=HOURS,
        symbols=("BTC/USD",),
        step=-1,
    ),
    "bare hours": download("Date,Close,Open", "{t:%Y-%m-%d %I-%p},{c},{o}", dates=HOURS),
    "named zone": download("date,close,open", "{t:%Y%m%d %T} US/Eastern,{c},{o}", dates=HOURS),
    "initials": download("t,o,h,l,c,v", f"{{s}}000,{OHLC},1200"),
    "bank": download(
        "Kursverlauf\nExportiert am;02.04.2021\n\nDatum;Erster;Hoch;Tief;Schlusskurs",
        "{t:%d~%m~%y};{o:,.2f} €;{h:,.2f} €;{l:,.2f} €;{c:,.2f} €",
        swap=EUROPEAN + "~.",
    ),
    "fred": download("observation_date,AAA", DAY + ",{c}", symbols=("AAA",), opens=False),
    "two bare columns": download("", "{t:%d-%b-%y},{c}", opens=False),
    "serial dates": download("Date,Value", "{serial:.0f},{c}", opens=False),
    "long": download(
        ",date,tic,close,open,close_30_sma",
        f"{{i}},{DAY},BBB,{{C}},{{O}},1\n{{i}},{DAY},AAA,{{c}},{{o}},1",
        symbols=BOTH,
    ),
    "long, numbered symbols": download(
        "date,ticker,px",
        f"{DAY},0005,{{c}}\n{DAY},0700,{{C}}",
        symbols=("0005", "0700"),
        opens=False,
    ),
    "wide": download(",AAA,BBB", DAY + ",{c},{C}", symbols=BOTH, opens=False),
    "wide, tickers like fields": download(
        "Date,OPEN,LOW", DAY + ",{c},{C}", symbols=("OPEN", "LOW"), opens=False
    ),
}
LONG = pd.DataFrame(
    {
        "date": np.repeat(DAYS, 2),
        "ticker": ["AAA", "BBB"] * len(DAYS),
        "Open": np.outer(OPEN, [1, 2]).ravel(),
        "Close": np.outer(CLOSE, [1, 2]).ravel(),
    }
)
WIDE = LONG.pivot(index="date", columns="ticker")
FRAMES = {
    "long": LONG,
    "shuffled": LONG.sample(frac=1, random_state=0),
    "text": LONG.astype(str),
    "indexed": LONG.set_index(["ticker", "date"]),
    "unnamed index": LONG.set_index(["date", "ticker"]).rename_axis([None, None]),
    "categorical": LONG.astype({"ticker": "category"}),
    "python dates": LONG.assign(date=LONG["date"].dt.date),
    "arrow": LONG.convert_dtypes(dtype_backend="pyarrow"),
    "by field": WIDE,
    "by ticker": WIDE.swaplevel(axis=1).reset_index(),
    "tokyo": WIDE.tz_localize("Asia/Tokyo"),
    "periods": WIDE.to_period("D"),
}


def assert_same(prices, expected):
    assert prices.symbols == expected.symbols
    np.testing.assert_array_equal(prices.dates, expected.dates)
    np.testing.assert_array_equal(prices.close, expected.close)
    assert prices.dividends is None
    assert prices.open_problem is None
    if expected.open is None:
        assert prices.open is None
    else:
        np.testing.assert_array_equal(prices.open, expected.open)
