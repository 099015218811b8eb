"""Measuring a policy in training, and deciding that it has reached a target.

Training returns lag behind the policy and include its exploration, and the best of many noisy
checks flatters it. So the greedy policy plays on fresh seeds: a few episodes as a screen, then many
others, whose mean must clear the target by a margin.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from batchsim.learn.ppo.settings import Settings
from batchsim.learn.rollout.collection import Collector
from batchsim.learn.rollout.cursor import seeds_for
from batchsim.learn.rollout.evaluation import play

SCREEN_EPISODES = 32
_STANDARD_ERRORS = 3.0


class Verdict(NamedTuple):
    reached: bool
    mean_return: float
    steps: int  # About how many were played.


class Examiner:
    """Plays policies on `env`, which it resets."""

    def __init__(self, env: Any, settings: Settings) -> None:
        self.env, self._settings = env, settings
        self._policy: Any = None

    def play(self, policy: Any, episodes: int, seeds: np.ndarray) -> tuple[np.ndarray, int]:
        """Each episode's return, and about how many steps were played. `seeds` are the lanes'."""
        if policy is not self._policy:
            self._policy, self._collector = policy, Collector(self.env, policy)
        result = play(self._collector, episodes, seeds_for(self.env, seeds))
        return result.returns, int(result.lengths.sum()) * max(1, self.env.num_envs // episodes)

    def examine(self, policy: Any, target: float | None, seeds: np.ndarray) -> Verdict:
        """`seeds` has two for each lane."""
        episodes, steps = self._settings.eval_episodes, 0
        if target is not None:
            returns, steps = self.play(policy, min(SCREEN_EPISODES, episodes), seeds[::2])
            if not returns.mean() >= target:
                return Verdict(False, float(returns.mean()), steps)
        returns, more = self.play(policy, episodes, seeds[1::2])
        margin = _STANDARD_ERRORS * returns.std(ddof=1) / math.sqrt(len(returns))
        reached = target is not None and returns.mean() - margin >= target
        return Verdict(bool(reached), float(returns.mean()), steps + more)
