"""How one env's kernel is run: compiled or not, on how many threads, and what a failure means."""

import ctypes
import weakref
from collections.abc import Callable
from time import perf_counter
from types import MethodType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from batchsim.compiler.backend import interrupts, pool, runtime
from batchsim.compiler.errors import list_hint
from batchsim.engine.kernel.calling import CHECK, FAULT, GRANULE, OK, STEP
from batchsim.engine.kernel.driver import driver
from batchsim.engine.kernel.governor import Governor
from batchsim.engine.kernel.program import Check, Program, Recipe
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.tracebacks import raising_line
from batchsim.support.machine import usable_cores

if TYPE_CHECKING:
    from batchsim.engine.objects.compiled import CompiledObjects

# A thread is given at least this many observation entries, whatever `num_threads` allows.
_LEAST_WORK = 1024


class Runner:
    """`run(entry, table, lanes, id(actions), id(outputs), phase)` gives OK, BAD_ACTION or FAULT."""

    run: Callable[..., int]

    def __init__(
        self,
        storage: Storage,
        recipe: Recipe,
        name: str,
        num_threads: int | None,
        compiled: bool,
        check: Check | None,
        objects: "CompiledObjects | None" = None,
    ) -> None:
        self._objects = objects
        self.compiled = compiled
        self._storage, self._recipe, self._name, self._check = storage, recipe, name, check
        self._programs: dict[np.dtype, Program] = {}
        self._plain_error: BaseException | None = None
        self._governor: Governor | None = None
        lanes = storage.num_envs
        self.most_threads = min(
            num_threads or usable_cores(), pool.pool_size(), -(-lanes // GRANULE)
        )
        """What the caller and the machine allow."""
        work = lanes * storage.frame_size
        self._threads = min(self.most_threads, max(work // _LEAST_WORK, 1))
        if not self.compiled:
            self.run, self._threads = self._weakly(self._run_plain), 1
        elif num_threads is None and self.most_threads > 1:
            self.run, self._governor = self._weakly(self._run_governed), Governor(self.most_threads)
        else:
            self.run = self._weakly(self._run_fixed) if self._threads > 1 else driver()

    @property
    def threads(self) -> int:
        return min(
            self._governor.chosen if self._governor else self._threads, pool.allowed_threads()
        )

    def entry(self, dtype: np.dtype) -> Any:
        """The kernel for actions of `dtype`: its address or, uncompiled, the function."""
        program = self.program(dtype)
        return program.address if self.compiled else program.screened

    def program(self, dtype: np.dtype) -> Program:
        known = self._programs.get(dtype)
        if known is None or (self._objects and known.recipe.schema is not self._objects.schema):
            recipe = self._recipe._replace(layout=self._recipe.layout.with_actions(dtype.name))
            self._programs[dtype] = (
                self._objects.program(recipe, self._check)
                if self._objects
                else Program(recipe, self._name, self._check)
            )
        return self._programs[dtype]

    def slow_lines(self, dtype: np.dtype) -> list[str]:
        return self.program(dtype).translation.slow_lines() if self.compiled else []

    def raise_fault(self, entry: Any) -> NoReturn:
        """Raise what a rule raised, naming the first lane in which it did."""
        records = self._storage.take_faults()
        error, self._plain_error = self._plain_error, None
        if interruption := _interruption(error, [address for _, address in records]):
            interruption.add_note(f"It stopped a call of {self._name}, which now needs a reset().")
            raise interruption
        if not records:
            raise error or RuntimeError(f"the kernel of {self._name} failed")
        if error is None:
            program = next(p for p in self._programs.values() if vars(p).get("address") == entry)
            error, line = program.fault([address for _, address in records])
        else:
            line = raising_line(error)
        where = f"lane {records[0][0] - 1} of {self._name}"
        text = str(error) or type(error).__name__
        if isinstance(error, AttributeError):
            text += list_hint(type(error.obj), error.name)
        error.args = (f"{where}: {text}" + (f" ({line})" if line else ""),)
        if where not in str(error):  # The class words its own message.
            error.add_note(f"Raised in {where}" + (f" ({line})." if line else "."))
        raise error

    def _weakly(self, method: Any) -> Callable[..., int]:
        """A cycle would keep a dropped env's lanes for long."""
        return MethodType(method.__func__, weakref.proxy(self))

    def _run_fixed(self, *arguments: int) -> int:
        return pool.run(self._threads, driver(), *arguments)

    def _run_governed(
        self, entry: int, table: int, lanes: int, actions: int, outputs: int, phase: int
    ) -> int:
        governor: Any = self._governor
        began = perf_counter()
        code = pool.run(governor.threads, driver(), entry, table, lanes, actions, outputs, phase)
        if phase == STEP and not code:
            governor.record(perf_counter() - began)
            if governor.settled:
                self.run = driver()
        return code

    def _run_plain(
        self, kernel: Any, table: int, lanes: int, actions: int, outputs: int, phase: int
    ) -> int:
        given, made = (
            ctypes.cast(address, ctypes.py_object).value for address in (actions, outputs)
        )
        call, own = (given, *made), (self._storage, self._recipe.scope)
        try:
            with np.errstate(over="ignore"):  # Unsigned words wrap on purpose.
                code = kernel(own, call, 0, lanes, CHECK) if phase == STEP else OK
                return code or kernel(own, call, 0, lanes, phase)
        except BaseException as error:
            self._plain_error = error
            return FAULT


def _interruption(plain_error: BaseException | None, faults: list[int]) -> BaseException | None:
    """What to raise if a signal, such as Ctrl-C, has ended a call. The `faults` are then freed."""
    if plain_error:
        return None if isinstance(plain_error, Exception) else plain_error
    error = interrupts.handlers_error()
    if error is None and interrupts.STOPPED in map(runtime.fault_number, faults):
        error = KeyboardInterrupt()
    for address in faults if error else ():
        runtime.free(address)
    return error
