"""`batchsim backtest`: a policy or a table of weights beside the baselines, on price files."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from batchsim.cli.options import add_pairs, whole
from batchsim.cli.outputs import check_outputs
from batchsim.cli.price_options import add_price_options, prices_from
from batchsim.learn.policy import Policy, load_policy
from batchsim.support.files import check_ending
from batchsim.support.plots import check_plot
from batchsim.support.text import printable
from batchsim.trading.backtesting import Report, backtest, baselines
from batchsim.trading.backtesting.backtesting import EPISODE_OPTIONS
from batchsim.trading.notes import trained_dates
from batchsim.trading.prices.loading import load_prices, load_table
from batchsim.trading.prices.panel import Prices, Window
from batchsim.trading.prices.times import as_moment

_OF_MAKE = ("frame_stack", "rescale_action")
_OF_ACTIONS = ("discrete", "max_weight", "allow_short")
_OF_SIGNATURE = ("observation", "lookback", "observe_tradable", *_OF_ACTIONS, *_OF_MAKE)
_OF_BACKTEST = {"prices", "policy", "window", "seed", "benchmark", "trials"}
_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", nargs="?", help="a file saved by `batchsim train`; else only the baselines run")
    add("--weights", metavar="FILE", help="in place of a policy: weights by date and symbol")
    add(
        "--prices",
        nargs="+",
        action="extend",
        required=True,
        metavar="FILE",
        help="price files, or a folder",
    )
    add("--start", metavar="DATE", help="the first date (default: the first after training)")
    add("--end", metavar="DATE", help="the last date (default: the last there is)")
    add_pairs(parser, "--option", "an option of Trading-v0 (default: as in training)")
    add("--benchmark", metavar="NAME", help="for alpha and beta: a symbol, a baseline or a file")
    add("--trials", type=whole, default=1, metavar="N", help="how many variants were tried")
    add("--seed", type=int, default=0, help="of the execution noise (default 0)")
    add("--plot", type=Path, metavar="FILE", help="save equity and drawdown: .png, .svg or .pdf")
    add("--fills", type=Path, metavar="FILE", help="save the policy's fills as CSV")
    add_price_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.weights is None and (args.policy or "").lower().endswith(_TABLES):
        args.policy, args.weights = None, args.policy
    _check_files(args)
    policy = None if args.policy is None else load_policy(args.policy)
    prices = prices_from(args.prices, args, policy)
    window = _window(prices, args.start, args.end, policy)
    traded = policy if args.weights is None else _weights(args)
    judged = {"seed": args.seed, "benchmark": _benchmark(args, prices), "trials": args.trials}
    report = print_report(prices, traded, window, dict(args.option), **judged)
    if args.plot:
        report.plot(args.plot)
    if args.fills:
        report.save_fills(args.fills)


def print_report(
    prices: Prices, policy: Any, window: Window, changes: dict[str, Any], **arguments: Any
) -> Report:
    """Backtest with the options that `policy` was trained with, but for `changes`."""
    if fixed := changes.keys() & _OF_BACKTEST:
        raise ValueError(f"--option cannot set {min(fixed)}; see the flags in --help")
    options = (_trained_options(policy) if isinstance(policy, Policy) else {}) | changes
    report = backtest(prices, policy, window, **arguments, **options)
    market = {"costs": "typical", "fill": "close"} | options
    shown = ", ".join(f"{name}={market[name]}" for name in market if name not in _OF_SIGNATURE)
    print(f"{report}\nTraded with {printable(shown)}.")
    return report


def _spelling(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that say how the caller's files are written, rather than what the prices hold."""
    return {name: getattr(args, name) for name in ("dayfirst", "decimal", "encoding")}


def _weights(args: argparse.Namespace) -> Any:
    return load_table(args.weights, **_spelling(args))


def _benchmark(args: argparse.Namespace, prices: Prices) -> str | Prices | None:
    name = args.benchmark
    if name is None or name in (*prices.symbols, *baselines.NAMES) or not Path(name).is_file():
        return name
    return load_prices(name, **_spelling(args))


def _trained_options(policy: Policy) -> dict[str, Any]:
    signature = policy.signature or {}
    if (task := signature.get("task", "Trading-v0")) != "Trading-v0":
        raise ValueError(f"this policy was trained on {task}, not on Trading-v0")
    if signature.get("features"):
        raise ValueError("this policy needs its features: pass them to batchsim.backtest in Python")
    options = {name: signature[name] for name in _OF_SIGNATURE if name in signature}
    unwanted = (*EPISODE_OPTIONS, *_OF_BACKTEST)
    return options | {name: value for name, value in policy.options.items() if name not in unwanted}


def _window(prices: Prices, first: str | None, last: str | None, policy: Policy | None) -> Window:
    dates, start, end = prices.dates, 0, len(prices.dates)
    if last is not None:  # All of that day, month or year.
        stop = as_moment(last)
        end = int(np.count_nonzero(dates.astype(stop.dtype) <= stop))
    since = f"from {first or dates[0]}"
    if first is not None:
        start = int(np.count_nonzero(dates < as_moment(first)))
    elif policy is not None and (trained := trained_dates(policy.notes)):
        start = int(np.count_nonzero(dates <= trained[1]))
        since = f"from the end of training ({trained[1]})"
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
    if args.policy and args.weights:
        raise ValueError("give a policy or --weights, not both")
    if args.fills and not (args.policy or args.weights):
        raise ValueError("--fills saves a policy's fills: name a policy, before --prices")
    if args.plot:
        check_plot(args.plot)
    check_outputs(
        [args.plot, args.fills], [*args.prices, args.policy, args.weights, args.benchmark]
    )
    if args.fills:
        check_ending(args.fills, "a CSV table", (".csv", ".txt"))
