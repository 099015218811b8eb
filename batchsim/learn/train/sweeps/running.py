"""Many training runs: over seeds and a grid, on this machine's cores.

Runs share nothing and spend their time in compiled code, which releases the GIL, so each gets a
thread. A task needs no pickling then, and a script no main guard. The Ray sweep differs only in
where its jobs run.
"""

import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from batchsim.compiler.backend.pool import allowed_threads
from batchsim.learn.policy import Policy
from batchsim.learn.train.experiments.policies import policies_in
from batchsim.learn.train.learner import Algorithm
from batchsim.learn.train.logs import new_bar
from batchsim.learn.train.loop import train
from batchsim.learn.train.plan import RunPlan, task_in
from batchsim.learn.train.run import Run
from batchsim.learn.train.state import final_return
from batchsim.learn.train.sweeps.jobs import SweepJob, jobs_of
from batchsim.learn.train.sweeps.trials import Trial, Trials, evaluate_later, has_results
from batchsim.support import checks
from batchsim.support.machine import usable_cores

_SECONDS_BETWEEN_DRAWINGS = 0.1


class Sweep:
    """A sweep's jobs, all checked before any starts, and the trials that have finished."""

    def __init__(
        self, algorithm: Algorithm, task: Any, seeds: Any, grid: Any, arguments: Mapping[str, Any]
    ) -> None:
        self.algorithm = algorithm
        self.jobs = jobs_of(seeds, grid, arguments)
        # A worker may lack a file.
        self.task, self.arguments = task_in(task) or task, {**arguments, **policies_in(arguments)}
        self.finished: dict[int, Trial] = {}
        self._under_way: dict[int, float] = {}  # The share of its steps that each job has taken.
        self.draw: Callable[[], None] = lambda: None
        for job in {job.label: job for job in self.jobs}.values():
            self.plan(job, self.threads_of(job) or 1)

    def threads_of(self, job: SweepJob) -> int | None:
        """The `num_threads` that the caller gave for this job, if any."""
        threads = {**self.arguments, **job.point}.get("num_threads")
        return None if threads is None else checks.integer("num_threads", threads)

    def plan(self, job: SweepJob, threads: int) -> RunPlan:
        return job.plan(self.algorithm, self.task, self.arguments, threads)

    def train(self, job: SweepJob, plan: RunPlan) -> Run:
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
                if not any(map(has_results, self.finished.values())):
                    raise
            except Exception as error:  # Such as the loss of a whole cluster.
                if not any(map(has_results, self.finished.values())):
                    raise
                for index, job in enumerate(self.jobs):
                    self.finished.setdefault(index, job.failed(error))
            finally:
                draw()
        return self._result()

    def run_here(self, max_cores: int | None) -> None:
        cores = min(usable_cores(), allowed_threads())
        if max_cores is not None:
            cores = min(cores, checks.integer("max_cores", max_cores))
        share = max(1, cores // len(self.jobs))
        threads = [min(self.threads_of(job) or share, cores) for job in self.jobs]
        stop, starting = threading.Event(), threading.Lock()
        pool = ThreadPoolExecutor(cores // max(threads), "batchsim-sweep")
        try:
            jobs = enumerate(threads)
            with starting:  # The pool loses a thread if Ctrl-C comes while it starts one.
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

    def _run_job(
        self, index: int, threads: int, stop: threading.Event, starting: threading.Lock
    ) -> None:
        """Jobs make their first updates one at a time, so that one compiles for all."""
        job = self.jobs[index]

        def work() -> Run:
            def watch(run: Run) -> None:
                start.close()
                self._under_way[index] = min(run.steps / run.total_steps, 1.0)
                if stop.is_set() and run.steps < run.total_steps and not run.reached:
                    raise KeyboardInterrupt

            return self.train(job, replace(self.plan(job, threads), watch=watch))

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

    def _evaluate(self, index: int, policy: Policy, steps: int) -> float:
        return final_return(self.plan(self.jobs[index], 1), policy, steps)

    def _result(self) -> Trials:
        count = len(self.jobs)
        trials = Trials(self.finished[index] for index in sorted(self.finished))
        trials.interrupted = len(trials) < count
        for index, trial in self.finished.items():
            if trial.policy and not trial.evaluations:
                evaluate_later(trial, partial(self._evaluate, index, trial.policy, trial.steps))
        if failed := [trial for trial in trials if trial.error]:
            first = f"seed {failed[0].seed} at {failed[0].point}: {failed[0].error}"
            if not any(map(has_results, trials)):
                raise RuntimeError(f"every run failed, first {first}")
            warnings.warn(f"{len(failed):,} of {count:,} runs failed, first {first}", stacklevel=4)
        if trials.interrupted:
            stopped = f"the sweep was interrupted: {len(trials):,} of {count:,} runs had finished"
            warnings.warn(stopped, stacklevel=4)
        return trials
