"""An env's parameters, which a caller may change during a run, or before resuming it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from batchsim.engine.env import BatchEnv
from batchsim.engine.storage.fields import Uniform
from batchsim.engine.storage.snapshots import Snapshot

_GROUP = "params."


class ParameterValue(NamedTuple):
    """One value for all lanes, or one for each, and the bounds if it is drawn at each reset."""

    values: np.ndarray
    bounds: list[float] | None

    @property
    def first(self) -> np.ndarray:
        """The first lane's value."""
        return self.values[0] if self.values.ndim else self.values

    def is_all(self, value: Any) -> bool:
        """Whether every lane has this value."""
        values, value = np.broadcast_arrays(self.values, np.asarray(value, self.values.dtype))
        return np.array_equal(values, value, equal_nan=values.dtype.kind == "f")

    @property
    def varies(self) -> bool:
        """Whether lanes have lasting values of their own."""
        return not self.bounds and not self.is_all(self.first)

    @property
    def digest(self) -> str:
        """Equal for equal parameters, however they are stored."""
        if self.bounds:
            return str(self)
        shown = self.values if self.varies else self.first
        return hashlib.sha256(shown.tobytes()).hexdigest()[:16]

    def as_given(self) -> Any:
        """For a Gymnasium env's `set_attr`."""
        if self.bounds:
            return Uniform(*self.bounds)
        is_array = self.values.ndim and self.values.dtype.kind != "U"
        return self.values if is_array else self.values.tolist()

    def __str__(self) -> str:
        if self.bounds:
            return f"Uniform{tuple(self.bounds)}"
        is_single = np.unique(self.values).size == 1
        return str(self.values.flat[0]) if is_single else np.array2string(self.values, threshold=6)


Parameters = Mapping[str, ParameterValue]


def parameters_of(env: Any) -> Parameters:
    """Those of a batchsim env, wrapped or not. Other envs show none.

    A compiled Gymnasium env's are the numbers and strings that `set_attr` has given it.
    """
    inner = getattr(env, "unwrapped", env)
    if not isinstance(inner, BatchEnv):
        return {}
    if (edits := inner.edits) is None:
        return parameters_in(inner.snapshot())
    return {name: ParameterValue(x, edits.bounds.get(name)) for name, x in edits.values.items()}


def parameters_in(snapshot: Snapshot) -> Parameters:
    names = [key.removeprefix(_GROUP) for key in snapshot.arrays if key.startswith(_GROUP)]
    redrawn = snapshot.meta["redrawn"]
    return {n: ParameterValue(snapshot.arrays[_GROUP + n], redrawn.get(n)) for n in names}


def lanes_differ(env: Any) -> bool:
    return any(each.varies for each in parameters_of(env).values())


def digests(parameters: Parameters) -> dict[str, str]:
    return {name: each.digest for name, each in parameters.items()}


def differing(parameters: Parameters, others: Parameters) -> dict[str, ParameterValue]:
    """Those of `parameters` that `others` lacks, or has with another value."""
    known = digests(others)
    return {name: each for name, each in parameters.items() if each.digest != known.get(name)}


def assign(env: BatchEnv, parameters: Parameters) -> None:
    """As `set_attrs` would, but also to private ones. Values for each lane must fit its lanes."""
    if not parameters:
        return
    if env.edits is not None:
        env.set_attrs({name: each.as_given() for name, each in parameters.items()})
        return
    now = env.snapshot()
    arrays, redrawn = dict(now.arrays), dict(now.meta["redrawn"])
    for name, each in parameters.items():
        arrays[_GROUP + name], redrawn[name] = each
    redrawn = {name: bounds for name, bounds in redrawn.items() if bounds}
    env.restore(Snapshot(now.meta | {"redrawn": redrawn}, arrays, now.objects))
    env.set_attrs({})  # The newest frame of a stack may show a parameter.


@contextmanager
def on_change(env: Any, note: Callable[[], None]) -> Iterator[None]:
    """Call `note` if the block may have changed the env's rules."""
    inner = getattr(env, "unwrapped", env)

    def noted(method: Callable[..., Any], *args: Any, **named: Any) -> Any:
        note()
        return method(*args, **named)

    # Lanes in other processes cannot be looked at, but only these two reach them.
    ways = ("set_attr", "call_async") if isinstance(inner, AsyncVectorEnv) else ()
    before = _conditions_of(env)
    for name in ways:
        setattr(inner, name, partial(noted, getattr(inner, name)))
    try:
        yield
    finally:
        for name in ways:
            delattr(inner, name)
        if _conditions_of(env) != before:
            note()


def _conditions_of(env: Any) -> object:
    """A value that changes when a caller changes the env, and perhaps also when that steps.

    For wrappers and other libraries' envs, it is their attributes that are numbers or arrays.
    """
    inner = getattr(env, "unwrapped", env)
    layers = [env, *getattr(inner, "envs", ())]
    for layer in layers:
        if isinstance(layer, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
            layers.append(layer.env)
    numbers = [
        value.tobytes() if isinstance(value, np.ndarray | np.generic) else value
        for layer in layers
        for value in getattr(layer, "__dict__", {}).values()
        if isinstance(value, int | float | str | np.ndarray | np.generic)
    ]
    edits = inner.edits if isinstance(inner, BatchEnv) else None
    return digests(parameters_of(env)), numbers, edits and edits.count
