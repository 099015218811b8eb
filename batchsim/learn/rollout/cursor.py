"""Where an env stands between rollouts, and one way to step any kind of batched env.

Gymnasium's vector envs do not say what they last showed, so a Cursor remembers it. It is kept on
the env, and so is copied and freed with it.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.wrappers.vector import NormalizeReward, RecordEpisodeStatistics

from batchsim.engine.env import BatchEnv
from batchsim.engine.protocol import BatchSteppable, mode_of
from batchsim.learn.rollout.episodes import Tally

_KEPT_AS = "_batchsim_cursor"


class Cursor:
    """The lanes' `observations`; which are `first`; which have `ended` and await a reset."""

    def __init__(self, env: Any) -> None:
        if not isinstance(env, VectorEnv | BatchSteppable):
            raise TypeError(
                f"env must be a BatchSteppable or a Gymnasium VectorEnv, not {type(env).__name__}: "
                "see batchsim.make and batchsim.from_gymnasium"
            )
        seen: Any = env.single_observation_space
        lanes = env.num_envs
        for name, space in (("observations", seen), ("actions", env.single_action_space)):
            if space.shape is None or space.dtype is None:
                raise TypeError(f"{name} must be arrays, not {space}: flatten them with a wrapper")
        self.mode = mode_of(env)
        self.observations = np.zeros((lanes, *seen.shape), seen.dtype)
        self.first, self.ended = np.zeros((2, lanes), np.bool_)
        self.tally = Tally(lanes)
        self._started = False
        self._inner: bytes | None = None

    def catch_up(self, env: Any) -> None:
        """Find out where `env` stands now. Reset it if it has not started, or will not tell."""
        try:
            shown = _shown_by(env)
        except ResetNeeded:
            return self.restart(env, None)
        if shown is None:
            stands = self._started and self._inner == _inner_state(env)
            return None if stands else self.restart(env, None)
        observations, first, ended = shown
        if self._started and observations.tobytes() == self.observations.tobytes():
            moved = (ended != self.ended) | (False if first is None else first != self.first)
        else:
            moved = (observations != self.observations).reshape(len(ended), -1).any(axis=1)
            moved |= not self._started
        if moved.any():
            self.observations[:], self.ended[:], self._started = observations, ended, True
            self.first[moved] = (_at_start(env) if first is None else first)[moved]
            self.tally.forget(moved, self.first | ended)

    def leave(self, env: Any) -> None:
        """Note enough for `catch_up` to see whether others have moved an env that will not tell."""
        if isinstance(env, VectorWrapper):
            self._inner = _inner_state(env)

    def restart(self, env: Any, seed: Any) -> None:
        """Reset every lane."""
        batched = hasattr(env, "reset_batch")
        if isinstance(seed, np.ndarray | np.integer) and not isinstance(env, BatchEnv):
            seed = seed.tolist()  # Gymnasium takes only Python's integers.
        self.observations[:] = env.reset_batch(seed) if batched else env.reset(seed=seed)[0]
        self.first[:], self.ended[:], self._started = True, False, True
        self.tally.forget(self.first, self.first)
        self.leave(env)

    def reset_ended(self, env: Any) -> None:
        """In disabled mode. Without masked resets, lanes wait frozen until all have ended."""
        if hasattr(env, "reset") and self.ended.any():
            self.observations[:] = env.reset(options={"reset_mask": self.ended.copy()})[0]
        elif self.ended.all():
            self.observations[:] = env.reset_batch()
        else:
            return
        self.first |= self.ended
        self.ended[:] = False

    def step(self, env: Any, actions: np.ndarray, successors: np.ndarray) -> tuple[Any, Any, Any]:
        """Fills in each lane's true successor. Returns the rewards, terminated and truncated."""
        if hasattr(env, "step_batch"):
            step = env.step_batch(actions)
            observations, rewards, final = step.observations, step.rewards, step.final_obs
            terminated, truncated = step.terminated, step.truncated
        else:
            observations, rewards, terminated, truncated, info = env.step(actions)
            final = info.get("final_obs") if self.mode is AutoresetMode.SAME_STEP else None
        successors[:] = self.observations[:] = observations
        rewards = np.where(self.ended, 0.0, rewards)  # A wrapper may have changed a reset row's.
        ended = np.logical_or(terminated, truncated)
        if self.mode is AutoresetMode.SAME_STEP:
            self.first[:] = ended
            if ended.any():
                if final is None:
                    raise ValueError('an episode ended in same-step mode with no info["final_obs"]')
                successors[ended] = np.stack(final[ended])
        else:
            self.first[:] = self.ended if self.mode is AutoresetMode.NEXT_STEP else False
            self.ended[:] = ended
        return rewards, terminated, truncated


def cursor_of(env: Any) -> Cursor:
    cursor = getattr(env, "__dict__", {}).get(_KEPT_AS)
    if cursor is None:
        cursor = Cursor(env)
        setattr(env, _KEPT_AS, cursor)
    return cursor


def seeds_for(env: Any, seeds: np.ndarray) -> Any:
    """These `seeds`, one for each lane; or a single small one, for an env that may take no more."""
    inner = getattr(env, "unwrapped", env)
    takes_many = isinstance(inner, SyncVectorEnv | AsyncVectorEnv) or _tells(inner)
    return seeds if takes_many else int(seeds[0]) % 2**31


def _tells(env: Any) -> bool:
    return all(hasattr(type(env), name) for name in ("observations", "first", "ended"))


def _keeps_observations(wrapper: VectorWrapper) -> bool:
    own_reset = type(wrapper).reset is not VectorWrapper.reset
    return not own_reset or type(wrapper) in (NormalizeReward, RecordEpisodeStatistics)


def _shown_by(env: Any) -> tuple[np.ndarray, np.ndarray | None, np.ndarray] | None:
    """(observations, first if known, ended), from the envs that can tell."""
    while isinstance(env, VectorWrapper) and _keeps_observations(env):
        env = env.env
    if _tells(env):
        return env.observations, env.first, env.ended
    if type(env) is SyncVectorEnv and hasattr(env, "_env_obs"):
        if env._env_obs[0] is None:
            raise ResetNeeded
        waits = env.autoreset_mode is not AutoresetMode.SAME_STEP
        return np.asarray(env._observations), None, env._autoreset_envs & waits
    return None


def _inner_state(env: Any) -> bytes | None:
    with suppress(ResetNeeded):
        if shown := _shown_by(getattr(env, "unwrapped", None)):
            return shown[0].tobytes()
    return None


def _at_start(env: Any) -> np.ndarray:
    """The lanes at the start of an episode, by their time limits' clocks. Without those, all."""
    with suppress(AttributeError):
        return np.equal(env.unwrapped.get_attr("_elapsed_steps"), 0)
    return np.ones(env.num_envs, np.bool_)
