"""An env's lanes and their kernel: resetting them, looking at them, and putting them back.

Machine code gets its sizes and addresses only from here, where no caller can change them, and runs
only under `lock`. Whatever else reads or changes the lanes holds that lock too, so that calls from
several threads take effect one after another.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.compiler.frontend.scope import Scope
from batchsim.engine.declarations import is_built_in
from batchsim.engine.kernel.calling import BAD_ACTION, RESET, RESET_ALL
from batchsim.engine.kernel.program import Check, Recipe
from batchsim.engine.kernel.runner import Runner
from batchsim.engine.protocol import MODES, ResetNeeded
from batchsim.engine.reserved import env_attributes
from batchsim.engine.rules import Rules
from batchsim.engine.settings import LONGEST_EPISODE, Settings
from batchsim.engine.storage import (
    cloning,
    inspection,
    migrations,
    resets,
    seeds,
    snapshots,
    spares,
)
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.actions import Actions
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.fields import Fields
from batchsim.engine.storage.outputs import FIRST, OBSERVATION, REWARD, Outputs
from batchsim.engine.storage.recycling import lent
from batchsim.engine.task import Task, state_objects
from batchsim.support.locks import fork_safe_lock

if TYPE_CHECKING:
    from batchsim.engine.objects.compiled import CompiledObjects

Arrays = tuple[np.ndarray, ...]


_BUILT_IN_SCOPES: dict[type, Scope] = {}


def _scope_of(task: Task) -> Scope:
    """The rules and the globals that they read. Cached for built-in tasks: it is half of `make`."""
    kind = type(task)
    if not is_built_in(kind) or vars(task).keys() & {"agents", *Rules._fields}:
        return Scope(*Rules.of(task))
    if kind not in _BUILT_IN_SCOPES:
        _BUILT_IN_SCOPES[kind] = Scope(*Rules.of(task))
    return _BUILT_IN_SCOPES[kind]


def _cross_check(*arguments: Any) -> None:
    from batchsim.engine.kernel.cross_check import cross_check  # A warm start never needs it.

    cross_check(*arguments)


def stepper_for(task: Task, settings: Settings, params: Mapping[str, Any], scope: Any) -> "Stepper":
    if own := getattr(task, "new_stepper", None):  # That of an imported env.
        return own(settings)
    if not state_objects(task):
        return Stepper(task, settings, params, scope)
    from batchsim.engine.objects.fields import ObjectFieldStepper  # Other tasks never need it.

    return ObjectFieldStepper(task, settings, params)


class Stepper:
    """All of a BatchEnv that is not Gymnasium's interface. `BatchEnv.step` works on it directly.

    Subclasses add Python objects to the lanes, through the methods that have that word in them.
    """

    _compiled_objects: "CompiledObjects | None" = None
    """Where the kernel depends on how a lane's objects are stored: what gives it."""

    def __init__(
        self, task: Task, settings: Settings, params: Mapping[str, Any], scope: Scope | None = None
    ) -> None:
        self.task, self.scope = task, scope or _scope_of(task)
        self.settings = settings = settings.for_task(task)
        self.lanes, self.lock = settings.num_envs, fork_safe_lock()
        self.same_step = settings.autoreset_mode is AutoresetMode.SAME_STEP
        # The dtype of the latest actions, and the kernel for it. None while lanes cannot step.
        self.dtype: np.dtype | None = None
        self.entry: Any = None
        self.closed = False
        self._allocate()
        self.fields.set(params)

    def _allocate(self) -> None:
        task, settings = self.task, self.settings
        self.rules = rules = self._rules()
        self.actions = actions = Actions(task, settings.rescale_action, bool(rules.action_mask))
        self.outputs = outputs = self._outputs()
        config, floats = self._config(), settings.state_dtype
        self.storage = storage = Storage(task, self.lanes, actions, outputs, config, floats)
        self.fields = Fields(task, storage)
        self.task_attributes = env_attributes(task)
        running = settings.num_threads, settings.compiles, self._check(), self._compiled_objects
        self.runner = Runner(storage, self._recipe(), task.name, *running)

        # `step` reads these, and little else.
        self.table = storage.address
        self.action_shape = (self.lanes, *actions.row_shape)
        self.freezes = settings.autoreset_mode is AutoresetMode.DISABLED
        used, self.is_usual = self.outputs.used, self.outputs.are_usual and not self.freezes
        # Only where lanes freeze: the latest step's info, and its length as it was returned.
        self.last_info: dict[str, Any] = {"first": None}
        self.info_size = 1
        self._allocators = self.outputs.allocators(self.lanes)
        self._more = self.outputs.allocator_of_rest(self.lanes)
        is_small = settings.compiles and self.lanes * outputs.lane_bytes() <= spares.SMALL
        self.for_step = (
            self.lock,
            self.lanes,
            self.action_shape,
            spares.Spares(partial(outputs.unshared, self.lanes) if is_small else None).take,
            self._allocators[OBSERVATION],
            (self.lanes, *used[REWARD].shape) if used[REWARD].shape else self.lanes,
            self._more,
        )
        self._memory = () if settings.copy else tuple(map(lent, self.new_outputs()))
        self.reused = self._lend()

    def _rules(self) -> Rules:
        return Rules(*self.scope.roots)

    def _recipe(self) -> Recipe:
        settings, layout = self.settings, self.storage.layout
        return Recipe(
            self.scope, layout, settings.exact, settings.state_dtype, self.task.check_bounds
        )

    def _check(self) -> Check | None:
        return partial(_cross_check, self.storage, self.actions, self.outputs)

    def _outputs(self, kind: type[Outputs] = Outputs) -> Outputs:
        return kind(self.task, self.actions.mask_size, self.settings.frame_stack, self.same_step)

    def _config(self) -> dict[str, int]:
        return {
            "mode": list(MODES.values()).index(self.settings.autoreset_mode),
            "limit": self.settings.max_episode_steps or LONGEST_EPISODE,
            "stack": self.settings.frame_stack,
        }

    def reset(self, seed: Any, options: Any) -> tuple[Arrays, int | None]:
        """(the outputs; the seed of the first lane that `seed` gave one to)."""
        with self.lock:
            self._refuse_if_closed()
            storage, first_seed = self.storage, None
            mask, task_options = self._read_options(options)
            is_whole = mask is None or mask.all()
            if not is_whole:
                self.require_started("a reset of some lanes")
            is_fresh, seeded = self._is_fresh(), None
            if seed is not None or is_fresh:
                words, seeded = seeds.lane_seeds(seed, self.lanes, is_fresh)
            self._kernel()  # If it does not compile, nothing has changed.

            if seeded is not None:
                seeded &= True if mask is None else mask
                seeds.seed_lanes(storage, words, seeded)
                if seed is not None and seeded.any():
                    self.fields.forget_kept(seeded)
                    low, high = words[seeded.argmax()].tolist()
                    first_seed = high << 64 | low
            task_options = self._before_reset(mask, seeded, seed, task_options)
            dtype, entry = self._kernel()
            self.reused = self._lend()  # A caller may have reshaped or frozen the last ones.
            outputs = self.reused or self.new_outputs()
            outputs[FIRST][:] = True if mask is None else mask
            with resets.options_in_force(storage, task_options):
                self._run(entry, outputs, RESET_ALL if is_whole else RESET)
            self.dtype, self.entry = dtype, entry
            np.equal(storage.arrays["lane.elapsed"], 0, out=outputs[FIRST])
            return outputs, first_seed

    def _read_options(self, options: Any) -> tuple[np.ndarray | None, dict[str, Any]]:
        return resets.read_options(options, self.task, self.storage)

    def _is_fresh(self) -> bool:
        """Whether the lanes have never had seeds."""
        return self.dtype is None and not self.storage.arrays["lane.stream"].any()

    def _before_reset(
        self, mask: np.ndarray | None, seeded: np.ndarray | None, seed: Any, options: dict[str, Any]
    ) -> dict[str, Any]:
        """Python's part of a reset. Gives the options that are left for the kernel."""
        return options

    def get(self, name: str) -> np.ndarray:
        with self.lock:
            return self.storage.read(self.fields.key(name)).copy()

    def close(self) -> None:
        with self.lock:
            self.dtype, self.closed = None, True

    def look(self, what: str) -> Arrays:
        """New outputs with what the lanes show now, got by running a reset with an empty mask."""
        with self.lock:
            self.require_started(what)
            outputs = self.new_outputs()
            outputs[FIRST][:] = False
            self._run(self.entry, outputs, RESET)
            return outputs

    def look_as(self, agent: int) -> Arrays:
        """`look`, for one agent. With turns, as if it were to move, leaving its stack unchanged."""
        if not self.storage.layout.takes_turns:
            return tuple(a[:, agent] if a.ndim > 1 else a for a in self.look("observing"))
        arrays, depth = self.storage.arrays, self.settings.frame_stack
        with self.lock:
            waits = self.look("observing")[self.outputs.place("agent")] != agent
            before = {key: arrays[key].copy() for key in ("lane.newest", *self.storage.rings)}
            try:
                arrays["config.viewer"][...] = agent
                # Looking overwrites the newest frame. For an agent that waits, advance its ring
                # first, so that the oldest is lost instead.
                if depth > 1:
                    newest = arrays["lane.newest"][:, agent]
                    np.copyto(newest, (newest + 1) % depth, where=waits & (newest >= 0))
                return self.look("observing")
            finally:
                arrays["config.viewer"][...] = at.MOVER
                for key, array in before.items():
                    arrays[key][...] = array

    def set(self, values: Mapping[str, Any]) -> None:
        with self.lock:
            self.fields.set(values)
            self._renew_stacks()

    def set_time_limit(self, limit: int) -> None:
        """An episode that has already reached the new limit is truncated by its next step."""
        with self.lock:
            arrays = self.storage.arrays
            arrays["config.limit"][...] = self.settings.max_episode_steps = limit
            elapsed = arrays["lane.elapsed"]
            np.minimum(elapsed, limit - (arrays["lane.ended"] == 0), out=elapsed)
            for cached in ("identity", "lane_identity"):
                vars(self).pop(cached, None)

    def task_attribute(self, name: str) -> Any:
        with self.lock:
            return self.task_attributes[name](self.fields.values())

    @property
    def lane_functions(self) -> list[str]:
        return [name for name in dir(self.task) if inspection.lane_function(self.task, name)]

    def frames(self, lanes: np.ndarray) -> Sequence[np.ndarray]:
        return inspection.frames_of(self.task, self._values(lanes.tolist()), lanes)

    def state_and_params(self, lane: int) -> tuple[SimpleNamespace, SimpleNamespace]:
        return inspection.public_fields(self.task, self._values([lane]), lane)

    def call(self, lanes: Sequence[int], name: str, args: Any, kwargs: Any) -> tuple[Any, ...]:
        """Call a function of the task in these lanes, and apply what it sets; or read a field."""
        if not inspection.lane_function(self.task, name):
            self.require_field(name)
            if args or kwargs:
                raise TypeError(f"{name} is a field and takes no arguments: set_attr changes it")
            return tuple(self.get(name)[np.asarray(lanes)])
        with self.lock:
            values = self._values(lanes)
            results, changes = inspection.call_on_lanes(
                self.task, name, values, lanes, args, kwargs
            )
            if changes:
                self._set_rows(changes)
                self._renew_stacks()
            return results

    def require_field(self, name: str) -> None:
        self.fields.key(name, self.lane_functions)

    def _values(self, lanes: Sequence[int]) -> dict[str, np.ndarray]:
        """A (B, …) array for each field, which is right at least for these lanes."""
        return self.fields.values()

    def _set_rows(self, changes: Mapping[str, Mapping[int, Any]]) -> None:
        self.fields.set_rows(changes)

    def _renew_stacks(self) -> None:
        if self.settings.frame_stack > 1 and self.dtype is not None:
            self.look("changing lanes")

    def copy_lanes(self, other: "Stepper", source: Any, targets: Any, reseed: Any) -> None:
        sources, chosen = cloning.pairs(source, other.lanes, targets, self.lanes)
        words = cloning.new_seeds(reseed, chosen, self.lanes)
        if other is not self:
            cloning.check_alike(self.lane_identity, other.lane_identity)
        with other.lock:  # Never both locks, so that two envs can copy from each other.
            other.require_started("copying lanes")
            rows = cloning.read_rows(other.storage, other.fields, sources)
            objects = other._objects_in(sources)
        if self.same_step and rows["lane.ended"].any():
            raise ValueError("a source lane awaits its reset, which no lane does in same-step mode")
        with self.lock:
            if self.dtype is None and len(np.unique(chosen)) < self.lanes:
                self.require_started("copying into some lanes")
            self._kernel()
            cloning.write_rows(self.storage, rows, chosen, words)
            self._put_objects(chosen, objects, words is not False)
            self.dtype, self.entry = self._kernel()

    def _objects_in(self, lanes: np.ndarray) -> Sequence[bytes] | None:
        """Copies of the objects of these lanes."""
        return None

    def _put_objects(self, lanes: np.ndarray, kept: Any, is_reseeded: bool) -> None:
        """Give lanes what `_objects_in` gave."""

    def _restore_objects(self, kept: Sequence[bytes] | None, started: bool) -> None:
        if kept is not None:
            raise ValueError("the snapshot holds objects, and this env's lanes have none")

    def snapshot(self) -> snapshots.Snapshot:
        with self.lock:
            started = self.entry is not None and (self.dtype is not None or self.closed)
            return snapshots.take(self.storage, self.fields, self.identity, started)

    def restore(self, snapshot: snapshots.Snapshot) -> None:
        with self.lock:
            self._kernel()
            own = self.task, self.storage, self.fields, self.identity
            started = snapshots.restore(snapshot, *own, self._restore_objects)
            self.dtype, self.entry = self._kernel() if started else (None, None)
            if snapshot.format < migrations.newest_format():
                self._renew_stacks()  # An older format may have rounded the newest frame.

    @cached_property
    def identity(self) -> dict[str, Any]:
        return snapshots.identity(self.task, self.settings, self.storage)

    @cached_property
    def lane_identity(self) -> dict[str, Any]:
        return cloning.identity(self.task, self.rules, self.storage, self.fields, self.identity)

    def new_outputs(self) -> Arrays:
        first = tuple([allocate() for allocate in self._allocators])
        return first + self._more() if self._more else first

    def accept(self, actions: Any) -> np.ndarray:
        self.require_started("step")
        array = self.actions.accept(self.task.actions_by_label(actions), self.lanes)
        # By identity, because that is how `BatchEnv.step` compares it.
        if array.dtype is not self.dtype:
            self.entry, self.dtype = self.runner.entry(array.dtype), array.dtype
        return array

    def _lend(self) -> Arrays | None:
        """With `copy=False`, the arrays that every step fills and returns."""
        return tuple(map(np.ndarray.view, self._memory)) or None

    def _kernel(self) -> tuple[np.dtype, Any]:
        """A `dtype` and `entry` with which the lanes can step, once they have been started."""
        self._refuse_if_closed()
        dtype = self.dtype or self.actions.dtype
        return dtype, self.runner.entry(dtype)

    def _run(self, entry: Any, outputs: Arrays, phase: int) -> None:
        unused = outputs[0]  # Only a step reads actions.
        if code := self.runner.run(entry, self.table, self.lanes, id(unused), id(outputs), phase):
            self.fail(code, unused, entry)

    def fail(self, code: int, actions: np.ndarray, entry: Any = None) -> NoReturn:
        """Raise the error for a kernel's `code`. `entry` is by default the kernel for `actions`."""
        if code == BAD_ACTION:
            self.actions.refuse_bad(actions)
        self.dtype = None  # Some lanes have stepped and others have not.
        self.runner.raise_fault(entry or self.runner.entry(actions.dtype))

    def require_started(self, what: str) -> None:
        if self.dtype is None:
            self._refuse_if_closed()
            raise ResetNeeded(f"call reset() on all lanes before {what}")

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise gymnasium.error.ClosedEnvironmentError("this env is closed")
