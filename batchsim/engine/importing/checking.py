"""Holding an env's new kernel to the env's own Python, before it is used or cached.

Python takes each step from the state that the kernel has reached, so rounding has no time to grow.
A difference counts only if it stays when the kernel's floats are rounded at random.
"""

import collections
import itertools
from collections.abc import Callable, Iterator
from time import thread_time
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.backend import interrupts, jitter, runtime
from batchsim.compiler.errors import OFFER_OF_PLAIN_PYTHON, RuleError
from batchsim.compiler.frontend.inspection import names_used
from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.codec import Codec
from batchsim.compiler.lasting.prototype import Values
from batchsim.compiler.lib.random.process import real_states_kept
from batchsim.compiler.lib.registry import conversion_of
from batchsim.engine.importing import recording, rules
from batchsim.engine.importing.building import quietly
from batchsim.engine.importing.fields import IS_RESET, MASK
from batchsim.engine.importing.task import ImportedEnv
from batchsim.engine.kernel.calling import GRANULE, RESET, STEP
from batchsim.engine.kernel.cross_check import UNSPECIFIED
from batchsim.engine.kernel.driver import driver
from batchsim.engine.kernel.program import Program
from batchsim.engine.objects.store import Misfits, Store
from batchsim.engine.settings import LONGEST_EPISODE
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.actions import Actions
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.outputs import FIRST, REWARD, TERMINATED, TRUNCATED, Outputs
from batchsim.support.nesting import mapped

_LANES = GRANULE + 1  # A vector's worth, and one for the scalar code.
_SHARE, _LEAST_STEPS, _MOST_STEPS = 0.05, 2, 50  # The share is of the compile's time.
_CLOSE, _JITTERED_RUNS = 1e-4, 32
_LARGEST = 2**20  # Bytes of a lane's columns, beyond which it is not worth the time.


class _Unjudged(Exception):
    """One side has raised, or holds what the other cannot. That is no wrong result."""


class _Result(NamedTuple):
    shown: dict[str, Any]
    values: Values


def check_kernel(
    task: ImportedEnv,
    parts: tuple[Storage, Actions, Outputs],
    program: Program,
    address: int,
    seconds: float,
) -> None:
    """Raise RuleError if the kernel at `address`, which took `seconds` to compile, is wrong."""
    scope, (storage, actions, _) = program.recipe.scope, parts
    is_open = scope.calls_numba or scope.reads_clock or scope.is_order_open
    if is_open or actions.rescaled or sum(map(storage.row_bytes, storage.lane_keys)) > _LARGEST:
        return
    deadline = thread_time() + _SHARE * seconds
    try:
        with task.prototype.running(), real_states_kept(), quietly():
            trial = _SideBySide(task, parts, program, address)
            for step in range(_MOST_STEPS):
                if step >= _LEAST_STEPS and thread_time() > deadline:
                    break
                trial.reset(trial.step(step) | (step == 0) & (np.arange(_LANES) % 2 == 0))
    except (_Unjudged, Misfits):
        return


