"""An env's own task, once its lanes have copied what they need: a change would reach none."""

from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

GROUPS = ("state", "params", "tables")
_READ_ONCE = {*GROUPS, "observation_space", "action_space", "agents", "max_episode_steps"}
_READ_ONCE |= {"reset", "step", "observe", "action_mask", "next_agent"}
_READ_ONCE |= {"numpy_streams", "check_bounds", "allows_nan_actions"}


class _Sealed(SimpleNamespace):
    """One of the `GROUPS`. A copy of it is an ordinary namespace again."""

    __slots__ = ("_task_id",)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise _ignored(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, (), dict(vars(self))


def seal(task: Any) -> None:
    """Only for a task that the caller has no other hold on, and so would not use again."""
    for name in GROUPS:
        values = {key: _read_only(each) for key, each in vars(getattr(task, name)).items()}
        vars(task)[name] = group = _Sealed(**values)
        object.__setattr__(group, "_task_id", id(task))


def refuse_if_sealed(task: Any, name: str) -> None:
    group = vars(task).get("params")
    if name in _READ_ONCE and isinstance(group, _Sealed) and group._task_id == id(task):
        raise _ignored(name)


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _ignored(name: str) -> AttributeError:
    return AttributeError(
        f"setting {name} on an env's task would change no lane: "
        "use env.set_attr for the state and parameters, and make another env for the rest"
    )
