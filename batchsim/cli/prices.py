"""`batchsim prices`: show how price files are understood."""

import argparse
from collections.abc import Iterator

from batchsim.cli.price_options import add_price_options, options_from
from batchsim.support.text import printable
from batchsim.trading.prices.loading import load_and_report
from batchsim.trading.prices.loading.job import LoadJob
from batchsim.trading.prices.panel import Prices

_MOST_LINES = 40  # of files, of symbols and of notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="CSV, Parquet or Excel files, or a folder"
    )
    parser.add_argument("--all", action="store_true", help="list every file, symbol and note")
    add_price_options(parser)


def run(args: argparse.Namespace) -> None:
    prices, report = load_and_report(args.files, options_from(args))
    for number, (title, lines) in enumerate(_sections(prices, report)):
        print(("\n" if number else "") + title)
        shown = lines if args.all else lines[:_MOST_LINES]
        for line in shown:
            print("  " + printable(line))
        if len(shown) < len(lines):
            print(f"  and {len(lines) - len(shown):,} more (--all lists them)")


def _sections(prices: Prices, report: LoadJob) -> Iterator[tuple[str, list[str]]]:
    yield "Files", [f"{source}: {layout}" for source, layout in report.layouts]
    opens = "not usable" if prices.open_problem else "none" if prices.open is None else "yes"
    panel = [
        f"symbols    {len(prices.symbols):,}",
        f"bars       {len(prices.dates):,}, from {prices.dates[0]} to {prices.dates[-1]}",
        f"opens      {opens}",
        f"dividends  {'none' if prices.dividends is None else 'paid on top of the closes'}",
    ]
    yield "Panel", panel
    width = min(max(map(len, prices.symbols)), 40)
    firsts = prices.close[prices.tradable.argmax(axis=0), range(len(prices.symbols))]
    closes = zip(prices.symbols, firsts, prices.close[-1], strict=True)
    rows = [f"{symbol:<{width}}  {first:>14.10g}  {last:>14.10g}" for symbol, first, last in closes]
    yield "First and last close", rows
    yield "Notes", list(prices.notes) or ["nothing was dropped or filled"]
