"""The rules of an imported env. They call its `reset` and `step`, and keep the results in State.

All of this is plain Python. It is compiled with the env, and also run as it is.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from batchsim.compiler.lib.random.splitmix import splitmix
from batchsim.compiler.marks import internal
from batchsim.engine.importing.fields import IS_RESET, MASK, OutputFields
from batchsim.engine.importing.recording import parts_reader, recorder
from batchsim.engine.kernel.callers import nester
from batchsim.engine.kernel.lane_access import load_objects, reading_objects, save_objects
from batchsim.engine.rules import Rules
from batchsim.engine.storage.observations import ObservationSpec

PROCESS, EXTRAS = "process", "extras"
"""The names of the roots that have a lane's global generators, and its `new_extras`."""


def new_extras() -> SimpleNamespace:
    """The objects that the engine keeps for a lane, beside the env's.

    `ranges` has (name, low, high) for each attribute that is drawn from `stream` before each reset.
    `observation` is the latest, if that is one of the env's own objects.
    """
    return SimpleNamespace(ranges=(), stream=np.uint64(0), observation=None)


def members_needed(env: Any, extras: Any) -> object:
    """Never called. The compiler freezes only the members that a user's code mentions.

    Internal code does not count as that, so this mentions the ones that the rules below use.
    """
    of_env = env.step, env.reset, env.env, env.action_masks
    return of_env, extras.ranges, extras.stream, extras.observation


@internal
def reset_env(env: Any, inner: Any, extras: Any, seed: int | None, options: Any) -> Any:
    """`inner` is the unwrapped env. What is None is left out: `reset` may have other defaults."""
    for name, low, high in extras.ranges:
        with np.errstate(over="ignore"):
            extras.stream, unit = splitmix(extras.stream)
        setattr(inner, name, low + (high - low) * unit)
    given = {"seed": seed, "options": options}
    return env.reset(**{name: value for name, value in given.items() if value is not None})


@internal
def outcome(reward: Any, terminated: Any, truncated: Any) -> tuple[float, bool, bool]:
    number = reward.item() if isinstance(reward, np.ndarray) else reward
    return float(number), bool(terminated), bool(truncated)


@internal
def showing_rules(
    shown: OutputFields, spec: ObservationSpec, extras_of: Callable[[Any], Any]
) -> tuple[Any, Any]:
    """(observe, action_mask or None). `extras_of(state)` gives a lane's."""
    pack, read, shapes = (
        nester(spec.nesting),
        parts_reader(spec.parts),
        [x.shape for x in spec.parts],
    )
    names = [name for name, _ in shown.part_fields()]

    def observe(state: Any) -> Any:
        parts = [getattr(state, x) for x in names] or read(extras_of(state).observation)
        return pack([x if shape else x[0] for x, shape in zip(parts, shapes, strict=True)])

    def action_mask(state: Any) -> Any:
        return getattr(state, MASK)

    return observe, action_mask if shown.masking else None


@internal
def compiled_rules(env: Any, extras: Any, shown: OutputFields, spec: ObservationSpec) -> Rules:
    record, inner = recorder(shown), env.unwrapped

    def reset(state: Any) -> None:
        if getattr(state, IS_RESET):  # Python has done it.
            setattr(state, IS_RESET, False)
            return
        load_objects(state)
        observation, info = reset_env(env, inner, extras, None, None)
        record(state, env, extras, observation, info)
        save_objects(state)

    def step(state: Any, action: Any) -> tuple[float, bool, bool]:
        load_objects(state)
        observation, reward, terminated, truncated, info = env.step(action)
        record(state, env, extras, observation, info)
        result = outcome(reward, terminated, truncated)
        save_objects(state)
        return result

    return Rules(reset, step, *showing_rules(shown, spec, lambda state: extras), None)


@internal
def observing_objects(callers: tuple[Any, ...]) -> tuple[Any, ...]:
    """The kernel's callers, for an observation that is among the lane's objects."""
    return *callers[:2], reading_objects(callers[2])
