"""Collecting rollouts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.engine.direct import Direct
from batchsim.learn.compiled import CompiledRollout
from batchsim.learn.cursor import cursor_of
from batchsim.learn.policy import Player, Policy
from batchsim.learn.rollout import Rollout, empty_rollout, reclaim
from batchsim.learn.tensors import as_array, policy_caller
from batchsim.support import checks


def collect(env: Any, policy: Any, steps: int, out: Rollout | None = None) -> Rollout:
    """Take `steps` steps in every lane, from where `env` stands.

    `policy(observations)` returns actions, or (actions, {name: array}) for the rollout's `extras`.
    `out` is an earlier rollout whose arrays are to be written over. In disabled mode, lanes are
    reset as their episodes end.
    """
    steps = checks.integer("steps", steps)
    collector = Collector(env, policy)
    if out is None:
        out = collector.allocate(steps)
    else:
        reclaim(out, env, steps, collector.shifted)
    collector.cursor.catch_up(env)
    collector.fill(out)
    return out


class Collector:
    """An env and a policy, checked once for many rollouts.

    There are three ways to fill one, with equal results: wholly compiled; a Python policy with
    the env's kernel writing straight into the rows; and through any env's public calls.
    """

    def __init__(self, env: Any, policy: Any) -> None:
        self.env, self.cursor = env, cursor_of(env)
        self.shifted = self.cursor.mode is AutoresetMode.NEXT_STEP
        self._resets = self.cursor.mode is AutoresetMode.DISABLED
        self._policy = Player(policy) if isinstance(policy, Policy) else policy
        if built_in := isinstance(self._policy, Player):
            self._policy.policy.check_env(env)
        self._call = policy_caller(self._policy)
        self._direct = Direct(env) if Direct.suits(env) else None
        self.compiled = built_in and self._direct is not None
        self._compiled: CompiledRollout | None = None
        self._action_shape = (env.num_envs, *env.single_action_space.shape)
        self._done = 0

    def allocate(self, steps: int) -> Rollout:
        return empty_rollout(self.env, steps, self.shifted)

    def fill(self, rollout: Rollout) -> None:
        """Write over `rollout`, going on from where the cursor stands."""
        self._done = 0
        if self._resets:
            self.cursor.reset_ended(self.env)
        try:
            if self._direct is not None and (self.compiled or not self._resets):
                self._fill_directly(self._direct, rollout)
            else:
                self._fill_by_steps(rollout)
        finally:  # The env has moved even if the policy then failed.
            self.cursor.tally.count(rollout, self._done)
            self.cursor.leave(self.env)

    def _fill_by_steps(self, rollout: Rollout) -> None:
        cursor, task = self.cursor, getattr(getattr(self.env, "unwrapped", None), "task", None)
        allows_nan = getattr(task, "allows_nan_actions", False)
        for row in range(len(rollout.rewards)):
            rollout.observations[row], rollout.first[row] = cursor.observations, cursor.first
            rollout.valid[row] = ~cursor.ended
            actions = self._ask(rollout, row)
            if actions.dtype.kind == "f" and not allows_nan and np.isnan(actions).any():
                lane = np.argwhere(np.isnan(actions))[0, 0]
                raise ValueError(f"lane {lane}: the policy gave the action NaN")
            outcome = cursor.step(self.env, actions, rollout.next_observations[row])
            rollout.rewards[row], rollout.terminated[row], rollout.truncated[row] = outcome
            self._done += 1
            if self._resets:
                cursor.reset_ended(self.env)

    def _fill_directly(self, direct: Direct, rollout: Rollout) -> None:
        cursor, frames, starts = self.cursor, rollout._memory.frames, rollout._memory.starts
        frames[0], starts[0] = cursor.observations, cursor.first
        try:
            if self.compiled:
                self._fill_compiled(direct, rollout)
            else:
                for row, outputs in enumerate(direct.outputs(rollout._memory.rows)):
                    direct.step(self._ask(rollout, row), outputs)
                    self._done += 1
        finally:
            done = self._done
            cursor.observations[:], cursor.first[:] = frames[done], starts[done]
            if not self.shifted:
                rollout.valid[:] = True
            elif done:  # The step that starts an episode is no transition.
                np.logical_not(starts[1:], out=rollout.valid)
                cursor.ended[:] = rollout.terminated[done - 1] | rollout.truncated[done - 1]

    def _fill_compiled(self, direct: Direct, rollout: Rollout) -> None:
        if self._compiled is None or self._compiled.rollout is not rollout:
            self._compiled = CompiledRollout(direct, self._policy, rollout, self._resets)
        try:
            self._compiled.fill()
        finally:
            self._done = self._compiled.done

    def _ask(self, rollout: Rollout, row: int) -> np.ndarray:
        """Call the policy on a copy of a row, which is its to keep, and record the answer."""
        answer = self._call(rollout.observations[row].copy(), rollout.first, row)
        if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping):
            answer, extras = answer
            _record_extras(rollout, row, extras)
        elif rollout.extras:
            _record_extras(rollout, row, {})
        actions = answer if type(answer) is np.ndarray else _as_actions(answer)
        if actions.shape != self._action_shape:
            raise ValueError(
                f"the policy must return actions of shape {self._action_shape}, one for each "
                f"lane, not {actions.shape}"
            )
        if actions.dtype != rollout.actions.dtype:
            rollout.actions = _widened(rollout.actions, _as_actions(actions), row)
        rollout.actions[row] = actions
        return actions


def _as_actions(answer: Any) -> np.ndarray:
    wanted = "the policy must return an array of numbers, or (that array, {name: array})"
    try:
        actions = as_array(answer)
    except ValueError as error:
        raise ValueError(f"{wanted}: {error}") from None
    if actions.dtype.kind not in "biuf":
        raise TypeError(f"{wanted}, not {type(answer).__name__} of {actions.dtype}")
    return actions


def _record_extras(rollout: Rollout, row: int, extras: Mapping[str, Any]) -> None:
    steps, lanes = rollout.rewards.shape
    if extras.keys() != rollout.extras.keys():
        if row:
            raise ValueError(
                f"the policy gave the extras {list(extras)} at step {row}, "
                f"and {list(rollout.extras)} before"
            )
        rollout.extras = {name: np.empty(0) for name in extras}
    for name, given in extras.items():
        values, kept = as_array(given), rollout.extras[name]
        if row == 0 and (kept.shape, kept.dtype) != ((steps, *values.shape), values.dtype):
            kept = np.empty((steps, lanes, *values.shape[1:]), values.dtype)
        if values.shape != kept.shape[1:]:
            raise ValueError(
                f"the policy's extra {name!r} must have shape {kept.shape[1:]}, not {values.shape}"
            )
        rollout.extras[name] = kept = _widened(kept, values, row)
        kept[row] = values


def _widened(kept: np.ndarray, values: np.ndarray, row: int) -> np.ndarray:
    """`kept`, or if it would round `values`, a copy of its rows so far that does not."""
    if kept.dtype == values.dtype or np.can_cast(values.dtype, kept.dtype):
        return kept
    wider = np.empty(kept.shape, np.result_type(kept, values))
    wider[:row] = kept[:row]
    return wider
