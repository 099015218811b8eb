"""From a task's id, or its file, to its class."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium

from batchsim.engine.reserved import check_class
from batchsim.engine.task import Task
from batchsim.support.checks import known_names, suggestion
from batchsim.tasks.task_files import run_file

TASKS = {
    "CartPole-v1": "tasks.classic.cartpole:CartPole",
    "Pendulum-v1": "tasks.classic.pendulum:Pendulum",
    "Acrobot-v1": "tasks.classic.acrobot:Acrobot",
    "MountainCar-v0": "tasks.classic.mountain_car:MountainCar",
    "MountainCarContinuous-v0": "tasks.classic.mountain_car_continuous:MountainCarContinuous",
    "FrozenLake-v1": "tasks.grids.frozen_lake:FrozenLake",
    "FrozenLake8x8-v1": "tasks.grids.frozen_lake:FrozenLake8x8",
    "Taxi-v4": "tasks.grids.taxi:Taxi",
    "MiniGrid-Empty-5x5-v0": "tasks.grids.empty:Empty5x5",
    "MiniGrid-Empty-6x6-v0": "tasks.grids.empty:Empty6x6",
    "MiniGrid-Empty-8x8-v0": "tasks.grids.empty:Empty",
    "MiniGrid-Empty-16x16-v0": "tasks.grids.empty:Empty16x16",
    "MiniGrid-Empty-Random-5x5-v0": "tasks.grids.empty:EmptyRandom5x5",
    "MiniGrid-Empty-Random-6x6-v0": "tasks.grids.empty:EmptyRandom6x6",
    "MiniGrid-DoorKey-5x5-v0": "tasks.grids.door_key:DoorKey5x5",
    "MiniGrid-DoorKey-6x6-v0": "tasks.grids.door_key:DoorKey6x6",
    "MiniGrid-DoorKey-8x8-v0": "tasks.grids.door_key:DoorKey",
    "MiniGrid-DoorKey-16x16-v0": "tasks.grids.door_key:DoorKey16x16",
    "MiniGrid-FourRooms-v0": "tasks.grids.four_rooms:FourRooms",
    "MiniGrid-LavaCrossingS9N1-v0": "tasks.grids.crossing:Crossing",
    "MiniGrid-LavaCrossingS9N2-v0": "tasks.grids.crossing:LavaS9N2",
    "MiniGrid-LavaCrossingS9N3-v0": "tasks.grids.crossing:LavaS9N3",
    "MiniGrid-LavaCrossingS11N5-v0": "tasks.grids.crossing:LavaS11N5",
    "MiniGrid-SimpleCrossingS9N1-v0": "tasks.grids.crossing:Simple",
    "MiniGrid-SimpleCrossingS9N2-v0": "tasks.grids.crossing:SimpleS9N2",
    "MiniGrid-SimpleCrossingS9N3-v0": "tasks.grids.crossing:SimpleS9N3",
    "MiniGrid-SimpleCrossingS11N5-v0": "tasks.grids.crossing:SimpleS11N5",
    "ConnectFour-v3": "tasks.games.connect_four:ConnectFour",
    "SimpleSpread-v4": "tasks.games.simple_spread:SimpleSpread",
    "Trading-v0": "trading.task:Trading",
}


def find_task(task: Any) -> type[Task] | Task:
    """The class that an id or "file.py:Name" stands for. A Task class or instance is itself."""
    found = _look_up(task)
    check_class(found)
    return found


def _look_up(task: Any) -> type[Task] | Task:
    if isinstance(task, str):
        file, _, name = task.rpartition(":")
        if file.endswith(".py"):
            return _from_file(Path(file), name)
        if task.endswith(".py"):
            raise ValueError(f"name the task's class after its file, as in {task}:MyTask")
        if task not in TASKS and _is_gymnasiums(task):
            return _imported(functools.partial(gymnasium.make, task), task)
        known_names("task", [task], TASKS)
        module, _, name = TASKS[task].partition(":")
        return getattr(importlib.import_module(f"batchsim.{module}"), name)
    if isinstance(task, Task) or _is_task_class(task):
        return task
    if _is_env_class(task) or (callable(task) and not isinstance(task, type)):
        return _imported(task, task.__name__ if isinstance(task, type) else "<env>")
    raise TypeError(
        "task must be an id such as 'CartPole-v1', a gymnasium.Env class, a function that returns "
        f"an env, or a batchsim.Task, not {task!r:.80}"
    )


def is_imported(task: type[Task] | Task) -> bool:
    """Whether it stands for a Gymnasium env."""
    return hasattr(task, "stepper_class")


def _imported(build: Callable[..., Any], name: str) -> type[Task]:
    from batchsim.engine.importing.task import task_for  # Other tasks never need it.

    return task_for(build, name)


def _is_gymnasiums(name: str) -> bool:
    return ":" in name or name in gymnasium.registry


def _is_env_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, gymnasium.Env)


def _is_task_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Task) and value is not Task


def _from_file(path: Path, name: str) -> type[Task]:
    if not path.is_file():
        raise ValueError(f"there is no task file {path}")
    tasks = {key: value for key, value in vars(run_file(path)).items() if _is_task_class(value)}
    if name not in tasks:
        raise ValueError(f"{path} has no batchsim.Task named {name!r}. {suggestion(name, tasks)}")
    return tasks[name]
