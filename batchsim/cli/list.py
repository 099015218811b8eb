"""`batchsim list`: the built-in tasks."""

import argparse
import inspect
from typing import Any

from gymnasium.spaces import Dict, Discrete

from batchsim.bench.tables import aligned
from batchsim.tasks import TASKS, find_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no arguments."""


def run(args: argparse.Namespace) -> None:
    rows = [["task", "observation", "action", "step limit", "agents", "goal"], *map(_row, TASKS)]
    print("\n".join(aligned(rows, str.ljust)))


def _row(name: str) -> list[str]:
    kind: Any = find_task(name)
    task = kind()
    limit, goal = str(task.max_episode_steps or "none"), (inspect.getdoc(kind) or "").split("\n")[0]
    agents = "1"
    if task.agents:
        agents = f"{task.agents.count} {'in turn' if task.agents.take_turns else 'at once'}"
    return [
        name,
        _observation(task.observation_space),
        _action(task.action_space),
        limit,
        agents,
        goal,
    ]


def _observation(space: Any) -> str:
    if isinstance(space, Dict):
        return ", ".join(space)
    if isinstance(space, Discrete):
        return f"one of {space.n}"
    return f"{'x'.join(map(str, space.shape))} numbers"


def _action(space: Any) -> str:
    if isinstance(space, Discrete):
        return f"one of {space.n}"
    return f"{space.shape[0]} in [{space.low.min():g}, {space.high.max():g}]"
