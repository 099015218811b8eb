"""The training loop."""

import time
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from batchsim.learn.policy.wrappers import watching
from batchsim.learn.rollout import Collector, Endings
from batchsim.learn.train.arguments import refuse_if_ambiguous
from batchsim.learn.train.checkpoint import check_algorithm, load_checkpoint
from batchsim.learn.train.experiments.infos import RECENT_EPISODES
from batchsim.learn.train.experiments.policies import policies_in
from batchsim.learn.train.learner import Algorithm
from batchsim.learn.train.logs import log_files, progress_bar
from batchsim.learn.train.plan import RunPlan, make_plan, task_in
from batchsim.learn.train.run import Run, state_of
from batchsim.learn.train.saving import Saver
from batchsim.learn.train.state import RunState
from batchsim.learn.train.stopping import EvaluationSchedule, Validator
from batchsim.support.files import PathLike


def prepare(
    algorithm: Algorithm,
    task_or_env: Any,
    arguments: Mapping[str, Any],
    resume: PathLike | Run | None,
) -> RunPlan:
    """The plan for a public call such as `train_ppo`."""
    task = task_in(task_or_env)
    refuse_if_ambiguous(algorithm, arguments, task)
    saved = None
    if isinstance(resume, Run):
        saved = state_of(resume).checkpoint()
        check_algorithm(saved.source, saved.algorithm.name, algorithm)
    elif resume is not None:
        saved = load_checkpoint(resume, algorithm)
    given = {**arguments, **policies_in(arguments)}
    return make_plan(algorithm, task_or_env if task is None else task, given, saved)


def train(plan: RunPlan) -> Run:
    """Roll out, learn and evaluate, until the run is over."""
    state = RunState(plan)
    run = Run(state)
    env, learner, settings = state.env, state.learner, state.settings
    explorer = state.live_policy.exploring(state.seed, step=state.updates * settings.rollout_steps)
    endings, unproven = Endings(env, plan.infos), state.infos.unproven()
    collector = Collector(env, explorer, endings)
    rollout = collector.allocate(settings.rollout_steps)
    evaluations, validator = EvaluationSchedule(state), Validator(state)
    started, ended = plan.started - state.seconds, 0

    with Saver(run) as saver, log_files(state) as log, progress_bar(state) as show:
        evaluations.confirm()
        while state.steps < state.total_steps and not (state.reached or validator.out_of_patience):
            with saver.updating():
                before = time.perf_counter()
                explorer.hold_noise(round(settings.noise_steps * state.decay) or 1)
                with watching(env) if state.wrappers.are_in_doubt else nullcontext():
                    collector.fill(rollout)
                infos = endings.of(rollout)
                measures = learner.learn(rollout, state.learning_rate)
                state.record(rollout, measures, time.perf_counter() - before)
                state.infos.record(infos)
                ended += len(rollout.episode_lanes)

                evaluations.check()
                validator.check()
                state.seconds = time.perf_counter() - started
                log()
                saver.updated()
                show()
                if ended >= RECENT_EPISODES:  # A field may show only as some episodes end.
                    endings.require(unproven)
                if plan.watch is not None:
                    plan.watch(run)
                if plan.callback is not None:
                    with evaluations.noticing_changes():
                        answer = plan.callback(run)
                    if answer is False or answer is np.False_:
                        break
                    collector.catch_up()
                    evaluations.confirm()
        evaluations.finish()
        if ended:
            endings.require(unproven)
    return run
