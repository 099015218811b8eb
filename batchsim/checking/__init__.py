"""Trying a task out before it is trusted."""

from batchsim.checking.trial import check_task

__all__ = ["check_task"]
