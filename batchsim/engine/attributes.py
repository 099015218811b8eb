"""Refusing to assign an attribute of an env that would be taken and then ignored."""

import functools
import inspect
from typing import Any

import gymnasium
from gymnasium.envs.registration import find_highest_version, load_env_creator

from batchsim.engine.declarations import declared_fields
from batchsim.engine.near_misses import MAKES_OWN, meant_by
from batchsim.engine.reading import Uses
from batchsim.engine.sealing import READ_ONCE
from batchsim.engine.task import Task
from batchsim.support.checks import choice

# Attributes that every Gymnasium env has, and that wrappers and callers may set.
_GENERAL = {*dir(gymnasium.Env), *gymnasium.Env.__annotations__}
_SETTINGS = (*MAKES_OWN, "take_turns", *(name for name in READ_ONCE if "_" in name), "agents")


def refuse_if_ignored(env: Any, name: str, value: Any) -> None:
    """Raise if `name` looks like something of a BatchEnv's task or settings, which would stay."""
    if name in _GENERAL:
        return
    task = env.task
    if imported := getattr(task, "prototype", None) and getattr(task, "env", None):
        return refuse_if_in_lane(imported, name)
    fields = [*vars(task.params), *vars(task.state)]
    public = [each for each in fields if not each.startswith("_")]
    if name in public:
        raise _for_set_attr(name)
    if name == "seed":
        raise AttributeError("setting seed would change nothing: call reset(seed=...)")
    if name.startswith("_"):
        is_fixed = name in fields or name == "_max_episode_steps"
    elif name in fixed_names(task) or name in READ_ONCE:
        is_fixed = True
    elif meant := meant_by(name, public):
        raise AttributeError(f"{task.name} has no field {name}: {_for_set_attr(meant)}")
    elif meant := meant_by(name, _SETTINGS):
        settings = vars(env.settings) | {"agents": env.agents.count if env.agents else 1}
        # Some libraries look for a setting under their own name, so a true note of one is kept.
        if isinstance(value, int | str) and value == settings.get(meant):
            return
        raise AttributeError(f"setting {name} would change nothing: {meant} is fixed by make")
    else:
        is_fixed = name != "name" and not callable(getattr(task, name, len))
    if is_fixed:
        raise AttributeError(
            f"setting {name} would change nothing in {task.name}. "
            f"set_attr can change: {', '.join(public) or 'no field'}"
        )


def check_general(name: str, value: Any) -> None:
    """Raise if one of Gymnasium's own attributes cannot have its usual effect on a task's lanes."""
    if name == "np_random":
        raise AttributeError("the task does not draw from np_random: call reset(seed=...)")
    if name == "render_mode" and value is not None:
        choice(name, value, ["rgb_array"])


def fixed_names(task: Task) -> set[str]:
    """The task's tables and options, and the attributes of the env that it was ported from."""
    ids = {task.name, *(vars(kind).get("name") for kind in type(task).__mro__)}
    own = {*vars(task.tables), *declared_fields(task.Options), *options_of(type(task))}
    return own.union(*map(_of_original, ids))


def refuse_if_in_lane(env: gymnasium.Env, name: str) -> None:
    """Raise if `name` is an attribute of `env`, one of a batch: setting it there would miss it."""
    if name not in _GENERAL and env.has_wrapper_attr(name):
        raise _for_set_attr(name)
    refuse_misspelt(env, name)


def refuse_misspelt(env: gymnasium.Env, name: str) -> None:
    """Raise if `env` has no attribute `name`, but one that was probably meant."""
    if name.startswith("_") or env.has_wrapper_attr(name):
        return
    inner = env.unwrapped
    known = [each for each in dir(inner) if each[0] != "_" and each not in _GENERAL]
    # An env may look for the attribute with getattr, or not set it until its first reset.
    if (meant := meant_by(name, known)) and not Uses([type(inner)]).is_mentioned(name):
        raise AttributeError(f"the envs have no attribute {name}: {_for_set_attr(meant)}")


def _for_set_attr(name: str) -> AttributeError:
    return AttributeError(f"to change {name} in the lanes, call set_attr({name!r}, values)")


def options_of(kind: type[Task]) -> set[str]:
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
