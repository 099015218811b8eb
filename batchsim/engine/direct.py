"""Stepping a BatchEnv straight into the rows of (T, B, ...) buffers, from Python or compiled code.

An env keeps no Python state for a step, so nothing has to be told of the steps taken here.
"""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.engine.compiler import inlined
from batchsim.engine.drivers import call_entry
from batchsim.engine.env import BatchEnv
from batchsim.engine.layout import STEP

_BASE, _STRIDE, _NOW = range(3)


class Rows(NamedTuple):
    """Where each step's outputs go: contiguous (T, B, ...) arrays of the dtypes that `step` gives.

    Only same-step mode writes `final_obs`: each lane's observation before any reset.
    """

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray
    final_obs: np.ndarray


class Port(NamedTuple):
    """What `run_row` needs. It holds addresses, so the env and the rows must outlive it."""

    entry: int
    table: int
    addresses: np.ndarray  # (3, n): each array's first row, its stride, and room for one call.


class Direct:
    """A way into one env. Infos are not kept."""

    def __init__(self, env: BatchEnv) -> None:
        self._env, storage = env, env._storage
        self._infos = [
            np.empty((env.num_envs, *storage.row_shapes[column.key]), column.dtype)
            for column in storage.layout.group("info")
        ]
        self._has_finals = env.autoreset_mode is AutoresetMode.SAME_STEP

    @staticmethod
    def suits(env: object) -> bool:
        """Whether `env` is compiled, and nobody has put code of their own in front of its steps."""
        return (
            type(env) is BatchEnv
            and env._runner.compiled
            and not {"step", "step_batch"} & vars(env).keys()
        )

    def outputs(self, rows: Rows) -> Iterator[tuple[np.ndarray, ...]]:
        """The `outputs` of each step in turn."""
        finals = [rows.final_obs] * self._has_finals
        return zip(*rows[:-1], *map(repeat, self._infos), *finals, strict=False)

    def step(self, actions: np.ndarray, outputs: tuple[np.ndarray, ...]) -> None:
        """Like `env.step`, for `actions` that are known to have the right shape."""
        env = self._env
        if actions.dtype is not env._dtype or not actions.flags.carray:
            actions = env._accept(actions)
        if code := env._runner.run(
            env._entry, env._table, env.num_envs, id(actions), id(outputs), STEP
        ):
            env._fail(code, actions)

    def port(self, actions: np.ndarray, rows: Rows) -> Port:
        """For one thread's use. `actions` (T, B, ...) is int64, or for a Box float32."""
        places = [(array.ctypes.data, array.strides[0], 0) for array in (actions, *rows)]
        places[-1:-1] = [(array.ctypes.data, 0, 0) for array in self._infos]
        entry = self._env._runner.entry(actions.dtype)
        return Port(entry, self._env._storage.address, np.array(places, np.int64).T.copy())

    def fail(self, code: int, actions: np.ndarray) -> None:
        """Raise the error behind a `code` other than OK, which these `actions` (B, ...) met."""
        self._env._fail(code, actions)


@inlined
def run_row(port: Port, row: int, start: int, stop: int, phase: int) -> int:
    """Run one phase on the lanes from `start`, a multiple of GRANULE, to `stop`.

    A STEP trusts its actions, so CHECK comes first. A RESET takes its mask from the row's `first`.
    """
    addresses = port.addresses
    for index in range(addresses.shape[1]):
        addresses[_NOW, index] = addresses[_BASE, index] + row * addresses[_STRIDE, index]
    call = np.int64(addresses.ctypes.data) + _NOW * addresses.strides[0]
    return call_entry(port.entry, port.table, call, start, stop, phase)
