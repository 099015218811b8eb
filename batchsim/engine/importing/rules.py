"""The rules of an imported env. They call its `reset` and `step`, and keep the results in State.

All of this is plain Python. It is compiled with the env, and also run as it is.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from batchsim.compiler.lib.random.splitmix import splitmix
from batchsim.compiler.marks import internal
from batchsim.engine.importing.fields import IS_RESET, MASK, OutputFields
from batchsim.engine.importing.recording import recorder
from batchsim.engine.kernel.callers import nester
from batchsim.engine.kernel.lane_access import load_objects, save_objects
from batchsim.engine.rules import Rules
from batchsim.engine.storage.observations import ObservationSpec

PROCESS, DRAWS = "process", "draws"
"""The names of the roots that have a lane's global generators, and its `new_draws`."""


def new_draws() -> SimpleNamespace:
    """Its `ranges` are (name, low, high) for each attribute that is drawn before each reset."""
    return SimpleNamespace(ranges=(), stream=np.uint64(0))


def members_needed(env: Any, draws: Any) -> object:
    """Never called. The compiler freezes only the members that a user's code mentions.

    Internal code does not count as that, so this mentions the ones that the rules below use.
    """
    return env.step, env.reset, env.env, env.action_masks, draws.ranges, draws.stream


@internal
def reset_env(env: Any, inner: Any, draws: Any, seed: int | None, options: Any) -> Any:
    """`inner` is the unwrapped env."""
    for name, low, high in draws.ranges:
        with np.errstate(over="ignore"):
            draws.stream, unit = splitmix(draws.stream)
        setattr(inner, name, low + (high - low) * unit)
    return env.reset(seed=seed, options=options)


@internal
def outcome(reward: Any, terminated: Any, truncated: Any) -> tuple[float, bool, bool]:
    number = reward.item() if isinstance(reward, np.ndarray) else reward
    return float(number), bool(terminated), bool(truncated)


@internal
def showing_rules(shown: OutputFields, spec: ObservationSpec) -> tuple[Any, Any]:
    """(observe, action_mask or None)"""
    pack, parts = nester(spec.nesting), tuple((x, part.shape) for x, part in shown.part_fields())

    def observe(state: Any) -> Any:
        return pack([getattr(state, x) if shape else getattr(state, x)[0] for x, shape in parts])

    def action_mask(state: Any) -> Any:
        return getattr(state, MASK)

    return observe, action_mask if shown.masking else None


@internal
def compiled_rules(env: Any, draws: Any, shown: OutputFields, spec: ObservationSpec) -> Rules:
    record, inner = recorder(shown), env.unwrapped

    def reset(state: Any) -> None:
        if getattr(state, IS_RESET):  # Python has done it.
            setattr(state, IS_RESET, False)
            return
        load_objects(state)
        observation, info = reset_env(env, inner, draws, None, None)
        record(state, env, observation, info)
        save_objects(state)

    def step(state: Any, action: Any) -> tuple[float, bool, bool]:
        load_objects(state)
        observation, reward, terminated, truncated, info = env.step(action)
        record(state, env, observation, info)
        result = outcome(reward, terminated, truncated)
        save_objects(state)
        return result

    return Rules(reset, step, *showing_rules(shown, spec), None)
