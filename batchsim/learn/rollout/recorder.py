"""Filling a rollout from one of batchsim's envs, through the machine code in steps.py."""

import math
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.compiler.staging import run_together
from batchsim.engine.kernel.calling import FAULT, GRANULE
from batchsim.engine.kernel.direct import Direct
from batchsim.learn.nn.player import Acting, Player
from batchsim.learn.rollout import steps
from batchsim.learn.rollout.episodes import Log, Tally
from batchsim.learn.rollout.form import FIRST, MASK, VALID, Key
from batchsim.learn.rollout.record import Memory, reused
from batchsim.learn.rollout.steps import DONE, ROW, Book, places

_WORK_FOR_A_THREAD = 8_000_000  # Multiplications: several times what it costs to wake one.
_WORK_OF_A_STEP = 200  # The least that stepping a lane costs, in the same terms.
_SLICE = 0.05  # Seconds of compiled play, after which Python can see a signal such as Ctrl-C.


class Recorder:
    """Fills one rollout's memory from one env, as often as wanted.

    It keeps the arrays alive, but not the Memory that keeps it: a cycle would hold them for long.
    """

    def __init__(self, direct: Direct, memory: Memory, tally: Tally) -> None:
        self._direct, self.log = direct, Log.of(memory, tally)
        self._made_for = (direct.env, tally, *memory.infos.values())
        form, written = memory.form, {key: rows[1:] for key, rows in memory.before.items()}
        self._outputs = _outputs(direct, memory, written)
        finals = [key for key in memory.after if key in written]
        self._progress = np.zeros(2, np.int64)
        resets = form.autoreset_mode is AutoresetMode.DISABLED
        self._book = Book(
            kernel=0,
            table=direct.table,
            log=self.log,
            waits=form.autoreset_mode is AutoresetMode.NEXT_STEP,
            resets=resets,
            first=written[FIRST].view(np.uint8),
            valid=written[VALID].view(np.uint8),
            step_outputs=places(self._outputs[0]),
            reset_outputs=places(self._outputs[1]) if resets else None,
            shown=places([written[key] for key in finals]),
            finals=places([memory.after[key] for key in finals]) if resets else None,
            parts=len(form.parts),
            actions=None,
            progress=self._progress,
        )
        self._address = self._book.address
        self._shapes = [written[key].shape[1:] for key in form.parts]
        self._dtypes = [written[key].dtype for key in form.parts]
        self._aimed: tuple[Any, Any] = (None, None)  # The arguments of `_aim`.
        self._ready: np.dtype | None = None  # Actions of this dtype need nothing from Python.
        self._bound: tuple[Any, ...] = ()  # What the actors are bound to.
        self._actors: list[Acting] = []
        self._shares = np.zeros(0, steps.SHARE)
        self._rows_in_a_slice = 1

    @classmethod
    def of(cls, direct: Direct, memory: Memory, tally: Tally) -> "Recorder":
        """The one that last filled this memory, if its addresses still hold."""
        needed = (direct.env, tally, *memory.infos.values())
        if memory.recorder is None or not _are_same(memory.recorder._made_for, needed):
            memory.recorder = cls(direct, memory, tally)
        return memory.recorder

    @property
    def done(self) -> int:
        """The rows filled since `begin`."""
        return int(self._progress[DONE])

    def ends_in(self, row: int) -> int:
        """How many episodes ended in a row that has been filled."""
        return sum(self.log.counts[row].tolist())

    def begin(self, memory: Memory) -> None:
        self._progress[DONE] = 0
        self.log.counts.fill(0)
        if self._aimed[0] is not memory.actions:
            self._ready = None

    def step(self, memory: Memory, row: int, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Take `actions` of the right shape. Returns the next observations' parts, anew."""
        if actions.dtype is not self._ready or not actions.flags.carray:
            memory.record_actions(row, actions)
            actions = self._direct.accept(actions)
            self._aim(memory.actions, actions.dtype)
        self._progress[ROW], parts = row, tuple(map(np.empty, self._shapes, self._dtypes))
        self._direct.step(steps.step.entry, self._address, actions, parts)
        return parts

    def play(self, memory: Memory, player: Player) -> None:
        """Fill `memory` with the built-in policy."""
        self._bind(memory, player)
        shares, total, row = self._shares, memory.steps, 0
        done, codes, count = shares["done"], shares["code"], len(shares)
        done[:] = codes[:] = 0
        for actor in self._actors:
            actor.refresh(player)
        given = (self._book, shares.view(np.int64), count)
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
        if any(codes.tolist()):  # A task's fault comes before any other error, else the earliest.
            index = min(np.flatnonzero(codes), key=lambda each: (codes[each] != FAULT, done[each]))
            if codes[index] == steps.BAD_OBSERVATION:
                raise self._actors[index].error(done[index])
            self._direct.fail(codes[index], memory.actions[done[index]])

    def _aim(self, actions: np.ndarray, dtype: np.dtype) -> None:
        """Keep actions in this array, and give them to the kernel in this dtype."""
        self._ready = dtype if dtype == actions.dtype else None
        if not _are_same(self._aimed, (actions, dtype)):
            self._book.kernel = self._direct.entry(dtype)
            self._book.actions = places([] if self._ready is None else [actions])
            self._aimed = (actions, dtype)

    def _bind(self, memory: Memory, player: Player) -> None:
        """Share out the lanes. They need nothing from each other, so threads seldom meet."""
        form, dtype = memory.form, player.action_dtype
        rows = (memory.steps, *form.deciders)
        memory.actions = reused(memory.actions, memory.actions.shape, dtype)
        self._aim(memory.actions, dtype)
        memory.extras = {
            name: reused(memory.extras.get(name), rows + shape, np.float32)
            for name, shape in player.extras_shapes.items()
        }
        bound = (player.policy, memory.actions, *memory.extras.values())
        if _are_same(bound, self._bound):
            return
        spaces = player.policy.spaces
        taken, shown = ([part.shape for part in each.observation.parts] for each in (spaces, form))
        if taken != shown or spaces.low.shape != form.action[0]:
            raise ValueError(f"this policy has {spaces}, and the env was made with other spaces")
        lanes, work = self._direct.lanes, math.prod(rows) * (player.policy.work + _WORK_OF_A_STEP)
        threads = min(self._direct.most_threads, work // _WORK_FOR_A_THREAD or 1)
        size = -(-lanes // (threads * GRANULE)) * GRANULE
        arrays = (
            form.observations(memory.rows),
            memory.rows.get(MASK),
            memory.actions,
            memory.extras,
        )
        actors = {start: player.bind(*arrays) for start in range(0, lanes, size)}
        shares = [(a.entry, a.address, at, min(at + size, lanes), 0, 0) for at, a in actors.items()]
        self._actors, self._shares = list(actors.values()), np.array(shares, steps.SHARE)
        if not self._bound or self._bound[0] is not player.policy:
            self._rows_in_a_slice = 1
        self._bound = bound


def _outputs(
    direct: Direct, memory: Memory, written: dict[Key, np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The rows for each of the kernel's outputs: in a step, and in a reset that follows it."""
    kept = memory.after | {("info", name): rows for name, rows in memory.infos.items()}
    in_step, in_reset = [], []
    for output in direct.env.outputs:
        key = (output.role, output.name if output.role in ("observation", "info") else None)
        rows = (kept if output.final else kept | written).get(key)
        if rows is None or output.role == "info":  # A reset must not write over a step's info.
            row = np.empty((direct.lanes, *output.shape), output.dtype)
            in_reset.append(np.broadcast_to(row, (2, *row.shape)))  # One row, again and again.
        else:
            in_reset.append(rows)
        in_step.append(in_reset[-1] if rows is None else rows)
    return in_step, in_reset


def _are_same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return list(map(id, these)) == list(map(id, those))
