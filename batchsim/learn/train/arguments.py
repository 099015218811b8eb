"""Sorting a run's keywords into its own arguments, the algorithm's settings and task options."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from batchsim.engine.declarations import declared_fields
from batchsim.engine.storage.fields import Uniform
from batchsim.engine.task import Task
from batchsim.learn.train.learner import Algorithm
from batchsim.support import checks
from batchsim.tasks import is_imported, make
from batchsim.tasks.gymnasium_envs import constructor_of

# The run's own arguments, with their defaults.
OF_THE_RUN: dict[str, Any] = {
    "seed": None,
    "target_return": None,
    "total_steps": None,
    "callback": None,
    "progress": False,
    "checkpoint": None,
    "log_dir": None,
    "num_threads": None,
    "task_options": None,
    "infos": None,
    "start_from": None,
}


def sort(
    algorithm: Algorithm, arguments: Mapping[str, Any], task: Task | type[Task] | None
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """(The run's arguments with their defaults, the settings, the options for `make`.)"""
    given, names = _without_defaults(arguments), algorithm.settings_class.names()
    explicit = given.pop("task_options", {})
    if not isinstance(explicit, Mapping):
        raise TypeError(f"task_options must map names to values, not {type(explicit).__name__}")
    options = {name: given.pop(name) for name in list(given) if name not in {*OF_THE_RUN, *names}}
    if twice := options.keys() & explicit:
        raise ValueError(f"{min(twice)} is given twice: as a keyword, and in task_options")
    if task is None and explicit:
        raise ValueError("task_options needs a task: an env keeps the options it was made with")
    # Checked here rather than by `make`, so that a misspelt setting gets a suggestion too.
    if (known := options_of(task)) is not None:
        if is_imported(task):  # Any of its attributes can be drawn at each reset.
            known += [k for k, v in {**options, **explicit}.items() if isinstance(v, Uniform)]
        checks.known_names("setting", options, [*names, *OF_THE_RUN, *known])
        checks.known_names("option", explicit, known)
    settings = {name: given.pop(name) for name in names if name in given}
    if settings.get("network", "") is None:  # That asks for the default, which may be a preset's.
        del settings["network"]
    return OF_THE_RUN | given, settings, options | dict(explicit)


def refuse_if_ambiguous(
    algorithm: Algorithm, arguments: Mapping[str, Any], task: Task | type[Task] | None
) -> None:
    """A keyword that the task also has is taken only if `task_options` shows it is not meant."""
    given = _without_defaults(arguments)
    explicit = given.get("task_options")
    if task is None or not (explicit is None or (isinstance(explicit, Mapping) and explicit)):
        return
    ours = {*OF_THE_RUN, *algorithm.settings_class.names()}
    if is_imported(task):  # Many envs take a seed, which that of each reset then replaces.
        ours.remove("seed")
    if shared := given.keys() & ours & own_options(task) - {*(explicit or ())}:
        name, function = min(shared), f"train_{algorithm.name.lower()}"
        raise TypeError(
            f"{name} is a name of both {function} and {task.name}. For the task's, write "
            f"task_options={{{name!r}: ...}} in its place. For {function}'s, keep {name}=... and "
            "give the task's too, or add task_options={}"
        )


def own_options(task: Task | type[Task]) -> set[str]:
    """The task's parameters, and the arguments that its constructors name."""
    takes: list[str] = []
    for kind in _constructors(task):
        parameters = _parameters(kind)
        takes += [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            break  # Otherwise it may hand the rest on to its base.
    return {name for name in [*takes, *declared_fields(task.Params)] if not name.startswith("_")}


def options_of(task: Task | type[Task] | None) -> list[str] | None:
    """All that `make` takes for `task`. None if it takes any name, and judges for itself."""
    if task is None:
        return []
    first = _constructors(task)[:1]
    if any(each.kind is each.VAR_KEYWORD for kind in first for each in _parameters(kind)):
        return None
    of_make = inspect.signature(make).parameters.values()
    return [e.name for e in of_make if e.kind is e.KEYWORD_ONLY] + sorted(own_options(task))


def _constructors(task: Task | type[Task]) -> Sequence[Any]:
    """The class or function that takes the task's options, and any bases of that."""
    if not isinstance(task, type):
        return ()
    first = constructor_of(task) if is_imported(task) else task
    return getattr(first, "__mro__", (first,))


def _parameters(constructor: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(constructor).parameters.values())


def _without_defaults(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Less those of the run's own arguments that were left at their defaults."""
    return {
        name: value
        for name, value in arguments.items()
        if name not in OF_THE_RUN or value is not OF_THE_RUN[name]
    }
