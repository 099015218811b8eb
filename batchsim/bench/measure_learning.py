"""Adding rollout rates, and the time to a target return, to a run's results."""

import dataclasses
import importlib.util
from collections.abc import Callable

from batchsim.bench.learning import TARGETS, TRAINERS, rollout_rates, time_to_target
from batchsim.bench.measure import BenchPlan
from batchsim.bench.results import Results, Rollouts, Training
from batchsim.bench.zoo import ZOO
from batchsim.support.extras import how_to_install

_MOST_ROLLOUT_LANES = 4096
_WAYS = 4  # The ways of stepping among which `rollout_rates` shares its time.


def add_rollouts(results: Results, plan: BenchPlan, announce: Callable[[str], None]) -> None:
    """Time rollouts of each task at each size. Calls `announce` once for each task."""
    sizes = [lanes for lanes in plan.lanes if lanes <= _MOST_ROLLOUT_LANES]
    if len(sizes) < len(plan.lanes):
        results.notes.append(f"Rollouts are timed up to {_MOST_ROLLOUT_LANES:,} lanes.")
    for task in plan.tasks:
        announce(f"rollouts of {task}")
        for lanes in sizes:
            rates = rollout_rates(task, lanes, _WAYS * plan.seconds)
            results.rollouts.append(Rollouts(task, lanes, rates))


def add_training(
    results: Results, plan: BenchPlan, seeds: int, announce: Callable[[str], None]
) -> None:
    """Time training to each task's target, calling `announce` for each task and trainer.

    With no peers in the plan, only batchsim trains.
    """
    ours, theirs = TRAINERS
    has_peer = bool(plan.peers and importlib.util.find_spec("stable_baselines3"))
    if plan.peers and not has_peer:
        results.notes.append(f"Not installed: {theirs}. {how_to_install('sb3')}")
    for task in plan.tasks:
        if task not in TARGETS:
            results.notes.append(f"{task} has no target return, so it is not trained.")
        for trainer, is_able in ((ours, task in TARGETS), (theirs, has_peer and task in ZOO)):
            announce(f"training {task} with {trainer}")
            try:
                attempts = time_to_target(task, range(seeds), trainer) if is_able else []
            except RuntimeError as error:
                if trainer == ours:
                    raise
                attempts = []
                results.notes.append(" ".join(str(error).split()))
            for attempt in attempts:
                fields = dataclasses.asdict(attempt)
                results.training.append(Training(task, TARGETS[task], trainer, **fields))
