"""A few spare lanes like an env's own, on which one call can be made compiled and uncompiled."""

import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import thread_time
from types import FrameType
from typing import Any

import numpy as np

from batchsim.compiler.backend import interrupts, runtime
from batchsim.compiler.marks import is_users
from batchsim.engine.kernel.calling import GRANULE, RESET_ALL
from batchsim.engine.kernel.driver import driver
from batchsim.engine.kernel.program import Recipe
from batchsim.engine.storage import seeds
from batchsim.engine.storage.actions import Actions
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.layout import part_column
from batchsim.engine.storage.outputs import Outputs
from batchsim.engine.tracebacks import is_machinery

Rows = dict[str, np.ndarray]
"""All that some lanes hold, with their actions and outputs. Each array has a row for each lane."""

# Python plays two lanes. Their clones fill a vector, and leave one of each to the scalar code.
_PLAYED, _CLONES = 2, GRANULE + 2
_LARGE = 2**16  # Bytes. So large a lane is never vectorised, and one will do.


class OutOfTime(BaseException):
    """Not an Exception, which a rule might catch."""


class Rehearsal:
    def __init__(
        self, recipe: Recipe, storage: Storage, actions: Actions, outputs: Outputs
    ) -> None:
        is_large = sum(map(storage.row_bytes, storage.lane_keys)) > _LARGE
        self._played, lanes = (1, 1) if is_large else (_PLAYED, _CLONES)
        self._storage, self._scope, self._actions = storage.sample(lanes), recipe.scope, actions
        dtype = recipe.layout.column("lane.given").dtype
        self._given = np.zeros((lanes, *actions.row_shape), dtype)
        shown = {
            "final " * each.final + part_column(each.role, each.name): np.zeros(
                (lanes, *each.shape), each.dtype
            )
            for each in outputs.used
        }
        self._outputs, self._run = tuple(shown.values()), driver()
        own = {key: self._storage.arrays[key] for key in self._storage.lane_keys}
        self._arrays = own | shown | {"action": self._given}
        self.results = [*(key for key in own if key.startswith("state.")), *shown]
        """The names of the arrays that users see. The state comes first, as the rest's cause."""

    def rows(self, lanes: int | None = None) -> Rows:
        return {name: array[: lanes or self._played].copy() for name, array in self._arrays.items()}

    def scalar_twin(self, lane: int) -> int:
        """The clone of `lane` that is never part of a vector."""
        return lane % self._played - self._played

    def prepared(self, rows: Rows, phase: int, seed: int) -> Rows:
        """`rows`, with new seeds for a reset, or with random legal actions for a step."""
        self._fill(rows)
        lanes = len(self._given)
        if phase == RESET_ALL:
            seeds.seed_lanes(self._storage, *seeds.lane_seeds(seed * lanes, lanes, False))
            self._arrays["first"][:] = True
        else:
            rng, masks = np.random.default_rng(seed), self._arrays.get("action_mask")
            self._given[:] = self._actions.draw(rng, lanes, masks)
        return self.rows()

    def run_plain(
        self, kernel: Callable[..., int], rows: Rows, phase: int, deadline: float
    ) -> tuple[Rows, Rows, Exception | None]:
        """(before, after, None). If a lane raises, every lane of `before` is a clone of it."""
        self._fill(rows)
        call = (self._given, *self._outputs)
        for lane in range(self._played):
            try:
                with _until(deadline):
                    kernel((self._storage, self._scope), call, lane, lane + 1, phase)
            except Exception as error:
                self._storage.take_faults()
                clones = {name: array[[lane] * len(array)] for name, array in rows.items()}
                return clones, clones, error
        return rows, self.rows(), None

    def run_compiled(
        self, address: int, rows: Rows, phase: int, lanes: int | None = None
    ) -> Rows | None:
        """What the call leaves in clones of `rows`. None if it raises."""
        self._fill(rows)
        lanes, table = lanes or len(self._given), self._storage.address
        if not self._run(address, table, lanes, id(self._given), id(self._outputs), phase):
            return self.rows(lanes)
        for _, address in self._storage.take_faults():
            runtime.free(address)
        if error := interrupts.handlers_error():
            raise error
        return None

    def _fill(self, rows: Rows) -> None:
        for name, array in self._arrays.items():
            array[...] = np.resize(rows[name], array.shape)


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    """Raise OutOfTime from a line of the user's, once this thread's clock passes `deadline`."""
    lines = itertools.count()

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        if next(lines) % 256 == 0 and thread_time() > deadline:
            raise OutOfTime
        return on_line

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        return None if is_machinery(code.co_filename) or not is_users(code) else on_line

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)
