"""Resetting any kind of batched env, with seeds of a size that it can take."""

import copy
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from batchsim.engine.env import BatchEnv

_SMALL = 2**31  # An env may hand its seed to NumPy's RandomState, or to C as an int.
_REFUSAL = re.compile("seed|overflow", re.IGNORECASE)  # In the error that a larger one gives.
_TRIED: WeakKeyDictionary[AsyncVectorEnv, bool] = WeakKeyDictionary()


class DerivedSeeds(np.ndarray):
    """Seeds that no user chose. An env that refuses them gets their low bits."""


def reports_state(env: Any) -> bool:
    return all(hasattr(type(env), name) for name in ("observations", "first", "ended"))


def seeds_for(env: Any, seeds: np.ndarray) -> Any:
    """These `seeds`, one for each lane; or a single small one, for an env that may take no more."""
    inner = getattr(env, "unwrapped", env)
    takes_many = isinstance(inner, SyncVectorEnv | AsyncVectorEnv) or reports_state(inner)
    return seeds.view(DerivedSeeds) if takes_many else int(seeds[0]) % _SMALL


def reset(env: Any, seed: Any, options: Mapping[str, Any] | None) -> tuple[Any, Any]:
    """The observations, and any info."""
    if not isinstance(seed, DerivedSeeds):
        return _reset(env, seed, options)
    seed, inner = np.asarray(seed), getattr(env, "unwrapped", env)
    if isinstance(inner, AsyncVectorEnv):
        return _reset(env, seed if _takes_large_seeds(inner) else seed % _SMALL, options)
    try:
        return _reset(env, seed, options)
    except Exception as error:
        if not _REFUSAL.search(repr(error)):
            raise
    return _reset(env, seed % _SMALL, options)


def _takes_large_seeds(env: AsyncVectorEnv) -> bool:
    """An error would be the end of its workers, so a lane of our own tries, once."""
    if env not in _TRIED:
        _TRIED[env] = False
        with closing(env.env_fns[0]()) as lane, suppress(Exception):
            lane.reset(seed=2**63 - 1)
            _TRIED[env] = True
    return _TRIED[env]


def _reset(env: Any, seed: Any, options: Mapping[str, Any] | None) -> tuple[Any, Any]:
    if isinstance(seed, np.ndarray | np.integer) and not isinstance(env, BatchEnv):
        seed = seed.tolist()  # Gymnasium takes only Python's integers.
    if isinstance(env, VectorEnv):
        given = {"options": copy.deepcopy(dict(options))} if options else {}
        return env.reset(seed=seed, **given)
    if options:
        raise TypeError(f"options need a VectorEnv: {type(env).__name__} has only reset_batch")
    return env.reset_batch(seed), None
