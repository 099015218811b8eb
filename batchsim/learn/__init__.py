"""Rollouts, advantages, PPO and evaluation."""

from batchsim.learn.nn.policy import Policy, load_policy
from batchsim.learn.ppo.sweeps import sweep
from batchsim.learn.ppo.training import train_ppo
from batchsim.learn.rollout.advantages import gae
from batchsim.learn.rollout.collection import collect
from batchsim.learn.rollout.evaluation import evaluate
from batchsim.learn.rollout.record import Rollout

__all__ = ["Policy", "Rollout", "collect", "evaluate", "gae", "load_policy", "sweep", "train_ppo"]
