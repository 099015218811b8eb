"""Holding a newly compiled kernel to plain Python for a few steps, before it is used or cached.

The two may round differently, and rounding can tip a comparison or grow in a chaotic step. So where
they differ, the kernel is compiled again with random rounding errors. Only a difference that those
do not touch is a real one.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from time import thread_time

import numpy as np

from batchsim.compiler.backend import jitter
from batchsim.compiler.errors import OFFER_OF_PLAIN_PYTHON, Line, RuleError
from batchsim.compiler.frontend.inspection import names_used
from batchsim.compiler.frontend.scope import Scope
from batchsim.engine.kernel.calling import RESET_ALL, STEP
from batchsim.engine.kernel.program import Program
from batchsim.engine.kernel.rehearsal import OutOfTime, Rehearsal, Rows
from batchsim.engine.rules import Rules
from batchsim.engine.storage.actions import Actions
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.outputs import Outputs
from batchsim.engine.tracebacks import raising_line

# Of the compile's time. The first few calls get a larger share, so that a slow task is checked too.
_SHARE, _SHARE_AT_FIRST, _LEAST_SECONDS_AT_FIRST = 0.05, 0.2, 0.1
_FIRST_CALLS, _MOST_CALLS = 4, 16
_CLOSE = 1e-4  # Relative to an array's largest value. Nearer than this is not looked into.
_JITTERED_RUNS = range(16, 256)  # The least, and the most that fit in the compile's time again.
# NumPy leaves the results of these open in part, so no one result is Python's.
UNSPECIFIED = {"empty", "empty_like", "argsort", "partition", "argpartition"}
UNSPECIFIED |= {"svd", "eig", "eigh", "eigvals", "roots"}  # Signs and order are up to each LAPACK.
# How far NaN or infinity spreads in these depends on the zeros that LAPACK skips.
_FACTORING = {"solve", "inv", "det", "slogdet", "cholesky", "qr", "lstsq", "pinv", "eigvalsh"}
_PYTHONS_LIMITS = (RecursionError, MemoryError)


def cross_check(
    storage: Storage,
    actions: Actions,
    outputs: Outputs,
    program: Program,
    address: int,
    seconds: float,
) -> None:
    """Raise RuleError if the kernel at `address`, which took `seconds` to compile, is wrong."""
    scope = program.recipe.scope
    if scope.calls_numba or _has_changed(scope):  # Plain Python would run Numba's version.
        return
    rehearsal = Rehearsal(program.recipe, storage, actions, outputs)
    with suppress(OutOfTime), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        judge = _Judge(rehearsal, program, address, seconds)
        for phase, before, after, error in _plain_calls(rehearsal, program.function, seconds):
            judge.compare(phase, before, after, error)


def _has_changed(scope: Scope) -> bool:
    """Whether plain Python sees other globals than the kernel. The trial itself may change them."""
    return Scope(*scope.roots).digest != scope.digest


def _plain_calls(
    rehearsal: Rehearsal, kernel: Callable[..., int], seconds: float
) -> Iterator[tuple[int, Rows, Rows, Exception | None]]:
    """(phase, the rows before, the rows after, what was raised) of each call in plain Python.

    Python goes first, so that the kernel gets only calls that are known to end.
    """
    phase = RESET_ALL
    before, began = rehearsal.prepared(rehearsal.rows(), phase, seed=0), thread_time()
    at_first = max(_SHARE_AT_FIRST * seconds, _LEAST_SECONDS_AT_FIRST)
    for call in range(_MOST_CALLS):
        deadline = began + (at_first if call < _FIRST_CALLS else _SHARE * seconds)
        before, after, error = rehearsal.run_plain(kernel, before, phase, deadline)
        yield phase, before, after, error
        phase = RESET_ALL if error or after["lane.ended"].all() else STEP
        before = rehearsal.prepared(after, phase, seed=call + 1)


class _Judge:
    def __init__(
        self, rehearsal: Rehearsal, program: Program, address: int, seconds: float
    ) -> None:
        self._rehearsal, self._program = rehearsal, program
        self._address, self._seconds = address, seconds

    def compare(self, phase: int, before: Rows, plain: Rows, error: Exception | None) -> None:
        """A kernel that raises is let off: it gives no wrong result, and has limits of its own."""
        if error and (isinstance(error, _PYTHONS_LIMITS) or not self._program.recipe.check_bounds):
            return
        compiled = self._rehearsal.run_compiled(self._address, before, phase)
        if compiled is None:
            return
        if error:
            if self._is_real(phase, before, 0, lambda rows: any(self._gaps(rows, compiled))):
                cause = f"plain Python raises {error!r} where compiled code does not"
                self._refuse(cause, raising_line(error))
            return
        for name, place, expected in self._gaps(compiled, plain):
            got = compiled[name][place]
            if not np.isfinite([got, expected]).all() and self._uses(_FACTORING):
                return
            has_moved = functools.partial(_has_moved, name, place[1:], got, expected)
            # Vectorised and scalar code round alike, so nothing excuses a gap between them.
            twin = compiled[name][(self._rehearsal.scalar_twin(place[0]), *place[1:])]
            is_vectors_own = not np.array_equal(got, twin, equal_nan=True)
            if is_vectors_own or self._is_real(phase, before, place[0], has_moved):
                label = f"{name}{list(place[1:]) or ''}"
                cause = f"{label} is {got} compiled, and {expected} in plain Python"
                self._refuse(cause, self._line_of(name, phase))
            return  # Rounding may have changed all the rest.

    def _gaps(self, rows: Rows, others: Rows) -> Iterator[tuple[str, tuple[int, ...], np.generic]]:
        """(name, place, the other's value) for the first difference in each array."""
        for name in self._rehearsal.results:
            own = rows[name]
            other = np.resize(others[name], own.shape)
            differs = (own != other) & ((own == own) | (other == other))
            if own.dtype.kind == "f" and differs.any():
                size = np.abs(other).max(where=np.isfinite(other), initial=_CLOSE)
                differs &= ~(np.abs(own - other) <= max(_CLOSE, np.finfo(own.dtype).eps) * size)
            if differs.any():
                place = tuple(np.argwhere(differs)[0].tolist())
                yield name, place, other[place]

    def _is_real(
        self, phase: int, before: Rows, lane: int, has_moved: Callable[[Rows], bool]
    ) -> bool:
        """Whether a difference in `lane` stays, however the kernel's floats are rounded."""
        if self._uses(UNSPECIFIED) or _has_changed(self._program.recipe.scope):
            return False
        address, began = self._program.jittered_address, thread_time()
        one = {name: rows[[lane % len(rows)]] for name, rows in before.items()}
        for run in range(_JITTERED_RUNS.stop):
            jitter.choose_run(run)
            rows = self._rehearsal.run_compiled(address, one, phase, lanes=1)
            if rows is None or has_moved(rows):
                return False
            if run >= _JITTERED_RUNS.start and thread_time() > began + self._seconds:
                break
        return True

    def _uses(self, names: set[str]) -> bool:
        functions = self._program.recipe.scope.functions
        return any(names.intersection(names_used(each.__code__)) for each in functions)

    def _line_of(self, name: str, phase: int) -> Line:
        rules = Rules(*self._program.recipe.scope.roots)
        rule = rules.step if phase == STEP else rules.reset
        return Line.of((rules.observe if name.startswith("observation") else rule).__code__)

    def _refuse(self, cause: str, line: Line | None) -> None:
        raise RuleError(
            f"{self._program.name} does not compile to Python's results: in a trial with random "
            f"actions, {RuleError(cause, line)}. This is a fault in batchsim's compiler.\n"
            + OFFER_OF_PLAIN_PYTHON
        )


def _has_moved(
    name: str, place: tuple[int, ...], compiled: np.generic, plain: np.generic, rows: Rows
) -> bool:
    """Whether a jittered value is far from the compiled one, by the measure of their difference."""
    value = rows[name][(0, *place)]
    if value == compiled or (value != value and compiled != compiled):
        return False
    moved, gap = abs(float(value) - float(compiled)), abs(float(plain) - float(compiled))
    if not np.isfinite(gap):
        gap = _CLOSE * abs(float(compiled))
    return not moved < gap / 64
