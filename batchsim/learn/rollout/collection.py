"""Collecting rollouts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.engine.env import BatchEnv
from batchsim.engine.kernel.direct import Direct
from batchsim.engine.task import Task
from batchsim.learn.policy import Policy
from batchsim.learn.policy.player import Player
from batchsim.learn.policy.wrappers import watching
from batchsim.learn.rollout.cursor import Cursor, cursor_of
from batchsim.learn.rollout.episodes import EpisodeLog
from batchsim.learn.rollout.infos import InfoKeeper
from batchsim.learn.rollout.masks import require_legal
from batchsim.learn.rollout.random_play import RandomPlay, is_random, next_generator
from batchsim.learn.rollout.record import Rollout, RolloutBuffer, check_out
from batchsim.learn.rollout.recorder import Recorder
from batchsim.learn.rollout.spec import AGENT, FIRST, MASK, VALID, RolloutSpec
from batchsim.support import checks
from batchsim.support.actions import ActionForm
from batchsim.support.tensors import as_array, policy_caller, wants_masks

_MOST_SCRATCH = 2**24  # Bytes of what the lanes show.
# The policy that last suited each bare env. Checking takes as long as a short rollout.
_SUITED: WeakKeyDictionary[Cursor, Policy] = WeakKeyDictionary()


def collect(
    env: Any,
    policy: Any,
    steps: int,
    out: Rollout | None = None,
    *,
    infos: str | Iterable[str] = (),
) -> Rollout:
    """Take `steps` steps in every lane, from where `env` stands.

    Args:
        env: One of batchsim's, any other BatchSteppable, or a Gymnasium VectorEnv. In disabled
            mode, lanes are reset as their episodes end.
        policy: Maps observations to actions, or to (actions, {name: array}) for the rollout's
            `extras`. It is passed `first`, `action_mask` and `agent` if it has those parameters.
            Or "random", for random legal actions, which a seeded reset of `env` repeats.
        steps: The rollout's length T.
        out: An earlier rollout, whose arrays are to be written over.
        infos: Names of the fields of `info` to keep for each row, in the rollout's `infos`. For
            a field that a Python env may never give, map the names to their defaults.
    """
    steps = checks.integer("steps", steps)
    if is_random(policy):
        policy = RandomPlay(env, next_generator(env))
    collector = Collector(env, policy, infos)
    collector.catch_up()
    if isinstance(env, BatchEnv):  # Usual, and it has no wrappers to watch.
        return collector.take(steps, out)
    with wrappers_watched(env, policy):
        return collector.take(steps, out)


@contextmanager
def wrappers_watched(env: Any, *policies: Any) -> Iterator[None]:
    """Refuse built-in `policies` if, in this block, a wrapper turns out to change their inputs."""
    found = [each.policy if isinstance(each, Player) else each for each in policies]
    trained = [each for each in found if isinstance(each, Policy) and each.wrapping]
    with watching(env if trained else None) as is_needed:
        yield
    for each in trained if is_needed else ():
        each.check_env(env)


class Collector:
    """An env and a policy, checked once for many rollouts.

    One of batchsim's envs is stepped by a Recorder, and any other through its public calls, with
    equal results.
    """

    def __init__(self, env: Any, policy: Any, infos: str | Iterable[str] | InfoKeeper = ()) -> None:
        self.env, self.cursor = env, cursor_of(env)
        self._policy = player_for(env, policy)
        self.infos = infos if isinstance(infos, InfoKeeper) else InfoKeeper(env, infos)
        is_suited = self.cursor.fits_kernel and Direct.suits(env)
        self._is_direct = is_suited and not self.infos.needs_steps
        self.compiled = isinstance(self._policy, Player) and self._is_direct
        """Whether rollouts need no Python for each step."""
        self._call: Any = None if self.compiled else policy_caller(self._policy)
        self._scratch: RolloutBuffer | None = None
        spec = self.cursor.spec
        self._resets = spec.autoreset_mode is AutoresetMode.DISABLED
        self._action_shape = spec.action_shape

    def catch_up(self) -> None:
        """Find out where the env stands, after others may have moved it."""
        cursor = self.cursor
        cursor.catch_up(self.env)
        may_lack = cursor.lacks_masks or not cursor.knows_of_masks
        if may_lack and wants_masks(self._policy) and cursor.hides_masks(self.env):
            cursor.restart(self.env, None)

    def memory(self) -> np.ndarray | None:
        """What a recurrent built-in policy remembers of the lanes, (B, n) or (B, A, n): a view."""
        policy = self._policy.policy if isinstance(self._policy, Player) else None
        states = self.cursor.memory.of(policy)
        return None if states is None else states.reshape(*self.cursor.spec.earners, -1)

    def take(self, steps: int, out: Rollout | None) -> Rollout:
        """A rollout of so many `steps`, which is `out` if that is given."""
        if out is None:
            self.record(buffer := self.buffer_for(steps))
            return Rollout(**buffer.fields())
        check_out(out, self.cursor.spec, steps)
        self.fill(out)
        return out

    def buffer_for(self, steps: int) -> RolloutBuffer:
        """Room for `steps` steps. Envs of other libraries must have been reset through `cursor`."""
        return RolloutBuffer(self.cursor.spec, self.cursor.shown, steps)

    def allocate(self, steps: int) -> Rollout:
        return Rollout(**self.buffer_for(steps).fields())

    def fill(self, rollout: Rollout) -> None:
        """Write over `rollout` with new steps. Only one thread at a time may fill it."""
        buffer = rollout._buffer
        if not buffer.filling.acquire(blocking=False):
            raise RuntimeError("another call is filling this rollout: give each its own out")
        try:
            self.record(buffer)
        finally:
            buffer.filling.release()
            vars(rollout).update(buffer.fields())

    def play_on(self, steps: int, episodes: int) -> RolloutBuffer:
        """Take a few steps, and give a buffer that tells of the episodes that they end.

        A Python policy is not asked beyond so many more `steps` or `episodes`. A compiled step
        costs less than a return to Python, so there it pays to overshoot a little.
        """
        spec = self.cursor.spec
        if self._scratch is None or self._scratch.spec != spec:
            rows = _MOST_SCRATCH // sum(each.nbytes for each in self.cursor.shown.values())
            rows = min(250, 16_384 // spec.lanes, rows) if self._is_direct else 1
            self._scratch = self.buffer_for(max(rows, 1))
        self.record(self._scratch, steps, episodes)
        return self._scratch

    def record(
        self, buffer: RolloutBuffer, steps: int | None = None, episodes: int | None = None
    ) -> None:
        """Write over `buffer`, going on from where the cursor stands.

        A Python policy on one of batchsim's envs stops early after so many `steps` or `episodes`.
        If the policy fails or is interrupted, the steps so far still count towards their episodes.
        """
        if (memory := self.memory()) is None:
            buffer.memory = None
            return self._record(buffer, steps, episodes)
        player, buffer.memory = self._policy, memory.copy()
        own, player.states = player.states, self.cursor.memory.states
        try:
            self._record(buffer, steps, episodes)
        finally:
            player.states = own

    def _record(self, buffer: RolloutBuffer, steps: int | None, episodes: int | None) -> None:
        if self._resets:
            self.cursor.reset_ended(self.env)
        self.infos.make_room(buffer)
        if not self._is_direct:
            return self._record_by_steps(buffer)
        shown, recorder = self.cursor.shown, Recorder.of(self.env, buffer, self.cursor.totals)
        for key, now in shown.items():
            buffer.before[key][0] = now
        recorder.begin(buffer)
        try:
            if self.compiled:
                recorder.play(buffer, self._policy)
                return self._check_masks(buffer, slice(None))
            pack, ended = buffer.spec.observation.pack, 0
            parts: Sequence[np.ndarray] = [shown[key].copy() for key in buffer.spec.parts]
            for row in range(min(buffer.steps, steps or buffer.steps)):
                parts = recorder.step(buffer, row, self._ask(buffer, row, pack(parts)))
                if episodes and (ended := ended + recorder.ends_in(row)) >= episodes:
                    break
        finally:
            done = recorder.done
            for key, now in shown.items():
                now[:] = buffer.before[key][done]
            recorder.log.report(buffer)

    def join(self, shards: Sequence[Rollout], buffer: RolloutBuffer) -> Rollout:
        """One rollout from those of the env's shards. The env must stand where they end."""
        for name, whole in buffer.arrays().items():
            pieces = [getattr(shard, name) for shard in shards]
            if name == "actions":  # The policy decides their dtype, as it does the extras.
                axes = [(*each.valid.shape, *buffer.spec.deciders[1:]) for each in shards]
                flat = list(map(buffer.spec.action.flat, pieces, axes))
                buffer.actions = _concatenate(flat, None)
            elif name in ("extras", "infos"):
                whole.update(_concatenate(pieces, dict.fromkeys(pieces[0])))
            else:
                _concatenate(pieces, whole)
        EpisodeLog.of(buffer, self.cursor.totals).count(buffer, buffer.steps)
        self.cursor.follow(self.env)
        return Rollout(**buffer.fields())

    def _record_by_steps(self, buffer: RolloutBuffer) -> None:
        env, cursor, spec, done = self.env, self.cursor, buffer.spec, 0
        task = getattr(getattr(env, "unwrapped", None), "task", None)
        allows_nan = getattr(task, "allows_nan_actions", False)
        try:
            for row in range(buffer.steps):
                for key, rows in buffer.before.items():
                    rows[row] = cursor.shown[key]
                observations = spec.observation.map(np.copy, spec.observations(cursor.shown))
                actions = self._ask(buffer, row, observations)
                buffer.record_actions(row, actions)
                if actions.dtype.kind == "f" and not allows_nan and np.isnan(actions).any():
                    lane = np.argwhere(np.isnan(actions))[0, 0]
                    raise ValueError(f"lane {lane}: the policy gave the action NaN")
                info, final_info = cursor.step(env, actions, buffer.after, row)
                done += 1
                if cursor.lacks_masks and wants_masks(self._policy):
                    raise ValueError(
                        "this env's steps give action masks and its reset does not, so the policy "
                        'would act without them: have reset give info["action_mask"] too'
                    )
                self.infos.record(buffer, row, info, final_info, cursor.first)
                if self._resets:
                    cursor.reset_ended(env)
        finally:
            EpisodeLog.of(buffer, cursor.totals).count(buffer, done)
            cursor.leave(env)
        self.infos.fill_in(buffer)

    def _check_masks(self, buffer: RolloutBuffer, rows: slice) -> None:
        if MASK in buffer.rows:
            require_legal(buffer.rows[MASK][rows], buffer.rows[VALID][rows], self.cursor.choices)

    def _ask(self, buffer: RolloutBuffer, row: int, observations: Any) -> np.ndarray:
        """The policy's actions. It may keep or change `observations`. Its extras are recorded."""
        rows = buffer.rows
        if (masks := rows.get(MASK)) is not None:
            self._check_masks(buffer, slice(row, row + 1))
        answer = self._call(observations, rows[FIRST], row, masks, rows.get(AGENT))
        is_plain = type(answer) is np.ndarray and answer.dtype.kind in "biuf" and not buffer.extras
        if is_plain and answer.shape == self._action_shape:  # Usual, and calls cost too much here.
            return answer
        actions, extras = read_answer(answer, buffer.spec, self.env)
        if buffer is not self._scratch:
            buffer.record_extras(row, extras)
        return actions


