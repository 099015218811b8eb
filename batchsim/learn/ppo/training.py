"""Proximal policy optimisation."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.learn.ppo.checkpoint import load_checkpoint
from batchsim.learn.ppo.learner import Learner
from batchsim.learn.ppo.plan import Plan, make_plan
from batchsim.learn.ppo.progress import progress_bar
from batchsim.learn.ppo.run import Run
from batchsim.learn.ppo.saving import saving
from batchsim.learn.ppo.stopping import Judge
from batchsim.learn.rollout.collection import Collector
from batchsim.support import checks
from batchsim.support.files import PathLike


def train_ppo(
    task_or_env: Any,
    seed: int = 0,
    target_return: float | None = None,
    total_steps: int | None = None,
    callback: Callable[[Run], object] | None = None,
    progress: bool = False,
    resume: PathLike | Run | None = None,
    *,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Train a policy until it earns `target_return`, or has taken `total_steps` steps.

    `task_or_env` is anything that `make` takes, a BatchSteppable or a Gymnasium VectorEnv.
    `settings` override the task's preset; those that `make` or the task knows go to `make`.
    `callback(run)` follows each update, and ends the run by returning False. The file `checkpoint`
    is written every minute, at the end and on Ctrl-C; `resume` goes on from one, or from a Run.
    """
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable, not {type(callback).__name__}")
    saved = None
    if resume is not None:
        saved = resume._checkpoint() if isinstance(resume, Run) else load_checkpoint(resume)
    plan = make_plan(task_or_env, seed, total_steps, settings, saved)
    return carry_out(plan, target_return, callback, progress, checkpoint)


def carry_out(
    plan: Plan,
    target_return: float | None,
    callback: Callable[[Run], object] | None,
    progress: bool,
    checkpoint: PathLike | None,
) -> Run:
    target = None if target_return is None else checks.real("target_return", target_return)
    env, config = plan.env, plan.settings
    learner = Learner(env, config, plan.seed, plan.options)
    run = Run(env, learner, plan.seed, plan.total_steps, plan.gap)
    if plan.saved is not None:
        run._resume(plan.saved, target, plan.made_here)
    else:
        run._restart_env()
    explorer = learner.policy.exploring(run.seed, step=len(run._rows) * config.rollout_steps)
    collector = Collector(env, explorer)
    rollout = collector.allocate(config.rollout_steps)
    judge = None if target is None else Judge(run, target, plan.spare_env())
    started = plan.started - run.seconds

    with saving(run, checkpoint) as save_if_due, progress_bar(run, progress) as show:
        while run.steps < run.total_steps and not run.reached:
            before = time.perf_counter()
            decay = 1 / (1 + run.steps / config.decay_steps)
            explorer.hold_noise(round(config.noise_steps * decay) or 1)
            collector.fill(rollout)
            measures = learner.learn(rollout, config.learning_rate * decay)
            run._record(rollout, measures, time.perf_counter() - before)
            if judge is not None:
                judge.check()
            run.seconds = time.perf_counter() - started

            show()
            save_if_due()
            if callback is not None:
                answer = callback(run)
                if answer is False or answer is np.False_:
                    break
                collector.cursor.catch_up(env)
    return run
