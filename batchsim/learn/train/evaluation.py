"""Measuring a policy in training, and deciding that it has reached a target.

Training returns lag behind the policy and include its exploration, and the best of many noisy
checks flatters it. So the greedy policy plays on fresh seeds: a few episodes as a screen, then many
others, whose mean must clear the target by a margin.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from batchsim.learn.policy import Player
from batchsim.learn.rollout import Collector, Endings, Evaluation, Match, cursor_of, play, seeds_for
from batchsim.learn.rollout.endings import mean_of
from batchsim.learn.rollout.infos import Fields
from batchsim.learn.train.parameters import (
    Parameters,
    assign,
    differing,
    lanes_differ,
    parameters_of,
)
from batchsim.learn.train.settings import RunSettings

SCREEN_EPISODES = 32
_STANDARD_ERRORS = 3.0


class Score(NamedTuple):
    reached: bool
    mean_return: float
    steps: int  # About how many were played.
    infos: dict[str, float]  # Each field's mean.


def is_self_play(env: Any) -> bool:
    """Whether several agents take turns, so that training is self-play."""
    agents = cursor_of(env).spec.agents
    return agents is not None and agents.take_turns and agents.count > 1


class Evaluator:
    """Plays policies on `env`, which it resets.

    Self-play says nothing of a policy's strength, since one side's win is the other's loss. There
    it meets random legal moves instead, in each seat in turn, as it would any opponent given.
    """

    def __init__(self, env: Any, settings: RunSettings, infos: Fields | None = None) -> None:
        self.env, self._settings, self._infos = env, settings, infos or {}
        opponent = settings.eval_opponent
        self._has_opponent = callable(opponent) or (opponent == "random" and is_self_play(env))
        self._policy: Any = None
        self._lanes_differ = lanes_differ(env)

    def follow(self, trained_on: Any) -> Parameters:
        """Give the env the parameters that the one in training now has, and return them."""
        now = parameters_of(trained_on)
        if trained_on is not self.env and trained_on.edits is not None:
            self.env.restore(trained_on.snapshot())  # Its methods may have changed any attribute.
        assign(self.env, differing(now, parameters_of(self.env)))
        self._lanes_differ = any(each.varies for each in now.values())
        return now

    def play(self, policy: Any, episodes: int, seeds: np.ndarray) -> tuple[np.ndarray, Score]:
        """Each episode's return, and their score with no target. `seeds` are the lanes'."""
        env = self.env
        if self._has_opponent:
            seats = range(cursor_of(env).totals.returns.shape[1])
            episodes = self._fair(math.ceil(episodes / len(seats)))
            results = [self._match(policy, seat, episodes, seeds ^ seat) for seat in seats]
            returns = np.concatenate([results[seat].returns[:, seat] for seat in seats])
        else:
            episodes = self._fair(episodes)
            if policy is not self._policy:
                self._policy, self._collector = policy, self._collector_of(policy)
            results = [play(self._collector, episodes, seeds_for(env, seeds))]
            returns = results[0].returns.reshape(episodes, -1).mean(axis=1)
        steps = sum(int(each.lengths.sum()) for each in results) * max(1, env.num_envs // episodes)
        infos = {
            name: mean_of(np.concatenate([each.infos[name].ravel() for each in results]))
            for name in self._infos
        }
        return returns, Score(False, float(returns.mean()), steps, infos)

    def _collector_of(self, policy: Any) -> Collector:
        return Collector(self.env, policy, Endings(self.env, self._infos))

    def _fair(self, episodes: int) -> int:
        """At least so many. Lanes with parameters of their own must all play equally often."""
        lanes = self.env.num_envs
        return math.ceil(episodes / lanes) * lanes if self._lanes_differ else episodes

    def _match(self, policy: Any, seat: int, episodes: int, seeds: np.ndarray) -> Evaluation:
        seed, opponent = seeds_for(self.env, seeds), self._settings.eval_opponent
        if isinstance(opponent, Player):  # It counts its calls, and other runs may share it.
            opponent = replace(opponent)
        match = Match(self.env, policy, opponent, seat, seed)
        return play(self._collector_of(match), episodes, seed)

    def score(self, policy: Any, target: float | None, seeds: np.ndarray) -> Score:
        """The mean return, and whether it surely reaches `target`. `seeds` has two per lane."""
        episodes, steps = self._settings.eval_episodes, 0
        if target is not None:
            _, screen = self.play(policy, min(SCREEN_EPISODES, episodes), seeds[::2])
            if not screen.mean_return >= target:
                return screen
            steps = screen.steps
        returns, score = self.play(policy, episodes, seeds[1::2])
        margin = _STANDARD_ERRORS * returns.std(ddof=1) / math.sqrt(len(returns))
        reached = target is not None and score.mean_return - margin >= target
        return score._replace(reached=bool(reached), steps=steps + score.steps)
