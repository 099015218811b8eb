"""`batchsim list`: the built-in tasks."""

import argparse
import inspect
from typing import Any

from gymnasium.spaces import Discrete

from batchsim.bench.tables import aligned
from batchsim.tasks import TASKS, find_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> None:
    rows = [["task", "observation", "action", "step limit", "goal"], *map(_row, TASKS)]
    print("\n".join(aligned(rows, str.ljust)))


def _row(name: str) -> list[str]:
    kind: Any = find_task(name)
    task = kind()
    space = task.action_space
    if isinstance(space, Discrete):
        action = f"one of {space.n}"
    else:
        action = f"{space.shape[0]} in [{space.low.min():g}, {space.high.max():g}]"
    goal = (inspect.getdoc(kind) or "").partition("\n")[0]
    size, limit = task.observation_space.shape[0], task.max_episode_steps
    return [name, f"{size} numbers", action, str(limit or "none"), goal]
