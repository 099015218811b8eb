"""`batchsim train`: train a policy with PPO, and save it."""

import argparse
import inspect
import math
import re
import statistics
from pathlib import Path
from typing import Any

from batchsim.cli import train_prices
from batchsim.cli.options import add_pairs, add_task
from batchsim.learn.curves import plot_returns, require_matplotlib
from batchsim.learn.ppo import train_ppo
from batchsim.learn.run import Run
from batchsim.learn.saving import check_writable
from batchsim.learn.settings import NAMES
from batchsim.support import checks
from batchsim.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    add = parser.add_argument
    add_pairs(parser, "--set", "a PPO setting, such as learning_rate=1e-3 or hidden=64,64")
    add("--target", type=float, metavar="RETURN", help="stop once the policy earns this")
    add("--steps", type=int, metavar="N", help="stop after this many steps")
    add("--seed", type=int, default=0, help="the first seed (default 0)")
    add("--seeds", type=int, default=1, metavar="N", help="train N times, on successive seeds")
    add("--out", type=Path, metavar="FILE", help="where to save the policy (default TASK.npz)")
    add(
        "--resume",
        nargs="?",
        const="",
        metavar="FILE",
        help="go on from a checkpoint, or from the one beside a policy (default: beside --out)",
    )
    add(
        "--plot", type=Path, metavar="FILE", help="save a plot of the return, as .png, .svg or .pdf"
    )
    train_prices.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    seeds = range(args.seed, args.seed + checks.integer("--seeds", args.seeds))
    if args.resume and len(seeds) > 1:
        raise ValueError("a checkpoint holds one seed: with --seeds, give --resume no file")
    out = args.out or Path(re.sub(r"\W", "-", args.task.rpartition(":")[2]) + ".npz")
    check_writable(out)
    if args.plot:
        check_writable(args.plot)
        require_matplotlib(args.plot)

    settings = _settings(args)
    split = train_prices.prepare(args)
    settings |= split.options if split else {}

    runs: list[Run] = []
    for seed in seeds:
        path = out if len(seeds) == 1 else out.with_stem(f"{out.stem}-seed{seed}")
        runs.append(_train(args, settings, seed, path, may_be_new=bool(runs)))
        if split:
            split.report(runs[-1].policy)
    if len(runs) > 1:
        seconds = statistics.median(run.seconds for run in runs)
        reached = f"{sum(run.reached for run in runs)} of {len(runs)} reached the target; "
        print(f"{'' if args.target is None else reached}median time {seconds:.3g} s")
    if args.plot:
        plot_returns(runs, args.task, args.plot)


def _train(
    args: argparse.Namespace, settings: dict[str, Any], seed: int, out: Path, may_be_new: bool
) -> Run:
    """`may_be_new`: an interrupted sweep has no checkpoint for the seeds that it did not reach."""
    checkpoint, resume = _checkpoint_of(out), args.resume
    if resume == "":
        resume = None if may_be_new and not checkpoint.exists() else checkpoint
    elif resume and _checkpoint_of(Path(resume)).exists():
        resume = _checkpoint_of(Path(resume))
    result = train_ppo(
        args.task,
        seed,
        args.target,
        args.steps,
        progress=True,
        resume=resume,
        checkpoint=checkpoint if out.is_file() or not out.exists() else None,  # Not for a device.
        **settings,
    )
    result.policy.save(out)
    print(f"seed {result.seed}: {_outcome(result, args.target)}; saved {printable(out)}")
    return result


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    checks.known_names("setting", dict(args.set), NAMES)
    settings = dict(args.option + args.set)
    if taken := settings.keys() & inspect.signature(train_ppo).parameters:
        raise ValueError(f"--option cannot set {min(taken)}; see the flags in --help")
    if isinstance(settings.get("hidden"), int):
        settings["hidden"] = (settings["hidden"],)
    return settings


def _checkpoint_of(policy: Path) -> Path:
    return policy.with_stem(f"{policy.stem}.checkpoint")


def _outcome(result: Run, target: float | None) -> str:
    effort = f"{result.steps:,} steps in {result.seconds:.3g} s"
    if target is None:
        return f"{effort}, training return {result.recent_return:.4g}"
    verdict = "reached" if result.reached else "did not reach"
    measured = (
        "" if math.isnan(result.eval_return) else f" (greedy return {result.eval_return:.4g})"
    )
    return f"{effort}, {verdict} {target:g}{measured}"
