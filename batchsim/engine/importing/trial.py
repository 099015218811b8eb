"""Playing an env for a few steps in Python, always in the same way."""

import copy
import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from batchsim.engine.importing.building import wrappers_of
from batchsim.engine.importing.fields import MASK_KEY, Masking
from batchsim.engine.importing.recording import flat_mask, has_shape
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.support.actions import ActionSpec

# The first is played to its end. Few envs need longer to show what they hold.
_SEEDS, _MOST_STEPS, _STEPS_AFTER = (1, 2), 40, 6
_MOST_SECONDS = 2.0


class Played(NamedTuple):
    observation: Any
    info: Any
    is_sampled: bool
    """Whether the env's state is worth a look: after a reset, and after a few of the steps."""


def play(env: Any, name: str, time_limit: int | None) -> Iterator[Played]:
    """Stops early if the env raises, as some do for an illegal action; but not in a first reset."""
    actions, deadline = copy.deepcopy(env.action_space), perf_counter() + _MOST_SECONDS
    actions.seed(0)
    _check_signature(env.unwrapped, name)
    yield (latest := _reset(env.reset(seed=_SEEDS[0]), name))
    masking = masking_of(env, latest.info)
    for seed, steps in ((None, _MOST_STEPS), (_SEEDS[1], _STEPS_AFTER), (None, _STEPS_AFTER)):
        for step in range(1, min(steps, time_limit or steps) + 1):
            try:
                result = env.step(_draw(actions, env, latest.info, masking))
            except Exception:
                if step == 1 and steps == _MOST_STEPS and masking is None:
                    return
                break
            observation, _, terminated, truncated, info = _checked(result, name)
            has_ended = bool(terminated or truncated)
            yield (latest := Played(observation, info, has_ended or step in (1, 2, steps)))
            if has_ended or perf_counter() > deadline:
                break
        try:
            result = env.reset(seed=seed)
        except Exception:
            return
        yield (latest := _reset(result, name))


def _check_signature(env: Any, name: str) -> None:
    try:
        inspect.signature(env.reset).bind(seed=None)
    except TypeError:
        raise TypeError(
            f"{name}.reset has the old gym's signature. Write reset(self, *, seed=None, "
            "options=None), call super().reset(seed=seed), and return (observation, info)"
        ) from None


def _reset(result: Any, name: str) -> Played:
    if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict)):
        raise TypeError(f"{name}.reset must return (observation, info), not {result!r:.80}")
    return Played(result[0], result[1], True)


def _checked(result: Any, name: str) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == 5 and isinstance(result[4], dict)):
        raise TypeError(
            f"{name}.step must return (observation, reward, terminated, truncated, info), "
            f"not {result!r:.80}"
        )
    if np.size(result[1]) != 1:
        raise TypeError(
            f"{name} gives a reward of shape {np.shape(result[1])}, and a batch needs one number: "
            "wrap it in mo_gymnasium.wrappers.LinearReward, or gymnasium.wrappers.TransformReward"
        )
    return result


def check_observation(observation: Any, spec: ObservationSpec, name: str) -> None:
    for part in spec.parts:
        try:
            array = np.asarray(functools.reduce(operator.getitem, part.path, observation))
        except (LookupError, TypeError, ValueError):
            raise TypeError(f"{name} gives no array as {part.label}: {observation!r:.80}") from None
        if array.dtype.kind not in "biuf" or not has_shape(array, part.shape):
            raise TypeError(
                f"{name} gives {array.dtype} of shape {array.shape} as {part.label}, "
                f"and its observation_space has numbers of shape {part.shape}"
            )


def _mask_function(env: Any, depth: int) -> Callable[[], Any] | None:
    layer = list(wrappers_of(env))[depth]
    found = getattr(type(layer), "action_masks", None) or vars(layer).get("action_masks")
    return layer.action_masks if callable(found) else None


def masking_of(env: Any, info: dict[Any, Any]) -> Masking | None:
    """For an env that has just been reset. A mask that does not fit its actions is none."""
    if not (size := int(ActionSpec(env.action_space).choices.sum())):
        return None
    for depth, _ in enumerate(wrappers_of(env)):
        if function := _mask_function(env, depth):
            return Masking(size, depth) if flat_mask(function()).size == size else None
    is_in_info = MASK_KEY in info and flat_mask(info[MASK_KEY]).size == size
    return Masking(size, None) if is_in_info else None


def _draw(actions: Any, env: Any, info: dict[Any, Any], masking: Masking | None) -> Any:
    if masking is None or not isinstance(actions, Discrete):
        return actions.sample()
    function = None if masking.depth is None else _mask_function(env, masking.depth)
    mask = function() if function else info.get(MASK_KEY, np.ones(masking.size))
    return actions.sample(flat_mask(mask).astype(np.int8))
