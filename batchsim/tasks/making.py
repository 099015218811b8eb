"""`make`: sorts its arguments among the engine, the task's constructor and its parameters."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from batchsim.engine.declarations import declared_fields
from batchsim.engine.env import BatchEnv
from batchsim.engine.sealing import is_sealed, seal, sealed_copy
from batchsim.engine.settings import Settings
from batchsim.engine.task import Task, note_arguments
from batchsim.support.checks import suggestion
from batchsim.tasks.gymnasium_envs import is_imported
from batchsim.tasks.oversights import (
    class_values,
    is_dropped,
    refuse_late_changes,
    refuse_oversights,
)
from batchsim.tasks.registry import find_task

# These mean the same to a task's constructor as to the engine, so both get them.
_FOR_BOTH = {"max_episode_steps", "render_mode"}
_Arguments = ParamSpec("_Arguments")


class UnknownOption(TypeError, ValueError):
    """Also a TypeError, in Python's wording: on that, TorchRL retries without the keyword."""


def _refusing_shadowed(
    function: Callable[_Arguments, BatchEnv],
) -> Callable[_Arguments, BatchEnv]:
    """Only a wrapper can tell `make(task, frame_stack=1)` from `make(task)`."""

    @functools.wraps(function)
    def checked(*args: _Arguments.args, **named: _Arguments.kwargs) -> BatchEnv:
        env = function(*args, **named)
        if is_imported(env.task):
            return env
        own = dict(vars(env.task.params))
        if not isinstance(args[0] if args else named["task"], Task):
            takes = inspect.signature(type(env.task).__init__).parameters
            own |= {name: each.default for name, each in takes.items()}
        for name in sorted(own.keys() & named.keys() & {*vars(env.settings)} - _FOR_BOTH):
            given: Any = named[name]
            if given is not None and not np.array_equal(given, own[name]):
                raise _shadowed(name, env.task)
        return env

    return checked


def _shadowed(name: str, task: Task | type[Task]) -> TypeError:
    return TypeError(
        f"{name} is a keyword of make, and would not reach the option of that name in "
        f"{task.name}: rename the task's"
    )


@_refusing_shadowed
def make(
    task: str | Task | Callable[..., Any],
    num_envs: int = 1,
    *,
    autoreset_mode: Any = "next_step",
    frame_stack: int = 1,
    rescale_action: Any = None,
    max_episode_steps: int | None = None,
    num_threads: int | None = None,
    copy: bool = True,
    exact: bool = False,
    render_mode: str | None = None,
    state_dtype: Any = "float64",
    compiled: bool = True,
    **task_options: Any,
) -> BatchEnv:
    """`num_envs` lanes of a task or of a Gymnasium env.

    `task` is a Task class or instance, a gymnasium.Env class, or a function that returns an env.
    A string names one: a built-in id, any other of Gymnasium's, "module:id" or "file.py:Name".
    The env keeps a copy of a Task instance, so a later change to that affects only later envs.

    autoreset_mode: "next_step", "same_step" or "disabled", or Gymnasium's enum.
    frame_stack: observations hold this many frames, oldest first.
    rescale_action: (low, high), the box that is mapped onto the task's own.
    max_episode_steps: None keeps the task's limit.
    num_threads: at most this many; None measures what is fastest.
    copy: False reuses the returned arrays, which are then valid until the next call.
    exact: use the C library's sine and cosine, as Gymnasium does, at a cost in speed.
    state_dtype: "float32" is faster and less precise.
    compiled: False runs the task as plain Python, for print and the debugger.
    task_options: arguments of the task's constructor, and values for its parameters: a number,
        one for each lane, or a `Uniform`. A Gymnasium env's go to its constructor, but for a
        `Uniform`, which sets an attribute.
    """
    settings = Settings(
        num_envs,
        autoreset_mode,
        frame_stack,
        rescale_action,
        max_episode_steps,
        num_threads,
        copy,
        exact,
        render_mode,
        state_dtype,
        compiled,
    )
    found = find_task(task)
    if is_imported(found):
        from batchsim.engine.importing.making import make_imported

        return make_imported(found, settings, task_options)
    parameters = [name for name in declared_fields(found.Params) if not name.startswith("_")]
    takes = inspect.signature(found).parameters.values() if isinstance(found, type) else []
    own = [each.name for each in takes if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if not any(each.kind == each.VAR_KEYWORD for each in takes):
        _check_keywords(task_options, [*own, *parameters, *vars(settings)])
    changed = settings.changed()
    task_options |= {name: changed.pop(name) for name in _FOR_BOTH & changed.keys() & set(own)}
    if shadowed := sorted(changed.keys() & {*own, *parameters}):
        raise _shadowed(shadowed[0], found)
    params = {k: v for k, v in task_options.items() if k in parameters and k not in own}
    arguments = {name: value for name, value in task_options.items() if name not in params}
    if not isinstance(found, type):
        if not is_sealed(found):
            refuse_oversights(found, None)
        return BatchEnv(sealed_copy(found), settings, params)
    for name in sorted(arguments.keys() - _FOR_BOTH):
        if is_dropped(found, name):
            raise UnknownOption(
                f"{found.name}.__init__ does nothing with {name} (make got an unexpected keyword "
                f"argument {name!r}). " + suggestion(name, [*parameters, *vars(settings)])
            )
    declared = class_values(found)
    instance = found(**arguments)
    refuse_oversights(instance, arguments)
    refuse_late_changes(instance, declared)
    note_arguments(instance, arguments)
    env = BatchEnv(instance, settings, params)
    seal(instance)
    return env


def _check_keywords(given: dict[str, Any], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise UnknownOption(
                f"unknown option {name!r} (make got an unexpected keyword argument {name!r}). "
                + suggestion(name, known)
            )
