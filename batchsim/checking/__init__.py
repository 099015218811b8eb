"""`check_task`, which plays a task at random and names the line behind any mistake."""

from batchsim.checking.api import check_task

__all__ = ["check_task"]
