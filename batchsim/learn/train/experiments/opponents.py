"""An `eval_opponent` that is a policy, and how a checkpoint holds it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batchsim.learn.policy.policy import Policy, pack, unpack
from batchsim.learn.rollout import Match
from batchsim.learn.train.experiments.starting import digest_of


def _unsaved(observations: Any) -> Any:
    """Stands for a callable that no file holds."""
    raise NotImplementedError


def check_opponent(env: Any, opponent: Any) -> None:
    if opponent is _unsaved:
        raise ValueError(
            "the run to resume was evaluated against a function, which no checkpoint holds: give "
            'it again as eval_opponent, or give another, such as "random"'
        )
    if not isinstance(opponent, str):
        try:
            Match(env, "random", opponent, 0)
        except ValueError as error:
            raise ValueError(f"eval_opponent does not suit this env: {error}") from None


def is_same_opponent(one: Any, other: Any) -> bool:
    """Of two callables, that is known only if they are the same object."""
    if isinstance(one, Policy) and isinstance(other, Policy):
        return digest_of(one) == digest_of(other)
    return one == other if isinstance(one, str) else one is other


def pack_opponent(opponent: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """A JSON value, and arrays."""
    if isinstance(opponent, Policy):
        return pack(opponent)
    return opponent if isinstance(opponent, str) else None, {}


def unpack_opponent(meta: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(meta, dict):
        return unpack(meta, arrays)
    return _unsaved if meta is None else meta
