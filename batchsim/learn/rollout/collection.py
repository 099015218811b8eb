"""Collecting rollouts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.engine.run.direct import Direct
from batchsim.learn.nn.policy import Player, Policy
from batchsim.learn.rollout.cursor import cursor_of
from batchsim.learn.rollout.record import (
    Rollout,
    empty_rollout,
    reclaim,
    record_actions,
    record_extras,
)
from batchsim.learn.rollout.recorder import Recorder
from batchsim.support import checks
from batchsim.support.tensors import as_array, policy_caller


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
        self._action_shape = (env.num_envs, *env.single_action_space.shape)
        self._done = 0

    def allocate(self, steps: int) -> Rollout:
        return empty_rollout(self.env, steps, self.shifted)

    def fill(self, rollout: Rollout) -> None:
        """Write over `rollout`, going on from where the cursor stands.

        If the policy fails, the steps taken so far still count towards their episodes.
        """
        cursor, self._done = self.cursor, 0
        if self._resets:
            cursor.reset_ended(self.env)
        if self._direct is None:
            return self._fill_by_steps(rollout)
        frames, starts = rollout._memory.frames, rollout._memory.starts
        frames[0], starts[0] = cursor.observations, cursor.first
        try:
            self._fill_recorded(self._direct, rollout)
        finally:
            done = self._done
            cursor.observations[:], cursor.first[:] = frames[done], starts[done]
            if self.shifted and done:
                cursor.ended[:] = rollout.terminated[done - 1] | rollout.truncated[done - 1]

    def _fill_recorded(self, direct: Direct, rollout: Rollout) -> None:
        recorder = Recorder.of(direct, rollout, self.cursor.tally)
        observations = self.cursor.observations.copy()
        try:
            for row in range(len(rollout.rewards)):
                observations = recorder.step(rollout, row, self._ask(rollout, row, observations))
                self._done += 1
        finally:
            recorder.finish(rollout)

    def _fill_by_steps(self, rollout: Rollout) -> None:
        cursor, task = self.cursor, getattr(getattr(self.env, "unwrapped", None), "task", None)
        allows_nan = getattr(task, "allows_nan_actions", False)
        try:
            for row in range(len(rollout.rewards)):
                rollout.observations[row], rollout.first[row] = cursor.observations, cursor.first
                rollout.valid[row] = ~cursor.ended
                actions = self._ask(rollout, row, cursor.observations.copy())
                record_actions(rollout, row, actions)
                if actions.dtype.kind == "f" and not allows_nan and np.isnan(actions).any():
                    lane = np.argwhere(np.isnan(actions))[0, 0]
                    raise ValueError(f"lane {lane}: the policy gave the action NaN")
                outcome = cursor.step(self.env, actions, rollout.next_observations[row])
                rollout.rewards[row], rollout.terminated[row], rollout.truncated[row] = outcome
                self._done += 1
                if self._resets:
                    cursor.reset_ended(self.env)
        finally:
            cursor.tally.count(rollout, self._done)
            cursor.leave(self.env)

    def _ask(self, rollout: Rollout, row: int, observations: np.ndarray) -> np.ndarray:
        """The policy's actions. It may keep or change `observations`. Its extras are recorded."""
        answer = self._call(observations, rollout.first, row)
        if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping):
            answer, extras = answer
            record_extras(rollout, row, extras)
        elif rollout.extras:
            record_extras(rollout, row, {})
        is_numeric = type(answer) is np.ndarray and answer.dtype.kind in "biuf"
        actions = answer if is_numeric else _as_actions(answer)
        if actions.shape != self._action_shape:
            raise ValueError(
                f"the policy must return actions of shape {self._action_shape}, one for each "
                f"lane, not {actions.shape}"
            )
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
