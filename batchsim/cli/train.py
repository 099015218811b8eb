"""`batchsim train`: train a policy with PPO, or sweep seeds and a grid, and save the results."""

import argparse
import math
import statistics
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from batchsim.cli import train_prices
from batchsim.cli.options import add_infos, add_pairs, add_task, pair, whole
from batchsim.cli.train_files import RunFiles, files_for
from batchsim.learn.ppo import PPO, PPOSettings
from batchsim.learn.train import arguments
from batchsim.learn.train.checkpoint import load_checkpoint
from batchsim.learn.train.experiments.policies import policies_in
from batchsim.learn.train.loop import train
from batchsim.learn.train.plan import RunPlan, make_plan
from batchsim.learn.train.run import Run
from batchsim.learn.train.saving import NotWritten
from batchsim.learn.train.sweeps import MAX_TRIALS, Sweep, SweepJob, Trial, Trials, jobs_of
from batchsim.support import checks
from batchsim.support.signals import StopSignals
from batchsim.support.text import printable

_HOW_TO_GO_ON = "the same command with --resume goes on with every run"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    add = parser.add_argument
    add_pairs(parser, "--set", "a PPO setting, such as learning_rate=1e-3 or hidden=64,64")
    add("--target", type=float, metavar="RETURN", help="stop once the policy earns this")
    add("--steps", type=whole, metavar="N", help="stop after this many steps")
    add("--seed", type=int, help="the first seed (default 0, or that of the run to resume)")
    add("--seeds", type=int, default=1, metavar="N", help="train N times, on successive seeds")
    add_pairs(parser, "--grid", "a setting's or an option's values to try, such as gamma=0.9,0.99")
    add("--threads", type=int, metavar="N", help="use at most N cores in all (default: every one)")
    add("--out", type=Path, metavar="FILE", help="where to save the policy (default TASK.npz)")
    add(
        "--best",
        nargs="?",
        const="",
        metavar="FILE",
        help="also save the policy that is best by evaluation (default: beside --out)",
    )
    add(
        "--resume",
        nargs="?",
        const="",
        metavar="FILE",
        help="go on from a checkpoint, or from the one beside a policy (default: beside --out)",
    )
    add("--start-from", type=Path, metavar="FILE", help="begin with this policy's weights")
    add_infos(parser, "to follow at the ends of episodes")
    add("--log-dir", type=Path, metavar="FOLDER", help="for progress.csv and TensorBoard events")
    add(
        "--plot", type=Path, metavar="FILE", help="save a plot of the return, as .png, .svg or .pdf"
    )
    train_prices.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    first = args.seed or 0
    seeds = range(first, first + checks.integer("--seeds", args.seeds, 1, MAX_TRIALS))
    for flag, count in (("--threads", args.threads), ("--steps", args.steps)):
        if count is not None:
            checks.integer(flag, count)
    if args.target is not None:
        checks.real("--target", args.target)
    grid = _grid(args)
    files = files_for(args, jobs_of(seeds, grid, {}))
    resumed = next((each.resumed for each in files.values() if each.resumed), None)
    split = train_prices.prepare(args, load_checkpoint(resumed, PPO) if resumed else None)
    work = _SavedSweep(args, seeds, grid, files, split)

    trials = work.only_run() if len(work.jobs) == 1 else work.all_runs()

    for job, trial in ((work.jobs[index], work.finished[index]) for index in sorted(work.finished)):
        name = ", ".join(filter(None, [trial.label, f"seed {trial.seed}"]))
        saved = " and ".join(
            str(path) for path in (files[job.name].policy, files[job.name].best) if path
        )
        outcome = trial.error or f"{_outcome(trial, args)}{_infos(trial)}; saved {saved}"
        print(printable(f"{name}: {outcome}"))
        if split and trial.policy:
            split.report(trial.policy)
    if len(trials) > 1:
        _summarise(trials, args.target)
    if args.plot:
        trials.plot(args.plot, title=args.task)
    if trials.interrupted:
        raise KeyboardInterrupt(_HOW_TO_GO_ON)
    if failed := sum(trial.error is not None for trial in trials):
        raise RuntimeError(f"{failed:,} of {len(trials):,} runs failed")


