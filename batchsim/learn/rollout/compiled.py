"""A whole rollout of the built-in policy on one of batchsim's envs, with no Python for each step.

The task's kernel is called by its address, so this is compiled once for all tasks.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from batchsim.engine.run.direct import Direct, Port, run_row
from batchsim.jit.compiler import kernel
from batchsim.jit.entries import CHECK, FAULT, GRANULE, OK, STEP
from batchsim.learn.nn.actor import Actor, Noise, act, tile_rows
from batchsim.learn.nn.network import vectors, weights_end
from batchsim.learn.nn.policy import Player, not_finite
from batchsim.learn.rollout.record import Rollout

_BAD_OBSERVATION = -1
_WORK_FOR_A_THREAD = 50_000_000  # Multiplications: a few milliseconds.


class _Record(NamedTuple):
    """A rollout's arrays, with the same types for every task."""

    frames: np.ndarray  # (T + 1, B, D)
    actions: np.ndarray  # (T, B, A)
    samples: np.ndarray
    log_probs: np.ndarray


class CompiledRollout:
    """Everything needed to fill one rollout, again and again."""

    def __init__(self, direct: Direct, player: Player, rollout: Rollout) -> None:
        spaces, rows = player.policy._spaces, rollout.rewards.shape
        dtype, table = np.int64 if spaces.discrete else np.float32, (*rows, spaces.low.size)
        rollout.actions = _reused(rollout.actions, (*rows, *spaces.low.shape), dtype)
        samples = _reused(rollout.extras.get("samples"), table, np.float32)
        log_probs = _reused(rollout.extras.get("log_probs"), rows, np.float32)
        rollout.extras = {"samples": samples, "log_probs": log_probs} if player.explore else {}

        self.rollout, self._direct, self._player = rollout, direct, player
        self._record = _Record(
            rollout._memory.frames, rollout.actions.reshape(table), samples, log_probs
        )
        self._port = direct.port(rollout._memory.rows, rollout.actions.dtype)
        work = rollout.rewards.size * weights_end(player.policy._actor.layers)
        threads = min(direct.most_threads, work // _WORK_FOR_A_THREAD or 1)
        share = -(-rows[1] // (threads * GRANULE)) * GRANULE
        self._shares = [
            (start, min(start + share, rows[1]), vectors(tile_rows(player.policy._actor)))
            for start in range(0, rows[1], share)
        ]
        self.done = 0
        """The rows that the latest `fill` completed."""

    def fill(self) -> None:
        """Play on from the rollout's first observations."""
        if len(self._shares) == 1:
            self.done, code = self._play(self._shares[0])
        else:  # Lanes need nothing from each other, so the threads meet only at the end.
            with ThreadPoolExecutor(len(self._shares)) as pool:
                results = list(pool.map(self._play, self._shares))
            self.done, code = min(results)
            code = FAULT if any(other == FAULT for _, other in results) else code
        self._player.step += self.done
        if code == _BAD_OBSERVATION:
            raise not_finite(self._record.frames[self.done])
        if code != OK:
            self._direct.fail(code, self.rollout.actions[self.done])

    def _play(self, share: tuple[int, int, np.ndarray]) -> tuple[int, int]:
        (start, stop, units), player = share, self._player
        noise = player.noise._replace(first_lane=player.noise.first_lane + start)
        policy = (player.policy._actor, units, noise, player.step)
        return _roll_out(self._port, self._record, start, stop, *policy)


def _reused(array: np.ndarray | None, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    fits = array is not None and (array.shape, array.dtype) == (shape, dtype) and array.flags.carray
    return array if array is not None and fits else np.empty(shape, dtype)


@kernel(_nrt=False)
def _roll_out(
    port: Port,
    record: _Record,
    start: int,
    stop: int,
    actor: Actor,
    units: np.ndarray,
    noise: Noise,
    first_step: int,
) -> tuple[int, int]:
    """Returns the rows completed, and a code."""
    steps, lanes = len(record.actions), slice(start, stop)
    for row in range(steps):
        drawn = (
            record.actions[row][lanes],
            record.samples[row][lanes],
            record.log_probs[row][lanes],
        )
        if not act(actor, units, record.frames[row][lanes], noise, first_step + row, *drawn):
            return row, _BAD_OBSERVATION
        for phase in (CHECK, STEP):
            code = run_row(port, np.int64(record.actions[row].ctypes.data), row, start, stop, phase)
            if code != OK:
                return row, code
    return steps, OK
