"""What column names mean, in the languages that price sites write."""

import functools
import re
import unicodedata

# ruff: noqa: RUF001
_WORDS = {
    "date": """date dates datetime timestamp time day unix unixtimestamp unixtime epoch opentime
        observationdate tradedate tradingdate pricedate gmttime localtime dt ts dtyyyymmdd
        timeperiodstart snappedat datum data fecha tarih tanggal ngày dato päivämäärä дата 日付
        日付け 日期 날짜 일자 czas zeit uhrzeit hora heure ora время windowstart""",
    "adjusted": """adjclose adjustedclose closeadj closeadjusted adjusted adjprice adjustedprice
        adjcloseprice adjustedcloseprice adjclosingprice adjustedclosingprice adjlast
        cierreajustado clôtureajustée fechamentoajustado chiusuraaggiustata adjschluss
        bereinigterschlusskurs 調整後終値""",
    "close": """close closelast closeprice closingprice closing last lastprice pxlast price prices
        último cierre precio fechamento preço chiusura prezzo dernier clôture cours zuletzt schluss
        schlusskurs letzter kurs laatste slot slotkoers zamknięcie ostatnio senaste stängning
        şimdi kapanış terakhir lầncuối viimeisin цена закрытие 終値 收盘 收盤 收市 收盘价 종가""",
    "open": """open openprice openingprice opening pxopen apertura abertura ouv ouverture eröffn
        eröffnung eröffnungskurs erster otwarcie öppen öppning açılış pembukaan mở откр открытие
        始値 开盘 開盤 開市 开盘价 시가""",
    "adjusted open": "adjopen adjustedopen openadj openadjusted",
    "high": """high highprice pxhigh max máximo máxima massimo plushaut haut hoch hoog najwyższy
        högst yüksek tertinggi cao макс 高値 高 最高 最高价 고가""",
    "low": """low lowprice pxlow min mínimo mínima plusbas bas tief laag najniższy lägst düşük
        terendah thấp мин 安値 低 最低 最低价 저가""",
    "dividends": "dividends dividend divcash dividendamount exdividend dividende dividendo",
    "gains": "capitalgains capitalgain distribution distributions specialdividend",
    "splits": "stocksplits stocksplit splitfactor splitcoefficient splitratio splits split",
    "volume": "volume vol volumen wolumen tickvol hac объём 出来高 成交量 交易量 거래량",
    "quote": "bid ask mid vwap settle return returns change marketcap",
    "value": "value obsvalue nav rate",
    "symbol": "symbol symbols ticker tickers tic sym tscode símbolo 股票代码",
    "label": "name asset stock instrument security pair code permno isin coin company",
    "counter": "index level0 id row year month weekday",
}  # fmt: skip
PRICES = ("adjusted", "close")
FIELDS = _WORDS.keys() - {"date", "value", "symbol", "label", "counter"}


def key(name: str) -> str:
    """`name` without case, accents, spaces or punctuation."""
    plain = unicodedata.normalize("NFKD", name).casefold().replace("ı", "i")
    return "".join(c for c in plain if c.isalnum())


_ROLES = {key(word): role for role, words in _WORDS.items() for word in words.split()}


@functools.lru_cache(maxsize=2**16)
def role(name: str) -> str | None:
    """One of the keys of `_WORDS`. Numbering ("4. close") and units ("Close (USD)") are ignored."""
    if len(name) > 60:
        return None
    name = re.sub(r"^\d[ab]?\. ", "", name)
    if re.match(r"Unnamed: \d", name):
        return "counter"
    return _ROLES.get(key(name)) or _ROLES.get(key(re.sub(r"[(\[].*", "", name)))


def field_and_symbol(name: str) -> tuple[str, str] | None:
    """The parts of a name like AAPL_Close, "Adj Close AAPL" or "('Close', 'AAPL')"."""
    name = re.sub(r"[()']", "", name[:100])
    cuts = [(name[: gap.start()], name[gap.end() :]) for gap in re.finditer(r"[ _.,:|-]+", name)]
    pairs = [pair for cut in cuts for pair in (cut, cut[::-1]) if role(pair[0]) in FIELDS]
    # The longest field wins, so that "Adj Close" is never read as "Close".
    return max((pair for pair in pairs if pair[1]), key=lambda pair: len(pair[0]), default=None)


def is_ticker(name: str) -> bool:
    return re.fullmatch(r"\^?[A-Z][A-Z0-9.=/_-]{0,14}", name) is not None
