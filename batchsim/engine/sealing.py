"""Refusing changes to an env's own task. Its lanes have their copies, and would ignore them."""

from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from batchsim.engine.names import FIELD_CLASSES, GROUPS, RULE_ARGUMENTS

# The attributes of a task that only `make` reads.
_READ_ONCE = {
    *(*FIELD_CLASSES, *GROUPS, *RULE_ARGUMENTS, "kept", "render_fps"),
    *("observation_space", "action_space", "agents", "max_episode_steps", "num_lanes"),
    *("numpy_streams", "check_bounds", "allows_nan_actions", "allows_float32_state", "sizes_vary"),
}


class _Sealed(SimpleNamespace):
    """A read-only `state`, `params` or `tables`. A copy of it is an ordinary namespace again."""

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse(name)

    def __repr__(self) -> str:
        return repr(SimpleNamespace(**vars(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, (), dict(vars(self))


def seal(task: Any) -> None:
    """Only for a task that the env built. A caller may change its own, to `make` another env."""
    for group in GROUPS:
        vars(task)[group] = _Sealed(**read_only_values(getattr(task, group)))


def read_only_values(group: SimpleNamespace) -> dict[str, Any]:
    """Those of a `state`, `params` or `tables`, with a read-only view for each array."""
    return {
        name: np.broadcast_to(value, value.shape) if isinstance(value, np.ndarray) else value
        for name, value in vars(group).items()
    }


def refuse_if_sealed(task: Any, name: str) -> None:
    if name in _READ_ONCE and isinstance(vars(task).get("params"), _Sealed):
        _refuse(name)


def _refuse(name: str) -> NoReturn:
    raise AttributeError(
        f"setting {name} on an env's task would change none of its lanes: use env.set_attr for "
        "the state and parameters, or change copy.deepcopy(env.task) and make another env of that"
    )
