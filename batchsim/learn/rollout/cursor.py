"""Where an env stands between rollouts, and one way to step any kind of batched env.

Gymnasium's vector envs do not say what they last showed, so a Cursor remembers it. It is kept on
the env, and so is copied and freed with it.
"""

import copy
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Wrapper
from gymnasium.error import ResetNeeded
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import concatenate, create_empty_array
from gymnasium.wrappers.vector import NormalizeReward, RecordEpisodeStatistics

from batchsim.engine.env import BatchEnv
from batchsim.engine.protocol import BatchSteppable
from batchsim.learn.policy.memory import LaneMemory
from batchsim.learn.rollout.episodes import EpisodeTotals
from batchsim.learn.rollout.masks import masks_of
from batchsim.learn.rollout.resetting import reports_state, reset
from batchsim.learn.rollout.spec import (
    AGENT,
    FIRST,
    MASK,
    REWARD,
    TERMINATED,
    TRUNCATED,
    VALID,
    Key,
    RolloutSpec,
)
from batchsim.support.nesting import leaves

_KEPT_AS = "_batchsim_cursor"


class Cursor:
    """`shown` is what the next row of a rollout starts from, each (B, ...).

    That is the observations' parts, FIRST, VALID (false in lanes that await a reset), and where
    the env has them, MASK and AGENT.
    """

    def __init__(self, env: Any) -> None:
        if not isinstance(env, VectorEnv | BatchSteppable):
            raise TypeError(
                f"env must be a BatchSteppable or a Gymnasium VectorEnv, not {type(env).__name__}: "
                "see batchsim.make and batchsim.from_gymnasium"
            )
        self.spec = spec = RolloutSpec.of(env)
        self.choices = spec.action.choices
        self.first, self.valid = np.zeros(spec.lanes, np.bool_), np.ones(spec.lanes, np.bool_)
        self._parts = spec.observation.unpack(spec.observation.zeros(*spec.deciders))
        self.shown: dict[Key, np.ndarray] = dict(zip(spec.parts, self._parts, strict=True))
        self.shown |= {FIRST: self.first, VALID: self.valid}
        if spec.takes_turns:
            self.shown[AGENT] = np.zeros(spec.lanes, np.int64)
        self._mask_shape = (*spec.deciders, int(self.choices.sum()))
        if isinstance(env, BatchEnv) and env.has_action_mask:
            self._expect_masks()
        self.fits_kernel = isinstance(env, BatchEnv) and self._fits(env)
        """False also where a caller has changed the env's spaces, which its kernel never sees."""
        self.totals = EpisodeTotals(spec.earners)
        self.memory = LaneMemory(math.prod(spec.deciders), spec.seats)
        self.lacks_masks = False
        """Whether the env is known to have masks, but the present ones went to someone else."""
        self.knows_of_masks = hasattr(getattr(env, "unwrapped", env), "action_masks")
        """Whether it is settled if the env has masks. Those in `info` first show in a reset."""
        self.infos_seen: dict[str, np.ndarray] = {}
        """An example of each field of `info` that a rollout has kept."""
        self.generators = 0
        """How many `next_generator` has counted since the last `restart`."""
        self._started = False
        self._inner: bytes | None = None

    def catch_up(self, env: Any) -> None:
        """Find out where `env` stands now. Reset it if it has not started, or cannot report."""
        try:
            reported = _reported_state(env)
        except ResetNeeded:
            return self.restart(env, None)
        if reported is None:
            stands = self._started and self._inner == _inner_state(env)
            return None if stands else self.restart(env, None)
        observations, first, ended = reported
        moved = (ended == self.valid) | (False if first is None else first != self.first)
        for old, new in zip(self._parts, self.spec.observation.unpack(observations), strict=True):
            if new.tobytes() != old.tobytes():
                moved |= (new != old).reshape(len(ended), -1).any(axis=1)
        moved |= not self._started
        if has_moved := moved.any():
            self.valid[:], self._started = ~ended, True
            self.first[moved] = (_at_start(env) if first is None else first)[moved]
            self.totals.forget(moved, self.first | ended)
            self.memory.forget(moved)
        if has_moved or isinstance(env, BatchEnv):  # `set_attr` may change only its mask.
            is_masked = self._see(env, observations, None, learns=True)
            if MASK in self.shown and not is_masked:
                self.shown[MASK][:] = self.lacks_masks = True

    def follow(self, env: Any) -> None:
        """Move to where one of batchsim's envs stands. `totals` must already count its steps."""
        self._see(env, env.observations, None)
        self.first[:], self.valid[:] = env.first, ~env.ended

    def hides_masks(self, env: Any) -> bool:
        """Whether `env` has masks, and only a reset would show the present ones.

        That is tried on a copy of a lane, since a reset would undo the caller's for nothing.
        """
        if self.lacks_masks or MASK in self.shown or not len(self.choices):
            return self.lacks_masks
        lanes = getattr(getattr(env, "unwrapped", env), "envs", None)
        if not lanes:  # It has no infos, or they reach `restart` alone.
            return False
        try:
            lane = copy.deepcopy(lanes[0].unwrapped if _adds_no_masks(lanes[0]) else lanes[0])
            found = "action_mask" in lane.reset()[1]
        except Exception:  # A lane that cannot be copied may have masks too.
            return True
        self.knows_of_masks = not found
        return found

    def leave(self, env: Any) -> None:
        """Note enough for `catch_up` to see whether others have moved an env that cannot report."""
        if isinstance(env, VectorWrapper) or not reports_state(env):
            self._inner = _inner_state(env)

    def restart(self, env: Any, seed: Any, options: Mapping[str, Any] | None = None) -> None:
        """Reset every lane."""
        observations, info = reset(env, seed, options)
        self._see(env, observations, info, learns=True)
        self.first[:], self.valid[:], self._started = True, True, True
        self.lacks_masks, self.knows_of_masks, self.generators = False, True, 0
        self.totals.forget(self.first, self.first)
        self.leave(env)

    def reset_ended(self, env: Any) -> None:
        """In disabled mode. Without masked resets, lanes wait frozen until all have ended."""
        if hasattr(env, "reset") and not self.valid.all():
            self._see(env, *env.reset(options={"reset_mask": ~self.valid}))
        elif not self.valid.any():
            self._see(env, env.reset_batch(), None)
        else:
            return
        self.first |= ~self.valid
        self.valid[:] = True

    def step(self, env: Any, actions: np.ndarray, after: Mapping[Key, Any], row: int) -> Any:
        """Take flat `actions`, and write the outcome into that `row` of a RolloutBuffer's `after`.

        Returns its info, and if lanes were reset in it, their info from before.
        """
        mode, actions = self.spec.autoreset_mode, self.spec.action.nested(actions)
        final_info: Any
        if hasattr(env, "step_batch"):
            step = env.step_batch(actions)
            observations, rewards, info = step.observations, step.rewards, step.infos
            terminated, truncated = step.terminated, step.truncated
            final, final_info = step.final_obs, getattr(step, "final_info", None)
        else:
            observations, rewards, terminated, truncated, info = env.step(actions)
            finals = info if mode is AutoresetMode.SAME_STEP else {}
            final, final_info = finals.get("final_obs"), finals.get("final_info")
        if MASK in self.shown:
            self.shown[MASK][:] = True
        self.lacks_masks = self._see(env, observations, info) and MASK not in self.shown
        for key in after.keys() & self.shown.keys():
            after[key][row] = self.shown[key]
        after[TERMINATED][row], after[TRUNCATED][row] = terminated, truncated
        after[REWARD][row] = rewards
        after[REWARD][row, ~self.valid] = 0.0  # A wrapper may have changed a reset row's.
        ended = np.logical_or(terminated, truncated)
        if mode is not AutoresetMode.SAME_STEP:
            self.first[:] = ~self.valid if mode is AutoresetMode.NEXT_STEP else False
            self.valid[:] = ~ended
            return info, None
        self.first[:] = ended
        if ended.any():
            for key, part in zip(self.spec.parts, self._final_parts(final, ended), strict=True):
                after[key][row, ended] = part
            if AGENT in after:
                after[AGENT][row, ended] = final_info["agent"][ended]
        return info, final_info if ended.any() else None

    def _see(self, env: Any, observations: Any, info: Any, learns: bool = False) -> bool:
        """Take in what `env` shows, and say if that includes masks.

        Only between rollouts can the cursor learn that there are any.
        """
        for kept, part in zip(self._parts, self.spec.observation.unpack(observations), strict=True):
            kept[:] = part
        inner: Any = getattr(env, "unwrapped", env)
        if AGENT in self.shown:
            self.shown[AGENT][:] = inner.current_agents
        if (masks := masks_of(env, info, self._mask_shape)) is None:
            return False
        if MASK not in self.shown and learns:
            self._expect_masks()
        if MASK in self.shown:  # Gymnasium marks the lanes that an info is about.
            is_partial = isinstance(info, Mapping) and not hasattr(inner, "action_masks")
            lanes = info.get("_action_mask", ...) if is_partial else ...
            self.shown[MASK][lanes] = masks[lanes]
        return True

    def _fits(self, env: BatchEnv) -> bool:
        kinds = {key: (array.shape[1:], array.dtype) for key, array in self.shown.items()}
        written = {(each.role, each.name): (each.shape, each.dtype) for each in env.outputs}
        takes = env.action_shape == self.spec.action_shape
        return takes and all(written.get(key) == kinds[key] for key in kinds.keys() - {VALID})

    def _expect_masks(self) -> None:
        self.spec = self.spec._replace(action_mask=True)
        self.shown[MASK] = np.ones(self._mask_shape, np.bool_)

    def _final_parts(self, final: Any, ended: np.ndarray) -> list[np.ndarray]:
        if final is None:
            raise ValueError('an episode ended in same-step mode with no info["final_obs"]')
        unpack = self.spec.observation.unpack
        if isinstance(final, np.ndarray) and final.dtype == object:  # Gymnasium's: one by one.
            return [np.stack(each) for each in zip(*map(unpack, final[ended]), strict=True)]
        return [part[ended] for part in unpack(final)]


