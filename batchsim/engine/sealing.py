"""Refusing changes to an env's own task. Its lanes have their copies, and would ignore them."""

from types import SimpleNamespace
from typing import Any, NoReturn

GROUPS = ("state", "params", "tables")
# The attributes of a task that only `make` reads.
_READ_ONCE = {
    *GROUPS,
    *("observation_space", "action_space", "agents", "max_episode_steps", "num_lanes"),
    *("reset", "step", "observe", "action_mask", "next_agent", "kept", "render_fps"),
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
    vars(task).update({name: _Sealed(**vars(getattr(task, name))) for name in GROUPS})


def refuse_if_sealed(task: Any, name: str) -> None:
    if name in _READ_ONCE and isinstance(vars(task).get("params"), _Sealed):
        _refuse(name)


def _refuse(name: str) -> NoReturn:
    raise AttributeError(
        f"setting {name} on an env's task would change none of its lanes: use env.set_attr for "
        "the state and parameters, or change copy.deepcopy(env.task) and make another env of that"
    )
