"""A whole rollout of the built-in policy on one of batchsim's envs, with no Python for each step.

The task's kernel is called by its address, so this is compiled once for all tasks.
"""

from typing import NamedTuple

import numpy as np

from batchsim.engine.compiler import kernel
from batchsim.engine.direct import Direct, Port, run_row
from batchsim.engine.layout import CHECK, OK, STEP
from batchsim.learn.actor import Actor, Noise, act, tile_rows
from batchsim.learn.network import vectors
from batchsim.learn.policy import Player, not_finite
from batchsim.learn.rollout import Rollout

_BAD_OBSERVATION = -1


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
        self._units = vectors(tile_rows(player.policy._actor))
        self.done = 0
        """The rows that the latest `fill` completed."""

    def fill(self) -> None:
        """Play on from the rollout's first observations."""
        player = self._player
        policy = (player.policy._actor, self._units, player.noise, player.step)
        self.done, code = _roll_out(self._port, self._record, *policy)
        player.step += self.done
        if code == _BAD_OBSERVATION:
            raise not_finite(self._record.frames[self.done])
        if code != OK:
            self._direct.fail(code, self.rollout.actions[self.done])


def _reused(array: np.ndarray | None, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    fits = array is not None and (array.shape, array.dtype) == (shape, dtype) and array.flags.carray
    return array if array is not None and fits else np.empty(shape, dtype)


@kernel(_nrt=False)
def _roll_out(
    port: Port, record: _Record, actor: Actor, units: np.ndarray, noise: Noise, first_step: int
) -> tuple[int, int]:
    """Returns the rows completed, and a code."""
    steps, lanes = record.log_probs.shape
    for row in range(steps):
        drawn = (record.actions[row], record.samples[row], record.log_probs[row])
        if not act(actor, units, record.frames[row], noise, first_step + row, *drawn):
            return row, _BAD_OBSERVATION
        for phase in (CHECK, STEP):
            code = run_row(port, np.int64(drawn[0].ctypes.data), row, 0, lanes, phase)
            if code != OK:
                return row, code
    return steps, OK
