"""Building a Gymnasium env for each lane. Most constructors need to be called only twice."""

import functools
import inspect
import io
import logging
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.prototype import in_use
from batchsim.compiler.lib.random.process import Process

ENV = "env"
"""The name of the root that is the outermost wrapper."""
_CHECKERS = (OrderEnforcing, PassiveEnvChecker)  # The engine has checks of its own.
_CONSTRUCTORS_SEED = 2**127  # Plus the lane. No user is likely to reset with these.


@dataclass
class EnvBuilder:
    """Calls the user's class or function."""

    make: Callable[..., Any]
    arguments: Mapping[str, Any]
    name: str
    seed: int | None = None
    """If given, np.random and random are generators of its own while it builds."""
    time_limit: int | None = None
    """That of a TimeLimit around all the rest, which the engine's own takes the place of."""
    has_drawn: bool = False
    """Whether building has used entropy, or left the global generators in another state."""
    _states: Any = None
    _process: Process = field(default_factory=Process)

    @functools.cached_property
    def _given(self) -> dict[str, Any]:
        """If it takes no `render_mode`, the env is given that afterwards."""
        given = dict(self.arguments)
        if "render_mode" in given:
            takes = inspect.signature(self.make).parameters.values()
            if not any(x.name == "render_mode" or x.kind == x.VAR_KEYWORD for x in takes):
                del given["render_mode"]
        return given

    def __post_init__(self) -> None:
        self._process.seed(_CONSTRUCTORS_SEED - 1 - (self.seed or 0))

    def build(self, lane: int) -> Any:
        """What it seeds from entropy depends on the lane alone, so that runs repeat."""
        entropy = self._process.entropy = np.random.default_rng(_CONSTRUCTORS_SEED + lane)
        unused = entropy.bit_generator.state
        process = self._process
        with process.entropy_in_force() if self.seed is None else process.in_force():
            env = self.make(**self._given)
            states = _global_states() if lane < 2 else None
        if not isinstance(env, gymnasium.Env):
            raise TypeError(f"{self.name} must give a gymnasium.Env, not {env!r:.80}{_hint(env)}")
        if lane < 2:
            before, self._states = self._states, states
            self.has_drawn |= entropy.bit_generator.state != unused
            self.has_drawn |= lane == 1 and not graph.is_equal(before, self._states)
        if self.arguments.get("render_mode") and not env.unwrapped.render_mode:
            env.unwrapped.render_mode = self.arguments["render_mode"]
        env = _without_checkers(env)
        if type(env) is TimeLimit:
            self.time_limit, env = vars(env)["_max_episode_steps"], _inside(env)
        return env


def _hint(value: object) -> str:
    if isinstance(value, gymnasium.vector.VectorEnv):
        return ". Give the function that builds one env: make builds the batch"
    is_old = any(kind.__module__ == "gym.core" for kind in type(value).__mro__)
    return ". For one of the old gym's, use shimmy's GymV26CompatibilityV0" if is_old else ""


def _global_states() -> object:
    return np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002


def _inside(wrapper: Any) -> Any:
    """What takes its place. A wrapper always passes a seed and options, which hides defaults."""
    takes = inspect.signature(wrapper.env.reset).parameters
    hides = any(takes[name].default is not None for name in ("seed", "options") if name in takes)
    return gymnasium.Wrapper(wrapper.env) if hides else wrapper.env


def _without_checkers(env: Any) -> Any:
    while type(env) in _CHECKERS:
        env = _inside(env)
    if isinstance(env, gymnasium.Wrapper) and (inner := _without_checkers(env.env)) is not env.env:
        env.env = inner
    return env


def wrappers_of(env: Any) -> Iterator[Any]:
    """It and all that it wraps, from the outside in."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from wrappers_of(env.env)


@contextmanager
def quietly() -> Iterator[None]:
    """What an env prints, logs or warns of would otherwise appear once for each lane."""
    with in_use, redirect_stdout(_OthersOnly()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        disabled = logging.root.manager.disable
        logging.disable(logging.CRITICAL)
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            logging.disable(disabled)


class _OthersOnly(io.TextIOBase):
    """A stream that drops what this thread writes."""

    def __init__(self) -> None:
        self._stream, self._thread = sys.stdout, threading.current_thread()

    def write(self, text: str) -> int:
        is_own = threading.current_thread() is self._thread
        return len(text) if is_own else self._stream.write(text)
