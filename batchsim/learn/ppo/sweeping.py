"""Many training runs: over seeds and a grid, on this machine's cores.

Runs share nothing and spend their time in compiled code, which releases the GIL, so each gets a
thread. A task needs no pickling then, and a script no main guard. The Ray sweep differs only in
where its jobs run.
"""

import itertools
import math
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from batchsim.engine.task import Task
from batchsim.learn.ppo.logs import new_bar
from batchsim.learn.ppo.plan import Plan, make_plan, twin_of
from batchsim.learn.ppo.run import Run
from batchsim.learn.ppo.settings import checked_seed
from batchsim.learn.ppo.training import train
from batchsim.learn.ppo.trials import Trial, Trials
from batchsim.support import checks
from batchsim.support.machine import usable_cores
from batchsim.tasks import find_task

MAX_TRIALS = 10_000
_LONGEST_LABEL = 24  # Characters of a value.
_SECONDS_BETWEEN_DRAWINGS = 0.1


def sweep(
    task: Any,
    seeds: Iterable[int],
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    max_cores: int | None = None,
    progress: bool = True,
    **arguments: Any,
) -> Trials:
    """`train_ppo(task, seed, **point, **arguments)` for each point of `grid`, and each seed.

    grid: the values to try for each name. In the result, seeds vary fastest.
    max_cores: use at most this many of the machine's. `num_threads` is each run's share.
    progress: show a bar on standard error.
    arguments: for every run. A `log_dir` gets a folder for each.

    A run that fails has an `error`, and the others go on. After Ctrl-C, the result holds the runs
    that had finished.
    """
    work = Sweep(task, seeds, grid, arguments)
    return work.gather(lambda: work.run_here(max_cores), progress)


@dataclass(frozen=True)
class Job:
    """One run of a sweep. `label` names its point of the grid."""

    seed: int
    point: dict[str, Any]
    label: str

    @property
    def name(self) -> str:
        """For a file or a folder."""
        return "-".join(filter(None, [_file_name(self.label), f"seed{self.seed}"]))

    def plan(self, task: Any, arguments: Mapping[str, Any], threads: int) -> Plan:
        given = {**arguments, **self.point, "seed": self.seed, "num_threads": threads}
        plan = make_plan(task if isinstance(task, type | Task) else twin_of(task, threads), given)
        return replace(plan, log_dir=plan.log_dir and Path(plan.log_dir, self.name))

    def attempt(self, work: Callable[[], Run]) -> Trial:
        try:
            return Trial.of(work(), self.point, self.label)
        except (Exception, SystemExit) as error:  # Some settings diverge; the others must go on.
            problem = f"{type(error).__name__}: {error}"
            return Trial(self.seed, dict(self.point), error=problem, label=self.label)


