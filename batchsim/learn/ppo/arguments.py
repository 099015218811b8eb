"""Whose each of `train_ppo`'s keywords is: the run's, PPO's settings' or `make`'s."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from batchsim.engine.declarations import declared_fields
from batchsim.learn.ppo.settings import NAMES
from batchsim.support import checks
from batchsim.tasks import make

# The run's own arguments, with their defaults.
OF_THE_RUN: dict[str, Any] = {
    "seed": 0,
    "target_return": None,
    "total_steps": None,
    "callback": None,
    "progress": False,
    "checkpoint": None,
    "log_dir": None,
    "num_threads": None,
    "task_options": None,
}
# The first release passed these on to a task that takes them, and programs may count on that.
_THE_TASK_S_FIRST = ("log_dir", "network", "validation", "eval_every", "eval_opponent")


def sort(
    arguments: Mapping[str, Any], task: Any
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """(The run's arguments with their defaults, the settings, the options for `make`.)"""
    given = {name: value for name, value in arguments.items() if not _is_default(name, value)}
    explicit = given.pop("task_options", None)
    if not isinstance(explicit, Mapping | None):
        raise TypeError(f"task_options must map names to values, not {type(explicit).__name__}")
    ours = {*OF_THE_RUN, *NAMES}
    if task is not None and explicit is None:
        for name in sorted(given.keys() & ours & own_options(task)):
            ours -= {name} & set(_THE_TASK_S_FIRST)
            warnings.warn(
                f"{name} is a name of both train_ppo and {task.name}, and was taken as "
                f"{'train_ppo' if name in ours else task.name}'s. Give the task's as "
                f"task_options={{{name!r}: ...}}; with task_options, even an empty one, "
                f"{name}=... is train_ppo's",
                stacklevel=4,
            )
    options = {name: given.pop(name) for name in list(given) if name not in ours}
    if twice := options.keys() & (explicit or {}):
        raise ValueError(f"{min(twice)} is given twice: as a keyword, and in task_options")
    if task is None and explicit:
        raise ValueError("task_options needs a task: an env keeps the options it was made with")
    if (known := options_of(task)) is not None:  # Here, so that either kind of name gets a hint.
        checks.known_names("setting", options, [*NAMES, *OF_THE_RUN, *known])
        checks.known_names("option", explicit or {}, known)
    settings = {name: given.pop(name) for name in NAMES if name in given}
    return OF_THE_RUN | given, settings, options | dict(explicit or {})


def own_options(task: Any) -> set[str]:
    """The task's parameters, and the arguments that its constructor names."""
    takes = [each.name for each in _constructor(task) if each.kind is not each.VAR_KEYWORD]
    return {name for name in [*takes, *declared_fields(task.Params)] if not name.startswith("_")}


def options_of(task: Any) -> list[str] | None:
    """All that `make` takes for `task`. None if it takes any name, and judges for itself."""
    if task is None:
        return []
    if any(each.kind is each.VAR_KEYWORD for each in _constructor(task)):
        return None
    of_make = inspect.signature(make).parameters.values()
    return [e.name for e in of_make if e.kind is e.KEYWORD_ONLY] + sorted(own_options(task))


def _constructor(task: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(task).parameters.values()) if callable(task) else []


def _is_default(name: str, value: Any) -> bool:
    return name in OF_THE_RUN and value is OF_THE_RUN[name]
