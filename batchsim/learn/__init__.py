"""Rollouts, advantages, PPO and evaluation."""

from batchsim.learn.advantages import gae
from batchsim.learn.collection import collect
from batchsim.learn.evaluation import evaluate
from batchsim.learn.policy import Policy, load_policy
from batchsim.learn.ppo import train_ppo
from batchsim.learn.rollout import Rollout

__all__ = ["Policy", "Rollout", "collect", "evaluate", "gae", "load_policy", "train_ppo"]