class Sweep:
    """A sweep's jobs, all checked before any starts, and the trials that have finished."""

    def __init__(self, task: Any, seeds: Any, grid: Any, arguments: Mapping[str, Any]) -> None:
        self.jobs, self.arguments = jobs_of(seeds, grid, arguments), arguments
        self.task = find_task(task) if isinstance(task, str) else task  # A worker may lack a file.
        self.finished: dict[int, Trial] = {}
        self._under_way: dict[int, float] = {}  # The share of its steps that each job has taken.
        self.draw: Callable[[], None] = lambda: None
        for job in {job.label: job for job in self.jobs}.values():
            self.plan(job, self.threads_of(job) or 1)

    def threads_of(self, job: Job) -> int | None:
        """As the caller gave them."""
        threads = {**self.arguments, **job.point}.get("num_threads")
        return None if threads is None else checks.integer("num_threads", threads)

    def plan(self, job: Job, threads: int) -> Plan:
        return job.plan(self.task, self.arguments, threads)

    def train(self, job: Job, plan: Plan) -> Run:
        return train(plan)

    def gather(self, execute: Callable[[], None], progress: bool) -> Trials:
        """Call `execute`, which fills in `finished` and calls `draw` now and then."""
        count, hidden = len(self.jobs), not checks.flag("progress", progress)
        with new_bar("sweep", "{task.description}", auto_refresh=False, disable=hidden) as bar:
            line = bar.add_task("", total=count)

            def draw() -> None:
                done = len(self.finished)
                shares = done + sum(self._under_way.copy().values())
                bar.update(line, completed=shares, description=f"{done:,} of {count:,} runs")
                bar.refresh()

            self.draw = draw
            try:
                draw()
                execute()
            except KeyboardInterrupt:
                if not any(trial.error is None for trial in self.finished.values()):
                    raise
            finally:
                draw()
        return self._result()

    def run_here(self, max_cores: int | None) -> None:
        cores = usable_cores()
        if max_cores is not None:
            cores = min(cores, checks.integer("max_cores", max_cores))
        share = max(1, cores // len(self.jobs))
        threads = [min(self.threads_of(job) or share, cores) for job in self.jobs]
        stop, starting = threading.Event(), threading.Lock()
        pool = ThreadPoolExecutor(cores // max(threads), "batchsim-sweep")
        try:
            jobs = enumerate(threads)
            pending = {pool.submit(self._run_job, *job, stop, starting) for job in jobs}
            while pending:
                done, pending = wait(pending, _SECONDS_BETWEEN_DRAWINGS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                self.draw()
        finally:
            stop.set()
            while True:  # No thread is left training, however often Ctrl-C is pressed.
                with suppress(KeyboardInterrupt):
                    pool.shutdown(cancel_futures=True)
                    break

    def _run_job(self, index: int, threads: int, stop: threading.Event, starting: Any) -> None:
        """Jobs make their first updates one at a time, so that one compiles for all."""
        job = self.jobs[index]

        def work() -> Run:
            plan = self.plan(job, threads)

            def watch(run: Run) -> object:
                start.close()
                self._under_way[index] = min(run.steps / run.total_steps, 1.0)
                if stop.is_set() and run.steps < run.total_steps and not run.reached:
                    raise KeyboardInterrupt
                return plan.callback and plan.callback(run)

            return self.train(job, replace(plan, callback=watch))

        with ExitStack() as start:
            start.enter_context(starting)
            try:
                if not stop.is_set():
                    self.finished[index] = job.attempt(work)
            except BaseException:
                stop.set()
                raise
            finally:
                self._under_way.pop(index, None)

    def _result(self) -> Trials:
        count = len(self.jobs)
        trials = Trials(self.finished[index] for index in sorted(self.finished))
        trials.interrupted = len(trials) < count
        if failed := [trial for trial in trials if trial.error]:
            first = f"seed {failed[0].seed} at {failed[0].point}: {failed[0].error}"
            if len(failed) == count:
                raise RuntimeError(f"every run failed, first {first}")
            warnings.warn(f"{len(failed):,} of {count:,} runs failed, first {first}", stacklevel=4)
        if trials.interrupted:
            stopped = f"the sweep was interrupted: {len(trials):,} of {count:,} runs had finished"
            warnings.warn(stopped, stacklevel=4)
        return trials


def jobs_of(seeds: Any, grid: Any, arguments: Mapping[str, Any]) -> list[Job]:
    if not isinstance(grid, Mapping | None):
        raise TypeError(f"grid must map names to lists of values, not {type(grid).__name__}")
    axes = {name: _listed(f"grid[{name!r}]", values) for name, values in (grid or {}).items()}
    for name in [*axes, *arguments]:
        if name in ("seed", "checkpoint", "resume", "progress"):
            raise ValueError(f"{name} belongs to a single run, and a sweep does not take it")
        if name in axes and name in arguments:
            raise ValueError(f"{name} is given twice: in the grid, and as an argument")
    seeds = [checked_seed(seed) for seed in _listed("seeds", seeds)]
    count = math.prod(map(len, [seeds, *axes.values()]))
    checks.integer("the number of runs in a sweep", count, 1, MAX_TRIALS)
    if len(set(seeds)) < len(seeds):
        if "log_dir" in {*axes, *arguments}:
            raise ValueError("a seed is listed twice, and its runs would share their logs")
        warnings.warn("a seed is listed twice, and gives the same run twice", stacklevel=4)
    points = itertools.product(*axes.values())
    labels = itertools.product(*(_labels(name, values) for name, values in axes.items()))
    return [
        Job(seed, dict(zip(axes, point, strict=True)), ", ".join(label))
        for point, label in zip(points, labels, strict=True)
        for seed in seeds
    ]


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not np.iterable(values):
        example = ", such as range(5)" if name == "seeds" else ""
        raise TypeError(f"{name} must be a list of values{example}, not {values!r:.60}")
    listed = list(itertools.islice(values, MAX_TRIALS + 1))
    if not 0 < len(listed) <= MAX_TRIALS:
        raise ValueError(f"{name} must hold from 1 to {MAX_TRIALS:,} values")
    return listed


def _labels(name: str, values: list[Any]) -> list[str]:
    """One for each value, and all different as file names. Long values go by their place."""
    texts = [str(value) for value in values]
    distinct = len({_file_name(text).lower() for text in texts}) == len(texts)
    if not distinct or any(len(text) > _LONGEST_LABEL or not text.isprintable() for text in texts):
        texts = [f"#{place}" for place in range(len(values))]
    return [f"{name}={text}" for text in texts]


def _file_name(label: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", re.sub(r"[#()\[\]']", "", label)).strip("_")