class _SavedSweep(Sweep):
    """A sweep whose runs each have their files."""

    def __init__(
        self,
        args: argparse.Namespace,
        seeds: range,
        grid: dict[str, list[Any]],
        files: dict[str, RunFiles],
        split: train_prices.PriceSplit | None,
    ) -> None:
        self._args, self._files, self._split = args, files, split
        given = {"start_from": args.start_from, "infos": dict(args.info) or None}
        super().__init__(PPO, args.task, seeds, grid, given)

    def threads_of(self, job: SweepJob) -> int | None:
        return dict(self._args.option).get("num_threads")

    def plan(self, job: SweepJob, threads: int | None) -> RunPlan:
        args, files = self._args, self._files[job.name]
        given = _keywords(args, self.task, job.point)
        given |= self.arguments | policies_in(given)
        given["task_options"] |= self._split.options if self._split else {}
        seed = job.seed if len(self.jobs) > 1 else args.seed
        given |= {"seed": seed, "target_return": args.target, "total_steps": args.steps}
        given |= {"checkpoint": files.checkpoint, "log_dir": files.log_dir, "num_threads": threads}
        saved = load_checkpoint(files.resumed, PPO) if files.resumed else None
        plan = replace(make_plan(PPO, self.task, given, saved), results=files.results)
        return replace(plan, notes=plan.notes | self._split.notes) if self._split else plan

    def train(self, job: SweepJob, plan: RunPlan) -> Run:
        try:
            result = train(plan)
        except NotWritten as error:
            with suppress(OSError):
                self._save(job, error.run)
            raise
        self._save(job, result)
        return result

    def _save(self, job: SweepJob, result: Run) -> None:
        files = self._files[job.name]
        result.policy.save(files.policy)
        if files.best:
            result.best_policy.save(files.best)

    def only_run(self) -> Trials:
        (job,) = self.jobs
        threads = min(filter(None, [self.threads_of(job), self._args.threads]), default=None)
        result = self.train(job, replace(self.plan(job, threads), progress=True))
        self.finished[0] = Trial.of(result, job.point, job.label)
        return Trials(self.finished.values())

    def all_runs(self) -> Trials:
        try:
            with StopSignals():  # The runs are on other threads, which no signal reaches.
                return self.gather(lambda: self.run_here(self._args.threads), progress=True)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(_HOW_TO_GO_ON) from None


def _grid(args: argparse.Namespace) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for name, values in args.grid:
        whose, _, bare = name.rpartition(".")
        fixed = {"set": args.set, "option": args.option}.get(whose, args.set + args.option)
        if bare == "num_threads":
            raise ValueError("--grid cannot set num_threads, which changes no result")
        if bare in dict(fixed) or any(
            other in (name, bare) or other.endswith(f".{name}") for other in grid
        ):
            raise ValueError(f"{name} is given twice; list all its values in one --grid")
        if isinstance(values, str):  # Not one literal: `none,typical`.
            values = [pair(f"{name}={value}")[1] for value in values.split(",")]
        grid[name] = list(values) if isinstance(values, tuple | list) else [values]
    return grid


def _keywords(args: argparse.Namespace, task: Any, point: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords for `train_ppo`, from --set, --option and a `point` of --grid."""
    own, settings, options = arguments.own_options(task), dict(args.set), dict(args.option)
    names = PPOSettings.names()
    for name, value in point.items():
        whose, _, bare = name.rpartition(".")
        if not whose and bare in own and bare in names:
            raise ValueError(
                f"{name} is a name of both PPO and {task.name}: write --grid set.{name}=... or "
                f"--grid option.{name}=..."
            )
        checks.choice("--grid prefix", whose or "option", ("set", "option"))
        (settings if whose == "set" else options)[bare] = value
    checks.known_names("setting", settings, names)
    options.pop("num_threads", None)
    if taken := options.keys() & {*arguments.OF_THE_RUN, "resume"} - own:
        flag = "--option" if min(taken) in dict(args.option) else "--grid"
        raise ValueError(f"{flag} cannot set {min(taken)}; see the flags in --help")
    others = {name: options.pop(name) for name in list(options) if name not in own}
    # `make` has a num_envs too, which means the same.
    if misplaced := others.keys() & dict(args.option).keys() & {*names} - {"num_envs"}:
        name = min(misplaced)
        raise ValueError(f"{task.name} has no option {name}. For PPO's, write --set {name}=...")
    if others.keys() & settings:
        raise ValueError(f"{min(others.keys() & settings)} is given twice: keep it in --set")
    settings = others | settings
    if isinstance(settings.get("hidden"), int):
        settings["hidden"] = (settings["hidden"],)
    return settings | {"task_options": options}


def _outcome(trial: Trial, args: argparse.Namespace) -> str:
    target, first = args.target, "the first one" if args.start_from else "the untrained one"
    effort = f"{trial.steps:,} steps in {trial.seconds:.3g} s"
    greedy = f" (greedy return {trial.eval_return:.4g})" if trial.evaluations else ""
    if not (trial.reached or math.isnan(trial.validation_score)):
        kept = f"that of step {trial.best_steps:,}" if trial.best_steps else first
        effort += f" (the best policy on held-back data is {kept})"
    if target is not None:
        return f"{effort}, {'reached' if trial.reached else 'did not reach'} {target:g}{greedy}"
    if trial.reached:  # A resumed run has kept its own.
        return f"{effort}, reached its target{greedy}"
    if math.isnan(training := trial.history["return"][-1]):
        return f"{effort}, too few for an episode to end"
    return f"{effort}, training return {training:.4g}{greedy}"


def _infos(trial: Trial) -> str:
    text = ""
    for name, evaluations in trial.eval_infos.items():
        greedy = f" (greedy {evaluations[-1][1]:.4g})" if evaluations else ""
        text += f", {name} {trial.history[name][-1]:.4g}{greedy}"
    return text


def _summarise(trials: Trials, target: float | None) -> None:
    seconds = statistics.median(trial.seconds for trial in trials if trial.policy)
    reached = f"{sum(trial.reached for trial in trials)} of {len(trials)} reached the target; "
    print(f"\n{trials.table()}\n{'' if target is None else reached}median time {seconds:.3g} s")
