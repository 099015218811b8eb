"""`batchsim train Trading-v0 --prices`: train on the earlier bars, and report on the later."""

import argparse
from dataclasses import dataclass
from typing import Any

from batchsim.cli.backtest import print_report
from batchsim.cli.price_options import add_price_options, prices_from
from batchsim.learn.policy import Policy
from batchsim.trading.prices import Prices, Window

_TRAINING_SHARE = 0.8


@dataclass(frozen=True)
class Split:
    prices: Prices
    train: Window
    test: Window

    @property
    def options(self) -> dict[str, Any]:
        """For `train_ppo`, or for `make`."""
        return {"prices": self.prices, "window": self.train}

    def report(self, policy: Policy) -> None:
        print("\nOut of sample:")
        print_report(self.prices, policy, self.test, {}, seed=0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Trading-v0 on real prices").add_argument
    add("--prices", nargs="+", metavar="FILE", help="price files, or a folder")
    add("--split", metavar="DATE", help="train before it, test from it (default: the last fifth)")
    add("--gap", type=int, default=0, metavar="BARS", help="left out between the two (default 0)")
    add_price_options(parser)


def prepare(args: argparse.Namespace) -> Split | None:
    """Load and split the prices, and say how. None without --prices."""
    if args.prices is None:
        if args.split is not None or args.gap:
            raise ValueError("--split and --gap need --prices")
        return None
    if args.task != "Trading-v0":
        raise ValueError(f"--prices is for Trading-v0, not {args.task}")
    if dict(args.option).keys() & {"prices", "window"}:
        raise ValueError("--prices and --split set the prices and the window; drop that --option")
    prices = prices_from(args.prices, args)
    dates = prices.dates
    cut = dates[int(_TRAINING_SHARE * len(dates))] if args.split is None else args.split
    train, test = prices.split(cut, args.gap)
    for what, (start, end) in (("train", train), ("test", test)):
        if end - start < 2:
            raise ValueError(f"splitting at {cut} leaves one bar to {what} on; change --split")
    for what, (start, end) in (("train", train), ("test", test)):
        print(f"{what:<5} on {dates[start]} to {dates[end - 1]} ({end - start:,} bars)")
    return Split(prices, train, test)
