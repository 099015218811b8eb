"""The ways to name a Gymnasium env: by its class, a function that builds it, or an id."""

import functools
import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.envs.registration import find_highest_version, load_env_creator, parse_env_id

from batchsim.engine.task import Task
from batchsim.support.checks import suggestion


def is_imported(task: object) -> bool:
    """Whether a task, or its class, stands for a Gymnasium env."""
    return hasattr(task, "new_stepper")


def builds_envs(value: object) -> bool:
    """Whether it is an env's class, or a function, which may be one that returns an env."""
    if isinstance(value, type):
        return issubclass(value, gymnasium.Env) and value is not gymnasium.Env
    return callable(value)


def imported(source: Any) -> type[Task]:
    """The task for an id that Gymnasium knows, an env's class, or a function that builds one."""
    from batchsim.engine.importing.task import UNNAMED, task_for  # Other tasks never need it.

    if isinstance(source, str):
        return task_for(functools.partial(gymnasium.make, source), source)
    if builds_envs(source):
        return task_for(source, source.__name__ if isinstance(source, type) else UNNAMED)
    hint = ". Each lane needs its own: give the env's class, or a function that builds one"
    if isinstance(source, type) and hasattr(source, "step"):
        raise TypeError(f"{source.__name__} must be a subclass of gymnasium.Env or batchsim.Task")
    raise TypeError(
        "task must be an id such as 'CartPole-v1', a gymnasium.Env class, a function that returns "
        f"an env, or a batchsim.Task, not {source!r:.80}{hint * isinstance(source, gymnasium.Env)}"
    )


def full_id(name: str) -> str | None:
    """The id that Gymnasium has for `name`: without a version, the newest."""
    if name in gymnasium.registry:
        return name
    with suppress(gymnasium.error.Error):
        namespace, bare, version = parse_env_id(name)
        if version is None and (newest := find_highest_version(namespace, bare)) is not None:
            return f"{name}-v{newest}"
    return None


def named_in_module(module: str, name: str) -> Any:
    """What "module:name" stands for: an id that importing it registers, or else a member of it."""
    try:
        found = importlib.import_module(module)
    except (ModuleNotFoundError, TypeError) as error:
        raise ValueError(f"unknown task '{module}:{name}': {error}") from None
    if known := full_id(name):
        return imported(f"{module}:{known}")
    if not hasattr(found, name):
        names = [*gymnasium.registry, *(each for each in dir(found) if each[0] != "_")]
        raise ValueError(f"unknown task '{module}:{name}'. {suggestion(name, names)}")
    return getattr(found, name)


def constructor_of(task: Any) -> Callable[..., Any]:
    """Of an imported env's class: the class or function that its options reach."""
    build = task.build
    if not (isinstance(build, functools.partial) and build.func is gymnasium.make):
        return build
    spec = gymnasium.registry.get(str(build.args[0]).rpartition(":")[2]) if build.args else None
    entry = spec and spec.entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry or build


def with_seed(task: Any, seed: int) -> Any:
    """`task`, but what an env's constructor draws from np.random and random follows `seed`."""
    is_built = isinstance(task, Task)
    return task.seeded(seed) if is_imported(task) and not is_built else task
