"""An env's own task, once its lanes have copied what they need: a change would reach none.

It is only warned of, since the task may yet be given to `make` again.
"""

import warnings
from types import SimpleNamespace
from typing import Any

GROUPS = ("state", "params", "tables")
_READ_ONCE = {*GROUPS, "observation_space", "action_space", "agents", "max_episode_steps"}
_READ_ONCE |= {"reset", "step", "observe", "action_mask", "next_agent"}
_READ_ONCE |= {"numpy_streams", "check_bounds", "allows_nan_actions"}


class _Sealed(SimpleNamespace):
    """One of the `GROUPS`. A copy of it is an ordinary namespace again."""

    def __setattr__(self, name: str, value: Any) -> None:
        _warn(name, 3)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return repr(SimpleNamespace(**vars(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, (), dict(vars(self))


def seal(task: Any) -> None:
    """Only for a task that the caller has no other hold on."""
    vars(task).update({name: _Sealed(**vars(getattr(task, name))) for name in GROUPS})


def warn_if_sealed(task: Any, name: str) -> None:
    if name in _READ_ONCE and isinstance(vars(task).get("params"), _Sealed):
        _warn(name, 4)


def _warn(name: str, stacklevel: int) -> None:
    warnings.warn(
        f"setting {name} on an env's task changes none of its lanes: "
        "use env.set_attr for the state and parameters, and make another env for the rest",
        stacklevel=stacklevel,
    )
