"""`batchsim backtest`: a saved policy beside the baselines, on price files."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from batchsim.backtesting import Report, backtest
from batchsim.backtesting.backtesting import EPISODE_OPTIONS
from batchsim.cli.options import add_pairs
from batchsim.cli.outputs import check_outputs
from batchsim.cli.price_options import add_price_options, prices_from
from batchsim.learn.nn.policy import Policy, load_policy
from batchsim.prices.panel import Prices, Window, as_moment
from batchsim.support.plots import check_plot
from batchsim.support.text import printable
from batchsim.trading.task import priced_symbols

_OF_MAKE = ("frame_stack", "rescale_action")
_OF_SIGNATURE = ("observation", "lookback", "discrete", "max_weight", "allow_short", *_OF_MAKE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", nargs="?", help="a file saved by `batchsim train`; else only the baselines run")
    add("--prices", nargs="+", required=True, metavar="FILE", help="price files, or a folder")
    add("--start", metavar="DATE", help="the first date (default: the first after training)")
    add("--end", metavar="DATE", help="the last date (default: the last there is)")
    add_pairs(parser, "--option", "an option of Trading-v0 (default: as in training)")
    add("--seed", type=int, default=0, help="of the execution noise (default 0)")
    add("--plot", type=Path, metavar="FILE", help="save equity and drawdown: .png, .svg or .pdf")
    add("--fills", type=Path, metavar="FILE", help="save the policy's fills as CSV")
    add_price_options(parser)


def run(args: argparse.Namespace) -> None:
    _check_files(args)
    policy = None if args.policy is None else load_policy(args.policy)
    prices = prices_from(args.prices, args, priced_symbols(policy.signature) if policy else None)
    window = _window(prices, args.start, args.end, policy)
    report = print_report(prices, policy, window, dict(args.option), args.seed)
    if args.plot:
        report.plot(args.plot)
    if args.fills:
        report.save_fills(args.fills)


def print_report(
    prices: Prices, policy: Policy | None, window: Window, changes: dict[str, Any], seed: int
) -> Report:
    """Backtest with the options that `policy` was trained with, but for `changes`."""
    if fixed := changes.keys() & {"prices", "policy", "window", "seed"}:
        raise ValueError(f"--option cannot set {min(fixed)}; see the flags in --help")
    options = ({} if policy is None else _trained_options(policy)) | changes
    report = backtest(prices, policy, window, seed=seed, **options)
    market = {"costs": "typical", "fill": "close"} | options
    shown = ", ".join(f"{name}={market[name]}" for name in market if name not in _OF_SIGNATURE)
    print(f"{report}\nTraded with {printable(shown)}.")
    return report


def _trained_options(policy: Policy) -> dict[str, Any]:
    signature = policy.signature or {}
    if (task := signature.get("task", "Trading-v0")) != "Trading-v0":
        raise ValueError(f"this policy was trained on {task}, not on Trading-v0")
    if signature.get("features"):
        raise ValueError("this policy needs its features: pass them to batchsim.backtest in Python")
    options = {name: signature[name] for name in _OF_SIGNATURE if name in signature}
    unwanted = (*EPISODE_OPTIONS, "prices", "policy", "window", "seed")
    return options | {name: value for name, value in policy.options.items() if name not in unwanted}


def _window(prices: Prices, first: str | None, last: str | None, policy: Policy | None) -> Window:
    dates, start, end = prices.dates, 0, len(prices.dates)
    if last is not None:  # All of that day, month or year.
        stop = as_moment(last)
        end = int(np.count_nonzero(dates.astype(stop.dtype) <= stop))
    since = f"from {first or dates[0]}"
    if first is not None:
        start = int(np.count_nonzero(dates < as_moment(first)))
    elif policy is not None and policy.dates:
        start = int(np.count_nonzero(dates <= as_moment(policy.dates[1])))
        since = f"from the end of training ({policy.dates[1]})"
    if end - start < 2:
        raise ValueError(
            f"there are fewer than 2 bars {since} to {last or dates[-1]}; the prices run from "
            f"{dates[0]} to {dates[-1]}. Choose others with --start and --end"
        )
    return start, end


def _check_files(args: argparse.Namespace) -> None:
    if args.policy is None and args.prices[-1].lower().endswith(".npz"):
        raise ValueError(
            f"--prices took {args.prices[-1]} for prices; name the policy first: "
            f"`batchsim backtest {args.prices[-1]} --prices ...`"
        )
    if args.fills and args.policy is None:
        raise ValueError("--fills saves a policy's fills: name a policy, before --prices")
    if args.plot:
        check_plot(args.plot)
    check_outputs([args.plot, args.fills], [*args.prices, args.policy])
