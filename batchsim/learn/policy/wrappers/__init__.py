"""The wrappers between a policy and its task. Its file cannot hold them, so it describes them.

finding.py reaches an env's wrappers, and watching.py learns which of them change observations or
actions. describing.py gives one's arguments and statistics, which wrapping.py stores and compares.
imported.py adds those within a compiled Gymnasium env.
"""

from batchsim.learn.policy.wrappers.imported import keeps_statistics
from batchsim.learn.policy.wrappers.watching import watching
from batchsim.learn.policy.wrappers.wrapping import Wrapping, WrappingLog, check_names, names_in

__all__ = ["Wrapping", "WrappingLog", "check_names", "keeps_statistics", "names_in", "watching"]
