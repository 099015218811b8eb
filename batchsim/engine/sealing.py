"""Refusing changes to an env's own task. Its lanes have their copies, and would ignore them."""

import copy
import operator
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from batchsim.engine.names import FIELD_CLASSES, GROUPS, RULE_ARGUMENTS
from batchsim.engine.near_misses import MAKES_OWN, meant_by
from batchsim.engine.reading import Uses, members_of

# The attributes of a task that only `make` reads.
READ_ONCE = (
    *(*FIELD_CLASSES, *GROUPS, *RULE_ARGUMENTS, "kept", "render_fps"),
    *("observation_space", "action_space", "agents", "max_episode_steps", "num_lanes"),
    *("numpy_streams", "check_bounds", "allows_nan_actions", "allows_float32_state", "sizes_vary"),
)
_READ_LATER = ("name", "ppo_preset", "added_fields", "render")


class Sealed(SimpleNamespace):
    """A read-only `state`, `params` or `tables`. A copy of it is an ordinary namespace again."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(
            f"setting {name} here would change none of the env's lanes: use env.set_attr for the "
            "state and parameters, or change a copy.deepcopy of this"
        )

    def __repr__(self) -> str:
        return repr(SimpleNamespace(**vars(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, (), dict(vars(self))


class SealedClass:
    """Stands for a `State`, `Params` or the like, but is read-only. A copy of it is the class."""

    def __init__(self, holder: type) -> None:
        object.__setattr__(self, "holder", holder)

    def __getattribute__(self, name: str) -> Any:
        holder = object.__getattribute__(self, "holder")
        if name == "__reduce_ex__":
            return lambda protocol: (operator.getitem, ((holder,), 0))
        if name == "__mro_entries__":  # A class that inherits from this gets the real one.
            return lambda bases: (holder,)
        return _read_only(getattr(holder, name))

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **named: Any) -> Any:
        return object.__getattribute__(self, "holder")(*args, **named)

    def __eq__(self, other: object) -> bool:
        return other == object.__getattribute__(self, "holder")

    def __hash__(self) -> int:
        return hash(object.__getattribute__(self, "holder"))

    def __repr__(self) -> str:
        return repr(object.__getattribute__(self, "holder"))


def sealed(group: SimpleNamespace) -> Sealed:
    return Sealed(**read_only_values(group))


def seal(task: Any) -> None:
    """Only for a task that the env built. A caller may change its own, to `make` another env."""
    for group in GROUPS:
        vars(task)[group] = sealed(getattr(task, group))
    for name in FIELD_CLASSES:
        vars(task)[name] = SealedClass(getattr(task, name))


def is_sealed(task: Any) -> bool:
    return isinstance(vars(task).get("params"), Sealed)


def sealed_copy(task: Any) -> Any:
    """A caller's task as it is now, which no later change to its fields or settings reaches."""
    duplicate = copy.copy(task)
    if not is_sealed(task):
        vars(duplicate).update({group: copy.deepcopy(getattr(task, group)) for group in GROUPS})
        seal(duplicate)
    return duplicate


def read_only_values(group: SimpleNamespace) -> dict[str, Any]:
    """Those of a `state`, `params` or `tables`, with a read-only view for each array."""
    return {name: _read_only(value) for name, value in vars(group).items()}


def _read_only(value: Any) -> Any:
    return np.broadcast_to(value, value.shape) if isinstance(value, np.ndarray) else value


def refuse_if_sealed(task: Any, name: str) -> None:
    """Raise unless the attribute is the caller's own, or one that the task's methods still read."""
    if not is_sealed(task) or name in _READ_LATER:
        return
    fields = [field for group in GROUPS for field in vars(getattr(task, group))]
    if name in READ_ONCE or name in fields:
        _refuse(name)
    members = members_of(task)
    is_declared = hasattr(type(task), name) and not callable(getattr(type(task), name))
    constructors = Uses(value for each, value in members if each == "__init__")
    if (
        is_declared
        or constructors.is_assigned(name)
        or constructors.takes(name)
        or meant_by(name, [*fields, *READ_ONCE, *MAKES_OWN, "take_turns"])
    ):
        methods = (value for each, value in members if each not in ("__init__", *RULE_ARGUMENTS))
        if not Uses(methods).is_read(name):
            _refuse(name)


def _refuse(name: str) -> NoReturn:
    raise AttributeError(
        f"setting {name} on an env's task would change none of its lanes: use env.set_attr for "
        "the state and parameters, or change copy.deepcopy(env.task) and make another env of that"
    )
