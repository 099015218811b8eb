"""`batchsim train Trading-v0 --prices`: train on the earlier bars, and report on the later."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.cli.backtest import print_report
from batchsim.cli.price_options import add_price_options, loading_flags, prices_from
from batchsim.learn.policy import Policy
from batchsim.learn.train.checkpoint import Checkpoint
from batchsim.trading.notes import dates_of_the_run
from batchsim.trading.prices.panel import Prices, Window

_TRAINING_SHARE = 0.8


@dataclass(frozen=True)
class PriceSplit:
    """The bars to train and to test on, and the loader's flags that the prices were read with."""

    prices: Prices
    train: Window
    test: Window
    loading: dict[str, Any]

    @property
    def notes(self) -> dict[str, Any]:
        """For the policy to keep, so that --resume and backtests read and split prices alike."""
        return {"loading": self.loading, "gap": self.test[0] - self.train[1]}

    @property
    def options(self) -> dict[str, Any]:
        """For `train_ppo`, or for `make`."""
        return {"prices": self.prices, "window": self.train}

    def report(self, policy: Policy) -> None:
        print("\nOut of sample:")
        print_report(self.prices, policy, self.test, {}, seed=0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Trading-v0 on real prices").add_argument
    add("--prices", nargs="+", action="extend", metavar="FILE", help="price files, or a folder")
    add("--split", metavar="DATE", help="train before it, test from it (default: the last fifth)")
    add("--gap", type=int, metavar="BARS", help="left out between the two (default 0)")
    add_price_options(parser)


def prepare(args: argparse.Namespace, saved: Checkpoint | None) -> PriceSplit | None:
    """Load and split the prices, and say how. None without --prices.

    The loader's flags, the split and the gap default to those of the run to resume.
    """
    if args.prices is None:
        if args.split is not None or args.gap is not None:
            raise ValueError("--split and --gap need --prices")
        if given := [*loading_flags(args), *["symbols"] * bool(args.symbols)]:
            raise ValueError(f"--{given[0].replace('_', '-')} needs --prices")
        return None
    if args.task != "Trading-v0":
        raise ValueError(f"--prices is for Trading-v0, not {args.task}")
    if {name.removeprefix("option.") for name, _ in args.option + args.grid} & {"prices", "window"}:
        raise ValueError("--prices and --split set the prices and the window; drop that --option")
    trained = saved.policy if saved else None
    prices = prices_from(args.prices, args, trained)
    dates = prices.dates
    cut = _usual_cut(dates, saved) if args.split is None else args.split
    usual_gap = trained.notes.get("gap", 0) if trained else 0
    train, test = prices.split(cut, usual_gap if args.gap is None else args.gap)
    for what, (start, end) in (("train", train), ("test", test)):
        if end - start < 2:
            raise ValueError(f"splitting at {cut} leaves one bar to {what} on; change --split")
    for what, (start, end) in (("train", train), ("test", test)):
        print(f"{what:<5} on {dates[start]} to {dates[end - 1]} ({end - start:,} bars)")
    return PriceSplit(prices, train, test, loading_flags(args, trained))


def _usual_cut(dates: np.ndarray, saved: Checkpoint | None) -> np.datetime64:
    """The first bar after those that `saved` was trained on, or else that of the last fifth."""
    if saved is None or (trained := dates_of_the_run(saved.policy.notes)) is None:
        return dates[int(_TRAINING_SHARE * len(dates))]
    last = trained[1]
    later = dates[dates > last]
    if not later.size:
        raise ValueError(f"the run to resume was trained up to {last}, and no later bar is left")
    return later[0]
