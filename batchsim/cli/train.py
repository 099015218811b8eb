"""`batchsim train`: train a policy with PPO, and save it."""

import argparse
import inspect
import math
import re
import statistics
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from batchsim.cli import train_prices
from batchsim.cli.options import add_pairs, add_task, whole
from batchsim.cli.outputs import check_outputs
from batchsim.learn.ppo.checkpoint import Checkpoint, load_checkpoint
from batchsim.learn.ppo.curves import plot_returns
from batchsim.learn.ppo.plan import Plan, make_plan
from batchsim.learn.ppo.run import Run
from batchsim.learn.ppo.settings import NAMES
from batchsim.learn.ppo.training import carry_out, train_ppo
from batchsim.support import checks
from batchsim.support.files import check_writable
from batchsim.support.plots import check_plot
from batchsim.support.text import printable

_MAX_SEEDS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    add = parser.add_argument
    add_pairs(parser, "--set", "a PPO setting, such as learning_rate=1e-3 or hidden=64,64")
    add("--target", type=float, metavar="RETURN", help="stop once the policy earns this")
    add("--steps", type=whole, metavar="N", help="stop after this many steps")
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
    seeds = range(args.seed, args.seed + checks.integer("--seeds", args.seeds, 1, _MAX_SEEDS))
    if args.resume and len(seeds) > 1:
        raise ValueError("a checkpoint holds one seed: with --seeds, give --resume no file")
    out = args.out or Path(re.sub(r"\W", "-", args.task.rpartition(":")[2]) + ".npz")
    check_writable(out)
    paths = [out] if len(seeds) == 1 else [out.with_stem(f"{out.stem}-seed{n}") for n in seeds]
    saved = _saved_run(args, paths[0], may_be_new=False)
    _check_files(args, paths, saved)

    settings = _settings(args)
    split = train_prices.prepare(args, saved)
    settings |= split.options if split else {}

    runs: list[Run] = []
    for seed, path in zip(seeds, paths, strict=True):
        if runs:
            saved = _saved_run(args, path, may_be_new=True)
        plan = make_plan(args.task, seed, args.steps, settings, saved)
        runs.append(_train(replace(plan, gap=split.gap) if split else plan, args.target, path))
        if split:
            split.report(runs[-1].policy)
    if len(runs) > 1:
        seconds = statistics.median(run.seconds for run in runs)
        reached = f"{sum(run.reached for run in runs)} of {len(runs)} reached the target; "
        print(f"{'' if args.target is None else reached}median time {seconds:.3g} s")
    if args.plot:
        plot_returns(runs, args.task, args.plot)


def _saved_run(args: argparse.Namespace, out: Path, may_be_new: bool) -> Checkpoint | None:
    """`may_be_new`: an interrupted sweep has no checkpoint for the seeds that it did not reach."""
    if args.resume is None:
        return None
    beside = _checkpoint_of(Path(args.resume or out))
    if beside.exists():
        return load_checkpoint(beside)
    return None if may_be_new else load_checkpoint(args.resume or beside)


def _check_files(args: argparse.Namespace, policies: list[Path], saved: Checkpoint | None) -> None:
    inputs = [*(args.prices or [])]
    if saved and Path(saved.source).resolve() != _checkpoint_of(policies[0]).resolve():
        inputs.append(saved.source)
    check_outputs(
        [*policies, *map(_checkpoint_for, policies), args.plot],
        inputs,
        [args.task],
        dict(args.option),
    )
    if args.plot:
        check_plot(args.plot)


def _train(plan: Plan, target: float | None, out: Path) -> Run:
    checkpoint = _checkpoint_for(out)
    old = [str(path) for path in (out, checkpoint) if path and path.is_file()]
    if old and plan.saved is None:
        note = f"this new run replaces {' and '.join(old)}; --resume goes on from a checkpoint"
        print(f"batchsim: note: {printable(note)}", file=sys.stderr)
    result = carry_out(plan, target, callback=None, progress=True, checkpoint=checkpoint)
    result.policy.save(out)
    print(f"seed {result.seed}: {_outcome(result, target)}; saved {printable(out)}")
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


def _checkpoint_for(out: Path) -> Path | None:
    """A device gets none."""
    return _checkpoint_of(out) if out.is_file() or not out.exists() else None


def _outcome(result: Run, target: float | None) -> str:
    effort = f"{result.steps:,} steps in {result.seconds:.3g} s"
    if target is None and math.isnan(result.recent_return):
        return f"{effort}, too few for an episode to end"
    if target is None:
        return f"{effort}, training return {result.recent_return:.4g}"
    verdict = "reached" if result.reached else "did not reach"
    measured = (
        "" if math.isnan(result.eval_return) else f" (greedy return {result.eval_return:.4g})"
    )
    return f"{effort}, {verdict} {target:g}{measured}"
