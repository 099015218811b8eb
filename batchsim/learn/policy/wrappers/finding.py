"""Reaching the wrappers that may change observations or actions, also in other processes."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import gymnasium
from gymnasium.vector import (
    AsyncVectorEnv,
    VectorActionWrapper,
    VectorObservationWrapper,
    VectorWrapper,
)

_T = TypeVar("_T")
_DECLARED = (
    *(VectorObservationWrapper, VectorActionWrapper),
    *(gymnasium.ObservationWrapper, gymnasium.ActionWrapper),
)
# Gymnasium's modules that have such wrappers under other bases, as FrameStackObservation is.
_CHANGING_MODULES = ("stateful_observation", "stateful_action", "atari_preprocessing")
# These often leave the numbers, and their shape, as they are.
_OFTEN_IDLE = ("FlattenObservation", "ReshapeObservation", "DtypeObservation")
_IN_WORKER = "_batchsim_visit"
_IS_WRAPPED = "_batchsim_has_wrapped_lanes"
_USUAL_LANE = re.compile(
    r"(<(TimeLimit|OrderEnforcing|PassiveEnvChecker|RecordEpisodeStatistics))*"
    r"<\w+(<[^<> ]+>| instance)>+"
)


def is_gymnasiums(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").startswith("gymnasium.")


def always_changes(wrapper: Any) -> bool:
    """Whether its class says that it changes observations or actions."""
    kind = type(wrapper)
    if is_gymnasiums(kind) and kind.__name__ in _OFTEN_IDLE:
        return False
    homes = [base.__module__ for base in kind.__mro__ if is_gymnasiums(base)]
    return isinstance(wrapper, _DECLARED) or any(m.endswith(_CHANGING_MODULES) for m in homes)


def _may_change(wrapper: Any) -> bool:
    """Gymnasium's other wrappers touch only rewards, infos, pictures or array types."""
    kind = type(wrapper)
    has_own_code = not (is_gymnasiums(kind.step) and is_gymnasiums(kind.reset))
    return has_own_code or isinstance(wrapper, _DECLARED) or always_changes(wrapper)


def visit(env: Any, action: Callable[..., _T], *given: Any, every_lane: bool = False) -> list[_T]:
    """`action(wrapper, *given)` for each, the outermost first: the batch's, then the first lane's.

    The other lanes' wrappers are visited too with `every_lane`, and in an AsyncVectorEnv. Their
    answers are left out.
    """
    answers = _visit_chain(env, action, given)
    while isinstance(env, VectorWrapper):
        env = env.env
    if isinstance(env, AsyncVectorEnv) and _has_wrapped_lanes(env):
        return answers + env.call(_IN_WORKER, _Visitor(), action, given)[0]
    lanes = getattr(env, "envs", None)
    if isinstance(lanes, list) and lanes:
        answers += _visit_chain(lanes[0], action, given)
        for lane in lanes[1:] if every_lane else ():
            _visit_chain(lane, action, given)
    return answers


def _has_wrapped_lanes(env: AsyncVectorEnv) -> bool:
    """By their names, so that workers with only the usual wrappers need not import batchsim."""
    if not hasattr(env, _IS_WRAPPED):
        setattr(env, _IS_WRAPPED, not _USUAL_LANE.fullmatch(env.call("__str__")[0]))
    return getattr(env, _IS_WRAPPED)


def _visit_chain(env: Any, action: Callable[..., _T], given: tuple[Any, ...]) -> list[_T]:
    answers = []
    while isinstance(env, VectorWrapper | gymnasium.Wrapper):
        if _may_change(env):
            answers.append(action(env, *given))
        env = env.env
    return answers


class _Visitor:
    """A worker can only be asked to call a method of its env. Unpickling this there adds one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _add_method, ()


def _add_method() -> None:
    setattr(gymnasium.Env, _IN_WORKER, lambda env, _, *rest: _visit_chain(env, *rest))
