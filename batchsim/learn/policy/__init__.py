"""A trained policy: acting with it, saving it and exporting it. policy.py is the place to start."""

from batchsim.learn.policy.player import Player
from batchsim.learn.policy.policy import Policy, load_policy

__all__ = ["Player", "Policy", "load_policy"]