class _SideBySide:
    def __init__(
        self,
        task: ImportedEnv,
        parts: tuple[Storage, Actions, Outputs],
        program: Program,
        address: int,
    ) -> None:
        storage, self._actions, outputs = parts
        self._task, self._program, self._address = task, program, address
        self._variables, self._record = list(program.schema.types), recording.recorder(task.shown)
        self._storage = storage = storage.sample(_LANES)
        self._store = Store(Codec(task.prototype, program.schema), _LANES)
        config = {
            "objects": self._store.words.ctypes.data,
            "mode": at.DISABLED,
            "limit": LONGEST_EPISODE,
        }
        for name, value in config.items():
            storage.table[storage.columns[f"config.{name}"].slot + at.NUMBER] = value
        self._outputs = tuple(np.zeros((_LANES, *x.shape), x.dtype) for x in outputs.used)
        self._given = np.zeros(
            (_LANES, *self._actions.row_shape), program.recipe.layout.column("lane.given").dtype
        )
        self._fields = [name for name in task.kept if name != IS_RESET]
        storage.arrays[f"state.{IS_RESET}"][:] = False
        built = (task.prototype.copied({}, self._variables) for _ in range(_LANES))
        starts = [
            self._in_python(lane, each, self._seeded_reset) for lane, each in enumerate(built)
        ]
        self._store.write(range(_LANES), [start.values for start in starts])
        for lane, name in itertools.product(range(_LANES), self._fields):
            storage.arrays[f"state.{name}"][lane] = starts[lane].shown[name]

    def _seeded_reset(self, lane: int) -> Any:
        self._task.process.seed(lane)
        with self._task.process.in_force():
            return self._task.env.reset(seed=lane)

    def step(self, number: int) -> np.ndarray:
        """Gives the lanes that have ended."""
        masks, spec = self._storage.arrays.get(f"state.{MASK}"), self._actions.spec
        self._given[:] = self._actions.draw(np.random.default_rng(number), _LANES, masks)
        is_cast = not spec.is_nested and self._given.dtype.kind != "f"
        nested = spec.nested(self._given.astype(spec.parts[0].dtype) if is_cast else self._given)

        def step(lane: int) -> Any:
            with self._task.process.in_force():
                return self._task.env.step(mapped(lambda part: part[lane].copy(), nested))

        self._compare("step", STEP, np.ones(_LANES, np.bool_), step)
        return self._outputs[TERMINATED] | self._outputs[TRUNCATED]

    def reset(self, chosen: np.ndarray) -> None:
        def reset(lane: int) -> Any:
            with task.process.in_force():
                return rules.reset_env(task.env, task.env.unwrapped, task.extras, None, None)

        if chosen.any():
            task = self._task
            self._compare("reset", RESET, chosen, reset)

    def _compare(
        self, method: str, phase: int, chosen: np.ndarray, call: Callable[[int], Any]
    ) -> None:
        """Python goes first, so that the kernel gets only calls that are known to end."""
        lanes, before = np.flatnonzero(chosen).tolist(), self._store.taken(np.arange(_LANES))
        wanted = [self._in_python(lane, before.read(lane), call) for lane in lanes]
        self._run(self._address, phase, chosen)
        for lane, plain in zip(lanes, wanted, strict=True):
            got = self._compiled(lane, plain)
            if gap := self._gap(got, plain):
                if not self._is_real(got, lane, (before, phase, chosen)):
                    raise _Unjudged
                raise RuleError(
                    f"{self._task.name} does not compile to Python's results: after a {method} "
                    f"in a trial, {gap[0]} is {gap[1]!r:.60} compiled, and {gap[2]!r:.60} in "
                    f"Python. This is a fault in batchsim's compiler.\n{OFFER_OF_PLAIN_PYTHON}"
                )

    def _in_python(self, lane: int, values: Values, call: Callable[[int], Any]) -> _Result:
        prototype, arrays = self._task.prototype, self._storage.arrays
        shown = {name: arrays[f"state.{name}"][:1].copy() for name in self._fields}
        prototype.install(values)
        try:
            observation, *outcome, info = call(lane)
            self._record(
                recording.Row(shown, 0), self._task.env, self._task.extras, observation, info
            )
            result = dict(zip(_OUTCOME, rules.outcome(*outcome), strict=True)) if outcome else {}
        except Exception:
            raise _Unjudged from None
        finally:
            left = prototype.take(self._variables)
        return _Result({name: rows[0] for name, rows in shown.items()} | result, left)

    def _run(self, address: int, phase: int, chosen: np.ndarray) -> None:
        storage, outputs = self._storage, self._outputs
        outputs[FIRST][:], storage.arrays["lane.ended"][:] = chosen, 0
        storage.arrays["lane.elapsed"][:] = 0
        if driver()(address, storage.address, _LANES, id(self._given), id(outputs), phase):
            for _, fault in storage.take_faults():
                runtime.free(fault)
            raise interrupts.handlers_error() or _Unjudged

    def _compiled(self, lane: int, like: _Result) -> _Result:
        shown = {name: self._storage.arrays[f"state.{name}"][lane].copy() for name in self._fields}
        shown |= {
            name: self._outputs[n][lane] for name, n in _OUTCOME.items() if name in like.shown
        }
        return _Result(shown, self._store.read(lane))

    def _gap(self, ours: _Result, theirs: _Result) -> tuple[str, Any, Any] | None:
        schema, labels = self._program.schema, self._task.shown.labels()
        pairs = [
            (str(x), ours.values[x], theirs.values[x]) for x in self._variables if x in schema.read
        ]
        pairs += [
            (labels.get(name, name), own, theirs.shown[name]) for name, own in ours.shown.items()
        ]
        seen: set[int] = set()
        return next((gap for pair in pairs for gap in _gaps(*pair, seen)), None)

    def _is_real(self, got: _Result, lane: int, call: tuple[Store, int, np.ndarray]) -> bool:
        functions, (before, phase, chosen) = self._program.recipe.scope.functions, call
        if any(UNSPECIFIED.intersection(names_used(each.__code__)) for each in functions):
            return False
        address, every = self._program.jittered_address, np.arange(_LANES)
        for run in range(_JITTERED_RUNS):
            jitter.choose_run(run)
            self._store.assign(every, before, every)
            self._run(address, phase, chosen)
            if self._gap(self._compiled(lane, got), got):
                return False
        return True


