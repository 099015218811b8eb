"""A BatchEnv's kernel, for compiled code that steps it into arrays of its own.

An env keeps no Python state for a step, so nothing has to be told of the steps taken here.
"""

from typing import Any, NoReturn

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.engine.kernel.calling import STEP


class Direct:
    """A way into one env. Hold `lock` while its kernel runs."""

    def __init__(self, env: BatchEnv) -> None:
        self.env, self._stepper = env, (stepper := env._stepper)
        self.lanes, self.table, self.lock = stepper.lanes, stepper.storage.address, stepper.lock
        self.most_threads, self._storage = stepper.runner.most_threads, stepper.storage

    @staticmethod
    def suits(env: object) -> bool:
        """Whether `env` is compiled, and nobody has put code of their own in front of its steps."""
        return (
            type(env) is BatchEnv
            and env._stepper.runner.compiled
            and not {"step", "step_batch"} & vars(env).keys()
        )

    def entry(self, dtype: np.dtype) -> int:
        """For `call_entry`, with `table` and a call that lists actions and then `env.outputs`.

        The actions have this `dtype`, which must be one that `accept` can give.
        """
        if self._storage is not self._stepper.storage:
            raise RuntimeError("the env's info has gained entries since this call began: repeat it")
        return self._stepper.runner.entry(dtype)

    def accept(self, actions: Any) -> np.ndarray:
        """`actions` as kernels take them. Their values are for the CHECK phase to judge."""
        return self._stepper.accept(actions)

    def step(self, entry: int, table: int, actions: np.ndarray, outputs: tuple[Any, ...]) -> None:
        """Run another entry point as the env runs its own: CHECK, then STEP, on its threads."""
        with self.lock:
            code = self._stepper.runner.run(
                entry, table, self.lanes, id(actions), id(outputs), STEP
            )
        if code:
            self.fail(code, actions)

    def fail(self, code: int, actions: np.ndarray) -> NoReturn:
        """Raise the error behind a `code` other than OK, which these `actions` (B, ...) met."""
        self._stepper.fail(code, actions)