def player_for(env: Any, policy: Any) -> Any:
    """`policy`, or if it is the built-in one, a Player that is known to suit `env`."""
    player = Player(policy) if isinstance(policy, Policy) else policy
    if isinstance(player, Player) and _SUITED.get(cursor_of(env)) is not player.policy:
        player.policy.check_env(env)
        if isinstance(env, BatchEnv):  # A wrapper may change between two calls.
            _SUITED[cursor_of(env)] = player.policy
    return player


def ask_now(policy: Any, env: BatchEnv) -> Any:
    """What `policy` answers where `env` stands, when it is called as in a rollout."""
    masks = env.action_masks()[None] if env.has_action_mask else None
    agents = None if (movers := env.current_agents) is None else movers[None]
    return policy_caller(policy)(env.observations, env.first[None], 0, masks, agents)


def split_answer(answer: Any, form: ActionForm) -> tuple[Any, Mapping[str, Any]]:
    """The actions and the extras in what a policy returned."""
    is_pair = isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)
    return answer if is_pair and not form.nesting.fits(answer) else (answer, {})


def read_answer(
    answer: Any, spec: RolloutSpec, env: Any = None
) -> tuple[np.ndarray, Mapping[str, Any]]:
    """The flat actions, and the extras, in what a policy returned."""
    (answer, extras), shape = split_answer(answer, spec.action), spec.action_shape
    checks.unmasked("the policy's actions", answer)
    if isinstance(task := getattr(getattr(env, "unwrapped", env), "task", None), Task):
        answer = task.actions_by_label(answer)
    wanted = "the policy must return an array of numbers, or (that array, {name: array})"
    if isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None:
        raise TypeError(f"{wanted}, not (actions, None): return model.predict(observations)[0]")
    is_pair = isinstance(answer, tuple) and len(answer) == 2 and not spec.action.is_nested
    if is_pair and np.ndim(as_array(answer[1])) >= max(2, len(shape)):
        raise TypeError(f"{wanted}, not (actions, state): give the policy itself, not its predict")
    answer = spec.action.flat(answer, spec.deciders, "the policy's actions")
    try:
        actions = as_array(answer)
    except ValueError as error:
        raise ValueError(f"{wanted}: {error}") from None
    if actions.dtype.kind not in "biuf":
        raise TypeError(f"{wanted}, not {type(answer).__name__} of {actions.dtype}")
    if actions.shape != shape:
        raise ValueError(
            f"the policy must return actions of shape {shape}, one for each lane, "
            f"not {actions.shape}"
        )
    return actions, extras


def _concatenate(shards: Sequence[Any], out: Any) -> Any:
    """Arrays, or dicts and tuples of them, side by side along their lanes."""
    if isinstance(out, dict):
        return {key: _concatenate([each[key] for each in shards], out[key]) for key in out}
    if isinstance(out, tuple):
        return tuple(map(_concatenate, zip(*shards, strict=True), out))
    return None if shards[0] is None else np.concatenate(shards, axis=1, out=out)
