"""`make`, which finds a task by its id or its file and builds an env, and the built-in tasks.

Those are in classic/, grids/ and games/, each folder with its own pictures.
"""

from batchsim.tasks.gymnasium_envs import is_imported
from batchsim.tasks.making import make
from batchsim.tasks.registry import TASKS, find_task

__all__ = ["TASKS", "find_task", "is_imported", "make"]
