"""From a task's id, its file or its Gymnasium env, to its class."""

import importlib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import gymnasium

from batchsim.engine.reserved import check_class
from batchsim.engine.task import Task
from batchsim.support.checks import known_names, suggestion
from batchsim.tasks.gymnasium_envs import builds_envs, full_id, imported, named_in_module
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
    """The Task class that stands for anything that `make` takes. A Task or its class is itself."""
    found = _named(task) if isinstance(task, str) else task
    if not (isinstance(found, Task) or _is_task_class(found)):
        found = imported(found)
    check_class(found)
    return found


def _named(task: str) -> Any:
    place, _, name = task.rpartition(":")
    if place.endswith(".py"):
        return _from_file(Path(place), name)
    if task.endswith(".py"):
        raise ValueError(f"name the task's class after its file, as in {task}:MyTask")
    if place:
        return named_in_module(place, name)
    known = task if task in TASKS else full_id(task) or task
    if known not in TASKS and known in gymnasium.registry:
        return imported(known)
    if known not in TASKS:
        near = get_close_matches(task, gymnasium.registry, cutoff=0.8)
        known_names("task", [task], [*TASKS, *near])
    module, _, name = TASKS[known].partition(":")
    return getattr(importlib.import_module(f"batchsim.{module}"), name)


def _is_task_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Task) and value is not Task


def _from_file(path: Path, name: str) -> Any:
    if not path.is_file():
        raise ValueError(f"there is no task file {path}")
    members = vars(run_file(path))
    found = {
        key: each for key, each in members.items() if _is_task_class(each) or builds_envs(each)
    }
    if name not in found:
        classes = [key for key, each in found.items() if isinstance(each, type)]
        raise ValueError(
            f"{path} has no batchsim.Task, gymnasium.Env or function named {name!r}. "
            + suggestion(name, classes or found)
        )
    return found[name]
