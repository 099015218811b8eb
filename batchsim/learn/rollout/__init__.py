"""Collecting rollouts, advantages and evaluation."""

from batchsim.learn.rollout.advantages import gae
from batchsim.learn.rollout.collection import Collector, collect
from batchsim.learn.rollout.cursor import cursor_of, seeds_for
from batchsim.learn.rollout.evaluation import Evaluation, evaluate, play
from batchsim.learn.rollout.matches import Match, RandomPlay
from batchsim.learn.rollout.record import Rollout
from batchsim.learn.rollout.spec import RolloutSpec

__all__ = [
    "Collector",
    "Evaluation",
    "Match",
    "RandomPlay",
    "Rollout",
    "RolloutSpec",
    "collect",
    "cursor_of",
    "evaluate",
    "gae",
    "play",
    "seeds_for",
]
