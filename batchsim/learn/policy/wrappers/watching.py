"""Learning whether a wrapper with a `step` of its own changes observations or actions.

It may as well change only rewards, or keep statistics. So while it runs, what goes into it is
compared with what comes out.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv

from batchsim.learn.policy.wrappers.finding import always_changes, visit

_SEEN_TO_CHANGE, _WATCH = "_batchsim_changes", "_batchsim_watch"


def changes(wrapper: Any) -> bool:
    """Whether it is known to change observations or actions."""
    return _SEEN_TO_CHANGE in vars(wrapper) or always_changes(wrapper)


@contextmanager
def watching(env: Any) -> Iterator[bool]:
    """Watch the wrappers of which `changes` is false. Gives whether there are any."""
    is_needed = any(visit(env, _start))
    try:
        yield is_needed
    except BaseException:
        # After an error an AsyncVectorEnv may take no more calls. Its workers' watches stay.
        if is_needed and not isinstance(env.unwrapped, AsyncVectorEnv):
            visit(env, _stop)
        raise
    if is_needed:
        visit(env, _stop)


def _start(wrapper: Any) -> bool:
    if not changes(wrapper) and _WATCH not in vars(wrapper):
        vars(wrapper)[_WATCH] = _Watch(wrapper)
    return _WATCH in vars(wrapper)


def _stop(wrapper: Any) -> None:
    if watch := vars(wrapper).pop(_WATCH, None):
        watch.remove()


class _Watch:
    """Stands in front of `step` and `reset`, of a wrapper and of the env inside it."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper
        self._actions: list[Any] = []  # That the inner env got, in the wrapper's present call.
        self._shown: Any = None  # The inner env's latest observation.
        self._replaced = []
        for env, relay in ((wrapper, self._outside), (wrapper.env, self._inside)):
            for name in ("step", "reset"):
                self._replaced.append((env, name, vars(env).get(name)))
                vars(env)[name] = partial(relay, getattr(env, name), name == "step")

    def remove(self) -> None:
        # The watch of a wrapper just inside was put in front of this one's, so it goes first.
        _stop(self._wrapper.env)
        for env, name, before in self._replaced:
            del vars(env)[name]
            vars(env).update({name: before} if before else {})

    def _inside(self, call: Callable[..., Any], is_step: bool, *args: Any, **named: Any) -> Any:
        if is_step:
            self._actions.append(_numbers([*args, *named.values()]))
        result = call(*args, **named)
        self._shown = _numbers(result[0])
        return result

    def _outside(self, call: Callable[..., Any], is_step: bool, *args: Any, **named: Any) -> Any:
        given = [_numbers([*args, *named.values()])] if is_step else None
        self._actions = []
        result = call(*args, **named)
        if _numbers(result[0]) != self._shown or given not in (None, self._actions):
            vars(self._wrapper)[_SEEN_TO_CHANGE] = True
        return result


def _numbers(value: Any) -> Any:
    """A copy of an observation or an action, as exact as a network's inputs, that `==` compares."""
    if isinstance(value, Mapping):
        return {key: _numbers(each) for key, each in value.items()}
    try:
        array = np.asarray(value, np.float32)
    except (TypeError, ValueError):
        return list(map(_numbers, value)) if isinstance(value, tuple | list) else repr(value)
    return array.shape, array.tobytes()
