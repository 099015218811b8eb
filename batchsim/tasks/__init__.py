"""The built-in tasks, and `make`."""

from batchsim.tasks.making import make
from batchsim.tasks.registry import TASKS, find_task

__all__ = ["TASKS", "find_task", "make"]
