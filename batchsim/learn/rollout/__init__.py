"""Collecting rollouts, advantages and evaluation."""

from batchsim.learn.rollout.advantages import gae
from batchsim.learn.rollout.collection import Collector, collect
from batchsim.learn.rollout.cursor import cursor_of
from batchsim.learn.rollout.endings import Endings
from batchsim.learn.rollout.evaluation import Evaluation, evaluate, play
from batchsim.learn.rollout.matches import Match
from batchsim.learn.rollout.random_play import RandomPlay
from batchsim.learn.rollout.record import Rollout
from batchsim.learn.rollout.resetting import seeds_for
from batchsim.learn.rollout.spec import RolloutSpec

__all__ = [
    "Collector",
    "Endings",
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
