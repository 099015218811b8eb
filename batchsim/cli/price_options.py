"""The price loader's options as flags, for every command that reads prices."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import fields, replace

from batchsim.prices.loading import load_and_report
from batchsim.prices.loading.job import DECIMALS, DUPLICATES, MISSING, Options
from batchsim.prices.panel import Prices
from batchsim.support.text import printable

_MOST_NOTES = 3


def add_price_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading prices").add_argument
    add(
        "--missing",
        choices=MISSING,
        default="drop",
        help="drop dates that some symbol lacks (the default); forward: keep those after all have "
        "started; mask: keep every date. No order fills in a gap",
    )
    add("--symbols", type=_names, metavar="A,B", help="load only these symbols, in this order")
    for name, what in (("price", "closes"), ("date", "dates"), ("symbol", "symbols")):
        add(f"--{name}-column", metavar="NAME", help=f"the column of {what}, or its number from 1")
    either = argparse.BooleanOptionalAction
    add("--dayfirst", action=either, help="whether 01/02/2024 is in February")
    add("--decimal", choices=DECIMALS, metavar="MARK", help="the decimal mark: . or ,")
    add(
        "--duplicates",
        choices=DUPLICATES,
        default="error",
        help="which row to keep when a date repeats with different prices",
    )
    add("--adjusted", action=either, help="whether the closes already include the dividends")
    add(
        "--encoding",
        metavar="NAME",
        help="of files that are not Unicode, Windows-1252 or Shift-JIS",
    )


def options_from(args: argparse.Namespace) -> Options:
    return Options(**{option.name: getattr(args, option.name) for option in fields(Options)})


def prices_from(
    paths: Sequence[str], args: argparse.Namespace, symbols: list[str] | None = None
) -> Prices:
    """Load `paths` with the flags that `add_price_options` added, and say what was dropped.

    `symbols` is the default of --symbols.
    """
    options = replace(options_from(args), symbols=args.symbols or symbols)
    prices, report = load_and_report(paths, options)
    notes = [note for note, was_warned in report.notes.items() if not was_warned]
    if len(notes) > _MOST_NOTES:  # Those on the whole panel come last.
        notes = ["`batchsim prices` lists more notes than these", *notes[-_MOST_NOTES:]]
    for note in notes:
        print(f"batchsim: note: {printable(note)}", file=sys.stderr)
    return prices


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
