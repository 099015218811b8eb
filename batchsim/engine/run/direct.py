"""Stepping a BatchEnv straight into the rows of (T, B, ...) buffers, from compiled code.

An env keeps no Python state for a step, so nothing has to be told of the steps taken here.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from batchsim.engine.env import BatchEnv
from batchsim.engine.state.layout import DISABLED
from batchsim.jit.compiler import inlined
from batchsim.jit.drivers import call_entry
from batchsim.jit.entries import MAX_ADDRESSES, OK, RESET, STEP

_WORD = ir.IntType(64)


class Rows(NamedTuple):
    """Where each step's outputs go: contiguous arrays, (T, B, D) float32 or (T, B).

    `successors` are the observations before any reset. In next-step mode they are not written.
    """

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray
    successors: np.ndarray


class Port(NamedTuple):
    """An env's kernel and its rows. It holds addresses, so its Direct must outlive it."""

    entry: int
    table: int
    mode: int
    places: np.ndarray  # (2, n): the address of each output's first row, and its stride.
    rows: Rows


class Direct:
    """A way into one env. Infos are not kept."""

    def __init__(self, env: BatchEnv) -> None:
        self.env, storage = env, env._stepper.storage
        self.most_threads = env._stepper.runner.most_threads
        self._infos = [
            np.empty((env.num_envs, *storage.row_shapes[column.key]), column.dtype)
            for column in storage.layout.group("info")
        ]

    @staticmethod
    def suits(env: object) -> bool:
        """Whether `env` is compiled, and nobody has put code of their own in front of its steps."""
        return (
            type(env) is BatchEnv
            and env._stepper.runner.compiled
            and not {"step", "step_batch"} & vars(env).keys()
        )

    def port(self, rows: Rows, action_dtype: np.dtype) -> Port:
        """For actions of a dtype that `accept` can give."""
        env = self.env
        places = [(array.ctypes.data, array.strides[0]) for array in rows]
        places[-1:-1] = [(array.ctypes.data, 0) for array in self._infos]
        mode = int(env._stepper.storage.arrays["config.mode"])
        table = np.array(places, np.int64).T.copy()
        return Port(
            env._stepper.runner.entry(action_dtype), env._stepper.storage.address, mode, table, rows
        )

    def accept(self, actions: Any) -> np.ndarray:
        """`actions` as kernels take them. Their values are for the CHECK phase to judge."""
        return self.env._stepper.accept(actions)

    def step(self, entry: int, table: int, actions: np.ndarray, outputs: tuple[Any, ...]) -> None:
        """Run another entry point as the env runs its own: CHECK, then STEP, on its threads."""
        env = self.env
        if code := env._stepper.runner.run(
            entry, table, env.num_envs, id(actions), id(outputs), STEP
        ):
            self.fail(code, actions)

    def fail(self, code: int, actions: np.ndarray) -> None:
        """Raise the error behind a `code` other than OK, which these `actions` (B, ...) met."""
        self.env._stepper.fail(code, actions)


@inlined(_nrt=False)
def run_row(port: Port, actions: int, row: int, start: int, stop: int, phase: int) -> int:
    """CHECK or STEP the lanes from `start`, a multiple of GRANULE, to `stop`.

    `actions` is the address of all lanes' actions. In disabled mode, a STEP also resets the lanes
    that end, so that the rows come out as in same-step mode.
    """
    call, places, rows = _new_call(), port.places, port.rows
    _set_word(call, 0, actions)
    for index in range(places.shape[1]):
        _set_word(call, index + 1, places[0, index] + row * places[1, index])
    code = call_entry(port.entry, port.table, call, start, stop, phase)
    if code != OK or phase != STEP or port.mode != DISABLED:
        return code
    for lane in range(start, stop):
        rows.first[row, lane] = rows.terminated[row, lane] | rows.truncated[row, lane]
        for feature in range(rows.observations.shape[2]):
            rows.successors[row, lane, feature] = rows.observations[row, lane, feature]
    return call_entry(port.entry, port.table, call, start, stop, RESET)


@intrinsic
def _new_call(_: Any) -> Any:
    """The address of a list on this thread's stack, with room for an unused `successors`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, _WORD, MAX_ADDRESSES + 1), _WORD)

    return types.int64(), generate


@intrinsic
def _set_word(_: Any, address: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words = builder.inttoptr(args[0], _WORD.as_pointer())
        builder.store(args[2], builder.gep(words, [args[1]]))

    return types.none(*[types.int64] * 3), generate
