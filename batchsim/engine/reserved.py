"""Refusing a wrong value for a name that `Task` reserves. rules.py does the same for the rules."""

import inspect
from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any

from batchsim.engine.names import FIELD_CLASSES, GROUPS
from batchsim.engine.rules import function_of
from batchsim.engine.settings import LONGEST_EPISODE
from batchsim.engine.storage.inspection import leading_arguments
from batchsim.engine.task import Agents, Task
from batchsim.support.checks import flag, integer, known_names, real

_RENAME = "If it is something of your own, rename it"
_FLAGS = [name for name, default in vars(Task).items() if isinstance(default, bool)]
_PUBLIC = {name: member for name, member in vars(Task).items() if not name.startswith("_")}
_METHODS = [name for name, member in _PUBLIC.items() if inspect.isfunction(member)]
_CLASS_METHODS = [name for name, member in _PUBLIC.items() if isinstance(member, classmethod)]


def check_class(task: type[Task] | Task) -> None:
    """Check what is used before a task's `__init__` has run: its fields and class methods."""
    for name in FIELD_CLASSES:
        _require(task, name, type, "a class that declares fields")
    for name in _CLASS_METHODS:
        _check_hook(task, name, "a @classmethod", "cls")


def check_instance(task: Task) -> None:
    """Check the rest, which `__init__` may have replaced."""
    _require(task, "name", str, "a string")
    for name in ("observation_space", "action_space"):
        if not hasattr(task, name):
            raise TypeError(f"{task.name} needs an attribute {name}, a gymnasium space")
    _require(task, "agents", Agents | None, "None or a batchsim.Agents, such as Agents(2)")
    _require(task, "ppo_preset", Mapping, "a dict of train_ppo's settings")
    for name in GROUPS:
        _require(task, name, SimpleNamespace, f"left in place: assign to self.{name}.<field>")
    for name in _FLAGS:
        flag(f"{task.name}.{name}", getattr(task, name))
    for name, highest in (("max_episode_steps", LONGEST_EPISODE), ("num_lanes", None)):
        if (count := getattr(task, name)) is not None:
            integer(f"{task.name}.{name}", count, 1, highest)
    real(f"{task.name}.render_fps", task.render_fps, 1e-3)
    _check_field_names(task, "kept", vars(task.state))
    _check_field_names(task, "added_fields", vars(task.state) | vars(task.params))
    for name in _METHODS:
        _check_hook(task, name, "a method", "self")
    _check_render(task)


def env_attributes(task: Task) -> Mapping[str, Callable[..., Any]]:
    """What the task's hook of this name returns, once that has been checked."""
    found = task.env_attributes()
    if not (
        isinstance(found, Mapping)
        and all(isinstance(name, str) and callable(value) for name, value in found.items())
    ):
        raise TypeError(
            f"{task.name}.env_attributes must return a dict from names to functions of the "
            f"lanes' values, not {found!r:.80}"
        )
    if twice := sorted(found.keys() & (vars(task.state) | vars(task.params))):
        raise TypeError(f"{task.name}.env_attributes names {twice[0]}, which is one of its fields")
    return found


def _require(task: type[Task] | Task, name: str, kind: Any, wanted: str) -> None:
    if not isinstance(getattr(task, name), kind):
        raise _refusal(task, name, wanted)


def _refusal(task: type[Task] | Task, name: str, wanted: str) -> TypeError:
    value, owner = getattr(task, name), task if isinstance(task, type) else type(task)
    found = f"{value!r:.80}"
    if inspect.isfunction(function := getattr(value, "__func__", value)):
        found = f"a function of ({', '.join(inspect.signature(function).parameters)})"
    label = task.name if isinstance(task.name, str) else owner.__name__
    return TypeError(f"{label}.{name} must be {wanted}, not {found}. {_RENAME}")


def _check_field_names(task: Task, name: str, fields: Collection[str]) -> None:
    names = getattr(task, name)
    if not (isinstance(names, tuple | list | set) and all(isinstance(n, str) for n in names)):
        raise _refusal(task, name, 'a tuple of field names, such as ("score",)')
    known_names(f"{name} field", names, fields)


def _check_hook(task: type[Task] | Task, name: str, kind: str, first: str) -> None:
    """An override must accept the arguments that `Task`'s own method does."""
    hook, default = getattr(task, name), function_of(Task, name)
    if getattr(hook, "__func__", None) is default:
        return
    arguments = list(inspect.signature(default).parameters)[1:]  # type: ignore[arg-type]
    try:
        inspect.signature(hook).bind(*arguments)
    except (TypeError, ValueError):
        raise _refusal(task, name, f"{kind} {name}({', '.join([first, *arguments])})") from None


def _check_render(task: Task) -> None:
    if getattr(task, "render", None) is None:
        return
    wanted = f"a function that takes any of self, {', '.join(GROUPS)}, and needs nothing else"
    if (render := function_of(task, "render")) is None:
        raise _refusal(task, "render", wanted)
    try:
        inspect.signature(render).bind(*leading_arguments(render))
    except TypeError:
        raise _refusal(task, "render", wanted) from None
