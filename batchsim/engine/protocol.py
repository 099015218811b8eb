"""The interface that all batched envs share, whether batchsim or Python steps them."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Tuple
from gymnasium.vector import AutoresetMode

from batchsim.support.checks import choice

MODES = {
    "next_step": AutoresetMode.NEXT_STEP,
    "same_step": AutoresetMode.SAME_STEP,
    "disabled": AutoresetMode.DISABLED,
}


class BatchStep(NamedTuple):
    """One step of B lanes."""

    observations: Any
    """(B, …), or dicts and tuples of those."""
    rewards: np.ndarray
    """float64 (B,), or with several agents (B, A)."""
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray
    """The lanes whose observation starts an episode."""
    infos: dict[str, Any]
    """The info of the step that was executed, also in a lane that was then reset."""
    final_obs: Any = None
    """In same-step mode, the last observation of each episode that ended. Else None."""
    final_info: dict[str, Any] | None = None
    """In same-step mode, the last info of each episode that ended. Else None."""


@runtime_checkable
class BatchSteppable(Protocol):
    """Lanes that reset and step together."""

    num_envs: int
    single_observation_space: gymnasium.Space
    single_action_space: gymnasium.Space
    autoreset_mode: AutoresetMode

    def reset_batch(self, seed: Any = None) -> Any: ...

    def step_batch(self, actions: Any) -> BatchStep: ...


class ResetNeeded(gymnasium.error.ResetNeeded, RuntimeError):
    """The lanes hold no episode to go on with."""


def wrapper_attr(env: Any, name: str, reuses_arrays: bool = False) -> Any:
    """A batch's `get_wrapper_attr`, which refuses what TorchRL would misread.

    Its GymWrapper asks every env for "reward_space" in this way, and gives no other sign of itself.
    """
    if name != "reward_space":
        return getattr(env, name)
    if getattr(env, "agents", None):
        raise TypeError(
            "TorchRL's GymWrapper takes one agent: give its PettingZooWrapper "
            "batchsim.to_pettingzoo(task)"
        )
    if _has_tuple(env.single_observation_space) or _has_tuple(env.single_action_space):
        raise TypeError(
            "TorchRL's GymWrapper takes the items of a batched Tuple for lanes: "
            "use a Dict, or flatten the space with a wrapper"
        )
    if reuses_arrays:
        raise ValueError("TorchRL keeps the arrays that a step returns: leave out copy=False")
    if env.autoreset_mode is AutoresetMode.SAME_STEP and isinstance(env.observation_space, Dict):
        raise ValueError(
            "TorchRL reads a Dict's final observations as zeros in same-step mode: "
            'make the env with autoreset_mode="disabled"'
        )
    return getattr(env, name)


def _has_tuple(space: gymnasium.Space) -> bool:
    if isinstance(space, Dict):
        return any(map(_has_tuple, space.values()))
    return isinstance(space, Tuple)


def refuse_false_episodes(env: Any, last_info: dict[str, Any]) -> None:
    """Raise if RecordEpisodeStatistics wraps `env`, and a lane that has ended is stepped again.

    That wrapper would count each such step as another episode. It is recognised by the dict of r, l
    and t that it wrote, under any key, into the info of the step before.
    """
    written = (set(each) for each in last_info.values() if isinstance(each, dict))
    if {"r", "l", "t"} in written and env.ended.any():
        raise ResetNeeded(
            f"lane {env.ended.argmax()} has ended, and RecordEpisodeStatistics would record a "
            'false episode at each step that it waits: call reset(options={"reset_mask": '
            "terminated | truncated}) first, or use batchsim.evaluate"
        )


def autoreset_mode_of(value: object) -> AutoresetMode:
    """Gymnasium's enum member for a mode's name, the member itself, or the member's value."""
    for mode in AutoresetMode:
        if value is mode or (isinstance(value, str) and value == mode.value):
            return mode
    return MODES[choice("autoreset_mode", value, MODES)]


def mode_of(env: Any) -> AutoresetMode:
    """The autoreset mode of any batched env, wrapped or not."""
    # The attribute first: Gymnasium's envs of one class share their metadata, whatever their mode.
    mode = getattr(getattr(env, "unwrapped", env), "autoreset_mode", None)
    return autoreset_mode_of(mode or env.metadata.get("autoreset_mode", "next_step"))