_OUTCOME = {"the reward": REWARD, "terminated": TERMINATED, "truncated": TRUNCATED}


def _gaps(label: str, a: Any, b: Any, seen: set[int]) -> Iterator[tuple[str, Any, Any]]:
    """(where, one value, the other) wherever two graphs of objects differ by more than rounding."""
    if a is b or (id(a) in seen and not graph.is_unchanging(a)):
        return
    if _is_numeric(a) and _is_numeric(b):
        if not _are_close(np.asarray(a), np.asarray(b)):
            yield label, a, b
        return
    if type(a) is not type(b) and not (isinstance(a, str) and isinstance(b, str)):
        yield label, a, b
        return
    if not isinstance(a, tuple):
        seen.add(id(a))
    ours, theirs = _parts(a), _parts(b)
    if ours is None or theirs is None:
        yield from [(label, a, b)] * bool(graph.is_unchanging(a) and a != b)
    elif ours.keys() != theirs.keys():
        yield label, a, b
    else:
        for step, part in ours.items():
            yield from _gaps(f"{label}{step}", part, theirs[step], seen)


def _is_numeric(value: object) -> bool:
    is_numpys = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    return is_numpys or type(value) in (bool, int, float)


def _are_close(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape or "f" not in (a.dtype.kind, b.dtype.kind):
        return np.array_equal(a, b)
    size = np.abs(b, dtype=float).max(where=np.isfinite(b), initial=1.0)
    return np.allclose(a, b, 0, _CLOSE * size, equal_nan=True)


def _parts(value: Any) -> dict[str, Any] | None:
    """By the steps that lead to them. None where the order is open, or they cannot be seen."""
    if isinstance(value, list | tuple | collections.deque):
        return {f"[{place}]": item for place, item in enumerate(value)}
    if isinstance(value, complex | np.ndarray | np.generic) and np.iscomplexobj(value):
        return {".real": value.real, ".imag": value.imag}
    if isinstance(value, dict):
        return {f" (item {place})": item for place, item in enumerate(value.items())}
    if isinstance(value, set | frozenset):
        return {" (its size)": len(value)}
    if isinstance(value, graph.GENERATORS) and (conversion := conversion_of(type(value))):
        return {" (its state)": conversion.attributes_of(value)["words"]}
    has_attributes = graph.has_attributes(type(value))
    return {f".{k}": v for k, v in graph.attributes_of(value).items()} if has_attributes else None
