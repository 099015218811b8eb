"""The wrappers between a policy and its task, which its file cannot hold."""

from typing import Any

import gymnasium
from gymnasium.vector import VectorActionWrapper, VectorObservationWrapper, VectorWrapper

_CHANGING = (
    VectorObservationWrapper,
    VectorActionWrapper,
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
)


def wrappers_of(env: Any) -> tuple[str, ...]:
    """The names of those that may change observations or actions, the outermost first."""
    names = []
    while isinstance(env, VectorWrapper):
        if isinstance(env, _CHANGING) or _has_own_step(type(env)):
            names.append(type(env).__name__)
        env = env.env
    lanes = getattr(env, "envs", None)
    env = lanes[0] if isinstance(lanes, list) and lanes else None
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, _CHANGING):
            names.append(type(env).__name__)
        env = env.env
    return tuple(names)


def _has_own_step(kind: type[VectorWrapper]) -> bool:
    """Whether `step` is not Gymnasium's, and so may change anything.

    Its wrappers outside `_CHANGING` touch only rewards, infos, pictures or array types.
    """
    return not kind.step.__module__.startswith("gymnasium.")
