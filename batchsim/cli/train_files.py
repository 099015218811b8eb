"""The files that `batchsim train` saves for each run, and those that it resumes from."""

import argparse
import re
from pathlib import Path
from typing import Any, NamedTuple

from batchsim.cli.options import task_file
from batchsim.cli.outputs import check_outputs
from batchsim.learn.ppo import PPO, PPOSettings
from batchsim.learn.train.checkpoint import load_checkpoint
from batchsim.learn.train.plan import LOG_TABLE, check_place
from batchsim.learn.train.settings import OPPONENTS
from batchsim.learn.train.sweeps import SweepJob
from batchsim.support.files import check_writable
from batchsim.support.plots import check_plot


class RunFiles(NamedTuple):
    """The files of one run. `resumed` is the checkpoint that it goes on from."""

    policy: Path
    checkpoint: Path | None
    best: Path | None
    log_dir: Path | None
    resumed: Path | None

    @property
    def results(self) -> tuple[Path, ...]:
        """Those that belong with the checkpoint, whichever run saved them."""
        return self.policy, self.best or _beside(self.policy, "best")


def files_for(args: argparse.Namespace, jobs: list[SweepJob]) -> dict[str, RunFiles]:
    """Each job's files, once it is known that they can be saved and that no input is lost by it."""
    several = len(jobs) > 1
    if args.resume and several:
        raise ValueError(
            "a checkpoint holds one run: with --seeds or --grid, give --resume no file"
        )
    if args.log_dir:
        if args.log_dir.is_file():
            raise NotADirectoryError(f"--log-dir must be a folder, and {args.log_dir} is a file")
        args.log_dir.mkdir(parents=True, exist_ok=True)  # --out may be in it.
    out = args.out or Path(re.sub(r"\W", "-", args.task.rpartition(":")[2]) + ".npz")
    check_writable(out)

    def files_of(job: SweepJob) -> RunFiles:
        def own(path: Path) -> Path:
            return path.with_stem(f"{path.stem}-{job.name}") if several else path

        policy = own(out)
        is_device = policy.exists() and not policy.is_file()
        best = own(Path(args.best)) if args.best else _beside(policy, "best")
        resumed = _beside(Path(args.resume or policy), "checkpoint")
        return RunFiles(
            policy,
            None if is_device else _beside(policy, "checkpoint"),
            None if args.best is None else best,
            args.log_dir / job.name if args.log_dir and several else args.log_dir,
            resumed if args.resume is not None and resumed.exists() else None,
        )

    files = [files_of(job) for job in jobs]
    # An interrupted sweep has no checkpoint for the runs that it did not reach, but it has some.
    if args.resume is not None and not any(each.resumed for each in files):
        files[0] = files[0]._replace(resumed=Path(args.resume or files[0].checkpoint or out))
    outputs = [path for each in files for path in (each.policy, each.checkpoint, each.best)]
    outputs += [
        each.log_dir / LOG_TABLE for each in files if each.log_dir and each.log_dir.is_dir()
    ]
    inputs = [*(args.prices or []), args.start_from]
    for name, value in [*args.set, *(pair for job in jobs for pair in job.point.items())]:
        if name.removeprefix("set.") == "eval_opponent" and str(value) not in OPPONENTS:
            inputs.append(str(value))
    # Only a run that is saved in place may replace what it resumes from.
    for read, saved in ((files[0].resumed, [files[0].checkpoint]), (args.resume, files[0][:2])):
        if read and Path(read).resolve() not in [path.resolve() for path in saved if path]:
            inputs.append(read)
    points = {job.label: job.point for job in jobs}.values()
    # A grid's runs differ only by its points, so any checkpoint tells the other options.
    resumed = next((each.resumed for each in files if each.resumed), None)
    stored = (
        load_checkpoint(resumed, PPO).policy.options if resumed and task_file(args.task) else {}
    )
    options = (stored | dict(args.option) | _options_in(point) for point in points)
    check_outputs([*outputs, args.plot], inputs, [args.task], *options)
    for each in files:
        for path in filter(None, (each.policy, each.best)):
            check_place(path, "policy")
    if args.plot:
        check_plot(args.plot)
    return {job.name: each for job, each in zip(jobs, files, strict=True)}


def _options_in(point: dict[str, Any]) -> dict[str, Any]:
    """The task's options at a point of the grid, without PPO's settings."""
    settings = PPOSettings.names()
    named = {name: point[name] for name in point if name.removeprefix("set.") not in settings}
    return {name.removeprefix("option."): value for name, value in named.items()}


def _beside(policy: Path, kind: str) -> Path:
    return policy.with_stem(f"{policy.stem}.{kind}")
