"""Learning.

Each part imports only those before it: nn, policy, rollout, batches, train, ppo and api.
"""

from batchsim.learn.api import sweep, train_ppo
from batchsim.learn.policy import Policy, load_policy
from batchsim.learn.rollout import Rollout, collect, evaluate, gae

__all__ = ["Policy", "Rollout", "collect", "evaluate", "gae", "load_policy", "sweep", "train_ppo"]
