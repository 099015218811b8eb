"""Refusing to assign an attribute of an env that would be taken and then ignored."""

import functools
import inspect

import gymnasium
from gymnasium.envs.registration import find_highest_version, load_env_creator

from batchsim.engine.names import GROUPS
from batchsim.engine.task import Task

# Attributes that every Gymnasium env has, and that wrappers and callers may set.
_GENERAL = {*dir(gymnasium.Env), *gymnasium.Env.__annotations__}


def refuse_if_ignored(task: Task, name: str) -> None:
    """Raise if `name` looks like something of the task's, which no assignment can reach."""
    if name.startswith("_") or name in _GENERAL:
        return
    if name in vars(task.state) or name in vars(task.params):
        raise _for_set_attr(name)
    ids = {task.name, *(vars(kind).get("name") for kind in type(task).__mro__)}
    is_fixed = name in (*GROUPS, *vars(task.tables), *_options_of(type(task)))
    if is_fixed or any(name in _of_original(each) for each in ids):
        fields = [n for n in (*vars(task.params), *vars(task.state)) if not n.startswith("_")]
        raise AttributeError(
            f"setting {name} would change nothing in {task.name}. "
            f"set_attr can change: {', '.join(fields) or 'no field'}"
        )


def refuse_if_in_lane(env: gymnasium.Env, name: str) -> None:
    """Raise if `name` is an attribute of `env`, one of a batch: setting it there would miss it."""
    if not (name.startswith("_") or name in _GENERAL) and env.has_wrapper_attr(name):
        raise _for_set_attr(name)


def _for_set_attr(name: str) -> AttributeError:
    return AttributeError(f"to change {name} in the lanes, call set_attr({name!r}, values)")


def _options_of(kind: type[Task]) -> set[str]:
    """What the constructors of a task and of its bases take."""
    functions = (vars(base).get("__init__") for base in kind.__mro__)
    codes = [each.__code__ for each in functions if inspect.isfunction(each)]
    return {n for c in codes for n in c.co_varnames[1 : c.co_argcount + c.co_kwonlyargcount]}


def _of_original(env_id: str | None) -> frozenset[str]:
    """The attributes of the Gymnasium env that has a task's id, in this version or its newest."""
    name, _, version = (env_id or "").rpartition("-v")
    if env_id not in gymnasium.registry and version.isdigit():
        env_id = f"{name}-v{find_highest_version(None, name)}"
    spec = gymnasium.registry.get(env_id or "")
    return _attributes_of(spec.id) if spec and spec.entry_point else frozenset()


@functools.cache
def _attributes_of(env_id: str) -> frozenset[str]:
    spec = gymnasium.spec(env_id)
    creators = [each for each in (spec.entry_point, spec.vector_entry_point) if each]
    try:
        envs = [(load_env_creator(c) if isinstance(c, str) else c)(**spec.kwargs) for c in creators]
    except (gymnasium.error.DependencyNotInstalled, ImportError, TypeError):
        return frozenset()
    return frozenset(name for env in envs for name in (*dir(env), *_assigned_by(type(env))))


def _assigned_by(kind: type) -> tuple[str, ...]:
    """The names that `reset` uses, since an env may have no such attribute until it is reset."""
    return getattr(getattr(getattr(kind, "reset", None), "__code__", None), "co_names", ())
