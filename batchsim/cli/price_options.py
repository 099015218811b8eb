"""The price loader's options as flags, for every command that reads prices."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from batchsim.support.text import printable
from batchsim.trading.prices.loading import load_and_report
from batchsim.trading.prices.loading.job import DECIMALS, DUPLICATES, MISSING, LoadOptions
from batchsim.trading.prices.panel import Prices

if TYPE_CHECKING:
    from batchsim.learn.policy import Policy

_MOST_NOTES = 3
_FLAGS = [option.name for option in fields(LoadOptions) if option.name != "symbols"]


def add_price_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading prices").add_argument
    add(
        "--missing",
        choices=MISSING,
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
        help="which row to keep when a date repeats with different prices (default: error)",
    )
    add("--adjusted", action=either, help="whether the closes already include the dividends")
    add(
        "--encoding",
        metavar="NAME",
        help="of files that are not Unicode, Windows-1252 or Shift-JIS",
    )


def options_from(args: argparse.Namespace) -> LoadOptions:
    return LoadOptions(symbols=args.symbols, **loading_flags(args))


def loading_flags(args: argparse.Namespace, policy: "Policy | None" = None) -> dict[str, Any]:
    """The loader's flags: as given, or else as in `policy`'s training. An empty value drops one."""
    trained = policy.notes.get("loading", {}) if policy else {}
    if not isinstance(trained, dict):
        raise ValueError(f"the policy is damaged: its loading flags are {trained!r:.80}")
    flags = {
        name: trained.get(name) if getattr(args, name) is None else getattr(args, name)
        for name in _FLAGS
    }
    return {name: value for name, value in flags.items() if value not in (None, "")}


def prices_from(
    paths: Sequence[str], args: argparse.Namespace, policy: "Policy | None" = None
) -> Prices:
    """Load `paths` with the flags that `add_price_options` added, and say what was dropped.

    Flags that are left out, --symbols too, are as they were when `policy` was trained.
    """
    from batchsim.trading.task import priced_symbols  # `prices` starts without it.

    flags = loading_flags(args, policy)
    if kept := [_as_flag(name, flags[name]) for name in flags if getattr(args, name) is None]:
        _note(f"reading the prices as in training, with {' '.join(kept)}")
    symbols = args.symbols or priced_symbols(policy.signature if policy else None)
    prices, report = load_and_report(paths, LoadOptions(symbols=symbols, **flags))
    notes = [note for note, was_warned in report.notes.items() if not was_warned]
    if len(notes) > _MOST_NOTES:  # Those on the whole panel come last.
        notes = ["`batchsim prices` lists more notes than these", *notes[-_MOST_NOTES:]]
    for note in notes:
        _note(note)
    return prices


def _note(text: str) -> None:
    print(f"batchsim: note: {printable(text)}", file=sys.stderr)


def _as_flag(name: str, value: Any) -> str:
    name = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {shlex.quote(str(value))}"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
