"""Action masks: finding them in an env's answers, and checking them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batchsim.engine.env import BatchEnv


def masks_of(env: Any, info: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The masks that `env` has just shown in `info`, or else its `action_masks()`. None if neither.

    Other libraries' envs may mean something else by the name, so only flags of this `shape` count.
    """
    inner = getattr(env, "unwrapped", env)
    if not shape[-1] or (isinstance(inner, BatchEnv) and not inner.has_action_mask):
        return None
    masks = info.get("action_mask") if isinstance(info, Mapping) else None
    # Another env's info may be that of the step before a reset.
    if hasattr(inner, "action_masks") and (masks is None or not isinstance(inner, BatchEnv)):
        masks = inner.action_masks()
    return np.asarray(masks) != 0 if getattr(masks, "shape", None) == shape else None


def require_legal(masks: np.ndarray, valid: np.ndarray, choices: np.ndarray) -> None:
    """Refuse masks (T, B, ...) that leave nothing to do in a `valid` row (T, B).

    In other rows the action is ignored. There an empty mask is filled, so that it causes no NaN.
    """
    start = 0
    for stop in np.cumsum(choices).tolist():
        part, start = masks[..., start:stop], stop
        if (is_open := part.any(axis=-1)).all():
            continue
        if (is_stuck := ~is_open & (valid if is_open.ndim == 2 else valid[..., None])).any():
            _, lane, *agent = np.argwhere(is_stuck)[0]
            whose = f" for agent {agent[0]}" if agent else ""
            raise ValueError(
                f"lane {lane}: the action mask allows no action{whose}, though the episode goes "
                "on. End the episode there, or allow an action that does nothing"
            )
        part[~is_open] = True
