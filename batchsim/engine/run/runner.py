"""How one env's kernel is run: compiled or not, on how many threads, and what a failure means."""

import ctypes
import weakref
from collections.abc import Callable
from time import perf_counter
from types import MethodType
from typing import Any, NoReturn

import numba
import numpy as np

from batchsim.engine.kernel.program import Recipe, build_kernel, can_lower, compiled_entry
from batchsim.engine.rules.messages import name_lane
from batchsim.engine.run.governor import Governor
from batchsim.engine.state.storage import Storage
from batchsim.jit import drivers, pool
from batchsim.jit.entries import CHECK, FAULT, GRANULE, OK, STEP
from batchsim.support.machine import usable_cores

# A thread is given at least this many observation entries, whatever `num_threads` allows.
_LEAST_WORK = 1024


class Runner:
    """`run(entry, table, lanes, id(actions), id(outputs), phase)` gives OK, BAD_ACTION or FAULT."""

    run: Callable[..., int]

    def __init__(
        self, storage: Storage, recipe: Recipe, name: str, num_threads: int | None, compiled: bool
    ) -> None:
        self.compiled = compiled and not numba.config.DISABLE_JIT and can_lower(recipe.layout)
        self._storage, self._recipe, self._name = storage, recipe, name
        self._entries: dict[np.dtype, Any] = {}
        self._plain_error: Exception | None = None
        self._governor: Governor | None = None
        lanes = storage.num_envs
        self.most_threads = min(
            num_threads or usable_cores(), pool.pool_size(), -(-lanes // GRANULE)
        )
        """What the caller and the machine allow."""
        work = lanes * storage.frame_size
        self._threads = min(self.most_threads, max(work // _LEAST_WORK, 1))
        if not self.compiled:
            self.run, self._threads = self._run_plain, 1
        elif num_threads is None and self.most_threads > 1:
            self.run, self._governor = self._run_governed, Governor(self.most_threads)
        else:
            self.run = self._run_fixed if self._threads > 1 else pool.serial_driver()
        if isinstance(self.run, MethodType):  # A cycle would keep a dropped env's lanes for long.
            self.run = MethodType(self.run.__func__, weakref.proxy(self))

    @property
    def threads(self) -> int:
        return min(
            self._governor.chosen if self._governor else self._threads, pool.allowed_threads()
        )

    def entry(self, dtype: np.dtype) -> Any:
        """The kernel for actions of `dtype`: its address or, uncompiled, the function."""
        if dtype not in self._entries:
            recipe = self._recipe._replace(layout=self._recipe.layout.with_actions(dtype.name))
            self._entries[dtype] = (
                compiled_entry(recipe, self._name) if self.compiled else build_kernel(recipe)
            )
        return self._entries[dtype]

    def raise_fault(self) -> NoReturn:
        """Raise what a rule raised, naming the first lane in which it did."""
        faults = self._storage.arrays["config.faults"]
        records = faults[faults[:, 0] > 0].tolist()
        faults[:] = 0
        lane, exception = records[0] if records else (0, 0)
        try:
            if self._plain_error:
                raise self._plain_error
            drivers.rethrow(exception)
            raise RuntimeError(f"the kernel of {self._name} failed")
        except Exception as error:
            self._plain_error = None
            if records:
                name_lane(error, f"lane {lane - 1} of {self._name}", self._recipe.rules)
            raise

    def _run_fixed(self, *arguments: int) -> int:
        return pool.run(self._threads, *arguments)

    def _run_governed(
        self, entry: int, table: int, lanes: int, actions: int, outputs: int, phase: int
    ) -> int:
        governor: Any = self._governor
        began = perf_counter()
        code = pool.run(governor.threads, entry, table, lanes, actions, outputs, phase)
        if phase == STEP and not code:
            governor.record(perf_counter() - began)
            if governor.settled:
                self.run = pool.serial_driver()
        return code

    def _run_plain(
        self, kernel: Any, table: int, lanes: int, actions: int, outputs: int, phase: int
    ) -> int:
        given, made = (
            ctypes.cast(address, ctypes.py_object).value for address in (actions, outputs)
        )
        call = (given, *made)
        try:
            with np.errstate(over="ignore"):  # Unsigned words wrap on purpose.
                code = kernel(self._storage, call, 0, lanes, CHECK) if phase == STEP else OK
                return code or kernel(self._storage, call, 0, lanes, phase)
        except Exception as error:
            self._plain_error = error
            return FAULT
