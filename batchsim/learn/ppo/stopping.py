"""Deciding that a policy has reached its target.

Training returns lag behind the policy and include its exploration, and the best of many noisy
checks flatters it. So the greedy policy plays on fresh seeds: a few episodes as a screen, then many
others, whose mean must clear the target by a margin.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from batchsim.learn.ppo.run import Run
from batchsim.learn.rollout.collection import Collector
from batchsim.learn.rollout.cursor import seeds_for
from batchsim.learn.rollout.evaluation import play

SCREEN_EPISODES = 32
_STANDARD_ERRORS = 3.0
_PLAYED_PER_TRAINED = 4  # Steps. Playing one costs a small part of learning from one.
_PATIENCE = 2000  # Steps in each lane, between tests that the training returns do not call for.


class Verdict(NamedTuple):
    reached: bool
    mean_return: float
    steps: int  # About how many were played.


def examine(collector: Collector, target: float, episodes: int, seeds: np.ndarray) -> Verdict:
    """Test the collector's policy. `seeds` has two for each lane."""
    env, steps = collector.env, 0
    for stage, count in enumerate((min(SCREEN_EPISODES, episodes), episodes)):
        result = play(collector, count, seeds_for(env, seeds[stage::2]))
        steps += int(result.lengths.sum()) * max(1, env.num_envs // count)
        mean = float(result.returns.mean())
        error = float(result.returns.std(ddof=1)) / math.sqrt(count) if stage else 0.0
        if not mean - _STANDARD_ERRORS * error >= target:
            return Verdict(False, mean, steps)
    return Verdict(True, mean, steps)


class Judge:
    """Tests a run's policy on `spare`, an env of its own, or where there is none on the run's."""

    def __init__(self, run: Run, target: float, spare: Any) -> None:
        self._run, self._target, self._borrows = run, target, spare is None
        self._collector = Collector(run._env if spare is None else spare, run._learner.policy)
        self._last_test = run.steps

    def check(self) -> None:
        """Test the policy, if that is due, and note the result in the run."""
        run, lanes = self._run, self._collector.env.num_envs
        due = run.steps >= run._next_check
        if self._borrows and run.steps < self._last_test + _PATIENCE * lanes:
            due = due and run.recent_return >= self._target  # A test cuts the episodes short.
        if not due and run.steps < run.total_steps:
            return
        seeds = run._seeds(2 * lanes, judging=True)
        verdict = examine(self._collector, self._target, run.settings.eval_episodes, seeds)
        run._tests.append((run.steps, verdict.mean_return))
        self._last_test = run.steps
        if verdict.reached:
            run._reached_target = self._target
        if due:
            run._next_check = run.steps + verdict.steps // _PLAYED_PER_TRAINED
        if self._borrows:
            run._restart_env()