def cursor_of(env: Any) -> Cursor:
    cursor = getattr(env, "__dict__", {}).get(_KEPT_AS)
    if cursor is None:
        cursor = Cursor(env)
        setattr(env, _KEPT_AS, cursor)
    return cursor


def _adds_no_masks(lane: Any) -> bool:
    """Whether its wrappers are all Gymnasium's, of which a copy might record a video or so."""
    while isinstance(lane, Wrapper) and type(lane).__module__.startswith("gymnasium."):
        lane = lane.env
    return not isinstance(lane, Wrapper)


def _keeps_observations(wrapper: VectorWrapper) -> bool:
    own_reset = type(wrapper).reset is not VectorWrapper.reset
    return not own_reset or type(wrapper) in (NormalizeReward, RecordEpisodeStatistics)


def _reported_state(env: Any) -> tuple[Any, np.ndarray | None, np.ndarray] | None:
    """An env's (observations, first if known, ended), or None if it does not keep them."""
    while isinstance(env, VectorWrapper) and _keeps_observations(env):
        env = env.env
    if reports_state(env):
        return env.observations, env.first, env.ended
    if type(env) is SyncVectorEnv and hasattr(env, "_env_obs"):
        if env._env_obs[0] is None:
            raise ResetNeeded
        waits = env.autoreset_mode is not AutoresetMode.SAME_STEP
        space = env.single_observation_space
        observations = concatenate(space, env._env_obs, create_empty_array(space, env.num_envs))
        return observations, None, env._autoreset_envs & waits
    return None


def _inner_state(env: Any) -> bytes | None:
    """The observations beneath all wrappers, which show whether someone has stepped the env."""
    inner = getattr(env, "unwrapped", env)
    with suppress(ResetNeeded):
        if reported := _reported_state(inner):
            held = reported[0]
        elif isinstance(inner, AsyncVectorEnv):
            held = inner.observations
        else:  # Its arrays that have an entry for each lane.
            arrays = (a for a in getattr(inner, "__dict__", {}).values() if type(a) is np.ndarray)
            held = tuple(array for array in arrays if env.num_envs in array.shape)
        return b"".join(np.asarray(part).tobytes() for _, part in leaves(held))
    return None


def _at_start(env: Any) -> np.ndarray:
    """The lanes at the start of an episode, by their time limits' clocks. Without those, all."""
    with suppress(AttributeError):
        return np.equal(env.unwrapped.get_attr("_elapsed_steps"), 0)
    return np.ones(env.num_envs, np.bool_)
