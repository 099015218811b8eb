"""Proximal policy optimisation."""

import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from batchsim.learn.ppo.checkpoint import load_checkpoint
from batchsim.learn.ppo.logs import log_files, progress_bar
from batchsim.learn.ppo.plan import Plan, make_plan
from batchsim.learn.ppo.run import Run
from batchsim.learn.ppo.saving import Saver, holds_other_work
from batchsim.learn.ppo.stopping import Judge, Validator
from batchsim.learn.rollout import Collector
from batchsim.support.files import PathLike

Callback = Callable[[Run], object]


def train_ppo(
    task_or_env: Any,
    seed: int = 0,
    target_return: float | None = None,
    total_steps: int | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    resume: PathLike | Run | None = None,
    *,
    checkpoint: PathLike | None = None,
    log_dir: PathLike | None = None,
    num_threads: int | None = None,
    task_options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Run:
    """Train a policy until it earns `target_return`, or has taken `total_steps` steps.

    task_or_env: anything that `make` takes, a BatchSteppable or a Gymnasium VectorEnv.
    callback: `callback(run)` follows each update, and ends the run by returning False.
    resume: a checkpoint or a Run to go on from.
    checkpoint: a file that is written every minute, and however the run ends.
    log_dir: a folder for progress.csv and TensorBoard events.
    num_threads: at most this many. The result is the same for any number.
    task_options: options for `make` whose names PPO uses too.
    settings: these override the task's preset. Those that `make` or the task knows go to `make`.
    """
    saved = None
    if resume is not None:
        saved = resume._checkpoint() if isinstance(resume, Run) else load_checkpoint(resume)
    named = {
        "seed": seed,
        "target_return": target_return,
        "total_steps": total_steps,
        "callback": callback,
        "progress": progress,
        "checkpoint": checkpoint,
        "log_dir": log_dir,
        "num_threads": num_threads,
        "task_options": task_options,
    }
    plan = make_plan(task_or_env, named | settings, saved)
    if checkpoint is not None and holds_other_work(checkpoint, saved):
        warnings.warn(f"this run replaces {checkpoint}; resume= goes on from one", stacklevel=2)
    return train(plan)


def train(plan: Plan) -> Run:
    """Roll out, learn and evaluate, until the run is over."""
    run = Run(plan)
    env, learner, settings = run._env, run._learner, run.settings
    explorer = learner.policy.exploring(run.seed, step=run.updates * settings.rollout_steps)
    collector = Collector(env, explorer)
    rollout = collector.allocate(settings.rollout_steps)
    judge, validator = Judge(run), Validator(run)
    started = plan.started - run.seconds

    with Saver(run, plan.checkpoint) as saver, log_files(run) as log, progress_bar(run) as show:
        while run.steps < run.total_steps and not (run.reached or validator.out_of_patience):
            with saver.updating():
                before = time.perf_counter()
                decay = 1 / (1 + run.steps / settings.decay_steps)
                explorer.hold_noise(round(settings.noise_steps * decay) or 1)
                collector.fill(rollout)
                measures = learner.learn(rollout, settings.learning_rate * decay)
                run._record(rollout, measures, time.perf_counter() - before)

                judge.check()
                validator.check()
                run.seconds = time.perf_counter() - started
                log()
            show()
            if plan.callback is not None:
                answer = plan.callback(run)
                if answer is False or answer is np.False_:
                    break
                collector.catch_up()
        judge.finish()
    return run
