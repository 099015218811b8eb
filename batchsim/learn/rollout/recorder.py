"""Filling a rollout from one of batchsim's envs, through the machine code in steps.py."""

import math
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.compiler.staging import run_together
from batchsim.engine.env import BatchEnv
from batchsim.engine.kernel.calling import FAULT, GRANULE
from batchsim.engine.kernel.direct import Direct
from batchsim.engine.storage.layout import ALWAYS
from batchsim.engine.storage.outputs import ROWS
from batchsim.learn.policy.player import BoundPlayer, Player, Shown
from batchsim.learn.rollout import steps
from batchsim.learn.rollout.episodes import EpisodeLog, EpisodeTotals
from batchsim.learn.rollout.record import RolloutBuffer, reused
from batchsim.learn.rollout.spec import AGENT, FIRST, MASK, VALID, Key
from batchsim.learn.rollout.steps import DONE, ROW, Recording, places

_WORK_FOR_A_THREAD = 4_000_000  # Multiplications: more than it costs to wake one.
_WORK_OF_A_STEP = 200  # The least that stepping a lane costs, in the same terms.
_SLICE = 0.05  # Seconds of compiled play, after which Python can see a signal such as Ctrl-C.


class Recorder:
    """Fills one rollout's buffer from one env, as often as wanted.

    The buffer refers to its recorder. The recorder refers only to the buffer's arrays, since a
    cycle would keep them alive until the next garbage collection.
    """

    def __init__(self, env: BatchEnv, buffer: RolloutBuffer, totals: EpisodeTotals) -> None:
        direct = Direct(env)
        self._direct, self.log = direct, EpisodeLog.of(buffer, totals)
        self._made_for = (env.outputs, env, totals, *buffer.infos.values())
        spec, written = buffer.spec, {key: rows[1:] for key, rows in buffer.before.items()}
        self._outputs = _outputs(direct, buffer, written)
        finals = [key for key in buffer.after if key in written]
        self._progress = np.zeros(2, np.int64)
        resets = spec.autoreset_mode is AutoresetMode.DISABLED
        self._recording = Recording(
            kernel=0,
            table=direct.table,
            log=self.log,
            waits=spec.autoreset_mode is AutoresetMode.NEXT_STEP,
            resets=resets,
            first=written[FIRST].view(np.uint8),
            valid=written[VALID].view(np.uint8),
            step_outputs=places(self._outputs[0]),
            reset_outputs=places(self._outputs[1]) if resets else None,
            shown=places([written[key] for key in finals]),
            finals=places([buffer.after[key] for key in finals]) if resets else None,
            parts=len(spec.parts),
            actions=None,
            progress=self._progress,
        )
        self._address, self._entry = self._recording.address, 0
        self._shapes = [written[key].shape[1:] for key in spec.parts]
        self._dtypes = [written[key].dtype for key in spec.parts]
        self._actions_set: tuple[Any, Any] = (None, None)  # The arguments of `_set_actions`.
        self._ready: np.dtype | None = None  # Actions of this dtype need nothing from Python.
        self._bound: tuple[Any, ...] = ()  # What the actors are bound to.
        self._actors: list[BoundPlayer] = []
        self._shares = np.zeros(0, steps.SHARE)
        self._rows_in_a_slice = 1

    @classmethod
    def of(cls, env: BatchEnv, buffer: RolloutBuffer, totals: EpisodeTotals) -> "Recorder":
        """The one that last filled this buffer, if its addresses still hold."""
        needed = (env.outputs, env, totals, *buffer.infos.values())
        if buffer.recorder is None or not _are_same(buffer.recorder._made_for, needed):
            buffer.recorder = cls(env, buffer, totals)
        return buffer.recorder

    @property
    def done(self) -> int:
        """The rows filled since `begin`."""
        return int(self._progress[DONE])

    def ends_in(self, row: int) -> int:
        """How many episodes ended in a row that has been filled."""
        return sum(self.log.counts[row].tolist())

    def begin(self, buffer: RolloutBuffer) -> None:
        self._progress[DONE] = 0
        self.log.counts.fill(0)
        if self._actions_set[0] is not buffer.actions:
            self._ready = None

    def step(self, buffer: RolloutBuffer, row: int, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Take `actions` of the right shape. Returns the next observations' parts, anew."""
        if actions.dtype is not self._ready or not actions.flags.carray:
            buffer.record_actions(row, actions)
            actions = self._direct.accept(actions)
            self._set_actions(buffer.actions, actions.dtype)
        self._use_kernel(actions.dtype)
        self._progress[ROW], parts = row, tuple(map(np.empty, self._shapes, self._dtypes))
        self._direct.step(steps.step.entry, self._address, actions, parts)
        return parts

    def play(self, buffer: RolloutBuffer, player: Player) -> None:
        """Fill `buffer` with the built-in policy."""
        self._bind(buffer, player)
        self._use_kernel(player.action_dtype)
        shares, total, row = self._shares, buffer.steps, 0
        done, codes, count = shares["done"], shares["code"], len(shares)
        done[:] = codes[:] = 0
        for actor in self._actors:
            actor.refresh(player)
        given = (self._recording, shares.view(np.int64), count)
        try:
            while row < total and not any(codes.tolist()):
                rows, began = min(self._rows_in_a_slice, total - row), perf_counter()
                row += rows
                with self._direct.lock:
                    run_together(steps.play, count, count, *given, row, player.step)
                self._rows_in_a_slice = int(_SLICE * rows / (perf_counter() - began + 1e-6)) or 1
        finally:
            self._progress[DONE] = min(done.tolist())
            player.step += self.done
            if any(codes.tolist()):  # Also after Ctrl-C, which stops a rule that does not end.
                self._fail(buffer)

    def _fail(self, buffer: RolloutBuffer) -> None:
        """Raise a share's error. A task's fault comes before any other, else the earliest."""
        done, codes = self._shares["done"], self._shares["code"]
        index = min(np.flatnonzero(codes), key=lambda each: (codes[each] != FAULT, done[each]))
        if codes[index] == steps.BAD_OBSERVATION:
            raise self._actors[index].error(done[index])
        self._direct.fail(codes[index], buffer.actions[done[index]])

    def _use_kernel(self, dtype: np.dtype) -> None:
        """Asked for anew each time: a Gymnasium env's kernel may change with its attributes."""
        if (entry := self._direct.entry(dtype)) != self._entry:
            if self._direct.env.outputs is not self._made_for[0]:
                raise RuntimeError("the env has gained an entry of info during this rollout")
            self._recording.kernel = self._entry = entry

    def _set_actions(self, actions: np.ndarray, dtype: np.dtype) -> None:
        """Keep actions in this array, and give them to the kernel in this dtype."""
        self._ready = dtype if dtype == actions.dtype else None
        if not _are_same(self._actions_set, (actions, dtype)):
            self._recording.actions = places([] if self._ready is None else [actions])
            self._actions_set = (actions, dtype)

    def _bind(self, buffer: RolloutBuffer, player: Player) -> None:
        """Bind `player` to the buffer's arrays, once for each thread's share of the lanes."""
        spec, dtype = buffer.spec, player.action_dtype
        rows = (buffer.steps, *spec.deciders)
        buffer.actions = reused(buffer.actions, buffer.actions.shape, dtype)
        self._set_actions(buffer.actions, dtype)
        buffer.extras = {
            name: reused(buffer.extras.get(name), rows + shape, np.float32)
            for name, shape in player.extras_shapes.items()
        }
        bound = (player.policy, buffer.actions, *buffer.extras.values())
        if _are_same(bound, self._bound):
            return
        spaces = player.policy.spaces
        taken, shown = ([part.shape for part in each.observation.parts] for each in (spaces, spec))
        if taken != shown or spaces.low.shape != spec.action.shape:
            raise ValueError(f"this policy has {spaces}, and the env was made with other spaces")
        lanes, work = self._direct.lanes, math.prod(rows) * (player.policy.work + _WORK_OF_A_STEP)
        threads = min(self._direct.most_threads, work // _WORK_FOR_A_THREAD or 1)
        size = -(-lanes // (threads * GRANULE)) * GRANULE
        seen = [buffer.rows[key] for key in spec.parts]
        given = Shown(seen, buffer.rows.get(MASK), buffer.rows[FIRST], buffer.rows.get(AGENT))
        arrays = (player, given, buffer.actions, buffer.extras)
        actors = {start: BoundPlayer(*arrays) for start in range(0, lanes, size)}
        shares = [(a.entry, a.address, at, min(at + size, lanes), 0, 0) for at, a in actors.items()]
        self._actors, self._shares = list(actors.values()), np.array(shares, steps.SHARE)
        if not self._bound or self._bound[0] is not player.policy:
            self._rows_in_a_slice = 1
        self._bound = bound


def _outputs(
    direct: Direct, buffer: RolloutBuffer, written: dict[Key, np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The rows for each of the kernel's outputs: in a step, and in a reset that follows it."""
    kept: dict[Any, np.ndarray] = buffer.after | {
        ("info", (name,)): rows for name, rows in buffer.infos.items()
    }
    in_step, in_reset = [], []
    for output in direct.env.outputs:
        key: Any = (output.role, output.entry.path if output.entry else output.name)
        rows = (kept if output.final else kept | written).get(key)
        if rows is None or output.role == "info":  # A reset must not write over a step's info.
            row = np.empty((direct.lanes, *output.shape), output.dtype)
            if output.role == ROWS:
                row[:] = ALWAYS
            in_reset.append(np.broadcast_to(row, (2, *row.shape)))  # One row, again and again.
        else:
            in_reset.append(rows)
        in_step.append(in_reset[-1] if rows is None else rows)
    return in_step, in_reset


def _are_same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return list(map(id, these)) == list(map(id, those))
