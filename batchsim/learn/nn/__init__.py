"""The built-in policy: its networks, its actions, its optimiser and its files.

`policy` is the way in. `spaces` and `inputs` say what a network sees, and `player` binds one to
arrays. `actor`, `network`, `distribution`, `noise`, `normalise` and `adam` are staged code, which
PPO's update builds on too.
"""

from batchsim.learn.nn.player import Player
from batchsim.learn.nn.policy import Policy, load_policy

__all__ = ["Player", "Policy", "load_policy"]
